import keras
import numpy as np
import pytest
import tensorflow as tf
from support import assert_close, graph_of, noise, op_counts, patched, placeholder, run, trained, v1

X = noise(3, 4)
FLOW = {"Switch", "Merge", "Enter", "Exit", "While", "StatelessWhile", "If", "StatelessIf", "Case", "StatelessCase"}
BOTH_FORMS = pytest.mark.parametrize("old", [True, False], ids=["tf1", "tf2"])


def passed(original, statement, x=X, output="y"):
    """The graph after a pass, which must keep the output and have nothing left to do."""
    graph = patched(original, f"outputs {output}; {statement}; expect unchanged if comparable")
    for sample in (x, -x):
        assert_close(run(graph, output, x=sample), run(original, output, x=sample))
    assert patched(graph, statement) == graph
    return graph


def test_constants_fold_with_what_shapes_make_constant():
    def define():
        x = placeholder()
        width = tf.cast(tf.raw_ops.Shape(input=x)[1], tf.float32)
        left, right = tf.split(tf.sqrt(tf.identity(abs(noise(8)))), 2)
        return tf.reshape(x * left / width + right, [tf.raw_ops.Shape(input=x)[0], 2, 2])

    counts = op_counts(passed(graph_of(define), "fold constants"))
    assert not {"Sqrt", "Split", "Cast"} & set(counts) and counts["Shape"] == 1


@pytest.mark.parametrize(
    ("weights", "op"),
    [
        (lambda: tf.reduce_mean(tf.raw_ops.Fill(dims=[4096, 4096, 4], value=2.0), [0, 1]), "Fill"),
        (lambda: tf.cast(tf.constant(noise(4), tf.float16), tf.float32) * 2, "Cast"),
        (
            lambda: tf.quantization.dequantize(tf.constant(np.uint8([1, 9, 80, 200]), tf.quint8), -1, 1) * 2,
            "Dequantize",
        ),
    ],
)
def test_what_folding_would_enlarge_stays(weights, op):
    assert op in op_counts(passed(graph_of(lambda: placeholder() * weights()), "fold constants"))


def test_a_loop_over_constants_keeps_its_tensor_arrays_in_order():
    def define():
        x = placeholder()
        return tf.scan(lambda total, row: total * x + row, noise(3, 4), x) + tf.scan(tf.add, noise(3, 4))[-1]

    assert op_counts(passed(graph_of(define, old_control_flow=True), "fold constants"))["LoopCond"] == 1


def test_a_shared_constant_is_not_copied():
    def define():
        x, w = placeholder(), tf.constant(noise(4, 4))
        return x @ tf.identity(w) @ tf.identity(w)

    assert op_counts(passed(graph_of(define), "fold constants"))["Const"] == 1


def test_inputs_and_random_ops_neither_fold_nor_merge():
    def define():
        defaults = [v1.placeholder_with_default(1.0, []) for _ in range(2)]
        return placeholder() * sum(defaults) + placeholder("x2") + tf.random.normal([4]) - tf.random.normal([4])

    counts = op_counts(patched(graph_of(define), "fold constants; merge duplicates"))
    assert counts["Placeholder"] == counts["PlaceholderWithDefault"] == counts["RandomStandardNormal"] == 2


@BOTH_FORMS
def test_constants_fold_inside_loops_and_branches(old):
    def define():
        w = tf.constant(abs(noise(4)))

        def body(i, x):
            return i + 1, tf.cond(tf.reduce_sum(x) > 0, lambda: x - tf.sqrt(w), lambda: tf.sqrt(w + 1) * x)

        return tf.while_loop(lambda i, _: i < 3, body, (0, placeholder()))[1]

    assert "Sqrt" not in op_counts(passed(graph_of(define, old_control_flow=old), "fold constants"))


def test_duplicates_merge_all_the_way_down():
    def define():
        x = placeholder()
        return (
            tf.tanh(x * noise(4)) * tf.tanh(tf.constant(noise(4)) * x) + tf.nn.leaky_relu(x, 0.1) + tf.nn.leaky_relu(x)
        )

    counts = op_counts(passed(graph_of(define), "merge duplicates"))
    assert (counts["Const"], counts["Tanh"], counts["LeakyRelu"]) == (1, 1, 2)


