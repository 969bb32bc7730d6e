"""Facts that follow from what is upstream of a node, cached across edits."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from . import calls, ops, walk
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
        self._dependents: defaultdict[Node, list[Node]] = defaultdict(list)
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
        for need in self._watched(node, needs):
            self._dependents[need].append(node)
        return [need for need in needs if need not in self.facts]

    def _watched(self, node: Node, needs: Sequence[Node]) -> Sequence[Node]:
        return needs

    def _outdated(self, edited: list[Node]) -> list[Node]:
        return edited

    def _catch_up(self) -> None:
        if self._logged == len(self.model.log):
            return
        stale = self._outdated(self.model.log[self._logged :])
        self._logged = len(self.model.log)
        while stale:
            node = stale.pop()
            self.facts.pop(node, None)
            stale += self._dependents.pop(node, ())


class DataFlow(Analysis[_Fact]):
    """Facts that follow the data, into and out of functions."""

    def needs(self, node: Node) -> Sequence[Node]:
        return [tensor.node for tensor in (*node.inputs, *calls.sources(node)) if tensor.node.op not in ops.BACK_EDGES]

    def _watched(self, node: Node, needs: Sequence[Node]) -> Sequence[Node]:
        """A call changes when a result of its function is rewired."""
        return [*needs, *(result for function in self.model.callees(node) for result in function.results)]

    def _outdated(self, edited: list[Node]) -> list[Node]:
        """Arguments change when a call is rewired."""
        functions = {function for node in edited for function in self.model.callees(node)}
        return [*edited, *(argument for function in functions for argument in function.arguments)]
