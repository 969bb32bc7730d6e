"""Runs a model on the user's inputs, or on generated ones."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..bundles.ends import make_ends, name_ends
from ..diagnostics import CheckError, InputError
from ..edit.literals import show
from ..engine import names
from ..engine.scope import new_scope
from ..formats.arrays import archive, npy
from ..formats.files import GraphFile
from ..formats.models import with_signature
from ..graph import arrays
from ..graph.arrays import Array
from ..runtime.client import TensorFlow
from ..runtime.process import RunError
from ..task import Task
from ..verify.trial import Trial
from ..wording import shortened
from .inspect import typed


@dataclass
class Inference:
    inputs: dict[str, Array]
    generated: list[str]  # the inputs that were not given
    outputs: dict[str, Array]
    seconds: list[float]  # for each repetition, after a first run that warms up
    samples: list[str]  # the files, if the inputs have several


def infer(
    file: GraphFile,
    tf: TensorFlow,
    feeds: Mapping[str, Any],
    inputmeta: Path | None,
    fetches: Sequence[str],
    repeat: int,
    progress: Callable[[str], None],
) -> Inference:
    task = Task(with_signature(file), tf, progress)
    task.unpacked.require_weights(tf)
    task.set_feeds(feeds, inputmeta)
    job, bench = task.job, task.bench
    name_ends(job, make_ends(job, task.unpacked))
    lineage = bench.lineage(snapshot := job.model.snapshot(), snapshot)
    wanted = names.given_tensors(fetches, new_scope(job), "fetched")
    tensors = [tensor for t in wanted if (tensor := lineage.after.tensor(t.ref))] or lineage.after.main.outputs
    if not tensors:
        raise InputError(f"{file.name} has no likely outputs", "name some with --fetch")
    try:
        trial = Trial(bench, lineage, task.given, [], tensors)
        trial.start([])
        sample, seconds = trial.samples[0], []
        fed = trial.new.feeds(sample)
        for _ in range(repeat):
            start = time.perf_counter()
            trial.new.session.run(fed, tensors, afresh=False)
            seconds.append(time.perf_counter() - start)
    except RunError as error:
        place = f" at {error.node}" if error.node and error.node not in error.message else ""
        raise CheckError(f"{file.name} does not run{place}: {error.message}", *error.notes) from None
    files, outputs = list(map(str, trial.inputs.files)), dict[str, Array]()
    for tensor in tensors:
        values = trial.new[tensor]
        if len({value.shape for value in values}) > 1:
            outputs |= {f"{tensor}/{index}": value for index, value in enumerate(values)}
        else:
            outputs[str(tensor)] = np.stack(values) if files else values[0]
    inputs = {str(tensor): value for tensor, value in fed.items()}
    return Inference(inputs, list(map(str, sample.drawn)), outputs, seconds, files)


def digest(name: str, value: Array) -> dict[str, Any]:
    """A tensor's type, and its values in a line."""
    summary = shortened(show(value), 80)
    if value.size > 8 and value.dtype != object:
        numbers = np.abs(value) if value.dtype.kind == "c" else value.astype(np.float64)
        with np.errstate(all="ignore"):
            summary = f"from {numbers.min():.4g} to {numbers.max():.4g}, mean {numbers.mean():.4g}"
    return {"name": name, **typed(arrays.dtype_of(value), value.shape), "summary": summary}


def saved(outputs: Mapping[str, Array], path: Path) -> bytes:
    """The outputs as an `.npz` file, or the only one as an `.npy` file."""
    if path.suffix == ".npy" and len(outputs) != 1:
        raise InputError(
            f"{path} can hold one array, but there are {len(outputs)}", "write an .npz file, or --fetch one"
        )
    return npy(*outputs.values()) if path.suffix == ".npy" else archive(outputs)
