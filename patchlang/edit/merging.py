"""Adds another graph's nodes and functions to a model."""

from __future__ import annotations

from itertools import count

from ..diagnostics import MisfitError, did_you_mean
from ..graph import endpoints, ops, shapes
from ..graph.graph import colocation, colocation_attr, split_port
from ..graph.model import Model
from ..graph.node import Node, Tensor
from ..graph.schema import GraphDef, NodeDef, copied
from ..graph.snapshot import Snapshot
from .editor import Editor
from .placing import Site, check_name, place

# Attrs that name something shared across a whole graph.
_GLOBAL_NAMES = ("frame_name", "shared_name")


def merge(editor: Editor, other: Snapshot, prefix: str = "") -> list[Node]:
    """Without a `prefix`, the new nodes may read the model's own."""
    model, main = editor.model, editor.model.main
    source = Model(other) if prefix else None
    header, renamed = _free_function_names(model, other.header)
    model.add_functions(header)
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

    def named(name: str, reader: Node) -> Node:
        if name in nodes:
            return nodes[name]
        if prefix or name not in main.names:
            raise MisfitError(
                f"{reader} reads {name}, but there is no such node", did_you_mean(name, [*nodes, *main.names])
            )
        tensor = Tensor(main.names[name])
        return place(tensor, Site(main, (), 0, name)).node if not tensor.node.live else tensor.node

    for node in nodes.values():
        for text in node.proto.input:
            name, port = split_port(text.removeprefix("^"))
            if text.startswith("^"):
                node.controls[named(name, node)] = None
            else:
                node.inputs.append(Tensor(named(name, node), port))
    for name, node in nodes.items():
        main.add(node, check_name(prefix + name), float("inf"))
        node.edited = not prefix  # a whole graph's claims about its shapes still hold
    added = list(nodes.values())
    for node in (
        endpoints.likely_outputs(added) if prefix else [n for n in added if not n.followers and n.op not in ops.STATE]
    ):
        editor.offer(node)
    return added


def _prefix_attrs(proto: NodeDef, prefix: str) -> None:
    if attr := colocation_attr([prefix + name for name in colocation(proto)]):
        proto.attr["_class"].CopyFrom(attr)
    for key in _GLOBAL_NAMES:
        if key in proto.attr and proto.attr[key].s:
            proto.attr[key].s = prefix.encode() + proto.attr[key].s


def _free_function_names(model: Model, header: GraphDef) -> tuple[GraphDef, dict[str, str]]:
    """The other graph's functions, renamed where the model has one of the same name."""
    header = copied(header)
    names = [function.signature.name for function in header.library.function]
    taken = {*model.library, *names}
    renamed = {}
    for name in names:
        if name in model.library:
            renamed[name] = next(new for number in count(1) if (new := f"{name}_{number}") not in taken)
            taken.add(renamed[name])
    for function in header.library.function:
        function.signature.name = renamed.get(function.signature.name, function.signature.name)
        for proto in function.node_def:
            _rename_calls(proto, renamed)
    for gradient in header.library.gradient:
        gradient.function_name = renamed.get(gradient.function_name, gradient.function_name)
        gradient.gradient_func = renamed.get(gradient.gradient_func, gradient.gradient_func)
    return header, renamed


def _rename_calls(proto: NodeDef, renamed: dict[str, str]) -> None:
    proto.op = renamed.get(proto.op, proto.op)
    for attr in proto.attr.values() if renamed else ():
        for function in [attr.func] if attr.HasField("func") else attr.list.func:
            function.name = renamed.get(function.name, function.name)
