"""A program that runs one service, which the kernel ends when the agent stops vouching for it.

The guard holds a timer that sends it SIGKILL, which works even while it is stopped. Its child is
process 1 of the service's PID namespace and dies with it, and so then does all in the namespace.

Standard input brings the order, then deadlines. Standard output takes reports, one a line. There is
a guard for each running service, so this imports next to nothing.
"""

from __future__ import annotations

import ctypes
import marshal
import os
import pwd
import select
import struct
import sys
import time
import warnings  # noqa: F401 (execvpe imports it, when the user may not be able to read Python)

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import Any, NoReturn
else:
    import _signal as signal  # Its wrapper would bring in enum, a fifth of a guard's memory.

NUMBER = struct.Struct("d")
STOP = 0.0
"""In place of a deadline."""
LOG_BYTES = 10 * 2**20
_UP_AFTER = 0.25
_CLONE_NEWNS, _CLONE_NEWPID = 0x20000, 0x20000000
_RECURSIVE_SLAVE, _NOSUID_NODEV_NOEXEC = 0x84000, 0xE
_SET_PDEATHSIG, _TIMER_ABSTIME = 1, 1


def now() -> float:
    """Seconds on the clock of all deadlines, which goes on while the machine sleeps."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def hurry() -> None:
    """Put this process, but not its children, ahead of the jobs that load the host."""
    try:
        os.sched_setscheduler(0, os.SCHED_OTHER | os.SCHED_RESET_ON_FORK, os.sched_param(0))
        os.setpriority(os.PRIO_PROCESS, 0, -10)
    except PermissionError:
        return  # A container may not allow it.


def _call(name: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL("librt.so.1", use_errno=True), name)(*arguments):
        raise OSError(f"{name}: {os.strerror(ctypes.get_errno())}")


def _report(line: str) -> None:
    try:
        os.write(1, line.encode(errors="replace") + b"\n")
    except BrokenPipeError:
        return  # The agent is gone, and the service still gets its orderly stop.


class _Fence:
    def __init__(self) -> None:
        self._timer = ctypes.c_void_p()
        event = struct.pack("Pii", 0, signal.SIGKILL, 0).ljust(64, b"\0")  # struct sigevent
        _call("timer_create", time.CLOCK_BOOTTIME, event, ctypes.byref(self._timer))
        self._set = ctypes.CDLL("librt.so.1").timer_settime

    def move_to(self, deadline: float) -> None:
        times = struct.pack("4l", 0, 0, int(deadline), int(deadline % 1 * 1e9))
        if self._set(self._timer, _TIMER_ABSTIME, times, None):
            os._exit(1)


class _Log:
    """The service's output, in a file and its one predecessor. A full disk only loses output."""

    def __init__(self, path: str) -> None:
        self._path = path
        self.last_line = ""

    def write(self, data: bytes) -> None:
        self.last_line = data.strip().rpartition(b"\n")[2][:200].decode(errors="replace")
        try:
            with open(self._path, "ab") as file:
                file.write(data)
                if file.tell() > LOG_BYTES:
                    os.replace(self._path, f"{self._path}.1")
        except OSError:
            return

    def remark(self, text: str) -> None:
        self.write(f"{time.strftime('%FT%T%z')} sgetools: {text}\n".encode(errors="replace"))
        self.last_line = ""


