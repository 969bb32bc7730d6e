"""Models that keep state between calls. TensorFlow's own loader, called several times, is the judge."""

import random

import numpy as np
import pytest
import tensorflow as tf
from support import graph_of, noise, patched, placeholder, refusal, session, v1, verdicts
from test_properties import PASSES, SEEDS

import patchlang

X = noise(1, 4)
ROW = [tf.TensorSpec([1, 4], name="x")]


def export(gain=0.3, **ends):
    """Each of `ends` is a signature, which gets an input, a state that starts at zero, and weights."""
    module = tf.Module()
    module.state, module.w = tf.Variable(tf.zeros([1, 4])), tf.Variable(noise(4, 4) * gain)
    functions = {key: tf.function(lambda x, f=f: {"y": f(x, module.state, module.w)}, ROW) for key, f in ends.items()}
    tf.saved_model.save(module, "model", functions)


def last_of(folder, *keys):
    model = tf.saved_model.load(folder)
    return [model.signatures[key](x=tf.constant(X))["y"].numpy() for key in keys][-1]


def recurrent(x, state, w):
    y = tf.sin(x + tf.matmul(state, w, name="past"))
    state.assign(tf.identity(y, name="kept"))
    return y


def delayed(x, state, _):
    old = state.read_value()
    state.assign(tf.concat([x[:, :1], tf.identity(old[:, :3], name="kept")], 1))
    return x + old[:, 3:]


def write(x, state, _):
    state.assign(tf.identity(x, name="kept"))
    return tf.tanh(x)


def read(x, state, w):
    return x + tf.matmul(state, w, name="past")


@pytest.mark.parametrize(
    ("ends", "patch", "runs"),
    [
        ({"step": recurrent}, "replace *::past with Neg(_)", 2),
        ({"step": recurrent}, "remove *::AssignVariableOp", 2),
        ({"step": delayed}, "replace *::kept with Neg(_)", 5),
        ({"fill": write, "use": read}, "replace *::kept with Neg(_)", 1),
        ({"fill": write, "use": read}, "replace *::past with Neg(_)", 1),
    ],
)
def test_a_change_that_only_a_later_call_shows(ends, patch, runs):
    export(**ends)
    patchlang.apply("model", text=patch, output="patched")
    *_, last = ends
    assert np.allclose(last_of("model", last), last_of("patched", last))
    assert not np.allclose(*(last_of(folder, *[*ends] * runs) for folder in ("model", "patched")))
    assert f"shows in run {runs * len(ends)} of a session" in refusal("model", f"{patch}; expect unchanged", 3)


def test_a_later_change_is_traced_to_its_statement():
    export(step=delayed)
    patch = "replace *::kept with Neg(_)\nreplace *::kept with Mul(_, 1)\nexpect unchanged"
    assert "the cause is <text>:1:1" in refusal("model", patch, 3)


def clear(x, state, _):
    state.assign(tf.zeros([1, 4]))
    return -x


@pytest.mark.parametrize("ends", [{"step": recurrent}, {"fill": write, "use": read}])
def test_a_reset_does_not_hide_a_change(ends):
    export(reset=clear, **ends)
    assert "of a session" in refusal("model", "replace *::kept with Neg(_); expect unchanged", 3)


@pytest.mark.parametrize(("gain", "note"), [(0.3, "over 32 runs"), (5, "rounding alone")])
def test_rounding_is_no_change_even_if_the_state_amplifies_it(gain, note):
    export(gain, step=recurrent)
    patch = "replace *::past with Mul(RealDiv(_, 3.0), 3.0); expect unchanged"
    (verdict,) = verdicts("model", patch, output="patched").values()
    assert note in verdict.notes[-1]
    assert np.allclose(*(last_of(folder, "step", "step") for folder in ("model", "patched")), atol=1e-4)


def random_program(rng, x, states, depth=2):
    """Reads and writes in an order that matters, some of them in branches, loops and calls."""

    def inner():
        seed = rng.random()
        return lambda x: random_program(random.Random(seed), x, states, depth - 1)

    for _ in range(2 + depth):
        state, body, is_read = rng.choice(states), inner(), rng.random() < 0.6
        match rng.choice(["read", "read", "write", "set", *["cond", "loop", "call"] * bool(depth)]):
            case "read":
                y, is_read = x + state / 2, True
            case "write":
                y = state.assign(tf.tanh(x + state))
            case "set":
                y = state.assign(noise(1, 4, seed=rng.randrange(9)))
            case "cond":
                y = tf.cond(tf.identity(rng.random() < 0.7), lambda f=body, x=x: f(x), lambda x=x, s=state: x * s)
            case "loop":
                body = rng.choice([body, lambda x, s=state: tf.sin(x + s)])
                y = tf.while_loop(lambda i, _: i < 2, lambda i, x, f=body: (i + 1, f(x)), (0, x))[1]
            case "call":
                y = tf.function(body, autograph=False)(x)
        x = tf.sin(y) if is_read else x
    return x


@pytest.mark.parametrize("seed", SEEDS)
def test_passes_keep_the_order_of_reads_and_writes(seed):
    module, rng = tf.Module(), random.Random(seed)
    module.states = [tf.Variable(noise(1, 4, seed=index)) for index in range(2)]
    step = tf.function(lambda x: {"y": x + random_program(random.Random(seed), x, module.states)}, ROW, autograph=False)
    tf.saved_model.save(module, "model", {"step": step})
    expected = last_of("model", *["step"] * 3)
    for passes in [PASSES, *(rng.sample(PASSES, count) for count in (2, 4))]:
        print(passes)
        patchlang.apply("model", text="\n".join([*passes, "expect unchanged if comparable"]), output="patched")
        assert np.allclose(last_of("patched", *["step"] * 3), expected, atol=1e-5)


def test_an_update_in_a_branch_that_only_a_control_edge_asks_for():
    def define():
        x, total = placeholder(), v1.Variable(1.0, name="total", use_resource=True)
        with tf.control_dependencies([tf.cond(x[0, 0] < 99, lambda: total.assign_add(1.0) * 2, lambda: 0.0)]):
            return x * total.read_value()

    with session(patched(graph_of(define), 'outputs y; use "std/strip-debug"; prune'), optimised=False) as opened:
        opened.run("total/Assign")
        assert np.allclose([opened.run("y:0", {"x:0": X}) for _ in range(2)], [2 * X, 3 * X])
