"""`rewire`, `replace`, `bypass`, `remove` and `rename`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from ...diagnostics import MisfitError, located
from ...edit import drafts, merging, signatures
from ...edit.literals import show
from ...edit.placing import Site, check_name, pending, place
from ...graph import attrs, liveness, ops
from ...graph.graph import Graph
from ...graph.node import Node, Tensor
from ...syntax import tree
from ...wording import a, counted, did_you_mean, listing
from .. import expressions
from ..scope import Scope
from ..selectors import Match, each
from .places import input_of, operand, own_node, stand_in


def rewire_input(statement: tree.RewireInput, scope: Scope) -> None:
    for match in each(statement.selector, scope, statement):
        use = input_of(match, statement.slot)
        match.scope.hole = old = use.reader.inputs[use.position]
        role = use.reader.input_name(use.position) or ""
        scope.job.editor.rewire(use, operand(statement.value, old, match.scope, role))


def rewire_readers(statement: tree.RewireReaders, scope: Scope) -> None:
    with located(statement.tensor.span):
        if isinstance(statement.tensor, tree.Literal):
            raise MisfitError("this does not say whose input it is", "write `rewire input 0 of NODE to …`")
        old = expressions.tensor(statement.tensor, scope)
        if all(use.is_output for use in old.uses):
            raise MisfitError(f"no node reads {old}", "`replace` also changes an output" if old.uses else None)
    new = operand(statement.value, old, scope.at(old.node.graph, old))
    if new != old and not scope.job.editor.redirect(old, place(new, Site.at(old)), outputs=False):
        raise MisfitError(f"every reader of {old} is needed for {new}, so none can be moved")


def replace(statement: tree.Replace, scope: Scope) -> None:
    editor = scope.job.editor
    at_risk: list[tuple[Node, Match, list[str]]] = []
    for match in each(statement.selector, scope, statement):
        old = match.node
        with located(statement.value.span):
            value = expressions.evaluate(statement.value, match.scope, as_input=True)
            results = _results(match, value, isinstance(statement.value, tree.Name))
        if match.reading.port is not None and any(t.uses for t in old.outputs if t != match.tensor):
            if not any(use.is_output for use in match.tensor.uses):
                editor.redirect(match.tensor, place(results[match.tensor.port], Site.at(match.tensor)), outputs=True)
                continue
            results = dict(enumerate(old.outputs)) | results  # so that the name gives the new value
        unsaid = list(_unmentioned(match))
        is_discarded = editor.replace(old, results, controls=_controls(match, results))
        at_risk += [(node, match, keys) for node, keys in unsaid if is_discarded or node is not old]
    editor.settle()
    for node, match, keys in at_risk:
        if node is match.node or not (node.live or node.removed):
            lost = listing([f"{key}={show(attrs.value_of(node, key))}" for key in keys])
            raise MisfitError(
                f"this would lose {lost} of {node}, {a(node.op)}",
                f"copy it with like=, or match it; if it does not matter, say {keys[0]}=_ in the pattern",
                span=next(pattern.span for part, pattern in match.reading.parts if part is node),
            )


def _results(match: Match, value: Any, is_plain_name: bool) -> dict[int, Tensor]:
    """What takes the place of each output."""
    outputs, scope = match.node.outputs, match.scope
    if match.reading.port is not None or not outputs:
        return {match.tensor.port: stand_in(value, match.tensor, scope)}
    several_read = any(tensor.uses for tensor in outputs[1:])
    if isinstance(value, list):
        is_several = drafts.tensors_in(value) and (len(outputs) > 1 or len(value) == 1)
        if is_several or (several_read and len(value) == len(outputs)):
            if len(value) > len(outputs):
                raise MisfitError(f"{match.node} has {counted(len(outputs), 'output')}, but this list has {len(value)}")
            return {old.port: stand_in(item, old, scope) for old, item in zip(outputs, value, strict=False)}
    new = stand_in(value, match.tensor, scope)
    if several_read and new.port == 0 and (new.node.is_draft or new.node is match.node or is_plain_name):
        return dict(enumerate(new.node.outputs[: len(outputs)])) or {0: new}
    return {0: new}


def _unmentioned(match: Match) -> Iterator[tuple[Node, list[str]]]:
    """The settings of the matched nodes that the rule says nothing about."""
    trace, values = match.scope.trace, match.scope.job.values
    nodes = dict.fromkeys(node for node, _ in match.reading.parts)
    for node in nodes:
        if (node, None) in trace.mentions or node.op == "Const" or node.op in ops.INPUTS:
            continue
        if trace.took_values and values.is_computed(node):
            continue
        said = {key for part, pattern in match.reading.parts if part is node for key in pattern.keywords}
        said |= {key for owner, key in trace.mentions if key and owner is node}
        # A new node's own setting answers for one of the old nodes.
        said |= {key for key, times in trace.written.items() if times >= sum(n.attr(key) is not None for n in nodes)}
        if keys := [key for key in signatures.settings(node) if key not in said]:
            yield node, keys


def _controls(match: Match, results: dict[int, Tensor]) -> list[Node]:
    """The node's control inputs, and those of the inner nodes that go with it, where they have an effect."""
    controls = list(match.node.controls)
    if inner := [node for node, _ in match.reading.parts if node.controls and node is not match.node]:
        kept = {t.node for t in results.values()} | {t.node for n in pending(results.values()) for t in n.inputs}
        controls += [c for node in inner if node not in kept for c in node.controls if liveness.must_run(c)]
    return controls


