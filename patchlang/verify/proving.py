"""Tries the claims that a patch makes about values."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..diagnostics import CheckError, located
from ..edit.literals import show
from ..graph.arrays import Array
from ..graph.snapshot import Ref, Snapshot
from ..runtime.data import DataSet
from ..syntax.library import library
from ..wording import counted, listing
from . import measures
from .blame import Blame
from .check import Check
from .claims import Claim, Equals, Feed, Unchanged
from .feeds import Scale
from .findings import Finding
from .lineage import Pair
from .trial import Trial


class Unproven(NamedTuple):
    """Why a claim that need not be checked could not be."""

    reason: str
    needs_inputs: bool = False  # whether other inputs might help


def prove(check: Check, claim: Claim) -> Unproven | None:
    """Raises if the claim does not hold."""
    try:
        with located(claim.span), check.explaining(claim.graph, "run", point=False):
            if isinstance(claim, Equals):
                _equals(check, claim)
            return _unchanged(check, claim) if isinstance(claim, Unchanged) else None
    except CheckError as error:
        raise error.with_reason(claim.reason) from None


def _unchanged(check: Check, claim: Unchanged) -> Unproven | None:
    is_usual = claim.if_comparable and not claim.tensors and claim.tolerance is None
    if is_usual and (check.is_unchanged or claim.graph is claim.before):
        return None  # what is unchanged from end to end needs no comparison in between
    lineage = check.bench.lineage(claim.before, claim.graph)
    feeds = {**check.feeds, **claim.feeds, **check.overrides}
    news = [new for ref in claim.tensors if (new := lineage.after.tensor(ref))] or lineage.after.main.outputs
    tensors = {new: lineage.counterpart(new) for new in news}
    pairs = [Pair(old, new) for new, old in tensors.items() if old]
    added = [new for new, old in tensors.items() if old is None]
    is_any_gone = not set(lineage.before.main.outputs) <= set(tensors.values())
    if not news:
        return _incomparable(claim, "the graph has no outputs")
    if added and (claim.tensors or is_any_gone or not pairs):
        return _incomparable(claim, f"{added[0]} is new, so there is nothing to compare it with")
    groups = check.grouped(tensors)
    try:
        comparisons = [check.compare(claim.before, claim.graph, feeds, group) for group in groups]
    except CheckError as error:
        if claim.if_comparable and not _runs(check, claim.before, feeds):
            return Unproven(f"neither graph runs at that line: {error.message}", needs_inputs=True)
        raise
    stream, findings = check.stream(comparisons), dict[Pair, Finding]()
    for group, comparison in zip(groups, comparisons, strict=True):
        check.describe(comparison.trial)
        findings |= {pair: stream.judge(comparison, pair, claim.tolerance) for pair in pairs if pair.new in group}
    if changed := {pair: finding for pair, finding in findings.items() if finding.status == "changed"}:
        raise _changed(check, claim, feeds, changed)
    for pair, finding in findings.items():
        if finding.status == "unchecked":
            return _incomparable(claim, f"{pair.new} cannot be compared: {finding.detail}", finding.needs_inputs)
    return None


def _runs(check: Check, snapshot: Snapshot, feeds: Mapping[Ref, Feed]) -> bool:
    with suppress(CheckError):
        check.compare(snapshot, snapshot, feeds, dict.fromkeys(check.bench.model(snapshot).main.outputs))
        return True
    return False


def _changed(check: Check, claim: Unchanged, feeds: Mapping[Ref, Feed], changed: Mapping[Pair, Finding]) -> CheckError:
    pair, finding = next(iter(changed.items()))
    name = str(pair.new) if str(pair.old) == str(pair.new) else f"{pair.new} (once {pair.old})"
    how = f": {finding.detail}" if finding.detail else f", by {finding.error:.2g} of its largest value"
    others = [str(other.new) for other in changed if other != pair]
    passing = _passing([None if each.is_late else each.error for each in changed.values()])
    if passing and (path := library().get(claim.span.source.name)):
        passing += f", in a copy of {path}"
    blame = Blame(check.bench, feeds, claim.tolerance)
    return CheckError(
        f"{name} has changed{how}",
        *finding.notes,
        *blame.notes(claim.before, claim.graph, pair.old, finding.is_late),
        f"{listing(others)} {'has' if len(others) == 1 else 'have'} changed too" if others else None,
        passing,
    )


def _equals(check: Check, claim: Equals) -> None:
    lineage = check.bench.lineage(check.original, claim.graph)
    tensor = lineage.after.tensor(claim.tensor)
    other = lineage.after.tensor(claim.expected) if isinstance(claim.expected, tuple) else None
    assert tensor
    feeds = {**check.feeds, **check.overrides, **claim.feeds}
    trial = Trial(check.bench, lineage, feeds, [], [tensor, other] if other else [tensor])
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


def _incomparable(claim: Unchanged, reason: str, needs_inputs: bool = False) -> Unproven:
    if not claim.if_comparable:
        raise CheckError(reason, "`feed` can give other inputs" if needs_inputs else None)
    return Unproven(reason, needs_inputs)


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
