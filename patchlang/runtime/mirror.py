"""A graph in the worker that grows a node at a time, so that TensorFlow infers just the shapes that are asked for."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import count, zip_longest
from typing import Any

from ..graph import attrs, calls, dtypes, ops, shapes
from ..graph.analysis import Interprocedural
from ..graph.model import Model
from ..graph.node import Node, Tensor
from ..graph.schema import GraphDef
from ..graph.shapes import Shape
from .client import TensorFlow, grouped, pack_attrs
from .copy import FENCE
from .partial import partial_shape
from .process import RunError

_keys = count()


@dataclass(eq=False)
class Mirrored:
    node: Node
    ports: int
    unsettled: bool
    sources: list[Mirrored]
    key: int = field(default_factory=lambda: next(_keys))
    shapes: list[Shape] | None = None  # until the worker has answered
    narrowed: bool = False  # by an input upstream: the claims hold, but the shapes may no longer fit
    fault: tuple[Node, str] | None = None  # a node, here or upstream, whose inputs do not fit it


class Mirror(Interprocedural[Mirrored]):
    def __init__(self, model: Model, tf: TensorFlow) -> None:
        super().__init__(model)
        self.tf = tf
        self._key: int | None = None
        self._outcomes: dict[Hashable, Mirrored] = {}  # of calls that share a function, by what they are given
        self._opaque: set[Tensor] = set()  # of which a function is told the shape alone
        self._queue: list[tuple[Mirrored, list[Any]]] = []

    def close(self) -> None:
        self.tf.close(self._key)

    def _open(self) -> None:
        if not self.tf.is_open(self._key):
            self._key = self.tf.open(GraphDef(versions=self.model.header.versions))
            self.facts.clear()
            self._queue.clear()
            self._outcomes.clear()

    def _add(self, fact: Mirrored, claims: list[Shape]) -> None:
        op, settings, inputs, known = self._recipe(fact.node)
        self._request(fact, op, settings, inputs, [shapes.merged(*pair) for pair in zip_longest(known, claims)])

    def _request(
        self, fact: Mirrored, op: str | None, settings: list[Any], inputs: list[Any], known: list[Shape]
    ) -> None:
        types = [(tensor.dtype or dtypes.FLOAT32).enum for tensor in fact.node.outputs]
        self._queue.append((fact, [fact.key, op, settings, inputs, types, known]))

    def _recipe(self, node: Node) -> tuple[str | None, list[Any], list[Any], list[Shape]]:
        """The op, attrs and inputs that mirror a node, and shapes known beforehand. No op means a stand-in."""
        if node.op in ops.PLACEHOLDERS:
            return None, [], [], [self.model.declared_shape(node)]
        if node.weights is not None:
            return None, [], [], [shapes.from_proto(node.proto.attr["value"].tensor.tensor_shape)]
        if node.op in self.model.externs:
            return None, [], [], [shape for _, shape in self.model.externs[node.op]]
        if node.op == ops.ARGUMENT or self.model.calls.callees(node):
            origins = [calls.origins(tensor) for tensor in node.outputs]
            only = [tensors[0] for tensors in origins if len(tensors) == 1 and tensors[0] not in self._opaque]
            if origins and len(only) == len(origins) and (links := self._links(only)):
                # Identity passes on more than a shape: constant values, and what is inside a handle.
                return (
                    ("Identity", [], [(False, links)], [])
                    if len(links) == 1
                    else ("IdentityN", [], [(True, links)], [])
                )
            return (None, [], [], [reduce(shapes.common, map(self._known, ts)) if ts else None for ts in origins])
        links = self._links(node.inputs)
        if links is None or not self.tf.is_safe(node.op) or self.model.calls.may_call(node.op):
            return None, [], [], []
        if node.op in ops.MEASURES:
            links = list(map(self._fenced, node.inputs, links))
        try:
            is_computed = node.op == "Reshape" and attrs.whole_input(node, 1) is None
            known = [partial_shape(node.inputs[-1], self._known)] if is_computed and node.inputs else []
            return node.op, pack_attrs(node), grouped(node, links), known
        except RunError:
            return None, [], [], []

    def _fenced(self, tensor: Tensor, link: Any) -> Any:
        fence = Mirrored(tensor.node, 1, False, [])
        types = [(tensor.dtype or dtypes.FLOAT32).enum]
        self._queue.append((fence, [fence.key, FENCE, [], [(False, [link])], types, []]))
        return fence.key, 0

    def _links(self, tensors: Sequence[Tensor]) -> list[Any] | None:
        """None if one of the tensors is not in the mirror, as round a loop."""
        facts = [self.facts.get(t.node) if t.node.op not in ops.BACK_EDGES else None for t in tensors]
        links = [(fact.key, t.port) for fact, t in zip(facts, tensors, strict=True) if fact and t.port < fact.ports]
        return links if len(links) == len(tensors) else None

    def _known(self, tensor: Tensor) -> Shape:
        return self._shape(self.facts[tensor.node], tensor.port) if tensor.node in self.facts else None

    def _shape(self, fact: Mirrored, port: int) -> Shape:
        if fact.shapes is None:
            self._flush()
        return fact.shapes[port] if fact.shapes and port < len(fact.shapes) else None

    def _flush(self) -> None:
        queue = self._queue[:]
        self._queue.clear()  # in place, since copies of this mirror share it
        answers = self.tf.call("infer", self._key, [request for _, request in queue]) if queue else []
        for (fact, _), (found, error) in zip(queue, answers, strict=True):
            fact.shapes = [None if shape is None else tuple(shape) for shape in found]
            fact.fault = next((source.fault for source in fact.sources if source.fault), None)
            if error and (fact.unsettled or fact.narrowed) and not fact.fault:
                fact.fault = fact.node, RunError(error).message
            fact.sources = []
