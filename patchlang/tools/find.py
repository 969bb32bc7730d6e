"""The nodes that a selector matches, with their types and the selector's bindings."""

from __future__ import annotations

from typing import Any

from ..bundles.unpacking import unpack
from ..diagnostics import Source
from ..edit.literals import show
from ..engine.job import Job
from ..engine.scope import new_scope
from ..engine.selectors import select
from ..formats.files import GraphFile
from ..graph.node import Node, Tensor
from ..runtime.client import TensorFlow
from ..syntax.parser import parse_selector
from .inspect import typed


def find(file: GraphFile, selector: Source, tf: TensorFlow) -> list[dict[str, Any]]:
    """Without a count it finds all. Finding nothing is an error, which tells the nearest misses."""
    parsed, job = parse_selector(selector), Job(file.name, unpack(file, tf).snapshot, tf)
    parsed.count = parsed.count or "all"
    matches = select(parsed, new_scope(job))
    job.shapes.prefetch([match.node for match in matches])
    return [
        _described(job, match.node, None if match.reading.port is None else [match.tensor])
        | {"bindings": {name: show(value) for name, value in match.reading.bindings.items()}}
        for match in matches
    ]


def all_nodes(file: GraphFile, tf: TensorFlow) -> list[dict[str, Any]]:
    job = Job(file.name, file.snapshot, tf)
    graphs = [job.model.main, *map(job.model.function, job.model.library)]
    nodes = [node for graph in graphs for node in graph.nodes()]
    job.shapes.prefetch(nodes)
    return [_described(job, node) for node in nodes]


def _described(job: Job, node: Node, outputs: list[Tensor] | None = None) -> dict[str, Any]:
    return {
        "name": str(outputs[0] if outputs else node),
        "op": node.op,
        "inputs": [*(tensor.name for tensor in node.inputs), *(f"^{control.name}" for control in node.controls)],
        "outputs": [typed(tensor.dtype, job.shapes.shape(tensor)) for tensor in outputs or node.outputs],
    }
