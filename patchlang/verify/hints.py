"""What an input's values mean, judged by the ops that read it and, failing that, by its name."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ..graph import attrs, calls, dropout, dtypes, liveness, ops, walk
from ..graph.arrays import Array
from ..graph.model import Model
from ..graph.node import Node, Tensor, Use
from ..graph.shapes import Shape
from ..runtime.shapes import Shapes
from ..runtime.values import Values
from .carriers import MOST_READERS, readers
from .marks import numeric_marks
from .sizes import Template

_EQUALITIES = frozenset({"Equal", "NotEqual"})
_GATHERS = frozenset({"Gather", "GatherV2", "ResourceGather"})
_SPECTRA = ("RFFT", "FFT", "AudioSpectrogram")
_DECODERS = re.compile("Decode|Parse|StringToNumber|LookupTable")
_STEPS = re.compile(
    r"Identity|Cast|Add(V2)?|Sub|Mul|RealDiv|M..imum|Less\w*|Greater\w*|Logical\w+|Enter|Merge|Switch|NextIteration"
)
_MOST_WORDS = 1000

_KEEP = re.compile(r"keep", re.IGNORECASE)
_RATE = re.compile(r"drop|learning_phase|(?<![a-z])training|is_?train(?!e)", re.IGNORECASE)
_MODE = re.compile(f"{_KEEP.pattern}|{_RATE.pattern}|phase", re.IGNORECASE)
_SOUND = re.compile(r"audio|wav|pcm|speech|sound|input_values", re.IGNORECASE)
_SIZE = re.compile(r"size|shape|width|height", re.IGNORECASE)


class Hint(NamedTuple):
    """With nothing set, any value will do."""

    fixed: float | None = None  # the value for inference
    bounds: tuple[float, float] | None = None  # from, and up to
    is_whole: bool = False
    is_scalar: bool = False  # unless the graph declares otherwise
    decoder: Node | None = None  # the op that parses a string
    keys: Array | None = None  # of the table that it is looked up in
    words: list[bytes] | None = None  # of a table that parts of a text are looked up in
    marks: Array | None = None  # values that the graph treats each in its own way
    padding: float | None = None  # what the end of a short sequence is filled with
    exact: Sequence[Any] | None = None  # where a sparse or ragged input's two values are: in two rows, and in one


def hint_for(tensor: Tensor, template: Template, inferred: Shapes) -> Hint:
    dtype, name = tensor.dtype or dtypes.FLOAT32, tensor.node.name
    uses = list(readers(tensor))
    if (keys := next((k for use in uses if (k := _table_keys(use)) is not None), None)) is not None:
        has_next = keys.dtype.kind == "i" and keys.max() < np.iinfo(keys.dtype).max
        unknown = [keys.max() + 1] * (1 + keys.size // 4) if has_next else []
        return Hint(keys=keys, marks=np.concatenate([keys, unknown]) if unknown else keys)
    if dtype.kind == "int" and (exact := next(filter(None, (_structure(u, template, inferred) for u in uses)), None)):
        return Hint(exact=exact)
    if dtype is dtypes.STRING:
        decoder = next((use.reader for use in uses if _DECODERS.match(use.reader.op)), None)
        is_scalar = decoder is not None and decoder.op.startswith("Decode")
        return Hint(decoder=decoder, is_scalar=is_scalar, words=_vocabulary(tensor), marks=_compared_texts(uses))
    # What is broadcast seems to have its reader's shape, so only the declared one can rule out a scalar.
    if _may_be_scalar(template.declared) and (fixed := _for_inference(tensor, name)) is not None:
        return Hint(fixed=fixed, is_scalar=True)
    padding = next((value for use in uses if (value := _compared_with(use)) is not None), None)
    if limits := [limit for use in uses if (limit := _index_limit(use, inferred))]:
        return Hint(bounds=(0, min(limits)), is_whole=True, padding=padding or 0)
    shape = template.shape
    is_short = shape is None or (len(shape) < 2 and -1 not in shape)
    if is_short and _SIZE.search(name.rpartition("/")[2]) and "batch" not in name:
        return Hint(bounds=(24, 40), is_whole=True, is_scalar=True)
    if is_short and dtype.kind == "float" and "thresh" in name.lower():
        return Hint(bounds=(0, 1e-6), is_scalar=True)  # so that a detector finds something in noise
    if _may_be_scalar(shape) and dtype.kind == "float" and _steers_a_loop(tensor):
        return Hint(bounds=(0.5, 0.8), is_scalar=True)  # whether it is a step or a factor, the loop then ends
    return Hint(padding=padding, marks=numeric_marks(tensor, Values(inferred), is_short))


def is_sound(tensor: Tensor) -> bool:
    """Whether it may be a waveform, of which a short one would make a single frame or none."""
    if not tensor.dtype or not (tensor.dtype.kind == "float" or tensor.dtype.name == "int16"):
        return False
    has_spectrum = any(graph.by_op.get(op) for graph in tensor.node.graph.model.graphs() for op in _SPECTRA)
    return has_spectrum or _SOUND.search(tensor.node.name) is not None


def second_value(tensor: Tensor) -> float | None:
    """For a flag, or a number with a default, a value besides its usual one. None if that would be for training."""
    node = tensor.node
    usual = attrs.scalar(node.inputs[0]) if node.inputs else 0 if tensor.dtype is dtypes.BOOL else None
    is_for_training = _keep_all(tensor) is not None or _MODE.search(node.name)
    if usual is None or is_for_training or not _may_be_scalar(node.graph.model.declared_shape(node)):
        return None
    if tensor.dtype is dtypes.BOOL:
        return None if _can_train(node.graph.model) else not usual
    return (usual * 0.75 or 0.25) if tensor.dtype and tensor.dtype.kind == "float" else None


def _can_train(model: Model) -> bool:
    nodes = (node for graph in model.graphs() for node in graph.names.values())
    return any(
        "Random" in node.op or ops.writes_state(node.op) or attrs.value_of(node, "is_training") for node in nodes
    )


def _compared_with(use: Use) -> float | None:
    """A mask is made by comparing an input with its padding, which a cast to bool does with 0."""
    node, position = use
    if node.op == "Cast" and Tensor(node).dtype is dtypes.BOOL is not node.inputs[0].dtype:
        return 0
    return attrs.scalar(node.inputs[1 - position]) if node.op in _EQUALITIES else None


def _compared_texts(uses: list[Use]) -> Array | None:
    others = [node.inputs[1 - position].behind_identities().node for node, position in uses if node.op in _EQUALITIES]
    texts = [attrs.value_of(node, "value").ravel() for node in others if node.op == "Const"]
    return np.concatenate(texts) if texts else None


def _vocabulary(text: Tensor) -> list[bytes] | None:
    def made_from(tensor: Tensor) -> list[Tensor]:
        made = (each for use in tensor.uses for each in calls.destinations(use) or use.reader.outputs)
        return [each for each in made if each.dtype is dtypes.STRING]

    uses = islice((use for tensor in walk.reach([text], made_from) for use in tensor.uses), MOST_READERS)
    keys = next((keys for use in uses if (keys := _table_keys(use)) is not None), None)
    return None if keys is None else list(keys[:: keys.size // _MOST_WORDS + 1])


def _structure(use: Use, template: Template, inferred: Shapes) -> Sequence[Any] | None:
    node, shape = use.reader, template.declared
    role = node.input_name(use.position) or ""
    if _takes_steps(node):
        role = "splits"
    elif node.op.startswith("SparseSegment") and role == "segment_ids":
        role = "indices"  # whose first column they are
    elif not re.search("Sparse(?!Segment|Softmax)|Ragged", node.op):
        return None
    if not shape:
        return None
    if len(shape) == 1 and role.endswith(("splits", "row_partition_tensors")) and shape[0] < 0:
        return [0, 1, 2], [0, 0, 2]
    if len(shape) == 2 and role.endswith("indices") and shape[0] < 0 < shape[1]:
        last = [1] * shape[1]
        return [[0] * shape[1], last], [[*last[1:], 0], last]
    if len(shape) == 1 and role.endswith("shape") and shape[0] > 0 and "Ragged" not in node.op:
        weights = [node.inputs[3]] if node.op == "SparseTensorDenseMatMul" else []
        weights += [reader.inputs[1] for reader in node.readers() if reader.op == "MatMul"]
        widths = [dims[0] for dims in map(inferred.shape, weights) if dims and dims[0] > 1]
        return [[2, *[widths[0] if widths else 4] * (shape[0] - 1)]] * 2
    return None


def _takes_steps(node: Node) -> bool:
    """Whether it is `x[1:] - x[:-1]`, with which TensorFlow's Python code turns splits into lengths."""
    slices = [tensor.node for tensor in node.inputs if tensor.node.op == "StridedSlice"] if node.op == "Sub" else []
    is_of_one = len(slices) == 2 and slices[0].inputs[0] == slices[1].inputs[0]
    return is_of_one and not attrs.value_of(slices[0], "shrink_axis_mask")


