import codecs
from pathlib import Path

import pytest
import tensorflow as tf
from google.protobuf import text_format
from support import assert_close, build, graph_of, noise, patched, placeholder, read, run, save, v1

import patchlang

HAND_WRITTEN = """\
# The input.
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }

node {
\tname: 'a'  # keep me
\top: "Tanh"
\tinput: "x:0"
\tattr { key: "T" value: { type: DT_FLOAT } }
}
# The output.
node { name: "y", op: "Neg", input: ["a"] attr { key: "T" value { type: DT_FLOAT } } }
versions { producer: 27 }  # and me
"""


def parsed(path):
    return text_format.Parse(Path(path).read_text(encoding="utf-8-sig"), v1.GraphDef())


@pytest.fixture(scope="module")
def heavy():
    def define():
        x = tf.matmul(placeholder(shape=[None, 64]), noise(64, 64), name="product")
        tf.identity(tf.function(lambda x: tf.tanh(x @ noise(64, 32)))(x), name="y")
        tf.constant([b'a "quoted" \\ string', "naïve".encode(), b"\xff\x00"])

    return build(define)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("bom", [b"", codecs.BOM_UTF8])
def test_text_keeps_every_untouched_byte(ending, bom):
    original = bom + HAND_WRITTEN.replace("\n", ending).encode()
    Path("in.pbtxt").write_bytes(original)
    patchlang.apply("in.pbtxt", text="expect unchanged", output="same.pbtxt")
    assert Path("same.pbtxt").read_bytes() == original
    result = patchlang.apply("in.pbtxt", text="add node z = Abs(_) after a", output="out.pbtxt")
    written = Path("out.pbtxt").read_bytes()
    assert written.startswith(original[: original.index(b"# The output")])
    assert b"# The output" in written and written.endswith(original[original.index(b"versions") :])
    assert written.count(b"\n") == written.count(ending.encode())
    assert parsed("out.pbtxt") == result.graph


@pytest.mark.parametrize(
    "patch",
    ["set op = Sin on Tanh()", "bypass product", "rewire input 1 of product to value(_) * 2", "rename all * to n/*",
     "outputs product", 'import graph "model.pbtxt" as other'],
)  # fmt: skip
def test_text_and_binary_give_the_same_graph(heavy, patch):
    patchlang.apply(save(heavy, "model.pbtxt"), text=patch, output="out.pbtxt")
    patchlang.apply(save(heavy), text=patch, output="out.pb")
    assert parsed("out.pbtxt") == read("out.pb") == patched(heavy, patch) != heavy


def test_convert_loses_nothing(heavy, cli):
    assert cli("convert", save(heavy), "text.pbtxt")[0] == cli("convert", "text.pbtxt", "back.pb")[0] == 0
    assert parsed("text.pbtxt") == read("back.pb") == heavy


def test_the_form_is_told_by_content(heavy, cli):
    Path("text.pb").write_text(str(heavy))
    Path("binary.pbtxt").write_bytes(heavy.SerializeToString())
    assert cli("apply", "text.pb", "-e", "sort nodes")[0] == cli("apply", "binary.pbtxt", "-e", "sort nodes")[0] == 0
    assert parsed("text.patched.pb") == read("binary.patched.pbtxt") == heavy


def test_unknown_fields_and_untouched_bytes_survive(net):
    extra = b"\xf8\x07\x2a"  # field 127
    net = v1.GraphDef.FromString(net.SerializeToString() + extra)
    net.node[0].MergeFromString(extra)
    patchlang.apply(save(net), text="sort nodes", output="same.pb")
    assert Path("same.pb").read_bytes() == Path("model.pb").read_bytes()
    patchlang.apply("model.pb", text="rename image to x", output="out.pb")
    assert Path("out.pb").read_bytes().count(extra) >= 2


def test_the_schema_is_that_of_the_installed_tensorflow():
    from patchlang.graph import schema

    def fields(message, seen):
        if message.full_name not in seen:
            seen[message.full_name] = {(field.number, field.name, field.type) for field in message.fields}
            for field in message.fields:
                field.message_type and fields(field.message_type, seen)
        return seen

    ours, theirs = fields(schema.GraphDef.DESCRIPTOR, {}), fields(v1.GraphDef.DESCRIPTOR, {})
    assert not {name: lacking for name in theirs if (lacking := theirs[name] - ours.get(name, set()))}


def test_large_new_weights_are_checked_and_written(cli):
    weights = noise(600, 600)
    save(graph_of(lambda: placeholder(shape=[2, 600]) @ tf.constant(weights, name="w")))
    code, out, _ = cli("apply", "model.pb", "-e", "set value = value(_) * 2 on w", "-o", "out.pb")
    assert code == 0 and "changed by 1" in out
    assert_close(run(read("out.pb"), "y", x=noise(2, 600)), noise(2, 600) @ weights * 2)
