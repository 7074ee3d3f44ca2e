"""Starting, entering and ending the namespaces that are a sandbox's hosts."""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from sgetools.core.errors import SandboxError, unknown
from sgetools.core.files import write_atomically
from sgetools.core.render import render
from sgetools.sandbox import folders
from sgetools.sandbox.installation import system_path
from sgetools.sandbox.layout import address

STATE_VERSION = 1
# Without root, process 1 keeps the capabilities that make networks. What enters later has none.
_AS_USER = ("--user", "--map-current-user", "--keep-caps")


class Namespaces:
    def __init__(self, folder: Path, keeper: subprocess.Popen[bytes] | None = None) -> None:
        state = json.loads((folder / folders.STATE).read_text())
        if state.get("version") != STATE_VERSION or "init" not in state:
            raise SandboxError(
                f"the sandbox in {folder} is still starting, or is another release's"
            )
        if state["seen_from"] != _pid_namespace():  # The pids would mean other processes.
            raise SandboxError("a sandbox is entered and ended from outside: leave its shell first")
        self.folder = folder
        self.pids: dict[str, int] = state["hosts"]
        self._init: int = state["init"]
        self._keeper = keeper
        self._nsenter = shutil.which("nsenter", path=system_path()) or "nsenter"

    @classmethod
    def start(cls, name: str, hosts: Sequence[str], prepare: Callable[[Path], None]) -> Namespaces:
        """They end when this process does, unless detached."""
        path = system_path()
        folder, lock = folders.claim(name)
        try:
            _write_state(folder)
            prepare(folder)
            script = render(
                "sandbox/keeper.sh",
                user_options=_AS_USER if os.geteuid() else (),
                python=sys.executable,
                init=Path(__file__).with_name("init.py"),
                folder=folder,
                hosts=[f"{host}={address(index)}" for index, host in enumerate(hosts)],
            )
            keeper = subprocess.Popen(
                ["/bin/sh", "-c", script],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd="/",
                env={**os.environ, "PATH": path},
                pass_fds=[lock],
                start_new_session=True,
            )
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        finally:
            os.close(lock)
        init, *pids = _read_pids(keeper)
        _write_state(folder, init=init, seen_from=_pid_namespace(), hosts=dict(zip(hosts, pids)))
        return cls(folder, keeper)

    def argv(self, host: str, command: Sequence[str], cwd: str) -> list[str]:
        user = ["--user", "--preserve-credentials"] if os.geteuid() else []
        enter = [self._nsenter, f"--target={self._holder(host)}", *user]
        spaces = ["--mount", "--uts", "--ipc", "--net", "--pid"]
        return [*enter, *spaces, "/bin/sh", "-c", 'cd "$0" && exec "$@"', cwd, *command]

    def plug(self, host: str, is_plugged: bool) -> None:
        """Take a host off the bridge, or put it back. Its own network card notices nothing."""
        self._holder(host)
        if os.geteuid():
            raise SandboxError("only root can cut off or kill a sandbox's hosts")
        ip = shutil.which("ip", path=system_path()) or "ip"
        state = ["master", "bridge0"] if is_plugged else ["nomaster"]
        enter = [self._nsenter, f"--target={self._init}", "--net"]
        subprocess.run([*enter, ip, "link", "set", f"v-{host}", *state], check=True)

    def processes(self, host: str) -> list[psutil.Process]:
        """Those that run on a host, the oldest first."""
        holder, outside = self._holder(host), _pid_namespace()
        own = os.readlink(f"/proc/{holder}/ns/uts")
        found = []
        for pid in set(psutil.pids()) - {holder}:
            with suppress(OSError, psutil.Error):
                process = psutil.Process(pid)
                # nsenter has the host's name too, but stays outside, to wait for its child.
                spaces = [os.readlink(f"/proc/{pid}/ns/{kind}") for kind in ("uts", "pid")]
                if spaces[0] == own and spaces[1] != outside:
                    found.append((process.create_time(), pid, process))
        return [process for *_, process in sorted(found)]

    def _holder(self, host: str) -> int:
        if host not in self.pids:
            raise unknown("host", host, self.pids)
        if not folders.is_alive(self.folder):  # Its pids may be other processes' by now.
            raise SandboxError("the sandbox is down")
        return self.pids[host]

    def detach(self) -> None:
        if self._keeper and self._keeper.stdin:
            self._keeper.stdin.write(b"detach\n")
            self._keeper.stdin.close()

    def stop(self) -> None:
        if folders.is_alive(self.folder):
            with suppress(ProcessLookupError):
                os.kill(self._init, signal.SIGTERM)
        if self._keeper:
            with self._keeper:
                self._keeper = None
        deadline = time.monotonic() + 30
        while folders.is_alive(self.folder):
            if time.monotonic() > deadline:
                raise SandboxError(f"the sandbox's first process, {self._init}, does not end")
            time.sleep(0.01)
        folders.remove_if_dead(self.folder)


def _pid_namespace() -> str:
    return os.readlink("/proc/self/ns/pid")


def _write_state(folder: Path, **state: object) -> None:
    text = json.dumps({"version": STATE_VERSION, **state})
    write_atomically(folder / folders.STATE, text.encode())


def _read_pids(keeper: subprocess.Popen[bytes]) -> list[int]:
    assert keeper.stdout is not None
    said = b""
    for line in keeper.stdout:
        if line.replace(b" ", b"").strip().isdigit():
            return [int(pid) for pid in line.split()]
        said += line
    with keeper:
        pass
    remedy = (
        "This system does not allow user namespaces, or not networks and mounts in them. Run "
        "with sudo, or have root set the sysctls user.max_user_namespaces=15000 and, on Ubuntu, "
        "kernel.apparmor_restrict_unprivileged_userns=0."
        if os.geteuid()
        else "In a container, it needs the rights of docker run --privileged."
    )
    words = said.decode(errors="replace").strip()
    raise SandboxError(f"the sandbox's namespaces cannot be made. {remedy}\n{words}", output=words)
