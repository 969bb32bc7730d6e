"""Remembers what each entry read and wrote, by content, so that it survives a fresh checkout."""

from __future__ import annotations

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache
from importlib import metadata
from pathlib import Path

from ... import __version__
from ...diagnostics import InputError
from ...formats.checkpoint import meta_file, weight_files
from ...formats.places import is_among
from ...formats.writing import write_files
from ...resources import GRAMMAR, PATCHES
from .config import Entry
from .outcome import Outcome

FOLDER = ".patchlang-cache"

_PACKAGES = ("tensorflow", "tensorflow-cpu", "keras", "numpy", "protobuf", "lark")


def recall(entry: Entry, writes: bool) -> Outcome | None:
    """The last outcome, if all that it read and wrote is as it was."""
    with suppress(OSError, ValueError, TypeError, AttributeError):  # a damaged record is no record
        last = Outcome(**json.loads(_record(entry).read_bytes()))
        files = last.read | (last.written if writes else {})
        is_usable = last.read and not any(is_among(entry.folder / name, entry.all_outputs) for name in last.read)
        if is_usable and (last.written or not writes) and all(digest(entry.folder / k) == v for k, v in files.items()):
            output = str(entry.folder / next(iter(last.written))) if last.written else entry.name
            return replace(last, status="skipped", seconds=0, model=str(entry.path(entry.model)), output=output)
    return None


def remember(entry: Entry, outcome: Outcome) -> None:
    record = _record(entry)
    with suppress(InputError, OSError):  # as in a checkout that is read-only
        if outcome.error:
            record.unlink()
        else:
            write_files(record.parent, {record.name: [json.dumps(asdict(outcome)).encode()]})
            (record.parent / ".gitignore").write_text("*\n")
            if outcome.written:
                _receipt(entry).touch()


def has_written(entry: Entry) -> bool:
    """Whether a build has ever made this output, with any settings."""
    return _receipt(entry).exists()


def digest(path: Path) -> str | None:
    """Of a file, it is what `sha256sum` gives. Of a folder or checkpoint, it covers each file's name and content."""
    sha = hashlib.sha256()
    if path.is_file():
        with path.open("rb") as file:
            while block := file.read(2**20):
                sha.update(block)
        return sha.hexdigest()
    root = path if path.is_dir() else path.parent
    parts = [(each.relative_to(root).as_posix(), digest(each)) for each in files_of(path)]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest() if parts else None


def files_of(path: Path) -> list[Path]:
    if not path.is_dir():
        return [each for each in dict.fromkeys([path, meta_file(path), *weight_files(path)]) if each.is_file()]
    found, seen = [], set()
    for folder, inner, names in os.walk(path, followlinks=True):
        is_new = (real := os.path.realpath(folder)) not in seen  # a link may lead back up
        seen.add(real)
        inner[:] = sorted(name for name in inner if is_new and name not in (FOLDER, "__pycache__", ".git"))
        found += [Path(folder, name) for name in sorted(names) if is_new]
    return [each for each in found if each.is_file()]


@cache
def tools() -> dict[str, str]:
    """patchlang's own files count too, since one installed from git changes without a new version."""
    own = json.dumps([digest(path) for path in (Path(__file__).parents[2], PATCHES, GRAMMAR)])
    versions = {name: found.version for name in _PACKAGES for found in metadata.distributions(name=name)}
    return {"patchlang": f"{__version__}+{hashlib.sha256(own.encode()).hexdigest()[:12]}"} | versions


def _record(entry: Entry) -> Path:
    return entry.folder / FOLDER / f"{hashlib.sha256(ascii((entry, tools())).encode()).hexdigest()[:32]}.json"


def _receipt(entry: Entry) -> Path:
    name = hashlib.sha256(os.fsencode(os.path.relpath(entry.name, entry.folder))).hexdigest()[:32]
    return entry.folder / FOLDER / f"{name}.written"
