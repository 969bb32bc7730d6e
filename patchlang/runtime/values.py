"""Which tensors are constant, and their values as TensorFlow computes them."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from ..diagnostics import MisfitError
from ..graph import arrays, attrs, calls, ops, shapes, walk
from ..graph.analysis import Interprocedural
from ..graph.arrays import Array
from ..graph.frames import Contexts, loops
from ..graph.node import Node, Tensor
from ..wording import a
from .process import RunError
from .session import Session
from .shapes import Shapes

_PASS_THROUGH = ops.IDENTITIES | ops.SWITCHES | {"Enter", "RefEnter", "StopGradient"}
_PICKERS = frozenset({"StridedSlice", "Slice", "Gather", "GatherV2", "Unpack", "Split", "SplitV"})


@dataclass
class _Known:
    obstacle: Node | None = None  # what keeps the node from being constant
    values: dict[int, Array] = field(default_factory=dict)  # by port; some may be known despite an obstacle


class Values(Interprocedural[_Known]):
    def __init__(self, inferred: Shapes) -> None:
        super().__init__(inferred.model)
        self.shapes, self._tf = inferred, inferred.tf

    def obstacle(self, tensor: Tensor) -> Node | None:
        """The input, variable, random op or the like that a tensor depends on."""
        self.of(tensor.node)
        return self._obstacle(tensor)

    def value(self, tensor: Tensor) -> Array:
        if obstacle := self.obstacle(tensor):
            cause = "it is" if obstacle is tensor.node else f"it depends on {obstacle},"
            raise MisfitError(f"{tensor} is not constant: {cause} {a(obstacle.op)}")
        try:
            return self._value(tensor)
        except RunError as error:
            raise MisfitError(f"TensorFlow cannot compute {tensor}: {error.message}") from None

    def known(self, tensor: Tensor) -> Array | None:
        """The value, if there is one."""
        with suppress(RunError):
            return None if self.obstacle(tensor) else self._value(tensor)
        return None

    def is_computed(self, node: Node) -> bool:
        """Whether a value has been asked of this node."""
        return node in self.facts and bool(self.facts[node].values)

    # Deciding

    def compute(self, node: Node) -> _Known:
        if node.op == "Const":
            return _Known()
        if same := self._same_as(node):
            return _Known(self._obstacle(same))
        if node.op in ops.MERGES or node.op in ops.EXITS:
            return _Known(node if loops(Contexts.on(self.model).around(node)) else self._obstacle_behind(node))
        if node.op == ops.ARGUMENT or not self._is_pure(node):
            return _Known(node)
        obstacle = next(filter(None, map(self._obstacle, node.inputs)), None)
        if obstacle is None:
            return _Known(next((n for n in self.model.calls.inner_nodes([node]) if not self._is_pure(n)), None))
        return _Known(obstacle, self._from_shapes(node))

    def _obstacle(self, tensor: Tensor) -> Node | None:
        known = self.facts.get(tensor.node)
        return tensor.node if known is None else None if tensor.port in known.values else known.obstacle

    def _same_as(self, node: Node) -> Tensor | None:
        if node.op == ops.ARGUMENT:
            origins = calls.origins(Tensor(node))
            return origins[0] if len(origins) == 1 else None
        return node.inputs[0] if node.op in _PASS_THROUGH and node.inputs else None

    def _is_pure(self, node: Node) -> bool:
        definition = node.definition
        if definition is None or node.op in ops.INPUTS or node.op in ops.STATE or ops.is_random(node.op):
            return False
        if self.model.calls.callees(node):
            return True  # its functions decide
        return self._tf.is_safe(node.op) and (
            not definition.is_stateful or ops.is_scratch(node.op) or node.op == "Assert"
        )

    def _obstacle_behind(self, node: Node) -> Node | None:
        """Which way control flows depends on more than data inputs, so look at everything."""
        behind = walk.reach(
            [node], lambda n: [*n.producers(), *(i for f in self.model.calls.callees(n) for i in f.nodes())]
        )
        # An obstacle that is already known further up saves walking there.
        found = (self.facts[n].obstacle or n if n in self.facts else n for n in behind)
        return next((n for n in found if not self._is_pure(n) and n.op != ops.ARGUMENT), None)

    def _from_shapes(self, node: Node) -> dict[int, Array]:
        """The outputs that static shapes decide, although the data is not constant."""
        if node.op in ops.MEASURES:
            found = {port: self._measure(Tensor(node, port)) for port in range(len(node.inputs))}
        elif node.op in ops.SHAPE_READERS:
            shape, dtype = self.shapes.shape(node.inputs[0]), node.outputs[0].dtype
            if not shapes.is_known(shape) or not dtype or dtype.kind not in ("float", "int"):
                return {}
            return {0: np.broadcast_to(np.array(node.op == "OnesLike", arrays.numpy_type(dtype)), shape)}
        elif node.op in _PICKERS and node.inputs:
            data = 1 if node.op == "Split" else 0
            source = node.inputs[data].behind_identities()
            others = [tensor for position, tensor in enumerate(node.inputs) if position != data]
            dims = self._measure(source) if source.node.op in ("Shape", "ShapeN") else None
            if dims is None or any(map(self._obstacle, others)):
                return {}
            values = [self._value(tensor) for tensor in others]
            try:
                found = dict(enumerate(self._tf.execute(node, [*values[:data], dims, *values[data:]])))
            except RunError:
                return {}
        else:
            return {}
        return {port: value for port, value in found.items() if value is not None and (value >= 0).all()}

    def _measure(self, tensor: Tensor) -> Array | None:
        """What `Shape`, `Size` or `Rank` gives, with -1 for what is unknown."""
        shape = self.shapes.shape(tensor.node.inputs[tensor.port])
        if shape is None or tensor.dtype is None:
            return None
        size = math.prod(shape) if shapes.is_known(shape) else -1
        return np.array({"Size": size, "Rank": len(shape)}.get(tensor.node.op, shape)).astype(
            arrays.numpy_type(tensor.dtype)
        )

    # Computing

    def _value(self, tensor: Tensor) -> Array:
        for node, port in walk.postorder([tensor], self._unknown_operands):
            values = self.facts[node].values
            if port in values:
                continue
            if node.op == "Const":
                values[port] = self._constant(node)
            elif same := self._same_as(node):
                values[port] = self.facts[same.node].values[same.port]
            elif self._needs_session(node):
                values[port] = self._run(Tensor(node, port))
            else:
                operands = [self.facts[source.node].values[source.port] for source in node.inputs]
                values.update(enumerate(self._tf.execute(node, operands)))
        return self.facts[tensor.node].values[tensor.port]

    def _unknown_operands(self, tensor: Tensor) -> list[Tensor]:
        node = tensor.node
        if tensor.port >= len(node.outputs):
            raise RunError(f"{node} has no output {tensor.port}")
        if tensor.port in self.facts[node].values:
            return []
        if same := self._same_as(node):
            return [same]
        return [] if self._needs_session(node) else node.inputs

    def _needs_session(self, node: Node) -> bool:
        has_handles = any(t.dtype is None or t.dtype.kind == "handle" for t in (*node.inputs, *node.outputs))
        return has_handles or node.op in ops.CONTROL_FLOW or bool(self.model.calls.callees(node))

    def _run(self, tensor: Tensor) -> Array:
        def is_cut(source: Tensor) -> bool:
            known = self.facts.get(source.node)
            return (
                known is not None
                and (source.node.op == ops.ARGUMENT or known.obstacle is not None)
                and not self._obstacle(source)
            )

        behind = walk.reach([tensor.node], lambda n: [t.node for t in n.inputs if not is_cut(t)])
        cuts = {source: self._value(source) for node in behind for source in node.inputs if is_cut(source)}
        session = Session(self.model, self._tf, [tensor], cuts)
        try:
            return session.run(cuts, [tensor])[0]
        finally:
            session.close()

    @staticmethod
    def _constant(node: Node) -> Array:
        value = attrs.value_of(node, "value")
        if not isinstance(value, np.ndarray):
            raise RunError(f"{node} has no value")
        return value
