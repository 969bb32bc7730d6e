import numpy as np
import pytest
import tensorflow as tf
from support import assert_close, build, nodes, noise, op_counts, patched, placeholder, refusal, run, save, verdicts

X = noise(3, 4)
IMAGES = {"image": noise(2, 32, 32, 3), "keep_prob": 1.0}


@pytest.fixture(scope="module")
def chain():
    """x -> a = tanh -> b = 2a -> y = b - x"""

    def define():
        x = placeholder()
        tf.subtract(tf.multiply(tf.tanh(x, name="a"), tf.constant(2.0, name="b/y"), name="b"), x, name="y")

    return build(define)


@pytest.fixture(scope="module")
def halves():
    def define():
        left, right = tf.split(placeholder(), 2, axis=1, name="split")
        tf.subtract(left, right, name="y")

    return build(define)


TANH = np.tanh(X)


@pytest.mark.parametrize(
    ("patch", "output", "expected"),
    [
        ("add node z = Neg(a)", "z", -TANH),
        ("add node z = Neg(_) after a", "y", -2 * TANH - X),
        ("add node z = Neg(_) after x", "y", -2 * TANH + X),
        ("add node z = Mul(_, Sigmoid(x)) after x", "z", X / (1 + np.exp(-X))),
        ("add node z = Abs(_) before y", "y", abs(2 * TANH) - X),
        ("add node z = Abs(_) before input 1 of y", "y", 2 * TANH - abs(X)),
        ("add node z after a; rewire input 1 of y to z", "y", TANH),
        ("add node z = Pack([a, x], axis=1)", "z", np.stack([TANH, X], 1)),
        ("add node z = Reshape(a, [Unpack(Shape(x), num=2):1, -1])", "z", TANH.reshape(4, 3)),
        ("add node z = Split(1, a, num_split=2):1", "z:1", TANH[:, 2:]),
        ('add pbtxt """node { name: "z" op: "Square" input: "a" }"""', "z", TANH**2),
        ("rewire input 1 of b to 3", "y", 3 * TANH - X),
        ("rewire input a of b to x", "y", X),
        ("rewire input y of b to value(_) + 1", "y", 3 * TANH - X),
        ("rewire input x to Neg(_)", "y", -2 * TANH + X),
        ("replace a with Sin(x)", "y", 2 * np.sin(X) - X),
        ("replace a with Neg(_)", "y", -2 * TANH - X),
        ("replace y with a", "y", TANH),
        ("replace x with Mul(Placeholder(dtype=float32, shape=[-1, 4]), 1); rename x to old\n"
         "rename Placeholder() to x", "y", 2 * TANH - X),
        ("bypass a", "y", X),
        ("bypass y", "y", 2 * TANH),
        ("remove y", "b", 2 * TANH),
        ("rename y to result", "result", 2 * TANH - X),
        ("set op = Sin on a", "y", 2 * np.sin(X) - X),
        ('set op = "AddV2" on y', "y", 2 * TANH + X),
        ("set op = LeakyRelu, alpha = 0.5 on a", "y", 2 * np.maximum(X, X / 2) - X),
        ("set value = [1, 2, 3, 4] on b/y", "y", TANH * [1, 2, 3, 4] - X),
        ("outputs a", "a", TANH),
        ("outputs y = Neg(a)", "y", -TANH),
        ("outputs y = a", "y", TANH),
        ("collapse all a|b|b/y into z = Sin(_[0])", "y", np.sin(X) - X),
        ("collapse all b|b/y|y into z = Mul(_[0], _[1])", "y", X * TANH),
        ("let $n = Neg(x); replace y with Mul($n, $n)", "y", X * X),
        ("def twice($t) = AddV2($t, $t); replace a with twice(Neg(x))", "y", -5 * X),
        ("for all $n @ Tanh|Mul() { add node $n/n = AddV2(_, $index) after $n }", "y", 2 * TANH + 1 - X),
    ],
)  # fmt: skip
def test_edit_computes(chain, patch, output, expected):
    assert_close(run(patched(chain, patch), output, x=X), expected)


