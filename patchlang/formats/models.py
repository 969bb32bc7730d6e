"""Opens whatever a user calls a model: a GraphDef, a SavedModel, a checkpoint or a Keras file."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from enum import Enum
from pathlib import Path
from typing import TypeAlias

from google.protobuf.message import DecodeError, Message

from ..diagnostics import InputError, a, accessing, listing, shortened
from ..graph.schema import GraphDef, MetaGraphDef
from ..graph.snapshot import Snapshot
from . import checkpoint, saved_model, sniff
from .binary import BinaryGraph
from .bundle import Bundle
from .files import GraphFile, OtherKindError, decode_graph, is_text_path, read_bytes
from .places import GRAPH_FILES, STALE, prefix_of
from .scratch import scratch

ModelLike: TypeAlias = "str | os.PathLike[str] | GraphDef | GraphFile"

_KERAS_TIMEOUT = 1800  # seconds
_OTHER_FORMATS = (".tflite", ".onnx", ".keras", ".h5")


class Place(Enum):
    """Where a result goes, in the model's own form."""

    BESIDE = 1
    SAME = 2


@contextmanager
def open_model(
    model: ModelLike, signature: str | None = None, tags: Collection[str] | None = None, *, graphless: bool = False
) -> Iterator[GraphFile]:
    """With `graphless`, a checkpoint that has only weights opens as an empty graph."""
    with ExitStack() as cleanup:
        if isinstance(model, GraphFile):
            file = model
        elif isinstance(model, str | os.PathLike):
            with accessing(Path(model)):
                file = replace(_read(Path(model), tags, cleanup), name=str(Path(model)))
        elif isinstance(model, Message) and model.DESCRIPTOR.full_name == GraphDef.DESCRIPTOR.full_name:
            file = decode_graph(model.SerializeToString(deterministic=True), "the graph")
        else:
            raise InputError(f"a model is a path or a GraphDef, not {a(type(model).__name__)}")
        bundle = file.bundle
        if bundle and not file.snapshot.records and not graphless:
            problem = f"{file.name} has weights but no graph, since there is no {bundle.file}"
            raise InputError(problem, "export a SavedModel from the program that made it")
        if bundle and bundle.meta.HasField("object_graph_def") and not bundle.all_signatures and not graphless:
            raise InputError(f"{file.name} has no signature, so its graph runs nothing", "save it with signatures=…")
        if (signature and not bundle) or (tags and not (bundle and bundle.is_saved_model)):
            raise InputError(f"{file.name} is no SavedModel, so it has no {'signatures' if signature else 'tags'}")
        yield with_signature(file, signature) if signature else file


def with_signature(file: GraphFile, wish: str | None = None) -> GraphFile:
    """The model, narrowed to one signature if it has any."""
    bundle = file.bundle
    return (
        replace(file, bundle=replace(bundle, chosen=bundle.signature_named(wish or bundle.chosen))) if bundle else file
    )


def destination(file: GraphFile, output: str | os.PathLike[str] | Place | None) -> Path | None:
    model, bundle = Path(file.name), file.bundle
    if not isinstance(output, Place):
        path = None if output is None else Path(output)
        if path and path.suffix in _OTHER_FORMATS and (bundle or path.suffix != model.suffix):
            raise InputError(
                f"patchlang does not write {path.suffix} files", "write a .pb file or a folder, and convert that"
            )
        return path.parent if path and bundle and bundle.is_saved_model and path.name in GRAPH_FILES else path
    if not bundle:
        return model if output is Place.SAME else model.parent / f"{model.stem}.patched{model.suffix}"
    if bundle.is_saved_model and model.is_file() and model != bundle.file:  # it is Keras's
        if output is Place.SAME:
            raise InputError(f"{model} cannot be patched in place, since the result is a SavedModel")
        return model.with_suffix(".patched")
    own = bundle.file.parent if bundle.is_saved_model or model.is_dir() else bundle.prefix
    own = own if own.name not in ("", "..") else own.resolve()
    return own if output is Place.SAME else own.with_name(f"{own.name}.patched")


def is_graph_path(path: Path) -> bool:
    return (path.suffix.lower() == ".pb" or is_text_path(path, False)) and not path.is_dir()


