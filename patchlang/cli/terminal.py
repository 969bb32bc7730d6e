"""Printing: results on stdout, and progress on stderr if that is a terminal."""

from __future__ import annotations

import json
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..wording import printable

_PATIENCE = 0.7  # seconds before progress is worth showing


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps({"ok": True} | result, indent=2))


def print_lines(lines: Iterable[str]) -> None:
    sys.stdout.writelines(printable(line) + "\n" for line in lines)


def columns(rows: Sequence[Sequence[str]], indent: str = "") -> list[str]:
    widths = [min(max(map(len, column)), 60) for column in zip(*rows, strict=True)]
    return [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in rows]


def type_text(typed: dict[str, Any]) -> str:
    return f"{typed['dtype'] or '?'}{'[...]' if typed['shape'] is None else typed['shape']}"


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Gives a function that takes what is being done now."""
    doing, done, start = [""], threading.Event(), time.monotonic()

    def show() -> None:
        done.wait(_PATIENCE)
        while not done.is_set():
            line = f"{time.monotonic() - start:.0f} s  {printable(doing[-1])}"
            print(f"\r\x1b[K{line[: shutil.get_terminal_size().columns - 1]}", end="", file=sys.stderr, flush=True)
            if done.wait(0.2):
                break
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    painter = threading.Thread(target=show if sys.stderr.isatty() else None, daemon=True)
    painter.start()
    try:
        yield doing.append
    finally:
        done.set()
        painter.join()
