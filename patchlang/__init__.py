"""A patch language for TensorFlow graphs that checks every edit against the original."""

from __future__ import annotations

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .api import apply, freeze
    from .diagnostics import CheckError, InputError, MisfitError, PatchlangError
    from .report import Report, Result

__all__ = ["CheckError", "InputError", "MisfitError", "PatchlangError", "Report", "Result", "apply", "freeze"]
__version__ = "0.1.0"

_HOMES = {"apply": ".api", "freeze": ".api", "Report": ".report", "Result": ".report"}
_HOMES |= dict.fromkeys(["CheckError", "InputError", "MisfitError", "PatchlangError"], ".diagnostics")


def __getattr__(name: str) -> object:
    """Import on first use: the worker and `--help` load this package, and need none of it."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
