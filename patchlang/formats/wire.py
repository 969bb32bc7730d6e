"""Just enough of protobuf's wire format to reach weights without copying them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from google.protobuf.message import DecodeError

Chunk: TypeAlias = bytes | memoryview

_VARINT, _NESTED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


class Field(NamedTuple):
    number: int
    start: int
    end: int
    content: memoryview | None  # of a string or message


def fields(data: memoryview) -> Iterator[Field]:
    end, size = 0, len(data)
    while end < size:
        start, content = end, None
        tag, end = _read_varint(data, start)
        if tag & 7 == _NESTED:
            length, begin = _read_varint(data, end)
            end = begin + length
            content = data[begin:end]
        elif tag & 7 == _VARINT:
            end = _read_varint(data, end)[1]
        elif tag & 7 in _FIXED_SIZES:
            end += _FIXED_SIZES[tag & 7]
        else:
            raise DecodeError(f"byte {start:,} starts no field")
        if end > size:
            raise DecodeError(f"it is cut short: the field at byte {start:,} lacks {end - size:,} bytes")
        yield Field(tag >> 3, start, end, content)


def nested(number: int, chunks: Sequence[Chunk]) -> list[Chunk]:
    """A field whose content is these chunks."""
    return [_opening(number, sum(map(len, chunks))), *chunks]


@lru_cache(maxsize=4096)
def _opening(number: int, size: int) -> bytes:
    return _varint(number << 3 | _NESTED) + _varint(size)


def cut(data: memoryview, path: Sequence[int]) -> tuple[list[Chunk], memoryview | None]:
    """A message without the field at a path of field numbers, and that field's content."""
    found = [field for field in fields(data) if field.number == path[0]]
    if len(found) != 1 or found[0].content is None:
        return [data], None
    before, content, after = data[: found[0].start], found[0].content, data[found[0].end :]
    if len(path) == 1:
        return [before, after], content
    rest, inner = cut(content, path[1:])
    return [before, *nested(path[0], rest), after], inner


def _read_varint(data: memoryview, start: int) -> tuple[int, int]:
    if start < len(data) and data[start] < 0x80:
        return data[start], start + 1
    value = shift = 0
    for byte in data[start : start + 10]:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return value, start + shift // 7
    raise DecodeError(f"it is cut short or damaged at byte {start:,}")


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes((*encoded, value))
