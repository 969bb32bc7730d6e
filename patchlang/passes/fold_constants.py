"""`fold constants`: a `Const` in place of each tensor that needs no input, or only its known shape.

Three things stay unfolded, with all that is computed from them: a result much larger than what it is
made from, weights that are stored small on purpose, and an op that TensorFlow cannot compute.
"""

from __future__ import annotations

import math
import re

from ..edit import drafts
from ..edit.editor import Editor
from ..edit.placing import Site, place
from ..graph import arrays, liveness, ops, shapes, walk
from ..graph.graph import Graph
from ..graph.node import Node, Tensor
from ..runtime.values import Values

MAX_GROWTH = 2**20  # bytes that one folded op may add to the file

_UNPACKS = re.compile(r"Dequantize|FakeQuant\w+|QuantizeAndDequantize\w*")
_CARRIES = ops.CONTROL_FLOW - ops.MERGES - ops.EXITS | {ops.ARGUMENT}  # they only bring a constant to its readers


def fold_constants(editor: Editor, values: Values) -> None:
    for _ in editor.rounds():  # a folded shape can make others known
        for graph in editor.model.graphs():
            _Folding(editor, values, graph).apply()


class _Folding:
    def __init__(self, editor: Editor, values: Values, graph: Graph) -> None:
        self._editor, self._values = editor, values
        self._nodes = [node for node in walk.postorder(graph.nodes(), walk.earlier) if node.live]
        self._bytes: dict[Tensor, int] = {}  # of the tensors that can be folded
        self._waits: dict[Node, dict[Node, None]] = {}  # the control inputs that a folded node must hand on
        values.prepare(self._nodes)
        constant = [(node, tensors) for node in self._nodes if (tensors := self._constant_outputs(node))]
        values.shapes.prefetch([node for node, _ in constant if node.op != "Const" and not node.is_plain_identity])
        for node, tensors in constant:
            self._consider(node, tensors)

    def apply(self) -> None:
        plans = [(node, self._wanted(node)) for node in self._nodes if node.op != "Const" and node.op not in _CARRIES]
        results = {t: self._result(t) for _, tensors in plans for t in tensors}  # before an edit makes values stale
        for node, tensors in plans:
            folded = {t.port: node.graph.follow(results[t]) for t in tensors}
            if folded and all(t in tensors for t in node.outputs if t.uses):
                self._editor.replace(node, folded, controls=[n for n in self._waits[node] if not n.removed])
            else:
                for tensor in tensors:
                    self._editor.redirect(tensor, place(results[tensor], Site.at(tensor)), outputs=True)

    def _constant_outputs(self, node: Node) -> list[Tensor]:
        tensors = [tensor for tensor in node.outputs if tensor.uses and not self._values.obstacle(tensor)]
        return [tensor for tensor in tensors if tensor.dtype]

    def _consider(self, node: Node, tensors: list[Tensor]) -> None:
        is_whole = node.op in ops.MERGES or node.op in ops.EXITS  # TensorFlow runs all that is before these
        operands = [] if is_whole else [t for t in node.inputs if not self._values.obstacle(t)]
        if not all(operand in self._bytes for operand in operands[: 1 if node.op in _CARRIES else None]):
            return
        self._waits[node] = {c: None for c in node.controls if liveness.must_run(c)}
        for operand in operands:
            self._waits[node] |= self._waits.get(operand.node, {}) if operand.node.op not in _CARRIES else {}
        if node.op == "Const" or node.op in _CARRIES or node.op in ops.IDENTITIES:
            size = self._bytes[operands[0]] if operands else _stored_bytes(node)
            self._bytes |= dict.fromkeys(tensors, size)
            return
        # An operand that others read too stays in the file.
        freed = sum(self._bytes[t] for t in set(operands) if len(t.node.uses) < 9 and self._is_freed(t))
        sizes = [self._size(tensor, freed + MAX_GROWTH) for tensor in tensors]
        if sum(sizes) <= freed + MAX_GROWTH and not (self._unpacks(node) and sum(sizes) > 8):
            self._bytes |= zip(tensors, map(int, sizes), strict=True)

    def _is_freed(self, tensor: Tensor) -> bool:
        readers = [reader for source in tensor.identity_chain() for reader in source.node.readers()]
        is_own = tensor.behind_identities().node.op not in _CARRIES
        return is_own and all(r.op != ops.RESULT and not self._values.obstacle(Tensor(r)) for r in readers)

    def _size(self, tensor: Tensor, most: int) -> float:
        """Infinite if there is no value. One that is sure to be too large is not computed."""
        shape, dtype = self._values.shapes.shape(tensor), tensor.dtype
        if dtype is None or dtype.kind == "handle":
            return math.inf
        if shapes.is_known(shape) and (size := math.prod(shape) * arrays.numpy_type(dtype).itemsize) > most:
            return size
        value = self._values.known(tensor)
        return math.inf if value is None else value.nbytes

    @staticmethod
    def _unpacks(node: Node) -> bool:
        if node.op != "Cast":
            return _UNPACKS.fullmatch(node.op) is not None
        source, result = node.inputs[0].dtype, node.outputs[0].dtype
        is_narrow = source is not None and source.storage in ("float16", "bfloat16", "int8", "uint8", "int16", "uint16")
        return is_narrow and result is not None and result.name in ("float32", "float64")

    def _wanted(self, node: Node) -> list[Tensor]:
        """The outputs that can be folded, and that something reads which will not be folded itself."""

        def will_go(reader: Node) -> bool:
            is_folded = reader.uses and all(t in self._bytes for t in reader.outputs if t.uses)
            return bool(is_folded) and reader.op not in _CARRIES and reader.op not in ops.IDENTITIES

        tensors = [tensor for tensor in node.outputs if tensor in self._bytes] if node in self._waits else []
        return tensors if any(not will_go(use.reader) for tensor in tensors for use in tensor.uses) else []

    def _result(self, tensor: Tensor) -> Tensor:
        node = tensor.node
        if node.op in ops.IDENTITIES:  # its readers share the constant, which is not copied
            return node.inputs[0]
        return drafts.constant(node.graph, self._values.value(tensor), tensor.dtype)


def _stored_bytes(node: Node) -> int:
    return len(node.weights) if node.weights is not None else node.proto.ByteSize() if node.op == "Const" else 0
