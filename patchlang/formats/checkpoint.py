"""A checkpoint's files: PREFIX.meta with the graph, and the weights under PREFIX."""

from __future__ import annotations

import codecs
import glob
import json
import re
from pathlib import Path
from typing import Any

from ..access import accessing, older_content
from ..diagnostics import InputError
from ..graph.schema import MetaGraphDef
from ..wording import listing
from .bundle import Bundle, join_meta, split_meta
from .files import as_binary, as_text
from .places import STATE_FILE, prefix_of
from .wire import Chunk
from .writing import Content, write_files, write_folder

_LATEST = re.compile(rb'^(?:\xef\xbb\xbf)?\s*model_checkpoint_path\s*:\s*"(.*)"', re.MULTILINE)


def meta_file(prefix: Path) -> Path:
    return prefix.parent / f"{prefix.name}.meta"


def weight_files(prefix: Path) -> list[Path]:
    """Those of V2, with the index last, or else those of V1."""

    def matching(ending: str) -> list[Path]:
        return sorted(path for path in prefix.parent.glob(glob.escape(prefix.name) + ending) if path.is_file())

    if not prefix.name:
        return []
    if index := matching(".index"):
        return [*matching(".data-?????-of-?????"), *index]
    return matching("-?????-of-?????") or matching("")


def latest(folder: Path) -> Path | None:
    """The prefix of a folder's newest checkpoint. The path in the state file is often another machine's."""
    prefixes = sorted({prefix_of(path) for path in folder.iterdir() if prefix_of(path) != path})
    if (folder / STATE_FILE).is_file() and (stated := _LATEST.search((folder / STATE_FILE).read_bytes())):
        name = re.split(r"[/\\]", codecs.escape_decode(stated[1])[0].decode())[-1]
        prefixes = [prefix for prefix in prefixes if prefix.name == name] or prefixes
    if len(prefixes) > 1:
        raise InputError(f"{folder} has several checkpoints, so name one", f"it has {listing(prefixes)}")
    return prefixes[0] if prefixes else None


def read(file: Path, data: bytes) -> tuple[Bundle, memoryview]:
    binary = as_binary(data, MetaGraphDef, str(file))
    meta, graph = split_meta(memoryview(binary))
    prefix = prefix_of(file) if file.suffix == ".meta" else file.with_suffix("")
    return Bundle(meta, prefix, file, False, binary is not data), graph


def write(path: Path, as_folder: bool, bundle: Bundle, meta: Any, graph: list[Chunk]) -> None:
    """`path` is the new prefix, or a folder for a checkpoint of the old name."""
    prefix = path / bundle.prefix.name if as_folder else prefix_of(path)
    files: dict[str, Content] = {}
    if prefix.resolve() != bundle.prefix.resolve():
        with accessing(bundle.prefix):
            for source in weight_files(bundle.prefix):
                files[prefix.name + source.name.removeprefix(bundle.prefix.name)] = bundle.own(source)
        if as_folder:
            files[STATE_FILE] = [_state_for(prefix)]
    content = join_meta(meta, graph)
    files[meta_file(prefix).name] = as_text(content, MetaGraphDef) if bundle.is_text else content
    (write_files if prefix.parent.exists() else write_folder)(prefix.parent, files)


def _state_for(prefix: Path) -> bytes:
    """A state file that names this checkpoint as the newest, and still lists the folder's others."""
    others = _LATEST.sub(b"", older_content(prefix.parent / STATE_FILE)).lstrip()
    return f"model_checkpoint_path: {json.dumps(prefix.name, ensure_ascii=False)}\n".encode() + others
