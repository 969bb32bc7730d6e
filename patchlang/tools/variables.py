"""A model's variables, or a checkpoint's tensors if it has no graph."""

from __future__ import annotations

import math
from typing import Any

from ..bundles import tracing
from ..formats.files import GraphFile
from ..graph import attrs, ops, schema, shapes
from ..graph.graph import split_port
from ..graph.model import Model
from ..graph.node import Node
from ..runtime.client import TensorFlow
from ..runtime.weights import Checkpoint
from .inspect import typed


def variables(file: GraphFile, tf: TensorFlow) -> dict[str, Any]:
    bundle, model = file.bundle, Model(file.snapshot, lambda: tf.ops)
    nodes = model.main.with_op(ops.VARIABLES)
    if bundle and not file.snapshot.records:
        entries = Checkpoint(bundle, tf).entries().items()
        rows = [{"name": key, **typed(*kind), "trainable": None, "key": key} for key, kind in entries if key[0] != "_"]
    else:
        origins = tracing.origins(model, bundle) if bundle else {}
        keys = {node: origin[0].key for node, origin in origins.items() if isinstance(origin, list)}
        trainable = _trainable(bundle.meta, nodes, keys) if bundle else None
        is_tf2 = bundle and keys and bundle.meta.HasField("object_graph_def")  # which also has some for assets' paths
        rows = [
            {"name": node.name, **typed(attrs.value_of(node, "dtype"), model.declared_shape(node))}
            | {"trainable": None if trainable is None else node in trainable, "key": keys.get(node)}
            for node in nodes
            if node in keys or not is_tf2
        ]
    for row in rows:
        row["size"] = math.prod(row["shape"]) if shapes.is_known(row["shape"]) else 0
    total, trained = (sum(row["size"] for row in rows if row["trainable"] or every) for every in (True, False))
    return {
        "list": rows,
        "total": total,
        "trainable": trained if any(r["trainable"] is not None for r in rows) else None,
    }


def _trainable(meta: Any, nodes: list[Node], keys: dict[Node, str]) -> set[Node] | None:
    """TensorFlow 1 says so in a collection, and 2 in its objects, whose path is the key."""
    if meta.HasField("object_graph_def"):
        objects = meta.object_graph_def.nodes

        def is_trainable(key: str) -> bool:
            current = objects[0]
            for step in key.partition("/.ATTRIBUTES")[0].split("/"):
                name = step.replace(".S", "/").replace("..", ".")
                found = [edge.node_id for edge in current.children if edge.local_name == name]
                if not found or not 0 <= found[0] < len(objects):
                    return False
                current = objects[found[0]]
            return bool(current.variable.trainable)

        return {node for node, key in keys.items() if objects and is_trainable(key)}
    if not {"variables", "trainable_variables"} & set(meta.collection_def):
        return None
    listed = meta.collection_def.get("trainable_variables")
    parse: Any = schema.message("VariableDef").FromString
    names = {split_port(parse(data).variable_name)[0] for data in listed.bytes_list.value} if listed else ()
    return {node for node in nodes if node.name in names}
