"""Parses patches and parts of them, and words the syntax errors."""

from __future__ import annotations

from functools import cache
from itertools import pairwise
from typing import Any

from lark import Lark, Token, UnexpectedCharacters

from ..diagnostics import InputError, Source, Span
from ..graph import dtypes
from ..resources import GRAMMAR
from ..wording import did_you_mean, listing, shortened
from . import tree
from .builder import TOO_DEEP, build
from .tagging import RESERVED, StuckError, Tagger

_CHARACTER_HINTS = {
    '"': "this string has no closing quote",
    "`": "this name has no closing backtick",
    "'": 'strings take double quotes: "SAME"',
    "?": "in a shape, an unknown dimension is -1",
    "^": "control inputs are set with `set control = [a, b] on NODE`",
    "&": "write `and`",
    "!": "write `not`",
}
_DESCRIPTIONS = {"NAME": "a name", "VARIABLE": "a $variable", "NUMBER": "a number", "STRING": "a string"}
_OPERATORS = {"+", "-", "*", "/", "//", "%", "==", "!=", "<", "<=", ">", ">=", "and", "or", "not", "in", "if"}


def parse_patch(source: Source) -> list[tree.Statement]:
    statements: list[tree.Statement] = _parse(source, "start")
    return statements


def parse_selector(source: Source) -> tree.Selector:
    selector: tree.Selector = _parse(source, "selector")
    return selector


def parse_parameter(name: str, text: str) -> tree.Expr:
    """A value from the command line. Bare words, and whatever is no expression, are text."""
    source = Source(f"-D {name}", text.lower() if text in ("True", "False") else text)
    try:
        value: tree.Expr = _parse(source, "expr")
    except InputError:
        if text.lstrip()[:1] in ("[", '"'):
            raise
        return tree.Literal(Span(source, 0, len(text)), text)
    return _with_words_as_text(value)


def _with_words_as_text(value: tree.Expr) -> tree.Expr:
    if isinstance(value, tree.ListOf):
        return tree.ListOf(value.span, list(map(_with_words_as_text, value.items)))
    is_word = isinstance(value, tree.Name | tree.Output) and value.span.text not in (*dtypes.BY_NAME, "None")
    return tree.Literal(value.span, value.span.text) if is_word else value


@cache
def _lark() -> Lark:
    grammar, starts = GRAMMAR.read_text(encoding="utf-8"), ["start", "selector", "expr"]
    return Lark(grammar, parser="lalr", lexer="basic", start=starts, propagate_positions=True)


def _parse(source: Source, rule: str) -> Any:
    lark = _lark()
    end = len(source.text.rstrip())
    parser = lark.parse_interactive(source.text, start=rule)
    lexer: Any = parser.lexer_thread  # `lark.lex` would build a new one each time
    try:
        tokens = [*lexer.lex(None), Token("$END", "", end, 1, 1, 1, 1, end)]
    except UnexpectedCharacters as error:
        span = Span(source, error.pos_in_stream or 0, (error.pos_in_stream or 0) + 1)
        raise InputError(f"unexpected character {error.char}", _CHARACTER_HINTS.get(error.char), span=span) from None
    # Of a run of newlines only the last matters, since it knows how the next line starts.
    tokens = [token for token, after in pairwise(tokens) if not token == after == "\n"] + tokens[-1:]
    try:
        tagged = Tagger(lark, rule).tag(tokens)
    except StuckError as stuck:
        raise _syntax_error(source, tokens, stuck) from None
    return build([parser.feed_token(token) for token in tagged][-1], source)


def _syntax_error(source: Source, tokens: list[Token], stuck: StuckError) -> InputError:
    token = tokens[stuck.position]
    span = Span(source, token.start_pos or 0, token.end_pos or 0)
    if not stuck.expected:
        return InputError(TOO_DEEP, span=span)
    spellings = {t.name: t.pattern.value for t in _lark().terminals if t.pattern.type == "str"}
    words = sorted(spellings[kind] for kind in stuck.expected if kind in spellings)
    found = f"`{shortened(token, 30)}`" if token else "the end of the text"
    hint = did_you_mean(token, [word for word in words if word.isalpha()])
    if token in RESERVED and "NAME" in stuck.expected:
        hint = f"a node named {token} needs backticks"
    elif token in ("-", "*", "/") or token[:1] == "*":
        hint = "arithmetic needs spaces round its operator"
    elif token == "=" and "==" in words:
        hint = "to compare, write =="
    previous = tokens[stuck.position - 1]
    if token and "\n" in source.text[previous.end_pos : span.start] + previous and "_END" not in stuck.expected:
        # The slip is on the line before, which was taken to go on.
        last = next(t for t in reversed(tokens[: stuck.position]) if t != "\n")
        span, found = Span(source, last.end_pos or 0, last.end_pos or 0), "the end of the line"
    return InputError(f"expected {_expectation(stuck.expected, words)}, but found {found}", hint, span=span)


def _expectation(kinds: list[str], words: list[str]) -> str:
    if "rewire" in words:
        return "a statement"
    if "that" in words:
        return "`unchanged`, `that`, `target`, a count, or a tensor and `equals`"
    if "_" in words and "within" not in words:
        return "an expression" if "not" in words else "a name, a value or a pattern"
    words = [word for word in words if word not in _OPERATORS | {".", "[", "(", "@", "|"}]
    choices = [
        _DESCRIPTIONS[kind] for kind in _DESCRIPTIONS if kind in kinds and (kind == "NAME" or "NAME" not in kinds)
    ]
    ending = ["the end of the statement"] if {"_END", "$END"} & set(kinds) else []
    return listing(choices + [f"`{word}`" for word in words if word not in RESERVED] + ending, "or", most=9)