def test_new_nodes_have_only_type_attrs_and_names_under_their_owner(chain):
    new = nodes(
        patched(chain, "add node joined = ConcatV2([a, x], axis=-1); add node m = MatMul(a, a, transpose_b=true)")
    )
    assert list(new["joined"].input) == ["a", "x", "joined/axis"]
    assert set(new["joined"].attr) == {"T", "N", "Tidx"}
    assert set(new["m"].attr) == {"T", "transpose_b"}


def test_untouched_nodes_keep_their_order_and_new_ones_follow_their_inputs(chain):
    names = list(nodes(patched(chain, "add node z = Mul(_, 2) after a")))
    assert names == ["x", "a", "z/y", "z", "b/y", "b", "y"]


def test_let_builds_its_nodes_once(chain):
    assert op_counts(patched(chain, "let $n = Neg(x); add node p = Sin($n); add node q = Cos($n)"))["Neg"] == 1


def test_orphans_go_but_can_be_named_until_the_end(chain):
    assert list(nodes(patched(chain, "rewire input 0 of y to x; expect no Tanh()"))) == ["x", "y"]
    revived = patched(chain, "rewire input 0 of y to x; set op = Sin on a; rewire input 1 of y to b")
    assert_close(run(revived, "y", x=X), X - 2 * np.sin(X))


def test_an_added_node_is_an_output_until_it_is_read(chain):
    assert list(verdicts(chain, "add node z = Neg(a)")) == ["y", "z"]
    assert list(verdicts(chain, "add node z = Neg(a); rewire input 0 of y to z")) == ["y"]


@pytest.mark.parametrize(
    ("patch", "expected"),
    [
        ("replace split with [split:1, split:0]", X[:, 2:] - X[:, :2]),
        ("replace split:1 with Neg(_)", X[:, :2] + X[:, 2:]),
        ("replace Split($axis, $x) with Split($axis, Neg($x), num_split=2)", X[:, 2:] - X[:, :2]),
        ("add node z = Neg(_) after split:1", X[:, :2] + X[:, 2:]),
        ("rewire input split:1 of y to 1", X[:, :2] - 1),
    ],
)
def test_edits_of_several_outputs(halves, patch, expected):
    assert_close(run(patched(halves, patch), "y", x=X), expected)


def test_inputs_at_two_outputs_of_one_node(halves):
    graph = patched(halves, "inputs split, right = split:1; expect unchanged")
    assert set(nodes(graph)) == {"split", "right", "y"}
    assert_close(run(graph, "y", split=X[:, :2], right=X[:, 2:]), X[:, :2] - X[:, 2:])


def test_inputs_cut_the_graph_and_infer_the_type(net):
    graph = patched(net, "inputs features = pool; replace keep_prob with 1.0; expect unchanged")
    assert op_counts(graph)["Placeholder"] == 1
    assert [dim.size for dim in nodes(graph)["features"].attr["shape"].shape.dim] == [-1, 8]
    assert_close(run(graph, "probs", features=run(net, "pool", IMAGES)), run(net, "probs", IMAGES))


def test_an_input_changes_type_behind_a_cast(chain):
    graph = patched(chain, "add node f = Cast(_, DstT=float32) after x; inputs x: uint8")
    pixels = np.arange(8, dtype=np.uint8).reshape(2, 4)
    assert_close(run(graph, "y", x=pixels), 2 * np.tanh(pixels.astype(float)) - pixels)


def test_types_follow_an_edit_downstream(chain):
    graph = patched(chain, "set dtype = float64 on all x|b/y")
    assert run(graph, "y", x=X).dtype == np.float64


def test_outputs_drop_unused_inputs(net):
    assert "keep_prob" not in nodes(patched(net, "outputs pool; expect unchanged"))


