"""The script that `apply` replaces: rewrite every ReLU, write the graph, run both graphs once and compare."""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
original = v1.GraphDef.FromString(Path(sys.argv[1]).read_bytes())
edited = v1.GraphDef()
edited.CopyFrom(original)
for node in [node for node in edited.node if node.op in ("Relu", "Relu6")]:

    def add(suffix, op, inputs, node=node, **attrs):
        attrs = attrs or {"T": node.attr["T"]}
        return edited.node.add(name=f"{node.name}/{suffix}", op=op, input=inputs, attr=attrs).name

    def constant(value, node=node):
        return add(value, "Const", [], dtype=node.attr["T"], value=v1.AttrValue(tensor=tf.make_tensor_proto(value)))

    if node.op == "Relu":
        node.op, node.input[:] = "Maximum", [node.input[0], constant(0.0)]
    else:
        node.op, node.input[:] = "Minimum", [add("floor", "Maximum", [node.input[0], constant(0.0)]), constant(6.0)]
Path(sys.argv[2]).write_bytes(edited.SerializeToString())

config = v1.ConfigProto()
config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
config.graph_options.rewrite_options.disable_meta_optimizer = True
image = np.random.default_rng(0).standard_normal((1, 224, 224, 3), np.float32)
results = []
for graph_def in (original, edited):
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        tf.import_graph_def(graph_def, name="")
        results.append(session.run("Identity:0", {"x:0": image}))
assert np.abs(results[0] - results[1]).max() <= 1e-4 * np.abs(results[0]).max()
