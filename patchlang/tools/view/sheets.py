"""A page's pictures, as data for its script: one sheet for the whole, and one for each fold that a sheet has."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from typing import Any

from ...wording import counted
from .folding import Fold, is_drawn, opened
from .items import Item, Link
from .layout import laid_out

_LETTER, _LINE, _PADDING = 7.3, 16, 10  # in pixels, as page.css sets the text
_MOST_LETTERS = 38
_MOST_OUTSIDE = 16
_TELLING = re.compile("Conv|MatMul|Einsum|Pool|Norm|Softmax|While")
_PLUMBING = re.compile("Const|Identity|Reshape|Squeeze|Shape|Cast|ReadVariable|NoOp")


def sheets(title: str, items: list[Item]) -> tuple[list[dict[str, Any]], dict[Item, int]]:
    """Also gives the sheet that each item is on."""
    queue: list[tuple[Fold, int | None]] = [(Fold(title, items), None)]
    drawn, homes = [], {}
    for index, (fold, parent) in enumerate(queue):
        parts = opened(fold) if fold.items else []
        shared = _shared_scope([part.scope or part.items[0].name for part in parts], fold.scope)
        boxes = []
        for part in parts:
            if len(part.items) == 1:
                homes[part.items[0]] = index
                boxes.append(_node_box(part.items[0], shared))
            else:
                boxes.append(_fold_box(part, shared) | {"sheet": len(queue)})
                queue.append((part, index))
        drawn.append({"title": fold.title, "parent": parent} | _drawn(parts, boxes))
    return drawn, homes


def _shared_scope(names: list[str], scope: str) -> str:
    """What labels can leave out. Inputs and outputs are mostly outside it."""
    counts = Counter(name[: end.end()] for name in names for end in re.finditer("(/|::)(?=.)", name[:400]))
    usual = [each for each, count in counts.items() if count > max(8, 0.7 * len(names))]
    return max([scope, *usual], key=len)


def _node_box(item: Item, scope: str) -> dict[str, Any]:
    value = item.attrs.get("value", "") if item.op == "Const" else ""
    shape = f"{item.types[0]}, ..." if len(item.types) > 1 else "".join(item.types)
    undrawn = sum(not is_drawn(link) and link.kind == "data" for link in item.readers)
    op = f"{item.op}, read by {undrawn:,}" if undrawn else item.op
    lines = [op, item.name.removeprefix(scope), value if 0 < len(value) <= 24 else shape]
    return {"node": item.index, "status": item.status, "lines": lines}


def _fold_box(fold: Fold, scope: str) -> dict[str, Any]:
    changes = Counter(item.status for item in fold.items if item.status)
    ops = [op for op, _ in Counter(item.op for item in reversed(fold.items)).most_common()]
    ops.sort(key=lambda op: bool(_PLUMBING.match(op)) - bool(_TELLING.search(op)))
    about = ", ".join([f"{number:,} {status}" for status, number in sorted(changes.items())] or ops[:3])
    inside = set(fold.items)
    ends = [
        item for item in fold.items if any(link.kind == "data" and link.target not in inside for link in item.readers)
    ]
    size = [counted(len(fold.items), "node"), *(ends[-1].types[:1] if ends else ())]
    lines = [fold.title.replace(scope, ""), about, "" if fold.is_aside else ", ".join(size)]
    whole = [status for status, number in changes.items() if number == len(fold.items)]
    return {"status": whole[0] if whole else "changed" if changes else "", "lines": list(filter(None, lines))}


def _drawn(parts: list[Fold], boxes: list[dict[str, Any]]) -> dict[str, Any]:
    place = {item: index for index, part in enumerate(parts) for item in part.items}
    links = dict.fromkeys(link for item in place for link in (*item.inputs, *item.readers) if is_drawn(link))
    outside = dict.fromkeys(end for link in links for end in (link.source, link.target) if end not in place)
    for item in list(outside)[:_MOST_OUTSIDE]:
        place[item] = len(boxes)
        boxes.append({"node": item.index, "status": "outside", "lines": [item.op, item.name]})
    edges: defaultdict[tuple[int, int], list[Link]] = defaultdict(list)
    for link in links:
        if link.source in place and link.target in place and place[link.source] != place[link.target]:
            edges[place[link.source], place[link.target]].append(link)
    for box in boxes:
        name_line = 1 if "node" in box else 0
        box["lines"] = [_cut(line, is_name=index == name_line) for index, line in enumerate(box["lines"])]
        box["size"] = round(max(map(len, box["lines"])) * _LETTER) + 2 * _PADDING, len(box["lines"]) * _LINE + _PADDING
    layout = laid_out(tuple(box["size"] for box in boxes), tuple(edges))
    return {
        "size": layout.size,
        "boxes": [box | {"at": corner} for box, corner in zip(boxes, layout.corners, strict=True)],
        "edges": [[_style(edges[ends]), curve] for ends, curve in layout.curves.items()],
    }


def _cut(text: str, is_name: bool) -> str:
    if len(text) <= _MOST_LETTERS:
        return text
    return "…" + text[1 - _MOST_LETTERS :] if is_name else text[: _MOST_LETTERS - 1] + "…"


def _style(links: list[Link]) -> str:
    statuses = {link.status for link in links}
    status = statuses.pop() if len(statuses) == 1 else ""
    return status if any(link.kind == "data" for link in links) else f"{status} control"
