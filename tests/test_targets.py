"""Profiles, `check` and `--fix`. The real converters are the judge."""

import json
from pathlib import Path

import pytest
import targets
import tensorflow as tf
import zoo
from support import assert_close, graph_of, noise, op_counts, patched, placeholder, read, refusal, run, save

import patchlang
from patchlang.targets.profile import built_in


@pytest.mark.parametrize(
    ("name", "target", "works"),
    [("cnn", "opencv", False), ("dilated", "opencv", False), ("layer-norm", "opencv", False), ("mlp", "opencv", False),
     ("conv1d", "opencv", False), ("segmenter", "opencv", False),
     ("lstm", "tflite", False), ("cnn", "tflite", True), ("gelu", "tf2onnx", False)],
)  # fmt: skip
def test_the_converter_takes_the_mended_model(name, target, works):
    if name == "gelu" and tf.__version__.startswith("2.16."):
        pytest.skip("this TensorFlow's GELU converts as it is")
    case = targets.Case(name, Path(save(zoo.frozen(name))).resolve(), "x", [1, *zoo.MODELS[name][0]], "Identity")
    verdicts, (original, _, fixed) = targets.trial(case, target, Path.cwd())
    before, after = targets.failures(case, target, [original, fixed])
    assert after is None and (before is None) == works
    assert verdicts == [works, True]


@pytest.mark.parametrize(
    ("target", "op", "dtype", "works"),
    [("tflite", "Relu", "float16", False), ("tflite", "Tanh", "float64", False), ("tflite", "Tanh", "float32", True),
     ("tf2onnx", "Elu", "float64", False), ("tf2onnx", "Elu", "float16", True),
     ("tflite", "Relu", "bfloat16", False)],
)  # fmt: skip
def test_the_verdict_on_a_type_is_the_converters(target, op, dtype, works, cli):
    graph = graph_of(
        lambda: tf.cast(
            getattr(tf.raw_ops, op)(**{"x" if op == "Tanh" else "features": tf.cast(placeholder(), dtype)}), tf.float32
        )
    )
    case = targets.Case(op, Path(save(graph)).resolve(), "x", [1, 4], "y")
    assert (targets.failures(case, target, [case.path]) == [None]) == works
    assert (cli("check", "model.pb", "--target", target)[0] == 0) == works


@pytest.mark.parametrize(
    ("define", "works"),
    [
        (lambda x: tf.cast(tf.cast(x * 9, tf.int32) @ tf.reshape(tf.range(8), [4, 2]), tf.float32), False),
        (lambda x: tf.space_to_batch(tf.reshape(x, [1, 2, 2, 1, 1]), [2, 2, 1], [[0, 0]] * 3), False),
        (lambda x: tf.gather(x, tf.image.non_max_suppression(x, x[:, 0] ** 2, 1, 0.5, 0.0)), True),
        (lambda x: tf.math.xlogy(x, x * x + 1), True),
    ],
)
def test_the_verdict_on_a_rare_op_is_the_converters(define, works, cli):
    case = targets.Case(
        "rare", Path(save(graph_of(lambda: define(placeholder(shape=(1, 4)))))).resolve(), "x", [1, 4], "y"
    )
    assert (targets.failures(case, "tflite", [case.path]) == [None]) == works
    assert (cli("check", "model.pb", "--target", "tflite")[0] == 0) == works


@pytest.mark.parametrize("target", built_in())
def test_a_fix_binds_dropout_and_keeps_the_outputs(target, net, cli):
    options = ["--target", target, "--input", "image: [1, 32, 32, 3]", "--output", "probs"]
    assert cli("check", save(net), *options, "--fix", "fix.gpatch")[0] == 1
    assert Path("fix.gpatch").read_text().endswith(f'expect target "{target}"\nexpect unchanged\n')
    assert cli("apply", "model.pb", "fix.gpatch", "-o", "fixed.pb")[0] == 0
    image = noise(1, 32, 32, 3)
    assert_close(run(read("fixed.pb"), "probs", image=image), run(net, "probs", image=image, keep_prob=1.0))
    assert cli("check", "fixed.pb", *options)[0] == 0


