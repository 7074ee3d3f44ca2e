import os
import shutil
import subprocess

import pytest

from sgetools.parallel import plan_scripts


class Node:
    """A job's surroundings on its master host, with stand-ins for hostname, qrsh and rsh."""

    def __init__(self, folder, awk):
        self.folder = folder
        self.tmp, self.bin, self.scripts = folder / "t mp", folder / "bin", folder / "scripts"
        for path in (self.tmp, self.bin, folder / "default/common"):
            path.mkdir(parents=True)
        (self.bin / "awk").symlink_to(shutil.which(awk))
        for name in ("qrsh", "rsh", "ssh"):
            self.program(name, f'printf "%s|" real-{name} "$MPICH_PROCESS_GROUP" "$@"')
        self.environ = {
            "PATH": f"{self.bin}:{os.defpath}",
            "TMPDIR": str(self.tmp),
            "SGE_ROOT": str(folder),
            "JOB_ID": "1",
            "NSLOTS": "4",
            "PE_HOSTFILE": str(folder / "hostfile"),
        }

    def program(self, name, body):
        (self.bin / name).write_text(f"#!/bin/sh\n{body}\n")
        (self.bin / name).chmod(0o755)

    def run(self, *command, **environ):
        return subprocess.run(
            command, env=self.environ | environ, capture_output=True, text=True, timeout=60
        )

    def start(self, profile, slots, *flags, hostname="node001", aliases=None, mpi_host=None):
        """The machine file."""
        plan_scripts(profile, self.scripts, mpi_host=mpi_host).apply()
        self.program("hostname", f"echo {hostname}")
        if aliases is not None:
            (self.folder / "default/common/host_aliases").write_bytes(aliases.encode())
        lines = (f"{host} {count} all.q@{host} UNDEFINED\n" for host, count in slots)
        (self.folder / "hostfile").write_text("".join(lines))
        done = self.run(self.scripts / "startmpi.sh", *flags, self.folder / "hostfile")
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
        return (self.tmp / "machines").read_text().split()

    def in_job(self, line, **environ):
        return self.run("sh", "-c", f'. "$TMPDIR/pe.env"; {line}', **environ).stdout


@pytest.fixture(params=["mawk", "gawk"])
def node(request, tmp_path):
    return Node(tmp_path, request.param)
