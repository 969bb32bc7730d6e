"""Copies of two graphs with their calls inlined, so that tensors inside functions can be compared."""

from __future__ import annotations

from itertools import count

from ..edit.editor import Editor
from ..edit.inlining import inline_all, short_name
from ..graph.model import Model
from ..graph.node import Tensor
from ..graph.snapshot import Snapshot
from .lineage import Lineage, Pair


def opened(lineage: Lineage) -> Lineage:
    """Nodes in functions have no lasting ids, so those that come out of one are matched by name."""
    known = {record.id for model in (lineage.before, lineage.after) for record in model.latest.records}
    known |= {key for snapshot in lineage.history for key in (*snapshot.changes, *(snapshot.outputs or ()))}
    olds = {record.id for record in lineage.before.latest.records}
    fresh, ids = count(max(known) + 1), dict[tuple[str, int], int]()

    def flattened(model: Model) -> Model:
        work = Model(model.latest, lambda: lineage.before.registered, model.externs)
        inline_all(Editor(work))
        snapshot, own = work.snapshot(), {record.id for record in model.latest.records}
        new_ids, seen = {}, dict[str, int]()
        for record in work.records():
            if record.id not in own or record.id not in olds:  # the patch may have inlined it
                name = short_name(record.proto.name)
                seen[name] = seen.get(name, -1) + 1
                new_ids[record.id] = ids.setdefault((name, seen[name]), record.id if record.id in own else next(fresh))
        records = {new_ids.get(r.id, r.id): r._replace(id=new_ids.get(r.id, r.id)) for r in snapshot.records}
        outputs = {slot: (new_ids.get(key, key), port) for slot, (key, port) in (snapshot.outputs or {}).items()}
        flat = Snapshot(dict(records), snapshot.header, outputs=outputs)
        return Model(flat, lambda: lineage.before.registered, model.externs, model.stored)

    after = flattened(lineage.after)  # first, so that nodes which the patch has inlined keep their ids
    return Lineage(flattened(lineage.before), after, lineage.history, lineage.has_keys)


def namesakes(pair: Pair, flat: Lineage) -> Pair | None:
    """A pair's tensors in the opened graphs."""
    old, new = flat.before.main.names.get(pair.old.node.name), flat.after.main.names.get(pair.new.node.name)
    return Pair(Tensor(old, pair.old.port), Tensor(new, pair.new.port)) if old and new else None
