"""What became of one entry."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from ...diagnostics import PatchlangError
from ...resources import PATCHES
from .config import Entry

Status = Literal["built", "checked", "skipped", "failed"]


@dataclass
class Outcome:
    model: str
    output: str
    status: Status
    summary: str
    text: str  # the report or the error, as `apply` prints it
    seconds: float = 0
    report: dict[str, Any] | None = None
    error: dict[str, Any] | None = None
    # The SHA-256 of each file, by its path from patchlang.yaml.
    read: dict[str, str | None] = field(default_factory=dict)
    written: dict[str, str | None] = field(default_factory=dict)

    @staticmethod
    def failure(entry: Entry, error: PatchlangError) -> Outcome:
        error.span = error.span or entry.model.span
        model = str(entry.path(entry.model))
        return Outcome(model, entry.name, "failed", error.message, str(error), error=_in_own_file(error))


def _in_own_file(error: PatchlangError) -> dict[str, Any]:
    """The error as JSON. One inside the library is placed at the line that used that."""
    span = error.span
    while span and span.source.folder.is_relative_to(PATCHES):
        span = span.source.used_at
    return type(error)(error.message, *error.notes, span=span).to_json()
