"""The agent: one for each host, which beats, claims services and vouches for their guards.

Why two instances never overlap: a guard's deadline is less than one failover interval after the
sending of a beat that found the hold still ours. Another agent takes the hold only if that beat is
still the last, a whole interval after it first saw it. The clocks need not agree.
"""

from __future__ import annotations

import logging
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from sgetools.core.daemon import Complaints, Loop, PidLock
from sgetools.core.systemd import render_unit
from sgetools.engine.cell import Cell
from sgetools.engine.location import find_program
from sgetools.services import placement
from sgetools.services.definition import DEFAULT_INTERVAL, Definition, digest
from sgetools.services.errors import StoreUnreachableError
from sgetools.services.guard import hurry, now
from sgetools.services.instance import Instance
from sgetools.services.member import LocalMember
from sgetools.services.records import RESTARTING, RUNNING, STARTING, Beat, Hold
from sgetools.services.settings import load_settings, log_path, own_folder, own_keys, this_host
from sgetools.services.store import Key, Store

log = logging.getLogger(__name__)

PASSED_ON = (
    "SGE_ROOT",
    "SGE_CELL",
    "SGE_QMASTER_PORT",
    "SGE_EXECD_PORT",
    "SGETOOLS_STATE_DIR",
    "PATH",
    "LANG",
)
_TICK = 0.25
_SECONDS_TO_LEAVE = 3


