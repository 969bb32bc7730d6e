"""`expect` and `feed`. Claims about values are only recorded here, for the check to try."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from ...diagnostics import MisfitError, located
from ...edit import drafts
from ...edit.literals import to_array
from ...edit.placing import pending
from ...graph.frames import Contexts, loops
from ...graph.node import Node, Tensor
from ...graph.schema import copied
from ...graph.snapshot import Record, Ref, Snapshot
from ...runtime.data import DataSet
from ...syntax import tree
from ...targets.profile import load_profile
from ...verify.claims import Equals, Feed, Unchanged
from ...wording import a, listing
from .. import expressions, names, selectors
from ..coercions import file_name, number, text
from ..job import Job
from ..obstacles import obstacles
from ..scope import Scope


def expect_that(statement: tree.ExpectThat, scope: Scope) -> None:
    if not expressions.holds(statement.condition, scope):
        with _explained(statement, scope):
            is_plain = isinstance(statement.condition, tree.Call)  # so there is no more to say than the line does
            note = None if is_plain else expressions.why_not(statement.condition, scope)
            raise MisfitError("this does not hold", note, span=statement.condition.span)


def expect_count(statement: tree.ExpectCount, scope: Scope) -> None:
    selector = statement.selector
    is_universal = selectors.count_of(selector, scope) == "all"
    with _explained(statement, scope):
        wider = tree.Selector(selector.span, "all", selector.pattern, None)
        matches = selectors.select(wider if is_universal else selector, scope, orphans=False)
        if is_universal and selector.condition:
            search = selectors.Search(selector.pattern, selector.condition, scope, orphans=False)
            good = {match.node for match in search.matches}
            if bad := [match for match in matches if match.node not in good]:
                notes = [f"{match.node}: {expressions.why_not(selector.condition, match.scope)}" for match in bad[:3]]
                message = f"this does not hold for {len(bad):,} of the {len(matches):,} matches"
                raise MisfitError(message, *notes, span=selector.condition.span)


def expect_target(statement: tree.ExpectTarget, scope: Scope) -> None:
    with located(statement.name.span):
        name = file_name(expressions.evaluate(statement.name, scope))
        profile = load_profile(name, statement.span.source.folder)
    if found := obstacles(scope.job, profile):
        notes = [f"{each.cause}: {listing(each.nodes, most=2)}" for each in found[:8]]
        hint = f"`patchlang check --target {name} --fix FILE` writes a patch for what it can mend"
        raise MisfitError(f"{name} cannot run this graph", *notes, hint).with_reason(_reason(statement, scope))


@contextmanager
def _explained(statement: tree.Expect, scope: Scope) -> Iterator[None]:
    try:
        yield
    except MisfitError as error:
        raise error.with_reason(_reason(statement, scope)) from None


def _reason(statement: tree.Expect, scope: Scope) -> str | None:
    return text(expressions.evaluate(statement.reason, scope), "a reason") if statement.reason else None


def _tolerance(expr: tree.Expr | None, scope: Scope) -> float | None:
    if expr is None:
        return None
    with located(expr.span):
        if not (tolerance := number(expressions.evaluate(expr, scope), "a tolerance")) >= 0:
            raise MisfitError("a tolerance cannot be negative")
        return tolerance


def expect_unchanged(statement: tree.ExpectUnchanged, scope: Scope) -> None:
    tensors: list[Tensor] = []
    for expr in statement.tensors:
        with located(expr.span):
            tensors += map(_fetchable, expressions.tensors(expr, scope))
    if statement.tensors and not tensors:
        raise MisfitError("this lists no tensor, so it would check nothing")
    graph, refs = _with_drafts(scope.job, tensors)
    settings = statement.span, _reason(statement, scope), _tolerance(statement.tolerance, scope)
    scope.job.claims.append(
        Unchanged(*settings, graph, dict(scope.job.feeds), scope.file.start, tuple(refs), statement.if_comparable)
    )


def expect_equals(statement: tree.ExpectEquals, scope: Scope) -> None:
    with located(statement.tensor.span):
        tensor = _fetchable(expressions.tensor(statement.tensor, scope))
    with located(statement.value.span):
        value: Any = expressions.evaluate(statement.value, scope.at(scope.graph, tensor), as_input=True)
        if drafts.tensors_in(value):
            graph, (ref, value) = _with_drafts(scope.job, [tensor, _fetchable(drafts.operand(scope.graph, value))])
        else:
            graph, (ref,) = _with_drafts(scope.job, [tensor])
            typed = partial(to_array, dtype=tensor.dtype if tensor.dtype and tensor.dtype.kind == "float" else None)
            value = value.map(typed) if isinstance(value, DataSet) else typed(value)
    settings = statement.span, _reason(statement, scope), _tolerance(statement.tolerance, scope)
    scope.job.claims.append(Equals(*settings, graph, dict(scope.job.feeds), ref, value))


def _fetchable(tensor: Tensor) -> Tensor:
    for source in [tensor, *(t for node in pending([tensor]) for t in node.inputs)]:
        node = source.node
        if not node.is_draft and (node.graph.name or loops(Contexts.on(node.graph.model).at(source))):
            raise MisfitError(
                f"{source} is inside a {'function' if node.graph.name else 'loop'}, so it cannot be fetched"
            )
    return names.output_of(*tensor)


def _with_drafts(job: Job, tensors: list[Tensor]) -> tuple[Snapshot, list[Ref]]:
    """A side copy of the graph that also holds the drafts and orphans that these tensors need."""
    graph = job.tidy()
    extra = pending(tensors)
    ids = {node: job.model.new_id() for node in extra if node.is_draft}

    def name(node: Node) -> str:
        return f"expected/{node.op}_{ids[node]}" if node in ids else node.name

    records: dict[int, Record | None] = {}
    for node in extra:
        proto = copied(node.proto)
        proto.name, proto.input[:] = name(node), [f"{name(t.node)}:{t.port}" for t in node.inputs]
        records[ids.get(node, node.id)] = Record(ids.get(node, node.id), proto, node.weights)
    refs = [(ids.get(tensor.node, tensor.node.id), tensor.port) for tensor in tensors]
    return Snapshot(records, graph.header, graph, graph.outputs) if records else graph, refs


def feed(statement: tree.Feed, scope: Scope) -> None:
    job, word = scope.job, statement.tensor
    with located(word.span):
        name = names.spelled(word, scope) if isinstance(word, tree.Name) else None
        # An input that the patch has cut off or replaced is still one of the original's.
        tensor = job.former_input(name) or expressions.tensor(word, scope)
    with located(statement.value.span):
        value = expressions.evaluate(statement.value, scope.at(scope.graph, tensor))
        value = job.values.value(value) if isinstance(value, Tensor) else value
    job.feeds[tensor.ref] = Feed(value, statement.value.span)
    job.deferred[tensor] = word.span, partial(_require_input, job, tensor)  # `inputs` may follow


def _require_input(job: Job, tensor: Tensor) -> None:
    if not job.is_input(tensor):
        raise MisfitError(f"{tensor} is {a(tensor.node.op)}, not an input", "`inputs` can make it one")
