"""What became of a model's nodes in a patch, for all that names them from outside the graph."""

from __future__ import annotations

import heapq

from ..graph import ops, walk
from ..graph.effects import changes_state
from ..graph.graph import colocation, colocation_attr, prerequisites, split_port
from ..graph.model import Model
from ..graph.node import Node, Tensor
from ..graph.schema import GraphDef, copied
from ..graph.snapshot import Record, Snapshot
from ..verify.lineage import Lineage
from . import gradients


class Survivors:
    def __init__(self, whole: Model, lineage: Lineage) -> None:
        self.whole, self.lineage, self.patched = whole, lineage, lineage.after
        self._revived: dict[Node, str] = {}
        now = {result.id: result.inputs[0] for result in self.patched.main.results}
        self._outputs = {each.inputs[0].ref: now.get(each.id) for each in lineage.before.main.results}
        self._taken = set(self.patched.main.names)
        self.lost_gradients: set[str] = set()

    def is_known(self, name: str) -> bool:
        return split_port(name)[0] in self.whole.main.names

    def follow(self, name: str) -> str | None:
        """The present name of a tensor or node, or of what took its place."""
        old = self.whole.main.parse(name)
        if old.node in self._revived:
            return self.keep(name)
        new = self._outputs.get(old.ref) or self.lineage.successor(old)
        return new and _spelled(new.node.name, new.port, like=name)

    def keep(self, name: str) -> str:
        """As `follow`, for what a loader cannot do without. If it is gone or is something else now, it comes back."""
        old = self.whole.main.parse(name)
        if old.node.op == ops.MISSING:
            return name
        behind = walk.reach([old.node], lambda node: [] if self._name(node) else prerequisites(node))
        for node in [node for node in behind if not self._name(node)]:
            self._revive(node)
        return _spelled(self._name(old.node) or name, old.port, like=name)

    def graph(self, records: list[Record], header: GraphDef, all_functions: bool) -> Snapshot:
        """The patched graph with what has come back, near its old place."""
        revived = sorted(self._revived, key=lambda node: node.id)
        old = {record.id for record in self.whole.latest.records}
        merged = heapq.merge(records, map(self._record, revived), key=lambda r: r.id if r.id in old else -1)
        wanted = self.whole.library if all_functions else [f.name for f in self.whole.calls.reached_by(revived)]
        if lacking := [self.whole.library[name] for name in wanted if name not in self.patched.library]:
            header = copied(header)
            header.library.function.extend(lacking)
            if all_functions:
                for field in ("gradient", "registered_gradients"):
                    have = getattr(header.library, field)
                    have.extend([each for each in getattr(self.whole.header.library, field) if each not in have])
        header = gradients.without(header, self.lost_gradients)
        return Snapshot({index: record._replace(id=index) for index, record in enumerate(merged)}, header)

    def _name(self, old: Node) -> str | None:
        if old in self._revived or old.op == ops.MISSING:
            return self._revived.get(old, old.name)
        heir = self.patched.tensor((old.id, 0))
        is_same = heir and (heir.node.op == old.op or (old.op not in ops.STATE and changes_state(old)))
        return heir.node.name if heir and is_same else None

    def _revive(self, node: Node) -> None:
        name = node.name
        while name in self._taken or (name != node.name and name in self.whole.main.names):
            name += "_saved"
        self._taken.add(name)
        self._revived[node] = name

    def _record(self, node: Node) -> Record:
        assert node.record
        proto = copied(node.proto)
        proto.name = self._revived[node]
        proto.input[:] = [
            "^" + self.keep(text[1:]) if text.startswith("^") else self.keep(text) for text in proto.input
        ]
        if attr := colocation_attr([self.keep(name) for name in colocation(proto)]):
            proto.attr["_class"].CopyFrom(attr)
        return node.record if proto == node.proto else Record(node.id, proto, node.weights)


def _spelled(name: str, port: int, like: str) -> str:
    """To TensorFlow's loaders `x` is a node, and `x:0` its tensor."""
    return f"{name}:{port}" if ":" in like else name


def full_name(tensor: Tensor) -> str:
    return f"{tensor.node.name}:{tensor.port}"
