"""Text GraphDefs.

Protobuf's text codec is slow on the long escaped strings that hold weights. So it only ever sees a
skeleton, in which a short marker stands for each of them.
"""

from __future__ import annotations

import codecs
import re
import uuid
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, BinaryIO

from google.protobuf import text_encoding, text_format

from ..access import uncache
from ..diagnostics import InputError, Source, Span
from ..graph.schema import GraphDef, NodeDef, TensorProto, copied
from ..graph.snapshot import WEIGHTS_BYTES, Record, Snapshot
from .splice import splice
from .text_nodes import parse_leading_nodes
from .wire import Chunk

_MARK = uuid.uuid4().hex
_MARKER = re.compile(f"({_MARK}-[0-9]+)")
_OPENING = re.compile(rb'tensor_content\s*:\s*"')
_CLOSING = re.compile(rb"\n[ \t]*}[ \t\r]*\n")
_GOES_ON = re.compile(rb"""\s*["'#]""")
_BACKSLASH = ord("\\")
_BLOCK = 2**18
_PIECE = 2**20


@dataclass(frozen=True)
class _Blob:
    data: memoryview
    escaped: memoryview | None = None  # as it was read


@dataclass
class TextGraph:
    name: str
    skeleton: str
    blobs: dict[str, _Blob] = field(default_factory=dict)
    bom: bytes = b""
    _parsed: GraphDef | None = None  # the skeleton, with its markers

    @classmethod
    def split(cls, data: bytes, name: str) -> TextGraph:
        blobs: dict[str, _Blob] = {}
        return cls._of(name, _skeleton(data, blobs, keeps_spelling=True), blobs)

    @classmethod
    def split_stream(cls, file: BinaryIO, name: str) -> TextGraph:
        """Holds only a piece of the text at a time, and so forgets how it escapes its weights."""
        blobs: dict[str, _Blob] = {}
        return cls._of(name, b"".join(_skeleton(piece, blobs, keeps_spelling=False) for piece in _pieces(file)), blobs)

    @classmethod
    def _of(cls, name: str, skeleton: bytes, blobs: dict[str, _Blob]) -> TextGraph:
        bom = codecs.BOM_UTF8 if skeleton.startswith(codecs.BOM_UTF8) else b""
        return cls(name, skeleton.decode("utf-8-sig"), blobs, bom)

    @classmethod
    def encode(cls, records: Sequence[Record], header: GraphDef, original: TextGraph | None) -> TextGraph:
        """With an `original`, whose nodes have their positions as ids, only what differs is rewritten."""
        blobs = dict(original.blobs) if original else {}
        markers = {blob.data: marker.encode() for marker, blob in blobs.items()} if header.library.function else {}
        known = {id(blob.data): marker.encode() for marker, blob in blobs.items()}
        graph = copied(header)
        graph.node.extend(record.proto for record in records)
        for node, record in zip(graph.node, records, strict=True):
            if record.weights is not None:
                marker = known.get(id(record.weights)) or _add(blobs, _Blob(record.weights))
                node.attr["value"].tensor.tensor_content = marker
        for tensor in _tensors(graph):
            if len(content := memoryview(tensor.tensor_content)) > WEIGHTS_BYTES // 4:
                tensor.tensor_content = markers.get(content) or (
                    bytes(content) if original else _add(blobs, _Blob(content))
                )
        if original is None:
            return cls("the output", text_format.MessageToString(graph, as_utf8=True), blobs)
        skeleton = splice(original.skeleton, original._parse(), graph, [record.id for record in records])
        return cls("the output", skeleton, blobs, original.bom)

    def decode(self, ids: Sequence[int] | None = None) -> Snapshot:
        header = copied(self._parse())
        nodes = [copied(node) for node in header.node]
        header.ClearField("node")
        records = list(map(self._record, ids or range(len(nodes)), nodes))
        for tensor in _tensors(header, nodes):
            if blob := self._blob(tensor):
                tensor.tensor_content = bytes(blob.data)
        return Snapshot({record.id: record for record in records}, header)

    def reread(self, records: Sequence[Record]) -> Snapshot:
        """Decode what was encoded from these records."""
        return self.decode([record.id for record in records])

    def chunks(self) -> Iterator[Chunk]:
        yield self.bom
        for piece in _MARKER.split(self.skeleton):
            if blob := self.blobs.get(piece):
                yield from [blob.escaped] if blob.escaped else _escape(blob.data)
            else:
                yield piece.encode()

    def _parse(self) -> GraphDef:
        if self._parsed is None:
            graph = GraphDef()
            done = parse_leading_nodes(self.skeleton, graph)
            self._parsed = parse_text(Source(self.name, self.skeleton), graph, done)
        return self._parsed

    def _record(self, identity: int, node: NodeDef) -> Record:
        if node.op == "Const" and "value" in node.attr and (blob := self._blob(node.attr["value"].tensor)):
            node.attr["value"].tensor.ClearField("tensor_content")
            return Record(identity, node, blob.data)
        return Record(identity, node)

    def _blob(self, tensor: TensorProto) -> _Blob | None:
        return self.blobs.get(tensor.tensor_content[:64].decode("latin-1"))


