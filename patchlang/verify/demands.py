"""Shape inference run backwards: what the ops that read an input need of its shape."""

from __future__ import annotations

import math
import re

import numpy as np

from ..graph import attrs, calls, shapes
from ..graph.arrays import Array
from ..graph.node import Node, Tensor, Use
from ..graph.shapes import Shape
from ..runtime.shapes import Shapes

_SAME_SHAPE = re.compile(
    r"Identity|Cast|Relu6?|Tanh|Sigmoid|Neg|Abs|Square|Exp|Log|Add(V2)?|Sub|Mul|(Real)?Div|M..imum"
    r"|StopGradient|Enter|Switch|QuantizeV2|Dequantize"
)
_ON_IMAGES = re.compile(r"Resize\w+|MaxPool|AvgPool|FusedBatchNorm\w*|CropAndResize|SpaceToDepth|LRN")
_CONVOLUTIONS = frozenset({"Conv2D", "Conv3D", "DepthwiseConv2dNative", "QuantizedConv2D"})
_SAME_RANK = frozenset({"Pad", "PadV2", "MirrorPad", "ConcatV2", "SpaceToBatchND"})


def demanded(tensor: Tensor, inferred: Shapes, depth: int = 12) -> Shape:
    if not depth:
        return None
    shape: Shape = None
    for use in tensor.uses[:4]:
        shape = shapes.merged(shape, _demand(use, inferred, depth - 1))
        if shape is not None and shape[-1:] != (-1,):
            break
    return shape


def _demand(use: Use, inferred: Shapes, depth: int) -> Shape:
    node, position = use

    def result() -> Shape:
        return demanded(Tensor(node), inferred, depth)

    if arguments := calls.destinations(use):
        return demanded(arguments[0], inferred, depth)
    if _SAME_SHAPE.fullmatch(node.op):
        return () if node.op == "Switch" and position == 1 else result()
    if position != 0:
        return None
    if _ON_IMAGES.fullmatch(node.op):
        return shapes.merged((-1,) * 4, _channels_only(result()))
    if node.op in _SAME_RANK:
        return _channels_only(result())
    if node.op in _CONVOLUTIONS or node.op == "MatMul":
        return _for_weights(node, inferred.shape(node.inputs[-1 if len(node.inputs) < 2 else 1]))
    numbers = attrs.whole_input(node, 1)
    if numbers is None:
        return None
    if node.op == "Reshape":
        known = math.prod(size for size in numbers.ravel().tolist() if size > 0)
        return (-1 if -1 in numbers else 1, known) if known > 1 else None
    return _unarranged(node.op, result(), numbers) if node.op in ("Transpose", "ExpandDims") else None


def _for_weights(node: Node, weights: Shape) -> Shape:
    if weights is None or len(weights) < 2:
        return None
    if node.op == "MatMul":
        return None if attrs.value_of(node, "transpose_a") else (-1, weights[bool(attrs.value_of(node, "transpose_b"))])
    space = (-1,) * (len(weights) - 2)
    is_channels_first = str(attrs.value_of(node, "data_format")).startswith("NC")
    return (-1, weights[-2], *space) if is_channels_first else (-1, *space, weights[-2])


def _unarranged(op: str, result: Shape, axes: Array) -> Shape:
    if op == "Transpose":
        fits = result is not None and len(result) == axes.size
        return tuple(np.array(result)[np.argsort(axes.ravel())].tolist()) if fits else (-1,) * axes.size
    if not result or axes.size != 1 or not -len(result) <= axes.item() < len(result):
        return None
    return tuple(np.delete(result, axes.item()).tolist())


def _channels_only(shape: Shape) -> Shape:
    return shape and (-1,) * (len(shape) - 1) + shape[-1:]
