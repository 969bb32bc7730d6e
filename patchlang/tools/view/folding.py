"""Folds many nodes into few boxes: by name scope or, round a patch's changes, by what is unchanged."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass

from ...graph import walk
from ...wording import counted
from .items import Item, Link

_MOST_BOXES = 400
_MOST_LINKS = 12
_SCOPE = re.compile(r".+?(?:/|::)")


@dataclass(eq=False)
class Fold:
    title: str
    items: list[Item]
    scope: str = ""  # that all its names start with
    is_aside: bool = False  # whether it holds what the picture is not about


def is_drawn(link: Link) -> bool:
    """A node that waits for hundreds, or a flag that all read, would bury the picture in lines."""
    if link.kind == "control":
        return len(link.target.inputs) <= _MOST_LINKS
    return len(link.source.readers) <= (4 if link.source.op == "Const" else 2 * _MOST_LINKS)


def opened(fold: Fold) -> list[Fold]:
    """What is directly inside. A fold of one item stands for that node."""
    changed = [item for item in fold.items if item.status]
    near = {*changed, *(end for item in changed for end in _neighbours(item))}.intersection(fold.items)
    if changed and len(near) <= _MOST_BOXES:
        return _round_changes(fold, near)
    needed, spare = ([item for item in fold.items if item.is_needed is wanted] for wanted in (True, False))
    if needed and len(spare) > 1 and not fold.scope:
        return [*opened(Fold(fold.title, needed)), Fold(f"{len(spare):,} nodes that no output needs", spare, "", True)]
    parts = _by_scope(fold.items, fold.scope)
    for _ in range(20):  # a scope that holds nearly everything says nothing
        largest = max(parts, key=lambda part: len(part.items))
        if len(largest.items) < max(2, 0.7 * len(fold.items)):
            break
        inner = _by_scope(largest.items, largest.scope)
        if len(parts) > 1 and len(parts) + len(inner) > _MOST_BOXES:
            break
        parts = [part for part in parts if part is not largest] + inner
    else:  # as with a thousand scopes, one inside the other
        parts = [Fold(item.name, [item]) for item in fold.items]
    return parts if len(parts) <= _MOST_BOXES else _in_runs(parts, fold)


def _neighbours(item: Item) -> list[Item]:
    return [end for link in (*item.inputs, *item.readers) if is_drawn(link) for end in (link.source, link.target)]


def _by_scope(items: list[Item], scope: str) -> list[Fold]:
    """A node that is named as a scope, such as `pool` beside `pool/axes`, goes in it."""
    groups: defaultdict[str, list[Item]] = defaultdict(list)
    for item in items:
        inner = _SCOPE.match(item.name + "/", len(scope))
        groups[scope + inner[0] if inner else ""].append(item)
    folds = []
    for name, group in groups.items():
        is_scope = name and any(item.name.startswith(name) for item in group)
        folds += [Fold(name, group, name)] if is_scope else [Fold(item.name, [item]) for item in group]
    return folds


def _round_changes(fold: Fold, near: set[Item]) -> list[Fold]:
    """The rest is grouped by how many changes lie between it and the outputs, so each box has one place."""
    inside = set(fold.items)

    def readers(item: Item) -> list[Item]:
        return [link.target for link in item.readers if link.target in inside and is_drawn(link)]

    levels: dict[Item, int] = {}
    groups: defaultdict[int, list[Item]] = defaultdict(list)
    for item in walk.postorder(fold.items, readers):
        levels[item] = max((levels.get(each, 0) + (each in near) for each in readers(item)), default=0)
    for item in fold.items:
        if item not in near:
            groups[levels[item]].append(item)
    rest = [Fold(counted(len(group), "unchanged node"), group, fold.scope, True) for group in groups.values()]
    return [Fold(item.name, [item]) for item in fold.items if item in near] + rest


def _in_runs(parts: list[Fold], fold: Fold) -> list[Fold]:
    """Too many for one picture, so those that run one after the other share a box."""
    home = {item: part for part in parts for item in part.items}

    def producers(part: Fold) -> list[Fold]:
        return [home[link.source] for item in part.items for link in item.inputs if link.source in home]

    ordered = list(walk.postorder(sorted(parts, key=lambda part: -part.items[0].index), producers))
    size = max(_MOST_BOXES // 4, -(-len(parts) // (_MOST_BOXES // 4)))
    runs = [ordered[start : start + size] for start in range(0, len(ordered), size)]
    return [
        Fold(f"{run[0].title} and {len(run) - 1:,} more", [item for part in run for item in part.items], fold.scope)
        for run in runs
    ]
