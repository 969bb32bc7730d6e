"""A graph's file, binary or text."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from ..access import accessing
from ..diagnostics import InputError, Source
from ..graph.schema import GraphDef, NodeDef, copied
from ..graph.snapshot import MAX_GRAPH_BYTES, Record, Snapshot
from ..wording import counted
from .binary import BinaryGraph
from .bundle import Bundle
from .sniff import identify
from .text import TextGraph, parse_text
from .wire import Chunk

Encoded: TypeAlias = BinaryGraph | TextGraph

_TEXT_SUFFIXES = (".pbtxt", ".pbtext", ".txt", ".txtpb", ".textproto", ".prototxt")
_LONG_TEXT_BYTES = MAX_GRAPH_BYTES
_MAX_TEXT_BYTES = 4 * MAX_GRAPH_BYTES  # an escaped byte takes four
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")  # every binary node has one, before its op


@dataclass(frozen=True)
class GraphFile:
    name: str
    encoded: Encoded
    snapshot: Snapshot
    bundle: Bundle | None = None  # the rest of a SavedModel or checkpoint

    @property
    def is_text(self) -> bool:
        return isinstance(self.encoded, TextGraph)

    def writes_text(self, output: Path) -> bool:
        """An extension other than the model's own may pick another form."""
        is_same = output.suffix == Path(self.name).suffix
        return self.is_text if is_same else is_text_path(output, self.is_text)

    def encode(self, records: Sequence[Record], header: GraphDef, as_text: bool) -> Encoded:
        """An edited version of this file, as like it as can be."""
        old = self.encoded
        if as_text:
            if isinstance(old, BinaryGraph):
                _refuse_unknown_fields(self.name, [header, *(record.proto for record in records)])
            return TextGraph.encode(records, header, old if isinstance(old, TextGraph) else None)
        is_same = isinstance(old, BinaryGraph) and header is self.snapshot.header
        return encode_binary(records, old.header if is_same and isinstance(old, BinaryGraph) else header)


class OtherKindError(InputError):
    def __init__(self, name: str, kind: str) -> None:
        super().__init__(f"{name} is not a GraphDef: it seems to be {kind}")
        self.kind = kind


def encode_binary(records: Sequence[Record], header: GraphDef | bytes) -> BinaryGraph:
    binary = BinaryGraph.encode(records, header)
    if sum(map(len, binary.chunks())) > MAX_GRAPH_BYTES:
        raise InputError("the graph would be over protobuf's limit of 2 GB, and nothing could read it")
    return binary


def read_graph(path: Path) -> GraphFile:
    with accessing(path):
        if path.is_dir():
            raise InputError(f"{path} is a folder, not a GraphDef", "`patchlang freeze` makes one of a SavedModel")
        return read_long_text(path) or decode_graph(read_bytes(path), str(path))


def read_bytes(path: Path) -> bytes:
    if path.stat().st_size > MAX_GRAPH_BYTES:
        raise InputError(f"{path} is over the limit of 2 GB for a graph")
    return path.read_bytes()


def read_long_text(path: Path) -> GraphFile | None:
    """A GraphDef's text may be longer than a graph's limit, and is then too long to hold. None for any other file."""
    if not _LONG_TEXT_BYTES < path.stat().st_size <= _MAX_TEXT_BYTES:
        return None
    with path.open("rb", buffering=2**20) as file:
        if not is_text(start := file.read(2**16)) or identify(start):
            return None
        file.seek(0)
        return _decoded(lambda: TextGraph.split_stream(file, str(path)), start, str(path))


def decode_graph(data: bytes, name: str) -> GraphFile:
    return _decoded(lambda: TextGraph.split(data, name) if is_text(data) else BinaryGraph.split(data), data, name)


def _decoded(split: Callable[[], Encoded], data: bytes, name: str) -> GraphFile:
    """`data` is the file or its start, to tell what else it may be."""
    try:
        encoded = split()
        snapshot = encoded.decode()
        for index, record in enumerate(snapshot.records):
            if not record.proto.name or not record.proto.op:
                raise DecodeError(f"node {record.proto.name or index} has no {'op' if record.proto.name else 'name'}")
        if not snapshot.records and not (snapshot.header.library.function or snapshot.header.HasField("versions")):
            raise DecodeError("it has no nodes")
    except (DecodeError, InputError, UnicodeDecodeError) as error:
        if kind := identify(data):
            raise OtherKindError(name, kind) from None
        if isinstance(error, DecodeError):
            raise InputError(f"{name} is not a GraphDef, or is damaged: {error}") from None
        raise
    return GraphFile(name, encoded, snapshot)


def is_text_path(path: Path, otherwise: bool) -> bool:
    suffix = path.suffix.lower()
    return suffix in _TEXT_SUFFIXES or (otherwise and suffix != ".pb")


def as_binary(data: bytes, kind: Any, name: str) -> bytes:
    """A message of this kind, from either form."""
    return (
        bytes(parse_text(Source(name, data.decode("utf-8-sig")), kind()).SerializeToString()) if is_text(data) else data
    )


def as_text(chunks: list[Chunk], kind: Any) -> list[Chunk]:
    return [text_format.MessageToString(kind.FromString(b"".join(chunks)), as_utf8=True).encode()]


def is_text(data: bytes) -> bool:
    return not _CONTROL_BYTE.search(data, 0, 4096)


def _refuse_unknown_fields(name: str, messages: Iterable[GraphDef | NodeDef]) -> None:
    lost = 0
    for message in messages:
        known = copied(message)
        known.DiscardUnknownFields()
        lost += message.ByteSize() - known.ByteSize()
    if lost:
        raise InputError(
            f"{name} has {counted(lost, 'byte')} in fields that TensorFlow does not define, which text cannot hold",
            "write a binary graph, which keeps them",
        )
