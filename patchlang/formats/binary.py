"""Binary GraphDefs. Nodes are read and written one by one, so an untouched one keeps its bytes."""

from __future__ import annotations

import mmap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count

from google.protobuf.message import DecodeError

from ..graph.schema import GraphDef, NodeDef, copied
from ..graph.snapshot import WEIGHTS_BYTES, Record, Snapshot
from . import wire
from .wire import Chunk

# Field numbers, from a graph down to a constant's data.
_NODE, _ATTR, _KEY, _VALUE, _TENSOR, _CONTENT = 1, 5, 1, 2, 8, 4
_LARGE = 2**20
_VALUE_KEY = b"".join(wire.nested(_KEY, [b"value"]))


@dataclass(frozen=True)
class BinaryGraph:
    nodes: list[memoryview | list[Chunk]]  # as read, or in pieces
    header: bytes

    @classmethod
    def split(cls, data: Chunk) -> BinaryGraph:
        view = memoryview(data)
        nodes: list[memoryview | list[Chunk]] = []
        header = []
        for field in wire.fields(view):
            if field.number != _NODE:
                header.append(view[field.start : field.end])
            elif field.content is None:
                raise DecodeError(f"byte {field.start:,} starts no node")
            else:
                nodes.append(field.content)
        return cls(nodes, b"".join(header))

    @classmethod
    def encode(cls, records: Sequence[Record], header: GraphDef | bytes) -> BinaryGraph:
        rest = header if isinstance(header, bytes) else header.SerializeToString(deterministic=True)
        return cls([record.encoded or _encode_node(record) for record in records], rest)

    def decode(self) -> Snapshot:
        return self._snapshot(map(_decode_node, count(), self.nodes))

    def reread(self, records: Sequence[Record]) -> Snapshot:
        """Decode what was encoded from these records. Bytes that they were decoded from need no second look."""
        pairs = zip(records, self.nodes, strict=True)
        return self._snapshot(old if old.encoded is node else _decode_node(old.id, node) for old, node in pairs)

    def _snapshot(self, records: Iterable[Record]) -> Snapshot:
        return Snapshot({record.id: record for record in records}, GraphDef.FromString(self.header))

    def chunks(self) -> list[Chunk]:
        return self._chunks

    @cached_property
    def _chunks(self) -> list[Chunk]:
        nodes = (wire.nested(_NODE, node if isinstance(node, list) else [node]) for node in self.nodes)
        return [*chain.from_iterable(nodes), self.header]


def _decode_node(identity: int, node: memoryview | list[Chunk]) -> Record:
    if not isinstance(node, list):
        return _decode_bytes(identity, node)
    *head, last = node
    if head and len(last) >= _LARGE:
        # Weights come last, and decoding does not look at them. So blank pages, which take no memory, stand in.
        blank = mmap.mmap(-1, sum(map(len, node)))
        blank.write(b"".join(head))
        record = _decode_bytes(identity, memoryview(blank))
        if len(record.weights or b"") == len(last):
            return Record(identity, record.proto, last if isinstance(last, memoryview) else memoryview(last))
    return _decode_bytes(identity, memoryview(b"".join(node)))


def _decode_bytes(identity: int, data: memoryview) -> Record:
    for field in wire.fields(data) if len(data) > WEIGHTS_BYTES else ():
        if field.number == _ATTR and field.content and field.content[: len(_VALUE_KEY)] == _VALUE_KEY:
            rest, weights = wire.cut(field.content, (_VALUE, _TENSOR, _CONTENT))
            proto = NodeDef.FromString(b"".join([data[: field.start], *wire.nested(_ATTR, rest), data[field.end :]]))
            if proto.op == "Const" and weights:
                return Record(identity, proto, weights, data)
    return Record(identity, NodeDef.FromString(bytes(data)), None, data)


def _encode_node(record: Record) -> list[Chunk]:
    if record.weights is None:
        return [record.proto.SerializeToString(deterministic=True)]
    proto = copied(record.proto)
    tensor = [proto.attr["value"].tensor.SerializeToString(), *wire.nested(_CONTENT, [record.weights])]
    del proto.attr["value"]
    entry = [_VALUE_KEY, *wire.nested(_VALUE, wire.nested(_TENSOR, tensor))]
    return [proto.SerializeToString(deterministic=True), *wire.nested(_ATTR, entry)]
