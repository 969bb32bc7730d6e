"""The object graph of a TF2 SavedModel, from which `tf.saved_model.load` makes Python objects and their functions.

Those call the library's functions and not the main graph. So each is kept only if it behaves as the patched graph does.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

from ..diagnostics import listing
from ..graph import attrs, calls, ops, walk
from ..graph.function import Function
from ..graph.model import Model
from ..graph.node import Node
from .survivors import Survivors

_PLUMBING = ops.IDENTITIES | {"IdentityN", "NoOp"}
_RESOURCE_FUNCTIONS = ("_create_resource", "_initialize", "_destroy_resource")


def update(meta: Any, survivors: Survivors, signatures: Collection[str]) -> Iterator[str]:
    """Gives what a user must know."""
    if not meta.HasField("object_graph_def"):
        return
    if _is_main_edited(survivors):
        meta.ClearField("object_graph_def")
        yield "the patch edits the main graph, which only signatures run, so the model's Python objects are left out"
        return
    graph, stale = meta.object_graph_def, _stale(survivors)
    paths = _paths(graph)
    spared = {
        child.node_id for node in graph.nodes for child in node.children if child.local_name in _RESOURCE_FUNCTIONS
    }
    for saveable in (each for node in graph.nodes for each in node.saveable_objects.values()):
        spared |= {saveable.save_function, saveable.restore_function}
    emptied, hit = set(), []
    for index, node in enumerate(graph.nodes):
        names = _functions(node)
        if index not in spared and (left := [name for name in names if name not in stale]) != names:
            hit += [paths[index]] if index in paths else []
            if left:
                node.function.concrete_functions[:] = left
            else:
                emptied.add(index)
                node.Clear()  # others are known by their place in the list, so it stays as an object with nothing in it
                node.user_object.identifier = "_generic_user_object"
    for node in graph.nodes:
        is_map = node.user_object.identifier == "signature_map"
        for edges in (node.children, node.dependencies):
            for place in reversed(range(len(edges))):
                if edges[place].node_id in emptied or (is_map and edges[place].local_name not in signatures):
                    del edges[place]
    if hit:
        yield f"left out {listing(hit, most=4)}, which no signature calls and the patch has therefore not edited"


def _is_main_edited(survivors: Survivors) -> bool:
    before, after = survivors.lineage.before, survivors.patched

    def wiring(node: Node) -> object:
        return [tensor.ref for tensor in node.inputs]

    def is_same(node: Node) -> bool:
        old = before.tensor((node.id, 0))
        return old is not None and wiring(old.node) == wiring(node) and attrs.same_settings(old.node, node)

    ends = [{result.id: wiring(result) for result in model.main.results} for model in (before, after)]
    needed = walk.reach([tensor.node for tensor in after.main.outputs], walk.data_producers)
    return ends[0] != ends[1] or not all(map(is_same, needed))


def _stale(survivors: Survivors) -> set[str]:
    """The functions that a caller could tell from the patched graph."""
    whole, patched = survivors.whole, survivors.patched
    edited = {name for name, proto in patched.library.items() if proto != whole.library.get(name)}
    seen = {graph.name for graph in patched.graphs()}
    served = {function.name for node in patched.callers(patched.main) for function in patched.callees(node)}
    # An edit in a caller does not reach those who call the same function by another way.
    callers = [
        name for name in edited if not all(_only_calls(m.function(name)) for m in (whole, patched) if name in m.library)
    ]
    below = {name: _closure(patched, name) for name in callers}

    def is_stale(name: str) -> bool:
        own = _closure(whole, name) if name not in seen else _closure(patched, name)
        is_unseen = not all(map(_only_calls, map(whole.function, own - seen)))
        return is_unseen or any(own & inner for caller, inner in below.items() if caller not in own)

    return set(filter(is_stale, whole.library)) - served if edited else set()


def _closure(model: Model, name: str) -> set[str]:
    return {name, *(function.name for function in model.called_by(model.callers(model.function(name))))}


def _only_calls(function: Function) -> bool:
    return all(node.op in _PLUMBING or calls.is_call(node) for node in function.nodes())


def _functions(node: Any) -> list[str]:
    bare = node.bare_concrete_function.concrete_function_name
    return [bare] if bare else list(node.function.concrete_functions)


def _paths(graph: Any) -> dict[int, str]:
    """Each object's shortest name, as Python spells it."""
    paths = {0: "model"}

    def children(index: int) -> list[int]:
        edges = [edge for edge in graph.nodes[index].children if 0 <= edge.node_id < len(graph.nodes)]
        for edge in edges:
            paths.setdefault(edge.node_id, f"{paths[index]}.{edge.local_name}")
        return [edge.node_id for edge in edges]

    list(walk.reach([0] if graph.nodes else [], children))
    return paths
