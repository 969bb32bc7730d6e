"""The library as a whole, its lowerings, and the patches that change inputs and weights."""

import runpy
import zlib

import numpy as np
import pytest
import tensorflow as tf
from support import ROOT, assert_close, graph_of, nodes, noise, op_counts, patched_by_std, placeholder, run, v1

import patchlang
from patchlang.syntax.library import library

X, BYTES = noise(2, 3, 4, 5) * 4, np.uint8([1, 9, 80, 200, 7])


@pytest.mark.parametrize("name", library())
def test_a_patch_with_nothing_to_do_changes_nothing(name):
    graph = graph_of(lambda: tf.tanh(tf.matmul(placeholder(), noise(4, 4)) + noise(4)))
    graph = patchlang.apply(graph, text="bypass y; unset defaults on all *; outputs y").graph
    nodes(graph)["y"].CopyFrom(v1.NodeDef(name="y", op="Sin", input=["Tanh"], attr={"T": nodes(graph)["y"].attr["T"]}))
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
    if equation == "...d,de->...e" and tf.__version__.startswith("2.16."):
        pytest.skip("this TensorFlow's own kernel gets that wrong")
    return tf.raw_ops.Einsum(inputs=operands, equation=equation)


LOWERINGS = [
    ("leaky-relu", "LeakyRelu", lambda x: tf.nn.leaky_relu(x, 0.1) + tf.nn.leaky_relu(x, 1.5)),
    ("relu6", "Relu6", tf.nn.relu6),
    ("prelu", "SelectV2", lambda x: tf.where(x > 0, x, x * noise(5))),
    ("prelu", "Abs", lambda x: tf.nn.relu(x) + noise(5) * (x - abs(x)) * 0.5),
    ("prelu", "Neg", lambda x: tf.nn.relu(x) + -tf.constant(noise(5)) * tf.nn.relu(-x)),
    ("swish", "IdentityN", tf.nn.silu),
    ("gelu", "Erfc", lambda x: 0.5 * x * tf.math.erfc(-x / 2**0.5)),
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
    ("neg", "Neg", lambda x: 2 / (3 + abs(-x)) * (1 - x)),
    ("maximum", "Maximum", lambda x: tf.maximum(tf.minimum(tf.maximum(x, -1), 2), tf.minimum(x / 2, noise(5)))),
    ("clip-by-value", "ClipByValue", lambda x: tf.raw_ops.ClipByValue(t=x, clip_value_min=-1., clip_value_max=2.)),
    ("powers", "Pow", lambda x: x**3 + tf.math.rsqrt(1 + x**2) + tf.math.log1p(abs(x)) + tf.math.expm1(x / 4)),
    ("log-softmax", "LogSoftmax", lambda x: tf.nn.log_softmax(x * 50)),
    ("dilations", "SpaceToBatchND", lambda x: tf.nn.atrous_conv2d(x, noise(2, 3, 5, 2), 2, "SAME")),
    ("upsampling", "Tile", lambda x: tf.reshape(tf.tile(tf.expand_dims(x, 2), [1, 1, 2, 1, 1]), [-1, 6, 4, 5])),
]  # fmt: skip
LOWERINGS_OF_FIXED_SHAPES = [
    ("slices", "StridedSlice", lambda x: x[:, 1:, None, ..., -2]),
    ("slices", "Unpack", lambda x: tf.stack(tf.unstack(x, axis=-2)[::2], 1)),
    ("slices", "SplitV", lambda x: tf.reverse(tf.split(x, [2, -1], 3)[1], [1])),
    ("depth-to-space", "DepthToSpace", lambda x: tf.nn.depth_to_space(x[..., 1:], 2)),
    ("depth-to-space", "SpaceToDepth", lambda x: tf.nn.space_to_depth(x[:, 1:], 2)),
]


@pytest.mark.parametrize(
    ("name", "op", "define", "batch"),
    [(*each, 2) for each in LOWERINGS + LOWERINGS_OF_FIXED_SHAPES] + [(*each, None) for each in LOWERINGS],
)
def test_lowering(name, op, define, batch):
    original = graph_of(lambda: define(placeholder(shape=[batch, 3, 4, 5])))
    assert op in op_counts(original)
    assert op not in op_counts(patched_by_std(original, f"lower/{name}", x=X))


def test_every_lowering_is_tested():
    tested = {f"std/lower/{name}" for name, _, _ in LOWERINGS + LOWERINGS_OF_FIXED_SHAPES}
    assert tested == {name for name in library() if "lower" in name}


def test_float_input():
    original = graph_of(lambda: tf.cast(placeholder(dtype=tf.uint8), tf.float32) * noise(4))
    graph = patched_by_std(original, "float-input", x=BYTES[None, :4])
    assert "Cast" not in op_counts(graph) and nodes(graph)["x"].attr["dtype"].type == tf.float32


