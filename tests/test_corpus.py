"""Real models. PATCHLANG_CORPUS names a folder of them, with a MANIFEST.tsv."""

import csv
import os
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from mutations import canonical, mutated
from support import (
    assert_close,
    diffed,
    loaded_outputs,
    loads_in_the_c_api,
    noise,
    op_counts,
    patched,
    read,
    refusal,
    restored,
    run,
    served_outputs,
    v1,
    verdicts,
)
from tensorflow.python.util._pywrap_transform_graph import TransformGraphWithStringInputs

import patchlang

CORPUS = Path(os.environ.get("PATCHLANG_CORPUS", "")).absolute()
if not (CORPUS / "MANIFEST.tsv").exists():
    pytest.skip("PATCHLANG_CORPUS is not set", allow_module_level=True)

ROWS = list(csv.DictReader((CORPUS / "MANIFEST.tsv").read_text().splitlines(), delimiter="\t"))
GRAPHS = [row["path"] for row in ROWS if row["kind"].startswith("graphdef")]
RECIPE = """
    strip_unused_nodes remove_nodes(op=Identity, op=CheckNumerics) fold_constants(ignore_errors=true)
    fold_batch_norms fold_old_batch_norms
"""
NOT_FROZEN = ("MNIST.pb", "regression_unfrozen.pb", "lenet_batch_2.pbtxt")
FROZEN = [
    r["path"]
    for r in ROWS
    if r["path"] in GRAPHS and not r["runs"].startswith("no") and not r["path"].endswith(NOT_FROZEN)
]

BUNDLES = [row for row in ROWS if row["kind"] in ("savedmodel", "checkpoint")]
SUBTRACT = "replace any Add|AddV2($a, $b) where dtype($a) == float32 with Sub($a, Neg($b)); expect unchanged"
EXAMPLE = tf.train.Example(features={"feature": {"x": tf.train.Feature(float_list={"value": [3]})}})
# An output of each checkpoint that runs, and inputs for it.
CHECKPOINTS = {
    "fsrcnn_ckpt": ("NCHW_output", {"IteratorGetNext": noise(1, 8, 8, 1)}),
    "model": ("Add", {"X": noise(3)}),
    "export": ("y", {"tf_example": [EXAMPLE.SerializeToString()]}),
    "amzn_model.ckpt": ("preds", {"Placeholder": noise(1, 20, 1)}),
    "CharClassifier-en": ("add_1", {"x": noise(1, 4096)}),
}


def load(path):
    return text_format.Parse(path.read_text(), v1.GraphDef()) if path.suffix == ".pbtxt" else read(path)


def test_one_statement_makes_the_hand_edited_graph():
    folder = CORPUS / "tfgraphcliper"
    graph = patched(folder / "test.pb", "add node concat = ConcatV2([Relu6, Placeholder], axis=-1) after Relu6")
    image = noise(1, 256, 256, 3)
    assert_close(
        run(graph, "concat", Placeholder=image), run(read(folder / "test_cliped.pb"), "concat", Placeholder=image), 0
    )


@pytest.mark.parametrize("name", GRAPHS)
def test_inspects_and_converts_without_loss(name, cli):
    assert cli("inspect", CORPUS / name, "--nodes")[0] == 0
    assert cli("convert", CORPUS / name, "text.pbtxt")[0] == cli("convert", "text.pbtxt", "binary.pb")[0] == 0
    assert load(Path("text.pbtxt")) == load(Path("binary.pb")) == load(CORPUS / name)


@pytest.mark.parametrize("name", [row["path"] for row in ROWS if row["kind"] == "not-a-graph"])
def test_other_files_are_named_for_what_they_are(name, cli):
    code, _, err = cli("inspect", CORPUS / name)
    assert code == 2 and "seems to be" in err


@pytest.mark.parametrize("name", FROZEN)
def test_deploy_keeps_the_outputs_and_leaves_no_more_than_the_transform_tool(name):
    original = load(CORPUS / name)
    graph, report = patchlang.apply(original, "std/deploy")
    assert {verdict.status for verdict in report.outputs} == {"unchanged"}
    assert patchlang.apply(graph, "std/deploy", verify=False).graph == graph
    inputs = ",".join(node.name for node in original.node if node.op == "Placeholder")
    outputs = ",".join({verdict.name.split(":")[0] for verdict in report.outputs})
    theirs = TransformGraphWithStringInputs(original.SerializeToString(), *map(str.encode, (inputs, outputs, RECIPE)))
    assert len(graph.node) <= len(v1.GraphDef.FromString(theirs).node)


