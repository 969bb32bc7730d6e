"""Evaluates expressions, to plain values or to tensors whose new nodes are still drafts."""

from __future__ import annotations

from typing import Any

from ..diagnostics import InputError, MisfitError, PatchlangError
from ..edit import drafts
from ..edit.literals import show
from ..graph import attrs, dtypes
from ..graph.graph import split_port
from ..graph.node import Node, Tensor, is_list
from ..syntax import tree
from ..wording import a, counted, did_you_mean, listing, shortened
from . import functions, names, operators
from .coercions import bounded, items, text, truth, whole
from .scope import Scope, followed


def evaluate(expr: tree.Expr, scope: Scope, as_input: bool = False) -> Any:
    """`as_input` says that a tensor may go here, so a word is a node even if it could be a dtype."""
    try:
        return _evaluate(expr, scope, as_input)
    except PatchlangError as error:
        error.span = error.span or expr.span
        raise


def tensors(expr: tree.Expr, scope: Scope) -> list[Tensor]:
    """A tensor or a list of them, where nothing else makes sense. Text is a name."""
    value = evaluate(expr, scope, as_input=True)
    try:
        return [names.to_tensor(item, scope) for item in (value if isinstance(value, list) else [value])]
    except PatchlangError as error:
        error.span = expr.span
        raise


def tensor(expr: tree.Expr, scope: Scope) -> Tensor:
    found = tensors(expr, scope)
    if len(found) != 1:
        raise MisfitError(f"one tensor is needed here, but this is a list of {len(found)}", span=expr.span)
    return found[0]


def holds(condition: tree.Expr, scope: Scope) -> bool:
    value = evaluate(condition, scope)
    try:
        return truth(value)
    except PatchlangError as error:
        error.span = condition.span
        raise


def why_not(condition: tree.Expr, scope: Scope) -> str:
    """What makes a false condition false."""
    if isinstance(condition, tree.Operation) and condition.operator == "and":
        return why_not(next(side for side in condition.operands if not holds(side, scope)), scope)
    if isinstance(condition, tree.Operation) and condition.operator in operators.COMPARISONS:
        values = [(shortened(side.span.text), show(evaluate(side, scope))) for side in condition.operands]
        if facts := [f"{code} is {value}" for code, value in values if code.replace(" ", "") != value.replace(" ", "")]:
            return listing(facts)
    return f"`{shortened(condition.span.text)}` is false"


def attr_value(expr: tree.Expr, scope: Scope) -> Any:
    """An attr's value, where a bare word that is no dtype is most likely a string without its quotes."""
    if isinstance(expr, tree.Name) and expr.text.isidentifier() and expr.text not in dtypes.BY_NAME:
        raise not_a_value(expr)
    return evaluate(expr, scope)


def not_a_value(word: tree.Name) -> MisfitError:
    hint = names.FROM_PYTHON.get(word.text) or did_you_mean(word.text, dtypes.BY_NAME)
    return MisfitError(f"{word.text} is not a value", hint or f'text needs quotes: "{word.text}"', span=word.span)


def _evaluate(expr: tree.Expr, scope: Scope, as_input: bool) -> Any:
    match expr:
        case tree.Variable():
            value = scope.read(expr.name)
            return _named(value, scope) if as_input else value
        case tree.Literal():
            return expr.value
        case tree.Call():
            return _call(expr, scope, as_input)
        case tree.Name():
            return _name(expr, scope, as_input)
        case tree.Hole():
            if scope.hole is None:
                raise InputError("_ is the tensor at the place being edited, and there is no such place here")
            return followed(scope.hole)
        case tree.ListOf():
            return bounded([evaluate(item, scope, as_input) for item in expr.items])
        case tree.Comprehension():
            return _comprehension(expr, scope, as_input)
        case tree.Output():
            return _output(tensor(expr.of, scope).node, expr.port, scope)
        case tree.Attribute():
            return _attribute(tensor(expr.of, scope).node, expr.key, scope)
        case tree.Subscript():
            return operators.subscript(evaluate(expr.of, scope), [evaluate(index, scope) for index in expr.indices])
        case tree.Slice():
            return slice(*(bound and whole(evaluate(bound, scope), "a slice's bound") for bound in expr.bounds))
        case tree.Conditional():
            return evaluate(expr.chosen if holds(expr.condition, scope) else expr.otherwise, scope, as_input)
        case tree.Operation():
            return _operation(expr, scope)
    raise AssertionError(expr)


def _named(value: Any, scope: Scope) -> Any:
    """A variable that holds a node's name stands for that node."""
    if isinstance(value, list):
        return [_named(item, scope) for item in value]
    if isinstance(value, str) and names.find(split_port(value)[0], scope, scope.graph):
        return names.tensor_named(value, scope)
    return value


def _name(word: tree.Name, scope: Scope, as_input: bool) -> Any:
    if not word.quoted and word.text in dtypes.BY_NAME and not (as_input and names.find(word.text, scope, scope.graph)):
        return dtypes.BY_NAME[word.text]
    name = names.spelled(word, scope)
    if name in names.FROM_PYTHON and not names.find(name, scope, scope.graph):
        raise not_a_value(word)
    owner, _, key = name.rpartition(".")
    if owner == "_" and not word.quoted:
        return _attribute(tensor(tree.Hole(word.span), scope).node, key, scope)
    if owner and not word.quoted and not names.find(name, scope, scope.graph) and names.find(owner, scope, scope.graph):
        return _attribute(names.tensor_named(owner, scope).node, key, scope)
    return names.tensor_named(name, scope, word.text)


