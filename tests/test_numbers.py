"""The check on models whose numbers are not plain: few bits, whole numbers, sound and detections."""

import numpy as np
import pytest
import tensorflow as tf
from support import graph_of, noise, patched, placeholder, refusal, run, verdicts

import patchlang

BOTH_WAYS = pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["flat", "in a function"])


def assert_caught(graph, edit, **inputs):
    """Gives the message."""
    was, now = (run(each, "y", **inputs) for each in (graph, patched(graph, edit, verify=False)))
    assert was.shape != now.shape or not np.allclose(was, now, rtol=0.02), "the edit must matter"
    return refusal(graph, f"{edit}; expect unchanged", 3)


def spectrogram(shape, **options):
    def define():
        return tf.abs(tf.signal.stft(tf.reshape(placeholder(shape=shape), [1, -1]), 400, 160, **options))

    return graph_of(define)


@pytest.mark.parametrize("shape", [(None,), (1, None), (None, None, 1)])
def test_sound_is_long_enough_for_several_frames(shape):
    x = noise(8000).reshape((-1,) if len(shape) == 1 else (1, -1, 1)[: len(shape)])
    assert_caught(spectrogram(shape, pad_end=True), "set value = 320 on stft/frame_step", x=x)
    assert verdicts(spectrogram(shape), 'use "std/deploy"')["y"].status == "unchanged"


@pytest.mark.parametrize(("dtype", "narrow"), [("uint16", "uint8"), ("int16", "int8"), ("int32", "int8")])
def test_whole_numbers_overflow_a_narrower_type(dtype, narrow):
    graph = graph_of(lambda: tf.cast(placeholder(shape=(4, 4), dtype=dtype), tf.float32) / 1000)
    assert_caught(graph, f"rewire input 0 of Cast() to Cast(_, DstT={narrow})", x=np.arange(16).reshape(4, 4) * 50)


@pytest.mark.parametrize("name", "abcdefgh")
def test_a_lone_number_is_tried_with_both_signs(name):
    graph = graph_of(lambda: tf.sinh(placeholder(name, ()), "odd"))
    assert_caught(graph, "replace odd with Abs(_)", **{name: np.float32(-1)})


def detections(wrap, threshold=0.3):
    def best(x):
        corners, scores = tf.sigmoid(x[:, :4]), tf.sigmoid(x[:, 4] - 4)
        boxes = tf.concat([corners[:, :2], corners[:, :2] + corners[:, 2:]], 1)
        return tf.gather(boxes, tf.image.non_max_suppression(boxes, scores, 100, 0.5, threshold))

    return graph_of(lambda: wrap(best)(placeholder(shape=(100, 5))))


@BOTH_WAYS
@pytest.mark.parametrize(("position", "value"), [(2, 5), (3, 0.55), (4, 0.4)])
def test_an_edited_suppression_is_tried_on_a_crowd(wrap, position, value):
    x = noise(100, 5) + np.float32([0, 0, 0, 0, 3.5])
    assert_caught(detections(wrap), f"rewire input {position} of NonMaxSuppressionV3() to {value}", x=x)


@BOTH_WAYS
@pytest.mark.parametrize(
    "edit",
    [
        "rewire input 2 of NonMaxSuppressionV3() to 200",
        "rewire input 4 of NonMaxSuppressionV3() to -1.0",
        "replace NonMaxSuppressionV3($a, $b, $c, $d, $e) with NonMaxSuppressionV4($a, $b, $c, $d, $e):0",
    ],
)
def test_a_suppression_may_be_edited_where_no_box_could_tell(wrap, edit):
    assert verdicts(detections(wrap, threshold=-9.0), edit)["y"].status == "unchanged"


@BOTH_WAYS
@pytest.mark.parametrize("arrange", [lambda y: y, lambda y: tf.transpose(tf.concat([y, y], 0))])
def test_large_boxes_do_not_hide_small_scores(wrap, arrange):
    def head(x):
        h = x @ noise(8, 6)
        return arrange(tf.concat([tf.sigmoid(h[:, :4]) * 640, tf.sigmoid(h[:, 4:], "score")], -1))

    graph = graph_of(lambda: wrap(head)(placeholder(shape=(50, 8))))
    assert "its part [" in assert_caught(graph, "replace *score with Mul(_, 0.95)", x=noise(50, 8))
    assert verdicts(graph, "replace all Sigmoid($x) with Reciprocal(AddV2(Exp(Neg($x)), 1))")["y"].status == "unchanged"


@BOTH_WAYS
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_the_tolerance_is_that_of_the_type_that_a_model_computes_in(wrap, dtype):
    def layer(x):
        return tf.cast(tf.cast(x, dtype) * tf.cast(noise(4), dtype) * 0.37, tf.float32)

    graph = graph_of(lambda: wrap(layer)(placeholder()))
    verdict = verdicts(graph, "replace Mul(Mul($x, $a), $b) with Mul($x, Mul($a, $b))")["y"]
    assert verdict.status == "unchanged" and verdict.error > 1e-4
    assert_caught(graph, "replace Mul($x @ Mul(), $b) with Mul($x, Mul($b, 1.1))", x=noise(3, 4))


def test_weights_that_are_only_stored_in_few_bits_leave_the_tolerance():
    graph = graph_of(lambda: placeholder() @ tf.cast(tf.constant(noise(4, 4).astype("float16")), tf.float32))
    assert verdicts(graph, "replace MatMul() with Mul(_, 1.001)")["y"].status == "changed"


def quantised(wrap):
    def network(x):
        for index in range(4):
            x = tf.nn.conv2d(x, noise(3, 3, 8, 8, seed=index) / 6, 1, "SAME") * (1 + noise(8, seed=index) / 4)
            x = tf.quantization.fake_quant_with_min_max_args(tf.nn.relu6(x), 0, 6, name=f"step{index}")
        return x

    return graph_of(lambda: wrap(network)(placeholder(shape=(1, 96, 96, 8))))


@BOTH_WAYS
def test_a_tipped_quantiser_is_rounding(wrap):
    graph, x = quantised(wrap), noise(1, 96, 96, 8)
    result, report = patchlang.apply(graph, text="rewire input 0 of all FakeQuant*() to Mul(_, 1.00001)")
    assert [(each.status, each.error > 1e-3) for each in report.outputs] == [("unchanged", True)]
    steps = abs(run(result, "y", x=x) - run(graph, "y", x=x)) * 255 / 6
    assert 0.9 < steps.max() < 10 and steps.mean() < 0.1


@BOTH_WAYS
@pytest.mark.parametrize(
    "edit", ["rewire input 0 of *step1 to Mul(_, 1.001)", "set num_bits = 7 on *step2", "bypass *step0"]
)
def test_a_small_fault_between_quantisers_is_not(wrap, edit):
    assert_caught(quantised(wrap), edit, x=noise(1, 96, 96, 8))


def test_a_difference_that_is_undone_is_not_blamed():
    graph = graph_of(lambda: tf.sin(tf.cos(tf.tanh(placeholder(), "first") * 3, "second"), "third"))
    edit = 'replace all Tanh|Mul|Sin() with Mul(_, 2 if op(_) == "Tanh" else 0.5); expect unchanged'
    assert "the first tensor that differs is third" in refusal(graph, edit, 3)
