"""Run a model on your inputs, or on generated ones."""

from __future__ import annotations

import statistics
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..diagnostics import InputError
from ..runtime import process
from . import options, terminal


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    options.add_feeds(parser)
    parser.add_argument(
        "--fetch", metavar="TENSOR", action="append", default=[], help="what to compute (default: the likely outputs)"
    )
    parser.add_argument("-o", "--output", metavar="OUT.npz", type=Path, help="save the results, each under its name")
    parser.add_argument("--repeat", metavar="N", type=int, default=0, help="time N more runs")
    options.add_runtime(parser)


def run(arguments: Namespace) -> None:
    if arguments.repeat < 0:
        raise InputError("--repeat cannot be negative")
    process.warm_up()
    from ..formats.writing import write_file
    from ..runtime.client import TensorFlow
    from ..tools.infer import digest, infer, saved

    with (
        terminal.progress() as progress,
        TensorFlow(arguments.load_op, arguments.timeout) as tf,
        options.model(arguments) as file,
    ):
        result = infer(
            file, tf, options.feeds(arguments), arguments.inputmeta, arguments.fetch, arguments.repeat, progress
        )
    if arguments.output:
        write_file(arguments.output, [saved(result.outputs, arguments.output)])
    facts = {
        "inputs": [
            digest(name, value) | {"generated": name in result.generated} for name, value in result.inputs.items()
        ],
        "outputs": [digest(name, value) for name, value in result.outputs.items()],
        "samples": result.samples,
        "seconds": result.seconds,
        "written": arguments.output and str(arguments.output),
    }
    if arguments.json:
        terminal.print_json(facts)
    else:
        terminal.print_lines(_lines(facts))


def _lines(facts: dict[str, Any]) -> Iterator[str]:
    rows = [
        ("in", i["name"], terminal.type_text(i), "generated" if i["generated"] else "given") for i in facts["inputs"]
    ]
    rows += [("out", output["name"], terminal.type_text(output), output["summary"]) for output in facts["outputs"]]
    yield from terminal.columns(rows)
    if facts["samples"]:
        yield f"the first axis of each output counts the {len(facts['samples']):,} samples, from {facts['samples'][0]}"
    if seconds := facts["seconds"]:
        yield f"{len(seconds)} runs: median {statistics.median(seconds) * 1e3:.3g} ms, best {min(seconds) * 1e3:.3g} ms"
    if facts["written"]:
        yield f"wrote {facts['written']}"
