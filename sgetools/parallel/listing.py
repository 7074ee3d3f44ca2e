"""A cell's parallel environments, ours and others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sgetools.engine.attachment import PE_LIST
from sgetools.engine.cell import Cell
from sgetools.engine.qconf_format import ConfigObject
from sgetools.parallel.manifest import installed_in


@dataclass(frozen=True)
class ParallelEnvironment:
    name: str
    profile: str | None
    """None unless sgetools installed it."""
    folder: Path | None
    queues: tuple[str, ...]
    fields: Mapping[str, str]


def list_environments(cell: Cell) -> list[ParallelEnvironment]:
    return _describe(cell, cell.config.all("pe"))


def show_environment(cell: Cell, name: str) -> ParallelEnvironment:
    return _describe(cell, [cell.config.get("pe", name)])[0]


def _describe(cell: Cell, pes: Sequence[ConfigObject]) -> list[ParallelEnvironment]:
    places: dict[str, list[str]] = {}
    for place, names in PE_LIST.contents(cell.config.all("queue")):
        for name in names:
            places.setdefault(name, []).append(place)
    described = []
    for pe in pes:
        folder, manifest = installed_in(pe) or (None, None)
        profile, queues = manifest.profile if manifest else None, tuple(places.get(pe.name, ()))
        described.append(ParallelEnvironment(pe.name, profile, folder, queues, pe.fields))
    return described