def test_a_softmax_over_channels_takes_logits_that_are_far_apart():
    graph, x = graph_of(lambda: tf.nn.softmax(placeholder(shape=(1, 4, 4, 5)) * 500)), noise(1, 4, 4, 5)
    assert_close(run(patched(graph, 'use "std/opencv/channels"'), "y", x=x), run(graph, "y", x=x))


def test_a_fix_with_nothing_to_mend_applies(cli):
    graph = graph_of(lambda: tf.tanh(placeholder()))
    assert cli("check", save(graph), "--target", "tflite", "--fix", "fix.gpatch")[0] == 0
    assert cli("apply", "model.pb", "fix.gpatch")[0] == 0
    assert read("model.patched.pb") == graph


def test_what_cannot_be_mended_comes_with_a_cut(cli):
    save(graph_of(lambda: tf.cumsum(tf.tanh(tf.sin(tf.tanh(tf.sin(placeholder())), name="last")))))
    code, out, _ = cli("check", "model.pb", "--target", "opencv", "--fix", "fix.gpatch", "--json")
    (left,) = json.loads(out)["left"]
    assert (code, left["cause"], left["cut"]) == (1, "the op Cumsum", "outputs Tanh_1")
    assert "expect target" not in Path("fix.gpatch").read_text()
    assert cli("apply", "model.pb", "fix.gpatch", "-e", f'{left["cut"]}; expect target "opencv"')[0] == 0


def test_expect_target_names_the_cause():
    assert "the op Cumsum" in refusal(graph_of(lambda: tf.cumsum(placeholder())), 'expect target "opencv"', 1)


NPU = """\
extends: tflite
without: LeakyRelu
rules:
  - cause: a stride above 1
    select: Conv2D(strides=[1, $s, _, 1]) where $s > 2
"""


def test_a_profile_of_ones_own(net, cli):
    Path("npu").mkdir()
    Path("npu/chip.yaml").write_text("\ufeff" + NPU, newline="\r\n")
    assert cli("check", save(net), "--target", "npu/chip.yaml", "--fix", "npu/fix.gpatch")[0] == 1
    assert 'expect target "chip.yaml"' in Path("npu/fix.gpatch").read_text()
    assert cli("apply", "model.pb", "npu/fix.gpatch")[0] == 0
    assert "LeakyRelu" not in op_counts(read("model.patched.pb"))


@pytest.mark.parametrize(
    ("wrong", "right", "message"),
    [("whithout", "without", "unknown key whithout\n  --> npu.yaml:2:1"), ("tflit", "tflite", "did you mean tflite"),
     ("npu.yaml", "tflite", "extends itself"), ("$s > >", "$s >", "npu.yaml:5:"), ("rules: [", "rules:", "not YAML")],
)  # fmt: skip
def test_a_mistake_in_a_profile_is_reported_at_its_line(wrong, right, message, net, cli):
    Path("npu.yaml").write_text(NPU.replace(right, wrong))
    code, _, err = cli("check", save(net), "--target", "npu.yaml")
    assert code == 2 and message in err


@pytest.mark.parametrize(("name", "target"), [("layer-norm", "opencv"), ("lstm", "tflite"), ("lstm", "tf2onnx")])
def test_the_converter_takes_a_model_that_was_frozen_here(name, target):
    zoo.model(name).export("saved", verbose=False)
    patchlang.freeze("saved", "model.pb")
    case = targets.Case(name, Path("model.pb").resolve(), "x", [1, *zoo.MODELS[name][0]], "output_0")
    _, (_, _, fixed) = targets.trial(case, target, Path.cwd())
    assert targets.failures(case, target, [fixed]) == [None]


def test_a_fix_does_not_replace_a_patch_that_was_written_by_hand(net, cli):
    Path("mine.gpatch").write_text("prune")
    assert "would be lost" in cli("check", save(net), "--target", "tflite", "--fix", "mine.gpatch")[2]
    assert [cli("check", "model.pb", "--target", "tflite", "--fix", "fix.gpatch")[0] for _ in range(2)] == [1, 1]
