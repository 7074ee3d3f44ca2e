"""The rendered startmpi.sh, beside Debian's."""

import os
import tempfile
from pathlib import Path

from benchmarks.timing import Row, command, duration, medians, speedup
from sgetools.parallel import plan_scripts
from sgetools.sandbox.installation import find_installation


def measure():
    stock = find_installation().util.parent / "mpi/startmpi.sh"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        plan_scripts("mpich-p4", folder / "pe").apply()

        def start(script, slots, per_host=32):
            hosts = range(max(1, slots // per_host))
            lines = (
                f"n{n}.example.org {min(slots, per_host)} all.q@n{n} UNDEFINED\n" for n in hosts
            )
            (folder / f"hosts{slots}").write_text("".join(lines))
            run = command(script, folder / f"hosts{slots}", env={**os.environ, "TMPDIR": name})

            def call():
                (folder / "machines").unlink(missing_ok=True)
                run()
                assert len((folder / "machines").read_bytes().split()) == slots

            return call

        ours = folder / "pe/startmpi.sh"
        for slots, target in ((16, None), (512, None), (4096, 100)):
            times = medians(start(ours, slots), start(stock, slots), rounds=3)
            what = ("startmpi.sh", "script", f"{slots:,} slots")
            yield speedup(what, times[0], "Debian's", times[1], target)
        small, large = medians(start(ours, 10_240), start(ours, 102_400), rounds=15)
        cells = duration(large), f"10,240 slots: {duration(small)}", f"{large / small:.1f}x as long"
        yield Row(("startmpi.sh", "script", "102,400 slots"), *cells, "10x", large <= 10 * small)
