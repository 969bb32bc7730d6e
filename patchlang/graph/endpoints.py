"""A graph's inputs, and a guess at its outputs. It takes no op definitions, so it is quick to ask."""

from __future__ import annotations

import re

from . import ops, walk
from .frames import Contexts
from .graph import Graph
from .node import Node, Tensor

_HOUSEKEEPING_OP = re.compile(
    r"Const|NoOp|Assert|PrintV2|ControlTrigger|(Ref)?Switch|(Resource)?(Sparse)?Apply\w+|Assign\w*"
    r"|(Resource)?Scatter(Nd)?(Update|Add|Sub)|Save\w*|Restore\w*|MergeV2Checkpoints|\w*Summary\w*"
    r"|Initialize\w+|LookupTable(Import|Insert|Export)\w*|\w*Queue\w*(?<!Dequeue)(?<!DequeueV2)"
    r"|MakeIterator|IteratorToStringHandle|VarIsInitializedOp|IsVariableInitialized|ReadVariableOp"
)
_HOUSEKEEPING_SCOPE = re.compile(r"(^|/)(gradients|save|report_uninitialized_variables)(_\d+)?/")
# The other outputs of these ops are scratch space.
_ONE_RESULT = re.compile(r"FusedBatchNorm\w*|(Ref)?Merge")


def inputs(graph: Graph) -> list[Node]:
    return [node for node in graph.with_op(ops.INPUTS) if not _HOUSEKEEPING_SCOPE.search(node.name)]


def likely_outputs(nodes: list[Node]) -> list[Node]:
    """Those of `nodes` that nothing reads, less constants, savers, initialisers and training ops."""
    unread = [node for node in nodes if not node.uses and not node.followers and not _is_housekeeping(node)]
    # A loop has an end for its counter and each other variable, wanted or not.
    return [node for node in unread if not _ends_loop(node)] or unread or _behind_training(nodes)


def _ends_loop(node: Node) -> bool:
    follows_loop = node.op == "Identity" and any(tensor.node.op in ops.LOOPS for tensor in node.inputs)
    return node.op in ops.EXITS or (follows_loop and node.name.startswith(node.inputs[0].node.name + "/"))


def _behind_training(nodes: list[Node]) -> list[Node]:
    """In a graph for training, only gradients and summaries may read the results."""
    fed = set(walk.reach([node for node in nodes if node.op in ops.PLACEHOLDERS], Node.readers))
    ends = [node for node in nodes if node in fed and node.uses and not _is_housekeeping(node)]
    return [node for node in ends if all(map(_is_housekeeping, node.readers()))]


def _is_housekeeping(node: Node) -> bool:
    if node.op in ops.INPUTS or node.op in ops.STATE or _HOUSEKEEPING_OP.fullmatch(node.op):
        return True
    if (
        node.name.endswith("train_op")
        or _HOUSEKEEPING_SCOPE.search(node.name)
        or Contexts.on(node.graph.model).around(node)
    ):
        return True
    if node.op in ops.IDENTITIES and node.inputs:
        source = node.inputs[0].node
        return source.op in ops.VARIABLES or (source.op == "Const" and node.name.endswith("/read"))
    return False


def results_of(node: Node) -> list[Tensor]:
    """The outputs of a node that are worth comparing."""
    tensors = node.outputs[:1] if _ONE_RESULT.fullmatch(node.op) else node.outputs
    return [tensor for tensor in tensors if tensor.dtype is None or tensor.dtype.kind != "handle"]
