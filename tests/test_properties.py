"""What holds for any graph. PATCHLANG_ROUNDS multiplies the number of seeds."""

import copy
import os
import random
import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from graphs import BROADCASTING, random_graph
from mutations import canonical, damaged, mutated
from support import assert_close, diffed, noise, patched, read, save, session, v1

import patchlang

SEEDS = range(12 * int(os.environ.get("PATCHLANG_ROUNDS", 1)))
INPUTS = [noise(3, 4), -noise(3, 4), noise(2, 4, seed=1)]
PASSES = ["fold constants", "fold branches", "inline functions", "unroll loops", "merge duplicates", "prune"]
PASSES += ["sort nodes", 'use "std/deploy"', 'use "std/strip-debug"', 'use "std/static-shapes"']
EDITS = [
    "bypass {a}",
    "remove {a}",
    "rename {a} to new{n}",
    "replace {a} with {b}",
    "replace {a} with Neg(_)",
    "replace {a} with AddV2(_, {b})",
    "replace {a} with 1.0",
    "add node new{n} after {a}",
    "add node new{n} = Mul(_, 2) after {a}:1",
    "add node new{n} = Mul(_, {b}) before {a}",
    "rewire input 0 of {a} to {b}",
    "rewire input {a} to {b}",
    "set op = Sin on {a}",
    "set control = [{b}] on {a}",
    "unset control on {a}",
    "collapse 2 {a}|{b} into new{n} = AddN(_)",
    "inputs new{n} = {a}",
    "inputs x: [5, 4]",
    "outputs {a}",
    "keep {a}",
    *PASSES,
]


def results(graph):
    with session(graph, optimised=False) as opened:  # the optimisers break some valid TF1 loops
        return np.concatenate([opened.run("y:0", {"x:0": x}) for x in INPUTS])


@pytest.mark.parametrize("seed", SEEDS)
def test_an_edit_gives_a_graph_that_imports_or_an_error(seed):
    graph, rng, applied = random_graph(seed), random.Random(seed), 0
    bodies = [("", graph.node), *((f"{f.signature.name}::", f.node_def) for f in graph.library.function)]
    for _ in range(30):
        scope, nodes = rng.choice([bodies[0], rng.choice(bodies)])
        edits = rng.choices(EDITS, k=rng.choice([1, 1, 2, 3]))
        names = [f"`{scope}{node.name}`" for node in nodes] or ["x"]
        text = "\n".join(edit.format(a=rng.choice(names), b=rng.choice(names), n=n) for n, edit in enumerate(edits))
        print(text, end="\n\n")
        try:
            result = patched(graph, text, timeout=2)
        except patchlang.PatchlangError as error:
            assert error.message
            continue
        with tf.Graph().as_default():
            tf.import_graph_def(result, name="")
        applied += 1
    assert applied


@pytest.mark.parametrize("seed", SEEDS)
def test_passes_keep_the_outputs(seed):
    graph, rng = random_graph(seed), random.Random(seed)
    expected = results(graph)
    for passes in [PASSES, *(rng.sample(PASSES, count) for count in (1, 2, 4, 7))]:
        print(passes)
        assert_close(results(patched(graph, "\n".join([*passes, "expect unchanged y"]))), expected, 1e-4)


def y_and_true_shapes(graph):
    with session(graph, optimised=False) as opened:
        tensors = [tensor for op in opened.graph.get_operations() for tensor in op.outputs]
        outside = [t for t in tensors if t.dtype == tf.float32 and not re.search("cond|while|scan|Switch", t.name)]
        y, values = opened.run(["y:0", outside], {"x:0": INPUTS[0]})
    assert [
        t.name for t, value in zip(outside, values, strict=True) if not t.shape.is_compatible_with(value.shape)
    ] == []
    return y


def without_shapes(graph):
    graph = copy.deepcopy(graph)
    for function in graph.library.function:
        function.ClearField("arg_attr")
        function.attr.pop("_input_shapes", None)
    for node in [*graph.node, *(node for function in graph.library.function for node in function.node_def)]:
        node.attr.pop("_output_shapes", None)
        for shape in node.attr["output_shapes"].list.shape if "output_shapes" in node.attr else ():
            shape.CopyFrom(tf.TensorShape(None).as_proto())
    return graph


