"""`sort nodes`: put each node after its producers, moving as few as that takes."""

from __future__ import annotations

from ..edit.editor import Editor
from ..graph import walk
from ..runtime.values import Values


def sort_nodes(editor: Editor, _: Values) -> None:
    for graph in editor.model.graphs():
        nodes = graph.nodes()
        listed = set(nodes)
        graph.reorder([node for node in walk.postorder(nodes, walk.earlier) if node in listed])
