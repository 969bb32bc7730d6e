"""Between NumPy arrays and TensorFlow's tensors. A string tensor is an object array of bytes."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..diagnostics import MisfitError
from . import dtypes, shapes
from .dtypes import DType
from .schema import TensorProto
from .snapshot import MAX_GRAPH_BYTES

Array: TypeAlias = NDArray[Any]


class Draws(np.ndarray[Any, Any]):
    """Random numbers, which are rounded down where whole ones are needed."""


@cache
def numpy_type(dtype: DType) -> np.dtype[Any]:
    if dtype.kind == "handle":
        raise MisfitError(f"a {dtype} tensor has no value outside TensorFlow")
    if dtype.storage not in np.sctypeDict:
        import ml_dtypes  # slow to import, and few models need it

        element: np.dtype[Any] = np.dtype(getattr(ml_dtypes, dtype.storage))
        return element
    return np.dtype(dtype.storage)


def dtype_of(array: Array) -> DType:
    dtype = dtypes.STRING if array.dtype.kind in "OSU" else dtypes.BY_NAME.get(array.dtype.name)
    if dtype is None:
        raise MisfitError(f"TensorFlow has no type for NumPy's {array.dtype}")
    return dtype


def type_text(array: Array) -> str:
    return shapes.type_text(dtype_of(array), array.shape)


def raw_bytes(array: Array) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def checksum(values: Iterable[Array]) -> str:
    """In any order. Patches hold these, so they must stay the same in every release."""
    digests = sorted(hashlib.sha256(raw_bytes(value)).digest() for value in values)
    return hashlib.sha256(b"".join(digests)).hexdigest()[:16]


def strings(items: Any, shape: tuple[int, ...]) -> Array:
    encoded = [item.encode() if isinstance(item, str) else bytes(item) for item in items]
    return np.array(encoded, dtype=object).reshape(shape)


def converted(array: Array, dtype: DType) -> Array:
    """The array as `dtype`. Floats may be rounded; anything else that would change a value is an error."""
    source = dtype_of(array)
    if isinstance(array, Draws):
        array = np.asarray(np.floor(array) if dtype.kind in ("int", "quantized") else array)
    if source is dtype is dtypes.STRING:
        return strings(array.flat, array.shape)
    if array.dtype == numpy_type(dtype):
        return array
    if array.size and source.kind != dtype.kind and {source.kind, dtype.kind} & {"string", "bool"}:
        raise MisfitError(f"expected {dtype} values, but these are {source}")
    if source.kind == "complex" and dtype.kind != "complex":
        raise MisfitError(f"expected {dtype} values, but these are complex")
    with np.errstate(all="ignore"):
        result = array.astype(numpy_type(dtype))
        rounds = dtype.kind in ("float", "complex")
        lost = np.isfinite(array) & ~np.isfinite(result) if rounds else result != array
    if lost.any():
        raise MisfitError(f"expected {dtype} values, but {array[lost].flat[0]} is not one")
    return result


def from_proto(proto: TensorProto, weights: memoryview | None = None) -> Array:
    """A tensor's value. `weights` is its `tensor_content`, where that is kept outside the message."""
    dtype, shape = dtypes.from_enum(proto.dtype), shapes.from_proto(proto.tensor_shape)
    if dtype is None or not shapes.is_known(shape):
        raise MisfitError("this constant lacks a dtype or a shape")
    element, size = numpy_type(dtype), math.prod(shape)
    if size * element.itemsize > MAX_GRAPH_BYTES:
        raise MisfitError(f"a constant of shape {list(shape)} is over the limit of 2 GB")
    content = weights or proto.tensor_content
    if content:
        if dtype is dtypes.STRING or len(content) != size * element.itemsize:
            raise MisfitError(f"{len(content):,} bytes are no {shapes.type_text(dtype, shape)} constant")
        return np.frombuffer(content, element).reshape(shape)
    listed = _listed_values(proto, dtype)[:size]
    if not listed.size:
        return np.full(shape, b"" if dtype is dtypes.STRING else 0, element)
    # TensorFlow repeats the last value to fill the shape.
    return np.concatenate([listed, listed[-1:].repeat(size - listed.size)]).reshape(shape)


def _listed_values(proto: TensorProto, dtype: DType) -> Array:
    values, element = getattr(proto, dtype.field), numpy_type(dtype)
    if dtype.field == "float8_val":
        return np.frombuffer(values, element)
    if dtype.field == "half_val":
        return np.array(values[:], np.int32).astype(np.uint16).view(element)
    if dtype.kind == "complex":
        return np.array(values[: len(values) // 2 * 2], np.finfo(element).dtype).view(element)
    return np.array(values[:], np.int32 if dtype.field == "int_val" else element).astype(element)


def to_proto(array: Array, dtype: DType, *, content: bool = True) -> TensorProto:
    proto = TensorProto(dtype=dtype.enum, tensor_shape=shapes.to_proto(array.shape))
    if dtype is dtypes.STRING:
        proto.string_val.extend(array.flat)
    elif array.size == 1 and dtype in (dtypes.FLOAT32, dtypes.INT32, dtypes.INT64, dtypes.BOOL):
        # As TensorFlow writes a single value. Some converters read no other form.
        getattr(proto, dtype.field).append(array.item())
    elif content:
        proto.tensor_content = bytes(raw_bytes(array))
    return proto


def same(first: Array, second: Array) -> bool:
    """Whether two arrays are the same bit for bit."""
    if first.shape != second.shape or first.dtype != second.dtype:
        return False
    if first.dtype == object:
        return bool((first == second).all())
    return np.array_equal(raw_bytes(first), raw_bytes(second))
