"""Services that fail over, names that follow them, and jobs that resume."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sgetools import _lazy_exports

if TYPE_CHECKING:
    from sgetools.services.agent import Agent as Agent
    from sgetools.services.checkpoint_environment import (
        plan_install_checkpoints as plan_install_checkpoints,
    )
    from sgetools.services.checkpoint_environment import (
        plan_remove_checkpoints as plan_remove_checkpoints,
    )
    from sgetools.services.checkpoint_run import run_checkpointed as run_checkpointed
    from sgetools.services.checkpoint_store import Checkpoints as Checkpoints
    from sgetools.services.definition import Definition as Definition
    from sgetools.services.definition import load_definition as load_definition
    from sgetools.services.errors import ServiceError as ServiceError
    from sgetools.services.errors import StoreUnreachableError as StoreUnreachableError
    from sgetools.services.manager import Services as Services
    from sgetools.services.ready_made import delegation as delegation
    from sgetools.services.ready_made import plan_controller as plan_controller
    from sgetools.services.ready_made import plan_dns as plan_dns
    from sgetools.services.ready_made import plan_license as plan_license
    from sgetools.services.ready_made import plan_qmaster as plan_qmaster
    from sgetools.services.setup import SiteEtcd as SiteEtcd
    from sgetools.services.setup import plan_init as plan_init
    from sgetools.services.status import MemberStatus as MemberStatus
    from sgetools.services.status import ServiceStatus as ServiceStatus
    from sgetools.services.status import Status as Status

# Loaded on first use: checkpoints need none of the extra's libraries, and an agent must stay small.
_HOMES = {
    "Agent": "agent",
    "Checkpoints": "checkpoint_store",
    "Definition": "definition",
    "MemberStatus": "status",
    "ServiceError": "errors",
    "ServiceStatus": "status",
    "Services": "manager",
    "SiteEtcd": "setup",
    "Status": "status",
    "StoreUnreachableError": "errors",
    "delegation": "ready_made",
    "load_definition": "definition",
    "plan_controller": "ready_made",
    "plan_dns": "ready_made",
    "plan_init": "setup",
    "plan_install_checkpoints": "checkpoint_environment",
    "plan_license": "ready_made",
    "plan_qmaster": "ready_made",
    "plan_remove_checkpoints": "checkpoint_environment",
    "run_checkpointed": "checkpoint_run",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:
    __getattr__ = _lazy_exports(__name__, _HOMES)
