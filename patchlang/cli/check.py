"""Show what a converter or runtime cannot run in a model, and write a patch that mends it."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..resources import PATCHES
from ..runtime import process
from ..wording import counted
from . import options, terminal


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)
    names = ", ".join(sorted(path.stem for path in PATCHES.glob("targets/*.yaml") if path.stem != "base"))
    parser.add_argument("--target", required=True, metavar="NAME", help=f"{names}, or the path of your own profile")
    parser.add_argument("--input", metavar="'x: [1, 8]'", action="append", default=[], help="an input to deploy")
    parser.add_argument("--output", metavar="NAME", action="append", default=[], help="an output to deploy")
    parser.add_argument("--fix", metavar="FILE", type=Path, help="write a patch that mends what it can")
    options.add_runtime(parser)


def run(arguments: Namespace) -> int:
    process.warm_up()
    from ..formats.writing import write_file
    from ..freezing import frozen
    from ..runtime.client import TensorFlow
    from ..targets.profile import built_in, load_profile
    from ..tools.fix import best_patch, refuse_to_replace
    from ..tools.targeting import Deployment, described

    if arguments.fix:
        refuse_to_replace(arguments.fix)
    profile = load_profile(arguments.target)
    with (
        terminal.progress() as progress,
        TensorFlow(arguments.load_op, arguments.timeout) as tf,
        options.model(arguments) as file,
    ):
        graph = frozen(file, tf, progress, arguments.output)
        deployment = Deployment(graph, tf, profile, arguments.input, arguments.output)
        stages = deployment.mend(progress)
        stage = stages[-1]
        if arguments.fix:
            # A patch names a profile by its path from the patch.
            is_own = arguments.target not in built_in()
            target = (
                Path(os.path.relpath(arguments.target, arguments.fix.parent)).as_posix() if is_own else profile.name
            )
            text, stage = best_patch(deployment, stages, target, arguments.fix.parent, progress)
            write_file(arguments.fix, [text.encode()])
        mends, left = dict(reversed(stage.mends)), {obstacle.cause for obstacle in stage.obstacles}
        facts = {
            "model": str(arguments.model),
            "target": {
                "name": profile.name,
                "summary": profile.summary,
                "source": profile.source,
                "tested": profile.tested,
            },
            "found": [
                described(each, stages[0].job) | {"mended": each.cause not in left, "mend": mends.get(each.cause)}
                for each in stages[0].obstacles
            ],
            "left": [described(each, stage.job) for each in stage.obstacles],
            "frozen_first": bool(file.bundle),
            "written": arguments.fix and str(arguments.fix),
        }
    if arguments.json:
        terminal.print_json(facts | {"ok": not facts["found"]})
    else:
        terminal.print_lines(_lines(facts))
    return int(bool(facts["found"]))


def _lines(facts: dict[str, Any]) -> Iterator[str]:
    target, found, left = facts["target"], facts["found"], facts["left"]
    yield f"{target['name']} {'cannot' if found else 'can'} run {facts['model']}"
    for each in found:
        yield from ["", f"{each['cause']} ({counted(each['count'], 'node')})", f"    at {each['example']}"]
        yield f"    mend: {each['mend'] or ('one of the others covers it' if each['mended'] else 'none')}"
    for each in left:
        yield from ["", f"not mended: {each['cause']} ({counted(each['count'], 'node')})", f"    at {each['example']}"]
        if each["cut"]:
            yield f"    to cut it off, and do that part in your own code: {each['cut']}"
    if not target["tested"]:
        yield from ["", "this profile has not been tested against the real thing"]
    if facts["written"]:
        yield from ["", f"wrote {facts['written']}" + (", which mends all of it" if found and not left else "")]
        if facts["frozen_first"]:
            yield "it is for the frozen graph, so apply it with -o FILE.pb"
    elif found and (not left or any(each["mended"] for each in found)):
        yield from ["", "--fix FILE writes these mends as a patch"]
