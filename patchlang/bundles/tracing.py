"""Which stored values each variable and table gets. A node's name is not its key, so this follows the restore ops."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from ..formats.bundle import Bundle
from ..graph import attrs, calls, ops, walk
from ..graph.function import Function
from ..graph.model import Model
from ..graph.node import Node, Tensor
from ..runtime.weights import Entry

_RESTORERS = frozenset({"Restore", "RestoreSlice", "RestoreV2"})
_WRITERS = frozenset({"Assign", "AssignVariableOp", "LookupTableImport", "LookupTableImportV2"})
_IMPORTERS = frozenset({"InitializeTableV2", "LookupTableImportV2"})
_FILE_READERS = frozenset({"InitializeTableFromTextFile", "InitializeTableFromTextFileV2"})


class Vocabulary(NamedTuple):
    initializer: Node
    asset: str  # the file's name


class Constants(NamedTuple):
    nodes: list[Node]
    call: Node  # in the main graph, that puts them in the table


Provenance: TypeAlias = "list[Entry] | Vocabulary | Constants"


@dataclass(frozen=True)
class _Call:
    """One call of a function. Tables of one kind share theirs, so a node alone does not say which is meant."""

    node: Node
    outer: _Call | None

    @property
    def outermost(self) -> Node:
        return self.outer.outermost if self.outer else self.node


CallTensor: TypeAlias = tuple[Tensor, _Call | None]


def origins(model: Model, bundle: Bundle) -> dict[Node, Provenance]:
    main, found = model.main, dict[Node, Provenance]()
    assets = {main.parse(tensor).node: file for tensor, file in bundle.assets.items()}
    restore = main.names.get(bundle.meta.saver_def.restore_op_name)
    restoring = dict.fromkeys(walk.reach([restore], Node.producers)) if restore else {}
    for node, call in _flattened(model, _WRITERS, [*restoring]):
        entries = [_entry(source((tensor, call))) for tensor in node.inputs[1:]]
        if entries and all(entries):
            found[source((node.inputs[0], call))[0].node] = list(filter(None, entries))
    for node, call in _flattened(model, _FILE_READERS, main.nodes() if assets else []):
        if len(node.inputs) == 2 and (file := assets.get(_path_source((node.inputs[1], call)))):
            found.setdefault(source((node.inputs[0], call))[0].node, Vocabulary(node, file))
    # Sessions find the initialiser of a table in the main graph, but not of one that a function makes.
    for node, call in _flattened(model, _IMPORTERS, model.calls.within(main)):
        table, *contents = (source((tensor, call))[0].node for tensor in node.inputs)
        if call and table.graph is not main and [each.op for each in contents] == ["Const"] * 2:
            found.setdefault(table, Constants(contents, call.outermost))
    return {node: origin for node, origin in found.items() if node.op in ops.STATE}


def _flattened(
    model: Model, wanted: frozenset[str], nodes: list[Node], call: _Call | None = None
) -> Iterator[tuple[Node, _Call | None]]:
    for node in nodes:
        if node.op in wanted:
            yield node, call
        elif (function := callee(node)) and not calls.is_recursive(function):
            inner = [*function.with_op(wanted), *model.calls.within(function)]
            yield from _flattened(model, wanted, inner, _Call(node, call))


def callee(node: Node) -> Function | None:
    return next(iter(node.graph.model.calls.callees(node)), None) if calls.is_call(node) else None


def only_calls(function: Function) -> bool:
    """Whether a function is a wrapper, which computes nothing itself."""
    return all(node.op in (*ops.IDENTITIES, "IdentityN", "NoOp") or callee(node) for node in function.nodes())


def source(place: CallTensor, is_entered: Callable[[Function], bool] = lambda _: True) -> CallTensor:
    """Where a tensor comes from, through `Identity` nodes and into and out of calls."""

    def step(current: CallTensor) -> list[CallTensor]:
        (node, port), call = current
        if node.op in (*ops.IDENTITIES, "IdentityN") or (node.op == "Reshape" and node.inputs[0].node.op in _RESTORERS):
            return [(tensor, call) for tensor in node.inputs[port : port + 1]]
        if call and isinstance(node.graph, Function) and node.op == ops.ARGUMENT:
            position = node.graph.positions[node]
            return [(tensor, call.outer) for tensor in call.node.inputs[position : position + 1]]
        if (function := callee(node)) and is_entered(function) and not calls.is_recursive(function):
            return [(tensor, _Call(node, call)) for tensor in function.outputs[port : port + 1]]
        return []

    *_, last = walk.reach([place], step)
    return last


def _entry(place: CallTensor) -> Entry | None:
    tensor, call = place
    if tensor.node.op not in _RESTORERS or not tensor.dtype:
        return None
    sources = [source((each, call))[0].node for each in tensor.node.inputs[1:3]]
    texts = [attrs.value_of(node, "value").ravel()[tensor.port :][:1] for node in sources if node.op == "Const"]
    if len(texts) != len(sources) or not all(text.size and text.dtype == object for text in texts):
        return None
    key, part, *_ = (*(text[0].decode(errors="replace") for text in texts), "")
    return Entry(key, part, tensor.dtype)


def _path_source(place: CallTensor) -> Node:
    """TensorFlow 2 keeps an asset's path in a variable."""
    tensor, call = source(place)
    if tensor.node.op != "ReadVariableOp" or not tensor.node.inputs:
        return tensor.node
    variable = source((tensor.node.inputs[0], call))[0].node
    assigned = [node.inputs[-1] for node in variable.readers() if node.op == "AssignVariableOp"]
    return source((assigned[0], None))[0].node if assigned else variable
