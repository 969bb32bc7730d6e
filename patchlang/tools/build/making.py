"""Applies one entry's patches, and notes each file that this reads."""

from __future__ import annotations

import glob
import json
import os
import re
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

from ...access import accessing, read_source, reporting_system_errors, watching
from ...api import apply
from ...diagnostics import InputError, PatchlangError, Source, located
from ...engine.run import refuse_unknown
from ...formats.destinations import Place
from ...formats.places import is_among
from ...report import Report
from ...resources import PATCHES
from ...syntax.library import locate
from ...syntax.parser import parse_parameter, parse_patch
from ...wording import counted
from .cache import digest, files_of
from .config import SIDE_BY_SIDE, Entry, Setting
from .outcome import Outcome, Status


def make(entry: Entry, writes: bool) -> Outcome:
    start, demand = time.monotonic(), _demand(entry)
    read: dict[str, str | None] = {}

    def key(path: Path) -> str:
        return Path(os.path.relpath(path, entry.folder)).as_posix()

    def note(path: Path, verb: str) -> None:
        """Before it is read, so that a change in between makes the next build run again."""
        if verb != "read":
            return
        if is_among(path, entry.all_outputs):
            raise InputError(f"{path} is read here, but is an output of this build", SIDE_BY_SIDE)
        if key(path) not in read and not path.is_relative_to(PATCHES):
            read[key(path)] = digest(path)

    try:
        with reporting_system_errors(), watching(note):
            report = _apply(entry, demand, writes)
        written = {key(Path(report.written)): digest(Path(report.written))} if report.written else {}
        status: Status = "built" if writes else "checked"
        outcome = Outcome(report.model, report.written or entry.name, status, _summary(report), str(report))
        outcome.report, outcome.written = report.to_json(), written
    except PatchlangError as error:
        if entry.target and error.span and error.span.source is demand:
            error.span = entry.target.span
        outcome = Outcome.failure(entry, error)
    read = {name: sha for name, sha in read.items() if files_of(entry.folder / name)}  # less Keras's export
    return replace(outcome, read=read, seconds=round(time.monotonic() - start, 3))


def _apply(entry: Entry, demand: Source, writes: bool) -> Report:
    def existing(setting: Setting) -> Path:
        if re.fullmatch(r"[\d.]+|true|false", setting.text) and not entry.path(setting).exists():
            raise InputError("expected a path", f"a patch can say `feed NAME = {setting.text}`", span=setting.span)
        with located(setting.span), accessing(path := entry.path(setting)):
            path.stat()
        return path

    model = entry.path(entry.model)
    if glob.has_magic(entry.model.text) and not files_of(model):
        raise InputError(f"no model matches {entry.model.text}")
    sources = [_source(entry, patch) for patch in entry.patches]
    statements = [each for source in sources for each in parse_patch(source)] if entry.params else []
    params = {}
    for name, value in entry.params.items():
        with located(value.span):
            refuse_unknown({name: value}, statements, "the patch")
            params[name] = parse_parameter(name, value.text)
    return apply(
        model,
        [*sources, demand],
        output=entry.path(entry.output) if entry.output else Place.BESIDE,
        dry_run=not writes,
        params=params,
        feeds={name: existing(path) for name, path in entry.feeds.items()},
        inputmeta=existing(entry.inputmeta) if entry.inputmeta else None,
        outputs=entry.freeze,
        signature=entry.signature,
        tags=entry.tags,
        load_ops=list(map(existing, entry.load_ops)),
        timeout=entry.timeout,
    ).report


def _source(entry: Entry, patch: Setting) -> Source:
    with located(patch.span):
        return replace(read_source(*locate(patch.text, entry.folder)), used_at=patch.span)


def _demand(entry: Entry) -> Source:
    """The target as a last patch, which stands at the target's line."""
    target, name = entry.target, entry.model.span.source.name
    text = target and "\n" * (target.span.line - 1) + f"expect target {json.dumps(target.text, ensure_ascii=False)}"
    return Source(name, text or "", entry.folder)


def _summary(report: Report) -> str:
    statuses = Counter(verdict.status for verdict in report.outputs)
    parts = [f"{counted(number, 'output')} {status}" for status, number in statuses.items()]
    return ", ".join([f"{report.nodes[0]:,} -> {counted(report.nodes[1], 'node')}", *parts])
