"""A function's body as a graph."""

from __future__ import annotations

from collections.abc import Iterable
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
        self.proto = proto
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

    def declared_shape(self, position: int) -> Shape:
        """The shape that the function's own attrs claim for an argument."""
        arg_attrs = self.proto.arg_attr.get(position)
        if arg_attrs and (claim := arg_attrs.attr.get("_output_shapes")) and claim.list.shape:
            return shapes.from_proto(claim.list.shape[0])
        claims = self.proto.attr.get("_input_shapes")
        if claims and position < len(claims.list.shape):
            return shapes.from_proto(claims.list.shape[position])
        return None

    def forget_shape(self, position: int) -> None:
        """Stop claiming a shape for an argument."""
        self.proto = proto = copied(self.proto)
        if position in proto.arg_attr and "_output_shapes" in proto.arg_attr[position].attr:
            del proto.arg_attr[position].attr["_output_shapes"]
        if (claims := proto.attr.get("_input_shapes")) and position < len(claims.list.shape):
            claims.list.shape[position].CopyFrom(shapes.to_proto(None))
        self.model.note(self.arguments[position])

    def retype(self, end: Node, dtype: DType) -> None:
        """Give an argument or a result another type."""
        is_argument = end.op == ops.ARGUMENT
        position = (self.arguments if is_argument else list(self.results)).index(end)
        if is_argument:
            self.forget_shape(position)
            self.proto.resource_arg_unique_id.pop(position, None)
        else:
            self.proto = copied(self.proto)
        arg = (self.proto.signature.input_arg if is_argument else self.proto.signature.output_arg)[position]
        arg.CopyFrom(OpDef.ArgDef(name=arg.name, type=dtype.enum))
        self.set_attr(end, "T", AttrValue(type=dtype.enum))

    def control_outputs(self) -> dict[str, str]:
        """The nodes that must run although no result needs them, by the signature's names for them."""
        return {
            f"{key}_{index}" if index else key: control.name
            for key, result in self._control_results.items()
            for index, control in enumerate(result.controls)
        }

    def signature(self) -> OpDef:
        signature, controls = copied(self.proto.signature), self.control_outputs()
        signature.name = self.name
        for arg, node in zip(signature.input_arg, self.arguments, strict=True):
            arg.name = node.name
        kept = [key for key in signature.control_output if key in controls]
        signature.control_output[:] = list(dict.fromkeys([*kept, *controls]))
        signature.is_stateful = signature.is_stateful or any(
            (definition := self.model.definition(op)) and definition.is_stateful and any(node.edited for node in nodes)
            for op, nodes in self.by_op.items()
        )
        return signature

    def edit(self, nodes: Iterable[Node]) -> FunctionEdit:
        """What has changed with these nodes. A reader spells its input by the op that makes it, so it changes too."""
        nodes = [node for node in nodes if node.op != ops.RESULT]
        names = [*(node.record.proto.name for node in nodes if node.record), *(node.name for node in nodes)]
        readers = [reader for node in nodes for reader in node.readers() if reader.op != ops.RESULT]
        names += [reader.name for reader in readers if reader.record is not self.to_record(reader)]
        holders = {name: self.names.get(name) for name in names}
        changes = {
            name: self.to_record(node) if node and node.live and node.op != ops.ARGUMENT else None
            for name, node in holders.items()
        }
        return FunctionEdit(self._outline(), changes)

    def encode(self) -> FunctionDef:
        proto = self._outline()
        proto.node_def.extend(self.to_record(node).whole() for node in file_order(self))
        return proto

    def _outline(self) -> FunctionDef:
        """All but the nodes. The first call drops those from `proto`, so that later ones need not copy them."""
        if self.proto.node_def:
            self.proto = copied(self.proto)
            del self.proto.node_def[:]
        proto = copied(self.proto)
        proto.signature.CopyFrom(self.signature())
        proto.ret.update({result.name: self.spell(result.inputs[0]) for result in self.results})
        proto.control_ret.clear()
        proto.control_ret.update(self.control_outputs())
        return proto
