"""Matches a pattern against one node. Each method yields every way in which its part can match."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..edit.literals import show
from ..graph import attrs, dtypes
from ..graph.graph import split_port
from ..graph.node import Node, Tensor, is_list
from ..syntax import tree
from ..wording import a, counted, shortened
from . import expressions, names, operators, patterns
from .coercions import plain, whole
from .scope import Scope

_ORDINALS = ("first", "second", "third", "fourth", "fifth")

# Where a part of a pattern is tried: a node's input by position, its attr by name, or None for the root.
_Slot: TypeAlias = tuple[Node, int | str] | None


class Reading(NamedTuple):
    """One way in which a pattern fits."""

    bindings: dict[str, Any]
    parts: tuple[tuple[Node, tree.OpPattern], ...] = ()  # the nodes that op patterns matched
    stars: tuple[str, ...] = ()  # what the `*`s of the node's own glob matched
    port: int | None = None  # the output that the pattern picks
    score: int = 0  # how much has matched


class Miss(NamedTuple):
    score: int
    part: tree.Syntax
    slot: _Slot
    complaint: str

    def describe(self, root: Node) -> str:
        if self.slot is None:
            return self.complaint
        node, key = self.slot
        place = key if isinstance(key, str) else f"{_ORDINALS[key]} input" if key < len(_ORDINALS) else f"input {key}"
        return f"its {place} {self.complaint}" if node is root else f"the {place} of {node} {self.complaint}"


class Matcher:
    def __init__(self, pattern: tree.Pattern, scope: Scope) -> None:
        self._pattern, self._scope = pattern, scope
        self.op_sets = {p: patterns.ops_of(p, scope) for p in patterns.parts(pattern) if isinstance(p, tree.OpPattern)}
        self.misses: list[Miss] | None = None  # a list, while they are wanted
        self._layouts: dict[Hashable, tuple[list[Any], list[Any]]] = {}  # `_arguments`, where the op decides them

    def readings(self, node: Node) -> Iterator[Reading]:
        return self._exactly(self._pattern, Tensor(node), None, Reading({}))

    def _input(self, pattern: tree.Pattern, tensor: Tensor, slot: _Slot, so_far: Reading) -> Iterator[Reading]:
        if isinstance(pattern, tree.OneOf):
            for choice in pattern.choices:
                yield from self._input(choice, tensor, slot, so_far)
        elif isinstance(pattern, tree.Binding) and not self._holds_value(pattern, so_far):
            yield from self._exactly(pattern, tensor, slot, so_far)
        elif isinstance(pattern, tree.Anything):
            yield so_far
        else:
            for behind in tensor.identity_chain():
                yield from self._exactly(pattern, behind, slot, so_far)

    def _exactly(self, pattern: tree.Pattern, tensor: Tensor, slot: _Slot, so_far: Reading) -> Iterator[Reading]:
        match pattern:
            case tree.OpPattern():
                yield from self._op(pattern, tensor.node, slot, so_far)
            case tree.Binding():
                yield from self._variable(pattern, tensor, slot, so_far)
            case tree.NamePattern():
                yield from self._named(pattern, names.spelled(pattern.name, self._scope), tensor, slot, so_far)
            case tree.ValuePattern() | tree.ListPattern():
                yield from self._constant(pattern, tensor, slot, so_far)
            case tree.PortPattern():
                yield from self._port(pattern, tensor, slot, so_far)
            case tree.Guarded():
                yield from self._guarded(pattern, tensor, slot, so_far)
            case tree.AllOf():
                yield from self._sides(pattern.sides, tensor, slot, so_far)
            case tree.OneOf():
                for choice in pattern.choices:
                    yield from self._exactly(choice, tensor, slot, so_far)
            case _:
                yield so_far

    def _guarded(self, pattern: tree.Guarded, tensor: Tensor, slot: _Slot, so_far: Reading) -> Iterator[Reading]:
        for reading in self._exactly(pattern.of, tensor, slot, so_far):
            scope = self._scope.at(tensor.node.graph, tensor, reading.bindings)
            if pattern.condition is None or expressions.holds(pattern.condition, scope):
                yield reading
            elif self.misses is not None:
                self._miss(reading, pattern, None, f"at {tensor}, {expressions.why_not(pattern.condition, scope)}")

    def _sides(self, sides: Sequence[tree.Pattern], tensor: Tensor, slot: _Slot, so_far: Reading) -> Iterator[Reading]:
        # A side may pick an output, so variables come last and bind that.
        first, *rest = sorted(sides, key=lambda side: isinstance(side, tree.Binding))
        for reading in self._exactly(first, tensor, slot, so_far):
            picked = tensor if slot else Tensor(tensor.node, reading.port or 0)
            yield from self._sides(rest, picked, slot, reading) if rest else [reading]

    def _port(self, pattern: tree.PortPattern, tensor: Tensor, slot: _Slot, so_far: Reading) -> Iterator[Reading]:
        port = whole(expressions.evaluate(pattern.port, self._scope.binding(so_far.bindings)), "an output's number")
        node, types = tensor.node, tensor.node.output_types()
        if slot and tensor.port != port:
            self._miss(so_far, pattern, slot, f"is {tensor}, not an output :{port}")
        elif types is not None and port >= len(types):
            self._miss(so_far, pattern, slot, f"it has no output :{port}")
        else:
            yield from self._exactly(pattern.of, Tensor(node), slot, so_far if slot else so_far._replace(port=port))

    def _named(self, part: tree.Pattern, text: str, tensor: Tensor, slot: _Slot, so_far: Reading) -> Iterator[Reading]:
        name, port = split_port(text)
        stars = names.stars_of(name, tensor.node)
        if stars is None or (slot and tensor.port != port and "*" not in name):
            self._miss(so_far, part, slot, f"is {tensor}, not {text}" if slot else f"its name is not {text}")
        elif slot:
            yield so_far
        else:
            yield so_far._replace(stars=so_far.stars or stars, port=port or so_far.port, score=so_far.score + 1)

    def _variable(self, pattern: tree.Binding, tensor: Tensor, slot: _Slot, so_far: Reading) -> Iterator[Reading]:
        if not self._is_bound(pattern, so_far):
            yield self._bind(pattern, tensor, so_far)
            return
        held = self._held(pattern, so_far)
        if self._holds_value(pattern, so_far) and slot:
            yield from self._constant(pattern, tensor, slot, so_far)
            return
        for value in held if isinstance(held, list) else [held]:
            if isinstance(value, str):
                yield from self._named(pattern, value, tensor, slot, so_far)
            elif slot is None and isinstance(value, Tensor) and value.node is tensor.node:
                yield so_far._replace(port=value.port or so_far.port)
            elif value == tensor:
                yield so_far._replace(score=so_far.score + 1)
            else:
                self._miss(so_far, pattern, slot, f"is {tensor}, while ${pattern.name} is {show(value)}")

    def _op(self, pattern: tree.OpPattern, node: Node, slot: _Slot, so_far: Reading) -> Iterator[Reading]:
        if node.op not in self.op_sets[pattern]:
            if self.misses is not None and not (slot and node.is_plain_identity):
                # Of two inputs that are both the wrong op, blame the one that reads the right things.
                held = [so_far.bindings.get(p.name) for p in pattern.positional if isinstance(p, tree.Binding)]
                kin = sum(isinstance(value, Tensor) and value in node.inputs for value in held)
                wanted = a(" or ".join(name.text for name in pattern.ops))
                complaint = f"is {a(node.op)}, not {wanted}" if slot else f"not {wanted}"
                self._miss(so_far._replace(score=so_far.score + kin), pattern, slot, complaint)
            return
        so_far = so_far._replace(parts=(*so_far.parts, (node, pattern)), score=so_far.score + 1)
        if not pattern.positional and not pattern.keywords:
            yield so_far
            return
        key = pattern, node.op, len(node.inputs)
        inputs, settings = self._layouts.get(key) or self._arguments(pattern, node)
        if key not in self._layouts and not any(is_list(arg) for arg, _ in node.input_groups()):
            self._layouts[key] = inputs, settings
        yield from self._all(node, [*inputs, *settings], so_far)
        if node.is_commutative and len(node.inputs) == 2 and node.inputs[0] != node.inputs[1] and inputs:
            swapped = [(part, 1 - at if isinstance(at, int) else at) for part, at in inputs]
            yield from self._all(node, [*swapped, *settings], so_far)

    @staticmethod
    def _arguments(pattern: tree.OpPattern, node: Node) -> tuple[list[Any], list[Any]]:
        """The parts for inputs, each with its position or range, and those for attrs, each with its key."""
        groups = {arg.name: group if is_list(arg) else group.start for arg, group in node.input_groups()}
        places = [
            *groups.values(),
            *range(len(node.inputs) if groups else 0, len(node.inputs) + len(pattern.positional)),
        ]
        inputs = list(zip(pattern.positional, places, strict=False))
        inputs += [(part, groups[key]) for key, part in pattern.keywords.items() if key in groups]
        return inputs, [(part, key) for key, part in pattern.keywords.items() if key not in groups]

    def _all(self, node: Node, arguments: Sequence[Any], so_far: Reading) -> Iterator[Reading]:
        """A loop and not a recursion, as a list may have hundreds of items."""
        stack = [iter([so_far])]
        while stack:
            reading = next(stack[-1], None)
            if reading is None:
                stack.pop()
            elif len(stack) > len(arguments):
                yield reading
            else:
                part, key = arguments[len(stack) - 1]
                stack.append(self._argument(node, part, key, reading))

    def _argument(self, node: Node, part: tree.Pattern, key: Any, so_far: Reading) -> Iterator[Reading]:
        if isinstance(part, tree.Anything):
            yield so_far
        elif isinstance(key, range):
            yield from self._list(node, part, key, so_far)
        elif isinstance(key, str):
            value = node.proto.device if key == "device" else attrs.value_of(node, key)
            if value is None:
                self._miss(so_far, part, (node, key), "is not set")
            else:
                yield from self._value(part, value, (node, key), so_far)
        elif key < len(node.inputs):
            yield from self._input(part, node.inputs[key], (node, key), so_far)
        else:
            self._miss(so_far, part, (node, key), "is missing")

    def _list(self, node: Node, part: tree.Pattern, group: range, so_far: Reading) -> Iterator[Reading]:
        slot = (node, node.input_name(group.start) or "list")
        if isinstance(part, tree.ListPattern) and len(part.items) == len(group):
            yield from self._all(node, list(zip(part.items, group, strict=True)), so_far)
        elif isinstance(part, tree.ListPattern):
            self._miss(so_far, part, slot, f"has {counted(len(group), 'item')}, not {len(part.items)}")
        elif isinstance(part, tree.AllOf):
            yield from self._all(node, [(side, group) for side in part.sides], so_far)
        elif isinstance(part, tree.OneOf):
            for choice in part.choices:
                yield from self._argument(node, choice, group, so_far)
        elif isinstance(part, tree.Binding):
            yield from self._value(part, node.inputs[group.start : group.stop], slot, so_far)
        else:
            self._miss(so_far, part, slot, "is a list")

    def _constant(self, pattern: tree.Pattern, tensor: Tensor, slot: _Slot, so_far: Reading) -> Iterator[Reading]:
        if tensor.node.op == "Const":
            yield from self._value(pattern, attrs.value_of(tensor.node, "value"), slot, so_far)
        elif not tensor.node.is_plain_identity:
            self._miss(so_far, pattern, slot, f"is {a(tensor.node.op)}, not a constant")

    def _value(self, pattern: tree.Pattern, value: Any, slot: _Slot, so_far: Reading) -> Iterator[Reading]:
        misses = len(self.misses or ())
        found = False
        for reading in self._fits(pattern, value, so_far):
            found = True
            yield reading._replace(score=reading.score + 1)
        if not found and self.misses is not None and misses == len(self.misses):
            complaint = f"is {show(value)}, not {shortened(pattern.span.text)}"
            self._miss(so_far._replace(score=so_far.score + 1), pattern, slot, complaint if slot else f"it {complaint}")

    def _fits(self, pattern: tree.Pattern, value: Any, so_far: Reading) -> list[Reading]:
        match pattern:
            case tree.Anything():
                return [so_far]
            case tree.Binding() if not self._is_bound(pattern, so_far):
                return [self._bind(pattern, plain(value), so_far)]
            case tree.Binding():
                return [so_far] if _same(self._held(pattern, so_far), value) else []
            case tree.ValuePattern():
                return [so_far] if _same(pattern.value, value) else []
            case tree.NamePattern(name=name) if name.text in dtypes.BY_NAME:
                return [so_far] if value is dtypes.BY_NAME[name.text] else []
            case tree.NamePattern(name=name):
                raise expressions.not_a_value(name)
            case tree.OneOf():
                return [reading for choice in pattern.choices for reading in self._fits(choice, value, so_far)]
            case tree.AllOf():
                pairs = [(side, value) for side in pattern.sides]
            case tree.ListPattern() if isinstance(value, list) or np.ndim(value):
                if len(value) != len(pattern.items):
                    return []
                pairs = list(zip(pattern.items, value, strict=True))
            case _:
                return []
        readings = [so_far]
        for part, item in pairs:
            readings = [further for reading in readings for further in self._fits(part, item, reading)]
        return readings

    def _is_bound(self, variable: tree.Binding, so_far: Reading) -> bool:
        return variable.name in so_far.bindings or variable.name in self._scope.variables

    def _held(self, variable: tree.Binding, so_far: Reading) -> Any:
        return so_far.bindings[variable.name] if variable.name in so_far.bindings else self._scope.read(variable.name)

    def _holds_value(self, variable: tree.Binding, so_far: Reading) -> bool:
        """Whether the variable stands for a constant, as a literal would, and not for nodes."""
        if not self._is_bound(variable, so_far):
            return False
        held = self._held(variable, so_far)
        return not isinstance(held[0] if isinstance(held, list) and held else held, Tensor | str)

    @staticmethod
    def _bind(variable: tree.Binding, value: Any, so_far: Reading) -> Reading:
        return so_far._replace(bindings={**so_far.bindings, variable.name: value})

    def _miss(self, so_far: Reading, part: tree.Syntax, slot: _Slot, complaint: str) -> None:
        if self.misses is not None:
            self.misses.append(Miss(so_far.score, part, slot, complaint))


def _same(expected: Any, found: Any) -> bool:
    """As `==`, but one number does not stand for many."""
    if isinstance(expected, Tensor) or isinstance(found, Tensor):
        return isinstance(expected, Tensor) and isinstance(found, Tensor) and expected == found
    is_many = [isinstance(value, list) or bool(getattr(value, "ndim", 0)) for value in (expected, found)]
    return is_many[0] == is_many[1] and operators.equal(expected, found)