@pytest.mark.parametrize("seed", SEEDS)
def test_no_shape_is_believed_after_an_edit_has_changed_it(seed):
    graph, rng = random_graph(seed, BROADCASTING, batch=3), random.Random(seed)
    functions = sorted(graph.library.function, key=lambda f: int(f.signature.name.rpartition("_")[2]))
    bodies = [("", graph.node), *((f"{f.signature.name}::", f.node_def) for f in functions)]
    places = [f"`{scope}{node.name}`" for scope, nodes in bodies for node in nodes if node.op == "Tanh"]
    for place in rng.sample(places, min(4, len(places))):
        edit = f"replace {place} with Mean(_, 0, keep_dims=true)"
        expected = y_and_true_shapes(patched(without_shapes(graph), edit, verify=False))
        for text in (edit, "\n".join([edit, *rng.sample(PASSES[:4], 3), "fold constants"])):
            print(text)
            assert_close(y_and_true_shapes(patched(graph, text, verify=False)), expected, 1e-4)


@pytest.mark.parametrize("seed", SEEDS)
def test_shapes_that_are_asked_between_edits_do_not_go_stale(seed):
    graph, rng = random_graph(seed, ["unary", "binary", "size", "call", "call"], batch=3), random.Random(seed)
    bodies = [("", graph.node), *((f"{f.signature.name}::", f.node_def) for f in graph.library.function)]
    places = [f"`{scope}{n.name}`" for scope, nodes in bodies for n in nodes if re.search("Tanh|Sin|Add|Call", n.op)]
    forms = ["Neg(_)", "Sin(_)", "Cos(_)", "Mean(_, 0, keep_dims=true)"]
    edits = [f"add node new{n} = {rng.choice(forms)} after {rng.choice(places)}" for n in range(8)]
    edits += [f"replace new{n} with {rng.choice(forms)}" for n in rng.sample(range(8), 3)]
    names = [node.name for node in graph.node if "Call" in node.op] + ["y"]
    asking = "".join(f'\nnote "{name} " + str(shape({name}))' for name in names)
    result, report = patchlang.apply(graph, text=(asking + "\n").join(["", *edits, ""]), verify=False)
    expected = y_and_true_shapes(patched(without_shapes(graph), "\n".join(edits), verify=False))
    assert_close(y_and_true_shapes(result), expected)
    with session(without_shapes(result), optimised=False) as opened:
        for name in names:
            told = re.findall(rf"\b{name} (\[.*\]|.*unknown.*)", str(report))[-1]
            shape = opened.run(f"{name}:0", {"x:0": INPUTS[0]}).shape
            assert all(size in ("-1", str(true)) for size, true in zip(re.findall(r"-?\d+", told), shape, strict=False))


@pytest.mark.parametrize("seed", SEEDS)
def test_diff_gives_the_new_graph(seed, cli):
    old = random_graph(seed)
    for new in (mutated(old, seed, 4), patched(old, "; ".join(PASSES[:6]), verify=False)):
        assert canonical(diffed(cli, old, new)[1]) == canonical(new)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("in_pieces", [False, True])
def test_text_is_read_as_protobuf_reads_it(seed, in_pieces, cli, monkeypatch):
    if in_pieces:
        monkeypatch.setattr("patchlang.formats.files._LONG_TEXT_BYTES", 0)
        monkeypatch.setattr("patchlang.formats.text._PIECE", 1 + 97 * seed)
    graph, rng = random_graph(seed), random.Random(seed)
    for index, size in enumerate([900, 5000, 5000]):
        awkward = np.array(rng.choices(b"\\\"'\n#{ a7?\0\xff\xc3\xa9", k=size), np.uint8)
        settings = {"dtype": v1.AttrValue(type=4), "value": v1.AttrValue(tensor=tf.make_tensor_proto(awkward))}
        graph.node.add(name=f"bytes{index}", op="Const", attr=settings)
    styles = ("as_one_line", "pointy_brackets", "use_short_repeated_primitives", "as_utf8", "use_index_order")
    text = text_format.MessageToString(graph, **{style: rng.random() < 0.3 for style in styles})
    text = text.replace("\n", rng.choice(["\n", "\r\n", '  # tensor_content: "\n']))
    Path("model.pbtxt").write_bytes(text.encode())
    assert cli("convert", "model.pbtxt", "model.pb")[0] == 0
    assert read("model.pb") == text_format.Parse(text, v1.GraphDef()) == graph
    for name in ("model.pb", "model.pbtxt"):
        assert cli("apply", name, "-e", "replace y with Neg(_)", "-o", "out.pbtxt")[0] == 0
        result = text_format.Parse(Path("out.pbtxt").read_text(), v1.GraphDef())
        assert_close(results(result), -results(graph))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_malformed_graph_gets_a_message(seed, cli):
    graph = random_graph(seed)
    save(graph, "whole.pb")
    for damage in range(3):
        save(damaged(graph, 100 * seed + damage))
        for command in ("apply _ std/deploy", "view _", "diff whole.pb _", "check _ --target tflite", "run _"):
            code, _, err = cli(*command.replace("_", "model.pb").split(), "--timeout", 2)
            assert code < 2 or err.startswith("error: ")
