"""Finds inputs that a graph and its original can run on, and gives their tensors' values."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from ..diagnostics import CheckError
from ..graph import arrays, walk
from ..graph.arrays import Array
from ..graph.frames import Contexts
from ..graph.node import Node, Tensor
from ..graph.snapshot import Ref
from ..runtime.copy import is_stubbed
from ..runtime.process import RunError
from ..runtime.session import Session
from .bench import Bench
from .claims import Feed
from .feeds import Scale
from .inputs import Inputs, Sample
from .lineage import Lineage
from .sizes import Guesses

_MOST_GUESSES = 60
_MOST_FOR_THE_ORIGINAL = 8  # further guesses, once the patched graph runs


class NoInputError(CheckError):
    """Neither graph runs on any input that was tried."""


class Side:
    """One graph's values, a list for each tensor with an item for each sample."""

    def __init__(
        self, session: Session, inputs: Inputs, samples: list[Sample], watched: Iterable[Tensor]
    ) -> None:
        self.session, self._inputs, self._samples = session, inputs, samples
        self.watched = list(dict.fromkeys(watched))
        self._values: dict[Tensor, list[Array]] = {tensor: [] for tensor in self.watched}
        self._unsteady: dict[Tensor, bool] = {}

    def feeds(self, sample: Sample) -> dict[Tensor, Array]:
        return self._inputs.for_session(self.session, sample)

    def run(self, sample: Sample, tensors: Sequence[Tensor] | None = None) -> list[Array]:
        return self.session.run(self.feeds(sample), self.watched if tensors is None else tensors)

    def watch(self, tensor: Tensor) -> None:
        if tensor not in self._values:
            self.watched.append(tensor)
            self._values[tensor] = []

    def is_unsteady(self, tensor: Tensor) -> bool:
        """Whether a second run in one session gives another value."""
        if tensor not in self._unsteady:
            tensors, feeds = [tensor, *self.watched], self.feeds(self._samples[0])
            runs = [self.session.run(feeds, tensors, afresh=afresh) for afresh in (True, False)]
            self._unsteady |= {
                t: not arrays.same(first, second) for t, first, second in zip(tensors, *runs, strict=True)
            }
        return self._unsteady[tensor]

    def keep(self, values: Sequence[Array]) -> None:
        """Take a new sample's values of the watched tensors."""
        self._values = {t: [*self._values[t], value] for t, value in zip(self.watched, values, strict=True)}

    def fetch(self, tensors: Iterable[Tensor]) -> None:
        if missing := [tensor for tensor in dict.fromkeys(tensors) if tensor not in self._values]:
            runs = [self.run(sample, missing) for sample in self._samples]
            self._values |= {tensor: [run[index] for run in runs] for index, tensor in enumerate(missing)}

    def __contains__(self, tensor: Tensor) -> bool:
        return tensor in self._values

    def __getitem__(self, tensor: Tensor) -> list[Array]:
        self.fetch([tensor])
        return self._values[tensor]


