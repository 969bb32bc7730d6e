"""Times whole processes in turn with their peers, and prints the best of a few runs of each.

python benchmarks/run.py [JOB ...]
"""

import sys
from pathlib import Path

from measure import Cost, best, cost
from models import BUILD, model

HERE = Path(__file__).parent
OUT = BUILD / "out.pb"
RUNS = 5
RELUS = """
replace any Relu($x) with Maximum($x, 0)
replace any Relu6($x) with Minimum(Maximum($x, 0), 6)
expect unchanged
"""


def patchlang(*arguments):
    OUT.unlink(missing_ok=True)
    return cost("-m", "patchlang", *arguments)


def peer(name, path):
    OUT.unlink(missing_ok=True)
    return cost(HERE / f"peer_{name}.py", path, OUT)


def apply(name):
    return patchlang("apply", model(name), "-e", RELUS, "-o", OUT), peer("apply", model(name))


def deploy(name):
    return patchlang("apply", model(name), "std/deploy", "-o", OUT), peer("transform", model(name))


def freeze(name):
    path = model(f"saved-{name}")
    return patchlang("freeze", path, "-o", OUT), peer("freeze", path)


def convert(name):
    path = model(f"text-{name}")
    return patchlang("convert", path, OUT), peer("convert", path)


def build(count):
    paths = sorted(model(f"small-{count}").glob("*.pb"))
    patches = [str(HERE.parent / "docs/example/fix.gpatch"), "std/deploy"]
    config = BUILD / "patchlang.yaml"
    config.write_text(f"models: {{model: small-{count}/*.pb, patches: {patches}, output: 'built/{{name}}.pb'}}")
    ours, each = patchlang("build", config, "--force"), [patchlang("apply", p, *patches, "-o", OUT) for p in paths]
    return ours, Cost(sum(one.seconds for one in each), max(one.gigabytes for one in each), 0)


JOBS = [f"{job}-{name}" for job in ("apply", "deploy", "freeze") for name in ("MobileNetV2", "ResNet50")]
JOBS = [*JOBS[:2], "apply-VGG16", "convert-MobileNetV2", *JOBS[2:], "build-50"]

if __name__ == "__main__":
    print("| Job | patchlang | Peer | Faster | Less memory |\n|---|---|---|---|---|")
    for job in sys.argv[1:] or JOBS:
        kind, name = job.split("-")
        ours, theirs = map(best, zip(*(globals()[kind](name) for _ in range(RUNS)), strict=True))
        ratios = f"{theirs.seconds / ours.seconds:.1f}x | {theirs.gigabytes / ours.gigabytes:.1f}x"
        print(f"| {job} | {ours} | {theirs} | {ratios} |", flush=True)