class Agent:
    """Runs this host's share of the services, and its etcd member if it has one. Needs root."""

    def __init__(self, cell: Cell) -> None:
        # All that is needed of the shared folder is read here: a file server may hang later.
        settings = load_settings(cell)
        keys = own_keys(cell, settings)
        self._host, self._folder = this_host(), own_folder(cell)
        self._session = f"{self._host}/{os.urandom(6).hex()}"
        self._address = settings.members.get(self._host) or _own_address(settings.urls)
        self._environ = {**_service_environ(cell), "SGETOOLS_ADDRESS": self._address}
        self._store = Store(settings, keys, self._host)
        self._member = None
        if self._host in settings.members:
            self._member = LocalMember(settings, self._host, keys, self._folder / "etcd")
        self._instances: dict[str, Instance] = {}
        self._ended_at: dict[str, float] = {}
        self._epochs_followed: dict[str, int] | None = None
        self._followers: dict[str, subprocess.Popen[bytes]] = {}
        self._complaints = Complaints()
        self._is_leaving = False
        self._beat_period = self._beat_due = self._wake_at = 0.0
        self._in_touch_since: float | None = None

    def serve(self) -> None:
        """Until SIGTERM, on which its services are stopped and handed to other hosts."""
        (self._folder / "logs").mkdir(mode=0o700, exist_ok=True)
        lock = PidLock(self._folder / "agent.pid", "this host's agent")
        with Loop() as loop, lock, ExitStack() as stack:
            hurry()
            previous = signal.signal(signal.SIGCHLD, lambda *_: None)  # It ends the loop's pause.
            stack.callback(signal.signal, signal.SIGCHLD, previous)
            stack.callback(self._store.close)
            if self._member:
                stack.callback(self._member.stop)
            log.info("the agent of %s has started", self._host)
            loop.repeat(self._step)
            self._leave()

    def _leave(self) -> None:
        self._is_leaving, self._beat_due = True, 0.0
        while living := [item for item in self._instances.values() if not item.ending()]:
            for instance in living:
                instance.stop()
            time.sleep(min(self._step(), 0.05))
        deadline = now() + _SECONDS_TO_LEAVE
        while now() < deadline:
            self._step()
            if self._session not in self._holders():
                with suppress(StoreUnreachableError):
                    self._store.commit({(Beat, self._session): None}, [(Beat, self._session)])
                return
            time.sleep(0.05)

    def _step(self, woken: bool = False) -> float:
        began = now()
        self._wake_at = began + _TICK
        try:
            if self._member:
                self._member.keep_running()
            # First, as a beat waits out an election, and a dead host's time runs from this look.
            self._store.glance()
            definitions = self._store.all(Definition)
            self._set_pace(definitions.values())
            if now() >= self._beat_due:
                self._commit({})
                self._forget_past_sessions()
            for name in {*self._store.all(Definition), *self._instances}:
                self._tend(name)
            self._follow_starts()
            self._complaints.update([])
        except StoreUnreachableError as error:
            self._in_touch_since = None
            self._complaints.update(["etcd does not answer, or has no majority"])
            log.debug("%s", error)
        except OSError as error:  # No process can be started, say. Others must be kept running.
            self._complaints.update([str(error)])
        return max(self._wake_at - began, 0.01)

    def _set_pace(self, definitions: Iterable[Definition]) -> None:
        own = (item.failover_interval for item in definitions if self._host in item.hosts)
        held = (instance.definition.failover_interval for instance in self._instances.values())
        shortest = min([DEFAULT_INTERVAL, *own, *held])
        self._beat_period, self._store.timeout = shortest / 10, shortest / 5

    def _commit(self, changes: Mapping[Key, object], *unchanged: Key) -> bool:
        """Every write is also a beat."""
        sent = now()
        beat = Beat(self._host, time.time(), self._is_leaving)
        if not self._store.commit({**changes, (Beat, self._session): beat}, unchanged):
            return False
        self._in_touch_since = self._in_touch_since or now()
        if sent >= self._beat_due:
            self._beat_due = sent + self._beat_period - _TICK / 4
            for name, instance in self._instances.items():
                if self._is_allowed(instance, self._store.get(Hold, name)):
                    instance.extend(sent)
        return True

    def _write(self, name: str, hold: Hold, *unchanged: Key) -> bool:
        return self._commit({(Hold, name): hold}, (Hold, name), (Definition, name), *unchanged)

    def _is_allowed(self, instance: Instance, hold: Hold | None) -> bool:
        return hold is not None and (hold.session, hold.epoch) == (self._session, instance.epoch)

    def _tend(self, name: str) -> None:
        definition, hold = self._store.get(Definition, name), self._store.get(Hold, name)
        instance = self._instances.get(name)
        if instance and not self._is_allowed(instance, hold):
            instance.kill()
            if instance.ending():
                del self._instances[name]
        elif definition is None or hold is None:
            return
        elif instance:
            self._tend_instance(definition, hold, instance)
        elif hold.session == self._session:
            self._tend_between_runs(definition, hold)
        elif not hold.session:
            if self._chosen(definition, hold) == self._host:
                self._start(definition, hold)
        elif self._has_expired(name, hold):
            chosen, silent = self._chosen(definition, hold), (Beat, hold.session)
            if chosen == self._host:
                self._start(definition, placement.after_silence(hold), silent)
            elif not chosen:
                self._write(name, placement.after_silence(hold), silent)

    def _chosen(self, definition: Definition, hold: Hold) -> str:
        hosts = () if hold.is_stopped else definition.hosts
        return placement.first_live(hosts, self._liveness(definition), hold.next_host)

    def _tend_between_runs(self, definition: Definition, hold: Hold) -> None:
        due = self._ended_at.get(definition.name, 0) + placement.pause(definition, hold)
        if self._is_leaving or hold.is_stopped or self._is_time(due):
            if self._must_go(definition, hold):
                self._write(definition.name, placement.released(hold))
            else:
                self._start(definition, hold)

    def _tend_instance(self, definition: Definition, hold: Hold, instance: Instance) -> None:
        name = definition.name
        if ending := instance.ending():
            if hold.state != RESTARTING:  # Else a write that seemed to fail has counted it.
                hold = placement.after_ending(definition, hold, ending, self._liveness(definition))
                if not self._write(name, hold):
                    return
            log.info("%s: %s", name, ending.failure or "stopped")
            del self._instances[name]
            self._ended_at[name] = now()
            self._tend(name)
        elif self._must_go(definition, hold) or hold.digest != digest(definition):
            instance.stop()
        elif instance.is_up and hold.state == STARTING:
            self._write(name, replace(hold, state=RUNNING))

    def _start(self, definition: Definition, hold: Hold, *unchanged: Key) -> None:
        name, epoch, sent = definition.name, self._store.revision + 1, now()
        claim = replace(
            hold,
            session=self._session,
            host=self._host,
            address=self._address,
            epoch=epoch,
            interval=definition.failover_interval,
            digest=digest(definition),
            state=STARTING,
            next_host="",
        )
        if self._write(name, claim, *unchanged):
            log.info("%s: starting, with epoch %d", name, epoch)
            output = log_path(self._folder, name)
            self._instances[name] = Instance(definition, epoch, sent, self._environ, output)

    def _must_go(self, definition: Definition, hold: Hold) -> bool:
        is_wanted_elsewhere = hold.next_host not in ("", self._host)
        is_unlisted = self._host not in definition.hosts
        return self._is_leaving or hold.is_stopped or is_wanted_elsewhere or is_unlisted

    def _is_time(self, moment: float) -> bool:
        if now() >= moment:
            return True
        self._wake_at = min(self._wake_at, moment)
        return False

    def _can_judge(self) -> bool:
        """After an outage of etcd all are silent, and must first have their chance to beat."""
        since = self._in_touch_since
        return since is not None and now() - since >= 2 * self._store.timeout

    def _has_expired(self, name: str, hold: Hold) -> bool:
        key = (Beat, hold.session) if self._store.get(Beat, hold.session) else (Hold, name)
        return self._is_time(self._store.seen(*key) + hold.interval) and self._can_judge()

    def _liveness(self, definition: Definition) -> placement.IsLive:
        def is_live(host: str) -> bool:
            if host == self._host:
                return not self._is_leaving
            since = now() - definition.failover_interval
            return not self._can_judge() or any(
                beat.host == host
                and not beat.is_leaving
                and self._store.seen(Beat, session) > since
                for session, beat in self._store.all(Beat).items()
            )

        return is_live

    def _holders(self) -> set[str]:
        return {hold.session for hold in self._store.all(Hold).values()}

    def _forget_past_sessions(self) -> None:
        for session, beat in self._store.all(Beat).items():
            is_past = beat.host == self._host and session != self._session
            if is_past and session not in self._holders():
                self._commit({(Beat, session): None}, (Beat, session))
                return

    def _follow_starts(self) -> None:
        """Run `after_start` for each service that has come up since this agent did."""
        holds = self._store.all(Hold).items()
        epochs = {name: hold.epoch for name, hold in holds if hold.state == RUNNING}
        if self._epochs_followed is None:
            self._epochs_followed = epochs
        self._followers = {n: p for n, p in self._followers.items() if p.poll() is None}
        for name, epoch in epochs.items() - self._epochs_followed.items():
            if name in self._followers:
                continue
            self._epochs_followed[name] = epoch
            if (definition := self._store.get(Definition, name)) and definition.after_start:
                self._followers[name] = subprocess.Popen(
                    ["/bin/sh", "-c", definition.after_start],
                    stdin=subprocess.DEVNULL,
                    env=self._environ,
                    cwd="/",
                    start_new_session=True,
                )


def systemd_unit(cell: Cell) -> str:
    """A unit that runs the agent for this cell."""
    return render_unit(
        "service/agent.service", ["service", "agent"], cell.runner.environ, PASSED_ON
    )


def _service_environ(cell: Cell) -> dict[str, str]:
    environ = {name: value for name, value in cell.runner.environ.items() if name in PASSED_ON}
    path = environ.get("PATH", os.defpath)
    programs = Path(find_program("qconf", cell.root, path)).parent
    folders = dict.fromkeys([*path.split(":"), str(programs), "/usr/sbin", "/sbin"])
    path = ":".join(folder for folder in folders if folder.startswith("/"))
    return {**environ, "PATH": path, "SGETOOLS_PYTHON": sys.executable}


def _own_address(urls: Iterable[str]) -> str:
    """That of the host's name, or where that is only a loopback, the one that leads to etcd."""
    with suppress(OSError):
        if not (address := socket.gethostbyname(socket.gethostname())).startswith("127."):
            return address
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect((urlsplit(next(iter(urls))).hostname, 1))  # This sends nothing.
        return str(probe.getsockname()[0])
