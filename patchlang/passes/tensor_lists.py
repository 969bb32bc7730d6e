"""Plain tensors in place of TF1's tensor arrays and TF2's tensor lists, where each index is constant."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ..edit import drafts
from ..edit.editor import Editor
from ..graph import dtypes, walk
from ..graph.graph import Graph
from ..graph.node import Node, Tensor
from ..runtime.values import Values


class _UnknownError(Exception):
    """What an op does to a list cannot be said in advance, so it stays."""


@dataclass(frozen=True)
class _Contents:
    size: int | None
    items: dict[int, Tensor] = field(default_factory=dict)
    rows: Tensor | None = None  # has the items, if there is no telling how many


def flatten_lists(editor: Editor, values: Values, graph: Graph) -> None:
    if any(op.startswith(("TensorArray", "TensorList")) for op, nodes in graph.by_op.items() if nodes):
        flattening = _Flattening(editor, values, graph)
        for node in list(walk.postorder(graph.nodes(), walk.earlier)):
            flattening.visit(node)


class _Flattening:
    """An array's contents go with its `flow` tensor, and a list's with its handle."""

    def __init__(self, editor: Editor, values: Values, graph: Graph) -> None:
        self._editor, self._values, self._graph = editor, values, graph
        self._contents: dict[Tensor, _Contents] = {}

    def visit(self, node: Node) -> None:
        try:
            if node.op.startswith(("TensorArray", "TensorList", "EmptyTensorList")):
                self._visit(node, {arg.name: node.inputs[group.start] for arg, group in node.input_groups() if group})
        except _UnknownError:
            pass

    def _visit(self, node: Node, inputs: dict[str, Tensor]) -> None:
        kind = node.op.removeprefix("TensorArray").removeprefix("TensorList").removesuffix("V3").removesuffix("V2")
        state = node.outputs[-1 if node.op.startswith("TensorArray") else 0] if node.outputs else Tensor(node)
        if kind in ("", "Reserve", "EmptyTensorList"):
            size = self._values.known(
                inputs.get("size") or inputs.get("num_elements") or drafts.constant(self._graph, 0)
            )
            self._contents[state] = _Contents(None if size is None else int(size))
            return
        if kind == "FromTensor":
            self._contents[state] = self._unstacked(inputs["tensor"])
            return
        carrier = inputs.get("flow_in") or inputs.get("input_handle")
        held = self._contents.get(carrier.behind_identities()) if carrier else None
        if held is None:
            return
        if kind in ("Write", "SetItem", "PushBack"):
            index = self._size(held) if kind == "PushBack" else self._numbers(inputs["index"])[0]
            item = inputs.get("value") or inputs.get("item") or inputs["tensor"]
            self._contents[state] = _with(held, {index: item})
        elif kind == "Scatter":
            indices = self._numbers(inputs["indices"])
            rows = self._unstacked(inputs["value"], len(indices)).items
            self._contents[state] = _with(held, dict(zip(indices, rows.values(), strict=True)))
        elif node.uses and (read := self._reader(kind, inputs, held)) and not any(t.uses for t in node.outputs[1:]):
            self._editor.replace(node, {0: read()})

    def _reader(self, kind: str, inputs: dict[str, Tensor], held: _Contents) -> Callable[[], Tensor] | None:
        def items(indices: list[int] | range) -> list[Tensor]:
            if not indices:
                raise _UnknownError
            return [self._item(held, index) for index in indices]

        readers: dict[str, Callable[[], Tensor]] = {
            "Read": lambda: items(self._numbers(inputs["index"]))[0],
            "Gather": lambda: self._build("Pack", items(self._numbers(inputs["indices"]))),
            "Stack": lambda: self._build("Pack", items(range(self._size(held)))),
            "Concat": lambda: _joined(self._graph, items(range(self._size(held)))),
            "Size": lambda: drafts.constant(self._graph, self._size(held), dtypes.INT32),
        }
        return readers.get({"GetItem": "Read", "Length": "Size"}.get(kind, kind))

    def _item(self, held: _Contents, index: int) -> Tensor:
        if index in held.items:
            return self._graph.follow(held.items[index])
        if held.rows:
            return self._build("GatherV2", self._graph.follow(held.rows), index, 0)
        if held.items and 0 <= index < self._size(held):  # an item that was never written is zeros
            return self._build("ZerosLike", self._graph.follow(next(iter(held.items.values()))))
        raise _UnknownError

    def _unstacked(self, tensor: Tensor, size: int | None = None) -> _Contents:
        if size is None and (shape := self._values.shapes.shape(tensor)) and shape[0] >= 0:
            size = shape[0]
        if not size:
            return _Contents(None, rows=tensor)
        return _Contents(
            size, dict(enumerate(drafts.build(self._graph, "Unpack", [tensor], {"num": size}).node.outputs))
        )

    def _numbers(self, tensor: Tensor) -> list[int]:
        if (value := self._values.known(tensor)) is None:
            raise _UnknownError
        return list(value.ravel().tolist())

    @staticmethod
    def _size(held: _Contents) -> int:
        if held.size is None:
            raise _UnknownError
        return held.size

    def _build(self, op: str, *inputs: object) -> Tensor:
        return drafts.build(self._graph, op, inputs)


def _with(held: _Contents, items: dict[int, Tensor]) -> _Contents:
    size = None if held.size is None else max(held.size, max(items, default=-1) + 1)
    return replace(held, size=size, items=held.items | items)


def _joined(graph: Graph, items: list[Tensor]) -> Tensor:
    return drafts.build(graph, "ConcatV2", [items, 0]) if len(items) > 1 else items[0]
