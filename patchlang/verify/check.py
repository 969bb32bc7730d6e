"""The automatic check, and the claims that a patch adds to it."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import numpy as np

from ..diagnostics import CheckError, counted, listing, located
from ..edit.literals import show
from ..graph import arrays, liveness, ops, shapes
from ..graph.arrays import Array
from ..graph.node import Tensor
from ..graph.snapshot import Ref, Snapshot
from ..runtime.data import DataSet
from ..runtime.process import RunError
from ..runtime.session import import_whole
from . import measures, randomness
from .bench import Bench
from .blame import Blame, nearest_origin, node_named
from .claims import Claim, Equals, Feed, Unchanged
from .comparison import Comparison, Finding, Status
from .feeds import Scale
from .freed import try_freed_dimensions
from .lineage import Pair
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
        what: str = "patched",
    ) -> None:
        """`feeds` are the patch's, and `overrides` the caller's. The outputs in each of `groups` run on their own."""
        self._bench, self._original, self._feeds, self._overrides = bench, original, feeds, overrides
        self._groups, self._what = groups, what
        self._comparisons: dict[object, Comparison] = {}
        self._is_unchanged = False  # as far as the automatic check has shown
        self.verdicts: list[Verdict] = []
        self.notes: list[str] = []

    def automatic(self, final: Snapshot) -> None:
        bench = self._bench
        bench.progress(f"importing the {self._what} graph")
        with self._explaining(final, "import"):
            import_whole(bench.model(final), bench.tf)
        lineage = bench.lineage(self._original, final)
        outputs = {new: lineage.counterpart(new) for new in lineage.after.main.outputs}
        gone = [old for old in lineage.before.main.outputs if old not in set(outputs.values())]
        if not outputs:
            raise CheckError("the graph has no outputs, so there is nothing to check", "name them with `outputs`")
        for group in self._grouped(outputs):
            with self._explaining(final, "run"):
                comparison = self._compare(self._original, final, {**self._feeds, **self._overrides}, group)
                self.verdicts += [self._verdict(comparison, old, new) for new, old in group.items()]
                freed = try_freed_dimensions(comparison.trial)
            self._describe(comparison.trial, again=True)
            self.notes += [freed] if freed else []
        self._is_unchanged = not gone and all(verdict.status == "unchanged" for verdict in self.verdicts)
        self.verdicts += [Verdict(str(old), "gone") for old in gone]

    def imports(self, whole: Snapshot, original: Snapshot) -> None:
        """For a graph with its savers put back. A fault that it came with is not the patch's."""
        with suppress(RunError):
            try:
                import_whole(self._bench.model(whole), self._bench.tf)
            except RunError as error:
                import_whole(self._bench.model(original), self._bench.tf)
                raise CheckError(f"the patched graph does not import with its savers: {error.message}") from None

    def _grouped(self, tensors: Mapping[Tensor, Tensor | None]) -> list[dict[Tensor, Tensor | None]]:
        """By signature. One may change state that another reads, so together they would race."""
        groups: dict[int, dict[Tensor, Tensor | None]] = {}
        for new, old in tensors.items():
            slots = {use.reader.id for use in new.uses if use.is_output}
            first = next((index for index, group in enumerate(self._groups) if not slots.isdisjoint(group)), 0)
            groups.setdefault(first, {})[new] = old
        return list(groups.values())

    def prove(self, claim: Claim) -> str | None:
        """Raises if the claim does not hold. Gives the reason if it could not be checked, and need not be."""
        try:
            with located(claim.span), self._explaining(claim.graph, "run", point=False):
                if isinstance(claim, Equals):
                    self._equals(claim)
                return self._unchanged(claim) if isinstance(claim, Unchanged) else None
        except CheckError as error:
            raise error.headed(claim.reason) from None

    def _verdict(self, comparison: Comparison, old: Tensor | None, new: Tensor) -> Verdict:
        side = comparison.trial.new
        kind = shapes.type_text(new.dtype, side[new][0].shape)
        if old is None:
            notes = [note] if (note := randomness.note(None, randomness.restless_op(side, new))) else []
            defect = measures.defect(side[new])
            return Verdict(str(new), "new", kind, notes=notes + [f"it is {defect}"] * (defect in ("empty", "all NaN")))
        finding = comparison.judge(Pair(old, new))
        notes = [finding.detail, *finding.notes] if finding.detail else finding.notes
        was = str(old) if str(old) != str(new) and self._what == "patched" else None
        verdict = Verdict(str(new), finding.status, kind, finding.error, was, list(notes))
        trial = comparison.trial
        if trial.old and len(files := trial.inputs.files) > 1:
            verdict.notes += [f"the worst sample is {files[trial.samples[finding.sample].index]}"] * bool(finding.error)
            olds, news = (measures.top_classes(values[: len(files)]) for values in (trial.old[old], side[new]))
            if olds is not None and news is not None and olds.shape == news.shape:
                verdict.agreement = float((olds == news).mean())
                verdict.notes.append(f"the top class agrees on {(olds == news).sum():,} of {olds.size:,}")
        return verdict

    def _compare(
        self, before: Snapshot, after: Snapshot, feeds: Mapping[Ref, Feed], tensors: Mapping[Tensor, Tensor | None]
    ) -> Comparison:
        key = before, after, frozenset(feeds.items()), frozenset(tensors.items())
        if key not in self._comparisons:
            pairs = [Pair(old, new) for new, old in tensors.items() if old]
            self._comparisons[key] = Comparison(self._bench, self._bench.lineage(before, after), feeds, pairs, tensors)
        return self._comparisons[key]

    def _unchanged(self, claim: Unchanged) -> str | None:
        is_usual = claim.if_comparable and not claim.tensors and claim.tolerance is None
        if is_usual and (self._is_unchanged or claim.graph is claim.before):
            return None  # what is unchanged from end to end needs no comparison in between
        lineage = self._bench.lineage(claim.before, claim.graph)
        feeds = {**self._feeds, **claim.feeds, **self._overrides}
        news = [new for ref in claim.tensors if (new := lineage.after.tensor(ref))] or lineage.after.main.outputs
        tensors = {new: lineage.counterpart(new) for new in news}
        pairs = [Pair(old, new) for new, old in tensors.items() if old]
        added = [new for new, old in tensors.items() if old is None]
        is_any_gone = not set(lineage.before.main.outputs) <= set(tensors.values())
        if not news:
            return _incomparable(claim, "the graph has no outputs")
        if added and (claim.tensors or is_any_gone or not pairs):
            return _incomparable(claim, f"{added[0]} is new, so there is nothing to compare it with")
        findings: dict[Pair, Finding] = {}
        for group in self._grouped(tensors):
            try:
                comparison = self._compare(claim.before, claim.graph, feeds, group)
            except CheckError as error:
                if claim.if_comparable and not self._runs(claim.before, feeds):
                    return f"neither graph runs at that line: {error.message}"
                raise
            self._describe(comparison.trial)
            findings |= {pair: comparison.judge(pair, claim.tolerance) for pair in pairs if pair.new in group}
        if changed := {pair: finding for pair, finding in findings.items() if finding.status == "changed"}:
            raise self._changed(claim, feeds, changed)
        unchecked = [
            f"{pair.new} cannot be compared: {f.detail}" for pair, f in findings.items() if f.status == "unchecked"
        ]
        return _incomparable(claim, unchecked[0]) if unchecked else None

    def _runs(self, snapshot: Snapshot, feeds: Mapping[Ref, Feed]) -> bool:
        with suppress(CheckError):
            self._compare(snapshot, snapshot, feeds, dict.fromkeys(self._bench.model(snapshot).main.outputs))
            return True
        return False

    def _changed(self, claim: Unchanged, feeds: Mapping[Ref, Feed], changed: Mapping[Pair, Finding]) -> CheckError:
        pair, finding = next(iter(changed.items()))
        name = str(pair.new) if str(pair.old) == str(pair.new) else f"{pair.new} (once {pair.old})"
        how = f": {finding.detail}" if finding.detail else f", by {finding.error:.2g} of its largest value"
        others = [str(other.new) for other in changed if other != pair]
        return CheckError(
            f"{name} has changed{how}",
            *finding.notes,
            *Blame(self._bench, feeds, claim.tolerance).notes(claim.before, claim.graph, pair.old),
            f"{listing(others)} {'has' if len(others) == 1 else 'have'} changed too" if others else None,
            _passing([finding.error for finding in changed.values()]),
        )

    def _equals(self, claim: Equals) -> None:
        lineage = self._bench.lineage(self._original, claim.graph)
        tensor = lineage.after.tensor(claim.tensor)
        other = lineage.after.tensor(claim.expected) if isinstance(claim.expected, tuple) else None
        assert tensor
        feeds = {**self._feeds, **self._overrides, **claim.feeds}
        trial = Trial(self._bench, lineage, feeds, [], [tensor, other] if other else [tensor])
        trial.start([Scale.UNIT, Scale.WIDE])
        found = trial.new[tensor]
        expected = trial.new[other] if other else list(map(_shaped, _expected(claim, trial), found))
        errors = measures.distances(expected, found)
        worst = int(np.argmax(errors))
        limit = measures.default_tolerance(found[0], found[0]) if claim.tolerance is None else claim.tolerance
        if errors[worst] > limit:
            unfed = [] if other else trial.varying(trial.samples[0].drawn)
            how = f", by {errors[worst]:.2g} of the largest expected value" if math.isfinite(errors[worst]) else ""
            raise CheckError(
                f"{tensor} is not as expected{how}",
                f"it is {show(found[worst])}, and should be {show(expected[worst])}"
                if not how or found[worst].size <= 8
                else None,
                f"{listing(unfed)} had no `feed`, and got generated values" if unfed else _passing([errors[worst]]),
            )
        if other and (defect := measures.defect(found)) in ("empty", "all NaN"):
            raise CheckError(f"{tensor} is {defect} on every input that was tried, which shows nothing")

    def _describe(self, trial: Trial, again: bool = False) -> None:
        fed = [f"{tensor}: {arrays.type_text(value)}" for tensor, value in trial.new.feeds(trial.samples[0]).items()]
        kind = "generated sample" if trial.varying(trial.samples[0].drawn) and not trial.inputs.files else "sample"
        ran = f"ran {counted(len(trial.samples), kind)} of {listing(fed)}" if fed else "ran once: there are no inputs"
        notes = [*[ran] * (again or not self.notes), *trial.inputs.given.values()]
        if any(node.op in ops.VARIABLES and liveness.is_unfilled(node) for node in trial.new.session.nodes):
            notes.append("the variables hold their initial values, and zeros among them can hide a change")
        for key, wording in _DEPARTURES.items():
            if nodes := trial.new.session.copy.changes[key]:
                notes.append("the check " + wording.format(nodes=listing([n.described for n in nodes], most=2)))
        self.notes += [note for note in notes if note not in self.notes]

    @contextmanager
    def _explaining(self, snapshot: Snapshot, verb: str, point: bool = True) -> Iterator[None]:
        """Say which statement a failure in TensorFlow goes back to."""
        try:
            yield
        except RunError as error:
            node = node_named(self._bench.model(snapshot), error.node)
            place = f" at {node}" if node and node.name not in error.message else ""
            failure = CheckError(f"the {self._what} graph does not {verb}{place}: {error.message}", *error.notes)
            if verb == "import" and self._fails_alike(error):
                failure.notes.append("the original has this fault too")
            elif origin := node and nearest_origin(node, snapshot.since(self._original)):
                failure.span = origin.span if point else None
                failure.notes += [] if point else [f"the last edit before it is {origin.span}"]
            raise failure from None

    def _fails_alike(self, error: RunError) -> bool:
        try:
            import_whole(self._bench.model(self._original), self._bench.tf)
        except RunError as own:
            return own.message == error.message
        return False


