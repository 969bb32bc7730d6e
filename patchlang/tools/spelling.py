"""Names and values as a patch must write them."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from google.protobuf import text_format

from ..graph import attrs
from ..graph.dtypes import BY_NAME, DType
from ..graph.model import Model
from ..graph.node import Node, Tensor
from ..graph.schema import AttrValue
from ..syntax.tagging import RESERVED
from ..wording import printable

_NO_NAMES = {*RESERVED, *BY_NAME}


def quoted(name: str) -> str:
    """A tensor's name."""
    base, port = re.fullmatch(r"(.*?)(:\d+)?", name, re.DOTALL).groups("")  # type: ignore[union-attr]
    is_plain = re.fullmatch(r"[A-Za-z_](?:[\w./-]|::(?=\w))*", base, re.ASCII) and base not in _NO_NAMES
    return (base if is_plain else f"`{base}`") + ("" if port == ":0" else port)


def named(item: Node | Tensor) -> str:
    return quoted(str(item))


def selector(names: Sequence[str], among: Collection[str]) -> str:
    """With a count, and with a glob for each scope all of whose nodes are meant."""
    inside, everything = (Counter(scope for name in group for scope in scopes(name)) for group in (names, among))

    def shortest(name: str) -> str:
        whole = (scope for scope in scopes(name) if inside[scope] == everything[scope] > 1 and quoted(scope) == scope)
        return next((f"{scope}*" for scope in whole), quoted(name))

    pattern = "|".join(dict.fromkeys(map(shortest, names)))
    return f"{len(names)} {pattern}" if len(names) > 1 else pattern


def for_all(keywords: str, items: Sequence[object]) -> list[str]:
    """One statement with an item on each line, or none if there are no items."""
    return [f"{keywords} " + ",\n    ".join(map(str, items))] if items else []


def all_names(*models: Model) -> list[str]:
    """What a glob could match, which is also in functions."""
    return [name for _, name in {(graph.name, name) for m in models for graph in m.graphs() for name in graph.names}]


def scopes(name: str) -> list[str]:
    """`a/` and `a/b/` for `a/b/c`."""
    return [name[: slash.end()] for slash in re.finditer("/", name)]


def literal(value: Any) -> str | None:
    """None if there is none that gives this value exactly."""
    if isinstance(value, np.ndarray):
        value = list(value) if value.ndim else value[()]
    if isinstance(value, list):
        items = list(map(literal, value))
        return None if None in items else f"[{', '.join(map(str, items))}]"
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    if isinstance(value, str):
        return '"' + re.sub(r'(["\\])', r"\\\1", value) + '"' if value.isprintable() else None
    is_number = isinstance(value, int | np.integer) or (isinstance(value, np.floating) and np.isfinite(value))
    return str(value) if is_number or isinstance(value, DType) else None


def attr_literal(attr: AttrValue, is_known: bool) -> str:
    """Unless the op's definition `is_known` to give the attr's type, only some literals can."""
    kinds = [field.name for field, _ in attr.list.ListFields()] or [str(attr.WhichOneof("value"))]
    is_plain = not {"tensor", "func"} & set(kinds) and (is_known or not {"list", "shape"} & set(kinds))
    return (literal(attrs.decode(attr)) if is_plain else None) or as_pbtxt(attr)


def as_pbtxt(attr: AttrValue) -> str:
    return f"pbtxt({literal(text_format.MessageToString(attr, as_one_line=True, as_utf8=False))})"


def comment(text: str) -> list[str]:
    return ["# " + line for line in textwrap.wrap(printable(text), 116, break_long_words=False, break_on_hyphens=False)]
