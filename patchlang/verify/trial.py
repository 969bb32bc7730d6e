"""Finds inputs that a graph and its original can run on, and gives their tensors' values."""

from __future__ import annotations

import math
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from ..diagnostics import CheckError
from ..graph import arrays, ops, walk
from ..graph.arrays import Array
from ..graph.frames import Contexts
from ..graph.model import Model
from ..graph.node import Node, Tensor
from ..graph.snapshot import Ref
from ..runtime.copy import is_stubbed
from ..runtime.process import RunError, TimedOutError
from ..runtime.session import Session, run_all
from ..wording import listing
from .bench import Bench
from .claims import Feed
from .feeds import Scale
from .inputs import Inputs, Sample
from .lineage import Lineage, Pair
from .sizes import Guess, Guesses, Template

_LEAST_PATIENCE = 10.0  # seconds
_MOST_TURNS, _MOST_TURNS_FOR_KEYS = 100, 8
_MOST_GUESSES = 60
_MOST_FOR_THE_ORIGINAL = 8  # further guesses, once the patched graph runs


class Side:
    """One graph's values, a list for each tensor with an item for each sample."""

    def __init__(self, session: Session, inputs: Inputs, samples: list[Sample], watched: Iterable[Tensor]) -> None:
        self.session, self._inputs, self.samples = session, inputs, samples
        self.watched = list(dict.fromkeys(watched))
        self._values: dict[Tensor, list[Array]] = {tensor: [] for tensor in self.watched}
        self._unsteady: dict[tuple[Tensor, int], bool] = {}

    def feeds(self, sample: Sample) -> dict[Tensor, Array]:
        return self._inputs.for_session(self.session, sample)

    def run(self, sample: Sample, tensors: Sequence[Tensor] | None = None) -> list[Array]:
        return self.session.run(self.feeds(sample), self.watched if tensors is None else tensors)

    def watch(self, tensor: Tensor) -> None:
        if tensor not in self._values:
            self.watched.append(tensor)
            self._values[tensor] = []

    def is_unsteady(self, tensor: Tensor, runs: int) -> bool:
        """Whether one of so many further runs in one session gives another value."""
        if (tensor, runs) not in self._unsteady:
            tensors, feeds = [tensor, *self.watched], self.feeds(self.samples[0])
            first, *others = (self.session.run(feeds, tensors, afresh=not run) for run in range(runs + 1))
            for index, each in enumerate(tensors):
                self._unsteady[each, runs] = not all(arrays.same(first[index], other[index]) for other in others)
        return self._unsteady[tensor, runs]

    def keep(self, values: Sequence[Array]) -> None:
        """Take a new sample's values of the watched tensors."""
        self._values = {tensor: self._values[tensor] for tensor in self.watched}
        for tensor, value in zip(self.watched, values, strict=True):
            self._values[tensor].append(value)

    def fetch(self, tensors: Iterable[Tensor]) -> None:
        if missing := [tensor for tensor in dict.fromkeys(tensors) if tensor not in self._values]:
            runs = [self.run(sample, missing) for sample in self.samples]
            self._values |= {tensor: [run[index] for run in runs] for index, tensor in enumerate(missing)}

    def __contains__(self, tensor: Tensor) -> bool:
        return tensor in self._values

    def __getitem__(self, tensor: Tensor) -> list[Array]:
        self.fetch([tensor])
        return self._values[tensor]


