"""Facts that follow from what is upstream of a node, cached across edits."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from . import walk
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
        for need in needs:
            self._dependents[need].append(node)
        return [need for need in needs if need not in self.facts]

    def _catch_up(self) -> None:
        stale = self.model.log[self._logged :]
        self._logged = len(self.model.log)
        while stale:
            node = stale.pop()
            if node in self.facts:
                del self.facts[node]
                stale += self._dependents.pop(node, ())
