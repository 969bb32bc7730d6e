"""What a patch asks the check to show."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..diagnostics import Span
from ..graph.arrays import Array
from ..graph.snapshot import Ref, Snapshot
from ..runtime.data import DataSet


@dataclass(frozen=True, eq=False)
class Feed:
    """A value for an input, as the user gave it."""

    value: Any
    span: Span | None = None  # None if it is not from a patch


@dataclass(frozen=True, eq=False)
class Claim:
    span: Span
    reason: str | None  # the patch's own words for a failure
    tolerance: float | None
    graph: Snapshot  # as it stood at that line
    feeds: Mapping[Ref, Feed]  # those given before that line


@dataclass(frozen=True, eq=False)
class Unchanged(Claim):
    before: Snapshot
    tensors: tuple[Ref, ...]  # none means the outputs
    if_comparable: bool


@dataclass(frozen=True, eq=False)
class Equals(Claim):
    tensor: Ref
    expected: Array | DataSet | Ref
