"""`inline functions`: a copy of the function's body in place of each call. Loops and conditionals stay."""

from __future__ import annotations

from ..edit.editor import Editor
from ..edit.inlining import inline_all
from ..runtime.values import Values


def inline_functions(editor: Editor, _: Values) -> None:
    inline_all(editor)
