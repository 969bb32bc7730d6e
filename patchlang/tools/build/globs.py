"""Which models a glob means. A folder of models holds other things too."""

from __future__ import annotations

import glob
import os
import re
from pathlib import Path

from ...formats.places import STATE_FILE, is_saved_model, prefix_of, saved_model_of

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
        owner = saved_model_of(path, folder)
        is_passage = pattern.endswith("**") and (folder / path).is_dir() and not is_saved_model(folder / path)
        is_result = re.search(r"\.patched\b", name) and ".patched" not in pattern
        if not is_result and (owner or not (is_passage or _NO_MODEL.search(path.name))):
            found[(owner or prefix_of(path)).as_posix()] = None
    return list(found)
