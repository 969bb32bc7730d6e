"""Runs parts of a model."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from ..graph import attrs, liveness, ops, walk
from ..graph.arrays import Array
from ..graph.graph import in_order
from ..graph.model import Model
from ..graph.node import Node, Tensor
from .client import TensorFlow, pack, unpack
from .copy import CONFIG, Copy, is_stubbed
from .process import RunError


def import_whole(model: Model, tf: TensorFlow) -> Copy:
    """Raise unless TensorFlow can import every node of the model."""
    copy = Copy(model, tf, [*model.main.nodes(), *_still_read(model)], to_run=False)
    tf.close(tf.open(copy.graph))
    return copy


def _still_read(model: Model) -> list[Node]:
    return [node for graph in model.graphs() for node in graph.missing.values() if node.uses or node.followers]


class Run(NamedTuple):
    """A run of a session, ready to be sent."""

    fetches: Sequence[Tensor]
    known: dict[Tensor, Array]
    asked: list[Tensor]
    request: list[Any]


def run_all(tf: TensorFlow, runs: Sequence[Run]) -> list[list[Array]]:
    """Side by side, so each must be of another session."""
    replies = iter(tf.call("run_all", [run.request for run in runs if run.asked]))
    for run in runs:
        if run.asked:
            run.known.update(zip(run.asked, map(unpack, next(replies)), strict=True))
    return [[run.known[tensor] for tensor in run.fetches] for run in runs]


class Session:
    """Holds only what some tensors need, since one node without a kernel would fail all the others.

    The values of `cuts` are fed, so what is behind them is not needed.
    """

    def __init__(self, model: Model, tf: TensorFlow, tensors: Sequence[Tensor], cuts: Collection[Tensor] = ()) -> None:
        self.model, self._tf = model, tf
        self.cuts = dict.fromkeys(cuts)
        roots = [tensor.node for tensor in tensors if tensor not in self.cuts]
        self.nodes = dict.fromkeys(in_order(liveness.with_initializers(roots, self.producers)))
        self.copy = Copy(model, tf, list(self.nodes), self.cuts, to_run=True)
        self.defaults = [Tensor(node) for node in self.nodes if node.op == "PlaceholderWithDefault"]  # may be fed too
        self._key: int | None = None
        self._is_spent = self._has_run = False
        self._initializers = [writers[0] for node in self._state() if (writers := liveness.initializers(node))]
        self.writers = list(filter(self._writes, self.copy.nodes))
        # These make a run depend on the runs before it.
        self.unsteady = [*(node for node in self.copy.nodes if ops.is_random(node.op)), *self.writers]

    def producers(self, node: Node) -> list[Node]:
        if is_stubbed(node, self._tf) and not node.graph.has_control_flow:
            return list(node.controls)
        return [tensor.node for tensor in node.inputs if tensor not in self.cuts] + list(node.controls)

    def inputs(self) -> list[Tensor]:
        """What must be fed: the cuts, the placeholders, and those outputs of stubs that are read."""
        return [tensor for tensor in self.copy.feeds if tensor.dtype is None or tensor.dtype.kind != "handle"]

    def open(self) -> None:
        if not self._tf.is_open(self._key):
            self._key, self._is_spent, self._has_run = self._tf.open(self.copy.graph), True, False

    def run(self, feeds: Mapping[Tensor, Array], fetches: Sequence[Tensor], *, afresh: bool = True) -> list[Array]:
        """Unless `afresh` is off, state and random ops start over, so that runs can be compared."""
        return run_all(self._tf, [self.prepared(feeds, fetches, afresh=afresh)])[0]

    def prepared(self, feeds: Mapping[Tensor, Array], fetches: Sequence[Tensor], *, afresh: bool = True) -> Run:
        self.open()
        fed: list[object] = [[name, pack(feeds[t], t.dtype)] for t, name in self.copy.feeds.items() if t in feeds]
        fed += [[t.node.name, pack(feeds[t], t.dtype)] for t in self.defaults if t in feeds]
        fed += [[self.copy.name(n), self._stored(n)] for n in self.copy.weights]
        if self._is_spent and (afresh or not self._has_run):
            self._tf.call("start", self._key, CONFIG)
            self._fill()
            for node in self._initializers:
                self._tf.call("run", self._key, fed, [], [self.copy.name(node)])
        self._is_spent, self._has_run = bool(self.unsteady), True
        for tensor in fetches:
            if tensor.port >= len(tensor.node.outputs) or (tensor.dtype and tensor.dtype.kind == "handle"):
                raise RunError(f"{tensor} has no value that can be fetched")
        # TensorFlow does not give back what it was fed.
        known = {t: feeds[t] for t in fetches if t in feeds and t in self.copy.feeds}
        known |= {t: attrs.value_of(t.node, "value") for t in fetches if t.node in self.copy.weights}
        asked = [tensor for tensor in dict.fromkeys(fetches) if tensor not in known]
        return Run(fetches, known, asked, [self._key, fed, list(map(self.copy.locate, asked)), []])

    def close(self) -> None:
        self._tf.close(self._key)

    def _stored(self, constant: Node) -> int:
        return self._tf.store(constant.weights, attrs.value_of(constant, "value"), Tensor(constant).dtype)

    def _fill(self) -> None:
        fed = [
            [name, self._tf.store(value, value, dtype)]
            for node, places in self.copy.fills.items()
            for (name, dtype), value in zip(places, self.model.contents(node), strict=False)
        ]
        if fed:
            self._tf.call("run", self._key, fed, [], list(map(self.copy.filler, self.copy.fills)))

    def _state(self) -> list[Node]:
        """Variables and tables that need an initialiser, each after those that its first value is made from."""
        state = list(filter(liveness.is_unfilled, self.nodes))

        def sources(node: Node) -> list[Node]:
            return self.producers(node) + (liveness.initializers(node)[:1] if liveness.is_unfilled(node) else [])

        return list(filter(liveness.is_unfilled, walk.postorder(state, sources)))

    def _writes(self, node: Node) -> bool:
        return ops.writes_state(node.op) and node not in self._initializers
