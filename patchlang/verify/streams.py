"""Runs graphs that keep state as a caller does: call after call in one session.

A single run shows nothing of what it leaves for the next, nor of what is done to a state that starts at zero.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import cycle
from typing import TypeAlias

from ..graph.arrays import Array
from ..graph.node import Tensor
from ..runtime.process import RunError
from ..wording import counted
from . import measures
from .bench import Bench
from .comparison import Comparison
from .findings import Finding, compared
from .lineage import Pair
from .trial import Side

_REPEATS = 32

_Values: TypeAlias = dict[Tensor, dict[int, Array]]  # by the number of the run


class Stream:
    def __init__(self, bench: Bench, comparisons: Sequence[Comparison]) -> None:
        """There is a comparison for each signature."""
        self._bench = bench
        self._olds = [each.trial.old for each in comparisons if each.trial.old]
        self._news = [each.trial.new for each in comparisons if each.trial.old]
        self._writers = [
            old.session.writers or new.session.writers for old, new in zip(self._olds, self._news, strict=True)
        ]

    def judge(self, comparison: Comparison, pair: Pair, tolerance: float | None = None) -> Finding:
        """What single runs show, unless they agree and later ones do not."""
        finding = comparison.judge(pair, tolerance)
        if finding.status != "unchanged" or not any(self._writers):
            return finding
        olds, news = self._old[pair.old], self._new[pair.new]
        if failed := olds.keys() - news.keys():
            return Finding("changed", detail=f"it fails in run {min(failed)} of a session", is_late=True)
        firsts, seconds = list(olds.values()), [news[run] for run in olds]
        differs = bool(olds) and compared(pair, firsts, seconds, tolerance).status == "changed"
        for index, run in enumerate(olds if differs else ()):  # the first that differs, before rounding has grown
            if (later := compared(pair, firsts, seconds, tolerance, [index])).status != "changed":
                continue
            nudged = self._nudged[pair.old].get(run) if tolerance is None else None
            if nudged is not None and later.error and measures.is_within_noise(olds[run], news[run], nudged):
                finding.notes.append(f"from run {run} on, rounding alone moves the original as much")
                return finding
            writer = next(filter(None, self._writers))[0]
            later.notes.append(f"this shows in run {run} of a session: {writer.described} keeps state between runs")
            later.is_late = True
            return later
        finding.notes.append(f"it is also compared over {counted(len(olds), 'run')} of one session")
        return finding

    @cached_property
    def _old(self) -> _Values:
        return self._run(self._olds)

    @cached_property
    def _new(self) -> _Values:
        return self._run(self._news)

    @cached_property
    def _nudged(self) -> _Values:
        return self._run(self._olds, measures.nudged)

    def _order(self) -> list[int]:
        """Each signature right after each that writes, with no reset between them. Then long spells of those."""
        signatures = range(len(self._writers))
        writing = [index for index in signatures if self._writers[index]]
        reading = [index for index in signatures if not self._writers[index]]
        pairs = [[first, second] for first in writing for second in signatures if first != second]
        spells = [[index] * _REPEATS + reading for index in writing]
        return [index for part in (*pairs, *spells) for index in part]

    def _run(self, sides: list[Side], bend: Callable[[Array], Array] = lambda value: value) -> _Values:
        tensors = [tensor for side in sides for tensor in side.watched]
        cuts = [tensor for side in sides for tensor in side.session.cuts]
        session = sides[0].session if len(sides) == 1 else self._bench.session(sides[0].session.model, tensors, cuts)
        # All are made first, as making one may run that session.
        feeds = [cycle([side.feeds(sample) for sample in side.samples[:_REPEATS]]) for side in sides]
        values: _Values = defaultdict(dict)
        for run, index in enumerate(self._order(), 1):
            fed, watched = {tensor: bend(value) for tensor, value in next(feeds[index]).items()}, sides[index].watched
            with suppress(RunError):  # as when a cache is full
                for tensor, value in zip(watched, session.run(fed, watched, afresh=run == 1), strict=True):
                    values[tensor][run] = value
        return values
