"""Runs the examples in the docs, page by page, in a folder that holds the example model as model.pb.

A `gpatch` block must apply to that model, or to the one in a `<!-- model: FILE -->` before it. After
`<!-- file: NAME -->` a block is only saved. A `console` block must print what it shows, numbers aside;
UPDATE_SNAPSHOTS=1 fills that in. A `python` block must run.
"""

import os
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from support import ROOT, build, noise, placeholder, run, save

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(?:<!-- (\w+): (\S+) -->\n)?```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def looping():
    _, x = tf.while_loop(lambda i, _: i < 3, lambda i, x: (i + 1, tf.tanh(x, name="act")), (0, placeholder()))
    tf.identity(tf.split(x, 2, axis=1, name="split")[1], name="y")


def saved_model(folder):
    module = tf.Module()
    module.kernel, module.weights = (
        tf.Variable(noise(3, 3, 3, 8), name="kernel"),
        tf.Variable(noise(8, 10), name="weights"),
    )

    @tf.function(input_signature=[tf.TensorSpec([None, 32, 32, 3])])
    def serve(image):
        features = tf.reduce_mean(tf.nn.relu6(tf.nn.conv2d(image, module.kernel, 2, "SAME")), [1, 2])
        return {"logits": features @ module.weights}

    tf.saved_model.save(module, folder, serve)


@pytest.fixture
def folder(net):
    save(net)
    save(build(looping), "loop.pb")
    save(build(lambda: tf.identity(placeholder("raw", [None, 32, 32, 3]) / 255, name="scaled")), "pre.pb")
    shutil.copy(ROOT / "docs/example/fix.gpatch", ".")
    image = abs(noise(1, 32, 32, 3))
    np.save("cat.npy", image)
    np.save("golden.npy", run(net, "probs", image=image, keep_prob=1.0))
    Path("photos").mkdir()
    for seed in range(4):
        pixels = np.random.default_rng(seed).integers(0, 60 * (seed + 1), (32, 32, 3), np.uint8)
        tf.io.write_file(f"photos/{seed}.png", tf.io.encode_png(pixels))
    Path("dataset.txt").write_text("photos/0.png\nphotos/1.png\n")
    saved_model("saved")
    np.savez("head.npz", kernel=noise(8, 3), bias=noise(3))


def steady(text):
    """Without what differs from one machine to the next."""
    text = re.sub(r"unchanged \(.*?\)", "unchanged", text)
    text = re.sub(r"(?<=\S) {2,}", "  ", text)  # a column is as wide as the numbers in its names
    return re.sub(r"-?\d+\.\d+(e-?\d+)?|\de-\d+|version \d+|_\d+\b|\d+ ms", "#", text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, folder, cli):
    def printed(match):
        program, *arguments = shlex.split(match[1])
        assert program == "patchlang"
        _, out, err = cli(*arguments)
        return f"$ {match[1]}\n{err}{out}"

    def check(block):
        setting, name, language, code = block.groups()
        if setting == "file":
            Path(name).write_text(code)
        elif language == "gpatch":
            Path("example.gpatch").write_text(code)
            exit_code, _, err = cli("apply", name or "model.pb", "example.gpatch", "--check")
            assert exit_code == 0, err
        elif language == "python":
            exec(code, {})
        elif language == "console":
            found = re.sub(r"^\$ (.*)\n(?:(?!\$ ).*\n)*", printed, code, flags=re.MULTILINE)
            assert os.environ.get("UPDATE_SNAPSHOTS") or steady(found) == steady(code)
            return block[0].replace(code, found) if steady(found) != steady(code) else block[0]
        return block[0]

    text = page.read_text()
    if (updated := BLOCK.sub(check, text)) != text:
        page.write_text(updated)
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
