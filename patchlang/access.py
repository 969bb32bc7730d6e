"""The use of a user's files, and what the system may refuse."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from .diagnostics import OUT_OF_MEMORY, InputError, Source

_MAX_SOURCE_BYTES = 16 * 2**20
_watchers: ContextVar[tuple[Callable[[Path, str], None], ...]] = ContextVar("watchers", default=())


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
def reporting_system_errors() -> Iterator[None]:
    """For what can fail anywhere: memory, a temporary file, or room for what is printed."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"the system refuses: {error}") from None
    except MemoryError:
        raise InputError(f"patchlang {OUT_OF_MEMORY}") from None


def uncache(file: BinaryIO) -> None:
    """Let the system forget a long file up to here. To find memory to cache all of it takes longer than the disk."""
    if sys.platform == "linux":
        os.posix_fadvise(file.fileno(), 0, file.tell(), os.POSIX_FADV_DONTNEED)


def read_source(path: Path, name: str | None = None) -> Source:
    with accessing(path):
        if path.stat().st_size > _MAX_SOURCE_BYTES:
            raise InputError(f"{path} is over the limit of 16 MB for a patch, a YAML file or a list")
        return Source(name or str(path), path.read_text(encoding="utf-8-sig"), path.parent)


def older_content(output: Path) -> bytes:
    """What writing there would replace. To look at it does not make it an input."""
    with accessing(output, "write"):
        return output.read_bytes() if output.is_file() else b""
