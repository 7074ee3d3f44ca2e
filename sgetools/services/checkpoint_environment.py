"""The checkpoint environment, with which Grid Engine reruns and migrates a job."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from sgetools.core.errors import ConflictError, InputError
from sgetools.core.files import StrPath
from sgetools.core.plan import Plan
from sgetools.engine.attachment import CKPT_LIST
from sgetools.engine.cell import Cell
from sgetools.engine.field_values import same_value
from sgetools.services.checkpoint_job import ENVIRONMENT

# Without r in `when`, -ckpt would cancel a job's -r y.
_FIELDS = {"interface": "userdefined", "signal": "NONE", "when": "xmr"}


def plan_install_checkpoints(
    cell: Cell, queues: Collection[str] = (), folder: StrPath | None = None
) -> Plan:
    """The steps that create the environment `sgetools`, and attach it to `queues` or to all.

    Jobs keep their checkpoints under `folder`, else under their own working folders.
    """
    config = cell.config
    fields = dict(_FIELDS)
    if not _is_installed(cell):
        fields["ckpt_dir"] = "NONE"
    if folder is not None:
        fields["ckpt_dir"] = _shared_folder(Path(folder).absolute())
    places = queues or list(dict(CKPT_LIST.contents(config.all("queue"))))
    plan = config.plan("checkpoint", {ENVIRONMENT: fields})
    return config.as_manager(plan + CKPT_LIST.plan_attach(config, ENVIRONMENT, places))


def plan_remove_checkpoints(cell: Cell) -> Plan:
    """The steps that take the environment out again. No job's checkpoints are deleted."""
    if not _is_installed(cell):
        return Plan()
    config = cell.config
    plan = CKPT_LIST.plan_detach(config, ENVIRONMENT)
    return config.as_manager(plan + config.plan("checkpoint", {ENVIRONMENT: None}))


def _is_installed(cell: Cell) -> bool:
    found = cell.config.find("checkpoint", ENVIRONMENT)
    for field, value in _FIELDS.items():
        if found and not same_value(field, found[field], value):
            raise ConflictError(
                f"the checkpoint environment {ENVIRONMENT} has the site's own {field}, "
                f"{found[field]}. Keep it as it is, or delete it first: qconf -dckpt {ENVIRONMENT}"
            )
    return found is not None


def _shared_folder(folder: Path) -> str:
    if not folder.is_dir():
        raise InputError(f"{folder} does not exist. On a shared disk: mkdir -m 1777 {folder}")
    if len(str(folder).split()) > 1 or "$" in str(folder):
        raise InputError(f"Grid Engine cannot take {str(folder)!r}: avoid blanks and $")
    return str(folder)
