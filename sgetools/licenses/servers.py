"""Asking licence servers, side by side and each with a time limit."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

from sgetools.core.errors import InputError, LicenseServerError
from sgetools.core.process import run_process
from sgetools.licenses.flexlm import parse_sections
from sgetools.licenses.report import Report, Section, combine

DEFAULT_TIMEOUT = 10.0


def split_servers(paths: str | Iterable[str]) -> list[str]:
    """The entries of values like LM_LICENSE_FILE's. A triad, `a,b,c`, is one entry."""
    entries = []
    for path in [paths] if isinstance(paths, str) else paths:
        for entry in filter(None, map(str.strip, re.split("[:;]", path))):
            if os.path.exists(entry):
                entries.append(os.path.abspath(entry))
                continue
            for address in re.sub(r"\s*,\s*", ",", entry).split():
                if not all(re.fullmatch(r"\d*@[\w.-]+", member) for member in address.split(",")):
                    raise InputError(f"{entry!r} is neither PORT@HOST nor a licence file")
                entries.append(address)
    return list(dict.fromkeys(entries))


def query_servers(
    servers: str | Iterable[str],
    *,
    lmutil: str = "lmutil",
    timeout: float = DEFAULT_TIMEOUT,
    environ: Mapping[str, str] | None = None,
) -> Report:
    """The sum of what the servers say. One that cannot be read stands in `failures`."""

    def ask(server: str) -> list[Section]:
        try:
            done = run_process(
                [lmutil, "lmstat", "-a", "-c", server], timeout=timeout, environ=environ
            )
            # The status means little: lmstat can exit 0 with the server down, and the reverse.
            if 128 < done.status < 160:
                raise LicenseServerError(f"lmutil was killed by signal {done.status - 128}")
            return parse_sections(done.stdout + b"\n" + done.stderr)
        except subprocess.TimeoutExpired:
            failure = f"no answer within {timeout:g} s"
        except LicenseServerError as error:
            failure = str(error)
        except OSError as error:
            raise LicenseServerError(
                f"cannot run {lmutil}: {error.strerror}. Put FlexLM's lmutil on PATH, or name "
                "it with --lmutil."
            ) from None
        return [Section(frozenset(), {}, {}, (f"{server}: {failure}",), ())]

    with ThreadPoolExecutor(32) as pool:
        answers = list(pool.map(ask, split_servers(servers)))
    return combine(section for sections in answers for section in sections)
