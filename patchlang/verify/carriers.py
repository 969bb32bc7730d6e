"""Follows an input's values through the ops that only pass them on."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from ..graph import calls, ops, walk
from ..graph.node import Tensor, Use

MOST_READERS = 500

# Ops that pass their input's values on, though perhaps in another arrangement or type.
_CARRIERS = ops.IDENTITIES | ops.ENTERS | ops.SWITCHES | ops.MERGES
_CARRIERS |= {"Cast", "Reshape", "Squeeze", "ExpandDims", "StridedSlice", "Slice", "Transpose", "Unpack", "Pack"}
_CARRIERS |= {"ConcatV2", "Split", "SplitV", "Tile", "StopGradient", "IdentityN", "Unique", "Pad", "ReverseV2"}
_CARRIERS |= {"TensorArrayScatterV3", "TensorArrayReadV3", "TensorListFromTensor", "TensorListGetItem"}
_SELECTS = frozenset({"Select", "SelectV2"})  # with which Keras wraps a negative index round


def readers(tensor: Tensor) -> Iterator[Use]:
    """The uses of a tensor's values, nearest first."""
    return islice((use for source in walk.reach([tensor], _carried) for use in source.uses), MOST_READERS)


def _carried(tensor: Tensor) -> list[Tensor]:
    carried = []
    for use in tensor.uses:
        op = use.reader.op
        is_predicate = op in ops.SWITCHES and use.position == 1
        is_carried = (op in _CARRIERS and not is_predicate) or (op in _SELECTS and use.position > 0)
        carried += use.reader.outputs if is_carried else calls.destinations(use)
    return carried
