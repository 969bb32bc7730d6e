import numpy as np
import pytest
import tensorflow as tf
from support import build, noise, patched, placeholder, refusal

from patchlang.runtime.client import TensorFlow

TRUTHS = """
1 + 2 * 3 == 7 and 7 // 2 == 3 and 7 % 4 == 3 and 1 / 4 == 0.25 and -2 - -1 == -1
1 < 2 <= 2 and not 2 > 3 and 1 != 2
(0 or "a") == "a" and (1 and 2) == 2
[1] + [2] * 2 == [1, 2, 2] and "a" + "b" == "ab"
2 in [1, 2] and 3 not in [1, 2] and "onv" in "conv"
(1 if false else 2) == 2
[$i * $i for $i in [1, 2, 3] if $i != 2] == [1, 9]
[1, 2, 3, 4][1:3] == [2, 3] and [1, 2, 3][-1] == 3 and [1, 2, 3][::-1] == [3, 2, 1] and "abc"[:1] == "a"
shape(image) == [-1, 32, 32, 3] and shape(pool)[1:] == [8] and shape(keep_prob) == []
rank(pool) == 2 and dtype(pool) == float32 and dtype(pool) != int32
size(dense/kernel) == 80 and size(pool) == -1
shape(MatMul(pool, dense/kernel)) == [-1, 10]
is_const(dense/kernel) and is_const(Neg(dense/bias)) and not is_const(pool) and not is_const(dropout/Floor)
is_output(probs) and not is_output(logits)
readers(conv1/BiasAdd) == 1 and readers(keep_prob) == 2 and readers(probs) == 1 and readers(dense/BiasAdd) == 1
depends_on(probs, "Random*") and not depends_on(pool, "RandomUniform")
name(pool) == "pool" and op(pool) == "Mean" and matches(name(conv1/Conv2D), "^conv\\d")
str(1) + str([1, 2]) + str(float32) == "1[1, 2]float32"
len([1, 2]) == 2 and len("abc") == 3 and len(value(dense/kernel)) == 8
min(3, 1, 2) == 1 and max([1, 5]) == 5 and abs(-2) == 2 and prod([2, 3]) == 6 and prod([]) == 1
value(pool/reduction_indices) == [1, 2] and value(pool/reduction_indices) + 1 == [2, 3]
value(dense/kernel) != 0 and value(dense/kernel) * 0 == 0 and max(abs(value(dense/kernel))) > 0
shape(value(dense/kernel)[:, 2:5]) == [8, 3] and value(dense/kernel)[1][2] == value(dense/kernel)[1, 2]
value(Shape(dense/kernel)) == [8, 10] and value(StridedSlice(Shape(image), [1], [3], [1])) == [32, 32]
value(Sum(Range(0, 5, 1), 0)) == 10 and value(StringJoin(["a", "b"])) == "ab"
conv1/LeakyRelu.alpha == 0.2 and conv1/LeakyRelu.alpha <= 0.2 and conv1/LeakyRelu.alpha != 0.2000001
(conv1/Conv2D).strides == [1, 2, 2, 1] and conv1/Conv2D.padding == "SAME" and conv1/Conv2D.filter == conv1/kernel
shape(random([2, 3], -1, 1)) == [2, 3] and min(random([99], 2, 3)) >= 2
conv1/Conv2D.dilations == [1, 1, 1, 1] and pbtxt("i: 1") == pbtxt("i:  1")
""".strip().splitlines()


@pytest.mark.parametrize("condition", TRUTHS)
def test_holds(net, condition):
    assert patched(net, f"expect that {condition}", verify=False) == net
    assert "does not hold" in refusal(net, f"expect that not ({condition})", 1)


def test_load_reads_arrays_and_images(net):
    image = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
    tf.io.write_file("picture.png", tf.io.encode_png(image))
    np.save("picture.npy", image)
    condition = 'load("picture.png") == load("picture.npy") and shape(load("picture.png")) == [2, 4, 3]'
    assert patched(net, f"expect that {condition}") == net


def test_load_never_unpickles(net):
    np.save("objects.npy", np.array([{}], object))
    assert "cannot read" in refusal(net, 'let $x = load("objects.npy")', 2)


def test_words_that_are_keywords_or_dtypes_can_name_nodes():
    def define():
        x = placeholder("input")
        for name in ("add", "shape", "value", "output", "double", "to", "123", "all"):
            x = tf.negative(x, name=name)

    patch = "rewire input 0 of output to add; add node node = Neg(double) after to; bypass `123`; rename `all` to of"
    assert [node.name for node in patched(build(define), patch).node] == [
        "input",
        "add",
        "output",
        "double",
        "node",
        "of",
    ]


def test_a_thousand_values_need_no_session(monkeypatch):
    def define():
        x = placeholder()
        for index in range(1000):
            x += tf.sqrt(tf.constant(abs(noise(4, seed=index))))

    calls, call = [], TensorFlow.call
    monkeypatch.setattr(TensorFlow, "call", lambda self, name, *rest: calls.append(name) or call(self, name, *rest))
    graph = patched(build(define), "replace all Sqrt() with value(_)", verify=False)
    assert "start" not in calls
    values = [tf.make_ndarray(node.attr["value"].tensor) for node in graph.node if node.op == "Const"]
    np.testing.assert_allclose(values, [np.sqrt(abs(noise(4, seed=index))) for index in range(1000)], rtol=1e-6)
