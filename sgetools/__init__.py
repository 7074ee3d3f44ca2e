"""Grid Engine from Python. Start with `Cell`."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from sgetools.core.errors import SgeToolsError as SgeToolsError
    from sgetools.core.plan import Plan as Plan
    from sgetools.core.tasks import TaskRange as TaskRange
    from sgetools.engine.cell import Cell as Cell
    from sgetools.engine.job import Job as Job
    from sgetools.engine.job_rows import JobRow as JobRow
    from sgetools.engine.request import JobRequest as JobRequest
    from sgetools.engine.results import JobResult as JobResult
    from sgetools.engine.results import Outcome as Outcome

# Loaded on first use, so that `sgetools --help` pays for none of them.
_HOMES = {
    "Cell": "engine.cell",
    "Job": "engine.job",
    "JobRequest": "engine.request",
    "JobResult": "engine.results",
    "JobRow": "engine.job_rows",
    "Outcome": "engine.results",
    "Plan": "core.plan",
    "SgeToolsError": "core.errors",
    "TaskRange": "core.tasks",
}
__all__ = list(_HOMES)


def _lazy_exports(package: str, homes: dict[str, str]) -> Callable[[str], Any]:
    """A package's `__getattr__`, which imports each name from its module on first use."""

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return load


if not TYPE_CHECKING:
    __getattr__ = _lazy_exports(__name__, _HOMES)
