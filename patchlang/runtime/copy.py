"""The copy of a graph that TensorFlow is shown. It is safe to import, and runs on any CPU."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from ..graph import arrays, attrs, dtypes, ops, shapes
from ..graph.call_graph import function_attrs
from ..graph.dtypes import DType
from ..graph.frames import Contexts
from ..graph.function import Function
from ..graph.model import Model, state_key
from ..graph.node import Node, Tensor
from ..graph.schema import AttrValue, ConfigProto, FunctionDef, GraphDef, NodeDef, copied
from ..graph.shapes import Shape
from .client import TensorFlow
from .process import RunError


def _plain_config() -> bytes:
    """Optimisers hide what a graph really does, and take longer than the run."""
    config = ConfigProto()
    config.graph_options.optimizer_options.opt_level = config.graph_options.optimizer_options.L0
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return config.SerializeToString()


CONFIG = _plain_config()
# For each shape that is not fully known, TensorFlow searches all upstream, up to a stateful op. This one does nothing.
FENCE = "GuaranteeConst"

# Unsafe ops that only watch their first input go by.
_WATCHERS = frozenset({"Print", "Copy", "CopyHost", "DebugIdentity", "DebugIdentityV2", "DebugIdentityV3"})
# Ops that a CPU may run only with channels last, and the position of their image.
_IMAGE_INPUTS = dict.fromkeys(["Conv2D", "Conv3D", "DepthwiseConv2dNative", "DepthToSpace", "SpaceToDepth"], 0)
_IMAGE_INPUTS |= dict.fromkeys(["MaxPool", "MaxPool3D", "AvgPool", "AvgPool3D"], 0)
_IMAGE_INPUTS |= dict.fromkeys(["Conv2DBackpropInput", "Conv3DBackpropInputV2"], 2)
_CHANNELS_LAST = {b"NCHW": b"NHWC", b"NCDHW": b"NDHWC"}
# Other private attrs can turn on compilers and kernels that have not been reviewed.
_CHECKED_BY_IMPORT = ("_output_shapes", "_class")
_OWN = "patchlang"


def is_stubbed(node: Node, tf: TensorFlow) -> bool:
    """Whether the copy leaves out what this node computes."""
    model = node.graph.model
    if node.op in (ops.ARGUMENT, ops.RESULT, *_WATCHERS):
        return False
    return not tf.is_safe(node.op) and (node.op in tf.ops or node.op not in model.library)


class Copy:
    """Some nodes of a model and the functions that they call. Inputs, stubs and weights are left to be fed.

    A copy `to_run` is bent to run here. Otherwise it keeps all that import would object to.
    """

    def __init__(
        self, model: Model, tf: TensorFlow, nodes: Sequence[Node], cuts: Collection[Tensor] = (), *, to_run: bool
    ) -> None:
        self._model, self._tf, self._to_run = model, tf, to_run
        self._names: dict[Node, str] = {}
        self._wrapped: set[Node] = set()  # nodes that an IdentityN of the same name stands for
        self.feeds: dict[Tensor, str] = {}  # the placeholder for each tensor that must be fed
        self.weights: dict[Node, None] = {}
        self.changes: defaultdict[str, list[Node]] = defaultdict(list)  # where it departs from the model
        self.graph = GraphDef(versions=model.header.versions)
        self._cuts = {tensor: f"{_OWN}/cut_{index}" for index, tensor in enumerate(cuts)}
        for tensor, name in self._cuts.items():
            self.graph.node.append(_placeholder(name, tensor.dtype, None))
        self.feeds |= self._cuts
        self._in_function = False
        self.graph.node.extend(self._nodes(nodes))
        self._in_function = True
        functions = model.calls.reached_by(nodes)
        self.graph.library.function.extend(map(self._function, functions))
        self.nodes = [*nodes, *(node for function in functions for node in function.nodes())]
        self._in_function = False
        stored = {state_key(node): node for node in self.nodes if to_run and model.is_stored(node)}
        self.fills = {node: self._fill(node) for node in stored.values()}

    def locate(self, tensor: Tensor) -> tuple[str, int]:
        return (self._cuts[tensor], 0) if tensor in self._cuts else (self.name(tensor.node), tensor.port)

    def name(self, node: Node) -> str:
        if node.live and (self._in_function or not node.graph.name) and node not in self._names:
            return node.name
        return self._names.setdefault(node, f"{_OWN}/{node.op}_{len(self._names)}")

    def _spell(self, tensor: Tensor) -> str:
        if not self._in_function:
            return "{}:{}".format(*self.locate(tensor))
        if tensor.node in self._wrapped:
            return self._output(tensor.node.name, "output", tensor.port)
        return tensor.node.graph.spell(tensor)

    def _output(self, name: str, arg: str, port: int = 0) -> str:
        return f"{name}:{arg}:{port}" if self._in_function else f"{name}:{port}"

    def _function(self, function: Function) -> FunctionDef:
        signature = function.signature()
        proto = FunctionDef(signature=signature, resource_arg_unique_id=function.proto.resource_arg_unique_id)
        proto.node_def.extend(self._nodes(function.nodes()))
        proto.ret.update({result.name: self._spell(result.inputs[0]) for result in function.results})
        proto.control_ret.update(function.control_outputs())
        return proto

    def _nodes(self, nodes: Sequence[Node]) -> Iterator[NodeDef]:
        stubs = {node for node in nodes if is_stubbed(node, self._tf)}
        transposed = {node for node in nodes if self._to_run and _is_channels_first(node)}
        self._wrapped |= stubs | transposed | {node for node in nodes if node.op in _WATCHERS}
        for node in nodes:
            if node in stubs:
                yield from self._stub(node)
            elif node.op in _WATCHERS:
                self.changes["silenced"].append(node)
                yield self._gather(node, [self._spell(tensor) for tensor in node.inputs[:1]])
            elif node in transposed:
                yield from self._channels_last(node)
            elif node.op == "Shape" and not self._in_function and _reads_floats(node):
                yield from self._fenced(node)
            elif (
                node.weights is not None
                and not self._in_function
                and not (node.controls and node.graph.has_control_flow)
            ):
                self.weights[node] = None
                shape = shapes.from_proto(node.proto.attr["value"].tensor.tensor_shape)
                yield _placeholder(self.name(node), Tensor(node).dtype, shape, self._controls(node))
            else:
                yield self._plain(node)

    def _plain(self, node: Node) -> NodeDef:
        proto = copied(node.proto)
        proto.name = self.name(node)
        proto.input[:] = [*map(self._spell, node.inputs), *self._controls(node)]
        if proto.device:
            if proto.device.lower() not in ("/device:cpu:0", "/cpu:0"):
                self.changes["unpinned"].append(node)
            proto.device = ""
        for key in [key for key in proto.attr if key.startswith("_")]:
            if self._to_run or key not in _CHECKED_BY_IMPORT:
                del proto.attr[key]
        if node.weights is not None:
            proto.attr["value"].tensor.tensor_content = bytes(node.weights)
        elif node.op in ops.CALLS:
            for key in ("config", "executor_type"):
                proto.attr[key].s = b""
            proto.attr["config_proto"].s = CONFIG
        elif ops.is_random(node.op) and not any(attrs.value_of(node, key) for key in ("seed", "seed2")):
            proto.attr["seed"].i, proto.attr["seed2"].i = 1, node.id + 2
        elif node.op in ops.PLACEHOLDERS and not self._in_function:
            self.feeds.setdefault(Tensor(node), proto.name)
        if self._model.calls.may_call(node.op):
            self._check_callees(node)
        return proto

    def _fenced(self, node: Node) -> Iterator[NodeDef]:
        proto = self._plain(node)
        yield NodeDef(name=f"{proto.name}/{_OWN}", op=FENCE, input=proto.input[:1], attr={"T": proto.attr["T"]})
        proto.input[0] = f"{proto.name}/{_OWN}"
        yield proto

    def _fill(self, state: Node) -> list[tuple[str, DType | None]]:
        """Adds a node that puts stored values in a variable or table. Gives its placeholders."""
        is_ref = Tensor(state).dtype is not dtypes.RESOURCE
        if state.op in ops.TABLES:
            op = "LookupTableImport" if is_ref else "LookupTableImportV2"
            keys = {"Tin": "key_dtype", "Tout": "value_dtype"}
        else:
            op = "Assign" if is_ref else "AssignVariableOp"
            keys = {"T" if is_ref else "dtype": "dtype"}
        fed = [(f"{self.filler(state)}/{key}", attrs.value_of(state, own)) for key, own in keys.items()]
        self.graph.node.extend(_placeholder(name, dtype, None) for name, dtype in fed)
        settings = {key: state.proto.attr[own] for key, own in keys.items()}
        settings |= {"validate_shape": AttrValue(b=False)} if op == "Assign" else {}
        handle = f"{self.filler(state)}/handle" if state.graph.name else self.name(state)
        if state.graph.name:
            self.graph.node.add(
                name=handle, op=state.op, attr={k: v for k, v in state.proto.attr.items() if k[0] != "_"}
            )
        inputs = [handle, *(name for name, _ in fed)]
        self.graph.node.add(name=self.filler(state), op=op, input=inputs, attr=settings)
        return fed

    def filler(self, state: Node) -> str:
        return f"{_OWN}/fill_{state.id}"

    def _check_callees(self, node: Node) -> None:
        """A `func` attr may also name a primitive op, which would get past the list of safe ones."""
        for name in function_attrs(node.proto):
            if name not in self._model.library or name in self._tf.ops:
                raise RunError(f"node '{node.name}' calls {name}, which is not one of the graph's functions")

    def _controls(self, node: Node) -> list[str]:
        return ["^" + self.name(control) for control in node.controls]

    def _gather(self, node: Node, sources: list[str]) -> NodeDef:
        """A node with this one's name and outputs, which passes on `sources`."""
        proto = NodeDef(name=self.name(node), op="IdentityN" if sources else "NoOp")
        proto.input.extend([*sources, *self._controls(node)])
        if sources:
            proto.attr["T"].list.type.extend((tensor.dtype or dtypes.FLOAT32).enum for tensor in node.outputs)
        return proto

    def _stub(self, node: Node) -> Iterator[NodeDef]:
        if node.op == ops.MISSING:
            raise RunError(
                f"node '{next(iter([*node.readers(), *node.followers]))}' reads {node}, which the graph lacks"
            )
        if node.output_types() is None:
            raise unknown_op(node)
        self.changes["stubbed"].append(node)
        declared = [shape for _, shape in self._model.externs.get(node.op, ())]
        sources = []
        for tensor in node.outputs:
            name, shape = (f"{self.name(node)}/{_OWN}_{tensor.port}", declared[tensor.port] if declared else None)
            if not self._in_function and not Contexts.on(self._model).around(node):
                self.feeds.setdefault(tensor, name)
                yield _placeholder(name, tensor.dtype, shape)
            else:  # nothing can be fed here
                after = ["^" + self.name(producer) for producer in node.producers()]
                yield _ones(name, tensor.dtype or dtypes.FLOAT32, shape, after)
                if tensor.uses:
                    self.changes["faked"].append(node)
            sources.append(self._output(name, "output"))
        yield self._gather(node, sources)

    def _channels_last(self, node: Node) -> Iterator[NodeDef]:
        self.changes["transposed"].append(node)
        proto, image = self._plain(node), _IMAGE_INPUTS[node.op]
        name = proto.name = f"{proto.name}/{_OWN}"
        layout = proto.attr["data_format"].s = _CHANNELS_LAST[proto.attr["data_format"].s]
        order = [0, *range(2, len(layout)), 1]
        for key in {"strides", "dilations", "ksize", "explicit_paddings"} & set(proto.attr):
            values = proto.attr[key].list.i
            if len(values) % len(order) == 0:
                values[:] = np.reshape(values, (len(order), -1))[order].ravel().tolist() if values else []
        after = ["^" + self.name(node.inputs[image].node)] if node.graph.has_control_flow else []
        if after and node.inputs[image].node.op in ops.SWITCHES:  # a Switch anchors neither of its branches
            yield NodeDef(name=f"{name}/anchor", op="Identity", input=[proto.input[image]], attr={"T": proto.attr["T"]})
            after = [f"^{name}/anchor"]

        def permute(suffix: str, op: str, source: str, axes: Iterable[int], **types: AttrValue) -> Iterator[NodeDef]:
            yield _constant(f"{name}/{suffix}/order", np.array(axes, np.int32), dtypes.INT32, after)
            inputs = [source, self._output(f"{name}/{suffix}/order", "output")]
            yield NodeDef(name=f"{name}/{suffix}", op=op, input=inputs, attr=types)

        yield from permute("in", "Transpose", proto.input[image], order, T=proto.attr["T"])
        proto.input[image] = self._output(f"{name}/in", "y")
        if image:  # a transposed convolution is also told its output's shape
            sizes = AttrValue(type=(node.inputs[0].dtype or dtypes.INT32).enum)
            yield from permute(
                "sizes", "Gather", proto.input[0], order, Tparams=sizes, Tindices=AttrValue(type=dtypes.INT32.enum)
            )
            proto.input[0] = self._output(f"{name}/sizes", "output")
        yield proto
        yield from permute("out", "Transpose", self._output(name, "output"), np.argsort(order), T=proto.attr["T"])
        yield self._gather(node, [self._output(f"{name}/out", "y")])


