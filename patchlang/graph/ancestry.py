"""Which ops are upstream of a node."""

from __future__ import annotations

from . import ops, walk
from .analysis import Interprocedural
from .node import Node


class Ancestry(Interprocedural[frozenset[str]]):
    """The node's own op, and those of all that its data inputs lead to, in functions too."""

    def compute(self, node: Node) -> frozenset[str]:
        sources = self.sources(node)
        if any(source not in self.facts or source.op in ops.BACK_EDGES for source in sources):  # round a loop
            behind = walk.reach([node], lambda other: [] if other in self.facts else self.sources(other))
            return frozenset(op for other in behind for op in self.facts.get(other) or self._own(other))
        found = max((self.facts[source] for source in sources), key=len, default=frozenset[str]())
        more = self._own(node).union(*(self.facts[source] for source in sources if self.facts[source] is not found))
        return found if more <= found else found | more  # shared, as a chain rarely adds an op

    def _own(self, node: Node) -> set[str]:
        calls = self.model.calls
        functions = calls.reached_by([node]) if calls.is_shared(node) else []
        return {node.op, *(op for function in functions for op, nodes in function.by_op.items() if nodes)}
