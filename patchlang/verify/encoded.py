"""Strings that the op which reads them can parse: images, sounds, examples, numbers and words."""

from __future__ import annotations

import math

import numpy as np

from ..graph import arrays, attrs, dtypes
from ..graph.arrays import Array
from ..graph.node import Node
from ..graph.schema import Example
from ..runtime.client import TensorFlow
from ..runtime.media import apply_op
from .hints import Hint

_WORDS = ("The", "of", "and", "MODEL", "good!", "bad,", "a", "b", "1", "2", "def", "return", "if", "é", " x")
_RATE = 16_000


def encoded(hint: Hint, shape: tuple[int, ...], rng: np.random.Generator, tf: TensorFlow) -> Array:
    words = _spellings(hint.words) if hint.words else arrays.strings(_WORDS, (len(_WORDS),))
    return arrays.strings([_one(hint.decoder, words, rng, tf) for _ in range(math.prod(shape))], shape)


def _spellings(words: list[bytes]) -> Array:
    """As they are, as people also write them, and one that is unknown."""
    spelled = [each for word in words for each in (word, word, word.upper(), word + b",")]
    return arrays.strings([*spelled, b"zqx"], (len(spelled) + 1,))


def _one(decoder: Node | None, words: Array, rng: np.random.Generator, tf: TensorFlow) -> bytes | str:
    op = decoder.op if decoder else ""
    if op == "DecodeWav":
        # A tone in noise, since noise alone has the same spectrum every time.
        tone = np.sin(np.arange(_RATE) * rng.uniform(0.05, 1.0)) * rng.uniform(0.05, 0.6)
        sound = (tone + rng.normal(0, 10 ** rng.uniform(-3, -1), _RATE)).astype(np.float32)
        return bytes(apply_op(tf, "EncodeWav", sound[:, None], np.array(_RATE, np.int32)).item())
    if op in ("DecodeJpeg", "DecodePng", "DecodeImage", "DecodeGif", "DecodeBmp", "DecodeAndCropJpeg"):
        image = rng.integers(0, 256, (30, 40, 3), np.uint8).repeat(8, 0).repeat(8, 1)
        return bytes(apply_op(tf, "EncodePng" if op == "DecodePng" else "EncodeJpeg", image).item())
    if decoder and op.startswith(("ParseExample", "ParseSingleExample")):
        return _example(decoder, words, rng)
    if op == "StringToNumber":
        return str(rng.integers(0, 100))
    return b" ".join(rng.choice(words, 1 if op.startswith("LookupTable") else 6))


def _example(parser: Node, words: Array, rng: np.random.Generator) -> bytes:
    example = Example()
    dense_shapes = attrs.value_of(parser, "dense_shapes") or []
    sizes = [abs(math.prod(shape)) if isinstance(shape, list) else 1 for shape in dense_shapes]
    for kind, types in (("dense_keys", "Tdense"), ("sparse_keys", "sparse_types")):
        for index, (key, dtype) in enumerate(
            zip(_keys(parser, kind), attrs.value_of(parser, types) or [], strict=False)
        ):
            feature = example.features.feature[key]
            size = sizes[index] if kind == "dense_keys" and index < len(sizes) else 1
            if dtype is dtypes.STRING:
                feature.bytes_list.value.extend(rng.choice(words, size))
            elif dtype is dtypes.INT64:
                feature.int64_list.value.extend(rng.integers(0, 2, size).tolist())
            else:
                feature.float_list.value.extend(rng.normal(size=size).tolist())
    return example.SerializeToString(deterministic=True)


def _keys(parser: Node, kind: str) -> list[str]:
    """A parser has its keys in an attr, in one input or in a list of inputs, by its age."""
    if keys := attrs.value_of(parser, kind):
        return list(keys)
    inputs = [parser.inputs[position] for arg, group in parser.input_groups() if arg.name == kind for position in group]
    constants = [node for tensor in inputs if (node := tensor.behind_identities().node).op == "Const"]
    return [key.decode(errors="replace") for node in constants for key in attrs.value_of(node, "value").flat]
