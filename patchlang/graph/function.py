"""A function's body as a graph."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from itertools import chain, count
from typing import TYPE_CHECKING

from . import ops, shapes
from .dtypes import DType
from .graph import Graph, file_order, split_port
from .node import Node, Tensor
from .schema import AttrValue, FunctionDef, NodeDef, OpDef, copied
from .shapes import Shape
from .snapshot import FunctionEdit, Record

if TYPE_CHECKING:
    from .model import Model


class Function(Graph):
    """Arguments become ARGUMENT nodes; results and control outputs are read by RESULT nodes."""

    def __init__(self, model: Model, proto: FunctionDef) -> None:
        super().__init__(model, proto.signature.name)
        self.proto = self._as_read = proto
        self._retyped: set[Node] = set()
        self._unknown_outputs: dict[Node, list[str]] = {}  # how outputs of unknown ops were spelled
        arguments = [
            NodeDef(name=arg.name, op=ops.ARGUMENT, attr={"T": AttrValue(type=arg.type)})
            for arg in proto.signature.input_arg
        ]
        self.load([Record(model.new_id(), node) for node in (*arguments, *proto.node_def)])
        self.arguments = [self.names[node.name] for node in arguments]
        for arg in proto.signature.output_arg:
            result = self.add_result(self.parse(proto.ret.get(arg.name, arg.name)))
            result.name = arg.name
            result.proto.attr["T"].type = arg.type
        self.returns = list(self.results)  # which never come or go
        self.positions = {end: index for ends in (self.arguments, self.returns) for index, end in enumerate(ends)}
        self._control_results = {key: Node(self, NodeDef(op=ops.RESULT)) for key in proto.control_ret}
        for key, result in self._control_results.items():
            control = self.named(proto.control_ret[key])
            result.controls[control] = control.followers[result] = None

    def parse(self, text: str) -> Tensor:
        """`node:output:2` names the third tensor of the output called `output`."""
        name, _, output = text.partition(":")
        node = self.named(name)
        if node.op == ops.ARGUMENT:
            return Tensor(node, split_port(text)[1])
        spellings = self._output_names(node)
        if output not in spellings and f"{output}:0" in spellings:
            output += ":0"
        if output not in spellings:
            spellings = self._unknown_outputs[node] = [*spellings, output]
        return Tensor(node, spellings.index(output))

    def spell(self, tensor: Tensor) -> str:
        node, port = tensor
        if node.op == ops.ARGUMENT:
            return super().spell(tensor)
        spellings = self._output_names(node)
        return f"{node.name}:{spellings[port] if port < len(spellings) else f'output:{port}'}".rstrip(":")

    def _output_names(self, node: Node) -> list[str]:
        if node in self._unknown_outputs:
            return self._unknown_outputs[node]
        args = definition.output_arg if (definition := node.definition) else ()
        return [f"{arg.name}:{index}" for arg in args for index in range(len(node.arg_types(arg)))]

    def output(self, position: int) -> Tensor | None:
        return self.returns[position].inputs[0] if position < len(self.returns) else None

    def declared_shape(self, argument: Node) -> Shape:
        """The shape that the function's own attrs claim for it."""
        position = self.positions[argument]
        arg_attrs = self.proto.arg_attr.get(position)
        if arg_attrs and (claim := arg_attrs.attr.get("_output_shapes")) and claim.list.shape:
            return shapes.from_proto(claim.list.shape[0])
        claims = self.proto.attr.get("_input_shapes")
        if claims and position < len(claims.list.shape):
            return shapes.from_proto(claims.list.shape[position])
        return None

    def forget_shape(self, argument: Node) -> None:
        """Stop claiming a shape for it."""
        proto, position = self._own_outline(), self.positions[argument]
        if position in proto.arg_attr and "_output_shapes" in proto.arg_attr[position].attr:
            del proto.arg_attr[position].attr["_output_shapes"]
        if (claims := proto.attr.get("_input_shapes")) and position < len(claims.list.shape):
            claims.list.shape[position].CopyFrom(shapes.to_proto(None))
        self.model.note(argument)

    def retype(self, end: Node, dtype: DType) -> None:
        """Give an argument or a result another type."""
        proto, position = self._own_outline(), self.positions[end]
        self._retyped.add(end)
        if is_argument := end.op == ops.ARGUMENT:
            self.forget_shape(end)
            proto.resource_arg_unique_id.pop(position, None)
        arg = (proto.signature.input_arg if is_argument else proto.signature.output_arg)[position]
        arg.CopyFrom(OpDef.ArgDef(name=arg.name, type=dtype.enum))
        self.set_attr(end, "T", AttrValue(type=dtype.enum))

    def control_outputs(self) -> dict[str, str]:
        """The nodes that must run although no result needs them, by the signature's names for them.

        `tf.saved_model.load` fails if one is listed twice, and TFLite's converter crashes if one is an argument.
        """
        keys: dict[str, str] = {}
        taken = set(self._control_results)
        for own, result in self._control_results.items():
            spare = (key for index in count(1) if (key := f"{own}_{index}") not in taken)
            unlisted = [node.name for node in result.controls if node.name not in keys and node.op != ops.ARGUMENT]
            keys.update(zip(unlisted, chain([own], spare), strict=False))
            taken.update(keys[name] for name in unlisted)
        return {key: name for name, key in keys.items()}

    def signature(self) -> OpDef:
        signature, controls = copied(self.proto.signature), self.control_outputs()
        signature.name = self.name
        for arg, node in zip(signature.input_arg, self.arguments, strict=True):
            arg.name = node.name
        kept = [key for key in signature.control_output if key in controls]
        signature.control_output[:] = list(dict.fromkeys([*kept, *controls]))
        signature.is_stateful |= any(self._adds_state(op, nodes) for op, nodes in self.by_op.items())
        return signature

    def edit(self, touched: Collection[Node]) -> FunctionEdit:
        """What has changed with these nodes. A reader spells its input by the op that makes it, so it changes too."""
        nodes = [node for node in touched if node.op != ops.RESULT]
        names = [*(node.record.proto.name for node in nodes if node.record), *(node.name for node in nodes)]
        readers = [reader for node in nodes for reader in node.readers()]
        names += [each.name for each in readers if each.op != ops.RESULT and each.record is not self.to_record(each)]
        holders = {name: self.names.get(name) for name in names}
        changes = {
            name: self.to_record(node) if node and node.live and node.op != ops.ARGUMENT else None
            for name, node in holders.items()
        }
        outline = self._outline() if any(map(self._is_in_signature, touched)) else None
        return FunctionEdit(outline, self._returned([*touched, *readers]), changes)

    def encode(self) -> FunctionDef:
        proto = self._outline()
        proto.node_def.extend(self.to_record(node).whole() for node in file_order(self))
        return proto

    def _adds_state(self, op: str, nodes: Iterable[Node]) -> bool:
        definition = None if self.proto.signature.is_stateful else self.model.definition(op)
        return bool(definition and definition.is_stateful and any(node.edited for node in nodes))

    def _is_in_signature(self, node: Node) -> bool:
        is_control_result = node.op == ops.RESULT and not node.inputs
        return (
            node.op == ops.ARGUMENT or is_control_result or node in self._retyped or self._adds_state(node.op, [node])
        )

    def _returned(self, nodes: Iterable[Node]) -> dict[str, str]:
        return {node.name: self.spell(node.inputs[0]) for node in nodes if node.op == ops.RESULT and node.inputs}

    def _own_outline(self) -> FunctionDef:
        """`proto`, to change. Its nodes go, so that later copies are small."""
        if self.proto is self._as_read:
            self.proto = copied(self.proto)
            del self.proto.node_def[:]
        return self.proto

    def _outline(self) -> FunctionDef:
        """All but the nodes."""
        proto = copied(self._own_outline())
        proto.signature.CopyFrom(self.signature())
        proto.ret.update(self._returned(self.returns))
        proto.control_ret.clear()
        proto.control_ret.update(self.control_outputs())
        return proto
