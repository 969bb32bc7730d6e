"""Values from files: an array, an image, a sound, or a folder or list of them."""

from __future__ import annotations

import os
import re
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..access import accessing, read_source
from ..diagnostics import InputError, Span
from ..formats.files import is_text
from ..graph import arrays
from ..graph.arrays import Array
from ..wording import did_you_mean, listing
from . import media
from .client import TensorFlow
from .process import RunError

MAX_SAMPLES = 100_000

_SAMPLE_SUFFIXES = (".npy", ".npz", ".jpg", ".jpeg", ".png", ".gif", ".bmp", ".webp", ".wav")


@dataclass(frozen=True, eq=False)
class DataSet:
    """Samples, which are read one at a time when they are needed."""

    files: Sequence[Path]
    read: Callable[[Path], Any]

    def __str__(self) -> str:
        return f"a set of {len(self.files):,} samples"

    def map(self, change: Callable[[Any], Any]) -> DataSet:
        return DataSet(self.files, lambda path: change(self.read(path)))


def load(path: Path, tf: TensorFlow, key: str | None = None, *, is_key_optional: bool = False) -> Array | DataSet:
    """`key` names an array in an archive. If that is optional, a lone array of another name will do."""

    def read(sample: Path) -> Array:
        return load_sample(sample, tf, key, is_key_optional)

    with accessing(path):
        if path.is_dir():
            return DataSet(_in_folder(path), read)
        with _opened(path) as file:
            is_list = is_text(file.peek()) and not file.peek().startswith((b"GIF8", b"version https://git-lfs"))
    return DataSet([row[0] for row in listed(path, [path.parent, Path()])], read) if is_list else read(path)


def given(value: Any, tf: TensorFlow, name: str) -> Any:
    """A caller's value for an input. A path is read, and an archive may hold an array of the input's name."""
    return load(Path(value), tf, name, is_key_optional=True) if isinstance(value, os.PathLike) else value


def load_sample(path: Path, tf: TensorFlow, key: str | None = None, is_key_optional: bool = False) -> Array:
    with accessing(path), _opened(path) as file:
        if file.peek().startswith((b"\x93NUMPY", b"PK")):
            return _load_numpy(file, path, key, is_key_optional)
        data = file.read()
    try:
        return media.decoded(data, tf)
    except RunError as error:
        cause = (
            error.message
            if data.startswith(b"RIFF")
            else "it is damaged, or is not .npy, .npz, JPEG, PNG, GIF, BMP or WAV"
        )
        raise InputError(f"cannot read {path}: {cause}") from None


def listed(path: Path, folders: Sequence[Path], columns: int = 1) -> list[list[Path]]:
    """The files on each line of a list. Any further words, such as a label, are ignored."""
    source, rows = read_source(path), []
    for start, line in zip(source.line_starts, source.lines, strict=True):
        if (text := line.strip()) and not text.startswith("#"):
            words = [word.strip("\"'") for word in re.findall(r"\"[^\"]*\"|'[^']*'|[^\s,]+", text)]
            readings = [[text], [text.rsplit(maxsplit=1)[0]], words[:1]] if columns == 1 else [words[:columns]]
            options = ([folder / name for name in names] for names in readings for folder in folders)
            row = next((row for row in options if len(row) == columns and all(map(os.path.isfile, row))), None)
            if row is None:
                wanted = "a file" if columns == 1 else f"{columns} files"
                place = f"a path is taken from {listing(list(dict.fromkeys(f.absolute() for f in folders)), 'or')}"
                raise InputError(f"this does not name {wanted}", place, span=Span(source, start, start + len(line)))
            rows.append(row)
    return _counted(rows, path)


def _in_folder(folder: Path) -> list[Path]:
    """With those in folders below it, as where there is one for each class."""
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in _SAMPLE_SUFFIXES)
    shown = [path for path in paths if not any(part.startswith(".") for part in path.relative_to(folder).parts)]
    return _counted(shown, folder)


def _counted(samples: list[Any], path: Path) -> list[Any]:
    if not samples:
        raise InputError(f"{path} has no samples", f"a sample is a {listing(_SAMPLE_SUFFIXES, 'or', 9)} file")
    if len(samples) > MAX_SAMPLES:
        raise InputError(f"{path} has {len(samples):,} samples, over the limit of {MAX_SAMPLES:,}")
    return samples


def _opened(path: Path) -> Any:
    if path.exists() and not path.is_file():
        raise InputError(f"cannot read {path}: it is not a regular file")
    return path.open("rb")


def _load_numpy(file: Any, path: Path, key: str | None, is_key_optional: bool) -> Array:
    try:
        loaded = np.load(file, allow_pickle=False)
        if not isinstance(loaded, np.ndarray):
            if (key is None or is_key_optional) and len(loaded.files) == 1:
                key = loaded.files[0]
            if key not in loaded.files:
                problem = "holds several arrays, so name one" if key is None else f"has no array {key}"
                raise InputError(
                    f"{path} {problem}", did_you_mean(key or "", loaded.files) or f"it has {listing(loaded.files)}"
                )
            loaded = loaded[key]
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    if not isinstance(loaded, np.ndarray):
        raise InputError(f"{path} is an archive, but not of NumPy arrays")
    if loaded.dtype.kind in "SU":
        return arrays.strings(loaded.flat, loaded.shape)
    return loaded.astype(loaded.dtype.newbyteorder("="), copy=False)
