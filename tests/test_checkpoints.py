"""Checkpoints, and freezing. TensorFlow's own restoring is the judge."""

import json
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import assert_close, loaded_outputs, noise, op_counts, placeholder, read, restored, run, v1

import patchlang

X = noise(2, 4)


def saved(define, prefix="ckpt/model", old_control_flow=False, **options):
    """Each variable gets values that are not its initial ones."""
    v1.disable_control_flow_v2() if old_control_flow else None
    try:
        with v1.Session(graph=tf.Graph()) as session:
            v1.add_to_collection("results", tf.identity(define(placeholder()), name="y"))
            session.run(v1.global_variables_initializer())
            for index, variable in enumerate(v1.global_variables()):
                variable.load(abs(noise(*variable.shape, seed=index)) + 0.1, session)
            Path(prefix).parent.mkdir(exist_ok=True)
            return v1.train.Saver(**options).save(session, prefix)
    finally:
        v1.enable_control_flow_v2()


def weight(name, *shape, resource=False, **options):
    return v1.get_variable(name, shape, initializer=v1.zeros_initializer(), use_resource=resource, **options)


def dense(x, **options):
    return tf.tanh(x @ weight("w", 4, 4, **options), name="act")


def trainable(x):
    y = dense(x)
    v1.train.AdamOptimizer().minimize(tf.reduce_sum(y))
    return y


def looping(x, **options):
    w = weight("w", 4, 4, **options)
    x = tf.while_loop(lambda i, _: i < 3, lambda i, x: (i + 1, tf.sin(x @ w)), (0, x))[1]
    return tf.cond(tf.reduce_sum(x) > -99, lambda: x + tf.gather(w, [1, 2])[0], lambda: x * w[0])


def updating(x, **options):
    mean, training = weight("mean", 4, **options), v1.placeholder_with_default(False, [], name="training")

    def learn():
        with tf.control_dependencies([mean.assign_sub(x[0])]):
            return tf.identity(x)

    return tf.cond(training, learn, lambda: x - mean)


CASES = {
    "plain": lambda: saved(trainable),
    "resource": lambda: saved(lambda x: dense(x, resource=True)),
    "V1": lambda: saved(dense, write_version=1),
    "V1 sharded": lambda: saved(dense, write_version=1, sharded=True),
    "partitioned": lambda: saved(lambda x: dense(x, partitioner=v1.fixed_size_partitioner(3))),
    "TF1 loop": lambda: saved(looping, old_control_flow=True),
    "TF1 loop, resource": lambda: saved(lambda x: looping(x, resource=True), old_control_flow=True),
    "TF2 loop": lambda: saved(lambda x: looping(x, resource=True)),
    "TF1 update": lambda: saved(updating, old_control_flow=True),
    "TF2 update": lambda: saved(lambda x: updating(x, resource=True)),
}


@pytest.mark.parametrize("case", CASES)
def test_freeze_and_patch(case):
    prefix = CASES[case]()
    pattern, prefix = prefix, prefix.removesuffix("-?????-of-00001")
    with v1.Session(graph=tf.Graph()) as session:
        v1.train.import_meta_graph(f"{prefix}.meta").restore(session, pattern)
        expected = session.run("y:0", {"x:0": X})
    graph, report = patchlang.freeze(prefix, outputs=["y"])
    assert report.outputs[0].status == "unchanged"
    assert not [op for op in op_counts(graph) if "Var" in op or op.startswith(("Assign", "Ref", "Resource"))]
    assert_close(run(graph, "y", x=X), expected)
    if "sharded" not in case:
        patchlang.apply(prefix, text='outputs y; use "std/deploy"; replace y with Neg(_)', output="out/new")
        assert_close(restored("out/new", "y", x=X), -expected)


def test_collections_follow_the_edit(cli):
    saved(trainable)
    assert (
        "left train_op out" in cli("apply", "ckpt", "-e", "rename w to kernel; rename y to z; set op = Sin on act")[1]
    )
    with v1.Session(graph=tf.Graph()) as session:
        prefix = tf.train.latest_checkpoint("ckpt.patched")
        v1.train.import_meta_graph(f"{prefix}.meta").restore(session, prefix)
        (kernel,), (result,) = v1.trainable_variables(), v1.get_collection("results")
        assert (kernel.name, result.name, v1.get_collection("train_op")) == ("kernel:0", "z:0", [])
        assert_close(session.run(result, {"x:0": X}), np.sin(X @ tf.train.load_variable("ckpt", "w")))


@pytest.mark.parametrize("path", ["a [b]", "a [b]/model", "a [b]/model.meta", "a [b]/model.index", "a [b]/checkpoint"])
def test_each_way_to_name_a_checkpoint(path, cli):
    expected = restored(saved(trainable), "y", x=X)
    Path("ckpt").rename("a [b]")
    assert cli("apply", path, "-e", "outputs act", "-o", "out.pb")[0] == 0
    assert_close(run(read("out.pb"), "act", x=X), expected)


def test_without_outputs_the_likely_ones_are_listed(cli):
    code, _, err = cli("freeze", saved(trainable), "-o", "out.pb")
    assert code == 2 and "the likely ones are Sum and y" in err


