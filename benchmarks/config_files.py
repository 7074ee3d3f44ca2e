"""config export, diff and apply, beside the shell loops that call qconf for each object."""

import itertools
import shutil
import subprocess
from pathlib import Path

from benchmarks.timing import SGETOOLS, command, inside, medians, speedup, took
from sgetools import Cell
from sgetools.admin import diff_config, plan_config_apply, plan_config_export
from sgetools.sandbox import Sandbox

# Of each 100 objects.
MIX = {"user": 40, "userset": 20, "project": 15, "pe": 10, "hostgroup": 8, "calendar": 4}
MIX |= {"queue": 2, "quota": 1}
EXPORT = """
mkdir "$1" && cd "$1" || exit
for kind in cal:call ckpt:ckptl conf:confl e:el hgrp:hgrpl p:pl prj:prjl q:ql rqs:rqsl \
        user:userl u:ul; do
    mkdir "${kind%:*}"
    for name in $(qconf "-s${kind#*:}" 2>/dev/null); do
        qconf "-s${kind%:*}" "$name" > "${kind%:*}/$name"
    done
done
for kind in c sconf stree h s m o; do qconf "-s$kind" > "$kind.all" 2>&1; done
qconf -sconf > conf/global && qconf -se global > e/global
"""
LOAD = """
for kind in calendar:cal userset:u project:prj user:user pe:p hostgroup:hgrp quota:rqs queue:q; do
    for file in "$1/${kind%:*}"/*site*; do
        [ -e "$file" ] || continue
        flag=${kind#*:} name=${file##*/}
        if [ -n "$(qconf "-s$flag" "$name" 2>/dev/null)" ]; then verb=M; else verb=A; fi
        qconf "-$verb$flag" "$file" 2>&1 || exit
    done
done
"""
BASELINE = "a qconf call each"
USUAL = 1000
"""Above this many objects the loops take minutes, and are left out."""


def measure():
    with Sandbox.start(1) as sandbox:
        yield from inside(sandbox, rows)


def populate(cell, count):
    kinds = [kind for kind, share in MIX.items() for _ in range(share)]
    for kind in MIX:
        prefix = "@" if kind == "hostgroup" else ""
        fields = {"hostlist": "node1"} if kind in ("hostgroup", "queue") else {}
        names = (f"{prefix}site_{kind}{n}" for n in range(count) if kinds[n * 37 % 100] == kind)
        current = {each.name: each for each in cell.config.all(kind)}
        new = {name: fields for name in names if name not in current}
        cell.config.plan_batch(kind, new, current).apply()


def rows():
    plan_config_export(Cell(), "bare").apply()
    for count in (10, 100, USUAL, 10 * USUAL):
        populate(Cell(), count)
        plan_config_export(Cell(), "full").apply()
        assert sum("site_" in path.name for path in Path("full").glob("*/*")) == count
        if count > 10:
            yield from reading(count)
        if count <= USUAL:  # Adding and deleting take a call for each object, whoever does it.
            yield from loading(count)


def reading(count):
    folders = (f"new{number}" for number in itertools.count())
    rounds = 3 if count <= USUAL else 1

    def same():
        assert not diff_config(Cell(), "full")

    exports = medians(
        lambda: plan_config_export(Cell(), next(folders)).apply(),
        lambda: command(SGETOOLS, "config", "export", next(folders), stderr=subprocess.DEVNULL)(),
        rounds=rounds,
    )
    diffs = medians(same, command(SGETOOLS, "config", "diff", "full"), rounds=rounds)
    exporting = comparing = None
    if count <= USUAL:
        calls = command("sh", "-c", EXPORT, "sh", "new"), command("diff", "-r", "new0", "new1")
        exporting, comparing = itertools.accumulate(medians(*calls, rounds=1))
    yield from both("config export", count, exports, BASELINE, exporting, count == USUAL and 10)
    yield from both("config diff", count, diffs, f"{BASELINE}, and diff -r", comparing)
    for folder in Path().glob("new*"):
        shutil.rmtree(folder)


def loading(count):
    def from_bare(call):
        plan_config_apply(Cell(), "bare", prune=True).apply()
        (seconds,) = medians(call, rounds=1)
        assert not diff_config(Cell(), "full")
        return seconds

    by_command = command(SGETOOLS, "config", "apply", "full", stderr=subprocess.DEVNULL)
    ours = [from_bare(lambda: plan_config_apply(Cell(), "full").apply()), from_bare(by_command)]
    loop = from_bare(command("sh", "-c", LOAD, "sh", "full"))
    yield from both("config apply, all new", count, ours, "qconf -s, then -A or -M, for each", loop)


def both(feature, count, ours, baseline, loop, target=None):
    for interface, seconds in zip(("import", "command"), ours):
        what = (feature, interface, f"{count:,} objects")
        yield speedup(what, seconds, baseline, loop, target) if loop else took(what, seconds)
