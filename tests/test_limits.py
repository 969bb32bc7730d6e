"""Each limit in docs/limits.md. Those on TensorFlow's time and memory are in test_worker.py."""

from pathlib import Path

import pytest
import tensorflow as tf
from support import graph_of, op_counts, patched, placeholder, refusal, save, v1


def doubling(first, step):
    return "\n".join([first, *(step.format(new=index + 1, old=index) for index in range(40))])


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        ("let $x = " + "[" * 101 + "]" * 101, "100 deep"),
        ("let $x = " + "(" * 100_000, "100 deep"),
        ("let $x = " + "1 + " * 5000 + "1", "100 deep"),
        ("if true {" * 200 + "}" * 200, "100 deep"),
        (doubling("pattern P0 = Neg()", "pattern P{new} = Mul(P{old}(), P{old}())") + "\nexpect no P40()", "10,000"),
        ("let $x = range(1000001)", "1,000,000 items"),
        (doubling("let $x = [1]", "let $x = $x + $x"), "1,000,000 items"),
        (doubling('let $x = "ab"', "let $x = $x + $x"), "too large"),
        ("let $x = random([30000, 30000], 0, 1)", "2 GB"),
        ("let $r = range(2000); let $x = [sum([1 for $j in $r]) for $i in $r]", "1,000,000"),
        (doubling("def f0($x) = $x", "def f{new}($x) = f{old}($x) + f{old}($x)") + "\nlet $x = f40(1)", "1,000,000"),
        (f'expect that matches("{"a" * 80}b", "(a|aa)+$")', "takes over 1 s"),
        ("repeat { replace all Relu6|Neg($x) with AddV2(Neg($x), Neg($x)) }", "does not settle"),
        (f"rename pool to {'a' * 200}; bypass {'*a' * 30}*b*", "nothing|no node"),
    ],
    ids=range(14),
)
def test_patches(net, cli, patch, message):
    Path("fix.gpatch").write_text(patch)
    code, _, err = cli("apply", save(net), "fix.gpatch")
    assert code in (1, 2) and any(part in err for part in message.split("|")) and "fix.gpatch:" in err


@pytest.mark.parametrize(
    ("name", "start", "size", "command"),
    [
        ("big", b"\n\x01", 2**31, "inspect big"),
        ("big", b"node { " * 2000, 2**33 + 1, "convert big out.pb"),
        ("saved_model.pbtxt", b"meta_graphs { " * 2000, 2**31, "inspect saved_model.pbtxt"),
        ("big", b"prune", 2**24 + 1, "apply model.pb big"),
        ("patchlang.yaml", b"models:", 2**24 + 1, "build"),
    ],
    ids=["binary", "text", "text bundle", "patch", "yaml"],
)
def test_files(net, cli, name, start, size, command):
    save(net)
    with Path(name).open("wb") as file:
        file.write(start)
        file.truncate(size)
    code, _, err = cli(*command.split())
    assert code == 2 and "over the limit" in err


@pytest.mark.parametrize(
    ("name", "text", "command", "message"),
    [
        ("deep.pbtxt", "node { " + 'attr { key: "a" value { func { ' * 5000, "inspect deep.pbtxt", "nested too deeply"),
        ("patchlang.yaml", "models: " + "[" * 5000, "build", "nested too deeply"),
        (
            "patchlang.yaml",
            "models: {model: m, params: {" + doubling("a0: &a0 [1],", "a{new}: &a{new} [*a{old}, *a{old}],") + "}}",
            "build",
            "100,000 values",
        ),
        ("list.txt", "model.pb\n" * 100_001, "run model.pb --feed image=list.txt", "limit of 100,000"),
    ],
    ids=["pbtxt", "yaml", "aliases", "samples"],
)
def test_contents(net, cli, name, text, command, message):
    save(net)
    Path(name).write_text(text)
    code, _, err = cli(*command.split())
    assert code == 2 and message in err


def doubling(depth):
    """Each function calls the next twice."""
    graph, floats = graph_of(placeholder), [{"name": "x", "type": 1}]
    for level in range(depth):
        op, result = (f"f{level - 1}", "y") if level else ("Neg", "y")
        typed = {"op": op, "attr": {} if level else {"T": v1.AttrValue(type=1)}}
        body = [{"name": "a", "input": ["x"], **typed}, {"name": "b", "input": [f"a:{result}:0"], **typed}]
        signature = {"name": f"f{level}", "input_arg": floats, "output_arg": [{"name": "y", "type": 1}]}
        graph.library.function.add(signature=signature, node_def=body, ret={"y": "b:y:0"})
    graph.node[-1].CopyFrom(v1.NodeDef(name="y", op=f"f{depth - 1}", input=["x"]))
    return graph


def test_functions_that_double_are_not_inlined():
    assert "1,000,000" in refusal(doubling(40), "inline functions", 1)


@pytest.mark.parametrize(("depth", "shape"), [(40, "[-1, 4]"), (300, "[...]")])
def test_shapes_are_followed_into_functions_that_double(depth, shape, cli):
    assert f" y = f{depth - 1}(x) -> float32{shape}" in cli("inspect", save(doubling(depth)), "--nodes")[1]


def test_passes_leave_what_is_too_large():
    def define():
        x = tf.while_loop(lambda i, _: i < 10_001, lambda i, x: (i + 1, tf.sin(x)), (0, placeholder()))[1]
        return x + tf.reduce_sum(x[0, 0] * tf.tile(tf.constant([1.0, 2.0]), [10**6]))

    counts = op_counts(patched(graph_of(define), "unroll loops; fold constants", verify=False))
    assert counts["StatelessWhile"] == counts["Tile"] == 1
