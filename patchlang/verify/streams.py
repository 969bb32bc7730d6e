"""Runs graphs that keep state as a caller does: call after call in one session, and each signature in turn.

A single run shows nothing of what it leaves for the next, nor of what is done to a state that starts at zero.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import cycle, islice
from typing import TypeAlias

from ..graph.arrays import Array
from ..graph.node import Tensor
from ..runtime.process import RunError
from ..wording import counted
from . import measures
from .bench import Bench
from .comparison import Comparison, Finding, compared
from .lineage import Pair
from .trial import Side

_ROUNDS = 32

_Values: TypeAlias = dict[Tensor, list[Array]]  # an item for each round


class Stream:
    def __init__(self, bench: Bench, comparisons: Sequence[Comparison]) -> None:
        self._bench = bench
        self._olds = [each.trial.old for each in comparisons if each.trial.old]
        self._news = [each.trial.new for each in comparisons if each.trial.old]
        self._writers = [node for side in (*self._olds, *self._news) for node in side.session.writers]

    def judge(self, comparison: Comparison, pair: Pair, tolerance: float | None = None) -> Finding:
        """What single runs show, unless they agree and later ones do not."""
        finding = comparison.judge(pair, tolerance)
        if finding.status != "unchanged" or not self._writers:
            return finding
        olds, news = self._old.get(pair.old, []), self._new.get(pair.new, [])
        cause = f"{self._writers[0].described} keeps state between runs"
        for index, (old, new) in enumerate(zip(olds, news, strict=False)):
            if (later := compared(pair, olds[: len(news)], news[: len(olds)], tolerance, [index])).status == "changed":
                nudged = self._nudged.get(pair.old, [])
                if tolerance is None and index < len(nudged) and measures.is_within_noise(old, new, nudged[index]):
                    finding.notes.append(f"from run {index + 1} on, rounding alone moves the original as much")
                    return finding
                later.notes.append(f"this shows in run {index + 1} of a session: {cause}")
                later.is_late = True
                return later
        if len(news) < len(olds):
            return Finding("changed", detail=f"a session fails before it has {len(olds)} runs", is_late=True)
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

    def _run(self, sides: list[Side], bend: Callable[[Array], Array] = lambda value: value) -> _Values:
        """Up to the first run that fails, as when a cache is full."""
        tensors = [tensor for side in sides for tensor in side.watched]
        cuts = [tensor for side in sides for tensor in side.session.cuts]
        session = sides[0].session if len(sides) == 1 else self._bench.session(sides[0].session.model, tensors, cuts)
        turns = list(_turns(sides))  # first, as making an input may run that session
        values: _Values = {}
        with suppress(RunError):
            for index, (side, feeds) in enumerate(turns):
                bent = {tensor: bend(value) for tensor, value in feeds.items()}
                for tensor, value in zip(side.watched, session.run(bent, side.watched, afresh=not index), strict=True):
                    values.setdefault(tensor, []).append(value)
        return values


def _turns(sides: list[Side]) -> Iterator[tuple[Side, dict[Tensor, Array]]]:
    for samples in islice(zip(*(cycle(side.samples) for side in sides), strict=True), _ROUNDS):
        yield from ((side, side.feeds(sample)) for side, sample in zip(sides, samples, strict=True))
