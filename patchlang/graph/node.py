"""Nodes and tensors. Read them freely; change them only through their `Graph`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from . import dtypes, ops
from .dtypes import DType
from .schema import AttrValue, NodeDef, OpDef
from .snapshot import Record, Ref

if TYPE_CHECKING:
    from .graph import Graph


class Tensor(NamedTuple):
    node: Node
    port: int = 0

    def __str__(self) -> str:
        return f"{self.node}:{self.port}" if self.port else str(self.node)

    @property
    def name(self) -> str:
        """Within its own graph or function."""
        return f"{self.node.name}:{self.port}" if self.port else self.node.name

    @property
    def ref(self) -> Ref:
        return self.node.id, self.port

    @property
    def dtype(self) -> DType | None:
        types = self.node.output_types()
        return types[self.port] if types and self.port < len(types) else None

    @property
    def uses(self) -> list[Use]:
        return [use for use in self.node.uses if use.reader.inputs[use.position].port == self.port]

    def identity_chain(self) -> list[Tensor]:
        """This tensor and those that it only passes on. An `Identity` with a control input does more."""
        chain, tensor = {self: None}, self
        while tensor.node.is_plain_identity and (tensor := tensor.node.inputs[0]) not in chain:
            chain[tensor] = None
        return list(chain)

    def behind_identities(self) -> Tensor:
        return self.identity_chain()[-1]


class Use(NamedTuple):
    reader: Node
    position: int

    @property
    def is_output(self) -> bool:
        """Whether this is the use of a tensor as one of the main graph's outputs."""
        return self.reader.op == ops.RESULT and not self.reader.graph.name


class Node:
    """A node is a draft until its graph adds it, then live, and may end as an orphan or removed.

    Only live nodes appear in the `uses` and `followers` of others. Dicts serve as ordered sets.
    """

    __slots__ = (
        "controls",
        "edited",
        "followers",
        "former_inputs",
        "graph",
        "id",
        "inputs",
        "is_new",
        "live",
        "name",
        "narrowed",
        "op",
        "proto",
        "rank",
        "record",
        "removed",
        "types",
        "uses",
        "weights",
    )

    def __init__(
        self, graph: Graph, proto: NodeDef, inputs: Sequence[Tensor] = (), weights: memoryview | None = None
    ) -> None:
        self.graph = graph
        self.id = -1
        self.name: str = proto.name
        self.op: str = proto.op
        self.proto = proto  # for attrs, device and the rest; its name and inputs may be out of date
        self.weights = weights
        self.inputs = list(inputs)
        self.controls: dict[Node, None] = {}
        self.uses: dict[Use, None] = {}
        self.followers: dict[Node, None] = {}  # the nodes that have this one as a control input
        self.record: Record | None = None  # as it was last read or recorded
        self.types: Sequence[DType | None] | None = None  # of its outputs, once asked for
        self.rank = 0.0  # its place in the file
        self.live = self.removed = self.is_new = False
        # What decides whether its shape annotations still hold: see runtime/shapes.py.
        self.edited = False
        self.narrowed = False  # an input whose shape now says more, which leaves them true
        self.former_inputs: dict[int, Tensor] | None = None

    def __str__(self) -> str:
        name = self.name or f"{self.op}(...)"
        return f"{self.graph.name}::{name}" if self.graph.name else name

    __repr__ = __str__

    @property
    def described(self) -> str:
        return f"{self} ({self.op})"

    @property
    def is_draft(self) -> bool:
        return self.id < 0

    @property
    def is_plain_identity(self) -> bool:
        return self.op in ops.IDENTITIES and not self.controls and len(self.inputs) == 1

    @property
    def is_commutative(self) -> bool:
        """`Add` also joins strings."""
        return self.op in ops.COMMUTATIVE and Tensor(self).dtype is not dtypes.STRING

    @property
    def definition(self) -> OpDef | None:
        return self.graph.model.definition(self.op)

    @property
    def outputs(self) -> list[Tensor]:
        """All outputs or, if the op is unknown, those in use."""
        types = self.output_types()
        if types is not None:
            return [Tensor(self, port) for port in range(len(types))]
        last = max((reader.inputs[position].port for reader, position in self.uses), default=0)
        return [Tensor(self, port) for port in range(last + 1)]

    def producers(self) -> list[Node]:
        return [tensor.node for tensor in self.inputs] + list(self.controls)

    def readers(self) -> list[Node]:
        return [use.reader for use in self.uses]

    def attr(self, key: str) -> AttrValue | None:
        """The attr as written, or else its default."""
        if key in self.proto.attr:
            return self.proto.attr[key]
        spec = self.graph.model.attr_specs(self.op).get(key)
        return spec.default_value if spec and spec.HasField("default_value") else None

    def output_types(self) -> Sequence[DType | None] | None:
        """One entry for each output. None if the op is unknown."""
        if self.types is None:
            if self.op in self.graph.model.externs:
                return [dtype for dtype, _ in self.graph.model.externs[self.op]]
            if definition := self.definition:
                self.types = [dtype for arg in definition.output_arg for dtype in self.arg_types(arg)]
        return self.types

    def arg_types(self, arg: OpDef.ArgDef) -> list[DType | None]:
        """The type of each tensor that one input or output of the op's definition stands for."""
        if arg.type_list_attr:
            listed = self.attr(arg.type_list_attr)
            return [dtypes.from_enum(enum) for enum in listed.list.type] if listed else []
        named = self.attr(arg.type_attr) if arg.type_attr else None
        dtype = dtypes.from_enum(named.type if named else arg.type)
        if not arg.number_attr:
            return [dtype]
        length = self.attr(arg.number_attr)
        return [dtype] * min(length.i if length else 0, MAX_PORTS)

    def input_groups(self) -> Iterator[tuple[OpDef.ArgDef, range]]:
        """Each input of the op's definition, with its positions in `inputs`."""
        start = 0
        for arg in definition.input_arg if (definition := self.definition) else ():
            end = start + (len(self.arg_types(arg)) if is_list(arg) else 1)
            yield arg, range(start, min(end, len(self.inputs)))
            start = end

    def input_name(self, position: int) -> str | None:
        return next((arg.name for arg, group in self.input_groups() if position in group), None)


MAX_PORTS = 1_000_000  # a damaged length attr must not exhaust memory


def is_list(arg: OpDef.ArgDef) -> bool:
    return bool(arg.number_attr or arg.type_list_attr)
