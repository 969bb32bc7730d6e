"""A build's outcomes in the forms that CI systems show. Text from a model or a patch stays text in each."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ...wording import printable
from .outcome import Outcome


def tally(outcomes: Sequence[Outcome]) -> str:
    counts = Counter(outcome.status for outcome in outcomes)
    return ", ".join(f"{number:,} {status}" for status, number in sorted(counts.items())) or "nothing to build"


def junit(outcomes: Sequence[Outcome]) -> bytes:
    counts = Counter(outcome.status for outcome in outcomes)
    totals = {"tests": len(outcomes), "failures": counts["failed"], "errors": 0, "skipped": counts["skipped"]}
    totals["time"] = round(sum(outcome.seconds for outcome in outcomes))
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", {key: str(value) for key, value in totals.items()}, name="patchlang")
    for each in outcomes:
        names = {"classname": printable(each.model), "name": printable(each.output)}
        case = SubElement(suite, "testcase", names, time=str(each.seconds))
        if each.error:
            case.attrib |= {key: printable(str(each.error[key])) for key in ("file", "line") if key in each.error}
            SubElement(case, "failure", message=printable(each.summary)).text = each.text
        else:
            if each.status == "skipped":
                SubElement(case, "skipped", message="up to date")
            SubElement(case, "system-out").text = each.text
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def markdown(outcomes: Sequence[Outcome]) -> bytes:
    lines = [f"## patchlang: {tally(outcomes)}", "", "| Status | Model | Output | Result |", "|---|---|---|---|"]
    for each in outcomes:
        cells = (_code(cell).replace("|", "\\|") for cell in (each.model, each.output, each.summary))
        lines.append(f"| {'**failed**' if each.error else each.status} | {' | '.join(cells)} |")
    for each in outcomes:
        if each.status != "skipped":
            fence = "``" + _ticks(each.text)
            lines.append(f"\n<details{' open' if each.error else ''}><summary>\n\n{_code(each.output)}\n\n</summary>")
            lines.append(f"\n{fence}\n{each.text}\n{fence}\n\n</details>")
    return "\n".join([*lines, ""]).encode()


def _code(text: str) -> str:
    return f"{_ticks(text)} {printable(text)} {_ticks(text)}"


def _ticks(text: str) -> str:
    """More backticks than the text has in a row."""
    return "`" + max(re.findall("`+", text), key=len, default="")


def annotation(error: dict[str, Any], title: str) -> str:
    """GitHub Actions shows this beside the line. It wants the path from the root of the repo."""
    settings = {"title": title}
    if "file" in error:
        file = os.path.relpath(error["file"], os.environ.get("GITHUB_WORKSPACE"))
        settings = {"file": file, "line": error["line"], "col": error["column"]} | settings
    spelled = ",".join(f"{key}={_escaped(printable(str(value)), ':,')}" for key, value in settings.items())
    return f"::error {spelled}::" + "%0A".join(
        _escaped(printable(line)) for line in (error["message"], *error["notes"])
    )


def defused(text: str) -> str:
    """Text that GitHub's runner does not take for a command."""
    return re.sub(r"^(\s*:)(?=:)|(##)(?=\[)", r"\1\2 ", text, flags=re.MULTILINE)


def _escaped(text: str, more: str = "") -> str:
    return re.sub(f"[%{more}]", lambda found: f"%{ord(found[0]):02X}", text)
