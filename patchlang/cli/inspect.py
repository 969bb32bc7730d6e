"""Show a model's inputs, likely outputs, ops, parameters and functions."""

from __future__ import annotations

import textwrap
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

from ..runtime import process
from ..wording import counted
from . import options, terminal
from .find import node_lines

_MOST_ROWS = 20


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("--nodes", action="store_true", help="list every node, with its inputs and shapes")
    parser.add_argument("--variables", action="store_true", help="list the variables, with their shapes and totals")
    options.add_runtime(parser)


def run(arguments: Namespace) -> None:
    needs_tensorflow = arguments.nodes or arguments.variables
    if needs_tensorflow:
        process.warm_up()
    from ..tools.inspect import summary

    with options.model(arguments, graphless=True) as file:
        facts = summary(file)
        if needs_tensorflow or not facts["nodes"]:
            from ..runtime.client import TensorFlow
            from ..tools.find import all_nodes
            from ..tools.variables import variables

            with TensorFlow(arguments.load_op, arguments.timeout) as tf:
                facts |= {"node_list": all_nodes(file, tf)} if arguments.nodes else {}
                facts |= {"variables": variables(file, tf)} if arguments.variables or not facts["nodes"] else {}
    if arguments.json:
        terminal.print_json(facts)
    else:
        terminal.print_lines(_lines(facts))


def _lines(facts: dict[str, Any]) -> Iterator[str]:
    if facts["nodes"] or facts["kind"] == "GraphDef":
        yield from _graph_lines(facts)
    else:
        yield f"{facts['model']}: the weights of a checkpoint, without a graph"
    if "variables" in facts:
        yield from _variable_lines(facts["variables"])


def _variable_lines(variables: dict[str, Any]) -> Iterator[str]:
    rows = [(v["name"], terminal.type_text(v), "trainable" if v["trainable"] else "") for v in variables["list"]]
    yield from ["", "variables", *terminal.columns(rows, "  ")]
    trainable = "" if variables["trainable"] is None else f", {variables['trainable']:,} of them trainable"
    yield f"  {counted(len(rows), 'variable')} with {counted(variables['total'], 'value')}{trainable}"


def _graph_lines(facts: dict[str, Any]) -> Iterator[str]:
    sizes = f"{counted(facts['nodes'], 'node')}, {counted(facts['parameters'], 'parameter')}"
    yield f"{facts['model']}: {facts['format']} {facts['kind']}, version {facts['versions']['producer']}, {sizes}"
    for key, signature in facts["signatures"].items():
        ends = [(side.removesuffix("puts"), end) for side in ("inputs", "outputs") for end in signature[side]]
        lines = [(side, end["key"], terminal.type_text(end), end["tensor"]) for side, end in ends]
        yield from ["", f"signature {key}", *terminal.columns(lines, "  ")]
    tables = {
        "inputs": [
            (i["name"], terminal.type_text(i) + (" (has a default)" if i["has_default"] else ""))
            for i in facts["inputs"]
        ],
        "likely outputs": [(output["name"], output["op"]) for output in facts["outputs"]],
        "functions": [(function["name"], counted(function["nodes"], "node")) for function in facts["functions"]],
    }
    for title, rows in tables.items():
        is_shown = bool(rows) if title == "functions" else not facts["signatures"]
        if is_shown:
            yield from ["", title, *(terminal.columns(rows[:_MOST_ROWS], "  ") or ["  none"])]
            if len(rows) > _MOST_ROWS:
                yield f"  and {len(rows) - _MOST_ROWS:,} more, which --json lists"
    counts = ", ".join(f"{op}\0{count:,}" for op, count in facts["ops"].items())
    yield from ["", "ops", *("  " + line.replace("\0", " ") for line in textwrap.wrap(counts, 98))]
    if facts["notes"]:
        yield from ["", "notes", *(f"  {note}" for note in facts["notes"])]
    if "node_list" in facts:
        yield from ["", "nodes", *("  " + line for line in node_lines(facts["node_list"]))]
