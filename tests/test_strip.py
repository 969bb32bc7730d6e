"""std/strip-training, std/strip-debug and std/deploy."""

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
    patched_by_std,
    placeholder,
    refusal,
    run,
    trained,
    v1,
)
from tensorflow.python.framework import convert_to_constants

import patchlang

X, IMAGE = noise(3, 4), noise(2, 8, 8, 3)
MEAN, VARIANCE, GAMMA, BETA = noise(3), abs(noise(3, seed=1)) + 0.5, noise(3, seed=2), noise(3, seed=3)
NORMED = (IMAGE - MEAN) / np.sqrt(VARIANCE + 1e-3) * GAMMA + BETA


def uniform(x):
    return tf.random.uniform(tf.shape(x)) * 1.0 + 0.0


DROPOUTS = {
    "0.x": lambda x, keep: x * tf.math.reciprocal(keep) * tf.floor(keep + uniform(x)),
    "1.0": lambda x, keep: v1.div(x, keep) * tf.floor(tf.raw_ops.Add(x=keep, y=uniform(x))),
    "1.13": lambda x, keep: (lambda kept: x / kept * tf.floor(kept + uniform(x)))(1 - (1 - keep)),
    "1.15": lambda x, keep: (lambda rate: x * (1 / (1 - rate)) * tf.cast(uniform(x) >= rate, tf.float32))(1 - keep),
    "2.x": lambda x, keep: tf.nn.dropout(x, 1 - keep),
    "seeded": lambda x, keep: tf.nn.dropout(x, 1 - keep, noise_shape=[1, 4], seed=7),
    "stateless": lambda x, keep: tf.nn.experimental.stateless_dropout(x, 1 - keep, [1, 2]),
}
KEEPS = {
    "constant": lambda: tf.constant(0.5),
    "input": lambda: placeholder("p", None),
    "default": lambda: v1.placeholder_with_default(0.5, [], "p"),
}


@pytest.mark.parametrize("keep", KEEPS)
@pytest.mark.parametrize("spelling", DROPOUTS)
def test_dropout_goes_with_its_rescaling(spelling, keep):
    graph = patched_by_std(
        graph_of(lambda: DROPOUTS[spelling](tf.tanh(placeholder()), KEEPS[keep]())), "strip-training", False
    )
    assert set(op_counts(graph)) == {"Placeholder", "Tanh", "Identity"} and "p" not in nodes(graph)
    assert_close(run(graph, "y", x=X), np.tanh(X))


def test_keras_3_dropout():
    graph = patched_by_std(graph_of(lambda: keras.random.dropout(tf.tanh(placeholder()), 0.3, seed=1)), "deploy", False)
    assert_close(run(graph, "y", x=X), np.tanh(X))


def test_a_mask_without_the_matching_scale_is_no_dropout():
    graph = graph_of(lambda: (lambda x: x / 3.0 * tf.floor(0.5 + uniform(x)))(placeholder()))
    assert patched_by_std(graph, "strip-training", False) == graph


@pytest.mark.parametrize("old", [True, False])
def test_the_learning_phase_is_switched_off(old):
    def define():
        x, flag = placeholder(), v1.placeholder_with_default(False, [], "dropout_1/keras_learning_phase")
        return tf.cond(flag, lambda: x + tf.random.normal([4]), lambda: x * 2)

    graph = patched_by_std(graph_of(define, old_control_flow=old), "deploy", x=X)
    assert set(op_counts(graph)) == {"Placeholder", "Const", "Mul", "Identity"}


def frozen_with_updates(fused, flagged):
    """As TF1's freezing leaves a model: constants where the updates need variables."""

    def define():
        x = placeholder(shape=[None, 8, 8, 3])
        moving = [v1.Variable(value, use_resource=False) for value in (MEAN, VARIANCE)]

        def learn():
            if fused:
                y, *batch = v1.nn.fused_batch_norm(x, GAMMA, BETA, epsilon=1e-3)
            else:
                batch = tf.nn.moments(x, [0, 1, 2])
                y = tf.nn.batch_normalization(x, *batch, BETA, GAMMA, 1e-3)
            updates = [v1.assign_sub(old, (old - new) * 0.01) for old, new in zip(moving, batch, strict=True)]
            with tf.control_dependencies(updates):
                return tf.identity(y)

        def infer():
            return tf.nn.batch_normalization(x, *moving, BETA, GAMMA, 1e-3)

        return tf.cond(placeholder("is_training", [], tf.bool), learn, infer) if flagged else learn()

    graph = graph_of(define, old_control_flow=True)
    kept = v1.graph_util.extract_sub_graph(graph, ["y"])
    for node, value in zip([n for n in kept.node if n.op == "VariableV2"], (MEAN, VARIANCE), strict=True):
        node.CopyFrom(v1.NodeDef(name=node.name, op="Const", attr={"dtype": node.attr["dtype"]}))
        node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value))
    return kept


