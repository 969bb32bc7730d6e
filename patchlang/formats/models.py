"""Opens whatever a user calls a model: a GraphDef, a SavedModel, a checkpoint or a Keras file."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from google.protobuf.message import DecodeError, Message

from ..access import accessing
from ..diagnostics import InputError
from ..graph.schema import GraphDef, MetaGraphDef
from ..graph.snapshot import Snapshot
from ..wording import a, listing
from . import checkpoint, saved_model, sniff
from .binary import BinaryGraph
from .bundle import Bundle
from .files import GraphFile, OtherKindError, decode_graph, read_bytes, read_long_text
from .keras_files import exported
from .places import GRAPH_FILES, STALE, prefix_of

ModelLike: TypeAlias = "str | os.PathLike[str] | GraphDef | GraphFile"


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
    if file := read_long_text(path):
        return file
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
                return _read(exported(path, error.kind, cleanup), tags, cleanup)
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
        f"{folder} holds no SavedModel or checkpoint", f"did you mean {listing(inner, 'or')}?" if inner else None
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
