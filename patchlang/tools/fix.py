"""Writes the patch for `check --fix`. It is tried, with the check, before anyone sees it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

from ..access import older_content
from ..diagnostics import InputError, PatchlangError, Source
from ..syntax.parser import parse_patch
from ..task import Task
from ..wording import listing
from .spelling import comment, quoted
from .targeting import Deployment, Stage, cut_for

_OPENING = "Makes the model fit"
_EXPECTATIONS = ("expect unchanged", "expect unchanged within 2e-3", "expect unchanged if comparable")


def best_patch(
    deployment: Deployment, stages: list[Stage], target: str, folder: Path, progress: Callable[[str], None]
) -> tuple[str, Stage]:
    """The patch that gets furthest and applies. `target` is as the patch names it, and `folder` is where that goes."""
    banned: set[str] = set()
    while True:
        try:
            return _strictest(deployment, stages[-1], target, folder, progress), stages[-1]
        except PatchlangError as error:
            mends = [mend for _, mend in stages[-1].mends]
            if not mends:
                raise error.with_reason(
                    "no patch can be written, since the model does not pass the check as it is"
                ) from None
            span = error.span
            while span and span.source.used_at:
                span = span.source.used_at
            if span and span.text in mends:  # the others may do without it
                banned.add(span.text)
                stages = deployment.mend(progress, stages[: mends.index(span.text) + 1], banned)
            else:
                stages = stages[:-1]


def refuse_to_replace(path: Path) -> None:
    """`--fix FILE` could be taken to mean a patch to apply, so one that a person wrote is not written over."""
    text = older_content(path)
    if text.strip() and _OPENING.encode() not in text:
        raise InputError(f"{path} was not written by `check`, and would be lost", "--fix names a new patch to write")


def _strictest(deployment: Deployment, stage: Stage, target: str, folder: Path, progress: Callable[[str], None]) -> str:
    """A mend may be meant to change the outputs, as that of a dropout with a fixed seed is."""

    def applied(expectation: str | None) -> str:
        text = "\n".join(_lines(deployment, stage, target, expectation)) + "\n"
        deployment.tf.reset()
        task = Task(deployment.file, deployment.tf, progress)
        task.patch([parse_patch(Source("the patch", text, folder))], {})
        task.conclude(None, verify=True)
        return text

    for expectation in _EXPECTATIONS:
        try:
            return applied(expectation)
        except PatchlangError as error:
            if error.span is None or error.span.text != expectation or error.span.source.used_at:
                raise
    return applied(None)


def _lines(deployment: Deployment, stage: Stage, target: str, expectation: str | None) -> Iterator[str]:
    yield from comment(f"{_OPENING} {target}. Written by `patchlang check`.")
    outputs = deployment.outputs or [quoted(tensor.name) for tensor in deployment.start.job.model.main.outputs]
    yield f"\noutputs {', '.join(outputs)}"
    if deployment.inputs:
        yield f"inputs {', '.join([*deployment.inputs, *(quoted(n.name) for n in deployment.extra_inputs(stage.job))])}"
    for cause, mend in stage.mends:
        yield from ["", *comment(f"For {cause}."), mend]
    yield ""
    for obstacle in stage.obstacles:
        cut = cut_for(obstacle, stage.job)
        yield from comment(f"Not mended: {obstacle.cause}, at {listing(obstacle.nodes, most=2)}.")
        yield from comment(f"To cut it off, and do that part in your own code: {cut}") if cut else ()
    if not stage.obstacles:
        yield f'expect target "{target}"'
    yield expectation or "# The outputs change, so `expect unchanged` does not hold."
