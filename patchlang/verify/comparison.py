"""Decides whether tensors have changed between two graphs."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from ..diagnostics import PatchlangError
from ..graph import calls
from ..graph.arrays import Array
from ..graph.node import Tensor
from ..graph.snapshot import Ref
from ..runtime.process import RunError
from ..wording import listing
from . import branches, measures, parts, randomness, rounding, stubs, suppression
from .bench import Bench
from .claims import Feed
from .feeds import Scale
from .findings import Finding, compared, measured
from .lineage import Lineage, Pair
from .opening import namesakes, opened
from .trial import Side, Trial, is_fetchable
from .witnesses import Witnesses


class Comparison:
    def __init__(
        self,
        bench: Bench,
        lineage: Lineage,
        feeds: Mapping[Ref, Feed],
        pairs: Sequence[Pair],
        others: Iterable[Tensor] = (),
        is_opened: bool = False,
    ) -> None:
        """`others` are tensors of the patched graph that are only run."""
        self._feeds, self._pairs, self._is_opened = feeds, pairs, is_opened
        self._inner: dict[tuple[Pair, float | None], Finding] = {}
        olds, news = [pair.old for pair in pairs], [*(pair.new for pair in pairs), *others]
        self.trial = trial = Trial(bench, lineage, feeds, olds, news)
        if trial.old:
            self._witnesses = Witnesses(trial, trial.old)
            for old, new in self._witnesses.likely(olds):
                trial.old.watch(old)
                trial.new.watch(new)
        trial.start([Scale.UNIT, Scale.WIDE, Scale.SWITCHED] if trial.old else [])
        if trial.old:
            trial.add_marked()
        if trial.old and any(measures.is_overdriven(trial.old[old]) for old in olds):
            trial.add(Scale.FINE)

    def judge(self, pair: Pair, tolerance: float | None = None) -> Finding:
        old, new, fault = self.trial.old, self.trial.new, self.trial.fault
        if old is None:
            cause = f" ({fault.message})" if fault else ""
            return Finding("unchecked", detail=f"the original does not run{cause}, so there is nothing to compare with")
        finding = self._by_values(old, pair, tolerance)
        if finding.error and tolerance is None and finding.status == "changed":
            finding = self._by_quantisers(old, pair, finding) or finding
        elif finding.error and tolerance is None:
            finding = parts.judge(self.trial, old, pair) or finding
        if finding.status != "changed":
            finding = stubs.judge(self.trial, old, pair, tolerance) or finding
        if finding.status == "unchanged":
            finding = self._by_branches(old, pair, tolerance) or self._by_boxes(old, pair, tolerance) or finding
        if finding.status != "changed" and (refusal := self.trial.refusal):
            return Finding("changed", detail=f"it takes fewer indices than it did ({refusal.message})")
        # A small mask is often drawn twice in a row, so it takes more runs to be sure that a change is one.
        old_op = randomness.unsteady_op(old, pair.old, runs=12 if finding.status == "changed" else 1)
        new_op = randomness.unsteady_op(new, pair.new, runs=12 if old_op else 1)
        if finding.status == "changed" and old_op and not randomness.draw_alike(old, new):
            return Finding("unchecked", detail=f"the original differs from run to run, through {old_op.described}")
        if not self._is_opened:  # else the outer comparison says it
            finding.notes += filter(None, [randomness.note(old_op, new_op)])
        return finding

    def _by_values(self, side: Side, pair: Pair, tolerance: float | None) -> Finding:
        """The tensor's own values decide, unless they are weak on some sample: saturated, constant or discrete."""
        own = measured(self.trial, side, pair, tolerance)
        values = side[pair.old]
        weak, why = measures.weak_samples(values)
        # Rounding can tip a few near ties, as of an ArgMax over an image.
        is_tipped = why == "discrete" and tolerance is None and _differ_rarely(values, self.trial.new[pair.new])
        if not weak or (own.status == "changed" and not is_tipped):
            return own
        if not self._witnesses.depends_on_inputs(pair.old):
            return own  # it has no other value to show
        if inner := self._within_calls(pair, len(weak) == len(values), tolerance):
            return own if own.status == inner.status == "changed" else inner
        strong = [index for index in range(len(values)) if index not in weak]
        return self._by_witnesses(side, pair, own, strong, why, tolerance)

    def _by_witnesses(
        self, side: Side, pair: Pair, own: Finding, strong: list[int], why: str | None, tolerance: float | None
    ) -> Finding:
        """By the nearest tensors before it that vary. `own` is by its own values, which are `why` except on `strong`.

        1. If it has strong samples, only a witness that agrees on those and differs on others overrules it.
        2. Otherwise, it has changed if a witness has.
        3. If none has, and the ops after them are the same, it is unchanged.
        4. If those ops are edited, they are run on other values.
        """
        witnesses = self._witnesses.find(pair.old)
        self.trial.new.fetch(witness.new for witness in witnesses)
        witnesses = list(dict.fromkeys(self._unbypassed(side, witness, tolerance) for witness in witnesses))
        findings = [measured(self.trial, side, witness, tolerance) for witness in witnesses]
        changed = next((finding for finding in findings if finding.status == "changed"), None)
        on_strong = (measured(self.trial, side, witness, tolerance, strong) for witness in witnesses)
        if strong and (not changed or any(finding.status == "changed" for finding in on_strong)):
            return own
        if changed and changed.at:
            changed.notes.append(f"its own values are {why}, so this is measured at {changed.at.new}")
            return own if own.status == "changed" else changed
        if witnesses and self._witnesses.has_same_tail(pair, witnesses):
            agreeing = [finding for finding in (own, *findings) if finding.status == "unchanged"]
            own = Finding("unchanged", max(finding.error or 0 for finding in agreeing))
        elif own.status == "unchanged":
            own = self._by_tail(side, pair, witnesses, own, tolerance)
        if witnesses and own.status == "unchanged":
            own.notes.append(f"its own values are {why}, so {witnesses[0].new} is compared too")
        return own

    def _by_quantisers(self, side: Side, pair: Pair, changed: Finding) -> Finding | None:
        if _is_called(rounding.QUANTISERS, side):
            inner = self._within_calls(pair, True, None)
            return inner if inner and inner.status == "unchanged" else None
        if step := rounding.tipping(self.trial, side, [pair, changed.at or pair], self._witnesses.follows_the_data):
            note = f"rounding tips values over the steps of quantisers such as {step}; between those, all agrees"
            return Finding("unchanged", changed.error, notes=[note])
        return None

    def _by_boxes(self, side: Side, pair: Pair, tolerance: float | None) -> Finding | None:
        if _is_called(suppression.SUPPRESSORS, side) and (inner := self._within_calls(pair, False, tolerance)):
            return inner if inner.status == "changed" else None
        return suppression.judge(self.trial, side, pair, tolerance)

    def _by_branches(self, side: Side, pair: Pair, tolerance: float | None) -> Finding | None:
        """Forces an edited branch that no sample takes. An edit may rely on the condition, so this cannot convict."""
        trial = self.trial
        if self._hides_a_branch and (inner := self._within_calls(pair, False, tolerance)):
            return inner if inner.status != "unchanged" else None
        if not (forced := self._untaken):
            return None
        olds, news = ({ends[index]: value for ends, value in forced.items()} for index in (0, 1))
        try:
            old = trial.run_from(side, trial.samples[0], olds, [pair.old])
        except RunError:
            return None
        with suppress(RunError):
            new = trial.run_from(trial.new, trial.samples[0], news, [pair.new])
            if compared(pair, old, new, tolerance).status == "unchanged":
                return None
        detail = f"no sample takes the edited branch at {listing(list(news), most=2)}; forced, it gives other values"
        return Finding("unchecked", detail=detail, needs_inputs=True)

    @cached_property
    def _hides_a_branch(self) -> bool:
        return branches.has_edited_branch_in_a_call(self.trial.lineage, self.trial.new.session.nodes)

    @cached_property
    def _untaken(self) -> dict[Pair, Array]:
        return branches.untaken(self.trial, self._witnesses.follows_the_data)

    def _within_calls(self, pair: Pair, is_blind: bool, tolerance: float | None) -> Finding | None:
        """A model that is all in a function has no tensor before its output, unless both graphs are inlined."""
        lineage, old = self.trial.lineage, self.trial.old
        is_edited = any(isinstance(key, str) for snapshot in lineage.history for key in snapshot.origins)
        if self._is_opened or not old or not (is_blind or is_edited) or not any(map(calls.is_call, old.session.nodes)):
            return None
        if not is_blind and not any(map(calls.is_call, self.trial.new.session.nodes)):
            return None
        if (pair, tolerance) not in self._inner and self._opened:
            comparison, pairs = self._opened
            with suppress(PatchlangError):
                if pair in pairs:
                    self._inner[pair, tolerance] = comparison.judge(pairs[pair], tolerance)
        finding = self._inner.get((pair, tolerance))
        return finding and replace(finding, at=finding.at and pair, notes=list(finding.notes))

    @cached_property
    def _opened(self) -> tuple[Comparison, dict[Pair, Pair]] | None:
        """This comparison between the inlined graphs, and what its pairs are there."""
        with suppress(PatchlangError):
            flat = opened(self.trial.lineage)
            pairs = {pair: inner for pair in self._pairs if (inner := namesakes(pair, flat))}
            return Comparison(self.trial.bench, flat, self._feeds, list(pairs.values()), is_opened=True), pairs
        return None

    def _unbypassed(self, side: Side, witness: Pair, tolerance: float | None) -> Pair:
        """A bypassed op is an edit after the witness, unless its work has moved into the tensor before it."""
        same = self.trial.lineage.before.tensor(witness.new.ref)
        if same and same != witness.old and same.node in side.session.nodes and is_fetchable(same):
            earlier = Pair(same, witness.new)
            return earlier if measured(self.trial, side, earlier, tolerance).status == "unchanged" else witness
        return witness

    def _by_tail(self, side: Side, pair: Pair, witnesses: list[Pair], own: Finding, tolerance: float | None) -> Finding:
        """The witnesses agree, which says nothing of an edit after them."""
        values = side[pair.old]
        olds, news = self._witnesses.inject(pair, witnesses) if witnesses else ([], [])
        if olds and (injected := compared(pair, olds, news, tolerance)).status == "changed":
            injected.notes.append(f"this shows when {witnesses[0].new} is given other values")
            return injected
        least = measures.default_tolerance(values[0], values[0])
        if (defect := measures.defect(values, least)) and (not olds or measures.defect(olds, least)):
            detail = f"it is {defect} on every input that was tried, which shows nothing"
            return Finding("unchecked", detail=detail, needs_inputs=True)
        return own


def _is_called(kinds: Collection[str], side: Side) -> bool:
    """Whether one of these ops runs inside a function."""
    model = side.session.model
    holders = {graph for graph in model.graphs()[1:] if any(map(graph.by_op.get, kinds))}
    return bool(holders) and not holders.isdisjoint(model.calls.reached_by(filter(calls.is_call, side.session.nodes)))


def _differ_rarely(olds: Sequence[Array], news: Sequence[Array]) -> bool:
    pairs = list(zip(olds, news, strict=True))
    return all(
        old.shape == new.shape and old.dtype == new.dtype and (old != new).sum() <= old.size / 200 for old, new in pairs
    )
