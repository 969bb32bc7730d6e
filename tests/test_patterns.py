import json

import numpy as np
import pytest
import tensorflow as tf
from support import assert_close, build, nodes, noise, op_counts, patched, placeholder, refusal, run, save

import patchlang

X = noise(3, 4)


@pytest.fixture(scope="module")
def zoo():
    def define():
        x = placeholder()
        with tf.name_scope("head"):
            gate = tf.identity(tf.sigmoid(x, name="gate"), name="copy")
            swish = tf.multiply(gate, x, name="swish")
            half = tf.multiply(tf.identity(tf.constant(0.5, name="c")), swish, name="half")
        with tf.name_scope("loss"):
            old = tf.raw_ops.Add(x=half, y=[0.5] * 4, name="old")
            new = tf.subtract(1.0, tf.add(old, old, name="new"), name="sub")
        tanh = tf.tanh(new, name="tanh")
        with tf.control_dependencies([gate]):
            held = tf.identity(tanh, name="held")
        parts = tf.split(tf.nn.leaky_relu(held, 0.3, name="leaky"), 2, axis=1, name="split")
        tf.transpose(tf.concat([tf.negative(parts[1], name="neg"), parts[0]], 1, name="join"), [1, 0], name="y")

    graph = build(define)
    del nodes(graph)["join"].attr["Tidx"]
    return graph


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ("head/s*|loss/n*", "head/swish loss/new"),
        ("*a*/*l* @ Mul()", "head/half"),
        ("Add|AddV2()", "loss/old loss/new"),
        ("Add*($a, $a)", "loss/new"),
        ("Mul($x, Sigmoid($x))", "head/swish"),
        ("Mul($x, Identity(Sigmoid($x)))", "head/swish"),
        ("Mul($a, $b) where op($a) == \"Placeholder\"", "head/swish"),
        ("Mul(_, $k) where is_const($k)", "head/half"),
        ("Mul(_, $k) where value($k) == 0.5 and name(_) != \"\"", None),
        ("Mul(_, 0.5)", "head/half"),
        ("Add(_, 0.5)", ""),
        ("Add([0.5, 0.5, 0.5, 0.5])", "loss/old"),
        ("Sub(1, _)", "loss/sub"),
        ("Sub(_, 1)", ""),
        ("Sub(y=AddV2())", "loss/sub"),
        ("LeakyRelu(Tanh())", ""),
        ("LeakyRelu(Identity(Tanh()), alpha=0.3, T=float32)", "leaky"),
        ("LeakyRelu(alpha=0.2|0.4)", ""),
        ("ConcatV2(Tidx=int32)", "join"),
        ("ConcatV2([Neg(), Split()], 1)", "join"),
        ("ConcatV2([_])", ""),
        ("ConcatV2($parts) where len($parts) == 2", "join"),
        ("Neg(Split():1)", "neg"),
        ("Neg(split:0)", ""),
        ("split:1", "split:1"),
        ("Transpose(_, [$a, 0]) where $a == 1", "y"),
        ("Transpose(join, perm=[0, 1])", ""),
        ("$n @ *() where readers($n) == 2 and op($n) != \"Placeholder\"", "loss/old"),
        ("Mul($g @ Sigmoid(), _) where name($g) == \"head/gate\"", "head/swish"),
        ("TRTEngineOp()", ""),
    ],
)  # fmt: skip
def test_matches(zoo, cli, selector, expected):
    code, out, err = cli("find", save(zoo), selector, "--json")
    if expected is None:
        assert "head/swish" in err and "is not constant" in err
    else:
        assert [match["name"] for match in json.loads(out).get("matches", [])] == expected.split()
        assert code == (0 if expected else 1)


@pytest.mark.parametrize(
    ("claim", "holds"),
    [
        ("no Relu()", True),
        ("no Mul()", False),
        ("some Mul()", True),
        ("some Relu()", False),
        ("2 Mul()", True),
        ("3 Mul()", False),
        ("1 Mul($a) where is_const($a)", True),
        ("all Mul() where rank(_) == 2", True),
        ("all Mul($a) where is_const($a)", False),
        ("all Relu() where true", False),
    ],
)
def test_counting(zoo, claim, holds):
    if holds:
        assert patched(zoo, f"expect {claim}", verify=False) == zoo
    else:
        assert refusal(zoo, f'expect {claim} else "my reason"', 1).startswith("error: my reason")


