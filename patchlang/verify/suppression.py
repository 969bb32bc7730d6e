"""Tries an edited non-max suppression on boxes that overlap and scores near its threshold, which noise rarely gives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TypeAlias

import numpy as np

from ..graph import attrs
from ..graph.arrays import Array
from ..graph.node import Node, Tensor
from ..runtime.process import RunError
from .findings import Finding, compared, measured
from .inputs import Sample
from .lineage import Pair
from .trial import Side, Trial, is_fetchable

SUPPRESSORS = frozenset({"CombinedNonMaxSuppression", *(f"NonMaxSuppression{v}" for v in ("", "V2", "V3", "V4", "V5"))})
_CROWDS = 8

_Values: TypeAlias = dict[Tensor, Array]


def judge(trial: Trial, side: Side, output: Pair, tolerance: float | None) -> Finding | None:
    """None unless the output changes."""
    for old, new in trial.kept(output.old, SUPPRESSORS):
        for sample, olds, news in _crowds(trial, side, old.node, new.node):
            with suppress(RunError):
                was = trial.run_from(side, sample, olds, [output.old])
                now = trial.run_from(trial.new, sample, news, [output.new])
                if (finding := compared(output, was, now, tolerance)).status == "changed":
                    finding.notes.append(f"this shows when {new.node} is given other boxes and scores")
                    return finding
    return None


def _crowds(trial: Trial, side: Side, old: Node, new: Node) -> Iterator[tuple[Sample, _Values, _Values]]:
    """Boxes and scores for the op in each graph, if it is edited."""
    inputs = list(map(Pair, old.inputs, new.inputs))
    if not all(is_fetchable(tensor) for pair in inputs for tensor in pair):
        return
    side.fetch(old.inputs)
    trial.new.fetch(new.inputs)
    differing = [pair for pair in inputs if measured(trial, side, pair, None).status == "changed"]
    boxes, scores = inputs[:2]
    # If these differ, the edit is meant to suit them, as when a sigmoid has moved behind the op.
    if boxes in differing or scores in differing or (not differing and attrs.same_settings(old, new)):
        return
    rng, index = np.random.default_rng(0), int(np.argmax([value.size for value in side[scores.old]]))
    settings = [(side[pair.old][index].item(), trial.new[pair.new][index].item()) for pair in differing]
    like = side[scores.old][index]
    for low, high in _ranges(side[scores.old], settings) * _CROWDS:
        crowd, drawn = _boxes(side[boxes.old][index], rng), rng.uniform(low, high, like.shape).astype(like.dtype)
        yield trial.samples[index], {boxes.old: crowd, scores.old: drawn}, {boxes.new: crowd, scores.new: drawn}


def _ranges(scores: Sequence[Array], settings: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """The scores that the model can give, and those of them that lie between an old and a new setting."""
    seen = np.concatenate([[0, 1], *(value.ravel() for value in scores)])
    low, high = seen[np.isfinite(seen)].min(), seen[np.isfinite(seen)].max()
    between = [(max(min(pair), low), min(max(pair), high)) for pair in settings]
    return [(low, high), *(pair for pair in between if pair[0] < pair[1])]


def _boxes(like: Array, rng: np.random.Generator) -> Array:
    half = (*like.shape[:-1], 2)
    corners = rng.uniform(0.2, 0.4, half)
    return np.concatenate([corners, corners + rng.uniform(0.2, 0.4, half)], -1).astype(like.dtype)
