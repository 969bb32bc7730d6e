"""The library as a whole, its lowerings, and the patches that change inputs and weights."""

import runpy
import zlib

import numpy as np
import pytest
import tensorflow as tf
from support import ROOT, assert_close, ending, nodes, noise, op_counts, placeholder, run, used, v1

import patchlang
from patchlang.syntax.library import library

X, BYTES = noise(2, 3, 4, 5) * 4, np.uint8([1, 9, 80, 200, 7])


@pytest.mark.parametrize("name", library())
def test_a_patch_with_nothing_to_do_changes_nothing(name):
    graph = ending(lambda: tf.tanh(tf.matmul(placeholder(), noise(4, 4)) + noise(4)))
    graph = patchlang.apply(graph, text="bypass y; unset defaults on all *; outputs y").graph
    nodes(graph)["y"].CopyFrom(v1.NodeDef(name="y", op="Neg", input=["Tanh"], attr={"T": nodes(graph)["y"].attr["T"]}))
    assert patchlang.apply(graph, name).graph == graph


def test_the_library_is_listed_in_the_help_and_the_docs(cli, capsys):
    with pytest.raises(SystemExit):
        cli("apply", "--help")
    assert set(library()) <= set(capsys.readouterr().out.split())
    assert (
        runpy.run_path(str(ROOT / "scripts/make_library_docs.py"))["page"]() == (ROOT / "docs/library.md").read_text()
    )


def norm(x, layout, training):
    gamma, beta, mean, variance = (abs(noise(x.shape[layout.index("C")], seed=seed)) + 0.2 for seed in range(4))
    known = () if training else (mean, variance)
    return v1.nn.fused_batch_norm(x, gamma, beta, *known, data_format=layout, is_training=training)[0]


def einsum(equation, *operands):
    return tf.raw_ops.Einsum(inputs=operands, equation=equation)


LOWERINGS = [
    ("leaky-relu", "LeakyRelu", lambda x: tf.nn.leaky_relu(x, 0.1) + tf.nn.leaky_relu(x, 1.5)),
    ("relu6", "Relu6", tf.nn.relu6),
    ("prelu", "SelectV2", lambda x: tf.where(x > 0, x, x * noise(5))),
    ("prelu", "Abs", lambda x: tf.nn.relu(x) + noise(5) * (x - abs(x)) * 0.5),
    ("prelu", "Neg", lambda x: tf.nn.relu(x) + -tf.constant(noise(5)) * tf.nn.relu(-x)),
    ("swish", "IdentityN", tf.nn.silu),
    ("gelu", "Erfc", tf.nn.gelu),
    ("gelu", "Erf", lambda x: x * 0.5 * (1 + tf.math.erf(x / 2**0.5))),
    ("softplus", "Softplus", lambda x: tf.nn.softplus(x * 20)),
    ("softsign", "Softsign", tf.nn.softsign),
    ("elu", "Selu", lambda x: tf.nn.elu(tf.nn.selu(x))),
    ("squared-difference", "SquaredDifference", lambda x: tf.math.squared_difference(x, noise(5))),
    ("add-n", "AddN", lambda x: tf.add_n([x, tf.sin(x), tf.raw_ops.AddN(inputs=[x * x]), x, -x])),
    ("fused-batch-norm", "FusedBatchNormV3", lambda x: norm(norm(x, "NHWC", False), "NCHW", False)),
    ("fused-batch-norm", "FusedBatchNormV3", lambda x: norm(norm(x, "NCHW", True), "NHWC", True)),
    ("dequantize", "Dequantize", lambda x: x * tf.quantization.dequantize(tf.constant(BYTES, tf.quint8), -1, 1)),
    ("batch-matmul", "BatchMatMulV2", lambda x: tf.raw_ops.BatchMatMulV2(x=x, y=noise(2, 4), adj_x=True, adj_y=True)),
    ("batch-matmul", "BatchMatMulV2", lambda x: tf.matmul(x, tf.sin(x), transpose_b=True)),
    ("batch-matmul", "BatchMatMulV2", lambda x: tf.matmul(x, noise(3, 5, 2))),
    ("einsum", "Einsum", lambda x: einsum("abcd,cde->abe", x, noise(4, 5, 6))),
    ("einsum", "Einsum", lambda x: einsum("aecd,abcd->acbe", x, tf.sin(x))),
    ("einsum", "Einsum", lambda x: einsum("...d,de->...e", x, noise(5, 2))),
    ("einsum", "Einsum", lambda x: einsum("...ij,...kj->...ik", x, tf.sin(x))),
    ("einsum", "Einsum", lambda x: einsum("abcd,ef->fa", x, noise(2, 3))),
    ("einsum", "Einsum", lambda x: einsum("abcd->dab", x)),
]  # fmt: skip


