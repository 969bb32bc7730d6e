"""A main graph with its functions and op definitions, and the record of what edits have changed."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property
from itertools import count
from typing import Any, TypeAlias

from . import ops, shapes, walk
from .call_graph import CallGraph, function_attrs
from .dtypes import DType
from .function import Function
from .graph import Graph, file_order
from .node import Node, Tensor
from .schema import GraphDef, OpDef, copied
from .shapes import Shape
from .snapshot import Origin, Record, Ref, Snapshot, with_functions

# Up to this GraphDef version, a placeholder's shape [] means unknown rather than scalar.
_LAST_VERSION_WITHOUT_SCALARS = 21
# What a checkpoint has for variables and tables, by `state_key`. It is read when it is first asked for.
Stored: TypeAlias = Mapping[Hashable, Callable[[], list[Any]]]
_ARGUMENT = OpDef(name=ops.ARGUMENT, output_arg=[OpDef.ArgDef(name="output", type_attr="T")])


class Model:
    def __init__(
        self,
        snapshot: Snapshot,
        registry: Callable[[], Mapping[str, OpDef]] = dict,
        externs: dict[str, list[tuple[DType | None, Shape]]] | None = None,
        stored: Stored | None = None,
    ) -> None:
        """`registry` gives TensorFlow's ops. It is called late, as TensorFlow may still be loading."""
        self.latest = snapshot
        self.header = snapshot.header  # has the edits of functions only after `store_functions`
        self.externs = externs or {}  # the outputs of ops that TensorFlow lacks
        self.stored = stored or {}
        # Each function as it came. Its edits are in the graph that `function` gives.
        self.library = {function.signature.name: function for function in self.header.library.function}
        self.calls = CallGraph(self)
        self.origin: Origin | None = None  # who is editing
        self.log: list[Node] = []  # every change, for caches to catch up on
        self.settled = 0  # how much of the log is from finished statements
        self.tally: Counter[str] = Counter()  # of nodes added and removed
        self.verbatim: set[Node] = set()  # nodes whose private attrs the patch has written out itself
        self.analyses: dict[type, Any] = {}
        self.blueprints: dict[Hashable, Any] = {}  # see edit/drafts.py
        self._registry = registry
        self._functions: dict[str, Function] = {}
        self._attr_specs: dict[str, dict[str, OpDef.AttrDef]] = {}
        self._dirty: dict[Node, Origin | None] = {}
        self._unstored: set[str] = set()  # functions with edits that the header lacks
        self._base = self.header  # as the latest snapshot has it
        self._moved: dict[Ref, Ref] = {}
        self._departed: set[int] = set()
        taken = [key for each in snapshot.since() for key in each.changes] + list(snapshot.outputs or ())
        self._ids = count(max(taken, default=-1) + 1)
        self.main = Graph(self)
        self.main.load(snapshot.records)
        for key, ref in (snapshot.outputs or {}).items():
            if tensor := self.tensor(ref):
                self.main.add_result(tensor, key)

    # Reading

    @cached_property
    def registered(self) -> Mapping[str, OpDef]:
        return self._registry()

    def definition(self, op: str) -> OpDef | None:
        if op == ops.ARGUMENT:
            return _ARGUMENT
        return self.registered.get(op) or (self.library[op].signature if op in self.library else None)

    def attr_specs(self, op: str) -> dict[str, OpDef.AttrDef]:
        if op not in self._attr_specs:
            definition = self.definition(op)
            self._attr_specs[op] = {spec.name: spec for spec in definition.attr} if definition else {}
        return self._attr_specs[op]

    def function(self, name: str) -> Function:
        if name not in self._functions:
            self._functions[name] = Function(self, self.library[name])
        return self._functions[name]

    def graphs(self) -> list[Graph]:
        """The main graph and every function that it can call."""
        return [self.main, *self.calls.callers]

    def functions_unlike(self, other: Model) -> set[str]:
        """Those that the other model lacks, or has in another form."""
        return {name for name, proto in self.library.items() if proto != other.library.get(name)}

    def uncalled_functions(self, spared: Iterable[str] = ()) -> set[str]:
        """Those that neither the main graph nor a spared function needs."""

        def callees(name: str) -> list[str]:
            named = (each for node in self.library[name].node_def for each in (node.op, *function_attrs(node)))
            return [each for each in named if each in self.library]

        called = {graph.name for graph in self.graphs()[1:]}
        return set(self.library) - called - set(walk.reach(spared, callees))

    @cached_property
    def _loaded(self) -> dict[int, Node]:
        return {node.id: node for node in self.main.names.values()}

    def tensor(self, ref: Ref) -> Tensor | None:
        """Look a tensor up by reference. Only for models that are not being edited."""
        node = self._loaded.get(ref[0])
        return Tensor(node, ref[1]) if node else None

    def is_stored(self, node: Node) -> bool:
        return node.op in ops.STATE and state_key(node) in self.stored

    def contents(self, state: Node) -> list[Any]:
        return self.stored[state_key(state)]()

    def declared_shape(self, placeholder: Node) -> Shape:
        attr = placeholder.proto.attr.get("shape")
        shape = shapes.from_proto(attr.shape) if attr else None
        is_old = self.header.versions.producer <= _LAST_VERSION_WITHOUT_SCALARS
        return None if shape == () and is_old and placeholder.op == "Placeholder" else shape

    # Recording edits

    def new_id(self) -> int:
        return next(self._ids)

    def note(self, node: Node, event: str | None = None) -> None:
        self.log.append(node)
        self._dirty[node] = self.origin
        self.calls.follow(node)
        if event:
            self.tally[event] += 1

    def note_move(self, old: Ref, new: Tensor) -> None:
        """Record for the check that `new` now plays the part that `old` did."""
        if old != new.ref and new.node.graph is self.main:
            self._moved[old] = new.ref

    def believe_shapes(self) -> None:
        """Say that the edits so far have left every claim of a shape true."""
        for node in (node for graph in self.graphs() for node in (*graph.names.values(), *graph.results)):
            node.edited, node.former_inputs = False, None
            self.log.append(node)

    def declare(self, op: str, outputs: list[tuple[DType | None, Shape]]) -> None:
        """Say what an op that TensorFlow lacks puts out."""
        if self.externs.get(op) != outputs:
            self.externs[op] = outputs
            self.log += [node for graph in self.graphs() for node in graph.with_op([op])]

    def put_header(self, other: GraphDef, with_versions: bool = True) -> None:
        """Take in another graph's functions, in the place of those of the same names."""
        self.store_functions()
        if other.library.function:
            names = {function.signature.name for function in other.library.function}
            self.remove_functions(names & set(self.library))
            self.header = copied(self.header)
            self.header.library.MergeFrom(other.library)
            self.library |= {function.signature.name: function for function in other.library.function}
            self._forget_library()
            self.log += [node for graph in self.graphs() for node in self.calls.within(graph)]
        if with_versions and other.HasField("versions"):
            self.header = copied(self.header)
            self.header.versions.CopyFrom(other.versions)

    def remove_functions(self, names: set[str]) -> None:
        if names:
            self.store_functions()
            self.header = copied(self.header)
            library = self.header.library
            functions = [f for f in library.function if f.signature.name not in names]
            gradients = [g for g in library.gradient if not {g.function_name, g.gradient_func} & names]
            registered = [g for g in library.registered_gradients if g.gradient_func not in names]
            del library.function[:], library.gradient[:], library.registered_gradients[:]
            library.function.extend(functions)
            library.gradient.extend(gradients)
            library.registered_gradients.extend(registered)
            self.library = {name: f for name, f in self.library.items() if name not in names}
            for name in names & self._functions.keys():
                for node in self._functions.pop(name).names.values():
                    node.removed = True
            self._forget_library()

    def rename_functions(self, renamed: dict[str, str], header: GraphDef) -> None:
        """`header` has the new names. The graphs stay, since a patch may hold their nodes."""
        self.header = header
        self.library = {function.signature.name: function for function in header.library.function}
        for function in self._functions.values():
            function.name = renamed.get(function.name, function.name)
        self._functions = {function.name: function for function in self._functions.values()}
        self._forget_library()

    def _forget_library(self) -> None:
        self._attr_specs.clear()
        self.calls = CallGraph(self)

    def snapshot(self) -> Snapshot:
        """The model as it stands, without orphans. The same object until something changes."""
        changes: dict[int, Record | None] = {}
        origins: dict[int | str, Origin] = {}
        inner: defaultdict[Function, list[Node]] = defaultdict(list)
        for node, origin in self._dirty.items():
            graph = node.graph
            if isinstance(graph, Function):
                inner[graph].append(node)
            elif node.op == ops.RESULT:
                continue
            elif node.live:
                before = node.record
                if graph.to_record(node) is before and node.id not in self._departed:
                    continue
                changes[node.id] = node.record
            else:
                changes.setdefault(node.id, None)  # unless its successor has the id
                self._departed.add(node.id)
            if origin:
                origins[graph.name or node.id] = origin
        self._dirty.clear()
        functions = {function.name: function.edit(nodes) for function, nodes in inner.items()}
        self._unstored.update(functions)
        outputs = {result.id: result.inputs[0].ref for result in self.main.results}
        if changes or functions or self.header is not self._base or outputs != self.latest.outputs:
            self.latest = Snapshot(changes, self.header, self.latest, outputs, self._moved, origins, functions)
            self._moved, self._base = {}, self.header
        return self.latest

    def store_functions(self) -> None:
        """Bring the header up to date, with each edited function's nodes in the order in which they are written.

        That costs as much as the whole library, so it is not done for each statement.
        """
        self.snapshot()
        self.header = with_functions(self.header, self._unstored, lambda f: self.function(f.signature.name).encode())
        self._unstored.clear()

    def records(self) -> list[Record]:
        """The main graph's nodes in the order in which they are written."""
        self.snapshot()
        return [node.record for node in file_order(self.main) if node.record]


def state_key(node: Node) -> Hashable:
    """Handles with one shared name stand for the same variable or table, also in different functions."""
    shared = node.proto.attr.get("shared_name")
    return (node.op in ops.TABLES, shared.s) if shared and shared.s else (node.graph.name, node.id)
