"""`apply` from SavedModel to SavedModel, judged by TensorFlow's loaders."""

import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import (
    assert_close,
    exported,
    loaded_outputs,
    loads_in_the_c_api,
    noise,
    op_counts,
    placeholder,
    read,
    refusal,
    run,
    served_outputs,
    v1,
)

import patchlang

IMAGES, X = noise(2, 6, 6, 3), noise(2, 4)
STEEPER = "set alpha = 0.7 on LeakyRelu()"


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keras") / "model"
    return folder, exported(folder)


def steeper(model):
    x = IMAGES
    for layer in model.layers:
        x = keras.ops.leaky_relu(x, 0.7) if isinstance(layer, keras.layers.LeakyReLU) else layer(x)
    return x.numpy()


def everywhere(folder, output, expected, **inputs):
    assert loads_in_the_c_api(folder)
    for load in (loaded_outputs, served_outputs):
        assert_close(load(folder, **inputs)[output], expected)


def test_one_patch_fits_each_retrained_model(cli):
    Path("fix.gpatch").write_text(STEEPER)
    results = []
    for seed in (1, 2):
        results.append(steeper(exported("model", seed)))
        assert cli("apply", "model", "fix.gpatch")[0] == 0
        everywhere("model.patched", "output_0", results[-1], image=IMAGES)
        loaded = tf.saved_model.load("model.patched")
        assert_close(loaded.serve(IMAGES), results[-1])
        assert cli("apply", "model", "fix.gpatch", "-o", "model.pb")[0] == 0
        assert_close(run(read("model.pb"), "output_0", image=IMAGES), results[-1])
    assert not np.allclose(*results, atol=1e-2)


@pytest.mark.parametrize("patch", ["std/deploy", "std/strip-debug"])
def test_passes_spare_the_saver(classifier, patch):
    report = patchlang.apply(classifier[0], patch, output="out").report
    assert {verdict.status for verdict in report.outputs} == {"unchanged"}
    everywhere("out", "output_0", classifier[1](IMAGES), image=IMAGES)


def test_an_edit_of_the_main_graph_leaves_no_unpatched_endpoint(classifier):
    patch = """inputs serving_default_image: [2, 6, 6, 3]; use "std/preprocess"(scale=2)
    add node logs = Log(_) after StatefulPartitionedCall_1"""
    assert "loads only signatures" in str(patchlang.apply(classifier[0], text=patch, output="out").report)
    for signature in ("serve", "serving_default"):
        everywhere("out", "output_0", np.log(classifier[1](2 * IMAGES)), signature=signature, image=IMAGES)
    loaded = tf.saved_model.load("out")
    assert not hasattr(loaded, "serve") and sorted(loaded.signatures) == ["serve", "serving_default"]
    assert loaded.signatures["serve"].inputs[0].shape == [2, 6, 6, 3]


@pytest.mark.parametrize("patch", ["prune", "inline functions; prune", "replace Relu() with ConcatV2([_, _], 1)"])
def test_assets_and_unused_variables_survive(patch):
    module, words = Twofold(), np.array([b"dog", b"cat"], object)
    module.unused = tf.Variable([1.0, 2.0])
    tf.saved_model.save(module, "model", module.__call__)
    patchlang.apply("model", text=patch, output="out")
    expected = np.tile(noise(4, 3)[[1, 0]].clip(0), 2 if "Concat" in patch else 1)
    everywhere("out", "y", expected, word=words)
    assert not callable(loaded := tf.saved_model.load("out")) or np.allclose(loaded(words)["y"], expected)


def test_sparse_and_ragged_inputs_need_no_feed():
    module = tf.Module()
    module.w = tf.Variable(noise(5, 3))
    specs = [tf.SparseTensorSpec([None, 5]), tf.RaggedTensorSpec([None, None])]
    module.f = tf.function(
        lambda s, r: tf.tanh(tf.sparse.sparse_dense_matmul(s, module.w) + r.to_tensor()[:, :1]), specs
    )
    tf.saved_model.save(module, "model", module.f)
    assert "has changed" in refusal("model", "set op = Sin on Tanh(); expect unchanged", 3)


@pytest.mark.parametrize(
    ("spec", "pool", "patch"),
    [
        (tf.SparseTensorSpec, tf.nn.embedding_lookup_sparse, "set op = SparseSegmentSum on SparseSegmentMean()"),
        (tf.RaggedTensorSpec, lambda w, ids, _: tf.reduce_mean(tf.gather(w, ids), 1), "set op = Mul on RealDiv()"),
    ],
)
def test_a_row_with_two_entries_is_tried(spec, pool, patch):
    module = tf.Module()
    module.w = tf.Variable(noise(9, 3))
    module.f = tf.function(lambda ids: pool(module.w, ids, None), [spec([None, None], tf.int64)])
    tf.saved_model.save(module, "model", module.f)
    patchlang.apply("model", text="inline functions; expect unchanged")
    assert "has changed" in refusal("model", f"{patch}; expect unchanged", 3)


