"""An event file with a graph in it, as TensorBoard reads them."""

from __future__ import annotations

import struct

import google_crc32c

from ..graph.snapshot import Snapshot
from . import wire
from .binary import BinaryGraph

NAME = "events.out.tfevents.0.patchlang"

_FILE_VERSION, _GRAPH_DEF = 3, 4  # fields of an Event


def events(graph: Snapshot) -> list[bytes]:
    """Without the weights, which TensorBoard does not show."""
    records = [record._replace(weights=None, encoded=None) for record in graph.records]
    chunks = BinaryGraph.encode(records, graph.header).chunks()
    fields = wire.nested(_FILE_VERSION, [b"brain.Event:2"]), wire.nested(_GRAPH_DEF, chunks)
    return [_checked(part) for data in map(b"".join, fields) for part in (struct.pack("<Q", len(data)), data)]


def _checked(data: bytes) -> bytes:
    """Followed by its checksum, masked as the TFRecord format has it."""
    crc = google_crc32c.value(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
