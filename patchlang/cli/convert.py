"""Turn a binary GraphDef into text, or text into binary."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..formats.sparing import release
from ..wording import counted
from . import options, terminal


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument(
        "output", metavar="OUT", type=Path, help="text if it ends in .pbtxt, binary if in .pb, else the other form"
    )


def run(arguments: Namespace) -> None:
    from ..formats.destinations import refuse_other_formats
    from ..formats.files import is_text_path
    from ..formats.writing import write_file

    with terminal.progress() as progress, options.model(arguments) as file:
        refuse_other_formats(file, arguments.output)
        progress(f"converting {arguments.model}")
        as_text = is_text_path(arguments.output, otherwise=not (file.bundle.is_text if file.bundle else file.is_text))
        if not file.bundle:
            release(arguments.model)
        write_file(arguments.output, file.encode(file.snapshot.records, file.snapshot.header, as_text).chunks())
    form = "text" if as_text else "binary"
    if arguments.json:
        terminal.print_json({"written": str(arguments.output), "format": form, "nodes": file.snapshot.size})
    elif arguments.output.is_file():  # and not /dev/stdout
        terminal.print_lines([f"wrote {arguments.output} ({form}, {counted(file.snapshot.size, 'node')})"])
        if file.bundle:
            print("that is the graph alone; `patchlang freeze` gives one with the weights")
