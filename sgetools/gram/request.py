"""A job from RSL, read as Globus's job manager reads it before it calls an adapter."""

from __future__ import annotations

import os
import pwd

from sgetools.core.errors import unknown
from sgetools.gram.codes import Code
from sgetools.gram.job import ATTRIBUTES, GridJob
from sgetools.gram.rsl import Compound, Relation, RslError
from sgetools.gram.substitution import evaluate

# Globus's own job manager acts on these, and they leave the script as it is.
_NEED_GATEKEEPER = {
    "filecleanup", "filestagein", "filestageinshared", "filestageout", "gasscache", "remoteiourl",
    "restart", "scratchdir", "username",
}  # fmt: skip
_WITHOUT_EFFECT = {
    "expiration", "grammyjob", "loglevel", "logpattern", "proxytimeout", "rslsubstitution",
    "savejobdescription", "savestate", "stderrposition", "stdoutposition", "twophase",
}  # fmt: skip
_KNOWN = {*ATTRIBUTES, *_NEED_GATEKEEPER, *_WITHOUT_EFFECT, "dryrun", "librarypath"}


def job_from_rsl(text: str, *, to_submit: bool = True) -> GridJob:
    """The job that `&(attribute=value)...` describes. No file is looked at.

    Unless `to_submit` is off, what only a gatekeeper can do, such as staging, is refused.
    """
    symbols = {
        "HOME": os.path.expanduser("~"),
        "LOGNAME": os.environ.get("LOGNAME") or pwd.getpwuid(os.getuid()).pw_name,
        "GLOBUS_LOCATION": os.environ.get("GLOBUS_LOCATION", "/usr"),
    }
    tree = evaluate(text, symbols, strict=True)
    description = {}
    for part in tree.parts if isinstance(tree, Compound) and tree.operator == "&" else [tree]:
        if part is tree or not isinstance(part, Relation) or part.operator != "=":
            problem = "a job is one '&' over '=' relations: &(executable=a.out)(count=2)"
            raise RslError(text, part.offset, problem)
        name = part.attribute
        if name not in _KNOWN:
            problem = str(unknown("attribute", name[:40], _KNOWN))
            raise RslError(text, part.offset, problem, Code.UNKNOWN_ATTRIBUTE)
        if to_submit and name in _NEED_GATEKEEPER:
            problem = f"{name} needs a gatekeeper: submit this job with globusrun"
            raise RslError(text, part.offset, problem, Code.UNSUPPORTED)
        if to_submit and name == "dryrun" and part.values != ("no",):
            raise RslError(text, part.offset, "a dry run: nothing is submitted", Code.DRY_RUN)
        description[name] = part.values
    job = GridJob.from_description(description)
    return job.with_library_path(description.get("librarypath", ()))
