"""Which tensor of one snapshot is which tensor of a later one."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from ..graph.model import Model
from ..graph.node import Node, Tensor
from ..graph.snapshot import Ref, Snapshot


class Pair(NamedTuple):
    old: Tensor
    new: Tensor


class Lineage:
    def __init__(self, before: Model, after: Model, history: list[Snapshot], has_keys: bool = False) -> None:
        """If the model `has_keys`, callers go by a signature's, which follow their tensors, and not by names."""
        self.before, self.after, self.history, self.has_keys = before, after, history, has_keys
        self._forward = {old: new for snapshot in history for old, new in snapshot.moved.items()}
        self._backward = {new: old for old, new in reversed(self._forward.items())}

    @cached_property
    def edited_functions(self) -> set[str]:
        return self.after.functions_unlike(self.before)

    def trail(self, old: Tensor) -> Iterator[Ref]:
        """The tensor, and each that took its place in turn."""
        return _chain(old.ref, self._forward)

    def successor(self, old: Tensor, among: Container[Node] | None = None) -> Tensor | None:
        found = filter(None, map(self.after.tensor, self.trail(old)))
        return next((new for new in found if among is None or new.node in among), None)

    def predecessor(self, new: Tensor) -> Tensor | None:
        found = filter(None, map(self.before.tensor, _chain(new.ref, self._backward)))
        return next((old for old in found if old.port < len(old.node.outputs)), None)

    def counterpart(self, new: Tensor) -> Tensor | None:
        """What a user would compare a tensor with: the output that it stands for, or else its predecessor."""
        main = self.before.main
        namesake = Tensor(main.names[new.node.name], new.port) if new.node.name in main.names else None
        slots = {use.reader.id for use in new.uses if use.is_output}
        if namesake and not self.has_keys and any(use.is_output for use in namesake.uses):
            return namesake
        succeeded = (result.inputs[0] for result in main.results if result.id in slots) if slots else iter(())
        return next(succeeded, None) or next(filter(None, map(self.predecessor, new.identity_chain())), namesake)


def _chain(ref: Ref, links: Mapping[Ref, Ref]) -> Iterator[Ref]:
    seen = set()
    while ref not in seen:
        seen.add(ref)
        yield ref
        ref = links.get(ref, ref)
