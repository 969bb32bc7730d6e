"""Keeps a patch that holds weights from putting them into a retrained model."""

from __future__ import annotations

import textwrap

from ...graph import arrays, attrs
from ...graph.model import Model
from ...graph.node import Node
from ..spelling import named
from .likeness import Likeness

_REASON = "this patch holds weights that suit only the training run it was made from"


def guard(old: Model, new: Model, like: Likeness) -> list[str]:
    """If some weights go and others come, a statement that demands those that go."""
    olds, news = _weights(old), _weights(new)
    shared = set(map(like.digest, olds)) & set(map(like.digest, news))
    olds, news = ([node for node in nodes if like.digest(node) not in shared] for nodes in (olds, news))
    if not olds or not news:
        return []
    # A constant that has only got another device or attr is no other weight.
    had, has = ({node: arrays.checksum([attrs.value_of(node, "value")]) for node in nodes} for nodes in (olds, news))
    same = set(had.values()) & set(has.values())
    gone = [node for node in olds if had[node] not in same]
    if not gone or same.issuperset(has.values()):
        return []
    names = textwrap.fill(", ".join(map(named, gone)), 116, break_long_words=False, break_on_hyphens=False)
    total = arrays.checksum(attrs.value_of(node, "value") for node in gone)
    return [f'expect that checksum([\n{textwrap.indent(names, "    ")}\n]) == "{total}" else "{_REASON}"']


def _weights(model: Model) -> list[Node]:
    def is_weights(node: Node) -> bool:
        dtype, attr = node.outputs[0].dtype, node.proto.attr.get("value")
        return bool(dtype and dtype.kind in ("float", "quantized") and attr and attr.tensor.tensor_shape.dim)

    constants = (node for graph in model.graphs() for node in graph.with_op(["Const"]))
    return [node for node in constants if is_weights(node) and not attrs.is_abridged(node)]
