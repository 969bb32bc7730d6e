"""Patch a model, check the result in TensorFlow, and write it."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from pathlib import Path

from ..diagnostics import InputError
from ..runtime import process
from ..syntax.library import described, library
from . import options, terminal


def configure(parser: ArgumentParser) -> None:
    parser.formatter_class = RawDescriptionHelpFormatter
    rows = [(name, described(path)[0].replace("%", "%%")) for name, path in library().items()]
    parser.epilog = "\n".join(["the library:", *terminal.columns(rows, "  ")])
    options.add_model(parser)
    options.add_patches(parser)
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
    options.add_outputs(parser)
    options.add_feeds(parser)
    options.add_runtime(parser)


def run(arguments: Namespace) -> None:
    if not arguments.patches and not arguments.inline:
        raise InputError("there is no patch to apply", "name a file, or give statements with -e")
    process.warm_up()  # TensorFlow loads while the rest is imported
    from ..api import apply
    from ..formats.destinations import Place

    with terminal.progress() as progress:
        result = apply(
            arguments.model,
            options.patches(arguments),
            dry_run=arguments.check,
            output=Place.SAME if arguments.in_place else arguments.output or Place.BESIDE,
            params=options.params(arguments),
            inputmeta=arguments.inputmeta,
            **options.shared(arguments),
            progress=progress,
        )
    if arguments.json:
        terminal.print_json(result.report.to_json())
    else:
        print(result.report)
