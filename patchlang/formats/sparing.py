"""Keeps a command from writing over what it has read."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from ..access import watching
from ..diagnostics import InputError
from .places import place

_inputs: ContextVar[set[Path]] = ContextVar("inputs")


@contextmanager
def sparing_inputs() -> Iterator[None]:
    if _inputs.get(None) is not None:  # a command that calls `apply` is already watched
        yield
        return
    token = _inputs.set(set())
    try:
        with watching(_watch):
            yield
    finally:
        _inputs.reset(token)


def spare(*paths: Path) -> None:
    """For what another process reads."""
    _inputs.get().update(map(place, paths))


def release(*paths: Path) -> None:
    """For a model, which its own new version may replace."""
    _inputs.get().difference_update(map(place, paths))


def _watch(path: Path, verb: str) -> None:
    if verb == "read":
        spare(path)
    elif path.is_file() and place(path) in _inputs.get():
        raise InputError(f"{path} is read by this command, and would be lost", "write to another file")
