"""Traversals. All are iterative, since graphs are deeper than Python's stack."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

from . import ops
from .node import Node

_T = TypeVar("_T", bound=Hashable)


def reach(starts: Iterable[_T], step: Callable[[_T], Iterable[_T]]) -> Iterator[_T]:
    """The starts and all that `step` leads to, nearest first."""
    queue = deque(dict.fromkeys(starts))
    seen = set(queue)
    while queue:
        item = queue.popleft()
        yield item
        for other in step(item):
            if other not in seen:
                seen.add(other)
                queue.append(other)


def postorder(starts: Iterable[_T], step: Callable[[_T], Iterable[_T]]) -> Iterator[_T]:
    """As `reach`, but each item comes after all that it leads to, cycles aside."""
    seen: set[_T] = set()
    for start in starts:
        if start in seen:
            continue
        seen.add(start)
        stack = [(start, iter(step(start)))]
        while stack:
            item, others = stack[-1]
            for other in others:
                if other not in seen:
                    seen.add(other)
                    stack.append((other, iter(step(other))))
                    break
            else:
                stack.pop()
                yield item


def data_producers(node: Node) -> list[Node]:
    return [tensor.node for tensor in node.inputs]


def earlier(node: Node) -> list[Node]:
    """The producers that run before the node: all but a loop's back edge."""
    if node.op in ops.MERGES:
        return [producer for producer in node.producers() if producer.op not in ops.BACK_EDGES]
    return node.producers()


def needed_after(node: Node, result: Node) -> set[Node]:
    """What `result` needs, less much of what comes before `node`. It holds `node` if `result` needs it.

    Rewrites ask this for every match, so it must not walk to the top of the graph. A faster walk up
    from `node` marks what cannot be downstream of it, and the walk from `result` stops there.
    """
    ancestors = reach([node], earlier)
    before: set[Node] = set()

    def step(current: Node) -> list[Node]:
        if current is node:
            return []
        if current.is_draft or not current.inputs:
            return earlier(current)
        if current not in before:
            before.update(islice(ancestors, 8))
        return [] if current in before else earlier(current)

    return set(reach([result], step))
