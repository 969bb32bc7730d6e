"""How tensors pass into and out of functions."""

from __future__ import annotations

from . import ops
from .function import Function
from .node import Node, Tensor, Use


def origins(tensor: Tensor) -> list[Tensor]:
    """The tensors across a function's boundary that an argument, or a call's output, may be.

    Empty if that cannot be said, as for a value that a loop changes.
    """
    node, port = tensor
    if node.op == ops.ARGUMENT and isinstance(node.graph, Function):
        position = node.graph.positions[node]
        passed = [_passed(caller, position) for caller in node.graph.model.calls.callers_of(node.graph)]
        return list(dict.fromkeys(filter(None, passed))) if all(passed) else []
    if node.op in ops.LOOPS:
        return [kept] if (kept := _passed(node, port)) else []
    functions = node.graph.model.calls.callees(node) if is_call(node) or node.op in ops.BRANCHES else []
    results = [function.output(port) for function in functions]
    return list(filter(None, results)) if all(results) else []


def data_producers(node: Node) -> list[Node]:
    """The nodes that it takes tensors from, across a function's boundary too."""
    across = [reader.inputs[position] for reader, position in crossings(node)]
    return [*(tensor.node for tensor in (*node.inputs, *across)), *leaders(node)]


def leaders(node: Node) -> list[Node]:
    """Each variable of a loop may depend on all its inputs. To keep that linear, the others do so through the first."""
    if node.op != ops.ARGUMENT or not isinstance(node.graph, Function) or origins(Tensor(node)):
        return []
    first = next(argument for argument in node.graph.arguments if not origins(Tensor(argument)))
    return [] if first is node else [first]


def crossings(node: Node) -> list[Use]:
    """The results that a call takes its outputs from, or the inputs of calls that an argument may depend on."""
    model = node.graph.model
    if not model.library:
        return []
    if node.op != ops.ARGUMENT:
        return [Use(result, 0) for function in model.calls.callees(node) for result in function.results]
    assert isinstance(node.graph, Function)
    callers, position = model.calls.callers_of(node.graph), node.graph.positions[node]
    if origins(Tensor(node)) or leaders(node):
        uses = [Use(caller, position + (caller.op in ops.BRANCHES)) for caller in callers]
        return [use for use in uses if use.position < len(use.reader.inputs)]
    return [Use(caller, each) for caller in callers for each in range(len(caller.inputs))]


def next_rounds(argument: Node) -> list[Use]:
    """The results of loop bodies that an argument is from the second round on."""
    assert isinstance(argument.graph, Function)
    position, callers = argument.graph.positions[argument], argument.graph.model.calls.callers_of(argument.graph)
    bodies = [body for caller in callers if caller.op in ops.LOOPS and (body := attr_function(caller, "body"))]
    return [Use(result, 0) for body in bodies for result in body.returns[position : position + 1]]


def destinations(use: Use) -> list[Tensor]:
    """The arguments that a caller's input is passed to."""
    caller = use.reader
    position = use.position - (caller.op in ops.BRANCHES)
    functions = caller.graph.model.calls.callees(caller)
    return [Tensor(f.arguments[position]) for f in functions if 0 <= position < len(f.arguments)]


def is_call(node: Node) -> bool:
    """Whether the node does nothing but call one function."""
    model = node.graph.model
    return node.op in ops.CALLS or (node.op in model.library and node.op not in model.registered)


def is_recursive(function: Function) -> bool:
    return function in function.model.calls.reached_by(function.model.calls.within(function))


def attr_function(node: Node, key: str, index: int | None = None) -> Function | None:
    """The function that an attr names, or one of a list of them."""
    attr, library = node.proto.attr.get(key), node.graph.model.library
    name = "" if attr is None else attr.func.name if index is None else attr.list.func[index].name
    return node.graph.model.function(name) if name in library else None


def _passed(caller: Node, position: int) -> Tensor | None:
    """The input that a function's argument always is when this node calls it."""
    inputs = caller.inputs[1:] if caller.op in ops.BRANCHES else caller.inputs
    if position >= len(inputs):
        return None
    if caller.op in ops.LOOPS and (function := attr_function(caller, "body")):
        result = function.output(position) if len(function.returns) == len(function.arguments) else None
        return inputs[position] if result and result.behind_identities().node is function.arguments[position] else None
    return inputs[position] if is_call(caller) or caller.op in ops.BRANCHES else None
