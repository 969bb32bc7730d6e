"""Arrays from files, and encoded images and sounds from arrays. TensorFlow's own ops do the coding."""

from __future__ import annotations

import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from ..diagnostics import InputError, accessing, did_you_mean, listing
from ..graph import arrays
from ..graph.arrays import Array
from .client import TensorFlow, pack, unpack
from .process import RunError


def load(path: Path, tf: TensorFlow, key: str | None = None) -> Array:
    """A NumPy file's array, or an image as uint8 [height, width, channels]."""
    with accessing(path):
        if path.exists() and not path.is_file():
            raise InputError(f"cannot read {path}: it is not a regular file")
        with path.open("rb") as file:
            is_numpy = file.peek().startswith((b"\x93NUMPY", b"PK"))
            return _load_numpy(file, path, key) if is_numpy else _decode_image(file.read(), path, tf)


def given(value: Any, tf: TensorFlow, name: str) -> Any:
    """A caller's value for an input. A path is read, and an archive may hold an array of the input's name."""
    if not isinstance(value, os.PathLike):
        return value
    path = Path(value)
    with accessing(path):
        is_named = zipfile.is_zipfile(path) and f"{name}.npy" in zipfile.Path(path).root.namelist()
    return load(path, tf, name if is_named else None)


def _load_numpy(file: Any, path: Path, key: str | None) -> Array:
    try:
        loaded = np.load(file, allow_pickle=False)
        if not isinstance(loaded, np.ndarray):
            if key is None and len(loaded.files) == 1:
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


def _decode_image(data: bytes, path: Path, tf: TensorFlow) -> Array:
    try:
        return apply_op(tf, "DecodeImage", arrays.strings([data], ()))
    except RunError:
        raise InputError(f"cannot read {path}: it is not .npy, .npz, JPEG, PNG, GIF or BMP") from None


def apply_op(tf: TensorFlow, op: str, *values: Array) -> Array:
    """The one output of an op whose attrs all have defaults."""
    return unpack(tf.call("execute", op, [], [(False, [pack(value, None)]) for value in values], 1)[0])
