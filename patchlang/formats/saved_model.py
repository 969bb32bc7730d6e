"""A SavedModel's folder."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from ..access import accessing
from ..diagnostics import InputError
from ..graph.schema import SavedModel
from ..wording import listing
from . import wire
from .bundle import Bundle, join_meta, split_meta
from .files import as_binary, as_text
from .places import CARRIED, GRAPH_FILES, KERAS_FILE, PARTS, STALE
from .wire import Chunk
from .writing import Content, write_file, write_folder

_META_GRAPHS = 2  # the field


def read(file: Path, data: bytes, tags: Collection[str] | None) -> tuple[Bundle, memoryview]:
    """The graph that has these tags; without any, the one for serving."""
    binary = as_binary(data, SavedModel, str(file))
    fields = wire.fields(memoryview(binary))
    graphs = [split_meta(field.content) for field in fields if field.number == _META_GRAPHS and field.content]
    labels = [",".join(sorted(meta.meta_info_def.tags)) for meta, _ in graphs]
    wanted = ",".join(sorted(tags)) if tags else labels[0] if len(labels) == 1 else "serve"
    if wanted not in labels:
        known = listing([f"--tags {label}" for label in labels], "or")
        raise InputError(f"{file} has no graph with the tags {wanted}", known and f"choose one with {known}")
    meta, graph = graphs[labels.index(wanted)]
    others = tuple(label for label in labels if label != wanted)
    return Bundle(meta, file.parent / "variables/variables", file, True, binary is not data, others), graph


def write(folder: Path, bundle: Bundle, meta: Any, graph: list[Chunk], is_edited: bool) -> None:
    source = bundle.file.parent
    chunks = [SavedModel(saved_model_schema_version=1).SerializeToString()]
    content = [*chunks, *wire.nested(_META_GRAPHS, join_meta(meta, graph))]
    content = as_text(content, SavedModel) if bundle.is_text else content
    if folder.resolve() == source.resolve():
        write_file(bundle.file, content)
        if is_edited:
            with accessing(folder, "write"):
                for name in STALE:
                    (folder / name).unlink(missing_ok=True)
        return
    _refuse_foreign(folder)
    files: dict[str, Content] = {GRAPH_FILES[bundle.is_text]: content}
    with accessing(folder, "write"):  # such as warm-up requests, which are added after an export
        files |= {
            path.relative_to(folder).as_posix(): path for path in folder.glob("assets.extra/**/*") if path.is_file()
        }
    carried = CARRIED if is_edited else (*CARRIED, KERAS_FILE)
    with accessing(source):
        for path in _files(bundle, [source / name for name in carried]):
            files[path.relative_to(source).as_posix()] = path
    write_folder(folder, files)


def _files(bundle: Bundle, paths: list[Path], depth: int = 16) -> Iterator[Path]:
    for path in paths:
        if path.is_dir() and depth:
            yield from _files(bundle, sorted(bundle.own(path).iterdir()), depth - 1)
        elif path.exists():
            yield bundle.own(path)


def _refuse_foreign(folder: Path) -> None:
    """The folder is replaced whole, so it may hold nothing but an older SavedModel."""
    with accessing(folder, "write"):
        names = sorted(path.name for path in folder.iterdir()) if folder.exists() else []
    is_model = bool(set(names) & set(GRAPH_FILES))
    if foreign := [name for name in names if not is_model or name not in (*PARTS, ".DS_Store")]:
        raise InputError(f"cannot write a SavedModel to {folder}: {listing(foreign, most=3)} in it would be lost")
