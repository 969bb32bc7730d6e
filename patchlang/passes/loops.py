"""One view of both kinds of loop: TF1's cycle of nodes, and TF2's `While` with its two functions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..graph import attrs, calls, ops, walk
from ..graph.effects import touches_state
from ..graph.frames import Context, Contexts
from ..graph.graph import Graph
from ..graph.node import Node, Tensor


@dataclass
class Variable:
    initial: Tensor
    aliases: list[Tensor]  # what the condition and the body know it as
    following: Tensor  # its value in the next round


@dataclass
class Loop:
    graph: Graph
    name: str
    rank: float
    context: Context  # that the loop itself is in
    predicate: Tensor
    variables: list[Variable] = field(default_factory=list)
    outer: dict[Tensor, Tensor] = field(default_factory=dict)  # tensors that bring in one from outside
    ends: dict[Node, dict[int, int]] = field(default_factory=dict)  # the variable that each output gives
    effects: dict[Node, None] = field(default_factory=dict)  # asserts and prints, which run although unread
    controls: list[Node] = field(default_factory=list)
    back_edges: list[Node] = field(default_factory=list)
    depth: int = 0  # of the context of the body

    def is_in_branch(self, node: Node) -> bool:
        return len(Contexts.on(self.graph.model).around(node)) > self.depth


def loops_of(graph: Graph) -> Iterator[Loop]:
    """The loops that can be unrolled if their length is known. They are read one at a time, between edits."""
    frames: defaultdict[str, list[Node]] = defaultdict(list)
    for enter in graph.with_op(ops.ENTERS):
        frames[attrs.value_of(enter, "frame_name")].append(enter)
    for enters in frames.values():
        if loop := _cycle([enter for enter in enters if enter.live]):
            yield loop
    for node in graph.with_op(ops.LOOPS):
        if node.live and (loop := _functional(node)):
            yield loop


def _functional(node: Node) -> Loop | None:
    condition, body = calls.attr_function(node, "cond"), calls.attr_function(node, "body")
    if not condition or not body or len(condition.outputs) != 1 or calls.is_recursive(body):
        return None
    if len({len(node.inputs), len(condition.arguments), len(body.arguments), len(body.outputs)}) > 1:
        return None
    context = Contexts.on(node.graph.model).around(node)
    loop = Loop(node.graph, node.name, node.rank, context, condition.outputs[0], controls=list(node.controls))
    ends = loop.ends[node] = {}
    for index, (initial, following) in enumerate(zip(node.inputs, body.outputs, strict=True)):
        aliases = [Tensor(condition.arguments[index]), Tensor(body.arguments[index])]
        if following.behind_identities() == aliases[1]:
            loop.outer |= dict.fromkeys(aliases, initial)
        loop.variables.append(Variable(initial, aliases, following))
        ends[index] = index
    return _with_effects(loop, [*condition.nodes(), *body.nodes()])


def _cycle(enters: list[Node]) -> Loop | None:
    merges = [r for enter in enters for r in enter.readers() if r.op in ops.MERGES and _back_edge(r)]
    switches = {merge: [r for r in merge.readers() if _is_loop_switch(r)] for merge in merges}
    switch = next((found[0] for found in switches.values() if found), None)
    if switch is None:
        return None
    graph, condition = switch.graph, switch.inputs[1].behind_identities().node
    contexts = Contexts.on(graph.model)
    name = condition.name.rpartition("/")[0] or condition.name
    loop = Loop(graph, name, condition.rank, contexts.around(enters[0])[:-1], condition.inputs[0])
    loop.depth = len(contexts.at(Tensor(switch, 1)))
    loop.outer = {Tensor(enter): enter.inputs[0] for enter in enters}
    loop.controls = [control for enter in enters for control in enter.controls]
    for merge, own in switches.items():
        back_edge = _back_edge(merge)
        initial = next(tensor for tensor in merge.inputs if tensor.node is not back_edge).node.inputs[0]
        assert back_edge
        for end in [use.reader for each in own for use in Tensor(each).uses]:
            if end.op not in ops.EXITS:
                return None
            if end.uses or end.followers:
                loop.ends[end] = {0: len(loop.variables)}
        loop.variables.append(Variable(initial, [Tensor(merge), *(Tensor(s, 1) for s in own)], back_edge.inputs[0]))
        loop.back_edges.append(back_edge)
    inside = list(walk.reach([condition, *loop.back_edges], lambda n: [] if n.op in ops.ENTERS else n.producers()))
    has_inner_loop = any(node.op in ops.EXITS for node in inside)  # which must be unrolled first
    return None if has_inner_loop else _with_effects(loop, inside)


def _with_effects(loop: Loop, inside: list[Node]) -> Loop | None:
    """None if the rounds must keep an order that their copies would not have."""
    called = loop.graph.model.calls.inner_nodes(inside)
    if any(ops.writes_state(node.op) or node.op == ops.MISSING for node in (*inside, *called)):
        return None
    is_held = [node for node in inside if node.followers or (node.graph.name and not node.uses)]
    loop.effects = {node: None for node in is_held if touches_state(node) and not loop.is_in_branch(node)}
    return loop


def _back_edge(merge: Node) -> Node | None:
    return next((tensor.node for tensor in merge.inputs if tensor.node.op in ops.BACK_EDGES), None)


def _is_loop_switch(node: Node) -> bool:
    return node.op in ops.SWITCHES and node.inputs[-1].behind_identities().node.op == "LoopCond"
