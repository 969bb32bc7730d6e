"""Python's operators on a patch's values, and NumPy's on its arrays."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..diagnostics import MisfitError
from ..edit.literals import show, to_array
from ..graph import arrays
from ..graph.dtypes import DType
from ..graph.node import Tensor
from ..graph.schema import AttrValue
from ..graph.snapshot import MAX_GRAPH_BYTES
from ..runtime.data import DataSet
from .coercions import MAX_ITEMS, bounded, items, mismatch, plain, too_large, whole

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_AS_NODES = {"+": "AddV2", "-": "Sub", "*": "Mul", "/": "RealDiv", "//": "FloorDiv", "%": "FloorMod"}
COMPARISONS = frozenset({"==", "!=", "<", "<=", ">", ">=", "in", "not in"})


def apply(symbol: str, left: Any, right: Any) -> Any:
    if symbol in ("==", "!="):
        return equal(left, right) == (symbol == "==")
    if symbol in ("in", "not in"):
        return _contains(right, left) == (symbol == "in")
    if isinstance(left, DataSet) and isinstance(right, DataSet):
        raise MisfitError(f"{symbol} cannot combine two sets of samples")
    if isinstance(left, DataSet):
        return left.map(lambda sample: apply(symbol, sample, right))
    if isinstance(right, DataSet):
        return right.map(lambda sample: apply(symbol, left, sample))
    for value in (left, right):
        if isinstance(value, Tensor):
            as_node = f"{_AS_NODES[symbol]}(a, b) adds a node; " if symbol in _AS_NODES else ""
            raise MisfitError(
                f"{symbol} works on values, but {value} is a tensor", as_node + "value() gives a constant's value"
            )
    try:
        if symbol == "%" and isinstance(left, str):
            raise TypeError
        left, right = _aligned(left, right)
        _refuse_large(symbol, left, right)
        with np.errstate(all="ignore"):
            result = _OPERATORS[symbol](left, right)
    except (TypeError, ValueError, OverflowError):
        hint = "value([…]) makes an array of a list" if isinstance(left, list) != isinstance(right, list) else None
        raise MisfitError(f"cannot compute {show(left)} {symbol} {show(right)}", hint) from None
    except ZeroDivisionError:
        raise MisfitError("this divides by zero") from None
    if isinstance(result, int) and result.bit_length() > 1024:
        raise too_large()
    return bounded(result)


def negate(value: Any) -> Any:
    if isinstance(value, DataSet):
        return value.map(negate)
    if isinstance(value, int | float | np.ndarray | np.generic) and np.asarray(value).dtype.kind not in "bO":
        return operator.neg(value)  # type: ignore[arg-type]
    raise mismatch("what follows a minus must be a number", value)


def equal(left: Any, right: Any) -> bool:
    """One answer, also for arrays. A single value equals an array that holds nothing else."""
    left, right = plain(left), plain(right)
    if isinstance(left, Tensor) != isinstance(right, Tensor):
        tensor, other = (left, right) if isinstance(left, Tensor) else (right, left)
        raise MisfitError(
            f"{tensor} is a tensor, so it never equals {show(other)}", "compare its value(), name() or op()"
        )
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(equal, left, right))
    if isinstance(left, DType | AttrValue) or isinstance(right, DType | AttrValue):
        return str(left) == str(right)
    if not any(isinstance(value, np.ndarray | np.generic) for value in (left, right)):
        return bool(left == right)
    first, second = (
        to_array(value) if isinstance(value, str) else np.asarray(value) for value in _aligned(left, right)
    )
    if first.shape != second.shape and not ((first.ndim == 0 and second.size) or (second.ndim == 0 and first.size)):
        return False
    return bool(np.all(first == second))


def subscript(value: Any, indices: list[Any]) -> Any:
    if isinstance(value, DataSet):
        return value.map(lambda sample: subscript(sample, indices))
    if not isinstance(value, list | str | np.ndarray):
        raise mismatch("only a list, text or an array has items", value)
    keys = [key if isinstance(key, slice | list) or np.ndim(key) else whole(key, "an index") for key in indices]
    index: Any = tuple(keys) if isinstance(value, np.ndarray) or len(keys) > 1 else keys[0]
    try:
        item = value[index]
    except (IndexError, TypeError, ValueError) as error:
        raise MisfitError(f"cannot index {show(value)}: {error}") from None
    return plain(item) if isinstance(value, np.ndarray) else item


def _contains(container: Any, item: Any) -> bool:
    if isinstance(container, str) and isinstance(item, str):
        return item in container
    return any(equal(item, other) for other in items(container, "what follows `in`"))


def _aligned(left: Any, right: Any) -> tuple[Any, Any]:
    """Plain numbers take the float type of an array or attr that they meet."""

    def like(value: Any, other: Any) -> Any:
        if not isinstance(other, np.ndarray | np.generic) or not isinstance(value, int | float | list):
            return value
        dtype = arrays.dtype_of(np.asarray(other))
        if dtype.kind == "float":
            try:
                return to_array(value, dtype)
            except MisfitError:
                pass
        return to_array(value) if isinstance(value, list) else value

    return like(left, right), like(right, left)


def _refuse_large(symbol: str, left: Any, right: Any) -> None:
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        size = math.prod(np.broadcast_shapes(left.shape, right.shape))
        if size * max(left.itemsize, right.itemsize) > MAX_GRAPH_BYTES:
            raise too_large()
    if symbol != "*":
        return
    for sequence, times in ((left, right), (right, left)):
        if isinstance(sequence, list | str) and isinstance(times, int) and len(sequence) * times > 16 * MAX_ITEMS:
            raise too_large()
