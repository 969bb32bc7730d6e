"""Options that several commands share."""

from __future__ import annotations

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from ..runtime.process import DEFAULT_TIMEOUT


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path, help="a GraphDef, binary or text")


def add_runtime(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--load-op", metavar="LIB", type=Path, action="append", default=[], help="load a library of custom ops"
    )
    meaning = f"the most time for one call into TensorFlow (default: {DEFAULT_TIMEOUT:g})"
    parser.add_argument("--timeout", metavar="SECONDS", type=_seconds, default=DEFAULT_TIMEOUT, help=meaning)


def add_feeds(parser: ArgumentParser) -> None:
    meaning = "an input's value: .npy, .npz or an image"
    parser.add_argument("--feed", metavar="NAME=FILE", type=assignment, action="append", default=[], help=meaning)


def feeds(arguments: Namespace) -> dict[str, Path]:
    return {name: Path(file) for name, file in arguments.feed}


def assignment(text: str) -> tuple[str, str]:
    name, has_value, value = text.partition("=")
    if not name or not has_value:
        raise ArgumentTypeError(f"expected NAME=VALUE, but found {text}")
    return name, value


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = 0
    if not 0 < seconds < math.inf:
        raise ArgumentTypeError(f"expected a number above 0, but found {text}")
    return seconds
