"""Static shapes: what TensorFlow infers, with what the graph claims.

A graph claims shapes in attrs, and often knows more that way than can be inferred. A claim is
believed unless an edit upstream may have changed the shape, in which case the node is `unsettled`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import copy
from itertools import zip_longest

from ..diagnostics import MisfitError
from ..graph import attrs, calls, dtypes, ops, shapes
from ..graph.function import Function
from ..graph.model import Model
from ..graph.node import Node, Tensor, Use
from ..graph.shapes import Shape
from .client import TensorFlow
from .mirror import Mirror, Mirrored

_DEEPEST = 50  # shared calls inside one another, each of which takes several of Python's frames


class Shapes(Mirror):
    def __init__(self, model: Model, tf: TensorFlow) -> None:
        super().__init__(model, tf)
        self._depth = 0
        self._trusted: list[tuple[Node, Use]] = []  # see `_mirror`
        self._doubted: set[Node] = set()  # unsettled through a cycle
        self._refuted: set[Node] = set()  # that are given other shapes than they claim

    def shape(self, tensor: Tensor) -> Shape:
        """What is known, even downstream of a fault."""
        return self._shape(self._mirror([tensor.node])[0], tensor.port)

    def checked(self, tensor: Tensor) -> Shape:
        """As `shape`, but an error if edits have left shapes upstream that do not fit."""
        if (constant := tensor.behind_identities().node).op == "Const" and "value" in constant.proto.attr:
            return shapes.from_proto(constant.proto.attr["value"].tensor.tensor_shape)  # saves asking TensorFlow
        if fault := self.fault([tensor.node]):
            raise MisfitError(f"the shapes do not fit at {fault[0]}: {fault[1]}")
        return self.shape(tensor)

    def fault(self, nodes: Sequence[Node]) -> tuple[Node, str] | None:
        mirrored = self._mirror(nodes)
        self._flush()
        return next((fact.fault for fact in mirrored if fact.fault), None)

    def prefetch(self, nodes: Sequence[Node]) -> None:
        """Ask for many shapes in one request."""
        if nodes:
            self.fault(nodes)

    def is_unsettled(self, node: Node) -> bool:
        return self._mirror([node])[0].unsettled

    def is_altered(self, use: Use) -> bool:
        self._mirror([tensor.node for tensor in _then_and_now(use)])
        return self._upsets(use.reader, use)

    def may_differ(self, node: Node) -> bool:
        """Whether edits may have changed what is known of its shapes."""
        fact = self._mirror([node])[0]
        return fact.unsettled or fact.narrowed

    def refute(self, nodes: Iterable[Node]) -> bool:
        """Stop believing what the graph claims at these nodes. False if none was believed."""
        new = set(nodes) - self._refuted
        self._refuted |= new
        self._doubted |= new
        self._outcomes.clear()
        self._drop([*new, *(node.graph for node in new)])
        return bool(new)

    def _mirror(self, nodes: Sequence[Node]) -> list[Mirrored]:
        """Loops make cycles, as does a function that is called on its own result.

        What comes round one is trusted at first. If that turns out wrong, all that was trusted is worked out again.
        """
        self._open()
        self.prepare(nodes)
        while self._trusted:
            if wrong := self._misplaced_trust():
                self._refuted.update(node for node in wrong if self.facts[node].unsettled)
                self._doubted.update(wrong)
                self._drop([node for node, _ in self._trusted])
            self._trusted.clear()
            self.prepare(nodes)
        return [self.facts[node] for node in nodes]

    def _misplaced_trust(self) -> list[Node]:
        for _, use in self._trusted:  # which grows meanwhile
            self.prepare([tensor.node for tensor in _then_and_now(use)])

        def is_wrong(node: Node, use: Use) -> bool:
            if not self.facts[node].unsettled:
                return self._upsets(node, use)
            return node.op == ops.ARGUMENT and node not in self._refuted and not self._bears_out(use, node)

        return [node for node, use in self._trusted if is_wrong(node, use)]

    def needs(self, node: Node) -> Sequence[Node]:
        former = [tensor.node for tensor in (node.former_inputs or {}).values()]
        crossings = [] if self.model.calls.is_shared(node) else calls.crossings(node)
        former += [_then_and_now(use)[0].node for use in crossings if use.reader.former_inputs]
        return [*super().needs(node), *(each for each in former if each.op not in ops.BACK_EDGES)]

    def _forget(self, edited: list[Node]) -> None:
        self._outcomes.clear()
        super()._forget(edited)

    def compute(self, node: Node) -> Mirrored:
        if self.model.calls.is_shared(node):
            return self._shared_call(node)
        crossings = calls.crossings(node)
        leaders = [self.facts.get(leader) for leader in calls.leaders(node)]
        uses = [*(Use(node, position) for position in range(len(node.inputs))), *crossings]
        sources = [fact for reader, position in uses if (fact := self.facts.get(reader.inputs[position].node))]
        sources += filter(None, leaders)
        unsettled = node.edited or node.is_draft or node in self._doubted
        unsettled |= any(not leader or leader.unsettled for leader in leaders)
        if not unsettled:
            uses = [use for use in uses if use.reader.inputs[use.position].node.op not in ops.BACK_EDGES]
            self._trusted += [(node, use) for use in uses if not self._is_mirrored(use)]
            unsettled = any(self._upsets(node, use) for use in uses if self._is_mirrored(use))
        fact = Mirrored(node, len(node.outputs), unsettled, sources)
        fact.narrowed = node.narrowed or any(source.narrowed for source in sources)
        if not unsettled:
            self._add(fact, claimed(node))
        elif node.op == ops.ARGUMENT:
            self._add(fact, self._kept_claim(node, crossings))
        else:
            self._add(fact, self._carried(node) if node.op in ops.LOOPS else [])
        return fact

    def _shared_call(self, node: Node) -> Mirrored:
        """It gets the shapes that it would as the only call. Calls that are given the same are worked out once."""
        uses = [Use(node, position) for position in range(len(node.inputs))]
        if self._depth > _DEEPEST or not all(map(self._is_mirrored, uses)):
            self._request(fact := Mirrored(node, len(node.outputs), True, []), None, [], [], [])
            return fact
        given = {need: self.facts[need] for need in self.needs(node) if need in self.facts}
        key = (
            (node.op, *self.model.calls.callees(node), *claimed(node)),
            (node.edited or node.is_draft, node in self._doubted, *(self._upsets(node, use) for use in uses)),
            *((given[t.node].narrowed, t.port, self._known(t) if _is_data(t) else given[t.node]) for t in node.inputs),
        )
        outcome = self._outcomes[key] = self._outcomes.get(key) or self._alone(node, given)
        fact = Mirrored(node, outcome.ports, outcome.unsettled, [*given.values(), outcome], narrowed=outcome.narrowed)
        links = [(outcome.key, port) for port in range(outcome.ports)]
        self._request(fact, "IdentityN" if links else None, [], [(True, links)], [])
        return fact

    def _alone(self, call: Node, given: dict[Node, Mirrored]) -> Mirrored:
        """Mirror the call's functions once more, with facts of their own."""
        inner = copy(self)
        inner.facts, inner._dependents, inner._trusted, inner._spared = dict(given), defaultdict(list), [], {}
        inner._opaque, inner._depth = set(filter(_is_data, call.inputs)), self._depth + 1
        with self.model.calls.alone(call):
            return inner._mirror([call])[0]

    def _kept_claim(self, argument: Node, crossings: list[Use]) -> list[Shape]:
        """An argument has the shape that it claims for as long as all that is passed to it has."""
        claims = claimed(argument)
        passed = [use for use in crossings if Tensor(argument) in calls.destinations(use)]
        if argument in self._refuted or argument.edited or not passed or claims[0] is None:
            return []
        if not all(self._bears_out(use, argument) for use in passed if self._is_mirrored(use)):
            return []
        later = [use for use in passed if not self._is_mirrored(use)]
        self._trusted += [(argument, use) for use in (*later, *calls.next_rounds(argument))]
        return claims

    def _bears_out(self, use: Use, argument: Node) -> bool:
        return shapes.implies(self._known(use.reader.inputs[use.position]), claimed(argument)[0])

    def _carried(self, loop: Node) -> list[Shape]:
        """The shapes that leave a loop, if each round gives its variables the shapes that its body takes."""
        body = calls.attr_function(loop, "body")
        if not body or not len(loop.inputs) == len(body.arguments) == len(body.outputs):
            return []
        taken, given = [self._known(Tensor(argument)) for argument in body.arguments], map(self._known, body.outputs)
        entering = list(map(self._known, loop.inputs))
        return taken if all(map(shapes.implies, [*entering, *given], taken * 2)) else []

    def _is_mirrored(self, use: Use) -> bool:
        return all(tensor.node in self.facts for tensor in _then_and_now(use))

    def _upsets(self, node: Node, use: Use) -> bool:
        """Whether the tensor at one of a node's inputs or crossings may have another shape than it was built for."""
        old, new = _then_and_now(use)
        if use.reader is not node and use.reader.edited:  # a new call, which has no former input to compare with
            claims = [claimed(argument.node)[0] for argument in calls.destinations(use)]
            if not all(claim is not None and shapes.implies(self._known(new), claim) for claim in claims):
                return True
        if self.facts[old.node].unsettled:
            return True
        if old == new or old.behind_identities() == new.behind_identities():
            return False
        shape = self._known(new)
        may_be_a_shape = new.dtype in (dtypes.INT32, dtypes.INT64) and (shape is None or len(shape) < 3)
        holds_shapes = may_be_a_shape or (new.dtype is not None and new.dtype.kind == "handle")
        if holds_shapes and new.node.op not in ops.INPUTS:
            return True
        return not shapes.implies(shape, self._known(old))


def _is_data(tensor: Tensor) -> bool:
    """Whether no shape is likely to be made from its value."""
    is_small_constant = tensor.node.op == "Const" and tensor.node.weights is None
    return tensor.dtype is not None and tensor.dtype.kind == "float" and not is_small_constant


def _then_and_now(use: Use) -> tuple[Tensor, Tensor]:
    new = use.reader.inputs[use.position]
    return (use.reader.former_inputs or {}).get(use.position, new), new


def claimed(node: Node) -> list[Shape]:
    """The shapes that the graph itself claims for a node's outputs."""
    if node.op == ops.ARGUMENT and isinstance(node.graph, Function):
        return [node.graph.declared_shape(node)]
    own = attrs.shape_claims(node, "output_shapes") if node.op in ops.BRANCHES or node.op in ops.LOOPS else []
    return [shapes.merged(*pair) for pair in zip_longest(own, attrs.shape_claims(node))]
