"""What the command qlicserver does, on the one count."""

from __future__ import annotations

import dataclasses
import os
import re
import shlex
import signal
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

from sgetools.core.daemon import Complaints, Loop
from sgetools.core.errors import ConflictError, InputError, SgeToolsError
from sgetools.engine.cell import Cell
from sgetools.engine.config import set_values_command
from sgetools.licenses.daemon import daemon_lock
from sgetools.licenses.jobs import JobUse, qstat_arguments
from sgetools.licenses.qlic_config import (
    QlicConfig,
    find_file,
    group_servers,
    read_config,
    read_limits,
    seconds,
    with_limits,
)
from sgetools.licenses.qlic_xml import annotate, format_cache, write_output
from sgetools.licenses.requeue import present_job
from sgetools.licenses.rounds import Round, take_round
from sgetools.licenses.settings import LicenseSettings, load_settings

_QHOST = ("-q", "-j", "-xml")
_REPLACE_LIMIT = 60


def site_folder() -> Path | None:
    root = os.environ.get("SGE_ROOT")
    return Path(root, os.environ.get("SGE_CELL") or "default", "site") if root else None


def find_cell(timeout: float | None = None) -> Cell:
    """With the programs in SGE_BINARY_PATH, else those under SGE_ROOT, else those on PATH."""
    if binaries := os.environ.get("SGE_BINARY_PATH"):
        path = f"{binaries}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        return Cell(timeout=timeout, environ={"PATH": path})
    return Cell(os.environ.get("SGE_ROOT"), timeout=timeout)


