"""How far two values differ, and whether a tensor's values could show a difference at all."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..graph import arrays
from ..graph.arrays import Array

COARSE = {"float16": 1e-2, "bfloat16": 5e-2}  # types with a tolerance of their own
_DEFAULT_TOLERANCE = 1e-4
_LEAST_SPREAD = 1e-2  # values that vary less would keep most faults within the tolerance
_NEAR = 1e-3
_NUDGE = 1e-6  # about what rounding does to a float32 in a few ops


def is_float(value: Array) -> bool:
    return arrays.dtype_of(value).kind in ("float", "complex")


def default_tolerance(old: Array, new: Array) -> float:
    if not is_float(old) or not is_float(new):
        return 0.0
    return COARSE.get(old.dtype.name, _DEFAULT_TOLERANCE)


def magnitude(value: Array) -> float:
    """The largest finite absolute value."""
    if value.dtype == object or not value.size:
        return 0.0
    sizes = np.abs(_numeric(value))
    largest = float(sizes.max())
    return largest if math.isfinite(largest) else float(sizes.max(where=np.isfinite(sizes), initial=0))


def distance(old: Array, new: Array, floor: float = 0.0) -> float:
    """The largest difference, relative to the magnitude of `old`. Infinite if there is no such number."""
    if old.shape != new.shape or (old.dtype == object) != (new.dtype == object):
        return math.inf
    if np.array_equal(old, new):
        return 0.0
    if old.dtype == object:
        return math.inf
    first, second = _numeric(old), _numeric(new)
    with np.errstate(all="ignore"):
        gaps = np.abs(first - second)
    if not math.isfinite(gap := float(gaps.max())):
        agrees = (first == second) | (np.isnan(first) & np.isnan(second))
        gap = float(np.nan_to_num(gaps, nan=math.inf, posinf=math.inf).max(where=~agrees, initial=0))
    if not gap and not is_float(old):  # whole numbers too large for a float to tell apart
        gap = 1.0
    return gap / (max(magnitude(old), floor) or magnitude(new) or 1.0)


def distances(olds: Sequence[Array], news: Sequence[Array]) -> list[float]:
    """One for each sample. A sample on which a tensor all but vanishes is measured against a usual one."""
    usual = float(np.median([magnitude(old) for old in olds])) if len(olds) > 2 else 0.0
    return [distance(old, new, usual) for old, new in zip(olds, news, strict=True)]


def top_classes(values: Sequence[Array]) -> Array | None:
    """The class for each row of each sample, if these look like a classifier's scores or indices."""
    first = values[0]
    has_scores = is_float(first) and first.ndim > 0 and first.shape[-1] > 1 and set(first.shape[1:-1]) <= {1}
    if not all(value.size for value in values) or not (has_scores or (first.dtype.kind in "iu" and first.ndim < 2)):
        return None
    return np.concatenate([(_numeric(value).real.argmax(-1) if has_scores else value).ravel() for value in values])


def nudged(value: Array) -> Array:
    """With its floats a little off."""
    if not is_float(value) or value.size < 2:
        return value
    return (value * (1 + _NUDGE * np.random.default_rng(0).standard_normal(value.shape))).astype(value.dtype)


def is_within_noise(old: Array, new: Array, nudged: Array) -> bool:
    """Whether `new` is not much further from `old` than `nudged` is, both in its worst values and in how many."""
    if nudged.shape != old.shape:
        return False
    with np.errstate(all="ignore"):
        gaps, noise = (np.sort(np.nan_to_num(abs(_numeric(v) - _numeric(old))), axis=None) for v in (new, nudged))
    return bool((gaps <= 5 * noise + default_tolerance(old, new) * magnitude(old)).all())


def defect(values: Sequence[Array], least: float = _LEAST_SPREAD) -> str | None:
    """Why these samples of one tensor show nothing, if they do not."""
    filled = [value for value in values if value.size]
    if not filled:
        return "empty"
    finite = [value for value in filled if value.dtype == object or not np.isnan(_numeric(value)).all()]
    if not finite:
        return "all NaN"
    first = finite[0]
    if len(finite) > 1:
        return None if any(distance(first, other) > least for other in finite[1:]) else "constant"
    is_flat = (
        first.size > 1 and distance(first, np.broadcast_to(first.flat[0], first.shape).astype(first.dtype)) <= least
    )
    return "constant" if is_flat else None


def weak_samples(values: Sequence[Array]) -> tuple[list[int], str | None]:
    """The samples on which a tensor could hide a change before it, and a word for why."""
    if why := defect(values) or (None if is_float(values[0]) else "discrete"):
        return list(range(len(values))), why
    weak = [index for index, value in enumerate(values) if _is_saturated(value)]
    return weak, "saturated" if weak else None


def is_overdriven(values: Sequence[Array]) -> bool:
    """Whether smaller inputs might get more out of a tensor."""
    weak, why = weak_samples(values)
    return len(weak) == len(values) and why in ("saturated", "all NaN", "empty")


def _is_saturated(value: Array) -> bool:
    numbers = _numeric(value).real
    numbers = numbers[np.isfinite(numbers)]
    if not numbers.size:
        return True
    ends = [numbers.min(), numbers.max()] if numbers.size > 8 else [-1, 1]
    margin = _NEAR * max(map(abs, ends))
    return bool(np.logical_or.reduce([np.abs(numbers - level) <= margin for level in (0, *ends)]).all())


def _numeric(value: Array) -> Array:
    is_usual = value.dtype.name in ("float32", "float64", "complex64", "complex128")
    return value if is_usual else value.astype(np.float64)