def _may_be_scalar(shape: Shape) -> bool:
    return all(size == 1 for size in shape or ())


def _for_inference(tensor: Tensor, name: str) -> float | None:
    if tensor.dtype is dtypes.BOOL:
        return 0
    keeps = _keep_all(tensor)
    return keeps if keeps is not None else 1 if _KEEP.search(name) else 0 if _RATE.search(name) else None


def _keep_all(tensor: Tensor, flips: int = 2) -> float | None:
    """The value at which a dropout that the tensor controls keeps everything."""
    for reader, position in readers(tensor):
        if (keeps := dropout.keep_all(reader)) is not None:
            return keeps
        # 1 - keep_prob is the rate, and the other way round.
        if (
            reader.op == "Sub"
            and position == 1
            and flips
            and (keeps := _keep_all(Tensor(reader), flips - 1)) is not None
        ):
            return 1 - keeps
    return None


def _index_limit(use: Use, inferred: Shapes) -> int | None:
    node, position = use
    if node.op == "OneHot" and position == 0:
        return int(depth) if (depth := attrs.whole_input(node, 1)) is not None and depth.size == 1 else None
    if node.op in ("Bincount", "DenseBincount") and position == 0:
        size = node.inputs[1]  # the least of `maxlength` and what the values need
        limits = map(attrs.scalar, size.node.inputs if size.node.op == "Minimum" else [size])
        return next((int(limit) for limit in limits if limit), None)
    if position != 1 or not (node.op in _GATHERS or node.op == "SparseSoftmaxCrossEntropyWithLogits"):
        return None
    table = node.inputs[0]
    while len(origins := calls.origins(table)) == 1:
        table = origins[0]
    shape = attrs.value_of(table.node, "shape") if table.node.op == "VarHandleOp" else inferred.shape(table)
    axis = attrs.whole_input(node, 2) if node.op == "GatherV2" else 0 if node.op in _GATHERS else -1
    if not isinstance(shape, list | tuple) or axis is None or not -len(shape) <= int(axis) < len(shape):
        return None
    return int(shape[int(axis)]) if shape[int(axis)] > 0 else None


def _table_keys(use: Use) -> Array | None:
    table = use.reader.inputs[0].behind_identities().node
    if not use.reader.op.startswith("LookupTableFind") or table.op not in ops.TABLES:
        return None
    if table.graph.model.is_stored(table):
        stored: Array = table.graph.model.contents(table)[0]
        return stored.ravel() if stored.size else None
    sources = (node.inputs[1].behind_identities().node for node in liveness.initializers(table) if len(node.inputs) > 2)
    keys = next((attrs.value_of(source, "value") for source in sources if source.op == "Const"), None)
    return keys.ravel() if keys is not None and keys.size else None


def _steers_a_loop(tensor: Tensor) -> bool:
    """Whether a loop's condition is computed from the tensor by plain arithmetic."""
    downstream = walk.reach([tensor.node], lambda n: n.readers() if n is tensor.node or _STEPS.fullmatch(n.op) else [])
    return any(node.op == "LoopCond" or node.op in ops.LOOPS for node in islice(downstream, MOST_READERS))
