"""The use-def graph and the primitives that edit it.

The primitives keep names, uses, control edges and `_class` in step, and cost what they touch.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ..diagnostics import InputError, MisfitError
from . import dtypes, ops, shapes, walk
from .node import MAX_PORTS, Node, Tensor, Use
from .schema import AttrValue, NodeDef, copied
from .snapshot import Record

if TYPE_CHECKING:
    from .model import Model

_LOCATION = b"loc:@"


class Graph:
    """The main graph of a model. A function's body is a subclass that spells tensors differently."""

    def __init__(self, model: Model, name: str = "") -> None:
        self.model = model
        self.name = name
        self.names: dict[str, Node] = {}  # live nodes and orphans
        self.by_op: defaultdict[str, dict[Node, None]] = defaultdict(dict)  # live nodes
        self.results: dict[Node, None] = {}  # the RESULT nodes that read the outputs
        self.missing: dict[str, Node] = {}  # read but not defined
        self.moved: dict[Tensor, Tensor] = {}  # what took the place of a removed node's outputs
        self.maybe_unread: list[Node] = []  # lost a reader since orphans were last collected
        self.kept: set[Node] = set()  # to stay although nothing reads them
        self._colocated: defaultdict[str, dict[Node, None]] = defaultdict(dict)
        self._suffixes: dict[str, int] = {}

    def load(self, records: Sequence[Record]) -> None:
        nodes = [Node(self, record.proto, (), record.weights) for record in records]
        for rank, (node, record) in enumerate(zip(nodes, records, strict=True)):
            if node.name in self.names:
                raise InputError(f"the graph has two nodes named {node}")
            node.id, node.record, node.rank = record.id, record, rank
            self.names[node.name] = node
        for node in nodes:
            for text in node.proto.input:
                if text[:1] == "^":
                    node.controls[self.named(text[1:])] = None
                else:
                    node.inputs.append(self.parse(text))
            self._link(node)

    # Reading

    def nodes(self) -> list[Node]:
        """The live nodes, in graph order."""
        return in_order(node for node in self.names.values() if node.live and node.op != ops.ARGUMENT)

    def with_op(self, names: Iterable[str]) -> list[Node]:
        return in_order(node for op in names for node in self.by_op.get(op, ()))

    @property
    def outputs(self) -> list[Tensor]:
        return [tensor for result in self.results for tensor in result.inputs]

    @property
    def has_control_flow(self) -> bool:
        return any(self.by_op.get(op) for op in ("Switch", "RefSwitch", "Enter", "RefEnter"))

    def named(self, name: str) -> Node:
        """The node of that name, or a stand-in if the graph lacks it: broken graphs must load."""
        node = self.names.get(name) or self.missing.get(name)
        if node is None:
            node = self.missing[name] = Node(self, NodeDef(name=name, op=ops.MISSING))
            node.id, node.live = self.model.new_id(), True
        return node

    def parse(self, text: str) -> Tensor:
        name, port = split_port(text)
        return Tensor(self.named(name), port)

    def spell(self, tensor: Tensor) -> str:
        return tensor.name

    def follow(self, tensor: Tensor) -> Tensor:
        """The tensor, or the one that edits have put in its place."""
        trail = []
        while tensor in self.moved:
            trail.append(tensor)
            tensor = self.moved[tensor]
        for stop in trail[:-1]:
            self.moved[stop] = tensor
        return tensor

    def fresh_name(self, wish: str) -> str:
        name = wish
        while name in self.names or name in self.missing:
            self._suffixes[wish] = self._suffixes.get(wish, 0) + 1
            name = f"{wish}_{self._suffixes[wish]}"
        return name

    def to_record(self, node: Node) -> Record:
        """The node as a record: the one that it was read from, if it still says the same."""
        inputs = [self.spell(t) for t in node.inputs] + ["^" + control.name for control in node.controls]
        old = node.record
        if old:
            spellings = {text.removesuffix(":0"): text for text in old.proto.input}
            inputs = [spellings.get(text, text) for text in inputs] if not self.name else inputs
            same_text = old.proto.name == node.name and old.proto.input == inputs
            if same_text and old.id == node.id and old.weights is node.weights and old.proto == node.proto:
                return old
        proto = self._own_proto(node)
        proto.name = node.name
        proto.input[:] = inputs
        node.record = Record(node.id, proto, node.weights)
        return node.record

    # Editing

    def add(self, node: Node, name: str, rank: float, identity: int | None = None) -> None:
        """Make a draft live. `identity` is the id of a node that it succeeds."""
        self._claim(name, node)
        node.id = self.model.new_id() if identity is None else identity
        node.rank, node.is_new, node.edited = rank, True, True
        self.revive(node)
        if stand_in := self.missing.pop(name, None):
            for reader, position in list(stand_in.uses):
                self.set_input(reader, position, Tensor(node, reader.inputs[position].port))
            for follower in list(stand_in.followers):
                self.swap_control(follower, stand_in, [node])

    def revive(self, node: Node) -> None:
        """Bring an orphan back. Its producers must be live."""
        self._link(node)
        self.model.note(node, "added")

    def add_result(self, tensor: Tensor, identity: int | None = None) -> Node:
        result = Node(self, NodeDef(op=ops.RESULT), [tensor])
        result.id, result.live = self.model.new_id() if identity is None else identity, True
        tensor.node.uses[Use(result, 0)] = None
        self.results[result] = None
        return result

    def remove_result(self, result: Node) -> None:
        del self.results[result]
        self._unlink_inputs(result)
        self.model.note(result)

    def set_input(self, node: Node, position: int, tensor: Tensor) -> None:
        old = node.inputs[position]
        if old == tensor:
            return
        use = Use(node, position)
        del old.node.uses[use]
        self.maybe_unread.append(old.node)
        node.inputs[position] = tensor
        tensor.node.uses[use] = None
        node.former_inputs = node.former_inputs or {}
        node.former_inputs.setdefault(position, old)
        self.model.note(node)

    def swap_control(self, node: Node, old: Node | None, new: Iterable[Node]) -> None:
        """Drop one control input, if given, and add others."""
        if old:
            del node.controls[old], old.followers[node]
            self.maybe_unread.append(old)
        added = [control for control in new if control is not node and control not in node.controls]
        for control in added:
            node.controls[control] = control.followers[node] = None
        if old or added:
            self.model.note(node)

    def set_attr(self, node: Node, key: str, value: AttrValue | None, weights: memoryview | None = None) -> None:
        """Set an attr or, with None, drop it. `weights` go with a constant's `value`."""
        holds_weights = key == "value" and (node.weights is not None or weights is not None)
        if not holds_weights and node.proto.attr.get(key) == value:
            return
        if key == "shape" and node.op in ops.PLACEHOLDERS and value is not None:
            node.narrowed = True
            node.edited |= not shapes.implies(shapes.from_proto(value.shape), self.model.declared_shape(node))
        else:
            node.edited |= _may_reshape(node, key, value)
        attrs = self._own_proto(node).attr
        if value is None:
            del attrs[key]
        else:
            attrs[key].CopyFrom(value)
        if holds_weights:
            node.weights = weights
        if key == "_class":
            self._index_colocation(node)
        self.model.note(node)

    def set_device(self, node: Node, device: str) -> None:
        if node.proto.device != device:
            self._own_proto(node).device = device
            self.model.note(node)

    def set_op(self, node: Node, op: str) -> None:
        if node.op != op:
            del self.by_op[node.op][node]
            self.forget_full_type(node)
            node.op = node.proto.op = op
            self.by_op[op][node] = None
            node.edited = True
            self.model.note(node)

    def overwrite(
        self, node: Node, proto: NodeDef, weights: memoryview | None, inputs: list[Tensor], controls: dict[Node, None]
    ) -> None:
        """Change all of a node but its name and its readers."""
        self._unlink_inputs(node)
        del self.by_op[node.op][node]
        node.proto, node.op, node.weights, node.inputs, node.controls = proto, proto.op, weights, inputs, controls
        node.types, node.former_inputs, node.edited = None, None, True
        self._link(node)
        self.model.note(node)

    def forget_full_type(self, node: Node) -> None:
        """Drop TensorFlow's own record of the types of a node's outputs."""
        self._own_proto(node).ClearField("experimental_type")

    def rename(self, names: dict[Node, str]) -> None:
        """Rename nodes all at once, so that two can trade names."""
        names = {node: name for node, name in names.items() if name != node.name}
        spellings = {node.name: name for node, name in names.items()}
        for node in names:
            del self.names[node.name]
        for node, name in names.items():
            self._claim(name, node)
            for changed in (node, *node.readers(), *node.followers):
                self.model.note(changed)
        self._recolocate(dict(spellings))

    def reorder(self, nodes: Sequence[Node]) -> None:
        """Put the live nodes in this order."""
        if nodes != self.nodes():
            for rank, node in enumerate(nodes):
                node.rank = rank
            self.model.note(nodes[0])

    def retire(self, node: Node) -> None:
        """Make an unread node an orphan: out of the graph, but still known by name."""
        assert not node.uses, "only unread nodes retire"
        for follower in list(node.followers):
            self.swap_control(follower, node, [])
        self._unlink_inputs(node)
        del self.by_op[node.op][node]
        node.live = False
        self._recolocate({node.name: None})
        self.model.note(node, "removed")

    def remove(self, nodes: Iterable[Node]) -> None:
        """Remove nodes that only each other read, and the control edges from them."""
        doomed = list(nodes)
        for node in doomed:
            self._unlink_inputs(node)
        for node in doomed:
            if node.live:
                self.retire(node)
            if self.names.get(node.name) is node:
                del self.names[node.name]
            node.removed = True

    def release_name(self, node: Node) -> None:
        """Free the name of a node that is about to be removed. `_class` keeps it, for the successor."""
        del self.names[node.name]
        self.model.note(node)

    def _claim(self, name: str, node: Node) -> None:
        holder = self.names.get(name)
        if holder and holder.live:
            raise MisfitError(f"there is already a node named {holder}")
        if holder:  # an orphan makes way
            holder.name = self.fresh_name(name)
            self.names[holder.name] = holder
        node.name = name
        self.names[name] = node

    def _own_proto(self, node: Node) -> NodeDef:
        """The node's message, to change."""
        node.types = None
        if node.record and node.record.proto is node.proto:
            node.proto = copied(node.proto)
        return node.proto

    def _link(self, node: Node) -> None:
        node.live = True
        self.by_op[node.op][node] = None
        for position, tensor in enumerate(node.inputs):
            tensor.node.uses[Use(node, position)] = None
        for control in node.controls:
            control.followers[node] = None
        if "_class" in node.proto.attr:
            self._index_colocation(node)

    def _unlink_inputs(self, node: Node) -> None:
        for position, tensor in enumerate(node.inputs):
            tensor.node.uses.pop(Use(node, position), None)
        for control in node.controls:
            control.followers.pop(node, None)
        self.maybe_unread += node.producers()

    def _index_colocation(self, node: Node) -> None:
        for name in colocation(node.proto):
            self._colocated[name][node] = None

    def _recolocate(self, spellings: dict[str, str | None]) -> None:
        """Make `_class` attrs follow renamed nodes and forget departed ones."""
        gone = [name for name, new in spellings.items() if new or not self._is_live(name)]
        for node in {node: None for name in gone for node in self._colocated.pop(name, ())}:
            names = [new for name in colocation(node.proto) if (new := spellings.get(name, name))]
            if not node.removed and (node not in self.model.verbatim or any(spellings.values())):
                self.set_attr(node, "_class", colocation_attr(names))

    def _is_live(self, name: str) -> bool:
        return name in self.names and self.names[name].live


