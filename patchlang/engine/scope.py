"""What an expression or a statement can see."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..diagnostics import InputError
from ..graph.graph import Graph
from ..graph.node import Node, Tensor
from ..graph.snapshot import Snapshot
from ..syntax import tree
from ..wording import did_you_mean
from .job import Job

MAX_EFFORT = 1_000_000


@dataclass
class File:
    """One run of a patch file."""

    start: Snapshot  # the graph as the file found it
    arguments: Mapping[str, Any]
    users: tuple[Path, ...] = ()  # this file and those whose `use` led to it
    definitions: dict[str, tuple[tree.Def, Scope]] = field(default_factory=dict)
    patterns: dict[str, tree.Guarded] = field(default_factory=dict)


@dataclass
class Trace:
    """What the expressions for one edit have done."""

    effort: int = 0  # calls of a `def`, and rounds of a comprehension
    mentions: set[tuple[Node, str | None]] = field(default_factory=set)  # attrs read or copied; None means all
    written: Counter[str] = field(default_factory=Counter)  # attrs given to new nodes
    took_values: bool = False

    def spend(self) -> None:
        self.effort += 1
        if self.effort > MAX_EFFORT:
            raise InputError(f"this expression takes more than {MAX_EFFORT:,} steps")


@dataclass
class Scope:
    job: Job
    file: File
    variables: ChainMap[str, Any]
    graph: Graph  # where names are looked up first
    hole: Any = None  # what `_` stands for
    trace: Trace = field(default_factory=Trace)
    calling: tuple[tree.Def, ...] = ()

    def binding(self, variables: Mapping[str, Any]) -> Scope:
        inner = self.variables.new_child(dict(variables))
        return Scope(self.job, self.file, inner, self.graph, self.hole, self.trace, self.calling)

    def at(self, graph: Graph, hole: Any, variables: Mapping[str, Any] = {}) -> Scope:
        """The scope for one edit."""
        return Scope(self.job, self.file, self.variables.new_child(dict(variables)), graph, hole)

    def read(self, name: str) -> Any:
        try:
            return followed(self.variables[name])
        except KeyError:
            hint = did_you_mean(f"${name}", [f"${known}" for known in self.variables])
            raise InputError(f"${name} is not defined", hint) from None


def new_scope(job: Job, arguments: Mapping[str, Any] = {}, users: tuple[Path, ...] = ()) -> Scope:
    return Scope(job, File(job.model.snapshot(), arguments, users), ChainMap(), job.model.main)


def followed(value: Any) -> Any:
    """The value, with each tensor that edits have replaced swapped for its replacement."""
    if isinstance(value, Tensor):
        return value.node.graph.follow(value)
    return list(map(followed, value)) if isinstance(value, list) else value
