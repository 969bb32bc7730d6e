"""Which nodes a graph needs, and letting go of those that edits leave unread."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable

from . import ops, walk
from .effects import changes_state, orders_state, runs_only_if_read
from .frames import Contexts, is_anchor
from .graph import Graph
from .node import Node

_FILLS_TABLE = re.compile(r"InitializeTable\w*|LookupTableImport(V2)?")
_ASSIGNS = frozenset({"Assign", "AssignVariableOp"})


def holds_by_control(node: Node) -> bool:
    """Whether a control edge from this node is a reason to keep it."""
    reads_a_call = node.op in ops.IDENTITIES and any(runs_only_if_read(tensor.node) for tensor in node.inputs)
    return is_anchor(node) or changes_state(node) or reads_a_call


def collect_orphans(graph: Graph) -> None:
    """Retire the nodes that lost their last reader, and then those that only they read."""
    while graph.maybe_unread:
        node = graph.maybe_unread.pop()
        if not node.live or node.uses or node in graph.kept or node.op in (*ops.INPUTS, ops.ARGUMENT, ops.MISSING):
            continue
        if node.followers and (holds_by_control(node) or (node.op == "NoOp" and node.controls)):
            continue
        if any(t.node.op in ops.TABLES and len(t.node.uses) > 1 and node in initializers(t.node) for t in node.inputs):
            continue
        followers, producers = list(node.followers), walk.earlier(node)
        graph.retire(node)
        # What had to run after this node must still run after whatever this node waited for.
        unread = [p for p in producers if _passes_on_order(p, node)] if followers else []
        waited_for = [p for p in unread if p.inputs or p.controls or holds_by_control(p)]
        for follower in followers:
            graph.swap_control(follower, None, waited_for)


def _passes_on_order(producer: Node, orphan: Node) -> bool:
    if producer in orphan.controls or not producer.uses:
        return True
    return orphan.op not in ops.CONTROL_FLOW and orders_state(producer)  # no control edge can cross into a frame


def idle_loops(graph: Graph) -> list[Node]:
    """The back edges of TF1 loops whose results nothing reads."""
    if not any(graph.by_op.get(op) for op in ops.BACK_EDGES):
        return []
    ends = [node for node in graph.nodes() if not node.uses and not node.followers and node.op not in ops.EXITS]
    roots = [*graph.results, *graph.kept, *(node for node in ends if not Contexts.on(graph.model).around(node))]
    alive = set(walk.reach(roots, Node.producers))
    return [node for node in graph.with_op(ops.BACK_EDGES) if node not in alive]


def collect_loops(graph: Graph, spared: Collection[Node]) -> None:
    """Remove idle loops. Their nodes read each other, so they never become orphans."""
    idle = [node for node in idle_loops(graph) if node not in spared]
    graph.remove(walk.reach(idle, Node.readers))
    collect_orphans(graph)


def needed(roots: Iterable[Node]) -> dict[Node, None]:
    """What the roots cannot do without, with the initialisers of the state among it."""
    keep = dict.fromkeys(with_initializers(roots, _essential_producers))
    # The NoOps that group initialisers are how users run them.
    groups = [follower for node in keep if node.op in ops.STATE for follower in _groups(initializers(node))]
    return keep | dict.fromkeys(groups)


def with_initializers(roots: Iterable[Node], step: Callable[[Node], list[Node]]) -> Iterable[Node]:
    return walk.reach(roots, lambda n: step(n) + initializers(n) if is_unfilled(n) else step(n))


def is_unfilled(node: Node) -> bool:
    """Whether a variable or table gets its contents from an initialiser, and not from a checkpoint."""
    return node.op in ops.STATE and not node.graph.model.is_stored(node)


def _essential_producers(node: Node) -> list[Node]:
    return walk.data_producers(node) + [control for control in node.controls if must_run(control)]


def must_run(control: Node) -> bool:
    """Whether a control input has an effect, itself or through nodes that nothing else reads, or keeps an order."""
    hidden = walk.reach([control], lambda n: [p for p in n.producers() if p in n.controls or len(p.uses) < 2])
    return any(map(holds_by_control, hidden if not control.uses else [control])) or orders_state(control)


def _groups(nodes: list[Node]) -> list[Node]:
    grouped = walk.reach(nodes, lambda node: [other for other in node.followers if other.op == "NoOp"])
    return [node for node in grouped if node.op == "NoOp"]


def initializers(state: Node) -> list[Node]:
    """The nodes that give a variable or table its first contents, the likeliest first."""
    shared = state.proto.attr.get("shared_name")
    handles = [state]
    if state.op in ops.TABLES and shared and shared.s:
        handles = [n for n in state.graph.by_op[state.op] if n.proto.attr.get("shared_name") == shared]
    writers = [use.reader for handle in handles for use in handle.uses if _initializes(*use, handle)]
    return sorted(writers, key=lambda node: not node.name.startswith(state.name + "/"))


def _initializes(node: Node, position: int, state: Node) -> bool:
    if state.op in ops.TABLES:
        inner = [op for function in state.graph.model.calls.reached_by([node]) for op in function.by_op]
        writes = any(_FILLS_TABLE.fullmatch(op) for op in (node.op, *inner)) and "RestoreV2" not in inner
    else:
        writes = node.op in _ASSIGNS and position == 0
    if not writes:
        return False
    sources = walk.reach([t.node for t in node.inputs if t.node is not state], walk.data_producers)
    updates = ops.PLACEHOLDERS if state.op in ops.VARIABLES else ()
    return not any(n is state or n.op in updates or n.op.startswith("Restore") for n in sources)
