"""Which of a SavedModel's functions a Python caller could tell from the patched graph."""

from __future__ import annotations

from collections.abc import Mapping

from ..graph import attrs, shapes, walk
from ..graph.function import Function
from ..graph.model import Model
from ..graph.node import Node, Tensor
from ..runtime.shapes import Shapes, claimed
from ..runtime.values import Values
from .survivors import Survivors
from .tracing import only_calls


class Staleness:
    def __init__(self, survivors: Survivors, values: Values) -> None:
        self._survivors, self._values = survivors, values
        self._whole, self._patched = survivors.whole, survivors.patched
        self._edited = self._patched.functions_unlike(self._whole)
        self._reshaped = {name for name in self._edited if _is_reshaped(self._whole, values.shapes, name)}
        self._seen, self._served = {graph.name for graph in self._patched.graphs()}, _served(self._patched)

    def is_total(self) -> bool:
        """Whether even the signatures' functions are stale."""
        return _is_main_edited(self._survivors) or bool(self._reshaped & self._served)

    def unlike(self) -> set[str]:
        """What does the work for a signature is as patched.

        Any other function is stale if it does work that the patch has not seen, if it calls an edited function's
        callee without going through the edit, or if its results have other shapes now.
        """
        patched, seen, served = self._patched, self._seen, self._served
        # An edit in a caller does not reach those who call the same function by another way.
        below = {name: _closure(patched, name) for name in self._edited if not only_calls(patched.function(name))}

        def is_stale(name: str) -> bool:
            model = patched if name in seen else self._whole
            unserved = [core for core in _cores(model.function(name)) if core not in served]
            inner = {each for core in unserved for each in _closure(model, core)}
            is_bypassed = any(inner & called for caller, called in below.items() if caller not in inner)
            return is_bypassed or not inner <= seen or bool(self._reshaped & set(unserved))

        return set(filter(is_stale, self._whole.library)) - served if self._edited else set()

    def specialised(self, captures: Mapping[str, int]) -> set[str]:
        """Those of these that take more than the signatures give them. An edit may rely on that shape or value."""

        def is_specialised(name: str) -> bool:
            entered = {name} if name in self._seen else self._seen.intersection(_cores(self._whole.function(name)))
            edited = (each for each in entered if self._edited & _closure(self._patched, each))
            return any(self._is_narrowed(each, captures[name]) for each in edited)

        return set(filter(is_specialised, captures.keys() & self._whole.library)) if self._edited else set()

    def _is_narrowed(self, name: str, captures: int) -> bool:
        before, values = self._whole.function(name), self._values
        pairs = list(zip(before.arguments, map(Tensor, values.model.function(name).arguments), strict=False))
        return any(
            not shapes.implies(before.declared_shape(old), values.shapes.shape(new)) or not values.obstacle(new)
            for old, new in pairs[: max(len(pairs) - captures, 0)]
        )


def _served(model: Model) -> set[str]:
    """The functions that signatures call, directly or through wrappers."""
    called = [function for node in model.calls.within(model.main) for function in model.calls.callees(node)]
    return {function.name for function in called} | {core for function in called for core in _cores(function)}


def _cores(function: Function) -> list[str]:
    """The function itself or, if it is a wrapper, those that do its work."""
    model = function.model
    found = walk.reach(
        [function],
        lambda f: [g for n in model.calls.within(f) for g in model.calls.callees(n)] if only_calls(f) else [],
    )
    return [each.name for each in found if not only_calls(each)]


def _closure(model: Model, name: str) -> set[str]:
    return {name, *(function.name for function in model.calls.reached_by(model.calls.within(model.function(name))))}


def _is_reshaped(whole: Model, inferred: Shapes, name: str) -> bool:
    """Whether a function's results may no longer have the shapes that its Python object states."""
    if name not in whole.library:
        return False
    pairs = zip(whole.function(name).outputs, inferred.model.function(name).outputs, strict=False)
    stated = [(claims[old.port], new) for old, new in pairs if old.port < len(claims := claimed(old.node))]
    return not all(shapes.implies(inferred.shape(new), shape) for shape, new in stated)


def _is_main_edited(survivors: Survivors) -> bool:
    before, after = survivors.lineage.before, survivors.patched

    def wiring(node: Node) -> object:
        return [tensor.ref for tensor in node.inputs]

    def is_same(node: Node) -> bool:
        old = before.tensor((node.id, 0))
        return old is not None and wiring(old.node) == wiring(node) and attrs.same_settings(old.node, node)

    ends = [{result.id: wiring(result) for result in model.main.results} for model in (before, after)]
    needed = walk.reach([tensor.node for tensor in after.main.outputs], walk.data_producers)
    return ends[0] != ends[1] or not all(map(is_same, needed))
