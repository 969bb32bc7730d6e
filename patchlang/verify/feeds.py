"""Values for inputs: the user's, fitted to the input, or seeded ones."""

from __future__ import annotations

import math
import zlib
from enum import Enum

import numpy as np

from ..diagnostics import InputError, MisfitError, PatchlangError
from ..edit.literals import to_array
from ..graph import arrays, dtypes, ops, shapes
from ..graph.arrays import Array
from ..graph.node import Tensor
from ..graph.shapes import Shape
from ..runtime import media
from ..runtime.data import DataSet
from ..runtime.shapes import Shapes
from .claims import Feed
from .demands import demanded
from .encoded import encoded
from .hints import Hint, hint_for, is_sound
from .marks import WIDE
from .sizes import Template


class Scale(Enum):
    """The kinds of sample. `Relu6` and `Relu` agree on small values, and `Abs` changes no positive one."""

    POSITIVE = 0  # what most models can run on, so it comes first
    UNIT = 1
    WIDE = 2
    FINE = 3
    SWITCHED = 4  # as UNIT, with flags and defaults at a second value
    MARKED = 5  # as UNIT, with an input's marks if it has any, in as many turns as they need


class InputMaker:
    """Makes values for one input."""

    def __init__(self, tensor: Tensor, inferred: Shapes) -> None:
        self.tensor, self.tf = tensor, inferred.tf
        self.dtype = tensor.dtype or dtypes.FLOAT32
        self.declared = declared_shape(tensor, inferred)
        likely = None if shapes.is_known(self.declared) else demanded(tensor, inferred)
        self.hint = hint_for(tensor, Template(self.declared, likely), inferred)
        declared = () if self.declared is None and self.hint.is_scalar else self.declared
        likely = (-1,) if self.dtype is dtypes.STRING else likely
        self.template = Template(declared, likely, not shapes.is_known(declared) and is_sound(tensor))

    def draw(self, shape: tuple[int, ...], scale: Scale, turn: int = 0) -> Array:
        # By name, so that the values do not hang on the order of the nodes.
        rng = np.random.default_rng([zlib.crc32(str(self.tensor).encode()), scale.value])
        if self.hint.exact is not None:
            return np.asarray(self.hint.exact[scale is Scale.UNIT], arrays.numpy_type(self.dtype))
        if self.hint.marks is not None and scale is Scale.MARKED:
            marks = np.roll(rng.permutation(self.hint.marks), -turn * math.prod(shape))
            return np.resize(marks, shape).astype(arrays.numpy_type(self.dtype))
        if self.hint.keys is not None and scale is not Scale.UNIT:
            return np.asarray(rng.choice(self.hint.keys, shape), arrays.numpy_type(self.dtype))
        if self.dtype is dtypes.STRING:
            return encoded(self.hint, shape, rng, self.tf)
        element = arrays.numpy_type(self.dtype)
        values = np.asarray(_numbers(self.hint, self.dtype, shape, scale, rng))
        if scale is Scale.WIDE and self.dtype.kind == "float" and self.hint.fixed is None and not self.hint.bounds:
            values = np.copysign(values, -self.draw(shape, Scale.UNIT))  # so that each value has had both signs
        if self.hint.padding is not None and scale is Scale.UNIT:
            _pad(values, self.hint.padding)
        if self.dtype.kind == "complex":
            values = values + 1j * _numbers(self.hint, self.dtype, shape, scale, rng)
        return np.asarray(values).astype(element, copy=False)

    def suggestion(self, shape: tuple[int, ...]) -> str:
        """A `feed` line for the user to correct."""
        if self.hint.fixed is not None:
            value = "false" if self.dtype is dtypes.BOOL else str(self.hint.fixed)
        elif self.dtype.kind in ("string", "bool"):
            value = f'load("{self.tensor.node.name.rpartition("/")[2]}.npy")'
        else:
            low, high = self.hint.bounds or (0, 1 if self.dtype.kind == "float" else 10)
            value = f"random({list(shape)}, {low}, {high})"
        return f"feed {self.tensor} = {value}"


