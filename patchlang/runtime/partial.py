"""Shapes that a graph computes, as far as they are known. TensorFlow's inference gives up at a Gather or a Prod."""

from __future__ import annotations

import math
from collections.abc import Callable

from ..graph import attrs
from ..graph.node import Node, Tensor
from ..graph.shapes import Shape

_FOLLOWED = frozenset({"Identity", "Cast", "Pack", "ConcatV2", "Gather", "GatherV2", "StridedSlice", "Prod", "Mul"})
_OTHER_MASKS = ("ellipsis_mask", "new_axis_mask")


def partial_shape(tensor: Tensor, shape_of: Callable[[Tensor], Shape], depth: int = 7) -> Shape:
    """The whole numbers in a scalar or vector, with -1 for each that is unknown."""
    node = tensor.node
    if node.op == "Shape" and node.inputs:
        return shape_of(node.inputs[0])
    if node.op == "Const":
        value = attrs.value_of(node, "value")
        return tuple(value.ravel().tolist()) if value.dtype.kind == "i" and value.ndim < 2 and value.size < 99 else None
    if not depth or not node.inputs or node.op not in _FOLLOWED:
        return None
    parts = [partial_shape(source, shape_of, depth - 1) for source in node.inputs]
    if node.op == "Pack":
        return tuple(part[0] if part and len(part) == 1 else -1 for part in parts)
    known = [part for part in parts if part is not None]
    return _combined(node, known) if len(known) == len(parts) else None


def _combined(node: Node, parts: list[tuple[int, ...]]) -> Shape:
    first = parts[0]
    match node.op:
        case "ConcatV2":
            return tuple(size for part in parts[:-1] for size in part)
        case "Gather" | "GatherV2":
            return tuple(first[i] if 0 <= i < len(first) else -1 for i in parts[1])
        case "Prod" | "Mul":
            factors = first if node.op == "Prod" else first + parts[1]
            is_scalar = bool(parts[1]) if node.op == "Prod" else len(factors) == 2
            return (math.prod(factors) if min(factors, default=0) >= 0 else -1,) if is_scalar else None
        case "StridedSlice":
            return _sliced(node, first)
    return first


def _sliced(node: Node, sizes: tuple[int, ...]) -> Shape:
    bounds = [value for position in (1, 2, 3) if (value := attrs.whole_input(node, position)) is not None]
    if [value.size for value in bounds] != [1, 1, 1] or any(attrs.value_of(node, key) for key in _OTHER_MASKS):
        return None
    begin, end, stride = (value.item() for value in bounds)
    if attrs.value_of(node, "shrink_axis_mask"):
        return (sizes[begin],) if -len(sizes) <= begin < len(sizes) else None
    is_open = attrs.value_of(node, "begin_mask"), attrs.value_of(node, "end_mask")
    return sizes[None if is_open[0] else begin : None if is_open[1] else end : stride or 1]
