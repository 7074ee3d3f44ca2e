"""What etcd holds beside the definitions."""

from __future__ import annotations

from dataclasses import dataclass

STARTING, RUNNING, RESTARTING = "starting", "running", "restarting"
CONTROLLER, DNS, LICENSE, QMASTER = "controller", "dns", "license", "qmaster"
"""The names of the ready-made services."""


@dataclass(frozen=True)
class Beat:
    """An agent's sign of life, rewritten at least once a second. Its key is its session."""

    host: str
    time: float
    """By the agent's clock, and only for showing."""
    is_leaving: bool = False


@dataclass(frozen=True)
class Hold:
    """Who may run a service, and what the admin wants of it. Changed only by compare-and-swap."""

    session: str = ""
    """The one run of one agent that holds it. Empty while it is free."""
    host: str = ""
    address: str = ""
    """Of its last host, kept while it is free so that its name never vanishes in a move."""
    epoch: int = 0
    interval: float = 0.0
    """The failover interval that the holder is bound by, whatever the definition now says."""
    digest: str = ""
    """Of the definition that was started."""
    state: str = ""
    is_stopped: bool = False
    next_host: str = ""
    """Where it is to move."""
    restarts: int = 0
    failures_in_a_row: int = 0
    failure: str = ""
    failed_at: float | None = None


@dataclass(frozen=True)
class Zone:
    """The sub-domain, and how its glue is changed at the corporate server."""

    subdomain: str
    parent: str
    server: str
    secret: str
    problem: str = ""
    """Why the glue could not be changed, the last time."""
