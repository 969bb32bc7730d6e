"""The parts of an output that is joined from several, as a detector's is from boxes in pixels and scores below 1."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate, islice, pairwise
from typing import NamedTuple

from ..graph import attrs, calls, ops, walk
from ..graph.arrays import Array
from ..graph.node import Node, Tensor
from ..runtime.shapes import Shapes
from . import measures
from .findings import Finding, measured
from .lineage import Pair
from .trial import Side, Trial

_ARRANGERS = ops.IDENTITIES | {"Cast", "Reshape", "Transpose", "Squeeze", "ExpandDims", "Pad", "GatherV2", "GatherNd"}
_JOINS = frozenset({"ConcatV2", "Pack"})
_MOST_STEPS = 100
_DWARFED = 10  # how much larger the whole must be


class Part(NamedTuple):
    axis: int
    start: int
    end: int

    def __str__(self) -> str:
        return f"[{':, ' * self.axis}{self.start}:{self.end}]"

    def of(self, value: Array) -> Array:
        return value[(*[slice(None)] * self.axis, slice(self.start, self.end))]


def judge(trial: Trial, side: Side, pair: Pair) -> Finding | None:
    """None unless one has changed."""
    for part in _dwarfed(pair.old, side[pair.old], trial.bench.shapes(trial.lineage.before)):
        if (finding := measured(trial, side, pair, None, view=part.of)).status == "changed":
            finding.notes.append(f"this is measured at its part {part}, which is much smaller than the rest")
            return finding
    return None


def _dwarfed(tensor: Tensor, values: Sequence[Array], inferred: Shapes) -> Iterator[Part]:
    """Those so much smaller than the whole that its tolerance would hide a change in them."""
    joins = [each.node for each in islice(walk.reach([tensor], _arranged), _MOST_STEPS) if each.node.op in _JOINS]
    wholes = list(map(measures.magnitude, values)) if joins else []
    for sizes in dict.fromkeys(_sizes(join, inferred) for join in joins):
        # The axis may have moved since the join, so it is known by its size.
        fits = [
            axis for axis in range(values[0].ndim) if all(v.shape[axis : axis + 1] == (sum(sizes),) for v in values)
        ]
        for part in (Part(axis, *ends) for axis in fits for ends in pairwise([0, *accumulate(sizes)])):
            pieces = list(map(part.of, values))
            is_small = any(_DWARFED * measures.magnitude(p) < whole for p, whole in zip(pieces, wholes, strict=True))
            if is_small and not measures.defect(pieces):
                yield part


def _arranged(tensor: Tensor) -> list[Tensor]:
    node = tensor.node
    return node.inputs if node.op in _JOINS else node.inputs[:1] if node.op in _ARRANGERS else calls.origins(tensor)


def _sizes(join: Node, inferred: Shapes) -> tuple[int, ...]:
    """Of what it joins, along its axis. Empty if they are not known."""
    if join.op == "Pack":
        return (1,) * len(join.inputs)
    axis = attrs.whole_input(join, len(join.inputs) - 1)
    shapes = [inferred.shape(tensor) or () for tensor in join.inputs[:-1]] if axis is not None else []
    sizes = [shape[int(axis)] if axis is not None and -len(shape) <= axis < len(shape) else -1 for shape in shapes]
    return () if -1 in sizes else tuple(sizes)
