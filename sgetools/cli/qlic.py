"""qlic, for sites that ran the Perl script of that name."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

import click

from sgetools.cli.drop_in import run_drop_in
from sgetools.cli.output import print_text, say
from sgetools.core.errors import NoCellError, SgeToolsError
from sgetools.core.process import shell_status
from sgetools.licenses import qlic
from sgetools.licenses.qlic_config import find_file, read_config, read_limits
from sgetools.licenses.qlic_xml import format_cache
from sgetools.licenses.qlicserver import Qlicserver, find_cell, site_folder
from sgetools.licenses.rounds import plan_limits, take_round
from sgetools.licenses.settings import License, load_settings

_USAGE = """\
Usage: qlic [FLAG]... [NAME=LIMIT]...

Show the licences as qlicserver last saw them, or set limits.

  (none)    the table
  -f        the free licences
  -w        who holds and who waits
  -q        what Grid Engine has left of each
  -l        the limits
  -d        the raw cache
  -D        what was read of it, before the table
  -u, -U    past use, in all or by user; -a adds running jobs. Runs the site's lacct, if any
  -c FILE   the cache; by default cache/qlicserver.xml
  -C PATH   the limits; by default qlicserver.limits
  a=3 b=    set a limit, and lift one

Files are looked for beside this program, then in $SGE_ROOT/$SGE_CELL/site.

Example: qlic -w
"""


def main() -> None:
    run_drop_in(_qlic, "ac:C:dDflquUw", _USAGE)


def _qlic(flags: dict[str, str], words: list[str]) -> int:
    if site_folder() is None:
        raise NoCellError("SGE_ROOT is not set: source your cell's settings.sh")
    limits = Path(flags["C"]) if "C" in flags else _find("qlicserver.limits")
    if flags.keys() & {"u", "U", "a"}:
        return _account(flags, words)
    if "d" in flags and words:
        flags = {**flags, "c": words[0]}
    elif words:
        return _adjust(limits, qlic.parse_limits(words))
    if "l" in flags:
        saved = {} if limits else _bootstrapped()
        found = {name: lic.limit for name, lic in saved.items() if lic.limit is not None}
        print_text(f"limits: {qlic.format_limits(found or read_limits(limits))}\n")
    elif "q" in flags:
        print_text(qlic.global_consumables(find_cell()))
    elif "d" in flags:
        click.echo(_cache(flags.get("c"))[0], nl=False)
    else:
        cache = qlic.Cache.parse(*_cache(flags.get("c")))
        for error in cache.errors:
            say(f"qlic: {error}")
        if "D" in flags:
            print_text(f"{cache}\n")
        print_text(cache.free() if "f" in flags else cache.who() if "w" in flags else cache.table())
    return 0


def _find(name: str) -> Path | None:
    return find_file(name, sys.argv[0], site_folder())


def _bootstrapped() -> dict[str, License]:
    """Bootstrap's licences, at a site that has no qlicserver.config."""
    try:
        return {} if _find("qlicserver.config") else dict(load_settings(find_cell()).licenses)
    except NoCellError:
        return {}


def _cache(name: str | None) -> tuple[bytes, object]:
    if name is None:
        path = _find("cache/qlicserver.xml")
    else:
        is_bare = os.sep not in name and not os.path.exists(name)
        path = (is_bare and (_find(name) or _find(f"cache/{name}"))) or Path(name)
    if path:
        return path.read_bytes(), path
    if not _bootstrapped():
        raise SgeToolsError(
            f"there is no cache/qlicserver.xml in {site_folder()}: run qlicserver with "
            "output=, or name the file with -c"
        )
    server = Qlicserver(sys.argv[0], {})
    taken = take_round(server.cell, server.settings, waiting=True)
    return format_cache(taken, {}, os.environ).encode(), "the count"


def _adjust(folder: Path | None, limits: dict[str, int | None]) -> int:
    if folder:
        done = {name: n for name, n in limits.items() if qlic.write_limit(folder, name, n)}
    else:
        known = _bootstrapped()
        if done := {name: limit for name, limit in limits.items() if name in known}:
            plan_limits(find_cell(), done).apply()
    left = {name: limit for name, limit in limits.items() if name not in done}
    for title, part in (("adjusted", done), ("not adjusted", left)):
        if part:
            print_text(f"{title}: {qlic.format_limits(part)}\n")
    if left:
        say(f"qlic: a limit needs a file of its name that you can write, in {folder or 'a folder'}")
    return 0 if done else 1


def _account(flags: dict[str, str], words: list[str]) -> int:
    program = _find("lacct") or shutil.which("lacct")
    if not program:
        _past_use(words, by_user="U" in flags, running="a" in flags)
        return 0
    passed = [new for old, new in (("U", "-u"), ("w", "-w"), ("a", "-a")) if old in flags]
    return shell_status(subprocess.call([program, *passed, *words]))


def _past_use(names: list[str], *, by_user: bool, running: bool) -> None:
    from sgetools.admin.usage_history import UsageHistory
    from sgetools.cli.usage import print_totals, use_one_thread

    if not names and (config := _find("qlicserver.config")):
        names = [name for name, lic in read_config(config).licenses.items() if not lic.track]
    by = ("license", "user") if by_user else ("license",)
    use_one_thread()
    totals = UsageHistory(find_cell()).totals(by, licenses=names, running=running)
    print_totals(by, totals, running=running)
