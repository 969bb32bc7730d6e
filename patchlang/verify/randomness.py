"""Outputs that differ from run to run, because of a random op or of state."""

from __future__ import annotations

from ..graph import ops, walk
from ..graph.node import Node, Tensor
from .trial import Side


def unsteady_op(side: Side, tensor: Tensor, runs: int = 1) -> Node | None:
    """The op that makes a tensor differ between two runs on one input, if it does."""
    session = side.session
    if not session.unsteady or not side.is_unsteady(tensor, runs):
        return None
    unsteady = set(session.unsteady)
    for node in walk.reach([tensor.node], Node.producers):
        inner = session.model.calls.inner_nodes([node])
        if culprit := next((other for other in (node, *inner) if other in unsteady), None):
            return culprit
    return session.unsteady[0]


def draw_alike(old: Side, new: Side) -> bool:
    """Whether both graphs have the same random ops, to which the check gives the same seeds."""
    first, second = (
        {(node.id, node.op) for node in side.session.unsteady if ops.is_random(node.op)} for side in (old, new)
    )
    return first == second


def note(old_op: Node | None, new_op: Node | None) -> str | None:
    if new_op is None:
        return "it no longer differs from run to run" if old_op else None
    cause = f"it differs from run to run, through {new_op.described}"
    return f"{cause}; both graphs get the same seeds and state" if old_op else cause
