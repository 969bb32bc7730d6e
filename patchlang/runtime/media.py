"""Images and sounds, decoded and brought to the shape that an input takes. TensorFlow's own ops do the work."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..graph import arrays
from ..graph.arrays import Array
from ..graph.schema import AttrValue
from ..graph.shapes import Shape
from .client import TensorFlow, pack, unpack

_LUMINANCE = np.array([[0.299], [0.587], [0.114]], np.float32)


class Recording(np.ndarray[Any, Any]):
    """It keeps its class through arithmetic, so that `load("cat.jpg") / 255` is still resized."""

    encoded: bytes | None = None  # the file's bytes, for an input that takes those


class Picture(Recording):
    """[height, width, channels]"""


class Sound(Recording):
    """[samples, channels]"""


def apply_op(tf: TensorFlow, op: str, *values: Array, **flags: bool) -> Array:
    """The first output of an op."""
    settings = [[key, AttrValue(b=flag).SerializeToString()] for key, flag in flags.items()]
    return unpack(tf.call("execute", op, settings, [(False, [pack(value, None)]) for value in values], 2)[0])


def decoded(data: bytes, tf: TensorFlow) -> Recording:
    contents = arrays.strings([data], ())
    if data[:4] == b"RIFF" and data[8:12] == b"WAVE":
        recording: Recording = apply_op(tf, "DecodeWav", contents).view(Sound)
    else:
        recording = apply_op(tf, "DecodeImage", contents, expand_animations=False).view(Picture)
    recording.encoded = data
    return recording


def shaped(value: Any, shape: Shape, tf: TensorFlow, channels_first: bool | None = None) -> Any:
    """A recording as one sample for an input of this shape."""
    if shape and isinstance(value, Picture) and value.ndim == 3:
        return _shaped_picture(np.asarray(value), shape, tf, channels_first)
    if shape and isinstance(value, Sound) and value.ndim == 2:
        return _shaped_sound(np.asarray(value), shape)
    return value


def _shaped_picture(image: Array, shape: tuple[int, ...], tf: TensorFlow, channels_first: bool | None) -> Array:
    if len(shape) < 3:  # flattened, as for MNIST
        return _with_channels(image, 1 if shape[-1] == math.prod(image.shape[:2]) else -1).ravel()
    if len(shape) == 3 and shape[0] in (1, -1) and shape[2] > 4 and channels_first is None:  # a batch without channels
        return _shaped_picture(image, (*shape, 1), tf, False)[..., 0]
    dims = shape[-3:]
    channels_first = dims[0] in (1, 3) and dims[2] not in (1, 3, 4) if channels_first is None else channels_first
    *size, channels = (*dims[1:], dims[0]) if channels_first else dims
    image = _with_channels(image, channels)
    size = [own if wanted < 0 else wanted for own, wanted in zip(image.shape, size, strict=False)]
    if size != list(image.shape[:2]):
        batch = image[None].astype(np.float32)
        image = _like(
            image, apply_op(tf, "ResizeBilinear", batch, np.array(size, np.int32), half_pixel_centers=True)[0]
        )
    return image.transpose(2, 0, 1) if channels_first else image


def _with_channels(image: Array, wanted: int) -> Array:
    if wanted not in (1, 3):
        return image
    image = image[..., : 3 if image.shape[2] > 2 else 1]  # without alpha
    return _like(image, image @ _LUMINANCE) if image.shape[2] > wanted else image.repeat(wanted // image.shape[2], 2)


def _like(image: Array, floats: Array) -> Array:
    return (floats if image.dtype.kind == "f" else np.rint(floats)).astype(image.dtype)


def _shaped_sound(sound: Array, shape: tuple[int, ...]) -> Array:
    has_channels = len(shape) > 1 and 0 < shape[-1] <= 8
    length = shape[-1 - has_channels]
    if not has_channels or shape[-1] != sound.shape[1]:
        sound = sound.mean(1, keepdims=True).repeat(shape[-1] if has_channels else 1, 1)
    if length >= 0:
        sound = np.pad(sound[:length], [(0, max(0, length - len(sound))), (0, 0)])
    return sound if has_channels else sound[:, 0]