def parse_text(source: Source, message: Any, start: int = 0) -> Any:
    """`start` is that of a line."""
    try:
        return text_format.Parse(source.text[start:], message)
    except RecursionError:
        raise InputError(f"{source.name} is nested too deeply") from None
    except (text_format.ParseError, ValueError) as error:
        place = re.match(r"(\d+)(?::(\d+))? : (?:'.*': )?", str(error), re.DOTALL)
        if not place:
            raise InputError(f"cannot read {source.name}: {error}") from None
        line = min(int(place[1]) + source.text.count("\n", 0, start), len(source.line_starts))
        at = min(source.line_starts[line - 1] + int(place[2] or 1) - 1, len(source.text))
        raise InputError(str(error)[place.end() :][:200], span=Span(source, at, at + 1)) from None


def _tensors(graph: GraphDef, more: Sequence[NodeDef] = ()) -> Iterator[TensorProto]:
    """Every tensor in the attrs of a graph and its functions."""
    functions = graph.library.function
    holders: list[Any] = [*graph.node, *more, *functions]
    for function in functions:
        holders += [*function.node_def, *function.arg_attr.values()]
        yield from (spec.default_value.tensor for spec in function.signature.attr)
    for holder in holders:
        for attr in holder.attr.values():
            kind = attr.WhichOneof("value")
            if kind == "tensor":
                yield attr.tensor
            elif kind == "func":
                holders.append(attr.func)
            elif kind == "list":
                yield from attr.list.tensor
                holders += attr.list.func


def _pieces(file: BinaryIO) -> Iterator[bytearray]:
    """Each ends with a closing brace, since a string may go on in the next line.

    Reading by lines would copy each long string several times.
    """
    piece = bytearray()
    while block := file.read(_PIECE):
        closing = _CLOSING.search(block, line_end) if (line_end := block.find(b"\n")) >= 0 else None
        piece += block[: closing.end()] if closing else block
        if closing:
            yield piece
            uncache(file)
            piece = bytearray(block[closing.end() :])
    yield piece


def _skeleton(data: bytes | bytearray, blobs: dict[str, _Blob], keeps_spelling: bool) -> bytes:
    view, parts = memoryview(data), list[Chunk]()
    done = position = 0
    while opening := _OPENING.search(data, position):
        start = opening.end()
        position = _closing_quote(data, start)
        # Only at the start of a line can it not be inside a comment or another string.
        line = data[max(0, opening.start() - 200) : opening.start()].rstrip(b" \t")
        is_plain = position - start >= WEIGHTS_BYTES and not _GOES_ON.match(data, position + 1)
        if is_plain and line.endswith(b"\n") and (content := _unescape(view[start:position])):
            blob = _Blob(memoryview(content), view[start:position] if keeps_spelling else None)
            parts += [view[done:start], _add(blobs, blob)]
            done = position
    return b"".join([*parts, view[done:]])


def _add(blobs: dict[str, _Blob], blob: _Blob) -> bytes:
    marker = f"{_MARK}-{len(blobs)}"
    blobs[marker] = blob
    return marker.encode()


def _closing_quote(data: bytes | bytearray, start: int) -> int:
    """Where the string that starts here ends; `start` if it does not end on its line."""
    quote = start - 1
    while (quote := data.find(b'"', quote + 1)) >= 0:
        run = quote
        while data[run - 1] == _BACKSLASH:
            run -= 1
        if (quote - run) % 2 == 0:
            return quote if data.find(b"\n", start, quote) < 0 else start
    return start


def _unescape(escaped: memoryview) -> bytes | None:
    """None if the string has an escape that Python and protobuf read differently."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            content: bytes = codecs.escape_decode(escaped)[0]
        except (ValueError, Warning):
            return None
    return content


def _escape(data: memoryview) -> Iterator[bytes]:
    import numpy as np  # only now, so that reading needs none

    for start in range(0, len(data), _BLOCK):
        padded = np.frombuffer(_escapes(), np.uint32).take(np.frombuffer(data[start : start + _BLOCK], np.uint8))
        yield padded.tobytes().translate(None, b"\0")


@cache
def _escapes() -> bytes:
    """Each byte's escape, padded to four."""
    return b"".join(text_encoding.CEscape(bytes([byte]), False).encode().ljust(4, b"\0") for byte in range(256))
