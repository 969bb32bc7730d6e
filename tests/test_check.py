"""What the check must catch, and what it must let pass."""

import re

import numpy as np
import pytest
import tensorflow as tf
from support import build, graph_of, nodes, noise, patched, placeholder, refusal, run, v1, verdicts

import patchlang

X = noise(3, 4)


def dense(x, width=6, scale=1.0, name="dense"):
    return tf.matmul(x, noise(x.shape[-1], width) * scale, name=name)


def ending_in(tail, scale=1.0):
    return build(
        lambda: tf.identity(tail(dense(tf.nn.relu(dense(placeholder(), name="first")), scale=scale)), name="y")
    )


def test_each_output_gets_a_verdict():
    def define():
        x = placeholder()
        for name, op in {"same": tf.tanh, "other": tf.sin, "lost": tf.cos}.items():
            op(x, name=name)

    found = verdicts(build(define), "set op = Erf on other; remove lost; add node more = Neg(x)")
    assert {name: verdict.status for name, verdict in found.items()} == {
        "same": "unchanged", "other": "changed", "more": "new", "lost": "gone",
    }  # fmt: skip


@pytest.mark.parametrize("fault", ["set op = Relu6 on Relu()", "bypass Relu()", "set op = Abs on Relu()"])
def test_inputs_have_both_signs_and_several_scales(fault):
    graph = build(lambda: tf.nn.relu(placeholder() * 0.3, name="y"))
    assert "y has changed" in refusal(graph, f"{fault}; expect unchanged", 3)


def test_unknown_dimensions_differ_and_are_above_one():
    graph = build(lambda: tf.tanh(placeholder(shape=[None] * 4), name="y"))
    dims = re.findall(r"\d+", verdicts(graph, "sort nodes")["y"].type)[1:]
    assert len(set(dims)) == 4 and "1" not in dims


@pytest.mark.parametrize(
    "define",
    [
        lambda: dense(
            tf.reshape(tf.nn.conv2d(placeholder(shape=None), noise(3, 3, 5, 2), 1, "SAME"), [-1, 28 * 28 * 2])
        ),
        lambda: dense(tf.ensure_shape(tf.reverse(placeholder(shape=[None, None]), [1]), [None, 37])),
        lambda: tf.gather(noise(7, 4), placeholder(shape=[None, 9], dtype=tf.int32)),
        lambda: tf.gather(noise(7, 4), tf.cast(placeholder(), tf.int32)),
        lambda: tf.function(lambda ids: tf.gather(noise(2, 4), ids))(placeholder(dtype=tf.int64)),
        lambda: tf.cast(tf.io.decode_jpeg(placeholder(shape=[], dtype=tf.string)), tf.float32),
        lambda: tf.cast(tf.io.decode_png(placeholder(shape=None, dtype=tf.string)), tf.float32),
        lambda: tf.audio.decode_wav(placeholder(shape=[], dtype=tf.string))[0],
        lambda: tf.io.parse_example(
            placeholder(shape=[None], dtype=tf.string), {"a": tf.io.FixedLenFeature([5], tf.float32)}
        )["a"],
        lambda: tf.math.log(placeholder()),
        lambda: v1.nn.dropout(placeholder(), rate=placeholder("p", None)),
        lambda: tf.cond(placeholder("flag", None, tf.bool), lambda: tf.zeros([2, 4]), lambda: placeholder_in_main()),
        lambda: placeholder() * v1.placeholder_with_default(2.0, [], "gain"),
    ],
)
def test_inputs_are_found_without_a_feed(define):
    graph = build(lambda: tf.negative(tf.raw_ops.Mul(x=define(), y=0.5, name="half"), name="y"))
    assert verdicts(graph, "outputs y; expect unchanged")["y"].status == "unchanged"
    assert "has changed" in refusal(graph, "outputs y; bypass half; expect unchanged", 3)


def placeholder_in_main():
    with tf.init_scope():
        return placeholder()


def test_if_no_input_can_be_made_the_message_has_the_feed_line():
    def define():
        x = placeholder()
        with tf.control_dependencies([tf.debugging.assert_greater(x, 500.0)]):
            tf.sqrt(x, name="y")

    graph = build(define)
    assert "feed x = random([2, 4], 0, 1)" in refusal(graph, "sort nodes", 3)
    assert verdicts(graph, "feed x = random([2, 4], 600, 900); expect unchanged")["y"].status == "unchanged"