def _pad(values: Array, padding: float) -> None:
    """The last third of each sequence, or all of a single value."""
    steps = values.swapaxes(0, 1) if values.ndim > 1 else values.reshape(-1)
    if len(steps) > 1 or values.size == 1:
        steps[-max(1, len(steps) // 3) :] = padding


def _numbers(hint: Hint, dtype: dtypes.DType, shape: tuple[int, ...], scale: Scale, rng: np.random.Generator) -> Array:
    if hint.fixed is not None:
        return np.full(shape, hint.fixed)
    if hint.bounds:
        values = rng.uniform(*hint.bounds, shape)
        if hint.is_whole and scale is Scale.WIDE:
            values.flat[:1] = hint.bounds[1] - 1
        return np.floor(values) if hint.is_whole else values
    if dtype.kind == "bool":
        return rng.random(shape) < 0.7
    if dtype.kind in ("float", "complex"):
        if scale is Scale.POSITIVE:
            return rng.random(shape, np.float32)
        return rng.standard_normal(shape, np.float32) * np.float32({Scale.WIDE: WIDE, Scale.FINE: 0.02}.get(scale, 1))
    if dtype.storage in ("uint8", "int8"):  # pixels, or quantised values
        limits = np.iinfo(dtype.storage)
        return rng.integers(limits.min, limits.max // (8 if scale is Scale.UNIT else 1) + 1, shape)
    # More than a few numbers are no sizes, so they can be large enough to overflow a narrower type.
    most = 100 if math.prod(shape) <= 8 else np.iinfo(dtype.storage).max if "16" in dtype.storage else 1000
    low, high = {Scale.POSITIVE: (1, 3), Scale.WIDE: (-most, most), Scale.FINE: (0, 2)}.get(scale, (0, 8))
    return rng.integers(max(low, 0) if dtype.storage.startswith("u") else low, high, shape)


def declared_shape(tensor: Tensor, inferred: Shapes) -> Shape:
    node = tensor.node
    return node.graph.model.declared_shape(node) if node.op in ops.INPUTS else inferred.shape(tensor)


def fitted(feed: Feed, index: int, source: InputMaker) -> tuple[Array, str | None]:
    """A user's value in the input's type, and a note if it is resized.

    A lone sample gets its batch dimension, and a scalar fills the shape.
    """
    tensor, shape = source.tensor, source.declared
    file = feed.value.files[index] if isinstance(feed.value, DataSet) else None
    given = feed.value.read(file) if file else feed.value
    try:
        if isinstance(given, media.Recording) and source.dtype is dtypes.STRING and given.encoded:
            given, shape = given.encoded, source.template.shape
        elif isinstance(given, media.Recording):
            shape = source.template.shape if shape is None else shape
            if isinstance(given, media.Sound) and source.dtype.kind == "int":  # as the file has them
                given = given * 32768
        value = sample = to_array(given)
        if not shapes.implies(value.shape, shape) and not shapes.implies((1, *value.shape), shape):
            value = sample = media.shaped(value, shape, source.tf)
        value = np.rint(value) if isinstance(given, media.Sound) and source.dtype.kind == "int" else value
        value = np.asarray(to_array(value if isinstance(given, np.ndarray) else given, tensor.dtype))
        if value.ndim == 0 and shapes.is_known(shape):
            value = np.broadcast_to(value, shape)
        elif shape and value.ndim == len(shape) - 1:
            value = value[None].repeat(max(shape[0], 1) if file or isinstance(given, media.Recording) else 1, 0)
        if not shapes.implies(value.shape, shape):
            found = arrays.type_text(to_array(given))
            raise MisfitError(f"it is {shapes.type_text(tensor.dtype, shape)}, but {file or 'the value'} is {found}")
    except PatchlangError as error:
        kind = MisfitError if feed.span else InputError
        raise kind(f"cannot feed {tensor}: {error.message}", span=feed.span) from None
    is_resized = isinstance(given, media.Recording) and sample.size != given.size
    return value, f"the data for {tensor} is brought to the size that it takes" if is_resized else None
