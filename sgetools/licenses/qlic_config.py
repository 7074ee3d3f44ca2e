"""qlicserver's configuration and limit files."""

from __future__ import annotations

import dataclasses
import html
import math
import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from sgetools.core.errors import InputError
from sgetools.core.files import MAX_SETTINGS_BYTES, StrPath
from sgetools.licenses.count import count_licenses
from sgetools.licenses.names import check_license_name
from sgetools.licenses.report import combine, short_host
from sgetools.licenses.settings import DEFAULT_TIMEOUT, License, LicenseSettings

# Sites' files are often not XML: they have `--` in comments and a bare `&`, and any root.
_COMMENT = re.compile(r"(?s)<!--.*?(?:-->|\Z)")
_TAG = re.compile(r"""<(/?\w+)((?:"[^"]*"|'[^']*'|[^<>"'])*)>([^<]*)""")
_ATTRIBUTE = re.compile(r"""(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)')""")
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|#\d+|#x[0-9a-fA-F]+);")
INTEGER = re.compile(r"[-+]?[0-9]{1,18}")


@dataclass(frozen=True)
class QlicConfig:
    parameters: Mapping[str, str]
    licenses: Mapping[str, License]

    def settings(self, environ: Mapping[str, str]) -> LicenseSettings:
        path = self.parameters.get("LM_LICENSE_FILE") or environ.get("LM_LICENSE_FILE", "")
        return LicenseSettings(
            group_servers(path),
            self.parameters.get("lmutil") or "lmutil",
            self.licenses,
            timeout=seconds(self.parameters, "timeout", DEFAULT_TIMEOUT),
        )


def seconds(parameters: Mapping[str, str], name: str, default: float) -> float:
    text = parameters.get(name) or "0"
    if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]*)?", text):
        raise InputError(f"{name}={text} is not a number of seconds")
    return float(text) or default


def group_servers(path: str) -> tuple[str, ...]:
    """One query for each host, and one for each `{...}` group."""
    queries: dict[str, list[str]] = {}
    for group, entry in re.findall(r"\{([^}]*)\}|([^\s:;{}]+)", path):
        key = short_host(entry.partition("@")[2]) if "@" in entry else group or entry
        queries.setdefault(key, []).extend(re.findall(r"[^\s:;]+", group or entry))
    return tuple(":".join(dict.fromkeys(entries)) for entries in queries.values() if entries)


def find_file(name: str, program: str, site: Path | None) -> Path | None:
    """Beside the name that the program was called by, which may be a link, else in `site`."""
    called = program if os.sep in program else shutil.which(program) or program
    folders = [Path(called).absolute().parent, *([site] if site else [])]
    return next((folder / name for folder in folders if (folder / name).exists()), None)


def read_config(path: StrPath) -> QlicConfig:
    parameters = {}
    licenses: dict[str, License] = {}
    derived = None
    is_config = False
    for tag, attributes, text in _tags(path):
        is_config |= tag in ("qlicserverConfig", "parameters", "resources", "resource", "derived")
        name = attributes.get("name", "")
        if tag in ("param", "resource", "derived") and not name:
            raise InputError(f'{path}: a <{tag}> has no name="..."')
        if tag == "param":
            parameters[name] = text
        elif tag in ("resource", "derived"):
            licenses[name] = _license(attributes, tag == "derived", f"{path}, {name}")
            derived = name if tag == "derived" else None
        elif tag == "element" and derived and text:
            elements = (*(licenses[derived].elements or ()), text)
            licenses[derived] = dataclasses.replace(licenses[derived], elements=elements)
    if not is_config:
        raise InputError(f"{path} has no <resources>: is it a qlicserver configuration?")
    return QlicConfig(parameters, licenses)


def read_limits(path: Path | None) -> dict[str, int | None]:
    """From a file or a folder. None leaves the configuration's limit standing."""
    if path is None or not path.exists():
        return {}
    if not path.is_dir():
        entries = (found for tag, found, _ in _tags(path) if tag in ("limit", "resource"))
        return {
            e["name"]: _integer(e, "limit", f"{path}, {e['name']}") for e in entries if "name" in e
        }
    limits = {}
    for file in path.iterdir():
        if file.is_file() and not file.name.startswith("."):
            numbers = filter(INTEGER.fullmatch, map(str.strip, reversed(_read(file).splitlines())))
            limits[file.name] = next(map(int, numbers), None)
    return limits


def with_limits(settings: LicenseSettings, limits: Mapping[str, int | None]) -> LicenseSettings:
    licenses = {
        name: lic if limits.get(name) is None else dataclasses.replace(lic, limit=limits[name])
        for name, lic in settings.licenses.items()
    }
    return dataclasses.replace(settings, licenses=licenses)


def import_config(
    path: StrPath,
    saved: LicenseSettings,
    complexes: Collection[str],
    values: Mapping[str, str],
    environ: Mapping[str, str],
) -> LicenseSettings:
    """`saved`, with a configuration's servers and resources and the limits that lie beside it."""
    config = read_config(path)
    limits = read_limits(Path(path).with_name("qlicserver.limits"))
    found = with_limits(config.settings(environ), limits)
    licenses = dict(saved.licenses)
    for name, count in count_licenses(found.licenses, combine([]), (), values).items():
        license = count.license
        if license.is_internal and license.total is None:
            license = dataclasses.replace(license, total=count.total, limit=None)
        adopted = licenses[name].adopted if name in licenses else name in complexes
        licenses[check_license_name(name)] = dataclasses.replace(license, adopted=adopted)
    return dataclasses.replace(
        saved,
        servers=tuple(dict.fromkeys(saved.servers + found.servers)),
        lmutil=config.parameters.get("lmutil") or saved.lmutil,
        timeout=math.ceil(max(saved.timeout, found.timeout)),
        licenses=licenses,
    )


def _license(attributes: Mapping[str, str], is_derived: bool, where: str) -> License:
    kind = attributes.get("type", "").lower()
    feature = "" if is_derived else attributes.get("served", "")
    total = None if feature or is_derived else _integer(attributes, "total", where)
    return License(
        feature,
        per_slot="job" not in kind,
        track="track" in kind,
        total=total and max(0, total),
        limit=_integer(attributes, "limit", where),
        elements=() if is_derived else None,
        hosts=tuple(attributes.get("from", "").split()),
        urgency=_integer(attributes, "urgency", where) or 0,
        note=attributes.get("note", ""),
    )


def _integer(attributes: Mapping[str, str], key: str, where: str) -> int | None:
    text = attributes.get(key, "")
    if text.upper() in ("", "NONE"):
        return None
    if not INTEGER.fullmatch(text):
        raise InputError(f"{where}: {key} must be a whole number, not {text!r}")
    return int(text)


def _tags(path: StrPath) -> Iterator[tuple[str, dict[str, str], str]]:
    """Each tag, with its attributes and the text that follows it."""

    def plain(text: str) -> str:
        return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text).strip()

    for tag, inside, text in _TAG.findall(_COMMENT.sub("", _read(path))):
        attributes = {key: plain(one or other) for key, one, other in _ATTRIBUTE.findall(inside)}
        yield tag, attributes, "" if inside.endswith("/") else plain(text)


def _read(path: StrPath) -> str:
    # Not `read_text`: a comment in Latin-1 is no reason to stop counting.
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        text = file.read(MAX_SETTINGS_BYTES + 1)
    if len(text) > MAX_SETTINGS_BYTES:
        raise InputError(f"{path} is over the limit of 4 MiB: is it the right file?")
    return text
