"""Turns variables into constants, and the ops that read them into ones that read a tensor."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ..diagnostics import MisfitError
from ..edit import drafts
from ..edit.editor import Editor
from ..graph import attrs, calls, dtypes, ops, shapes, walk
from ..graph.arrays import Array
from ..graph.dtypes import DType
from ..graph.frames import Branch, Contexts
from ..graph.function import Function
from ..graph.node import Node, Tensor, Use
from ..graph.schema import AttrValue

_CARRIERS = ops.IDENTITIES | ops.CONTROL_FLOW | {"IdentityN", "StopGradient"}
_PLAIN_OPS = {"ReadVariableOp": "Identity", "ResourceGatherNd": "GatherNd", "VariableShape": "Shape"}
_ASKERS = frozenset({"VarIsInitializedOp", "IsVariableInitialized"})
# What is left of an update that is not carried out.
_UPDATES = {"Assign": "Identity", "AssignAdd": "AddV2", "AssignSub": "Sub"}


def make_constant(editor: Editor, values: Mapping[Node, Array]) -> list[Node]:
    """Gives the variables whose updates, in branches such as one for training, are left out."""
    handles = {
        tensor: variable for variable in values for tensor in walk.reach([Tensor(variable)], _carried_to)
    }  # every tensor that stands for a variable
    updated = []
    for tensor, variable in handles.items():
        for use in [use for use in tensor.uses if _writes(use)]:
            if not _reaches_an_output(variable):  # as the seed of a dropout that is off
                continue
            if not _is_conditional(use.reader):
                cause = f"{use.reader.described} changes the variable {variable} whenever it runs"
                is_seed = "seed" in variable.name
                hint = (
                    "if that is the seed of a random layer, export the model with training=False" if is_seed else None
                )
                raise MisfitError("this model cannot be frozen, since it keeps state", cause, hint)
            updated.append(variable)
    readers = {use: attrs.value_of(variable, "dtype") for tensor, variable in handles.items() for use in tensor.uses}
    for variable, value in values.items():
        proto, weights = attrs.constant(value, attrs.value_of(variable, "dtype"))
        _become(variable, "Const", proto.attr)
        variable.graph.set_attr(variable, "value", proto.attr["value"], weights)
    for tensor, variable in handles.items():
        if tensor.node is not variable:
            _retype(tensor, attrs.value_of(variable, "dtype"), values[variable].shape)
    for use, dtype in readers.items():
        if use.reader.live:
            _read_plainly(editor, use, dtype)
    return list(dict.fromkeys(updated))


def _carried_to(tensor: Tensor) -> list[Tensor]:
    found = []
    for use in tensor.uses:
        reader, position = use
        if not (reader.op.startswith("Ref") or tensor.dtype is dtypes.RESOURCE):
            continue
        if reader.op in ops.SWITCHES:
            found += reader.outputs
        elif reader.op in _CARRIERS:
            found.append(Tensor(reader, position if reader.op == "IdentityN" else 0))
        else:
            found += _across(use)
    return found


def _across(use: Use) -> list[Tensor]:
    """What a use is on the other side of a function's boundary."""
    reader, graph = use.reader, use.reader.graph
    if reader.op != ops.RESULT or not isinstance(graph, Function):
        return calls.destinations(use)
    port, callers = graph.positions[reader], graph.model.calls.callers_of(graph)
    return [Tensor(caller, port) for caller in callers]


def _reaches_an_output(variable: Node) -> bool:
    def onward(tensor: Tensor) -> list[Tensor]:
        found = []
        for use in tensor.uses:
            reader = use.reader
            is_across = reader.op == ops.RESULT or (
                reader.graph.model.calls.callees(reader) and (use.position or reader.op not in ops.BRANCHES)
            )
            found += _across(use) if is_across else reader.outputs
        if tensor.node.op in ops.LOOPS:  # the next round's argument
            found += calls.destinations(Use(tensor.node, tensor.port))
        return found

    reached = list(walk.reach([Tensor(variable)], onward))
    steers = any(t.node.op in ops.LOOPS and t.dtype is not dtypes.RESOURCE and not t.port for t in reached)
    writes_others = any(
        ops.writes_state(use.reader.op) and use.position and use.reader.inputs[0] not in reached
        for t in reached
        for use in t.uses
    )
    return steers or writes_others or any(use.is_output for tensor in reached for use in tensor.uses)