@pytest.mark.parametrize(
    ("name", "source", "shape"),
    [("dl4j/porv_rnn.pb", "input_1", (2, 40)),
     ("packt-mobile/amzn_keras_frozen.pb", "bidirectional_1_input", (2, 20, 1)),
     ("dl4j/lstmblockcell.pb", None, ()), ("arm-kws/CRNN_S.pb", "Mfcc", (1, 49, 10))],
)  # fmt: skip
def test_recurrent_networks_unroll(name, source, shape):
    graph, report = patchlang.apply(CORPUS / name, text='use "std/strip-training"; unroll loops; expect unchanged')
    assert not [op for op in op_counts(graph) if op in ("Switch", "Merge", "Enter") or op.startswith("TensorArray")]
    feeds, output = {source: abs(noise(*shape)) * 3} if source else {}, report.outputs[0].name
    assert_close(run(graph, output, feeds), run(load(CORPUS / name), output, feeds))


@pytest.mark.parametrize("name", FROZEN)
def test_unchanged_passes_without_a_feed_and_fails_on_a_change(name):
    assert {verdict.status for verdict in verdicts(CORPUS / name, "sort nodes; expect unchanged").values()} == {
        "unchanged"
    }
    selector = "ConcatV2()" if "demo" in name or "lstmblock" in name else "Conv2D|MatMul|Dequantize()"
    patch = f"""
        let $all = find all {selector} where dtype(_) == float32
        let $first = $all[0]
        add node fault = Mul(_, 1.5) after $first
        expect unchanged
    """
    assert "has changed" in refusal(CORPUS / name, patch, 3)


def sample(info, key):
    dtype, shape = tf.as_dtype(info.dtype), [abs(dim.size) for dim in info.tensor_shape.dim]
    if dtype == tf.string:
        return np.full(shape, b" Male" if key == "gender" else b"def f(x): return x", object)
    return (abs(noise(*shape, seed=len(key))) * 3).astype(dtype.as_numpy_dtype)


@pytest.mark.parametrize("row", BUNDLES, ids=lambda row: row["path"])
def test_saved_models_and_checkpoints(row, cli):
    path = CORPUS / row["path"]
    assert cli("inspect", path, "--variables")[0] == 0
    deploys = row["kind"] == "savedmodel" and "redundant" not in row["path"]  # whose unused input would be pruned
    code, _, err = cli("apply", path, *["std/deploy"] * deploys, "-e", SUBTRACT, "-o", "out")
    if row["runs"].startswith("no"):
        assert code and ("weights are missing" in err or "which TensorFlow does not know" in err)
    elif "counter" in row["path"]:
        assert served_outputs("out", "incr_counter") == served_outputs(path, "incr_counter")
        assert "changes the variable counter" in cli("freeze", path, "--signature", "incr_counter", "-o", "out.pb")[2]
        assert "signatures incr_counter," in cli("freeze", path, "--signature", "get_counter", "-o", "out.pb")[1]
    elif row["kind"] == "savedmodel":
        same_saved_model(path)
    else:
        same_checkpoint(path.with_suffix(""))


def same_saved_model(path):
    with v1.Session(graph=tf.Graph()) as session:
        ends = v1.saved_model.loader.load(session, ["serve"], str(path), clear_devices=True).signature_def[
            "serving_default"
        ]
    keys = {ends.inputs[key].name: key for key in sorted(ends.inputs, reverse=True)}.values()  # one for each tensor
    inputs = {key: sample(ends.inputs[key], key) for key in keys}
    inputs = {"inputs": np.array([b""], object)} if "taxi" in str(path) else inputs  # an Example with no features
    expected, graph = served_outputs(path, **inputs), patchlang.freeze(path).graph
    first = "init_all_tables" if any(node.name == "init_all_tables" for node in graph.node) else None
    frozen = {key: run(graph, key, inputs, first=first) for key in expected}
    assert loads_in_the_c_api("out")
    # Python's loader cannot take the one's old optimiser, patched or not, nor the other's doubled input.
    loaders = [served_outputs] if path.name in ("nmp", "model_types_test") else [served_outputs, loaded_outputs]
    for found in (*(load("out", **inputs) for load in loaders), frozen):
        for key, value in expected.items():
            assert np.allclose(found[key], value, atol=1e-5) if value.dtype.kind == "f" else (found[key] == value).all()


def same_checkpoint(prefix):
    output, inputs = CHECKPOINTS[prefix.name]
    graph = patchlang.freeze(prefix, outputs=[output]).graph
    if prefix.name == "export":  # its version stops TensorFlow's Python reader; the model is x / 2 + 2
        assert run(graph, output, inputs).item() == 3.5
        return
    expected = restored(prefix, output, **inputs)
    assert_close(run(graph, output, inputs), expected)
    assert_close(restored("out", output, **inputs), expected)


@pytest.mark.parametrize("path", GRAPHS)
def test_diff_of_random_edits(path, cli):
    old = load(CORPUS / path)
    for seed in range(int(os.environ.get("PATCHLANG_ROUNDS", 1))):
        new = mutated(old, f"{path}{seed}", 4)
        assert canonical(diffed(cli, old, new)[1]) == canonical(new)


def test_diff_of_a_hand_edit(cli):
    old, new = (read(CORPUS / "tfgraphcliper" / name) for name in ("test.pb", "test_cliped.pb"))
    statements, result = diffed(cli, old, new)
    assert len(statements) == 1 and canonical(result) == canonical(new)
