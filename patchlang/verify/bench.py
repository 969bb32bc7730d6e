"""The graphs that a check runs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from ..graph.dtypes import DType
from ..graph.model import Model, Stored
from ..graph.node import Tensor
from ..graph.shapes import Shape
from ..graph.snapshot import Snapshot
from ..runtime.client import TensorFlow
from ..runtime.session import Session
from ..runtime.shapes import Shapes
from .feeds import InputMaker
from .lineage import Lineage


class Bench:
    def __init__(
        self,
        tf: TensorFlow,
        externs: dict[str, list[tuple[DType | None, Shape]]],
        progress: Callable[[str], None],
        stored: Stored,
        has_keys: bool = False,
    ) -> None:
        self.tf, self._externs, self.progress, self._stored = tf, externs, progress, stored
        self._has_keys = has_keys
        self._models: dict[Snapshot, Model] = {}
        self._shapes: dict[Model, Shapes] = {}
        self._sources: dict[Tensor, InputMaker] = {}
        self._sessions: dict[object, Session] = {}

    def substitute(self, snapshot: Snapshot, written: Snapshot) -> None:
        """Have checks of a snapshot run the graph that was read back from its bytes."""
        self._models[snapshot] = self.model(written)

    def model(self, snapshot: Snapshot) -> Model:
        if snapshot not in self._models:
            self._models[snapshot] = Model(snapshot, lambda: self.tf.ops, self._externs, self._stored)
        return self._models[snapshot]

    def lineage(self, before: Snapshot, after: Snapshot) -> Lineage:
        return Lineage(self.model(before), self.model(after), after.since(before), self._has_keys)

    def shapes(self, model: Model) -> Shapes:
        if model not in self._shapes:
            self._shapes[model] = Shapes(model, self.tf)
        return self._shapes[model]

    def source(self, tensor: Tensor) -> InputMaker:
        if tensor not in self._sources:
            self._sources[tensor] = InputMaker(tensor, self.shapes(tensor.node.graph.model))
        return self._sources[tensor]

    def session(self, model: Model, tensors: Sequence[Tensor], cuts: Collection[Tensor] = ()) -> Session:
        key = model, frozenset(tensors), frozenset(cuts)
        if key not in self._sessions:
            self._sessions[key] = Session(model, self.tf, tensors, cuts)
        return self._sessions[key]