def _writes(use: Use) -> bool:
    definition = use.reader.definition
    takes_ref = bool(definition and definition.input_arg and definition.input_arg[0].is_ref) and use.position == 0
    is_harmless = use.reader.op in _CARRIERS or use.reader.op in _ASKERS
    return not is_harmless and (takes_ref or (ops.writes_state(use.reader.op) and use.position == 0))


def _is_conditional(node: Node) -> bool:
    model, graph = node.graph.model, node.graph
    if any(
        isinstance(level, Branch) and level.predicate.node.op != "LoopCond" for level in Contexts.on(model).around(node)
    ):
        return True
    callers = model.calls.callers_of(graph) if isinstance(graph, Function) else []
    return bool(callers) and all(caller.op in ops.BRANCHES or _is_conditional(caller) for caller in callers)


def _become(node: Node, op: str, settings: Mapping[str, AttrValue]) -> None:
    """The node keeps its name, inputs and readers."""
    for key in [key for key in node.proto.attr if key not in settings]:
        node.graph.set_attr(node, key, None)
    node.graph.set_op(node, op)
    for key, attr in settings.items():
        node.graph.set_attr(node, key, attr)


def _retype(tensor: Tensor, dtype: DType, shape: shapes.Shape) -> None:
    node, port = tensor
    if isinstance(node.graph, Function) and node.op == ops.ARGUMENT:
        node.graph.retype(node, dtype)
    else:
        node.graph.set_op(node, node.op.removeprefix("Ref"))
        _set_type(node, "Tout" if "Tout" in node.proto.attr else "T", port, dtype)
    for key in ("_output_shapes", "_handle_dtypes", "_handle_shapes"):
        node.graph.set_attr(node, key, None)
    if port < len(attrs.shape_claims(node, "output_shapes")):
        claims = AttrValue(list=node.proto.attr["output_shapes"].list)
        claims.list.shape[port].CopyFrom(shapes.to_proto(shape if node.op in ops.LOOPS else None))
        node.graph.set_attr(node, "output_shapes", claims)


def _set_type(node: Node, key: str, index: int, dtype: DType) -> None:
    attr = AttrValue(type=dtype.enum)
    if listed := list(node.proto.attr[key].list.type):
        listed[index] = dtype.enum
        attr = AttrValue(list=AttrValue.ListValue(type=listed))
    node.graph.set_attr(node, key, attr)
    node.graph.forget_full_type(node)


def _read_plainly(editor: Editor, use: Use, dtype: DType) -> None:
    node, position = use
    graph, op = node.graph, node.op
    if op == ops.RESULT and isinstance(graph, Function):
        graph.retype(node, dtype)
    elif graph.model.calls.callees(node):
        _set_type(node, "Tin" if "Tin" in node.proto.attr else "T", position - (op in ops.BRANCHES), dtype)
        graph.set_attr(node, "_read_only_resource_inputs", None)
    elif op in _PLAIN_OPS:
        settings = {key: attr for key, attr in node.proto.attr.items() if key in ("Tindices", "out_type")}
        _become(node, _PLAIN_OPS[op], settings | {"Tparams" if "Gather" in op else "T": AttrValue(type=dtype.enum)})
    elif op == "ResourceGather":
        batch = attrs.value_of(node, "batch_dims")
        editor.replace(
            node, {0: drafts.build(graph, "GatherV2", [*node.inputs, batch], {"batch_dims": batch} if batch else {})}
        )
    elif op in _ASKERS:
        editor.replace(node, {0: drafts.constant(graph, np.True_)})
    elif op in _UPDATES and position == 0:
        operands = node.inputs[1:] if op == "Assign" else node.inputs
        editor.replace(node, {0: drafts.build(graph, _UPDATES[op], operands)})
    elif op == "DisableCopyOnRead" or (_writes(use) and not node.uses):
        editor.remove([node])
    elif _writes(use) or any(
        arg.type == dtypes.RESOURCE.enum for arg, group in node.input_groups() if position in group
    ):
        raise MisfitError(f"this model cannot be frozen, since {node.described} needs a variable")
