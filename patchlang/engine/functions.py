"""The built-in functions."""

from __future__ import annotations

import inspect
import math
import re
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from ..diagnostics import InputError, MisfitError, Source, Span
from ..edit import drafts
from ..edit.literals import show, to_array, to_shape
from ..edit.placing import pending
from ..formats.text import parse_text
from ..graph import arrays, attrs, dtypes, shapes, walk
from ..graph.ancestry import Ancestry
from ..graph.arrays import Array
from ..graph.dtypes import DType
from ..graph.effects import Effects
from ..graph.node import Node, Tensor
from ..graph.schema import AttrValue
from ..graph.shapes import Shape
from ..graph.snapshot import MAX_GRAPH_BYTES
from ..runtime import data
from . import names, operators
from .coercions import MAX_ITEMS, file_name, items, number, plain, text, too_large, whole
from .scope import Scope

# Their first argument is a tensor, so a word such as `double` names a node there.
ON_TENSORS = {"value", "shape", "rank", "dtype", "size", "name", "op", "attrs"}
ON_TENSORS |= {"is_const", "is_abridged", "is_output", "readers", "depends_on", "has_effect"}

_REGEX_SECONDS = 1


@contextmanager
def _stopped(message: str) -> Iterator[None]:
    """Only a signal stops `re`, and only the main thread gets signals."""

    def stop(*_: object) -> None:
        raise InputError(message)

    with ExitStack() as stack:
        if hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGVTALRM, signal.signal(signal.SIGVTALRM, stop))
            stack.callback(
                signal.setitimer, signal.ITIMER_VIRTUAL, *signal.setitimer(signal.ITIMER_VIRTUAL, _REGEX_SECONDS)
            )
        yield


