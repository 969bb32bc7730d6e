"""A target's profile, read from YAML. Every mistake in one is reported at its line."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..access import read_source
from ..diagnostics import InputError, Source, located
from ..formats.yaml_nodes import YamlReader
from ..resources import PATCHES
from ..syntax import tree
from ..syntax.parser import parse_patch, parse_selector
from ..wording import did_you_mean, listing

VERSION = 1

_ABOUT = ("version", "summary", "source", "tested", "extends")
_KEYS = (*_ABOUT, "ops", "without", "folds", "defines", "accepts", "rules", "mends")
_RULE_KEYS = ("cause", "select", "mend")


@dataclass(frozen=True)
class Rule:
    cause: str
    selector: tree.Selector
    mends: tuple[str, ...]  # statements, the least change first


@dataclass(frozen=True)
class Profile:
    name: str = ""
    summary: str = ""
    source: str = ""  # where its facts come from
    tested: bool = False  # against the real thing
    ops: frozenset[str] | None = None  # None for all of TensorFlow's
    without: frozenset[str] = frozenset()
    folds: bool = False  # whether the converter itself computes what is constant
    defines: tuple[tree.Statement, ...] = ()
    accepts: tuple[tree.Selector, ...] = ()  # subgraphs that it knows as a whole
    rules: tuple[Rule, ...] = ()
    mends: dict[str, tuple[str, ...]] = field(default_factory=dict)  # for the ops that it lacks


def built_in() -> dict[str, Path]:
    return {path.stem: path for path in sorted((PATCHES / "targets").glob("*.yaml")) if path.stem != "base"}


def load_profile(name: str, folder: Path = Path(), extenders: tuple[Path, ...] = ()) -> Profile:
    """`name` is a built-in target, or the path of a file."""
    path = (built_in() | {"base": PATCHES / "targets/base.yaml"}).get(name, folder / name)
    if not set(name) & set("/\\") and not path.suffix.endswith("ml") and not path.is_file():
        hint = did_you_mean(name, built_in()) or f"the targets are {listing(list(built_in()), most=20)}"
        raise InputError(f"there is no target {name}", hint)
    if path.resolve() in extenders:
        raise InputError(f"{name} extends itself")
    reader = _Reader(read_source(path, f"targets/{path.name}" if PATCHES in path.parents else None))
    fields = reader.fields(reader.document(), _KEYS)
    reader.require_version(fields, VERSION)
    parent = Profile()
    if "extends" in fields:
        with located(reader.span(fields["extends"])):
            parent = load_profile(reader.text(fields["extends"]), path.parent, (*extenders, path.resolve()))
    elif name != "base":
        parent = load_profile("base")
    return reader.extended(replace(parent, name=name, summary="", source="", tested=False), fields)


class _Reader(YamlReader):
    def extended(self, parent: Profile, fields: dict[str, Any]) -> Profile:
        ops, without = (frozenset(self.words(fields.get(key))) for key in ("ops", "without"))
        mends = self.fields(fields["mends"]).items() if "mends" in fields else ()
        own: dict[str, Any] = {key: self.text(fields[key]) for key in ("summary", "source") if key in fields}
        own |= {key: self.flag(fields[key]) for key in ("tested", "folds") if key in fields}
        # Under a profile that allows every op, a list narrows it. Under one with a list, it adds to that.
        return replace(
            parent,
            **own,
            ops=(parent.ops or frozenset()) | ops if "ops" in fields else parent.ops,
            without=parent.without - ops | without,
            defines=(*parent.defines, *self._defines(fields.get("defines"))),
            accepts=(*parent.accepts, *(self._parsed(n, parse_selector) for n in self.items(fields.get("accepts")))),
            rules=(*parent.rules, *map(self._rule, self.items(fields.get("rules")))),
            mends=parent.mends | {op: self._mends(node) for names, node in mends for op in names.split()},
        )

    def _rule(self, node: Any) -> Rule:
        fields = self.fields(node, _RULE_KEYS, required=("cause", "select"))
        selector = self._parsed(fields["select"], parse_selector)
        return Rule(self.text(fields["cause"]), selector, self._mends(fields.get("mend")))

    def _mends(self, node: Any) -> tuple[str, ...]:
        for item in self.items(node):
            self._parsed(item, parse_patch)
        return tuple(map(self.text, self.items(node)))

    def _defines(self, node: Any) -> list[tree.Statement]:
        statements: list[tree.Statement] = self._parsed(node, parse_patch) if node else []
        for statement in statements:
            if not isinstance(statement, tree.Let | tree.Def | tree.DefPattern):
                raise InputError("only `let`, `def` and `pattern` can go here", span=statement.span)
        return statements

    def _parsed(self, node: Any, parse: Any) -> Any:
        """Blank lines in front make its line numbers those of the file."""
        line = node.start_mark.line + (getattr(node, "style", None) in ("|", ">"))
        return parse(Source(self.source.name, "\n" * line + self.text(node), self.source.folder))
