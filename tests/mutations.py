"""Seeded edits of a GraphDef, made on the messages as a person with an editor would."""

import copy
import random

import numpy as np
import tensorflow as tf


def _source(text):
    return text.lstrip("^").partition(":")[0]


def _is_float(node):
    return (
        node.attr.get("T") and node.attr["T"].type == 1 and node.op in UNARY + BINARY + ("Conv2D", "MatMul", "BiasAdd")
    )


def _repoint(graph, old, new):
    for node in graph.node:
        node.input[:] = [new if text in (old, f"{old}:0") and node.name != new else text for text in node.input]


UNARY, BINARY = ("Relu", "Tanh", "Sigmoid", "Neg", "Relu6", "Identity"), ("Add", "AddV2", "Sub", "Mul")


def rename(graph, node, rng):
    old, node.name = node.name, f"{node.name}_new{rng.randrange(999)}"
    for other in graph.node:
        other.input[:] = [text.replace(old, node.name, 1) if _source(text) == old else text for text in other.input]


def insert(graph, node, rng):
    if _is_float(node):
        new = graph.node.add(
            name=f"new{rng.randrange(10**6)}", op=rng.choice(UNARY), input=[node.name], attr={"T": node.attr["T"]}
        )
        _repoint(graph, node.name, new.name)


def bypass(graph, node, _):
    if node.op in UNARY and not any(f"^{node.name}" in other.input for other in graph.node):
        _repoint(graph, node.name, node.input[0])
        graph.node.remove(node)


def swap_op(_, node, rng):
    if _is_float(node):
        node.op = rng.choice(next((group for group in (UNARY, BINARY) if node.op in group), [node.op]))


def swap_inputs(_, node, __):
    if node.op in BINARY:
        node.input[0], node.input[1] = node.input[1], node.input[0]


def reweigh(_, node, rng):
    if node.op == "Const" and node.attr["dtype"].type == 1:
        value = tf.make_ndarray(node.attr["value"].tensor)
        noise = np.random.default_rng(rng.randrange(999)).normal(0, 0.3, value.shape) * (
            np.abs(value).max(initial=0) or 1
        )
        node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(np.float32(value + noise)))


def reset(_, node, rng):
    if "padding" in node.attr and node.attr["padding"].s in (b"SAME", b"VALID"):
        node.attr["padding"].s = b"SAME" if node.attr["padding"].s == b"VALID" else b"VALID"
    for key in sorted({"alpha", "epsilon"} & set(node.attr)):
        node.attr[key].f = rng.uniform(0.3, 0.9)


def annotate(_, node, rng):
    node.attr["_note"].s, node.device = rng.choice([b"a\n\xff", b'say """ \\']), rng.choice(["", "/gpu:0"])


def cut(graph, node, _):
    gone = {node.name}
    while more := {other.name for other in graph.node if gone & set(map(_source, other.input))} - gone:
        gone |= more
    if len(gone) < len(graph.node) / 2:
        for index in reversed(range(len(graph.node))):
            if graph.node[index].name in gone:
                del graph.node[index]


def wait(graph, node, rng):
    first = rng.choice([other for other in graph.node if not other.input])
    if node.input and f"^{first.name}" not in node.input:
        node.input.append(f"^{first.name}")


def shuffle(graph, _, rng):
    nodes = rng.sample(list(map(copy.deepcopy, graph.node)), len(graph.node))
    del graph.node[:]
    graph.node.extend(nodes)


def in_function(graph, _, rng):
    if nodes := [node for function in graph.library.function for node in function.node_def]:
        rng.choice([swap_op, swap_inputs, reweigh, annotate])(None, rng.choice(nodes), rng)


ALL = [rename, insert, bypass, swap_op, swap_inputs, reweigh, reset, annotate, cut, wait, shuffle, in_function]


def mutated(graph, seed, count, kinds=ALL):
    rng, graph = random.Random(seed), copy.deepcopy(graph)
    for _ in range(count):
        kind = rng.choice(kinds)
        for node in rng.sample(list(graph.node), min(len(graph.node), 40)):
            before = (
                len(graph.node),
                node.ByteSize(),
                node.op,
                list(node.input),
                node.SerializeToString(deterministic=True),
            )
            kind(graph, node, rng)
            if kind in (shuffle, in_function) or before != (
                len(graph.node),
                node.ByteSize(),
                node.op,
                list(node.input),
                node.SerializeToString(deterministic=True),
            ):
                break
    return graph


def canonical(graph):
    """Apart from the order of nodes and control inputs, and how a first output is spelled."""

    def nodes(protos):
        found = {}
        for node in map(copy.deepcopy, protos):
            data = [text.removesuffix(":0") for text in node.input if text[0] != "^"]
            node.input[:] = data + sorted({text for text in node.input if text[0] == "^"})
            found[node.name] = node.SerializeToString(deterministic=True)
        return found

    functions = {f.signature.name: (f.signature, nodes(f.node_def), dict(f.ret)) for f in graph.library.function}
    return nodes(graph.node), functions, graph.versions


def damaged(graph, seed):
    """With one node that TensorFlow would refuse."""
    rng, graph = random.Random(seed), copy.deepcopy(graph)
    nodes = rng.choice([graph.node, *(function.node_def for function in graph.library.function if function.node_def)])
    node, other = rng.choice(nodes), rng.choice(nodes)
    key = rng.choice(sorted(node.attr) or ["T"])
    rng.choice(
        [
            lambda: node.attr.pop(key, None),
            lambda: node.attr.clear(),
            lambda: setattr(node.attr[key], "s", b"text"),
            lambda: setattr(node.attr[key], rng.choice(["i", "type"]), rng.choice([0, 7, 20, 999])),
            lambda: node.attr["value"].tensor.tensor_shape.dim.add(size=rng.choice([-1, 0, 3, 2**40])),
            lambda: node.ClearField("input"),
            lambda: node.input.insert(0, other.name),
            lambda: node.input and node.input.pop(0),
            lambda: node.input and node.input.__setitem__(0, rng.choice(["", "gone", other.name, f"{other.name}:9"])),
            lambda: setattr(node, "op", rng.choice([other.op, other.op, "Unknown"])),
        ]
    )()
    return graph
