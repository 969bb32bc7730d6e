"""`diff`: applying its patch must give the new graph."""

import copy
import hashlib
import json
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from mutations import canonical, mutated
from support import (
    assert_close,
    diffed,
    exported,
    graph_of,
    noise,
    patched,
    placeholder,
    read,
    run,
    save,
    served_outputs,
    trained,
)

import patchlang


def looping(activation=tf.tanh):
    return tf.while_loop(lambda i, _: i < 3, lambda i, x: (i + 1, activation(x @ noise(4, 4) + 1)), (0, placeholder()))[
        1
    ]


GRAPHS = {
    "keras": lambda: trained(
        keras.layers.Conv2D(4, 3, activation="relu"), keras.layers.BatchNormalization(), keras.layers.Flatten()
    ),
    "functions": lambda: graph_of(lambda: tf.function(tf.sigmoid)(looping()), shapes=True),
    "TF1 loop": lambda: graph_of(looping, old_control_flow=True, shapes=True),
}


@pytest.mark.parametrize("name", ["net", *GRAPHS])
def test_random_edits(name, net, cli):
    old = net if name == "net" else GRAPHS[name]()
    for seed in range(25):
        new = mutated(old, seed, 1 + seed % 6)
        assert canonical(diffed(cli, old, new)[1]) == canonical(new), seed


@pytest.mark.parametrize(
    "statements",
    [
        ["add node tap = Tanh(pool) after pool"],
        ["add node both = ConcatV2([probs, logits], -1)"],
        ["bypass conv3/Relu6"],
        ["rename all conv2/* to middle/*", "rename probs to scores"],
        ["rename all * to import/*"],
        ["set alpha = 0.3 on 2 conv1/LeakyRelu|conv2/LeakyRelu"],
        ["set op = Relu on conv3/Relu6"],
        ["rewire input 0 of probs to dense/MatMul"],
        ['set value = load("fix.npz", "dense/kernel") on dense/kernel'],
        [],
    ],
)
def test_an_edit_is_seen_for_what_it_is(statements, net, cli):
    new = patched(net, "\n".join(statements).replace('load("fix.npz", "dense/kernel")', "value(_) * 2"))
    found, result = diffed(cli, net, new)
    assert found == statements and canonical(result) == canonical(new)
    assert Path("fix.npz").exists() == ("load(" in "".join(statements))


@pytest.mark.parametrize(
    "statements",
    [
        ["replace BODY::Tanh with Maximum(BODY::add_1, 0.5)"],
        [
            "add node BODY::half = Const(dtype=float32, value=0.5)",
            "replace BODY::Tanh with Mul(BODY::add_1, BODY::half)",
        ],
    ],
)
def test_an_edit_inside_a_function_is_said_as_one(statements, cli):
    old = graph_of(looping)
    (body,) = (f.signature.name for f in old.library.function if "body" in f.signature.name)
    statements = [text.replace("BODY", body) for text in statements]
    new = patched(old, "\n".join(statements))
    found, result = diffed(cli, old, new)
    assert found == statements
    assert_close(run(result, "y", x=noise(2, 4)), run(new, "y", x=noise(2, 4)))


def test_graphs_that_share_little(net, cli):
    graphs = [net, GRAPHS["functions"](), graph_of(lambda: looping(tf.sin)), GRAPHS["TF1 loop"](), copy.deepcopy(net)]
    graphs[-1].versions.producer, graphs[-1].node[5].op = 27, "UnknownOp"
    for old, new in zip(graphs, graphs[1:] + graphs[:1], strict=True):
        assert canonical(diffed(cli, old, new)[1]) == canonical(new)


def test_two_exports_differ_in_their_weights(cli):
    exported("old", 1)
    keras.backend.clear_session()
    model, images = exported("new", 2), noise(2, 6, 6, 3)
    assert cli("diff", "old", "new", "-o", "fix.gpatch")[0] == 1
    assert cli("apply", "old", "fix.gpatch", "-o", "out.pb")[0] == 0
    assert_close(run(read("out.pb"), "output_0", image=images), model(images))


