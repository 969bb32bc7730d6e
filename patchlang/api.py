"""`apply`: load the model, run the patches, check the result and write it."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

from .diagnostics import InputError, Source
from .engine.job import Job
from .engine.run import refuse_unknown, run_patch
from .formats.binary import BinaryGraph
from .formats.files import Encoded, ModelLike, read_model, write_file
from .graph import schema
from .graph.snapshot import Snapshot
from .report import Report
from .runtime.client import TensorFlow
from .runtime.process import DEFAULT_TIMEOUT
from .syntax.library import locate
from .syntax.parser import parse_patch, read_patch
from .verify.bench import Bench
from .verify.check import Check

PathLike: TypeAlias = "str | os.PathLike[str]"
PatchLike: TypeAlias = "PathLike | Source"


@dataclass
class Result:
    """Unpacks as `graph, report`."""

    report: Report
    _snapshot: Snapshot

    @cached_property
    def graph(self) -> schema.GraphDef:
        """TensorFlow's own `GraphDef` if the program has imported TensorFlow, else a message just like it."""
        binary = BinaryGraph.encode(self._snapshot.records, self._snapshot.header)
        own = sys.modules.get("tensorflow.core.framework.graph_pb2")
        graph: schema.GraphDef = (own or schema).GraphDef.FromString(b"".join(binary.chunks()))
        return graph

    def __iter__(self) -> Iterator[Any]:
        return iter((self.graph, self.report))


@contextmanager
def _without_gc() -> Iterator[None]:
    """The collector would walk a large graph again and again, and find nothing to free."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_gc()
def apply(
    model: ModelLike,
    patch: PatchLike | Sequence[PatchLike] = (),
    *,
    text: str | None = None,
    output: PathLike | None = None,
    params: Mapping[str, Any] = {},
    feeds: Mapping[str, Any] = {},
    verify: bool = True,
    load_ops: Sequence[PathLike] = (),
    timeout: float = DEFAULT_TIMEOUT,
    progress: Callable[[str], None] = lambda _: None,
) -> Result:
    """Apply patch files, and then the statements in `text`, to a `GraphDef` or the file that holds one.

    `feeds` maps inputs to arrays or to paths of data. A file is written only if `output` names one.
    Raises `PatchlangError` if anything is wrong, and then writes nothing.
    """
    with TensorFlow([Path(library) for library in load_ops], timeout) as tf:
        sources = list(map(_source, [patch] if isinstance(patch, str | os.PathLike | Source) else patch))
        sources += [] if text is None else [Source("<text>", text.removeprefix("\ufeff").replace("\r\n", "\n"))]
        if not sources:
            raise InputError("there is no patch to apply")
        patches = list(map(parse_patch, sources))
        refuse_unknown(params, [statement for statements in patches for statement in statements], "the patch")
        progress("reading the model")
        file = read_model(model)
        job = Job(file.name, file.snapshot, tf)
        for statements in patches:
            run_patch(job, statements, {name: _listed(value) for name, value in params.items()}, progress)
        final = job.finish()

        path = None if output is None else Path(output)
        records = job.model.records()
        encoded: Encoded = file.encode(records, final.header, as_text=path is not None and file.writes_text(path))
        written = Snapshot({record.id: record for record in records}, final.header, outputs=final.outputs)
        bench = Bench(tf, job.model.externs, progress)
        check = Check(bench, job.original, job.feeds, job.given(feeds))
        if verify or job.claims:
            written = replace(encoded.reread(records), outputs=final.outputs)
            bench.substitute(final, written)
        if verify:
            check.automatic(final)
        expectations = [(claim.span, check.prove(claim)) for claim in job.claims]

    if path:
        progress(f"writing {path}")
        write_file(path, encoded.chunks())
    # The expectations of a used patch are worth a line only if they add a reason why they were not checked.
    own = [(span, why) for span, why in expectations if span.source in sources]
    reasons = {why: span for span, why in reversed(expectations) if why and all(why != told for _, told in own)}
    expectations = own + [(span, why) for why, span in reasons.items()]
    notes = check.notes if verify else [*check.notes, "the automatic check was skipped"]
    sizes = file.snapshot.size, written.size
    report = Report(
        file.name,
        sizes,
        job.steps,
        check.verdicts,
        list(dict.fromkeys(expectations)),
        notes,
        str(path) if path else None,
    )
    return Result(report, written)


def _source(patch: PatchLike) -> Source:
    if isinstance(patch, Source):
        return patch
    if isinstance(patch, str) and (" " in patch or "\n" in patch) and not os.path.lexists(patch):
        raise InputError("this patch is not a file", "give statements with -e or, in Python, as text=")
    return read_patch(*locate(patch, Path())) if isinstance(patch, str) else read_patch(Path(patch))


def _listed(value: Any) -> Any:
    return [_listed(item) for item in value] if isinstance(value, list | tuple) else value
