"""Facts that follow from what is upstream of a node, cached across edits."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Generic, TypeVar

from . import calls, ops, walk
from .graph import Graph
from .model import Model
from .node import Node

_Fact = TypeVar("_Fact")
_Self = TypeVar("_Self", bound="Analysis[Any]")


class Analysis(ABC, Generic[_Fact]):
    """An edit drops the facts downstream of it, and a question works out only those that it needs.

    So a rule that asks and edits in turn along the graph costs time linear in the graph.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.facts: dict[Node, _Fact] = {}
        self._dependents: defaultdict[Node | Graph, list[Node]] = defaultdict(list)
        self._logged = len(model.log)

    @classmethod
    def on(cls: type[_Self], model: Model) -> _Self:
        """The one instance that all users of a model share."""
        if cls not in model.analyses:
            model.analyses[cls] = cls(model)
        shared: _Self = model.analyses[cls]
        return shared

    @abstractmethod
    def needs(self, node: Node) -> Sequence[Node]:
        """The nodes whose facts `compute` reads."""

    @abstractmethod
    def compute(self, node: Node) -> _Fact:
        """The node's fact. Those that it needs are in `facts`, except round a cycle."""

    def of(self, node: Node) -> _Fact:
        self._catch_up()
        if node not in self.facts:
            self.prepare([node])
        return self.facts[node]

    def prepare(self, nodes: Sequence[Node]) -> None:
        self._catch_up()
        if unknown := [node for node in nodes if node not in self.facts]:
            for node in walk.postorder(unknown, self._unknown_needs):
                self.facts[node] = self.compute(node)

    def _unknown_needs(self, node: Node) -> list[Node]:
        needs = self.needs(node)
        for need in (*needs, *self._watched(node)):
            self._dependents[need].append(node)
        return [need for need in needs if need not in self.facts]

    def _watched(self, node: Node) -> Iterable[Node | Graph]:
        """What else `compute` looks at."""
        return ()

    def _outdated(self, edited: list[Node]) -> list[Node | Graph]:
        return [*edited]

    def _catch_up(self) -> None:
        edited, self._logged = self.model.log[self._logged :], len(self.model.log)
        if edited and self.facts:
            self._drop(self._outdated(edited))

    def _drop(self, stale: list[Node | Graph]) -> None:
        while stale:
            if isinstance(each := stale.pop(), Node):
                self.facts.pop(each, None)
            stale += self._dependents.pop(each, ())


class Interprocedural(Analysis[_Fact]):
    """Facts that follow the data, also into and out of functions."""

    def needs(self, node: Node) -> Sequence[Node]:
        return [source for source in calls.data_producers(node) if source.op not in ops.BACK_EDGES]

    def _watched(self, node: Node) -> Iterable[Node | Graph]:
        """A call may change with any edit in its functions, and an argument with what its loop passes on."""
        if node.op != ops.ARGUMENT:
            return self.model.calls.reached_by([node])
        results = [use.reader for use in calls.next_rounds(node)]
        return [*results, *(tensor.node for result in results for tensor in result.inputs[0].identity_chain())]

    def _outdated(self, edited: list[Node]) -> list[Node | Graph]:
        functions = self.model.calls.reached_by(edited)
        arguments = [argument for function in functions for argument in function.arguments]
        return [*edited, *{node.graph for node in edited}, *arguments]