def test_every_signature_counts(cli):
    for name, factor in (("old", 2.0), ("new", 5.0)):
        spec = [tf.TensorSpec([None, 4])]
        ends = {
            "serving_default": tf.function(lambda x: -x, spec),
            "embed": tf.function(lambda x, k=factor: x * k, spec),
        }
        tf.saved_model.save(tf.Module(), name, ends)
    code, out, _ = cli("diff", "old", "new")
    assert code == 1 and "--signature embed" in out and "set value = 5.0" in out
    out = cli("diff", "old", "new", "-o", "fix.gpatch")[1]
    assert "--signature embed" in out and "(1 statement)" in out


def test_weights_of_the_users_own_are_not_replaced(net, cli):
    new = patched(net, "set value = value(_) * 2 on dense/kernel")
    assert diffed(cli, net, new) == diffed(cli, net, new)
    Path("fix.gpatch").unlink()
    assert "is there already" in cli("diff", "old.pb", "new.pb", "-o", "fix.gpatch")[2]


def test_functions_are_matched_although_each_export_numbers_them_anew(cli):
    old, same, new = (graph_of(lambda f=f: looping(lambda x: tf.tanh(x) * f)) for f in (2, 2, 3))
    assert [text.split()[:2] for text in diffed(cli, old, same)[0]] == [["rename", "function"]]
    statements, result = diffed(cli, old, new)
    assert statements[1].startswith("set value = 3.0") and "node_def" not in statements[-1]
    assert_close(run(result, "y", x=noise(2, 4)), run(new, "y", x=noise(2, 4)))


def test_a_retrained_recurrent_model_differs_in_no_literal_text(cli):
    for seed in (0, 1):
        keras.backend.clear_session()  # so that the layers get the same names
        exported(f"v{seed}", seed, [keras.layers.Reshape((6, 18)), keras.layers.GRU(3)])
    statements = json.loads(cli("diff", "v0", "v1", "-o", "fix.gpatch", "--json")[1])["statements"]
    assert {text.split()[0] for text in statements} - {"#"} == {"rename", "set"}
    patchlang.freeze("v0", "v0.pb")
    graph, image = patchlang.apply("v0.pb", "fix.gpatch").graph, noise(2, 6, 6, 3)
    assert_close(run(graph, "output_0", image=image), served_outputs("v1", image=image)["output_0"])


def test_folded_weights_do_not_go_into_a_retrained_model(cli):
    def scaled(seed):
        return graph_of(lambda: placeholder() @ noise(4, 8) * tf.constant(2.0 + seed, name="half"))

    diffed(cli, scaled(0), patched(scaled(0), 'use "std/fold-batch-norms"'))
    code, _, err = cli("apply", save(scaled(1)), "fix.gpatch")
    assert code == 1 and "training run" in err
    diffed(cli, scaled(0), patched(scaled(0), "add node shift = AddV2(_, [1, 2, 3, 4]) after x"))
    assert cli("apply", "model.pb", "fix.gpatch", "-o", "out.pb")[0] == 0
    assert_close(run(read("out.pb"), "y", x=noise(2, 4)), run(scaled(1), "y", x=noise(2, 4) + np.arange(1, 5)))


def test_a_stored_checksum_keeps_its_meaning():
    digests = sorted(hashlib.sha256(np.array(value, "<f4").tobytes()).digest() for value in ([1.5, 2], 3))
    expected = hashlib.sha256(b"".join(digests)).hexdigest()[:16]
    graph = graph_of(lambda: placeholder() * tf.constant([[1.5], [2]], name="a") + tf.constant(3.0, name="b"))
    assert patched(graph, f'expect that checksum([a, b]) == "{expected}"') == graph
