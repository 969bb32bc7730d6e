"""Keeps a patch that holds weights from putting them into a retrained model."""

from __future__ import annotations

from ...graph import arrays, attrs
from ...graph.model import Model
from ...graph.node import Node, Tensor
from .likeness import Likeness

_TYPES = ("float16", "bfloat16", "float32", "float64", "quint8", "qint8")


def guard(old: Model, new: Model, like: Likeness) -> list[str]:
    """If some weights go and others come, statements that demand all the old ones: any may have been folded in."""
    olds = _constants(old)
    had, has = ({like.digest(node): node for node in nodes if _is_array(node)} for nodes in (olds, _constants(new)))
    # By value, since a constant that has only got another device or attr is no other weight.
    gone, come = (
        {_checksum([one[key]]) for key in one.keys() - other.keys()} for one, other in ((had, has), (has, had))
    )
    if not gone - come or not come - gone:
        return []
    return [
        f"let $weights = find all Const(dtype={'|'.join(_TYPES)}) where not is_abridged(_)",
        f'expect that checksum($weights) == "{_checksum(olds)}"',
        '  else "this patch holds weights that suit only the training run it was made from"',
    ]


def _constants(model: Model) -> list[Node]:
    nodes = (node for graph in model.graphs() for node in graph.with_op(["Const"]) if "value" in node.proto.attr)
    return [node for node in nodes if str(Tensor(node).dtype) in _TYPES and not attrs.is_abridged(node)]


def _is_array(constant: Node) -> bool:
    return bool(constant.proto.attr["value"].tensor.tensor_shape.dim)


def _checksum(constants: list[Node]) -> str:
    return arrays.checksum(attrs.value_of(node, "value") for node in constants)
