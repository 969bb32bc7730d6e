"""Which files make up one model. A SavedModel or a checkpoint is many, and any of them can name it."""

from __future__ import annotations

import os
import re
from collections.abc import Container
from pathlib import Path

GRAPH_FILES = ("saved_model.pb", "saved_model.pbtxt")
KERAS_FILE = "keras_metadata.pb"  # with it, Keras 2 rebuilds the layers from their classes and ignores the graph
CARRIED = ("variables", "assets", "assets.extra", "debug")  # into a patched SavedModel
STALE = ("fingerprint.pb", KERAS_FILE)  # once the graph is edited
PARTS = (*GRAPH_FILES, *CARRIED, *STALE)

STATE_FILE = "checkpoint"
_CHECKPOINT_SUFFIX = re.compile(r"\.meta$|\.index$|(\.data)?-\d{5}-of-\d{5}$")


def prefix_of(path: Path) -> Path:
    """The checkpoint that a file belongs to, or else the file."""
    return path.parent / _CHECKPOINT_SUFFIX.sub("", path.name)


def is_saved_model(folder: Path) -> bool:
    return any((folder / name).is_file() for name in GRAPH_FILES)


def saved_model_of(path: Path, root: Path = Path()) -> Path | None:
    """The SavedModel that a file or folder is a part of. Both are taken from `root`."""
    parts = [each for each in (path, *path.parents) if each.name in PARTS and is_saved_model(root / each.parent)]
    return parts[-1].parent if parts else None


def place(path: Path) -> Path:
    """One spelling for all the ways to name a model."""
    real = Path(os.path.realpath(saved_model_of(path) or path))
    return real.parent if real.name in GRAPH_FILES else prefix_of(real)


def is_among(path: Path, places: Container[Path]) -> bool:
    """Whether it is one of these, or inside one."""
    own = place(path)
    return any(each in places for each in (own, *own.parents))
