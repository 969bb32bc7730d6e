"""Messages between patchlang and its worker: JSON, followed by the raw bytes that it mentions."""

from __future__ import annotations

import ctypes
import json
from typing import IO, Any

TIMED_OUT = 124  # the worker's exit code when a call overruns
_ALIGNMENT = 64  # TensorFlow copies a buffer that is less aligned


def send(stream: IO[bytes], message: Any) -> None:
    buffers: list[bytes | memoryview] = []

    def mention(buffer: bytes | memoryview) -> dict[str, int]:
        buffers.append(buffer)
        return {"": len(buffer)}

    stream.write(json.dumps(message, default=mention).encode() + b"\n")
    stream.writelines(buffers)
    stream.flush()


def receive(stream: Any) -> Any:
    def fetch(item: dict[str, Any]) -> Any:
        if "" not in item:
            return item
        space = bytearray(item[""] + _ALIGNMENT)
        start = -address(space) % _ALIGNMENT
        buffer = memoryview(space)[start : start + item[""]]
        if stream.readinto(buffer) < len(buffer):
            raise EOFError
        return buffer

    line = stream.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    return json.loads(line, object_hook=fetch)


def address(buffer: bytearray | memoryview) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer)) if len(buffer) else 0
