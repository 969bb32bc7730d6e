"""Reads YAML as nodes and not as values, since only those know their place for a message."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import yaml

from ..diagnostics import InputError, Source, Span
from ..wording import did_you_mean, listing

_MERGE = "tag:yaml.org,2002:merge"
_QUOTES = "a value with * or { in it needs quotes"
_MOST_VALUES = 100_000  # aliases can make a short file stand for any number


class YamlReader:
    def __init__(self, source: Source) -> None:
        # YAML has no tabs for indenting. At two spaces each, a key lines up with that after a list's dash.
        self.source = replace(source, text=re.sub(r"(?m)^[ \t]+", lambda indent: indent[0].expandtabs(2), source.text))
        self._values = 0

    def document(self) -> Any:
        try:
            return yaml.compose(self.source.text, yaml.SafeLoader)
        except (yaml.YAMLError, RecursionError) as error:
            at = mark.index if (mark := getattr(error, "problem_mark", None)) else getattr(error, "position", 0)
            problem = getattr(error, "problem", None) or getattr(error, "reason", "it is nested too deeply")
            span = Span(self.source, at, at + 1)
            is_bare = re.search(r"[:\[,-] *\*|\{\w+\}", self.source.lines[span.line - 1])
            raise InputError(f"this is not YAML: {problem}", _QUOTES if is_bare else None, span=span) from None

    def fields(
        self, node: Any, known: Sequence[str] | None = None, required: Sequence[str] = (), depth: int = 20
    ) -> dict[str, Any]:
        if not isinstance(node, yaml.MappingNode) or not depth:
            raise InputError("expected keys with values", span=self.span(node))
        fields: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            if key.tag == _MERGE:
                for other in self.items(value):
                    merged = self.fields(other, known, depth=depth - 1) | merged
                continue
            word = self.text(key)
            if known and word not in known:
                hint = did_you_mean(word, known) or f"the keys are {listing(known, most=20)}"
                raise InputError(f"unknown key {word}", hint, span=self.span(key))
            if word in fields:
                raise InputError(f"{word} is given twice", span=self.span(key))
            fields[word] = value
        if missing := [key for key in required if key not in merged | fields]:
            raise InputError(f"this needs {listing(missing)}", span=self.span(node))
        return merged | fields

    def items(self, node: Any) -> list[Any]:
        """A single item needs no list round it."""
        is_empty = node is None or node.tag.endswith(":null")
        items: list[Any] = [] if is_empty else node.value if isinstance(node, yaml.SequenceNode) else [node]
        self._values += len(items)
        if self._values > _MOST_VALUES:
            raise InputError(f"this file stands for more than {_MOST_VALUES:,} values", span=self.span(node))
        return items

    def text(self, node: Any) -> str:
        if not isinstance(node, yaml.ScalarNode):
            is_braced = isinstance(node, yaml.MappingNode) and node.flow_style
            raise InputError("expected text", _QUOTES if is_braced else None, span=self.span(node))
        return str(node.value).strip()

    def words(self, node: Any) -> list[str]:
        return [word for item in self.items(node) for word in self.text(item).replace(",", " ").split()]

    def require_version(self, fields: dict[str, Any], version: int) -> None:
        if "version" in fields and self.text(fields["version"]) != str(version):
            raise InputError(f"this release reads files of version {version}", span=self.span(fields["version"]))

    def flag(self, node: Any) -> bool:
        if self.text(node).lower() not in ("true", "false"):
            raise InputError("expected true or false", span=self.span(node))
        return self.text(node).lower() == "true"

    def number(self, node: Any) -> float:
        try:
            number = float(self.text(node))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise InputError("expected a number", span=self.span(node))
        return number

    def span(self, node: Any) -> Span:
        return Span(self.source, *((node.start_mark.index, node.end_mark.index) if node else (0, 0)))
