"""A grid job's description, checked."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sgetools.core.errors import InputError
from sgetools.core.tasks import MAX_TASK_ID, TaskRange
from sgetools.engine.job_script import MAX_ARGUMENT_BYTES
from sgetools.gram.codes import Code, InvalidJobError

Description = Mapping[str, Sequence[object]]
"""Attributes by canonical name, each a list of strings and of lists."""

MAX_COPIES = 2000  # Each costs a qsub, and all their ids must fit in one GRAM message.

_MAIL_EVENTS = {
    "emailonabort": "a",
    "emailonexecution": "b",
    "emailontermination": "e",
    "emailonsuspend": "s",
}
ATTRIBUTES = {
    "arguments": Code.ARGUMENTS,
    "count": Code.COUNT,
    "directory": Code.DIRECTORY,
    "emailaddress": Code.UNSUPPORTED,
    "environment": Code.ENVIRONMENT,
    "environments": Code.ENVIRONMENT,
    "executable": Code.NO_EXECUTABLE,
    "hostcount": Code.HOST_COUNT,
    "jobtype": Code.JOB_TYPE,
    "maxcputime": Code.CPU_TIME,
    "maxmemory": Code.MAX_MEMORY,
    "maxtime": Code.MAX_TIME,
    "maxwalltime": Code.WALL_TIME,
    "minmemory": Code.MIN_MEMORY,
    "parallelenvironment": Code.UNSUPPORTED,
    "project": Code.PROJECT,
    "queue": Code.QUEUE,
    "stderr": Code.STDERR,
    "stdin": Code.STDIN,
    "stdout": Code.STDOUT,
    **dict.fromkeys(_MAIL_EVENTS, Code.UNSUPPORTED),
}
"""What shapes the script, and the code with which a bad value is refused."""

# qsub's own reader of `#$` lines has no quoting to trust, so these hold nothing that needs any.
_NAME = r"[\w.*@][\w.*@+-]{0,255}"
DIRECTIVE_WORD = re.compile(rf"{_NAME}(,{_NAME})*", re.ASCII)
_DIGITS = re.compile(r"[0-9]{1,10}")
_URL = re.compile(r"[A-Za-z][\w+.-]*://")


@dataclass(frozen=True)
class GridJob:
    """What to run. Paths are absolute."""

    job_type: str
    count: int
    tasks: TaskRange | None
    directory: str
    executable: str
    arguments: tuple[str, ...]
    environment: Mapping[str, str]
    stdin: str
    stdout: str
    stderr: str
    queue: str | None
    project: str | None
    pe: str | None
    """The user's choice for an mpi job, in place of the site's."""
    limits: Mapping[str, str]
    """As for `qsub -l`."""
    mail_address: str | None
    mail_events: str

    @property
    def copies(self) -> int:
        """How often the script is submitted."""
        return self.count if self.job_type == "multiple" else 1

    @classmethod
    def from_description(cls, description: Description) -> GridJob:
        given = _Attributes(description)
        job_type, count = given.job_type(), given.number("count", least=1) or 1
        if job_type == "multiple" and count > MAX_COPIES:
            raise _bad("count", f"is over the limit of {MAX_COPIES} copies: add (jobtype=single)")
        if not given.text("executable"):
            raise _bad("executable", "is missing: add (executable=PATH)")
        given.number("hostcount")  # The PE's allocation rule decides.
        # The old spelling comes last, to win over the defaults that Globus adds to the new one.
        environment = {**given.pairs("environment"), **given.pairs("environments")}
        tasks = _task_range(count if job_type == "single" else 1, environment)
        directory = given.path("directory", os.path.expanduser("~"), "")
        return cls(
            job_type=job_type,
            count=count,
            tasks=tasks if len(tasks) > 1 else None,
            directory=directory,
            executable=given.path("executable", directory),
            arguments=given.arguments(job_type),
            environment=environment,
            stdin=given.path("stdin", directory),
            stdout=given.path("stdout", directory),
            stderr=given.path("stderr", directory),
            queue=given.word("queue"),
            project=given.word("project"),
            pe=given.pe(job_type, environment),
            limits=given.limits(),
            mail_address=given.word("emailaddress"),
            mail_events="".join(flag for name, flag in _MAIL_EVENTS.items() if given.is_yes(name)),
        )

    def with_library_path(self, folders: Sequence[object]) -> GridJob:
        if not folders:
            return self
        path = [self.environment.get("LD_LIBRARY_PATH"), *_strings("environment", folders)]
        variable = {"LD_LIBRARY_PATH": ":".join(filter(None, path))}
        return replace(self, environment={**self.environment, **variable})

    def check_files(self) -> None:
        """Refuse what this host can already tell would fail."""
        if not os.path.isdir(self.directory) or not os.access(self.directory, os.X_OK):
            raise _bad("directory", f"{self.directory} does not exist, or cannot be entered")
        if not os.path.exists(self.executable):
            problem = f"{self.executable} does not exist: give its path, as PATH is not searched"
            raise _bad("executable", problem, Code.EXECUTABLE_MISSING)
        if os.path.isdir(self.executable) or not os.access(self.executable, os.X_OK):
            problem = f"{self.executable} cannot be run: it must be a file with chmod +x"
            raise _bad("executable", problem, Code.NOT_EXECUTABLE)
        if os.path.isdir(self.stdin) or not os.access(self.stdin, os.R_OK):
            raise _bad("stdin", f"{self.stdin} does not exist, or cannot be read")
        for name, path in (("stdout", self.stdout), ("stderr", self.stderr)):
            target = path if os.path.exists(path) else os.path.dirname(path) + "/"
            if os.path.isdir(path) or not os.access(target, os.W_OK):
                raise _bad(name, f"{path} cannot be written: check its folder and permissions")


class _Attributes:
    def __init__(self, description: Description) -> None:
        self._description = description

    def text(self, name: str) -> str:
        values = _strings(name, self._description.get(name, ()))
        if len(values) > 1:
            raise _bad(name, "takes one value: put one that holds blanks in quotes")
        return values[0] if values else ""

    def number(self, name: str, least: int = 0) -> int:
        text = self.text(name)
        if text and not (_DIGITS.fullmatch(text) and least <= int(text) <= MAX_TASK_ID):
            raise _bad(name, f"must be a whole number from {least} to {MAX_TASK_ID}: {text[:40]!r}")
        return int(text or 0)

    def word(self, name: str) -> str | None:
        return _directive_word(name, self.text(name))

    def is_yes(self, name: str) -> bool:
        if (text := self.text(name)) not in ("", "yes", "no"):
            raise _bad(name, f"must be yes or no, not {text[:40]!r}")
        return text == "yes"

    def path(self, name: str, folder: str, default: str = os.devnull) -> str:
        text = self.text(name) or default
        if _URL.match(text):
            raise _bad(name, f"{text} is a URL, which only a gatekeeper can stage: give a path")
        return os.path.join(folder, text) if text else folder

    def job_type(self) -> str:
        text = self.text("jobtype") or "multiple"
        if text not in ("single", "multiple", "mpi"):
            code = Code.JOB_TYPE_UNSUPPORTED if text == "condor" else Code.JOB_TYPE
            raise _bad(
                "jobtype", f"{text[:40]!r} cannot run here: use single, multiple or mpi", code
            )
        return text

    def arguments(self, job_type: str) -> tuple[str, ...]:
        words = _strings("arguments", self._description.get("arguments", ()))
        if job_type == "mpi" and ":" in words:
            raise _bad("arguments", "hold a lone ':', with which mpirun starts another program")
        return words

    def pairs(self, name: str) -> dict[str, str]:
        variables = {}
        for pair in self._description.get(name, ()):
            if not isinstance(pair, (list, tuple)) or len(pair) != 2:
                raise _bad(name, "takes pairs: (NAME value)(NAME value)")
            variable, value = _strings(name, pair)
            if not variable or "=" in variable or variable.startswith("-"):
                raise _bad(name, f"cannot have a variable named {variable[:40]!r}")
            variables[variable] = value
        return variables

    def pe(self, job_type: str, environment: Mapping[str, str]) -> str | None:
        chosen = self.word("parallelenvironment")
        if job_type == "mpi":
            variable = environment.get("GRD_PE") or environment.get("SGE_PE", "")
            return chosen or _directive_word("parallelenvironment", variable)
        if chosen:
            raise _bad("parallelenvironment", "is for MPI jobs: add (jobtype=mpi), or remove it")
        return None

    def limits(self) -> dict[str, str]:
        either = self.number("maxtime")
        least, most = self.number("minmemory"), self.number("maxmemory")
        if 0 < most < least:
            raise _bad("maxmemory", f"{most} is below minmemory {least}")
        amounts = {
            "h_rt": (60 * (self.number("maxwalltime") or either), ""),
            "h_cpu": (60 * (self.number("maxcputime") or either), ""),
            "h_vmem": (most, "M"),
            "mem_free": (least, "M"),
        }
        return {name: f"{amount}{unit}" for name, (amount, unit) in amounts.items() if amount}


def _task_range(count: int, environment: Mapping[str, str]) -> TaskRange:
    numbers = []
    for name in ("GRD_JOBARRAY_BASE", "GRD_JOBARRAY_STRIDE"):
        text = environment.get(name, "1")
        if not _DIGITS.fullmatch(text) or int(text) < 1:
            raise _bad(name, f"must be a positive integer, not {text[:40]!r}", Code.ARRAY_RANGE)
        numbers.append(int(text))
    try:
        return TaskRange.counted(count, *numbers)
    except InputError as error:
        raise InvalidJobError(Code.ARRAY_RANGE, str(error)) from None


def _strings(name: str, values: Sequence[object]) -> tuple[str, ...]:
    if any(isinstance(value, (list, tuple)) for value in values):
        raise _bad(name, "cannot hold a list here: put a value that has parentheses in quotes")
    texts = tuple(map(str, values))
    if any("\0" in text or len(os.fsencode(text)) > MAX_ARGUMENT_BYTES for text in texts):
        raise _bad(name, "has a value with a NUL, or past Linux's 128 KiB: pass it in a file")
    return texts


def _directive_word(name: str, text: str) -> str | None:
    if text and not DIRECTIVE_WORD.fullmatch(text):
        raise _bad(name, f"{text[:80]!r} is no name: use letters, digits and _.@*+-")
    return text or None


def _bad(name: str, problem: str, code: Code | None = None) -> InvalidJobError:
    return InvalidJobError(code or ATTRIBUTES[name], f"{name} {problem}")
