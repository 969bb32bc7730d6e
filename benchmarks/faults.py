"""Measures the check itself: plants faults in real graphs, and counts those that `expect unchanged` catches.

python benchmarks/faults.py [SEED] [MODEL ...]

TensorFlow's Python API says whether a fault matters, on inputs that the check has not seen. The graphs are the frozen
ones in the folder that PATCHLANG_CORPUS names.
"""

import csv
import functools
import multiprocessing
import os
import random
import sys
from collections import Counter
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path

import numpy as np
import tensorflow as tf

import patchlang
from patchlang.formats.files import read_graph
from patchlang.runtime.client import TensorFlow
from patchlang.tools.infer import infer

v1 = tf.compat.v1
FAULTS, HARMLESS = 100, 30  # tries for each graph
MATTERS = 1e-3  # of an output's largest value
UNARY = ["Relu", "Relu6", "Tanh", "Sigmoid", "Elu", "Softplus", "Rsqrt", "Sqrt", "Abs"]
BINARY = ["Add", "AddV2", "Sub", "Mul", "RealDiv", "Maximum", "Minimum"]
KIN = [UNARY, BINARY, ["MaxPool", "AvgPool"], ["Mean", "Max", "Sum"], ["Softmax", "LogSoftmax"]]
SAME_AS = {
    "Relu": "replace {} @ Relu($x) with Maximum($x, 0)",
    "Relu6": "replace {} @ Relu6($x) with Minimum(Maximum($x, 0), 6)",
    "Sub": "replace {} @ Sub($a, $b) with AddV2($a, Neg($b))",
    "Add": "replace {} @ Add($a, $b) with Sub($b, Neg($a))",
    "RealDiv": "replace {} @ RealDiv($a, $b) with Mul($a, Reciprocal($b))",
    "Sigmoid": "replace {} @ Sigmoid($x) with AddV2(Mul(Tanh(Mul($x, 0.5)), 0.5), 0.5)",
    "Softmax": "replace {} @ Softmax($x) with Exp(LogSoftmax($x))",
    "Rsqrt": "replace {} @ Rsqrt($x) with Reciprocal(Sqrt($x))",
    "Conv2D": "replace $n @ {} @ Conv2D($x, $w) with Mul($n($x, Mul($w, 3)), 1 / 3)",
    "MatMul": "replace $n @ {} @ MatMul($x, $w) with Mul($n($x, Mul($w, 3)), 1 / 3)",
}


def is_float(node):
    return any(key in node.attr and node.attr[key].type == 1 for key in ("T", "dtype"))


def faults(graph, rng):
    """Every fault that could be planted, by kind."""
    found = {kind: [] for kind in ("op", "input", "attr", "weight", "dropped")}
    nodes = {node.name: node for node in graph.node}
    for node in filter(is_float, graph.node):
        name, inputs = f"`{node.name}`", [text for text in node.input if text[0] != "^"]
        for kin in [kin for kin in KIN if node.op in kin]:
            found["op"].append(f"set op = {rng.choice([op for op in kin if op != node.op])} on {name}")
        if node.op in (*UNARY, *BINARY, "BiasAdd", "Softmax", "LRN") or node.op.startswith("FusedBatchNorm"):
            found["dropped"].append(f"bypass {name}")
        if node.op in ("Sub", "RealDiv", "ConcatV2"):
            first, second = (f"`{text.partition(':')[0]}`{''.join(text.partition(':')[1:])}" for text in inputs[:2])
            found["input"].append(f"rewire input 0 of {name} to {second}; rewire input 1 of {name} to {first}")
        for position, text in enumerate(inputs[:2]):
            if (source := nodes.get(text)) and source.input and source.op != "Identity" and ":" not in source.input[0]:
                found["input"].append(f"rewire input {position} of {name} to `{source.input[0]}`")
        for key in sorted(node.attr):
            value = {"epsilon": "0.05", "alpha": "0.4", "dilations": "[1, 2, 2, 1]", "ksize": "[1, 1, 2, 1]"}.get(key)
            is_flag = key in ("transpose_b", "align_corners", "half_pixel_centers", "magnitude_squared")
            value = str(not node.attr[key].b).lower() if is_flag else value
            found["attr"] += [f"set {key} = {value} on {name}"] * bool(value)
        if node.op == "Const":
            change = rng.choice(["* 1.05", "* -1", "+ 0.1", "* random(shape(_), 0.9, 1.1)"])
            found["weight"].append(f"set value = value(_) {change} on {name}")
    return {kind: edits for kind, edits in found.items() if edits}


