"""The object graph of a TF2 SavedModel, from which `tf.saved_model.load` makes Python objects and their functions.

Those call the library's functions and not the main graph. So each is kept only if it behaves as the patched graph does.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from ..formats.bundle import INIT_SIGNATURE
from ..graph import attrs, schema, shapes, walk
from ..graph.function import Function
from ..graph.graph import split_port
from ..graph.model import Model
from ..graph.node import Node
from ..runtime.shapes import Shapes, claimed
from ..wording import listing
from .survivors import Survivors
from .tracing import only_calls

_RESOURCE_FUNCTIONS = ("_create_resource", "_initialize", "_destroy_resource")


def update(meta: Any, survivors: Survivors, inferred: Shapes) -> Iterator[str]:
    """Gives what a user must know."""
    if not meta.HasField("object_graph_def"):
        return
    edited = survivors.patched.functions_unlike(survivors.whole)
    reshaped = {name for name in edited if _is_reshaped(survivors.whole, inferred, name)}
    if _is_main_edited(survivors) or reshaped & _served(survivors.patched):
        _list_variables(meta, survivors)
        _drop_objects(meta)
        yield "the patch edits the main graph or an output's shape, so Python loads only signatures and variables"
        return
    graph, signatures = meta.object_graph_def, list(meta.signature_def)
    stale = _stale(survivors, edited, reshaped) | _drop_lost_captures(graph, survivors)
    for node in graph.nodes:
        if node.HasField("constant"):  # the loader takes its value from the main graph
            node.constant.operation = survivors.keep(node.constant.operation)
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
                _empty(node)
    for node in graph.nodes:
        is_map = node.user_object.identifier == "signature_map"
        for edges in (node.children, node.dependencies):
            for place in reversed(range(len(edges))):
                if edges[place].node_id in emptied or (is_map and edges[place].local_name not in signatures):
                    del edges[place]
    if hit:
        yield f"left out {listing(hit, most=4)}, which might not behave as the patched signatures do"


def _empty(node: Any) -> None:
    """Objects are known by their place in the list, so one cannot be taken out."""
    node.Clear()
    node.user_object.identifier = "_generic_user_object"


def _drop_lost_captures(graph: Any, survivors: Survivors) -> set[str]:
    """A custom gradient names tensors inside a function. Gives those whose tensor is gone, and cannot be loaded."""

    def is_lost(capture: Any) -> bool:
        function, model = capture.concrete_function, survivors.patched
        return function in model.library and split_port(capture.name)[0] not in model.function(function).names

    lost = {index for index, node in enumerate(graph.nodes) if is_lost(node.captured_tensor)}
    for index in lost:
        _empty(graph.nodes[index])
    broken = {name for name, function in graph.concrete_functions.items() if not lost.isdisjoint(function.bound_inputs)}
    for name in broken:
        del graph.concrete_functions[name]
    registered = survivors.whole.header.library.registered_gradients
    survivors.lost_gradients = {each.registered_op_type for each in registered if each.gradient_func in broken}
    return broken


def _list_variables(meta: Any, survivors: Survivors) -> None:
    """Without objects, the loader tracks only the variables in collections. Others would be lost on saving again."""
    if "variables" in meta.collection_def:
        return
    kind: Any = schema.message("VariableDef")
    trainable = {node.variable.name for node in meta.object_graph_def.nodes if node.variable.trainable}
    for handle in survivors.whole.main.with_op(["VarHandleOp"]):
        read = survivors.whole.main.names.get(f"{handle.name}/Read/ReadVariableOp")
        if read and survivors.patched.is_stored(handle) and survivors.follow(handle.name):
            name, shared = survivors.keep(handle.name), attrs.value_of(handle, "shared_name") or ""
            entry = kind(
                variable_name=f"{name}:0",
                initializer_name=name,  # which must name some node: the values come from the checkpoint
                snapshot_name=survivors.keep(f"{read.name}:0"),
                is_resource=True,
                trainable=shared in trainable or re.sub(r"_\d+$", "", shared) in trainable,  # namesakes are numbered
            )
            for key in ("variables", "trainable_variables")[: 1 + entry.trainable]:
                meta.collection_def[key].bytes_list.value.append(entry.SerializeToString())


def _drop_objects(meta: Any) -> None:
    """The loader then takes the model for one of TensorFlow 1, which names its init op in a collection."""
    meta.ClearField("object_graph_def")
    if INIT_SIGNATURE in meta.signature_def:
        names = [info.name for info in meta.signature_def[INIT_SIGNATURE].outputs.values()]
        meta.collection_def["saved_model_main_op"].node_list.value[:] = names[:1]
        del meta.signature_def[INIT_SIGNATURE]


def _served(model: Model) -> set[str]:
    """The functions that signatures call, directly or through wrappers."""
    called = [function for node in model.calls.within(model.main) for function in model.calls.callees(node)]
    return {function.name for function in called} | {core for function in called for core in _cores(function)}


def _cores(function: Function) -> list[str]:
    """The function itself or, if it is a wrapper, those that do its work."""
    model = function.model
    found = walk.reach(
        [function],
        lambda f: [g for n in model.calls.within(f) for g in model.calls.callees(n)] if only_calls(f) else [],
    )
    return [each.name for each in found if not only_calls(each)]


def _is_reshaped(whole: Model, inferred: Shapes, name: str) -> bool:
    """Whether a function's results no longer have the shapes that its Python object states."""
    if name not in whole.library:
        return False
    pairs = zip(whole.function(name).outputs, inferred.model.function(name).outputs, strict=False)
    stated = [(claims[old.port], new) for old, new in pairs if old.port < len(claims := claimed(old.node))]
    return any(shapes.conflict(shape, inferred.shape(new)) for shape, new in stated)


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


def _stale(survivors: Survivors, edited: set[str], reshaped: set[str]) -> set[str]:
    """The functions that a caller could tell from the patched graph.

    What does the work for a signature is as patched. Any other function is stale if it does work that the patch
    has not seen, if it calls an edited function's callee without going through the edit, or if its results have
    other shapes now.
    """
    whole, patched = survivors.whole, survivors.patched
    seen, served = {graph.name for graph in patched.graphs()}, _served(patched)
    # An edit in a caller does not reach those who call the same function by another way.
    below = {name: _closure(patched, name) for name in edited if not only_calls(patched.function(name))}

    def is_stale(name: str) -> bool:
        model = patched if name in seen else whole
        unserved = [core for core in _cores(model.function(name)) if core not in served]
        inner = {each for core in unserved for each in _closure(model, core)}
        is_bypassed = any(inner & called for caller, called in below.items() if caller not in inner)
        return is_bypassed or not inner <= seen or bool(reshaped & set(unserved))

    return set(filter(is_stale, whole.library)) - served if edited else set()


def _closure(model: Model, name: str) -> set[str]:
    return {name, *(function.name for function in model.calls.reached_by(model.calls.within(model.function(name))))}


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
