"""Finds a patch by its path, or by its name in the library."""

from __future__ import annotations

import os
from pathlib import Path

from ..diagnostics import InputError, did_you_mean
from ..resources import PATCHES

SUFFIX = ".gpatch"


def library() -> dict[str, Path]:
    paths = sorted((PATCHES / "std").rglob(f"*{SUFFIX}"))
    return {path.relative_to(PATCHES).with_suffix("").as_posix(): path for path in paths}


def locate(name: str, folder: Path) -> tuple[Path, str]:
    """The patch's file, and what messages call it."""
    if name.startswith("std/"):
        patches, key = library(), name.removesuffix(SUFFIX)
        if key not in patches:
            hint = did_you_mean(key, patches) or f"for a file of your own, write ./{name}"
            raise InputError(f"the library has no patch {key}", hint)
        return patches[key], key
    path = folder / name
    if not os.path.lexists(path) and os.path.lexists(f"{path}{SUFFIX}"):
        path = Path(f"{path}{SUFFIX}")
    return path, str(path)
