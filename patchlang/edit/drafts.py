"""Builds nodes that are not yet in the graph, checked against their op's definition."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from ..diagnostics import MisfitError
from ..graph import arrays, attrs, dtypes
from ..graph.dtypes import DType
from ..graph.graph import Graph
from ..graph.node import Node, Tensor, is_list
from ..graph.schema import AttrValue, NodeDef, OpDef, copied
from ..wording import counted, did_you_mean, listing
from . import signatures
from .literals import to_array, to_attr


def constant(graph: Graph, value: Any, dtype: DType | None = None, role: str = "") -> Tensor:
    """`role` is the last part of the name that it would like."""
    array = to_array(value, dtype)
    proto, weights = attrs.constant(array, dtype or arrays.dtype_of(array))
    node = Node(graph, proto, (), weights)
    node.name = role
    return Tensor(node)


def operand(graph: Graph, value: Any, dtype: DType | None = None, role: str = "") -> Tensor:
    """A value as a tensor. As in TensorFlow, a list that holds tensors is stacked."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, list) and tensors_in(value):
        return build(graph, "Pack", [value])
    return constant(graph, value, dtype, role)


def identity(tensors: Sequence[Tensor]) -> Tensor:
    graph = tensors[0].node.graph
    return build(graph, "Identity", tensors) if len(tensors) == 1 else build(graph, "IdentityN", [list(tensors)])


def clone(node: Node, inputs: Sequence[Tensor] | None = None) -> Node:
    return Node(node.graph, _nameless(node.proto), node.inputs if inputs is None else inputs, node.weights)


def build(
    graph: Graph, op: str, positional: Sequence[Any], keywords: Mapping[str, Any] = {}, like: Node | None = None
) -> Tensor:
    """`keywords` name inputs or attrs. An input that is not a tensor becomes a constant."""
    # A rule builds the same node for each match, on other tensors. So it is worked out and checked once.
    given, blueprints = tensors_in(list(positional)), graph.model.blueprints
    key = None if like or tensors_in(list(keywords.values())) else _key([op, *keywords.items(), list(positional)])
    if key in blueprints:
        blueprint, constants = blueprints[key]
        others = iter(given)
        return Tensor(_copy(blueprint, graph, [Tensor(_copy(c, graph)) if c else next(others) for c in constants]))
    node = _build(graph, op, positional, keywords, like).node
    constants = [None if tensor in given else tensor.node for tensor in node.inputs]
    if key and not any(constant and constant.inputs for constant in constants):
        blueprints[key] = _copy(node, graph), [constant and _copy(constant, graph) for constant in constants]
    return Tensor(node)


def _key(value: Any) -> Hashable:
    """All that decides what is built from a value. None if that is too much to keep."""
    if isinstance(value, Tensor):
        return value.dtype and (Tensor, value.dtype)
    if isinstance(value, list | tuple):
        keys = tuple(map(_key, value)) if len(value) < 20 else (None,)
        return None if None in keys else keys
    return (type(value).__name__, repr(value)) if isinstance(value, int | float | str | np.generic | DType) else None


def _copy(node: Node, graph: Graph, inputs: Sequence[Tensor] = ()) -> Node:
    copy = Node(graph, copied(node.proto), inputs, node.weights)
    copy.name, copy.types = node.name, node.output_types() if node.definition else None
    return copy


def _build(graph: Graph, op: str, positional: Sequence[Any], keywords: Mapping[str, Any], like: Node | None) -> Tensor:
    model = graph.model
    node = Node(graph, NodeDef(op=op, device=like.proto.device if like else ""))
    definition = signatures.require_op(model, op)
    if like:
        for key in signatures.carried_attrs(like, op, overridden=keywords):
            node.proto.attr[key].CopyFrom(like.proto.attr[key])
    if op == "Const":
        return _const(node, positional, keywords, like)
    if definition is None:  # declared by `extern op`
        inputs = [
            item
            for value in positional
            for item in (value if tensors_in(value) and isinstance(value, list) else [value])
        ]
        node.inputs = [operand(graph, value) for value in inputs]
        settings = keywords
    else:
        given = _arguments(definition, positional, keywords)
        settings = {key: value for key, value in keywords.items() if key not in given}
    for key, value in settings.items():
        node.proto.attr[key].CopyFrom(to_attr(value, key, signatures.require_attr(model, op, key)))
    if definition:
        _connect(node, definition, given, settings, like)
        signatures.require_attrs(node)
    return Tensor(node)


def signature_text(definition: OpDef) -> str:
    inputs = [f"[{arg.name}]" if is_list(arg) else arg.name for arg in definition.input_arg]
    return f"{definition.name}({', '.join(inputs)})"


