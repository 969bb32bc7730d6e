"""Gives a model's inputs and outputs nodes of their own, named by the keys of its signature."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

from ..edit import drafts
from ..edit.inlining import short_name
from ..edit.placing import Site
from ..engine.job import Job
from ..formats.bundle import ports
from ..graph import ops, shapes
from ..graph.node import Node, Tensor
from ..graph.schema import AttrValue
from .unpacking import Unpacked


def make_ends(job: Job, unpacked: Unpacked, only: Collection[str] = ()) -> dict[Node, list[str]]:
    """Gives each with its keys. The model must have been narrowed to one signature. `only` may pick outputs."""
    main, editor, bundle = job.model.main, job.editor, unpacked.file.bundle
    if not bundle or not bundle.signatures:
        return {}
    (signature,) = bundle.signatures.values()
    keys: dict[Node, list[str]] = {}
    cuts: dict[Tensor, Tensor] = {}

    def live(old: Tensor) -> Tensor:
        return cuts.get(old) or Tensor(main.names[old.node.name], old.port)

    for port in ports(signature.inputs):
        tensor = live(old := unpacked.tensor(port))
        if tensor.node.op not in ops.INPUTS:  # any tensor can be fed in a session
            shape = shapes.from_proto(port.holder.tensor_shape) if port.field == "name" else None
            settings = {"dtype": tensor.dtype, "shape": AttrValue(shape=shapes.to_proto(shape))}
            cuts[old] = editor.add(
                drafts.build(main, "Placeholder", [], settings), Site.at(tensor), main.fresh_name("in")
            )
            editor.redirect(tensor, cuts[old], outputs=True)
        keys[live(old).node] = [*keys.get(live(old).node, ()), port.label]
    slots, outputs = {result.id: result for result in main.results}, []
    for port in [port for port in ports(signature.outputs) if not only or port.label in only]:
        tensor = live(old := unpacked.tensor(port))
        new = editor.add(drafts.identity([tensor]), Site.at(tensor)._replace(rank=float("inf")), main.fresh_name("out"))
        keys[new.node] = [port.label]
        outputs.append((new, slots.pop(unpacked.slots[old], None)))
    editor.set_outputs(outputs)
    return keys


def name_ends(job: Job, keys: Mapping[Node, list[str]]) -> list[str]:
    """An inlined node gets back the name that it had in its function. Gives notes on keys that cannot be names."""
    main, notes = job.model.main, []
    wishes = {node: re.sub(r"[^A-Za-z0-9_./-]", "_", key).lstrip("_/-") or "x" for node, (key, *_) in keys.items()}
    others = sorted(
        (node for node in main.names.values() if node not in wishes), key=lambda node: (not node.live, node.is_new)
    )
    wishes |= {node: short_name(node.name) if node.is_new else node.name for node in others}
    taken: dict[str, Node] = {}
    suffixes: dict[str, int] = {}
    for node, wish in wishes.items():
        name = wish
        while name in taken or (name != wish and name in main.names):
            suffixes[wish] = suffixes.get(wish, 0) + 1
            name = f"{wish}_{suffixes[wish]}"
        taken[name] = node
        side = "input" if node.op in ops.INPUTS else "output"
        notes += [f"the signature's {side} {key} is named {name}" for key in keys.get(node, ()) if key != name]
    main.rename({node: name for name, node in taken.items()})
    return notes
