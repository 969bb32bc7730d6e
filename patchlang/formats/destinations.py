"""Where a result is written."""

from __future__ import annotations

import os
from enum import Enum
from pathlib import Path

from ..diagnostics import InputError
from .files import GraphFile, is_text_path
from .places import GRAPH_FILES

_OTHER_FORMATS = (".tflite", ".onnx", ".keras", ".h5")


class Place(Enum):
    """Where a result goes, in the model's own form."""

    BESIDE = 1
    SAME = 2


def destination(file: GraphFile, output: str | os.PathLike[str] | Place | None) -> Path | None:
    model, bundle = Path(file.name), file.bundle
    if output is None:
        return None
    if not isinstance(output, Place):
        path = Path(output)
        refuse_other_formats(file, path)
        return path.parent if bundle and bundle.is_saved_model and path.name in GRAPH_FILES else path
    if not bundle:
        return model if output is Place.SAME else model.parent / f"{model.stem}.patched{model.suffix}"
    if bundle.is_saved_model and model.is_file() and model != bundle.file:  # it is Keras's
        if output is Place.SAME:
            raise InputError(f"{model} cannot be patched in place, since the result is a SavedModel")
        return model.with_suffix(".patched")
    own = bundle.file.parent if bundle.is_saved_model or model.is_dir() else bundle.prefix
    own = own if own.name not in ("", "..") else own.resolve()
    return own if output is Place.SAME else own.with_name(f"{own.name}.patched")


def refuse_other_formats(file: GraphFile, path: Path) -> None:
    """A GraphDef may have any extension, but one that it does not already have would mislead."""
    if path.suffix in _OTHER_FORMATS and (file.bundle or path.suffix != Path(file.name).suffix):
        hint = "write a .pb file or a folder, and convert that"
        raise InputError(f"patchlang does not write {path.suffix} files", hint)


def is_graph_path(path: Path) -> bool:
    return (path.suffix.lower() == ".pb" or is_text_path(path, False)) and not path.is_dir()