def test_rename_with_stars(net):
    graph = patched(net, "rename all conv*/* to layer_*_*; expect unchanged")
    assert {"layer_1_kernel", "layer_3_Relu6"} <= set(nodes(graph))
    assert_close(run(graph, "probs", IMAGES), run(net, "probs", IMAGES))


def test_like_copies_attrs_and_keywords_override(net):
    patch = 'replace $c @ conv1/Conv2D @ Conv2D($x, $w) with Conv2D($x, Neg($w), like=$c, padding="VALID")'
    conv = nodes(patched(net, patch))["conv1/Conv2D"]
    assert (list(conv.attr["strides"].list.i), conv.attr["padding"].s) == ([1, 2, 2, 1], b"VALID")


def test_a_kernel_and_its_bias_are_swapped_in_two_steps(net):
    np.savez("head.npz", w=noise(8, 3).astype(np.float64), b=noise(3))
    graph = patched(
        net, 'set value = load("head.npz", "w") on dense/kernel; replace dense/bias with load("head.npz", "b")'
    )
    assert_close(run(graph, "logits", IMAGES), run(net, "pool", IMAGES) @ noise(8, 3) + noise(3))


def test_defaults_are_dropped_and_written(net):
    bare = patched(net, "unset defaults on all *")
    assert set(nodes(bare)["conv1/Conv2D"].attr) == {"T", "strides", "padding"}
    assert patched(bare, "set defaults on all *") == net


def test_device_and_control(chain):
    graph = patched(chain, 'set device = "/gpu:0", control = [a, x] on y')
    assert (nodes(graph)["y"].device, nodes(graph)["y"].input[2:]) == ("/gpu:0", ["^a", "^x"])
    assert patched(graph, "unset device, control on y") == chain


def test_sort_nodes(chain):
    backwards = tf.compat.v1.GraphDef(node=chain.node[::-1])
    seen = set()
    for node in patched(backwards, "sort nodes").node:
        assert seen >= set(node.input)
        seen.add(node.name)
    assert len(seen) == len(chain.node)


def test_repeat_runs_until_nothing_changes():
    def define():
        x = placeholder()
        for _ in range(9):
            x = tf.negative(x)
        tf.tanh(x, name="y")

    graph = patched(build(define), "repeat { replace any Neg(Neg($x)) with $x; replace any Tanh($x) with Tanh($x) }")
    assert op_counts(graph)["Neg"] == 1
    assert_close(run(graph, "y", x=X), -TANH)


def test_use_passes_parameters_and_shares_definitions(chain, tmp_path):
    (tmp_path / "lib").mkdir()
    np.save("lib/w.npy", np.float32(5))
    (tmp_path / "lib/scale.gpatch").write_text(
        'param $node\nparam $by = load("w.npy")\ndef scaled($t) = Mul($t, $by)\nreplace $node with scaled(_)'
    )
    graph = patched(
        chain, 'param $k = 1; use "./lib/scale.gpatch"(node="a"); replace y with scaled(Mul(_, $k))', params={"k": 2}
    )
    assert_close(run(graph, "y", x=X), 10 * (10 * TANH - X))


def test_import_graph_chains_two_models(chain):
    save(chain, "pre.pbtxt")
    graph = patched(chain, 'import graph "pre.pbtxt" as pre; replace x with pre/y')
    once = 2 * TANH - X
    assert_close(run(graph, "y", {"pre/x": X}), 2 * np.tanh(once) - once)


def test_the_same_patch_gives_the_same_bytes(net):
    patch = "replace all LeakyRelu($x, alpha=$a) with Maximum($x, Mul($x, $a)); collapse all dropout/* into d = _[1]"
    first, second = (patched(net, patch).SerializeToString(deterministic=True) for _ in range(2))
    assert first == second


def test_shapes_must_fit_at_the_end(net):
    assert "dense/BiasAdd" in refusal(net, "replace dense/bias with [1, 2, 3]", 3)