def test_a_saturated_output_does_not_hide_an_edit_in_a_function():
    module = tf.Module()
    module.w = tf.Variable(noise(4, 2))
    module.f = tf.function(
        lambda x: tf.nn.softmax(tf.sign(x @ module.w) * np.float32([100, 300]) + x @ module.w),
        [tf.TensorSpec([None, 4])],
    )
    tf.saved_model.save(module, "model", module.f)
    assert "has changed" in refusal("model", "replace $n @ AddV2() with Mul(_, 2); expect unchanged", 3)


class Twofold(tf.Module):
    def __init__(self):
        self.w = tf.Variable(noise(4, 3))
        Path("words.txt").write_text("cat\ndog\nbird\n")
        words = tf.lookup.TextFileInitializer("words.txt", tf.string, -2, tf.int64, -1)
        self.table = tf.lookup.StaticHashTable(words, 3)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def __call__(self, word):
        return {"y": tf.nn.relu(tf.gather(self.w, self.table.lookup(word)))}

    @tf.function(input_signature=[])
    def other(self):
        return tf.nn.relu(self.w)


def test_a_function_that_no_signature_calls_is_left_out():
    module, words = Twofold(), np.array([b"dog", b"fish", b"cat"], object)
    tf.saved_model.save(module, "model", module.__call__)
    report = patchlang.apply("model", text="set op = Tanh on Relu()", output="out").report
    assert "left out model.other" in str(report) and report.outputs[0].status == "changed"
    patchlang.freeze("model", "frozen.pb")
    shutil.rmtree("model")
    Path("words.txt").unlink()
    expected, loaded = np.tanh(noise(4, 3)[[1, 3, 0]]), tf.saved_model.load("out")
    everywhere("out", "y", expected, word=words)
    assert_close(loaded(words)["y"], expected)
    assert not hasattr(loaded, "other") and np.array_equal(loaded.w, noise(4, 3))
    assert_close(run(read("frozen.pb"), "y", first="init_all_tables", word=words), noise(4, 3)[[1, 3, 0]].clip(0))


@pytest.mark.parametrize("patch", ["fold constants", "set op = Sin on Tanh()"])
@pytest.mark.parametrize("size", [3, None])
@pytest.mark.parametrize("is_wrapper", [False, True])
def test_a_function_that_is_edited_for_one_size_is_not_left_for_others(patch, size, is_wrapper):
    model = tf.Module()

    def taking(size, function):
        return tf.function(function, input_signature=[tf.TensorSpec([size], name="x")], autograph=False)

    model.mean = taking(None, lambda x: tf.tanh(x) / tf.cast(tf.shape(x)[0], tf.float32) * tf.square(2.0))
    model.serve = taking(size, lambda x: model.mean(x) if is_wrapper else model.mean(x) - model.mean(x * x))
    model.other = taking(6, lambda x: model.mean(x))
    tf.saved_model.save(model, "model", model.serve)
    report = patchlang.apply("model", text=patch, output="out").report
    loaded, x = tf.saved_model.load("out"), noise(6)
    assert_close(loaded.serve(x[:3]), loaded.signatures["serving_default"](x=x[:3])["output_0"])
    if size:
        assert not hasattr(loaded, "mean") and not hasattr(loaded, "other") and "model.mean" in str(report)
    else:
        assert_close(loaded.other(x), (np.sin(x) if "Sin" in patch else np.tanh(x)) * 4 / 6)


def test_python_is_not_told_a_shape_that_may_have_changed():
    model = tf.Module()
    rounds = tf.function(lambda x: tf.while_loop(lambda i, _: i < 2, lambda i, h: (i + 1, tf.tanh(h)), [0, x])[1])
    model.serve = tf.function(lambda x: rounds(tf.nn.relu(x)), input_signature=[tf.TensorSpec([2, 4], name="x")])
    tf.saved_model.save(model, "model", model.serve)
    patchlang.apply("model", text="replace Relu() with Tile(_, [1, 2])", output="out")
    serve = tf.saved_model.load("out").signatures["serving_default"]
    assert list(tf.function(lambda x: tf.shape(serve(x=x)["output_0"]))(X)) == [2, 8]


def test_an_asset_that_leads_out_of_the_model_is_not_read(cli):
    module = Twofold()
    tf.saved_model.save(module, "model", module.__call__)
    Path("model/assets/words.txt").unlink()
    Path("model/assets/words.txt").symlink_to(Path("words.txt").absolute())
    for command in (["freeze", "-o", "out.pb"], ["apply", "-e", "prune", "--no-verify", "-o", "out"]):
        code, _, err = cli(command[0], "model", *command[1:])
        assert code == 2 and "leads out of the model's folder" in err and not Path(command[-1]).exists()


