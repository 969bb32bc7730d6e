"""Traces a difference or a failure back to the statement that caused it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from ..diagnostics import CheckError
from ..graph import walk
from ..graph.model import Model
from ..graph.node import Node, Tensor
from ..graph.snapshot import Origin, Ref, Snapshot
from ..wording import shortened
from . import measures
from .bench import Bench
from .claims import Feed
from .comparison import Comparison
from .findings import Finding
from .lineage import Pair
from .streams import Stream
from .trial import Trial, is_fetchable

_CHUNK = 32  # tensors to fetch at once


class Blame:
    def __init__(self, bench: Bench, feeds: Mapping[Ref, Feed], tolerance: float | None) -> None:
        self._bench, self._feeds, self._tolerance = bench, feeds, tolerance

    def notes(self, before: Snapshot, after: Snapshot, old: Tensor, is_late: bool) -> list[str]:
        """Why a tensor of `before` has changed by `after`."""
        self._bench.progress("looking for the cause")
        if is_late and not ((whole := self._compare(before, after, old)) and whole[1].status == "changed"):
            return []  # it takes calls of other signatures to show
        history = [before, *after.since(before)]
        good, bad = 0, len(history) - 1
        while bad - good > 1:
            # From the end if that is cheap: a graph may be wrong between the two steps of one edit.
            middle = bad - 1 if bad - good <= 8 else (good + bad) // 2
            tried = self._compare(before, history[middle], old)
            good, bad = (middle, bad) if tried and tried[1].status != "changed" else (good, middle)
        previous, culprit = history[good], history[bad]
        origin, notes = next(iter(culprit.origins.values()), None), []
        start = self._counterpart(before, previous, old)
        tried = self._compare(previous, culprit, start) if start else None
        if tried and tried[1].at and not is_late and (divergence := self._first_divergence(*tried, culprit)):
            tensor, error = divergence
            origin = nearest_origin(tensor.node, [culprit]) or origin
            notes.append(
                f"the first tensor that differs is {tensor}" + (f", by {error:.2g}" if error < float("inf") else "")
            )
        return [f"the cause is {described(origin)}", *notes] if origin else notes

    def _counterpart(self, before: Snapshot, after: Snapshot, old: Tensor) -> Tensor | None:
        lineage = self._bench.lineage(before, after)
        outputs = (new for new in lineage.after.main.outputs if lineage.counterpart(new) == old)
        return next(outputs, None) or lineage.successor(old)

    def _compare(self, before: Snapshot, after: Snapshot, old: Tensor) -> tuple[Comparison, Finding] | None:
        with suppress(CheckError):
            if new := self._counterpart(before, after, old):
                pair = Pair(old, new)
                comparison = Comparison(self._bench, self._bench.lineage(before, after), self._feeds, [pair])
                return comparison, Stream(self._bench, [comparison]).judge(comparison, pair, self._tolerance)
        return None

    def _first_divergence(
        self, comparison: Comparison, finding: Finding, culprit: Snapshot
    ) -> tuple[Tensor, float] | None:
        """None if the samples show none, as when a change was found on other values."""
        trial = comparison.trial
        assert trial.old and finding.at
        end = finding.at.new
        sites, sample = list(_sites(trial, end, culprit)), trial.samples[finding.sample % len(trial.samples)]
        errors: dict[Tensor, float] = {}
        agreeing: set[Node] = set()

        def lasting(among: Iterable[Tensor]) -> Tensor | None:
            """A difference that later ops undo is meant, as where a scale has moved into a kernel."""
            open_ = set(walk.reach([end.node], lambda node: [] if node in agreeing else walk.earlier(node)))
            return next((tensor for tensor in among if tensor.node in open_), None)

        with suppress(CheckError):
            for start in range(0, len(sites), _CHUNK):
                olds, news = zip(*sites[start : start + _CHUNK], strict=True)
                earlier = list(errors)
                for tensor, old, new in zip(
                    news, trial.old.run(sample, olds), trial.new.run(sample, news), strict=True
                ):
                    limit = measures.default_tolerance(old, new) if self._tolerance is None else self._tolerance
                    if (error := measures.distance(old, new)) > limit:
                        errors[tensor] = error
                    else:
                        agreeing.add(tensor.node)
                if earlier and lasting(earlier):
                    break
        if first := lasting(errors):
            return first, errors[first]
        return None if agreeing and not errors else (end, finding.error or float("inf"))


def _sites(trial: Trial, end: Tensor, culprit: Snapshot) -> Iterator[Pair]:
    """Where a difference can first show: the first tensors that both graphs have, at or after each edited node."""
    assert trial.old
    exposed: set[Node] = set()  # edited, or fed by an edit that no site has yet covered
    for node in walk.postorder([end.node], walk.earlier):
        is_suspect = _origin(node, [culprit]) or any(producer in exposed for producer in walk.data_producers(node))
        if is_suspect and node in trial.new.session.nodes:
            exposed.add(node)
            for new in [tensor for tensor in node.outputs if tensor.uses and is_fetchable(tensor)]:
                old = trial.lineage.predecessor(new)
                if old and old.node in trial.old.session.nodes and is_fetchable(old):
                    exposed.discard(node)
                    yield Pair(old, new)


def nearest_origin(node: Node, history: list[Snapshot]) -> Origin | None:
    """The last edit of this node or else of the nearest one upstream."""
    return next(filter(None, (_origin(other, history) for other in walk.reach([node], Node.producers))), None)


def _origin(node: Node, history: list[Snapshot]) -> Origin | None:
    functions = [node.graph] if node.graph.name else node.graph.model.calls.reached_by([node])
    keys: list[int | str] = [*([] if node.graph.name else [node.id]), *(function.name for function in functions)]
    return next((s.origins[key] for s in reversed(history) for key in keys if key in s.origins), None)


def node_named(model: Model, name: str | None) -> Node | None:
    """The node that one of TensorFlow's messages names. A call puts its own name before those inside it."""
    parts = (name or "").split("/patchlang")[0].split("/")
    names = ["/".join(parts[start:]) for start in range(len(parts))]
    return next((graph.names[name] for name in names for graph in model.graphs() if name in graph.names), None)


def described(origin: Origin) -> str:
    text = origin.span.text
    match = f", at its match {origin.match}" if origin.match and origin.match not in text.split() else ""
    return f"{origin.span}, `{shortened(text)}`{match}"
