"""Holds nodes to their op's definition, and keeps type attrs in step with inputs."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from ..diagnostics import MisfitError
from ..graph import attrs, dtypes, ops, walk
from ..graph.model import Model
from ..graph.node import Node, Tensor, is_list
from ..graph.schema import AttrValue, OpDef
from ..wording import counted, did_you_mean, listing
from .literals import check_attr, show

# They describe one node's place or outputs, so they would be wrong on another.
_NOT_COPIED = ("_output_shapes", "_class", "_handle_dtypes", "_handle_shapes")
_HOW_TO_RUN = ("config", "config_proto", "executor_type")
# The private attrs that import reads.
_PRIVATE = {
    "_class": OpDef.AttrDef(name="_class", type="list(string)"),
    "_output_shapes": OpDef.AttrDef(name="_output_shapes", type="list(shape)"),
}


def require_op(model: Model, op: str) -> OpDef | None:
    """The op's definition. None if it is declared by `extern op`."""
    definition = model.definition(op)
    if definition is None and op not in model.externs:
        hint = did_you_mean(op, [*model.registered, *model.externs])
        raise MisfitError(
            f"TensorFlow has no op {op}", hint or f"if your runtime has it, declare it: extern op {op} -> float32[…]"
        )
    return definition


def require_attr(model: Model, op: str, key: str) -> OpDef.AttrDef | None:
    """The attr's definition. None if it is private or the op is unknown."""
    specs, definition = model.attr_specs(op), model.definition(op)
    if definition and key not in specs and not key.startswith("_"):
        inputs = [arg.name for arg in definition.input_arg]
        hint = did_you_mean(key, [*specs, *inputs]) or f"it has {listing(list(specs), most=12) or 'none'}"
        raise MisfitError(f"{op} has no attr {key}", f"{key} is one of its inputs" if key in inputs else hint)
    return specs.get(key) or _PRIVATE.get(key)


def require_attrs(node: Node) -> None:
    specs = node.graph.model.attr_specs(node.op)
    if missing := [key for key in specs if node.attr(key) is None]:
        raise MisfitError(f"{_subject(node)} needs the {'attr' if len(missing) == 1 else 'attrs'} {listing(missing)}")


def settings(node: Node) -> list[str]:
    """The attrs that say how a node computes and are off their default."""
    specs, definition = node.graph.model.attr_specs(node.op), node.definition
    args = [*definition.input_arg, *definition.output_arg] if definition else []
    lengths = {arg.number_attr for arg in args}

    def matters(key: str, attr: AttrValue) -> bool:
        is_type = attr.HasField("type") or bool(attr.list.type) or (key in specs and "type" in specs[key].type)
        return not (
            key.startswith("_")
            or key in _HOW_TO_RUN
            or is_type
            or key in lengths
            or attrs.is_default(attr, specs.get(key))
        )

    return sorted(key for key, attr in node.proto.attr.items() if matters(key, attr))


def carried_attrs(source: Node, op: str, overridden: Collection[str] = ()) -> list[str]:
    """The attrs of `source` that a node of another op can take over. It is an error to lose a setting."""
    model = source.graph.model
    keys = [key for key in source.proto.attr if key not in _NOT_COPIED and key not in overridden]
    if model.definition(op) is None:
        return keys
    specs = model.attr_specs(op)
    if op != source.op and (lost := [key for key in settings(source) if key not in specs and key not in overridden]):
        values = listing([f"{key}={show(attrs.value_of(source, key))}" for key in lost])
        raise MisfitError(f"{op} has no attr {listing(lost, 'or')}, so {source} would lose {values}")
    return [key for key in keys if key in specs or key.startswith("_")]


def infer(node: Node, groups: Sequence[tuple[OpDef.ArgDef, Sequence[Tensor]]]) -> dict[str, AttrValue]:
    """The type and length attrs that a node's inputs call for."""
    found: dict[str, AttrValue] = {}
    witnesses: dict[str, str] = {}
    for key, attr, witness in (claim for arg, tensors in groups for claim in _claims(node, arg, tensors)):
        if found.setdefault(key, attr) != attr:
            raise MisfitError(f"the inputs of {_subject(node)} must agree, but {witnesses[key]} and {witness}")
        witnesses.setdefault(key, witness)
    for key, attr in found.items():
        try:
            check_attr(attr, node.graph.model.attr_specs(node.op)[key])
        except MisfitError as error:
            message = f"{_subject(node)} cannot take these inputs: {witnesses[key]}"
            raise MisfitError(message, *error.notes or [error.message]) from None
    return found


