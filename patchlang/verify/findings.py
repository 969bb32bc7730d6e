"""What the values of a tensor in two graphs say: whether it has changed, and by how much."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ..graph import arrays
from ..graph.arrays import Array
from ..graph.node import Tensor
from . import measures, rounding
from .lineage import Pair
from .trial import Side, Trial

Status = Literal["unchanged", "changed", "unchecked", "new", "gone"]


@dataclass
class Finding:
    status: Status
    error: float | None = None  # the largest relative difference, if that is a number
    detail: str | None = None
    at: Pair | None = None  # where a change shows
    sample: int = 0  # where it is worst
    notes: list[str] = field(default_factory=list)
    needs_inputs: bool = False  # whether it is unchecked for the lack of better ones
    is_late: bool = False  # whether a change shows only after other runs


def compared(
    pair: Pair, olds: Sequence[Array], news: Sequence[Array], tolerance: float | None, samples: list[int] | None = None
) -> Finding:
    errors = measures.distances(olds, news)
    worst = max(samples or range(len(errors)), key=errors.__getitem__)
    old, new, error = olds[worst], news[worst], errors[worst]
    is_retyped = pair.old.dtype is not pair.new.dtype and (tolerance is None or math.isinf(error))
    if old.shape != new.shape or is_retyped:
        detail = f"it was {arrays.type_text(old)} and is {arrays.type_text(new)}"
        return Finding("changed", None, detail, pair, worst)
    if math.isinf(error):
        detail = "its strings differ" if old.dtype == object else "it has NaN or infinity in other places"
        return Finding("changed", None, detail, pair, worst)
    limit = measures.default_tolerance(old, new) if tolerance is None else tolerance
    if tolerance is None and 0 < limit < error <= max(measures.COARSE.values()):
        limit = rounding.coarse_tolerance(pair.old)
    return Finding("unchanged", error) if error <= limit else Finding("changed", error, None, pair, worst)


def measured(
    trial: Trial,
    side: Side,
    pair: Pair,
    tolerance: float | None,
    samples: list[int] | None = None,
    view: Callable[[Array], Array] = lambda value: value,
) -> Finding:
    """As `compared`, on a trial's samples. `view` picks what to look at in each value."""
    olds, news = list(map(view, side[pair.old])), list(map(view, trial.new[pair.new]))
    samples = list(range(len(olds))) if samples is None else samples
    finding = compared(pair, olds, news, tolerance, samples)
    # On some inputs a model amplifies rounding. A user's own tolerance holds all the same.
    while tolerance is None and finding.status == "changed" and len(samples) > 1 and finding.error:
        index = finding.sample
        if not measures.is_within_noise(olds[index], news[index], view(_nudged(side, pair.old, index))):
            break
        samples = [other for other in samples if other != index]
        finding = compared(pair, olds, news, tolerance, samples)
        finding.notes.append(f"sample {index + 1} is set aside: on it, rounding alone moves the original as much")
    return finding


def _nudged(side: Side, old: Tensor, index: int) -> Array:
    """The original's value when a sample's floats are a little off."""
    feeds = side.feeds(side.samples[index])
    return side.session.run({tensor: measures.nudged(value) for tensor, value in feeds.items()}, [old])[0]
