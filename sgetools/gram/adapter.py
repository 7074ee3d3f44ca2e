"""Answers to the calls that Globus's job manager makes through the Perl shim."""

from __future__ import annotations

import json
import os

from sgetools.core.errors import SgeToolsError
from sgetools.core.files import StrPath
from sgetools.gram.codes import Code, GramError
from sgetools.gram.job import Description, GridJob
from sgetools.gram.manager import JobManager
from sgetools.gram.settings import load_settings

PROTOCOL_VERSION = 1
_MAX_MESSAGE = 1000


def answer(request: bytes, settings_path: StrPath) -> bytes:
    """From a line of JSON, `[version, method, description]`, to one line of tab-separated pairs."""
    version, method, description = json.loads(os.fsdecode(request))
    try:
        if version != PROTOCOL_VERSION:
            raise GramError(
                Code.MISCONFIGURED, "grd.pm is out of date: run sgetools globus install"
            )
        reply = _call(JobManager(load_settings(settings_path)), method, description)
    except (SgeToolsError, OSError) as error:
        if method == "poll":  # An error would end the job, of which nothing bad is known.
            reply = {"LOG": _log(str(error))}
        elif method == "cancel":
            reply = {"LOG": _log(str(error)), "ERROR": Code.CANCEL_FAILED.value}
        else:
            code = error.code if isinstance(error, GramError) else Code.MISCONFIGURED
            reply = _failure(code, str(error))
    return os.fsencode("\t".join(f"{name}\t{value}" for name, value in reply.items()) + "\n")


def _call(manager: JobManager, method: str, description: Description) -> dict[str, object]:
    job_id, key, folder = (
        ",".join(map(str, description.get(name, ()))) for name in ("jobid", "uniqid", "jobdir")
    )
    if method == "submit":
        status = manager.submit(GridJob.from_description(description), key=key, folder=folder)
        return {"JOB_ID": status.id, "JOB_STATE": 1}
    if method == "cancel":
        return {"JOB_STATE": manager.cancel(job_id, key=key, folder=folder).state.value}
    status = manager.poll(job_id, key=key, folder=folder)
    if not status.is_current:
        return {"LOG": _log(status.reason)}
    return _failure(status.code, status.reason) if status.code else {"JOB_STATE": int(status.state)}


def _failure(code: Code, message: str) -> dict[str, object]:
    return {"GT3_FAILURE_MESSAGE": _one_line(message), "ERROR": code.value}


def _log(message: str) -> str:
    return f"msg={json.dumps(_one_line(message))}"


def _one_line(message: str) -> str:
    return " ".join(message.split())[:_MAX_MESSAGE]
