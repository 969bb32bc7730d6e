"""The statements that a person would write to get from one graph's nodes to those of the same names in another."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from ...diagnostics import MisfitError
from ...graph import arrays, attrs, ops, walk
from ...graph.arrays import Array
from ...graph.graph import Graph
from ...graph.model import Model
from ...graph.node import Node, Tensor, Use, is_list
from ..spelling import all_names, as_pbtxt, attr_literal, literal, named, selector
from .likeness import Likeness, large_value, same_frame, wiring

_MOST_IN_A_FUNCTION = 200


class Owner(NamedTuple):
    """What is put in as text if a statement about it fails: a node of the main graph, or a whole function."""

    function: str = ""
    node: str = ""


class Edit(NamedTuple):
    owners: Sequence[Owner]
    text: str


class Weights:
    def __init__(self, file: str) -> None:
        self._file = file
        self.arrays: dict[str, Array] = {}

    def loading(self, node: Node) -> str | None:
        """The expression for a large constant's value."""
        if (value := large_value(node)) is None:
            return None
        self.arrays[str(node)] = value
        return f"load({literal(self._file)}, {literal(str(node))})"


class Edits:
    def __init__(self, old: Model, new: Model, like: Likeness, weights: Weights, spared: Container[Owner]) -> None:
        """`spared` get no statements."""
        self._old, self._new, self._like, self._weights, self._spared = old, new, like, weights, spared
        self._names = all_names(old, new)
        self._done: set[tuple[str, int]] = set()  # inputs that a statement has already changed

    def all(self) -> list[Edit]:
        old, new = self._old, self._new
        edits = list(self._graph(old.main, new.main))
        for name in [name for name in new.library if name in old.library and Owner(function=name) not in self._spared]:
            if not self._like.same_function(old, new, name) and same_frame(old, new, name):
                inner = list(self._graph(old.function(name), new.function(name)))
                edits += inner if len(inner) <= _MOST_IN_A_FUNCTION else []
        return edits

    def _graph(self, old: Graph, new: Graph) -> Iterator[Edit]:
        self._done.clear()
        order = [
            node for node in walk.postorder(new.nodes(), walk.earlier) if node.op not in (ops.ARGUMENT, ops.MISSING)
        ]
        late: set[Node] = set()  # new nodes that come as text at the end, and what cannot be said without them
        for node in order:
            if _owner(node) in self._spared or any(p in late and p.name not in old.names for p in node.producers()):
                late.add(node)
        order = [node for node in order if node not in late]
        for node in old.nodes():
            if node.name not in new.names and node.inputs and len({t.port for t in node.outputs if t.uses}) == 1:
                moved = self._moves(Tensor(node), new)
                if list(moved) == [node.inputs[0].name] and self._finish(moved):
                    yield Edit([_owner(use.reader) for uses in moved.values() for use in uses], f"bypass {named(node)}")
        shared: defaultdict[str, list[Node]] = defaultdict(list)  # settings that several nodes may get alike
        for node in order:
            former = old.names.get(node.name)
            if former is None and not self._is_inlined(node, old):
                yield Edit([_owner(node)], f"add node {named(node)} = {self._built(node, old)}{self._place(node, old)}")
            elif former and len(former.inputs) != len(node.inputs):
                yield Edit([_owner(node)], f"replace {named(node)} with {self._built(node, old)}")
                former = None
            elif former:
                yield from self._rewired(former, node)
            if former is None or not self._like.same(former, node):
                for text in self._settings(former, node):
                    shared[text].append(node)
        for text, nodes in shared.items():
            chosen = selector([str(node) for node in nodes], self._names if len(nodes) > 1 else ())
            yield Edit(list(map(_owner, nodes)), f"{text} on {chosen}")
        if not old.name:
            return
        for former, result in zip(old.results, new.results, strict=False):
            if former.inputs[0].name != result.inputs[0].name and (result.name, -1) not in self._done:
                yield Edit([_owner(result)], f"rewire input {named(former.inputs[0])} to {named(result.inputs[0])}")

    def _moves(self, tensor: Tensor, new: Graph) -> dict[str, list[Use]]:
        """What the readers of an old tensor read in its place."""
        found, results = defaultdict(list), {result.name: result for result in new.results}
        for use in [use for use in tensor.uses if not use.is_output]:
            reader = results.get(use.reader.name) if use.reader.op == ops.RESULT else new.names.get(use.reader.name)
            if reader and len(reader.inputs) == len(use.reader.inputs):
                found[reader.inputs[use.position].name].append(use)
        return found

    def _finish(self, moved: dict[str, list[Use]]) -> bool:
        """False if the statement would touch what it must not."""
        uses = [use for each in moved.values() for use in each]
        keys = {(reader.name, -1 if reader.op == ops.RESULT else position) for reader, position in uses}
        if keys & self._done or any(_owner(use.reader) in self._spared for use in uses):
            return False
        self._done |= keys
        return True

    def _place(self, node: Node, old: Graph) -> str:
        """` after T`, if the node has taken over all the readers of a tensor that it still needs."""
        for reader, position in Tensor(node).uses[:1]:
            twins = [r for r in old.results if r.name == reader.name] if reader.op == ops.RESULT else []
            former = twins[0] if twins else old.names.get(reader.name)
            if former and len(former.inputs) == len(reader.inputs):
                tensor = former.inputs[position]
                moved = self._moves(tensor, node.graph)
                if list(moved) == [node.name] and tensor.node.name in node.graph.names and self._finish(moved):
                    return f" after {named(tensor)}"
        return ""

    def _rewired(self, former: Node, node: Node) -> Iterator[Edit]:
        for position, (was, now) in enumerate(zip(former.inputs, node.inputs, strict=True)):
            if was.name != now.name and (node.name, position) not in self._done:
                moved = self._moves(was, node.graph) if len(was.node.uses) < 1000 else {}
                if list(moved) == [now.name] and len(moved[now.name]) > 1 and self._finish(moved):
                    yield Edit(
                        [_owner(use.reader) for use in moved[now.name]], f"rewire input {named(was)} to {named(now)}"
                    )
                else:
                    yield Edit([_owner(node)], f"rewire input {position} of {named(node)} to {named(now)}")

    def _is_inlined(self, node: Node, old: Graph) -> bool:
        """Whether a new constant is just what a literal in its only reader's expression makes."""
        if node.op != "Const" or len(node.uses) != 1 or node.controls or node.followers or node.name in old.names:
            return False
        ((reader, position),) = node.uses
        is_named_so = node.name == f"{reader.name}/{reader.input_name(position)}"
        is_plain = set(node.proto.attr) == {"dtype", "value"} and not node.proto.device
        is_built = reader.name not in old.names or len(old.names[reader.name].inputs) != len(reader.inputs)
        return is_named_so and is_plain and is_built and _owner(reader) not in self._spared

    def _built(self, node: Node, old: Graph) -> str:
        def operand(tensor: Tensor) -> str:
            if not self._is_inlined(tensor.node, old):
                return named(tensor)
            is_usual = str(tensor.dtype) in ("float32", "int32") and large_value(tensor.node) is None
            return (_listed(tensor.node) if is_usual else None) or self._built(tensor.node, old)

        operands = list(map(operand, node.inputs))
        groups = [(is_list(arg), ", ".join(operands[group.start : group.stop])) for arg, group in node.input_groups()]
        inputs = [f"[{text}]" if many else text for many, text in groups] if node.definition else operands
        inferred = attrs.inferred_attrs(node.definition) if node.definition else set()
        settings = [f"{key}={self._value(node, key)}" for key in sorted(node.proto.attr) if key not in inferred]
        return f"{node.op}({', '.join([*inputs, *settings])})"

    def _value(self, node: Node, key: str) -> str:
        attr = node.proto.attr[key]
        if node.op == "Const" and key == "value":
            return (
                self._weights.loading(node)
                or _listed(node)
                or as_pbtxt(node.record.whole().attr[key] if node.record else attr)
            )
        return attr_literal(attr, key in node.graph.model.attr_specs(node.op) or key == "_output_shapes")

    def _settings(self, former: Node | None, node: Node) -> Iterator[str]:
        """A new node has its attrs already."""
        changed, dropped = {}, []
        if former and self._like.digest(former) != self._like.digest(node):
            changed = {"op": node.op} if former.op != node.op else {}
            for key in sorted(node.proto.attr):
                if key == "value" and node.op == "Const":
                    is_same = attrs.same_settings(former, node)
                else:
                    is_same = former.proto.attr.get(key) == node.proto.attr[key]
                if not is_same:
                    changed[key] = self._value(node, key)
            specs = node.graph.model.attr_specs(node.op)
            dropped = [key for key in sorted(former.proto.attr) if key not in node.proto.attr]
            dropped = [key for key in dropped if former.op == node.op or key in specs or key.startswith("_")]
        for key, old, new, text in (
            ("device", former.proto.device if former else "", node.proto.device, literal(node.proto.device)),
            (
                "control",
                wiring(former)[1] if former else set(),
                wiring(node)[1],
                f"[{', '.join(map(named, node.controls))}]",
            ),
        ):
            if old != new and new:
                changed[key] = str(text)
            elif old != new:
                dropped.append(key)
        if changed:
            yield "set " + ", ".join(f"{key} = {text}" for key, text in changed.items())
        if dropped:
            yield "unset " + ", ".join(dropped)


def _owner(node: Node) -> Owner:
    return Owner(function=node.graph.name) if node.graph.name else Owner(node=node.name)


def _listed(constant: Node) -> str | None:
    """A small constant's value, if a literal makes the same bytes of it."""
    dtype = Tensor(constant).dtype
    with suppress(MisfitError):
        if dtype and "value" in constant.proto.attr and constant.weights is None and not attrs.is_abridged(constant):
            value = attrs.value_of(constant, "value")
            if value.size and arrays.to_proto(value, dtype) == constant.proto.attr["value"].tensor:
                return literal(value)
    return None
