"""Which ops a node's value is computed from."""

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
            return frozenset(other.op for other in walk.reach([node], _sources))
        found = max((self.facts[source] for source in sources), key=len, default=frozenset[str]())
        more = {node.op}.union(*(self.facts[source] for source in sources if self.facts[source] is not found))
        return found if more <= found else found | more  # shared, as a chain rarely adds an op


def _sources(node: Node) -> list[Node]:
    return [tensor.node for tensor in (*node.inputs, *calls.sources(node))]
