"""Finds the nodes that have only changed their names, by spreading out from those that have kept them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from ...graph import ops, walk
from ...graph.function import Function
from ...graph.model import Model
from ...graph.node import Node
from ..spelling import for_all, literal, named, quoted, scopes
from .likeness import Likeness, large_value


def renames(old: Model, new: Model, like: Likeness) -> list[str]:
    """The statements. A scope that is renamed whole takes one."""
    moves = {a.name: b.name for a, b in _pairs(old, new, like).items()}
    groups: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for name, to in moves.items():
        shared = next((name[len(s) :] for s in ("", *scopes(name)) if f"/{to}".endswith(f"/{name[len(s) :]}")), "")
        groups[name.removesuffix(shared), to.removesuffix(shared)].append(name)
    members: defaultdict[str, int] = defaultdict(int)
    for node in (node for graph in old.graphs() for node in graph.nodes()):
        for scope in ("", *scopes(node.name)):
            members[scope] += 1
    statements, made = [], set[str]()
    for (scope, to), names in groups.items():
        is_whole = len(names) == members[scope] > 1 and scope not in made
        if is_whole and all(not prefix or quoted(prefix) == prefix for prefix in (scope, to)):
            statements.append(f"rename all {scope}* to {to}*")
        else:
            statements += [f"rename {quoted(name)} to {quoted(moves[name])}" for name in names]
        made.update(scope for name in names for scope in ("", *scopes(moves[name])))
    functions = dict(_functions(old, new))
    statements += [text for name, to in functions.items() for text in _arguments(old.function(name), new.function(to))]
    return statements + for_all("rename function", [f"{literal(a)} to {literal(b)}" for a, b in functions.items()])


def _functions(old: Model, new: Model) -> Iterator[tuple[str, str]]:
    """TensorFlow ends a function's name with a counter, so each export has other names."""

    def numbered(model: Model, other: Model) -> dict[str, list[str]]:
        groups = defaultdict(list)
        for name in sorted(model.library.keys() - other.library.keys(), key=lambda name: (len(name), name)):
            groups[name.rstrip("0123456789")].append(name)
        return groups

    news = numbered(new, old)
    for stem, names in numbered(old, new).items():
        yield from zip(names, news[stem], strict=False)


def _arguments(old: Function, new: Function) -> Iterator[str]:
    """The counter is also in the names of those that only pad a loop's condition."""
    for was, now in zip(old.arguments, new.arguments, strict=False):
        if (
            old.model.calls.callers_of(old)
            and was.name.replace(old.name.lower(), new.name.lower()) == now.name != was.name
        ):
            yield f"rename {named(was)} to {quoted(now.name)}"


def _pairs(old: Model, new: Model, like: Likeness) -> dict[Node, Node]:
    olds, news = old.main.names, new.main.names
    free = {node for name, node in olds.items() if name not in news} | {n for k, n in news.items() if k not in olds}
    pairs: dict[Node, Node] = {}

    def paired(
        left: Iterable[Node], right: Iterable[Node], key: Callable[[Node], Hashable]
    ) -> Iterator[tuple[Node, Node]]:
        waiting: defaultdict[Hashable, list[Node]] = defaultdict(list)
        for node in reversed(list(dict.fromkeys(node for node in right if node in free))):
            waiting[key(node)].append(node)
        for node in left:
            if node in free and (others := waiting.get(key(node))):
                pairs[node] = other = others.pop()
                free.difference_update((node, other))
                yield node, other

    def by_name(node: Node) -> Hashable:
        return node.op, node.name.rpartition("/")[2]

    def neighbours(pair: tuple[Node, Node]) -> Iterator[tuple[Node, Node]]:
        first, second = pair
        for a, b in zip(first.inputs, second.inputs, strict=False):
            yield from paired([a.node], [b.node], lambda node: node.op)
        sides = [[n for n in (*each.readers(), *each.followers, *each.controls) if n.op != ops.RESULT] for each in pair]
        for key in (lambda node: (like.digest(node), by_name(node)), like.digest, by_name):
            yield from paired(sides[0], sides[1], key)

    def sources(nodes: Iterable[Node]) -> list[Node]:
        """Without small constants, of which many are alike by chance."""
        return [node for node in nodes if not node.inputs and (node.op != "Const" or large_value(node) is not None)]

    if free:
        list(walk.reach([(node, news[name]) for name, node in olds.items() if name in news], neighbours))
        for pair in paired(sources(olds.values()), sources(news.values()), like.digest):
            list(walk.reach([pair], neighbours))
        leaves = ([node for node in nodes.values() if not node.inputs] for nodes in (olds, news))
        list(paired(next(leaves), next(leaves), lambda node: (like.digest(node), by_name(node))))
    return {node: pairs[node] for node in olds.values() if node in pairs}
