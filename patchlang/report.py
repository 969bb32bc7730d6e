"""What `apply` has done and shown, as text and as JSON."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from .diagnostics import Span
from .engine.job import Step
from .formats.binary import BinaryGraph
from .graph import schema
from .graph.snapshot import Snapshot
from .verify.check import Verdict
from .wording import counted, printable, shortened

_MOST_OUTPUTS = 12
_MOST_NOTES = 6


@dataclass
class Report:
    model: str
    nodes: tuple[int, int]  # before and after, those of functions included
    steps: list[Step]
    outputs: list[Verdict]  # empty if the automatic check was skipped
    expectations: list[tuple[Span, str | None]]  # on values, each with why it could not be checked
    notes: list[str] = field(default_factory=list)
    written: str | None = None

    def __str__(self) -> str:
        return "\n".join(map(printable, self._lines()))

    def _lines(self) -> Iterator[str]:
        rows = [(step.span, effect(step), step.notes) for step in self.steps] + self._expected()
        sources = list(dict.fromkeys(span.source for span, _, _ in rows))
        yield from _statements(sorted(rows, key=lambda row: (sources.index(row[0].source), row[0].start)))
        if rows and self.outputs:
            yield ""
        yield from self._verdicts()
        if rows or self.notes:
            yield ""
        yield from self.notes
        size = f"{self.nodes[0]:,} -> {counted(self.nodes[1], 'node')}"
        yield f"wrote {self.written} ({size})" if self.written else f"nothing written ({size})"

    def findings(self) -> list[str]:
        """What the check has shown, without what the statements did."""
        return [*self._verdicts(), *_statements(self._expected()), *self.notes]

    def _expected(self) -> list[tuple[Span, str, list[str]]]:
        return [(span, "not checked" if why else "holds", [why] if why else []) for span, why in self.expectations]

    def _verdicts(self) -> Iterator[str]:
        is_many = len(self.outputs) > _MOST_OUTPUTS
        ranked = sorted(self.outputs, key=lambda verdict: is_many and verdict.status == "unchanged")
        shown, rest = ranked[:_MOST_OUTPUTS], ranked[_MOST_OUTPUTS:]
        yield from _table([(v.name, v.type or "", _status(v)) for v in shown], [v.notes for v in shown])
        for status in dict.fromkeys(verdict.status for verdict in rest):
            yield f"and {sum(verdict.status == status for verdict in rest):,} more: {status}"

    def to_json(self) -> dict[str, Any]:
        def place(span: Span) -> dict[str, Any]:
            return {"file": span.source.name, "line": span.line, "statement": span.text}

        effects = ("matches", "added", "removed", "edited", "notes")
        return {
            "model": self.model,
            "written": self.written,
            "nodes": {"before": self.nodes[0], "after": self.nodes[1]},
            "statements": [place(step.span) | {key: getattr(step, key) for key in effects} for step in self.steps],
            "expectations": [place(span) | {"checked": not why, "reason": why} for span, why in self.expectations],
            "outputs": [asdict(verdict) for verdict in self.outputs],
            "notes": self.notes,
        }


@dataclass
class Result:
    """Unpacks as `graph, report`."""

    report: Report
    _snapshot: Snapshot

    @cached_property
    def graph(self) -> schema.GraphDef:
        """TensorFlow's own `GraphDef` if the program has imported TensorFlow, else a message just like it."""
        binary = BinaryGraph.encode(self._snapshot.records, self._snapshot.header)
        own = sys.modules.get("tensorflow.core.framework.graph_pb2")
        graph: schema.GraphDef = (own or schema).GraphDef.FromString(b"".join(binary.chunks()))
        return graph

    def __iter__(self) -> Iterator[Any]:
        return iter((self.graph, self.report))


def effect(step: Step) -> str:
    if step.outcome is not None:
        return step.outcome
    parts = [] if step.matches is None or (step.matches == 1 and step.edited) else [counted(step.matches, "match")]
    parts += [f"{number:,} {event}" for number, event in ((step.added, "added"), (step.removed, "removed")) if number]
    if not step.added and not step.removed:
        parts.append("edited" if step.edited else "no change")
    return ", ".join(parts)


def _statements(rows: list[tuple[Span, str, list[str]]]) -> Iterator[str]:
    cells = [(f"{span.source.name}:{span.line}", shortened(span.text, 56), result) for span, result, _ in rows]
    return _table(cells, [notes for _, _, notes in rows])


def _status(verdict: Verdict) -> str:
    status: str = verdict.status
    if verdict.status == "changed" and verdict.error:
        status = f"changed by {verdict.error:.2g}"
    elif verdict.status == "unchanged":
        status = f"unchanged (differs by {verdict.error:.1g})" if verdict.error else "unchanged (identical)"
    return status + (f", compared with {verdict.was}" if verdict.was else "")


def _table(rows: list[tuple[str, str, str]], notes: list[list[str]]) -> Iterator[str]:
    widths = [max((len(row[column]) for row in rows), default=0) for column in range(2)]
    for (first, second, third), below in zip(rows, notes, strict=True):
        yield f"{first:{widths[0]}}  {second:{widths[1]}}  {third}".rstrip()
        yield from (f"    {note}" for note in below[:_MOST_NOTES])
        if len(below) > _MOST_NOTES:
            yield f"    and {len(below) - _MOST_NOTES:,} more"