W = noise(4, 3)


def old_style(folder, as_text=False):
    with v1.Session(graph=tf.Graph()) as session:
        x, w = placeholder(), v1.get_variable("w", initializer=tf.zeros([4, 3]), use_resource=False)
        y = tf.nn.relu(tf.matmul(tf.sin(x, name="features"), w, name="logits"), name="y")
        session.run(w.assign(W))
        builder = v1.saved_model.Builder(folder)
        signatures = {"serving_default": v1.saved_model.predict_signature_def({"data": x}, {"out": y})}
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.add_meta_graph(["serve", "gpu"], signatures)
        builder.save(as_text)


@pytest.mark.parametrize(
    ("patch", "inputs", "output", "expected"),
    [
        ("rename all * to net/*", {"data": X}, "out", (np.sin(X) @ W).clip(0)),
        ("add node less = Neg(_) after y", {"data": X}, "out", -(np.sin(X) @ W).clip(0)),
        ("outputs logits", {"data": X}, "logits", np.sin(X) @ W),
        ("inputs features", {"features": X}, "out", (X @ W).clip(0)),
        ("outputs features", {"data": X}, "features", np.sin(X)),
        (
            "replace w/read with [[1.0, 2, 3]] * 4; prune",
            {"data": X},
            "out",
            (np.sin(X) @ np.tile([1, 2, 3], (4, 1))).clip(0),
        ),
        ('use "std/preprocess"(input="x", scale=2); use "std/deploy"', {"data": X}, "out", (np.sin(2 * X) @ W).clip(0)),
    ],
)
@pytest.mark.parametrize("as_text", [False, True], ids=["binary", "text"])
def test_signatures_follow_the_edit(patch, inputs, output, expected, as_text):
    old_style("model", as_text)
    report = patchlang.apply("model", text=patch, output="out").report
    assert "left out the graph with the tags gpu,serve" in str(report)
    assert Path("out/saved_model.pbtxt").exists() == as_text and loads_in_the_c_api("out")
    assert_close(served_outputs("out", **inputs)[output], expected)
    assert list(tf.saved_model.load("out").signatures["serving_default"].structured_outputs) == [output]


def test_the_check_runs_on_the_trained_values():
    old_style("model")  # with the initial zeros, any activation would agree
    assert "has changed" in refusal("model", "set op = Tanh on y; expect unchanged", 3)


def test_what_is_written_and_what_is_not(cli):
    old_style("model")
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("keep")
    assert "notes.txt in it would be lost" in cli("apply", "model", "-e", "prune", "-o", "mine")[2]
    assert "has no value" in cli("apply", "model", "-e", "add node v = VariableV2(shape=[1], dtype=float32)")[2]
    assert cli("apply", "model", "-e", "set op = Tanh on y; expect unchanged")[0] == 3
    for part in ("saved_model.pb", "variables/variables.index"):
        assert "would be lost" in cli("freeze", "model", "-o", f"model/{part}")[2]
        assert "would be lost" in cli("convert", "model", f"model/{part}")[2]
    assert sorted(path.name for path in Path().iterdir()) == ["mine", "model"]
    assert cli("apply", "model/saved_model.pb", "-e", "set op = Tanh on y", "--in-place", "--tags", "gpu,serve")[0] == 0
    assert_close(
        tf.saved_model.load("model").signatures["serving_default"](tf.constant(X))["out"], np.tanh(np.sin(X) @ W)
    )


@pytest.mark.parametrize(
    ("options", "message"), [(["--tags", "tpu"], "--tags gpu,serve"), (["--signature", "serving"], "serving_default")]
)
def test_a_wrong_choice_lists_the_right_ones(options, message, cli):
    old_style("model")
    code, _, err = cli("run", "model", *options)
    assert code == 2 and message in err


def test_every_command_takes_a_saved_model(classifier, cli):
    folder, model = classifier
    facts = json.loads(cli("inspect", folder, "--variables", "--json")[1])
    assert facts["signatures"]["serving_default"]["inputs"][0]["key"] == "image"
    trainable = sum(np.size(weight) for weight in model.trainable_weights)
    assert facts["variables"]["trainable"] in (trainable, 2 * trainable)  # Keras 3.12 saves each twice
    assert "1 match" in cli("find", folder, "LeakyRelu()")[1]
    np.save("x.npy", IMAGES)
    assert cli("run", folder, "--feed", "image=x.npy", "-o", "y.npz")[0] == 0
    assert_close(np.load("y.npz")["output_0"], model(IMAGES))
    assert cli("check", folder, "--target", "uff", "--input", "image: [2, 6, 6, 3]", "--fix", "fix.gpatch")[0] == 1
    assert cli("apply", folder, "fix.gpatch", "-o", "fixed.pb")[0] == 0
    assert "AddV2" not in op_counts(read("fixed.pb"))
    assert_close(run(read("fixed.pb"), "output_0", image=IMAGES), model(IMAGES))


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_keras_files(classifier, name, cli):
    classifier[1].save(name)
    assert cli("apply", name, "-e", STEEPER)[0] == 0
    assert_close(served_outputs("model.patched", image=IMAGES)["output_0"], steeper(classifier[1]))


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_code_in_a_keras_file_is_not_run(name, cli):
    mark = str(Path("mark").absolute())
    keras.Sequential(
        [keras.Input([2]), keras.layers.Lambda(lambda x, at=mark: (__import__("pathlib").Path(at).touch(), x)[1])]
    ).save(name)
    Path(mark).unlink()
    code, _, err = cli("inspect", name)
    assert code == 2 and "Keras cannot load" in err and "Lambda" in err and not Path(mark).exists()


