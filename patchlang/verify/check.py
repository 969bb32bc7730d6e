"""The automatic check: the patched graph imports and runs, and each output gets a verdict."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from ..diagnostics import CheckError
from ..edit.literals import show
from ..graph import arrays, liveness, ops, shapes
from ..graph.node import Tensor
from ..graph.snapshot import Ref, Snapshot
from ..runtime.process import RunError
from ..runtime.session import import_whole
from ..wording import counted, listing
from . import measures, randomness
from .bench import Bench
from .blame import nearest_origin, node_named
from .claims import Feed
from .comparison import Comparison
from .feeds import Scale
from .findings import Status
from .freed import try_freed_dimensions
from .lineage import Pair
from .streams import Stream
from .trial import Trial

_DEPARTURES = {
    "stubbed": "did not run {nodes}, which TensorFlow lacks or which could reach outside it",
    "silenced": "left out the printing of {nodes}",
    "unpinned": "ran {nodes} on the CPU, despite their device",
    "transposed": "ran {nodes} with channels last",
}


@dataclass
class Verdict:
    """What became of one output."""

    name: str
    status: Status
    type: str | None = None  # as it came out
    error: float | None = None
    was: str | None = None  # what it is compared with, if that has another name
    notes: list[str] = field(default_factory=list)
    agreement: float | None = None  # the share of the user's samples on which the top class stays


class Check:
    def __init__(
        self,
        bench: Bench,
        original: Snapshot,
        feeds: Mapping[Ref, Feed],
        overrides: Mapping[Ref, Feed],
        groups: Sequence[Collection[int]] = (),
        adjective: str = "patched",
    ) -> None:
        """`feeds` are the patch's, and `overrides` the caller's. The outputs in each of `groups` run on their own."""
        self.bench, self.original, self.feeds, self.overrides = bench, original, feeds, overrides
        self._groups, self._adjective = groups, adjective
        self._comparisons: dict[object, Comparison] = {}
        self._streams: dict[tuple[Comparison, ...], Stream] = {}
        self.is_unchanged = False  # as far as the automatic check has shown
        self.verdicts: list[Verdict] = []
        self.notes: list[str] = []

    def automatic(self, final: Snapshot) -> None:
        bench = self.bench
        bench.progress(f"importing the {self._adjective} graph")
        with self.explaining(final, "import"):
            import_whole(bench.model(final), bench.tf)
        lineage = bench.lineage(self.original, final)
        outputs = {new: lineage.counterpart(new) for new in lineage.after.main.outputs}
        gone = [old for old in lineage.before.main.outputs if old not in set(outputs.values())]
        if not outputs:
            raise CheckError("the graph has no outputs, so there is nothing to check", "name them with `outputs`")
        groups, feeds = self.grouped(outputs), {**self.feeds, **self.overrides}
        with self.explaining(final, "run"):
            comparisons = [self.compare(self.original, final, feeds, group) for group in groups]
            stream = self.stream(comparisons)
            for group, comparison in zip(groups, comparisons, strict=True):
                self.verdicts += [self._verdict(stream, comparison, old, new) for new, old in group.items()]
                freed = try_freed_dimensions(comparison.trial)
                self.describe(comparison.trial, again=True)
                self.notes += [freed] if freed else []
        self.is_unchanged = not gone and all(verdict.status == "unchanged" for verdict in self.verdicts)
        self.verdicts += [Verdict(str(old), "gone") for old in gone]

    def imports(self, whole: Snapshot, original: Snapshot) -> None:
        """For a graph with its savers put back. A fault that it came with is not the patch's."""
        with suppress(RunError):
            try:
                import_whole(self.bench.model(whole), self.bench.tf)
            except RunError as error:
                import_whole(self.bench.model(original), self.bench.tf)
                raise CheckError(f"the patched graph does not import with its savers: {error.message}") from None

    def grouped(self, tensors: Mapping[Tensor, Tensor | None]) -> list[dict[Tensor, Tensor | None]]:
        """By signature. One may change state that another reads, so together they would race."""
        groups: dict[int, dict[Tensor, Tensor | None]] = {}
        for new, old in tensors.items():
            slots = {use.reader.id for use in new.uses if use.is_output}
            first = next((index for index, group in enumerate(self._groups) if not slots.isdisjoint(group)), 0)
            groups.setdefault(first, {})[new] = old
        return list(groups.values())

    def _verdict(self, stream: Stream, comparison: Comparison, old: Tensor | None, new: Tensor) -> Verdict:
        side = comparison.trial.new
        kind = shapes.type_text(new.dtype, side[new][0].shape)
        if old is None:
            notes = [note] if (note := randomness.note(None, randomness.unsteady_op(side, new))) else []
            if (defect := measures.defect(side[new])) in ("empty", "all NaN"):
                notes.append(f"it is {defect}")
            return Verdict(str(new), "new", kind, notes=notes)
        finding = stream.judge(comparison, Pair(old, new))
        notes = [finding.detail, *finding.notes] if finding.detail else finding.notes
        was = str(old) if str(old) != str(new) and self._adjective == "patched" else None
        verdict = Verdict(str(new), finding.status, kind, finding.error, was, list(notes))
        trial = comparison.trial
        if trial.old and len(files := trial.inputs.files) > 1:
            if finding.error and not finding.is_late:
                verdict.notes.append(f"the worst sample is {files[trial.samples[finding.sample].index]}")
            olds, news = (measures.top_classes(values[: len(files)]) for values in (trial.old[old], side[new]))
            if olds is not None and news is not None and olds.shape == news.shape:
                verdict.agreement = float((olds == news).mean())
                verdict.notes.append(f"the top class agrees on {(olds == news).sum():,} of {olds.size:,}")
        return verdict

    def compare(
        self, before: Snapshot, after: Snapshot, feeds: Mapping[Ref, Feed], tensors: Mapping[Tensor, Tensor | None]
    ) -> Comparison:
        key = before, after, frozenset(feeds.items()), frozenset(tensors.items())
        if key not in self._comparisons:
            pairs = [Pair(old, new) for new, old in tensors.items() if old]
            self._comparisons[key] = Comparison(self.bench, self.bench.lineage(before, after), feeds, pairs, tensors)
        return self._comparisons[key]

    def stream(self, comparisons: Sequence[Comparison]) -> Stream:
        return self._streams.setdefault(tuple(comparisons), Stream(self.bench, comparisons))

    def describe(self, trial: Trial, again: bool = False) -> None:
        fed = [f"{tensor}: {arrays.type_text(value)}" for tensor, value in trial.new.feeds(trial.samples[0]).items()]
        kind = "generated sample" if trial.varying(trial.samples[0].drawn) and not trial.inputs.files else "sample"
        ran = f"ran {counted(len(trial.samples), kind)} of {listing(fed)}" if fed else "ran once: there are no inputs"
        notes = [ran] if again or not self.notes else []
        notes += trial.inputs.given.values()
        if any(sample.scale is Scale.SWITCHED for sample in trial.samples):
            settings = [f"{tensor} = {show(trial.inputs.switches[tensor.ref])}" for tensor in trial.switches()]
            notes.append(f"one sample has {listing(settings)}")
        if any(node.op in ops.VARIABLES and liveness.is_unfilled(node) for node in trial.new.session.nodes):
            notes.append("the variables hold their initial values, and zeros among them can hide a change")
        for key, wording in _DEPARTURES.items():
            if nodes := trial.new.session.copy.changes[key]:
                notes.append("the check " + wording.format(nodes=listing([n.described for n in nodes], most=2)))
        self.notes += [note for note in notes if note not in self.notes]

    @contextmanager
    def explaining(self, snapshot: Snapshot, verb: str, point: bool = True) -> Iterator[None]:
        """Say which statement a failure in TensorFlow goes back to."""
        try:
            yield
        except RunError as error:
            node = node_named(self.bench.model(snapshot), error.node)
            place = f" at {node}" if node and node.name not in error.message else ""
            failure = CheckError(f"the {self._adjective} graph does not {verb}{place}: {error.message}", *error.notes)
            if verb == "import" and self._fails_alike(error):
                failure.notes.append("the original has this fault too")
            elif error.span:
                failure.span = error.span
            elif origin := node and nearest_origin(node, snapshot.since(self.original)):
                if point:
                    failure.span = origin.span
                else:
                    failure.notes.append(f"the last edit before it is {origin.span}")
            raise failure from None

    def _fails_alike(self, error: RunError) -> bool:
        try:
            import_whole(self.bench.model(self.original), self.bench.tf)
        except RunError as own:
            return own.message == error.message
        return False
