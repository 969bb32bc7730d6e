"""Static shapes: a tuple with -1 for each unknown dimension, or None if even the rank is unknown."""

from __future__ import annotations

from typing import TypeAlias, TypeGuard

from .dtypes import DType
from .schema import TensorShapeProto

Shape: TypeAlias = tuple[int, ...] | None


def from_proto(proto: TensorShapeProto) -> Shape:
    return None if proto.unknown_rank else tuple(max(dim.size, -1) for dim in proto.dim)


def to_proto(shape: Shape) -> TensorShapeProto:
    proto = TensorShapeProto(unknown_rank=shape is None)
    for size in shape or ():
        proto.dim.add(size=size)
    return proto


def is_known(shape: Shape) -> TypeGuard[tuple[int, ...]]:
    return shape is not None and -1 not in shape


def implies(shape: Shape, claim: Shape) -> bool:
    """Whether every tensor of `shape` also has the shape `claim`."""
    if claim is None or shape is None:
        return claim is None
    return len(shape) == len(claim) and all(c in (-1, s) for s, c in zip(shape, claim, strict=True))


def merged(first: Shape, second: Shape) -> Shape:
    """All that two shapes say. Where they conflict, the first wins."""
    if first is None or second is None or len(first) != len(second):
        return second if first is None else first
    return tuple(s if f == -1 else f for f, s in zip(first, second, strict=True))


def common(first: Shape, second: Shape) -> Shape:
    """What two shapes agree on."""
    if first is None or second is None or len(first) != len(second):
        return None
    return tuple(f if f == s else -1 for f, s in zip(first, second, strict=True))


def type_text(dtype: DType | None, shape: Shape) -> str:
    """A tensor's type as a patch writes it."""
    return f"{dtype or '?'}" + ("[...]" if shape is None else str(list(shape)))
