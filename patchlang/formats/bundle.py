"""What a SavedModel or a checkpoint holds besides its graph: signatures, collections and the way to its weights."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..diagnostics import InputError
from ..graph.schema import AssetFileDef, MetaGraphDef
from ..wording import did_you_mean, listing
from . import wire
from .wire import Chunk

DEFAULT_SIGNATURE = "serving_default"
INIT_SIGNATURE, TRAIN_SIGNATURE = "__saved_model_init_op", "__saved_model_train_op"
ASSETS = "saved_model_assets"

_GRAPH = 2  # the field of a MetaGraphDef


class Port(NamedTuple):
    """One tensor of a signature. A sparse or ragged input has several under its key."""

    key: str
    part: str
    holder: Any  # the message that names the tensor
    field: str

    @property
    def label(self) -> str:
        return self.key + self.part

    @property
    def tensor(self) -> str:
        return str(getattr(self.holder, self.field))


@dataclass(frozen=True)
class Bundle:
    meta: Any  # a MetaGraphDef without its graph
    prefix: Path  # of the files with the weights, which may be missing
    file: Path  # that holds the graph
    is_saved_model: bool
    is_text: bool
    other_tags: tuple[str, ...] = ()  # of the SavedModel's other graphs
    chosen: str | None = None  # the one signature to work on

    @property
    def kind(self) -> str:
        return "SavedModel" if self.is_saved_model else "checkpoint"

    @property
    def all_signatures(self) -> dict[str, Any]:
        """Those for inference, the default first."""
        keys = sorted(self.meta.signature_def, key=lambda key: (key != DEFAULT_SIGNATURE, key))
        return {key: self.meta.signature_def[key] for key in keys if key not in (INIT_SIGNATURE, TRAIN_SIGNATURE)}

    @property
    def signatures(self) -> dict[str, Any]:
        return {key: signature for key, signature in self.all_signatures.items() if self.chosen in (None, key)}

    def signature_named(self, wish: str | None) -> str | None:
        """Without a wish, the usual one. None if there are none."""
        keys = list(self.all_signatures)
        known = f"it has {listing(keys, most=12) or 'none'}"
        if wish is not None and wish not in keys:
            raise InputError(f"{self.file.parent} has no signature {wish}", did_you_mean(wish, keys), known)
        if wish is None and len(keys) > 1 and DEFAULT_SIGNATURE not in keys:
            raise InputError(f"{self.file.parent} has several signatures, so name one with --signature", known)
        return wish or next(iter(keys), None)

    @property
    def assets(self) -> dict[str, str]:
        """The tensors that a loader feeds with paths, each with its file's name."""
        packed = self.meta.collection_def[ASSETS].any_list.value if ASSETS in self.meta.collection_def else ()
        assets = self.meta.asset_file_def or [AssetFileDef.FromString(each.value) for each in packed]
        return {asset.tensor_info.name: asset.filename for asset in assets}

    def own(self, path: Path) -> Path:
        """Refuses a file that a link or `..` puts outside the model, since its contents would end up in the result.

        Caches keep all of a model's files as links into one store, so where the graph's file leads counts as inside.
        """
        root = os.path.commonpath([self.file.parent.resolve(), self.file.resolve().parent])
        if not path.resolve().is_relative_to(root):
            raise InputError(f"{path} leads out of the model's folder, to {path.resolve()}", "put a copy in its place")
        if not path.is_file() and not path.is_dir():
            raise InputError(f"cannot read {path}: {'it is no regular file' if path.exists() else 'it is missing'}")
        return path


def ports(infos: Mapping[str, Any]) -> list[Port]:
    """Of a signature's inputs or outputs."""

    def parts(key: str, part: str, info: Any) -> Iterator[Port]:
        if info.HasField("coo_sparse"):
            for name in ("indices", "values", "dense_shape"):
                yield Port(key, f"{part}/{name}", info.coo_sparse, f"{name}_tensor_name")
        elif info.HasField("composite_tensor"):
            for index, component in enumerate(info.composite_tensor.components):
                yield from parts(key, f"{part}/{index}", component)
        else:
            yield Port(key, part, info, "name")

    return [port for key in sorted(infos) for port in parts(key, "", infos[key])]


def split_meta(data: memoryview) -> tuple[Any, memoryview]:
    """A MetaGraphDef without its graph, and the graph's bytes."""
    rest, graph = wire.cut(data, [_GRAPH])
    return MetaGraphDef.FromString(b"".join(rest)), graph or memoryview(b"")


def join_meta(meta: Any, graph: list[Chunk]) -> list[Chunk]:
    return [meta.SerializeToString(deterministic=True), *wire.nested(_GRAPH, graph)]
