"""`let`, `def` and `pattern`, which patches and target profiles share."""

from __future__ import annotations

from dataclasses import replace

from ..diagnostics import InputError
from ..syntax import tree
from . import patterns
from .expressions import evaluate
from .scope import Scope
from .selectors import select


def define(statement: tree.Statement, scope: Scope) -> None:
    match statement:
        case tree.Let(value=tree.Selector() as selector):
            found = [match.tensor for match in select(selector, scope)]
            scope.variables[statement.name] = found[0] if selector.count is None else found
        case tree.Let(value=tree.Expr() as value):
            scope.variables[statement.name] = evaluate(value, scope)
        case tree.Def():
            scope.file.definitions[statement.name] = statement, scope
        case tree.DefPattern(name=name, pattern=pattern):
            if scope.job.model.definition(name):
                raise InputError(f"{name} is an op, so a pattern needs another name", span=statement.span)
            scope.file.patterns[name] = replace(pattern, of=patterns.expanded(pattern.of, scope))
