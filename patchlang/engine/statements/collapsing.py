"""`collapse`: one node in the place of many."""

from __future__ import annotations

from collections.abc import Iterable

from ...diagnostics import MisfitError
from ...edit import drafts
from ...edit.editor import Editor
from ...edit.placing import Site, check_name, place
from ...graph import liveness, walk
from ...graph.graph import in_order
from ...graph.node import Node, Tensor
from ...syntax import tree
from ...wording import counted, listing
from .. import names
from ..scope import Scope
from ..selectors import Match, each
from .places import operand, own_node


def collapse(statement: tree.Collapse, scope: Scope) -> None:
    matches = list(each(statement.selector, scope, statement))
    if not matches:
        return
    members, editor = _members(matches), scope.job.editor
    graph = matches[0].node.graph
    entering = _ordered(t for node in members for t in node.inputs if t.node not in members)
    leaving = _ordered(t for node in members for t in node.outputs if any(u.reader not in members for u in t.uses))
    notes = [f"in: {listing(entering, most=50) or 'nothing'}", f"out: {listing(leaving, most=50) or 'nothing'}"]
    scope.job.steps[-1].notes += notes

    inner = scope.at(graph, entering, matches[0].reading.bindings if len(matches) == 1 else {})
    name = check_name(names.spelled(statement.name, inner))
    last = leaving[-1] if leaving else Tensor(list(members)[-1])
    try:
        new = editor.add(operand(statement.value, None, inner), Site.at(last, name), graph.fresh_name(name)).node
        for node in dict.fromkeys(tensor.node for tensor in leaving):
            if node in walk.needed_after(node, new):
                raise MisfitError(f"this would make a cycle: an input of {name} depends on {node}, which is in the set")
        labels = _hand_over(editor, members, leaving, new)
    except MisfitError as error:
        error.notes += notes
        raise
    graph.swap_control(
        new, None, [c for node in members for c in node.controls if c not in members and liveness.must_run(c)]
    )
    for node in members:
        for follower in [follower for follower in node.followers if follower not in members]:
            graph.swap_control(follower, node, [new])
    editor.remove(list(members))
    graph.rename({new: name})
    for label, tensor in labels.items():  # outputs can still be fetched by their names
        if label != name:
            kept = place(drafts.identity([tensor]), Site.at(tensor), label)
            for use in [use for use in tensor.uses if use.is_output]:
                editor.connect(use, kept)
    editor.offer(new)


def _members(matches: list[Match]) -> dict[Node, None]:
    nodes = {own_node(match) for match in matches} | {node for match in matches for node, _ in match.reading.parts}
    if len({node.graph for node in nodes}) > 1:
        places = listing(list(dict.fromkeys(match.node.graph.name or "the main graph" for match in matches)))
        raise MisfitError(f"one node cannot replace nodes of {places}", "`for` collapses each match on its own")
    for chain in [tensor.identity_chain() for node in nodes for tensor in node.inputs]:
        if chain[-1].node in nodes:  # what a pattern looked through
            nodes.update(tensor.node for tensor in chain)
    return dict.fromkeys(in_order(sorted(nodes, key=lambda node: node.id)))


def _ordered(tensors: Iterable[Tensor]) -> list[Tensor]:
    return sorted(dict.fromkeys(tensors), key=lambda tensor: (tensor.node.rank, tensor.node.id, tensor.port))


def _hand_over(editor: Editor, members: dict[Node, None], leaving: list[Tensor], new: Node) -> dict[str, Tensor]:
    """Move the outside readers to the new node. Gives the names that outputs had."""
    outside = {tensor: [use for use in tensor.uses if use.reader not in members] for tensor in leaving}
    if len(new.outputs) != len(leaving) and all(use.is_output for uses in outside.values() for use in uses):
        if leaving:
            for tensor in new.outputs:  # they are the outputs now
                new.graph.add_result(tensor)
        return {}
    if len(new.outputs) < len(leaving):
        raise MisfitError(
            f"{counted(len(leaving), 'tensor')} leave the set, but {new.op} has {counted(len(new.outputs), 'output')}"
        )
    labels = {}
    for old, tensor in zip(leaving, new.outputs, strict=False):
        for use in outside[old]:
            editor.connect(use, tensor)
            if use.is_output and old.port == 0:
                labels[old.node.name] = tensor
        new.graph.moved[old] = tensor
        editor.model.note_move(old.ref, tensor)
    return labels