def _claims(node: Node, arg: OpDef.ArgDef, tensors: Sequence[Tensor]) -> Iterator[tuple[str, AttrValue, str]]:
    """What one input of the op says about its attrs, and in which words."""
    types = [tensor.dtype for tensor in tensors]
    if arg.number_attr:
        yield arg.number_attr, AttrValue(i=len(tensors)), f"{arg.name} has {counted(len(tensors), 'item')}"
    if arg.type_list_attr and all(types):
        listed = AttrValue.ListValue(type=[dtype.enum for dtype in types if dtype])
        yield arg.type_list_attr, AttrValue(list=listed), f"{arg.name} is {show(types)}"
    for tensor, dtype in zip(tensors, types, strict=True):
        if tensor.node.output_types() is not None and tensor.port >= len(tensor.node.outputs):
            raise MisfitError(f"{tensor.node} has no output" + (f" {tensor.port}" if tensor.port else ""))
        if dtype and arg.type_attr:
            yield (
                arg.type_attr,
                AttrValue(type=dtype.enum),
                f"{arg.name if tensor.node.is_draft else tensor} is {dtype}",
            )
        elif dtype and arg.type and (wanted := dtypes.from_enum(arg.type)) is not dtype:
            raise MisfitError(f"{arg.name} of {_subject(node)} must be {wanted}, but {tensor} is {dtype}")


def conflict(node: Node, key: str, inferred: AttrValue) -> MisfitError:
    stated, found = show(attrs.value_of(node, key)), show(attrs.decode(inferred))
    return MisfitError(f"{key} of {_subject(node)} is {stated}, but its inputs make it {found}")


def regroup(node: Node) -> list[tuple[OpDef.ArgDef, Sequence[Tensor]]]:
    """A node's inputs by argument. If only one is a list, its length need not be written yet."""
    args = list(node.definition.input_arg) if node.definition else []
    lists = [arg for arg in args if is_list(arg)]
    spare = len(node.inputs) - len(args) + 1
    sizes = [1 if not is_list(arg) else max(spare, 0) if len(lists) == 1 else len(node.arg_types(arg)) for arg in args]
    if node.definition and sum(sizes) != len(node.inputs):
        raise MisfitError(f"{node.op} takes {counted(sum(sizes), 'input')}, but {node} has {len(node.inputs)}")
    inputs = iter(node.inputs)
    return [(arg, [next(inputs) for _ in range(size)]) for arg, size in zip(args, sizes, strict=True)]


def retype(nodes: dict[Node, Collection[str]]) -> None:
    """Infer type attrs again for these nodes, and on downstream. The attrs listed for each must not change."""
    # Each node waits for all its inputs, or it would see one with its old type.
    doubted = set(nodes)
    for node in reversed(list(walk.postorder(nodes, Node.readers))):
        if node in doubted and node.live and check(node, nodes.get(node, ())):
            doubted.update(node.readers())


def check(node: Node, fixed: Collection[str] = ()) -> bool:
    """Bring one node's type attrs in step with its inputs. True if its outputs changed type."""
    if node.op == ops.RESULT and node.inputs and "T" in node.proto.attr:
        declared, found = dtypes.from_enum(node.proto.attr["T"].type), node.inputs[0].dtype
        if declared and found and declared is not found:
            raise MisfitError(f"{node.graph.name} returns {declared} as {node.name}, but {node.inputs[0]} is {found}")
    before = node.output_types()
    for key, attr in infer(node, regroup(node)).items():
        if node.attr(key) != attr:
            if key in fixed or (node.graph.model.calls.callees(node) and key in node.proto.attr):
                raise conflict(node, key, attr)
            node.graph.set_attr(node, key, attr)
    return node.output_types() != before


def _subject(node: Node) -> str:
    return node.op if node.is_draft else node.described
