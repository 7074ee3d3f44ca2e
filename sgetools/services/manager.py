"""Looking at services and telling them what to do, from any host that has keys."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from sgetools.core.errors import ConflictError, InputError, WaitTimeoutError, unknown
from sgetools.core.plan import OnUndo, Plan, Step
from sgetools.engine.cell import Cell
from sgetools.services.definition import Definition, describe, digest, short_name
from sgetools.services.errors import ServiceError, StoreUnreachableError
from sgetools.services.guard import now
from sgetools.services.records import CONTROLLER, RUNNING, Beat, Hold, Zone
from sgetools.services.settings import load_settings, log_path, own_folder, own_keys, this_host
from sgetools.services.status import Status, read_status
from sgetools.services.store import Key, Store

MAX_SERVICES = 200
_PATIENCE = 10
_POLL = 0.03


class Services:
    """A cell's services. Needs root. Each `plan_` method returns a `Plan`, for you to `apply`."""

    def __init__(self, cell: Cell) -> None:
        self.cell = cell
        self.settings = load_settings(cell)
        self.store = Store(self.settings, own_keys(cell, self.settings), this_host())

    def status(self) -> Status:
        """The services, the agents and etcd's members. It also answers without a majority."""
        return read_status(self.settings, self.store)

    def definition(self, name: str) -> Definition:
        """What a service was last defined as."""
        self.refresh()
        return self._known(name)

    def output(self, name: str) -> bytes:
        """What a service has printed on this host."""
        path = log_path(own_folder(self.cell), name)
        parts = [part for part in (path.with_suffix(".log.1"), path) if part.exists()]
        if "/" in name or not parts:
            hosts = ", ".join(self.definition(name).hosts)
            raise ServiceError(f"{name} has not run on this host: look on {hosts}")
        return b"".join(part.read_bytes() for part in parts)

    def plan_add(self, definition: Definition, *, replace: bool = False) -> Plan:
        """Define a service, and let it start. With `replace`, a changed one is restarted."""
        name = definition.name
        if keyless := [host for host in definition.hosts if host not in self.settings.hosts]:
            raise InputError(
                f"{', '.join(keyless)} cannot run an agent. Check the spelling, or run: "
                f"sgetools service init --also {','.join(keyless)}"
            )
        self.refresh()
        old = self.store.get(Definition, name)
        plan = Plan()
        if definition.close_host and not self.store.get(Definition, CONTROLLER):
            from sgetools.services.ready_made import plan_controller

            plan = plan_controller(self, failover_interval=definition.failover_interval)
        if old == definition:
            return plan
        if old and not replace:
            raise ConflictError(f"{name} is already defined otherwise: to change it, use --replace")
        if not old and len(self.store.all(Definition)) >= MAX_SERVICES:
            raise InputError(f"a cell is limited to {MAX_SERVICES} services: remove one first")

        def define(on_undo: OnUndo) -> None:
            self._define(name, old, definition)
            on_undo(
                partial(self._define, name, definition, old) if old else partial(self._remove, name)
            )

        verb = "redefine" if old else "define"
        return plan + Plan((Step(f"{verb} the service {name}", define, describe(definition, old)),))

    def plan_start(self, name: str) -> Plan:
        """Let a stopped service start, on the first live host of its list."""
        self.definition(name)
        if not self._hold(name).is_stopped:
            return Plan()
        start = partial(replace, is_stopped=False, failures_in_a_row=0)
        return Plan((Step(f"start {name}", lambda on_undo: self._change_hold(name, start)),))

    def plan_stop(self, name: str) -> Plan:
        """Stop a service, and keep it stopped. The step ends when none of its processes is left."""
        self.definition(name)
        if self._hold(name).is_stopped and not self._hold(name).session:
            return Plan()
        return Plan((Step(f"stop {name}", lambda on_undo: self._stop(name)),))

    def plan_move(self, name: str, host: str | None = None) -> Plan:
        """Stop a service, and start it on this host of its list, or else on the next live one."""
        hosts, hold = self.definition(name).hosts, self._hold(name)
        if hold.is_stopped:
            raise ServiceError(f"{name} is stopped: first run `sgetools service start {name}`")
        if host and short_name(host) not in hosts:
            raise unknown(f"host of {name}", host, hosts)
        if host and short_name(host) == hold.host and not hold.next_host:
            return Plan()
        after = hosts.index(hold.host) + 1 if hold.host in hosts else 0
        others = [other for other in (*hosts[after:], *hosts[:after]) if other != hold.host]
        if not (host or others):
            raise ServiceError(f"{name} has no other host: add one with `service add --replace`")
        target = self.live_host([short_name(host)] if host else others)
        move = partial(replace, next_host=target, failures_in_a_row=0)
        return Plan(
            (Step(f"move {name} to {target}", lambda on_undo: self._change_hold(name, move)),)
        )

    def plan_remove(self, name: str) -> Plan:
        """Stop a service and forget it. Its output stays on its hosts."""
        self.refresh()
        plan = Plan()
        # An `install dns` that was killed may have left only the zone's key.
        if self.store.get(Definition, name) or self.store.get(Zone, name):
            plan = Plan((Step(f"stop and remove {name}", lambda on_undo: self._remove(name)),))
        if name == CONTROLLER:
            from sgetools.services.controller import plan_reopen_all

            if needy := [n for n, item in self.store.all(Definition).items() if item.close_host]:
                raise ConflictError(
                    f"the controller closes the host of {needy[0]}: remove that first"
                )
            plan += plan_reopen_all(self.cell)
        return plan

    def wait(self, name: str, timeout: float | None = None) -> str:
        """Wait until a service is up where it should be, and return its host.

        Raises if it fails first, or if none of its hosts has an agent.
        """
        definition, began = self.definition(name), now()
        failures = self._hold(name).restarts
        limit = self._longest_stop(name) + definition.start_timeout if timeout is None else timeout
        for _ in self._polls(limit, f"{name} is not up"):
            definition, hold = self._known(name), self._hold(name)
            is_in_place = hold.host in definition.hosts and hold.next_host in ("", hold.host)
            if hold.is_stopped:
                raise ServiceError(f"{name} is stopped: run `sgetools service start {name}`")
            if hold.state == RUNNING and hold.digest == digest(definition) and is_in_place:
                break
            if hold.restarts > failures and hold.failures_in_a_row:
                raise ServiceError(
                    f"{name} failed: {hold.failure}\nIt stays defined, and is tried again. "
                    f"For its output, run `sgetools service logs {name}` on that host."
                )
            since = now() - _PATIENCE
            if since > began and not self._beating(since).intersection(definition.hosts):
                raise _no_agent(definition.hosts)
        return hold.host

    def live_host(self, hosts: Sequence[str]) -> str:
        """The first of these hosts whose agent is seen to beat."""
        self.refresh()
        began = now()
        while hosts[0] not in self._beating(began) and now() < began + 3:
            time.sleep(_POLL)
            self.refresh()
        if not (live := [host for host in hosts if host in self._beating(began)]):
            raise _no_agent(hosts)
        return live[0]

    def refresh(self) -> None:
        """Read etcd anew. An election, or agents that are just starting, are waited for."""
        self.change(dict)

    def change(self, decide: Callable[[], dict[Key, object]]) -> None:
        """Write what `decide` makes of `store`, asking it again if those records change first."""
        deadline = now() + _PATIENCE
        while True:
            try:
                self.store.refresh()
                if not (changes := decide()) or self.store.commit(changes, changes):
                    return
            except StoreUnreachableError:
                if now() > deadline:
                    raise
                time.sleep(0.1)

    def _known(self, name: str) -> Definition:
        if definition := self.store.get(Definition, name):
            return definition
        raise unknown("service", name, self.store.all(Definition))

    def _hold(self, name: str) -> Hold:
        return self.store.get(Hold, name) or Hold()

    def _beating(self, since: float) -> set[str]:
        beats = self.store.all(Beat).items()
        return {
            b.host for key, b in beats if self.store.seen(Beat, key) > since and not b.is_leaving
        }

    def _define(self, name: str, old: Definition | None, new: Definition) -> None:
        def decide() -> dict[Key, object]:
            if (found := self.store.get(Definition, name)) == new:
                return {}
            if found != old:
                raise ConflictError(f"someone else has just changed {name}: look, and try again")
            hold = replace(self._hold(name), failures_in_a_row=0)
            return {(Definition, name): new, (Hold, name): hold}

        self.change(decide)

    def _change_hold(self, name: str, edit: Callable[[Hold], Hold]) -> None:
        self.change(lambda: {(Hold, self._known(name).name): edit(self._hold(name))})

    def _stop(self, name: str) -> None:
        self._change_hold(name, partial(replace, is_stopped=True, next_host=""))
        for _ in self._polls(self._longest_stop(name), f"{name} has not stopped"):
            if not self._hold(name).session:
                return
            if not self._hold(name).is_stopped:
                raise ConflictError(f"someone else has just started {name} again")

    def _remove(self, name: str) -> None:
        def decide() -> dict[Key, object]:
            if self._hold(name).session:  # Without its hold, a second instance could be started.
                raise ConflictError(f"someone else has just started {name} again")
            return {(kind, name): None for kind in (Definition, Hold, Zone)}

        with suppress(InputError):  # Unknown, as someone else has just removed it.
            self._stop(name)
        self.change(decide)

    def _longest_stop(self, name: str) -> float:
        return self._known(name).stop_timeout + self._hold(name).interval + 2 * _PATIENCE

    def _polls(self, seconds: float, complaint: str) -> Iterator[None]:
        began = now()
        while True:
            yield
            if now() > began + seconds:
                raise WaitTimeoutError(
                    f"{complaint} after {seconds:g} s. See `sgetools service list`."
                )
            time.sleep(min(_POLL + (now() - began) / 50, 0.5))
            self.refresh()


def _no_agent(hosts: Sequence[str]) -> ServiceError:
    return ServiceError(
        f"no agent runs on {' or '.join(hosts)}: start `sgetools service agent` there"
    )
