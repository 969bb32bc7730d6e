"""Writes the patch for `check --fix`. It is tried, with the check, before anyone sees it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..api import apply
from ..diagnostics import PatchlangError, Source, listing
from ..formats.files import GraphFile
from .spelling import comment, quoted
from .targeting import Deployment, Stage, cut_for

_EXPECTATIONS = ("expect unchanged", "expect unchanged within 2e-3", "expect unchanged if comparable")


@dataclass
class Fix:
    deployment: Deployment
    target: str  # as the patch names it
    folder: Path  # that the patch goes in
    load_ops: list[Path]
    timeout: float

    def best(self, model: GraphFile, stages: list[Stage], progress: Callable[[str], None]) -> tuple[str, Stage]:
        """The patch that gets furthest and applies, with the strictest expectation that holds."""
        failure = None
        for stage in reversed(stages):
            # A mend may be meant to change the outputs, as that of a dropout with a fixed seed is.
            for expectation in (*_EXPECTATIONS, None):
                text = "\n".join(_lines(self.deployment, stage, self.target, expectation)) + "\n"
                try:
                    source = Source("the patch", text, self.folder)
                    apply(model, source, load_ops=self.load_ops, timeout=self.timeout, progress=progress)
                    return text, stage
                except PatchlangError as error:
                    failure = error
                    if error.span is None or error.span.text != expectation:
                        break
        assert failure
        raise failure.headed("no patch can be written, since the model does not pass the check as it is")


def _lines(deployment: Deployment, stage: Stage, target: str, expectation: str | None) -> Iterator[str]:
    yield from comment(f"Makes the model fit {target}. Written by `patchlang check`.")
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
