"""Writes files and folders whole or not at all: as drafts beside their place, which are then renamed."""

from __future__ import annotations

import ctypes
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from ..access import accessing, uncache
from .scratch import scratch
from .wire import Chunk

Content: TypeAlias = Iterable[Chunk] | Path  # or a file to copy

_HERE, _EXCHANGE = -100, 2  # Linux's AT_FDCWD and RENAME_EXCHANGE
_CACHED_BYTES = 2**27


def write_file(path: Path, content: Iterable[Chunk]) -> None:
    if path.exists() and not path.is_file():  # such as /dev/stdout, which must not be replaced
        with accessing(path, "write"), path.open("wb") as file:
            file.writelines(content)
    else:
        write_files(path.parent, {path.name: content})


def write_files(folder: Path, files: Mapping[str, Content]) -> None:
    """None takes its place until all are written."""
    with ExitStack() as stack:
        drafts = {}
        for name, content in files.items():
            with accessing(folder / name, "write"):
                target = (folder / name).resolve()
                drafts[target] = draft = stack.enter_context(_draft(target))
                _fill(draft, content, is_synced=target.exists())
                if target.exists():
                    shutil.copymode(target, draft)
        for target, draft in drafts.items():
            with accessing(target, "write"):
                draft.replace(target)


def write_folder(folder: Path, files: Mapping[str, Content]) -> None:
    """An older folder is replaced, with all that is in it."""
    target = folder.resolve()
    with accessing(folder, "write"), _draft(target) as draft:
        for name, content in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            _fill(draft / name, content, is_synced=target.exists())
        try:
            draft.rename(target)
        except OSError:
            _exchange(draft, target)


def _exchange(draft: Path, target: Path) -> None:
    """In one step where the system can, so that there is no moment without a folder."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    if rename and not rename(_HERE, bytes(draft), _HERE, bytes(target), _EXCHANGE):
        return
    old = target.rename(draft.with_name("old"))
    try:
        draft.rename(target)
    finally:
        if not target.exists():
            old.rename(target)


@contextmanager
def _draft(target: Path) -> Iterator[Path]:
    target.parent.mkdir(parents=True, exist_ok=True)
    with scratch(target.parent) as folder:
        yield folder / "new"


def _fill(draft: Path, content: Content, is_synced: bool) -> None:
    """Sync where there is an older file, since a power cut must not cost that as well."""
    with draft.open("xb") as file:
        if isinstance(content, Path):
            with content.open("rb") as source:
                shutil.copyfileobj(source, file, 2**20)
        else:
            _stream(file, content)
        if is_synced:
            file.flush()
            os.fsync(file.fileno())


def _stream(file: BinaryIO, chunks: Iterable[Chunk]) -> None:
    cached = 0
    for chunk in chunks:
        cached += file.write(chunk)
        if cached > _CACHED_BYTES:
            uncache(file)
            cached = 0
