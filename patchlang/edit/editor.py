"""Edits that move readers from one tensor to another, and the tidying that follows them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from ..diagnostics import MisfitError
from ..graph import attrs, endpoints, liveness, ops, walk
from ..graph.frames import Contexts
from ..graph.graph import Graph
from ..graph.model import Model
from ..graph.node import Node, Tensor, Use
from ..wording import listing
from . import drafts, signatures
from .placing import Site, check_name, control_source, is_control_source, is_within, pending, place, tie


class Editor:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.untyped: dict[Node, Collection[str]] = {}  # nodes whose type attrs may be out of step
        self._unread: dict[Node, list[Node]] = {}  # new nodes that are outputs until something reads them

    def add(self, tensor: Tensor, site: Site, name: str) -> Tensor:
        """Place a tensor under a name of its own, by an `Identity` if it already has one."""
        check_name(name)
        return place(tensor if tensor.node.is_draft else drafts.identity([tensor]), site, name)

    def offer(self, node: Node) -> None:
        """Make a new node an output, for as long as nothing reads it."""
        is_main = node.graph is self.model.main and not Contexts.on(self.model).around(node)
        if is_main and not node.uses and node.op not in ops.INPUTS:
            self._unread[node] = [node.graph.add_result(tensor) for tensor in endpoints.results_of(node)]

    def set_outputs(self, outputs: Sequence[tuple[Tensor, Node | None]]) -> None:
        """Each comes with the RESULT node of the output that it succeeds, if any."""
        main = self.model.main
        self._unread.clear()
        if [tensor for tensor, _ in outputs] != main.outputs:
            for result in list(main.results):
                main.remove_result(result)
            for tensor, former in outputs:
                main.add_result(tensor, former.id if former else None)

    def connect(self, use: Use, tensor: Tensor) -> None:
        """Point one input at a live tensor."""
        if use.reader.inputs[use.position].dtype is not tensor.dtype:
            self.untyped.setdefault(use.reader, ())
        use.reader.graph.set_input(*use, tensor)

    def rewire(self, use: Use, tensor: Tensor, name: str | None = None) -> None:
        reader, old = use.reader, use.reader.inputs[use.position]
        if name is None and is_same(tensor, old):
            return
        site = Site.at(old, name or reader.name)._replace(rank=reader.rank)
        tensor = self.add(tensor, site, name) if name else place(tensor, site)
        if old.node.op not in ops.BACK_EDGES and reader in walk.needed_after(reader, tensor.node):
            raise MisfitError(f"this would make a cycle: {tensor} depends on {reader}")
        self.connect(use, tensor)

    def redirect(self, old: Tensor, new: Tensor, *, outputs: bool) -> int:
        """Move the readers of `old` to a live tensor, except those that it needs. Gives how many moved."""
        needed = walk.needed_after(old.node, new.node)
        uses = [use for use in old.uses if use.reader not in needed and (outputs or not use.is_output)]
        for use in uses:
            self.connect(use, new)
        if uses and not old.uses:
            self.model.note_move(old.ref, new)
        return len(uses)

    def replace(
        self, old: Node, results: Mapping[int, Tensor], name: str | None = None, controls: Iterable[Node] | None = None
    ) -> bool:
        """Let `results`, by port, take over a node's readers and control edges. A draft also takes its name.

        `controls` are the control inputs to hand on, by default the node's own. Gives whether
        the node is discarded, which it is not if the results need it or only repeat it.
        """
        waits_for = list(old.controls if controls is None else controls)
        _require_results(old, results)
        drafted = pending(results.values())
        if all(tensor == (old, port) for port, tensor in results.items()):
            return False
        results = self._keeping_roles(old, dict(results), waits_for, name)
        is_alike = name in (None, old.name) and set(old.controls) == set(waits_for)
        if is_alike and all(is_same(tensor, Tensor(old, port)) for port, tensor in results.items()):
            return False
        needed = set[Node]().union(*(walk.needed_after(old, tensor.node) for tensor in results.values()))
        if old.uses and all(reader in needed for reader in old.readers()):
            raise MisfitError(f"this would make a cycle: the replacement depends on every reader of {old}")
        if old.op == ops.ARGUMENT or (old in needed and (old.op in ops.INPUTS or old.op in ops.STATE)):
            # Others know it by its name, so it stays as it is.
            site = Site.at(Tensor(old, min(results)), name)
            for port, tensor in results.items():
                self.redirect(Tensor(old, port), place(tensor, site), outputs=True)
            return False
        if old in needed:
            results = self._set_aside(old, results, needed, drafted)
        self._succeed(old, results, name, waits_for, drafted)
        return old not in needed

    def _succeed(
        self, old: Node, results: dict[int, Tensor], name: str | None, waits_for: list[Node], drafted: list[Node]
    ) -> None:
        """Place the results, hand them all that the node had, and remove it."""
        graph, first_port = old.graph, min(results)
        first = results[first_port]
        heir = first.node if first.node.is_draft else None
        uses, followers = list(old.uses), list(old.followers)
        graph.release_name(old)
        for port, tensor in results.items():
            site = Site.at(Tensor(old, port), name)
            if tensor.node is heir:
                results[port] = place(tensor, site, name or old.name, old.id if first.port == first_port else None)
            else:
                results[port] = place(tensor, site)
        for use in uses:
            self.connect(use, results[use.reader.inputs[use.position].port])
        for follower in followers:
            graph.swap_control(follower, old, [control_source(tensor) for tensor in results.values()])
        for port, tensor in results.items():
            if waits_for:
                is_new = tensor.node in drafted or tensor.node is heir
                takers = [tensor.node] if is_new else [*(reader for reader, _ in uses), *followers]
                for taker in takers:
                    graph.swap_control(taker, None, waits_for)
            graph.moved[Tensor(old, port)] = tensor
            self.model.note_move((old.id, port), tensor)
        if old.uses:
            raise MisfitError(f"{old} holds its branch or loop together, so it cannot be replaced")
        graph.remove([old])
        if offered := self._unread.pop(old, None):
            self._unread[first.node] = offered

    def _keeping_roles(
        self, old: Node, results: dict[int, Tensor], waits_for: list[Node], name: str | None
    ) -> dict[int, Tensor]:
        """The results, behind an `Identity` where they could not otherwise stand in for the node."""
        first = results[min(results)]
        is_whole = first.node.is_draft and all(tensor == (first.node, port) for port, tensor in results.items())
        readers = {reader.op for reader in old.readers()}
        if is_whole or sorted(results) != list(range(len(results))):
            return results
        if not (
            name
            or any(use.is_output for use in old.uses)
            or (old.followers and not is_control_source(first.node))
            or (waits_for and (ops.RESULT in readers or readers & ops.MERGES))  # neither waits for control inputs
            or (not first.node.is_draft and len(results) == 1 and not is_within(first, Site.at(Tensor(old))))
        ):
            return results
        return dict(enumerate(drafts.identity(list(results.values())).node.outputs))

    def _set_aside(
        self, old: Node, results: dict[int, Tensor], needed: set[Node], drafted: list[Node]
    ) -> dict[int, Tensor]:
        """Give those that still need the old node a copy of it, so that its name and readers can pass on."""
        graph, copy = old.graph, drafts.clone(old)
        copy.controls = dict(old.controls)
        graph.add(copy, graph.fresh_name(f"{old.name}/{old.op}"), old.rank)
        copy.edited = old.edited

        def swapped(tensor: Tensor) -> Tensor:
            return Tensor(copy, tensor.port) if tensor.node is old else tensor

        for node in {*drafted, *(tensor.node for tensor in results.values() if not tensor.node.live)}:
            node.inputs = list(map(swapped, node.inputs))
        for reader, position in [use for use in old.uses if use.reader in needed]:
            graph.set_input(reader, position, swapped(reader.inputs[position]))
        for follower in [follower for follower in old.followers if follower in needed]:
            graph.swap_control(follower, old, [copy])
        return {port: swapped(tensor) for port, tensor in results.items()}

    def remove(self, nodes: Sequence[Node], retie: bool = True) -> None:
        """With `retie`, a node that loses the control edge which held it in a branch gets another."""
        doomed, contexts = set(nodes), Contexts.on(self.model)
        for node in nodes:
            if left := [use.reader for use in node.uses if use.reader not in doomed and not use.is_output]:
                who = listing(
                    list(dict.fromkeys(f"the result of {n.graph.name}" if n.op == ops.RESULT else n for n in left))
                )
                raise MisfitError(f"{node} is still read by {who}", "`bypass` connects its readers to its input")
        stranded = {f: contexts.around(f) for node in nodes for f in node.followers if retie and f not in doomed}
        lost = [use.reader for node in nodes for use in node.uses if use.is_output]
        main = self.model.main
        if lost and len(lost) == len(main.results):
            # Else the whole graph would go, as orphans.
            behind = walk.reach([r.inputs[0] for r in lost], lambda t: t.node.inputs[:1] if t.node in doomed else [])
            for tensor in [tensor for tensor in behind if tensor.node not in doomed]:
                main.add_result(tensor)
        for result in lost:
            main.remove_result(result)
        for graph in dict.fromkeys(node.graph for node in nodes):
            graph.remove(node for node in nodes if node.graph is graph)
        for follower, context in stranded.items():
            # A branch that was removed whole cannot be rejoined.
            if context and not getattr(context[-1], "switch", follower).removed:
                tie(follower, context)

    def rounds(self) -> Iterator[None]:
        """For a pass that repeats until a round changes nothing."""
        logged = -1
        while logged < len(self.model.log):
            logged = len(self.model.log)
            yield
            self.settle()

    def settle(self) -> None:
        """Finish a statement: let go of what it left unread, and bring types in step."""
        changed = dict.fromkeys(self.model.log[self.model.settled :])
        if self._unread:
            self._withdraw_offers(node for node in changed if node.live and node.op != ops.RESULT)
        graphs: dict[Graph, None] = dict.fromkeys(node.graph for node in changed)
        for graph in graphs:
            liveness.collect_orphans(graph)
        untyped, self.untyped = self.untyped, {}
        signatures.retype(untyped)
        self.model.settled = len(self.model.log)

    def _withdraw_offers(self, readers: Iterable[Node]) -> None:
        for producer in (producer for reader in readers for producer in reader.producers()):
            for result in self._unread.pop(producer, ()):
                if result in producer.graph.results:
                    producer.graph.remove_result(result)


def _require_results(old: Node, results: Mapping[int, Tensor]) -> None:
    for reader, position in old.uses:
        if (port := reader.inputs[position].port) not in results:
            user = "is an output" if reader.op == ops.RESULT else f"is read by {reader}"
            raise MisfitError(f"nothing replaces {Tensor(old, port)}, which {user}", "a list replaces several outputs")
    if not results:
        raise MisfitError(f"nothing replaces {old}")


def is_same(new: Tensor, old: Tensor) -> bool:
    """Whether a draft would only repeat what is there."""
    pairs, seen = [(new, old)], set()
    while pairs:
        new, old = pair = pairs.pop()
        if new == old or pair in seen:
            continue
        seen.add(pair)
        draft, node = new.node, old.node
        if not draft.is_draft or new.port != old.port or len(draft.inputs) != len(node.inputs):
            return False
        if draft.proto.device not in ("", node.proto.device) or not attrs.same_settings(draft, node):
            return False
        if any(node.proto.attr.get(key) != attr for key, attr in draft.proto.attr.items() if key.startswith("_")):
            return False
        # Two placeholders or random ops that look alike are still two.
        if len(seen) > 1 and (node.op in ops.INPUTS or node.op in ops.STATE or ops.is_random(node.op)):
            return False
        pairs += zip(draft.inputs, node.inputs, strict=True)
    return True
