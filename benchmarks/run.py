"""Times whole processes in turn with their peers, and prints the best of a few runs of each.

python benchmarks/run.py [JOB ...]
"""

import subprocess
import sys
import time
from pathlib import Path

from models import BUILD, model

HERE = Path(__file__).parent
RUNS = 5
RELUS = """
replace any Relu($x) with Maximum($x, 0)
replace any Relu6($x) with Minimum(Maximum($x, 0), 6)
expect unchanged
"""
SWISH = "replace all Mul($x, Sigmoid($x)) with RealDiv($x, AddV2(1, Exp(Neg($x))))"


def patchlang(*arguments):
    return ["-m", "patchlang", *arguments, "-o", BUILD / "out.pb"]


def apply(name):
    path = model(name)
    return patchlang("apply", path, "-e", RELUS), [HERE / "peer_apply.py", path, BUILD / "peer.pb"]


def deploy(name):
    path = model(name)
    return patchlang("apply", path, "std/deploy"), [HERE / "peer_transform.py", path, BUILD / "peer.pb"]


def freeze(name):
    path = model(f"saved-{name}")
    return patchlang("freeze", path), [HERE / "peer_freeze.py", path, BUILD / "peer.pb"]


def growth():
    """The peer is the same rule on a graph of ten times the size."""
    return [patchlang("apply", model(f"chain-{size}"), "-e", SWISH, "--no-verify") for size in (10_000, 100_000)]


JOBS = {
    "apply-MobileNetV2": lambda: apply("MobileNetV2"),
    "apply-ResNet50": lambda: apply("ResNet50"),
    "deploy-MobileNetV2": lambda: deploy("MobileNetV2"),
    "deploy-ResNet50": lambda: deploy("ResNet50"),
    "freeze-MobileNetV2": lambda: freeze("MobileNetV2"),
    "freeze-ResNet50": lambda: freeze("ResNet50"),
    "rule-growth": growth,
}


def seconds(arguments):
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    print("| Job | patchlang | Peer | Ratio |\n|---|---|---|---|")
    for job in sys.argv[1:] or JOBS:
        commands = JOBS[job]()
        ours, peer = map(min, zip(*([seconds(command) for command in commands] for _ in range(RUNS)), strict=True))
        print(f"| {job} | {ours:.2f} s | {peer:.2f} s | {peer / ours:.1f} |", flush=True)
