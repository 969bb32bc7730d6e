"""The usual way to freeze a SavedModel, which checks nothing: `peer_freeze.py FOLDER OUT`."""

import sys
from pathlib import Path

import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

model = tf.saved_model.load(sys.argv[1])
frozen = convert_variables_to_constants_v2(model.signatures["serving_default"])
Path(sys.argv[2]).write_bytes(frozen.graph.as_graph_def().SerializeToString())
