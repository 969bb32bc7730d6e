"""A graph at one moment, as immutable records: what files are read into and written from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

from ..diagnostics import Span
from .schema import FunctionDef, GraphDef, NodeDef, copied

MAX_GRAPH_BYTES = 2**31 - 1  # what protobuf, and so TensorFlow, can parse
WEIGHTS_BYTES = 4096  # constants from this size up keep their data outside the message

# A tensor as (node id, port). An id outlives renaming and passes to a node's replacement, so a Ref
# means "the same tensor" in every snapshot of one model.
Ref: TypeAlias = tuple[int, int]


class Record(NamedTuple):
    """A node. Its message is shared and must not be changed."""

    id: int
    proto: NodeDef
    weights: memoryview | None = None  # a large constant's `tensor_content`, left where it was read
    encoded: memoryview | None = None  # the node's bytes in a binary file, if it is still as read

    def whole(self) -> NodeDef:
        """The message with its weights put back."""
        if self.weights is None:
            return self.proto
        proto = copied(self.proto)
        proto.attr["value"].tensor.tensor_content = bytes(self.weights)
        return proto


class Origin(NamedTuple):
    """The statement that changed a node, and the match that it was editing."""

    span: Span
    match: str = ""


class FunctionEdit(NamedTuple):
    outline: FunctionDef | None  # all but the nodes, if the signature may have changed
    returned: dict[str, str]
    changes: dict[str, Record | None]


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Holds only what changed since `parent`, so taking one costs what a statement touched."""

    changes: dict[int, Record | None]
    base: GraphDef  # the header, without the edits of functions in the snapshots that share it
    parent: Snapshot | None = None
    outputs: dict[int, Ref] | None = None  # keyed by ids that follow an output through edits
    moved: dict[Ref, Ref] = field(default_factory=dict)  # what took the place of tensors that are gone
    origins: dict[int | str, Origin] = field(default_factory=dict)  # by node id or function name
    functions: dict[str, FunctionEdit] = field(default_factory=dict)

    def since(self, ancestor: Snapshot | None = None) -> list[Snapshot]:
        """The snapshots after `ancestor`, up to this one, oldest first."""
        history: list[Snapshot] = []
        snapshot: Snapshot | None = self
        while snapshot is not None and snapshot is not ancestor:
            history.append(snapshot)
            snapshot = snapshot.parent
        return history[::-1]

    @cached_property
    def records(self) -> list[Record]:
        nodes: dict[int, Record | None] = {}
        for snapshot in self.since():
            nodes.update(snapshot.changes)
        return [record for record in nodes.values() if record]

    @cached_property
    def header(self) -> GraphDef:
        """All but the main graph's nodes: versions, the function library, unknown fields."""
        edits: defaultdict[str, list[FunctionEdit]] = defaultdict(list)
        for snapshot in self.since():
            if snapshot.base is self.base:  # a new base has all earlier edits in it
                for name, edit in snapshot.functions.items():
                    edits[name].append(edit)
        return with_functions(self.base, edits, lambda old: _edited(old, edits[old.signature.name]))

    @property
    def size(self) -> int:
        """How many nodes there are, in functions too."""
        return len(self.records) + sum(len(function.node_def) for function in self.header.library.function)


def with_functions(header: GraphDef, names: Collection[str], change: Callable[[FunctionDef], FunctionDef]) -> GraphDef:
    """The header with the named functions changed, each in its place."""
    if not names:
        return header
    header = copied(header)
    for function in header.library.function:
        if function.signature.name in names:
            function.CopyFrom(change(function))
    return header


def _edited(old: FunctionDef, edits: list[FunctionEdit]) -> FunctionDef:
    nodes: dict[str, Record | None] = {node.name: Record(0, node) for node in old.node_def}
    function = copied(next((edit.outline for edit in reversed(edits) if edit.outline), old))
    del function.node_def[:]
    for edit in edits:
        nodes |= edit.changes
        function.ret.update(edit.returned)
    function.node_def.extend(record.whole() for record in nodes.values() if record)
    return function
