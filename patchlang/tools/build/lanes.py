"""Runs entries side by side. A lane is a process that keeps its TensorFlow loaded from one entry to the next."""

from __future__ import annotations

import gc
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Generator, Mapping
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from ...diagnostics import OUT_OF_MEMORY, CheckError, InputError
from ...runtime import process
from .cache import files_of
from .config import Entry
from .outcome import Outcome

_LANE_BYTES = 700 * 2**20
_COPIES = 4  # of a model, in patchlang and in TensorFlow
_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


class _Work(NamedTuple):
    key: int
    need: int  # bytes
    is_retry: bool = False


class _Lane:
    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, other = context.Pipe()
        self._process = context.Process(target=_serve, args=(other,))
        self._process.start()
        other.close()

    def stop(self) -> None:
        self._process.terminate()
        self._process.join()
        self.pipe.close()


def run_all(entries: Mapping[int, Entry], writes: bool, jobs: int, memory: int) -> Generator[tuple[int, Outcome]]:
    """In the order in which they end."""
    jobs = max(1, min(jobs, len(entries), memory // _LANE_BYTES))
    spare = max(0, memory - jobs * _LANE_BYTES)
    waiting = deque(_Work(key, _COPIES * _size(entry)) for key, entry in entries.items())
    idle: list[_Lane] = []
    busy: dict[_Lane, _Work] = {}

    def fits(work: _Work) -> bool:
        return not busy or (len(busy) < jobs and work.need + sum(each.need for each in busy.values()) <= spare)

    try:
        while waiting or busy:
            while waiting and fits(waiting[0]):
                lane = idle.pop() if idle else _Lane()
                busy[lane] = work = waiting.popleft()
                with suppress(OSError):  # that it has died shows below
                    lane.pipe.send((entries[work.key], writes))
            ready = wait([lane.pipe for lane in busy])
            for lane in [lane for lane in busy if lane.pipe in ready]:
                work = busy[lane]
                try:
                    outcome = lane.pipe.recv()
                    idle.append(lane)
                except (EOFError, OSError):
                    lane.stop()
                    outcome = Outcome.failure(entries[work.key], CheckError(f"patchlang crashed, or {OUT_OF_MEMORY}"))
                del busy[lane]
                # A file's size says little about what its graph computes, so that gets a second try, alone.
                if outcome.error and OUT_OF_MEMORY in outcome.text and jobs > 1 and not work.is_retry:
                    waiting.append(_Work(work.key, spare + 1, True))
                else:
                    yield work.key, outcome
    finally:
        for lane in (*idle, *busy):
            lane.stop()


def free_memory() -> int:
    """A container sees the host's memory, and is killed at its own limit."""
    limits = [path.read_text().strip() for path in _CONTAINER_LIMITS if path.exists()]
    return min([psutil.virtual_memory().available, *(int(limit) for limit in limits if limit.isdigit())])


def _size(entry: Entry) -> int:
    return sum(path.stat().st_size for path in files_of(entry.path(entry.model)))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _serve(pipe: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # an interrupt is for the parent to handle
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a file being written is cleared away
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(EOFError, OSError, KeyboardInterrupt):
        with suppress(InputError):  # each entry then says so
            process.warm_up()
        from .making import make

        gc.freeze()
        while True:
            pipe.send(make(*pipe.recv()))
            gc.collect()  # a graph is full of cycles, which hold its weights
