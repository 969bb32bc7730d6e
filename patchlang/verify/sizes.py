"""Sizes for the dimensions that a graph leaves unknown: first from its ops, then by trying."""

from __future__ import annotations

import math
import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..graph import attrs, calls, ops, shapes
from ..graph.node import Tensor, Use
from ..graph.shapes import Shape
from ..runtime.shapes import Shapes
from .hints import constant

MAX_ELEMENTS = 2**24  # of an input whose size is ours to choose

_USUAL_SIZES = (32, 224, 256, 28, 299, 128, 3, 1, 512, 10)
_SAME_SHAPE = ops.IDENTITIES | {
    "Cast",
    "Relu",
    "Relu6",
    "Tanh",
    "Sigmoid",
    "Neg",
    "Abs",
    "Square",
    "Exp",
    "Log",
}
_SAME_SHAPE |= {
    "Add",
    "AddV2",
    "Sub",
    "Mul",
    "RealDiv",
    "Maximum",
    "Minimum",
    "StopGradient",
    "Enter",
    "Switch",
}
_SAME_RANK = frozenset({"Pad", "PadV2", "MirrorPad", "ConcatV2", "SpaceToBatchND"})
_ON_IMAGES = re.compile(r"Resize\w+|MaxPool|AvgPool|FusedBatchNorm\w*|CropAndResize|SpaceToDepth|LRN")
_DEPTH = 12


class Guess(NamedTuple):
    """A rule for every unknown dimension. By default all are above 1, and differ from one another."""

    batch: int = 2
    size: int | None = None
    last: int | None = None  # for the last axis, if it needs its own
    rank: int = 2

    def fill(self, template: Shape) -> tuple[int, ...]:
        dims = list((-1,) * self.rank if template is None else template)
        for axis in [axis for axis, size in enumerate(dims) if size < 0]:
            is_last = axis == len(dims) - 1
            own = 3 if is_last and axis > 2 else 32 * (axis + 1) if len(dims) < 5 else 8 * (axis + 1)
            if axis == 0 and not (
                len(dims) == 3 and 0 < dims[2] <= 4 and dims[1] < 0
            ):  # else it is an image's height
                dims[axis] = self.last or self.batch if is_last else self.batch
            else:
                dims[axis] = (is_last and self.last) or (
                    own if is_last and axis > 2 else self.size or own + 64 * (not axis)
                )
        return tuple(dims)


class Guesses:
    """The likeliest first. TensorFlow's complaints about one guess often name the size that it wants."""

    def __init__(self) -> None:
        self._numbers: set[int] = set()
        self._waiting = deque([Guess(), Guess(batch=1), Guess(batch=200)])
        self._waiting += [Guess(rank=rank) for rank in (4, 3, 1, 0)]
        self._waiting += [
            Guess(batch, size, rank=rank) for rank in (4, 2) for size in _USUAL_SIZES for batch in (2, 1)
        ]
        self._learned: deque[Guess] = deque()

    def __iter__(self) -> Iterator[Guess]:
        while self._waiting or self._learned:
            for queue in (self._waiting, self._learned, self._learned):
                if queue:
                    yield queue.popleft()

    def learn(self, failed: Guess, complaint: str) -> None:
        if failed.size or failed.last:
            return
        for number in map(int, re.findall(r"(?<![\w/.])\d{1,6}(?![\w/])", complaint)):
            if number and number not in self._numbers:
                self._numbers.add(number)
                self._learned += [failed._replace(**{key: number}) for key in ("last", "size", "batch")]


def is_modest(template: Shape, dims: tuple[int, ...]) -> bool:
    return (
        shapes.is_known(template)
        or math.prod(dims) <= MAX_ELEMENTS
        or dims[1:] == (template or ())[1:]
        and dims[0] <= 2
    )


def demanded(tensor: Tensor, inferred: Shapes, depth: int = _DEPTH) -> Shape:
    """What the ops that read a tensor need of its shape."""
    shape: Shape = None
    for use in tensor.uses[:4] if depth else ():
        shape = shapes.merged(shape, _demand(use, inferred, depth - 1))
        if shape is not None and shape[-1:] != (-1,):
            break
    return shape


def _demand(use: Use, inferred: Shapes, depth: int) -> Shape:
    node, position = use
    if arguments := calls.destinations(use):
        return demanded(arguments[0], inferred, depth)
    if node.op in _SAME_SHAPE:
        is_predicate = node.op == "Switch" and position == 1
        return () if is_predicate else demanded(Tensor(node), inferred, depth)
    if position != 0:
        return None
    if _ON_IMAGES.fullmatch(node.op):
        return shapes.merged((-1,) * 4, _rank_and_last(demanded(Tensor(node), inferred, depth)))
    if node.op in _SAME_RANK:
        return _rank_and_last(demanded(Tensor(node), inferred, depth))
    weights = inferred.shape(node.inputs[1]) if len(node.inputs) > 1 else None
    if node.op in ("Conv2D", "Conv3D", "DepthwiseConv2dNative") and weights and len(weights) > 3:
        space = (-1,) * (len(weights) - 2)
        is_first = str(attrs.value_of(node, "data_format")).startswith("NC")
        return (-1, weights[-2], *space) if is_first else (-1, *space, weights[-2])
    if node.op == "MatMul" and weights and len(weights) == 2 and not attrs.value_of(node, "transpose_a"):
        return (-1, weights[bool(attrs.value_of(node, "transpose_b"))])
    if (numbers := constant(node, 1)) is None or node.op not in ("Reshape", "Transpose", "ExpandDims"):
        return None
    if node.op == "Reshape":
        known = math.prod(size for size in numbers.ravel().tolist() if size > 0)
        return (-1 if -1 in numbers else 1, known)
    result = demanded(Tensor(node), inferred, depth)
    if node.op == "Transpose":
        fits = result is not None and len(result) == numbers.size
        return tuple(np.array(result)[np.argsort(numbers)].tolist()) if fits else (-1,) * numbers.size
    if not result or numbers.size != 1 or not -len(result) <= numbers.item() < len(result):
        return None
    return tuple(np.delete(result, numbers.item()).tolist())


def _rank_and_last(shape: Shape) -> Shape:
    return shape and (-1,) * (len(shape) - 1) + shape[-1:]
