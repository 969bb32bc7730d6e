"""Real data for `run`, `--feed` and `load`."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from support import assert_close, graph_of, noise, patched, placeholder, read, refusal, run, save

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 8, 8, 3), np.uint8)


@pytest.fixture(autouse=True)
def _pictures(_own_folder):
    Path("all pics/cats").mkdir(parents=True)
    for index, image in enumerate(PIXELS):
        Path(f"all pics/cats/{index}.png").write_bytes(tf.io.encode_png(image).numpy())
    Path("all pics/README.txt").write_text("not a sample")
    Path("list.txt").write_text("\ufeff" + "".join(f"all pics/cats/{i}.png {i}\n" for i in range(5)), newline="\r\n")


def fed(cli, shape, *options, dtype=tf.float32):
    """What the input is given."""
    code, _, err = cli("run", save(graph_of(lambda: placeholder(shape=shape, dtype=dtype))), *options, "-o", "y.npy")
    assert code == 0, err
    return np.load("y.npy")


@pytest.mark.parametrize("samples", ["all pics", "list.txt"])
def test_run_on_each_sample(samples, cli):
    assert np.array_equal(fed(cli, [None, 8, 8, 3], "--feed", f"x={samples}"), PIXELS[:, None])


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ([1, 4, 6, 3], tf.image.resize(PIXELS[:1], [4, 6])),
        ([None, 3, 8, 8], PIXELS[:1].transpose(0, 3, 1, 2)),
        ([2, 8, 8, 1], tf.image.rgb_to_grayscale(PIXELS[[0, 0]])),
        ([None, 64], tf.reshape(tf.image.rgb_to_grayscale(PIXELS[0]), [1, 64])),
    ],
)
def test_an_image_is_brought_to_the_input(shape, expected, cli):
    assert_close(fed(cli, shape, "--feed", "x=all pics/cats/0.png"), np.float32(expected), 1.1 / 255)


def test_a_sound(cli):
    sound = noise(100, 2) / 8
    Path("a.wav").write_bytes(wave := tf.audio.encode_wav(sound, 16000).numpy())
    assert_close(fed(cli, [None, 120], "--feed", "x=a.wav"), np.pad(sound.mean(1), (0, 20))[None], 1e-3)
    assert_close(fed(cli, [60, 2], "--feed", "x=a.wav"), sound[:60], 1e-3)
    graph = graph_of(lambda: tf.strings.length(placeholder(shape=[], dtype=tf.string)))
    patched(graph, f'feed x = load("a.wav"); expect y equals {len(wave)}')


def test_the_check_gives_the_worst_sample_and_the_top_class(cli):
    graph = graph_of(
        lambda: tf.nn.softmax(tf.tanh(tf.reshape(placeholder(shape=[1, 8, 8, 3]), [1, -1]) @ noise(192, 6) / 900))
    )
    out = cli("apply", save(graph), "-e", "set op = Sin on Tanh", "--feed", "x=all pics", "--json")[1]
    (verdict,) = json.loads(out)["outputs"]
    old, new = (
        np.concatenate([run(g, "y", x=image[None]) for image in PIXELS]) for g in (graph, read("model.patched.pb"))
    )
    errors = abs(old - new).max(1) / np.maximum(old.max(1), np.median(old.max(1)))
    assert verdict["error"] == pytest.approx(errors.max(), 1e-3) and f"{errors.argmax()}.png" in verdict["notes"][0]
    assert 0 < verdict["agreement"] == np.mean(old.argmax(1) == new.argmax(1)) < 1


def test_a_patch_computes_on_each_sample():
    graph = graph_of(lambda: placeholder(shape=[1, 8, 8, 3]) * 2)
    patched(graph, 'feed x = load("list.txt") / 255 - 0.5; expect y equals load("all pics") / 127.5 - 1')
    assert "is not as expected" in refusal(
        graph, 'feed x = load("list.txt"); expect y equals 2.0 * load("all pics/cats/0.png")', 3
    )


def test_bad_samples_are_named(cli):
    save(graph_of(lambda: placeholder(shape=[1, 8, 8, 3]) * placeholder("z", [1, 8, 8, 3])))
    Path("short.txt").write_text("all pics/cats/0.png\nall pics/cats/1.png\n")
    assert "but another input has" in cli("run", "model.pb", "--feed", "x=list.txt", "--feed", "z=short.txt")[2]
    Path("all pics/cats/3.png").write_bytes(b"\x89PNG\0")
    assert "cannot read all pics/cats/3.png" in cli("run", "model.pb", "--feed", "x=all pics")[2]
    Path("all pics/cats/3.png").unlink()
    assert "list.txt:4:1" in cli("run", "model.pb", "--feed", "x=list.txt")[2]


INPUTMETA = """\
%YAML 1.2
---
input_meta:
  databases:
  - path: list.txt
    type: TEXT
    ports:
    - lid: data_0
      category: image
      dtype: float32
      sparse: false
      tensor_name:
      layout: {layout}
      shape: {shape}
      preprocess: {{ {steps}, preproc_node_params: {{add_preproc_node: false, preproc_type: IMAGE_RGB}} }}
      redirect_to_output: false
    - {{lid: label_0, redirect_to_output: true}}
"""


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("reverse_channel: true, mean: [1, 20, 90], scale: 0.5", (PIXELS[..., ::-1] - [1, 20, 90]) * 0.5),
        ("scale: [1, 2, 4], mean: [8, 8, 8], reverse_channel: true", (PIXELS * [1, 2, 4] - 8)[..., ::-1]),
    ],
)
@pytest.mark.parametrize("layout", ["nhwc", "nchw"])
def test_inputmeta(steps, expected, layout, cli):
    order = [0, 3, 1, 2] if layout == "nchw" else [0, 1, 2, 3]
    expected, shape = expected.transpose(order), [[0, 8, 8, 3][axis] for axis in order]
    Path("inputmeta.yml").write_text(INPUTMETA.format(layout=layout, shape=shape, steps=steps))
    assert_close(fed(cli, [None, *shape[1:]], "--inputmeta", "inputmeta.yml")[:, 0], expected)
    out = cli("apply", "model.pb", "std/preprocess", "--inputmeta", "inputmeta.yml", "-D", "dtype=uint8")[1]
    assert "ran 5 samples of x: uint8" in out
    assert_close(run(read("model.patched.pb"), "y", x=PIXELS.transpose(order)), expected)


def test_a_mistake_in_inputmeta_is_reported_at_its_line(cli):
    Path("inputmeta.yml").write_text(INPUTMETA.format(layout="hwc", shape=[1], steps="scale: 1"))
    assert "inputmeta.yml:13:15" in cli("run", save(graph_of(placeholder)), "--inputmeta", "inputmeta.yml")[2]
