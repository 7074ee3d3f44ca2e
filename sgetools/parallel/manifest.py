"""The record, beside a PE's scripts, of what was installed and what it replaced."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from sgetools.core.files import plan_write
from sgetools.core.plan import Plan
from sgetools.core.records import read_record

MANIFEST = "sgetools-pe.json"
MANIFEST_VERSION = 1


@dataclass(frozen=True)
class Manifest:
    name: str
    profile: str
    mpi_host: str | None
    fields: Mapping[str, str]
    """The PE's fields that make it tight, as they were set."""
    replaced: Mapping[str, str] | None = None
    """The site's own PE of this name, which removal brings back."""
    replaced_queues: Sequence[str] = ()
    former_folders: Sequence[str] = ()
    """Jobs that were running when the scripts moved may still need these."""

    def plan_save(self, folder: Path) -> Plan:
        text = json.dumps({"version": MANIFEST_VERSION, **asdict(self)}, indent=2)
        return plan_write(folder / MANIFEST, f"{text}\n")


def read_manifest(folder: Path) -> Manifest | None:
    remedy = "delete it, and install with --replace"
    return read_record(folder / MANIFEST, MANIFEST_VERSION, lambda keys: Manifest(**keys), remedy)


def installed_in(pe: Mapping[str, str]) -> tuple[Path, Manifest] | None:
    """The folder and manifest of a PE that sgetools installed."""
    for procedure in ("start_proc_args", "stop_proc_args"):
        script = Path(pe[procedure].split()[0])
        is_readable = script.is_absolute() and os.access(script.with_name(MANIFEST), os.R_OK)
        manifest = read_manifest(script.parent) if is_readable else None
        if manifest and manifest.name == pe["pe_name"]:
            return script.parent, manifest
    return None
