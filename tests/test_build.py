import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import psutil
import pytest
import yaml
from make_model import make_model
from support import ROOT, assert_close, loaded_outputs, noise, op_counts, read, run, save

from patchlang.tools.build import lanes
from patchlang.tools.build.config import read_config

IMAGE = noise(1, 32, 32, 3)
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)


def shell(command, **variables):
    environment = os.environ | {"PATH": PATH} | variables
    return subprocess.run(command, shell=True, text=True, capture_output=True, env=environment)


def statuses(cli, *arguments):
    return [entry["status"] for entry in json.loads(cli("build", "--json", *arguments)[1])["entries"]]


@pytest.fixture
def repo():
    Path("models").mkdir()
    for seed, name in enumerate("abc"):
        save(make_model(seed), f"models/{name}.pb")
    write({"scale.gpatch": "param $by\nreplace logits with Mul(_, $by)\n"})
    entry = "{model: models/*.pb, patches: scale, params: {by: 2}, output: 'models/{name}{by}.pb'}"
    write({"patchlang.yaml": f"models: {entry}"})


def test_the_example_repo(cli):
    shutil.copytree(ROOT / "docs/repo", ".", dirs_exist_ok=True)
    image = noise(1, 16, 16, 3)
    for seed in (0, 1):
        assert shell(f"python train.py --seed {seed}").returncode == 0
        assert statuses(cli) == ["built", "built"] and statuses(cli) == ["skipped", "skipped"]
        graph = read("dist/colours-npu.pb")
        assert not op_counts(graph)["LeakyRelu"]
        assert_close(run(graph, "output_0", image=image), loaded_outputs("models/colours", image=image)["output_0"])

    workflow = yaml.safe_load(Path(".github/workflows/models.yml").read_text())
    (on_github,) = [step["run"] for step in workflow["jobs"]["build"]["steps"] if "build" in step.get("run", "")]
    (on_gitlab,) = yaml.safe_load(Path(".gitlab-ci.yml").read_text())["models"]["script"]
    hook = "git init -q . && git add .pre-commit-config.yaml && pre-commit run"
    assert shell(hook, PRE_COMMIT_HOME=str(Path("home").absolute())).returncode == 0

    assert shell("python train.py --activation tanh").returncode == 0
    assert shell(on_github, SHARD="1", GITHUB_STEP_SUMMARY="summary").returncode == 0
    done = shell(on_github, SHARD="2", GITHUB_STEP_SUMMARY="summary", GITHUB_ACTIONS="true", GITHUB_WORKSPACE=".")
    assert done.returncode == 1 and "::error file=patches/npu.gpatch,line=4,col=13," in done.stderr
    assert "matches nothing" in Path("summary").read_text() and read("dist/colours-npu.pb") == graph
    assert shell(on_gitlab, CI_NODE_INDEX="2", CI_NODE_TOTAL="2").returncode == 1
    assert ElementTree.parse("junit.xml").find(".//testcase[failure]").get("line") == "4"
    assert "npu.gpatch:4" in shell(hook, PRE_COMMIT_HOME=str(Path("home").absolute())).stdout
    assert shell("check-jsonschema --builtin-schema vendor.gitlab-ci .gitlab-ci.yml").returncode == 0


@pytest.mark.skipif(not shutil.which("actionlint", path=PATH), reason="needs actionlint")
def test_the_workflow_passes_actionlint():
    done = shell(f"actionlint - < '{ROOT}/docs/repo/.github/workflows/models.yml'")
    assert (done.returncode, done.stdout) == (0, "")


def test_git_diff(net):
    recipe = re.search(r"```sh\n(.*?)```", (ROOT / "docs/review.md").read_text(), re.DOTALL)[1]
    save(net)
    added = shell(f"git init -q .\n{recipe}git add . && git diff --cached")
    assert "diff model.pb" in added.stdout and not added.stderr
    done = shell("patchlang apply model.pb -e 'rename pool to mean' --in-place > /dev/null && git diff")
    assert (done.returncode, done.stdout) == (0, "diff model.pb\nrename pool to mean\n")