class Functions:
    """Each public method is a function of the language."""

    def __init__(self, scope: Scope, span: Span) -> None:
        self._scope, self._job, self._span = scope, scope.job, span

    # Tensors

    def value(self, tensor: Any) -> Array:
        if not drafts.tensors_in(tensor):
            return to_array(tensor)
        self._scope.trace.took_values = True
        return self._job.values.value(self._current(drafts.operand(self._scope.graph, tensor)))

    def checksum(self, tensors: Any) -> Any:
        values = [self.value(tensor) for tensor in items(tensors, "the argument of checksum")]
        if any(value.dtype == object for value in values):
            raise MisfitError("checksum takes numbers, not strings")
        return arrays.checksum(values)

    def is_const(self, tensor: Any) -> bool:
        return not any(self._job.values.obstacle(self._current(t)) for t in drafts.tensors_in(tensor))

    def shape(self, tensor: Any) -> list[int] | AttrValue:
        shape = self._shape(tensor)
        return AttrValue(shape=shapes.to_proto(None)) if shape is None else list(shape)

    def rank(self, tensor: Any) -> int:
        shape = self._shape(tensor)
        return -1 if shape is None else len(shape)

    def size(self, tensor: Any) -> int:
        shape = self._shape(tensor)
        return math.prod(shape) if shapes.is_known(shape) else -1

    def dtype(self, tensor: Any) -> DType:
        dtype = tensor.dtype if isinstance(tensor, Tensor) else arrays.dtype_of(to_array(tensor))
        if dtype is None:
            raise MisfitError(f"the type of {tensor} is not known", "`extern op` declares an unknown op's outputs")
        return dtype

    def is_abridged(self, constant: Any) -> bool:
        return attrs.is_abridged(self._node(constant))

    def is_output(self, tensor: Any) -> bool:
        return any(use.is_output for use in self._tensor(tensor).uses)

    def readers(self, tensor: Any) -> int:
        source, counts = self._tensor(tensor), self._job.reader_counts
        key = source, len(self._job.model.log)  # a shared constant is asked about once for each match
        if key not in counts:
            copies = walk.reach([source], lambda t: [Tensor(u.reader) for u in t.uses if u.reader.is_plain_identity])
            counts[key] = sum(not use.reader.is_plain_identity for copy in copies for use in copy.uses)
        return counts[key]

    def depends_on(self, tensor: Any, op: Any) -> bool:
        node = self._current(self._tensor(tensor)).node
        globs = text(op, "the op").split("|")
        return any(names.fits(glob, found) for found in Ancestry.on(self._job.model).of(node) for glob in globs)

    def has_effect(self, node: Any) -> bool:
        return Effects.on(self._job.model).of(self._current(self._tensor(node)).node)

    def attrs(self, node: Any) -> list[Any]:
        return sorted(self._node(node).proto.attr)

    def name(self, node: Any) -> str:
        return self._node(node).name

    def op(self, node: Any) -> str:
        return self._node(node).op

    # Plain values

    def matches(self, string: Any, regex: Any) -> bool:
        try:
            with _stopped(f"this regular expression takes over {_REGEX_SECONDS} s on one text"):
                return re.search(text(regex, "the regex"), text(string, "what is searched")) is not None
        except (re.error, OverflowError) as error:
            raise InputError(f"this is no regular expression: {error}") from None

    def len(self, sequence: Any) -> int:
        is_array = isinstance(sequence, np.ndarray) and sequence.ndim
        return len(sequence if is_array else items(sequence, "the argument of len"))

    def range(self, first: Any, *rest: Any) -> list[int]:
        bounds = [whole(bound, "an argument of range") for bound in (first, *rest)]
        if len(bounds) > 3 or bounds[2:] == [0]:
            raise InputError("range takes a stop, or a start, a stop and perhaps a step that is not 0")
        numbers = range(*bounds)
        if numbers[MAX_ITEMS:]:
            raise too_large()
        return list(numbers)

    def index(self, sequence: Any, item: Any) -> int:
        if isinstance(sequence, str) and isinstance(item, str):
            return sequence.find(item)
        found = (i for i, other in enumerate(items(sequence, "what is searched")) if operators.equal(item, other))
        return next(found, -1)

    def min(self, first: Any, *rest: Any) -> Any:
        return _extreme("<", first, rest)

    def max(self, first: Any, *rest: Any) -> Any:
        return _extreme(">", first, rest)

    def abs(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype != object:
            return np.abs(value)
        return operators.negate(value) if number(value, "the argument of abs") < 0 else value

    def sum(self, values: Any) -> Any:
        return _reduced("+", 0, values)

    def prod(self, values: Any) -> Any:
        return _reduced("*", 1, values)

    def reshape(self, array: Any, shape: Any) -> Array:
        values = self.value(array)
        try:
            return values.reshape(to_shape(shape))
        except ValueError:
            raise MisfitError(f"{show(values)} cannot have the shape {show(shape)}") from None

    def load(self, path: Any, key: Any = None) -> Array | data.DataSet:
        file = self._span.source.folder / file_name(path)
        return data.load(file, self._job.tf, None if key is None else text(key, "the key"))

    def random(self, shape: Any, low: Any = 0.0, high: Any = 1.0) -> Array:
        dims = to_shape(shape)
        if not shapes.is_known(dims):
            raise MisfitError(f"random() needs every size, but the shape is {list(dims)}")
        if math.prod(dims) * 8 > MAX_GRAPH_BYTES:
            raise too_large()
        low, high = number(low, "low"), number(high, "high")
        # By its place in the patch's order, so that two calls differ and two runs do not.
        draws = np.random.default_rng(next(self._job.seeds)).random(dims, np.float32)
        values = np.minimum(low + (high - low) * draws, np.nextafter(np.float32(high), np.float32(low)))
        return np.asarray(values, arrays.numpy_type(dtypes.FLOAT32)).view(arrays.Draws)

    def pbtxt(self, source: Any) -> AttrValue:
        try:
            attr: AttrValue = parse_text(Source("pbtxt", text(source, "the argument of pbtxt")), AttrValue())
        except InputError as error:
            raise InputError(f"this is no AttrValue: {error.message}") from None
        return attr

    def _tensor(self, value: Any) -> Tensor:
        return names.to_tensor(value, self._scope)

    def _node(self, value: Any) -> Node:
        return self._tensor(value).node

    def _shape(self, value: Any) -> Shape:
        if isinstance(value, Tensor | str):
            return self._job.shapes.checked(self._current(self._tensor(value)))
        return to_array(value).shape

    @staticmethod
    def _current(tensor: Tensor) -> Tensor:
        pending([tensor])  # brings the inputs of drafts up to date
        return tensor

    def str(self, value: Any) -> Any:
        value = plain(value)
        return value if isinstance(value, str) else show(value, whole=True)


NAMES = frozenset(name for name in vars(Functions) if not name.startswith("_"))


def call(name: str, scope: Scope, span: Span, positional: list[Any], keywords: dict[str, Any]) -> Any:
    function: Callable[..., Any] = _fitting(name, len(positional), tuple(keywords))
    return function(Functions(scope, span), *positional, **keywords)


@lru_cache(maxsize=1024)
def _fitting(name: str, positional: int, keywords: tuple[str, ...]) -> Any:
    """The function, if it can take such arguments."""
    signature = inspect.signature(function := getattr(Functions, name))
    try:
        signature.bind(None, *range(positional), **dict.fromkeys(keywords))
    except TypeError:
        parameters = ", ".join(list(signature.parameters)[1:])
        given = "this argument" if positional + len(keywords) == 1 else f"these {positional + len(keywords)} arguments"
        raise InputError(f"{name}({parameters}) cannot take {given}") from None
    return function


def _reduced(symbol: str, result: Any, values: Any) -> Any:
    if isinstance(values, np.ndarray) and values.dtype.kind == "f":
        with np.errstate(all="ignore"):
            return values.sum() if symbol == "+" else values.prod()
    # Whole numbers go one by one, as in NumPy they would wrap round.
    for item in items(values.ravel() if isinstance(values, np.ndarray) else values, "the argument"):
        number(item, "each item")
        result = operators.apply(symbol, result, item)
    return result


def _extreme(symbol: str, first: Any, rest: tuple[Any, ...]) -> Any:
    if isinstance(first, np.ndarray) and first.size and first.dtype != object and not rest:
        return plain(first.min() if symbol == "<" else first.max())
    values = [first, *rest] if rest else items(first, "the only argument")
    if not values:
        raise MisfitError("an empty list has no least or greatest item")
    best = values[0]
    for value in values[1:]:
        wins = operators.apply(symbol, value, best)
        best = np.where(wins, value, best) if np.ndim(wins) else value if wins else best
    return best
