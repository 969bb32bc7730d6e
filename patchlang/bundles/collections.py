"""Keeps a MetaGraphDef's saver, assets and collections in step with a patch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from google.protobuf.message import DecodeError, Message

from ..diagnostics import InputError
from ..formats.bundle import ASSETS, INIT_SIGNATURE
from ..graph import schema
from .survivors import Survivors

_INIT_OPS = ("saved_model_main_op", "legacy_init_op", "table_initializer")
_VARIABLES = ("variables", "global_step", "eval_step", "moving_average_variables")
# These only serve to build gradients and to read training data, so an entry that an edit has broken can go.
_OPTIONAL = {"cond_context": "CondContextDef", "while_context": "WhileContextDef", "queue_runners": "QueueRunnerDef"}


class _GoneError(Exception):
    pass


def update(meta: Any, survivors: Survivors) -> Iterator[str]:
    """Gives what a user must know."""

    def follow(name: str) -> str:
        if (new := survivors.follow(name)) is None:
            raise _GoneError
        return new

    def kept(message: Any, rename: Callable[[str], str] = survivors.keep) -> Any:
        _rename(message, lambda name: rename(name) if survivors.is_known(name) else name)
        return message

    for message in (meta.saver_def, *(asset.tensor_info for asset in meta.asset_file_def)):
        kept(message)
    if INIT_SIGNATURE in meta.signature_def:
        for info in meta.signature_def[INIT_SIGNATURE].outputs.values():
            kept(info)
    # What must stay comes first, since it may bring back nodes that the rest names.
    for key in sorted(meta.collection_def, key=lambda key: (not _is_required(key), key)):
        collection = meta.collection_def[key]
        rename = survivors.keep if _is_required(key) else follow
        try:
            if collection.HasField("node_list"):
                _edit(collection.node_list.value, rename)
            elif key == ASSETS:
                for packed in collection.any_list.value:
                    kept((asset := schema.AssetFileDef.FromString(packed.value)).tensor_info)
                    packed.value = asset.SerializeToString()
            elif (kind := _kind(key)) and collection.HasField("bytes_list"):
                entries = collection.bytes_list.value
                count = len(entries)
                _edit(entries, lambda data: kept(kind.FromString(data), rename).SerializeToString(deterministic=True))  # noqa: B023
                if len(entries) < count:
                    yield f"left out {count - len(entries)} of {count} in the collection {key}, which named lost nodes"
        except DecodeError:
            raise InputError(f"the collection {key} is damaged") from None


def _is_required(key: str) -> bool:
    return key in (*_INIT_OPS, *_VARIABLES, ASSETS, "savers") or key.endswith("_variables")


def _kind(key: str) -> type[Message] | None:
    name = _OPTIONAL.get(key) or ("SaverDef" if key == "savers" else "VariableDef" if _is_required(key) else None)
    return schema.message(name) if name else None


def _edit(items: Any, change: Callable[[Any], Any]) -> None:
    def changed(item: Any) -> Iterable[Any]:
        try:
            return [change(item)]
        except _GoneError:
            return []

    items[:] = [new for item in items for new in changed(item)]


def _rename(message: Any, rename: Callable[[str], str]) -> None:
    """Every name in a message, however deep. A variable's full name and a context's name are not those of nodes."""
    for field, value in message.ListFields():
        if field.name in ("full_name", "context_name"):
            continue
        if isinstance(value, str):
            setattr(message, field.name, rename(value))
        elif isinstance(value, Message):
            _rename(value, rename)
        elif field.message_type and field.message_type.GetOptions().map_entry:
            renamed = {rename(key): rename(name) for key, name in value.items()}
            value.clear()
            value.update(renamed)
        elif field.message_type:
            for item in value:
                _rename(item, rename)
        elif field.type == field.TYPE_STRING:
            value[:] = map(rename, value[:])
