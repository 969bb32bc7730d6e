"""The grammar and the layers."""

import ast
import re

from lark import Lark
from support import ROOT


def test_the_grammar_has_no_conflicts():
    assert Lark(
        (ROOT / "grammar/gpatch.lark").read_text(), parser="lalr", strict=True, start=["start", "selector", "expr"]
    )


def test_imports_point_down_the_layers_in_the_docs():
    rows = re.findall(r"^\| (`.*?`) \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    depth = {
        name.strip("/").removesuffix(".py"): row
        for row, cell in enumerate(rows)
        for name in re.findall("`(.*?)`", cell)
    }
    for path in (ROOT / "patchlang").rglob("*.py"):
        *folders, module = path.relative_to(ROOT / "patchlang").with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level > len(folders) and node.module and "__" not in module:
                assert depth[node.module.split(".")[0]] > depth[[*folders, module][0]], f"{path} imports {node.module}"
