"""What is in a model. It needs no TensorFlow, so it answers at once."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

from ..bundles.twins import twins
from ..formats.bundle import Bundle, Port, ports
from ..formats.checkpoint import weight_files
from ..formats.files import GraphFile
from ..graph import attrs, dropout, dtypes, endpoints, ops, shapes
from ..graph.frames import Contexts
from ..graph.model import Model
from ..graph.node import Node
from ..wording import counted, listing


def summary(file: GraphFile) -> dict[str, Any]:
    model, bundle = Model(file.snapshot), file.bundle
    nodes = model.main.nodes()
    # A SavedModel also has a copy of its layers for each way in which Python may call them.
    functions = [graph.name for graph in model.graphs()[1:]] if bundle else list(model.library)
    inner = [node for name in functions for node in model.function(name).nodes()]
    sizes = [_elements(node) for node in (*nodes, *inner) if node.op in ops.VARIABLES or _is_weight(node)]
    versions = model.header.versions
    return {
        "model": file.name,
        "kind": bundle.kind if bundle else "GraphDef",
        "format": "text" if (bundle or file).is_text else "binary",
        "tags": list(bundle.meta.meta_info_def.tags) if bundle else [],
        "signatures": {key: _signature(each) for key, each in bundle.signatures.items()} if bundle else {},
        "versions": {"producer": versions.producer, "min_consumer": versions.min_consumer},
        "nodes": len(nodes) + len(inner),
        "parameters": sum(sizes),
        "inputs": [_input(node) for node in endpoints.inputs(model.main)],
        "outputs": [{"name": node.name, "op": node.op} for node in endpoints.likely_outputs(nodes)],
        "functions": [{"name": name, "nodes": len(model.library[name].node_def)} for name in functions],
        "ops": dict(
            sorted(Counter(node.op for node in (*nodes, *inner)).items(), key=lambda item: (-item[1], item[0]))
        ),
        "notes": _notes(model, [*nodes, *inner]) + (_bundle_notes(model, bundle) if bundle else []),
    }


def _signature(signature: Any) -> dict[str, Any]:
    def described(port: Port) -> dict[str, Any]:
        is_whole = port.field == "name"
        kind = (
            (dtypes.from_enum(port.holder.dtype), shapes.from_proto(port.holder.tensor_shape))
            if is_whole
            else (None, None)
        )
        return {"key": port.label, "tensor": port.tensor, **typed(*kind)}

    return {side: list(map(described, ports(getattr(signature, side)))) for side in ("inputs", "outputs")}


def _bundle_notes(model: Model, bundle: Bundle) -> list[str]:
    notes = [f"there is another graph, with --tags {tags}" for tags in bundle.other_tags]
    notes += [
        f"the signature {key} repeats {first}: patch that one, and it follows"
        for key, first in twins(model, bundle).items()
    ]
    if bundle.assets:
        notes.append(f"it has the assets {listing(sorted(set(bundle.assets.values())))}")
    names = [path.name for path in weight_files(bundle.prefix)]
    if bundle.meta.saver_def.restore_op_name and all(name.endswith(".index") for name in names):
        notes.append(f"its weights are missing: there is no {bundle.prefix}.data-*")
    return notes


def _input(node: Node) -> dict[str, Any]:
    dtype, shape = attrs.value_of(node, "dtype"), node.graph.model.declared_shape(node)
    return {"name": node.name, **typed(dtype, shape), "has_default": node.op == "PlaceholderWithDefault"}


def typed(dtype: Any, shape: shapes.Shape) -> dict[str, Any]:
    return {
        "dtype": dtype.name if isinstance(dtype, dtypes.DType) else None,
        "shape": None if shape is None else list(shape),
    }


def _is_weight(node: Node) -> bool:
    """Constants of whole numbers are mostly shapes and axes, unless they are quantised."""
    dtype = attrs.value_of(node, "dtype") if node.op == "Const" else None
    return isinstance(dtype, dtypes.DType) and (dtype.kind in ("float", "quantized") or dtype.name in ("int8", "uint8"))


def _elements(node: Node) -> int:
    attr = node.proto.attr.get("value" if node.op == "Const" else "shape")
    shape = shapes.from_proto(attr.tensor.tensor_shape if node.op == "Const" else attr.shape) if attr else None
    return math.prod(shape) if shapes.is_known(shape) and (shape or node.op != "Const") else 0


def _notes(model: Model, nodes: list[Node]) -> list[str]:
    """What was left in from training, and what is broken."""
    notes = []
    rates = Counter(rate for node in nodes if (rate := _frozen_dropout(node)))
    notes += [f"dropout is frozen in at rate {rate:g}, in {counted(times, 'place')}" for rate, times in rates.items()]
    learning = [
        node
        for node in nodes
        if node.op.startswith("FusedBatchNorm") and attrs.value_of(node, "is_training") is not False
    ]
    if learning := [node for node in learning if not Contexts.on(model).around(node)]:
        notes.append(f"batch norm is in training mode at {listing(learning, most=2)}")
    if variables := sum(node.op in ops.VARIABLES for node in nodes):
        notes.append(f"the graph is not frozen: it has {counted(variables, 'variable')}")
    if missing := list(model.main.missing):
        notes.append(f"the graph reads {listing(missing)}, which it does not define")
    return notes


def _frozen_dropout(node: Node) -> float | None:
    """The rate, if this node makes a dropout's mask from a constant, and no branch turns it off."""
    keeps = dropout.keep_all(node)
    if keeps is None or Contexts.on(node.graph.model).around(node):
        return None
    levels = [level for tensor in node.inputs if (level := attrs.scalar(tensor)) is not None]
    return round(abs(keeps - levels[0]), 6) if levels else None
