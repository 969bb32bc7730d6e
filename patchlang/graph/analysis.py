"""Facts that follow from what is upstream of a node, cached across edits."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from . import calls, ops, walk
from .function import Function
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
        self._dependents: defaultdict[Hashable, list[Node]] = defaultdict(list)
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

    def _watched(self, node: Node) -> Iterable[Hashable]:
        """What else `compute` looks at."""
        return ()

    def _forget(self, edited: list[Node]) -> None:
        self._drop(edited)

    def _catch_up(self) -> None:
        edited, self._logged = self.model.log[self._logged :], len(self.model.log)
        if edited and self.facts:
            self._forget(edited)

    def _drop(self, outdated: Iterable[Hashable], sparing: Collection[Hashable] = ()) -> list[Hashable]:
        """Gives those that it spared."""
        stale, spared = list(outdated), []
        while stale:
            if (each := stale.pop()) in sparing:
                spared.append(each)
                continue
            if isinstance(each, Node):
                self.facts.pop(each, None)
            stale += self._dependents.pop(each, ())
        return spared


class _Callers(NamedTuple):
    """What an argument watches: the calls that lead to its function."""

    function: Graph


class Interprocedural(Analysis[_Fact]):
    """Facts that follow the data, also into and out of functions.

    What is known inside a function holds for all its calls. So a call that shares its function does not take its fact
    from there, or it would depend on every other call.
    """

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._spared: dict[Hashable, int] = {}  # arguments, with the statement that they are kept for

    def sources(self, node: Node) -> list[Node]:
        return walk.data_producers(node) if self.model.calls.is_shared(node) else calls.data_producers(node)

    def needs(self, node: Node) -> Sequence[Node]:
        return [source for source in self.sources(node) if source.op not in ops.BACK_EDGES]

    def _watched(self, node: Node) -> Iterable[Hashable]:
        """A call may change with any edit in its functions, and an argument with what its loop passes on."""
        if node.op != ops.ARGUMENT:
            return self.model.calls.reached_by([node])
        results = [use.reader for use in calls.next_rounds(node)]
        passed_on = [tensor.node for result in results for tensor in result.inputs[0].identity_chain()]
        return [_Callers(node.graph), *results, *passed_on]

    def _catch_up(self) -> None:
        if self._spared and next(iter(self._spared.values())) != self.model.settled:
            spared, self._spared = self._spared, {}
            self._drop(spared)
        super()._catch_up()

    def _forget(self, edited: list[Node]) -> None:
        """If a function is called on its own result, each edit in it would drop all its facts.

        So a statement that edits one sees its arguments as they were when it began.
        """
        self._drop([*edited, *map(_Callers, self.model.calls.reached_by(edited))])
        graphs = {node.graph for node in edited}
        is_under_way = self.model.settled < len(self.model.log) and len(graphs) == 1
        ends = graph.positions if is_under_way and isinstance(graph := edited[0].graph, Function) else ()
        self._spared |= dict.fromkeys(self._drop(graphs, sparing=ends), self.model.settled)
