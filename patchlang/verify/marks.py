"""Values of an input that the graph treats in a way of their own, and that the usual samples would miss."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from typing import TypeAlias

import numpy as np

from ..graph import arrays, attrs, calls, ops, walk
from ..graph.arrays import Array
from ..graph.node import Tensor, Use
from ..runtime.values import Values
from .carriers import readers

WIDE = 50  # the scale of the widest usual sample
_PIXELS = 300  # a normalisation of larger values is out of its reach
_NORMAL = np.array([[-1.3], [1.1], [-0.4], [0.5]])
_MOST_STEPS, _MOST_SOURCES, _MOST_FEATURES = 30, 20, 10_000

_Undo: TypeAlias = Callable[[Array], Array]
# For an op's result and its constant, the other operand: as the first one, and as the second.
_INVERSES: dict[str, tuple[Callable[[Array, Array], Array], ...]] = {
    "Add": (np.subtract, np.subtract),
    "AddV2": (np.subtract, np.subtract),
    "Sub": (np.add, lambda y, k: k - y),
    "Mul": (np.divide, np.divide),
    "RealDiv": (np.multiply, lambda y, k: k / y),
}
_LOGS: dict[str, _Undo] = {"Log": np.exp, "Log1p": np.expm1}
_LIMITERS = ops.COMPARISONS | {"Minimum", "Maximum", "ClipByValue"}
_GUARDS = {"IsNan": [np.nan], "IsInf": [np.inf], "IsFinite": [np.nan, np.inf]}


def numeric_marks(tensor: Tensor, values: Values, may_be_a_size: bool) -> Array | None:
    """Either side of each bucket's boundary and far threshold, round a far mean, and what a guard tests for.

    There is a column for each feature.
    """
    dtype, found, guarded = tensor.dtype, [], set[float]()
    if not dtype or dtype.kind not in ("float", "int") or (dtype.kind == "int" and may_be_a_size):
        return None
    with np.errstate(all="ignore"):
        pending: list[tuple[Tensor, _Undo]] = [(tensor, lambda x: x)]
        for source, undo in islice(pending, _MOST_STEPS):  # which grows meanwhile
            found += _beyond(undo(_NORMAL), _PIXELS)
            for use in readers(source):
                guarded.update(_GUARDS.get(use.reader.op, []) if dtype.kind == "float" else [])
                for limits, least in _limits(use, values):
                    found += [side for far in _beyond(undo(limits), least) for side in _either_side(far, dtype.kind)]
                pending += [(Tensor(use.reader), step) for step in _undoing(use, undo, values)]
    width = max((marks.shape[1] for marks in found), default=1)
    rows = [np.resize(row, width) for marks in found for row in marks]
    element = arrays.numpy_type(dtype)
    largest = np.iinfo(element).max // 2 if dtype.kind == "int" else 6e4 if element.itemsize < 4 else 1e30
    fitting = [row for row in rows if abs(row).max() <= largest and (element.kind != "u" or row.min() >= 0)]
    fitting += [np.full(width, value) for value in guarded]
    return np.unique(fitting, axis=0) if fitting else None


def _beyond(marks: Array, least: float) -> list[Array]:
    return [marks] if marks.size and abs(marks).max() >= least else []


def _either_side(limits: Array, kind: str) -> list[Array]:
    """Not on a limit, where rounding would decide, and also well past the last."""
    step = 1e-3 * np.maximum(abs(limits), 1e-3)
    below, above = (np.ceil(limits) - 1, np.floor(limits) + 1) if kind == "int" else (limits - step, limits + step)
    return [below, above, limits[-1:] * 2]


def _limits(use: Use, values: Values) -> Iterator[tuple[Array, float]]:
    """The values at which a reader changes its ways, and from which size on they are worth marks."""
    node, position = use
    if node.op == "Bucketize":
        yield np.reshape(attrs.value_of(node, "boundaries") or [], (-1, 1)), 0
    elif node.op in ("LowerBound", "UpperBound") and position == 1:
        yield from ((limits.T, 0) for limits in _constant(node.inputs[0], values))
    elif node.op in _LIMITERS:
        yield from ((limits, WIDE + 1) for source in node.inputs for limits in _constant(source, values))


def _undoing(use: Use, undo: _Undo, values: Values) -> list[_Undo]:
    """What gives the input's values for those of this reader, if anything does."""
    node, position = use
    if node.op in _LOGS:
        return [lambda y: undo(_LOGS[node.op](y))]
    if node.op not in _INVERSES or not (found := _constant(node.inputs[1 - position], values)):
        return []

    def undone(y: Array) -> Array:
        k = found[0]
        width = max(y.shape[1], k.shape[1])
        y, k = (each.take(range(width), 1, mode="wrap") for each in (y, k))
        return undo(_INVERSES[node.op][position](y, k))

    return [undone]


def _constant(tensor: Tensor, values: Values) -> list[Array]:
    """Its value as a row, if a few nodes make it of constants."""
    sources = list(islice(walk.reach([tensor.node], calls.data_producers), _MOST_SOURCES))
    if len(sources) == _MOST_SOURCES or any(node.op in ops.INPUTS for node in sources):
        return []
    value = values.known(tensor)
    is_usable = value is not None and 0 < value.size <= _MOST_FEATURES and value.dtype.kind in "iuf"
    return [value.astype(float).reshape(1, -1)] if value is not None and is_usable else []
