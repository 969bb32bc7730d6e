"""std/fold-batch-norms, std/static-shapes, std/nhwc and std/dilated-convs."""

import keras
import pytest
import tensorflow as tf
from support import graph_of, noise, op_counts, patched_by_std, placeholder, trained, v1

IMAGE = noise(2, 8, 8, 8)  # all sizes alike, so that a mistaken axis is no shape error


def image(shape=(None, 8, 8, 8)):
    return placeholder(shape=shape)


def flat(x):
    return tf.reshape(x, [-1, 64])


LAYERS = {
    "conv": lambda x, layout: tf.nn.conv2d(x, noise(3, 3, 8, 8), 1, "SAME", layout),
    "depthwise": lambda x, layout: tf.nn.depthwise_conv2d(x, noise(3, 3, 8, 2), [1] * 4, "SAME", layout),
    "transposed": lambda x, layout: tf.nn.conv2d_transpose(x, noise(3, 3, 8, 8), [2, 8, 8, 8], 1, "SAME", layout),
    "dilated": lambda x, _: tf.nn.atrous_conv2d(x, noise(3, 3, 8, 8), 2, "SAME"),
    "conv1d": lambda x, _: tf.nn.conv1d(x[:, 0], noise(3, 8, 8), 1, "SAME"),
    "matmul": lambda x, _: tf.matmul(flat(x), noise(64, 64)),
    "matmul-transposed": lambda x, _: tf.matmul(flat(x), noise(64, 64), transpose_b=True),
}
CASES = [(layer, "NHWC", "unfused") for layer in LAYERS] + [("dilated", "NHWC", "fused"), ("conv", "NHWC", "by hand")]
CASES += [(layer, "NHWC", "fused") for layer in ("conv", "depthwise", "transposed")]
CASES += [(layer, "NCHW", form) for layer in ("conv", "depthwise", "transposed") for form in ("fused", "unfused")]


def normed(y, layout, form):
    channels = y.shape[1 if layout == "NCHW" else -1]
    mean, variance, gamma, beta = (abs(noise(channels, seed=seed)) + 0.3 for seed in range(4))
    if form == "fused":
        return v1.nn.fused_batch_norm(y, gamma, beta, mean, variance, 0.01, layout, is_training=False)[0]
    if form == "by hand":
        return (y - mean) / tf.sqrt(variance + 0.01) * gamma + beta
    shape = [-1, 1, 1] if layout == "NCHW" else [-1]
    return tf.nn.batch_normalization(y, *(tf.reshape(t, shape) for t in (mean, variance, beta, gamma)), 0.01)


@pytest.mark.parametrize("bias", ["none", "BiasAdd", "AddV2"])
@pytest.mark.parametrize(("layer", "layout", "form"), CASES)
def test_a_batch_norm_is_folded(layer, layout, form, bias):
    def define():
        y = LAYERS[layer](image(), layout)
        offsets = noise(y.shape[1 if layout == "NCHW" else -1])
        if bias == "BiasAdd":
            y = tf.nn.bias_add(y, offsets, layout)
        elif bias == "AddV2":
            y += offsets.reshape([-1, 1, 1] if layout == "NCHW" else [-1])
        return normed(y, layout, form)

    counts = op_counts(patched_by_std(graph_of(define), "fold-batch-norms", x=IMAGE))
    assert not {"Mul", "Rsqrt", "FusedBatchNormV3", "AddV2", "Sub", "RealDiv"} & set(counts) and counts["BiasAdd"] == 1


def test_a_shared_kernel_stays_right_for_the_other_convolution():
    def define():
        x, kernel = image(), tf.constant(noise(1, 1, 8, 8))
        return normed(tf.nn.conv2d(x, kernel, 1, "SAME"), "NHWC", "fused") + tf.nn.conv2d(x, kernel, 1, "SAME")

    assert "FusedBatchNormV3" not in op_counts(patched_by_std(graph_of(define), "fold-batch-norms", x=IMAGE))


