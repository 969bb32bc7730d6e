"""Gives two graphs the same data, although their inputs may differ."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from ..diagnostics import InputError
from ..graph import arrays, dtypes, ops, shapes, walk
from ..graph.arrays import Array
from ..graph.node import Node, Tensor
from ..graph.shapes import Shape
from ..graph.snapshot import Ref
from ..runtime.copy import is_stubbed
from ..runtime.data import DataSet
from ..runtime.process import RunError
from ..runtime.session import Session
from .bench import Bench
from .claims import Feed
from .feeds import InputMaker, Scale, fitted
from .hints import second_value
from .lineage import Lineage
from .sizes import Guess, Template, is_modest


@dataclass
class Sample:
    guess: Guess
    scale: Scale
    shapes: Mapping[Ref, Shape] = field(default_factory=dict)  # to use in place of the inputs' own
    values: dict[Tensor, Array] = field(default_factory=dict)  # of inputs of either graph
    drawn: dict[Tensor, Template] = field(default_factory=dict)  # the generated ones
    index: int = 0  # among the user's samples
    turn: int = 0  # among those of its scale


class Inputs:
    """A new input at a cut gets what the original computes there; a replaced one, its replacement's value."""

    def __init__(self, bench: Bench, lineage: Lineage, feeds: Mapping[Ref, Feed]) -> None:
        self._bench, self._lineage, self._feeds = bench, lineage, feeds
        self.given: dict[Tensor, str] = {}  # what the report must say
        self.files: Sequence[Path] = ()  # of the user's samples, once one has been fed
        self.are_narrowed = False  # whether the patched graph seems to take fewer indices
        self._new: Session | None = None
        self._running: set[Node] = set()  # the nodes of that session, with its inputs
        self._old_cuts: dict[Tensor, Tensor] = {}  # tensors of the original, with the inputs that replace them
        self._opened: set[Ref] = set()  # inputs with a default that are fed all the same
        self._pending: set[Tensor] = set()

    def new_session(self, tensors: Sequence[Tensor]) -> Session:
        after = self._lineage.after
        defaults = list(map(Tensor, after.main.with_op(["PlaceholderWithDefault"])))
        fixed = [tensor for tensor in defaults if all(each.node.op == "Const" for each in tensor.node.inputs)]
        self._opened = {tensor.ref for tensor in defaults if tensor.ref in self._feeds}
        self._opened |= {tensor.ref for tensor in fixed if self._bench.source(tensor).hint.exact}  # a sparse shape
        needed = walk.reach([tensor.node for tensor in tensors], walk.data_producers) if defaults else ()
        if not any(node.op in ops.PLACEHOLDERS for node in needed):  # then those that are no flags are the real inputs
            self._opened |= {t.ref for t in defaults if self._bench.source(t).declared and t.dtype is not dtypes.BOOL}
        self._new = self._bench.session(after, tensors, [tensor for tensor in defaults if tensor.ref in self._opened])
        self._running = {*self._new.nodes, *(tensor.node for tensor in self._new.inputs())}
        for new in self._new.inputs():
            if (old := self._lineage.predecessor(new)) and not self._is_input(old):
                self._old_cuts[old] = new
        return self._new

    def old_session(self, tensors: Sequence[Tensor], *, is_cut: bool = True) -> Session:
        before, after = self._lineage.before, self._lineage.after
        cuts = list(self._old_cuts) if is_cut else []
        for old in map(Tensor, before.main.with_op(["PlaceholderWithDefault"])):
            kept = after.tensor(old.ref)
            is_replaced = kept.node.op not in ops.INPUTS if kept else self._replacement(old) is not None
            if (is_replaced or old.ref in self._feeds or old.ref in self._opened) and old not in self._old_cuts:
                cuts.append(old)
        return self._bench.session(before, tensors, cuts)

    def for_session(self, session: Session, sample: Sample) -> dict[Tensor, Array]:
        values = {tensor: self._value(tensor, sample) for tensor in session.inputs()}
        if sample.scale is Scale.SWITCHED:
            for tensor in [each for each in (*values, *session.defaults) if each.ref in self.switches]:
                shape = self._bench.source(tensor).declared or ()
                values[tensor] = _cast(np.full(shape, self.switches[tensor.ref]), tensor)
        return values

    @cached_property
    def switches(self) -> dict[Ref, float]:
        """A second value for each flag or default that both graphs have, and that the user has not fed."""
        found = {}
        for old in map(Tensor, self._lineage.before.main.with_op(ops.INPUTS)):
            new = self._lineage.after.tensor(old.ref)
            is_free = new and new.node.op == old.node.op and old.ref not in self._feeds and old.ref not in self._opened
            if is_free and (value := second_value(old)) is not None:
                found[old.ref] = value
        return found

    def _value(self, tensor: Tensor, sample: Sample) -> Array:
        if tensor not in sample.values:
            value = None
            if tensor not in self._pending:  # two inputs might each be given the other's value
                self._pending.add(tensor)
                try:
                    model = tensor.node.graph.model
                    is_old = model is self._lineage.before and model is not self._lineage.after
                    value = self._for_old(tensor, sample) if is_old else self._for_new(tensor, sample)
                finally:
                    self._pending.remove(tensor)
            sample.values.setdefault(tensor, self._own(tensor, sample) if value is None else _cast(value, tensor))
        return sample.values[tensor]

    def _for_new(self, new: Tensor, sample: Sample) -> Array | None:
        if (kept := self._lineage.after.tensor(new.ref)) and kept != new and self._is_input(kept):
            return self._value(kept, sample)  # asked for by a snapshot in between
        old = self._lineage.predecessor(new)
        if old is None or self._is_input(old) or new.ref in self._feeds or new.ref in sample.shapes:
            return None
        with suppress(RunError):  # a cut may be there because the original cannot get that far
            value = self._compute(self.old_session([old], is_cut=False), old, sample)
            if shapes.implies(value.shape, self._bench.source(new).declared):
                self.given[new] = f"{new} is given the value that the original computes at {old}"
                return value
        self.given[new] = f"{new}, and {old} in the original, are given the same generated values"
        return None

    def _for_old(self, old: Tensor, sample: Sample) -> Array | None:
        new = self._old_cuts.get(old) or self._replacement(old)
        if new is None:
            return None
        if old not in self._old_cuts and (ignored := self._ignored(old, new)):
            return self._value(ignored, sample)
        if self._is_input(new) or (self._new and new in self._new.copy.feeds):
            if new.ref != old.ref and old not in self._old_cuts and self._lineage.before.tensor(new.ref):
                self.given[old] = f"in the original, {old} is given the value of {new}"
            return self._value(new, sample)
        self.given[old] = f"in the original, {old} is given the value of its replacement, which is itself not checked"
        return self._compute(self._bench.session(new.node.graph.model, [new]), new, sample)

    def _ignored(self, old: Tensor, replacement: Tensor) -> Tensor | None:
        """An input that callers will go on feeding, since it is still there and no new one has its job."""
        kept = self._lineage.after.tensor(old.ref)
        if not kept or kept.node.op not in ops.PLACEHOLDERS or kept.node.name != old.node.name or kept == replacement:
            return None
        inputs = (node for node in walk.reach([replacement.node], walk.data_producers) if node.op in ops.INPUTS)
        return kept if all(self._lineage.before.tensor((node.id, 0)) for node in inputs) else None

    def _replacement(self, old: Tensor) -> Tensor | None:
        """What stands for an input of the original. It may have been folded away since, so look back for it."""
        lineage = self._lineage
        namesake = lineage.after.main.names.get(old.node.name)
        other = lineage.before.tensor((namesake.id, 0)) if namesake and namesake.op in ops.PLACEHOLDERS else None
        if namesake and other and other != old and other.node.op in ops.PLACEHOLDERS and not lineage.has_keys:
            return Tensor(namesake)  # users feed by name
        if new := lineage.successor(old, self._running):
            return new
        trail = list(lineage.trail(old))
        for snapshot in reversed(lineage.history):
            for ref in reversed(trail):
                record = snapshot.changes.get(ref[0])
                if record and record.proto.op != old.node.op and not (ref == old.ref and record.proto.op in ops.INPUTS):
                    return self._bench.model(snapshot).tensor(ref)
        return None

    def _compute(self, session: Session, tensor: Tensor, sample: Sample) -> Array:
        return session.run(self.for_session(session, sample), [tensor])[0]

    def _own(self, tensor: Tensor, sample: Sample) -> Array:
        source = self._bench.source(tensor)
        old = self._lineage.predecessor(tensor) if tensor.node.graph.model is self._lineage.after else None
        feed = self._feeds.get(tensor.ref) or (self._feeds.get(old.ref) if old else None)
        if feed and tensor.ref not in sample.shapes:
            if isinstance(feed.value, DataSet):
                self._count(tensor, feed)
            value, note = fitted(feed, sample.index, source)
            self.given |= {tensor: note} if note else {}
            return value
        template = source.template
        if tensor.ref in sample.shapes:
            template = Template(sample.shapes[tensor.ref])
        elif old and self._is_input(old) and not shapes.is_known(template.declared):  # it must suit the original too
            was = self._bench.source(old)
            declared = shapes.merged(template.declared, was.declared)
            template = Template(declared, template.likely, template.is_sound or was.template.is_sound)
        shape = sample.guess.fill(template)
        sample.drawn[tensor] = template
        if not is_modest(template, shape, source.dtype is dtypes.STRING):
            raise RunError(f"{tensor} would be too large at {list(shape)}")
        if old is None or not self._is_input(old):
            return source.draw(shape, sample.scale, sample.turn)
        return self._for_both(self._bench.source(old), source, shape, sample)

    def _for_both(self, old: InputMaker, new: InputMaker, shape: tuple[int, ...], sample: Sample) -> Array:
        """The original knows best what an input means, since the patch may have removed the ops that show it."""
        scale, turn = sample.scale, sample.turn
        if old.dtype is not new.dtype:  # values that both types can hold
            drawn = (old if new.dtype.kind == "float" else new).draw(shape, scale, turn)
            return _cast(_cast(_cast(drawn, new.tensor), old.tensor), new.tensor)
        if old.hint.bounds and new.hint.bounds and new.hint.bounds[1] < old.hint.bounds[1]:
            self.are_narrowed = True
            return (old if scale is Scale.WIDE else new).draw(shape, scale)
        is_telling = old.hint.bounds or (old.hint.padding is not None and not new.hint.bounds)
        return (old if is_telling or old.hint.words or old.hint.marks is not None else new).draw(shape, scale, turn)

    def _count(self, tensor: Tensor, feed: Feed) -> None:
        self.files = self.files or feed.value.files
        if len(feed.value.files) != len(self.files):
            counts = f"{len(feed.value.files):,} samples, but another input has {len(self.files):,}"
            raise InputError(f"{tensor} has {counts}", span=feed.span)

    def _is_input(self, tensor: Tensor) -> bool:
        is_opened = tensor.ref in self._opened and tensor.node.op in ops.INPUTS
        return is_opened or tensor.node.op in ops.PLACEHOLDERS or is_stubbed(tensor.node, self._bench.tf)


def _cast(value: Array, tensor: Tensor) -> Array:
    dtype = tensor.dtype
    if dtype is None or value.dtype == arrays.numpy_type(dtype):
        return value
    if "string" in (dtype.kind, arrays.dtype_of(value).kind):
        raise RunError(f"{tensor} takes {dtype} values, but what stands for it has {arrays.dtype_of(value)}")
    with np.errstate(all="ignore"):
        return value.astype(arrays.numpy_type(dtype))
