"""Job arrays: one command for each row of an input, with a folder that records the outcome."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sgetools.arrays.inputs import Commands, Files, Grid, Records, Rows, Table
from sgetools.arrays.run import Run
from sgetools.arrays.status import Cause, RowStatus, State, Status
from sgetools.arrays.submit import ArraySubmission, prepare_array, submit_array

if TYPE_CHECKING:
    from sgetools.arrays.batch import CallLostError
    from sgetools.arrays.executor import Executor

__all__ = [
    "ArraySubmission",
    "CallLostError",
    "Cause",
    "Commands",
    "Executor",
    "Files",
    "Grid",
    "Records",
    "RowStatus",
    "Rows",
    "Run",
    "State",
    "Status",
    "Table",
    "prepare_array",
    "submit_array",
]
_ON_FIRST_USE = {"CallLostError": "batch", "Executor": "executor"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module 'sgetools.arrays' has no attribute {name!r}")
        return getattr(import_module(f"sgetools.arrays.{_ON_FIRST_USE[name]}"), name)