@BOTH_FORMS
@pytest.mark.parametrize("flag", [True, False])
def test_constant_branches_fold(old, flag):
    def define():
        x, constant = placeholder(), tf.raw_ops.LogicalNot(x=tf.constant(not flag))

        def looped():
            return tf.while_loop(lambda i, _: i < 2, lambda i, x: (i + 1, tf.sin(x)), (0, x))[1]

        def nested():
            return tf.cond(tf.reduce_sum(x) > 0, lambda: tf.cond(constant, lambda: 2.0, lambda: 3.0) * x, lambda: x + 1)

        return tf.cond(constant, nested, looped) * tf.cond(constant, lambda: 5.0, lambda: 7.0)

    counts = op_counts(passed(graph_of(define, old_control_flow=old), "fold branches"))
    assert ("Sin" in counts, "Sum" in counts) == (not flag, flag)
    assert counts["Merge"] + counts["StatelessIf"] + counts["StatelessWhile"] <= 2


def test_a_constant_case_folds():
    def define():
        x = placeholder()
        return tf.switch_case(tf.raw_ops.Neg(x=-1), [lambda: tf.sin(x), lambda: tf.tanh(x), lambda: x])

    assert not (FLOW | {"Sin"}) & set(op_counts(passed(graph_of(define), "fold branches")))


def test_functions_are_inlined_also_within_loops():
    inner = tf.function(lambda x: (tf.tanh(x) * noise(4), x))
    outer = tf.function(
        lambda x: tf.while_loop(lambda i, _: i < 2, lambda i, x: (i + 1, sum(inner(x))), (0, inner(x)[0]))[1]
    )
    graph = passed(graph_of(lambda: outer(outer(placeholder()))), "inline functions")
    assert not [op for op in op_counts(graph) if "Call" in op] and len(graph.library.function) == 2


def test_inlining_keeps_effects_and_their_order():
    def define():
        total = v1.Variable(1.0, name="total")

        @tf.function
        def bump(x):
            total.assign(total * 2 + 1)
            return x * total

        result = bump(bump(placeholder()))
        tf.group(total.initializer, name="setup")
        return result

    graph = patched(graph_of(define), "outputs y; inline functions; expect unchanged")
    assert not graph.library.function
    assert_close(run(graph, "y", x=X, first="setup"), X * 3 * 7)


def scanned(x):
    return tf.scan(lambda total, row: tf.tanh(total * noise(3) + row), tf.transpose(x))


def nested_loops(x):
    def outer(i, x):
        return i + 1, tf.while_loop(lambda j, _: j < 2, lambda j, x: (j + 1, tf.sin(x) * 2), (0, x))[1] + 1

    return tf.while_loop(lambda i, _: i < 3, outer, (0, x))[1]


def never(x):
    return tf.while_loop(lambda i, _: i < 0, lambda i, x: (i + 1, x * 2), (0, x))[1]


def appended(x):
    rows = tf.TensorArray(tf.float32, 0, dynamic_size=True)
    body = lambda i, rows: (i + 1, rows.write(i, x * tf.cast(i, tf.float32)))  # noqa: E731
    return tf.while_loop(lambda i, _: i < 3, body, (0, rows))[1].concat()


@BOTH_FORMS
@pytest.mark.parametrize("loop", [scanned, nested_loops, never, appended, lambda x: scanned(tf.transpose(scanned(x)))])
def test_loops_unroll_to_plain_tensors(old, loop):
    graph = passed(graph_of(lambda: loop(placeholder(shape=[3, 4])), old_control_flow=old), "unroll loops")
    assert not [op for op in op_counts(graph) if op in FLOW or op.startswith("Tensor")]
    assert not graph.library.function


@BOTH_FORMS
def test_a_branch_within_an_unrolled_loop_stays_a_branch(old):
    def body(i, x):
        return i + 1, x * tf.cond(tf.reduce_sum(x) > 0, lambda: -2.0, lambda: 0.5)

    graph = graph_of(lambda: tf.while_loop(lambda i, _: i < 3, body, (0, placeholder()))[1], old_control_flow=old)
    assert op_counts(passed(graph, "unroll loops"))["Merge" if old else "StatelessIf"] == 3


@BOTH_FORMS
def test_a_loop_of_unknown_length_stays(old):
    graph = graph_of(lambda: tf.map_fn(tf.tanh, placeholder()), old_control_flow=old)
    assert patched(graph, "unroll loops") == graph


@pytest.mark.parametrize("kind", [keras.layers.LSTM, keras.layers.GRU, keras.layers.SimpleRNN])
def test_keras_rnns_unroll(kind):
    original = trained(keras.layers.Bidirectional(kind(3, return_sequences=True)), kind(2), shape=(5, 4))
    graph = passed(original, "unroll loops", noise(2, 5, 4), "Identity")
    assert not [op for op in op_counts(graph) if op in FLOW or op.startswith("Tensor")]
