"""Where the ledger is, and how that is said without its password."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

from sgetools.core.errors import InputError, SgeToolsError

VARIABLE = "SGETOOLS_LEDGER"
FORMS = "sqlite:////FULL/PATH or postgresql://USER@HOST/DATABASE"
_SCHEME = re.compile(r"(sqlite|postgres(ql)?(\+psycopg)?)://")
_PASSWORD = re.compile(r"(?is)://[^:/]*:.*@|(pass(word|wd)?|pwd)=")


class LedgerError(SgeToolsError):
    """The ledger cannot be reached, read or written. Trying again later may help."""


def ledger_url(saved: str, common: Path | None, environ: Mapping[str, str] = os.environ) -> str:
    """That of the variable, else of the settings, else a file in the cell or the home folder."""
    if url := environ.get(VARIABLE, "").strip() or saved:
        return url
    if common is None:
        import platformdirs

        common = platformdirs.user_data_path("sgetools")
    return f"sqlite:///{common}/sgetools-ledger.sqlite"


def has_password(url: str) -> bool:
    return bool(_PASSWORD.search(url))


def check_url(url: str) -> str:
    """No message repeats it: where it is malformed, any part may be the password."""
    # libpq would stop reading at a NUL, and go to its default database.
    if not _SCHEME.match(url) or not url.isprintable() or "%00" in url:
        raise InputError(f"the ledger's URL is not understood: write {FORMS}")
    if url.startswith("sqlite") and not url.startswith("sqlite:////"):
        raise InputError("an SQLite ledger needs a full path, so four slashes: sqlite:////PATH")
    return url


def check_public_url(url: str) -> str:
    if has_password(url):
        raise InputError(
            "every user can read the settings, so the ledger's URL there cannot hold a password: "
            f"move it to ~/.pgpass, or give the whole URL in {VARIABLE}"
        )
    return check_url(url)
