"""Finds the shapes that a graph still claims although edits have changed them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..graph import attrs, calls, ops, shapes
from ..graph.function import Function
from ..graph.graph import Graph
from ..graph.node import Node, Tensor, Use
from ..graph.schema import AttrValue
from .shapes import Shapes, claimed

_CLAIMING = ops.BRANCHES | ops.LOOPS | {ops.ARGUMENT}  # they have other ways to claim a shape


def drop_stale_claims(inferred: Shapes) -> None:
    """Drop the shape claims that edits have put in doubt, unless inference bears them out."""
    model = inferred.model
    if not model.log or not _has_edits(model.graphs()):
        return
    review_loops(inferred)
    claimants = [node for graph in model.graphs() for node in graph.names.values() if node.live and _claims(node)]
    doubted = [node for node in claimants if node not in model.verbatim and inferred.is_unsettled(node)]
    inferred.prefetch(doubted)
    actual = {node: [inferred.shape(tensor) for tensor in node.outputs] for node in doubted}
    for node, found in actual.items():
        if len(claimed(node)) == len(found) and all(map(shapes.implies, found, claimed(node))):
            continue
        if node.op == ops.ARGUMENT and isinstance(node.graph, Function):
            node.graph.forget_shape(node)
            continue
        node.graph.set_attr(node, "_output_shapes", None)
        if attrs.shape_claims(node, "output_shapes") and model.calls.callees(node):
            # Without the attr, a loop's outputs would be taken to have the shapes of its inputs.
            listed = AttrValue.ListValue(shape=map(shapes.to_proto, found))
            node.graph.set_attr(node, "output_shapes", AttrValue(list=listed))


def review_loops(inferred: Shapes) -> None:
    """Doubt the shapes of loop variables to which an edited body no longer gives them.

    Inference leaves out what comes back from an earlier round, or each edit in a body would drop all its facts.
    """
    graphs = inferred.model.graphs() if inferred.model.log else []
    rounds = [(start, end) for graph in graphs for start, end in _rounds(graph) if _claims(start)]

    def is_outgrown(start: Node, end: Use) -> bool:
        if not inferred.is_unsettled(start) and not inferred.is_altered(end):
            return False
        return not shapes.implies(inferred.shape(end.reader.inputs[end.position]), inferred.shape(Tensor(start)))

    while inferred.refute([start for start, end in rounds if is_outgrown(start, end)]):
        pass  # one variable's shape may follow from another's


def _rounds(graph: Graph) -> Iterator[tuple[Node, Use]]:
    """For each variable of a loop that may be edited, a node that starts a round with it, and the use that ends one."""
    if (edges := graph.with_op(ops.BACK_EDGES)) and _has_edits(graph.model.graphs()):
        yield from ((merge, Use(edge, 0)) for edge in edges if edge.inputs for merge in edge.readers())
    for loop in graph.with_op(ops.LOOPS):
        if _has_edits(graph.model.calls.reached_by([loop])):
            starts = [argument for function in graph.model.calls.callees(loop) for argument in function.arguments]
            yield from ((start, end) for start in starts for end in calls.next_rounds(start))


def _has_edits(graphs: Iterable[Graph]) -> bool:
    nodes = (node for graph in graphs for node in (*graph.names.values(), *graph.results))
    return any(node.live and (node.edited or node.former_inputs) for node in nodes)


def _claims(node: Node) -> bool:
    may_claim = "_output_shapes" in node.proto.attr or node.op in _CLAIMING
    return may_claim and any(shape is not None for shape in claimed(node))
