"""Nodes that do not fit their op's definition.

A broken graph must load, so that a patch can mend it, and code that reads nodes cannot doubt each input and attr. So
these are looked for only when such code has tripped, to give the cause.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..diagnostics import CheckError
from ..wording import counted
from . import dtypes, ops, walk
from .frames import Contexts, loops
from .model import Model
from .node import Node


@contextmanager
def blaming_flaws(model: Callable[[], Model]) -> Iterator[None]:
    try:
        yield
    except (LookupError, AttributeError, TypeError, ValueError, AssertionError):
        earlier: set[Node] = set()
        for node in walk.postorder((node for graph in model().graphs() for node in graph.nodes()), walk.earlier):
            flaw = next(_flaws(node), None) if earlier.issuperset(walk.earlier(node)) else "depends on itself"
            earlier.add(node)
            if flaw:
                raise CheckError(f"{node.described} is malformed: it {flaw}", "a patch can mend it first") from None
        raise


def _flaws(node: Node) -> Iterator[str]:
    from . import attrs  # only now, since it needs NumPy and `convert` does not

    for source, port in node.inputs:
        if source.op == ops.MISSING or port >= len(source.outputs):
            yield f"reads {source}:{port}, which does not exist"
        elif source.op in ops.BACK_EDGES and node.op not in ops.MERGES:
            yield f"reads {source.described}, as only a Merge can"
    if len({tuple(loops(Contexts.on(node.graph.model).at(tensor))) for tensor in node.inputs}) > 1:
        yield "has inputs from different loops"
    if not (definition := node.definition):
        return
    for spec in definition.attr:
        if (attr := node.attr(spec.name)) is None:
            yield f"lacks the attr {spec.name}"
        elif attr.WhichOneof("value") not in (attrs.FIELDS.get(spec.type, "list"), "placeholder"):
            yield f"has no {spec.type} in its attr {spec.name}"
        elif spec.type == "type" and attr.HasField("type") and not dtypes.from_enum(attr.type):
            yield f"has an unknown type in its attr {spec.name}"
    wanted = [dtype for arg in definition.input_arg for dtype in node.arg_types(arg)]
    if len(wanted) != len(node.inputs):
        yield f"has {counted(len(node.inputs), 'input')}, but takes {len(wanted)}"
    for tensor, dtype in zip(node.inputs, wanted, strict=False):
        if tensor.dtype and dtype and tensor.dtype is not dtype:
            yield f"takes {dtype}, but {tensor} is {tensor.dtype}"
    if node.op == "Const" and node.proto.attr["value"].tensor.dtype != node.proto.attr["dtype"].type:
        yield "has a value of another type than its dtype"