def bypass(statement: tree.Bypass, scope: Scope) -> None:
    values = scope.job.values
    for match in each(statement.selector, scope, statement):
        node = own_node(match)
        if not node.inputs:
            raise MisfitError(f"{node} is {a(node.op)}, which has no input to take its place")
        first, *others = node.inputs
        if node.op == "IdentityN":
            results = dict(enumerate(node.inputs))
        elif others and not values.obstacle(first) and (data := next(filter(values.obstacle, others), None)):
            raise MisfitError(
                f"the first input of {node} is the constant {first}, so bypassing it would cut off {data}",
                "say which input stays: replace OP($a, $b) with $b",
            )
        else:
            results = dict.fromkeys(range(2 if node.op in ops.SWITCHES else 1), first)
        scope.job.editor.replace(node, results)


def remove(statement: tree.Remove, scope: Scope) -> None:
    scope.job.editor.remove([own_node(match) for match in each(statement.selector, scope, statement)])


def _library_name(name: tree.Literal, library: Collection[str]) -> str:
    if name.value not in library:
        hint = did_you_mean(str(name.value), library)
        raise MisfitError(f"there is no function {name.value}", hint, span=name.span)
    return str(name.value)


def rename_function(statement: tree.RenameFunction, scope: Scope) -> None:
    job = scope.job
    former = {name: name for name in job.model.library}
    for name, to in statement.pairs:
        old, new = _library_name(name, former), str(to.value)
        if not new or new in former or new in job.model.registered:
            hint = "an op or a function has that name" if new else None
            raise MisfitError(f'a function cannot be named "{new}"', hint, span=to.span)
        former[new] = former.pop(old)
    renamed = {old: new for new, old in former.items() if old != new}
    merging.rename_functions(job.model, renamed)
    job.called = {renamed.get(name, name) for name in job.called}


def remove_function(statement: tree.RemoveFunction, scope: Scope) -> None:
    model = scope.job.model
    names = {_library_name(name, model.library): name.span for name in statement.names}
    for name, span in names.items():
        if callers := model.calls.callers_of(model.function(name)):
            raise MisfitError(f"{name} is still called by {listing(callers)}", span=span)
    model.remove_functions(set(names))


def keep(statement: tree.Keep, scope: Scope) -> None:
    for match in each(statement.selector, scope, statement):
        tensor = Tensor(own_node(match))
        tensor.node.graph.kept.add(place(tensor, Site.at(tensor)).node if not tensor.node.live else tensor.node)


def rename(statement: tree.Rename, scope: Scope) -> None:
    plans: defaultdict[Graph, dict[Node, str]] = defaultdict(dict)
    for match in each(statement.selector, scope, statement):
        with located(statement.name.span):
            name, is_argument = check_name(match.new_name(statement.name)), match.node.op == ops.ARGUMENT
            if is_argument and not re.fullmatch("[a-z][a-z0-9_]*", name):
                raise MisfitError(f'an argument cannot be named "{name}"', "use small letters, digits and _")
            plans[match.node.graph][match.node if is_argument else own_node(match)] = name
    with located(statement.name.span):
        for graph, plan in plans.items():
            graph.rename(plan)
