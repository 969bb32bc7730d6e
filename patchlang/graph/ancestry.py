"""What is upstream of a node: which ops, and whether any touches state."""

from __future__ import annotations

from collections.abc import Sequence

from . import calls, ops, walk
from .analysis import Analysis
from .node import Node


class Ancestry(Analysis[frozenset[str]]):
    """The node's own op, and those of all that its data inputs lead to, in functions too."""

    def needs(self, node: Node) -> Sequence[Node]:
        return [source for source in _sources(node) if source.op not in ops.BACK_EDGES]

    def compute(self, node: Node) -> frozenset[str]:
        sources = _sources(node)
        if any(source not in self.facts or source.op in ops.BACK_EDGES for source in sources):  # round a loop
            behind = walk.reach([node], lambda other: [] if other in self.facts else _sources(other))
            return frozenset(op for other in behind for op in self.facts.get(other, [other.op]))
        found = max((self.facts[source] for source in sources), key=len, default=frozenset[str]())
        more = {node.op}.union(*(self.facts[source] for source in sources if self.facts[source] is not found))
        return found if more <= found else found | more  # shared, as a chain rarely adds an op


class Effects(Analysis[bool]):
    """Whether it can matter when a node runs: it, or something that it waits for, touches state or prints."""

    def needs(self, node: Node) -> Sequence[Node]:
        return walk.earlier(node)

    def compute(self, node: Node) -> bool:
        if node.op in ops.EXITS:  # what its loop does in a later round counts too
            behind = walk.reach([node], lambda other: [] if self._is_final(other) else other.producers())
            return any(self.facts.get(other) or is_effectful(other) for other in behind)
        return is_effectful(node) or any(self.facts.get(producer, False) for producer in walk.earlier(node))

    def _is_final(self, node: Node) -> bool:
        """Whether its fact covers all that is behind it. Inside a loop, one leaves out the back edges."""
        return node.op in ops.EXITS and node in self.facts


def is_effectful(node: Node) -> bool:
    if functions := node.graph.model.called_by([node]):
        inner = (other for function in functions for other in function.nodes())
        return any(is_effectful(other) for other in inner if not node.graph.model.callees(other))
    if node.op == ops.ARGUMENT or node.op in ops.CONTROL_FLOW or ops.is_random(node.op) or ops.is_scratch(node.op):
        return False
    definition = node.definition
    return definition is None or definition.is_stateful or any(arg.is_ref for arg in definition.input_arg)


def _sources(node: Node) -> list[Node]:
    return [tensor.node for tensor in (*node.inputs, *calls.sources(node))]
