"""Models are untrusted, and TensorFlow may hang or abort."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf
from support import ROOT, build, op_counts, patched, placeholder, refusal, save, verdicts

from patchlang.runtime.client import TensorFlow

FRONTEND = Path(tf.__file__).parent / "lite/experimental/microfrontend/python/ops/_audio_microfrontend_op.so"


def meddling(x, folder):
    written = tf.io.write_file(str(folder / "written"), "text")
    sizes = tf.raw_ops.DebugIdentity(input=tf.constant([-1, 4]), debug_urls=[f"file://{folder}/dump"])
    with tf.control_dependencies([written, tf.print(x, output_stream=f"file://{folder}/printed")]):
        return tf.reshape(tf.tanh(x), sizes)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["main", "function"])
def test_a_model_touches_no_file(wrap, cli, tmp_path):
    folder = tmp_path / "outside"
    folder.mkdir()
    save(build(lambda: tf.identity(wrap(lambda x: meddling(x, folder))(placeholder()), name="y")))
    patch = "expect that rank(y) < 3; replace Tanh() with Mul(_, 1); expect unchanged"
    for command in (["apply", "-e", patch], ["run"], ["inspect", "--nodes"], ["find", "*"]):
        assert cli(command[0], "model.pb", *command[1:])[0] == 0
    assert not list(folder.iterdir())


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_no_command_makes_a_system_call_for_a_model(tmp_path):
    outside = tmp_path / "outside"

    def reaching(x):
        read = tf.strings.length(tf.io.read_file(f"{outside}/secret")) + tf.size(tf.io.matching_files(f"{outside}/*"))
        sent = tf.raw_ops.DebugIdentity(input=tf.constant([4]), debug_urls=[f"grpc://unix:{outside}/socket"])
        saved = tf.raw_ops.SaveV2(prefix=f"{outside}/saved", tensor_names=["x"], shape_and_slices=[""], tensors=[x])
        called = tf.ensure_shape(tf.numpy_function(lambda: Path(outside).mkdir(), [], tf.float32), [])
        with tf.control_dependencies([saved]):
            return tf.reshape(meddling(x, outside), [-1, sent[0]]) + tf.cast(read, tf.float32) + called

    save(build(lambda: tf.identity(reaching(placeholder()), name="y")))
    save(build(lambda: tf.identity(tf.function(reaching)(placeholder()), name="y")), "inner.pb")
    module = tf.Module()
    module.f = tf.function(reaching, [tf.TensorSpec([None, 4])])
    tf.saved_model.save(module, "saved", module.f)
    Path("patchlang.yaml").write_text("models: {model: [model.pb, inner.pb, saved], patches: std/deploy}")
    each = ["apply M std/deploy", "run M", "inspect M --nodes --variables", "find M '*'", "view M std/deploy"]
    each += ["check M --target tflite --fix f", "convert M t.pbtxt", "diff M model.pb", "freeze M -o f.pb"]
    commands = ["build", *(line.replace("M", name) for line in each for name in ("model.pb", "inner.pb", "saved"))]
    script = "import shlex, sys; from patchlang.cli import execute; [execute(shlex.split(c)) for c in sys.argv[1:]]"
    tracer = ["strace", "-f", "--seccomp-bpf", "-s", "999", "-e", "trace=%file,connect,bind,sendto", "-o", "trace"]
    done = subprocess.run([*tracer, sys.executable, "-c", script, *commands], capture_output=True, text=True)
    assert done.returncode == 0 and "did not run" in done.stdout
    trace = Path("trace").read_text()
    assert "libtensorflow_cc" in trace and not re.findall(rf".*(?:{outside}|connect\(|bind\(|sendto\().*", trace)


def test_value_reads_no_file(net):
    Path("secret").write_text("1")
    assert "is not constant" in refusal(net, 'add node z = value(ReadFile("secret"))', 1)


def test_a_func_attr_cannot_name_an_unsafe_op(net):
    patch = 'add node z = PartitionedCall(["out", "text"], Tout=[], f="WriteFile"); set control = [z] on probs'
    assert "not one of the graph's functions" in refusal(net, patch, 3)
    assert not Path("out").exists()


def test_the_safe_ops_exist_and_none_is_known_to_reach_outside():
    listed = [
        op
        for line in (ROOT / "patchlang/runtime/safe_ops.txt").read_text().splitlines()
        for op in line.split("#")[0].split()
    ]
    with TensorFlow() as runtime:
        assert len(set(listed) - set(runtime.ops)) < 10  # a few are in some versions only
    risky = (
        "ReadFile",
        "WriteFile",
        "MatchingFiles",
        "TextFile",
        "Save",
        "Restore",
        "PyFunc",
        "Debug",
        "Print",
        "Rpc",
        "Send",
        "Recv",
        "Reader",
        "Dataset",
        "Writer",
    )
    assert not [op for op in listed if any(word in op for word in risky)]


def test_an_endless_loop_is_stopped():
    graph = build(
        lambda: tf.identity(tf.while_loop(lambda x: tf.size(x) > 0, lambda x: [x + 1], [placeholder()])[0], "y")
    )
    assert "did not finish in 1 s" in refusal(graph, "sort nodes", 3, timeout=1)


def test_a_huge_allocation_is_an_error_and_the_next_job_runs(net):
    assert "cannot compute" in refusal(net, "let $x = value(Fill([1000000, 1000000], 1.0))", 1)
    assert verdicts(net, "sort nodes")["probs"].status == "unchanged"


def test_apply_never_imports_tensorflow_and_shows_none_of_its_logging(net):
    code = "import sys, patchlang; patchlang.apply('model.pb', text='prune'); assert 'tensorflow' not in sys.modules"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, cwd=Path(save(net)).parent, env={})
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


@pytest.mark.skipif(not FRONTEND.exists(), reason="this TensorFlow wheel has no op library")
def test_load_op():
    frontend = tf.load_op_library(str(FRONTEND)).audio_microfrontend
    graph = build(lambda: tf.sqrt(frontend(placeholder("audio", [4000], tf.int16), out_type=tf.float32), name="y"))
    assert "--load-op" in refusal(graph, "sort nodes", 3)
    patch = "expect that shape(y)[1] == 32; replace Sqrt($x) with Pow($x, 0.5); expect unchanged"
    assert op_counts(patched(graph, patch, load_ops=[FRONTEND]))["Pow"] == 1
    fault = "set upper_band_limit = 3000 on AudioMicrofrontend(); expect unchanged"
    assert "y has changed" in refusal(graph, fault, 3, load_ops=[FRONTEND])