class Trial:
    """`old` is None if there is nothing to compare, or if the original cannot run; then `fault` says why."""

    def __init__(
        self,
        bench: Bench,
        lineage: Lineage,
        feeds: Mapping[Ref, Feed],
        olds: Sequence[Tensor],
        news: Sequence[Tensor],
    ) -> None:
        self.bench, self.lineage = bench, lineage
        self.inputs = Inputs(bench, lineage, feeds)
        self.samples: list[Sample] = []
        self.fault: RunError | None = None
        news = self._with_stub_inputs(news)
        self.new = Side(self.inputs.new_session(news), self.inputs, self.samples, news)
        self.new.session.open()
        self.old: Side | None = None
        try:
            if olds := self._with_stub_inputs(olds):
                session = self.inputs.old_session(olds)
                session.open()
                self.old = Side(session, self.inputs, self.samples, olds)
        except RunError as error:
            self.fault = error

    def start(self, scales: Iterable[Scale]) -> None:
        self._search()
        for scale in scales:
            self.add(scale)

    def add(self, scale: Scale) -> bool:
        """Run one more sample, unless it would be no different or the original refuses it."""
        first = self.samples[0]
        varies = any(self.bench.source(tensor).hint.fixed is None for tensor in first.drawn)
        if not varies or any(sample.scale is scale for sample in self.samples):
            return False
        self.bench.progress(f"running sample {len(self.samples) + 1}")
        sample = Sample(first.guess, scale)
        old_values, new_values = self._attempt(sample)
        if isinstance(old_values, RunError) or (isinstance(new_values, RunError) and not self.old):
            return False
        if isinstance(new_values, RunError):
            raise new_values
        self._keep(sample, old_values, new_values)
        return True

    def stubs_behind(self, tensors: Iterable[Tensor]) -> list[Node]:
        behind = walk.reach([tensor.node for tensor in tensors], walk.data_producers)
        return [node for node in behind if is_stubbed(node, self.bench.tf)]

    def _with_stub_inputs(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """What is fed in a stub's place shows nothing of the graph before it, so that is run as well."""
        if not tensors or not any(
            is_stubbed(next(iter(nodes)), self.bench.tf)
            for nodes in tensors[0].node.graph.by_op.values()
            if nodes
        ):
            return list(tensors)
        return [*tensors, *(t for stub in self.stubs_behind(tensors) for t in stub.inputs if is_fetchable(t))]

    def _search(self) -> None:
        guesses, tried = Guesses(), set()
        drawn: dict[Tensor, tuple[int, ...] | None] = {}
        failures: list[tuple[Sample, RunError]] = []
        alone: tuple[Sample, list[Array]] | None = None  # where only the patched graph ran
        patience = _MOST_GUESSES
        for guess in guesses:
            if (key := tuple(map(guess.fill, drawn.values()))) in tried:
                continue
            self.bench.progress(
                "running both graphs" if not tried else f"looking for input sizes: {list(key[0])}"
            )
            sample = Sample(guess, Scale.POSITIVE)
            old_values, new_values = self._attempt(sample)
            drawn |= sample.drawn
            tried |= {key, tuple(map(guess.fill, drawn.values()))}
            if isinstance(new_values, RunError):
                if self.old and not isinstance(old_values, RunError):
                    if {t.ref for t in self.new.session.inputs()} <= {
                        t.ref for t in self.old.session.inputs()
                    }:
                        raise new_values
                    failures.insert(0, (sample, new_values))
                failures.append((sample, new_values))
                guesses.learn(guess, new_values.message)
            elif isinstance(old_values, RunError):
                alone, self.fault = alone or (sample, new_values), self.fault or old_values
                patience = min(patience, _MOST_FOR_THE_ORIGINAL)
                guesses.learn(guess, old_values.message)
            else:
                self.fault = None if self.old else self.fault
                return self._keep(sample, old_values, new_values)
            if not (patience := patience - 1):
                break
        if alone is None:
            raise self._no_input(failures)
        self.old = None
        return self._keep(alone[0], [], alone[1])

    def _attempt(self, sample: Sample) -> tuple[list[Array] | RunError, list[Array] | RunError]:
        def run(side: Side | None) -> list[Array] | RunError:
            try:
                return side.run(sample) if side else []
            except RunError as error:
                return error

        new_values = run(self.new)
        return run(self.old), new_values

    def _keep(self, sample: Sample, old_values: list[Array], new_values: list[Array]) -> None:
        self.samples.append(sample)
        self.new.keep(new_values)
        if self.old:
            self.old.keep(old_values)

    def _no_input(self, failures: list[tuple[Sample, RunError]]) -> CheckError:
        sample, error = failures[0]
        with suppress(RunError):
            if not sample.drawn or (self.old and self.old.run(sample)):
                return error  # the inputs are not to blame
        lines = [
            self.bench.source(t).suggestion(sample.guess.fill(shape))
            for t, shape in islice(sample.drawn.items(), 6)
        ]
        return NoInputError(
            "the graph does not run on any generated input",
            f"at {error.node}: {error.message}"
            if error.node and error.node not in error.message
            else error.message,
            "if the input is the cause, correct this and add it to the patch:",
            *lines,
        )


def is_fetchable(tensor: Tensor) -> bool:
    """Whether a tensor has a value in every run."""
    node, dtype = tensor.node, tensor.dtype
    return bool(dtype and dtype.kind != "handle") and not Contexts.on(node.graph.model).at(tensor)
