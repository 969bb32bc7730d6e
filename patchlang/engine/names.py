"""From names and globs to nodes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

from ..diagnostics import InputError, MisfitError
from ..edit.literals import show
from ..graph import ops
from ..graph.graph import Graph, split_port
from ..graph.model import Model
from ..graph.node import Node, Tensor
from ..syntax import tree
from ..wording import a, counted, did_you_mean, listing
from .coercions import mismatch, plain
from .scope import Scope

_VARIABLE = re.compile(r"\$([A-Za-z_]\w*)")
_ARITHMETIC = re.compile(r"(\$\w+|[\d.]+)([-*/](\$\w+|[\d.]+))+")
FROM_PYTHON = {"None": "in a shape, an unknown dimension is -1", "True": "write true", "False": "write false"}


def spelled(word: tree.Word, scope: Scope) -> str:
    """The word, with a name in place of each variable."""
    if isinstance(word, tree.Variable):
        return name_of(scope.read(word.name))
    if word.quoted or "$" not in word.text:
        return word.text
    return _VARIABLE.sub(lambda match: name_of(scope.read(match[1])), word.text)


def name_of(value: Any) -> str:
    value = plain(value)
    if isinstance(value, Tensor):
        return value.node.name
    return value if isinstance(value, str) else show(value)


def with_stars(name: str, stars: Sequence[str]) -> str:
    """The name with each `*` replaced by what that `*` of a glob matched."""
    first, *rest = name.split("*")
    if len(rest) > len(stars):
        raise MisfitError(f"{name} has {counted(len(rest), '*')}, but the selector's glob has {len(stars)}")
    return first + "".join(star + piece for star, piece in zip(stars, rest, strict=False))


@lru_cache(maxsize=1024)
def _glob(text: str) -> Callable[[str], tuple[str, ...] | None]:
    """Gives what each `*` matches in a name, the first as much as it can. A regex could take for ever to fail."""
    if "*" not in text:
        return lambda name: () if name == text else None
    head, *middle, tail = re.split(r"\*+", text)

    def stars(name: str) -> tuple[str, ...] | None:
        if not (name.startswith(head) and name.endswith(tail, len(head))):
            return None
        rest, found = name[len(head) : len(name) - len(tail)], []
        for piece in reversed(middle):
            rest, is_there, star = rest.rpartition(piece)
            if not is_there:
                return None
            found.append(star)
        return rest, *reversed(found)

    return stars


def fits(text: str, name: str) -> bool:
    return _glob(text)(name) is not None


def fitting(text: str, names: Iterable[str]) -> list[str]:
    stars = _glob(text)
    return [name for name in names if stars(name) is not None]


def stars_of(text: str, node: Node) -> tuple[str, ...] | None:
    """What each `*` matches in the node's name. None if the node does not have this name."""
    function, is_qualified, name = text.rpartition("::")
    if is_qualified and not (node.graph.name and fits(function, node.graph.name)):
        return None
    return _glob(name)(node.name)


def find(text: str, scope: Scope, nearest: Graph | None = None) -> list[Node]:
    """The nodes with this name or glob. Only a plain name finds orphans and arguments."""
    model = scope.job.model
    function, is_qualified, name = text.rpartition("::")
    if not is_qualified and (node := (nearest or model.main).names.get(name) or model.main.names.get(name)):
        return [node]
    graphs = functions(function, model) if is_qualified else model.graphs()
    if "*" in name:
        return [node for graph in graphs for node in graph.nodes() if fits(name, node.name)]
    return [graph.names[name] for graph in graphs if name in graph.names]


def functions(text: str, model: Model) -> list[Graph]:
    """Those with this name or glob that the main graph can call."""
    if text in model.library and "*" not in text:
        return [model.function(text)] if model.calls.callers_of(model.function(text)) else []
    return [graph for graph in model.graphs()[1:] if fits(text, graph.name)]


def function_named(text: str, model: Model) -> Graph:
    found = functions(text, model)
    if len(found) != 1:
        hint = listing([function.name for function in found]) or _called(model)
        raise MisfitError(f"{text} names {counted(len(found), 'function')}, but one is needed here", hint)
    return found[0]


def _called(model: Model) -> str:
    return f"the graph calls {listing([graph.name for graph in model.graphs()[1:]]) or 'no function'}"


def given_tensors(texts: Sequence[str], scope: Scope, role: str) -> list[Tensor]:
    """Tensors of the main graph that a caller names, so a wrong name is a bad call and no misfit."""
    try:
        tensors = [tensor_named(text, scope) for text in texts]
    except MisfitError as error:
        raise InputError(error.message, *error.notes) from None
    if inner := [tensor for tensor in tensors if tensor.node.graph.name]:
        raise InputError(f"{inner[0]} is inside a function, so it cannot be {role}")
    return tensors


def tensor_named(text: str, scope: Scope, written: str = "") -> Tensor:
    """`written` is the name as the patch has it, with its variables."""
    name, port = split_port(text)
    nodes = find(name, scope, scope.graph)
    if not nodes:
        raise MisfitError(f"there is no node {name} in {scope.job.name}", *hints(name, scope, written))
    if len(nodes) > 1:
        # A SavedModel's input is named for its signature and its key, while its functions have the key alone.
        inputs = [node for node in scope.job.model.main.with_op(ops.INPUTS) if node.name.endswith(f"_{name}")]
        hint = f"did you mean {listing(inputs, 'or')}?" if inputs else None
        raise MisfitError(f"{name} names {counted(len(nodes), 'node')}, but one is needed here", listing(nodes), hint)
    return output_of(nodes[0], port) if port else Tensor(nodes[0])


def to_tensor(value: Any, scope: Scope) -> Tensor:
    """Text is a name."""
    if isinstance(value, str):
        return tensor_named(value, scope)
    if not isinstance(value, Tensor):
        raise mismatch("a tensor is needed here", value)
    return value


def output_of(node: Node, port: int) -> Tensor:
    types = node.output_types()
    if port < 0 or (types is not None and port >= len(types)):
        raise MisfitError(f"{node} is {a(node.op)} with {counted(len(node.outputs), 'output')}, so it has no :{port}")
    return Tensor(node, port)


def hints(name: str, scope: Scope, written: str = "") -> list[str]:
    """Why a name may have found nothing."""
    model = scope.job.model
    if _ARITHMETIC.fullmatch(written or name):
        return ["arithmetic needs spaces round its operator: " + re.sub("([-*/])", r" \1 ", written or name)]
    if name in FROM_PYTHON:
        return [FROM_PYTHON[name]]
    if name in scope.job.output_keys and name not in model.main.names:
        return [f"that is a key of the signature, whose tensor is {listing(scope.job.output_keys[name], 'or')}"]
    graphs = model.graphs()
    found = []
    if (
        any(fits(name, op) for graph in graphs for op, nodes in graph.by_op.items() if nodes)
        or name in model.registered
    ):
        found.append(f"to mean the op and not a name, write {name}()")
    if any(record.proto.name == name for record in scope.job.original.records):
        return [*found, "an earlier statement removed or renamed it"]
    if "::" in name and not functions(name.rpartition("::")[0], model):
        return [_called(model)]
    nodes = [node for graph in graphs for node in graph.names.values() if node.live and node.op != ops.ARGUMENT]
    known = [str(node) if "::" in name else node.name for node in nodes]
    hint = did_you_mean(name.replace("*", ""), known) or did_you_mean(name.rpartition("*")[2].strip("/"), known)
    hint = hint or did_you_mean(name, set(scope.job.output_keys) - {name})
    return [*found, hint] if hint else found
