"""A model as a patch sees it: with its signatures' tensors as outputs, and without its savers.

A loader feeds a saver's and an asset's constants by name, so a pass that folded or merged them would break the
model unseen. They are set aside here, and `repacking` puts them back.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from ..diagnostics import InputError
from ..formats.bundle import Bundle, Port, ports
from ..formats.files import GraphFile
from ..graph import attrs, dtypes, endpoints, liveness, ops, walk
from ..graph.arrays import Array
from ..graph.graph import prerequisites
from ..graph.model import Model, Stored, state_key
from ..graph.node import Node, Tensor
from ..graph.schema import SaverDef
from ..graph.snapshot import Snapshot
from ..runtime.client import TensorFlow
from ..runtime.weights import Checkpoint, read_vocabulary
from . import tracing
from .twins import twins


@dataclass
class Unpacked:
    file: GraphFile
    snapshot: Snapshot
    whole: Model | None = None  # as it is in the file, for a SavedModel or checkpoint
    aside: list[Node] = field(default_factory=list)  # the nodes of `whole` that must come back
    slots: dict[Tensor, int] = field(default_factory=dict)  # the ids under which the snapshot has these outputs
    groups: list[set[int]] = field(default_factory=list)  # the slots of each signature
    twins: dict[str, str] = field(default_factory=dict)  # signatures that repeat another, with that one
    stored: Stored = field(default_factory=dict)

    @property
    def signatures(self) -> dict[str, Any]:
        """Those that the patch sees."""
        listed = self.file.bundle.signatures if self.file.bundle else {}
        return {key: signature for key, signature in listed.items() if key not in self.twins}

    def tensor(self, port: Port) -> Tensor:
        assert self.whole
        tensor = self.whole.main.parse(port.tensor)
        if tensor.node.op == ops.MISSING:
            raise InputError(f"a signature of {self.file.name} names {port.tensor}, which the graph lacks")
        return tensor

    def require_weights(self, tf: TensorFlow) -> None:
        bundle = self.file.bundle
        if (
            bundle
            and self.whole
            and self.whole.main.with_op(ops.VARIABLES)
            and (self.stored or not bundle.is_saved_model)
        ):
            Checkpoint(bundle, tf).locate(needs_data=True)

    def names(self, side: str) -> dict[str, list[str]]:
        """The tensors for each key among the signatures' `inputs` or `outputs`."""
        found: dict[str, list[str]] = {}
        for signature in self.signatures.values():
            for port in ports(getattr(signature, side)):
                found.setdefault(port.label, []).append(self.tensor(port).name)
        return found


def unpack(file: GraphFile, tf: TensorFlow) -> Unpacked:
    if not (bundle := file.bundle):
        return Unpacked(file, file.snapshot)
    whole = Model(file.snapshot, lambda: tf.ops)
    unpacked = Unpacked(file, file.snapshot, whole, twins=twins(whole, bundle))

    def tensors(signatures: Iterable[Any], *sides: str) -> list[Tensor]:
        return [unpacked.tensor(port) for each in signatures for side in sides for port in ports(getattr(each, side))]

    chosen = unpacked.signatures.values()
    unpacked.slots = {tensor: whole.new_id() for tensor in dict.fromkeys(tensors(chosen, "outputs"))}
    unpacked.groups = [{unpacked.slots[tensor] for tensor in tensors([each], "outputs")} for each in chosen]
    needed = set(liveness.with_initializers([t.node for t in tensors(chosen, "inputs", "outputs")], prerequisites))
    served = set(walk.reach([t.node for t in tensors(chosen, "inputs", "outputs")], prerequisites))
    fed = [whole.main.parse(name).node for name in (*_filenames(bundle), *bundle.assets)]
    origins = tracing.origins(whole, bundle)
    fed += [how.call for how in origins.values() if isinstance(how, tracing.Constants)]
    unpacked.aside = _with_suppliers(fed, served)
    others = [t.node for t in tensors(bundle.all_signatures.values(), "inputs", "outputs")]
    hidden = {*unpacked.aside, *_with_suppliers([node for node in others if node not in needed], needed)}
    hidden_ids = {node.id for node in hidden}
    records = {record.id: None if record.id in hidden_ids else record for record in file.snapshot.records}
    likely = [] if chosen else _likely_outputs([node for node in whole.main.nodes() if node not in hidden])
    outputs = {slot: t.ref for t, slot in unpacked.slots.items()} | {whole.new_id(): t.ref for t in likely} or None
    unpacked.snapshot = Snapshot(records, file.snapshot.header, outputs=outputs)
    read = partial(_read, bundle, Checkpoint(bundle, tf), tf)
    unpacked.stored = {state_key(node): cache(partial(read, node, how)) for node, how in origins.items()}
    return unpacked


def _likely_outputs(nodes: list[Node]) -> list[Tensor]:
    """A graph for training has many loose ends. Those that no data reaches are none of its results."""
    sources = [node for node in nodes if node.op in ops.PLACEHOLDERS or "GetNext" in node.op or "Dequeue" in node.op]
    data = [node for node in sources if Tensor(node).dtype is not dtypes.BOOL]
    fed = set(walk.reach(data, lambda node: [other for other in node.readers() if other.op not in ops.SHAPE_READERS]))
    return [tensor for node in endpoints.likely_outputs(nodes) if node in fed for tensor in endpoints.results_of(node)]


def _filenames(bundle: Bundle) -> list[str]:
    listed = bundle.meta.collection_def["savers"].bytes_list.value if "savers" in bundle.meta.collection_def else ()
    savers = [bundle.meta.saver_def, *map(SaverDef.FromString, listed)]
    return [saver.filename_tensor_name for saver in savers if saver.filename_tensor_name]


def _with_suppliers(starts: list[Node], spared: set[Node]) -> list[Node]:
    """All that comes after these nodes, and what only that reads. State and its initialisers stay."""

    def consumers(node: Node) -> list[Node]:
        return [other for other in (*node.readers(), *node.followers) if other not in spared]

    found = dict.fromkeys(walk.reach([n for n in starts if n not in spared and n.op != ops.MISSING], consumers))
    for node in reversed(list(walk.postorder(list(found), Node.producers))):
        is_spare = node not in spared and node.op not in ops.STATE and not ops.writes_state(node.op)
        is_plain = node.op != ops.MISSING and not node.graph.model.calls.callees(node)
        if is_spare and is_plain and all(other in found for other in consumers(node)):
            found[node] = None
    return list(found)


def _read(bundle: Bundle, checkpoint: Checkpoint, tf: TensorFlow, state: Node, how: tracing.Provenance) -> list[Array]:
    if isinstance(how, tracing.Vocabulary):
        return read_vocabulary(state, how.initializer, bundle.own(bundle.file.parent / "assets" / how.asset), tf)
    if isinstance(how, tracing.Constants):
        return [attrs.value_of(node, "value") for node in how.nodes]
    return list(map(checkpoint.read, how))
