"""Rewrites protobuf text to say something new, keeping every byte that can stay."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from google.protobuf import text_format
from google.protobuf.message import Message

_TOKEN = re.compile(r"""#[^\n]*|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[\w.+-]+|\S""")
_LINE_END = re.compile(r"(?:(?:\s|#[^\n]*\n)*[,;])?(?:[ \t]*(?:#[^\n]*)?\r?\n)?")
_OPENERS, _CLOSERS = frozenset("{<["), frozenset("}>]")


class _Entry(NamedTuple):
    """One field as written. The pieces of all entries, in order, are the text."""

    name: str
    comments: str  # the lines before it
    opening: str  # up to its content, or all of it if it is no message
    content: str = ""
    closing: str = ""

    @property
    def text(self) -> str:
        return self.opening + self.content + self.closing


def splice(text: str, old: Message, new: Message, node_ids: Sequence[int]) -> str:
    """`text` says `old`. Each of the new nodes succeeds the old one whose position is its id."""
    newline = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
    return _Splicer(newline).message(text, old, new, "", node_ids)


class _Splicer(NamedTuple):
    newline: str

    def message(self, text: str, old: Any, new: Any, indent: str, node_ids: Sequence[int] | None = None) -> str:
        entries, tail = _scan(text)
        # What stands before the first field is about the whole message, and does not move with that field.
        head = entries[0].comments if entries else ""
        if entries:
            entries[0] = entries[0]._replace(comments="")
            indent = entries[0].opening[: -len(entries[0].opening.lstrip(" \t"))]
        pieces = [entry.comments + entry.text for entry in entries]
        slots = defaultdict(list)
        for slot, entry in enumerate(entries):
            slots[entry.name].append(slot)
        for field in new.DESCRIPTOR.fields:
            before, after = _items(old, field), _items(new, field)
            if field.name == "node" and node_ids is not None:
                before, after = dict(enumerate(old.node)), dict(zip(node_ids, new.node, strict=True))
            if list(before.items()) == list(after.items()):
                continue
            own = slots[field.name]
            if not own:
                own = [len(entries)]
                entries.append(_Entry(field.name, "", ""))
                pieces.append("")
            texts = self._field([entries[slot] for slot in own], new, field, before, after, indent)
            for slot, piece in zip(own, texts, strict=True):
                pieces[slot] = piece
        return head + self._join(pieces) + tail

    def _field(
        self, entries: list[_Entry], parent: Any, field: Any, before: dict[Any, Any], after: dict[Any, Any], indent: str
    ) -> list[str]:
        """The new text for each of a field's entries."""
        keys: list[Hashable] = list(before)
        if _is_map(field):
            keys = [next(iter(_items(text_format.Merge(e.text, type(parent)()), field)), None) for e in entries]
        is_one_each = len(keys) == len(set(keys)) == len(before) == len(entries)
        written = dict(zip(keys, entries, strict=True)) if is_one_each else {}
        kept = [slot for slot, key in enumerate(written) if key in after]
        order = list(after)
        if _is_map(field):
            order = [key for key in written if key in after] + [key for key in after if key not in written]
        # Survivors fill the surviving slots in their new order, and newcomers follow their predecessors.
        texts = [[entry.comments] for entry in entries]
        for slot in kept:
            texts[slot] = []
        free, slot = iter(kept), kept[0] if kept else 0
        for key in order:
            if entry := written.get(key):
                slot = next(free)
                texts[slot].append(
                    entry.comments + self._entry(entry, parent, field, key, before[key], after[key], indent)
                )
            else:
                texts[slot].append(self._render(parent, field, key, after[key], indent))
        return [self._join(text) for text in texts]

    def _entry(self, entry: _Entry, parent: Any, field: Any, key: Any, old: Any, new: Any, indent: str) -> str:
        if old == new or (old != old and new != new):
            return entry.text
        if entry.closing and not _is_map(field):
            return entry.opening + self.message(entry.content, old, new, indent + "  ") + entry.closing
        rendered = self._render(parent, field, key, new, indent)
        comment = re.search(r"""[ \t]*#[^\n"']*\n$""", entry.text)
        return rendered.removesuffix(self.newline) + comment[0] if comment else rendered

    def _render(self, parent: Any, field: Any, key: Any, value: Any, indent: str) -> str:
        alone = type(parent)(**{field.name: {key: value} if _is_map(field) else value if key is None else [value]})
        lines = text_format.MessageToString(alone, as_utf8=True).split("\n")[:-1]
        return "".join(indent + line + self.newline for line in lines)

    def _join(self, pieces: list[str]) -> str:
        """Only a file's last field can lack something that parts it from the next."""
        joined: list[str] = []
        for piece in filter(None, pieces):
            runs_on = joined and not (joined[-1][-1] in "\n,;" or piece[0].isspace())
            joined += [self.newline, piece] if runs_on else [piece]
        return "".join(joined)


def _is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def _items(message: Any, field: Any) -> dict[Any, Any]:
    """A field's values, by a key that tells which old one a new one succeeds."""
    value = next((value for listed, value in message.ListFields() if listed.name == field.name), None)
    if value is None:
        return {}
    if _is_map(field):
        return dict(sorted(value.items()))
    if isinstance(value, Message | str | bytes | int | float):
        return {None: value}
    names = [getattr(getattr(item, "signature", item), "name", None) for item in value]
    return (
        dict(zip(names, value, strict=True)) if all(names) and len(set(names)) == len(names) else dict(enumerate(value))
    )


def _scan(text: str) -> tuple[list[_Entry], str]:
    """The fields of a message that is known to parse, and the text after the last."""
    entries, done = [], 0
    tokens = (token for token in _TOKEN.finditer(text) if token[0][0] not in "#,;:")
    token = next(tokens, None)
    while token:
        name, start = token[0], max(done, text.rfind("\n", done, token.start()) + 1)
        first = last = next(tokens)
        if first[0] in _OPENERS:
            last = _closer(tokens)
        elif first[0] == "-":
            last = next(tokens)
        while (token := next(tokens, None)) and token[0][0] in "\"'":
            last = token
        line_end = _LINE_END.match(text, last.end())
        cuts = [done, start, *([first.end(), last.start()] if first[0] in "{<" else [])]
        done = line_end.end() if line_end else last.end()
        entries.append(_Entry(name, *(text[a:b] for a, b in zip(cuts, [*cuts[1:], done], strict=True))))
    return entries, text[done:]


def _closer(tokens: Iterator[re.Match[str]]) -> re.Match[str]:
    depth = 1
    while depth:
        token = next(tokens)
        depth += (token[0] in _OPENERS) - (token[0] in _CLOSERS)
    return token
