"""Copies a function's body into the graph of a node that calls it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from ..diagnostics import MisfitError
from ..graph import calls, liveness, ops, walk
from ..graph.effects import Effects, changes_state, touches_state
from ..graph.function import Function
from ..graph.graph import Graph
from ..graph.node import Node, Tensor
from ..wording import counted
from . import drafts
from .editor import Editor
from .placing import Site, control_source, tie

MAX_NODES = 1_000_000  # that a pass may grow a graph to


def inline_all(editor: Editor) -> None:
    model = editor.model
    sizes: dict[Graph, int] = {}
    for graph in walk.postorder(model.graphs(), lambda graph: _calls(graph).values()):
        sizes[graph] = len(graph.names) + sum(sizes[function] for function in _calls(graph).values())
        if sizes[graph] > max(MAX_NODES, len(graph.names)):
            raise MisfitError(f"inlining would make more than {MAX_NODES:,} nodes")
    for _round in editor.rounds():
        # Outermost first, so that no body is edited only to be dropped.
        for graph in model.graphs():
            callers = _calls(graph)
            for node, function in callers.items():
                inline(editor, node, function, node.inputs)
            if callers:
                break


def _calls(graph: Graph) -> dict[Node, Function]:
    model = graph.model
    found = {
        node: model.calls.callees(node)[0]
        for node in model.calls.within(graph)
        if calls.is_call(node) and model.calls.callees(node)
    }
    return {node: function for node, function in found.items() if not calls.is_recursive(function)}


def short_name(name: str) -> str:
    """An inlined node's name without those that TensorFlow gives to calls."""
    return re.sub(r"^((Stateful)?PartitionedCall(_\d+)?/)+(?=[A-Za-z0-9.])", "", name)


def inline(editor: Editor, call: Node, function: Function, arguments: Sequence[Tensor]) -> None:
    if len(arguments) != len(function.arguments):
        takes = counted(len(function.arguments), "argument")
        raise MisfitError(f"{function.name} takes {takes}, but {call} gives it {len(arguments)}")
    graph, site = call.graph, Site.at(Tensor(call))
    passed = dict(zip(function.arguments, arguments, strict=True))
    effects = list(filter(changes_state, function.nodes()))  # they run, whether read or not
    needed = liveness.needed([*function.results, *effects])
    copies = {node: _copy(node, call) for node in function.nodes() if node in needed}

    before = [*call.controls, *effects_before(call.inputs)] if any(map(touches_state, copies)) else []

    def mapped(tensor: Tensor) -> Tensor:
        if tensor.node.op == ops.MISSING:
            raise MisfitError(f"{function.name} reads {tensor.node.name}, which it does not define")
        return passed.get(tensor.node) or Tensor(copies[tensor.node], tensor.port)

    for node, copy in copies.items():
        copy.inputs = list(map(mapped, node.inputs))
        controls = [mapped(Tensor(control)).node for control in node.controls if control in needed]
        copy.controls = dict.fromkeys([*controls, *(before if touches_state(node) else ())])
    for node, copy in copies.items():
        graph.add(copy, graph.fresh_name(f"{call.name}/{node.name}"), call.rank)
        graph.maybe_unread.append(copy)
        copy.edited = node.edited or node.former_inputs is not None  # else its claims of shapes still hold
    for copy in copies.values():
        tie(copy, site.context)
    results = list(map(mapped, function.outputs))
    waits = [*call.controls, *(copies[node] for node in effects)]
    if not call.uses:  # it is run by its name, as an initialiser is, or by control edges
        results = [drafts.build(graph, "NoOp", [])]
    elif waits:
        results = drafts.identity(results).node.outputs
    editor.replace(call, dict(enumerate(results)), controls=waits)


def effects_before(inputs: Iterable[Tensor]) -> list[Node]:
    """A call or loop starts only when all its inputs are there, which orders it after their effects."""
    computed = (tensor for tensor in inputs if tensor.node.op not in ops.STATE)
    return [control_source(tensor) for tensor in computed if Effects.on(tensor.node.graph.model).of(tensor.node)]


def _copy(node: Node, call: Node) -> Node:
    copy = drafts.clone(node)
    copy.graph = call.graph
    copy.proto.device = copy.proto.device or call.proto.device
    for key in ("_class", "_gradient_op_type"):  # which name what only the function has
        copy.proto.attr.pop(key, None)
    given = call.proto.attr["f"].func.attr if call.op in ops.CALLS else call.proto.attr
    for key in [key for key, attr in copy.proto.attr.items() if attr.placeholder in given]:
        copy.proto.attr[key].CopyFrom(given[copy.proto.attr[key].placeholder])
    return copy
