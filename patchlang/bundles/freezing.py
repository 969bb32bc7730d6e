"""Freezing, as edits of a job, so that it is checked against its source like any patch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..diagnostics import InputError
from ..edit import drafts
from ..edit.inlining import inline_all
from ..edit.placing import Site
from ..engine import names
from ..engine.job import Job
from ..engine.scope import new_scope
from ..formats.bundle import ports
from ..graph import liveness, ops, walk
from ..graph.arrays import Array
from ..graph.model import state_key
from ..graph.node import Node, Tensor
from ..wording import counted, listing
from .ends import make_ends, name_ends
from .unpacking import Unpacked
from .variables import make_constant

TABLES_INIT = "init_all_tables"


def freeze(job: Job, unpacked: Unpacked, outputs: Sequence[str]) -> list[str]:
    """Gives what a user must know."""
    model, editor, main = job.model, job.editor, job.model.main
    are_keys = all(name in unpacked.names("outputs") and name not in main.names for name in outputs)
    labels = make_ends(job, unpacked, outputs) if are_keys else _name_outputs(job, outputs)
    inputs = [node for node in labels if node.op in ops.INPUTS]
    _keep_needed(job, unpacked, inputs)
    inline_all(editor)
    _keep_needed(job, unpacked, inputs)
    variables = {node: _value(node, job, unpacked) for node in main.with_op(ops.VARIABLES)}
    _keep_needed(job, unpacked, inputs, variables)
    updated = make_constant(editor, {node: value for node, value in variables.items() if node.live})
    tables = list({state_key(node): node for graph in model.graphs() for node in graph.with_op(ops.TABLES)}.values())
    fills = [
        _fill(table, read(), job)
        if (read := unpacked.stored.get(state_key(table)))
        else next(iter(liveness.initializers(table)), None)
        for table in tables
    ]
    editor.settle()
    model.believe_shapes()  # freezing changes none
    model.remove_functions(model.uncalled_functions())
    notes = [f"froze {counted(len(variables), 'variable')}"] if variables else []
    notes += name_ends(job, labels)
    if initializers := list(filter(None, fills)):
        group = editor.add(
            drafts.build(main, "NoOp", []), Site(main, (), float("inf"), ""), main.fresh_name(TABLES_INIT)
        )
        main.swap_control(group.node, None, initializers)
        notes.append(f"run {group} once before the outputs, to fill {counted(len(tables), 'table')}")
    if updated:
        notes.append(f"left out the updates of {listing(updated, most=2)}, which a branch makes")
    if writers := _other_writers(unpacked):
        notes.append(f"variables keep their saved values, although the signatures {listing(writers)} change them")
    return notes


def _name_outputs(job: Job, outputs: Sequence[str]) -> dict[Node, list[str]]:
    tensors = names.given_tensors(outputs, new_scope(job), "an output")
    slots = {result.inputs[0]: result for result in job.model.main.results}
    job.editor.set_outputs([(tensor, slots.get(tensor)) for tensor in dict.fromkeys(tensors)])
    return {}


def _keep_needed(job: Job, unpacked: Unpacked, inputs: list[Node], known: Mapping[Node, Array] = {}) -> None:
    """What has a stored or known value needs no initialiser."""
    main = job.model.main

    def producers(node: Node) -> list[Node]:
        is_filled = state_key(node) in unpacked.stored or node in known
        return node.producers() + (liveness.initializers(node)[:1] if node.op in ops.STATE and not is_filled else [])

    needed = set(walk.reach([*main.results, *inputs], producers))
    main.remove([node for node in main.nodes() if node not in needed])
    job.editor.settle()


def _value(variable: Node, job: Job, unpacked: Unpacked) -> Array:
    if read := unpacked.stored.get(state_key(variable)):
        return np.asarray(read()[0])
    # A local variable is not saved, and a loader initialises it.
    first = [node.inputs[1] for node in liveness.initializers(variable)[:1]]
    is_local = bool(unpacked.stored) or bool(unpacked.file.bundle and unpacked.file.bundle.is_saved_model)
    value = job.values.known(first[0]) if first and is_local else None
    if value is None:
        raise InputError(f"{unpacked.file.name} has no trained value for the variable {variable}")
    return value


def _fill(table: Node, contents: list[Array], job: Job) -> Node:
    main = job.model.main
    handle = drafts.clone(table) if table.graph.name else table
    op = "LookupTableImportV2" if table.op.endswith("V2") else "LookupTableImport"
    fill = drafts.build(main, op, [Tensor(handle), *contents])
    return job.editor.add(fill, Site(main, (), float("inf"), table.name), main.fresh_name(f"{table.name}/fill")).node


def _other_writers(unpacked: Unpacked) -> list[str]:
    bundle, whole = unpacked.file.bundle, unpacked.whole

    def writes(signature: Any) -> bool:
        ends = [unpacked.tensor(port).node for port in ports(signature.outputs)]
        nodes = list(walk.reach(ends, Node.producers))
        inner = [op for function in whole.calls.reached_by(nodes) for op in function.by_op] if whole else []
        return any(map(ops.writes_state, [*(node.op for node in nodes), *inner]))

    others = {key: each for key, each in bundle.all_signatures.items() if key != bundle.chosen} if bundle else {}
    return [key for key, signature in others.items() if writes(signature)]
