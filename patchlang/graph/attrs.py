"""Between attrs and plain values: numbers, text, dtypes, lists and arrays."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from . import arrays, dtypes, shapes
from .arrays import Array
from .dtypes import DType
from .node import Node, Tensor
from .schema import AttrValue, NodeDef, OpDef
from .snapshot import WEIGHTS_BYTES

FIELDS = {
    "string": "s",
    "int": "i",
    "float": "f",
    "bool": "b",
    "type": "type",
    "shape": "shape",
    "tensor": "tensor",
    "func": "func",
}


def decode(attr: AttrValue) -> Any:
    """The attr's value. One that has no plain form stays an AttrValue."""
    field = attr.WhichOneof("value")
    if field == "list":
        return [_item(f.name, item) for f, items in attr.list.ListFields() for item in items]
    if field in (None, "placeholder") or (field == "shape" and attr.shape.unknown_rank):
        return attr
    return _item(str(field), getattr(attr, str(field)))


def _item(field: str, item: Any) -> Any:
    match field:
        case "s":
            return item.decode(errors="surrogateescape")
        case "f":
            return np.float32(item)  # so that comparisons happen at the attr's precision
        case "type":
            return dtypes.from_enum(item) or AttrValue(type=item)
        case "shape":
            shape = shapes.from_proto(item)
            return AttrValue(shape=item) if shape is None else list(shape)
        case "tensor":
            return arrays.from_proto(item)
        case "func":
            return item.name
    return item


def value_of(node: Node, key: str) -> Any:
    """The value of a node's attr, or of its default. None if there is neither."""
    attr = node.attr(key)
    if attr is None:
        return None
    return arrays.from_proto(attr.tensor, node.weights) if attr.HasField("tensor") else decode(attr)


def whole_input(node: Node, position: int) -> Array | None:
    """The value of an input that is a `Const` of whole numbers, such as a shape or an axis."""
    source = node.inputs[position].behind_identities() if position < len(node.inputs) else None
    if source is None or source.node.op != "Const" or source.dtype not in (dtypes.INT32, dtypes.INT64):
        return None
    value: Array = value_of(source.node, "value")
    return value


def scalar(tensor: Tensor, depth: int = 4) -> float | None:
    """The one number that a tensor usually is, as far as that shows without TensorFlow."""
    node = tensor.behind_identities().node
    if node.op == "Const":
        value = value_of(node, "value")
        return value.item() if getattr(value, "size", 0) == 1 and value.dtype.kind in "biuf" else None
    if node.op not in ("Sub", "Cast", "PlaceholderWithDefault", "Enter") or not depth:
        return None
    operands = [scalar(source, depth - 1) for source in node.inputs]
    known = [operand for operand in operands if operand is not None]
    return known[0] - sum(known[1:]) if known and len(known) == len(operands) else None


def is_default(attr: AttrValue, spec: OpDef.AttrDef | None) -> bool:
    if spec is None or not spec.HasField("default_value"):
        return False
    # An empty list may be written with or without its wrapper.
    return spec.default_value == (attr if attr.ByteSize() else AttrValue(list=AttrValue.ListValue()))


def inferred_attrs(definition: OpDef) -> set[str]:
    """The type and length attrs that follow from an op's inputs."""
    names = {name for arg in definition.input_arg for name in (arg.type_attr, arg.number_attr, arg.type_list_attr)}
    return names - {""}


def constant(array: Array, dtype: DType) -> tuple[NodeDef, memoryview | None]:
    """A Const's message, and its weights if they are large enough to stay outside it."""
    is_large = array.nbytes >= WEIGHTS_BYTES and dtype is not dtypes.STRING
    proto = NodeDef(op="Const")
    proto.attr["dtype"].type = dtype.enum
    proto.attr["value"].tensor.CopyFrom(arrays.to_proto(array, dtype, content=not is_large))
    return proto, arrays.raw_bytes(array) if is_large else None


def is_abridged(node: Node) -> bool:
    """Whether a constant lists fewer values than it has, and leaves the last to be repeated."""
    proto = node.proto.attr["value"].tensor if node.op == "Const" and "value" in node.proto.attr else None
    dtype = dtypes.from_enum(proto.dtype) if proto and node.weights is None and not proto.tensor_content else None
    if not proto or not dtype or not dtype.field:
        return False
    return len(getattr(proto, dtype.field)) < math.prod(dim.size for dim in proto.tensor_shape.dim)


def shape_claims(node: Node, key: str = "_output_shapes") -> list[shapes.Shape]:
    """The shapes that an attr claims for the node's outputs."""
    attr = node.proto.attr.get(key)
    return [shapes.from_proto(shape) for shape in attr.list.shape] if attr else []


def same_settings(first: Node, second: Node) -> bool:
    """Whether two nodes have the same op and attrs, and so compute the same from the same inputs."""
    if first.op != second.op:
        return False
    if first.proto is second.proto and first.weights is second.weights:
        return True
    if first.op == "Const":
        values = value_of(first, "value"), value_of(second, "value")
        both = all(isinstance(value, np.ndarray) for value in values)
        return both and first.attr("dtype") == second.attr("dtype") and arrays.same(*values)
    keys = {key for node in (first, second) for key in node.proto.attr if not key.startswith("_")}
    return all(first.attr(key) == second.attr(key) for key in keys)
