"""What a job asks of Grid Engine, and the qsub options that say so."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Protocol

from sgetools.core.errors import InputError, unknown
from sgetools.core.files import StrPath
from sgetools.core.tasks import TaskRange
from sgetools.core.units import parse_duration, parse_size

LICENSES_VARIABLE = "SGE_JOB_LICENSES"
CHOICES_KEY = "sgetools_licenses_v1"
"""In a job's context, where the licence daemon finds it."""
_NOT_IN_NAME = re.compile(r"[^!-~]|[/:@\\*?]")
_RESERVED_NAMES = ("NONE", "ALL", "TEMPLATE")
_MAX_NAME = 200  # Output files are named after the job.
_WORD = re.compile(r"(?!-)[^\s,=\0]+")
# sgetools could not follow a job that was submitted with one of these.
_OUR_OPTIONS = {
    "-b": "the command is always run as it is given",
    "-S": "name the shell in the command",
    "-C": "remove it",
    "-wd": "use the cwd option",
    "-sync": "wait for the job instead",
    "-clear": "remove it",
    "-V": "the environment is passed anyway, and privately",
    "-v": "use the env option",
}


class HasId(Protocol):
    @property
    def id(self) -> int: ...


class LicenseRequest(NamedTuple):
    """Licences in Grid Engine's terms. `sgetools.licenses.request_licenses` makes one."""

    resources: Mapping[str, int]
    given: str
    """What the job finds in SGE_JOB_LICENSES, unless it is moved."""
    choices: str = ""
    """Those between which it may be moved."""