@pytest.mark.parametrize("shape", [[2, 3, 4, 5], [None, 3, 4, 5]], ids=["fixed", "free"])
@pytest.mark.parametrize(("name", "op", "define"), LOWERINGS)
def test_lowering(name, op, define, shape):
    original = ending(lambda: define(placeholder(shape=shape)))
    assert op in op_counts(original)
    assert op not in op_counts(used(original, f"lower/{name}", x=X))


def test_every_lowering_is_tested():
    assert {f"std/lower/{name}" for name, _, _ in LOWERINGS} == {name for name in library() if "lower" in name}


PIXELS = np.random.default_rng(0).integers(0, 256, (2, 8, 8, 3), np.uint8)


@pytest.mark.parametrize(
    ("params", "given", "expected"),
    [
        ({"mean": 127.5}, PIXELS, PIXELS - 127.5),
        ({"dtype": "uint8", "scale": 1 / 255}, PIXELS, PIXELS / 255),
        ({"reverse_channels": True, "mean": [1, 20, 300]}, PIXELS, PIXELS[..., ::-1] - np.float32([1, 20, 300])),
        ({"layout": "NCHW", "scale": [1, 2, 3]}, PIXELS.transpose(0, 3, 1, 2), PIXELS * np.float32([1, 2, 3])),
        ({"dtype": "uint8", "size": [-1, -1]}, PIXELS[:, :5], tf.image.resize(PIXELS[:, :5], [8, 8]).numpy()),
    ],
)
@pytest.mark.parametrize("first", [False, True], ids=["NHWC", "NCHW"])
def test_preprocess(params, given, expected, first):
    original = ending(lambda: placeholder(shape=[None, 3, 8, 8] if first else [None, 8, 8, 3]) * 2)
    graph = patchlang.apply(original, "std/preprocess", params={"layout": "NHWC"} | params).graph
    assert_close(run(graph, "y", x=given), 2 * (expected.transpose(0, 3, 1, 2) if first else expected))


@pytest.mark.parametrize(
    ("name", "params", "share", "tolerance"),
    [("quantize-weights", {}, 0.3, 3e-2), ("quantize-weights", {"bits": 16}, 0.55, 2e-4),
     ("half-weights", {}, 0.55, 1e-3), ("round-weights", {"levels": 64}, 0.4, 1e-1)],
)  # fmt: skip
def test_smaller_weights(name, params, share, tolerance):
    original = ending(lambda: tf.matmul(placeholder(shape=[None, 128]), noise(128, 128)) + noise(128))
    graph = used(original, name, x=noise(2, 128), tolerance=tolerance, **params)
    sizes = [len(zlib.compress(g.SerializeToString())) if "round" in name else g.ByteSize() for g in (graph, original)]
    assert sizes[0] < share * sizes[1]
    assert "changed by" in str(patchlang.apply(original, f"std/{name}", params=params).report) or tolerance < 1e-3
    assert used(graph, "deploy", False).ByteSize() <= graph.ByteSize()
