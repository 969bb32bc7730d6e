"""Every edit, inside functions and inside TF1 loops and conds."""

import numpy as np
import pytest
import tensorflow as tf
from support import (
    assert_close,
    build,
    graph_of,
    nodes,
    noise,
    op_counts,
    patched,
    placeholder,
    refusal,
    run,
    save,
    session,
    verdicts,
)

X = noise(3, 4)


def step(x):
    return tf.subtract(tf.tanh(x, name="act"), 0.25, name="shift")


def loop(x):
    return tf.while_loop(lambda i, _: i < 3, lambda i, x: (i + 1, step(x)), (0, x))[1]


def cond(x):
    return tf.cond(tf.reduce_sum(x) > 0, lambda: step(x), lambda: x * 3)


def nested(x):
    return tf.while_loop(lambda i, _: i < 2, lambda i, x: (i + 1, cond(x) + 0.5), (0, x))[1]


def loop_in_cond(x):
    return tf.cond(tf.reduce_sum(x) > 0, lambda: loop(x), lambda: x * 3)


def call(x):
    return tf.function(lambda x: tf.function(step)(x) * 2)(x)


def expected(kind, step, x):
    def branch(x, taken=step):
        return taken(x) if x.sum() > 0 else x * 3

    return {
        loop: lambda: step(step(step(x))),
        cond: lambda: branch(x),
        nested: lambda: branch(branch(x) + 0.5) + 0.5,
        loop_in_cond: lambda: branch(x, lambda x: step(step(step(x)))),
        call: lambda: step(x) * 2,
    }[kind]()


KINDS = [(kind, old) for kind in (loop, cond, nested, loop_in_cond) for old in (True, False)] + [(call, False)]
EDITS = {
    "replace Tanh($x) with Mul(Sin($x), 2)": lambda x: 2 * np.sin(x) - 0.25,
    "replace Tanh() with Mul(_, Sqrt(4.0))": lambda x: 2 * np.tanh(x) - 0.25,
    "replace Sub() with Mul(OnesLike(_), [1, 2, 3, 4])": lambda x: np.ones_like(x) * [1, 2, 3, 4],
    "add node more = AddV2(_, 1) after Tanh()": lambda x: np.tanh(x) + 0.75,
    "add node less = Sub(_, 1) before Tanh()": lambda x: np.tanh(x - 1) - 0.25,
    "rewire input 1 of Sub() to value(_) * 4": lambda x: np.tanh(x) - 1,
    "replace Const(value=0.25) with 2": lambda x: np.tanh(x) - 2,
    "set value = 2 on Const(value=0.25)": lambda x: np.tanh(x) - 2,
    "bypass Tanh()": lambda x: x - 0.25,
    "bypass Sub()": np.tanh,
    "set op = Erf on Tanh(); set op = Sin on Erf()": lambda x: np.sin(x) - 0.25,
    "rename Tanh() to other; unset control on all *": lambda x: np.tanh(x) - 0.25,
    "collapse Sub(Tanh()) into both = Cos(_[0])": np.cos,
    "bypass any Identity(); prune; sort nodes": lambda x: np.tanh(x) - 0.25,
    "for $t @ Tanh($x) { add node $t/n = Neg($t); replace $t with $t/n }": (lambda x: -np.tanh(x) - 0.25),
}


@pytest.fixture(scope="module", params=KINDS, ids=lambda param: f"{param[0].__name__}-tf{2 - param[1]}")
def model(request):
    kind, old = request.param
    return kind, build(lambda: tf.identity(kind(placeholder()), name="y"), old_control_flow=old)


@pytest.mark.parametrize("patch", EDITS)
def test_edit(model, patch):
    kind, graph = model
    graph = patched(graph, patch)
    for x in (abs(X), -abs(X)):
        assert_close(run(graph, "y", x=x), expected(kind, EDITS[patch], x))


def test_a_change_inside_is_caught_and_blamed(model):
    message = refusal(model[1], "rename Tanh() to t\nset op = Sin on t\nexpect unchanged", 3)
    assert "the cause is <text>:2:1" in message


def test_an_outer_tensor_enters_a_tf1_loop():
    graph = build(lambda: tf.identity(loop(placeholder()), name="y"), old_control_flow=True)
    graph = patched(graph, "replace Tanh($t) with Mul($t, x)")
    assert_close(run(graph, "y", x=X), expected(loop, lambda t: t * X - 0.25, X))