@pytest.mark.parametrize("flagged", [True, False])
@pytest.mark.parametrize("fused", [True, False])
def test_what_freezing_broke_is_mended(fused, flagged):
    original = frozen_with_updates(fused, flagged)
    with pytest.raises(ValueError, match="float_ref"):
        run(original, "y", x=IMAGE)
    assert_close(run(patched_by_std(original, "strip-training", False), "y", x=IMAGE), NORMED)


def test_a_resource_switch_on_a_constant_is_mended():
    def define():
        x, weights = placeholder(), v1.Variable(noise(4), name="w")
        return tf.cond(tf.reduce_sum(x) > 0, lambda: x * weights, lambda: x + tf.gather(weights, 1))

    graph = v1.graph_util.extract_sub_graph(graph_of(define, old_control_flow=True), ["y"])
    nodes(graph)["w"].CopyFrom(build(lambda: tf.constant(noise(4), name="w")).node[0])
    mended = patched_by_std(graph, "strip-training", False)
    assert_close(run(mended, "y", x=abs(X)), abs(X) * noise(4))
    assert_close(run(mended, "y", x=-abs(X)), noise(4)[1] - abs(X))


def test_keras_3_frozen_in_training_mode():
    model = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.BatchNormalization(), keras.layers.Dropout(0.3)])
    model.set_weights([GAMMA, BETA, MEAN, VARIANCE])
    function = tf.function(lambda x: model(x, training=True)).get_concrete_function(tf.TensorSpec([None, 8, 8, 3]))
    data = convert_to_constants._FunctionConverterDataInEager(function, True, False)
    graph = patched_by_std(convert_to_constants._replace_variables_by_constants(data)[0], "deploy", False)
    assert_close(run(graph, "Identity", x=IMAGE), NORMED)


def test_a_batch_norm_without_its_statistics():
    graph = graph_of(lambda: v1.nn.fused_batch_norm(placeholder(shape=[None, 8, 8, 3]), GAMMA, BETA, name="norm")[0])
    assert "moving statistics are gone" in refusal(graph, 'use "std/strip-training"', 1)
    assert "norm is a batch norm in training mode" in str(patchlang.apply(graph, "std/deploy").report)
    assert nodes(patched_by_std(graph, "deploy", x=IMAGE))["norm"].attr["is_training"].b


@pytest.mark.parametrize("form", ["tf1", "tf2", "function"])
def test_debugging_goes(form):
    def noisy(x):
        checks = [tf.debugging.assert_less(x, 1e4), tf.print(x), tf.raw_ops.Assert(condition=x[0, 0] < 1e4, data=[x])]
        with tf.control_dependencies(checks):
            x = tf.stop_gradient(tf.debugging.check_numerics(tf.identity(x), "bad"))
        return tf.tanh(tf.identity_n([v1.Print(x, [x], "x is "), x])[0])

    original = graph_of(
        lambda: (tf.function(noisy) if form == "function" else noisy)(placeholder()), old_control_flow=form == "tf1"
    )
    graph = patched_by_std(original, "strip-debug", x=X)
    assert set(op_counts(graph)) <= {"Placeholder", "Const", "Tanh", "Identity", "StatefulPartitionedCall"}


def test_control_edges_that_order_state_stay():
    def define():
        total = v1.Variable(1.0, use_resource=False)
        with tf.control_dependencies([tf.identity(v1.assign_add(total, 2.0))]):
            result = placeholder() * total.read_value()
        tf.group(total.initializer, name="setup")
        return result

    assert_close(run(patched_by_std(graph_of(define), "strip-debug", False), "y", x=X, first="setup"), 3 * X)


def test_deploy_on_a_keras_network():
    layers = keras.layers
    original = trained(
        layers.Conv2D(4, 3), layers.BatchNormalization(), layers.ReLU(), layers.DepthwiseConv2D(3, use_bias=False),
        layers.BatchNormalization(), layers.Flatten(), layers.Dense(5), layers.BatchNormalization(),
    )  # fmt: skip
    graph = patched_by_std(original, "deploy", x=IMAGE, output="Identity")
    assert [node.op for node in graph.node if node.op != "Const"] == [
        "Placeholder", "Conv2D", "BiasAdd", "Relu", "DepthwiseConv2dNative", "BiasAdd", "Reshape", "MatMul", "BiasAdd",
        "Identity",
    ]  # fmt: skip
    assert graph.ByteSize() < original.ByteSize()
