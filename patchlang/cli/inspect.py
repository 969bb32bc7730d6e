"""Show a model's inputs, likely outputs, ops, parameters and functions."""

from __future__ import annotations

import textwrap
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

from ..diagnostics import counted
from ..runtime import process
from . import options, terminal
from .find import node_lines

_MOST_ROWS = 20


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("--nodes", action="store_true", help="list every node, with its inputs and shapes")
    options.add_runtime(parser)


def run(arguments: Namespace) -> None:
    if arguments.nodes:
        process.warm_up()
    from ..formats.files import read_graph
    from ..tools.inspect import summary

    file = read_graph(arguments.model)
    facts = summary(file)
    if arguments.nodes:
        from ..runtime.client import TensorFlow
        from ..tools.find import all_nodes

        with TensorFlow(arguments.load_op, arguments.timeout) as tf:
            facts["node_list"] = all_nodes(file, tf)
    if arguments.json:
        terminal.print_json(facts)
    else:
        terminal.print_lines(_lines(facts))


def _lines(facts: dict[str, Any]) -> Iterator[str]:
    sizes = f"{counted(facts['nodes'], 'node')}, {counted(facts['parameters'], 'parameter')}"
    yield f"{facts['model']}: {facts['format']} GraphDef, version {facts['versions']['producer']}, {sizes}"
    tables = {
        "inputs": [(i["name"], terminal.type_text(i) + " (has a default)" * i["has_default"]) for i in facts["inputs"]],
        "likely outputs": [(output["name"], output["op"]) for output in facts["outputs"]],
        "functions": [(function["name"], counted(function["nodes"], "node")) for function in facts["functions"]],
    }
    for title, rows in tables.items():
        if rows or title != "functions":
            yield from ["", title, *(terminal.columns(rows[:_MOST_ROWS], "  ") or ["  none"])]
            yield from [f"  and {len(rows) - _MOST_ROWS:,} more, which --json lists"] * (len(rows) > _MOST_ROWS)
    counts = ", ".join(f"{op}\0{count:,}" for op, count in facts["ops"].items())
    yield from ["", "ops", *("  " + line.replace("\0", " ") for line in textwrap.wrap(counts, 98))]
    if facts["notes"]:
        yield from ["", "notes", *(f"  {note}" for note in facts["notes"])]
    if "node_list" in facts:
        yield from ["", "nodes", *("  " + line for line in node_lines(facts["node_list"]))]
