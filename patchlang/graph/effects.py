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


def orders_state(node: Node) -> bool:
    """Whether what waits for the node may rely on that, to come after a read or write of a variable or table."""
    effects = Effects.on(node.graph.model)
    return node.op not in ops.STATE and effects.has_writer() and effects.of(node)


def runs_only_if_read(node: Node) -> bool:
    """A control edge from a call waits only for its functions' control outputs, and graph mode lists none."""
    functions = node.graph.model.calls.callees(node)
    is_unlisted = bool(functions) and not any(function.proto.control_ret for function in functions)
    return is_unlisted and any(ops.writes_state(inner.op) for inner in node.graph.model.calls.inner_nodes([node]))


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

    _has_writer = False
    _searched: int | None = None  # how much of the model's log

    def has_writer(self) -> bool:
        """Whether the model changes a variable or table, or did so when this was asked before."""
        model = self.model
        if not self._has_writer and any(map(model.main.by_op.get, ops.STATE)):
            nodes = model.main.nodes() if self._searched is None else model.log[self._searched :]
            called = model.calls.inner_nodes(nodes) if self._searched is None else ()
            self._has_writer = any(node.live and ops.writes_state(node.op) for node in (*nodes, *called))
            self._searched = len(model.log)
        return self._has_writer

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