def _incomparable(claim: Unchanged, why: str) -> str:
    if not claim.if_comparable:
        raise CheckError(why, "`feed` can give other inputs" if "was tried" in why else None)
    return why


def _passing(errors: Sequence[float | None]) -> str | None:
    """The tolerance that would pass, rounded up to two digits."""
    if not all(error and math.isfinite(error) for error in errors):
        return None
    worst = max(error or 0 for error in errors)
    unit = 10 ** (math.floor(math.log10(worst)) - 1)
    return f"it would pass `within {(math.floor(worst / unit) + 1) * unit:.2g}`"


def _expected(claim: Equals, trial: Trial) -> list[Array]:
    if not isinstance(claim.expected, DataSet):
        return [np.asarray(claim.expected)] * len(trial.samples)
    files, fed = claim.expected.files, len(trial.inputs.files) or 1
    if len(files) != fed:
        raise CheckError(f"this expects {counted(len(files), 'value')}, but the inputs have {counted(fed, 'sample')}")
    return [np.asarray(claim.expected.read(files[sample.index])) for sample in trial.samples]


def _shaped(expected: Array, found: Array) -> Array:
    """A single value stands for a tensor that is full of it, and a batch of one may be left out."""
    fits = expected.ndim == 0 or (1, *expected.shape) == found.shape
    return np.broadcast_to(expected, found.shape) if fits and found.size else expected
