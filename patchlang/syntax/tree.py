"""The tree that a patch is parsed to."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from ..diagnostics import Span


@dataclass(eq=False)
class Syntax:
    span: Span


# Expressions


class Expr(Syntax):
    pass


@dataclass(eq=False)
class Literal(Expr):
    value: bool | int | float | str


@dataclass(eq=False)
class Name(Expr):
    """A node, glob, op or dtype. Unless it is quoted, each `$x` in it stands for a name."""

    text: str
    quoted: bool = False


@dataclass(eq=False)
class Variable(Expr):
    name: str


Word: TypeAlias = Name | Variable


class Hole(Expr):
    """`_`"""


@dataclass(eq=False)
class ListOf(Expr):
    items: list[Expr]


@dataclass(eq=False)
class Comprehension(Expr):
    item: Expr
    variable: str
    source: Expr
    condition: Expr | None


@dataclass(eq=False)
class Argument(Syntax):
    key: Word | None
    value: Expr


@dataclass(eq=False)
class Call(Expr):
    callee: Word
    positional: list[Expr]
    keywords: dict[str, Expr]


@dataclass(eq=False)
class Output(Expr):
    of: Expr
    port: Expr


@dataclass(eq=False)
class Attribute(Expr):
    of: Expr
    key: str


@dataclass(eq=False)
class Slice(Expr):
    bounds: list[Expr | None]


@dataclass(eq=False)
class Subscript(Expr):
    of: Expr
    indices: list[Expr]


@dataclass(eq=False)
class Operation(Expr):
    operator: str
    operands: list[Expr]


@dataclass(eq=False)
class Conditional(Expr):
    chosen: Expr
    condition: Expr
    otherwise: Expr


@dataclass(eq=False)
class TensorType(Syntax):
    """`float32[1, 3]`, or either half. A variable alone may hold either."""

    parts: list[Expr]


# Patterns


class Pattern(Syntax):
    pass


class Anything(Pattern):
    pass


@dataclass(eq=False)
class Binding(Pattern):
    name: str


@dataclass(eq=False)
class NamePattern(Pattern):
    name: Name


@dataclass(eq=False)
class OpPattern(Pattern):
    ops: list[Name]
    positional: list[Pattern]
    keywords: dict[str, Pattern]


@dataclass(eq=False)
class ValuePattern(Pattern):
    value: bool | int | float | str


@dataclass(eq=False)
class ListPattern(Pattern):
    items: list[Pattern]


@dataclass(eq=False)
class PortPattern(Pattern):
    of: Pattern
    port: Expr


@dataclass(eq=False)
class AllOf(Pattern):
    sides: list[Pattern]


@dataclass(eq=False)
class OneOf(Pattern):
    choices: list[Pattern]


@dataclass(eq=False)
class Guarded(Pattern):
    of: Pattern
    condition: Expr | None


@dataclass(eq=False)
class Selector(Syntax):
    count: str | Expr | None  # a word such as "all", or a number
    pattern: Pattern
    condition: Expr | None


# Statements


class Statement(Syntax):
    pass


@dataclass(eq=False)
class AddNode(Statement):
    name: Word
    value: Expr


@dataclass(eq=False)
class AddAfter(Statement):
    name: Word
    value: Expr | None
    selector: Selector


@dataclass(eq=False)
class AddBefore(Statement):
    name: Word
    value: Expr | None
    slot: Expr | None
    selector: Selector


@dataclass(eq=False)
class AddPbtxt(Statement):
    text: Expr


@dataclass(eq=False)
class PutPbtxt(Statement):
    text: Expr


@dataclass(eq=False)
class RewireInput(Statement):
    slot: Expr
    selector: Selector
    value: Expr


@dataclass(eq=False)
class RewireReaders(Statement):
    tensor: Expr
    value: Expr


@dataclass(eq=False)
class Replace(Statement):
    selector: Selector
    value: Expr


@dataclass(eq=False)
class Bypass(Statement):
    selector: Selector


@dataclass(eq=False)
class Remove(Statement):
    selector: Selector


@dataclass(eq=False)
class RemoveFunction(Statement):
    names: list[Literal]


@dataclass(eq=False)
class RenameFunction(Statement):
    pairs: list[tuple[Literal, Literal]]  # an old name and its new one


@dataclass(eq=False)
class Keep(Statement):
    selector: Selector


@dataclass(eq=False)
class Rename(Statement):
    selector: Selector
    name: Word


@dataclass(eq=False)
class Setting(Syntax):
    key: Word
    value: Expr | None  # None only for `defaults`


@dataclass(eq=False)
class Set(Statement):
    settings: list[Setting]
    selector: Selector


@dataclass(eq=False)
class Unset(Statement):
    keys: list[Word]
    selector: Selector


@dataclass(eq=False)
class Input(Syntax):
    name: Word | None
    tensor: Expr
    type: TensorType | None


@dataclass(eq=False)
class Inputs(Statement):
    items: list[Input]


@dataclass(eq=False)
class Outputs(Statement):
    items: list[Argument]


@dataclass(eq=False)
class Collapse(Statement):
    selector: Selector
    name: Word
    value: Expr


@dataclass(eq=False)
class ImportGraph(Statement):
    path: Expr
    prefix: Word


@dataclass(eq=False)
class ExternOp(Statement):
    name: Word
    outputs: list[TensorType]


@dataclass(eq=False)
class Pass(Statement):
    name: str


@dataclass(eq=False)
class Param(Statement):
    name: str
    default: Expr | None


@dataclass(eq=False)
class Let(Statement):
    name: str
    value: Expr | Selector


@dataclass(eq=False)
class Def(Statement):
    name: str
    parameters: list[str]
    body: Expr


@dataclass(eq=False)
class DefPattern(Statement):
    name: str
    pattern: Guarded


@dataclass(eq=False)
class Use(Statement):
    path: Expr
    arguments: dict[str, Expr]


@dataclass(eq=False)
class For(Statement):
    selector: Selector
    body: list[Statement]


@dataclass(eq=False)
class Repeat(Statement):
    body: list[Statement]


@dataclass(eq=False)
class If(Statement):
    condition: Expr
    body: list[Statement]
    otherwise: list[Statement] | None


@dataclass(eq=False)
class Note(Statement):
    text: Expr


@dataclass(eq=False)
class Feed(Statement):
    tensor: Expr
    value: Expr


@dataclass(eq=False)
class Expect(Statement):
    reason: Expr | None


@dataclass(eq=False)
class ExpectUnchanged(Expect):
    tensors: list[Expr]
    tolerance: Expr | None
    if_comparable: bool


@dataclass(eq=False)
class ExpectEquals(Expect):
    tensor: Expr
    value: Expr
    tolerance: Expr | None


@dataclass(eq=False)
class ExpectCount(Expect):
    selector: Selector


@dataclass(eq=False)
class ExpectThat(Expect):
    condition: Expr


@dataclass(eq=False)
class ExpectTarget(Expect):
    name: Expr