class _Init:
    """Process 1: starts the service, checks it, keeps its output and stops it."""

    def __init__(self, order: dict[str, Any]) -> None:
        self._order = order
        self._log = _Log(order["log"])
        self._output, self._output_end = os.pipe()
        self._signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._statuses: dict[int, int | None] = {}
        self._must_stop = self._is_alone = False
        self._healthy_at: float | None = None
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        for number in (signal.SIGTERM, signal.SIGCHLD):
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])

    def run(self) -> None:
        self._log.remark(f"starting, with epoch {self._order['epoch']}")
        began = now()
        self._service = self._spawn(self._order["command"])
        failure = self._watch_checks() if self._order["check"] else self._watch()
        if (status := self._statuses[self._service]) is None:
            self._stop()
        else:
            self._signal_all(signal.SIGKILL)
            self._wait(0)  # For its last words.
            failure = self._ending("it", status)
        self._log.remark(failure or "stopped")
        _report(f"end {(self._healthy_at or began) - began} {failure}")

    def _watch(self) -> str:
        if self._runs_until(now() + _UP_AFTER):
            _report("up")
            self._runs_until(float("inf"))
        self._healthy_at = now()
        return ""

    def _watch_checks(self) -> str:
        """Why the service must go, if its check is the reason."""
        interval, began, failures = self._order["check_interval"], now(), 0
        pause = min(_UP_AFTER, interval)
        while self._runs_until(now() + pause):
            self._log.last_line = ""
            check = self._spawn(["/bin/sh", "-c", self._order["check"]])
            if not self._runs_until(now() + interval, check):
                break
            if (status := self._statuses.pop(check)) == 0:
                if self._healthy_at is None:
                    _report("up")
                self._healthy_at, failures, pause = now(), 0, interval
                continue
            if status is None:
                self._signal(-check, signal.SIGKILL)
            failures += 1
            if self._healthy_at is None:
                pause = min(max(pause, (now() - began) / 10), interval)
                is_over = now() - began >= self._order["start_timeout"]
            else:
                is_over = failures >= self._order["check_failures"]
            if is_over:
                return self._ending("its check", status)
        return ""

    def _ending(self, what: str, status: int | None) -> str:
        if status is None:
            return f"{what} did not end in time"
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        said = self._log.last_line if status > 0 else ""
        return f"{what} {how}: {said}" if said else f"{what} {how}"

    def _stop(self) -> None:
        self._signal_all(signal.SIGTERM)
        self._signal_all(signal.SIGCONT)
        deadline = now() + self._order["stop_timeout"]
        while now() < deadline and not self._is_alone:
            self._wait(deadline - now())
        self._wait(0)

    def _runs_until(self, deadline: float, check: int | None = None) -> bool:
        """Waits for the deadline, or the check's end. False if the service ends or must stop."""
        while self._statuses[self._service] is None and not self._must_stop:
            if now() >= deadline or (check and self._statuses[check] is not None):
                return True
            self._wait(deadline - now())
        return False

    def _wait(self, seconds: float) -> None:
        ready = select.select([self._output, self._signals], [], [], max(0, min(seconds, 3600)))[0]
        if self._output in ready:
            self._log.write(os.read(self._output, 2**16))
        if self._signals in ready:
            self._must_stop |= signal.SIGTERM in os.read(self._signals, 4096)
            try:
                while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                    if ended[0] in self._statuses:
                        self._statuses[ended[0]] = os.waitstatus_to_exitcode(ended[1])
            except ChildProcessError:
                self._is_alone = True

    def _signal_all(self, number: int) -> None:
        assert os.getpid() == 1  # Anywhere else, this would reach the whole host.
        self._signal(-1, number)

    def _signal(self, target: int, number: int) -> None:
        try:
            os.kill(target, number)
        except ProcessLookupError:
            return

    def _spawn(self, argv: list[str]) -> int:
        # Else a SIGTERM could reach the child while it still has our handler, and be lost.
        signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGTERM])
        if pid := os.fork():
            signal.pthread_sigmask(signal.SIG_SETMASK, [])
            self._statuses[pid] = None
            return pid
        try:
            self._become(argv)
        except KeyError:
            os.write(2, os.fsencode(f"there is no user {self._order['user']} on this host\n"))
        except Exception as error:
            os.write(2, os.fsencode(f"{argv[0]} cannot be started: {error}\n"))
        finally:
            os._exit(127)

    def _become(self, argv: list[str]) -> NoReturn:
        signal.set_wakeup_fd(-1)
        for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(self._output_end, 1)
        os.dup2(self._output_end, 2)
        user = pwd.getpwnam(self._order["user"])
        os.initgroups(user.pw_name, user.pw_gid)
        os.setgid(user.pw_gid)
        os.setuid(user.pw_uid)
        os.umask(0o022)
        os.chdir(self._order["directory"])
        account = {"HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name}
        os.execvpe(argv[0], argv, {**account, **self._order["environment"]})


def _be_init(order: dict[str, Any], guard: str) -> None:
    _call("prctl", _SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    with open("/proc/self/stat") as file:
        pid, _, rest = file.read().partition(" ")
    if rest.rpartition(")")[2].split()[1] != guard:
        return  # It died before the line above could tie us to it.
    _report(f"pid {pid}")
    # A /proc that agrees with the service's pids. The host's later mounts still arrive.
    _call("unshare", _CLONE_NEWNS)
    _call("mount", None, b"/", None, ctypes.c_ulong(_RECURSIVE_SLAVE), None)
    _call("mount", b"proc", b"/proc", b"proc", ctypes.c_ulong(_NOSUID_NODEV_NOEXEC), None)
    _Init(order).run()


def _read_number() -> float | None:
    data = sys.stdin.buffer.read(NUMBER.size)
    return NUMBER.unpack(data)[0] if data else None


def _guard() -> None:
    hurry()
    os.umask(0o077)
    order = marshal.loads(sys.stdin.buffer.read(int(_read_number() or 0)))
    fence = _Fence()
    fence.move_to(order["deadline"])
    signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGTERM, signal.SIGCHLD])
    guard = os.readlink("/proc/self")
    _call("unshare", _CLONE_NEWPID)
    if not (init := os.fork()):
        _be_init(order, guard)
        return

    def end_with_init(*_: object) -> None:
        if os.waitpid(init, os.WNOHANG)[0]:
            os._exit(0)

    signal.signal(signal.SIGCHLD, end_with_init)
    signal.signal(signal.SIGTERM, lambda *_: os.kill(init, signal.SIGTERM))
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    while (deadline := _read_number()) is not None:
        if deadline == STOP:
            os.kill(init, signal.SIGTERM)
        else:
            fence.move_to(deadline)
    os.kill(init, signal.SIGTERM)  # The agent is gone. The last deadline stands.
    while True:
        signal.pause()


def main() -> None:
    try:
        _guard()
    except OSError as error:
        _report(f"end 0 its guard failed: {error}")
