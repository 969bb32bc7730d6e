"""Errors that point at a place in a file, and the exit code of each kind."""

from __future__ import annotations

import difflib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

_EXCERPT_WIDTH = 160
_watchers: ContextVar[tuple[Callable[[Path, str], None], ...]] = ContextVar("watchers", default=())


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

    def headed(self, reason: str | None) -> PatchlangError:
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


@contextmanager
def watching(watcher: Callable[[Path, str], None]) -> Iterator[None]:
    """Tell `watcher` of each file, folder or checkpoint that is about to be used, and whether to read or write it."""
    token = _watchers.set((*_watchers.get(), watcher))
    try:
        yield
    finally:
        _watchers.reset(token)


@contextmanager
def accessing(path: Path, verb: str = "read") -> Iterator[None]:
    """All use of a user's files is inside this. A failure of the file system, or of decoding, becomes a message."""
    try:
        for watcher in _watchers.get():
            watcher(path, verb)
        yield
    except OSError as error:
        raise InputError(f"cannot {verb} {path}: {error.strerror or error}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"cannot {verb} {path}: line {line} is not UTF-8 text") from error


@contextmanager
def short_of_means() -> Iterator[None]:
    """For what can fail anywhere: memory, a temporary file, or room for what is printed."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"the system refuses: {error}") from None
    except MemoryError:
        raise InputError("patchlang ran out of memory") from None


def printable(text: str) -> str:
    """Escape control characters, so that a name in a model cannot drive a terminal or forge a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def did_you_mean(word: str, options: Iterable[str]) -> str | None:
    spellings: defaultdict[str, list[str]] = defaultdict(list)
    for option in dict.fromkeys(options):
        spellings[option.lower()].append(option)
    wanted = word.lower()
    close = [key for key in spellings if key == wanted or key.endswith("/" + wanted)]
    close = close or difflib.get_close_matches(wanted, spellings, n=3, cutoff=0.65)
    found = [option for key in close for option in spellings[key]][:3]
    return f"did you mean {listing(found, 'or')}?" if found else None


def listing(items: Sequence[object], conjunction: str = "and", most: int = 6) -> str:
    words = [str(item) for item in items[:most]]
    if len(items) > most:
        words.append(f"{len(items) - most} more")
    return "".join(words) if len(words) < 2 else f"{', '.join(words[:-1])} {conjunction} {words[-1]}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("ch") else "s")


def a(noun: str) -> str:
    """The noun with its indefinite article."""
    return ("an " if noun[:1].lower() in "aeio" or noun.lower().startswith("un") else "a ") + noun


def shortened(text: str, width: int = 60) -> str:
    text = " ".join(text.split())
    return text if len(text) <= width else text[: width - 3] + "..."
