"""Decides what each token is, where the lexer cannot: `input` may be a keyword or a node's name.

Every reading that the grammar allows is followed through the parse table, until later tokens leave
one. So almost any keyword can be a name, and the grammar stays LALR(1).
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from lark import Lark, Token
from lark.parsers.lalr_analysis import Shift

RESERVED = frozenset({"all", "any", "not", "true", "false", "_"})
JOINING = {"with", "where", "to", "on", "of", "after", "before", "into", "within", "and", "or", "else", "|"}
_MAX_STACK = 2000

_Stack: TypeAlias = tuple[int, ...]
_Trail: TypeAlias = "tuple[_Trail, Token] | None"  # the tokens so far, as a linked list


@dataclass
class StuckError(Exception):
    """No reading of the token fits."""

    position: int
    expected: list[str]  # empty if the nesting is too deep


class Tagger:
    def __init__(self, lark: Lark, rule: str) -> None:
        table = lark.parse_interactive(start=rule).parser_state.parse_conf
        self._states: dict[int, dict[str, Any]] = table.states
        self._start: int = table.start_state
        self._accept: int = table.end_state

    def tag(self, tokens: Sequence[Token]) -> list[Token]:
        """The tokens, which end in $END, as the parser needs them."""
        readings: dict[_Stack, _Trail] = {(self._start,): None}  # the likeliest first
        for position, token in enumerate(tokens):
            following: dict[_Stack, _Trail] = {}
            for stack, trail in readings.items():
                if token == "\n" and (tokens[position + 1] in JOINING or not self._step(stack, token.type)):
                    following.setdefault(stack, trail)
                    continue
                for kind in _kinds(tokens, position):
                    if after := self._step(stack, kind):
                        following.setdefault(after, (trail, token.update(kind)))
            likeliest = next(iter(readings))
            if len(likeliest) > _MAX_STACK:
                raise StuckError(position, [])
            if not following:
                kinds = [kind for kind in self._states[likeliest[-1]] if not kind.strip("_")[:1].islower()]
                raise StuckError(position, [kind for kind in kinds if self._step(likeliest, kind)])
            readings = following
        tagged, trail = [], next(iter(readings.values()))
        while trail:
            trail, token = trail
            tagged.append(token)
        return tagged[::-1]

    def _step(self, stack: _Stack, kind: str) -> _Stack | None:
        while entry := self._states[stack[-1]].get(kind):
            action, target = entry
            if action is Shift:
                return (*stack, target)
            stack = stack[: len(stack) - len(target.expansion)]
            stack = (*stack, self._states[stack[-1]][target.origin.name][1])
            if kind == "$END" and stack[-1] == self._accept:
                return stack
        return None


def _kinds(tokens: Sequence[Token], position: int) -> Iterator[str]:
    token = tokens[position]
    yield token.type
    if token == ":" and tokens[position + 1].start_pos == token.end_pos:
        yield "_PORT"
    elif token.type != "NAME" and (token.isalpha() or token == "*") and token not in RESERVED:
        yield "NAME"
