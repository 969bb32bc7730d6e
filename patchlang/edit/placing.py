"""Puts drafts into the graph: names them, and ties them into the TF1 loop or branch where they are used."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..diagnostics import MisfitError
from ..graph import attrs, ops, walk
from ..graph.effects import runs_only_if_read
from ..graph.frames import Context, Contexts, Loop, loops
from ..graph.graph import Graph
from ..graph.node import Node, Tensor
from . import drafts

_VALID_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_./>-]*")


class Site(NamedTuple):
    """Where new nodes go."""

    graph: Graph
    context: Context
    rank: float
    scope: str  # what their names start with

    @classmethod
    def at(cls, tensor: Tensor, scope: str | None = None) -> Site:
        node = tensor.node
        return cls(node.graph, Contexts.on(node.graph.model).at(tensor), node.rank, scope or node.name)

    @classmethod
    def anywhere(cls, tensor: Tensor, graph: Graph, scope: str) -> Site:
        """For a draft that nothing reads yet, its inputs decide."""
        sources = [t for node in pending([tensor]) for t in node.inputs if not t.node.is_draft]
        graph = sources[0].node.graph if sources else graph
        contexts = map(Contexts.on(graph.model).at, sources)
        return cls(graph, max(contexts, key=len, default=()), float("inf"), scope)


def check_name(name: str) -> str:
    if not _VALID_NAME.fullmatch(name):
        rule = "a name starts with a letter or a digit, and has only those and _ . / -"
        raise MisfitError(f'TensorFlow does not allow "{name}" as a node\'s name', rule)
    return name


def pending(tensors: Iterable[Tensor]) -> list[Node]:
    """The drafts and orphans that these tensors need, producers first, with their inputs up to date."""

    def step(node: Node) -> list[Node]:
        if node.removed:
            raise MisfitError(f"{node} has been removed")
        node.inputs = [tensor.node.graph.follow(tensor) for tensor in node.inputs]
        node.controls = {control: None for control in node.controls if not control.removed}
        return [producer for producer in node.producers() if not producer.live]

    return list(walk.postorder([tensor.node for tensor in tensors if not tensor.node.live], step))


def place(tensor: Tensor, site: Site, name: str | None = None, identity: int | None = None) -> Tensor:
    """Make a tensor live and readable at the site. A `name` and an `identity` are for a draft's own node."""
    for node in pending([tensor]):
        if not node.is_draft:
            node.graph.revive(node)
        elif node is tensor.node and name:
            _add(node, site, name, identity)
        else:
            _add(node, site, None)
    tensor = _readable(tensor, site)
    return tensor if is_within(tensor, site) else place(drafts.identity([tensor]), site)


def tie(node: Node, context: Context) -> None:
    """Make a node run only in this context, if its inputs do not already."""
    if context and Contexts.on(node.graph.model).around(node)[: len(context)] != context:
        node.graph.swap_control(node, None, [_anchor(context, node.name)])


def is_within(tensor: Tensor, site: Site) -> bool:
    """Whether a tensor exists only when the site runs."""
    return not site.context or Contexts.on(site.graph.model).at(tensor)[: len(site.context)] == site.context


def _add(node: Node, site: Site, name: str | None, identity: int | None = None) -> None:
    graph = node.graph = site.graph
    # These ops are how a tensor leaves one context for another.
    crosses = node.op in ops.CONTROL_FLOW
    node.inputs = [_readable(tensor, site, as_it_is=crosses) for tensor in node.inputs]
    wish = f"{site.scope}/{re.sub('[^A-Za-z0-9_./-]', '_', node.name or node.op)}"
    graph.add(node, name or graph.fresh_name(wish), site.rank, identity)
    if not crosses and node.op not in ops.INPUTS:
        tie(node, site.context)


def _readable(tensor: Tensor, site: Site, as_it_is: bool = False) -> Tensor:
    """The tensor, or what brings it into the site's loops."""
    node = tensor.node
    own, wanted = loops(Contexts.on(site.graph.model).at(tensor)), loops(site.context)
    if node.graph is site.graph and (own == wanted or as_it_is):
        return tensor
    if node.op == "Const" and node.is_new:  # one `let` may serve several places
        return place(Tensor(drafts.clone(node)), site)
    if node.graph is not site.graph:
        here, there = (graph.name or "the main graph" for graph in (site.graph, node.graph))
        hint = "value() can carry a constant across"
        raise MisfitError(f"{tensor} is in {there}, so it cannot be used in {here}", hint)
    if own != wanted[: len(own)]:
        raise MisfitError(f"{tensor} exists only inside a loop, so it cannot be used outside it")
    for loop in wanted[len(own) :]:
        settings = {"frame_name": loop.frame, "is_constant": True}
        if (rounds := attrs.value_of(loop.enter, "parallel_iterations")) is not None:
            settings["parallel_iterations"] = rounds
        tensor = drafts.build(site.graph, "Enter", [tensor], settings)
        site.graph.add(tensor.node, site.graph.fresh_name(f"{site.scope}/Enter"), site.rank)
    return tensor


def _anchor(context: Context, scope: str) -> Node:
    level = context[-1]
    if isinstance(level, Loop):
        enters = [n for n in level.enter.graph.with_op(ops.ENTERS) if n.proto.attr["frame_name"].s == level.frame]
        return next((reader for enter in enters for reader in enter.readers() if reader.op in ops.MERGES), level.enter)
    graph = level.switch.graph
    predicate = graph.follow(level.predicate)
    if predicate.node.op == "LoopCond":
        source = graph.follow(Tensor(level.switch, level.taken))
        return control_source(place(source, Site.at(source)))
    # A Switch of the predicate itself, as TensorFlow makes one: it keeps no data alive, and no edit is aimed at it.
    pivots = (n for n in predicate.node.readers() if n.op == "Switch" and n.inputs[0] == predicate)
    pivot = next((n for n in pivots if n.inputs[1].behind_identities() == predicate), None)
    if pivot is None:
        pivot = drafts.build(graph, "Switch", [predicate, predicate]).node
        _add(pivot, Site.at(predicate, scope), None)
    return control_source(Tensor(pivot, level.taken))


def is_control_source(node: Node) -> bool:
    """Whether to wait for it is to wait for its tensors. A `Switch` runs for both of its branches."""
    return node.op not in ops.SWITCHES and not runs_only_if_read(node)


def control_source(tensor: Tensor) -> Node:
    """A node that runs just when this tensor exists."""
    if is_control_source(tensor.node):
        return tensor.node
    readers: Sequence[Node] = [use.reader for use in tensor.uses]
    return (
        next((n for n in readers if n.is_plain_identity), None)
        or place(drafts.identity([tensor]), Site.at(tensor)).node
    )
