"""Why a job is in state Eqw."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from sgetools.admin.diagnosis.phrases import listed
from sgetools.admin.diagnosis.reasons import Reason
from sgetools.engine.job_details import JobDetails
from sgetools.engine.messages import without_stamp

_GROUPS_SHOWN = 10
_ERROR_REMEDIES = {
    "can't chdir": "Make that folder on the node, or choose another with qalter -wd. Then:",
    "can't open output|can't stat.*std(out|err)_path": (
        "Make its folder, writable by the job's owner, or choose another with qalter -o or -e. "
        "Then:"
    ),
    "input file": "Provide that file, or choose another with qalter -i. Then:",
    "unable to find shell": "Name a shell that the node has, with qalter -S. Then:",
    "password entry": "An admin must make the user known on that node. Then:",
    "status.* 100": "That status asks for this state: the job's output should say why. Then:",
}


def error_reasons(job: JobDetails, task: int | None) -> Iterator[Reason]:
    tasks = defaultdict(list)
    for each in job.tasks:
        if each.errors and task in (None, each.number):
            tasks[without_stamp(each.errors[-1])].append(each.number)
    command = f"qmod -cj {job.id}{f'.{task}' if task else ''}"
    for cause, numbers in list(tasks.items())[:_GROUPS_SHOWN]:
        who = f"Task {listed(numbers)}" if job.array else "It"
        remedies = (text for pattern, text in _ERROR_REMEDIES.items() if re.search(pattern, cause))
        remedy = next(remedies, "Mend that. Then:")
        yield Reason("error", f"{who} was put in error: {cause}", remedy, command)
    if not tasks:
        yield Reason("error", "Grid Engine recorded no cause.", "To try it again:", command)
