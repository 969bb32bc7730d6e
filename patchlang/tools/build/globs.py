"""Which models a glob means. A SavedModel or a checkpoint is many files, and a folder of models holds other things."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Container
from pathlib import Path

from ...formats.checkpoint import STATE_FILE, prefix_of
from ...formats.saved_model import GRAPH_FILES, PARTS

_NO_MODEL = re.compile(
    rf"\.(md|rst|json|ya?ml|toml|py|ipynb|sh|gpatch|html|csv|dvc|log|np[yz]|png|jpe?g|tflite|onnx)$|tfevents"
    rf"|^({STATE_FILE}|README.*|LICEN[CS]E.*|labels\.txt|__pycache__)$"
)


def models(pattern: str, folder: Path) -> list[str]:
    if os.path.lexists(folder / pattern):
        return [pattern]
    found: dict[str, None] = {}
    for name in sorted(glob.glob(pattern, root_dir=folder, recursive=True)):  # noqa: PTH207
        path = Path(name)
        owners = [
            each.parent for each in (path, *path.parents) if each.name in PARTS and _is_saved(folder / each.parent)
        ]
        is_passage = pattern.endswith("**") and (folder / path).is_dir() and not _is_saved(folder / path)
        is_result = re.search(r"\.patched\b", name) and ".patched" not in pattern
        if not is_result and (owners or not (is_passage or _NO_MODEL.search(path.name))):
            found[(owners[-1] if owners else prefix_of(path)).as_posix()] = None
    return list(found)


def place(path: Path) -> Path:
    """One spelling for all the ways to name a model."""
    real = Path(os.path.realpath(path))
    return real.parent if real.name in GRAPH_FILES else prefix_of(real)


def is_among(path: Path, places: Container[Path]) -> bool:
    """Whether it is one of these, or a part of one."""
    own = place(path)
    return any(each in places for each in (own, *own.parents))


def _is_saved(folder: Path) -> bool:
    return any((folder / name).is_file() for name in GRAPH_FILES)
