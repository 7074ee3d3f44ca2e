"""The checks of parallel environments."""

from __future__ import annotations

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator

from sgetools.admin.diagnosis.findings import Finding, warning
from sgetools.admin.diagnosis.host_checks import on_this_host
from sgetools.admin.diagnosis.phrases import listed
from sgetools.admin.diagnosis.placement import ONE_HOST
from sgetools.admin.diagnosis.survey import Survey
from sgetools.engine.field_values import split_list
from sgetools.engine.hosts import QueueInstance
from sgetools.parallel.manifest import installed_in

_CALLING_QRSH = ("mpich", "openmpi")
"""The profiles whose launchers need no wrapper."""
_PROFILES = {
    **dict.fromkeys(("sh", "bash", "dash", "ksh"), "/etc/profile"),
    **dict.fromkeys(("csh", "tcsh"), "/etc/csh.login"),
    "zsh": "/etc/zsh/zprofile",
}
_PATH_RESET = re.compile(
    r"\s*(export\s+PATH=|PATH=|setenv\s+PATH\s|set\s+path\s*=)(?!.*\$\{?path)", re.I
)


def check_parallel(survey: Survey) -> Iterator[Finding]:
    offers = defaultdict(list)
    for instance in survey.instances:
        for name in split_list(survey.setting(instance, "pe_list")):
            offers[name].append(instance)
    for name, pe in survey.objects("pe").items():
        hosts = {instance.host for instance in offers[name]}
        is_spread = len(hosts) > 1 and pe["allocation_rule"] != ONE_HOST
        if is_spread and pe["control_slaves"].upper() != "TRUE":
            yield warning(
                "loose-pe",
                f"The PE {name} is loose: it spans hosts with control_slaves FALSE, so its remote "
                "tasks are not accounted for, and outlive qdel.",
                "Replace it with `sgetools pe install PROFILE --replace` or, if its launcher "
                "calls qrsh by itself, run:",
                shlex.join(["qconf", "-mattr", "pe", "control_slaves", "TRUE", name]),
            )
        if "-catch_rsh" in pe["start_proc_args"].split():
            yield from _hidden_wrapper(survey, name, offers[name])


def _hidden_wrapper(survey: Survey, name: str, instances: list[QueueInstance]) -> Iterator[Finding]:
    ours = installed_in(survey.objects("pe")[name])
    if ours and ours[1].profile in _CALLING_QRSH:
        return
    shells = set()
    for instance in instances:
        local = survey.objects("config").get(instance.host)
        logins = (local and local.get("login_shells")) or survey.config.get("login_shells", "")
        shell = os.path.basename(survey.setting(instance, "shell"))
        # A job may choose its own with -S, and mostly chooses one of these.
        shells |= {shell, "sh", "bash"} & {*split_list(logins)} & _PROFILES.keys()
    files = {_PROFILES[shell] for shell in shells}
    resetting = {
        f for f in files if any(map(_PATH_RESET.match, on_this_host(survey.cell, "cat", f)))
    }
    if hiding := sorted(shell for shell in shells if _PROFILES[shell] in resetting):
        line = '. "$TMPDIR/pe.env"' if ours else 'PATH="$TMPDIR:$PATH"'
        yield warning(
            "login-shell",
            f"Jobs start {' and '.join(hiding)} as a login shell, and {listed(sorted(resetting))} "
            f"on this host sets PATH afresh. That hides the rsh wrapper of the PE {name}, and its "
            "tasks then run loose.",
            f"Take {' and '.join(hiding)} out of login_shells with qconf -mconf, or have each job "
            f"script begin with: {line}",
        )
