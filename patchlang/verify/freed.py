"""Tries the dimensions that a patch has freed, which the comparison runs only at the original's sizes."""

from __future__ import annotations

from ..graph import attrs, ops, walk
from ..graph.node import Node
from ..graph.shapes import Shape
from ..graph.snapshot import Ref
from ..runtime.process import RunError
from .blame import node_named
from .feeds import Scale
from .inputs import Sample
from .trial import Trial


def try_freed_dimensions(trial: Trial) -> str | None:
    """Gives a note for the report. Raises if the graph does not really take other sizes."""
    bench, first = trial.bench, trial.samples[0]
    sizes: dict[Ref, Shape] = {}
    told = []
    frees_batch = False
    for new, value in trial.new.feeds(first).items():
        old = trial.lineage.predecessor(new)
        if old is None or old.node.op not in ops.PLACEHOLDERS or new.node.op not in ops.PLACEHOLDERS:
            continue
        before, after = bench.source(old).declared, bench.source(new).declared
        if before is None or after is None or not len(before) == len(after) == value.ndim:
            continue
        if freed := [axis for axis, size in enumerate(after) if size == -1 != before[axis]]:
            # A multiple keeps whatever a stride needs to divide.
            other = [size + 2 if axis == 0 else 2 * size for axis, size in enumerate(value.shape)]
            sizes[new.ref] = tuple(other[axis] if axis in freed else size for axis, size in enumerate(value.shape))
            frees_batch |= 0 in freed
            told.append(f"{new}: {list(sizes[new.ref] or ())}")
    if not sizes:
        return None
    batch = next(iter(sizes.values())) or (first.guess.batch,)
    guess = first.guess._replace(batch=batch[0]) if frees_batch else first.guess
    reshape = _fixing_batch(trial) if frees_batch else None
    try:
        trial.new.run(Sample(guess, Scale.POSITIVE, sizes))
        if reshape:
            raise RunError("the batch is mixed into another dimension")
    except RunError as error:
        blamed = reshape or _reshape_behind(trial, error.node)
        error.node = blamed.name if blamed else error.node
        error.notes.append(f"the patch frees a dimension, so the graph was also run with {', '.join(told)}")
        error.notes += [f"{blamed} is a Reshape that still fixes it"] if blamed else []
        raise
    return f"the freed dimensions also run, with {', '.join(told)}"


def _fixing_batch(trial: Trial) -> Node | None:
    """A Reshape to [1, -1] runs on any batch, and gives nonsense."""
    before, after = map(trial.bench.shapes, (trial.lineage.before, trial.lineage.after))
    for node in trial.new.session.copy.nodes:
        old = trial.lineage.predecessor(node.inputs[0]) if node.op == "Reshape" and not node.graph.name else None
        if old:
            was, now, result = before.shape(old), after.shape(node.inputs[0]), after.shape(node.outputs[0])
            if was and now and result and now[0] == -1 != result[0] == was[0]:
                return node
    return None


def _reshape_behind(trial: Trial, name: str | None) -> Node | None:
    node = node_named(trial.lineage.after, name)
    behind = walk.reach([node] if node else [], walk.data_producers)
    return next((other for other in behind if other.op == "Reshape" and attrs.whole_input(other, 1) is not None), None)