@dataclass(frozen=True)
class JobRequest:
    """The options of `Cell.submit`, `Cell.run` and `Cell.session`."""

    name: str | None = None
    queue: str | None = None
    project: str | None = None
    resources: Mapping[str, object] = field(default_factory=dict)
    """As for `qsub -l`: a consumable counts per slot unless its complex says JOB."""
    pe: str | None = None
    slots: int | str | None = None
    """A number, or a range such as "4-16". Needs `pe`."""
    time: float | str | None = None
    """The limit on run time: seconds, "1:30:00" or "90m"."""
    memory: int | str | None = None
    """The limit on virtual memory for the whole job, not per slot: bytes, or "16G"."""
    tasks: TaskRange | None = None
    after: Sequence[int | HasId] = ()
    """Jobs that must end first."""
    hold: bool = False
    rerun: bool | None = None
    stdout: StrPath | None = None
    stderr: StrPath | None = None
    cwd: StrPath | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    """Variables on top of the caller's."""
    inherit_env: bool = True
    options: Sequence[str] = ()
    """Any other qsub options, one word each."""
    licenses: LicenseRequest | None = None
    """From `sgetools.licenses.request_licenses(cell, "fluent:2|ansys:1")`."""

    def __post_init__(self) -> None:
        if isinstance(self.licenses, (str, Mapping)):
            raise InputError(
                "give licenses=request_licenses(cell, 'NAME:COUNT'), from sgetools.licenses"
            )
        if self.licenses is not None:  # It is stored as a list.
            object.__setattr__(self, "licenses", LicenseRequest._make(self.licenses))
        object.__setattr__(self, "after", tuple(map(job_id, as_jobs(self.after))))

    def changed(self, **options: Any) -> JobRequest:
        """A copy with these fields replaced."""
        known = [field.name for field in fields(self)]
        for name in options:
            if name not in known:
                raise unknown("job option", name, known)
        return replace(self, **options)

    def qsub_options(self, consumable: Callable[[str], str]) -> list[str]:
        """`consumable` gives that column of a complex, and is asked only where it matters."""
        options = []
        if self.name is not None:
            options += ["-N", check_job_name(self.name)]
        if self.queue:
            options += ["-q", ",".join(_word("queue", queue) for queue in self.queue.split(","))]
        if self.project:
            options += ["-P", _word("project", self.project)]
        if self.pe:
            options += ["-pe", _word("parallel environment", self.pe), self._slot_range()]
        elif self._slot_range() != "1":
            raise InputError("several slots need a parallel environment: name one of qconf -spl")
        if resources := self._resources(consumable):
            options += ["-l", ",".join(f"{name}={value}" for name, value in resources.items())]
        if self.licenses:
            options += ["-v", f"{LICENSES_VARIABLE}={self.licenses.given}"]
            if self.licenses.choices:
                options += ["-ac", f"{CHOICES_KEY}={self.licenses.choices}"]
        if self.tasks:
            options += ["-t", str(self.tasks)]
        if self.after:
            options += ["-hold_jid", ",".join(map(str, self.after))]
        if self.hold:
            options += ["-h"]
        if self.rerun is not None:
            options += ["-r", "y" if self.rerun else "n"]
        for flag, path in (("-o", self.stdout), ("-e", self.stderr)):
            if path is not None:
                options += [flag, _output_path(path)]
        return options + self._other_options()

    def _slot_range(self) -> str:
        text = "1" if self.slots is None else str(self.slots)
        if not re.fullmatch(r"[1-9][0-9]*(-[0-9]*)?", text):
            raise InputError(f"slots must be a number from 1 up, or a range such as 4-16: {text!r}")
        return text

    def _resources(self, consumable: Callable[[str], str]) -> dict[str, str]:
        limits: dict[str, int] = {}
        if self.time is not None:
            limits["h_rt"] = math.ceil(parse_duration(str(self.time)))
        if self.memory is not None:
            limits["h_vmem"] = math.ceil(parse_size(str(self.memory)) / self._shares(consumable))
        for name, limit in limits.items():
            if name in self.resources or limit <= 0:
                raise InputError(f"give the limit {name} once, and above zero")
        licenses = self.licenses.resources if self.licenses else {}
        for name in licenses.keys() & self.resources.keys():
            raise InputError(f"{name} is asked for as a licence and as a resource: keep one")
        return {
            _word("resource", name): _word(f"value of {name}", _resource_value(value))
            for name, value in {**self.resources, **limits, **licenses}.items()
        }

    def _shares(self, consumable: Callable[[str], str]) -> int:
        """By how much Grid Engine will multiply a request for memory."""
        slots = self._slot_range()
        if slots == "1" or (counted := consumable("h_vmem")) == "JOB":
            return 1
        if counted == "HOST" or not slots.isdigit():
            raise InputError(
                "the job's memory cannot be divided before its slots and hosts are known: "
                "request the resource h_vmem instead"
            )
        return int(slots)

    def _other_options(self) -> list[str]:
        if isinstance(self.options, str):
            raise InputError(f"options are a list of words, not one text: {self.options!r}")
        for option in self.options:
            if option in _OUR_OPTIONS:
                raise InputError(f"qsub's {option} cannot be used here: {_OUR_OPTIONS[option]}")
        return list(self.options)


def job_id(job: object) -> int:
    text = str(getattr(job, "id", job))
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise InputError(f"{text!r} is no job id: give a whole number, or a job")
    return int(text)


def as_jobs(jobs: object) -> list[object]:
    """One job or several. Text is one id, and a row one job, though both can be iterated."""
    is_one = isinstance(jobs, str) or hasattr(jobs, "id")
    return list(jobs) if isinstance(jobs, Iterable) and not is_one else [jobs]


def check_job_name(name: str) -> str:
    if name != derive_job_name(name):
        raise InputError(
            f"{name!r} cannot name a job: use up to {_MAX_NAME} ASCII characters, with no leading "
            "digit, no blank and none of / : @ \\ * ?, other than NONE, ALL and TEMPLATE"
        )
    return name


def derive_job_name(label: str) -> str:
    name = _NOT_IN_NAME.sub("_", label)
    if not name or name[0].isdigit() or name.upper() in _RESERVED_NAMES:
        name = f"job_{name}"
    return name[:_MAX_NAME]


def _resource_value(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _word(what: str, text: str) -> str:
    if not _WORD.fullmatch(text):
        raise InputError(f"{text!r} cannot be a {what}: qsub would take it for several, or a flag")
    return text


def _output_path(path: StrPath) -> str:
    text = os.fspath(path)
    if not text or re.search(r"[,\n]", text):
        raise InputError(f"qsub cannot take {text!r} for output: avoid commas and line breaks")
    return f":{text}" if ":" in text else text  # Else what precedes the colon is a host.