@pytest.mark.parametrize("old", [True, False])
def test_a_loop_that_loses_its_reader_goes(old):
    graph = build(lambda: tf.identity(loop(placeholder()), name="y"), old_control_flow=old)
    assert set(op_counts(patched(graph, "outputs y; rewire input 0 of y to x"))) == {"Placeholder", "Identity"}


def test_names_reach_into_functions_but_expressions_do_not_cross():
    graph = build(lambda: tf.identity(loop(placeholder("image")), name="y"))
    assert op_counts(patched(graph, "set op = Sin on *while_body*::act"))["Sin"] == 1
    assert op_counts(patched(graph, "set op = Sin on act"))["Sin"] == 1
    assert "cannot be used in" in refusal(graph, "replace Tanh() with Mul(_, image)", 1)


def test_value_sees_constants_passed_to_a_function():
    def define():
        tf.identity(tf.function(lambda x, w: x * tf.sqrt(w))(placeholder(), tf.constant([1.0, 4, 9, 16])), name="y")

    graph = patched(build(define), "replace Sqrt() with value(_); expect unchanged")
    assert op_counts(graph)["Sqrt"] == 0
    assert_close(run(graph, "y", x=X), X * [1, 2, 3, 4])


def test_an_assert_is_removed_from_a_function():
    @tf.function
    def guarded(x):
        tf.raw_ops.Assert(condition=tf.reduce_all(x > -1000), data=[x])
        return x * 2

    graph = patched(build(lambda: tf.identity(guarded(placeholder()), name="y")), "remove all Assert()")
    assert not {"Assert", "Greater"} & set(op_counts(graph))
    assert_close(run(graph, "y", x=X * 1e4), X * 2e4)


@pytest.mark.parametrize("old", [True, False])
def test_merged_graphs_keep_their_loops_apart(old):
    graph = build(lambda: tf.identity(loop(placeholder()), name="y"), old_control_flow=old)
    save(patched(graph, "set op = Sin on Tanh()"), "other.pb")
    merged = patched(graph, 'import graph "other.pb" as pre; replace x with pre/y')
    first = expected(loop, lambda x: np.sin(x) - 0.25, X)
    assert_close(run(merged, "y", {"pre/x": X}), expected(loop, lambda x: np.tanh(x) - 0.25, first))
    assert "x" not in nodes(merged)


@pytest.mark.parametrize("kind", [cond, nested])
def test_the_nodes_of_tf1_control_flow_can_be_edited_too(kind):
    graph = build(lambda: tf.identity(kind(placeholder()) * 1, name="y"), old_control_flow=True)
    patch = """
        replace any $s @ Switch($x, $p) where dtype($x) == float32 and op($p) != "LoopCond"
          with [Mul($s, 1), Mul($s:1, 1)]
        replace any Enter() where dtype(_) == float32 and _.is_constant with Mul(_, 1)
        add node tap after Tanh()
        add node unread = Neg(tap)
        expect unchanged
    """
    assert_close(run(patched(graph, patch), "y", x=abs(X)), run(graph, "y", x=abs(X)))


def imported_shape(graph, name="y:0"):
    with session(graph) as opened:
        return opened.graph.get_tensor_by_name(name).shape


def twice(x):
    shared = tf.function(step)
    return shared(shared(x))


@pytest.mark.parametrize("kind", [loop, cond, nested, loop_in_cond, call, twice])
@pytest.mark.parametrize(
    "edit",
    [
        "replace Sub($x, _) with Maximum($x, 0)",
        "set op = Sin on Tanh()",
        "replace before with Abs(x)",
        "set op = Abs on before",
    ],
)
def test_an_edit_that_keeps_its_shape_keeps_the_shapes_of_a_loop_or_call(kind, edit):
    graph = build(lambda: tf.identity(kind(tf.negative(placeholder(), "before")), "y"), shapes=True)
    assert imported_shape(patched(graph, edit)).as_list() == [None, 4]


@pytest.mark.parametrize("edit", ["bypass Reshape()", "rewire input 0 of PartitionedCall() to other"])
def test_shapes_are_not_claimed_after_a_functions_input_or_result_has_another(edit):
    def define():
        x, _ = placeholder(shape=(3, 4)), placeholder("other", (6, 4))
        tf.identity(tf.function(lambda x: tf.reshape(tf.tanh(x), [-1, 2]))(x), "y")

    graph = patched(build(define, shapes=True), edit)
    found = run(
        graph,
        "y",
        **{
            node.name: noise(*(d.size for d in node.attr["shape"].shape.dim))
            for node in graph.node
            if node.op == "Placeholder"
        },
    )
    assert imported_shape(graph).is_compatible_with(found.shape) and found.shape != (6, 2)
    (tanh,) = (node for node in graph.library.function[0].node_def if node.op == "Tanh")
    assert all(claim.dim[0].size * 4 == found.size for claim in tanh.attr["_output_shapes"].list.shape)


