"""One model on its way from the file that it was read from to the one that is written."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from .bundles.repacking import Repacked, repack
from .bundles.unpacking import unpack
from .diagnostics import Source, Span
from .engine.job import Job
from .engine.run import run_patch
from .formats.files import Encoded, GraphFile
from .formats.sparing import release
from .formats.writing import write_file
from .graph import ops
from .graph.flaws import blaming_flaws
from .graph.snapshot import Record, Ref, Snapshot
from .report import Report, Result
from .runtime.client import TensorFlow
from .runtime.inputmeta import MetaInput, matched, read_inputmeta
from .syntax import tree
from .verify.bench import Bench
from .verify.check import Check
from .verify.claims import Feed
from .verify.proving import prove

_PREPROCESS = "std/preprocess"


class Task:
    _ADJECTIVE = "patched"

    def __init__(self, file: GraphFile, tf: TensorFlow, progress: Callable[[str], None]) -> None:
        self.file, self.progress = file, progress
        self.source = file  # what the report says that the result is made from
        self.unpacked = unpack(file, tf)
        self.job = Job(file.name, self.unpacked.snapshot, tf)
        self.job.output_keys = self.unpacked.names("outputs")
        self.bench = Bench(tf, self.job.model.externs, progress, self.unpacked.stored, bool(self.unpacked.signatures))
        self.notes: list[str] = []
        self._feeds: Mapping[str, Any] = {}
        self._ports: dict[str, MetaInput] = {}

    def set_feeds(self, feeds: Mapping[str, Any], inputmeta: Path | None = None) -> None:
        """The caller's data. It is matched with inputs only at the end, since a patch may add some."""
        self._feeds = feeds
        if inputmeta:
            nodes, model = self.job.model.main.with_op(ops.PLACEHOLDERS), self.job.model
            names = list(self.unpacked.names("inputs")) or [n.name for n in nodes if model.declared_shape(n) != ()]
            self._ports = matched(read_inputmeta(inputmeta), names)
            name, port = next(iter(self._ports.items()))
            self.job.presets[_PREPROCESS] = port.parameters() | {"input": self._nodes_for(name)[0]}

    @cached_property
    def given(self) -> dict[Ref, Feed]:
        job = self.job
        # A graph that now does the preprocessing takes the samples as they are.
        is_raw = bool(self._ports) and _PREPROCESS in job.used_presets
        samples = {name: port.samples(job.tf, is_raw and not i) for i, (name, port) in enumerate(self._ports.items())}
        feeds = samples | dict(self._feeds)
        return {
            ref: feed
            for key, value in feeds.items()
            for ref, feed in job.given(key, self._nodes_for(key), value).items()
        }

    def _nodes_for(self, key: str) -> list[str]:
        node = self.job.model.main.names.get(key)
        return [key] if node and node.op in ops.INPUTS else self.unpacked.names("inputs").get(key, [key])

    def patch(self, patches: Sequence[Sequence[tree.Statement]], params: Mapping[str, Any]) -> None:
        for statements in patches:
            run_patch(self.job, statements, params, self.progress)

    def conclude(self, path: Path | None, verify: bool, sources: Collection[Source] = ()) -> Result:
        """Check the edited model, and write it."""
        with blaming_flaws(lambda: self.job.model):
            return self._conclude(path, verify, sources)

    def _conclude(self, path: Path | None, verify: bool, sources: Collection[Source]) -> Result:
        job, bench = self.job, self.bench
        final, file, records = self._finished()
        encoded = file.encode(records, final.header, path is not None and not file.bundle and file.writes_text(path))
        written = Snapshot({record.id: record for record in records}, final.header, outputs=final.outputs)
        if verify or job.claims:
            written = replace(encoded.reread(records), outputs=final.outputs)
            bench.substitute(final, written)
        check = Check(bench, job.original, job.feeds, self.given, self.unpacked.groups, self._ADJECTIVE)
        repacked = repack(self.unpacked, job, bench.lineage(job.original, final)) if file.bundle else None
        if verify:
            self._verify(check, final)
        if verify and repacked:
            check.imports(repacked.encoded.decode(), self.file.snapshot)
        expectations = [
            (claim.span, unproven.reason if (unproven := prove(check, claim)) else None) for claim in job.claims
        ]
        if path:
            self._write(path, encoded, repacked)

        notes = [*check.notes, *self.notes]
        if repacked:
            written = repacked.graph
            notes += repacked.notes
        if not verify:
            notes.append("the automatic check was skipped")
        sizes = self.source.snapshot.size, written.size
        told = _worth_telling(expectations, sources)
        report = Report(self.source.name, sizes, job.steps, check.verdicts, told, notes, str(path) if path else None)
        return Result(report, written)

    def _finished(self) -> tuple[Snapshot, GraphFile, list[Record]]:
        """The edited graph, the file whose form it takes, and its nodes in the order to write."""
        return self.job.finish(), self.file, self.job.model.records()

    def _verify(self, check: Check, final: Snapshot) -> None:
        self.unpacked.require_weights(self.job.tf)
        check.automatic(final)

    def _write(self, path: Path, encoded: Encoded, repacked: Repacked | None) -> None:
        self.progress(f"writing {path}")
        model = Path(self.file.name)
        if repacked:
            release(repacked.bundle.file)
            repacked.write(path, model.is_dir())
        else:
            if not self.file.bundle:  # a frozen graph lacks much of its source
                release(model)
            write_file(path, encoded.chunks())


def _worth_telling(
    expectations: list[tuple[Span, str | None]], sources: Collection[Source]
) -> list[tuple[Span, str | None]]:
    """The expectations of a used patch are worth a line only if they add a reason why they were not checked."""
    own = [(span, why) for span, why in expectations if span.source in sources]
    reasons = {why: span for span, why in reversed(expectations) if why and all(why != told for _, told in own)}
    return list(dict.fromkeys(own + [(span, why) for why, span in reasons.items()]))
