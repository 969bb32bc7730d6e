"""`fold constants`: a `Const` in place of each tensor that needs no input, or only its known shape.

What would make the file much larger stays unfolded, and so do weights that are stored small on purpose.
"""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from ..edit import drafts
from ..edit.editor import Editor
from ..edit.placing import Site, place
from ..graph import arrays, dtypes, liveness, ops, shapes, walk
from ..graph.graph import Graph
from ..graph.node import Node, Tensor
from ..runtime.values import Values

MAX_GROWTH = 2**20  # bytes that one folded op may add to the file

_CARRIES = ops.CONTROL_FLOW - ops.MERGES - ops.EXITS | {ops.ARGUMENT}  # they only bring a constant to its readers
_NARROW = ("float16", "bfloat16", "int8", "uint8", "int16", "uint16")
_SIMULATES = re.compile(r"FakeQuant\w+|QuantizeAndDequantize\w*")  # converters read the ranges from these


class _Constant(NamedTuple):
    stored: int  # bytes of the file that folding it would free
    is_unpacked: bool  # made from weights that are stored small
    is_worthwhile: bool
    waits: tuple[Node, ...]  # the control inputs before it that must still run


def fold_constants(editor: Editor, values: Values) -> None:
    for _ in editor.rounds():  # a folded shape can make others known
        for graph in editor.model.graphs():
            _Folding(values, graph).apply(editor)


class _Folding:
    def __init__(self, values: Values, graph: Graph) -> None:
        self._values = values
        self._constants: dict[Tensor, _Constant] = {}
        nodes = [node for node in walk.postorder(graph.nodes(), walk.earlier) if node.live]
        values.shapes.prefetch(graph.with_op(ops.SHAPE_READERS))
        values.prepare(nodes)
        tensors = [t for node in nodes for t in node.outputs if not values.obstacle(t) and t.dtype and t.uses]
        values.shapes.prefetch([t.node for t in tensors if t.node.op != "Const" and not t.node.is_plain_identity])
        for tensor in tensors:
            if constant := self._describe(tensor):
                self._constants[tensor] = constant

    def apply(self, editor: Editor) -> None:
        plans = self._plan()
        results = {t: self._result(t) for tensors in plans.values() for t in tensors}  # before edits make values stale
        for node, tensors in plans.items():
            if all(tensor in tensors for tensor in node.outputs if tensor.uses):
                waits = [control for control in self._constants[tensors[0]].waits if not control.removed]
                editor.replace(node, {t.port: node.graph.follow(results[t]) for t in tensors}, controls=waits)
            else:
                for tensor in tensors:
                    editor.redirect(tensor, place(results[tensor], Site.at(tensor)), outputs=True)

    def _describe(self, tensor: Tensor) -> _Constant | None:
        """None if it is not even to be computed."""
        node = tensor.node
        is_whole = node.op in ops.MERGES or node.op in ops.EXITS or ops.is_scratch(node.op)  # run with all before it
        sources = [] if is_whole else node.inputs[:1] if node.op in _CARRIES else node.inputs
        sources = [source for source in dict.fromkeys(sources) if not self._values.obstacle(source)]
        if not all(source in self._constants for source in sources) or _SIMULATES.fullmatch(node.op):
            return None
        if (is_whole or node.op in _CARRIES) and _is_flow(tensor):
            return None
        operands = [self._constants[source] for source in sources]
        is_unpacked = _unpacks(node) or any(operand.is_unpacked for operand in operands)
        waits = (*filter(liveness.must_run, node.controls), *(wait for operand in operands for wait in operand.waits))
        if node.op == "Const" or node.op in _CARRIES:
            stored = len(node.weights or b"") or node.proto.ByteSize()
            return _Constant(stored if node.op == "Const" else 0, is_unpacked, False, ())
        stored = sum(self._constants[source].stored for source in sources if not self._is_shared(source))
        if node.op in ops.IDENTITIES:  # its readers can share its source, so nothing is copied
            is_direct = tensor.behind_identities().node.op == "Const" or operands[0].is_worthwhile
            return _Constant(stored, is_unpacked, is_direct, tuple(dict.fromkeys(waits)))
        size = self._size(tensor, most=4 * stored + MAX_GROWTH)
        is_small = size <= 8 or not (is_unpacked and tensor.dtype in (dtypes.FLOAT32, dtypes.BY_NAME["float64"]))
        constant = _Constant(stored, is_unpacked, is_small and size <= stored + MAX_GROWTH, tuple(dict.fromkeys(waits)))
        return constant if size < math.inf else None

    def _is_shared(self, tensor: Tensor) -> bool:
        """Whether it stays in the file for another reader."""
        readers = tensor.node.uses
        return len(readers) > 8 or any(r.op == ops.RESULT or self._values.obstacle(Tensor(r)) for r, _ in readers)

    def _size(self, tensor: Tensor, most: int) -> float:
        """Infinite if there is no value, or too large a one."""
        shape, dtype = self._values.shapes.shape(tensor), tensor.dtype
        if dtype is None or dtype.kind == "handle":
            return math.inf
        if shapes.is_known(shape) and math.prod(shape) * arrays.numpy_type(dtype).itemsize > most:
            return math.inf
        value = self._values.known(tensor)
        return math.inf if value is None or value.nbytes > most else value.nbytes

    def _plan(self) -> dict[Node, list[Tensor]]:
        """The last worthwhile tensors before a reader that stays."""
        going: set[Tensor] = set()  # folded, or read only by what goes
        chosen = []
        for tensor, constant in reversed(self._constants.items()):
            readers = [use.reader for use in tensor.uses]
            is_read = any(r.op in ops.IDENTITIES or r.op in _CARRIES or not _goes(r, going) for r in readers)
            if constant.is_worthwhile and is_read:
                chosen.append(tensor)
            if constant.is_worthwhile or not is_read:
                going.add(tensor)
        plans: dict[Node, list[Tensor]] = {}
        for tensor in reversed(chosen):
            plans.setdefault(tensor.node, []).append(tensor)
        return plans

    def _result(self, tensor: Tensor) -> Tensor:
        node = tensor.node
        if node.op in ops.IDENTITIES:
            return node.inputs[0]
        constant = drafts.constant(node.graph, self._values.value(tensor), tensor.dtype)
        # A bare Const would not be taken for an output when the file is read again.
        is_output = len(node.outputs) == 1 and any(use.is_output for use in tensor.uses)
        return drafts.identity([constant]) if is_output else constant


def _goes(node: Node, going: set[Tensor]) -> bool:
    return bool(node.uses) and all(
        Tensor(node, reader.inputs[position].port) in going for reader, position in node.uses
    )


def _unpacks(node: Node) -> bool:
    source = node.inputs[0].dtype if node.op == "Cast" else None
    return node.op == "Dequantize" or (source is not None and source.storage in _NARROW)


def _is_flow(tensor: Tensor) -> bool:
    """A tensor array's `flow` is always 0, but it is what puts a read after the writes."""

    def passed_on(source: Tensor) -> list[Tensor]:
        readers = [use.reader for use in source.uses]
        return [t for r in readers if r.op in ops.CONTROL_FLOW or r.op in ops.IDENTITIES for t in r.outputs]

    uses = (use for source in walk.reach([tensor], passed_on) for use in source.uses)
    return any(ops.is_scratch(reader.op) and reader.input_name(position) == "flow_in" for reader, position in uses)
