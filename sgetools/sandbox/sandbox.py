"""A real cell with a head and some nodes, which leaves nothing behind."""

from __future__ import annotations

import os
import subprocess
import sysconfig
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import psutil

from sgetools.core.errors import InputError, QmasterUnreachableError, SandboxError
from sgetools.core.files import StrPath
from sgetools.engine.cell import Cell
from sgetools.engine.kinds import KINDS
from sgetools.engine.qconf_format import format_object
from sgetools.sandbox import folders
from sgetools.sandbox.installation import Installation, find_installation
from sgetools.sandbox.layout import HEAD, gid_range, user_name, write_layout
from sgetools.sandbox.namespaces import Namespaces
from sgetools.sandbox.simulator import DEFAULT_SERVER, LicenseSimulator, check_features

MAX_NODES = 30  # Linux's default table of neighbours fits no more.
DEFAULT_LICENSES = {"IMPACT_GLIDE": 40, "IMPACT_MAIN": 20}
_START_LIMIT = 60


class Sandbox:
    """Made by `Sandbox.start`, best in a `with` block, or found by `Sandbox.attach`."""

    def __init__(self, namespaces: Namespaces) -> None:
        self._namespaces = namespaces
        self.root = namespaces.folder
        self.work = self.root / "work"
        """A folder that every user and host can write, and that goes with the sandbox."""
        self.nodes = tuple(host for host in namespaces.pids if host != HEAD)
        self.licenses = LicenseSimulator(self.root / "licenses")

    @classmethod
    def start(
        cls,
        nodes: int = 2,
        *,
        slots: int = 4,
        licenses: Mapping[str, int] | None = None,
        name: str | None = None,
        two_names: bool = False,
    ) -> Sandbox:
        """Bring a cell up. It ends with this process, unless `detach` is called.

        With `two_names`, node1 is also ic1, on a second address, and Grid Engine calls it that.
        """
        if not 1 <= nodes <= MAX_NODES or not 1 <= slots <= 1000:
            raise InputError(f"a sandbox has 1 to {MAX_NODES} nodes, of 1 to 1000 slots each")
        features = check_features(DEFAULT_LICENSES if licenses is None else licenses)
        installation = find_installation()
        hosts = [HEAD, *(f"node{number}" for number in range(1, nodes + 1))]
        prepare = partial(write_layout, hosts=hosts, installation=installation, two_names=two_names)
        sandbox = cls(Namespaces.start(name or os.urandom(4).hex(), hosts, prepare))
        try:
            sandbox.licenses.serve(features)
            sandbox._install(installation, slots)
        except BaseException:
            sandbox.stop()
            raise
        return sandbox

    @classmethod
    def attach(cls, name: str = "default") -> Sandbox:
        """A sandbox that was started with this name."""
        folder = folders.folder_of(name)
        if not folders.is_alive(folder):
            folders.remove_if_dead(folder)
            raise SandboxError(f"no sandbox {name!r} is up: start one with `sgetools sandbox up`")
        return cls(Namespaces(folder))

    def detach(self) -> None:
        """Let it outlive this process, until `stop`."""
        self._namespaces.detach()

    def stop(self) -> None:
        """End all its processes and remove its files."""
        self._namespaces.stop()

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @cached_property
    def environ(self) -> dict[str, str]:
        """The variables that commands in the sandbox get on top of the caller's."""
        (binaries,) = (self.root / "bin").iterdir()
        path = [binaries, self.root / "tools", os.environ.get("PATH", os.defpath)]
        return {
            "SGE_ROOT": str(self.root),
            "SGE_CELL": "default",
            "SGE_QMASTER_PORT": "6444",
            "SGE_EXECD_PORT": "6445",
            "SGETOOLS_STATE_DIR": str(self.root / "state"),
            "LM_LICENSE_FILE": DEFAULT_SERVER,
            # The last is where this sgetools is, for when its environment is not activated.
            "PATH": ":".join(map(str, [*path, sysconfig.get_path("scripts")])),
        }

    @cached_property
    def cell(self) -> Cell:
        """The cell, as seen from its head."""
        return self.cell_on(HEAD)

    def cell_on(self, host: str) -> Cell:
        """The cell, as seen from any host: for when the head is dead."""
        launcher = partial(self._namespaces.argv, host)
        return Cell(self.root, "default", environ=self.environ, launcher=launcher)

    def argv(
        self, command: Sequence[StrPath], *, host: str = HEAD, cwd: StrPath | None = None
    ) -> list[str]:
        """What to start, with `environ`, to run a command on a host."""
        words = [os.fspath(word) for word in command]
        return self._namespaces.argv(host, words, os.path.abspath(cwd or "."))

    def run(
        self,
        command: Sequence[StrPath],
        *,
        host: str = HEAD,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        **options: Any,
    ) -> subprocess.CompletedProcess[str]:
        """`subprocess.run` on a host, with output captured as text. `env` adds variables."""
        options = {"capture_output": True, "text": True, "errors": "surrogateescape", **options}
        environ = {**os.environ, **self.environ, **(env or {})}
        return subprocess.run(self.argv(command, host=host, cwd=cwd), env=environ, **options)

    def spawn(
        self, command: Sequence[StrPath], *, host: str = HEAD, log: StrPath = os.devnull
    ) -> None:
        """Start a daemon on a host, as its init system would. Its output is added to `log`."""
        with open(log, "ab") as file:
            subprocess.run(
                self.argv(["setsid", "--fork", *command], host=host, cwd="/"),
                env={**os.environ, **self.environ},
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                check=True,
            )

    def processes(self, host: str) -> list[psutil.Process]:
        """What runs on a host, the oldest first, to be looked at, frozen or killed."""
        return self._namespaces.processes(host)

    def cut_off(self, host: str) -> None:
        """Lose every packet to and from a host. It runs on, and keeps its files. Needs root."""
        self._namespaces.plug(host, False)

    def reconnect(self, host: str) -> None:
        """Undo `cut_off`."""
        self._namespaces.plug(host, True)

    def kill_host(self, host: str) -> None:
        """As if its power failed: it falls silent, and all its processes die. Needs root."""
        self.cut_off(host)
        while processes := self.processes(host):
            for process in processes:  # Parents first, so that none records a child's death.
                with suppress(psutil.NoSuchProcess):
                    process.kill()

    def restart_host(self, host: str) -> None:
        """Boot a host, after killing it if it still runs.

        A node starts its execd. The head starts the qmaster, unless that has moved elsewhere.
        """
        self.kill_host(host)
        self.reconnect(host)
        if host != HEAD:
            self._as_admin([host], "sge_execd")
        elif (self.cell.common / "act_qmaster").read_text().strip() == HEAD:
            self.start_qmaster()

    def start_qmaster(self) -> None:
        """Start the qmaster, as after a test has stopped it, and wait until it answers."""
        self._as_admin([HEAD], "sge_qmaster")

        def answers() -> bool:
            try:
                return bool(self.cell.config.names("manager"))
            except QmasterUnreachableError:
                return False

        self._await(answers, "the qmaster does not answer")

    def _install(self, installation: Installation, slots: int) -> None:
        resources = installation.util / "resources"
        spool = f"{self.root}/default/common;{self.root}/spool/qmaster"
        defaults = installation.spool_tool("spooldefaults")
        self._as_admin(
            [HEAD], installation.spool_tool("spoolinit"), "classic", "libspoolc", spool, "init"
        )
        self._as_admin([HEAD], defaults, "configuration", self.root / "etc/global")
        self._as_admin([HEAD], defaults, "complexes", resources / "centry")
        self._as_admin([HEAD], defaults, "usersets", resources / "usersets")
        self._as_admin([HEAD], defaults, "managers", *{"root", user_name()})
        self.start_qmaster()

        config, run = self.cell.config, self.cell.runner.run
        files = [self.root / "etc" / node for node in self.nodes]
        for index, file in enumerate(files, 1):
            file.write_bytes(format_object(KINDS["config"], {"gid_range": gid_range(index)}))
        run("qconf", "-ah", ",".join(self.nodes), "-as", ",".join([HEAD, *self.nodes]))
        run("qconf", "-Aconf", ",".join(map(str, files)))
        config.change(
            "scheduler",
            schedule_interval="0:0:1",
            flush_submit_sec=1,
            flush_finish_sec=1,
            job_load_adjustments=None,
        )
        config.add(
            "queue",
            "all.q",
            hostlist=self.nodes,
            slots=slots,
            load_thresholds=None,
            shell="/bin/sh",
            tmpdir=str(self.root / "tmp"),
        )
        self._as_admin(self.nodes, "sge_execd")
        self._await(
            lambda: not any(queue.state for queue in self.cell.queue_instances()),
            "the nodes do not come up",
        )

    def _as_admin(self, hosts: Sequence[str], *command: StrPath) -> None:
        # Jobs inherit an execd's environment, so it gets none of the caller's.
        (libraries,) = (self.root / "lib").iterdir()
        environ = {**self.environ, "LD_LIBRARY_PATH": str(libraries)}
        log = self.root / "daemons.log"
        with log.open("ab") as file:
            processes = [
                subprocess.Popen(
                    self.argv(command, host=host, cwd="/"),
                    env=environ,
                    stdin=subprocess.DEVNULL,
                    stdout=file,
                    stderr=file,
                    umask=0o022,
                    start_new_session=True,
                )
                for host in hosts
            ]
        if any([process.wait() for process in processes]):  # noqa: C419 (wait for all)
            raise self._failure(f"{Path(command[0]).name} failed")

    def _await(self, condition: Callable[[], bool], complaint: str) -> None:
        deadline = time.monotonic() + _START_LIMIT
        while not condition():
            if time.monotonic() > deadline:
                raise self._failure(complaint)
            time.sleep(0.02)

    def _failure(self, complaint: str) -> SandboxError:
        logs = [self.root / "daemons.log", *self.root.glob("spool/**/messages")]
        said = "".join(log.read_text(errors="replace")[-1000:] for log in logs)
        return SandboxError(f"the sandbox cannot start: {complaint}\n{said}", output=said)
