"""What in a graph a target cannot run."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from ..graph import walk
from ..graph.node import Node
from ..targets.profile import Profile
from . import names
from .definitions import define
from .job import Job
from .scope import new_scope
from .selectors import Search


@dataclass
class Obstacle:
    cause: str
    nodes: list[Node]
    mends: tuple[str, ...]


def obstacles(job: Job, profile: Profile) -> list[Obstacle]:
    """The profile's rules in their order, then the ops that the target lacks. A node has only its first cause."""
    scope = new_scope(job)
    job.shapes.prefetch([node for graph in job.model.graphs() for node in graph.nodes()])
    for definition in profile.defines:
        define(definition, scope)
    suspects = _converted(job, profile)
    for selector in profile.accepts:
        for match in Search(selector.pattern, selector.condition, scope, orphans=False).matches:
            for node in (match.node, *(part for part, _ in match.reading.parts)):
                suspects.pop(node, None)
    found = []
    for rule in profile.rules:
        matches = Search(rule.selector.pattern, rule.selector.condition, scope, orphans=False).matches
        if nodes := [match.node for match in matches if suspects.pop(match.node, False) is None]:
            found.append(Obstacle(rule.cause, nodes, rule.mends))
    by_op = defaultdict(list)
    for node in suspects:
        by_op[node.op].append(node)
    for op, nodes in by_op.items():
        if _is_among(op, profile.without) or not (profile.ops is None or _is_among(op, profile.ops)):
            found.append(Obstacle(f"the op {op}", nodes, profile.mends.get(op) or profile.mends.get("*", ())))
    return found


def _converted(job: Job, profile: Profile) -> dict[Node, None]:
    """The nodes that the converter has to translate. One that folds constants also drops what is unused."""
    model = job.model
    if not profile.folds:
        return dict.fromkeys(node for graph in model.graphs() for node in graph.nodes())

    def is_folded(node: Node) -> bool:
        read = [tensor for tensor in node.outputs if tensor.uses]
        has_handle = any(tensor.dtype and tensor.dtype.kind == "handle" for tensor in read)  # which no Const can hold
        return bool(read) and not has_handle and not any(map(job.values.obstacle, read))

    def sources(node: Node) -> list[Node]:
        results = [result for function in model.calls.callees(node) for result in function.results]
        return [other for other in (*node.producers(), *results) if not is_folded(other)]

    needed = set(walk.reach(model.main.results, sources))
    return dict.fromkeys(node for graph in model.graphs() for node in graph.nodes() if node in needed)


def _is_among(op: str, words: frozenset[str]) -> bool:
    return op in words or any(names.fits(word, op) for word in words if "*" in word)
