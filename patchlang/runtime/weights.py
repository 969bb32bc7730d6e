"""Reads trained values: a checkpoint's tensors, and a vocabulary among a SavedModel's assets.

The ops that do so are not safe ones. They run here alone, on paths that the caller has vouched for.
"""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..diagnostics import InputError
from ..formats import checkpoint
from ..formats.bundle import Bundle
from ..graph import arrays, dtypes
from ..graph.arrays import Array
from ..graph.dtypes import DType
from ..graph.node import Node
from ..graph.schema import AttrValue, GraphDef
from .client import TensorFlow, pack, unpack
from .copy import CONFIG
from .process import RunError


class Entry(NamedTuple):
    """A tensor in a checkpoint."""

    key: str
    part: str  # of a partitioned variable, as TensorFlow spells it
    dtype: DType


class Checkpoint:
    def __init__(self, bundle: Bundle, tf: TensorFlow) -> None:
        self._bundle, self._tf = bundle, tf
        self._place: tuple[str, str] | None = None

    def entries(self) -> dict[str, tuple[DType | None, tuple[int, ...]]]:
        try:
            listed = self._tf.call("list_checkpoint", *self.locate(needs_data=False))
        except RunError as error:
            raise InputError(f"cannot read the weights at {self._bundle.prefix}: {error.message}") from None
        return {key: (dtypes.from_enum(enum), tuple(shape)) for key, enum, shape in sorted(listed)}

    def read(self, entry: Entry) -> Array:
        folder, pattern = self.locate(needs_data=True)
        inputs = [arrays.strings([pattern], ()), *(arrays.strings([text], (1,)) for text in (entry.key, entry.part))]
        types = AttrValue(list=AttrValue.ListValue(type=[entry.dtype.enum])).SerializeToString()
        try:
            groups = [(False, [pack(value, None)]) for value in inputs]
            return unpack(self._tf.call("restore", folder, [["dtypes", types]], groups))
        except RunError as error:
            raise InputError(f"cannot read {entry.key} from {self._bundle.prefix}: {error.message}") from None

    def locate(self, needs_data: bool) -> tuple[str, str]:
        """The folder, and the name in it. TensorFlow would take a whole path for a glob or a URL."""
        prefix = self._bundle.prefix
        if self._place is None:
            files = list(map(self._bundle.own, checkpoint.weight_files(prefix)))
            is_v2 = bool(files) and files[-1].suffix == ".index"
            if not files or (is_v2 and needs_data and len(files) == 1):
                lacking = f"{prefix}.data-00000-of-00001" if files else f"{prefix}.index"
                raise InputError(f"the {self._bundle.kind}'s weights are missing: there is no {lacking}")
            is_sharded = not is_v2 and files != [prefix]
            place = str(prefix.parent.absolute()), f"./{prefix.name}{'-?????-of-?????' if is_sharded else ''}"
            if not needs_data:
                return place
            self._place = place
        return self._place


def read_vocabulary(table: Node, initializer: Node, path: Path, tf: TensorFlow) -> list[Array]:
    """The keys and values that an `InitializeTableFromTextFile` puts in a table, in the order of the keys."""
    keys, values = (table.proto.attr[key] for key in ("key_dtype", "value_dtype"))
    graph = GraphDef()
    graph.node.add(name="table", op="HashTableV2", attr={"key_dtype": keys, "value_dtype": values})
    graph.node.add(name="path", op="Placeholder", attr={"dtype": AttrValue(type=dtypes.STRING.enum)})
    settings = {key: attr for key, attr in initializer.proto.attr.items() if not key.startswith("_")}
    graph.node.add(name="fill", op="InitializeTableFromTextFileV2", input=["table", "path"], attr=settings)
    graph.node.add(
        name="all", op="LookupTableExportV2", input=["table", "^fill"], attr={"Tkeys": keys, "Tvalues": values}
    )
    try:
        tf.call("start", key := tf.open(graph), CONFIG)
        fed = [["path", pack(arrays.strings([bytes(path.absolute())], ()), None)]]
        found = list(map(unpack, tf.call("run", key, fed, [["all", 0], ["all", 1]], [])))
    except RunError as error:
        raise InputError(f"cannot read {path}: {error.message}") from None
    tf.close(key)
    order = np.argsort(found[0], kind="stable")
    return [column[order] for column in found]
