"""The grammars and the layers."""

import ast
import json
import re

from lark import Lark
from support import ROOT

from patchlang.graph import dtypes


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


def scopes(text):
    """As an editor gives them: at each place, the first rule that matches."""
    rules = json.loads((ROOT / "grammar/gpatch.tmLanguage.json").read_text())["patterns"]
    pattern = "|".join(f"({rule.get('match') or rule['begin'] + '(?s:.*?)' + rule['end']})" for rule in rules)
    return {
        found[0]: rules[found.lastindex - 1]["name"].removesuffix(".gpatch") for found in re.finditer(pattern, text)
    }


def test_the_highlighter_has_the_keywords_of_the_grammar():
    lark = Lark((ROOT / "grammar/gpatch.lark").read_text(), parser="lalr", start=["start", "selector", "expr"])
    keywords = {t.pattern.value for t in lark.terminals if t.pattern.type == "str" and t.pattern.value.isalpha()}
    words = set(re.findall("[a-z]+", (ROOT / "grammar/gpatch.tmLanguage.json").read_text())) | keywords
    marked = scopes(" ".join(words))
    assert {word for word in words if marked[word].startswith(("keyword", "constant"))} == keywords
    assert set(scopes(" ".join(dtypes.BY_NAME)).values()) == {"storage.type"}


def test_the_highlighter_tells_names_from_keywords():
    found = scopes('replace all add/input_1 @ Mul($x, -2.5e-3) with `no` # keep\nput pbtxt """a\n"b" use"""')
    assert found["add/input_1"] == "meta.name" and found["Mul"] == "entity.name.function"
    assert found["-2.5e-3"] == "constant.numeric" and found["$x"] == "variable.parameter"
    assert not {"no", "keep", "use", "add"} & set(found)
