"""The files of a new cell: what Grid Engine's installer would write."""

from __future__ import annotations

import os
import pwd
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from sgetools.core.errors import SandboxError
from sgetools.core.files import write_atomically
from sgetools.core.render import render
from sgetools.sandbox.installation import Installation

HEAD = "head"
USERS = {"ada": 2_000_001, "bob": 2_000_002}
"""Ordinary users who exist only inside a sandbox that root started."""
# Far from real groups, and from the range by which a real execd here finds and kills its jobs.
_FIRST_GID = 2_100_000


def address(index: int, network: int = 77) -> str:
    return f"10.{network}.0.{index + 1}"


def gid_range(index: int) -> str:
    """Hosts share a process table, and would kill each other's jobs if they shared group ids."""
    return f"{_FIRST_GID + 1000 * index}-{_FIRST_GID + 1000 * index + 999}"


def user_name() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        raise SandboxError(
            f"Grid Engine needs a name for uid {os.geteuid()}: add it to /etc/passwd"
        ) from None


def write_layout(
    folder: Path, hosts: Sequence[str], installation: Installation, two_names: bool
) -> None:
    def make(name: str, mode: int = 0o755) -> None:
        (folder / name).mkdir()
        (folder / name).chmod(mode)

    def write(name: str, text: str, mode: int = 0o644) -> None:
        write_atomically(folder / name, text.encode(), mode)

    for name in ("default", "default/common", "spool", "spool/qmaster", "spool/execd"):
        make(name)
    for name in ("etc", "tools", "local", "tmp"):
        make(name)
    for name in ("work", *(f"local/{host}" for host in hosts)):
        make(name, 0o1777)
    for name in ("bin", "lib", "utilbin"):
        make(name)
        (folder / name / installation.arch).symlink_to(getattr(installation, name))
    (folder / "util").symlink_to(installation.util)

    lines = [f"{address(index)} {host}\n" for index, host in enumerate(hosts)]
    if two_names:
        inner = {host: f"ic{index}" for index, host in enumerate(hosts) if index}
        lines += [f"{address(index, 78)} {name}\n" for index, name in enumerate(inner.values(), 1)]
        write("default/common/host_aliases", "".join(f"{inner[h]} {h}\n" for h in inner))
    write("etc/hosts", "127.0.0.1 localhost\n" + "".join(lines))
    others = re.sub(r"(?m)^hosts:.*", "", Path("/etc/nsswitch.conf").read_text())
    write("etc/nsswitch.conf", f"hosts: files\n{others}")
    # So that root, who often runs a sandbox's jobs, has TMPDIR as any user does on a cluster.
    write("etc/profile", render("job/tmpdir.sh") + Path("/etc/profile").read_text())
    users = USERS if os.geteuid() == 0 else {}
    make("home")
    for name, uid in users.items():
        make(f"home/{name}")
        os.chown(folder / "home" / name, uid, uid)
    groups = "".join(f"{name}:x:{uid}:\n" for name, uid in users.items())
    write("etc/group", groups + Path("/etc/group").read_text())
    write("etc/passwd", _accounts(folder, users) + Path("/etc/passwd").read_text())
    write(
        "host.sh",
        render(
            "sandbox/host.sh",
            folder=folder,
            two_names=two_names,
            unpacked_lib=installation.unpacked_lib,
        ),
    )

    admin = user_name() if os.geteuid() else "none"
    write("default/common/act_qmaster", f"{HEAD}\n")
    write("default/common/bootstrap", render("sandbox/bootstrap", folder=folder, admin_user=admin))
    write("etc/global", render("sandbox/configuration", folder=folder, gid_range=gid_range(0)))
    for program in ("lmutil", "licensed-app"):
        values = {"python": sys.executable, "state": folder / "licenses", "program": program}
        write(f"tools/{program}", render("sandbox/simulator.sh", **values), 0o755)


def _accounts(folder: Path, users: Mapping[str, int]) -> str:
    caller = pwd.getpwnam(user_name())
    # qrsh needs a login shell, which a build server's account often lacks.
    shell = "/bin/sh" if caller.pw_shell.endswith(("nologin", "false")) else caller.pw_shell
    lines = [f"{caller.pw_name}:x:{caller.pw_uid}:{caller.pw_gid}::{caller.pw_dir}:{shell}\n"]
    lines += [f"{name}:*:{n}:{n}::{folder}/home/{name}:/bin/bash\n" for name, n in users.items()]
    return "".join(lines)
