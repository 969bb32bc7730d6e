"""Keeps signatures in step with a patch. A key stays whatever its node is now called, since clients send it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..formats.bundle import Port, ports
from ..graph import ops, shapes, walk
from ..graph.node import Node, Tensor
from ..runtime.shapes import Shapes
from .survivors import Survivors, full_name
from .unpacking import Unpacked


def update(signatures: dict[str, Any], unpacked: Unpacked, survivors: Survivors, inferred: Shapes) -> Iterator[str]:
    """Gives what a user must know. A signature that has lost its outputs is left with none."""
    main = survivors.patched.main
    outputs = {result.id: result.inputs[0] for result in main.results}
    new = [tensor for slot, tensor in outputs.items() if slot not in unpacked.slots.values()]
    inputs = {key: _inputs(signature, unpacked, survivors) for key, signature in signatures.items()}
    edited = {place for snapshot in survivors.lineage.history for place in snapshot.origins}
    for key, signature in signatures.items():
        olds = [unpacked.tensor(port) for port in ports(signature.outputs)]
        unlisted = {node.id for node in _unfed(olds, [unpacked.tensor(port) for port in ports(signature.inputs)])}
        followed = [outputs.get(unpacked.slots[tensor]) for tensor in olds]
        added = [tensor for tensor in new if _home(tensor, inputs) == key]
        yield from _set(key, "output", signature.outputs, followed, added, inferred)
        behind = list(_behind([*filter(None, followed), *added], []))
        places = {*(node.id for node in behind), *(function.name for function in main.model.calls.reached_by(behind))}
        if behind and edited and len(signatures) > 1 and not edited & places:
            yield f"no edit is on the way to the outputs of the signature {key}"
        if signature.outputs:
            needed = _unfed([*filter(None, followed), *added], list(filter(None, inputs[key])))
            added = [Tensor(node) for node in needed if node.id not in unlisted]
            yield from _set(key, "input", signature.inputs, inputs[key], added, inferred)


def _inputs(signature: Any, unpacked: Unpacked, survivors: Survivors) -> list[Tensor | None]:
    def followed(old: Tensor) -> Tensor | None:
        new = survivors.lineage.successor(old)
        if old.node.op not in ops.INPUTS or (new and new.node.op in ops.INPUTS):
            return new
        namesake = survivors.patched.main.names.get(old.node.name)  # as std/preprocess leaves one
        return Tensor(namesake) if namesake and namesake.op in ops.INPUTS else None

    return [followed(unpacked.tensor(port)) for port in ports(signature.inputs)]


def _behind(outputs: list[Tensor], fed: list[Tensor]) -> Iterator[Node]:
    def producers(node: Node) -> list[Node]:
        return [tensor.node for tensor in node.inputs if tensor not in fed] + list(node.controls)

    return walk.reach([tensor.node for tensor in outputs if tensor not in fed], producers)


def _unfed(outputs: list[Tensor], fed: list[Tensor]) -> list[Node]:
    return [node for node in _behind(outputs, fed) if node.op in ops.PLACEHOLDERS and Tensor(node) not in fed]


def _home(output: Tensor, inputs: dict[str, list[Tensor | None]]) -> str | None:
    """The signature for a new output: the first of those that would need the fewest new inputs."""
    return min(inputs, key=lambda key: len(_unfed([output], list(filter(None, inputs[key])))), default=None)


def _set(
    signature: str, side: str, infos: Any, followed: list[Tensor | None], added: list[Tensor], inferred: Shapes
) -> Iterator[str]:
    pairs = list(zip(ports(infos), followed, strict=True))
    for port, tensor in pairs:
        if tensor:
            _describe(port, tensor, inferred)
    for key in dict.fromkeys(port.key for port, tensor in pairs if not tensor):
        del infos[key]
        yield f"the signature {signature} no longer has the {side} {key}"
    for tensor in added:
        key = tensor.name.replace(":", "_")
        while key in infos:
            key += "_1"
        _describe(Port(key, "", infos[key], "name"), tensor, inferred)
        yield f"the signature {signature} has the new {side} {key}"


def _describe(port: Port, tensor: Tensor, inferred: Shapes) -> None:
    """`inferred` is the editing job's, which knows what the edits have put in doubt."""
    is_new = not port.tensor
    setattr(port.holder, port.field, full_name(tensor))
    edited = Tensor(inferred.model.main.names[tensor.node.name], tensor.port)
    if port.field == "name" and (is_new or inferred.may_differ(edited.node)):
        port.holder.dtype = tensor.dtype.enum if tensor.dtype else port.holder.dtype
        port.holder.tensor_shape.CopyFrom(shapes.to_proto(inferred.shape(edited)))
