"""Situations in which graph editors tend to go wrong."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import (
    assert_close,
    build,
    graph_of,
    nodes,
    noise,
    op_counts,
    patched,
    placeholder,
    refusal,
    run,
    save,
    v1,
    verdicts,
)

import patchlang

X = noise(3, 4)


def test_a_bypassed_nodes_control_edges_stay_control_edges():
    def define():
        x = placeholder()
        guard = tf.raw_ops.Assert(condition=tf.reduce_max(x) < 1e4, data=[x], name="guard")
        tanh = tf.tanh(x, name="t")
        with tf.control_dependencies([guard]):
            held = tf.identity(tanh, name="held")
        with tf.control_dependencies([held]):
            other = tf.sin(x, name="other")
        tf.add(held, other, name="y")

    graph = patched(build(define), "bypass held; expect unchanged")
    assert list(nodes(graph)["y"].input) == ["t", "other", "^guard"]
    assert set(nodes(graph)["other"].input) == {"x", "^t", "^guard"}
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(graph, "y", x=abs(X) * 1e6)


def test_an_identity_that_anchors_a_branch_stays():
    def define():
        x = placeholder()
        tf.identity(x * tf.cond(tf.reduce_sum(x) > 0, lambda: 2.0, lambda: 3.0), name="y")

    graph = patched(build(define, old_control_flow=True), "bypass all Identity()")
    assert {"cond/switch_t", "cond/switch_f"} <= set(nodes(graph))
    assert_close(run(graph, "y", x=abs(X)), 2 * abs(X))
    assert_close(run(graph, "y", x=-abs(X)), -3 * abs(X))


@pytest.mark.parametrize(
    ("patch", "location"),
    [
        ("rename a to b", [b"loc:@b"]),
        ("bypass a", []),
        ("replace a with Sin(x)", [b"loc:@a"]),
        ("inputs a", [b"loc:@a"]),
    ],
)
def test_colocation_follows_or_is_dropped(patch, location):
    def define():
        a = tf.tanh(placeholder(), name="a")
        with v1.colocate_with(a):
            tf.negative(a, name="y")

    graph = patched(build(define), patch)
    assert list(nodes(graph)["y"].attr.get("_class", v1.AttrValue()).list.s) == location
    assert run(graph, "y", {graph.node[0].name: X}).shape == X.shape


@pytest.mark.parametrize("patch", ["bypass y", "replace y with a", "collapse y into z = Identity(_[0])"])
def test_an_output_can_still_be_fetched_by_its_name(patch):
    graph = build(lambda: tf.negative(tf.tanh(placeholder(), name="a"), name="y"))
    assert_close(run(patched(graph, patch), "y", x=X), np.tanh(X))


def test_stale_shapes_go_downstream_and_in_functions():
    def define():
        x = tf.function(tf.tanh)(placeholder(shape=[1, 4]))
        x = tf.cond(tf.reduce_sum(x) > 0, lambda: x * 2, lambda: x * 3)
        tf.identity(tf.while_loop(lambda i, _: i < 2, lambda i, x: (i + 1, tf.sin(x)), (0, x))[1], name="y")

    original = build(define, shapes=True)
    graph = patched(original, "inputs x: [3, 4]")
    assert "size: 1\n" in _claims(original) and "size: 1\n" not in _claims(graph)
    assert_close(run(graph, "y", x=abs(X))[:1], run(original, "y", x=abs(X)[:1]))
    with tf.Graph().as_default():
        assert tf.import_graph_def(graph, return_elements=["y:0"])[0].shape.is_compatible_with([3, 4])


def _claims(graph):
    every = [*graph.node, *(node for function in graph.library.function for node in function.node_def)]
    return "".join(str(node.attr[key]) for node in every for key in node.attr if key.endswith("output_shapes"))


def test_shapes_that_still_hold_stay():
    original = build(lambda: tf.negative(tf.tanh(placeholder(), name="a"), name="y"), shapes=True)
    assert nodes(patched(original, "replace a with Sin(x)"))["y"] == nodes(original)["y"]


@pytest.mark.parametrize("target", [[1, 8], [1, -1]])
def test_a_freed_dimension_that_a_reshape_still_fixes(target):
    graph = build(lambda: tf.tanh(tf.reshape(placeholder(shape=[1, 2, 4]), target, name="flatten"), name="y"))
    assert "flatten is a Reshape that still fixes it" in refusal(graph, "inputs x: [-1, 2, 4]", 3)
    mended = patched(graph, "inputs x: [-1, 2, 4]; rewire input shape of flatten to [-1, 8]; expect unchanged")
    assert_close(run(mended, "y", x=noise(5, 2, 4)), np.tanh(noise(5, 2, 4)).reshape(5, 8))


def test_two_new_inputs_get_their_own_dtypes():
    def define():
        x = placeholder()
        tf.gather(tf.tanh(x, name="table"), tf.argmax(x, 0, name="rows"), name="y")

    graph = patched(build(define), "inputs table, rows; expect unchanged")
    assert_close(run(graph, "y", table=X, rows=np.int64([2, 0, 1, 1])), X[[2, 0, 1, 1]])
    assert [node.attr["dtype"].type for node in graph.node if node.op == "Placeholder"] == [1, 9]


def test_initialisers_survive_pruning_and_run_before_the_check():
    def define():
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1, 2, 5], [0.5, 1.5, 2.5]), -1.0)
        weights, unused = v1.Variable(noise(4), name="w"), v1.Variable(1.0, name="unused", use_resource=False)
        tf.multiply(table.lookup(placeholder("ids", dtype=tf.int32)), weights, name="y")
        tf.multiply(unused, 2.0, name="extra")
        tf.group(v1.global_variables_initializer(), v1.tables_initializer(), name="setup")
        v1.train.Saver()

    graph = patched(build(define), "outputs y; expect unchanged")
    assert not {"unused", "save/SaveV2"} & set(nodes(graph))
    assert_close(run(graph, "y", ids=[[1, 2, 5, 7]], first="setup"), [[0.5, 1.5, 2.5, -1]] * noise(4))


def test_lookalike_placeholders_and_random_ops_stay_apart():
    def define():
        a, b = placeholder("a"), placeholder("b")
        tf.subtract(a + tf.random.normal([4]), b + tf.random.normal([4]), name="y")

    graph = build(define)
    assert "is not constant" in refusal(graph, "replace all RandomStandardNormal() with value(_)", 1)
    counts = op_counts(patched(graph, "replace all $n @ RandomStandardNormal($s) with $n($s); prune"))
    assert (counts["Placeholder"], counts["RandomStandardNormal"]) == (2, 2)


@pytest.mark.parametrize("patch", ["prune", "replace MatMul($x, Identity($w)) with MatMul($x, value($w) * 2)"])
def test_weights_that_only_a_noop_holds_go(patch):
    def define():
        read = tf.identity(tf.constant(noise(4, 4), name="w"), name="read")
        dead = [tf.identity(tf.constant(noise(9), name="dead"))] if patch == "prune" else []
        y = tf.matmul(placeholder(), read)
        with tf.control_dependencies([tf.group(read, *dead, name="NoOp")]):
            tf.identity(y, name="y")

    graph = patched(build(define), patch)
    assert op_counts(graph)["Const"] == 1
    assert_close(run(graph, "y", x=X), X @ noise(4, 4) * (1 if patch == "prune" else 2))


@pytest.mark.parametrize("style", ["floor", "compare"])
def test_inspect_tells_of_frozen_dropout(cli, style):
    def define():
        x = placeholder()
        tf.nn.dropout(x, 0.25) if style == "compare" else x / 0.75 * tf.floor(0.75 + tf.random.uniform(tf.shape(x)))

    assert "dropout is frozen in at rate 0.25" in cli("inspect", save(build(define)))[1]


def test_a_graph_that_does_not_import_can_be_mended():
    graph = build(
        lambda: tf.multiply(tf.identity(tf.constant(noise(4), name="w"), name="use"), placeholder(), name="y")
    )
    nodes(graph)["use"].op = "AssignSub"
    nodes(graph)["use"].input.append("w")
    result = patchlang.apply(graph, text="bypass use")
    assert "nothing to compare with" in str(result.report)
    assert_close(run(result.graph, "y", x=X), X * noise(4))


def test_a_shared_constant_stays_right_for_its_other_reader():
    def define():
        x, w = placeholder(), tf.constant(noise(4, 4))
        tf.subtract(tf.matmul(x, w, name="a") * 3, tf.matmul(x, w, name="b"), name="y")

    graph = patched(
        build(define), "replace Mul(MatMul($x, $w), $k) with MatMul($x, value($w) * value($k)); expect unchanged"
    )
    assert_close(run(graph, "y", x=X), 2 * X @ noise(4, 4))


def test_an_attr_is_dropped_only_at_its_default():
    def resize(centred):
        return build(
            lambda: v1.image.resize_bilinear(placeholder(shape=[1, 2, 2, 1]), [4, 4], half_pixel_centers=centred)
        )

    patch = "unset half_pixel_centers on all ResizeBilinear()"
    assert "half_pixel_centers" not in str(patched(resize(False), patch))
    assert "dropping it would make it false" in refusal(resize(True), patch, 1)


def test_a_steep_leaky_relu_is_no_maximum():
    graph = build(lambda: tf.nn.leaky_relu(placeholder(), 1.5, name="y"))
    rule = "replace any LeakyRelu($x, alpha=$a) {} with Maximum($x, Mul($x, $a)); expect unchanged"
    assert patched(graph, rule.format("where $a <= 1")) == graph
    assert "y has changed" in refusal(graph, rule.format(""), 3)


def test_pinned_and_channels_first_nodes_are_checked_and_kept():
    def define():
        with tf.device("/job:worker/device:GPU:1"):
            x = tf.nn.conv2d(placeholder(shape=[None, 3, 8, 8]), noise(3, 3, 3, 5), [1, 2], "SAME", data_format="NCHW")
            tf.nn.max_pool2d(tf.nn.relu(x), 2, 2, "VALID", data_format="NCHW", name="y")

    original = build(define)
    assert verdicts(original, "set op = Abs on Relu()")["y"].status == "changed"
    assert verdicts(original, "rename Relu to r")["y"].type == "float32[2, 5, 4, 2]"
    assert nodes(patched(original, "rename Relu to r"))["Conv2D"] == nodes(original)["Conv2D"]


@pytest.mark.parametrize(("target", "patch"), [([-1, 8], "inputs x: [1, -1, 4]"), ([1, 8], "inputs Tanh: [-1, 2, 4]")])
def test_other_ways_to_free_a_fixed_dimension(target, patch):
    graph = build(lambda: tf.sin(tf.reshape(tf.tanh(placeholder(shape=[1, 2, 4])), target, name="flatten")))
    assert "flatten is a Reshape that still fixes it" in refusal(graph, patch, 3)


def test_one_replaced_output_of_several_keeps_its_name():
    graph = patched(build(lambda: tf.nn.top_k(placeholder(), 2, name="k")), "replace k:0 with Neg(_)")
    assert_close(run(graph, "k:0", x=X), -np.sort(X)[:, :1:-1])
    assert_close(run(graph, "k:1", x=X), np.argsort(-X)[:, :2])


@pytest.mark.parametrize(
    ("layers", "dtype", "shape"),
    [
        (lambda: [keras.layers.Embedding(50, 4, mask_zero=True)], "int32", (6,)),
        (lambda: [keras.layers.Masking()], "float32", (6, 4)),
    ],
)
def test_a_lost_padding_mask_is_a_change(layers, dtype, shape):
    model = keras.Sequential([keras.Input(shape, dtype=dtype, name="x"), *layers(), keras.layers.GRU(3)])
    model.export("model", verbose=False)
    graph, patch = patchlang.freeze("model").graph, "replace all NotEqual($x, _) with Equal($x, $x)"
    padded = np.zeros((1, *shape), dtype)
    padded[:, :3] = 2
    assert not np.allclose(*(run(each, "output_0", x=padded) for each in (graph, patched(graph, patch))))
    assert "has changed" in refusal(graph, f"{patch}; expect unchanged", 3)


@pytest.mark.parametrize("patch", ["set value = value(_)[:4999] on table", "rewire input x to Minimum(_, 4000)"])
def test_the_last_index_is_tried(patch):
    graph = graph_of(lambda: tf.gather(tf.constant(noise(5000, 2), name="table"), placeholder(dtype=tf.int32)))
    assert verdicts(graph, patch)["y"].status == "changed"


def test_flags_and_defaults_get_a_second_value():
    def define():
        x = placeholder() / v1.placeholder_with_default(1.0, [], "temperature")
        return tf.cond(placeholder("normalise", (), tf.bool), lambda: tf.nn.softmax(x), lambda: x)

    graph = graph_of(define)
    for patch in ("set op = Sigmoid on Softmax()", "set op = Mul on RealDiv()"):
        assert verdicts(graph, patch)["y"].status == "changed"
        assert verdicts(graph, f"{patch}; feed normalise = false; feed temperature = 1")["y"].status == "unchanged"
    assert verdicts(graph, "replace Softmax($x) with Exp(LogSoftmax($x))")["y"].status == "unchanged"


def test_strings_do_not_commute():
    def define():
        first, second = placeholder("a", (), tf.string), placeholder("b", (), tf.string)
        return tf.stack([tf.add(first, second), tf.add(second, first)])

    graph = patched(graph_of(define), "merge duplicates; expect 1 Add|AddV2(a, b)")
    assert list(run(graph, "y", a="a", b="b")) == [b"ab", b"ba"]


def test_a_sum_takes_in_all_of_a_large_array():
    graph = graph_of(lambda: placeholder() @ tf.constant(np.ones((4, 300_000), np.float32), name="w"))
    result = patched(graph, "replace y with Mul(x, sum(value(w)))", verify=False)
    assert_close(run(result, "y", x=noise(1, 4)), noise(1, 4) * 1_200_000)


def test_a_pattern_may_bind_the_name_of_the_counter():
    graph = graph_of(lambda: tf.gather(placeholder(), [2, 1]))
    result = patched(graph, "for $g @ GatherV2($p, $index, $a) { replace $g with GatherV2(Neg($p), $index, $a) }")
    assert_close(run(result, "y", x=noise(3, 4)), -noise(3, 4)[[2, 1]])


@pytest.mark.parametrize("is_bad", [tf.math.is_nan, tf.math.is_inf, lambda x: ~tf.math.is_finite(x)])
def test_a_guard_against_missing_values_is_tried(is_bad):
    graph = graph_of(lambda: tf.sin(tf.where(is_bad(x := placeholder()), 0.0, x, name="guard")))
    holes = np.float32([[np.nan, np.inf, 1, 2]])
    assert (
        np.isnan(run(graph, "y", x=holes)).sum()
        < np.isnan(run(patched(graph, "replace guard with x"), "y", x=holes)).sum()
    )
    assert verdicts(graph, "replace guard with x")["y"].status == "changed"
    assert verdicts(graph, "replace all Sin($x) with Neg(Sin(Neg($x)))")["y"].status == "unchanged"


def test_a_moved_threshold_is_a_change():
    graph = graph_of(lambda: tf.reduce_max(placeholder() @ noise(4, 4)) > 3.25)
    assert verdicts(graph, "replace Greater($x, _) with Greater($x, 3.26)")["y"].status == "changed"
    assert verdicts(graph, "replace Greater($x, _) with Less(3.25, $x)")["y"].status == "unchanged"


def test_a_control_edge_from_a_switch_that_is_set_again_joins_no_branch():
    def define():
        x = placeholder()
        other, taken = tf.raw_ops.Switch(data=x, pred=True)
        with tf.control_dependencies([taken.op]):
            sine = tf.sin(taken, name="sin")
        return tf.raw_ops.Merge(inputs=[other, sine])[0]

    assert_close(run(patched(graph_of(define), "set control = _.control on sin"), "y", x=X), np.sin(X))