def test_variables_stand_for_names_counts_and_values(zoo):
    patch = 'param $k = 0.5; let $scope = "head"; let $n = 1; rename $n $scope/* @ Mul(_, $k) to halved'
    assert "halved" in nodes(patched(zoo, patch))


def test_find_names_a_match_or_a_list(zoo):
    patch = "let $g = find Sigmoid(); let $m = find all Mul(); expect that len($m) == 2; outputs $g, $m"
    assert [node.name for node in patched(zoo, patch).node][-1] == "head/half"


def repeated(op, times):
    def define():
        x = placeholder()
        for _ in range(times):
            x = op(x)
        tf.identity(x, name="y")

    return build(define)


def test_a_chain_of_matches_is_rewritten_whole():
    graph = patched(repeated(tf.tanh, 4), "replace all Tanh($x) with Sin($x)")
    assert op_counts(graph)["Tanh"] == 0
    assert_close(run(graph, "y", x=X), np.sin(np.sin(np.sin(np.sin(X)))))


def test_an_unsorted_chain_is_rewritten_whole():
    graph = tf.compat.v1.GraphDef(node=repeated(tf.tanh, 3).node[::-1])
    assert_close(run(patched(graph, "replace all Tanh($x) with Sin($x)"), "y", x=X), np.sin(np.sin(np.sin(X))))


def test_a_statement_never_matches_what_it_built():
    assert op_counts(patched(repeated(tf.tanh, 3), "replace all Tanh() with Tanh(_)"))["Tanh"] == 6


def test_overlapping_matches():
    graph = repeated(tf.tanh, 4)
    assert "overlaps" in refusal(graph, "replace all Tanh(Tanh($x)) with Sin($x)", 1)
    assert_close(run(patched(graph, "replace any Tanh(Tanh($x)) with Sin($x)"), "y", x=X), np.sin(np.sin(X)))


def test_an_inner_node_with_other_readers_stays(zoo):
    graph = patched(zoo, "replace Mul($x, Sigmoid($x)) with RealDiv($x, AddV2(1, Exp(Neg($x)))); expect unchanged")
    assert_close(run(graph, "y", x=X), run(zoo, "y", x=X))


@pytest.mark.parametrize(
    ("rule", "loses"),
    [
        ("LeakyRelu($x) with Relu($x)", True),
        ("LeakyRelu($x) with LeakyRelu(Neg($x))", True),
        ("Split(_, LeakyRelu($x)) with Split(1, $x, num_split=2)", True),
        ("LeakyRelu($x, alpha=_) with Relu($x)", False),
        ("$n @ LeakyRelu($x) where $n.alpha < 1 with Relu($x)", False),
        ("$n @ LeakyRelu($x) with $n(Neg($x))", False),
        ("LeakyRelu($x) with LeakyRelu($x, alpha=0.1)", False),
        ("LeakyRelu() with Neg(_)", False),
        ("leaky with Relu(held)", False),
    ],
)
def test_no_setting_is_lost_silently(zoo, rule, loses):
    if loses:
        assert "would lose alpha=0.3 of leaky" in refusal(zoo, f"replace {rule}", 1)
    else:
        assert patched(zoo, f"replace {rule}") != zoo


def test_a_new_nodes_setting_answers_for_one_old_node():
    graph = build(lambda: tf.nn.leaky_relu(tf.nn.leaky_relu(placeholder(), 0.1), 0.3))
    assert "alpha=0.1" in refusal(graph, "replace LeakyRelu(LeakyRelu($x), alpha=$a) with LeakyRelu($x, alpha=$a)", 1)


def test_named_patterns_bind_their_variables_and_hold_their_conditions(zoo):
    patch = """
        pattern Factor = $k @ Const() where size($k) == 1
        pattern Scaled = Mul($x, Factor()) | Add($x, Factor())
        for Scaled() { note name(_) + " " + str(value($k)) }
    """
    assert patchlang.apply(zoo, text=patch).report.steps[0].notes == ["head/half 0.5"]
