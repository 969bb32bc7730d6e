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


def __getattr__(name: str) -> object:
    """Import on first use: the worker and `--help` load this package, and need none of it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = ".diagnostics" if name.endswith("Error") else ".api" if name.islower() else ".report"
    return getattr(import_module(module, __name__), name)
