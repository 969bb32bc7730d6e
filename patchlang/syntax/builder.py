"""Turns Lark's parse tree into the typed one."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import Any

from lark import Token, Tree

from ..diagnostics import InputError, Source, Span
from . import tree

MAX_NESTING = 100
TOO_DEEP = f"this is nested more than {MAX_NESTING} deep"

_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", '"': '"', "\\": "\\"}


def build(parsed: Any, source: Source, depth: int = 0) -> Any:
    if not isinstance(parsed, Tree):
        return parsed
    span = Span(source, getattr(parsed.meta, "start_pos", 0), getattr(parsed.meta, "end_pos", 0))
    depth += parsed.data not in ("argument", "arguments", "block")
    if depth > MAX_NESTING:
        raise InputError(TOO_DEEP, span=span)
    return _RULES[parsed.data](span, *[build(child, source, depth) for child in parsed.children])


def _name(span: Span, token: Token) -> tree.Word:
    if token.type == "VARIABLE":
        return tree.Variable(span, token[1:])
    return tree.Name(span, token.strip("`"), quoted=token.type == "QUOTED_NAME")


def _plain(word: tree.Word) -> str:
    if isinstance(word, tree.Variable) or not (word.quoted or word.text.isidentifier()):
        hint = "arithmetic needs spaces round its operator" if re.search("[-*/]", word.span.text) else None
        raise InputError(f"expected a plain word, but found `{word.span.text}`", hint, span=word.span)
    return word.text


def _number(span: Span, token: Token) -> int | float:
    if not math.isfinite(float(token)):
        raise InputError("this number is too large", span=span)
    return int(token.lstrip("0") or 0) if token.isdecimal() else float(token)


def _string(span: Span, token: Token) -> tree.Literal:
    if token.startswith('"""'):
        return tree.Literal(span, token[3:-3])
    # Other escapes stay as they are, for regular expressions.
    return tree.Literal(span, re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[0]), token[1:-1]))


def _split(arguments: list[tree.Argument]) -> tuple[list[Any], dict[str, Any]]:
    positional: list[Any] = []
    keywords: dict[str, Any] = {}
    for argument in arguments:
        if argument.key is None and keywords:
            raise InputError("an argument without a name cannot follow one with a name", span=argument.span)
        if argument.key is None:
            positional.append(argument.value)
        elif keywords.setdefault(_plain(argument.key), argument.value) is not argument.value:
            raise InputError(f"{_plain(argument.key)} is given twice", span=argument.span)
    return positional, keywords


def _comparison(span: Span, *parts: Any) -> tree.Expr:
    """`a < b < c` is `a < b and b < c`."""
    pairs = zip(parts[1::2], pairwise(parts[::2]), strict=True)
    links = [tree.Operation(span, operator, list(operands)) for operator, operands in pairs]
    if len(links) > MAX_NESTING:
        raise InputError(TOO_DEEP, span=span)
    return reduce(lambda left, right: tree.Operation(span, "and", [left, right]), links)


def _name_pattern(span: Span, word: tree.Word) -> tree.Pattern:
    return tree.Binding(span, word.name) if isinstance(word, tree.Variable) else tree.NamePattern(span, word)


def _op_pattern(span: Span, op: Token, *arguments: tree.Argument) -> tree.Pattern:
    name = tree.Name(span._replace(end=span.start + len(op)), str(op))
    return tree.OpPattern(span, [name], *_split(list(arguments)))


def _choice(span: Span, *parts: tree.Pattern) -> tree.Pattern:
    """In `Add|AddV2(…)`, the bare words before an op pattern are ops too."""
    choices: list[tree.Pattern] = []
    for part in parts:
        while isinstance(part, tree.OpPattern) and choices and isinstance(choices[-1], tree.NamePattern):
            name = choices[-1].name
            part.ops.insert(0, name)
            part.span = part.span._replace(start=choices.pop().span.start)
        choices.append(part)
    return tree.OneOf(span, choices) if len(choices) > 1 else choices[0]


def _selector(span: Span, count: Any, pattern: tree.Pattern, condition: tree.Expr | None) -> tree.Selector:
    return tree.Selector(span, str(count) if isinstance(count, Token) else count, pattern, condition)


def _add_node(span: Span, name: tree.Word, value: tree.Expr | None, place: Any) -> tree.Statement:
    if place:
        kind, *rest = place
        statement: tree.Statement = kind(span, name, value, *rest)
        return statement
    if value is None:
        raise InputError("a new node needs `= EXPR`, or a place: `after T` or `before NODE`", span=span)
    return tree.AddNode(span, name, value)


def _setting(span: Span, key: tree.Word, value: tree.Expr | None) -> tree.Setting:
    if value is None and key.span.text != "defaults":
        raise InputError(f"{key.span.text} needs a value: `set {key.span.text} = … on …`", span=span)
    return tree.Setting(span, key, value)


def _use(span: Span, path: tree.Expr, arguments: list[tree.Argument] | None) -> tree.Use:
    positional, keywords = _split(arguments or [])
    if positional:
        raise InputError("a patch's parameters are given by name", span=positional[0].span)
    return tree.Use(span, _as_text(path), keywords)


def _as_text(word: tree.Expr) -> tree.Expr:
    return tree.Literal(word.span, word.text) if isinstance(word, tree.Name) else word


