"""A real, throwaway Grid Engine cell, and a simulated licence server."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sgetools.sandbox.sandbox import Sandbox as Sandbox
else:
    # On first use: pytest loads the plugin here for every project, and lmutil must start fast.
    def __getattr__(name: str) -> Any:
        if name != "Sandbox":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from sgetools.sandbox.sandbox import Sandbox

        return Sandbox


__all__ = ["Sandbox"]
