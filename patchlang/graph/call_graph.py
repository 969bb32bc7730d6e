"""Which nodes call which functions. It follows edits, at the cost of what they touch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from . import ops, walk
from .calls import is_recursive
from .function import Function
from .graph import Graph
from .node import Node
from .schema import NodeDef

if TYPE_CHECKING:
    from .model import Model


class CallGraph:
    """It holds for one library. The model makes a new one when functions come or go."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._calling_ops: dict[str, bool] = {}
        self._callees: dict[Node, list[Function]] = {}  # of live nodes

    def may_call(self, op: str) -> bool:
        """Whether an op may have attrs that name functions."""
        if op not in self._calling_ops:
            is_unknown = self._model.definition(op) is None and op not in (ops.ARGUMENT, ops.RESULT)
            self._calling_ops[op] = is_unknown or any("func" in s.type for s in self._model.attr_specs(op).values())
        return self._calling_ops[op]

    def callees(self, node: Node) -> list[Function]:
        model = self._model
        if not model.library or not (node.op in model.library or self.may_call(node.op)):
            return []
        if node in self._callees:
            return self._callees[node]
        direct = [node.op] if node.op in model.library and node.op not in model.registered else []
        found = [model.function(name) for name in direct + function_attrs(node.proto) if name in model.library]
        if node.live:
            self._callees[node] = found
        return found

    def within(self, graph: Graph) -> list[Node]:
        """The nodes of a graph that call functions."""
        library = self._model.library
        return graph.with_op(op for op in graph.by_op if op in library or self.may_call(op)) if library else []

    def reached_by(self, nodes: Iterable[Node]) -> list[Function]:
        """The functions that these nodes call, directly or not."""
        return list(walk.reach([function for node in nodes for function in self.callees(node)], self._called_by))

    def is_shared(self, node: Node) -> bool:
        """Whether other nodes call one of its functions too, and none that it reaches is recursive."""
        functions = self.callees(node)
        if not any(caller is not node for function in functions for caller in self.callers.get(function, ())):
            return False
        finished: set[Function] = set()
        for function in walk.postorder(functions, self._called_by):
            if not finished.issuperset(self._called_by(function)):
                return False
            finished.add(function)
        return True

    @contextmanager
    def alone(self, node: Node) -> Iterator[None]:
        """Pretend that nothing else calls its functions. There must be no edits meanwhile."""
        real = {function: self.callers[function] for function in self.callees(node) if function in self.callers}
        self.callers.update({function: {node: None} for function in real})
        try:
            yield
        finally:
            self.callers.update(real)

    def inner_nodes(self, nodes: Iterable[Node]) -> Iterator[Node]:
        """The nodes of all the functions that these reach."""
        return (inner for function in self.reached_by(nodes) for inner in function.nodes())

    def callers_of(self, function: Function) -> list[Node]:
        return list(self.callers.get(function, ()))

    @cached_property
    def callers(self) -> dict[Function, dict[Node, None]]:
        """Of each function that the main graph can call."""
        main = self._model.main
        found: dict[Function, dict[Node, None]] = {function: {} for function in self.reached_by(self.within(main))}
        for caller in (node for graph in (main, *found) for node in self.within(graph)):
            for callee in self.callees(caller):
                found[callee][caller] = None
        return found

    def follow(self, edited: Node) -> None:
        old = self._callees.pop(edited, [])
        if "callers" in vars(self) and (edited.graph is self._model.main or edited.graph in self.callers):
            new = self.callees(edited) if edited.live else []
            self._link([(edited, function) for function in new])
            self._unlink([(edited, function) for function in old if function not in new])

    def _link(self, calls: list[tuple[Node, Function]]) -> None:
        while calls:
            caller, function = calls.pop()
            calls += self._calls_in(function) if function not in self.callers else []
            self.callers.setdefault(function, {})[caller] = None

    def _unlink(self, calls: list[tuple[Node, Function]]) -> None:
        while calls:
            caller, function = calls.pop()
            if caller not in self.callers.get(function, ()):  # a node may name one function twice
                continue
            del self.callers[function][caller]
            if not self.callers[function]:
                del self.callers[function]
                calls += self._calls_in(function)
            elif is_recursive(function):  # so it may be all that still calls itself
                del self.callers
                return

    def _called_by(self, function: Function) -> list[Function]:
        return [callee for _, callee in self._calls_in(function)]

    def _calls_in(self, function: Function) -> list[tuple[Node, Function]]:
        return [(caller, callee) for caller in self.within(function) for callee in self.callees(caller)]


def function_attrs(proto: NodeDef) -> list[str]:
    """The function names in a node's attrs, by the attrs' names."""
    attrs = [proto.attr[key] for key in sorted(proto.attr)]
    return [f.name for attr in attrs for f in ([attr.func] if attr.HasField("func") else attr.list.func)]