@pytest.mark.parametrize(
    "define",
    [
        lambda y: normed(y, "NHWC", "fused") + y,
        lambda y: y * noise(8, 1),
        lambda y: normed(y, "NCHW", "fused"),
        lambda y: normed(tf.nn.relu(y), "NHWC", "fused"),
        lambda y: y + noise(8),
    ],
    ids=["shared result", "per column", "other layout", "after an activation", "plain bias"],
)
def test_what_is_not_folded(define):
    graph = graph_of(lambda: define(LAYERS["conv"](image(), "NHWC")))
    assert patched_by_std(graph, "fold-batch-norms", False) == graph


@pytest.mark.parametrize(
    "layer", [keras.layers.Flatten, lambda: keras.layers.Reshape([4, -1]), lambda: keras.layers.Dense(3)]
)
def test_keras_shapes_become_constant_and_the_batch_stays_free(layer):
    graph = patched_by_std(trained(layer(), shape=(8, 8, 8)), "static-shapes", x=noise(5, 8, 8, 8), output="Identity")
    assert not {"Shape", "Pack", "ConcatV2"} & set(op_counts(graph))


def test_shapes_that_are_really_free_stay():
    graph = graph_of(lambda: (lambda x: tf.reshape(x, [tf.shape(x)[0], tf.shape(x)[1], 64]))(image([None, None, 8, 8])))
    assert patched_by_std(graph, "static-shapes", False) == graph


def test_channels_first_layers_and_the_transposes_between_them_go():
    def define():
        x = first = tf.nn.conv2d(image(), noise(3, 3, 8, 8), [1, 1, 1, 1], [[0, 0], [0, 0], [2, 0], [1, 1]], "NCHW")
        x = tf.nn.relu(normed(tf.nn.bias_add(x, noise(8), "NCHW"), "NCHW", "fused"))
        x = normed(LAYERS["transposed"](x + first, "NCHW"), "NCHW", "unfused")
        x = tf.concat([tf.nn.leaky_relu(x), LAYERS["depthwise"](x, "NCHW")], 1)
        x = tf.nn.max_pool2d(tf.pad(x, [[0, 0], [0, 0], [1, 2], [0, 1]]), [2, 3], [2, 1], "VALID", "NCHW")
        return tf.reduce_mean(x * tf.sigmoid(tf.reduce_max(x, [2, 3], keepdims=True)), [2, 3])

    graph = patched_by_std(graph_of(define), "nhwc", x=IMAGE)
    assert "NCHW" not in str(graph) and op_counts(graph)["Transpose"] == 1


@pytest.mark.parametrize("size", [9, None])
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize(
    "layer",
    [
        lambda x, padding: tf.nn.atrous_conv2d(x, noise(3, 2, 8, 4), 3, padding),
        lambda x, padding: tf.nn.depthwise_conv2d(x, noise(3, 3, 8, 1), [1] * 4, padding, dilations=[2, 3]),
        lambda x, padding: tf.nn.convolution(x[:, 0], noise(3, 8, 4), padding=padding, dilations=2),
    ],
    ids=["conv", "depthwise", "conv1d"],
)
def test_sandwiches_become_dilated(layer, padding, size):
    original = graph_of(lambda: layer(image([None, size, size, 8]), padding))
    graph = patched_by_std(original, "dilated-convs", x=noise(2, 9, 9, 8))
    assert "SpaceToBatchND" in op_counts(original) and not {"SpaceToBatchND", "Shape", "Pad"} & set(op_counts(graph))


def test_a_sandwich_with_other_padding():
    def define():
        x = tf.space_to_batch(image(), [2, 2], [[4, 0], [2, 2]])
        return tf.batch_to_space(tf.nn.conv2d(x, noise(3, 3, 8, 4), 1, "VALID"), [2, 2], [[0, 0], [0, 1]])

    graph = patched_by_std(graph_of(define), "dilated-convs", x=IMAGE)
    assert "SpaceToBatchND" not in op_counts(graph)
