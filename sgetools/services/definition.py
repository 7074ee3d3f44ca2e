"""What a service is: its command, its hosts and how it is watched."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sgetools.core.errors import InputError, unknown
from sgetools.core.files import StrPath, read_text
from sgetools.core.settings import parse_settings
from sgetools.core.units import parse_duration

VERSION = 1
MAX_BYTES = 32 * 2**10
DEFAULT_INTERVAL = 10.0
LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_SECONDS = {
    "failover_interval": (3, 3600),
    "check_interval": (0.1, 3600),
    "start_timeout": (0.1, 86400),
    "stop_timeout": (0, 86400),
}
_COUNTS = {"check_failures": 1, "max_restarts": 0}


@dataclass(frozen=True)
class Definition:
    """A service. Wrong values raise `InputError`. Times are seconds, or texts such as `2m`."""

    name: str
    """Also its label in DNS."""
    hosts: Sequence[str]
    """Where it may run, the preferred host first."""
    user: str
    command: Sequence[str]
    """It must stay in the foreground."""
    failover_interval: float = DEFAULT_INTERVAL
    """How long its host may be silent before another takes over."""
    check: str = ""
    """A shell command that exits 0 while the service is healthy."""
    check_interval: float = 5.0
    """The pause between checks, and the time that one may take."""
    check_failures: int = 3
    """This many failed checks in a row restart it."""
    start_timeout: float = 60.0
    """How long it may take to pass its first check."""
    stop_timeout: float = 30.0
    """From SIGTERM to SIGKILL."""
    max_restarts: int = 3
    """Restarts in a row on one host, before the next is tried."""
    close_host: bool = False
    """Whether its host takes no new jobs while it is there."""
    directory: str = "/"
    environment: Mapping[str, str] = field(default_factory=dict)
    after_start: str = ""
    """A shell command that every agent runs, as root, each time the service has come up."""

    def __post_init__(self) -> None:
        for key in ("name", "user", "check", "directory", "after_start"):
            _require(_is_text(getattr(self, key)), f"{key} must be text, without NUL")
        _require(
            re.fullmatch(LABEL, self.name) and self.name != "ns",
            f"{self.name!r} cannot name a service: use up to 63 small letters, digits and inner "
            "hyphens, other than ns",
        )
        _require(re.fullmatch(r"[^\s:]+", self.user), f"{self.user!r} is no user's name")
        _require(self.directory.startswith("/"), "directory must be a path that starts with /")
        _require(
            _are_texts(self.command) and self.command and self.command[0],
            'command must be a program and its arguments, such as ["/usr/bin/server", "-f"]',
        )
        _require(isinstance(self.close_host, bool), "close_host must be true or false")
        _require(
            isinstance(self.environment, Mapping)
            and _are_texts([*self.environment, *self.environment.values()])
            and all(name and "=" not in name for name in self.environment),
            'environment must give each variable a text, such as PORT = "80"',
        )
        for key, least in _COUNTS.items():
            count = getattr(self, key)
            _require(type(count) is int and count >= least, f"{key} must be {least} or more")
        clean = {key: _seconds(key, getattr(self, key)) for key in _SECONDS}
        vars(self).update(
            clean,
            hosts=host_names(self.hosts),
            command=tuple(self.command),
            environment=dict(self.environment),
        )
        _require(
            len(repr(self).encode()) <= MAX_BYTES,
            f"a definition is limited to {MAX_BYTES >> 10} KiB: put the command in a script",
        )


def digest(definition: Definition) -> str:
    """Differs where a change needs a restart, which another list of hosts does not."""
    text = json.dumps({**vars(definition), "hosts": ()}, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def load_definition(path: StrPath, **overrides: Any) -> Definition:
    """Read a TOML file whose keys are the fields of `Definition`. The name defaults to its own."""
    table = parse_settings(read_text(path), str(path), VERSION)
    values: dict[str, Any] = {"name": Path(path).stem.lower()}
    values.update({key.replace("-", "_"): value for key, value in table.items()})
    if isinstance(variables := values.get("environment"), dict):
        overrides["environment"] = {**variables, **overrides.get("environment", {})}
    values.update(overrides)
    known = [item.name for item in dataclasses.fields(Definition)]
    try:
        for key in values.keys() - known:
            raise unknown("key", key, known)
        missing = [key for key in ("hosts", "user", "command") if key not in values]
        _require(not missing, f"add {' and '.join(missing)}")
        return Definition(**values)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def format_definition(definition: Definition) -> str:
    """As TOML that `load_definition` reads."""
    import tomlkit

    return tomlkit.dumps({"version": VERSION, **vars(definition)})


def describe(new: Definition, old: Definition | None) -> str:
    """What differs from the old definition, or from the defaults."""
    before = vars(old or Definition(new.name, new.hosts, new.user, new.command))
    always = () if old else ("hosts", "user", "command")
    shown = {
        key: value for key, value in vars(new).items() if key in always or value != before[key]
    }
    return "\n".join(f"{key} = {json.dumps(value)}" for key, value in shown.items())


def split_list(items: str | Iterable[str]) -> list[str]:
    """The items of `a,b`, `a b` or a list of such."""
    text = items if isinstance(items, str) else ",".join(items)
    return re.findall(r"[^\s,;]+", text)


def short_name(host: str) -> str:
    """Hosts are known by their first label, since sites differ in what `hostname` prints."""
    return host.partition(".")[0].lower()


def host_names(hosts: str | Sequence[str]) -> tuple[str, ...]:
    _require(_is_text(hosts) or _are_texts(hosts), 'hosts must be a list, such as ["a", "b"]')
    given = split_list(hosts)
    for host in given:
        is_name = re.fullmatch(r"\w[\w.-]{0,252}", host, re.ASCII) and re.search("[^0-9.]", host)
        _require(is_name, f"{host!r} is no host's name")
    names = tuple(map(short_name, given))
    _require(names, "name at least one host")
    _require(len(set(names)) == len(names), f"a host is named twice in {', '.join(names)}")
    return names


def _seconds(key: str, value: object) -> float:
    least, most = _SECONDS[key]
    seconds = parse_duration(value) if isinstance(value, str) else value
    if isinstance(seconds, (int, float)) and seconds is not True and least <= seconds <= most:
        return float(seconds)
    raise InputError(f"{key} must be {least} to {most} seconds, not {value!r}")


def _is_text(value: object) -> bool:
    return isinstance(value, str) and "\0" not in value


def _are_texts(values: object) -> bool:
    return isinstance(values, (list, tuple)) and all(map(_is_text, values))


def _require(condition: object, complaint: str) -> None:
    if not condition:
        raise InputError(complaint)
