"""Runs a patch's statements in order, and those that give it structure."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..access import read_source
from ..diagnostics import InputError, MisfitError, PatchlangError, located
from ..edit.editor import Editor
from ..graph.flaws import blaming_flaws
from ..graph.snapshot import Origin
from ..passes.fold_branches import fold_branches
from ..passes.fold_constants import fold_constants
from ..passes.inline_functions import inline_functions
from ..passes.merge_duplicates import merge_duplicates
from ..passes.prune import prune
from ..passes.sort_nodes import sort_nodes
from ..passes.unroll_loops import unroll_loops
from ..runtime.stale_shapes import review_loops
from ..runtime.values import Values
from ..syntax import tree
from ..syntax.library import locate
from ..syntax.parser import parse_patch
from ..wording import did_you_mean, listing, shortened
from .coercions import file_name, text
from .definitions import define
from .expressions import evaluate, holds
from .job import Job, Step
from .scope import Scope, Trace, new_scope
from .selectors import each
from .statements import adding, collapsing, endpoints, expectations, rewriting, settings

MAX_ROUNDS = 1000  # or one for each node, if that is more

_PASSES: dict[str, Callable[[Editor, Values], None]] = {
    "fold constants": fold_constants,
    "fold branches": fold_branches,
    "inline functions": inline_functions,
    "unroll loops": unroll_loops,
    "merge duplicates": merge_duplicates,
    "sort nodes": sort_nodes,
    "prune": prune,
}
_UNREPORTED = (tree.Param, tree.Let, tree.Def, tree.DefPattern, tree.Feed, tree.ExpectUnchanged, tree.ExpectEquals)


def run_patch(
    job: Job, statements: Sequence[tree.Statement], arguments: Mapping[str, Any], progress: Callable[[str], None]
) -> None:
    model, scope = job.model, new_scope(job, arguments)
    for statement in statements:
        progress(shortened(statement.span.text))
        job.steps.append(step := Step(statement.span, model.latest, _outcome(statement)))
        tally, logged = model.tally.copy(), len(model.log)
        try:
            with located(statement.span), blaming_flaws(lambda: model):
                _run(statement, scope)
        except RecursionError:
            raise InputError("this nests too deeply", span=statement.span) from None
        step.snapshot = model.snapshot()
        step.added, step.removed = (model.tally[event] - tally[event] for event in ("added", "removed"))
        step.edited = len(model.log) > logged
        is_idle_if = isinstance(statement, tree.If) and not step.edited and not step.notes
        if is_idle_if or isinstance(statement, _UNREPORTED):
            job.steps.pop()


def _outcome(statement: tree.Statement) -> str | None:
    if isinstance(statement, tree.Expect):
        return "holds"
    return "" if isinstance(statement, tree.Note) else None


def refuse_unknown(arguments: Mapping[str, Any], statements: Sequence[tree.Statement], owner: str) -> None:
    known = [statement.name for statement in statements if isinstance(statement, tree.Param)]
    for name in arguments:
        if name not in known:
            hint = did_you_mean(name, known) or (
                f"there {'is' if len(known) == 1 else 'are'} {listing(known)}" if known else None
            )
            raise InputError(f"{owner} has no parameter {name}", hint)


def _run(statement: tree.Statement, scope: Scope) -> None:
    model = scope.job.model
    model.origin, scope.trace = Origin(statement.span), Trace()
    try:
        _HANDLERS[type(statement)](statement, scope)
        model.origin = Origin(statement.span)
        scope.job.editor.settle()
    except PatchlangError as error:
        error.span = error.span or statement.span
        match = model.origin.match if model.origin and model.origin.span is statement.span else ""
        if match and match not in error.message and match not in statement.span.text:
            error.notes.append(f"while editing {match}")
        raise


def _param(statement: tree.Param, scope: Scope) -> None:
    name = statement.name
    job, patch = scope.job, statement.span.source.name
    job.used_presets.add(patch)
    value = scope.file.arguments.get(name, job.presets.get(patch, {}).get(name, statement.default))
    if value is None:
        how = f'use "…"({name}=…)' if scope.file.users else f"-D {name}=…"
        raise InputError(f"the parameter ${name} needs a value", f"give it with {how}")
    scope.variables[name] = evaluate(value, scope) if isinstance(value, tree.Expr) else value


def _note(statement: tree.Note, scope: Scope) -> None:
    notes = scope.job.steps[-1].notes
    if (note := text(evaluate(statement.text, scope), "a note")) not in notes:
        notes.append(note)


def _if(statement: tree.If, scope: Scope) -> None:
    _round(statement.body if holds(statement.condition, scope) else statement.otherwise or [], scope.binding({}))


def _pass(statement: tree.Pass, scope: Scope) -> None:
    review_loops(scope.job.shapes)
    _PASSES[statement.name](scope.job.editor, scope.job.values)


def _use(statement: tree.Use, scope: Scope) -> None:
    job = scope.job
    with located(statement.path.span):
        written = file_name(evaluate(statement.path, scope))
        path, name = locate(written, statement.span.source.folder)
        if (key := path.resolve()) in scope.file.users:
            raise InputError(f"{name} uses itself, which would never end")
        if key not in job.patches:
            job.patches[key] = parse_patch(replace(read_source(path, name), used_at=statement.span))
    arguments = {key: evaluate(value, scope) for key, value in statement.arguments.items()}
    refuse_unknown(arguments, job.patches[key], name)
    review_loops(job.shapes)
    inner = new_scope(job, arguments, (*scope.file.users, key))
    try:
        for used in job.patches[key]:
            _run(used, inner)
            job.model.snapshot()
    except PatchlangError as error:
        error.notes.append(f"{name} is used at {statement.span}")
        raise
    scope.file.definitions.update({k: v for k, v in inner.file.definitions.items() if k not in scope.file.definitions})


def _for(statement: tree.For, scope: Scope) -> None:
    for index, match in enumerate(each(statement.selector, scope, statement)):
        inner = match.scope.binding({"index": index} | match.reading.bindings)
        try:
            for inside in statement.body:
                _run(inside, inner)
        except PatchlangError as error:
            error.notes.append(f"in the round of `for` at {match.tensor}")
            raise


def _repeat(statement: tree.Repeat, scope: Scope) -> None:
    model = scope.job.model
    nodes, start = sum(len(graph.names) for graph in model.graphs()), len(model.log)
    rounds = 0
    while last := _round(statement.body, scope.binding({})):
        rounds += 1
        # A graph that doubles would fill the memory long before the last round.
        if rounds >= max(MAX_ROUNDS, nodes) or len(model.log) - start > 100_000 + 50 * nodes:
            message = f"this does not settle: round {rounds:,} still changes the graph"
            raise MisfitError(message, f"the last change is by {last.span}")


def _round(body: Sequence[tree.Statement], scope: Scope) -> tree.Statement | None:
    """Gives the last statement that changed anything."""
    log, last = scope.job.model.log, None
    for statement in body:
        logged = len(log)
        _run(statement, scope)
        last = statement if len(log) > logged else last
    return last


_HANDLERS: dict[type[tree.Statement], Callable[[Any, Scope], None]] = {
    tree.AddNode: adding.add_node,
    tree.AddAfter: adding.add_after,
    tree.AddBefore: adding.add_before,
    tree.AddPbtxt: adding.add_pbtxt,
    tree.PutPbtxt: adding.put_pbtxt,
    tree.ImportGraph: adding.import_graph,
    tree.ExternOp: adding.extern_op,
    tree.RewireInput: rewriting.rewire_input,
    tree.RewireReaders: rewriting.rewire_readers,
    tree.Replace: rewriting.replace,
    tree.Bypass: rewriting.bypass,
    tree.Remove: rewriting.remove,
    tree.RemoveFunction: rewriting.remove_function,
    tree.RenameFunction: rewriting.rename_function,
    tree.Keep: rewriting.keep,
    tree.Rename: rewriting.rename,
    tree.Collapse: collapsing.collapse,
    tree.Set: settings.set_,
    tree.Unset: settings.unset,
    tree.Inputs: endpoints.inputs,
    tree.Outputs: endpoints.outputs,
    tree.Pass: _pass,
    tree.Param: _param,
    tree.Let: define,
    tree.Def: define,
    tree.DefPattern: define,
    tree.If: _if,
    tree.Note: _note,
    tree.Use: _use,
    tree.For: _for,
    tree.Repeat: _repeat,
    tree.Feed: expectations.feed,
    tree.ExpectUnchanged: expectations.expect_unchanged,
    tree.ExpectEquals: expectations.expect_equals,
    tree.ExpectCount: expectations.expect_count,
    tree.ExpectThat: expectations.expect_that,
    tree.ExpectTarget: expectations.expect_target,
}
