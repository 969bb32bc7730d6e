"""Decides whether tensors have changed between two graphs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ..diagnostics import a
from ..graph import arrays, attrs, walk
from ..graph.arrays import Array
from ..graph.node import Node, Tensor
from ..graph.snapshot import Ref
from . import measures
from .bench import Bench
from .claims import Feed
from .feeds import Scale
from .lineage import Lineage, Pair
from .trial import Side, Trial, is_fetchable
from .witnesses import Witnesses

Status = Literal["unchanged", "changed", "unchecked", "new", "gone"]

_NUDGE = 1e-6  # about what rounding does to a float32 in a few ops


@dataclass
class Finding:
    status: Status
    error: float | None = None  # the largest relative difference, if that is a number
    detail: str | None = None
    at: Pair | None = None  # where a change shows
    sample: int = 0  # where it is worst
    notes: list[str] = field(default_factory=list)


class Comparison:
    def __init__(
        self,
        bench: Bench,
        lineage: Lineage,
        feeds: Mapping[Ref, Feed],
        pairs: Sequence[Pair],
        others: Iterable[Tensor] = (),
    ) -> None:
        """`others` are tensors of the patched graph that are only run."""
        olds, news = [pair.old for pair in pairs], [*(pair.new for pair in pairs), *others]
        self.trial = trial = Trial(bench, lineage, feeds, olds, news)
        if trial.old:
            self._witnesses = Witnesses(trial, trial.old)
            for old, new in self._witnesses.likely(olds):
                trial.old.watch(old)
                trial.new.watch(new)
        trial.start([Scale.UNIT, Scale.WIDE] if trial.old else [])
        if trial.old and any(
            len(measures.weak_samples(trial.old[old])[0]) == len(trial.samples)
            and measures.defect(trial.old[old]) != "constant"
            and measures.is_float(trial.old[old][0])
            for old in olds
        ):
            trial.add(Scale.FINE)

    def judge(self, pair: Pair, tolerance: float | None = None) -> Finding:
        trial = self.trial
        if trial.old is None:
            cause = f"the original does not run ({trial.fault.message})" if trial.fault else "the original does not run"
            return Finding("unchecked", detail=f"{cause}, so there is nothing to compare with")
        finding = self._by_values(trial.old, pair, tolerance)
        if finding.status != "changed":
            finding = self._by_stubs(trial.old, pair, tolerance) or finding
        old_op, new_op = restless_op(trial.old, pair.old), restless_op(trial.new, pair.new)
        if old_op or new_op:
            finding.notes.append(self._randomness(old_op, new_op))
            if finding.status == "changed" and old_op and not self._draws_alike(trial.old):
                return Finding(
                    "unchecked", detail=f"the original gives other values on each run, through {_described(old_op)}"
                )
        return finding

    def _by_values(self, side: Side, pair: Pair, tolerance: float | None) -> Finding:
        own = self._measure(side, pair, tolerance)
        values = side[pair.old]
        weak, why = measures.weak_samples(values)
        # Rounding can tip a few near ties, as of an ArgMax over an image.
        is_tipped = why == "discrete" and tolerance is None and _differ_rarely(values, self.trial.new[pair.new])
        if not weak or (own.status == "changed" and not is_tipped):
            return own
        if not self._witnesses.depends_on_inputs(pair.old):
            return own  # it has no other value to show
        witnesses = self._witnesses.find(pair.old)
        self.trial.new.fetch(witness.new for witness in witnesses)
        findings = [self._measure(side, witness, tolerance) for witness in witnesses]
        changed = next((finding for finding in findings if finding.status == "changed"), None)
        if len(weak) < len(values):
            # A witness that differs even where the output is telling and agrees does not decide the output.
            strong = [index for index in range(len(values)) if index not in weak]
            if not changed or any(self._measure(side, w, tolerance, strong).status == "changed" for w in witnesses):
                return own
        if changed and changed.at:
            changed.notes.append(f"its own values are {why}, so this is measured at {changed.at.new}")
            return own if own.status == "changed" else changed
        return self._by_tail(side, pair, witnesses, findings, own, tolerance)

    def _by_tail(
        self,
        side: Side,
        pair: Pair,
        witnesses: list[Pair],
        findings: list[Finding],
        own: Finding,
        tolerance: float | None,
    ) -> Finding:
        """The witnesses agree, which says nothing of the ops after them."""
        values = side[pair.old]
        why = measures.weak_samples(values)[1]
        if witnesses:
            error = max(finding.error or 0 for finding in findings)
            note = f"its own values are {why}, so {witnesses[0].new} is compared too"
            if self._witnesses.has_same_tail(pair, witnesses):
                return Finding(
                    "unchanged", max(error, own.error or 0) if own.status == "unchanged" else error, notes=[note]
                )
            olds, news = self._witnesses.inject(pair, witnesses)
            injected = _compared(pair, olds, news, tolerance) if olds else own
            if own.status == "unchanged" and injected.status == "changed":
                injected.notes.append(f"its own values are {why}; this shows when {witnesses[0].new} is given others")
                return injected
            values = olds if olds and measures.defect(values) else values
            own.notes.append(note)
        if own.status == "unchanged" and (
            defect := measures.defect(values, measures.default_tolerance(values[0], values[0]))
        ):
            return Finding("unchecked", detail=f"it is {defect} on every input that was tried, which shows nothing")
        return own

    def _measure(self, side: Side, pair: Pair, tolerance: float | None, samples: list[int] | None = None) -> Finding:
        olds, news = side[pair.old], self.trial.new[pair.new]
        samples = list(range(len(olds))) if samples is None else samples
        finding = _compared(pair, olds, news, tolerance, samples)
        # On some inputs a model amplifies rounding. A user's own tolerance holds all the same.
        while tolerance is None and finding.status == "changed" and len(samples) > 1 and finding.error:
            if finding.error > 10 * self._sensitivity(side, pair.old, finding.sample):
                break
            samples = [index for index in samples if index != finding.sample]
            finding = _compared(pair, olds, news, tolerance, samples)
        return finding

    def _sensitivity(self, side: Side, old: Tensor, index: int) -> float:
        """How far the original moves when a sample's floats are nudged."""
        rng, feeds = np.random.default_rng(0), side.feeds(self.trial.samples[index])
        for tensor, value in feeds.items():
            if measures.is_float(value) and value.size > 1:
                feeds[tensor] = (value * (1 + _NUDGE * rng.standard_normal(value.shape))).astype(value.dtype)
        values = list(side[old])
        values[index] = side.session.run(feeds, [old])[0]
        moved = measures.distances(side[old], values)[index]
        return moved if math.isfinite(moved) else 0.0

    def _by_stubs(self, side: Side, pair: Pair, tolerance: float | None) -> Finding | None:
        """An op that cannot run here gives the same values if it is the same op on the same inputs."""
        trial = self.trial
        if not (side.session.copy.changes["stubbed"] or trial.new.session.copy.changes["stubbed"]):
            return None
        olds = {node.id: node for node in trial.stubs_behind([pair.old]) if node in side.session.nodes}
        strangers = [*side.session.copy.changes["faked"], *trial.new.session.copy.changes["faked"]]
        for new in trial.stubs_behind([pair.new]):
            old = olds.pop(new.id, None)
            if old is None or len(old.inputs) != len(new.inputs) or not attrs.same_settings(old, new):
                strangers.append(new)
                continue
            for inputs in map(Pair, old.inputs, new.inputs):
                if is_fetchable(inputs.old) and is_fetchable(inputs.new):
                    finding = self._measure(side, inputs, tolerance)
                    if finding.status == "changed":
                        finding.notes.append(f"this is measured at {inputs.new}, an input of {_described(new)}")
                        return finding
        fed = trial.new.session.copy.feeds
        strangers += [
            n
            for n in olds.values()
            if any(t.uses and trial.lineage.successor(t) not in fed for t in n.outputs)
            and any(t in side.session.copy.feeds and trial.lineage.successor(t) for t in n.outputs)
        ]
        if not strangers:
            return None
        return Finding(
            "unchecked", detail=f"{_described(strangers[0])}, cannot run here; what is round it is unchanged"
        )

    def _draws_alike(self, old: Side) -> bool:
        """Whether both graphs have the same random ops, to which the check gives the same seeds."""
        ids = [[(node.id, node.op) for node in side.session.restless] for side in (old, self.trial.new)]
        return sorted(ids[0]) == sorted(ids[1])

    @staticmethod
    def _randomness(old_op: Node | None, new_op: Node | None) -> str:
        if new_op and old_op:
            return f"it differs from run to run, through {_described(new_op)}; both graphs get the same seeds and state"
        if new_op:
            return f"it now differs from run to run, through {_described(new_op)}"
        return "it no longer differs from run to run"


def restless_op(side: Side, tensor: Tensor) -> Node | None:
    """The op that makes a tensor differ between two runs on one input, if it does."""
    session = side.session
    if not session.restless or not side.is_unsteady(tensor):
        return None
    restless = set(session.restless)
    for node in walk.reach([tensor.node], Node.producers):
        inner = [other for function in session.model.called_by([node]) for other in function.nodes()]
        if culprit := next((other for other in (node, *inner) if other in restless), None):
            return culprit
    return session.restless[0]


def _described(node: Node) -> str:
    return f"{node}, {a(node.op)}"


def _compared(
    pair: Pair, olds: Sequence[Array], news: Sequence[Array], tolerance: float | None, samples: list[int] | None = None
) -> Finding:
    errors = measures.distances(olds, news)
    worst = max(samples or range(len(errors)), key=errors.__getitem__)
    old, new, error = olds[worst], news[worst], errors[worst]
    if old.shape != new.shape or pair.old.dtype is not pair.new.dtype and (tolerance is None or math.isinf(error)):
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
