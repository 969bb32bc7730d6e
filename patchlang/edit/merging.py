"""Adds another graph's nodes and functions to a model."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import count

from ..diagnostics import MisfitError
from ..graph import endpoints, ops, shapes
from ..graph.graph import Graph, colocation, colocation_attr, split_port
from ..graph.model import Model
from ..graph.node import Node, Tensor
from ..graph.schema import GraphDef, NodeDef, copied
from ..graph.snapshot import Snapshot
from ..wording import did_you_mean
from .editor import Editor
from .placing import Site, check_name, place

# Attrs that name something shared across a whole graph.
_GLOBAL_NAMES = ("frame_name", "shared_name")


def merge(editor: Editor, other: Snapshot, prefix: str = "") -> list[Node]:
    """Without a `prefix`, the new nodes may read the model's own."""
    model, main = editor.model, editor.model.main
    source = Model(other) if prefix else None
    header, renamed = _free_function_names(model, other.header)
    model.put_header(header, with_versions=False)
    nodes: dict[str, Node] = {}
    for record in other.records:
        node = Node(main, copied(record.proto), (), record.weights)
        if nodes.setdefault(node.name, node) is not node:
            raise MisfitError(f"there are two nodes named {node}")
        _rename_calls(node.proto, renamed)
        node.op = node.proto.op
        if source:
            _prefix_attrs(node.proto, prefix)
            if node.op == "Placeholder" and source.declared_shape(node) is None:
                node.proto.attr["shape"].shape.CopyFrom(shapes.to_proto(None))

    for node in nodes.values():
        node.inputs, node.controls = _wired(node.proto, nodes, None if prefix else main)
    for name, node in nodes.items():
        main.add(node, check_name(prefix + name), float("inf"))
        node.edited = not prefix  # a whole graph's claims about its shapes still hold
    added = list(nodes.values())
    ends = [node for node in added if not node.followers and node.op not in ops.STATE]
    for node in endpoints.likely_outputs(added) if prefix else ends:
        editor.offer(node)
    return added


def put(editor: Editor, other: Snapshot) -> None:
    """Write nodes, functions and versions as they are, over those of the same names. Nothing is inferred."""
    model, main = editor.model, editor.model.main
    model.put_header(other.header)
    protos = {record.proto.name: record for record in other.records}
    if len(protos) < len(other.records):
        raise MisfitError("two of these nodes have the same name")
    added = {
        name: Node(main, NodeDef(op="NoOp")) for name in protos if not (name in main.names and main.names[name].live)
    }
    for name, node in added.items():
        main.add(node, check_name(name), float("inf"))
    for name, record in protos.items():
        main.overwrite(main.names[name], copied(record.proto), record.weights, *_wired(record.proto, {}, main))
        main.kept.add(main.names[name])
        model.verbatim.add(main.names[name])
    for function in other.header.library.function:
        model.verbatim.update(model.function(function.signature.name).names.values())
    for node in endpoints.likely_outputs(list(added.values())):
        editor.offer(node)


def _wired(proto: NodeDef, nodes: Mapping[str, Node], graph: Graph | None) -> tuple[list[Tensor], dict[Node, None]]:
    """A message's inputs and control inputs, among `nodes` or else those of a graph."""

    def named(name: str) -> Node:
        if name in nodes:
            return nodes[name]
        if not graph or name not in graph.names:
            hint = did_you_mean(name, [*nodes, *(graph.names if graph else ())])
            raise MisfitError(f"{proto.name} reads {name}, but there is no such node", hint)
        tensor = Tensor(graph.names[name])
        return tensor.node if tensor.node.live else place(tensor, Site(graph, (), 0, name)).node

    data = [split_port(text) for text in proto.input if not text.startswith("^")]
    controls = {named(text[1:]): None for text in proto.input if text.startswith("^")}
    return [Tensor(named(name), port) for name, port in data], controls


def _prefix_attrs(proto: NodeDef, prefix: str) -> None:
    if attr := colocation_attr([prefix + name for name in colocation(proto)]):
        proto.attr["_class"].CopyFrom(attr)
    for key in _GLOBAL_NAMES:
        if key in proto.attr and proto.attr[key].s:
            proto.attr[key].s = prefix.encode() + proto.attr[key].s


def _free_function_names(model: Model, header: GraphDef) -> tuple[GraphDef, dict[str, str]]:
    """The other graph's functions, renamed where the model has one of the same name."""
    names = [function.signature.name for function in header.library.function]
    taken = {*model.library, *names}
    renamed = {}
    for name in names:
        if name in model.library:
            renamed[name] = next(new for number in count(1) if (new := f"{name}_{number}") not in taken)
            taken.add(renamed[name])
    return _with_names(header, renamed), renamed


def rename_functions(model: Model, renamed: dict[str, str]) -> None:
    model.store_functions()
    callers = [
        node for graph in (model.main, *map(model.function, model.library)) for node in model.calls.within(graph)
    ]
    model.rename_functions(renamed, _with_names(model.header, renamed))
    for node in callers:
        proto, was_edited = copied(node.proto), node.edited
        _rename_calls(proto, renamed)
        node.graph.set_op(node, proto.op)
        for key, attr in proto.attr.items():
            node.graph.set_attr(node, key, attr)
        node.edited = was_edited  # it computes what it did


def _with_names(header: GraphDef, renamed: dict[str, str]) -> GraphDef:
    header = copied(header)
    for function in header.library.function:
        function.signature.name = renamed.get(function.signature.name, function.signature.name)
        for proto in function.node_def:
            _rename_calls(proto, renamed)
    for gradient in header.library.gradient:
        gradient.function_name = renamed.get(gradient.function_name, gradient.function_name)
        gradient.gradient_func = renamed.get(gradient.gradient_func, gradient.gradient_func)
    return header


def _rename_calls(proto: NodeDef, renamed: dict[str, str]) -> None:
    if not renamed:
        return
    proto.op = renamed.get(proto.op, proto.op)
    for attr in proto.attr.values():
        for function in [attr.func] if attr.HasField("func") else attr.list.func:
            function.name = renamed.get(function.name, function.name)
