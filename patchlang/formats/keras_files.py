"""Has Keras export a model, in a process of its own."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
import zipfile
from contextlib import ExitStack
from pathlib import Path

from ..diagnostics import InputError
from ..wording import shortened
from . import sniff
from .scratch import scratch

_KERAS_TIMEOUT = 1800  # seconds


def exported(path: Path, kind: str, cleanup: ExitStack) -> Path:
    if kind == sniff.ZIP and not zipfile.is_zipfile(path):
        raise InputError(f"{path} seems to be a Keras model, but is damaged or cut short")
    folder = cleanup.enter_context(scratch(Path(tempfile.gettempdir())))
    link = folder / ("model.h5" if kind == sniff.HDF5 else "model.keras")  # Keras goes by the extension
    link.symlink_to(path.absolute())
    # Isolated from the script's folder, where `text` and the like would shadow other modules.
    script = f"import runpy; runpy.run_path({str(Path(__file__).with_name('keras_export.py'))!r}, run_name='__main__')"
    environment = os.environ | {"KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": "-1"}
    command = [sys.executable, "-c", script, str(link), str(folder / "exported")]
    try:
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=_KERAS_TIMEOUT)
    except subprocess.TimeoutExpired:
        raise InputError(f"Keras did not export {path} in {_KERAS_TIMEOUT} s") from None
    if done.returncode:
        said = done.stdout.decode(errors="replace").strip().rpartition("\n")[2].replace(str(link), str(path))
        cause = shortened(re.split(r"(?<=\w\w\.) (?!.*because)", said)[0], 400) or "it crashed"
        raise InputError(f"Keras cannot load {path}: {cause}", "patchlang takes what `model.export()` writes, too")
    return folder / "exported"
