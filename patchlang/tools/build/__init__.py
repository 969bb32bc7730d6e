"""Makes every output that a repo's `patchlang.yaml` lists."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing

from ...diagnostics import InputError
from . import cache, lanes
from .config import Entry
from .outcome import Outcome


def build(entries: Sequence[Entry], *, writes: bool, force: bool, jobs: int) -> Iterator[Outcome]:
    """In the order of the entries, each as soon as it is known."""
    done = {key: last for key, entry in enumerate(entries) if not force and (last := cache.recall(entry, writes))}
    for key, entry in enumerate(entries):
        if entry.output and entry.is_output_matched and not cache.has_written(entry):
            problem = f"{entry.name} would be replaced, but a glob takes it for a model and no build here wrote it"
            hint = "delete it, or write the outputs where no glob looks"
            done[key] = Outcome.failure(entry, InputError(problem, hint, span=entry.output.span))
    stale = {key: entry for key, entry in enumerate(entries) if key not in done}
    with closing(lanes.run_all(stale, writes, jobs, lanes.free_memory())) as running:
        for key in range(len(entries)):
            while key not in done:
                ended, done[ended] = next(running)
                cache.remember(entries[ended], done[ended])
            yield done[key]
