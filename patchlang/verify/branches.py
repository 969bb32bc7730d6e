"""Finds the branches that a patch has edited and that no sample takes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ..graph import calls, ops
from ..graph.arrays import Array
from ..graph.frames import Branch, Contexts
from ..graph.function import Function
from ..graph.node import Node, Tensor
from .lineage import Lineage, Pair
from .trial import Trial, is_fetchable


def untaken(trial: Trial, varies: Callable[[Tensor], bool]) -> dict[Pair, Array]:
    """The predicates that follow from the data, each with a value that would lead into such a branch."""
    edited: defaultdict[Pair, set[int]] = defaultdict(set)
    for new, index in _edited(trial.lineage, trial.new.session.nodes):
        if (old := trial.lineage.predecessor(new)) and varies(old) and is_fetchable(old) and is_fetchable(new):
            edited[Pair(old, new)].add(index)
    trial.new.fetch(pair.new for pair in edited)
    found = {}
    for pair, indices in edited.items():
        values = trial.new[pair.new]
        if all(value.size == 1 for value in values) and (left := indices - {value.item() for value in values}):
            found[pair] = np.full_like(values[0], min(left))
    return found


def has_edited_branch_in_a_call(lineage: Lineage, nodes: Iterable[Node]) -> bool:
    functions = lineage.after.calls.reached_by(filter(calls.is_call, nodes))
    return any(_edited_functions(lineage, node) for each in functions for node in each.with_op(ops.BRANCHES))


def _edited(lineage: Lineage, nodes: Iterable[Node]) -> Iterator[tuple[Tensor, int]]:
    """Each edited branch, as its predicate and the value that takes it."""
    changed, contexts = {key for snapshot in lineage.history for key in snapshot.changes}, Contexts.on(lineage.after)
    for node in nodes:
        if node.op in ops.BRANCHES:
            yield from ((node.inputs[0], index) for index in _edited_functions(lineage, node))
        if node.id in changed and node.graph.has_control_flow:
            levels = [level for context in (contexts.around(node), *map(contexts.at, node.inputs)) for level in context]
            yield from ((level.predicate, level.taken) for level in levels if isinstance(level, Branch))


def _edited_functions(lineage: Lineage, node: Node) -> list[int]:
    """A node's functions come by the names of their attrs, which puts `else` at 0 and `then` at 1."""
    after = lineage.after

    def is_edited(function: Function) -> bool:
        reached = [function, *after.calls.reached_by(after.calls.within(function))]
        return any(each.name in lineage.edited_functions for each in reached)

    return [index for index, function in enumerate(after.calls.callees(node)) if is_edited(function)]
