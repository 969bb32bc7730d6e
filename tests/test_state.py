"""Models that keep state between calls. TensorFlow's own loader, called several times, is the judge."""

import numpy as np
import pytest
import tensorflow as tf
from support import noise, refusal, verdicts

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
    assert f"shows in run {runs} of a session" in refusal("model", f"{patch}; expect unchanged", 3)


@pytest.mark.parametrize(("gain", "note"), [(0.3, "over 32 runs"), (5, "rounding alone")])
def test_rounding_is_no_change_even_if_the_state_amplifies_it(gain, note):
    export(gain, step=recurrent)
    patch = "replace *::past with Mul(RealDiv(_, 3.0), 3.0); expect unchanged"
    (verdict,) = verdicts("model", patch, output="patched").values()
    assert note in verdict.notes[-1]
    assert np.allclose(*(last_of(folder, "step", "step") for folder in ("model", "patched")), atol=1e-4)
