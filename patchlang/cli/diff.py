"""Show the difference between two models, as a patch that turns the first into the second."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..access import older_content
from ..diagnostics import InputError
from ..runtime import process
from ..wording import counted
from . import options, terminal

_OPENING = "Turns"


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser, "OLD")
    parser.add_argument("new", metavar="NEW", type=Path, help="the model that the patch is to give")
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, help="write the patch, and large weights beside it"
    )
    options.add_runtime(parser)


def run(arguments: Namespace) -> int:
    process.warm_up()
    from ..formats.writing import write_files
    from ..runtime.client import TensorFlow
    from ..tools.diff.models import diff_models
    from ..tools.spelling import comment

    output: Path | None = arguments.output
    npz = _weights_name(output)
    with (
        terminal.progress() as progress,
        TensorFlow(arguments.load_op, arguments.timeout) as tf,
        options.model(arguments) as old,
        options.model(arguments, arguments.new) as new,
    ):
        found = diff_models(old, new, tf, npz, progress)
    if output and found.weights and (output.parent / npz).exists() and not _is_own(output):
        raise InputError(f"the weights would go in {output.parent / npz}, which is there already", "pick another name")
    purpose = f"{_OPENING} {old.name} into {new.name}."
    if old.bundle:
        purpose += " Apply it with -o FILE.pb, which freezes."
    lines = [*(line for remark in found.remarks for line in comment(remark)), *found.statements]
    text = "\n".join([*comment(purpose), *found.guard, *lines, ""])
    written = []
    if output:
        files = {npz: [found.weights]} if found.weights else {}
        files[output.name] = [text.encode()]
        write_files(output.parent, files)
        written = [str(output.parent / name) for name in reversed(files)]
    if arguments.json:
        facts = {"statements": found.statements, "remarks": list(found.remarks), "written": written}
        terminal.print_json({"ok": not lines, **facts})
    elif output:
        count = counted(len(found.statements), "statement")
        terminal.print_lines([*found.remarks, f"wrote {' and '.join(written)} ({count})"])
    elif lines:
        terminal.print_lines("\n".join(lines).split("\n"))
        if found.weights:
            print(f"-o FILE also writes {npz}", file=sys.stderr)
    return int(bool(lines))


def _weights_name(patch: Path | None) -> str:
    if patch is None:
        return "weights.npz"
    return f"{patch.stem}.weights.npz" if patch.suffix == ".npz" else f"{patch.stem}.npz"


def _is_own(patch: Path) -> bool:
    """Whether an earlier `diff` wrote this patch, and so the weights beside it."""
    return older_content(patch).startswith(f"# {_OPENING} ".encode())
