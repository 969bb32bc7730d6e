"""`prune`: remove what the outputs do not need, in functions too, and the functions that nothing calls."""

from __future__ import annotations

from ..diagnostics import MisfitError
from ..edit.editor import Editor
from ..graph import liveness
from ..graph.effects import changes_state
from ..graph.function import Function
from ..graph.graph import Graph
from ..runtime.values import Values


def prune(editor: Editor, _: Values) -> None:
    model = editor.model
    if not model.main.results:
        raise MisfitError("the graph has no outputs, so nothing would be left", "name them with `outputs`")
    _prune(model.main)
    for function in model.graphs()[1:]:
        _prune(function)
    model.remove_functions(model.uncalled_functions())


def _prune(graph: Graph) -> None:
    roots = [*graph.results, *(node for node in graph.kept if node.live)]
    if isinstance(graph, Function):  # everything in a function that has an effect runs, read or not
        roots += filter(changes_state, graph.nodes())
    keep = liveness.needed(roots)
    graph.remove([node for node in graph.nodes() if node not in keep])
