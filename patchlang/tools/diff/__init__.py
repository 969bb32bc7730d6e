"""`diff`: a patch that turns one graph into another.

Statements do more than they say: they infer types, and let go of what is left unread. So the patch is applied as it
is being written. What then still differs is said again, more literally, until nothing does.
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from google.protobuf import text_format
from google.protobuf.message import Message

from ...diagnostics import InputError, PatchlangError, Source
from ...engine.job import Job
from ...engine.run import run_patch
from ...formats.arrays import archive
from ...formats.scratch import scratch
from ...graph import ops
from ...graph.model import Model
from ...graph.node import Node
from ...graph.schema import GraphDef, NodeDef, copied
from ...graph.snapshot import Snapshot
from ...runtime.client import TensorFlow
from ...syntax.parser import parse_patch
from ...wording import listing
from ..spelling import all_names, for_all, literal, named, selector
from .edits import Edit, Edits, Owner, Weights
from .guard import guard
from .likeness import Likeness
from .renames import renames

_MOST_MISFITS = 10  # statements that may fail, before all are given up for literal text
_MOST_ROUNDS = 24


@dataclass
class Difference:
    statements: list[str]
    weights: bytes | None  # the .npz file that they load
    guard: Sequence[str] = ()  # what a stored patch says first
    remarks: Sequence[str] = ()  # on signatures


@dataclass
class _Plan:
    """What the statements alone have turned out not to do."""

    literal: set[Owner] = field(default_factory=set)  # to be put in as text
    is_all_literal: bool = False
    kept: dict[str, None] = field(default_factory=dict)
    removed: dict[str, None] = field(default_factory=dict)
    removed_functions: dict[str, None] = field(default_factory=dict)


def diff(old: Snapshot, new: Snapshot, tf: TensorFlow, npz: str, progress: Callable[[str], None]) -> Difference:
    """`npz` is the name of the file for large weights."""
    with scratch(Path(tempfile.gettempdir())) as folder:
        return _Differ(old, new, tf, Path(folder, npz)).run(progress)


class _Differ:
    def __init__(self, old: Snapshot, new: Snapshot, tf: TensorFlow, npz: Path) -> None:
        self._old, self._tf, self._npz, self._like = old, tf, npz, Likeness()
        self._new, self._plan, self._saved = self._model(new), _Plan(), set[str]()
        self._first = self._model(old)
        try:
            self._renames = renames(self._model(old), self._new, self._like)
            self._base = self._applied(self._renames) if self._renames else self._first
        except PatchlangError:
            self._renames, self._base = [], self._first

    def run(self, progress: Callable[[str], None]) -> Difference:
        plan, misfits, trouble = self._plan, 0, ""
        for attempt in range(_MOST_ROUNDS):
            progress(f"trying the patch ({attempt + 1})")
            weights = Weights(self._npz.name)
            edits = [] if plan.is_all_literal else Edits(self._base, self._new, self._like, weights, plan.literal).all()
            edits = [*(Edit((), text) for text in (*self._renames, *self._keeping())), *edits]
            statements = [edit.text for edit in edits] + list(self._ending(weights))
            if not self._saved.issuperset(weights.arrays):
                self._npz.write_bytes(archive(weights.arrays))
                self._saved = set(weights.arrays)
            try:
                result = self._applied(statements) if statements else self._base
            except PatchlangError as error:
                by_line = [edit.owners for edit in edits for _ in edit.text.split("\n")]
                owners = by_line[error.span.line - 1] if error.span and error.span.line <= len(by_line) else ()
                trouble = error.message
                misfits += 1
                if plan.is_all_literal:
                    break
                plan.literal.update(owners)
                if not owners or misfits > _MOST_MISFITS:
                    plan = self._plan = _Plan(is_all_literal=True)
                continue
            if not (left := self._learn(result)):
                is_exact = self._saved == set(weights.arrays)
                packed = (self._npz.read_bytes() if is_exact else archive(weights.arrays)) if weights.arrays else None
                return Difference(statements, packed, guard(self._first, self._new, self._like) if statements else ())
            trouble = f"{listing(left)} would still differ"
        lacking = list(self._new.main.missing)
        cause = f"the new graph reads {listing(lacking)}, which it does not define" if lacking else trouble
        raise InputError(f"no patch can say this difference: {cause}")

    def _model(self, snapshot: Snapshot) -> Model:
        return Model(snapshot, lambda: self._tf.ops)

    def _applied(self, statements: list[str]) -> Model:
        job = Job("the old graph", self._old, self._tf)
        run_patch(job, parse_patch(Source("the patch", "\n".join(statements), self._npz.parent)), {}, lambda _: None)
        return self._model(job.finish())

    def _learn(self, result: Model) -> list[str]:
        """Amends the plan. Gives the names of what differs."""
        have, want = result.main.names, self._new.main.names
        missing = {node for name, node in want.items() if name not in have}
        wrong = [name for name, node in want.items() if name in have and not self._like.same(have[name], node)]
        extra = [node for name, node in have.items() if name not in want]
        functions = [name for name in self._new.library if not self._like.same_function(result, self._new, name)]
        unwanted = [name for name in result.library if name not in self._new.library]

        # Things are removed last, since what is still wrong may be all that holds them.
        self._restore(missing, wrong)
        self._plan.literal.update(Owner(function=name) for name in functions)
        if not wrong and not missing:
            self._remove(extra)
            if not extra and not functions:
                self._plan.removed_functions |= dict.fromkeys(unwanted)
        left = [*wrong, *sorted(node.name for node in (*missing, *extra)), *functions, *unwanted]
        return left if result.header.versions == self._new.header.versions else [*left, "versions"]

    def _restore(self, missing: set[Node], wrong: list[str]) -> None:
        """A node that the old graph had, and that went as an orphan, gets a `keep`. The rest is put in as text."""
        plan, olds = self._plan, self._base.main.names
        orphans = {
            n for n in missing if n.name in olds and n.name not in plan.kept and self._like.same(olds[n.name], n)
        }
        added = [node.name for node in missing - orphans]
        ends = [
            n for n in self._new.main.names.values() if n in orphans and not n.uses and missing.isdisjoint(n.followers)
        ]
        plan.kept |= dict.fromkeys(node.name for node in ends)
        plan.literal.update(Owner(node=name) for name in added)
        if not ends:  # else what is wrong only for the lack of a node may come right with it
            stubborn = wrong if wrong or added else [node.name for node in orphans]
            plan.literal.update(Owner(node=name) for name in stubborn)

    def _remove(self, extra: list[Node]) -> None:
        """At first only the ends, which take the rest with them."""
        is_simple = not self._plan.removed and not any(node.op in ops.INPUTS or node.op in ops.MERGES for node in extra)
        ends = [node for node in extra if not is_simple or all(use.is_output for use in node.uses)]
        self._plan.removed |= dict.fromkeys(node.name for node in ends)

    def _keeping(self) -> Iterator[str]:
        if self._plan.kept:
            yield f"keep {selector(list(self._plan.kept), all_names(self._base))}"

    def _ending(self, weights: Weights) -> Iterator[str]:
        plan, new, graph, settings = self._plan, self._new, GraphDef(), []
        for node in new.main.nodes():
            if Owner(node=node.name) in plan.literal and node.record:
                graph.node.append(node.record.whole() if not (loaded := weights.loading(node)) else _hollow(node))
                settings += [f"set value = {loaded} on {named(node)}"] if loaded else []
        graph.library.function.extend(f for name, f in new.library.items() if Owner(function=name) in plan.literal)
        if not graph.library.function:
            graph.ClearField("library")
        if new.header.versions != self._base.header.versions:
            graph.versions.CopyFrom(new.header.versions)
        if graph.ListFields():
            yield f'put pbtxt """\n{_compact(graph)}"""'
        yield from settings
        if plan.removed:
            yield f"remove {selector(list(plan.removed), all_names(self._base, new))}"
        yield from for_all("remove function", list(map(literal, plan.removed_functions)))


def _hollow(constant: Node) -> NodeDef:
    proto = copied(constant.proto)
    tensor = proto.attr["value"].tensor
    tensor.CopyFrom(type(tensor)(dtype=tensor.dtype, tensor_shape=tensor.tensor_shape))
    return proto


def _compact(graph: GraphDef) -> str:
    """A node to a line."""

    def line(message: Message) -> str:
        return text_format.MessageToString(message, as_one_line=True, as_utf8=False)

    lines = [f"node {{ {line(node)} }}" for node in graph.node]
    if graph.library.function:
        lines.append("library {")
        for function in graph.library.function:
            rest = copied(function)
            del rest.node_def[:]
            lines += [
                "  function {",
                f"    {line(rest)}",
                *(f"    node_def {{ {line(n)} }}" for n in function.node_def),
                "  }",
            ]
        lines.append("}")
    if graph.HasField("versions"):
        lines.append(f"versions {{ {line(graph.versions)} }}")
    return "".join(text + "\n" for text in lines)
