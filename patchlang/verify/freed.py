"""Tries the dimensions that a patch has freed, which the comparison runs only at the original's sizes."""

from __future__ import annotations

import numpy as np

from ..graph import arrays, attrs, ops, walk
from ..graph.arrays import Array
from ..graph.node import Node, Tensor
from ..runtime.process import RunError
from ..wording import listing
from .blame import nearest_origin, node_named
from .feeds import Scale
from .inputs import Sample
from .trial import Trial, is_fetchable


def try_freed_dimensions(trial: Trial) -> str | None:
    """Gives a note for the report. Raises if the graph does not really take other sizes."""
    bench, first = trial.bench, trial.samples[0]
    sizes: dict[Tensor, tuple[int, ...]] = {}
    for new, value in trial.new.feeds(first).items():
        old = trial.lineage.predecessor(new) if new.node.op in ops.PLACEHOLDERS else None
        before, after = bench.source(old).declared if old else None, bench.source(new).declared
        if before and after and len(before) == len(after) == value.ndim:
            is_freed = [now == -1 and was != -1 for was, now in zip(before, after, strict=True)]
            # A multiple keeps whatever a stride needs to divide.
            other = [size + 2 if axis == 0 else 2 * size for axis, size in enumerate(value.shape)]
            if any(is_freed):
                sizes[new] = tuple(np.where(is_freed, other, value.shape).tolist())
    if not sizes:
        return None
    told = listing([f"{tensor}: {list(shape)}" for tensor, shape in sizes.items()])
    guess = first.guess._replace(batch=next(iter(sizes.values()))[0])
    sample = Sample(guess, Scale.POSITIVE, {tensor.ref: shape for tensor, shape in sizes.items()})
    try:
        if reshape := _mixing_batch(trial, sample):
            raise RunError(f"node '{reshape}' mixes the batch with another dimension")
        values = trial.new.run(sample)
        if _ignores_the_rest(trial, sample, list(sizes), values):
            raise RunError("it ignores what lies past the old size, since a loop has a fixed number of rounds")
    except RunError as error:
        error.notes.append(f"the patch frees a dimension, so the graph was also run with {told}")
        if origin := nearest_origin(next(iter(sizes)).node, trial.lineage.history):
            error.span = origin.span
        failed = node_named(trial.lineage.after, error.node)
        if blamed := next(filter(_is_fixed_reshape, walk.reach([failed] if failed else [], walk.data_producers)), None):
            error.notes.append(f"{blamed} is a Reshape that still fixes it")
        raise
    return f"the freed dimensions also run, with {told}"


def _mixing_batch(trial: Trial, sample: Sample) -> Node | None:
    """A Reshape with a -1 may run at any size, and give nonsense."""
    for node in filter(_is_fixed_reshape, trial.new.session.nodes):
        ends = [node.inputs[0], Tensor(node)]
        if all(map(is_fetchable, ends)) and -1 in attrs.value_of(node.inputs[1].behind_identities().node, "value"):
            usual, other = ({value.shape[:1] for value in trial.new.run(s, ends)} for s in (trial.samples[0], sample))
            if len(usual) < len(other):
                return node
    return None


def _ignores_the_rest(trial: Trial, sample: Sample, freed: list[Tensor], values: list[Array]) -> bool:
    """A loop that was traced for one size runs at a larger one too, and stops short."""
    side, model = trial.new, trial.new.session.model
    feeds, former = side.feeds(sample), side.feeds(trial.samples[0])
    inner = {op for function in model.calls.reached_by(side.session.nodes) for op in function.by_op}
    has_loop = not (ops.LOOPS | ops.ENTERS).isdisjoint(inner.union(node.op for node in side.session.nodes))
    may_have_lengths = any(value.dtype.kind in "iub" for tensor, value in feeds.items() if tensor not in freed)
    if not has_loop or may_have_lengths:
        return False
    others = {tensor: np.flip(feeds[tensor]).copy() for tensor in freed}

    def is_same() -> bool:
        return all(map(arrays.same, side.session.run(feeds | others, side.watched), values))

    if is_same():  # it shows nothing of any part
        return False
    for tensor, other in others.items():
        old_part = tuple(map(slice, former[tensor].shape))
        other[old_part] = feeds[tensor][old_part]
    return is_same()


def _is_fixed_reshape(node: Node) -> bool:
    return node.op == "Reshape" and attrs.whole_input(node, 1) is not None