def _comprehension(expr: tree.Comprehension, scope: Scope, as_input: bool) -> list[Any]:
    results = []
    for item in items(evaluate(expr.source, scope), "what follows `in`"):
        scope.trace.spend()
        inner = scope.binding({expr.variable: item})
        if expr.condition is None or holds(expr.condition, inner):
            results.append(evaluate(expr.item, inner, as_input))
    return list(bounded(results))


def _output(node: Node, port: tree.Expr, scope: Scope) -> Tensor:
    return names.output_of(node, whole(evaluate(port, scope), "an output's number"))


def _attribute(node: Node, key: str, scope: Scope) -> Any:
    scope.trace.mentions.add((node, key))
    if (value := attrs.value_of(node, key)) is not None:
        return value
    groups = {arg.name: (arg, group) for arg, group in node.input_groups()}
    if key in groups:
        arg, group = groups[key]
        inputs = followed([node.inputs[position] for position in group])
        return inputs if is_list(arg) or not inputs else inputs[0]
    if key == "device":
        return node.proto.device
    if key == "control":
        return [Tensor(control) for control in node.controls]
    known = sorted({*node.proto.attr, *node.graph.model.attr_specs(node.op), *groups})
    hint = (
        f"write {key}(…)" if key in functions.NAMES else did_you_mean(key, known) or f"it has {listing(known, most=12)}"
    )
    raise MisfitError(f"{node} is {a(node.op)}, and has no attr {key}", hint)


def _operation(expr: tree.Operation, scope: Scope) -> Any:
    symbol, first = expr.operator, expr.operands[0]
    if symbol == "not":
        return not holds(first, scope)
    left = evaluate(first, scope)
    if len(expr.operands) == 1:
        return operators.negate(left)
    if symbol in ("and", "or"):
        return evaluate(expr.operands[1], scope) if truth(left) == (symbol == "and") else left
    return operators.apply(symbol, left, evaluate(expr.operands[1], scope))


def _call(call: tree.Call, scope: Scope, as_input: bool) -> Any:
    if isinstance(call.callee, tree.Variable):
        callee = scope.read(call.callee.name)
        if isinstance(callee, Tensor):
            return _build(callee.node.op, call, scope, callee.node)
        return _build(text(callee, "an op's name"), call, scope)
    name = names.spelled(call.callee, scope)
    if name in scope.file.definitions:
        return _expand(name, call, scope, as_input)
    if name in functions.NAMES:
        positional = [
            evaluate(arg, scope, name in functions.ON_TENSORS and not i) for i, arg in enumerate(call.positional)
        ]
        keywords = {key: evaluate(arg, scope) for key, arg in call.keywords.items()}
        return functions.call(name, scope, call.span, positional, keywords)
    model = scope.job.model
    if name[:1].islower() and model.definition(name) is None and name not in model.externs:
        hint = did_you_mean(name, [*scope.file.definitions, *functions.NAMES, *model.registered])
        hint = "arithmetic needs spaces round its operator" if set(name) & set("-*/") else hint
        raise MisfitError(f"there is no function or op {name}", hint, span=call.callee.span)
    return _build(name, call, scope)


def _expand(name: str, call: tree.Call, scope: Scope, as_input: bool) -> Any:
    definition, home = scope.file.definitions[name]
    if definition in scope.calling:
        raise InputError(f"{name} calls itself, which a def may not do")
    given = dict(zip(definition.parameters, call.positional, strict=False)) | call.keywords
    count = len(call.positional) + len(call.keywords)
    if count != len(definition.parameters) or set(given) != set(definition.parameters):
        signature = f"{name}({', '.join('$' + parameter for parameter in definition.parameters)})"
        raise InputError(f"{signature} takes {counted(len(definition.parameters), 'argument')}, each once")
    scope.trace.spend()
    variables = home.variables.new_child(
        {key: evaluate(arg, scope, isinstance(arg, tree.Name)) for key, arg in given.items()}
    )
    inner = Scope(scope.job, home.file, variables, scope.graph, scope.hole, scope.trace, (*scope.calling, definition))
    try:
        return evaluate(definition.body, inner, as_input)
    except PatchlangError as error:
        if not scope.calling:
            error.notes.append(f"{name} is called at {call.span}")
        raise


def _build(op: str, call: tree.Call, scope: Scope, like: Node | None = None) -> Tensor:
    definition = scope.job.model.definition(op)
    inputs = {arg.name for arg in definition.input_arg} if definition else set()
    positional = [evaluate(arg, scope, as_input=op != "Const") for arg in call.positional]
    keywords = {}
    for key, arg in call.keywords.items():
        if key == "like":
            like = tensor(arg, scope).node
        elif key in inputs:
            keywords[key] = evaluate(arg, scope, as_input=True)
        else:
            keywords[key] = attr_value(arg, scope)
            scope.trace.written[key] += 1
    if like:
        scope.trace.mentions.add((like, None))
    return drafts.build(scope.graph, op, positional, keywords, like)
