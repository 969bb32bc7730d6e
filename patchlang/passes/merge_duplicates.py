"""`merge duplicates`: one node for all that do the same to the same inputs.

Inputs, random ops and whatever touches state are never the same, however they look. An output stays.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

from ..edit.editor import Editor
from ..graph import attrs, ops, walk
from ..graph.node import Node
from ..runtime.values import Values

_DISTINCT = ops.INPUTS | ops.MERGES | ops.BACK_EDGES | {ops.ARGUMENT}


def merge_duplicates(editor: Editor, _: Values) -> None:
    for graph in editor.model.graphs():
        seen: defaultdict[Hashable, list[Node]] = defaultdict(list)
        for node in list(walk.postorder(graph.nodes(), walk.earlier)):
            if node.uses and _is_mergeable(node):
                alike = seen[_key(node)]
                twin = next((other for other in alike if attrs.same_settings(other, node)), None)
                if twin is None:
                    alike.append(node)
                elif not any(use.is_output for use in node.uses):
                    editor.replace(node, dict(enumerate(twin.outputs)), controls=())


def _is_mergeable(node: Node) -> bool:
    definition = node.definition
    if definition is None or definition.is_stateful or node.op in _DISTINCT:
        return False
    if node.op in ops.ENTERS and not attrs.value_of(node, "is_constant"):  # each starts a loop variable of its own
        return False
    inner = (other.definition for other in node.graph.model.calls.inner_nodes([node]))
    reads_variable = any(tensor.node.op in ops.VARIABLES for tensor in node.inputs)  # which changes over time
    return not reads_variable and all(other and not other.is_stateful for other in inner)


def _key(node: Node) -> Hashable:
    inputs = frozenset(node.inputs) if node.is_commutative else tuple(node.inputs)
    return node.op, inputs, frozenset(node.controls), node.proto.device, _settings(node)


def _settings(node: Node) -> Hashable:
    if node.op == "Const":  # one value has several encodings, and a few of its numbers tell most apart
        value = attrs.value_of(node, "value")
        return node.outputs[0].dtype, value.shape, tuple(value.flat[:: value.size // 64 + 1].tolist())
    specs = node.graph.model.attr_specs(node.op)
    stated = {key: attr for key, attr in node.proto.attr.items() if not attrs.is_default(attr, specs.get(key))}
    return frozenset((key, stated[key].SerializeToString(deterministic=True)) for key in stated if key[:1] != "_")
