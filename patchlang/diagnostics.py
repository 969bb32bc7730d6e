"""Errors that point at a place in a file, and the exit code of each kind."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from .wording import printable

OUT_OF_MEMORY = "ran out of memory"  # `build` looks for this, since a message outlasts the wrapping of its error

_EXCERPT_WIDTH = 160


@dataclass(frozen=True, eq=False)
class Source:
    """The text of a patch. Paths in it are relative to `folder`."""

    name: str
    text: str = field(repr=False)
    folder: Path = Path()
    used_at: Span | None = None

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self.lines[:-1])]


class Span(NamedTuple):
    source: Source
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def line(self) -> int:
        return bisect_right(self.source.line_starts, self.start)

    @property
    def column(self) -> int:
        return self.start - self.source.line_starts[self.line - 1] + 1

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def excerpt(self) -> tuple[str, str]:
        """The span's first line, and the carets that go under it."""
        line, column = self.source.lines[self.line - 1], self.column - 1
        skipped = max(0, column - _EXCERPT_WIDTH // 2) if len(line) > _EXCERPT_WIDTH else 0
        line, column = line[skipped : skipped + _EXCERPT_WIDTH].replace("\t", " "), column - skipped
        before, marked = printable(line[:column]), printable(line[column : column + self.end - self.start])
        return printable(line).rstrip(), " " * len(before) + "^" * max(1, len(marked))


class PatchlangError(Exception):
    """Anything that stops a command. `str()` gives the message as the command line prints it."""

    exit_code = 2

    def __init__(self, message: str, *notes: str | None, span: Span | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.notes = [note for note in notes if note]
        self.span = span

    def __str__(self) -> str:
        lines = [f"error: {printable(self.message)}"]
        margin = " " * (len(str(self.span.line)) + 2 if self.span else 2)
        if self.span:
            text, carets = self.span.excerpt()
            lines += [
                f"{margin[1:]}--> {printable(str(self.span))}",
                f"{margin}|",
                f" {self.span.line} | {text}",
                f"{margin}| {carets}",
            ]
        return "\n".join(lines + [f"{margin}= {printable(note)}" for note in self.notes])

    def with_reason(self, reason: str | None) -> PatchlangError:
        """The same error under a patch's own words for it."""
        return type(self)(reason, self.message, *self.notes, span=self.span) if reason else self

    def to_json(self) -> dict[str, Any]:
        span = self.span
        place = {"file": span.source.name, "line": span.line, "column": span.column} if span else {}
        return {"message": self.message, **place, "notes": self.notes, "exit_code": self.exit_code}


class MisfitError(PatchlangError):
    """The patch does not fit this model."""

    exit_code = 1


class InputError(PatchlangError):
    """A bad call or file."""

    exit_code = 2


class CheckError(PatchlangError):
    """The graph does not import or run, or its values are not the expected ones."""

    exit_code = 3


@contextmanager
def located(span: Span) -> Iterator[None]:
    """Point errors at `span`, unless they already know a closer place."""
    try:
        yield
    except PatchlangError as error:
        error.span = error.span or span
        raise
