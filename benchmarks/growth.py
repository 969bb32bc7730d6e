"""Times every command, pass and library patch on small and large models, to show how the cost grows.

python benchmarks/growth.py [tiny|transformer|nodes|flows|megabytes ...] [WORD ...] [RUNS]

A WORD keeps only the jobs that have it in their name. With RUNS, each takes the best of so many.
"""

import sys

from measure import best, cost
from models import BUILD, model
from run import OUT, RELUS

from patchlang.syntax.library import library

SIZES = {"tiny": ["nodes-26"], "transformer": ["transformer-12"]}
SIZES |= {"nodes": ["nodes-10000", "nodes-100000"], "megabytes": ["megabytes-190", "megabytes-1900"]}
SIZES |= {"flows": ["flows-10000", "flows-100000"]}
PASSES = ["fold constants", "fold branches", "inline functions", "unroll loops", "merge duplicates", "prune"]
API = "import sys, patchlang; patchlang.apply(sys.argv[1], text=sys.argv[2]).graph"
# How the machine itself copes with more bytes.
COPY = "import sys, pathlib; pathlib.Path(sys.argv[2]).write_bytes(pathlib.Path(sys.argv[1]).read_bytes())"


def jobs(name):
    path, config = model(name), BUILD / f"{name}.yaml"
    config.write_text(f"models: {{model: {path.name}, patches: std/strip-debug, output: {OUT.name}}}")
    commands = {
        "--help": ["--help"],
        "apply": ["apply", path, "-e", RELUS, "-o", OUT],
        "diff": ["diff", path, OUT, "-o", BUILD / "out.gpatch"],
        "inspect": ["inspect", path],
        "inspect --nodes": ["inspect", path, "--nodes"],
        "find": ["find", path, "Relu|Relu6($x)"],
        "run": ["run", path],
        "convert": ["convert", path, BUILD / "out.pbtxt"],
        "convert back": ["convert", BUILD / "out.pbtxt", OUT],
        "check": ["check", path, "--target", "opencv", "--fix", BUILD / "fix.gpatch"],
        "freeze": ["freeze", model(f"saved-{name}"), "-o", OUT],
        "build": ["build", config, "--force"],
        "view": ["view", path, "-o", BUILD / "out.html"],
        "view a patch": ["view", path, "-e", RELUS, "-o", BUILD / "out.html"],
    }
    commands |= {name: ["apply", path, "-e", name, "--check"] for name in [*PASSES, "sort nodes"]}
    commands |= {name: ["apply", path, name, "--check"] for name in library()}
    scripts = {"Python": ["-c", API, path, RELUS], "a plain copy": ["-c", COPY, path, OUT]}
    return {name: ["-m", "patchlang", *words] for name, words in commands.items()} | scripts


def measured(name, arguments, runs):
    return best([once(name, arguments) for _ in runs])


def once(name, arguments):
    """Replacing an older output would time the disk, since the new one is then synced."""
    if name not in ("diff", "convert back"):  # which read what the job before them wrote
        (BUILD / "out.pbtxt").unlink(missing_ok=True)
    if name != "diff":
        OUT.unlink(missing_ok=True)
    return cost(*arguments, allowed=range(4))


def ratios(small, large):
    """A process may end before its memory is first looked at."""
    memory = f", {large.gigabytes / small.gigabytes:.1f}x" if small.gigabytes else ""
    return f"{large.seconds / small.seconds:.1f}x{memory}"


if __name__ == "__main__":
    words = [word for word in sys.argv[1:] if word not in SIZES and not word.isdigit()]
    runs = range(max(map(int, filter(str.isdigit, sys.argv[1:])), default=1))
    for kind in [kind for kind in sys.argv[1:] if kind in SIZES] or SIZES:
        tables = [jobs(name) for name in SIZES[kind]]
        names = [name for name in tables[0] if any(word in name for word in words or [""])]
        print(f"\n| {kind} | {' | '.join(SIZES[kind])} | Growth |\n|---|{'---|' * len(tables)}---|", flush=True)
        smaller = [{name: measured(name, table[name], runs) for name in names} for table in tables[:-1]]
        for name in names:
            costs = [*(each[name] for each in smaller), measured(name, tables[-1][name], runs)]
            growth = ratios(*costs) if smaller else ""
            cells = [str(each) + f" (exit {each.code})" * bool(each.code) for each in costs]
            print(f"| {name} | {' | '.join(cells)} | {growth} |", flush=True)
