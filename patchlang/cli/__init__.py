"""The command line. It is the only code that prints."""

from __future__ import annotations

import gc
import os
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import NoReturn

from .. import __version__
from ..access import reporting_system_errors
from ..diagnostics import InputError, PatchlangError
from ..formats.sparing import sparing_inputs
from . import apply, build, check, convert, diff, find, freeze, inspect, run, view
from .terminal import print_json

_MODULES = (apply, build, check, freeze, convert, inspect, find, run, diff, view)
_COMMANDS = {module.__name__.rpartition(".")[2]: module for module in _MODULES}


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message, f"see {self.prog} --help")


def execute(argv: Sequence[str]) -> int:
    """Run one command, and give its exit code."""
    try:
        arguments = _parse(argv)
        with reporting_system_errors(), sparing_inputs():
            code: int = _COMMANDS[arguments.command].run(arguments) or 0
            sys.stdout.flush()
            return code
    except PatchlangError as error:
        print(error, file=sys.stderr)
        if "--json" in argv:
            print_json({"ok": False, "error": error.to_json()})
        return error.exit_code


def main() -> NoReturn:
    gc.disable()  # the process ends before garbage could matter
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a file being written is cleared away
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        code = execute(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        code = 130
    except BrokenPipeError:
        code = 141
    except OSError:  # what could not be printed is still waiting to be
        code = InputError.exit_code
    os._exit(code)  # freeing a graph piece by piece takes long; the worker ends with its pipe


def _parse(argv: Sequence[str]) -> Namespace:
    parser = _Parser(prog="patchlang", description="Edit a TensorFlow graph with a patch, and check the result.")
    parser.epilog = "`patchlang apply --help` lists the library's patches, such as std/deploy."
    parser.add_argument("--version", action="version", version=f"patchlang {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.configure(command)
        command.add_argument("--json", action="store_true", help="print the result as JSON")
    if argv and argv[0] in _COMMANDS:  # so that options may stand between a model and its patches
        return commands.choices[argv[0]].parse_intermixed_args(argv[1:], Namespace(command=argv[0]))
    return parser.parse_args(argv or ["--help"])
