"""What a node does besides computing its outputs, itself or in the functions that it calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from . import ops, walk
from .analysis import Interprocedural
from .node import Node


def changes_state(node: Node) -> bool:
    """Whether it matters that the node runs, even if nothing reads it."""
    return _is_stateful(node, ops.only_reads)


def touches_state(node: Node) -> bool:
    """Whether it matters when the node runs. For one that only reads a variable, it does."""
    return _is_stateful(node, lambda op: op in ops.CONTROL_FLOW or ops.is_random(op) or ops.is_scratch(op))


def _is_stateful(node: Node, is_harmless: Callable[[str], bool]) -> bool:
    model = node.graph.model

    def counts(each: Node) -> bool:
        if (definition := each.definition) is None:
            return True
        is_marked = definition.is_stateful or any(arg.is_ref for arg in definition.input_arg)
        return is_marked and not is_harmless(each.op) and not model.calls.callees(each)

    return counts(node) or any(map(counts, model.calls.inner_nodes([node])))


class Effects(Interprocedural[bool]):
    """Whether a node, or something that it waits for, touches state."""

    def needs(self, node: Node) -> Sequence[Node]:
        return walk.earlier(node)

    def compute(self, node: Node) -> bool:
        if node.op in ops.EXITS:  # what its loop does in a later round counts too
            behind = walk.reach([node], lambda other: [] if self._is_final(other) else other.producers())
            return any(self.facts.get(other) or touches_state(other) for other in behind)
        return touches_state(node) or any(self.facts.get(producer, False) for producer in walk.earlier(node))

    def _is_final(self, node: Node) -> bool:
        """Whether its fact covers all that is behind it. Inside a loop, one leaves out the back edges."""
        return node.op in ops.EXITS and node in self.facts
