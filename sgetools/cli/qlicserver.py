"""qlicserver, for sites that ran the Perl script of that name."""

from __future__ import annotations

import signal
import sys
from functools import partial

import click

from sgetools.cli.drop_in import run_drop_in
from sgetools.cli.output import print_text, say
from sgetools.core.errors import InputError, SgeToolsError
from sgetools.licenses.daemon import daemon_lock
from sgetools.licenses.qlic_xml import format_lookup
from sgetools.licenses.qlicserver import Qlicserver, find_cell
from sgetools.licenses.requeue import REQUEUE
from sgetools.licenses.rounds import take_round
from sgetools.licenses.servers import read_servers

_USAGE = """\
Usage: qlicserver [FLAG]... [KEY=VALUE]...

Set Grid Engine's licence counts to what is not in use outside the cluster.

  (none)      one cycle: ask, adjust, and write the files
  -n          the same, without adjusting
  -c          print the complexes' definitions
  -C          print the command that starts their counts
  -i          print the served features as a configuration
  -l R=N,...  print how many of these are free, and exit 99 if too few
  -d          repeat the cycle in the background, in place of a running daemon
  -k, -w      stop, or wake, this cell's daemon

  config=FILE  limits=PATH    by default beside this program, else in $SGE_ROOT/$SGE_CELL/site
  output=FILE                 the cache; - is standard output
  qstat=FILE  qhost=FILE      copies of those commands' XML
  dir=FOLDER                  where those three go
  LM_LICENSE_FILE=SERVERS  SGE_CLUSTER_NAME=NAME  lmutil=PROGRAM
  timeout=10  delay=30        seconds for a command, and between cycles
  ppid=PID|NAME               the daemon ends with this process; by default its launcher
  debug                       show the state, and change nothing

Example: qlicserver -n output=-
"""


def main() -> None:
    run_drop_in(_qlicserver, "cCdikl:nw", _USAGE)


def _qlicserver(flags: dict[str, str], words: list[str]) -> int:
    if "k" in flags or "w" in flags:
        daemon_lock(find_cell()).signal_holder(signal.SIGTERM if "k" in flags else signal.SIGUSR1)
        return 0
    given = {
        key: value if equals else "1" for key, equals, value in (w.partition("=") for w in words)
    }
    server = Qlicserver(sys.argv[0], given)
    show = partial(click.echo, nl=False)
    failures: list[str] = []
    if "c" in flags or "C" in flags:
        print_text(server.complex_lines() if "c" in flags else "")
        print_text(server.initial_command() if "C" in flags else "")
    elif "i" in flags:
        report = read_servers(server.settings)
        print_text(format_lookup(server.settings.licenses, report))
        failures += report.failures
    elif "l" in flags:
        return _check(server, flags["l"])
    elif given.get("debug", "0") != "0":
        taken = take_round(server.cell, server.settings, waiting=True)
        for part in (server.parameters, *taken.counts.items(), *taken.problems, taken.command()):
            say(str(part))
    elif "d" in flags:
        server.run_daemon(show, adjust="n" not in flags)
    else:
        failures = server.cycle(show, adjust="n" not in flags)
    for failure in failures:
        say(f"qlicserver: {failure}")
    return 1 if failures else 0


def _check(server: Qlicserver, request: str) -> int:
    if not (needs := server.needs(request)):
        return 0
    try:
        taken = server.without_caller()
    except InputError:
        raise
    except SgeToolsError as error:
        say(f"qlicserver: {error}")
        return REQUEUE  # From a prolog, any other failure would put the queue into error.
    for failure in taken.report.failures:
        say(f"qlicserver: {failure}")
    granted = {name: min(needed, taken.counts[name].free) for name, needed in needs.items()}
    print_text(",".join(f"{name}={tokens}" for name, tokens in granted.items()) + "\n")
    return 0 if granted == needs else REQUEUE
