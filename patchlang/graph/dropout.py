"""Recognises the node that turns random numbers into a dropout's mask."""

from __future__ import annotations

from itertools import islice

from . import walk
from .node import Node


def keep_all(node: Node) -> float | None:
    """The value of its other input at which the mask keeps everything. None if the node makes no mask.

    The mask is `floor(random + keep_prob)` up to TensorFlow 1.13, and `random >= rate` since.
    """
    is_floored = node.op in ("Add", "AddV2") and any(reader.op == "Floor" for reader in node.readers())
    if not is_floored and node.op not in ("GreaterEqual", "Less"):
        return None
    nearby = (other for tensor in node.inputs for other in islice(walk.reach([tensor.node], walk.data_producers), 8))
    if not any(other.op == "RandomUniform" or other.op.startswith("StatelessRandomUniform") for other in nearby):
        return None
    return 0 if node.op == "GreaterEqual" else 1
