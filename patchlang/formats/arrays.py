"""Arrays as NumPy's files."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Mapping

import numpy as np

from ..graph.arrays import Array


def npy(value: Array) -> bytes:
    np.save(buffer := io.BytesIO(), value.astype(bytes) if value.dtype == object else value)
    return buffer.getvalue()


def archive(values: Mapping[str, Array]) -> bytes:
    """As `np.savez`, which could not take an array named `file`. The same arrays give the same bytes."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as file:
        for name, value in values.items():
            file.writestr(zipfile.ZipInfo(f"{name}.npy"), npy(value))
    return buffer.getvalue()
