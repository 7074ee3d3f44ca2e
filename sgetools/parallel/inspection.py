"""What a vendor's binary or launcher script needs to be tight, found by reading it."""

from __future__ import annotations

import difflib
import io
import mmap
import os
import re
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from sgetools.core.errors import InputError
from sgetools.core.files import StrPath
from sgetools.core.render import quote

MAX_SCRIPT_BYTES = 16 * 2**20
_SHELL = re.compile(rb"(?:(?<=:-)|(?<![\w./$-]))((?:/[\w.+-]+)*/)?(rsh|remsh|ssh)(?![\w./=-])")
_SHARED_MPI = re.compile(rb"\0(libf?mpi(?:ch)?[\w+-]*\.so[.\d]*)\0")
# A helper shell stays between Grid Engine and the task unless its last command is exec'd.
# Only a quoted command line counts, and only where nothing follows env that exec would drop.
_LACKS_EXEC = re.compile(
    rb"""(?m)^([^#\n]*?(["'])[ \t]*cd[ \t]+[^;&\n"']+(?:;|&&)[ \t]*)(?=env[ \t][^;&|\n]*?\2)"""
)
_PRINTED = re.compile(rb"(?m)^[ \t]*(echo|print|printf|die|warn)\b.*|^[ \t]*\[?-nolocal.*")
# The first that fits names the profile.
_SIGNS = (
    ("turbomole", (b"TURBODIR", b"TURBOMOLE")),
    ("adf", (b"ADFBIN", b"ADFHOME", b"SCMLICENSE")),
    ("intelmpi", (b"I_MPI_",)),
    ("mvapich", (b"MVAPICH", b"MV2_")),
    ("myrinet", (b"GMPI_", b"MXMPI_", b"ch_gm")),
    ("mpich-p4", (b"P4_RSHCOMMAND", b"p4_error", b"-p4pg", b"ch_p4")),
    ("openmpi", (b"ompi_mpi_", b"OMPI_MCA_", b"libopen-rte", b"libopen-pal")),
    ("mpich", (b"HYDRA_", b"MPIR_", b"libmpich")),
)
_MPICH_INSIDE = (b"p4_error", b"P4_RSHCOMMAND", b"GMPI_", b"MPIR_Init", b"MPICH_PROCESS_GROUP")


@dataclass(frozen=True)
class Inspection:
    path: str
    kind: Literal["binary", "script"]
    remote_shells: tuple[str, ...]
    mpich: Literal["static", "shared"] | None
    libraries: tuple[str, ...]
    nolocal: bool
    """Whether a script passes -nolocal. A launcher that only understands it does not count."""
    lines_lacking_exec: tuple[int, ...]
    profile: str | None
    remedies: tuple[str, ...]
    patch: str

    def __str__(self) -> str:
        facts = {
            "kind": self.kind,
            "remote shell": ", ".join(self.remote_shells),
            "MPICH": self.mpich,
            "MPI libraries": ", ".join(self.libraries),
            "-nolocal": "used" if self.nolocal else None,
            "lacks exec": ", ".join(f"line {number}" for number in self.lines_lacking_exec),
            "profile": self.profile,
        }
        lines = [f"{name + ':':15}{fact or 'none found'}\n" for name, fact in facts.items()]
        return "".join(lines + [f"Remedy: {remedy}\n" for remedy in self.remedies])


def inspect_file(path: StrPath) -> Inspection:
    """The file is only read: even ldd may run code from it."""
    name = os.fspath(path)
    status = os.stat(name)
    if not stat.S_ISREG(status.st_mode) or not status.st_size:
        raise InputError(f"{name} is empty or no plain file: name a program or a launcher script")
    with open(name, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        # A script may carry a binary payload after its text.
        if data[:2] != b"#!" and b"\0" in data[:1024]:
            return _binary(name, data)
        return _script(name, data[:MAX_SCRIPT_BYTES].partition(b"\0")[0])


def _binary(path: str, data: mmap.mmap) -> Inspection:
    strings = b"\0".join(_strings_ending(data, word) for word in (b"rsh\0", b"remsh\0", b"ssh\0"))
    shells = _unique(text for text in strings.split(b"\0") if _SHELL.fullmatch(text))
    libraries = _unique(_SHARED_MPI.findall(data))
    profile = _profile(data)
    mpich: Literal["static", "shared"] | None = None
    if profile != "openmpi":
        is_inside = any(data.find(sign) >= 0 for sign in _MPICH_INSIDE)
        mpich = "shared" if libraries else "static" if is_inside else None
    remedies = _shell_remedies(shells, profile, "relink it with RSHCOMMAND=rsh")
    if mpich == "static":
        remedies.append("MPICH is linked in, so a rebuilt MPICH has no effect until you relink.")
    return Inspection(
        path, "binary", shells, mpich, libraries, False, (), profile, (*remedies,), ""
    )


def _script(path: str, text: bytes) -> Inspection:
    code = _PRINTED.sub(b"", re.sub(rb"(?m)(^|[ \t])#.*", b"", text))
    shells = _unique(found[0] for found in _SHELL.finditer(code))
    nolocal = bool(re.search(rb"""[ \t"'=]-nolocal\b(?![)|]|["']?[ \t]*[)\]])""", code))
    old = _lines(text)
    new = _lines(_LACKS_EXEC.sub(rb"\1exec ", text))
    lacking = tuple(number for number, pair in enumerate(zip(old, new), 1) if len(set(pair)) > 1)
    profile = _profile(text) or ("myrinet" if lacking else "mpich-p4" if nolocal else None)
    remedies = _shell_remedies(shells, profile, "change it to the bare name")
    if nolocal:
        remedies.append(
            "Drop -nolocal: it leaves the master's slots unused, and ignores P4_RSHCOMMAND."
        )
    if lacking:
        remedies.append(
            "A helper shell stays above the task, which then escapes qdel. Add exec with: "
            f"sgetools pe inspect --patch {quote(path)} | patch --binary {quote(path)}"
        )
    diff = difflib.unified_diff(old, new, path, path)
    unended = "\n\\ No newline at end of file\n"
    patch = "".join(line if line.endswith("\n") else line + unended for line in diff)
    return Inspection(
        path, "script", shells, None, (), nolocal, lacking, profile, (*remedies,), patch
    )


def _lines(text: bytes) -> list[str]:
    return [os.fsdecode(line) for line in io.BytesIO(text)]


def _profile(data: bytes | mmap.mmap) -> str | None:
    return next((name for name, signs in _SIGNS if any(data.find(s) >= 0 for s in signs)), None)


def _shell_remedies(shells: tuple[str, ...], profile: str | None, otherwise: str) -> list[str]:
    remedies = [f"sgetools pe install {profile} --queue QUEUE"] if profile else []
    if profile in ("mpich", "openmpi", "intelmpi"):
        return remedies  # These choose qrsh over their built-in remote shell.
    for shell in shells:
        if shell.startswith("/"):
            remedies.append(
                f"{shell} passes the wrapper by. With ch_p4, set P4_RSHCOMMAND=rsh, as the "
                f"profiles mpich-p4, adf and turbomole do; else {otherwise}."
            )
    return remedies


def _strings_ending(data: mmap.mmap, ending: bytes) -> bytes:
    """A search for a fixed ending is many times as fast as a pattern over a large binary."""
    strings, at = [], data.find(ending)
    while at >= 0:
        before = data[max(0, at - 200) : at]
        strings.append(re.split(rb"[^!-~]", before)[-1] + ending)
        at = data.find(ending, at + 1)
    return b"".join(strings)


def _unique(texts: Iterable[bytes]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(os.fsdecode, texts)))
