"""Whatever stops a command, its output is the old one or the new one, and the next run leaves nothing else."""

import os
import random
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import tensorflow as tf
from support import graph_of, noise, placeholder, save

ROUNDS = int(os.environ.get("PATCHLANG_ROUNDS", 4))
PATCHES = [f"set op = {op} on Tanh()" for op in ("Sin", "Cos")]


def start(patch, **options):
    command = [sys.executable, "-m", "patchlang", "apply", "model", "-e", patch, "-o", "out/result"]
    return psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options)


def contents():
    paths = [path for path in [Path("out/result"), *Path("out/result").rglob("*")] if path.is_file()]
    return hash(tuple((path, path.read_bytes()) for path in sorted(paths)))


@pytest.fixture(params=["file", "folder"])
def versions(request):
    """What each of the two patches writes."""
    module = tf.Module()
    module.w = tf.Variable(noise(4, 2_000_000))
    if request.param == "file":
        save(graph_of(lambda: tf.tanh(placeholder()) @ noise(4, 2_000_000)), "model")
    else:
        module.f = tf.function(lambda x: tf.tanh(x) @ module.w, [tf.TensorSpec([1, 4])])
        tf.saved_model.save(module, "model", module.f)
    found = []
    for patch in PATCHES:
        assert start(patch).wait() == 0
        found.append(contents())
    return found


def test_kills_and_interrupts(versions):
    rng = random.Random(0)
    for index in range(3 * ROUNDS):
        running = start(PATCHES[index % 2])
        victim, how = [("apply", signal.SIGKILL), ("apply", signal.SIGINT), ("worker", signal.SIGKILL)][index % 3]
        while running.poll() is None and not (children := running.children()):
            time.sleep(0.001)
        if victim == "worker" or rng.random() < 0.5:
            time.sleep(rng.uniform(0, 0.7))
        else:  # in the midst of writing
            old = set(os.listdir("out"))
            while running.poll() is None and set(os.listdir("out")) <= old:
                time.sleep(0.001)
        for process in children if victim == "worker" else [running]:
            if process.is_running():
                process.send_signal(how)
        assert "Traceback" not in running.communicate()[1] and contents() in versions
        assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, 0.5)[1])
    assert start(PATCHES[0]).wait() == 0 and os.listdir("out") == ["result"]


def test_two_at_once(versions):
    for _ in range(ROUNDS):
        both = list(map(start, PATCHES))
        assert [each.wait() for each in both] == [0, 0]
        assert contents() in versions and os.listdir("out") == ["result"]


def test_no_room_to_write(versions):
    running = start(PATCHES[0], preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20)))
    assert running.communicate()[1].startswith("error: cannot write out/result") and running.returncode == 2
    assert contents() == versions[1] and os.listdir("out") == ["result"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_no_room_to_print(net):
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "patchlang", "inspect", save(net)]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2 and done.stderr.startswith("error: ") and "No space left" in done.stderr
