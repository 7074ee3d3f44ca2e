"""Running a script of ours before every job, in front of the site's own prologs.

A prolog that fails puts its queue into error, so the setting itself must survive a node on
which the script is missing or broken. Grid Engine splits it at blanks, knows no quotes and
forbids a `$`, which leaves two forms:

    /bin/sh -c `HOOK`;NEXT
        The hook prints `REQUEUE_VERDICT`, or nothing. NEXT is the site's or `:`.
    /usr/bin/env PATH=FOLDER:... env NEXT ARGUMENT...
        For a prolog with arguments. FOLDER/env runs the hook and then NEXT; where it is
        missing, the system's env runs NEXT alone.

NEXT runs even for a job that is requeued, because Grid Engine then runs the site's epilog.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

from sgetools.core.errors import ConflictError
from sgetools.core.plan import Plan
from sgetools.core.render import render
from sgetools.core.stamped import plan_install_script, plan_remove_script, stamp
from sgetools.engine.config import Config
from sgetools.engine.field_values import PerHost

REQUEUE_VERDICT = "eval trap 'exit 99' EXIT"
"""The shell runs this unquoted, in the job's folder, so it must hold no file name pattern."""
_PLAIN_PATH = re.compile(r"/[\w./+-]+")
_USER = re.compile(r"([^\s/@]+@)?(.*)", re.DOTALL)


def plan_add_hook(config: Config, hook: Path, script: str, *, replace: bool = False) -> Plan:
    """Install `script` as `hook`, in a folder of its own, and have every job run it first."""
    if not _PLAIN_PATH.fullmatch(str(hook)):
        raise ConflictError(
            f"a prolog cannot name {hook}, as it has a blank or a special character"
        )
    plan = plan_install_script(hook, stamp(script), replace=replace)
    relay = stamp(render("license/relay.sh", hook=hook))
    plan += plan_install_script(hook.with_name("env"), relay, replace=replace)
    return plan + _plan_prologs(config, lambda prolog: hooked(unhooked(prolog, hook), hook))


def plan_remove_hook(config: Config, hook: Path) -> Plan:
    plan = _plan_prologs(config, lambda prolog: unhooked(prolog, hook))
    return plan + plan_remove_script(hook) + plan_remove_script(hook.with_name("env"))


def hooked(prolog: str, hook: Path) -> str:
    user, command = _split_user(prolog)
    if command.lower() == "none":
        command = ":"
    is_one_word = command == ":" or _PLAIN_PATH.fullmatch(command)
    return user + _prefixes(hook)[0 if is_one_word else 1] + command


def unhooked(prolog: str, hook: Path) -> str:
    user, command = _split_user(prolog)
    for prefix in _prefixes(hook):
        if command.startswith(prefix):
            rest = command.removeprefix(prefix)
            return "NONE" if rest == ":" else user + rest
    return prolog


def _prefixes(hook: Path) -> tuple[str, str]:
    return (
        f"/bin/sh -c `{hook}`;",
        f"/usr/bin/env PATH={hook.parent}:/usr/local/bin:/bin:/usr/bin env ",
    )


def _split_user(prolog: str) -> tuple[str, str]:
    found = _USER.fullmatch(prolog)
    assert found
    return found[1] or "", found[2]


def _plan_prologs(config: Config, edit: Callable[[str], str]) -> Plan:
    """A queue's prolog takes the place of its host's, and a host's of the global one."""
    configurations = {"global": config.get("config").get("prolog", "NONE")}
    configurations.update({c.name: c["prolog"] for c in config.all("config") if "prolog" in c})
    changes = {n: {"prolog": new} for n, old in configurations.items() if (new := edit(old)) != old}

    def edit_own(prolog: str) -> str:
        return prolog if prolog.upper() == "NONE" else edit(prolog)

    queues = {}
    for queue in config.all("queue"):
        own = PerHost.parse(queue["prolog"])
        edited = PerHost(edit_own(own.default), {h: edit_own(p) for h, p in own.overrides.items()})
        if edited != own:
            queues[queue.name] = {"prolog": str(edited)}
    return config.plan("config", changes) + config.plan("queue", queues)
