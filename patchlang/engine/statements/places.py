"""What statements share: which input is meant, what goes there, and declared types."""

from __future__ import annotations

from typing import Any

from ...diagnostics import MisfitError, located
from ...edit import drafts
from ...edit.literals import show, to_shape
from ...graph import dtypes, ops
from ...graph.dtypes import DType
from ...graph.graph import split_port
from ...graph.node import Node, Tensor, Use
from ...graph.schema import AttrValue
from ...graph.shapes import Shape
from ...syntax import tree
from ...wording import a, counted, listing
from .. import names
from ..coercions import whole
from ..expressions import attr_value, evaluate
from ..scope import Scope
from ..selectors import Match


def stand_in(value: Any, old: Tensor | None, scope: Scope, role: str = "") -> Tensor:
    """A value as a tensor. A literal gets the type of the tensor whose place it takes."""
    return drafts.operand(scope.graph, value, old.dtype if old else None, role)


def operand(expr: tree.Expr, old: Tensor | None, scope: Scope, role: str = "") -> Tensor:
    with located(expr.span):
        return stand_in(evaluate(expr, scope, as_input=True), old, scope, role)


def own_node(match: Match) -> Node:
    """The matched node, for a statement that changes the node itself."""
    if match.node.op == ops.ARGUMENT:
        raise MisfitError(f"{match.node} is an argument of its function, not a node")
    return match.node


def input_of(match: Match, slot: tree.Expr | None) -> Use:
    """The input that is given by its position, its name in the op's definition, or the tensor that feeds it."""
    node = match.node
    if slot is None:
        return _at(node, 0)
    with located(slot.span):
        value = names.spelled(slot, match.scope) if isinstance(slot, tree.Name) else None
        if isinstance(slot, tree.Output) and isinstance(slot.of, tree.Name):
            port = whole(evaluate(slot.port, match.scope), "an output's number")
            value = f"{names.spelled(slot.of, match.scope)}:{port}"
        value = evaluate(slot, match.scope) if value is None else value
        if not isinstance(value, str | Tensor):
            return _at(node, whole(value, "an input's position"))
        positions = sorted(_positions(node, value))
        label = value if isinstance(value, str) else show(value)
        if not positions:
            raise MisfitError(f"{node} has no input {label}", _inputs_note(node))
        if len(positions) > 1:
            raise MisfitError(
                f"{label} could be input {listing(positions, 'or')} of {node}", _inputs_note(node), "give its position"
            )
        return Use(node, positions[0])


def _at(node: Node, position: int) -> Use:
    if not -len(node.inputs) <= position < len(node.inputs):
        message = f"{node} is {a(node.op)} with {counted(len(node.inputs), 'input')}, so it has no input {position}"
        raise MisfitError(message, _inputs_note(node))
    return Use(node, position % len(node.inputs))


def _positions(node: Node, wanted: str | Tensor) -> set[int]:
    def is_wanted(tensor: Tensor) -> bool:
        if isinstance(wanted, Tensor):
            return tensor == wanted
        name, port = split_port(wanted)
        return tensor.port == port and names.stars_of(name, tensor.node) is not None

    named = {position for arg, group in node.input_groups() if arg.name == wanted for position in group}
    direct = named | {position for position, tensor in enumerate(node.inputs) if is_wanted(tensor)}
    return direct or {p for p, tensor in enumerate(node.inputs) if any(map(is_wanted, tensor.identity_chain()))}


def _inputs_note(node: Node) -> str | None:
    inputs = [f"{position} ({node.input_name(position) or '?'} = {t})" for position, t in enumerate(node.inputs[:9])]
    return f"its inputs are {listing(inputs, most=8)}" if inputs else None


def declared(written: tree.TensorType | None, scope: Scope) -> tuple[DType | None, Shape]:
    """The halves of `float32[1, 3]`. None for one that is left out."""
    dtype, shape = None, None
    for part in written.parts if written else ():
        with located(part.span):
            value = attr_value(part, scope)
            if isinstance(value, DType | str):
                dtype = dtypes.BY_NAME.get(str(value))
                if dtype is None:
                    raise MisfitError(f"{show(value)} is not a dtype")
            elif not (isinstance(value, AttrValue) and value.shape.unknown_rank):
                shape = to_shape(value)
    return dtype, shape
