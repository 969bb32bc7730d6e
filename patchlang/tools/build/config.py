"""`patchlang.yaml`, as one entry for each file to make. Every mistake in it is reported at its line."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from ...access import read_source
from ...diagnostics import InputError, Span
from ...formats.places import GRAPH_FILES, is_among, place, prefix_of
from ...formats.yaml_nodes import YamlReader
from ...runtime.process import DEFAULT_TIMEOUT
from ...wording import did_you_mean, listing
from . import globs

VERSION = 1
SIDE_BY_SIDE = "entries run side by side, so none can read what another writes"

_OPTIONS = ("inputmeta", "signature", "tags", "freeze", "load_ops", "timeout")
_SETTINGS = ("output", "patches", "params", "feeds", "target", *_OPTIONS)


@dataclass(frozen=True)
class Setting:
    text: str
    span: Span = field(repr=False)


@dataclass(frozen=True)
class Entry:
    """Its paths are as written, so from `folder`. Its `repr` holds all that decides the result."""

    folder: Path = field(repr=False)
    model: Setting
    output: Setting | None = None
    patches: tuple[Setting, ...] = ()
    params: dict[str, Setting] = field(default_factory=dict)  # spelled as for -D
    feeds: dict[str, Setting] = field(default_factory=dict)
    target: Setting | None = None
    inputmeta: Setting | None = None
    signature: str | None = None
    tags: tuple[str, ...] | None = None
    freeze: tuple[str, ...] = ()
    load_ops: tuple[Setting, ...] = ()
    timeout: float = field(default=DEFAULT_TIMEOUT, repr=False)
    all_outputs: frozenset[Path] = field(default=frozenset(), repr=False)  # of the whole build
    is_output_matched: bool = field(default=False, repr=False)  # by a glob for models, so it may be one

    def path(self, setting: Setting) -> Path:
        return self.folder / setting.text

    @property
    def name(self) -> str:
        return str(self.path(self.output or self.model))

    @property
    def place(self) -> Path:
        return place(Path(self.name))


def read_config(path: Path) -> list[Entry]:
    reader = _Reader(read_source(path))
    top = reader.fields(reader.document(), ("version", "models"), required=("models",))
    reader.require_version(top, VERSION)
    written = [entry for node in reader.items(top["models"]) for entry in reader.entries(node)]
    if not written:
        raise InputError("this lists no model", span=reader.span(top["models"]))
    matched = [
        (entry, [_filled(entry, name) for name in globs.models(entry.model.text, entry.folder)]) for entry in written
    ]
    # A glob must not take what an earlier build wrote for a model.
    outputs = {each.place for _, found in matched for each in found if each.place != place(each.path(each.model))}
    entries = []
    for entry, found in matched:
        models = [each for each in found if not is_among(each.path(each.model), outputs)]
        entries += models or [_filled(entry, entry.model.text)]  # which then fails on its own
    _refuse_clashes(entries)
    everything = frozenset(entry.place for entry in entries if entry.output)
    found_models = {place(each.path(each.model)) for _, found in matched for each in found}
    doubtful = everything & found_models
    return [replace(entry, all_outputs=everything, is_output_matched=entry.place in doubtful) for entry in entries]


class _Reader(YamlReader):
    def entries(self, node: Any) -> Iterator[Entry]:
        fields = self.fields(node, ("model", *_SETTINGS, "outputs"), required=("model",))
        if "output" in fields and "outputs" in fields:
            raise InputError("this has both output and outputs", span=self.span(fields["output"]))
        if words := [each for each in self.items(fields.get("outputs")) if isinstance(each, yaml.ScalarNode)]:
            hint = "each needs `output: FILE`; a graph's output nodes go in a patch, or under `freeze`"
            raise InputError("outputs are the files to make", hint, span=self.span(words[0]))
        for model in self.items(fields["model"]) or [fields["model"]]:
            shared = self._extended(Entry(self.source.folder, self._setting(model)), fields)
            yield from [
                self._extended(shared, self.fields(output, _SETTINGS, required=("output",)))
                for output in self.items(fields.get("outputs"))
            ] or [shared]

    def _extended(self, entry: Entry, fields: dict[str, Any]) -> Entry:
        """Lists grow, mappings merge, and the rest is replaced."""
        changes: dict[str, Any] = {}
        for key, node in fields.items():
            match key:
                case "patches" | "load_ops":
                    changes[key] = (*getattr(entry, key), *map(self._setting, self.items(node)))
                case "params" | "feeds" if self.items(node):
                    read = self._parameter if key == "params" else self._setting
                    changes[key] = getattr(entry, key) | {name: read(v) for name, v in self.fields(node).items()}
                case "output" | "target" | "inputmeta":
                    changes[key] = self._setting(node)
                case "tags" | "freeze":
                    changes[key] = tuple(self.words(node))
                case "signature":
                    changes[key] = self._setting(node).text
                case "timeout":
                    if (seconds := self.number(node)) <= 0:
                        raise InputError("expected a number above 0", span=self.span(node))
                    changes[key] = seconds
        return replace(entry, **changes)

    def _setting(self, node: Any) -> Setting:
        if not (text := self.text(node)) or "\0" in text:
            raise InputError("expected a name or a path", span=self.span(node))
        return Setting(text, self.span(node))

    def _parameter(self, node: Any, depth: int = 20) -> Setting:
        if isinstance(node, yaml.SequenceNode) and depth:
            text = f"[{', '.join(self._parameter(item, depth - 1).text for item in self.items(node))}]"
        else:
            text = self.text(node)
            text = json.dumps(node.value, ensure_ascii=False) if node.style or " " in text else text
        return Setting(text, self.span(node))


def _filled(entry: Entry, model: str) -> Entry:
    """The entry for one of the models that its glob matches."""
    entry = replace(entry, model=replace(entry.model, text=model))
    if not (output := entry.output):
        return entry
    path = Path(os.path.abspath(entry.path(entry.model)))  # noqa: PTH100
    path = path.parent if path.name in GRAPH_FILES else path
    name = path.stem if path.is_file() and path == prefix_of(path) else prefix_of(path).name
    words = {key: value.text.strip('"') for key, value in entry.params.items()}
    words |= {"name": name, "folder": path.parent.name}

    def word(blank: re.Match[str]) -> str:
        if blank[1] not in words:
            hint = did_you_mean(blank[1], words) or f"there are {listing(['{' + key + '}' for key in words])}"
            raise InputError(f"there is nothing to put for {blank[0]}", hint, span=output.span)
        return words[blank[1]]

    return replace(entry, output=replace(output, text=re.sub(r"\{([^{}]*)\}", word, output.text)))


def _refuse_clashes(entries: list[Entry]) -> None:
    models = {place(entry.path(entry.model)) for entry in entries}
    writers = {(entry.place, bool(entry.output)): entry for entry in reversed(entries)}
    for entry in entries:
        span = (entry.output or entry.model).span
        if entry.output and entry.place in models:
            raise InputError(
                f"{entry.name} is a model of this build, so it cannot be an output", SIDE_BY_SIDE, span=span
            )
        if entry.output and entry.output.text.endswith("/") and entry.path(entry.model).suffix == ".pb":
            raise InputError("an output is the file itself", f"write {entry.output.text}{{name}}.pb", span=span)
        around = (writers.get((folder, True)) for folder in entry.place.parents if entry.output)
        if (other := next(filter(None, around), None) or writers[entry.place, bool(entry.output)]) is not entry:
            what = entry.name if entry.output else f"the output beside {entry.name}"
            first = f"{other.name} is for {other.path(other.model)}, at line {(other.output or other.model).span.line}"
            hint = "{name} and {folder} in an output stand for the model's name and its folder's"
            raise InputError(
                f"{what} would be written twice", first, hint if other.model != entry.model else None, span=span
            )