def _const(node: Node, positional: Sequence[Any], keywords: Mapping[str, Any], like: Node | None) -> Tensor:
    for key in keywords:
        signatures.require_attr(node.graph.model, "Const", key)
    values = [*positional, *([keywords["value"]] if "value" in keywords else [])]
    values = values or ([attrs.value_of(like, "value")] if like and like.op == "Const" else [])
    if len(values) != 1:
        raise MisfitError("Const takes one value: Const(value=[1, 2], dtype=int32)")
    value = attrs.decode(values[0]) if isinstance(values[0], AttrValue) else values[0]
    dtype = keywords.get("dtype", attrs.value_of(node, "dtype"))
    if dtype is not None:
        dtype = attrs.decode(to_attr(dtype, "dtype", signatures.require_attr(node.graph.model, "Const", "dtype")))
    tensor = constant(node.graph, value, dtype)
    tensor.node.proto.device = node.proto.device
    return tensor


def _arguments(definition: OpDef, positional: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    names = [arg.name for arg in definition.input_arg]
    signature = signature_text(definition)
    if len(positional) > len(names):
        message = f"{definition.name} takes {counted(len(names), 'input')}, but is given {len(positional)}"
        raise MisfitError(message, f"its inputs are {signature}; attrs are given by name")
    given = dict(zip(names, positional, strict=False))
    for name in names:
        if name in keywords and given.setdefault(name, keywords[name]) is not keywords[name]:
            raise MisfitError(f"{name} is given twice", f"its inputs are {signature}")
    if missing := [name for name in names if name not in given]:
        known = {*names, *(spec.name for spec in definition.attr)}
        hints = [f"{key}: {hint}" for key in keywords if key not in known and (hint := did_you_mean(key, missing))]
        raise MisfitError(f"{definition.name} needs {listing(missing)}", f"its inputs are {signature}", *hints)
    for arg in definition.input_arg:
        if is_list(arg) and not isinstance(given[arg.name], list):
            raise MisfitError(f"{arg.name} of {definition.name} is a list", f"its inputs are {signature}")
    return given


def _connect(
    node: Node, definition: OpDef, given: dict[str, Any], settings: Mapping[str, Any], like: Node | None
) -> None:
    groups = [(arg, given[arg.name] if is_list(arg) else [given[arg.name]]) for arg in definition.input_arg]

    def wanted(arg: OpDef.ArgDef) -> DType | None:
        if not (key := arg.type_attr):
            return dtypes.from_enum(arg.type)
        values = [value for other, group in groups if other.type_attr == key for value in group]
        inherited = attrs.value_of(like, key) if like and like.op == node.op else None
        stated: DType | None = attrs.value_of(node, key) if key in settings else None
        return stated or _common_type(values, node.graph.model.attr_specs(node.op)[key], inherited)

    connected = []
    for arg, group in groups:
        try:
            dtype = None if all(isinstance(value, Tensor) for value in group) else wanted(arg)
            tensors = [operand(node.graph, value, dtype, arg.name) for value in group]
        except MisfitError as error:
            raise MisfitError(f"{arg.name} of {node.op}: {error.message}", *error.notes) from None
        connected.append((arg, tensors))
        node.inputs += tensors
    for key, attr in signatures.infer(node, connected).items():
        if key in settings and node.proto.attr[key] != attr:
            raise signatures.conflict(node, key, attr)
        node.proto.attr[key].CopyFrom(attr)


def _common_type(values: list[Any], spec: OpDef.AttrDef, inherited: Any) -> DType | None:
    """The type for the literals among some inputs that share a type attr."""
    if typed := [tensor.dtype for tensor in tensors_in(values) if tensor.dtype]:
        return typed[0]
    if tensors_in(values) or not values:
        return None
    allowed = [dtypes.from_enum(enum) for enum in spec.allowed_values.list.type]
    values = sorted(values, key=lambda value: not isinstance(value, np.ndarray))
    natural = [arrays.dtype_of(to_array(value)) for value in values]
    if not isinstance(values[0], np.ndarray):
        if isinstance(inherited, DType):
            return inherited
        natural.sort(key=lambda dtype: dtype.kind != "float")
    default = dtypes.from_enum(spec.default_value.type)
    choices = [natural[0], default, dtypes.FLOAT32, *allowed]
    if default and default.kind == "int" and np.size(values[0]) == 0:  # an empty list of axes
        return default
    return next(dtype for dtype in choices if dtype and (not allowed or dtype in allowed))


def tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, list):
        return [t for item in value for t in ([item] if isinstance(item, Tensor) else tensors_in(item))]
    return [value] if isinstance(value, Tensor) else []


def _nameless(proto: NodeDef) -> NodeDef:
    copy = copied(proto)
    copy.name = ""
    return copy