def test_globs_shards_and_hashes(repo, cli, monkeypatch):
    assert statuses(cli, "--check") == ["checked"] * 3 and len(os.listdir("models")) == 3
    assert statuses(cli, "--shard", "2/2") == ["built"] and Path("models/b2.pb").exists()
    assert statuses(cli) == ["built", "skipped", "built"] and statuses(cli, "--shard", "4/4") == []
    found, expected = (run(read(f"models/{name}.pb"), "logits", image=IMAGE, keep_prob=1.0) for name in ("c2", "c"))
    assert_close(found, 2 * expected)
    shutil.copytree(".", "../moved", dirs_exist_ok=True)
    monkeypatch.chdir("models")
    entry = json.loads(cli("build", "../../moved", "--json")[1])["entries"][0]
    assert (entry["status"], entry["output"]) == ("skipped", "../../moved/models/a2.pb")
    assert sorted(entry["read"]) == ["models/a.pb", "scale.gpatch"]
    assert entry["written"] == {"models/a2.pb": hashlib.sha256(Path("a2.pb").read_bytes()).hexdigest()}


def test_a_change_in_anything_that_an_entry_read_makes_it_run(net, cli):
    save(net)
    Path("data").mkdir()
    np.save("data/0.npy", IMAGE)
    np.save("bias.npy", noise(10))
    write(
        {
            "a.gpatch": 'use "./b"; use "std/deploy"',
            "b.gpatch": 'set value = load("bias.npy") on dense/bias',
            "npu.yaml": "without: Sin",
        }
    )
    write({"patchlang.yaml": "models: [{model: model.pb, patches: a.gpatch, feeds: {image: data}, target: npu.yaml}]"})
    for change in [
        lambda: None,
        lambda: save(make_model(1)),
        lambda: np.save("bias.npy", noise(10, seed=1)),
        lambda: np.save("data/1.npy", IMAGE),
        lambda: write({"b.gpatch": "prune"}),
        lambda: write({"npu.yaml": "without: Cos"}),
        lambda: write({"model.patched.pb": "spoiled"}),
        lambda: write({str(path): "[]" for path in Path(".patchlang-cache").glob("*.json")}),
    ]:
        change()
        assert statuses(cli) == ["built"] and statuses(cli) == ["skipped"]
    assert statuses(cli, "--force") == ["built"]


def test_failures_stop_nothing_else_and_stay_text(repo, cli):
    hostile = "a|b `c` ``` <img src=x> ##[error] 100% \x1b"
    write(
        {
            "bad.gpatch": f'prune\nexpect no Mean() else "{hostile}"',
            "lib.gpatch": '\n\nuse "std/preprocess"(input="y", scale=2)',
        }
    )
    write({"patchlang.yaml": """models:
  - model: models/a.pb
    outputs:
      - {output: 1.pb, patches: bad.gpatch}
      - {output: 2.pb, patches: lib.gpatch}
      - {output: 3.pb, patches: std/preprocess, params: {input: y, scale: 2}}
      - {output: 4.pb, patches: scale, params: {bye: 2}}
      - {output: 5.pb, patches: gone.gpatch}
      - {output: 6.pb, target: opencv}
      - {output: 7.pb, feeds: {image: gone.npy}}
      - {output: 8.pb}
  - model: gone/*.pb
"""})  # fmt: skip
    code, out, err = cli("build", "--github", "--junit", "junit.xml", "--markdown", "summary.md")
    assert code == 2 and out.endswith("1 built, 8 failed\n") and list(Path().glob("*.pb")) == [Path("8.pb")]
    places = re.findall(r"^::error file=(.*?),line=(\d+)", err, re.MULTILINE)
    assert places == [
        ("bad.gpatch", "2"),
        ("lib.gpatch", "3"),
        *(("patchlang.yaml", str(n)) for n in (6, 7, 8, 9, 10, 12)),
    ]
    assert "100%25 \\x1b%0A" in err and not re.search(r"^(?!::error).*##\[|\x1b", err, re.MULTILINE)
    assert ElementTree.parse("junit.xml").find(".//failure").get("message") == hostile.replace("\x1b", "\\x1b")
    assert "| ```` a\\|b `c` ``` <img" in Path("summary.md").read_text()