WEAK = {
    "saturated": (tf.nn.softmax, 1e6),
    "constant": (tf.nn.softmax, 1e-9),
    "discrete": (lambda x: tf.argmax(x, 1), 1.0),
    "empty": (lambda x: tf.boolean_mask(x, x > 1e9), 1.0),
    "nan": (lambda x: tf.sqrt(-1 - tf.abs(x)), 1.0),
}


@pytest.mark.parametrize("kind", WEAK)
def test_behind_an_output_that_shows_nothing(kind):
    graph = ending_in(*WEAK[kind])
    assert verdicts(graph, "replace Relu($x) with Maximum($x, 0); expect unchanged")["y"].status == "unchanged"
    assert "y has changed" in refusal(graph, "replace Relu() with Mul(_, 1.01); expect unchanged", 3)


def test_an_edit_after_the_last_tensor_that_varies():
    graph = ending_in(tf.nn.softmax, 1e-9)
    rule = "replace Softmax($x) with RealDiv({0}, Sum({0}, 1, keep_dims=true)); expect unchanged"
    assert verdicts(graph, rule.format("Exp($x)"))["y"].status == "unchanged"
    assert "y has changed" in refusal(graph, rule.format("Exp(Neg($x))"), 3)


def test_a_constant_output_with_nothing_before_it_fails():
    graph = build(lambda: tf.raw_ops.Mul(x=placeholder(), y=0.0, name="y"))
    assert "shows nothing" in refusal(graph, "expect unchanged", 3)
    assert "shows nothing" in str(
        patchlang.apply(graph, text="add node z after x; expect unchanged if comparable").report
    )


def test_a_random_output_is_named_as_such():
    graph = build(lambda: tf.identity(tf.nn.dropout(placeholder(), 0.5), name="y"))
    assert "RandomUniform" in verdicts(graph, "add node z after x")["y"].notes[0]
    assert "y has changed" in refusal(graph, "add node z = Neg(_) after x; expect unchanged if comparable", 3)
    assert "RandomUniform" in refusal(graph, "replace y with x; expect unchanged", 3)


def test_a_stateful_output_is_named_as_such():
    graph = build(
        lambda: tf.multiply(placeholder(), v1.assign_add(v1.Variable(1.0, use_resource=False), 1.0), name="y")
    )
    assert "AssignAdd" in verdicts(graph, "outputs y; expect unchanged")["y"].notes[0]


def test_blame_names_the_statement_the_match_and_the_tensor(net):
    patch = """
        replace conv1/LeakyRelu with Maximum(conv1/BiasAdd, Mul(conv1/BiasAdd, 0.2))
        set value = value(_) * 2 on dense/kernel
        set value = value(_) / 2 on dense/kernel
        replace all $n @ BiasAdd($x, $b) with AddV2($x, value($b) * (2 if name($n) == "conv2/BiasAdd" else 1))
        rename logits to scores
        expect unchanged
    """
    message = refusal(net, patch, 3)
    assert re.search("the cause is <text>:5:9, .*, at its match conv2/BiasAdd", message)
    assert "the first tensor that differs is conv2/BiasAdd" in message
    tolerance = re.search("`(within .*)`", message)[1]
    assert verdicts(net, patch.replace("unchanged", f"unchanged {tolerance}"))["probs"].status == "changed"


def test_expect_unchanged_holds_at_its_line_and_for_its_file(net, tmp_path):
    (tmp_path / "keep.gpatch").write_text("add node tap after pool\nexpect unchanged")
    assert verdicts(net, 'bypass conv3/Relu6; use "./keep.gpatch"; bypass probs')["probs"].status == "changed"
    assert "has changed" in refusal(net, "add node n = Neg(_) after pool; expect unchanged; bypass n", 3)
    assert "dense/BiasAdd" in nodes(patched(net, "bypass probs; expect unchanged pool, logits"))


def test_a_replaced_input_is_given_its_replacements_value(net):
    patch = "replace image with RealDiv(Cast(Placeholder(dtype=uint8, shape=[1, 32, 32, 3]), DstT=float32), 255)"
    report = patchlang.apply(net, text=f"{patch}; expect unchanged").report
    assert "image is given the value of its replacement" in str(report)


