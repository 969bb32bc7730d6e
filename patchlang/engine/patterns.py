"""Checks a pattern against the op definitions, and finds the nodes that it could match."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from ..diagnostics import InputError, MisfitError, located
from ..edit.drafts import signature_text
from ..graph import ops
from ..graph.graph import in_order, split_port
from ..graph.node import Node, Tensor, is_list
from ..syntax import tree
from ..wording import counted, did_you_mean, listing
from . import names
from .coercions import mismatch
from .scope import Scope

MAX_PARTS = 10_000


def parts(pattern: tree.Pattern) -> Iterator[tree.Pattern]:
    """The pattern and all that is inside it."""
    yield pattern
    match pattern:
        case tree.OpPattern():
            inner = [*pattern.positional, *pattern.keywords.values()]
        case tree.ListPattern(items=inner) | tree.AllOf(sides=inner) | tree.OneOf(choices=inner):
            pass
        case tree.PortPattern() | tree.Guarded():
            inner = [pattern.of]
        case _:
            inner = []
    for part in inner:
        yield from parts(part)


def expanded(pattern: tree.Pattern, scope: Scope) -> tree.Pattern:
    """The pattern, with each named one in it written out."""
    named = scope.file.patterns

    def expand(part: tree.Pattern) -> tree.Pattern:
        match part:
            case tree.OpPattern() if any(name.text in named for name in part.ops):
                if len(part.ops) > 1 or part.positional or part.keywords:
                    raise InputError("a named pattern stands alone, with empty brackets", span=part.span)
                return named[part.ops[0].text]
            case tree.OpPattern():
                keywords = {key: expand(value) for key, value in part.keywords.items()}
                return replace(part, positional=list(map(expand, part.positional)), keywords=keywords)
            case tree.ListPattern(items=inner) | tree.AllOf(sides=inner) | tree.OneOf(choices=inner):
                return type(part)(part.span, list(map(expand, inner)))
            case tree.PortPattern():
                return replace(part, of=expand(part.of))
        return part

    result = expand(pattern) if named else pattern
    if next(islice(parts(result), MAX_PARTS, None), None):
        raise InputError(f"this pattern has more than {MAX_PARTS:,} parts", span=pattern.span)
    return result


def ops_of(pattern: tree.OpPattern, scope: Scope) -> frozenset[str]:
    """The ops that a pattern names. It is an error if it could match none of them."""
    model = scope.job.model
    words = [names.spelled(name, scope) for name in pattern.ops]
    present = (
        [op for graph in model.graphs() for op in graph.by_op] if any(w not in model.registered for w in words) else []
    )
    found: set[str] = set()
    for word, name in zip(words, pattern.ops, strict=True):
        if "*" in word:
            found.update(names.fitting(word, [*model.registered, *present]))
            continue
        # An op that only other graphs have is no mistake, but a misspelt one would make `expect no` pass.
        if word not in model.registered and word not in present and word not in model.externs:
            spellings = {op.lower(): op for op in (*model.registered, *present)}
            if close := difflib.get_close_matches(word.lower(), spellings, n=1, cutoff=0.8):
                raise MisfitError(
                    f"TensorFlow has no op {word}", f"did you mean {spellings[close[0]]}?", span=name.span
                )
        found.add(word)
    found -= {ops.ARGUMENT, ops.RESULT}
    if pattern.positional or pattern.keywords:
        _check_arguments(pattern, sorted(found), scope)
    return frozenset(found)


def _check_arguments(pattern: tree.OpPattern, found: list[str], scope: Scope) -> None:
    model = scope.job.model
    definitions = [definition for op in found if (definition := model.definition(op))]
    if not definitions or len(definitions) < len(found):
        return
    widest = max(definitions, key=lambda definition: len(definition.input_arg))
    note = f"its inputs are {signature_text(widest)}"
    if len(pattern.positional) > len(widest.input_arg):
        message = (
            f"{widest.name} takes {counted(len(widest.input_arg), 'input')}, but this has {len(pattern.positional)}"
        )
        raise MisfitError(message, note, span=pattern.span)
    for arg, part in zip(widest.input_arg, pattern.positional, strict=False):
        if len(definitions) == 1 and is_list(arg) and isinstance(part, tree.OpPattern | tree.NamePattern):
            raise MisfitError(f"{arg.name} of {widest.name} is a list", note, span=part.span)
    if not pattern.keywords:
        return
    known = {"device"} | {item.name for d in definitions for items in (d.attr, d.input_arg) for item in items}
    for key, part in pattern.keywords.items():
        if key in known or key.startswith("_"):
            continue
        if not any(key in node.proto.attr for graph in model.graphs() for node in graph.with_op(found)):
            hint = did_you_mean(key, known) or f"it has {listing(sorted(known - {'device'}), most=12)}"
            raise MisfitError(f"{listing(found, 'or', most=3)} has no attr or input {key}", hint, span=part.span)


def candidates(pattern: tree.Pattern, scope: Scope, op_sets: dict[tree.OpPattern, frozenset[str]]) -> list[Node]:
    """The nodes worth trying, in graph order."""
    graphs = scope.job.model.graphs
    nodes = _narrowed(pattern, scope, op_sets)
    if nodes is None:
        return [node for graph in graphs() for node in graph.nodes()]
    if len(nodes) < 2:
        return nodes
    position = {graph: index for index, graph in enumerate(graphs())}
    return sorted(in_order(dict.fromkeys(nodes)), key=lambda node: position.get(node.graph, 0))


def _narrowed(pattern: tree.Pattern, scope: Scope, op_sets: dict[tree.OpPattern, frozenset[str]]) -> list[Node] | None:
    """None if the pattern could match any node."""
    match pattern:
        case tree.NamePattern(name=name):
            return names.find(names.spelled(name, scope), scope, scope.graph if "$" in name.text else None)
        case tree.Binding() if pattern.name in scope.variables:
            with located(pattern.span):
                return _held(scope.read(pattern.name), scope)
        case tree.OpPattern():
            for part in pattern.positional:  # as inside a `for`, which would otherwise rescan for each match
                is_bound = isinstance(part, tree.Binding) and part.name in scope.variables
                if is_bound and isinstance(part, tree.Binding) and isinstance(value := scope.read(part.name), Tensor):
                    return [reader for reader in value.node.readers() if reader.op in op_sets[pattern]]
            return _with_op(op_sets[pattern], scope)
        case tree.ValuePattern() | tree.ListPattern():
            return _with_op(frozenset({"Const"}), scope)
        case tree.PortPattern() | tree.Guarded():
            return _narrowed(pattern.of, scope, op_sets)
        case tree.OneOf():
            choices = [_narrowed(choice, scope, op_sets) for choice in pattern.choices]
            return None if None in choices else [node for nodes in choices for node in nodes or ()]
        case tree.AllOf():
            sides = sorted(pattern.sides, key=_cost)
            return next((nodes for side in sides if (nodes := _narrowed(side, scope, op_sets)) is not None), None)
    return None


def _cost(pattern: tree.Pattern) -> int:
    is_plain_name = isinstance(pattern, tree.NamePattern) and "*" not in pattern.name.text
    return 0 if is_plain_name or isinstance(pattern, tree.Binding) else 1 if isinstance(pattern, tree.OpPattern) else 2


def _with_op(wanted: frozenset[str], scope: Scope) -> list[Node]:
    return [
        node for graph in scope.job.model.graphs() for op in wanted & graph.by_op.keys() for node in graph.by_op[op]
    ]


def _held(value: Any, scope: Scope) -> list[Node]:
    if isinstance(value, list):
        return [node for item in value for node in _held(item, scope)]
    if isinstance(value, str):
        return names.find(split_port(value)[0], scope)
    if not isinstance(value, Tensor):
        raise mismatch("a variable that selects must hold nodes or names", value)
    return [] if value.node.removed or value.node.is_draft else [value.node]
