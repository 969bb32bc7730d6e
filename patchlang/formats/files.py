"""Reading a graph in whichever form it has, and writing files whole or not at all."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from google.protobuf.message import DecodeError, Message

from ..diagnostics import InputError, a, accessing, counted
from ..graph.schema import GraphDef, NodeDef, copied
from ..graph.snapshot import MAX_GRAPH_BYTES, Record, Snapshot
from .binary import BinaryGraph
from .sniff import identify
from .text import TextGraph
from .wire import Chunk

Encoded: TypeAlias = BinaryGraph | TextGraph
ModelLike: TypeAlias = "str | os.PathLike[str] | GraphDef"

_TEXT_SUFFIXES = (".pbtxt", ".pbtext", ".txt", ".txtpb", ".textproto", ".prototxt")
_MAX_TEXT_BYTES = 4 * MAX_GRAPH_BYTES  # an escaped byte takes four
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")  # every binary node has one, before its op


@dataclass(frozen=True)
class GraphFile:
    name: str
    encoded: Encoded
    snapshot: Snapshot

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
        binary = BinaryGraph.encode(records, old.header if is_same and isinstance(old, BinaryGraph) else header)
        if sum(map(len, binary.chunks())) > MAX_GRAPH_BYTES:
            raise InputError("the graph would be over protobuf's limit of 2 GB, and nothing could read it")
        return binary


def read_model(model: ModelLike) -> GraphFile:
    if isinstance(model, str | os.PathLike):
        return read_graph(Path(model))
    if not isinstance(model, Message) or model.DESCRIPTOR.full_name != GraphDef.DESCRIPTOR.full_name:
        raise InputError(f"a model is a path or a GraphDef, not {a(type(model).__name__)}")
    return decode_graph(model.SerializeToString(deterministic=True), "the graph")


def read_graph(path: Path) -> GraphFile:
    with accessing(path):
        if path.is_dir() and any(path.glob("saved_model.pb*")):
            raise InputError(f"{path} is not a GraphDef: it seems to be a SavedModel")
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            if size > MAX_GRAPH_BYTES and (size > _MAX_TEXT_BYTES or not _is_text(file.peek())):
                raise InputError(f"{path} is over the limit of 2 GB for a graph")
            data = file.read()
        return decode_graph(data, str(path))


def decode_graph(data: bytes, name: str) -> GraphFile:
    try:
        encoded = TextGraph.split(data, name) if _is_text(data) else BinaryGraph.split(data)
        snapshot = encoded.decode()
        for index, record in enumerate(snapshot.records):
            if not record.proto.name or not record.proto.op:
                raise DecodeError(f"node {record.proto.name or index} has no {'op' if record.proto.name else 'name'}")
        if not snapshot.records and not (snapshot.header.library.function or snapshot.header.HasField("versions")):
            raise DecodeError("it has no nodes")
    except (DecodeError, InputError, UnicodeDecodeError) as error:
        if kind := identify(data):
            raise InputError(f"{name} is not a GraphDef: it seems to be {kind}") from None
        if isinstance(error, DecodeError):
            raise InputError(f"{name} is not a GraphDef, or is damaged: {error}") from None
        raise
    return GraphFile(name, encoded, snapshot)


def is_text_path(path: Path, otherwise: bool) -> bool:
    suffix = path.suffix.lower()
    return suffix in _TEXT_SUFFIXES or (otherwise and suffix != ".pb")


def write_file(path: Path, chunks: Iterable[Chunk]) -> None:
    with accessing(path, "write"):
        if path.exists() and not path.is_file():  # such as /dev/stdout, which must not be replaced
            with path.open("wb") as file:
                file.writelines(chunks)
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.tmp")
        try:
            with draft.open("xb") as file:
                file.writelines(chunks)
                if target.exists():  # a power cut must not cost the old file as well
                    file.flush()
                    os.fsync(file.fileno())
                    shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _is_text(data: bytes) -> bool:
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
