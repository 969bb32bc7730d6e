"""`inputmeta.yml`, in which an NPU's toolchain describes a data set and its preprocessing."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..access import read_source
from ..diagnostics import InputError, Span
from ..formats.yaml_nodes import YamlReader
from ..graph.arrays import Array
from ..wording import listing
from . import data, media
from .client import TensorFlow


@dataclass(frozen=True)
class MetaInput:
    """Its preprocessing is brought to one order: reverse the channels, subtract the mean, scale."""

    lid: str
    span: Span
    listing: Path  # the file that lists the samples
    column: int
    shape: tuple[int, ...] | None
    channels_first: bool
    is_reversed: bool
    mean: Array
    scale: Array

    def parameters(self) -> dict[str, Any]:
        """Those of std/preprocess."""
        mean, scale = (each.item() if each.size == 1 else each.tolist() for each in (self.mean, self.scale))
        layout = "NCHW" if self.channels_first else "NHWC"
        return {"reverse_channels": self.is_reversed, "mean": mean, "scale": scale, "model_layout": layout}

    def samples(self, tf: TensorFlow, is_raw: bool) -> data.DataSet:
        rows = data.listed(self.listing, [Path(), self.listing.parent], self.column + 1)
        raw = data.DataSet([row[-1] for row in rows], partial(data.load_sample, tf=tf))
        return raw if is_raw else raw.map(partial(self._prepared, tf))

    def _prepared(self, tf: TensorFlow, sample: Array) -> Array:
        value: Array = media.shaped(sample, self.shape or (-1,) * 4, tf, self.channels_first)
        if not (self.is_reversed or self.mean.any() or (self.scale != 1).any()):
            return value
        axis = -3 if self.channels_first and value.ndim > 2 else -1
        value = np.moveaxis(np.atleast_1d(value), axis, -1)
        try:
            value = (value[..., :: -1 if self.is_reversed else 1] - self.mean) * self.scale
        except (TypeError, ValueError):
            raise InputError(
                f"this port's mean and scale do not fit a sample of shape {list(sample.shape)}", span=self.span
            ) from None
        return np.asarray(np.moveaxis(value, -1, axis), np.float32)


def read_inputmeta(path: Path) -> list[MetaInput]:
    """The ports that are inputs. Keys that only the compiler needs are ignored."""
    reader, ports = YamlReader(read_source(path)), []
    top = reader.fields(reader.document(), required=["input_meta"])["input_meta"]
    for node in reader.items(reader.fields(top, required=["databases"])["databases"]):
        database = reader.fields(node, required=["path", "ports"])
        if "type" in database and reader.text(database["type"]) != "TEXT":
            raise InputError("only a database of type TEXT can be read", span=reader.span(database["type"]))
        # The toolchain takes it from the working folder, which is usually the one with this file.
        named = Path(reader.text(database["path"]))
        samples = named if named.exists() else path.parent / named
        for column, port in enumerate(reader.items(database["ports"])):
            fields = reader.fields(port, required=["lid"])
            if not ("redirect_to_output" in fields and reader.flag(fields["redirect_to_output"])):
                ports.append(_port(reader, fields, samples, column))
    if not ports:
        raise InputError("there is no port for an input", span=reader.span(top))
    return ports


def _port(reader: YamlReader, fields: dict[str, Any], samples: Path, column: int) -> MetaInput:
    layout = reader.text(fields["layout"]).lower() if reader.items(fields.get("layout")) else "nhwc"
    if layout not in ("nhwc", "nchw"):
        raise InputError("expected nhwc or nchw", span=reader.span(fields["layout"]))
    shape = tuple(int(reader.number(size)) or -1 for size in reader.items(fields.get("shape")))
    is_reversed, mean, scale = False, np.zeros(1), np.ones(1)
    steps = reader.fields(fields["preprocess"]) if reader.items(fields.get("preprocess")) else {}
    for key, node in steps.items():
        if key == "reverse_channel" and reader.flag(node):
            is_reversed, mean, scale = True, mean[::-1], scale[::-1]
        elif key in ("mean", "scale") and (numbers := [reader.number(item) for item in reader.items(node)]):
            if key == "scale" and not all(numbers):
                raise InputError("a scale cannot be 0", span=reader.span(node))
            values = np.array(numbers[:1] if len(set(numbers)) == 1 else numbers)
            if len({values.size, mean.size, scale.size} - {1}) > 1:
                raise InputError("the mean and the scale differ in length", span=reader.span(node))
            mean, scale = (values / scale, scale) if key == "mean" else (mean, values)
    lid = fields["lid"]
    return MetaInput(
        reader.text(lid), reader.span(lid), samples, column, shape or None, layout == "nchw", is_reversed, mean, scale
    )


def matched(ports: Sequence[MetaInput], inputs: Sequence[str]) -> dict[str, MetaInput]:
    """The compiler makes an id of a node's name and a number. Where that leads nowhere, the order decides."""

    def plain(name: str) -> str:
        return re.sub(r"\W", "_", name)

    found: dict[str, MetaInput] = {}
    for port in ports:
        wishes = plain(port.lid), plain(re.sub(r"^attach_|(/out\d+)?_\d+$", "", port.lid))
        if name := next(
            (name for wish in wishes for name in inputs if plain(name) == wish and name not in found), None
        ):
            found[name] = port
    free = [name for name in inputs if name not in found]
    left = [port for port in ports if all(port is not other for other in found.values())]
    if left and len(left) != len(free):
        raise InputError(
            f"cannot tell which input {left[0].lid} is",
            f"the inputs are {listing(inputs) or 'none'}",
            span=left[0].span,
        )
    return found | dict(zip(free, left, strict=False))