def _read(path: Path, tags: Collection[str] | None, cleanup: ExitStack) -> GraphFile:
    if path.is_dir():
        return _read(_inside(path), tags, cleanup)
    if path.name in STALE:
        raise InputError(f"{path} holds no graph, but is a part of a SavedModel", "name its folder")
    prefix = prefix_of(path)
    if path.suffix != ".meta" and (prefix != path or not path.exists()):
        if checkpoint.meta_file(prefix).is_file():
            return _read(checkpoint.meta_file(prefix), tags, cleanup)
        if checkpoint.weight_files(prefix):
            return _weights_alone(prefix)
    data = read_bytes(path)
    try:
        return decode_graph(data, str(path))
    except OtherKindError as error:
        match error.kind:
            case sniff.SAVED_MODEL | sniff.META_GRAPH:
                return _bundled(path, data, error.kind, tags)
            case sniff.HDF5 | sniff.ZIP if (
                error.kind == sniff.HDF5 or b"keras_version" in data[:4096] or b"model.weights.h5" in data[-4096:]
            ):
                return _read(_exported(path, error.kind, cleanup), tags, cleanup)
            case sniff.WEIGHTS if checkpoint.meta_file(path).is_file():
                return _read(checkpoint.meta_file(path), tags, cleanup)
            case sniff.WEIGHTS:
                return _weights_alone(path)
            case sniff.CHECKPOINTS if found := checkpoint.latest(path.parent):
                return _read(found, tags, cleanup)
        raise
    except InputError:
        if path.name in GRAPH_FILES or path.suffix == ".meta":  # for a message about what it should be
            return _bundled(path, data, sniff.META_GRAPH if path.suffix == ".meta" else sniff.SAVED_MODEL, tags)
        raise


def _inside(folder: Path) -> Path:
    files = [folder / name for name in GRAPH_FILES if (folder / name).is_file()]
    if found := files[0] if files else checkpoint.latest(folder):
        return found
    inner = sorted(path.parent for path in folder.glob("*/saved_model.pb*"))
    raise InputError(
        f"{folder} holds no SavedModel or checkpoint", f"did you mean {listing(inner, 'or')}?" * bool(inner)
    )


def _bundled(path: Path, data: bytes, kind: str, tags: Collection[str] | None) -> GraphFile:
    try:
        bundle, graph = saved_model.read(path, data, tags) if kind == sniff.SAVED_MODEL else checkpoint.read(path, data)
        encoded = BinaryGraph.split(graph)
        snapshot = encoded.decode()
    except DecodeError as error:
        raise InputError(f"{path} seems to be {kind}, but is damaged: {error}") from None
    if not snapshot.records:
        raise InputError(f"{path} seems to be {kind}, but its graph has no nodes")
    with accessing(path.parent if bundle.is_saved_model else bundle.prefix):  # its weights and assets are read later
        return GraphFile(str(path), encoded, snapshot, bundle)


def _weights_alone(prefix: Path) -> GraphFile:
    bundle = Bundle(MetaGraphDef(), prefix, checkpoint.meta_file(prefix), False, False)
    return GraphFile(str(prefix), BinaryGraph([], b""), Snapshot({}, GraphDef()), bundle)


def _exported(path: Path, kind: str, cleanup: ExitStack) -> Path:
    folder = cleanup.enter_context(scratch(Path(tempfile.gettempdir())))
    link = folder / ("model.h5" if kind == sniff.HDF5 else "model.keras")  # Keras goes by the extension
    link.symlink_to(path.absolute())
    # Isolated from the script's folder, where `text` and the like would shadow other modules.
    script = f"import runpy; runpy.run_path({str(Path(__file__).with_name('keras_export.py'))!r}, run_name='__main__')"
    environment = os.environ | {"KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": "-1"}
    command = [sys.executable, "-c", script, str(link), str(folder / "exported")]
    try:
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=_KERAS_TIMEOUT)
    except subprocess.TimeoutExpired:
        raise InputError(f"Keras did not export {path} in {_KERAS_TIMEOUT} s") from None
    if done.returncode:
        said = done.stdout.decode(errors="replace").strip().rpartition("\n")[2].replace(str(link), str(path))
        cause = shortened(re.split(r"(?<=\w\w\.) (?!.*because)", said)[0], 400) or "it crashed"
        raise InputError(f"Keras cannot load {path}: {cause}", "patchlang takes what `model.export()` writes, too")
    return folder / "exported"
