"""Tells rounding from a change, in models that compute in few bits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress

from ..graph import attrs, calls, walk
from ..graph.node import Node, Tensor
from ..runtime.process import RunError
from . import measures
from .lineage import Pair
from .trial import Side, Trial, is_fetchable

QUANTISERS = frozenset(
    {"Round", "Rint", "FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel"}
    | {f"QuantizeAndDequantize{version}" for version in ("", "V2", "V3", "V4")}
)


def coarse_tolerance(tensor: Tensor) -> float:
    """That of the coarsest type in which the tensor is computed. Weights that are only stored in one do not count."""

    def tolerance(node: Node) -> float:
        types = [each.dtype.name for each in node.inputs if each.dtype and each.dtype.name in measures.COARSE]
        return measures.COARSE[types[0]] if len(types) > 1 and not node.graph.model.calls.callees(node) else 0

    return max(map(tolerance, walk.reach([tensor.node], calls.data_producers)))


def tipping(trial: Trial, side: Side, ends: Sequence[Pair], varies: Callable[[Tensor], bool]) -> Tensor | None:
    """A quantiser, if the ends differ only as rounding has tipped some values over a step of such ops.

    One tipped value tips many more downstream. So the patched graph is given what the original's quantisers put out,
    and must then agree at the inputs of each, and at the ends.
    """
    steps = [pair for pair in trial.kept(ends[0].old, QUANTISERS) if varies(pair.old)]
    steps = [pair for pair in steps if attrs.same_settings(pair.old.node, pair.new.node)]
    if not steps:
        return None
    pairs = [*ends, *(pair for old, new in steps for pair in map(Pair, old.node.inputs, new.node.inputs))]
    olds, news = zip(*(pair for pair in pairs if all(map(is_fetchable, pair))), strict=True)
    with suppress(RunError):
        for sample in trial.samples:
            computed = side.run(sample, [*(pair.old for pair in steps), *olds])
            given = {pair.new: value for pair, value in zip(steps, computed, strict=False)}
            values = zip(computed[len(steps) :], trial.run_from(trial.new, sample, given, news), strict=True)
            if any(measures.distance(old, new) > measures.default_tolerance(old, new) for old, new in values):
                return None
        return steps[-1].new
    return None
