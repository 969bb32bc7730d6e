"""`inline functions`: a copy of the function's body in place of each call. Loops and conditionals stay."""

from __future__ import annotations

from ..diagnostics import MisfitError
from ..edit.editor import Editor
from ..edit.inlining import MAX_NODES, inline
from ..graph import calls
from ..runtime.values import Values


def inline_functions(editor: Editor, _: Values) -> None:
    model = editor.model
    for _round in editor.rounds():
        # Outermost first, so that no body is edited only to be dropped.
        for graph in model.graphs():
            callers = [node for node in model.callers(graph) if calls.is_call(node) and model.callees(node)]
            callers = [node for node in callers if not calls.is_recursive(model.callees(node)[0])]
            for node in callers:
                inline(editor, node, model.callees(node)[0], node.inputs)
                if len(graph.names) > MAX_NODES:
                    raise MisfitError(f"inlining would make more than {MAX_NODES:,} nodes")
            if callers:
                break
