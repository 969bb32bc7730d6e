"""`diff` for any two models. Those with variables are frozen, one signature at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ...diagnostics import PatchlangError
from ...formats.bundle import DEFAULT_SIGNATURE
from ...formats.files import GraphFile
from ...formats.models import with_signature
from ...freezing import frozen
from ...runtime.client import TensorFlow
from ...wording import listing
from . import Difference, diff


def diff_models(
    old: GraphFile, new: GraphFile, tf: TensorFlow, npz: str, progress: Callable[[str], None]
) -> Difference:
    def compared(key: str | None) -> Difference:
        first, second = (frozen(with_signature(file, key), tf, progress).snapshot for file in (old, new))
        return diff(first, second, tf, npz, progress)

    olds, news = ((file.bundle.signatures if file.bundle else {}).keys() for file in (old, new))
    if not olds & news or len(olds | news) == 1:
        return compared(None)
    remarks = [
        f"Only {file.name} has the signature {key}."
        for file, keys in ((old, olds - news), (new, news - olds))
        for key in sorted(keys)
    ]
    found = Difference([], None)
    waiting = [key for key in olds if key in news]
    while waiting and not found.statements:
        key = waiting.pop(0)
        try:
            found = compared(key)
        except PatchlangError as error:
            error.notes.append(f"this is in the signature {key}; --signature picks another")
            raise
    if found.statements and (waiting or key != DEFAULT_SIGNATURE):
        remarks.append(f"This is for --signature {key}." + (f" Not compared: {listing(waiting)}." if waiting else ""))
    return replace(found, remarks=remarks)