def test_variables_are_listed(cli):
    variables = json.loads(cli("inspect", saved(trainable), "--variables", "--json")[1])["variables"]
    assert (variables["total"], variables["trainable"], variables["list"][0]["name"]) == (50, 16, "w")
    Path("ckpt/model.meta").unlink()
    assert "w/Adam_1" in cli("inspect", "ckpt")[1] and "has weights but no graph" in cli("run", "ckpt")[2]


@pytest.mark.parametrize(("keep", "message"), [(0, "weights are missing"), (9, "cannot read w from")])
def test_missing_or_damaged_weights(keep, message, cli):
    data = Path(f"{saved(dense)}.data-00000-of-00001")
    data.write_bytes(data.read_bytes()[:keep]) if keep else data.unlink()
    code, _, err = cli("freeze", "ckpt", "--outputs", "y", "-o", "out.pb")
    assert code == 2 and message in err and not Path("out.pb").exists()


def test_a_model_that_keeps_state_is_not_frozen(cli):
    saved(lambda x: x + weight("total", 4).assign_add(x[0]))
    code, _, err = cli("freeze", "ckpt", "--outputs", "y", "-o", "out.pb")
    assert code == 1 and "changes the variable total" in err


@pytest.mark.parametrize(
    "layers",
    [
        lambda L: [L.Embedding(9, 4), L.Bidirectional(L.LSTM(3, return_sequences=True, dropout=0.2)), L.GRU(2)],
        lambda L: [L.Embedding(9, 4), L.Dropout(0.5), L.Conv1D(3, 2), L.BatchNormalization()],
        lambda L: [L.IntegerLookup(vocabulary=[3, 1, 2]), L.Embedding(4, 2)],
    ],
    ids=["recurrent", "dropout", "table"],
)
def test_freeze_keras(layers):
    model = keras.Sequential([keras.Input([4], dtype="int64", name="ids"), *layers(keras.layers)])
    model.export("model", verbose=False)
    graph, ids = patchlang.freeze("model").graph, np.array([[1, 2, 7, 3], [3, 3, 0, 1]])
    first = "init_all_tables" if "HashTableV2" in op_counts(graph) else None
    assert not [op for op in op_counts(graph) if "Var" in op or "PartitionedCall" in op]
    assert_close(run(graph, "output_0", first=first, ids=ids), loaded_outputs("model", ids=ids)["output_0"])


def test_a_saved_table_is_frozen_with_its_contents():
    module = tf.Module()
    module.table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, -1.0)
    module.table.insert(tf.constant([5, 6], tf.int64), [0.5, 0.25])
    module.f = tf.function(lambda key: {"key": module.table.lookup(key)}, [tf.TensorSpec([None], tf.int64)])
    tf.saved_model.save(module, "model", module.f)
    graph, report = patchlang.freeze("model")
    assert "output key is named key_1" in str(report)
    assert run(graph, "key_1", first="init_all_tables", key=[6, 1]).tolist() == [0.25, -1]


def test_a_keras_file_is_frozen_as_it_predicts():
    layers = [keras.layers.RandomFlip(), keras.layers.Dropout(0.5), keras.layers.Conv2D(2, 3)]
    model, images = keras.Sequential([keras.Input([6, 6, 3], name="image"), *layers]), noise(4, 6, 6, 3)
    model.save("model.keras")
    graph = patchlang.freeze("model.keras", outputs="output_0").graph
    assert_close(run(graph, "output_0", image=images), model.predict(images, verbose=0))
    Path("cut.keras").write_bytes(Path("model.keras").read_bytes()[:3000])
    with pytest.raises(patchlang.InputError, match="cut short"):
        patchlang.freeze("cut.keras")


def test_outputs_may_be_keys_of_the_signature():
    module = tf.Module()
    module.f = tf.function(lambda x: {"wave": tf.sin(x), "size": tf.abs(x)}, [tf.TensorSpec([4])])
    tf.saved_model.save(module, "model", module.f)
    graph = patchlang.freeze("model", outputs="wave", tags="serve").graph
    assert "Abs" not in op_counts(graph)
    assert_close(run(graph, "wave", x=noise(4)), np.sin(noise(4)))
    with pytest.raises(patchlang.MisfitError, match="a key of the signature, whose tensor is"):
        patchlang.apply("model", text="outputs wave")


def test_a_folders_other_checkpoints_stay_listed(cli):
    saved(dense, "ckpt/first")
    saved(dense, "others/second")
    assert cli("apply", "ckpt/first", "-e", "set op = Relu on act", "-o", "others/")[0] == 0
    state = tf.train.get_checkpoint_state("others")
    assert Path(state.model_checkpoint_path).name == "first"
    assert [Path(path).name for path in state.all_model_checkpoint_paths] == ["second"]


def test_a_vocabulary_that_is_no_asset_is_named_as_the_cause(cli):
    def define(_):
        words = tf.lookup.TextFileInitializer("words.txt", tf.string, -2, tf.int64, -1)
        return tf.gather(weight("w", 2), tf.lookup.StaticHashTable(words, 0).lookup(placeholder("s", [1], tf.string)))

    code, _, error = cli("freeze", saved(define), "--outputs", "y", "-o", "frozen.pb")
    assert code == 3 and "a file that is no asset" in error
