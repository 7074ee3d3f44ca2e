"""Job arrays: one command for each row of an input, with a folder that records the outcome."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sgetools import _lazy_exports

if TYPE_CHECKING:
    from sgetools.arrays.batch import CallLostError as CallLostError
    from sgetools.arrays.executor import Executor as Executor
    from sgetools.arrays.inputs import Commands as Commands
    from sgetools.arrays.inputs import Files as Files
    from sgetools.arrays.inputs import Grid as Grid
    from sgetools.arrays.inputs import Records as Records
    from sgetools.arrays.inputs import Rows as Rows
    from sgetools.arrays.inputs import Table as Table
    from sgetools.arrays.run import Run as Run
    from sgetools.arrays.status import Cause as Cause
    from sgetools.arrays.status import RowStatus as RowStatus
    from sgetools.arrays.status import State as State
    from sgetools.arrays.status import Status as Status
    from sgetools.arrays.submit import ArraySubmission as ArraySubmission
    from sgetools.arrays.submit import prepare_array as prepare_array
    from sgetools.arrays.submit import submit_array as submit_array

_HOMES = {
    "ArraySubmission": "submit",
    "CallLostError": "batch",
    "Cause": "status",
    "Commands": "inputs",
    "Executor": "executor",
    "Files": "inputs",
    "Grid": "inputs",
    "Records": "inputs",
    "RowStatus": "status",
    "Rows": "inputs",
    "Run": "run",
    "State": "status",
    "Status": "status",
    "Table": "inputs",
    "prepare_array": "submit",
    "submit_array": "submit",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:
    __getattr__ = _lazy_exports(__name__, _HOMES)
