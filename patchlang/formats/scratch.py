"""Folders for work in progress. One whose process was killed is cleared away by the next that is made beside it."""

from __future__ import annotations

import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_PREFIX, _SUFFIX = ".patchlang-", ".tmp"


@contextmanager
def scratch(parent: Path) -> Iterator[Path]:
    for other in parent.glob(f"{_PREFIX}*{_SUFFIX}"):
        with suppress(OSError), _held(other):
            shutil.rmtree(other)
    with ExitStack() as stack:
        while True:  # another process may clear it away before it is held
            folder = Path(tempfile.mkdtemp(_SUFFIX, _PREFIX, parent))
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            try:
                stack.enter_context(_held(folder))
            except (BlockingIOError, FileNotFoundError):
                continue
            except OSError:  # where there are no locks, nobody clears it away either
                pass
            if folder.exists():
                break
        yield folder


@contextmanager
def _held(folder: Path) -> Iterator[None]:
    """The lock ends with the process, however that ends."""
    if sys.platform == "win32":
        raise OSError(errno.ENOLCK, "no locks")
    import fcntl

    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(handle)
