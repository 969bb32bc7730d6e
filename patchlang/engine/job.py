"""The state that all the statements applied to one model share."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from ..diagnostics import InputError, Span, located
from ..edit.editor import Editor
from ..graph import endpoints, liveness, ops
from ..graph.graph import split_port
from ..graph.model import Model
from ..graph.node import Node, Tensor
from ..graph.snapshot import Ref, Snapshot
from ..runtime import data
from ..runtime.client import TensorFlow
from ..runtime.copy import is_stubbed
from ..runtime.shapes import Shapes
from ..runtime.stale_shapes import drop_stale_claims
from ..runtime.values import Values
from ..syntax import tree
from ..verify.claims import Claim, Feed
from ..wording import did_you_mean, listing


@dataclass
class Step:
    """What one statement did, with all the statements inside it."""

    span: Span
    snapshot: Snapshot = field(repr=False)  # the graph after it
    outcome: str | None = None  # of a statement that is not there to edit
    matches: int | None = None
    added: int = 0
    removed: int = 0
    edited: bool = False
    notes: list[str] = field(default_factory=list)


class Job:
    def __init__(self, name: str, snapshot: Snapshot, tf: TensorFlow) -> None:
        self.name, self.tf = name, tf
        self.model = model = Model(snapshot, lambda: tf.ops)
        self._inputs = {node.name: node for node in endpoints.inputs(model.main)}  # as loaded
        if snapshot.outputs is None:
            for node in endpoints.likely_outputs(model.main.nodes()):
                for tensor in endpoints.results_of(node):
                    model.main.add_result(tensor)
        self.original = model.snapshot()
        self.editor = Editor(model)
        self.shapes = Shapes(model, tf)
        self.values = Values(self.shapes)
        self.steps: list[Step] = []
        self.claims: list[Claim] = []
        self.feeds: dict[Ref, Feed] = {}
        self.reader_counts: dict[tuple[Tensor, int], int] = {}
        self.unlisted: list[Node] = []  # inputs that `inputs` left out, and that are still needed
        self.seeds = count()
        self.patches: dict[Path, list[tree.Statement]] = {}  # those that `use` has parsed
        self.presets: dict[str, dict[str, Any]] = {}  # parameters for library patches, wherever they are used
        self.output_keys: dict[str, list[str]] = {}  # of signatures, with their tensors
        self.used_presets: set[str] = set()
        # Demands that a later statement may still meet.
        self.deferred: dict[Hashable, tuple[Span, Callable[[], None]]] = {}
        self.called = {graph.name for graph in model.graphs()}  # functions that go if their last call does
        self._idle_loops = set(liveness.idle_loops(model.main))  # not the patch's doing, so they stay

    def former_input(self, name: str | None) -> Tensor | None:
        """The original's input of this name, unless the graph now has one that is so named."""
        node = self.model.main.names.get(name or "")
        is_input = node is not None and node.op in ops.INPUTS
        return Tensor(self._inputs[name]) if name in self._inputs and not is_input else None

    def is_input(self, tensor: Tensor) -> bool:
        """Whether the check can feed this tensor, to the original or to the graph as it stands."""
        nodes = tensor.node, self.model.main.follow(tensor).node
        return any(node.op in ops.INPUTS or is_stubbed(node, self.tf) for node in nodes)

    def given(self, key: str, names: Sequence[str], value: Any) -> dict[Ref, Feed]:
        """A caller's array or path, for the inputs that `key` stands for."""
        main, feed, given = self.model.main, Feed(data.given(value, self.tf, split_port(key)[0])), {}
        for base, port in map(split_port, names):
            tensor = self.former_input(base) or (Tensor(main.names[base], port) if base in main.names else None)
            if tensor is None or not self.is_input(tensor):
                inputs = [node.name for node in endpoints.inputs(main)]
                hint = did_you_mean(key, inputs) or f"the inputs are {listing(inputs) or 'none'}"
                raise InputError(f"cannot feed {key}: it is not an input", hint)
            given[tensor.ref] = feed
        return given

    def tidy(self) -> Snapshot:
        """The graph as it would be written now."""
        model = self.model
        if model.log:
            liveness.collect_loops(model.main, self._idle_loops)
            drop_stale_claims(self.shapes)
            model.store_functions()
        return model.snapshot()

    def finish(self) -> Snapshot:
        model = self.model
        for span, demand in self.deferred.values():
            with located(span):
                demand()
                self.editor.settle()
        self.tidy()  # first, since a dead loop may hold a function's last call
        if self.called & model.uncalled_functions():
            model.remove_functions(model.uncalled_functions(spared=set(model.library) - self.called))
        return model.snapshot()