def test_merge_reshapes():
    def define():
        x = tf.nn.relu(tf.nn.conv1d(placeholder(shape=[None, 6, 3]), noise(2, 3, 4), 1, "SAME") + noise(4))
        return tf.nn.conv1d(x, noise(2, 4, 2), 1, "SAME")

    assert op_counts(patched_by_std(graph_of(define), "merge-reshapes", x=noise(2, 6, 3)))["Squeeze"] == 1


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
    original = graph_of(lambda: placeholder(shape=[None, 3, 8, 8] if first else [None, 8, 8, 3]) * 2)
    graph = patchlang.apply(original, "std/preprocess", params={"layout": "NHWC"} | params).graph
    assert_close(run(graph, "y", x=given), 2 * (expected.transpose(0, 3, 1, 2) if first else expected))


@pytest.mark.parametrize(
    ("name", "params", "share", "tolerance"),
    [("quantize-weights", {}, 0.3, 3e-2), ("quantize-weights", {"bits": 16}, 0.55, 2e-4),
     ("half-weights", {}, 0.55, 1e-3), ("round-weights", {"levels": 64}, 0.4, 1e-1)],
)  # fmt: skip
def test_smaller_weights(name, params, share, tolerance):
    original = graph_of(lambda: tf.matmul(placeholder(shape=[None, 128]), noise(128, 128)) + noise(128))
    graph = patched_by_std(original, name, x=noise(2, 128), tolerance=tolerance, **params)
    sizes = [len(zlib.compress(g.SerializeToString())) if "round" in name else g.ByteSize() for g in (graph, original)]
    assert sizes[0] < share * sizes[1]
    assert "changed by" in str(patchlang.apply(original, f"std/{name}", params=params).report) or tolerance < 1e-3
    assert patched_by_std(graph, "deploy", False).ByteSize() <= graph.ByteSize()


@pytest.mark.parametrize("name", ["quantize-weights", "half-weights", "round-weights"])
def test_a_normalisation_stays_exact(name):
    variance = np.logspace(-2, 4, 1024, dtype=np.float32)[None]
    original = graph_of(lambda: placeholder(shape=[None, 1024]) / tf.sqrt(variance))
    patched_by_std(original, name, x=noise(2, 1024), tolerance=1e-7)


@pytest.mark.parametrize("dtype", [tf.uint8, np.uint8, np.dtype("uint8")])
def test_a_parameter_may_be_a_dtype_of_python(dtype):
    original, image = graph_of(lambda: placeholder(shape=[1, 2, 2, 3]) / 2), np.arange(12).reshape(1, 2, 2, 3)
    graph = patchlang.apply(original, "std/preprocess", params={"dtype": dtype}).graph
    assert nodes(graph)["x"].attr["dtype"].type == tf.uint8.as_datatype_enum
    assert_close(run(graph, "y", x=image), image / 2)
    with pytest.raises(patchlang.MisfitError, match="one for each channel"):
        patchlang.apply(original, "std/preprocess", params={"mean": [1, 2]})


@pytest.mark.parametrize(("name", "params", "stays"), [("is_trainee", {}, True), ("is_train", {}, False),
                                                       ("is_train", {"flags": "mode"}, True)])  # fmt: skip
def test_deploy_takes_only_flags_for_training(name, params, stays):
    original = graph_of(lambda: placeholder() + tf.where(placeholder(name, [], tf.bool), 5.0, 0.0))
    graph, report = patchlang.apply(original, "std/deploy", params=params)
    assert (f"{name} is no longer an input" in str(report)) != stays
    assert_close(run(graph, "y", {name: True} if stays else {}, x=noise(2, 4)), noise(2, 4) + 5 * stays)


def nchw_bias(x):
    return tf.raw_ops.BiasAdd(value=x, bias=noise(4), data_format="NCHW")


@pytest.mark.parametrize(
    ("name", "gone", "define"),
    [
        ("lower/depth-to-space", "DepthToSpace", lambda x: tf.nn.depth_to_space(x, 2)),
        ("lower/depth-to-space", "SpaceToDepth", lambda x: tf.nn.space_to_depth(x, 2)),
        ("lower/maximum", "Maximum", lambda x: tf.maximum(x, [-1e9] * 4)),
        ("lower/maximum", "Minimum", lambda x: tf.minimum(tf.exp(x * 9), noise(4))),
        ("lower/upsampling", None, lambda x: tf.repeat(x, 41, 1)),
        ("merge-reshapes", None, lambda x: tf.expand_dims(nchw_bias(tf.squeeze(x[:, :1], [1])), 1)),
        ("opencv/fusions", None, lambda x: (lambda m: nchw_bias(m) + m)(x * noise(4, seed=1))),
    ],
)
def test_unusual_graphs_are_rewritten_rightly_or_left(name, gone, define):
    graph = patched_by_std(graph_of(lambda: define(placeholder(shape=[None, 4, 4, 4]))), name, x=noise(2, 4, 4, 4))
    assert gone not in op_counts(graph)