@pytest.mark.parametrize(
    "patch", ['use "std/lower/swish"', "inline functions", "inline functions; prune", "prune", "rename all *beta to *b"]
)
def test_python_loads_a_patched_model_with_a_custom_gradient(patch):
    model = keras.Sequential([keras.Input((4,), name="x"), keras.layers.Dense(3, "swish")])
    model.export("model", verbose=False)
    patchlang.apply("model", text=patch, output="out")
    everywhere("out", "output_0", model(X), x=X)
    assert_close(slope("out"), slope("model"))
    loaded = tf.saved_model.load("out")
    assert sum(variable.trainable for variable in loaded.variables) == 2
    has_objects = "inline" not in patch  # TensorFlow cannot save the gradients of what it loads as a TF1 model
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=has_objects)
    tf.saved_model.save(loaded, "again", dict(loaded.signatures), options)
    assert_close(loaded_outputs("again", x=X)["output_0"], model(X))


def slope(folder):
    loaded, x = tf.saved_model.load(folder), tf.constant(X)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = loaded.signatures["serving_default"](x=x)["output_0"]
    return tape.gradient(y, x)


def test_tflite_takes_a_function_whose_last_effect_is_bypassed():
    module = tf.Module()
    module.w = tf.Variable(noise(4))
    module.f = tf.function(lambda x: tf.debugging.check_numerics(x, "x") * module.w, [tf.TensorSpec([2, 4])])
    tf.saved_model.save(module, "model", module.f)
    graph = patchlang.apply("model", text="bypass CheckNumerics()", output="out").graph
    for function in graph.library.function:  # or the converter would take this process down
        assert set(function.control_ret.values()) <= {node.name for node in function.node_def}
    assert tf.lite.TFLiteConverter.from_saved_model("out").convert()


@pytest.mark.parametrize(
    "patch", ["prune", "inputs x: [1, 6, 4]", "set value = value(_) * 2 on Const() where shape(_) == [4, 4]"]
)
def test_a_loop_keeps_its_shapes_where_no_edit_changes_them(patch):
    keras.Sequential([keras.Input((6, 4), name="x"), keras.layers.Dense(4), keras.layers.LSTM(5)]).export("model")
    graph = patchlang.apply("model", text=patch, frozen=True).graph
    (loop,) = (node for node in graph.node if node.op.endswith("While"))
    assert not any(shape.unknown_rank for shape in loop.attr["output_shapes"].list.shape)
    assert run(graph, "output_0", x=noise(1, 6, 4)).shape == (1, 5)


@pytest.mark.parametrize("patch", ["rename all Const* to renamed*", "merge duplicates", 'use "std/tf1"'])
def test_python_loads_a_patched_model_that_captures_constants(patch):
    module, first, second = tf.Module(), tf.constant(noise(4, 40)), tf.constant(noise(4, 40))
    module.w = tf.Variable(noise(40))
    module.f = tf.function(lambda x: {"y": tf.sin(x @ first) + x @ second * module.w}, [tf.TensorSpec([None, 4])])
    tf.saved_model.save(module, "model", module.f)
    patchlang.apply("model", text=patch, output="out")
    everywhere("out", "y", module.f(X)["y"], x=X)


@pytest.mark.parametrize("names", [("a", "b"), ("difference", "quotient")])
def test_keys_and_not_names_say_what_is_compared(names):
    with v1.Session(graph=tf.Graph()) as session:
        a, b = placeholder("a"), placeholder("b")
        outputs = {"d": tf.subtract(a, b, name="difference"), "q": tf.divide(a, b, name="quotient")}
        v1.saved_model.simple_save(session, "model", {"a": a, "b": b}, outputs)
    swap = "rename {0} to spare; rename {1} to {0}; rename spare to {1}; expect unchanged".format(*names)
    patchlang.apply("model", text=swap, output="patched")
    assert_close(served_outputs("patched", a=X, b=X * 3)["d"], -2 * X)
