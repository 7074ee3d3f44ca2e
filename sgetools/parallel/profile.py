"""What one application needs of its parallel environment."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path

from sgetools.core.errors import InputError, unknown
from sgetools.core.files import StrPath, read_text
from sgetools.core.settings import check_keys, parse_settings

PROFILE_VERSION = 1
MAX_SLOTS = 9_999_999
REMOTE_SHELLS = ("rsh", "remsh", "ssh")
_RULES = ("$fill_up", "$round_robin", "$pe_slots")
_KEY_TYPES = {
    "description": str,
    "slots": int,
    "allocation_rule": str,
    "job_is_first_task": bool,
    "wrap": list,
    "unique": bool,
    "short_names": bool,
    "extra_master_entry": bool,
    "environment": dict,
    "tested_with": str,
    "example": str,
}


@dataclass(frozen=True)
class Profile:
    name: str
    job_is_first_task: bool
    description: str = ""
    slots: int = 99_999
    allocation_rule: str = "$fill_up"
    wrap: tuple[str, ...] = ("rsh",)
    unique: bool = False
    short_names: bool = True
    extra_master_entry: bool = False
    environment: Mapping[str, str] = field(default_factory=dict)
    tested_with: str = ""
    """What it was really run with; empty if nothing."""
    example: str = ""
    """A job script."""

    def __post_init__(self) -> None:
        check_pe_name(self.name)
        check_slots(self.slots)
        allocation_rule(self.allocation_rule)
        for shell in self.wrap:
            if shell not in REMOTE_SHELLS:
                raise unknown("remote shell", shell, REMOTE_SHELLS)
        for name, value in self.environment.items():
            if not (name.isidentifier() and name.isascii() and isinstance(value, str)):
                raise InputError(f'write each variable as NAME = "text", unlike {name} = {value!r}')


def profile_names() -> list[str]:
    """The profiles that come with sgetools."""
    files = (file.name for file in resources.files("sgetools.mpi").iterdir())
    return sorted(name.removesuffix(".toml") for name in files if name.endswith(".toml"))


def load_profile(profile: Profile | StrPath) -> Profile:
    """One of `profile_names()`, or a site's own TOML file."""
    if isinstance(profile, Profile):
        return profile
    source = os.fspath(profile)
    if source.lower() in profile_names():
        name = source.lower()
        text = resources.files("sgetools.mpi").joinpath(f"{name}.toml").read_text("utf-8")
    elif os.path.isfile(source):
        name, text = Path(source).stem, read_text(source)
    else:
        raise InputError(f"{unknown('profile', source, profile_names())}, or name a TOML file")
    table = parse_settings(text, source, PROFILE_VERSION)
    check_keys(table, _KEY_TYPES, source, required=["job_is_first_task"])
    if "wrap" in table:
        table["wrap"] = tuple(table["wrap"])
    try:
        return Profile(name, **table)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def check_pe_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.+-]{0,99}", name):
        raise InputError(
            f"{name!r} cannot name a profile or PE: use a letter, then letters, digits and _.+-"
        )
    return name


def check_slots(slots: int) -> int:
    if not 0 <= slots <= MAX_SLOTS:
        raise InputError(f"a PE has 0 to {MAX_SLOTS} slots, not {slots}")
    return slots


def allocation_rule(text: str) -> str:
    """Grid Engine's spelling. The `$` may be left out, since shells swallow it."""
    named = "$" + text.lower().lstrip("$")
    if named in _RULES:
        return named
    if re.fullmatch(r"[1-9][0-9]{0,6}", text):
        return text
    raise InputError(
        f"{text!r} is not an allocation rule: use fill_up, round_robin, pe_slots, or a number of "
        "slots per host. In a shell, leave out the $ or quote it."
    )
