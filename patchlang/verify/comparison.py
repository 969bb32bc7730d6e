"""Decides whether tensors have changed between two graphs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from ..diagnostics import PatchlangError
from ..graph import arrays, attrs, calls
from ..graph.arrays import Array
from ..graph.node import Tensor
from ..graph.snapshot import Ref
from ..runtime.process import RunError
from ..wording import listing
from . import branches, measures, randomness
from .bench import Bench
from .claims import Feed
from .feeds import Scale
from .lineage import Lineage, Pair
from .opening import namesakes, opened
from .trial import Side, Trial, is_fetchable
from .witnesses import Witnesses

Status = Literal["unchanged", "changed", "unchecked", "new", "gone"]


@dataclass
class Finding:
    status: Status
    error: float | None = None  # the largest relative difference, if that is a number
    detail: str | None = None
    at: Pair | None = None  # where a change shows
    sample: int = 0  # where it is worst
    notes: list[str] = field(default_factory=list)
    needs_inputs: bool = False  # whether it is unchecked for the lack of better ones
    is_late: bool = False  # whether a change shows only after other runs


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
        if finding.status != "changed":
            finding = self._by_stubs(old, pair, tolerance) or finding
        if finding.status == "unchanged":
            finding = self._by_branches(old, pair, tolerance) or finding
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
        own = self._measure(side, pair, tolerance)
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
        findings = [self._measure(side, witness, tolerance) for witness in witnesses]
        changed = next((finding for finding in findings if finding.status == "changed"), None)
        if strong and not changed:
            return own
        if strong and any(self._measure(side, each, tolerance, strong).status == "changed" for each in witnesses):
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

    def _by_branches(self, side: Side, pair: Pair, tolerance: float | None) -> Finding | None:
        """Forces an edited branch that no sample takes. An edit may rely on the condition, so this cannot convict."""
        trial = self.trial
        if self._hides_a_branch and (inner := self._within_calls(pair, False, tolerance)):
            return inner if inner.status != "unchanged" else None
        if not (forced := self._untaken):
            return None
        olds, news = ({ends[index]: value for ends, value in forced.items()} for index in (0, 1))
        try:
            old = trial.run_from(side, trial.samples[0], olds, pair.old)
        except RunError:
            return None
        with suppress(RunError):
            new = trial.run_from(trial.new, trial.samples[0], news, pair.new)
            if compared(pair, [old], [new], tolerance).status == "unchanged":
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
            return earlier if self._measure(side, earlier, tolerance).status == "unchanged" else witness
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

    def _measure(self, side: Side, pair: Pair, tolerance: float | None, samples: list[int] | None = None) -> Finding:
        olds, news = side[pair.old], self.trial.new[pair.new]
        samples = list(range(len(olds))) if samples is None else samples
        finding = compared(pair, olds, news, tolerance, samples)
        # On some inputs a model amplifies rounding. A user's own tolerance holds all the same.
        while tolerance is None and finding.status == "changed" and len(samples) > 1 and finding.error:
            index = finding.sample
            if not measures.is_within_noise(olds[index], news[index], self._nudged(side, pair.old, index)):
                break
            samples = [other for other in samples if other != index]
            finding = compared(pair, olds, news, tolerance, samples)
            finding.notes.append(f"sample {index + 1} is set aside: on it, rounding alone moves the original as much")
        return finding

    def _nudged(self, side: Side, old: Tensor, index: int) -> Array:
        """The original's value when a sample's floats are a little off."""
        feeds = side.feeds(self.trial.samples[index])
        return side.session.run({tensor: measures.nudged(value) for tensor, value in feeds.items()}, [old])[0]

    def _by_stubs(self, side: Side, pair: Pair, tolerance: float | None) -> Finding | None:
        """An op that cannot run here gives the same values only if it is the same op on the same inputs."""
        trial, copies = self.trial, (side.session.copy, self.trial.new.session.copy)
        if not any(copy.changes["stubbed"] for copy in copies):
            return None
        olds = {node.id: node for node in trial.stubs_behind([pair.old])}
        strangers = [node for copy in copies for node in copy.changes["faked"]]
        for new in trial.stubs_behind([pair.new]):
            old = olds.pop(new.id, None)
            if old is None or len(old.inputs) != len(new.inputs) or not attrs.same_settings(old, new):
                strangers.append(new)
                continue
            for inputs in [pair for pair in map(Pair, old.inputs, new.inputs) if all(map(is_fetchable, pair))]:
                if (finding := self._measure(side, inputs, tolerance)).status == "changed":
                    finding.notes.append(f"this is measured at {inputs.new}, an input of {new.described}")
                    return finding
        # A stub that is gone is no loss if an input has taken its place.
        for tensor in [t for old in olds.values() for t in old.outputs if t.uses and t in copies[0].feeds]:
            if (successor := trial.lineage.successor(tensor)) and successor not in copies[1].feeds:
                strangers.append(tensor.node)
        if not strangers:
            return None
        return Finding("unchecked", detail=f"{strangers[0].described} cannot run here; what is round it is unchanged")


def compared(
    pair: Pair, olds: Sequence[Array], news: Sequence[Array], tolerance: float | None, samples: list[int] | None = None
) -> Finding:
    errors = measures.distances(olds, news)
    worst = max(samples or range(len(errors)), key=errors.__getitem__)
    old, new, error = olds[worst], news[worst], errors[worst]
    is_retyped = pair.old.dtype is not pair.new.dtype and (tolerance is None or math.isinf(error))
    if old.shape != new.shape or is_retyped:
        detail = f"it was {arrays.type_text(old)} and is {arrays.type_text(new)}"
        return Finding("changed", None, detail, pair, worst)
    if math.isinf(error):
        detail = "its strings differ" if old.dtype == object else "it has NaN or infinity in other places"
        return Finding("changed", None, detail, pair, worst)
    limit = measures.default_tolerance(old, new) if tolerance is None else tolerance
    return Finding("unchanged", error) if error <= limit else Finding("changed", error, None, pair, worst)


def _differ_rarely(olds: Sequence[Array], news: Sequence[Array]) -> bool:
    pairs = list(zip(olds, news, strict=True))
    return all(
        old.shape == new.shape and old.dtype == new.dtype and (old != new).sum() <= old.size / 200 for old, new in pairs
    )
