"""Which TF1 loops and cond branches a node is in.

A node runs once for each round of its loop, and only if its branch is taken. It gets both from its
inputs, so a node without any needs a control edge from an anchor that is already there.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import TypeAlias

from . import ops, walk
from .analysis import Analysis
from .node import Node, Tensor


@dataclass(frozen=True)
class Loop:
    frame: bytes
    enter: Node = field(compare=False)  # one of its Enter nodes


@dataclass(frozen=True)
class Branch:
    predicate: Tensor
    taken: int  # the Switch's port
    switch: Node = field(compare=False)  # one of its Switch nodes


Context: TypeAlias = tuple[Loop | Branch, ...]  # outermost first


class Contexts(Analysis[Context]):
    def at(self, tensor: Tensor) -> Context:
        """Where a tensor exists."""
        node = tensor.node
        return self._with_branch(tensor, self.of(node)) if node.graph.has_control_flow else ()

    def around(self, node: Node) -> Context:
        return self.of(node) if node.graph.has_control_flow else ()

    def is_tied_by(self, node: Node, control: Node) -> bool:
        """Whether only this control input keeps a node in its branch or loop."""
        others = [*map(self.at, node.inputs), *(self.around(c) for c in node.controls if c is not control)]
        return len(self.around(control)) > max(map(len, others), default=0)

    def needs(self, node: Node) -> Sequence[Node]:
        return walk.earlier(node)

    def compute(self, node: Node) -> Context:
        inputs = [tensor for tensor in node.inputs if tensor.node.op not in ops.BACK_EDGES]
        data = [self._with_branch(tensor, self.facts.get(tensor.node, ())) for tensor in inputs]
        if node.op in ops.MERGES:
            return _shared(data)
        context = max(data + [self.facts.get(c, ()) for c in node.controls], key=len, default=())
        if node.op in ops.ENTERS:
            frame = node.proto.attr.get("frame_name")
            return (*context, Loop(frame.s if frame else b"", node))
        if node.op in ops.EXITS:
            loops = [depth for depth, level in enumerate(context) if isinstance(level, Loop)]
            return context[: loops[-1]] if loops else context
        return context

    @staticmethod
    def _with_branch(tensor: Tensor, context: Context) -> Context:
        node = tensor.node
        if node.op not in ops.SWITCHES or len(node.inputs) != 2:
            return context
        return (*context, Branch(node.inputs[1].behind_identities(), tensor.port, node))


def _shared(contexts: list[Context]) -> Context:
    levels = takewhile(lambda level: len(set(level)) == 1, zip(*contexts, strict=False))
    return tuple(level[0] for level in levels)


def loops(context: Context) -> list[Loop]:
    return [level for level in context if isinstance(level, Loop)]


def is_anchor(node: Node) -> bool:
    """Whether control edges from this node tie others to a branch or loop."""
    if not node.graph.has_control_flow:
        return False
    if node.op in ops.CONTROL_FLOW:
        return True
    if node.op in ops.IDENTITIES and node.inputs and node.inputs[0].node.op in ops.SWITCHES:
        return True
    # A constant has no other way to learn where it is.
    tied = any(not other.inputs and other.op not in ("NoOp", ops.RESULT) for other in node.followers)
    return tied and bool(Contexts.on(node.graph.model).around(node))
