"""`set` and `unset`."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

import numpy as np

from ...diagnostics import MisfitError, located
from ...edit import drafts, signatures
from ...edit.editor import Editor
from ...edit.literals import check_attr, show, to_attr
from ...edit.placing import Site, control_source, place, tie
from ...graph import attrs, walk
from ...graph.frames import Contexts
from ...graph.node import Node, Tensor
from ...syntax import tree
from .. import expressions, names
from ..coercions import text
from ..scope import Scope
from ..selectors import count_of, each
from .places import own_node

_DEVICE = re.compile(r"((^|/)(job:\w+|(replica|task):\d+|(?i:cpu|gpu)(:(\d+|\*))?|device:\w+(:(\d+|\*))?))*")


def set_(statement: tree.Set, scope: Scope) -> None:
    editor = scope.job.editor
    for match in each(statement.selector, scope, statement):
        node = own_node(match)
        spans = {names.spelled(setting.key, match.scope): setting.span for setting in statement.settings}
        values = {names.spelled(s.key, match.scope): _value(s, match.scope) for s in statement.settings}
        types, op = node.output_types(), node.op
        if "op" in values:
            with located(spans["op"]):
                _set_op(node, text(values.pop("op"), "an op"), values)
        if node.op == "Const" and values.keys() & {"value", "dtype"}:
            with located(spans.get("value") or spans["dtype"]):
                _set_constant(node, values.pop("value", None), values.pop("dtype", None))
        for key, value in values.items():
            with located(spans[key]):
                _set(node, key, value)
        stated = values.keys() & attrs.inferred_attrs(node.definition) if node.definition else set()
        if node.op != op:
            signatures.check(node, stated)
            signatures.require_attrs(node)
        elif stated:
            editor.untyped[node] = stated
        if node.output_types() != types:
            _doubt_readers(editor, node)


def _value(setting: tree.Setting, scope: Scope) -> Any:
    key, expr = setting.key.span.text, setting.value
    if expr is None:
        return None
    if key == "op" and isinstance(expr, tree.Name):
        return names.spelled(expr, scope)
    return expressions.tensors(expr, scope) if key == "control" else expressions.attr_value(expr, scope)


def _set(node: Node, key: str, value: Any) -> None:
    graph = node.graph
    if key == "device":
        if not _DEVICE.fullmatch(device := text(value, "a device")):
            raise MisfitError(f"{show(device)} is not a device", 'a device is like "/cpu:0" or "/job:a/device:GPU:1"')
        graph.set_device(node, device)
    elif key == "control":
        _set_controls(node, value)
    elif key == "defaults":
        for name in graph.model.attr_specs(node.op):
            graph.set_attr(node, name, node.attr(name))
    else:
        graph.set_attr(node, key, to_attr(value, key, signatures.require_attr(graph.model, node.op, key)))


def _set_op(node: Node, op: str, overridden: dict[str, Any]) -> None:
    model = node.graph.model
    signatures.require_op(model, op)
    kept, specs = signatures.carried_attrs(node, op, overridden), model.attr_specs(op)
    if op == node.op:
        return
    settings = signatures.settings(node)
    for key in [key for key in node.proto.attr if key not in kept and not key.startswith("_")]:
        node.graph.set_attr(node, key, None)
    for key in settings:
        if key in kept and key in specs:
            check_attr(node.proto.attr[key], specs[key])
    node.graph.set_op(node, op)


def _set_constant(node: Node, value: Any, dtype: Any) -> None:
    """A constant's two attrs must agree, so each converts the other."""
    old = attrs.value_of(node, "value")
    settings = {"value": old if value is None else value, "dtype": dtype or attrs.value_of(node, "dtype")}
    new = drafts.build(node.graph, "Const", [], {key: item for key, item in settings.items() if item is not None}).node
    if not isinstance(old, np.ndarray) or attrs.is_abridged(node) or not attrs.same_settings(new, node):
        node.graph.set_attr(node, "dtype", new.attr("dtype"))
        node.graph.set_attr(node, "value", new.attr("value"), new.weights)


def _set_controls(node: Node, tensors: list[Tensor]) -> None:
    graph, context = node.graph, Contexts.on(node.graph.model).around(node)
    wanted = []
    for tensor in tensors:
        if tensor.node.graph is not graph and not tensor.node.is_draft:
            raise MisfitError(f"{node} cannot wait for {tensor.node}, which is across a function's boundary")
        source = tensor if tensor.node.live else place(tensor, Site.anywhere(tensor, graph, node.name))
        if node in walk.needed_after(node, source.node):
            raise MisfitError(f"this would make a cycle: {source.node} depends on {node}")
        is_kept = source.node in node.controls and not source.port  # `$n.control` gives a Switch as its first output
        wanted.append(source.node if is_kept else control_source(source))
    for control in [control for control in node.controls if control not in wanted]:
        if not Contexts.on(graph.model).is_tied_by(node, control):
            graph.swap_control(node, control, [])
    graph.swap_control(node, None, wanted)
    tie(node, context)


def _doubt_readers(editor: Editor, node: Node) -> None:
    for reader, position in node.uses:
        names.output_of(*reader.inputs[position])
        editor.untyped.setdefault(reader, ())


def unset(statement: tree.Unset, scope: Scope) -> None:
    job = scope.job
    unknown: dict[tree.Word, Node | None] = {}  # None once some node has the key
    for match in each(statement.selector, scope, statement):
        node = own_node(match)
        for word in statement.keys:
            with located(word.span):
                key = names.spelled(word, match.scope)
                if _unset(node, key):
                    unknown[word] = None
                unknown.setdefault(word, node)
            if key in job.model.attr_specs(node.op) and node.attr(key) is None:
                job.deferred[node] = statement.span, partial(_require_attrs, node)  # `set op` may follow
    if count_of(statement.selector, scope) == "any":
        return
    for word, example in unknown.items():
        if example:
            with located(word.span):
                signatures.require_attr(job.model, example.op, names.spelled(word, scope))


def _unset(node: Node, key: str) -> bool:
    """False if the key means nothing for this node."""
    graph, specs = node.graph, node.graph.model.attr_specs(node.op)
    if key == "device":
        graph.set_device(node, "")
    elif key == "control":
        _set_controls(node, [])
    elif key == "defaults":
        for name in [name for name, attr in node.proto.attr.items() if attrs.is_default(attr, specs.get(name))]:
            graph.set_attr(node, name, None)
    elif key in node.proto.attr:
        spec = specs.get(key)
        if spec and spec.HasField("default_value") and not attrs.is_default(node.proto.attr[key], spec):
            default = show(attrs.decode(spec.default_value))
            raise MisfitError(
                f"{key} of {node} is {show(attrs.value_of(node, key))}, and dropping it would make it {default}",
                f"if that is what you want, first `set {key} = {default}`",
            )
        graph.set_attr(node, key, None)
    else:
        return key in specs
    return True


def _require_attrs(node: Node) -> None:
    if node.live:
        signatures.require_attrs(node)
