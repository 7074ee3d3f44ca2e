"""Units for systemd, in which users' text stays text."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping

from sgetools.core.render import render


def render_unit(
    template: str,
    arguments: Iterable[str],
    environ: Mapping[str, str],
    names: Iterable[str],
    **values: object,
) -> str:
    """A unit that runs sgetools with these arguments, and those of the variables that are set."""
    command = [sys.executable, "-m", "sgetools", *arguments]
    return render(
        template,
        environment=[_word(f"{name}={environ[name]}") for name in names if name in environ],
        command=" ".join(_word(word).replace("$", "$$") for word in command),
        **values,
    )


def _word(text: str) -> str:
    for plain, escaped in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("%", "%%")):
        text = text.replace(plain, escaped)
    return f'"{text}"'