def test_a_value_inside_a_function_follows_its_call():
    def define():
        first, second = tf.constant(2.0, name="first"), tf.constant(5.0, name="second")
        scaled = tf.function(lambda x, k: x * tf.square(k, name="factor"))(placeholder(), first)
        tf.identity(scaled + first + second, "y")

    edit = """expect that value(factor) == 4
        rewire input 1 of PartitionedCall() to second
        replace factor with value(_)"""
    assert_close(run(patched(build(define), edit), "y", x=X), X * 25 + 7)


def rarely(x):
    return tf.cond(tf.reduce_sum(tf.abs(x)) < 0.01, lambda: step(x), lambda: x * 3)


@pytest.mark.parametrize(("define", "old"), [(rarely, True), (rarely, False), (tf.function(rarely), False)])
def test_an_edit_in_a_branch_that_no_sample_takes_is_not_passed_blindly(define, old):
    graph = graph_of(lambda: define(placeholder()), old_control_flow=old)
    wrong, right = "replace Tanh($x) with Cos($x)", "replace Tanh($x) with Neg(Tanh(Neg($x)))"
    assert not np.allclose(run(patched(graph, wrong), "y", x=X / 1e4), run(graph, "y", x=X / 1e4))
    assert "no sample takes" in refusal(graph, f"{wrong}; expect unchanged", 3)
    assert verdicts(graph, right)["y"].status == "unchanged"


def test_a_dimension_that_a_loop_still_fixes_cannot_be_freed():
    def mapped(size):
        return graph_of(lambda: tf.map_fn(step, placeholder(shape=(size, 4))))

    assert run(patched(mapped(2), "inputs x: [-1, 4]", verify=False), "y", x=X).shape == (2, 4)
    message = refusal(mapped(2), "prune\ninputs x: [-1, 4]\nfold constants", 3)
    assert "past the old size" in message and "<text>:2:1" in message
    fixed = patched(mapped(None), "inputs x: [2, 4]")
    assert_close(run(patched(fixed, "inputs x: [-1, 4]"), "y", x=X), np.tanh(X) - 0.25)


def test_a_variable_keeps_its_node_when_a_function_is_renamed_but_not_when_it_is_inlined():
    graph = graph_of(lambda: call(placeholder()))
    names = [function.signature.name for function in graph.library.function]
    renaming = "rename function " + ", ".join(f'"{name}" to "f{index}"' for index, name in enumerate(names))
    edit = "let $n = find Tanh(); {}; set op = Sin on $n"
    assert_close(run(patched(graph, edit.format(renaming)), "y", x=X), (np.sin(X) - 0.25) * 2)
    assert "no longer called" in refusal(graph, edit.format("inline functions"), 1)


@pytest.mark.parametrize("after", ["", "fold constants", "inline functions; fold constants"])
def test_a_function_that_is_called_on_its_own_result_takes_another_shape(after):
    inner = tf.function(lambda x: tf.tanh(x) + size(x))
    graph = graph_of(lambda: inner(inner(inner(placeholder(shape=(3, 4))) / 20) / 20), shapes=True)
    graph = patched(graph, f"rewire input 0 of PartitionedCall_1 to ConcatV2([_, _], 0); {after}")
    x = np.tanh(X) + 12
    x = np.tanh(np.concatenate([x, x]) / 20) + 24
    assert_close(run(graph, "y", x=X), np.tanh(x / 20) + 24)
    assert imported_shape(graph).is_compatible_with((6, 4))


@pytest.mark.parametrize("before", ["", "inline functions"])
@pytest.mark.parametrize("kind", [step, cond])
def test_each_call_of_a_shared_function_has_its_own_shape(kind, before):
    def define():
        shared = tf.function(kind, input_signature=[tf.TensorSpec([None, 4])])
        x = placeholder(shape=(3, 4))
        for index in range(3):
            x = tf.identity(shared(tf.concat([x, x], 0)), f"after{index}")
        return x + size(x)

    graph = graph_of(define)
    claims = [f"expect that shape(after{index}) == [{rows}, 4]" for index, rows in enumerate([6, 12, 24])]
    result = patched(graph, "\n".join([before, *claims, "fold constants"]))
    assert_close(run(result, "y", x=X), run(graph, "y", x=X))
    assert "Size" not in op_counts(result)


