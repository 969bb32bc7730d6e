"""The object graph of a TF2 SavedModel, from which `tf.saved_model.load` makes Python objects and their functions.

Those call the library's functions and not the main graph. So each is kept only if it behaves as the patched graph does.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from ..formats.bundle import INIT_SIGNATURE
from ..graph import attrs, schema, walk
from ..graph.graph import split_port
from ..runtime.values import Values
from ..wording import listing
from .staleness import Staleness
from .survivors import Survivors

_RESOURCE_FUNCTIONS = ("_create_resource", "_initialize", "_destroy_resource")


def update(meta: Any, survivors: Survivors, values: Values) -> Iterator[str]:
    """Gives what a user must know."""
    if not meta.HasField("object_graph_def"):
        return
    staleness = Staleness(survivors, values)
    if staleness.is_total():
        _list_variables(meta, survivors)
        _drop_objects(meta)
        yield "the patch edits the main graph or an output's shape, so Python loads only signatures and variables"
        return
    graph, signatures = meta.object_graph_def, list(meta.signature_def)
    stale = staleness.unlike() | staleness.specialised(_exposed(graph)) | _drop_lost_captures(graph, survivors)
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


def _exposed(graph: Any) -> dict[str, int]:
    """The functions of its objects, signatures aside, each with the number of tensors that it captures."""
    maps = [node for node in graph.nodes if node.user_object.identifier == "signature_map"]
    signatures = {name for node in maps for child in node.children for name in _functions(graph.nodes[child.node_id])}
    return {name: len(each.bound_inputs) for name, each in graph.concrete_functions.items() if name not in signatures}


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
