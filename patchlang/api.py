"""`apply` and `freeze`: open the model, edit it, check the result and write it."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from .access import read_source
from .diagnostics import InputError, Source
from .engine.run import refuse_unknown
from .formats.destinations import Place, destination, is_graph_path, refuse_other_formats
from .formats.files import GraphFile
from .formats.models import ModelLike, open_model
from .formats.sparing import sparing_inputs
from .freezing import Freezing
from .graph import dtypes
from .report import Result
from .runtime.client import TensorFlow
from .runtime.process import DEFAULT_TIMEOUT
from .syntax import tree
from .syntax.library import locate
from .syntax.parser import parse_patch
from .task import Task
from .wording import listing

PathLike: TypeAlias = "str | os.PathLike[str]"
PatchLike: TypeAlias = "PathLike | Source"


@contextmanager
def _without_gc() -> Iterator[None]:
    """The collector would walk a large graph again and again, and find nothing to free."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_gc()
@sparing_inputs()
def apply(
    model: ModelLike,
    patch: PatchLike | Sequence[PatchLike] = (),
    *,
    text: str | None = None,
    output: PathLike | Place | None = None,
    dry_run: bool = False,
    params: Mapping[str, Any] = {},
    feeds: Mapping[str, Any] = {},
    inputmeta: PathLike | None = None,
    verify: bool = True,
    frozen: bool = False,
    outputs: Sequence[str] = (),
    signature: str | None = None,
    tags: Collection[str] | None = None,
    load_ops: Sequence[PathLike] = (),
    timeout: float = DEFAULT_TIMEOUT,
    progress: Callable[[str], None] = lambda _: None,
) -> Result:
    """Apply patch files, and then the statements in `text`, to a `GraphDef` or to a model on disk.

    `feeds` maps inputs to arrays or to paths of data. Something is written only if `output` names a place, and this is
    no `dry_run`. A SavedModel or checkpoint is frozen first if that place is a graph's file, or with `frozen`.
    Raises `PatchlangError` if anything is wrong, and then writes nothing.
    """
    with TensorFlow(list(map(Path, _several(load_ops))), timeout) as tf:
        listed, outputs = _several(patch), _several(outputs)
        listed += [] if text is None else [Source("<text>", text.removeprefix("\ufeff").replace("\r\n", "\n"))]
        if not listed:
            raise InputError("there is no patch to apply")
        sources, patches = read_patches(listed, params)
        progress("reading the model")
        with open_model(model, signature, _several(tags or ())) as file:
            path = destination(file, output)
            freezing = None
            if file.bundle and (frozen or (not isinstance(output, Place) and path and is_graph_path(path))):
                freezing = Freezing(file, tf, progress)
                file = freezing.run(outputs or _stated_outputs(file, patches))
            elif outputs:
                raise InputError(
                    f"{file.name} is not being frozen, so there are no outputs to freeze for",
                    "in a patch, `outputs` names them",
                )
            task = Task(file, tf, progress)
            task.set_feeds(feeds, None if inputmeta is None else Path(inputmeta))
            task.patch(patches, {name: _parameter(value) for name, value in params.items()})
            if freezing:
                task.source, task.notes = freezing.file, freezing.notes
                if verify:
                    task.notes += freezing.check_for_patching(task.job.feeds | task.given)
            return task.conclude(None if dry_run else path, verify, sources)


@_without_gc()
@sparing_inputs()
def freeze(
    model: ModelLike,
    output: PathLike | None = None,
    *,
    outputs: Sequence[str] = (),
    signature: str | None = None,
    tags: Collection[str] | None = None,
    feeds: Mapping[str, Any] = {},
    verify: bool = True,
    load_ops: Sequence[PathLike] = (),
    timeout: float = DEFAULT_TIMEOUT,
    progress: Callable[[str], None] = lambda _: None,
) -> Result:
    """Make a frozen graph of a SavedModel, a checkpoint or a Keras file, and check it against that."""
    libraries, outputs = list(map(Path, _several(load_ops))), _several(outputs)
    with TensorFlow(libraries, timeout) as tf, open_model(model, signature, _several(tags or ())) as file:
        if output is not None:
            refuse_other_formats(file, Path(output))
        task = Freezing(file, tf, progress)
        if not outputs and not (file.bundle and file.bundle.signatures):
            likely = [tensor.name for tensor in task.job.model.main.outputs]
            hint = (
                f"the likely ones are {listing(likely, most=20)}" if likely else "`patchlang inspect --nodes` lists all"
            )
            raise InputError(f"{file.name} has no signature, so name its outputs with --outputs", hint)
        task.set_feeds(feeds)
        task.run(outputs)
        return task.conclude(None if output is None else Path(output), verify)


def read_patches(
    patches: Sequence[PatchLike], params: Mapping[str, Any]
) -> tuple[list[Source], list[list[tree.Statement]]]:
    sources = list(map(_source, patches))
    parsed = list(map(parse_patch, sources))
    refuse_unknown(params, [statement for each in parsed for statement in each], "the patch")
    return sources, parsed


def _stated_outputs(file: GraphFile, patches: list[list[tree.Statement]]) -> list[str]:
    """Without a signature, the nodes in a patch's first `outputs` statement are those to freeze for."""
    first = next((statement for each in patches for statement in each if isinstance(statement, tree.Outputs)), None)
    if first is None or (file.bundle and file.bundle.signatures):
        return []
    names, stated = {record.proto.name for record in file.snapshot.records}, [i.value.span.text for i in first.items]
    return stated if all(name.partition(":")[0] in names for name in stated) else []


def _source(patch: PatchLike) -> Source:
    if isinstance(patch, Source):
        return patch
    if isinstance(patch, str) and (" " in patch or "\n" in patch) and not os.path.lexists(patch):
        raise InputError("this patch is not a file", "give statements with -e or, in Python, as text=")
    return read_source(*locate(patch, Path())) if isinstance(patch, str) else read_source(Path(patch))


def _several(given: Any) -> list[Any]:
    """One item may stand for a list of it."""
    return [given] if isinstance(given, str | os.PathLike | Source) else list(given)


def _parameter(value: Any) -> Any:
    """As the language has it: tuples as lists, and TensorFlow's and NumPy's dtypes as its own."""
    if isinstance(value, list | tuple):
        return list(map(_parameter, value))
    is_dtype = isinstance(value, np.dtype | type) or hasattr(value, "as_datatype_enum")
    name = getattr(value, "name", None) or getattr(value, "__name__", None) if is_dtype else None
    return dtypes.BY_NAME.get(name or "", value)
