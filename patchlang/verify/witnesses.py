"""The tensors to compare when an output's own values show too little: the nearest before it that vary."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import cycle, islice

import numpy as np

from ..graph import attrs, ops, walk
from ..graph.arrays import Array
from ..graph.node import Node, Tensor
from ..runtime.process import RunError
from . import measures
from .carriers import readers
from .lineage import Pair
from .trial import Side, Trial, is_fetchable

_SQUASHING = frozenset({"Softmax", "Sigmoid", "Tanh", "ArgMax", "ArgMin", "TopKV2", "Greater", "Round"})
_NO_WITNESS = _SQUASHING | ops.IDENTITIES
_MOST_AT_ONCE = 64


class Witnesses:
    def __init__(self, trial: Trial, old: Side) -> None:
        self._trial, self._old, self._new = trial, old, trial.new

    @cached_property
    def _fed(self) -> set[Node]:
        """The nodes whose values depend on those of an input."""

        def running(nodes: Iterable[Node]) -> list[Node]:
            return [node for node in nodes if node in self._old.session.nodes and node.op not in ops.MEASURES]

        inputs = self._trial.varying(self._old.session.inputs())
        starts = running(use.reader for tensor in inputs for use in tensor.uses)
        return set(walk.reach(starts, lambda node: running([*node.readers(), *_steered(node)])))

    def follows_the_data(self, old: Tensor) -> bool:
        return old.node in self._fed

    def depends_on_inputs(self, old: Tensor) -> bool:
        return self.follows_the_data(old) or old in self._old.session.copy.feeds

    def likely(self, outputs: Iterable[Tensor]) -> list[Pair]:
        """Those behind a softmax or the like. Fetching them from the start saves running everything twice."""
        pairs: list[Pair] = []
        for output in outputs:
            near = islice(walk.reach([output], lambda tensor: tensor.node.inputs[:1]), 6)
            last = [tensor for tensor in near if tensor.node.op in _SQUASHING][:1]
            pairs += islice(filter(None, map(self._pair, self._behind(last, lambda _: False))), 1)
        return pairs

    def find(self, output: Tensor) -> list[Pair]:
        def varies(old: Tensor) -> bool:
            if old not in self._old or not self._pair(old):
                return False
            return len(measures.weak_samples(self._old[old])[0]) < len(self._trial.samples)

        most = 2
        while True:
            pairs = filter(None, map(self._pair, self._behind([output], varies)))
            unknown = list(islice((pair for pair in pairs if pair.old not in self._old), most))
            if not unknown:
                return [pair for old in self._behind([output], varies) if varies(old) and (pair := self._pair(old))]
            self._old.fetch(pair.old for pair in unknown)
            most = min(4 * most, _MOST_AT_ONCE)

    def _behind(self, starts: list[Tensor], is_end: Callable[[Tensor], bool]) -> Iterator[Tensor]:
        def step(tensor: Tensor) -> list[Tensor]:
            is_last = tensor.node.op in ops.SHAPE_READERS or tensor in self._old.session.copy.feeds
            if is_last or (tensor not in starts and is_end(tensor)):
                return []
            return [source for source in tensor.node.inputs if source.node in self._fed]

        return islice(walk.reach(starts, step), len(starts), None)

    def _pair(self, old: Tensor) -> Pair | None:
        if not old.dtype or old.dtype.kind != "float" or old.node.op in _NO_WITNESS or not is_fetchable(old):
            return None
        new = self._trial.lineage.successor(old, self._new.session.nodes)
        is_fed = old in self._old.session.copy.feeds
        return Pair(old, new) if new and is_fetchable(new) and not is_fed else None

    def has_same_tail(self, output: Pair, witnesses: list[Pair]) -> bool:
        """Whether both graphs get from the witnesses to the output by the same ops."""
        ends = {Pair(old.behind_identities(), new.behind_identities()) for old, new in witnesses}
        lineage, old_feeds = self._trial.lineage, self._old.session.copy.feeds
        same_functions = lineage.before.header.library == lineage.after.header.library
        is_same = True

        def step(pair: Pair) -> list[Pair]:
            nonlocal is_same
            old, new = pair = Pair(pair.old.behind_identities(), pair.new.behind_identities())
            if pair in ends or (old in old_feeds and lineage.successor(old, self._new.session.nodes) == new):
                return []
            is_same &= old.port == new.port and len(old.node.inputs) == len(new.node.inputs)
            is_same &= attrs.same_settings(old.node, new.node) and old not in old_feeds
            is_same &= same_functions or not lineage.before.calls.callees(old.node)
            return list(map(Pair, old.node.inputs, new.node.inputs)) if is_same else []

        list(walk.reach([output], step))
        return is_same

    def inject(self, output: Pair, witnesses: list[Pair]) -> tuple[list[Array], list[Array]]:
        """The output of each graph when the witnesses are given values at which the ops after them respond."""
        rng, samples = np.random.default_rng(0), self._trial.samples
        old_ends, new_ends = zip(*witnesses, strict=True)
        runs = []
        tries = [
            (index, [_stirred(self._old[end][index], scale, rng) for end in old_ends])
            for scale, index in zip((1, 8, 0.1), cycle(range(len(samples))))
        ]
        gaps = list(map(_between_thresholds, witnesses))
        if any(gap is not None for gap in gaps):
            stirred = zip(tries[0][1], gaps, strict=True)
            tries.append((0, [value if gap is None else np.full_like(value, gap) for value, gap in stirred]))
        for index, values in tries:
            with suppress(RunError):
                olds, news = (dict(zip(ends, values, strict=True)) for ends in (old_ends, new_ends))
                (old,) = self._trial.run_from(self._old, samples[index], olds, [output.old])
                (new,) = self._trial.run_from(self._new, samples[index], news, [output.new])
                runs.append((old, new))
        return [old for old, _ in runs], [new for _, new in runs]


def _between_thresholds(witness: Pair) -> float | None:
    """If the two graphs compare it with different constants, a value that only one of them passes."""

    def thresholds(tensor: Tensor) -> set[float]:
        others = [node.inputs[1 - position] for node, position in readers(tensor) if node.op in ops.COMPARISONS]
        return {value for value in map(attrs.scalar, others) if value is not None}

    olds, news = map(thresholds, witness)
    return (min(olds - news) + min(news - olds)) / 2 if olds - news and news - olds else None


def _stirred(value: Array, scale: float, rng: np.random.Generator) -> Array:
    """The same values shuffled and scaled, which keeps the signs that the graph could really give."""
    shuffled = rng.permuted(value.ravel()).reshape(value.shape)
    return np.asarray(shuffled / (measures.magnitude(value) or 1) * scale, value.dtype)


def _steered(node: Node) -> list[Node]:
    """The constants that a branch or loop brings to life."""
    return list(node.followers) if node.graph.has_control_flow else []
