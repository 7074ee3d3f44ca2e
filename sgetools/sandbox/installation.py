"""The Grid Engine binaries on this machine. They are only read; no cell of theirs is touched."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sgetools.core.errors import SandboxError
from sgetools.engine.location import architecture

# The second is where `make` unpacks Debian's packages on a machine that has a cell.
_DEBIAN_PREFIXES = (Path("/"), Path("/usr/local/lib/sgetools/gridengine"))
_TOOLS = {"unshare": "util-linux", "nsenter": "util-linux", "mount": "mount", "ip": "iproute2"}


@dataclass(frozen=True)
class Installation:
    arch: str
    bin: Path
    lib: Path
    utilbin: Path
    util: Path
    unpacked_lib: Path | None = None
    """To be laid over /usr/lib, since Debian's programs have /usr/lib/gridengine built in."""

    def spool_tool(self, name: str) -> Path:
        unwrapped = self.utilbin / f"{name}.bin"  # Debian's wrapper knows only one prefix.
        return unwrapped if unwrapped.exists() else self.utilbin / name


def find_installation() -> Installation:
    for found in _candidates():
        if all((found.bin / name).exists() for name in ("sge_qmaster", "sge_execd", "qconf")):
            return found
    raise SandboxError(
        "a sandbox needs Grid Engine's daemons. Install gridengine-master, gridengine-exec and "
        "gridengine-client (`make demo` in a checkout does), or set SGE_ROOT to an installation."
    )


def _candidates() -> Iterator[Installation]:
    for prefix in _DEBIAN_PREFIXES:
        lib, share = prefix / "usr/lib/gridengine", prefix / "usr/share/gridengine"
        if (share / "util/arch").exists():
            unpacked = None if prefix == Path("/") else lib.parent
            yield Installation(architecture(share), lib, lib, lib, share / "util", unpacked)
    if (name := os.environ.get("SGE_ROOT")) and (Path(name) / "util/arch").exists():
        root = Path(name)
        arch = architecture(root)
        binaries, lib, utilbin = (root / part / arch for part in ("bin", "lib", "utilbin"))
        yield Installation(arch, binaries, lib, utilbin, root / "util")


def system_path() -> str:
    """PATH with the folders of the admin's tools, which are all checked to be there."""
    path = f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"
    for tool, package in _TOOLS.items():
        if not shutil.which(tool, path=path):
            raise SandboxError(f"a sandbox needs `{tool}`: install the package {package}")
    return path
