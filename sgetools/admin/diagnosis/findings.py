"""What `doctor` answers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from sgetools.admin.diagnosis.phrases import counted
from sgetools.admin.diagnosis.reasons import Reason, unchecked_lines


@dataclass(frozen=True)
class Finding(Reason):
    """Something wrong with a cell, and what would mend it."""

    severity: Literal["problem", "warning"] = "problem"

    def __str__(self) -> str:
        return f"{self.severity.capitalize()}: {super().__str__()}"


@dataclass(frozen=True)
class Checkup:
    """All that `doctor` found, problems first. Printed, it is what `sgetools doctor` shows."""

    findings: tuple[Finding, ...]
    unchecked: tuple[str, ...] = ()
    """What could not be looked at, each with the cause."""

    @property
    def problems(self) -> tuple[Finding, ...]:
        """The findings that are more than warnings."""
        return tuple(finding for finding in self.findings if finding.severity == "problem")

    def __str__(self) -> str:
        warnings = len(self.findings) - len(self.problems)
        summary = f"{counted(len(self.problems), 'problem')}, {counted(warnings, 'warning')}."
        lines = [*map(str, self.findings), *unchecked_lines(self.unchecked)]
        if not self.findings:
            summary = f"Nothing wrong was found{' in the rest' if self.unchecked else ''}."
        return "\n".join([*lines, summary])


def warning(kind: str, text: str, remedy: str, command: str = "") -> Finding:
    return Finding(kind, text, remedy, command, "warning")
