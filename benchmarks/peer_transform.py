"""The Graph Transform Tool's usual recipe, which checks nothing."""

import sys
from pathlib import Path

from tensorflow.python.util._pywrap_transform_graph import TransformGraphWithStringInputs

RECIPE = b"""
    strip_unused_nodes remove_nodes(op=Identity, op=CheckNumerics) fold_constants(ignore_errors=true)
    fold_batch_norms fold_old_batch_norms
"""


def transform(graph, inputs, outputs):
    return TransformGraphWithStringInputs(graph, inputs.encode(), outputs.encode(), RECIPE)


if __name__ == "__main__":
    Path(sys.argv[2]).write_bytes(transform(Path(sys.argv[1]).read_bytes(), "x", "Identity"))
