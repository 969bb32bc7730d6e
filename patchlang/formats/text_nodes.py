"""Parses nodes that are laid out as TensorFlow writes them. Their attrs repeat, so each is parsed only once."""

from __future__ import annotations

import re
from functools import cache

from google.protobuf import text_format

from ..graph.schema import GraphDef, NodeDef

_NAME = r'"([\w./:^-]*)"'  # without escapes
_ATTR = re.compile(r"  attr \{\r?\n(?:    .*\n)*  \}\r?\n")
_INPUT = re.compile(rf"  input: {_NAME}\r?\n", re.ASCII)
_NODE = re.compile(
    rf"node \{{\r?\n  name: {_NAME}\r?\n  op: {_NAME}\r?\n(?P<inputs>(?:{_INPUT.pattern})*)"
    r"(?!  input: )(?P<rest>(?:  .*\n)*)\}\r?\n",
    re.ASCII,
)


def parse_leading_nodes(text: str, graph: GraphDef) -> int:
    """Adds the nodes up to the first that is laid out otherwise, or is wrong. Gives where that one starts."""
    parsed, position = cache(_parsed), 0
    while node := _NODE.match(text, position):
        rest, attrs, end = node["rest"], [], 0
        while attr := _ATTR.match(rest, end):
            attrs.append(attr[0])
            end = attr.end()
        try:
            fields = b"".join(map(parsed, [*attrs, rest[end:]]))
        except (text_format.ParseError, ValueError, RecursionError):
            break
        graph.node.add(name=node[1], op=node[2], input=_INPUT.findall(node["inputs"])).MergeFromString(fields)
        position = node.end()
    return position


def _parsed(fields: str) -> bytes:
    # With these set, it is an error to give them again.
    node = text_format.Parse(fields, NodeDef(name="-", op="-"))
    node.name = node.op = ""
    return node.SerializeToString()
