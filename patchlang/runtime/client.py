"""TensorFlow as the rest of patchlang sees it: one job's use of a worker."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ..diagnostics import InputError
from ..graph import arrays, dtypes
from ..graph.arrays import Array
from ..graph.dtypes import DType
from ..graph.node import Node, is_list
from ..graph.schema import GraphDef, OpDef, OpList
from . import process
from .process import DEFAULT_TIMEOUT, RunError

_REVIEWED = frozenset(
    op
    for line in Path(__file__).with_name("safe_ops.txt").read_text(encoding="utf-8").splitlines()
    for op in line.partition("#")[0].split()
)
_builtin_ops: dict[str, OpDef] = {}  # the same in every worker


class TensorFlow:
    def __init__(self, libraries: Sequence[Path] = (), timeout: float = DEFAULT_TIMEOUT) -> None:
        self._libraries = [str(path.absolute()) for path in libraries]
        self._timeout = timeout
        self._process = process.acquire()
        self._keys = count()
        self._graphs: set[int] = set()
        self._weights: dict[int, object] = {}  # held, so that their ids stay theirs

    def __enter__(self) -> TensorFlow:
        return self

    def __exit__(self, *_: object) -> None:
        if self._libraries:
            self._process.stop()
        elif self._process.is_alive:
            self.reset()
            process.release(self._process)

    def reset(self) -> None:
        """Free all graphs and weights. Those who still need theirs will find them closed, and open them again."""
        if self._graphs or self._weights:
            self._process.post("reset")
        self._graphs.clear()
        self._weights.clear()

    def call(self, name: str, *arguments: Any) -> Any:
        if not self._process.is_alive:
            self._process = process.acquire()
            self._graphs.clear()
            self._weights.clear()
            self.call("ops", self._libraries)
        return self._process.call(name, arguments, self._timeout)

    @contextmanager
    def limited(self, seconds: float) -> Iterator[None]:
        usual = self._timeout
        self._timeout = min(usual, seconds)
        try:
            yield
        finally:
            self._timeout = usual

    @cached_property
    def ops(self) -> Mapping[str, OpDef]:
        if not _builtin_ops:
            _builtin_ops.update(self._list_ops([]))
        try:
            return self._list_ops(self._libraries) if self._libraries else _builtin_ops
        except RunError as error:
            raise InputError(f"cannot load an op library: {error.message}") from None

    def _list_ops(self, libraries: list[str]) -> dict[str, OpDef]:
        return {op.name: op for op in OpList.FromString(bytes(self.call("ops", libraries))).op}

    def is_safe(self, op: str) -> bool:
        """Whether TensorFlow may be shown this op: it stays within memory, or the user has loaded it."""
        return op in self.ops and (op in _REVIEWED or op not in _builtin_ops)

    def open(self, graph: GraphDef) -> int:
        """Import a graph that holds only safe ops."""
        key = next(self._keys)
        try:
            self.call("open", key, graph.SerializeToString())
        finally:
            self._graphs.add(key)
        return key

    def is_open(self, key: int | None) -> bool:
        return key in self._graphs and not self._process.is_stopped

    def close(self, key: int | None) -> None:
        if self.is_open(key):
            self._process.post("close", key)
            self._graphs -= {key}

    def store(self, holder: object, value: Array, dtype: DType | None) -> int:
        """Upload weights, once for all the graphs that share the object which holds them."""
        if (key := id(holder)) not in self._weights:
            self.call("store", key, pack(value, dtype))
            self._weights[key] = holder
        return key

    def execute(self, node: Node, values: Sequence[Array]) -> list[Array]:
        """Run one node on these values of its inputs."""
        assert self.is_safe(node.op)
        packed = [pack(value, tensor.dtype) for value, tensor in zip(values, node.inputs, strict=True)]
        return list(
            map(unpack, self.call("execute", node.op, pack_attrs(node), grouped(node, packed), len(node.outputs)))
        )


def pack(value: Array, dtype: DType | None) -> list[Any]:
    dtype = dtype or arrays.dtype_of(value)
    return [dtype.enum, value.shape, list(value.flat) if dtype is dtypes.STRING else arrays.raw_bytes(value)]


def unpack(tensor: list[Any]) -> Array:
    enum, shape, data = tensor
    dtype = dtypes.from_enum(enum)
    if dtype is None:
        raise RunError(f"TensorFlow gave a tensor of unknown type {enum}")
    if dtype is dtypes.STRING:
        return arrays.strings(data, shape)
    return np.frombuffer(data, arrays.numpy_type(dtype)).reshape(shape)


def pack_attrs(node: Node) -> list[Any]:
    specs = node.graph.model.attr_specs(node.op)
    return [[key, value.SerializeToString()] for key, value in node.proto.attr.items() if key in specs]


def grouped(node: Node, items: list[Any]) -> list[Any]:
    """One item for each input, grouped as the op's definition has them."""
    groups = [(is_list(arg), items[group.start : group.stop]) for arg, group in node.input_groups()]
    if sum(len(group) for _, group in groups) != len(items) or not all(many or group for many, group in groups):
        raise RunError(f"{node} has the wrong number of inputs")
    return groups
