"""Signatures that are one computation under two names, as Keras exports `serve` and `serving_default`.

Each has placeholders and a call of its own, so an edit of one would miss the other. The patch sees only the first.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from ..formats.bundle import Bundle, ports
from ..graph.model import Model
from .tracing import CallTensor, callee, only_calls, source


def twins(model: Model, bundle: Bundle) -> dict[str, str]:
    """Each signature that repeats an earlier one, with that one."""
    first: dict[Hashable, str] = {}
    found = {key: first.setdefault(_meaning(model, each), key) for key, each in bundle.signatures.items()}
    return {key: other for key, other in found.items() if key != other}


def _meaning(model: Model, signature: Any) -> Hashable:
    """What is called on which inputs, seen through wrappers."""
    inputs = {model.main.parse(port.tensor): port.label for port in ports(signature.inputs)}

    def term(place: CallTensor, is_output: bool = False) -> Hashable:
        tensor, call = source(place, only_calls)
        if tensor in inputs:
            return inputs[tensor], model.declared_shape(tensor.node)
        if is_output and (function := callee(tensor.node)):
            return function.name, tensor.port, *(term((each, call)) for each in tensor.node.inputs)
        return tensor, call

    outputs = [(port.label, term((model.main.parse(port.tensor), None), True)) for port in ports(signature.outputs)]
    return signature.method_name, tuple(term((tensor, None)) for tensor in inputs), tuple(outputs)
