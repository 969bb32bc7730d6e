"""Custom gradients. One that an edit has broken would keep Python from differentiating or saving the model."""

from __future__ import annotations

from collections.abc import Collection

from ..graph.model import Model
from ..graph.schema import GraphDef, copied

_KEY = "_gradient_op_type"


def custom(model: Model) -> set[str]:
    """Those that the model's functions use and that are saved with it."""
    saved = {each.registered_op_type for each in model.header.library.registered_gradients}
    nodes = (node for graph in model.graphs() for node in graph.names.values()) if saved else ()
    return saved & {node.proto.attr[_KEY].s.decode() for node in nodes if _KEY in node.proto.attr}


def without(header: GraphDef, lost: Collection[str]) -> GraphDef:
    """Their nodes then have their ops' own gradients."""
    if not lost:
        return header
    header = copied(header)
    for function in header.library.function:
        for node in function.node_def:
            if _KEY in node.attr and node.attr[_KEY].s.decode() in lost:
                del node.attr[_KEY]
    return header
