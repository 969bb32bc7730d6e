"""`fold branches`: where a condition is constant, keep only the branch that is taken."""

from __future__ import annotations

from ..edit import drafts
from ..edit.editor import Editor
from ..edit.inlining import inline
from ..edit.placing import Site, place
from ..graph import calls, dtypes, ops, walk
from ..graph.frames import Contexts, loops
from ..graph.graph import Graph
from ..graph.node import Node, Tensor
from ..runtime.values import Values


def fold_branches(editor: Editor, values: Values) -> None:
    for _ in editor.rounds():
        for graph in editor.model.graphs():
            _fold_switches(editor, values, graph)
            for node in graph.with_op(ops.BRANCHES):
                _fold_conditional(editor, values, node)


def _fold_conditional(editor: Editor, values: Values, node: Node) -> None:
    choice = values.known(node.inputs[0]) if node.inputs else None
    if choice is None:
        return
    if node.op.endswith("If"):
        is_true = bool(choice.item()) if choice.ndim == 0 else choice.size > 0
        function = calls.attr_function(node, "then_branch" if is_true else "else_branch")
    else:  # the last branch is the default
        count = len(node.proto.attr["branches"].list.func)
        function = calls.attr_function(node, "branches", int(choice) if 0 <= int(choice) < count else -1)
    if function and not calls.is_recursive(function):
        inline(editor, node, function, node.inputs[1:])


def _fold_switches(editor: Editor, values: Values, graph: Graph) -> None:
    taken = {}
    for switch in graph.with_op(ops.SWITCHES):
        predicate = switch.inputs[1].behind_identities() if len(switch.inputs) == 2 else None
        if predicate and predicate.node.op != "LoopCond" and (choice := values.known(predicate)) is not None:
            taken[switch] = int(choice.all())
    if not taken:
        return
    for switch in taken:
        # A loop's constants are there in every round. If only the Switch holds them to its body, it would never end.
        if loops(context := Contexts.on(editor.model).around(switch)):
            graph.set_input(switch, 0, place(switch.inputs[0], Site(graph, context, switch.rank, switch.name)))
    dead = _dead(graph, taken)
    merges = {
        n: [p for p, t in enumerate(n.inputs) if not _is_dead(t, dead, taken)]
        for n in graph.with_op(ops.MERGES)
        if n not in dead
    }
    anchors = []
    for switch in [switch for switch in taken if switch not in dead]:
        for use in Tensor(switch, taken[switch]).uses:
            editor.connect(use, switch.inputs[0])
            graph.swap_control(use.reader, None, switch.controls)
            if use.reader.op in ops.IDENTITIES:
                anchors.append(use.reader)
        editor.model.note_move(Tensor(switch, taken[switch]).ref, switch.inputs[0])
    for merge, alive in merges.items():
        if len(alive) < len(merge.inputs):
            _narrow(editor, merge, alive)
    editor.remove([node for node in {**dead, **taken} if not node.removed], retie=False)
    for anchor in anchors:
        if anchor.live and not Contexts.on(editor.model).around(anchor):
            for follower in [follower for follower in anchor.followers if follower.op != ops.RESULT]:
                graph.swap_control(follower, anchor, anchor.controls)


def _dead(graph: Graph, taken: dict[Node, int]) -> dict[Node, None]:
    """The nodes that never run. A Merge runs if any input does, and any other node only if all do."""
    dead: dict[Node, None] = {}
    for node in walk.postorder(graph.nodes(), walk.earlier):
        inputs = [t for t in node.inputs if t.node.op not in ops.BACK_EDGES]
        lacking = [_is_dead(tensor, dead, taken) for tensor in inputs]
        is_dead = all(lacking) if node.op in ops.MERGES else any(lacking) or any(c in dead for c in node.controls)
        if is_dead:
            dead[node] = None
    return dead


def _is_dead(tensor: Tensor, dead: dict[Node, None], taken: dict[Node, int]) -> bool:
    return tensor.node in dead or taken.get(tensor.node, tensor.port) != tensor.port


def _narrow(editor: Editor, merge: Node, alive: list[int]) -> None:
    graph, inputs = merge.graph, [merge.inputs[position] for position in alive]
    if len(inputs) == 1:
        results = [inputs[0], drafts.constant(graph, alive[0], dtypes.INT32)]
    else:
        value, index = drafts.build(graph, "Merge", [inputs]).node.outputs
        results = [value, drafts.build(graph, "GatherV2", [alive, index, 0])]
    editor.replace(
        merge, {old.port: new for old, new in zip(merge.outputs, results, strict=True) if old.uses or not old.port}
    )
