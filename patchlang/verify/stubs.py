"""An op that cannot run here gives the same values only if it is the same op on the same inputs."""

from __future__ import annotations

from ..graph import attrs
from .findings import Finding, measured
from .lineage import Pair
from .trial import Side, Trial, is_fetchable


def judge(trial: Trial, side: Side, pair: Pair, tolerance: float | None) -> Finding | None:
    """None if the stubs behind the pair leave its own values to decide."""
    copies = side.session.copy, trial.new.session.copy
    if not any(copy.changes["stubbed"] for copy in copies):
        return None
    olds = {node.id: node for node in trial.stubs_behind([pair.old])}
    strangers = [node for copy in copies for node in copy.changes["faked"]]
    for new in trial.stubs_behind([pair.new]):
        old = olds.pop(new.id, None)
        if old is None or len(old.inputs) != len(new.inputs) or not attrs.same_settings(old, new):
            strangers.append(new)
            continue
        for inputs in [pair for pair in map(Pair, old.inputs, new.inputs) if all(map(is_fetchable, pair))]:
            if (finding := measured(trial, side, inputs, tolerance)).status == "changed":
                finding.notes.append(f"this is measured at {inputs.new}, an input of {new.described}")
                return finding
    # A stub that is gone is no loss if an input has taken its place.
    for tensor in [t for old in olds.values() for t in old.outputs if t.uses and t in copies[0].feeds]:
        if (successor := trial.lineage.successor(tensor)) and successor not in copies[1].feeds:
            strangers.append(tensor.node)
    if not strangers:
        return None
    return Finding("unchecked", detail=f"{strangers[0].described} cannot run here; what is round it is unchanged")
