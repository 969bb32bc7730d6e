"""Patch and check every model that patchlang.yaml lists."""

from __future__ import annotations

import os
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from ..diagnostics import PatchlangError
from ..formats.sparing import spare
from ..wording import printable
from . import options, terminal

if TYPE_CHECKING:
    from ..tools.build.outcome import Outcome

_CONFIG = "patchlang.yaml"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("config", metavar="FILE", type=Path, nargs="?", default=Path(), help=f"default: {_CONFIG}")
    parser.add_argument("--check", action="store_true", help="write no model")
    parser.add_argument("--force", action="store_true", help="also run the entries that are up to date")
    parser.add_argument("--shard", metavar="I/N", type=_shard, default=slice(None), help="run one of N parts, from 1")
    meaning = "the most entries at once (default: one for each core, as memory allows)"
    parser.add_argument("-j", "--jobs", metavar="N", type=options.count, default=os.cpu_count() or 1, help=meaning)
    parser.add_argument("--junit", metavar="FILE", type=Path, help="write a JUnit XML report")
    parser.add_argument("--markdown", metavar="FILE", type=Path, help="write a Markdown summary")
    meaning = "annotate failing lines for GitHub Actions (default: when run there)"
    parser.add_argument("--github", action="store_true", default=os.getenv("GITHUB_ACTIONS") == "true", help=meaning)


def run(arguments: Namespace) -> int:
    from ..tools.build import build, cache, reports
    from ..tools.build.config import read_config
    from ..tools.build.outcome import Outcome

    path = arguments.config / _CONFIG if arguments.config.is_dir() else arguments.config
    try:
        entries = read_config(path)[arguments.shard]
    except PatchlangError as error:
        if arguments.github:
            print(reports.annotation(error.to_json(), "patchlang"), file=sys.stderr)
        _report(arguments, [Outcome(str(path), str(path), "failed", error.message, str(error), error=error.to_json())])
        raise
    spare(*(entry.path(each) for entry in entries for each in (entry.model, *entry.patches)))
    outcomes, width = [], max((len(entry.name) for entry in entries), default=0)
    for outcome in build(entries, writes=not arguments.check, force=arguments.force, jobs=arguments.jobs):
        outcomes.append(outcome)
        if not arguments.json:
            line = f"{outcome.status:7}  {outcome.output:{width}}  {'' if outcome.error else outcome.summary}"
            print(reports.defused(printable(line.rstrip())), flush=True)
        if outcome.error:
            print(reports.defused(outcome.text), file=sys.stderr)
            if arguments.github:
                print(reports.annotation(outcome.error, outcome.output), file=sys.stderr)
    code = max((int(outcome.error["exit_code"]) for outcome in outcomes if outcome.error), default=0)
    if arguments.json:
        described = [{key: value for key, value in asdict(each).items() if key != "text"} for each in outcomes]
        terminal.print_json({"ok": not code, "tools": cache.tools(), "entries": described})
    else:
        print(reports.tally(outcomes), flush=True)
    for entry, outcome in zip(entries, outcomes, strict=True):
        spare(*(entry.folder / name for name in outcome.read | outcome.written))
    _report(arguments, outcomes)
    return code


def _report(arguments: Namespace, outcomes: list[Outcome]) -> None:
    from ..formats.writing import write_file
    from ..tools.build import reports

    for file, report in ((arguments.junit, reports.junit), (arguments.markdown, reports.markdown)):
        if file:
            write_file(file, [report(outcomes)])


def _shard(text: str) -> slice:
    parts = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
        raise ArgumentTypeError(f"expected a part such as 2/8, counted from 1, but found {text}")
    return slice(int(parts[1]) - 1, None, int(parts[2]))
