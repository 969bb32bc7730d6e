"""One model on its way from the file that it was read from to the one that is written."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from .bundles.freezing import freeze
from .bundles.repacking import Repacked, repack
from .bundles.unpacking import unpack
from .diagnostics import Source, Span
from .engine.job import Job
from .engine.run import run_patch
from .formats.files import Encoded, GraphFile, encode_binary
from .formats.models import with_signature
from .formats.sparing import release
from .formats.writing import write_file
from .graph import ops
from .graph.flaws import blaming_flaws
from .graph.snapshot import Ref, Snapshot
from .report import Report, Result
from .runtime.client import TensorFlow
from .runtime.inputmeta import Port, matched, read_inputmeta
from .syntax import tree
from .verify.bench import Bench
from .verify.check import Check
from .verify.claims import Feed, Unchanged

_PREPROCESS = "std/preprocess"


class Task:
    def __init__(
        self, file: GraphFile, tf: TensorFlow, progress: Callable[[str], None], freezing: Task | None = None
    ) -> None:
        """`freezing` is the task that has made this file."""
        self.file, self.unpacked = file, unpack(file, tf)
        self.job = Job(file.name, self.unpacked.snapshot, tf)
        self.bench = Bench(tf, self.job.model.externs, progress, self.unpacked.stored)
        self._freezing, self._progress = freezing, progress
        self._frozen: tuple[Snapshot, GraphFile] | None = None
        self._feeds: Mapping[str, Any] = {}
        self._ports: dict[str, Port] = {}
        self._notes: list[str] = []

    def take(self, feeds: Mapping[str, Any], inputmeta: Path | None) -> None:
        """The caller's data. It is matched with inputs only at the end, since a patch may add some."""
        self._feeds = feeds
        if inputmeta:
            nodes, model = self.job.model.main.with_op(ops.PLACEHOLDERS), self.job.model
            names = list(self.unpacked.names("inputs")) or [n.name for n in nodes if model.declared_shape(n) != ()]
            self._ports = matched(read_inputmeta(inputmeta), names)
            name, port = next(iter(self._ports.items()))
            self.job.presets[_PREPROCESS] = port.parameters() | {"input": self._nodes_for(name)[0]}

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
            run_patch(self.job, statements, params, self._progress)

    def freeze(self, outputs: Sequence[str]) -> GraphFile:
        self._progress("freezing")
        self.unpacked.require_weights(self.job.tf)
        with blaming_flaws(lambda: self.job.model):
            self._notes = freeze(self.job, self.unpacked, outputs)
        final, records = self.job.finish(), self.job.model.records()
        encoded = encode_binary(records, final.header)
        file = GraphFile(f"{self.file.name} (frozen)", encoded, replace(encoded.reread(records), outputs=final.outputs))
        self._frozen = final, file
        self.bench.substitute(final, file.snapshot)
        return file

    def conclude(self, path: Path | None, verify: bool, sources: Collection[Source] = ()) -> Result:
        """Check the edited model, and write it."""
        with blaming_flaws(lambda: self.job.model):
            return self._conclude(path, verify, sources)

    def _conclude(self, path: Path | None, verify: bool, sources: Collection[Source]) -> Result:
        job, bench = self.job, self.bench
        final, file = self._frozen or (job.finish(), self.file)
        records = file.snapshot.records if self._frozen else job.model.records()
        as_text = path is not None and not file.bundle and file.writes_text(path)
        encoded = file.encode(records, final.header, as_text)
        written = Snapshot({record.id: record for record in records}, final.header, outputs=final.outputs)
        if (verify or job.claims) and (as_text or not self._frozen):
            written = replace(encoded.reread(records), outputs=final.outputs)
            bench.substitute(final, written)
        given = self.given()
        repacked = repack(self.unpacked, job, bench.lineage(job.original, final)) if file.bundle else None
        notes = [*self._notes, *(repacked.notes if repacked else ())]
        if self._freezing:
            notes += self._freezing._notes + (self._freezing._check_freezing(job.feeds | given) if verify else [])
        check = Check(
            bench, job.original, job.feeds, given, self.unpacked.groups, "frozen" if self._frozen else "patched"
        )
        if verify:
            self.unpacked.require_weights(job.tf)
            check.automatic(final)
            if repacked:
                check.imports(repacked.encoded.decode(), self.file.snapshot)
            if self._frozen:
                self._prove_frozen(check)
        expectations = _worth_telling([(claim.span, check.prove(claim)) for claim in job.claims], sources)
        if path:
            self._write(path, encoded, repacked)
        written = repacked.graph if repacked else written
        notes = [*check.notes, *notes, *["the automatic check was skipped"] * (not verify)]
        sizes = (self._freezing or self).file.snapshot.size, written.size
        name = (self._freezing or self).file.name
        report = Report(name, sizes, job.steps, check.verdicts, expectations, notes, str(path) if path else None)
        return Result(report, written)

    def _write(self, path: Path, encoded: Encoded, repacked: Repacked | None) -> None:
        self._progress(f"writing {path}")
        model = Path(self.file.name)
        if repacked:
            release(repacked.bundle.file)
            repacked.write(path, model.is_dir())
        else:
            if not self.file.bundle:  # a frozen graph lacks much of its source
                release(model)
            write_file(path, encoded.chunks())

    def _check_freezing(self, feeds: Mapping[Ref, Feed]) -> list[str]:
        """The feeds are meant for the patched graph, so they are only the last resort."""
        for tried in ({}, feeds):
            why = self._prove_frozen(Check(self.bench, self.job.original, {}, tried, what="frozen"))
            if not why or not feeds or not why.startswith("neither"):
                break
        return [f"the freezing is not checked: {why}"] if why else []

    def _prove_frozen(self, check: Check) -> str | None:
        assert self._frozen
        span, reason = Span(Source("freeze", "expect unchanged"), 0, 16), "the frozen graph differs from its source"
        return check.prove(Unchanged(span, reason, None, self._frozen[0], {}, self.job.original, (), True))


def frozen(file: GraphFile, tf: TensorFlow, progress: Callable[[str], None], outputs: Sequence[str] = ()) -> GraphFile:
    """Any model as a GraphDef, unchecked. `outputs` count only if it has no signature."""
    if file.bundle is None:
        return file
    return Task(with_signature(file), tf, progress).freeze(() if file.bundle.signatures else outputs)


def _worth_telling(
    expectations: list[tuple[Span, str | None]], sources: Collection[Source]
) -> list[tuple[Span, str | None]]:
    """The expectations of a used patch are worth a line only if they add a reason why they were not checked."""
    own = [(span, why) for span, why in expectations if span.source in sources]
    reasons = {why: span for span, why in reversed(expectations) if why and all(why != told for _, told in own)}
    return list(dict.fromkeys(own + [(span, why) for why, span in reasons.items()]))