@pytest.mark.parametrize(
    ("text", "message", "line"),
    [
        ("models:\n  - model: a.pb\n    patchs: x", "did you mean patches?", 3),
        ("models:\n  - model: a.pb\n    outputs:\n      - patches: x", "this needs output", 4),
        ("models:\n  - model: a.pb\n    output: {name}", "needs quotes", 3),
        ("models:\n  - model: a.pb\n    output: x/{nam}.pb", "did you mean name?", 3),
        ("models:\n  - model: models/*.pb\n    output: x.pb", "x.pb would be written twice", 3),
        ("models:\n  - model: models/a.pb\n    output: models/a.pb", "is a model of this build", 3),
        ("models:\n  - {model: models/a.pb, output: x.pb}\n  - {model: x.pb}", "is a model of this build", 2),
        ("models:\n  - model: *.pb", "needs quotes", 2),
        ("models:\n  - model: a.pb\n    outputs: [probs]", "the files to make", 3),
        ("models:\n  - model: a.pb\n    output: dist/", "dist/{name}.pb", 3),
        ("models:\n  - {model: s, output: s/saved_model.pb}", "is a model of this build", 2),
        ("models:\n  - {model: c.meta, output: c}", "is a model of this build", 2),
        ("models:\n  - {model: s, output: t}\n  - {model: s, output: t/f.pb}", "written twice", 3),
        ("models:\n  - {model: models/a.pb, patches: scale, output: scale.gpatch}", "an output of this build", 2),
        ("models:\n  - model: a.pb\n    timeout: 0", "above 0", 3),
        ("models:\n  - model:\n", "expected a name or a path", 2),
        ("version: 2\nmodels: []", "version 1", 1),
        ("models: []", "lists no model", 1),
    ],
)
def test_mistakes_in_the_file(repo, cli, text, message, line):
    write({"patchlang.yaml": text})
    code, _, err = cli("build", "--junit", "junit.xml")
    assert code == 2 and message in err and f"patchlang.yaml:{line}:" in err
    assert ElementTree.parse("junit.xml").find(".//testcase[failure]").get("line") == str(line)


def test_a_glob_takes_each_model_once():
    names = "a.pb README.md s/saved_model.pb s/fingerprint.pb s/variables/variables.index c/checkpoint c/m-1.meta"
    for name in [*names.split(), "c/m-1.index", "c/m-1.data-00000-of-00001", "s.patched/saved_model.pb"]:
        Path("models", name).parent.mkdir(parents=True, exist_ok=True)
        Path("models", name).touch()
    for glob, expected in {"**": "a.pb c/m-1 s", "*": "a.pb c s", "**/*.pb": "a.pb s"}.items():
        write({"patchlang.yaml": f"models:\n  model: models/{glob}"})
        found = [entry.model.text.removeprefix("models/") for entry in read_config(Path("patchlang.yaml"))]
        assert found == expected.split()


def test_the_file_as_an_editor_saves_it(repo, cli):
    Path("ci.yml").write_bytes("\ufeffmodels:\r\n\t- model: models/a.pb\r\n\t\toutput: out.pb\r\n".encode())
    assert statuses(cli, "ci.yml") == ["built"] and read("out.pb") == read("models/a.pb")


def test_a_model_that_is_named_like_an_output_stays(repo, net, cli):
    save(net, "models/b2.pb")
    assert statuses(cli) == ["built", "failed", "built"] and read("models/b2.pb") == net
    assert statuses(cli, "--force") == ["built", "failed", "built"]


def test_a_report_replaces_no_input(repo, cli):
    for name in ("models/a.pb", "scale.gpatch", "patchlang.yaml"):
        assert "would be lost" in cli("build", "--markdown", name)[2]


def test_memory_limits_the_lanes_and_a_dead_one_is_replaced(repo):
    def running():
        return [child for child in psutil.Process().children() if "spawn_main" in " ".join(child.cmdline())]

    seen = []
    for _, outcome in lanes.run_all(dict(enumerate(read_config(Path("patchlang.yaml")))), True, 8, 2**30):
        seen.append((outcome.status, len(running())))
        if len(seen) == 1:
            running()[0].kill()
    assert seen == [("built", 1), ("failed", 0), ("built", 1)] and not running()
