"""The file of `grami_NAME='value'` lines that Globus 1 and 2.0 gave their scripts."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from sgetools.core.errors import InputError
from sgetools.core.files import StrPath, read_text
from sgetools.gram.codes import Code, InvalidJobError
from sgetools.gram.job import ATTRIBUTES, GridJob
from sgetools.gram.substitution import canonical

_JOB_TYPES = {"0": "mpi", "1": "single", "2": "multiple", "3": "condor"}
_PIECE = re.compile(r"""'([^']*)'|"([^"\\]*(?:\\.[^"\\]*)*)"|\\(.)|([^\s'"\\]+)""", re.DOTALL)
_GAP = re.compile(r"(?:\s+|#.*)*")
_ESCAPE = re.compile(r'\\([$`"\\])|\\\n')


class ArgumentFile:
    """It is written for a shell, but is only read: nothing in it is run or expanded."""

    def __init__(self, path: StrPath) -> None:
        self.path = path
        self._values: dict[str, str] = {}
        try:
            text = read_text(path)
        except (InputError, OSError) as error:
            raise InvalidJobError(Code.ARGUMENT_FILE, str(error)) from None
        for word in self._words(text):
            name, equals, value = word.partition("=")
            if not equals:
                raise self._error(f"{word[:40]!r} is not grami_NAME='value'")
            if name.startswith("grami_"):
                self._values[canonical(name.removeprefix("grami_"))] = value
        self.job_id = self._values.pop("jobid", "")
        self.key = self._values.get("uniqid") or f"{os.path.abspath(path)} {self._values}"

    def job(self) -> GridJob:
        values = self._values
        for name in ("starttime", "reservationhandle"):
            if values.get(name, "") not in ("", "0", "none"):
                raise self._error(f"{name} is not supported: remove it", Code.UNSUPPORTED)
        variables = list(self._words(values.get("env", "")))
        job_type = values.get("jobtype", "")
        return GridJob.from_description(
            {
                **{name: [value] for name, value in values.items() if name in ATTRIBUTES},
                "executable": [values.get("program", "")],
                "jobtype": [_JOB_TYPES.get(job_type, job_type)],
                "arguments": list(self._words(values.get("args", ""))),
                "environment": [variables[at : at + 2] for at in range(0, len(variables), 2)],
            }
        )

    def record(self, job_id: str) -> None:
        """Add the id, which the old job manager left to its submit script."""
        if job_id != self.job_id:
            with open(self.path, "a") as file:
                file.write(f"\ngrami_job_id='{job_id}'\n")
            self.job_id = job_id

    def _words(self, text: str) -> Iterator[str]:
        """Split as sh does. shlex would keep the backslash of \\$ and \\` in double quotes."""
        at = 0
        while (gap := _GAP.match(text, at)) and (at := gap.end()) < len(text):
            pieces = []
            while found := _PIECE.match(text, at):
                single, double, escaped, bare = found.groups("")
                pieces += [single, _ESCAPE.sub(r"\1", double), escaped.strip("\n"), bare]
                at = found.end()
            if text[at : at + 1].strip():
                raise self._error(f"the quote before {text[at + 1 : at + 40]!r} is never closed")
            yield "".join(pieces)

    def _error(self, problem: str, code: Code = Code.ARGUMENT_FILE) -> InvalidJobError:
        return InvalidJobError(code, f"{self.path}: {problem}")
