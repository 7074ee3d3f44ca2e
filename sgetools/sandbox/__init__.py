"""A real, throwaway Grid Engine cell, and a simulated licence server."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sgetools import _lazy_exports

if TYPE_CHECKING:
    from sgetools.sandbox.sandbox import Sandbox as Sandbox
else:
    # On first use: pytest loads the plugin here for every project, and lmutil must start fast.
    __getattr__ = _lazy_exports(__name__, {"Sandbox": "sandbox"})

__all__ = ["Sandbox"]
