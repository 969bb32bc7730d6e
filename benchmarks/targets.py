"""Takes models to real converters: as they are, after the Graph Transform Tool, and after `check --fix`.

python benchmarks/targets.py corpus|zoo [MODEL|TARGET ...]

The corpus is the folder that PATCHLANG_CORPUS names, with a DEPLOY.tsv. The zoo is made by zoo.py.
"""

import contextlib
import csv
import io
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import converters
import numpy as np
from models import BUILD

from patchlang.cli import execute

TARGETS = ("opencv", "tflite", "tf2onnx")


class Case(NamedTuple):
    name: str
    path: Path
    source: str
    shape: list
    output: str


def corpus():
    folder = Path(os.environ["PATCHLANG_CORPUS"])
    for row in csv.DictReader((folder / "DEPLOY.tsv").read_text().splitlines(), delimiter="\t"):
        path = folder / row["path"]
        yield Case(path.stem, path, row["input"], list(map(int, row["shape"].split(","))), row["output"])


def zoo():
    from zoo import MODELS, frozen

    for name, (shape, _) in MODELS.items():
        if not (path := BUILD / f"zoo-{name}.pb").exists():
            path.write_bytes(frozen(name).SerializeToString())
        yield Case(name, path, "x", [1, *shape], "Identity")


def patchlang(*arguments):
    with contextlib.redirect_stdout(io.StringIO()):
        return execute(list(map(str, arguments)))


def trial(case, target, folder):
    """What `check` says before and after, and the three graphs to take to the converter."""
    from peer_transform import transform

    patch, fixed, transformed = (folder / f"{case.name}-{target}{end}" for end in (".gpatch", ".pb", "-peer.pb"))
    options = ["--target", target, "--input", f"{case.source}: {case.shape}", "--output", case.output]
    before = patchlang("check", case.path, *options, "--fix", patch)
    assert before < 2 and patchlang("apply", case.path, patch, "-o", fixed) == 0, (case.name, target)
    transformed.write_bytes(transform(case.path.read_bytes(), case.source, case.output))
    return [not before, not patchlang("check", fixed, *options)], [case.path, transformed, fixed]


def failures(case, target, paths):
    value = np.random.default_rng(0).random(case.shape, np.float32)
    node = next(node for node in converters.read(case.path).node if node.name == case.source)
    if node.attr["dtype"].type != 1:
        value = (value * 255).astype(np.uint8)
    elif case.name == "porv_rnn":  # word numbers
        value = np.floor(value * 20)
    expected = converters.run("tensorflow", case.path, case.source, value, case.output)[0]
    return [converters.failure(target, path, case.source, value, case.output, expected) for path in paths]


def main(kind, *wanted):
    BUILD.mkdir(exist_ok=True)
    cases = list({"corpus": corpus, "zoo": zoo}[kind]())
    cases, targets = [c for c in cases if c.name in wanted] or cases, [t for t in TARGETS if t in wanted] or TARGETS
    with ThreadPoolExecutor(2) as pool:
        jobs = []
        for case, target in ((case, target) for case in cases for target in targets):
            verdicts, paths = trial(case, target, BUILD)
            jobs.append((case, target, verdicts, pool.submit(failures, case, target, paths)))
    print("| Model | Target | As it is | Transform tool | patchlang | `check` agrees |\n" + "|---" * 6 + "|")
    works, agreed, broken = np.zeros(3, int), np.zeros(2, int), 0
    for case, target, verdicts, job in jobs:
        results = [failure is None for failure in job.result()]
        agreement = [verdicts[0] == results[0], verdicts[1] == results[2]]
        works, agreed, broken = works + results, agreed + agreement, broken + (results[0] and not results[2])
        if not all(results + agreement):
            cells = ["works" if result else "fails" for result in results]
            print("|", " | ".join([case.name, target, *cells, "/".join("yes" if a else "no" for a in agreement)]), "|")
        if not results[2]:
            print(f"{case.name}, {target}: {job.result()[2][-200:]}", file=sys.stderr)
    print(f"| all {len(jobs)} pairs | | {' | '.join(map(str, works))} | {agreed[0]}/{agreed[1]} |\n\n{broken} broken")


if __name__ == "__main__":
    main(*sys.argv[1:])
