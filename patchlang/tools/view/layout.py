"""Places boxes and the lines between them, with Graphviz. It is given numbers only, and no text from a model."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import pygraphviz

_INCH = 72
_MOST_CURVES = 900


class Layout(NamedTuple):
    size: tuple[int, int]
    corners: list[tuple[int, int]]
    curves: dict[tuple[int, int], list[int]]  # the points of a Bezier spline, as x, y, x, y


@lru_cache(maxsize=1024)  # a model's blocks repeat
def laid_out(sizes: tuple[tuple[int, int], ...], edges: tuple[tuple[int, int], ...]) -> Layout:
    boxes = "".join(f"{i}[width={w / _INCH:.3f} height={h / _INCH:.3f}];" for i, (w, h) in enumerate(sizes))
    # Without the limits, dot takes minutes to polish a dense graph.
    settings = f"nodesep=.25 ranksep=.36 nslimit=4 nslimit1=4 mclimit=.5 splines={len(edges) <= _MOST_CURVES}"
    style = 'node[shape=box fixedsize=true label=""] edge[arrowsize=.6]'
    graph = pygraphviz.AGraph(string=f"digraph{{{settings} {style} {boxes} {' '.join(f'{a}->{b}' for a, b in edges)}}}")
    rows = [line.split() for line in graph.draw(format="plain", prog="dot").decode().replace("\\\n", "").splitlines()]
    width, height = (round(float(word) * _INCH) for word in rows[0][2:4])

    def points(words: list[str]) -> list[int]:
        return [round(height - float(w) * _INCH if i % 2 else float(w) * _INCH) for i, w in enumerate(words)]

    centres = {int(row[1]): points(row[2:4]) for row in rows if row[0] == "node"}
    corners = [(centres[i][0] - w // 2, centres[i][1] - h // 2) for i, (w, h) in enumerate(sizes)]
    curves = {(int(row[1]), int(row[2])): points(row[4 : 4 + 2 * int(row[3])]) for row in rows if row[0] == "edge"}
    return Layout((width, height), corners, curves)
