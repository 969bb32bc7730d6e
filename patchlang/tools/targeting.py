"""`check`: what a target cannot run in a model, and a patch that mends what it can."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

from ..diagnostics import InputError, PatchlangError, Source
from ..engine.job import Job
from ..engine.obstacles import Obstacle, obstacles
from ..engine.run import run_patch
from ..formats.files import GraphFile
from ..graph import endpoints, liveness, ops, walk
from ..graph.node import Node, Tensor
from ..graph.snapshot import Snapshot
from ..runtime.client import TensorFlow
from ..syntax import tree
from ..syntax.parser import parse_patch
from ..targets.profile import Profile
from ..verify.trial import is_fetchable
from ..wording import listing
from .spelling import quoted

_BIND_INPUTS = 'use "std/strip-training"(strict=false)'
_MOST_MENDS = 40


@dataclass
class Stage:
    """The model after some mends."""

    job: Job
    snapshot: Snapshot
    obstacles: list[Obstacle]
    mends: list[tuple[str, str]] = field(default_factory=list)  # each with the cause that it is for


class Deployment:
    """A model with the inputs and outputs that will be deployed, and the target for it."""

    def __init__(
        self, file: GraphFile, tf: TensorFlow, profile: Profile, inputs: Sequence[str], outputs: Sequence[str]
    ) -> None:
        self.file, self.tf, self.profile = file, tf, profile
        self.inputs, self.outputs = list(inputs), [quoted(name) for name in outputs]
        job = Job(file.name, file.snapshot, tf)
        for option, keyword, items in (("--output", "outputs", self.outputs), ("--input", "inputs", self.inputs)):
            if items:
                statements = parse_patch(Source(option, f"{keyword} {', '.join(items)}"))
                if len(statements) > 1:
                    raise InputError(f"{option} takes one tensor", span=statements[1].span)
                try:
                    _run(job, statements)
                except PatchlangError as error:
                    raise InputError(error.message, *error.notes, span=error.span) from None
        if not job.model.main.results:
            raise InputError(f"{file.name} has no likely outputs", "name them with --output")
        self._unlisted = {node.id for node in job.unlisted}
        self.start = self._stage(job)

    def mend(
        self, progress: Callable[[str], None], done: Sequence[Stage] = (), banned: Container[str] = ()
    ) -> list[Stage]:
        """Take the first obstacle that has a mend which helps, until there is none. Gives every stage."""
        stages = list(done) or [self.start]
        while len(stages) <= _MOST_MENDS and (stage := self._next(stages[-1], banned, progress)):
            stages.append(stage)
        return stages

    def extra_inputs(self, job: Job) -> list[Node]:
        """Those that the outputs need and --input does not list."""
        unlisted = [node for node in job.model.main.with_op(ops.PLACEHOLDERS) if node.id in self._unlisted]
        needed = liveness.needed(job.model.main.results) if unlisted else {}
        return [node for node in unlisted if node in needed]

    def _next(self, stage: Stage, banned: Container[str], progress: Callable[[str], None]) -> Stage | None:
        after = cache(partial(self._after, stage))  # one mend may be offered for several obstacles
        for obstacle in stage.obstacles:
            for mend in obstacle.mends:
                step = obstacle.cause, mend
                is_circling = stage.mends[-2:-1] == [step]  # two mends undo each other
                if mend not in banned and not is_circling:
                    progress(f"trying {mend}")
                    if (result := after(mend)) and _is_lessened(obstacle, result):
                        return replace(result, mends=[*stage.mends, step])
        return None

    def _after(self, stage: Stage, mend: str) -> Stage | None:
        """None if the mend does not fit this model, or changes nothing."""
        job = Job(self.file.name, stage.snapshot, self.tf)
        try:
            _run(job, parse_patch(Source("mend", mend)))
            return self._stage(job) if job.model.log else None
        except PatchlangError:
            return None
        finally:
            job.shapes.close()

    def _stage(self, job: Job) -> Stage:
        snapshot = job.tidy()
        extra = self.extra_inputs(job)
        found = [Obstacle("an input that --input does not list", extra, (_BIND_INPUTS,))] if extra else []
        found += [o for o in obstacles(job, self.profile) if not set(o.nodes) <= set(extra)]
        return Stage(job, snapshot, found)


def _run(job: Job, statements: list[tree.Statement]) -> None:
    run_patch(job, statements, {}, lambda _: None)


def _is_lessened(obstacle: Obstacle, after: Stage) -> bool:
    return not any(left.cause == obstacle.cause and _ids(left) >= _ids(obstacle) for left in after.obstacles)


def _ids(obstacle: Obstacle) -> set[tuple[str, str]]:
    return {(node.graph.name, node.name) for node in obstacle.nodes}


def cut_for(obstacle: Obstacle, job: Job) -> str | None:
    """A statement that cuts the obstacle's nodes off the start or the end, if most of the graph is then left."""
    main, nodes = job.model.main, obstacle.nodes
    if any(node.graph is not main for node in nodes):
        return None
    computing = {node for node in main.nodes() if job.values.obstacle(Tensor(node))}
    tail = dict.fromkeys(walk.reach(nodes, Node.readers))
    head = dict.fromkeys(walk.reach(nodes, walk.data_producers))
    ends = [t for node in tail for t in node.inputs if t.node not in tail and t.node in computing]
    starts = [
        t for node in head if node in computing for t in node.outputs if any(u.reader not in head for u in t.uses)
    ]
    ends += [tensor for tensor in main.outputs if tensor.node not in tail]
    starts += [Tensor(node) for node in endpoints.inputs(main) if node not in head and node.uses]
    part, keyword, tensors = min(
        (tail, "outputs", ends), (head, "inputs", starts), key=lambda cut: len(computing & cut[0].keys())
    )
    names = [quoted(tensor.name) for tensor in dict.fromkeys(tensors)]
    is_useful = 0 < len(names) <= 12 and 2 * len(computing & part.keys()) < len(computing)
    return f"{keyword} {', '.join(names)}" if is_useful and all(map(is_fetchable, tensors)) else None


def described(obstacle: Obstacle, job: Job) -> dict[str, Any]:
    return {
        "cause": obstacle.cause,
        "count": len(obstacle.nodes),
        "nodes": [str(node) for node in obstacle.nodes],
        "example": listing(obstacle.nodes, most=2),
        "cut": cut_for(obstacle, job),
    }
