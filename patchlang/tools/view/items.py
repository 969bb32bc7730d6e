"""The nodes that a page shows: those of one graph, or those of a graph before and after a patch."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from ...edit.literals import show
from ...engine.job import Step
from ...graph import arrays, attrs, dtypes, ops, shapes, walk
from ...graph.function import Function
from ...graph.node import Node
from ...graph.schema import GraphDef
from ...graph.snapshot import Snapshot
from ...runtime.shapes import Shapes
from ...wording import printable, shortened

Status: TypeAlias = Literal["", "added", "removed", "changed"]

_MOST_VALUES = 16  # of a constant that is spelled out


@dataclass(eq=False)
class Item:
    index: int
    name: str
    op: str
    types: list[str]
    attrs: dict[str, str]
    is_needed: bool = False  # by the outputs
    status: Status = ""
    was: dict[str, str] = field(default_factory=dict)  # what the patch has changed
    steps: list[int] = field(default_factory=list)  # the statements that did so
    inputs: list[Link] = field(default_factory=list)
    readers: list[Link] = field(default_factory=list)


@dataclass(eq=False)
class Link:
    source: Item
    target: Item
    kind: Literal["data", "control", "call"]
    port: int
    status: Status


def of_graph(graph: Shapes) -> list[Item]:
    return compared(graph, graph, [])


def compared(before: Shapes, after: Shapes, steps: Sequence[Step]) -> list[Item]:
    new = _nodes(after)
    old = new if before is after else _nodes(before)
    touched = _touched(before.model.latest, steps)
    items: dict[Hashable, Item] = {}
    for key in old | new:
        node = new.get(key) or old[key]
        item = items[key] = _item(len(items), node, after if key in new else before)
        if key not in old or key not in new:
            item.status = "added" if key in new else "removed"
        elif before is not after:
            item.was = _differences(old[key], node, _item(0, old[key], before), item)
            item.status = "changed" if set(item.was) - {"outputs"} else ""
        item.steps = sorted(touched[_place(node)]) if item.status else []
    for key, item in items.items():
        was, now = (_links(side[key]) if key in side else {} for side in (old, new))
        for link in now | was:
            if (source := items.get(link[0])) is not None:
                status: Status = "removed" if link not in now else "" if link in was else "added"
                item.inputs.append(Link(source, item, link[1], link[2], status))
                source.readers.append(item.inputs[-1])
    outputs = [items[_key(tensor.node)] for graph in (before, after) for tensor in graph.model.main.outputs]
    for item in walk.reach(outputs, lambda item: [link.source for link in item.inputs]):
        item.is_needed = True
    return list(items.values())


def _place(node: Node) -> Hashable:
    """An id outlives renaming, but only in the main graph."""
    return (node.graph.name, node.name) if node.graph.name or node.op == ops.MISSING else node.id


def _key(node: Node) -> Hashable:
    return _place(node), node.op


def _nodes(graph: Shapes) -> dict[Hashable, Node]:
    nodes = []
    for each in graph.model.graphs():
        nodes += [*(each.arguments if isinstance(each, Function) else ()), *each.nodes()]
    graph.prefetch(nodes)
    return {_key(node): node for node in (*nodes, *graph.model.main.missing.values())}


def _links(node: Node) -> dict[tuple[Hashable, Any, int], None]:
    links = [(_key(tensor.node), "data", tensor.port) for tensor in node.inputs]
    links += [(_key(control), "control", 0) for control in node.controls]
    links += [
        (_key(t.node), "call", t.port) for function in node.graph.model.calls.callees(node) for t in function.outputs
    ]
    return dict.fromkeys(links)


def _item(index: int, node: Node, graph: Shapes) -> Item:
    is_there = node.op != ops.MISSING
    types = [shapes.type_text(tensor.dtype, graph.shape(tensor)) for tensor in node.outputs[:64]] if is_there else []
    settings = {printable(key): _attr(node, key) for key in sorted(node.proto.attr) if key != "_output_shapes"}
    settings |= {"device": printable(node.proto.device)} if node.proto.device else {}
    op = {ops.ARGUMENT: "argument", ops.MISSING: "not defined"}.get(node.op, node.op)
    return Item(index, printable(str(node)), printable(op), types, settings)


def _attr(node: Node, key: str) -> str:
    """A page is passed round, so it holds no weights."""
    attr = node.proto.attr[key]
    if attr.HasField("tensor"):
        shape, dtype = shapes.from_proto(attr.tensor.tensor_shape), dtypes.from_enum(attr.tensor.dtype)
        if node.weights is not None or not shapes.is_known(shape) or math.prod(shape) > _MOST_VALUES or not dtype:
            return shapes.type_text(dtype, shape)
        return shortened(printable(show(arrays.from_proto(attr.tensor))), 200)
    return shortened(printable(show(attrs.decode(attr))), 200)


def _differences(old: Node, new: Node, was: Item, now: Item) -> dict[str, str]:
    found = {"name": was.name} if was.name != now.name else {}
    for key in was.attrs | now.attrs:
        is_same = old.proto.attr.get(key) == new.proto.attr.get(key) and was.attrs.get(key) == now.attrs.get(key)
        if not is_same or (key == "value" and old.weights is not new.weights and old.weights != new.weights):
            found[key] = "other values" if was.attrs.get(key) == now.attrs.get(key) else was.attrs.get(key, "not set")
    inputs = [[(_place(t.node), t.port) for t in n.inputs] + list(map(_place, n.controls)) for n in (old, new)]
    if inputs[0] != inputs[1]:
        names = [*(tensor.name for tensor in old.inputs), *(f"^{control.name}" for control in old.controls)]
        found["inputs"] = shortened(printable(", ".join(names)), 400)
    return found | ({"outputs": ", ".join(was.types)} if was.types != now.types else {})


def _touched(original: Snapshot, steps: Sequence[Step]) -> defaultdict[Hashable, set[int]]:
    """The statements that changed each place."""
    touched: defaultdict[Hashable, set[int]] = defaultdict(set)
    last = original
    for index, step in enumerate(steps):
        for snapshot in step.snapshot.since(last):
            places: list[Hashable] = list(snapshot.changes)
            places += [(function, name) for function, edit in snapshot.functions.items() for name in edit.changes]
            if snapshot.base is not last.base:
                old, new = _bodies(last.header), _bodies(snapshot.header)
                places += [place for place in old | new if old.get(place) != new.get(place)]
            for place in places:
                touched[place].add(index)
            last = snapshot
    return touched


def _bodies(header: GraphDef) -> dict[Hashable, Any]:
    return {(each.signature.name, node.name): node for each in header.library.function for node in each.node_def}
