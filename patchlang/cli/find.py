"""Show what a selector matches, or what comes nearest."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

from ..diagnostics import Source
from ..runtime import process
from ..wording import counted, listing
from . import options, terminal


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("selector", metavar="SELECTOR", help="such as 'Relu($x)' or 'dense*/MatMul'")
    options.add_runtime(parser)


def run(arguments: Namespace) -> None:
    process.warm_up()
    from ..runtime.client import TensorFlow
    from ..tools.find import find

    with TensorFlow(arguments.load_op, arguments.timeout) as tf, options.model(arguments) as file:
        matches = find(file, Source("SELECTOR", arguments.selector), tf)
    if arguments.json:
        terminal.print_json({"matches": matches})
    else:
        terminal.print_lines([*node_lines(matches), counted(len(matches), "match")])


def node_lines(nodes: list[dict[str, Any]]) -> Iterator[str]:
    for node in nodes:
        types = listing(list(map(terminal.type_text, node["outputs"])), most=3)
        yield f"{node['name']} = {node['op']}({', '.join(node['inputs'])})" + (f" -> {types}" if types else "")
        yield from (f"    ${name} = {value}" for name, value in node.get("bindings", {}).items())
