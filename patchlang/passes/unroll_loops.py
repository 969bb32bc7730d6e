"""`unroll loops`: a copy of the body for each round, where constants and known shapes say how many there are.

A loop stays if it changes a variable or table, or if unrolling it would pass a limit.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

from ..edit import drafts
from ..edit.editor import Editor
from ..edit.inlining import effects_before
from ..edit.placing import Site, place
from ..graph import attrs, ops, walk
from ..graph.effects import touches_state
from ..graph.node import Node, Tensor
from ..runtime.values import Values
from .loops import Loop, loops_of
from .tensor_lists import flatten_lists

MAX_ROUNDS = 10_000
MAX_NODES = 200_000  # for one loop


def unroll_loops(editor: Editor, values: Values) -> None:
    for _ in editor.rounds():  # one loop's result may tell the length of the next
        for graph in editor.model.graphs():
            unrolled = [_unroll(editor, values, loop) for loop in loops_of(graph)]
            if any(unrolled):
                editor.settle()
                flatten_lists(editor, values, graph)
                break  # the list of functions is out of date


def _unroll(editor: Editor, values: Values, loop: Loop) -> bool:
    """The copies are drafts until the last round is found, so to give up changes nothing."""
    copier, state, effects = _Copier(loop), [loop.graph.follow(v.initial) for v in loop.variables], list[Node]()
    for number in range(MAX_ROUNDS + 1):
        copier.begin(number, state)
        goes_on = values.known(copier.copy([loop.predicate])[0])
        if goes_on is None or goes_on.size != 1 or copier.count > MAX_NODES:
            return False
        if not goes_on:
            break
        state = copier.copy(variable.following for variable in loop.variables)
        effects += [tensor.node for tensor in copier.copy(map(Tensor, loop.effects))]
    else:
        return False
    site = Site(loop.graph, loop.context, loop.rank, loop.name)
    waits = [place(Tensor(effect), site).node for effect in effects]
    for node, ends in loop.ends.items():
        results = {port: place(state[index], site) for port, index in ends.items() if Tensor(node, port).uses}
        results = results or {0: drafts.build(loop.graph, "NoOp", [])}
        editor.replace(node, results, controls=[*loop.controls, *waits])
    loop.graph.remove(walk.reach(loop.back_edges, Node.readers))
    return True


class _Copier:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._shared: dict[Node, Node] = {}  # copies that are the same in every round
        self.count = 0

    def begin(self, number: int, state: list[Tensor]) -> None:
        variables = zip(self._loop.variables, state, strict=True)
        self._number = number
        self._values = {alias: value for variable, value in variables for alias in variable.aliases}
        self._copies: dict[Node, Node] = {}

    @cached_property
    def _before(self) -> list[Node]:
        """What the loop had to wait for."""
        loop = self._loop
        return [*loop.controls, *effects_before(loop.graph.follow(variable.initial) for variable in loop.variables)]

    def copy(self, tensors: Iterable[Tensor]) -> list[Tensor]:
        sources = list(map(self._source, tensors))
        for node in walk.postorder(self._uncopied(sources), lambda n: self._uncopied(self._needs(n))):
            self._add(node)
        return list(map(self._mapped, sources))

    def _source(self, tensor: Tensor) -> Tensor:
        """An `Identity` needs no copy, unless it anchors a branch."""
        while tensor.node.op in ops.IDENTITIES and not self._controls(tensor.node) and tensor not in self._values:
            if self._loop.is_in_branch(tensor.node):
                break
            tensor = tensor.node.inputs[0]
        return tensor

    def _controls(self, node: Node) -> list[Node]:
        """Those that only tie a node to the loop are left out."""
        return [c for c in node.controls if self._loop.is_in_branch(c) or c in self._loop.effects]

    def _needs(self, node: Node) -> list[Tensor]:
        return [*map(self._source, node.inputs), *map(Tensor, self._controls(node))]

    def _uncopied(self, tensors: Iterable[Tensor]) -> list[Node]:
        inner = (t.node for t in tensors if t not in self._values and t not in self._loop.outer)
        return [node for node in inner if node not in self._copies and node not in self._shared]

    def _mapped(self, tensor: Tensor) -> Tensor:
        if tensor in self._loop.outer:
            return self._loop.graph.follow(self._loop.outer[tensor])
        copy = self._copies.get(tensor.node) or self._shared.get(tensor.node)
        return Tensor(copy, tensor.port) if copy else self._values[tensor]

    def _add(self, node: Node) -> None:
        needs = self._needs(node)
        copy = drafts.clone(node, [self._mapped(tensor) for tensor in needs[: len(node.inputs)]])
        copy.graph = self._loop.graph
        copy.controls = {self._mapped(tensor).node: None for tensor in needs[len(node.inputs) :]}
        sources = (tensor.behind_identities().node.op for tensor in copy.inputs)
        if touches_state(node) or any(op in ops.VARIABLES or op.startswith("Ref") for op in sources):
            copy.controls |= dict.fromkeys(self._before)
        for key in ("_class", "_output_shapes"):
            copy.proto.attr.pop(key, None)
        if ops.is_random(node.op) and (attrs.value_of(node, "seed") or attrs.value_of(node, "seed2")):
            copy.proto.attr["seed2"].i += self._number  # or each round would draw the same numbers
        is_fixed = node.definition is not None and not node.definition.is_stateful and not touches_state(node)
        is_shared = is_fixed and all(t in self._loop.outer or t.node in self._shared for t in needs)
        name = node.name.removeprefix(self._loop.name + "/")
        copy.name = name if is_shared else f"{self._number}/{name}"
        (self._shared if is_shared else self._copies)[node] = copy
        self.count += 1