def test_a_replaced_input_that_is_gone_again(net):
    patch = "replace keep_prob with 1.0; replace Mul(RealDiv($x, 1), Floor()) with $x; expect unchanged"
    assert "keep_prob" not in nodes(patched(net, patch))


def test_equals_compares_on_the_fed_inputs(net):
    images = noise(2, 32, 32, 3)
    np.savez("golden.npz", x=images, y=run(net, "probs", image=images, keep_prob=1.0))
    patch = 'feed image = load("golden.npz", "x"); expect probs equals load("golden.npz", "y")'
    assert patched(net, f"{patch}; expect probs equals Softmax(logits)") == net
    assert "probs is not as expected" in refusal(net, f"bypass conv3/Relu6; {patch}", 3, verify=False)
    assert "probs is not as expected" in refusal(net, "expect probs equals Sigmoid(logits)", 3)


def test_each_equals_has_the_feeds_before_it():
    graph = build(lambda: tf.square(placeholder(shape=[2]), name="y"))
    assert patched(graph, "feed x = [1, 2]; expect y equals [1, 4]; feed x = 3; expect y equals 9") == graph


def test_no_verify_skips_only_the_automatic_check(net):
    assert patched(net, "replace dense/bias with [1, 2]", verify=False) != net
    assert "has changed" in refusal(net, "bypass conv3/Relu6; expect unchanged", 3, verify=False)


def test_a_graph_that_imports_but_does_not_run(net):
    message = refusal(net, "add node n = Reshape(_, [7, 8]) after pool\nset shape = [-1, 32, 32, 3] on image", 3)
    assert "<text>:1:1" in message


def test_rounding_on_a_chaotic_sample_is_no_change():
    graph = build(lambda: tf.sin(tf.square(placeholder(shape=[None, 64]) * 0.3) * 7.0, name="y"))
    patch = "replace Mul(Square(Mul($x, 0.3)), 7) with Mul(Square($x), 0.63); expect unchanged"
    assert verdicts(graph, patch)["y"].status == "unchanged"


@pytest.fixture
def custom():
    graph = build(lambda: tf.tanh(tf.negative(tf.sin(placeholder(), name="before"), name="odd"), name="y"))
    nodes(graph)["odd"].op = "VendorOp"
    return graph


def test_everything_round_an_extern_op_is_checked(custom):
    declared = "extern op VendorOp -> float32[-1, 4]"
    assert "extern op VendorOp" in refusal(custom, "sort nodes", 3)
    assert verdicts(custom, f"{declared}; add node n after before; expect unchanged")["y"].status == "unchanged"
    for fault in ("set op = Cos on before", "set op = Erf on y"):
        assert "has changed" in refusal(custom, f"{declared}; {fault}; expect unchanged", 3)
    for edit in ("set mode = 2 on odd", "replace odd with Neg(before)"):
        assert "cannot run here" in refusal(custom, f"{declared}; {edit}; expect unchanged", 3)


def test_a_new_extern_op_is_never_called_unchanged(net):
    patch = 'extern op Fused -> float32[-1, 8]; replace pool with Fused(conv3/Relu6, mode="avg", axes=[1, 2])'
    assert verdicts(net, patch)["probs"].status == "unchecked"
    assert list(nodes(patched(net, patch))["pool"].attr["axes"].list.i) == [1, 2]


@pytest.mark.parametrize("kind", ["rate", "keep_prob"])
def test_dropout_is_fed_as_for_inference(kind):
    graph = graph_of(
        lambda: dense(tf.ensure_shape(v1.nn.dropout(placeholder(), **{kind: placeholder("p", None)}), [None, 4]))
    )
    assert verdicts(graph, "rewire input 0 of dense to x; expect unchanged")["y"].status == "unchanged"


def looked_up():
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["cat", "dog"], [1.0, 2.0]), -1.0)
    return table.lookup(placeholder("s", [None, 4], tf.string)) + placeholder()


def bucketed():
    buckets = tf.raw_ops.Bucketize(input=placeholder(shape=[1, 1]), boundaries=[1000, 2000, 5000])
    return tf.gather(noise(4, 3), buckets) + placeholder("z", [3])


def vectorised():
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["cat", "dog"], [1.0, 2.0]), -1.0)
    text = tf.strings.regex_replace(tf.strings.lower(placeholder("s", [2], tf.string)), "[,!]", "")
    return table.lookup(tf.raw_ops.StringSplitV2(input=text, sep=" ").values)[:4] + placeholder()


