import codecs
import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from support import ROOT, assert_close, nodes, noise, read, run, save

import patchlang

FIX = ROOT / "docs/example/fix.gpatch"
IMAGE = noise(1, 32, 32, 3)


@pytest.fixture(autouse=True)
def _model(net, _own_folder):
    save(net)


def test_apply_writes_beside_the_model(cli, net):
    code, out, err = cli("apply", "model.pb", FIX)
    assert (code, err) == (0, "") and "wrote model.patched.pb" in out
    assert_close(run(read("model.patched.pb"), "probs", image=IMAGE), run(net, "probs", image=IMAGE, keep_prob=1.0))


def test_where_apply_writes(cli):
    assert cli("apply", "model.pb", FIX, "--check")[0] == 0 and os.listdir() == ["model.pb"]
    assert cli("apply", "model.pb", "-o", "new/out.pbtxt", FIX)[0] == 0
    assert Path("new/out.pbtxt").read_text().startswith("node {")
    assert cli("apply", "model.pb", FIX, "--in-place")[0] == 0
    assert "keep_prob" not in nodes(read("model.pb"))


@pytest.mark.parametrize(
    "command",
    [
        "apply model.pb fix.gpatch -o fix.gpatch",
        "apply model.pb fix.gpatch -o used.gpatch",
        "apply model.pb fix.gpatch -o other.pb",
        "apply model.pb fix.gpatch -o link",
        "run model.pb --feed image=data -o data/image.npy",
        "view model.pb fix.gpatch -o data/image.npy",
        "diff model.pb other.pb -o other.pb",
        "check model.pb --target tflite --fix model.pb",
    ],
)
def test_nothing_that_is_read_is_written_over(cli, net, command):
    save(net, "other.pb")
    Path("data").mkdir()
    np.save("data/image.npy", IMAGE)
    Path("link").symlink_to("data/image.npy")
    Path("fix.gpatch").write_text('use "used.gpatch"; feed image = load("data")')
    Path("used.gpatch").write_text('import graph "other.pb" as other; outputs probs')
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    code, _, err = cli(*command.split())
    assert code == 2 and "would be lost" in err
    assert before == {path: path.read_bytes() for path in Path().rglob("*.*")}


@pytest.mark.parametrize(
    ("patch", "exit_code"), [("bypass nothing", 1), ("bypass", 2), ("bypass conv3/Relu6; expect unchanged", 3)]
)
def test_a_failure_writes_nothing_and_has_its_exit_code(cli, patch, exit_code):
    Path("out.pb").write_text("older")
    code, out, err = cli("apply", "model.pb", "-e", patch, "-o", "out.pb", "--json")
    assert code == json.loads(out)["error"]["exit_code"] == exit_code and err.startswith("error: ")
    assert sorted(os.listdir()) == ["model.pb", "out.pb"] and Path("out.pb").read_text() == "older"


def test_apply_as_json(cli):
    report = json.loads(cli("apply", "model.pb", FIX, "--json")[1])
    assert [(step["line"], step["matches"]) for step in report["statements"]] == [(2, None), (3, 2), (6, 1), (8, None)]
    assert [(output["name"], output["status"]) for output in report["outputs"]] == [("probs", "unchanged")]


def test_a_patch_as_an_editor_saves_it(cli):
    Path("fix.txt").write_bytes(codecs.BOM_UTF8 + FIX.read_bytes().replace(b"\n", b"\r\n").replace(b" ", b"\t"))
    assert cli("apply", "model.pb", "fix.txt", "-o", "a.pb")[0] == cli("apply", "model.pb", FIX, "-o", "b.pb")[0] == 0
    assert Path("a.pb").read_bytes() == Path("b.pb").read_bytes()


@pytest.mark.parametrize(
    ("given", "expected"),
    [("320", "320"), ("-0.5", "-0.5"), ("False", "false"), ("a/b-1", '"a/b-1"'), ("[1, x]", '[1, "x"]'),
     ("float16", "float16"), ("./a b.npy", '"./a b.npy"'), ("split:1", '"split:1"'), ("all", '"all"')],
)  # fmt: skip
def test_parameters(cli, given, expected):
    patch = f"param $p = 0; expect that $p == {expected}"
    assert cli("apply", "model.pb", "-e", patch, "-D", f"p={given}", "--check", "--no-verify")[0] == 0


def test_feed_replaces_generated_inputs(cli):
    np.save("image.npy", IMAGE[0])
    assert "1 sample of image: float32[1, 32, 32, 3]" in cli("apply", "model.pb", FIX, "--feed", "image=image.npy")[1]


def test_run(cli, net):
    np.save("image.npy", IMAGE)
    code, out, _ = cli(
        "run", "model.pb", "--feed=image=image.npy", "--fetch=pool", "--fetch=probs", "-o=out.npz", "--repeat=3"
    )
    assert code == 0 and "3 runs" in out
    for name in ("pool", "probs"):
        assert_close(np.load("out.npz")[name], run(net, name, image=IMAGE, keep_prob=1.0))


def test_inspect(cli):
    facts = json.loads(cli("inspect", "model.pb", "--json", "--nodes")[1])
    assert facts["inputs"][0] == {"name": "image", "dtype": "float32", "shape": [-1, 32, 32, 3], "has_default": False}
    assert facts["outputs"] == [{"name": "probs", "op": "Softmax"}]
    assert (facts["ops"]["Conv2D"], facts["parameters"]) == (3, 216 + 2 * 576 + 3 * 8 + 90)
    assert facts["node_list"][-1]["outputs"] == [{"dtype": "float32", "shape": [-1, 10]}]


def test_names_from_a_model_stay_text(cli, net):
    graph = tf.compat.v1.GraphDef(node=net.node)
    graph.node[-1].name = "evil\x1b[2J\nerror: forged"
    save(graph)
    for command in (["inspect", "--nodes"], ["find", "*"], ["run"], ["apply", "-e", "remove evil"]):
        _, out, err = cli(command[0], "model.pb", *command[1:])
        assert "\x1b" not in out + err and "\nerror: forged" not in out + err


def test_long_work_shows_progress_on_a_terminal():
    ours, terminal = pty.openpty()
    slow = "add node z = MatrixInverse(RandomUniform([3000, 3000], dtype=float64))"
    subprocess.run([sys.executable, "-m", "patchlang", "apply", "model.pb", "-e", slow], stderr=terminal, check=True)
    assert b" s  running" in os.read(ours, 65536)


def test_python_gets_tensorflows_own_graph_and_leaves_the_callers_alone(net):
    before = net.SerializeToString()
    graph, report = patchlang.apply(net, FIX)
    assert isinstance(graph, tf.compat.v1.GraphDef) and report.outputs[0].status == "unchanged"
    assert net.SerializeToString() == before and os.listdir() == ["model.pb"]
