"""Finding a cell, and the programs that talk to it."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from sgetools.core.errors import NoCellError
from sgetools.core.files import StrPath
from sgetools.core.process import run_process

DEBIAN_BINARIES = Path("/usr/lib/gridengine")
DEBIAN_DEFAULTS = Path("/etc/default/gridengine")
_DEBIAN_WRAPPER = "gridengine-wrapper"
_NEXT_STEP = (
    "Source your cell's settings (. /path/to/sge/default/common/settings.sh), "
    "or try a throwaway cell: sgetools sandbox run -- bash"
)


@dataclass(frozen=True)
class Location:
    root: Path
    name: str

    @property
    def common(self) -> Path:
        return self.root / self.name / "common"


def locate(environ: Mapping[str, str], root: StrPath | None, name: str | None) -> Location:
    root = root or environ.get("SGE_ROOT")
    name = name or environ.get("SGE_CELL")
    if root:
        location = Location(Path(root).absolute(), name or "default")
        if not (location.common / "act_qmaster").exists():
            raise NoCellError(
                f"no Grid Engine cell {location.name!r} in {location.root}: "
                f"{location.common}/act_qmaster is missing. Check SGE_ROOT and SGE_CELL."
            )
        return location
    qconf = shutil.which("qconf", path=environ.get("PATH"))
    if qconf:
        guess = _beside(Path(qconf), name)
        if (guess.common / "act_qmaster").exists():
            return guess
    raise NoCellError(f"SGE_ROOT is not set, and PATH leads to no Grid Engine cell. {_NEXT_STEP}")


def _beside(qconf: Path, name: str | None) -> Location:
    real = qconf.resolve()
    if real.name == _DEBIAN_WRAPPER or qconf.parent == DEBIAN_BINARIES:
        text = DEBIAN_DEFAULTS.read_text() if DEBIAN_DEFAULTS.exists() else ""
        defaults = dict(re.findall(r"""(?m)^(SGE_ROOT|SGE_CELL)=["']?([^\s"']+)""", text))
        root = Path(defaults.get("SGE_ROOT", "/var/lib/gridengine"))
        return Location(root, name or defaults.get("SGE_CELL", "default"))
    program = qconf if qconf.parent.parent.name == "bin" else real
    return Location(program.absolute().parent.parent.parent, name or "default")


def find_program(name: str, root: Path, path: str | None) -> str:
    """The program on `path`, else the one under the cell's root."""
    found = shutil.which(name, path=path) if path else None
    if found and Path(found).resolve().name == _DEBIAN_WRAPPER:
        return str(DEBIAN_BINARIES / name)  # The wrapper adds 70 ms to a call of 4 ms.
    if found:
        return os.path.abspath(found)
    builds = sorted(root.glob(f"bin/*/{name}"))
    if len({build.resolve() for build in builds}) > 1:
        builds = sorted(root.glob(f"bin/{architecture(root)}/{name}"))
    if not builds:
        raise NoCellError(f"{name} is neither on PATH nor under {root}/bin. {_NEXT_STEP}")
    return str(builds[0])


def architecture(root: Path) -> str:
    """Grid Engine's name for this machine's kind, such as lx-amd64."""
    return run_process([str(root / "util/arch")], timeout=30).stdout.decode().strip()
