"""Sizes to try for the dimensions that a graph leaves unknown."""

from __future__ import annotations

import math
import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from ..graph import shapes
from ..graph.shapes import Shape
from ..graph.snapshot import MAX_GRAPH_BYTES

_MAX_ELEMENTS = 2**24  # of an input whose size is ours to choose
_MAX_STRINGS = 2**12
_SECOND = 16_000  # of sound
_USUAL_SIZES = (32, 224, 256, 28, 299, 128, 3, 1, 512, 10)


class Template(NamedTuple):
    """What is known of an input's shape."""

    declared: Shape
    likely: Shape = None  # judged by its readers
    is_sound: bool = False

    @property
    def shape(self) -> Shape:
        return shapes.merged(self.declared, self.likely)


class Guess(NamedTuple):
    """A rule for every unknown dimension. By default all are above 1, and differ from one another."""

    batch: int = 2
    size: int | None = None
    last: int | None = None  # for the last axis, if it needs its own
    rank: int | None = None  # to try in place of the likely shape

    def fill(self, template: Template) -> tuple[int, ...]:
        shape = shapes.merged(template.declared, template.likely if self.rank is None else (-1,) * self.rank)
        dims = (-1, -1) if shape is None else shape
        is_waveform = template.is_sound and -1 in dims and max(dims) <= 2 and len(dims) <= 3
        if is_waveform and not self.size and not self.last:
            time = 1 if dims[1:2] == (-1,) else dims.index(-1)
            dims = (*dims[:time], _SECOND, *dims[time + 1 :])
        return tuple(self._size(axis, dims) if size < 0 else size for axis, size in enumerate(dims))

    def _size(self, axis: int, dims: tuple[int, ...]) -> int:
        is_last = axis == len(dims) - 1
        is_lone_image = len(dims) == 3 and dims[1] == -1 and dims[2] in (1, 2, 3, 4)
        if is_last and self.last:
            return self.last
        if axis == 0 and not is_lone_image:
            return self.batch
        if is_last and axis > 2:
            return 3  # channels
        # Multiples of 32 suit the strides of most networks.
        return self.size or (32 if len(dims) < 5 else 8) * (axis + 1 + is_lone_image)


class Guesses:
    """The likeliest first. TensorFlow's complaint about one guess often names the size that it wants."""

    def __init__(self) -> None:
        self._usual = deque([Guess(), Guess(batch=1), Guess(batch=200), *(Guess(rank=r) for r in (4, 2, 3, 1, 0))])
        self._usual += [Guess(batch, size, rank=r) for r in (None, 4) for size in _USUAL_SIZES for batch in (2, 1)]
        self._learned: deque[Guess] = deque()
        self._clashing: list[tuple[int, ...]] = []
        self._numbers: set[tuple[int, int | None]] = set()

    def __iter__(self) -> Iterator[Guess]:
        while self._usual or self._learned:
            for queue in (self._usual, self._learned):
                if queue:
                    yield queue.popleft()

    def partners(self, shape: tuple[int, ...], template: Template) -> list[tuple[int, ...]]:
        """What the first complaint has set against this shape, if the input could have that."""
        others = [other for other in self._clashing if other != shape] if shape in self._clashing else []
        return [other for other in others if shapes.implies(other, template.declared)]

    def learn(self, failed: Guess, complaint: str) -> None:
        listed = re.findall(r"\[(\d+(?:[, ]\d+)*)\]", complaint)  # an Assert prints them with spaces
        self._clashing = self._clashing or [tuple(map(int, re.split("[, ]", text))) for text in listed]
        if failed.size or failed.last:
            return
        for number in map(int, re.findall(r"(?<![\w/.])\d{1,6}(?![\w/])", complaint)):
            if number > 2 and (number, failed.rank) not in self._numbers:
                self._numbers.add((number, failed.rank))
                self._learned += [failed._replace(last=number), failed._replace(size=number)]
                if number <= 256:
                    self._learned.append(failed._replace(batch=number))


def is_modest(template: Template, dims: tuple[int, ...], is_text: bool = False) -> bool:
    least = math.prod(abs(size) for size in template.declared or ())
    return math.prod(dims) <= min(max(_MAX_STRINGS if is_text else _MAX_ELEMENTS, 4 * least), MAX_GRAPH_BYTES // 4)