def counted():
    ids = placeholder(shape=[2], dtype=tf.int32)
    return tf.math.bincount(ids, minlength=200, maxlength=200, dtype=tf.float32) * noise(200)


def masked():
    ids = placeholder(shape=[1, 6], dtype=tf.int32)
    return tf.gather(noise(500), ids) * tf.cast(tf.not_equal(ids, 0), tf.float32)


@pytest.mark.parametrize(
    ("define", "fault"),
    [
        (lambda: (lambda x: tf.nn.relu6(x) + x % 0.25 * 100)(placeholder(shape=[64, 256])), "set op = Relu on Relu6()"),
        (looked_up, "set value = [5, 9] on [1, 2]"),
        (bucketed, "set boundaries = [1000, 2000, 4000] on Bucketize()"),
        (lambda: (lambda x: tf.where(x > 900, -x, x))(placeholder()), "set op = Identity on Neg()"),
        (
            lambda: tf.nn.relu((placeholder(shape=[None, 2]) - [2000, 3]) / tf.sqrt([25.0, 4])),
            "replace Relu() with Mul(_, [5, 1])",
        ),
        (lambda: tf.minimum(placeholder(), 255) / 255, "bypass Minimum()"),
        (lambda: tf.where(tf.math.log1p(placeholder()) > 9, placeholder("z"), 0), "set value = 10 on 9"),
        (
            lambda: tf.where(tf.equal(placeholder("s", [4], tf.string), "US"), placeholder(), 0),
            'set value = "UK" on Const(dtype=string)',
        ),
        (counted, "add node late = Mul(_, [1 + $i // 150 for $i in range(200)]) before y"),
        (vectorised, "bypass StringLower()"),
        (vectorised, "bypass StaticRegexReplace()"),
        (lambda: placeholder() * placeholder("mask"), "rewire input mask to OnesLike(x)"),
        (
            lambda: tf.where(tf.cast(placeholder("mask", [3], tf.int32), tf.bool), placeholder(shape=[3]), 0.0),
            "rewire input 0 of SelectV2() to true",
        ),
        (masked, "replace NotEqual() with Fill([1, 6], true)"),
        (lambda: tf.nn.relu(v1.placeholder_with_default(tf.ones([2, 4]), [None, 4])), "set op = Abs on Relu()"),
        (lambda: placeholder("a") - placeholder("b"), "rename a to t; rename b to a; rename t to b"),
        (lambda: tf.tanh(tf.sin(placeholder())), "outputs y, f = Sin; replace f with Neg(_)"),
        (lambda: tf.split(placeholder(), 2, 1)[0], "outputs y, split:1; replace split:1 with Neg(_)"),
        (lambda: tf.argmax(tf.abs(dense(placeholder())), 1), "bypass Abs()"),
    ],
)
def test_changes_that_are_easy_to_miss(define, fault):
    assert "has changed" in refusal(graph_of(define), f"{fault}; expect unchanged", 3)


@pytest.mark.parametrize(
    ("define", "patch"),
    [
        (lambda: tf.cast(placeholder(dtype=tf.uint8), tf.float32) * 2, "inputs x: float32; bypass Cast()"),
        (lambda: tf.argmax(tf.nn.softmax(dense(placeholder())), 1), "bypass Softmax()"),
        (bucketed, "replace Bucketize($x) with Bucketize(Mul($x, 0.001), boundaries=[1, 2, 5])"),
        (lambda: tf.tanh(tf.sin(placeholder())), "outputs features = Sin"),
        (
            lambda: tf.while_loop(lambda i, _: i < 2, lambda i, x: (i + 1, tf.sin(x)), (0, placeholder()))[1],
            "sort nodes",
        ),
    ],
)
def test_edits_that_only_look_like_changes(define, patch):
    found = verdicts(graph_of(define), f"{patch}; expect unchanged").values()
    assert {verdict.status for verdict in found} - {"gone"} == {"unchanged"}


def test_a_bad_feed_is_not_blamed_on_a_generated_input():
    graph = graph_of(lambda: tf.gather(noise(5), placeholder("ids", [4], tf.int32)) * placeholder("mask"))
    message = refusal(graph, "prune", 3, feeds={"ids": np.full(4, 500)})
    assert "500 is not in" in message and "the value of ids" in message and "mask" not in message
