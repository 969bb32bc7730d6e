"""Whether nodes and functions of two graphs say the same. How an input is spelled does not count."""

from __future__ import annotations

import hashlib
from contextlib import suppress

import numpy as np

from ...diagnostics import MisfitError
from ...graph import arrays, attrs
from ...graph.arrays import Array
from ...graph.model import Model
from ...graph.node import Node
from ...graph.schema import copied

_MOST_LISTED = 16  # values of a constant that a patch writes out


def large_value(node: Node) -> Array | None:
    """The value of a constant that belongs in an .npz file."""
    if node.op == "Const" and not attrs.is_abridged(node):
        with suppress(MisfitError):
            value: Array | None = attrs.value_of(node, "value")
            if isinstance(value, np.ndarray) and value.size > _MOST_LISTED and value.dtype.kind in "biufc":
                return value
    return None


class Likeness:
    def __init__(self) -> None:
        self._digests: dict[tuple[int, int], tuple[bytes, object]] = {}  # with what the ids are of, to keep them so

    def digest(self, node: Node) -> bytes:
        """Of all but a node's name and inputs. A large constant counts by its value, however that is encoded."""
        if (key := (id(node.proto), id(node.weights))) not in self._digests:
            proto = copied(node.proto)
            proto.name = ""
            del proto.input[:]
            content = node.weights or b""
            if (value := large_value(node)) is not None:
                content = arrays.raw_bytes(value)
                proto.attr["value"].s = repr((value.shape, value.dtype)).encode()
            digest = hashlib.sha256(proto.SerializeToString(deterministic=True))
            digest.update(content)
            self._digests[key] = digest.digest(), (node.proto, node.weights)
        return self._digests[key][0]

    def same(self, old: Node, new: Node) -> bool:
        return self.digest(old) == self.digest(new) and wiring(old) == wiring(new)

    def same_function(self, old: Model, new: Model, name: str) -> bool:
        if name not in old.library or old.library[name] == new.library[name]:
            return name in old.library
        first, second = old.function(name), new.function(name)
        if not same_frame(old, new, name) or first.names.keys() != second.names.keys():
            return False
        ends = [([t.name for t in function.outputs], function.control_outputs()) for function in (first, second)]
        return ends[0] == ends[1] and all(self.same(node, second.names[key]) for key, node in first.names.items())


def same_frame(old: Model, new: Model, name: str) -> bool:
    """Whether two functions differ only in their bodies."""
    frames = [copied(model.library[name]) for model in (old, new)]
    for frame in frames:
        for field in ("node_def", "ret", "control_ret"):
            frame.ClearField(field)
    return frames[0] == frames[1]


def wiring(node: Node) -> tuple[list[str], set[str]]:
    return [tensor.name for tensor in node.inputs], {control.name for control in node.controls}