def _unchanged(span: Span, tensors: list[tree.Expr], *options: Any) -> tree.Expect:
    tolerance = next((option for option in options if isinstance(option, tree.Expr)), None)
    return tree.ExpectUnchanged(span, None, tensors, tolerance, True in options)


def _expect(span: Span, claim: tree.Expect, reason: tree.Expr | None) -> tree.Expect:
    claim.span, claim.reason = span._replace(end=claim.span.end), reason
    return claim


def _statements(_: Span, *statements: tree.Statement) -> list[tree.Statement]:
    """One that renames or removes functions copies the library, so a run of them becomes one."""
    joined: list[tree.Statement] = []
    for statement in statements:
        match joined[-1:], statement:
            case [tree.RenameFunction() as run], tree.RenameFunction():
                run.pairs += statement.pairs
            case [tree.RemoveFunction() as run], tree.RemoveFunction():
                run.names += statement.names
            case _:
                joined.append(statement)
        joined[-1].span = joined[-1].span._replace(end=statement.span.end)
    return joined


def _listed(_: Span, *items: Any) -> list[Any]:
    return list(items)


_RULES: dict[str, Callable[..., Any]] = {
    "start": _statements,
    "block": _statements,
    "add_node": _add_node,
    "after": lambda _, selector: (tree.AddAfter, selector),
    "before": lambda _, slot, selector: (tree.AddBefore, slot, selector),
    "add_pbtxt": tree.AddPbtxt,
    "put_pbtxt": tree.PutPbtxt,
    "rewire_input": tree.RewireInput,
    "rewire_readers": tree.RewireReaders,
    "replace": tree.Replace,
    "bypass": tree.Bypass,
    "remove": tree.Remove,
    "remove_function": lambda span, *names: tree.RemoveFunction(span, list(names)),
    "rename_function": lambda span, *names: tree.RenameFunction(span, list(pairwise(names))[::2]),
    "keep": tree.Keep,
    "rename": tree.Rename,
    "set": lambda span, *parts: tree.Set(span, list(parts[:-1]), parts[-1]),
    "setting": _setting,
    "unset": lambda span, *parts: tree.Unset(span, list(parts[:-1]), parts[-1]),
    "inputs": lambda span, *items: tree.Inputs(span, list(items)),
    "input": tree.Input,
    "type": lambda span, *parts: tree.TensorType(span, [part for part in parts if part]),
    "outputs": lambda span, *items: tree.Outputs(span, list(items)),
    "collapse": tree.Collapse,
    "import_graph": tree.ImportGraph,
    "extern_op": lambda span, name, *types: tree.ExternOp(span, name, list(types)),
    "pass": lambda span, *words: tree.Pass(span, " ".join(words)),
    "param": lambda span, variable, default: tree.Param(span, variable[1:], default),
    "let": lambda span, variable, value: tree.Let(span, variable[1:], value),
    "find": lambda _, selector: selector,
    "define": lambda span, name, *rest: tree.Def(span, _plain(name), [v[1:] for v in rest[:-1]], rest[-1]),
    "define_pattern": lambda span, name, *parts: tree.DefPattern(span, _plain(name), tree.Guarded(span, *parts)),
    "use": _use,
    "for_each": tree.For,
    "repeat": tree.Repeat,
    "branch": tree.If,
    "note": tree.Note,
    "feed": tree.Feed,
    "expect": _expect,
    "unchanged": _unchanged,
    "tensors": _listed,
    "if_comparable": lambda _: True,
    "equals": lambda span, *parts: tree.ExpectEquals(span, None, *parts),
    "population": lambda span, *parts: tree.ExpectCount(span, None, _selector(span, *parts)),
    "target": lambda span, name: tree.ExpectTarget(span, None, _as_text(name)),
    "that": lambda span, condition: tree.ExpectThat(span, None, condition),
    # Selectors
    "selector": _selector,
    "pattern": lambda span, *sides: tree.AllOf(span, list(sides)),
    "choice": _choice,
    "port_pattern": tree.PortPattern,
    "name_pattern": _name_pattern,
    "op_pattern": _op_pattern,
    "list_pattern": lambda span, *items: tree.ListPattern(span, list(items)),
    "value_pattern": lambda span, literal: tree.ValuePattern(span, literal.value),
    "negative_pattern": lambda span, token: tree.ValuePattern(span, -_number(span, token)),
    "anything": tree.Anything,
    # Expressions
    "conditional": tree.Conditional,
    "binary": lambda span, left, operator, right: tree.Operation(span, str(operator), [left, right]),
    "unary": lambda span, operator, operand: tree.Operation(span, str(operator), [operand]),
    "comparison": _comparison,
    "comparator": lambda _, *words: " ".join(words),
    "hole": tree.Hole,
    "call": lambda span, callee, arguments: tree.Call(span, callee, *_split(arguments)),
    "arguments": _listed,
    "argument": tree.Argument,
    "output": tree.Output,
    "attribute": lambda span, of, key: tree.Attribute(span, of, _plain(key)),
    "subscript": lambda span, of, *indices: tree.Subscript(span, of, list(indices)),
    "slice": lambda span, *bounds: tree.Slice(span, list(bounds)),
    "list": lambda span, *items: tree.ListOf(span, list(items)),
    "comprehension": lambda span, item, variable, *rest: tree.Comprehension(span, item, variable[1:], *rest),
    "name": _name,
    "boolean": lambda span, token: tree.Literal(span, token == "true"),
    "number": lambda span, token: tree.Literal(span, _number(span, token)),
    "string": _string,
}
