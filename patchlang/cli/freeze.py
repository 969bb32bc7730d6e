"""Turn a SavedModel, a checkpoint or a Keras file into a frozen graph, and check it against its source."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..runtime import process
from . import options, terminal


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("-o", "--output", metavar="OUT", type=Path, required=True, help="the graph to write")
    options.add_outputs(parser)
    parser.add_argument("--no-verify", action="store_true", help="skip the check")
    options.add_feeds(parser, inputmeta=False)
    options.add_runtime(parser)


def run(arguments: Namespace) -> None:
    process.warm_up()
    from ..api import freeze

    with terminal.progress() as progress:
        result = freeze(arguments.model, arguments.output, **options.shared(arguments), progress=progress)
    if arguments.json:
        terminal.print_json(result.report.to_json())
    else:
        print(result.report)
