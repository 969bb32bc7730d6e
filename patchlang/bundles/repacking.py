"""Makes a whole SavedModel or checkpoint of a patched graph. The weights and assets stay as they are."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..diagnostics import MisfitError
from ..engine.job import Job
from ..formats import checkpoint, saved_model
from ..formats.binary import BinaryGraph
from ..formats.bundle import TRAIN_SIGNATURE, Bundle
from ..formats.files import encode_binary
from ..graph import ops
from ..graph.model import state_key
from ..graph.schema import copied
from ..graph.snapshot import Snapshot
from ..verify.lineage import Lineage
from ..wording import counted, listing
from . import collections, gradients, objects, signatures
from .survivors import Survivors
from .unpacking import Unpacked

_TRAIN_OPS = ("train_op", "saved_model_train_op")


@dataclass
class Repacked:
    bundle: Bundle
    meta: Any
    graph: Snapshot
    encoded: BinaryGraph
    is_edited: bool
    notes: list[str]

    def write(self, path: Path, as_folder: bool) -> None:
        if self.bundle.is_saved_model:
            saved_model.write(path, self.bundle, self.meta, self.encoded.chunks(), self.is_edited)
        else:
            as_folder = path.is_dir() or (as_folder and path.suffix not in (".ckpt", ".meta"))
            checkpoint.write(path, as_folder, self.bundle, self.meta, self.encoded.chunks())


def repack(unpacked: Unpacked, job: Job, lineage: Lineage) -> Repacked:
    bundle, whole = unpacked.file.bundle, unpacked.whole
    assert bundle and whole
    survivors = Survivors(whole, lineage)
    meta = copied(bundle.meta)
    is_edited = bool(lineage.history)
    _refuse_new_state(survivors, bundle)
    for node in unpacked.aside:
        survivors.keep(node.name)
    notes = [f"left out the graph with the tags {tags}, which is not patched" for tags in bundle.other_tags]
    kept = {key: meta.signature_def[key] for key in unpacked.signatures}
    notes += signatures.update(kept, unpacked, survivors, job.shapes)
    for key, first in unpacked.twins.items():
        kept[key] = meta.signature_def[key]
        kept[key].CopyFrom(kept[first])
    if dropped := [key for key in bundle.all_signatures if key not in kept or not kept[key].outputs]:
        notes.append(f"left out the signature{'s' if len(dropped) > 1 else ''} {listing(dropped)}")
    for key in dropped:
        del meta.signature_def[key]
    if is_edited and (set(_TRAIN_OPS) & set(meta.collection_def) or TRAIN_SIGNATURE in meta.signature_def):
        notes.append("left train_op out of the collections, since its gradients are those of the unpatched graph")
        for table, key in [(meta.signature_def, TRAIN_SIGNATURE), *((meta.collection_def, k) for k in _TRAIN_OPS)]:
            table.pop(key, None)
    notes += collections.update(meta, survivors)
    notes += objects.update(meta, survivors, job.values)
    if is_edited and (
        lost := gradients.custom(lineage.before) - (gradients.custom(lineage.after) - survivors.lost_gradients)
    ):
        notes.append(f"left out {counted(len(lost), 'custom gradient')}, so the ops' own gradients apply")
    graph = survivors.graph(job.model.records(), lineage.after.header, meta.HasField("object_graph_def"))
    if listed := meta.meta_info_def.stripped_op_list.op:
        used = {op for each in lineage.after.graphs() for op, nodes in each.by_op.items() if nodes}
        for op in sorted(used & set(job.tf.ops) - {op.name for op in listed}):
            listed.add().MergeFromString(job.tf.ops[op].SerializeToString())
    return Repacked(bundle, meta, graph, encode_binary(graph.records, graph.header), is_edited, notes)


def _refuse_new_state(survivors: Survivors, bundle: Bundle) -> None:
    known = {state_key(node): node for graph in survivors.whole.graphs() for node in graph.with_op(ops.STATE)}
    for node in survivors.patched.main.with_op(ops.STATE):
        old = known.get(state_key(node))
        settings = survivors.patched.attr_specs(node.op).keys() - {"debug_name"}
        if not old or old.op != node.op or any(old.attr(key) != node.attr(key) for key in settings):
            raise MisfitError(
                f"the patch {'changes' if old else 'adds'} {node.described}, for which the {bundle.kind} has no value",
                "use a Const in its place, or freeze the model by writing to a .pb file",
            )
