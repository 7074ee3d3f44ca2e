"""The scripts that start a command with its arguments and environment unchanged."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sgetools.core.errors import InputError
from sgetools.core.files import StrPath
from sgetools.core.render import render
from sgetools.engine.request import JobRequest
from sgetools.engine.trust import check_safe_for_root

MAX_ARGUMENT_BYTES = 128 * 1024 - 1  # Linux's limit on one argument or variable.
_MAX_DIRECTIVE_SEARCH = 2**20

# What Grid Engine sets for each job, or a shell for itself, must not come from the caller.
_NOT_INHERITED = re.compile(
    r"SGE_(O_|TASK_|STD|STARTER|HGR_|CKPT_|JOB_|CWD_PATH|ACCOUNT|ARCH|BINARY_PATH|BINDING|RSH_).*"
    r"|JOB_(ID|NAME|SCRIPT)|QRSH_.*|ARC|ENVIRONMENT|HOSTNAME|NHOSTS|NQUEUES|NSLOTS|PE|PE_HOSTFILE"
    r"|SGETOOLS_FILES|QUEUE|REQNAME|REQUEST|RESTARTED|TMP|TMPDIR|PWD|OLDPWD|SHLVL|_"
    r"|BASHOPTS|BASH_VERSINFO|EUID|OPTIND|PPID|SHELLOPTS|UID"
)
# A shell would refuse an assignment to one of its own variables, or evaluate it, and our scripts
# find a PE's files by PE and TMPDIR. env sets those.
_EXPORTABLE = re.compile(
    r"(?!(BASH\w*|E?UID|PPID|GROUPS|SHELLOPTS|OPTIND|S?RANDOM|SECONDS|HISTCMD|LINENO|MAILCHECK"
    r"|TMOUT|JOBMAX|FUNCNAME|DIRSTACK|PIPESTATUS|EPOCH\w+|_|PE|TMPDIR)$)[A-Za-z_]\w*",
    re.ASCII,
)
_EXPANDED_IN_PATHS = re.compile(r"\n|\$(HOME|USER|JOB_ID|JOB_NAME|HOSTNAME|TASK_ID)")


def working_folder(request: JobRequest) -> Path:
    folder = Path(request.cwd or ".").resolve()
    if not folder.is_dir():
        raise InputError(f"the job's folder {folder} does not exist: create it first")
    if found := _EXPANDED_IN_PATHS.search(str(folder)):
        raise InputError(
            f"Grid Engine cannot enter {str(folder)!r}: rename it without {found[0]!r}"
        )
    # qsub obeys that file, and the job's environment lies beside it.
    check_safe_for_root(folder / ".sge_request", "submit from a folder of root's")
    return folder


def as_words(command: Sequence[StrPath]) -> list[str]:
    if isinstance(command, (str, os.PathLike)) or not command:
        raise InputError(
            f"a command is a list of words, such as ['./solve', 'wing 3.inp'], not {command!r}. "
            "For a line of shell, use ['sh', '-c', line]."
        )
    words = [word if isinstance(word, str) else str(word) for word in command]
    for word in words:
        _check_size(word, f"the argument {word[:20]!r}...")
    if isinstance(command[0], os.PathLike) and "/" not in words[0]:
        words[0] = f"./{words[0]}"  # A Path drops its leading ./
    return words


def command_words(command: Sequence[StrPath], folder: Path) -> list[str]:
    words = as_words(command)
    program = folder / words[0]
    if "/" in words[0] and os.path.isfile(program) and not os.access(program, os.X_OK):
        raise InputError(f"{words[0]} is not executable: run chmod +x on it, or name its shell")
    return words


def directives_of(program: str, folder: Path) -> list[str]:
    """The `#$` lines of a command that is itself a job script."""
    if "/" not in program or not os.path.isfile(path := folder / program):
        return []
    if not os.access(path, os.R_OK):
        return []
    with path.open("rb") as file:
        start = file.read(_MAX_DIRECTIVE_SEARCH)
    if re.match(rb"#![^\n]*\r\n", start):
        raise InputError(f"{program} has Windows line ends, so it cannot start: run dos2unix on it")
    lines = [] if b"\0" in start[:1024] else re.findall(rb"(?m)^#\$[^\r\n\0]*", start)
    directives = [os.fsdecode(line) for line in lines]
    words = directive_words(directives)
    if any(flag == "-sync" and value[:1] in "yY" for flag, value in zip(words, words[1:])):
        raise InputError(f"{program} has #$ -sync y: remove that, and wait for the job instead")
    if "-S" in words and not start.startswith(b"#!"):
        raise InputError(f"{program} names its shell only with #$ -S: begin it with a #! line")
    return directives


def directive_words(lines: Iterable[str]) -> list[str]:
    """The qsub options in a script's lines."""
    words = []
    for line in lines:
        if line.startswith("#$"):
            with suppress(ValueError):  # An open quote is for qsub to complain of.
                words += shlex.split(line[2:], comments=True)
    return words


def environment_script(request: JobRequest, caller: Mapping[str, str]) -> str:
    """Sets the variables, to be sourced while "$@" holds the command."""
    inherited = caller if request.inherit_env else {}
    variables = {n: value for n, value in inherited.items() if not _NOT_INHERITED.fullmatch(n)}
    for name, value in request.env.items():
        if not name or "=" in name or name.startswith("-"):
            raise InputError(f"{name!r} cannot name an environment variable")
        _check_size(f"{name}={value}", f"the variable {name}")
        variables[name] = str(value)
    return render("job/environment.sh", **split_variables(variables))


def split_variables(variables: Mapping[str, str]) -> dict[str, object]:
    """The values of the template job/variables.sh."""
    exported = {name: value for name, value in variables.items() if _EXPORTABLE.fullmatch(name)}
    others = [f"{name}={value}" for name, value in variables.items() if name not in exported]
    return {"exported": exported, "others": others}


def _check_size(text: str, what: str) -> None:
    if len(os.fsencode(text)) > MAX_ARGUMENT_BYTES:
        raise InputError(f"{what} is over Linux's limit of 128 KiB: pass it in a file")
