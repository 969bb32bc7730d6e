"""Builds graphs and judges them with TensorFlow's own Python API."""

import copy
import ctypes
import json
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import patchlang

ROOT = Path(__file__).parents[1]
v1 = tf.compat.v1


def build(define, *, old_control_flow=False, shapes=False):
    """The GraphDef of what `define` builds."""
    if old_control_flow:
        v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph:
            define()
    finally:
        v1.enable_control_flow_v2()
    return graph.as_graph_def(add_shapes=shapes)


def freeze(model, *shape, training=False):
    """A Keras model as a frozen graph with the input `x` and the output `Identity`."""
    function = tf.function(lambda x: model(x, training=training)).get_concrete_function(tf.TensorSpec(shape))
    return convert_variables_to_constants_v2(function).graph.as_graph_def()


def trained(*layers, shape=(8, 8, 3), training=False):
    """A frozen Keras model with weights that are not trivial."""
    x = inputs = keras.Input(shape)
    for layer in layers:
        x = layer(x)
    model = keras.Model(inputs, x)
    model.set_weights(
        [
            abs(noise(*w.shape)) + 0.5 if "variance" in w.name else noise(*w.shape, seed=i) / 2
            for i, w in enumerate(model.weights)
        ]
    )
    return freeze(model, None, *shape, training=training)


def placeholder(name="x", shape=(None, 4), dtype=tf.float32):
    return v1.placeholder(dtype, shape, name=name)


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def patched(graph, text, **options):
    return patchlang.apply(graph, text=text, **options).graph


def patched_by_std(graph, name, keeps=True, x=None, output="y", tolerance=1e-5, **params):
    """The graph after a library patch, which must then have nothing left to do."""
    result = patchlang.apply(graph, f"std/{name}", params=params)
    assert patchlang.apply(result.graph, f"std/{name}", params=params, verify=False).graph == result.graph
    if keeps:
        assert_close(run(result.graph, output, x=x), run(graph, output, x=x), tolerance)
    return result.graph


def graph_of(define, **options):
    """The GraphDef that has what `define` returns as its output `y`."""
    return build(lambda: tf.identity(define(), name="y"), **options)


def verdicts(graph, text, **options):
    return {verdict.name: verdict for verdict in patchlang.apply(graph, text=text, **options).report.outputs}


def refusal(graph, text, exit_code, **options):
    """The whole message of a patch that must fail."""
    with pytest.raises(patchlang.PatchlangError) as caught:
        patchlang.apply(graph, text=text, **options)
    assert caught.value.exit_code == exit_code, str(caught.value)
    return str(caught.value)


@contextmanager
def session(graph, optimised=True):
    with tf.Graph().as_default() as imported:
        tf.import_graph_def(copy.deepcopy(graph), name="")  # import writes defaults into its argument
    plain = {"rewrite_options": {"disable_meta_optimizer": True}, "optimizer_options": {"opt_level": "L0"}}
    config = v1.ConfigProto(allow_soft_placement=True, graph_options=None if optimised else plain)
    with v1.Session(graph=imported, config=config) as opened:
        yield opened


def run(graph, fetch, feeds=None, *, first=None, **named):
    def tensor(name):
        return name if ":" in name else f"{name}:0"

    with session(graph) as opened:
        if first:
            opened.run(first)
        return opened.run(tensor(fetch), {tensor(name): value for name, value in ((feeds or {}) | named).items()})


def assert_close(found, expected, tolerance=1e-5):
    assert np.shape(found) == np.shape(expected)
    assert np.ptp(expected) > 0 or np.size(expected) == 1, "a flat tensor shows nothing"
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def nodes(graph):
    return {node.name: node for node in graph.node}


def op_counts(graph):
    """Functions included."""
    return Counter(node.op for body in (graph.node, *(f.node_def for f in graph.library.function)) for node in body)


def save(graph, path="model.pb"):
    Path(path).write_bytes(str(graph).encode() if str(path).endswith("txt") else graph.SerializeToString())
    return path


def read(path):
    return v1.GraphDef.FromString(Path(path).read_bytes())


def exported(folder, seed=0, layers=None):
    """A Keras classifier, trained for a few steps and exported. Gives the model."""
    keras.utils.set_random_seed(seed)
    layers = layers or [keras.layers.Conv2D(4, 3), keras.layers.BatchNormalization(), keras.layers.LeakyReLU(0.2)]
    head = [keras.layers.Flatten(), keras.layers.Dense(3, "softmax")]
    model = keras.Sequential([keras.Input((6, 6, 3), name="image"), *layers, *head])
    model.compile("adam", "sparse_categorical_crossentropy", run_eagerly=True)
    model.fit(noise(8, 6, 6, 3, seed=seed), np.arange(8) % 3, epochs=2, verbose=0)
    model.export(folder, verbose=False)
    return model


def served_outputs(folder, signature="serving_default", **inputs):
    """A signature's outputs, as the loader for sessions gives them."""
    with v1.Session(graph=tf.Graph(), config=v1.ConfigProto(allow_soft_placement=True)) as opened:
        ends = v1.saved_model.loader.load(opened, ["serve"], str(folder)).signature_def[signature]
        fetches = {key: info.name for key, info in ends.outputs.items()}
        return opened.run(fetches, {ends.inputs[key].name: value for key, value in inputs.items()})


def loaded_outputs(folder, signature="serving_default", **inputs):
    """The same through `tf.saved_model.load`."""
    model = tf.saved_model.load(str(folder))
    return {
        k: v.numpy() for k, v in model.signatures[signature](**{k: tf.constant(v) for k, v in inputs.items()}).items()
    }


def restored(prefix, fetch, **inputs):
    with v1.Session(graph=tf.Graph(), config=v1.ConfigProto(allow_soft_placement=True)) as opened:
        v1.train.import_meta_graph(f"{prefix}.meta", clear_devices=True).restore(opened, str(prefix))
        return opened.run(f"{fetch}:0", {name if ":" in name else f"{name}:0": value for name, value in inputs.items()})


def loads_in_the_c_api(folder):
    """As TensorFlow Serving loads it."""
    api, pointer = ctypes.CDLL(str(Path(tf.__file__).with_name("libtensorflow_cc.so.2"))), ctypes.c_void_p
    for name in ("TF_NewStatus", "TF_NewGraph", "TF_NewSessionOptions"):
        getattr(api, name).restype = pointer
    status, options, graph = (
        pointer(api.TF_NewStatus()),
        pointer(api.TF_NewSessionOptions()),
        pointer(api.TF_NewGraph()),
    )
    api.TF_LoadSessionFromSavedModel(
        options, None, str(folder).encode(), (ctypes.c_char_p * 1)(b"serve"), 1, graph, None, status
    )
    return api.TF_GetCode(status) == 0


def diffed(cli, old, new):
    """The statements of the difference, and what they make of the old graph."""
    code, out, err = cli("diff", save(old, "old.pb"), save(new, "new.pb"), "-o", "fix.gpatch", "--json")
    statements = json.loads(out).get("statements")
    assert bool(statements) == code, err
    return statements, patchlang.apply("old.pb", "fix.gpatch", verify=False).graph