class Trial:
    """`old` is None if there is nothing to compare, or if the original cannot run; then `fault` says why."""

    def __init__(
        self, bench: Bench, lineage: Lineage, feeds: Mapping[Ref, Feed], olds: Sequence[Tensor], news: Sequence[Tensor]
    ) -> None:
        self.bench, self.lineage = bench, lineage
        self.inputs = Inputs(bench, lineage, feeds)
        self.samples: list[Sample] = []
        self.fault: RunError | None = None
        self.refusal: RunError | None = None  # by the patched graph, of indices that the original takes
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
        began = time.monotonic()
        self._search()
        self._patience = _LEAST_PATIENCE + 20 * (time.monotonic() - began)
        for index in range(1, len(self.inputs.files)):
            self._add_given(index)
        for scale in scales:
            self.add(scale)

    def add_marked(self) -> None:
        """Run samples until the inputs have had all their marks."""
        sizes = {tensor: self.samples[0].values[tensor].size for tensor in self.samples[0].drawn}
        for tensor, size in sizes.items():
            hints = (self.bench.source(each).hint for each in (self.lineage.predecessor(tensor), tensor) if each)
            hint = next((hint for hint in hints if hint.marks is not None), None)
            if hint is None or hint.marks is None:
                continue
            most = _MOST_TURNS if hint.keys is None else _MOST_TURNS_FOR_KEYS
            for turn in range(min(math.ceil(hint.marks.size / max(size, 1)), most)):
                self.add(Scale.MARKED, turn)

    def _add_given(self, index: int) -> None:
        files = self.inputs.files
        self.bench.progress(f"running sample {index + 1:,} of {len(files):,}")
        sample = Sample(self.samples[0].guess, Scale.POSITIVE, self.samples[0].shapes, index=index)
        try:
            self._keep(sample, *self._run_both(sample))
        except RunError as error:
            error.notes.append(f"the sample is {files[index]}")
            raise
        sample.values.clear()  # they can be read again, and a data set need not fit in memory

    def add(self, scale: Scale, turn: int = 0) -> None:
        """Run one more sample, unless it would be no different or is outside what the original can take."""
        differs = self.switches() if scale is Scale.SWITCHED else self.varying(self.samples[0].drawn)
        if not differs or any((sample.scale, sample.turn) == (scale, turn) for sample in self.samples):
            return
        self.bench.progress(f"running sample {len(self.samples) + 1}")
        sample = Sample(self.samples[0].guess, scale, self.samples[0].shapes, turn=turn)
        if self.old and not _has_loops(self.lineage.before):  # else it may never end, and cost the patience twice
            with suppress(RunError, TimedOutError), self.bench.tf.limited(self._patience):  # these do not say whose
                self._keep(sample, *self._run_both(sample))
                return
        try:
            with self.bench.tf.limited(self._patience):  # values out of range can keep a loop going
                values = (self.old or self.new).run(sample)
        except (RunError, TimedOutError):
            return
        if not self.old:
            self._keep(sample, [], values)
        elif not isinstance(new_values := _attempt(self.new, sample), RunError):
            self._keep(sample, values, new_values)
        elif scale is Scale.WIDE and self.inputs.are_narrowed:
            self.refusal = new_values
        else:
            raise new_values

    def run_from(
        self, side: Side, sample: Sample, values: Mapping[Tensor, Array], ends: Sequence[Tensor]
    ) -> list[Array]:
        """The ends, when tensors inside the graph are given these values."""
        feeds = {**side.feeds(sample), **values}
        return self.bench.session(side.session.model, ends, feeds).run(feeds, ends)

    def kept(self, output: Tensor, kinds: Collection[str]) -> list[Pair]:
        """The nodes of these ops behind an output of the original, each with such a node that has taken its place."""
        if not self.old or not any(map(self.lineage.before.main.by_op.get, kinds)):
            return []
        olds = [Tensor(node) for node in walk.reach([output.node], self.old.session.producers) if node.op in kinds]
        pairs = [Pair(old, new) for old in olds if (new := self.lineage.successor(old, self.new.session.nodes))]
        return [pair for pair in pairs if pair.new.node.op in kinds and all(map(is_fetchable, pair))]

    def switches(self) -> list[Tensor]:
        session = (self.old or self.new).session
        return [tensor for tensor in (*session.inputs(), *session.defaults) if tensor.ref in self.inputs.switches]

    def varying(self, inputs: Iterable[Tensor]) -> list[Tensor]:
        """The inputs that inference does not hold at one value."""
        return [tensor for tensor in inputs if self.bench.source(tensor).hint.fixed is None]

    def stubs_behind(self, tensors: Iterable[Tensor]) -> list[Node]:
        behind = walk.reach([tensor.node for tensor in tensors], walk.data_producers)
        return [node for node in behind if is_stubbed(node, self.bench.tf)]

    def _with_stub_inputs(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """What is fed in a stub's place shows nothing of the graph before it, so that is run as well."""
        return [*tensors, *(t for stub in self.stubs_behind(tensors) for t in stub.inputs if is_fetchable(t))]

    def _search(self) -> None:
        """Find a first sample. Only if the original runs on none is it given up."""
        with suppress(RunError):  # which does not say which graph has failed, if it is a crash
            self.bench.progress("running the graph")
            likeliest = Sample(Guess(), Scale.POSITIVE)
            self._keep(likeliest, *self._run_both(likeliest))
            return
        guesses = Guesses()
        failure: tuple[Sample, RunError] | None = None
        alone: tuple[Sample, list[Array]] | None = None  # where only the patched graph ran
        patience = _MOST_GUESSES
        for sample in self._candidates(guesses):
            new_values = _attempt(self.new, sample)
            old_values = _attempt(self.old, sample)
            if isinstance(new_values, RunError):
                if self.old and not isinstance(old_values, RunError):
                    if _refs(self.new) <= _refs(self.old):  # else a new input may just need another size
                        raise new_values
                    failure = sample, new_values
                failure = failure or (sample, new_values)
                guesses.learn(sample.guess, new_values.message)
            elif isinstance(old_values, RunError):
                alone, self.fault = alone or (sample, new_values), self.fault or old_values
                patience = min(patience, _MOST_FOR_THE_ORIGINAL)
                guesses.learn(sample.guess, old_values.message)
            else:
                self._keep(sample, old_values, new_values)
                return
            if not (patience := patience - 1):
                break
        if alone is None:
            assert failure
            raise self._no_input(*failure)
        self.old = None
        self._keep(alone[0], [], alone[1])

    def _candidates(self, guesses: Guesses) -> Iterator[Sample]:
        """A sample for each guess that gives other shapes. Trying one shows which inputs there are."""
        templates: dict[Tensor, Template] = {}
        tried: set[tuple[tuple[int, ...], ...]] = set()
        for guess in guesses:
            if (sizes := tuple(map(guess.fill, templates.values()))) not in tried:
                self.bench.progress(f"looking for input sizes: {list(sizes[0])}" if tried else "running the graph")
                yield (sample := Sample(guess, Scale.POSITIVE))
                templates |= sample.drawn
                tried.add(tuple(map(guess.fill, templates.values())))
                if len(tried) > 1 or len(templates) < 2:
                    continue
                for tensor, template in sample.drawn.items():
                    for shape in guesses.partners(guess.fill(template), template):  # as labels must fit a result
                        yield Sample(guess, Scale.POSITIVE, {tensor.ref: shape})

    def _run_both(self, sample: Sample) -> tuple[list[Array], list[Array]]:
        if self.old is None or self.old.session is self.new.session:
            return self.old.run(sample) if self.old else [], self.new.run(sample)
        fed = [(side, side.feeds(sample)) for side in (self.new, self.old)]  # first, as this may run either session
        new, old = run_all(self.bench.tf, [side.session.prepared(feeds, side.watched) for side, feeds in fed])
        return old, new

    def _keep(self, sample: Sample, old_values: list[Array], new_values: list[Array]) -> None:
        self.samples.append(sample)
        self.new.keep(new_values)
        if self.old:
            self.old.keep(old_values)

    def _no_input(self, sample: Sample, error: RunError) -> CheckError:
        if self.old and not isinstance(_attempt(self.old, sample), RunError):
            return error  # the inputs are not to blame
        failed = self.lineage.after.main.names.get(error.node or "")
        behind = {node.id for node in walk.reach([failed] if failed else self.new.session.nodes, walk.data_producers)}
        cause = f"at {error.node}: {error.message}" if error.node and error.node not in error.message else error.message
        if "Table not initialized" in cause and any("TextFile" in node.op for node in self.new.session.nodes):
            return CheckError(
                "the graph does not run, since it fills a table from a file that is no asset, and so is not read",
                cause,
                "export a SavedModel that has the file among its assets, or cut the lookup off with `inputs`",
            )
        if not any(tensor.node.id in behind for tensor in sample.drawn):
            given = [tensor for tensor in self.new.session.inputs() if tensor.node.id in behind]
            if self.old and given:
                return CheckError(f"neither graph runs on the value of {listing(given)}", cause)
            error.notes += ["the original does not run either"] if self.old else []
            return error
        drawn = islice(sample.drawn.items(), 6)
        return CheckError(
            "the graph does not run on any generated input",
            cause,
            "if the input is the cause, correct this and add it to the patch:",
            *(self.bench.source(tensor).suggestion(sample.guess.fill(template)) for tensor, template in drawn),
        )


def _attempt(side: Side | None, sample: Sample) -> list[Array] | RunError:
    try:
        return side.run(sample) if side else []
    except RunError as error:
        return error


def _has_loops(model: Model) -> bool:
    return any(graph.with_op([*ops.LOOPS, *ops.BACK_EDGES]) for graph in model.graphs())


def _refs(side: Side) -> set[Ref]:
    return {tensor.ref for tensor in side.session.inputs()}


def is_fetchable(tensor: Tensor) -> bool:
    """Whether a tensor has a value in every run."""
    node, dtype = tensor.node, tensor.dtype
    return bool(dtype and dtype.kind != "handle") and not Contexts.on(node.graph.model).at(tensor)
