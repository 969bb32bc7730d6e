"""The worked patches, and one patch on many exports of a network."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import (
    ROOT,
    assert_close,
    build,
    nodes,
    noise,
    op_counts,
    patched,
    placeholder,
    refusal,
    run,
    save,
    trained,
)

import patchlang

IMAGE = noise(2, 8, 8, 3)


def example(name, graph, **params):
    return patchlang.apply(graph, ROOT / f"patches/examples/{name}.gpatch", params=params).graph


def test_join_input():
    original = trained(keras.layers.Conv2D(5, 1, activation="relu"), keras.layers.Conv2D(4, 1, activation="relu"))
    expected = np.concatenate([run(original, "Identity", x=IMAGE), IMAGE], -1)
    assert_close(run(example("join-input", original), "Identity", x=IMAGE), expected)


def test_keras_reshape():
    original = trained(keras.layers.Conv2D(4, 1), keras.layers.Reshape([16, 16]))
    graph = example("keras-reshape", original)
    assert op_counts(original)["Shape"] and not op_counts(graph)["Shape"]
    assert_close(run(graph, "Identity", x=noise(5, 8, 8, 3)), run(original, "Identity", x=noise(5, 8, 8, 3)))


def test_constant_permutation():
    def define():
        x = placeholder(shape=[None, 8, 8, 3])
        tf.transpose(x, tf.concat([[1, 0], tf.range(2, tf.raw_ops.Rank(input=x))], 0), name="y")

    graph = example("constant-permutation", build(define))
    assert set(op_counts(graph)) == {"Placeholder", "Const", "Transpose"}
    assert_close(run(graph, "y", x=IMAGE), IMAGE.swapaxes(0, 1))


def test_ssd_tensorrt():
    def define():
        image = placeholder("image_tensor", [1, None, None, 3], tf.uint8)
        with tf.name_scope("Preprocessor"):
            x = tf.image.resize(tf.cast(image, tf.float32), [8, 8]) / 127.5 - 1
        with tf.name_scope("MultipleGridAnchorGenerator"):
            anchors = tf.tile(tf.range(64.0)[:, None] / 64, [1, 4]) + tf.constant([0, 0, 0.2, 0.2])
        boxes = tf.reshape(tf.nn.conv2d(x, noise(3, 3, 3, 4), 1, "SAME"), [-1, 4], name="boxes")
        scores = tf.reshape(tf.nn.conv2d(x, noise(3, 3, 3, 1), 1, "SAME"), [-1], name="scores")
        with tf.name_scope("Postprocessor"):
            decoded, confidence = anchors + boxes / 10, tf.sigmoid(scores)
            kept = tf.image.non_max_suppression(decoded, confidence, 10)
            results = tf.gather(decoded, kept), tf.gather(confidence, kept), tf.size(kept)
        for result, name in zip(results, ("detection_boxes", "detection_scores", "num_detections"), strict=True):
            tf.identity(result, name=name)

    original = build(define)
    graph = example("ssd-tensorrt", original, size=8, classes=2)
    plugin = nodes(graph)["NMS"]
    assert (plugin.op, list(plugin.input), plugin.attr["numClasses"].i) == (
        "NMS_TRT",
        ["GridAnchor", "boxes", "scores"],
        2,
    )
    assert not [name for name in nodes(graph) if name.startswith(("Pre", "Post", "Multiple", "image", "detection"))]
    network = tf.compat.v1.GraphDef(node=[node for node in graph.node if not node.op.endswith("_TRT")])
    assert_close(run(network, "boxes", Input=IMAGE[:1]), run(original, "boxes", {"Preprocessor/sub": IMAGE[:1]}))


def test_swap_classifier(tmp_path):
    original = trained(keras.layers.Dense(6, activation="tanh"), keras.layers.Dense(3, activation="softmax"), shape=[4])
    np.savez("head.npz", kernel=noise(6, 9), bias=noise(9))
    graph = example("swap-classifier", original, weights=str(tmp_path / "head.npz"))
    features = run(original, next(node.name for node in original.node if node.op == "Tanh"), x=noise(2, 4))
    assert_close(run(graph, "Identity", x=noise(2, 4)), tf.nn.softmax(features @ noise(6, 9) + noise(9)).numpy())


def test_chain_models(tmp_path):
    first, second = trained(keras.layers.Conv2D(3, 1, activation="tanh")), trained(keras.layers.Conv2D(2, 3))
    graph = example("chain-models", second, first=save(first, str(tmp_path / "first.pb")))
    assert_close(run(graph, "Identity", {"pre/x": IMAGE}), run(second, "Identity", x=run(first, "Identity", x=IMAGE)))


NO_SIGMOID = """
def swish($x) = Mul($x, AddV2(0.5, Mul(0.5, Tanh(Mul($x, 0.5)))))
replace all Mul($x, Sigmoid($x)) with swish($x)
expect no Sigmoid()
expect unchanged
"""


def by_hand(depth=2, scope="block", gate=tf.sigmoid, wrap=lambda f: f):
    def network(x):
        for index in range(depth):
            with tf.name_scope(f"{scope}{index}"):
                x = tf.nn.conv2d(x, noise(3, 3, 3, 3, seed=index) / 3, 1, "SAME") + noise(3)
                x = x * gate(x) if scope == "block" else tf.identity(gate(x)) * x
        return x

    return build(lambda: tf.identity(wrap(network)(placeholder(shape=[None, 8, 8, 3])), name="Identity"))


def with_keras():
    def swish(x):
        return keras.layers.Multiply()([x, keras.layers.Activation("sigmoid")(x)])

    return trained(keras.layers.Conv2D(3, 3, padding="same"), swish, keras.layers.Conv2D(3, 3, padding="same"), swish)


@pytest.mark.parametrize(
    "export",
    [
        by_hand,
        with_keras,
        lambda: by_hand(depth=7),
        lambda: by_hand(scope="model/stage_"),
        lambda: by_hand(wrap=tf.function),
    ],
    ids=["tf1", "keras", "deeper", "scopes", "function"],
)
def test_one_patch_fits_every_export(export):
    original = export()
    graph = patched(original, NO_SIGMOID)
    assert op_counts(graph)["Tanh"] == op_counts(original)["Sigmoid"] > 1
    assert_close(run(graph, "Identity", x=IMAGE), run(original, "Identity", x=IMAGE))


def test_it_stops_on_a_network_that_really_differs():
    message = refusal(by_hand(depth=3, gate=tf.tanh), NO_SIGMOID, 1)
    assert "block0/mul is a Mul, but its second input is a Tanh, not a Sigmoid (and 2 like it)" in message
