"""Holds a patch's values to the kind that their place needs."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..diagnostics import InputError, MisfitError
from ..edit.literals import show
from ..graph.node import Tensor
from ..graph.schema import AttrValue
from ..wording import shortened

MAX_ITEMS = 1_000_000


def plain(value: Any) -> Any:
    """A single number or string as Python's own. Floats keep their type, and with it their precision."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, np.generic) and value.dtype.kind in "biu":
        return value.item()
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value


def whole(value: Any, what: str) -> int:
    value = plain(value)
    if not isinstance(value, int) or isinstance(value, bool):
        raise mismatch(f"{what} must be a whole number", value)
    return value


def number(value: Any, what: str) -> float:
    value = plain(value)
    if not isinstance(value, int | float | np.floating) or isinstance(value, bool):
        raise mismatch(f"{what} must be a number", value)
    return float(value)


def file_name(value: Any) -> str:
    written = text(value, "the path")
    if not written.isprintable() or max(map(len, written.encode().split(b"/"))) > 255:
        raise InputError(f"no file can be named {shortened(written)}")
    return written


def text(value: Any, what: str) -> str:
    value = plain(value)
    if not isinstance(value, str):
        raise mismatch(f"{what} must be text in quotes", value)
    return value


def items(value: Any, what: str) -> list[Any]:
    if isinstance(value, list | str) or (isinstance(value, np.ndarray) and value.ndim):
        if len(value) > MAX_ITEMS:
            raise too_large()
        return [plain(item) for item in value]
    raise mismatch(f"{what} must be a list", value)


def truth(value: Any) -> bool:
    if isinstance(value, np.ndarray) and value.size != 1:
        raise MisfitError(f"{show(value)} is neither true nor false", "compare its min() or max()")
    if isinstance(value, Tensor):
        raise mismatch("a condition must be true or false", value)
    return bool(value)


def bounded(value: Any) -> Any:
    """Refuse a list or string that is too large. Lists may share parts, so each use of a part counts."""
    if isinstance(value, int | float):
        return value
    room, waiting = MAX_ITEMS, [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, list):
            room -= len(item)
            waiting += [inner for inner in item if isinstance(inner, list | np.ndarray)]
        elif isinstance(item, np.ndarray):
            room -= item.nbytes // 2048
        elif isinstance(item, str):
            room -= len(item) // 16
        if room < 0:
            raise too_large()
    return value


def too_large() -> InputError:
    return InputError("this value is too large", f"the limits are {MAX_ITEMS:,} items in a list and 2 GB in an array")


def mismatch(demand: str, value: Any) -> MisfitError:
    if isinstance(value, Tensor):
        return MisfitError(f"{demand}, but {value} is a tensor", "value() gives a constant tensor's value")
    if isinstance(value, AttrValue) and value.shape.unknown_rank:
        return MisfitError(
            f"{demand}, but this is a shape of unknown rank", "`inputs` can give the inputs their shapes"
        )
    return MisfitError(f"{demand}, but is {show(value)}")
