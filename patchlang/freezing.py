"""The task of making a frozen graph, which is checked against its source."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from .bundles.freezing import freeze
from .diagnostics import Source, Span
from .formats.files import GraphFile, encode_binary
from .formats.models import with_signature
from .graph.flaws import blaming_flaws
from .graph.snapshot import Record, Ref, Snapshot
from .runtime.client import TensorFlow
from .task import Task
from .verify.check import Check
from .verify.claims import Feed, Unchanged
from .verify.proving import Unproven, prove


class Freezing(Task):
    _ADJECTIVE = "frozen"

    def __init__(self, file: GraphFile, tf: TensorFlow, progress: Callable[[str], None]) -> None:
        super().__init__(with_signature(file), tf, progress)
        self.unpacked.require_weights(tf)

    def run(self, outputs: Sequence[str]) -> GraphFile:
        self.progress("freezing")
        with blaming_flaws(lambda: self.job.model):
            self.notes = freeze(self.job, self.unpacked, outputs)
        self._final = final = self.job.finish()
        records = self.job.model.records()
        encoded = encode_binary(records, final.header)
        snapshot = replace(encoded.reread(records), outputs=final.outputs)
        self._frozen = GraphFile(f"{self.file.name} (frozen)", encoded, snapshot)
        return self._frozen

    def check_for_patching(self, feeds: Mapping[Ref, Feed]) -> list[str]:
        """Gives notes. The feeds are meant for the patched graph, so they are only the last resort."""
        self.bench.substitute(self._final, self._frozen.snapshot)
        unproven = self._prove(Check(self.bench, self.job.original, {}, {}, adjective=self._ADJECTIVE))
        if unproven and unproven.needs_inputs and feeds:
            unproven = self._prove(Check(self.bench, self.job.original, {}, feeds, adjective=self._ADJECTIVE))
        return [f"the freezing is not checked: {unproven.reason}"] if unproven else []

    def _finished(self) -> tuple[Snapshot, GraphFile, list[Record]]:
        return self._final, self._frozen, self._frozen.snapshot.records

    def _verify(self, check: Check, final: Snapshot) -> None:
        super()._verify(check, final)
        self._prove(check)

    def _prove(self, check: Check) -> Unproven | None:
        statement = "expect unchanged"
        span = Span(Source("freeze", statement), 0, len(statement))
        reason = "the frozen graph differs from its source"
        return prove(check, Unchanged(span, reason, None, self._final, {}, self.job.original, (), if_comparable=True))


def frozen(file: GraphFile, tf: TensorFlow, progress: Callable[[str], None], outputs: Sequence[str] = ()) -> GraphFile:
    """Any model as a GraphDef, unchecked. `outputs` count only if it has no signature."""
    if file.bundle is None:
        return file
    return Freezing(file, tf, progress).run(() if file.bundle.signatures else outputs)
