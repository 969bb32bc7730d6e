"""Seeded models to measure on. Each is made once, and kept in build/."""

import subprocess
import sys
from pathlib import Path

BUILD = Path(__file__).parents[1] / "build"


def model(name):
    """A Keras application such as `ResNet50`, `saved-ResNet50` for its SavedModel, or `chain-1000` for a chain."""
    path = BUILD / (name if name.startswith("saved-") else f"{name}.pb")
    if not path.exists():
        BUILD.mkdir(exist_ok=True)
        subprocess.run([sys.executable, __file__, name, path], check=True, capture_output=True)
    return path


def application(name):
    import keras
    import numpy as np

    keras.utils.set_random_seed(0)
    rng, network = np.random.default_rng(0), getattr(keras.applications, name)(weights=None)
    shape = network.input_shape[1:]
    # A fresh batch norm is the identity. These get the statistics of a batch, and a scale and offset.
    for layer in network.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
            layer.beta.assign(rng.normal(0, 0.3, layer.beta.shape))
            if layer.scale:
                layer.gamma.assign(rng.uniform(0.5, 1.5, layer.gamma.shape))
    network(rng.normal(size=(4, *shape)).astype("float32"), training=True)
    return network


def frozen(network):
    import tensorflow as tf
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    shape = network.input_shape[1:]
    function = tf.function(lambda x: network(x, training=False)).get_concrete_function(tf.TensorSpec([None, *shape]))
    return convert_variables_to_constants_v2(function).graph.as_graph_def()


def chain(size):
    """One swish in every ten nodes."""
    from patchlang.graph.schema import AttrValue, GraphDef

    graph, float32 = GraphDef(versions={"producer": 1000}), AttrValue(type=1)
    last = graph.node.add(name="x", op="Placeholder", attr={"dtype": float32}).name
    for index in range(size):
        op = {8: "Sigmoid", 9: "Mul"}.get(index % 10, "Tanh")
        inputs = [last, graph.node[-2].name] if op == "Mul" else [last]
        last = graph.node.add(name=f"block{index // 10}/n{index % 10}", op=op, input=inputs, attr={"T": float32}).name
    return graph


if __name__ == "__main__":
    name, path = sys.argv[1:]
    if name.startswith("saved-"):
        application(name.removeprefix("saved-")).export(path)
    else:
        graph = chain(int(name.removeprefix("chain-"))) if name.startswith("chain-") else frozen(application(name))
        Path(path).write_bytes(graph.SerializeToString())
