"""Options that several commands share."""

from __future__ import annotations

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..diagnostics import Source
from ..runtime.process import DEFAULT_TIMEOUT

if TYPE_CHECKING:
    from ..formats.files import GraphFile


def add_model(parser: ArgumentParser, name: str = "MODEL") -> None:
    parser.add_argument("model", metavar=name, type=Path, help="a GraphDef, SavedModel, checkpoint or Keras file")
    parser.add_argument("--signature", metavar="KEY", help="the one signature of a SavedModel to work on")
    parser.add_argument("--tags", metavar="A,B", type=_words, help="which graph of a SavedModel (default: serve)")


def add_patches(parser: ArgumentParser) -> None:
    parser.add_argument("patches", metavar="PATCH", nargs="*", help="a .gpatch file or std/NAME; several run in order")
    meaning = "a patch given inline, run after the files"
    parser.add_argument("-e", dest="inline", metavar="STATEMENTS", action="append", default=[], help=meaning)
    parser.add_argument(
        "-D", dest="params", metavar="NAME=VALUE", type=assignment, action="append", default=[], help="set a `param`"
    )


def add_outputs(parser: ArgumentParser) -> None:
    meaning = "the outputs to freeze for (default: the signature's)"
    parser.add_argument("--outputs", metavar="A,B", type=_words, action="extend", default=[], help=meaning)


def add_runtime(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--load-op", metavar="LIB", type=Path, action="append", default=[], help="load a library of custom ops"
    )
    meaning = f"the most time for one call into TensorFlow (default: {DEFAULT_TIMEOUT:g})"
    parser.add_argument("--timeout", metavar="SECONDS", type=_seconds, default=DEFAULT_TIMEOUT, help=meaning)


def add_feeds(parser: ArgumentParser, inputmeta: bool = True) -> None:
    meaning = "an input's value: .npy, .npz, an image, a WAV file, or a folder or list of them"
    parser.add_argument("--feed", metavar="NAME=FILE", type=assignment, action="append", default=[], help=meaning)
    if inputmeta:
        meaning = "an NPU toolchain's inputmeta.yml: the samples to feed, and the parameters of std/preprocess"
        parser.add_argument("--inputmeta", metavar="FILE", type=Path, help=meaning)


def shared(arguments: Namespace) -> dict[str, Any]:
    """The arguments that `apply` and `freeze` both take."""
    named = {key: getattr(arguments, key) for key in ("outputs", "signature", "tags", "timeout")}
    return named | {"feeds": feeds(arguments), "verify": not arguments.no_verify, "load_ops": arguments.load_op}


@contextmanager
def model(arguments: Namespace, path: Path | None = None, graphless: bool = False) -> Iterator[GraphFile]:
    from ..formats.models import open_model
    from ..graph.flaws import blaming_flaws
    from ..graph.model import Model

    def with_ops() -> Model:
        from ..runtime.client import TensorFlow

        with TensorFlow() as tf:
            ops = tf.ops
        return Model(file.snapshot, lambda: ops)

    with (
        open_model(path or arguments.model, arguments.signature, arguments.tags, graphless=graphless) as file,
        blaming_flaws(with_ops),
    ):
        yield file


def patches(arguments: Namespace) -> list[str | Source]:
    return [*arguments.patches, *([Source("-e", "\n".join(arguments.inline))] if arguments.inline else [])]


def params(arguments: Namespace) -> dict[str, Any]:
    from ..syntax.parser import parse_parameter

    return {name.removeprefix("$"): parse_parameter(name, value) for name, value in arguments.params}


def feeds(arguments: Namespace) -> dict[str, Path]:
    return {name: Path(file) for name, file in arguments.feed}


def assignment(text: str) -> tuple[str, str]:
    name, has_value, value = text.partition("=")
    if not name or not has_value:
        raise ArgumentTypeError(f"expected NAME=VALUE, but found {text}")
    return name, value


def count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"expected a whole number above 0, but found {text}")
    return int(text)


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = 0
    if not 0 < seconds < math.inf:
        raise ArgumentTypeError(f"expected a number above 0, but found {text}")
    return seconds