class Qlicserver:
    """`program` is the name that it was called by, and `given` are its key=value arguments."""

    def __init__(self, program: str, given: Mapping[str, str]) -> None:
        self._program, self._given = program, given
        self.reload()

    def reload(self) -> None:
        if path := self._file("config"):
            config = read_config(path)
            parameters = {**config.parameters, **self._given}
            settings = QlicConfig(parameters, config.licenses).settings(os.environ)
        else:
            parameters = dict(self._given)
            settings = self._bootstrapped(parameters)
        self.settings = with_limits(settings, read_limits(self._file("limits")))
        self.parameters = parameters

    @property
    def cell(self) -> Cell:
        return find_cell(self.settings.timeout)

    def complex_lines(self) -> str:
        lines = ["# Complexes for the licences: add them with qconf -mc", "#"]
        lines.append("# name\tshortcut\ttype\trelop\trequestable\tconsumable\tdefault\turgency")
        for name, license in sorted(self.settings.licenses.items()):
            if not license.track:
                consumable = "YES" if license.per_slot else "JOB"
                lines.append(f"{name}\t{name}\tINT\t<=\tYES\t{consumable}\t0\t{license.urgency}")
        return "\n".join([*lines, ""])

    def initial_command(self) -> str:
        listed = self.cell.config.complex_values()
        names = [n for n, lic in self.settings.licenses.items() if not (lic.track or n in listed)]
        if not names:
            return "# nothing to do\n"
        command = shlex.join(set_values_command(dict.fromkeys(names, 0)))
        return f"# Start the missing counts at 0 with:\n    {command}\n\n"

    def needs(self, text: str) -> dict[str, int]:
        """The tokens that a request such as `cfd=2,slots=4` needs from licence servers."""
        requests = {}
        for item in text.replace(",", " ").split():
            name, _, amount = item.partition("=")
            is_ours = name in self.settings.licenses or name in ("slots", "s")
            if is_ours and not re.fullmatch(r"([0-9]{1,18}(\.[0-9]*)?)?", amount):
                raise InputError(f"-l {item}: {amount!r} is not a number")
            requests["slots" if name == "s" else name] = amount or "1"
        job = JobUse("", "", (), int(float(requests.pop("slots", 1))) or 1)
        return {
            name: job.tokens(amount, license.per_slot)
            for name, amount in requests.items()
            if (license := self.settings.licenses.get(name)) and license.is_contested
        }

    def without_caller(self) -> Round:
        return take_round(self.cell, self.settings).without(present_job(os.environ))

    def cycle(self, show: Callable[[bytes], object], *, adjust: bool = True) -> list[str]:
        """Count, adjust and write the files; `show` gets those named `-`. Returns what failed."""
        wanted = [key for key in ("output", "qstat", "qhost") if self.parameters.get(key)]
        taken = take_round(self.cell, self.settings, waiting=bool({"output", "qstat"} & {*wanted}))
        failures = list(taken.report.failures)
        if not self.settings.servers and any(
            lic.feature for lic in self.settings.licenses.values()
        ):
            failures.append("no licence server is named: set LM_LICENSE_FILE")
        try:
            if adjust:
                taken = taken.apply()
                failures += filter(None, [taken.ledger_problem])
        except SgeToolsError as error:
            failures.append(str(error))
        for key in wanted:
            name = self.parameters[key]
            try:
                data = self._content(key, taken)
                if name == "-":
                    show(data)
                else:
                    write_output(self._output_path(name), data, self.settings.timeout)
            except SgeToolsError as error:
                failures.append(str(error))
            except OSError as error:
                failures.append(f"cannot write {key}={name}: {error.strerror}")
        return failures

    def run_daemon(self, show: Callable[[bytes], object], *, adjust: bool = True) -> None:
        """Take the place of this cell's daemon, detach, and repeat the cycle."""
        delay = seconds(self.parameters, "delay", 30)
        is_wanted = _lifeline(self.parameters.get("ppid") or "ppid")
        complaints = Complaints()

        def step(woken: bool) -> float | None:
            if not is_wanted():
                return None
            problems = []
            for part in (self.reload, lambda: self.cycle(show, adjust=adjust)):
                try:
                    problems += part() or []
                except (SgeToolsError, OSError) as error:
                    problems.append(str(error))
            complaints.update(problems)
            return delay

        lock = daemon_lock(self.cell)
        deadline = time.monotonic() + _REPLACE_LIMIT * lock.signal_holder(signal.SIGTERM)
        with Loop() as loop, ExitStack() as stack:
            while True:
                try:
                    stack.enter_context(lock).detach()
                    break
                except ConflictError:
                    if time.monotonic() > deadline:
                        raise
                    time.sleep(0.05)
            loop.repeat(step)

    def _file(self, key: str) -> Path | None:
        if given := self._given.get(key):
            return Path(given)
        return find_file(f"qlicserver.{key}", self._program, site_folder())

    def _bootstrapped(self, parameters: Mapping[str, str]) -> LicenseSettings:
        saved = load_settings(find_cell())
        if not saved.licenses:
            raise InputError(
                f"there is no qlicserver.config beside {self._program} or in {site_folder()}: "
                "name one with config=FILE, or run sgetools license bootstrap"
            )
        return dataclasses.replace(
            saved,
            servers=group_servers(parameters.get("LM_LICENSE_FILE", "")) or saved.servers,
            lmutil=parameters.get("lmutil") or saved.lmutil,
            timeout=seconds(parameters, "timeout", saved.timeout),
        )

    def _content(self, key: str, taken: Round) -> bytes:
        if key == "output":
            return format_cache(taken, self.parameters, os.environ).encode()
        if key == "qstat":
            return annotate(taken.listing, "qstat", "args", " ".join(qstat_arguments("prs")))
        hosts = taken.cell.runner.run("qhost", *_QHOST).stdout
        return annotate(hosts, "qhost", "command", " ".join(_QHOST))

    def _output_path(self, name: str) -> Path:
        folder = self.parameters.get("dir")
        if not folder or name.startswith(("/", "./")):
            return Path(name)
        os.makedirs(folder, exist_ok=True)
        return Path(folder, name)


def _lifeline(ppid: str) -> Callable[[], bool]:
    """Tells whether the process that the daemon ends with is still there."""
    import psutil

    pid = os.getppid() if ppid == "ppid" else int(ppid) if re.fullmatch(r"-?\d+", ppid) else None
    if pid is not None and pid <= 1:
        return lambda: True
    watched = [p for p in psutil.process_iter(["name"]) if p.pid == pid or p.info["name"] == ppid]
    if not watched:
        raise InputError(f"ppid={ppid}: there is no such process")

    def is_alive(process: psutil.Process) -> bool:
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return lambda: any(map(is_alive, watched))