def test_a_call_does_not_take_a_shape_from_the_values_of_another():
    def define():
        specs = [tf.TensorSpec([3, 4]), tf.TensorSpec([])]
        cut = tf.function(lambda x, n: tf.reshape(x, [tf.cast(n, tf.int32), -1]), input_signature=specs)
        x = placeholder(shape=(3, 4))
        counts = [tf.constant(2.0), tf.constant(6.0), tf.square(2.0), tf.square(1.0)]
        return tf.stack([size(cut(x, count)[0]) + x for count in counts])

    assert_close(run(patched(graph_of(define), "fold constants"), "y", x=X), [X + 6, X + 2, X + 3, X + 12])


def test_what_is_upstream_of_one_call_is_not_upstream_of_another():
    shared = tf.function(step)
    graph = graph_of(lambda: shared(tf.sin(tf.identity(shared(placeholder()), "first"))))
    patched(graph, 'expect that depends_on(y, "Sin") and depends_on(first, "Tanh") and not depends_on(first, "Sin")')


def test_functions_are_renamed_one_after_the_other():
    graph = graph_of(lambda: tf.function(step)(tf.function(lambda x: tf.sin(x))(placeholder())))
    first, second = (function.signature.name for function in graph.library.function)
    moves = [(first, "spare"), (second, first), ("spare", second)]
    result = patched(graph, "\n".join(f'rename function "{old}" to "{new}"' for old, new in moves))
    assert [function.signature.name for function in result.library.function] == [second, first]
    assert_close(run(result, "y", x=X), np.tanh(np.sin(X)) - 0.25)


def summing(measure):
    """A loop that adds up a measure of a variable, which starts as a constant."""

    def body(i, k, total):
        return i + 1, tf.identity(k, name="carry"), total + tf.identity(measure(k), name="measure")

    start = (0, tf.constant([2.0, 3.0], name="start"), placeholder(shape=(3, 4)))
    return tf.while_loop(lambda i, *_: i < 3, body, start)[2]


def size(k):
    return tf.cast(tf.raw_ops.Size(input=k), tf.float32)


@pytest.mark.parametrize(
    ("measure", "edit", "added"),
    [
        (size, "replace *carry* with ConcatV2([_, _], 0)", 2 + 4 + 8),
        (tf.reduce_sum, "expect that value(*measure*) == 5; replace *carry* with Mul(_, 2)", 5 + 10 + 20),
    ],
)
def test_nothing_is_folded_from_the_first_round_of_a_loop(measure, edit, added):
    graph = patched(graph_of(lambda: summing(measure), shapes=True), f"{edit}; fold constants")
    assert_close(run(graph, "y", x=X), X + added)


def test_a_loop_variable_may_grow_with_what_enters_the_loop():
    def define():
        k, x = tf.constant([1.0], name="k"), placeholder(shape=())
        return tf.while_loop(lambda i, *_: i < 3, lambda i, v, x: (i + 1, v + k * 2, x + size(v)), (0, tf.ones(1), x))[
            2
        ]

    graph = patched(graph_of(define, shapes=True), "set value = [1.0, 2.0, 3.0] on k; fold constants")
    assert run(graph, "y", x=0.5) == 0.5 + 1 + 3 + 3


def test_a_new_call_is_not_taken_to_have_the_old_ones_shapes():
    def define():
        placeholder("other", (None, 4))
        return tf.function(lambda x: x + size(x))(placeholder(shape=(2, 4)))

    graph = patched(graph_of(define), "replace $c @ PartitionedCall() with $c([other]); fold constants")
    assert_close(run(graph, "y", other=X), X + 12)


def test_an_effect_that_is_added_to_a_function_is_one_of_its_call():
    edit = "expect that not has_effect(y); replace Tanh() with Print(_, [_]); expect that has_effect(y)"
    assert op_counts(patched(graph_of(lambda: call(placeholder())), edit))["Print"] == 1


@pytest.mark.parametrize("taken", [tf.sin, lambda x: x])
def test_a_tf1_loop_still_ends_when_a_folded_branch_reads_only_what_comes_from_outside(taken):
    def define():
        x = placeholder()

        def body(i, last):
            return i + 1, tf.cond(tf.constant(True), lambda: taken(x), lambda: last * 2)

        return tf.while_loop(lambda i, _: i < 3, body, (0, x))[1]

    graph = patched(graph_of(define, old_control_flow=True), "fold branches", timeout=10)
    assert op_counts(graph)["Mul"] == 0
    assert_close(run(graph, "y", x=X), np.asarray(taken(X)))
