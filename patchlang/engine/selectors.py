"""Finds a selector's matches, holds them to its count, and says why when they fall short."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..diagnostics import InputError, MisfitError, located
from ..edit.placing import Site, place
from ..graph.node import Node, Tensor
from ..graph.snapshot import Origin
from ..syntax import tree
from ..wording import a, counted, did_you_mean, listing
from . import expressions, names, patterns
from .coercions import whole
from .matcher import Matcher, Miss, Reading
from .scope import Scope

_MOST_EXPLAINED = 2000  # candidates to try again for their near misses


@dataclass
class Match:
    node: Node
    reading: Reading
    scope: Scope  # with the match's variables, and `_` for its tensor

    @property
    def tensor(self) -> Tensor:
        return Tensor(self.node, self.reading.port or 0)

    @property
    def is_destroyed(self) -> bool:
        return self.node.removed or any(node.removed for node, _ in self.reading.parts)

    def new_name(self, word: tree.Word) -> str:
        return names.with_stars(names.spelled(word, self.scope), self.reading.stars)


class Search:
    def __init__(self, pattern: tree.Pattern, condition: tree.Expr | None, scope: Scope, orphans: bool = True) -> None:
        pattern = patterns.expanded(pattern, scope)
        self._pattern, self._condition, self._scope = pattern, condition, scope
        self._matcher = Matcher(pattern, scope)
        nodes = patterns.candidates(pattern, scope, self._matcher.op_sets)
        self._candidates = [node for node in nodes if orphans or node.live]
        self.matches = [match for node in self._candidates if (match := self._match(node))]

    def _match(self, node: Node) -> Match | None:
        """A condition may only make sense with the inputs in one order, so an error counts if all orders give one."""
        error, was_false = None, False
        for reading in self._matcher.readings(node):
            scope = self._scope.at(node.graph, Tensor(node, reading.port or 0), reading.bindings)
            try:
                if self._condition is None or expressions.holds(self._condition, scope):
                    return Match(node, reading, scope)
            except MisfitError as failure:
                error = error or failure
                continue
            was_false = True
            if self._matcher.misses is not None:
                why = expressions.why_not(self._condition, scope)
                self._matcher.misses.append(Miss(reading.score + 1, self._condition, None, why))
        if error and not was_false:
            error.notes.append(f"while trying {node}")
            raise error
        return None

    def near_misses(self) -> list[str]:
        matched = {match.node for match in self.matches}
        nearest: list[tuple[Node, Miss]] = []
        for node in [node for node in self._candidates if node not in matched][:_MOST_EXPLAINED]:
            misses: list[Miss] = []
            self._matcher.misses = misses
            self._match(node)
            if misses:
                nearest.append((node, max(misses, key=lambda miss: miss.score)))
        self._matcher.misses = None
        if not nearest:
            return [] if self.matches else self._absences(self._pattern)
        kinds: dict[Any, tuple[Node, Miss]] = {}
        counts: Counter[Any] = Counter()
        for node, miss in sorted(nearest, key=lambda pair: -pair[1].score):
            kind = miss.part, miss.complaint if isinstance(miss.part, tree.OpPattern) else None
            kinds.setdefault(kind, (node, miss))
            counts[kind] += 1
        return [
            f"{'also' if index else 'nearest'}: {node} is {a(node.op)}, but {miss.describe(node)}"
            + (f" (and {counts[kind] - 1:,} like it)" if counts[kind] > 1 else "")
            for index, (kind, (node, miss)) in enumerate(list(kinds.items())[:3])
        ]

    def _absences(self, pattern: tree.Pattern) -> list[str]:
        """Why there was not even a node to try."""
        scope = self._scope
        match pattern:
            case tree.NamePattern(name=name):
                return names.hints(names.spelled(name, scope), scope, name.text)
            case tree.Binding() if isinstance(value := scope.variables.get(pattern.name), str):
                return [f"${pattern.name} is {value}", *names.hints(value, scope)]
            case tree.OpPattern():
                present = {op for graph in scope.job.model.graphs() for op, nodes in graph.by_op.items() if nodes}
                if present & self._matcher.op_sets[pattern]:
                    return []
                words = [name.text for name in pattern.ops]
                hint = did_you_mean(words[0].replace("*", ""), present)
                return [f"the graph has no {listing(words, 'or')}" + (f"; {hint}" if hint else "")]
            case tree.PortPattern() | tree.Guarded():
                return self._absences(pattern.of)
            case tree.AllOf(sides=inner) | tree.OneOf(choices=inner):
                empty = [p for p in inner if not patterns.candidates(p, scope, self._matcher.op_sets)]
                return [note for part in empty for note in self._absences(part)]
        return []


def count_of(selector: tree.Selector, scope: Scope) -> str | int | None:
    if not isinstance(selector.count, tree.Expr):
        return selector.count
    count = expressions.evaluate(selector.count, scope)
    if isinstance(count, str) and count in ("all", "any", "no", "some"):
        return count
    try:
        return whole(count, "a count")
    except MisfitError as error:
        raise InputError(error.message, span=selector.count.span) from None


def select(selector: tree.Selector, scope: Scope, orphans: bool = True) -> list[Match]:
    count = count_of(selector, scope)
    search = Search(selector.pattern, selector.condition, scope, orphans)
    found, name = [match.tensor for match in search.matches], scope.job.name
    wanted = {None: 1, "no": 0}.get(count, count)  # type: ignore[arg-type]
    if count == "any" or len(found) == wanted or (found and count in ("all", "some")):
        return search.matches
    span = selector.pattern.span
    if not found:
        is_name = isinstance(selector.pattern, tree.NamePattern) and "*" not in span.text and not selector.condition
        message = f"there is no node {span.text} in {name}" if is_name else f"this pattern matches nothing in {name}"
        raise MisfitError(message, *search.near_misses(), span=span)
    message = f"this pattern matches {counted(len(found), 'node')} in {name}, not {wanted or 'none'}"
    notes = [f"it matches {listing(found, most=8)}"]
    if count is None:
        notes.append(f"to mean them all, put `all` or `{len(found)}` before the pattern")
    elif isinstance(wanted, int) and len(found) < wanted:
        notes += search.near_misses()
    raise MisfitError(message, *notes, span=span)


def each(selector: tree.Selector, scope: Scope, statement: tree.Statement) -> Iterator[Match]:
    """The matches, for a statement to edit one after another."""
    job = scope.job
    matches = select(selector, scope)
    if scope.hole is None:  # in a `for`, an earlier round may have taken a function's last call
        with located(selector.pattern.span):
            _require_called(matches)
    if job.steps[-1].span is statement.span:
        job.steps[-1].matches = len(matches)
    for match in matches:
        job.model.origin = Origin(statement.span, str(match.tensor))
        if match.is_destroyed:
            if count_of(selector, scope) == "any":
                continue
            raise MisfitError(
                f"the match at {match.node} overlaps an earlier one, whose edit has destroyed it",
                "`any` skips such matches, and `repeat` round it finds what is left",
                span=selector.pattern.span,
            )
        if not match.node.live:  # an orphan, which goes again unless the edit gives it a reader
            place(match.tensor, Site.at(match.tensor))
            match.node.graph.maybe_unread.append(match.node)
        yield match
    job.model.origin = Origin(statement.span)


def _require_called(matches: list[Match]) -> None:
    """An edit of a function that nothing calls would be lost."""
    for node in (match.node for match in matches):
        if node.graph.name and node.graph not in node.graph.model.calls.callers:
            hint = "a variable keeps its node, but a pass that inlines or unrolls makes copies; select those"
            raise MisfitError(f"{node} is in a function that is no longer called", hint)