def samples(inputs, rng):
    """The check's shapes, strings and switches, with other numbers."""
    draws = [rng.random, rng.standard_normal, lambda shape: rng.random(shape) * 255]

    def like(value, draw):
        if value.dtype.kind == "f" and value.size > 3:
            return draw(value.shape).astype(value.dtype)
        return rng.permuted(value, axis=-1) if value.ndim and value.dtype.kind in "iu" else value

    return [{_tensor(name): like(value, draw) for name, value in inputs.items()} for draw in draws]


def _tensor(name):
    return name if ":" in name else f"{name}:0"


@functools.cache
def judge():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def results(graph, outputs, feeds):
    """For each sample, the outputs, or None if it does not run. Some faults make TensorFlow abort."""
    try:
        return judge().submit(_results, graph.SerializeToString(), outputs, feeds).result()
    except BrokenExecutor:
        judge.cache_clear()
        return [None] * len(feeds)


def _results(graph, outputs, feeds):
    config = v1.ConfigProto(allow_soft_placement=True)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    found = [None] * len(feeds)
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        for index, feed in enumerate(feeds):
            try:
                if not index:
                    tf.import_graph_def(v1.GraphDef.FromString(graph), name="")
                found[index] = session.run(list(map(_tensor, outputs)), feed, v1.RunOptions(timeout_in_ms=20_000))
            except (tf.errors.OpError, ValueError, TypeError):
                break
    return found


def differ(olds, news):
    return any(
        old.shape != new.shape or not np.allclose(old, new, 0, MATTERS * np.abs(old).max(initial=0), equal_nan=True)
        for first, second in zip(olds, news, strict=True)
        if first is not None
        for old, new in zip(map(np.asarray, first), map(np.asarray, second), strict=True)
    )


def passes(path, edit):
    try:
        return bool(patchlang.apply(path, text=f"{edit}\nexpect unchanged", timeout=20))
    except patchlang.CheckError:
        return False


def measure(path, seed):
    rng, graph, counts = random.Random(seed), patchlang.apply(path, text="", verify=False).graph, Counter()
    try:
        with TensorFlow() as runtime:
            ran = infer(read_graph(path), runtime, {}, None, [], 0, lambda _: None)
    except patchlang.PatchlangError:
        return Counter({"graphs that are random or do not run": 1})
    feeds, outputs = samples(ran.inputs, np.random.default_rng(seed + 1000)), list(ran.outputs)
    expected = results(graph, outputs, feeds)
    if expected[0] is None or differ(expected, results(graph, outputs, feeds)):
        return Counter({"graphs that are random or do not run": 1})
    kinds = faults(graph, rng)
    picks = rng.choices(list(kinds), k=FAULTS) if kinds else []
    for edit, kind in {rng.choice(kinds[kind]): kind for kind in picks}.items():
        try:
            found = results(patchlang.apply(path, text=edit, verify=False).graph, outputs, feeds)
        except patchlang.MisfitError:
            continue
        if any(old is not None and new is None for old, new in zip(expected, found, strict=True)):
            counts.update(["break the graph", *["break the graph, and pass"] * passes(path, edit)])
        elif not differ(expected, found):
            counts["do not matter"] += 1
        else:
            counts.update(["matter", f"matter: {kind}"])
            if passes(path, edit):
                counts["missed"] += 1
                print(f"missed in {path.name}: {edit}", flush=True)
    edits = [SAME_AS[node.op].format(f"`{node.name}`") for node in filter(is_float, graph.node) if node.op in SAME_AS]
    for edit in rng.sample(edits, min(HARMLESS, len(edits))):
        counts["harmless"] += 1
        if not passes(path, edit):
            counts["false alarms"] += 1
            print(f"false alarm in {path.name}: {edit}", flush=True)
    return counts + Counter(graphs=1)


if __name__ == "__main__":
    folder, total = Path(os.environ["PATCHLANG_CORPUS"]), Counter({"missed": 0, "false alarms": 0})
    for row in csv.DictReader((folder / "MANIFEST.tsv").read_text().splitlines(), delimiter="\t"):
        is_wanted = any(word in row["path"] for word in sys.argv[2:] or [""])
        if is_wanted and row["kind"].startswith("graphdef") and not row["runs"].startswith("no"):
            print(row["path"], file=sys.stderr)
            total.update(measure(folder / row["path"], int(sys.argv[1]) if sys.argv[1:] else 0))
    print(*(f"{count:6}  {what}" for what, count in sorted(total.items())), sep="\n")
