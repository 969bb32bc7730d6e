"""Coverage-guided fuzzing, with atheris. A `PatchlangError` is a fine answer; any other exception, or a hang, is not.

python tests/fuzz.py syntax|engine|text|binary SECONDS
"""

import os
import re
import sys
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path

import atheris
from google.protobuf import text_format

with atheris.instrument_imports(include=["patchlang"]):
    import patchlang.api
    from patchlang.diagnostics import PatchlangError, Source
    from patchlang.formats import binary, files, text
    from patchlang.graph.schema import GraphDef, copied
    from patchlang.syntax.parser import parse_patch

ROOT = Path(__file__).absolute().parents[1]
PBTXT = rb"""# a comment
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node {
  name: "w"  # another
  op: "Const"
  attr { key: "dtype" value { type: DT_FLOAT } }
  attr { key: "value" value { tensor { dtype: DT_FLOAT tensor_shape { dim { size: 3 } }
    tensor_content: "\000\000\200?\"\\\n@\x00a\'@"
  } } }
}
node < name: 'y', op: "Mul"; input: ["x", "w"] attr: { key: "T" value { type: DT_FLOAT } } >
library { function { signature { name: "f" } node_def { name: "c" op: "Const" attr { key: "value" value { tensor {
  tensor_content: "abcdefghijkl" } } } } } }
versions { producer: 27 }
"""
text.WEIGHTS_BYTES = binary.WEIGHTS_BYTES = 8  # so that short inputs reach the code for weights


def syntax(data):
    parse_patch(Source("fuzz", data.decode(errors="replace")))


def engine(data):
    patchlang.apply("model.pb", text=data.decode(errors="replace"), verify=False, timeout=2)


def graph_of(snapshot):
    graph = copied(snapshot.header)
    graph.node.extend(record.whole() for record in snapshot.records)
    return graph.SerializeToString(deterministic=True)


def as_text(data):
    """Our reader must agree with protobuf's, and an edit must read back."""
    if not files.is_text(data) or data.decode(errors="replace").encode() != data:
        return
    try:
        expected = text_format.Parse(data.decode("utf-8-sig"), GraphDef()).SerializeToString(deterministic=True)
    except Exception:
        expected = None
    with suppress(UnicodeDecodeError):  # which the caller words
        file = files.decode_graph(data, "fuzz")
        assert graph_of(file.snapshot) == expected
        records = [record._replace(proto=copied(record.proto)) for record in file.snapshot.records[::-1]]
        for record in records:
            record.proto.input.append("more")
            record.proto.attr["T"].type = 3
        written = b"".join(file.encode(records, file.snapshot.header, True).chunks())
        edited = type(file.snapshot)({record.id: record for record in records}, file.snapshot.header)
        assert text_format.Parse(written.decode("utf-8-sig"), GraphDef()).SerializeToString(
            deterministic=True
        ) == graph_of(edited)


def as_binary(data):
    Path("fuzzed.pb").write_bytes(data)
    patchlang.apply("fuzzed.pb", text="fold constants; merge duplicates; sort nodes", timeout=2)


def patches():
    pages = "\n".join(path.read_text() for path in [*ROOT.glob("docs/*.md"), ROOT / "README.md"])
    cases = "\n".join(path.read_text() for path in ROOT.glob("tests/errors/*.txt"))
    found = re.findall(r"```gpatch\n(.*?)```", pages, re.DOTALL) + re.findall(r"=== .*?\n(.*?)^---", cases, re.S | re.M)
    return [each.encode() for each in found if "repeat" not in each]


def main(name, seconds):
    graph = text_format.Parse(PBTXT, GraphDef()).SerializeToString()
    target, seeds = {"text": (as_text, [PBTXT]), "binary": (as_binary, [graph])}.get(name) or (
        globals()[name],
        patches(),
    )
    os.chdir(tempfile.mkdtemp(prefix=f"fuzz-{name}-"))
    print(f"an input that fails is saved in {Path.cwd()}")
    os.system(f"'{sys.executable}' '{ROOT}/docs/example/make_model.py' model.pb 2> /dev/null")
    Path("seeds").mkdir()
    for index, seed in enumerate(seeds):
        Path("seeds", str(index)).write_bytes(seed)
    words = set(re.findall(r"\$?\w{2,}", b" ".join(seeds).decode("ascii", "ignore")))
    Path("words").write_text("".join(f'"{word}"\n' for word in sorted(words)))

    failures = set()

    def one(data):
        try:
            target(data)
        except PatchlangError as error:
            assert str(error) and error.to_json()
        except Exception as error:
            if (place := traceback.extract_tb(error.__traceback__)[-1][:2]) not in failures:
                failures.add(place)
                Path(f"failure-{len(failures)}").write_bytes(data)
                print(f"FAILURE {len(failures)}", *traceback.format_exception(error, limit=-3), flush=True)

    options = ["seeds", "-dict=words", f"-max_total_time={seconds}", "-timeout=30", "-rss_limit_mb=8000", "-seed=1"]
    atheris.Setup([sys.argv[0], *options], one)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