def unknown_op(node: Node) -> RunError:
    error = RunError(f"node '{node}' has the op {node.op}, which TensorFlow does not know")
    error.notes.append(f"load its library with --load-op, or declare its outputs: extern op {node.op} -> float32[…]")
    return error


def _reads_floats(node: Node) -> bool:
    return "T" in node.proto.attr and [tensor.dtype for tensor in node.inputs] == [dtypes.FLOAT32]


def _is_channels_first(node: Node) -> bool:
    if node.op not in _IMAGE_INPUTS or len(node.inputs) <= _IMAGE_INPUTS[node.op]:
        return False
    return "data_format" in node.proto.attr and node.proto.attr["data_format"].s in _CHANNELS_LAST


def _placeholder(name: str, dtype: DType | None, shape: Shape, controls: Sequence[str] = ()) -> NodeDef:
    proto = NodeDef(name=name, op="Placeholder", input=controls)
    proto.attr["dtype"].type = (dtype or dtypes.FLOAT32).enum
    proto.attr["shape"].shape.CopyFrom(shapes.to_proto(shape))
    return proto


def _constant(name: str, value: arrays.Array, dtype: DType, controls: Sequence[str]) -> NodeDef:
    settings = {"dtype": AttrValue(type=dtype.enum), "value": AttrValue(tensor=arrays.to_proto(value, dtype))}
    return NodeDef(name=name, op="Const", input=controls, attr=settings)


def _ones(name: str, dtype: DType, shape: Shape, controls: Sequence[str]) -> NodeDef:
    if dtype.kind in ("handle", "string") or not shapes.is_known(shape):
        return _placeholder(name, dtype, shape, controls)  # so running it fails
    return _constant(name, np.ones(shape, arrays.numpy_type(dtype)), dtype, controls)
