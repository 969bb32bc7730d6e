"""std/tf1, judged by old TensorFlows. PATCHLANG_TF1 lists Pythons that have one, as PATH does; see the docs."""

import os
import subprocess

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import (
    assert_close,
    graph_of,
    noise,
    op_counts,
    patched_by_std,
    placeholder,
    refusal,
    run,
    save,
    trained,
    v1,
)

PYTHONS = list(filter(None, os.environ.get("PATCHLANG_TF1", "").split(os.pathsep)))
RUN = """
import numpy as np, tensorflow as tf
tf.import_graph_def(tf.GraphDef.FromString(open("model.pb", "rb").read()), name="")
np.save("y.npy", tf.Session().run("Identity:0", {"x:0": np.load("x.npy")}))
"""
layers = keras.layers


def by_hand():
    x = tf.nn.conv2d(placeholder(shape=[None, 8, 8, 3]), noise(3, 3, 3, 3), 1, [[0, 0], [1, 0], [2, 0], [0, 0]])
    x = v1.nn.fused_batch_norm(x, *(abs(noise(3, seed=seed)) for seed in range(4)), is_training=False)[0]
    x = tf.function(lambda x: tf.where(x > 0, x, 0.5) @ noise(3, 6))(v1.image.resize_bilinear(x, [4, 4]))
    return tf.identity(tf.gather(tf.nn.top_k(x, 3)[0], [2, 0], axis=1), name="Identity")


MODELS = {
    "convolutions": lambda: trained(
        layers.Conv2D(4, 3), layers.BatchNormalization(), layers.LeakyReLU(0.1), layers.SeparableConv2D(4, 3),
        layers.Conv2DTranspose(2, 2, 2), layers.MaxPool2D(), layers.Flatten(), layers.Dense(3, activation="gelu"),
    ),
    "recurrent": lambda: trained(layers.Reshape([8, 24]), layers.LSTM(4, return_sequences=True), layers.GRU(3)),
    "attention": lambda: trained(
        layers.Reshape([8, 24]), lambda x: layers.MultiHeadAttention(2, 4)(x / 4, x / 4), layers.LayerNormalization()
    ),
    "by hand": lambda: graph_of(by_hand),
}  # fmt: skip


@pytest.mark.parametrize("version", ["1.15", "1.12"])
@pytest.mark.parametrize("model", MODELS)
def test_the_outputs_stay(model, version):
    graph = patched_by_std(
        MODELS[model](), "tf1", x=noise(2, 8, 8, 3), output="Identity", tolerance=1e-4, version=version
    )
    assert "grad_a" not in str(graph) and (version == "1.15" or "AddV2" not in op_counts(graph))


def test_what_1_12_would_get_wrong_is_refused():
    def dilated():
        x = placeholder(shape=[1, 8, 8, 3])
        return v1.nn.depthwise_conv2d_native(x, noise(3, 3, 3, 1), [1] * 4, "SAME", dilations=[1, 2, 2, 1])

    resized = graph_of(lambda: tf.image.resize(placeholder(shape=[1, 8, 8, 3]), [4, 4]))
    assert "half_pixel_centers" in refusal(resized, 'use "std/tf1"(version=1.12)', 1)
    assert "ignore the dilations" in refusal(graph_of(dilated), 'use "std/tf1"(version=1.12)', 1)


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("model", MODELS)
def test_an_old_tensorflow_runs_it(model, python, cli):
    ask = [python, "-c", "import tensorflow as tf; print(tf.__version__[:4], end='')"]
    version, original, x = subprocess.check_output(ask, text=True), MODELS[model](), noise(2, 8, 8, 3)
    np.save("x.npy", x)
    save(original)
    assert subprocess.run([python, "-c", RUN], capture_output=True).returncode
    assert cli("check", "model.pb", "--target", "tf1.15")[0] == 1
    save(patched_by_std(original, "tf1", False, version=version))
    assert cli("check", "model.pb", "--target", "tf1.15")[0] == 0
    done = subprocess.run([python, "-c", RUN], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-1000:]
    assert_close(np.load("y.npy"), run(original, "Identity", x=x), 1e-4)
