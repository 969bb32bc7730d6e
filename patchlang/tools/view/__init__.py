"""One HTML file that shows a graph, or what patches change in it. It needs nothing but a browser."""

from __future__ import annotations

import hashlib
import json
from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import Any

from ...diagnostics import PatchlangError
from ...engine.job import Step
from ...report import Report, effect
from ...task import Task
from ...wording import counted, printable
from .items import Item, compared, of_graph
from .sheets import sheets

_MOST_LETTERS = 600  # of a statement


def graph_page(task: Task) -> bytes:
    return _page(task.file.name, of_graph(task.job.shapes), {})


def patch_page(task: Task, verdict: Report | PatchlangError) -> bytes:
    job, bench = task.job, task.bench
    before, after = (bench.shapes(bench.model(snapshot)) for snapshot in (job.original, job.model.latest))
    if isinstance(verdict, Report):
        statuses = {each.status for each in verdict.outputs}
        kind, lines = "unchanged" if statuses == {"unchanged"} else "passed", verdict.findings()
    else:
        kind, lines = "failed", str(verdict).split("\n")
    check = {"kind": kind, "lines": list(map(printable, lines))}
    return _page(task.file.name, compared(before, after, job.steps), {"check": check, "steps": _steps(job.steps)})


def _steps(steps: Sequence[Step]) -> list[dict[str, Any]]:
    return [
        {
            "place": printable(f"{step.span.source.name}:{step.span.line}"),
            "text": "\n".join(map(printable, step.span.text[:_MOST_LETTERS].expandtabs(4).split("\n"))),
            "effect": "; ".join(filter(None, [effect(step), *map(printable, step.notes[:6])])),
        }
        for step in steps
    ]


def _page(name: str, items: list[Item], more: dict[str, Any]) -> bytes:
    drawn, homes = sheets(printable(name), items)
    nodes = [
        {key: value for key in ("name", "op", "types", "attrs", "status", "was", "steps") if (value := getattr(i, key))}
        | {"sheet": homes[i], "inputs": [[link.source.index, link.kind, link.port, link.status] for link in i.inputs]}
        for i in items
    ]
    size = counted(sum(item.status != "removed" and item.op != "argument" for item in items), "node")
    data = json.dumps({"size": size, "nodes": nodes, "sheets": drawn} | more, separators=(",", ":"))
    html, style, script = (
        Path(__file__).with_name(f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    )
    policy = f"default-src 'none'; style-src {_allowed(style)}; script-src {_allowed(script)}"
    return (
        Template(html).substitute(policy=policy, style=style, script=script, data=data.replace("<", "\\u003c")).encode()
    )


def _allowed(code: str) -> str:
    """The browser runs this code and no other, and loads nothing."""
    return f"'sha256-{b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"