def _may_reshape(node: Node, key: str, value: AttrValue | None) -> bool:
    """Whether setting an attr can change a shape downstream. Other weights of the same shape cannot."""
    if node.op == "Const" and key == "value" and value is not None and key in node.proto.attr:
        old, new = node.proto.attr[key].tensor, value.tensor
        dtype = dtypes.from_enum(new.dtype)
        is_weights = dtype is not None and dtype.kind == "float" and len(new.tensor_shape.dim) > 0
        return not (is_weights and old.dtype == new.dtype and old.tensor_shape == new.tensor_shape)
    return not key.startswith("_") and key != "output_shapes"


def split_port(text: str) -> tuple[str, int]:
    """`split:1` as ("split", 1)."""
    if ":" in text:
        name, _, port = text.rpartition(":")
        if port.isdecimal() and len(port) < len(str(MAX_PORTS)):
            return name, int(port)
    return text, 0


def colocation(proto: NodeDef) -> list[str]:
    """The names of the nodes that this one must share a device with."""
    entries = proto.attr["_class"].list.s if "_class" in proto.attr else ()
    return [entry.removeprefix(_LOCATION).decode(errors="replace") for entry in entries]


def prerequisites(node: Node) -> list[Node]:
    """The nodes without which it does not import: its producers, and those that it is colocated with."""
    return [*node.producers(), *filter(None, map(node.graph.names.get, colocation(node.proto)))]


def colocation_attr(names: Sequence[str]) -> AttrValue | None:
    entries = [_LOCATION + name.encode() for name in names]
    return AttrValue(list=AttrValue.ListValue(s=entries)) if entries else None


def in_order(nodes: Iterable[Node]) -> list[Node]:
    return sorted(nodes, key=lambda node: node.rank)


def file_order(graph: Graph) -> list[Node]:
    """Graph order, with each new node moved up before its first reader: a sorted graph stays sorted."""
    nodes = graph.nodes()
    readers = {reader for node in nodes if node.is_new for reader in (*node.readers(), *node.followers)}
    return list(walk.postorder(nodes, lambda n: [p for p in walk.earlier(n) if p.is_new] if n in readers else ()))
