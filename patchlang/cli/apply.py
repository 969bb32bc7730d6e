"""Patch a model, check the result in TensorFlow, and write it."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from pathlib import Path

from ..diagnostics import InputError, Source
from ..runtime import process
from ..syntax.library import described, library
from . import options, terminal


def configure(parser: ArgumentParser) -> None:
    parser.formatter_class = RawDescriptionHelpFormatter
    rows = [(name, described(path)[0].replace("%", "%%")) for name, path in library().items()]
    parser.epilog = "\n".join(["the library:", *terminal.columns(rows, "  ")])
    options.add_model(parser)
    parser.add_argument("patches", metavar="PATCH", nargs="*", help="a .gpatch file or std/NAME; several run in order")
    parser.add_argument(
        "-e",
        dest="inline",
        metavar="STATEMENTS",
        action="append",
        default=[],
        help="a patch given inline, run after the files",
    )
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        type=Path,
        help="where to write (default: beside the model); a .pb file freezes a SavedModel or checkpoint",
    )
    where.add_argument("--in-place", action="store_true", help="write over the model")
    parser.add_argument("--check", action="store_true", help="write nothing")
    parser.add_argument("--no-verify", action="store_true", help="skip the automatic check, but no `expect`")
    parser.add_argument(
        "-D",
        dest="params",
        metavar="NAME=VALUE",
        type=options.assignment,
        action="append",
        default=[],
        help="set a `param`",
    )
    options.add_outputs(parser)
    options.add_feeds(parser)
    options.add_runtime(parser)


def run(arguments: Namespace) -> None:
    if not arguments.patches and not arguments.inline:
        raise InputError("there is no patch to apply", "name a file, or give statements with -e")
    process.warm_up()  # TensorFlow loads while the rest is imported
    from ..api import apply
    from ..formats.models import Place
    from ..syntax.parser import parse_parameter

    with terminal.progress() as progress:
        result = apply(
            arguments.model,
            [*arguments.patches, *([Source("-e", "\n".join(arguments.inline))] if arguments.inline else [])],
            dry_run=arguments.check,
            output=Place.SAME if arguments.in_place else arguments.output or Place.BESIDE,
            params={name.removeprefix("$"): parse_parameter(name, value) for name, value in arguments.params},
            inputmeta=arguments.inputmeta,
            **options.shared(arguments),
            progress=progress,
        )
    if arguments.json:
        terminal.print_json(result.report.to_json())
    else:
        print(result.report)
