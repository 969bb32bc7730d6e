"""Finds a patch by its path, or by its name in the library."""

from __future__ import annotations

import os
import re
from itertools import takewhile
from pathlib import Path

from ..diagnostics import InputError
from ..resources import PATCHES
from ..wording import did_you_mean

SUFFIX = ".gpatch"


def library() -> dict[str, Path]:
    paths = sorted((PATCHES / "std").rglob(f"*{SUFFIX}"), key=lambda path: (len(path.parts), path))
    return {path.relative_to(PATCHES).with_suffix("").as_posix(): path for path in paths}


def described(path: Path) -> tuple[str, str, list[tuple[str, str, str]]]:
    """A patch's first line, the rest of its opening comment, and each parameter's name, default and comment."""
    text = path.read_text(encoding="utf-8")
    summary, *details = (line.lstrip("# ") for line in takewhile(lambda line: line[:1] == "#", text.splitlines()))
    return summary, "\n".join(details).strip(), re.findall(r"^param \$(\w+) = (.*?)  # (.*)", text, re.MULTILINE)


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
