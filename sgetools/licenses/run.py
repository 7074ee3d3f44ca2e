"""Running an application, and trying again where it was refused a licence."""

from __future__ import annotations

import itertools
import logging
import os
import re
import select
import subprocess
import time
from collections.abc import Collection, Sequence
from contextlib import suppress

from sgetools.core.errors import InputError
from sgetools.core.interruptions import signals_held
from sgetools.core.process import shell_status
from sgetools.licenses import requeue

log = logging.getLogger(__name__)

REFUSALS = (
    r"Licensed number of users already reached",
    r"Licen[sc]e checkout (failed|error)",
    r"Cannot connect to license server",
    r"FLEX(lm|net)( Licensing)? error: *-(4|15|16|96|97),",
    r"All licen[sc]es (are )?in use",
    r"(Not enough|Insufficient) (\w+ )?(licen[sc]es|tokens)",
    r"No licen[sc]es? (is |are )?available",
)
_TAIL_BYTES = 16384  # A refusal that ended a run is among its last words.


def run_licensed(
    command: Sequence[str],
    *,
    tries: int = 20,
    pause: float = 1,
    patterns: Collection[str] = (),
    statuses: Collection[int] = (),
) -> int:
    """Run a command, and return the status to exit with: its own, or 99 to requeue the job.

    It was refused if it exits with one of `statuses`, or fails with one of `REFUSALS` or
    `patterns` near the end of its output. Where no job can be requeued, it is run again here.
    """
    try:
        refusals = [re.compile(pattern, re.IGNORECASE) for pattern in (*REFUSALS, *patterns)]
    except re.error as error:
        raise InputError(f"{error.pattern!r} is not a regular expression: {error}") from None
    # Never forgotten: an earlier command of the same job must not reset a later one's count.
    attempts = requeue.Attempts("run", os.environ)
    for attempt in itertools.count(1):
        code, said = _run(command)
        status = shell_status(code)
        if not (status in statuses or (code > 0 and any(r.search(said) for r in refusals))):
            break
        requeues = False
        if requeue.can_requeue(os.environ):
            with suppress(OSError):  # Without a count, there would be no bound.
                attempt, requeues = attempts.add(), True
        if attempt >= tries:
            log.warning("sgetools: %s was refused a licence %d times: giving up", command[0], tries)
            status = 1 if status == requeue.REQUEUE else status
            break
        seconds = requeue.pause(attempt, pause)
        log.warning(
            "sgetools: %s was refused a licence (try %d of %d): %s in %g s",
            *(command[0], attempt, tries, "requeueing" if requeues else "trying again", seconds),
        )
        time.sleep(seconds)
        if requeues:
            return requeue.REQUEUE
    return status


def _run(command: Sequence[str]) -> tuple[int, str]:
    """Passes its output on as it comes. Returns its return code and its last words."""
    pipe = subprocess.PIPE
    with signals_held() as received:
        try:
            process = subprocess.Popen(command, stdout=pipe, stderr=pipe, close_fds=False)
        except OSError as error:
            log.warning("sgetools: cannot run %s: %s", command[0], error.strerror)
            return 127 if isinstance(error, FileNotFoundError) else 126, ""
        targets = {s.fileno(): n for n, s in ((1, process.stdout), (2, process.stderr)) if s}
        tails = dict.fromkeys(targets, b"")
        with process:
            code = None
            while code is None:
                while received:
                    process.send_signal(received.pop(0))
                # One more read after its end, and no more: a helper may keep the pipes open.
                code = process.poll()
                patience = 0 if code is not None else 0.2 if targets else 0.01
                for source in select.select(list(targets), [], [], patience)[0]:
                    data = os.read(source, 2**20)
                    tails[source] = (tails[source] + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
                    if not data:
                        del targets[source]
                    while data:
                        data = data[os.write(targets[source], data) :]
    return code, b"\n".join(tails.values()).decode(errors="replace")
