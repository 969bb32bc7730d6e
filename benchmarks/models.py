"""Seeded models to measure on. Each is made once, and kept in build/."""

import subprocess
import sys
from pathlib import Path

BUILD = Path(__file__).parents[1] / "build"


def model(name):
    """A Keras application such as `ResNet50`, or KIND-ARGUMENT with a kind from `make`."""
    path = BUILD / (name if name.startswith(("saved-", "small-", "text-")) else f"{name}.pb")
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


def transformer(layers):
    """As wide as BERT-mini."""
    import keras

    keras.utils.set_random_seed(0)
    x = inputs = keras.Input((64, 256))
    for _ in range(layers):
        x = keras.layers.LayerNormalization()(x + keras.layers.MultiHeadAttention(4, 64)(x, x))
        x = keras.layers.LayerNormalization()(x + keras.layers.Dense(256)(keras.layers.Dense(1024, "gelu")(x)))
    return keras.Model(inputs, keras.layers.ReLU()(x))


def blocks(count, width):
    """Residual blocks of 26 nodes, with something for each pass to do."""
    import numpy as np
    import tensorflow as tf

    rng = np.random.default_rng(0)
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [None, 2, 2, width], "x")
        for index in range(count):
            with tf.name_scope(f"block{index}"):
                kernel = rng.standard_normal((1, 1, width, width), np.float32) / np.float32(width**0.5)
                y = tf.nn.conv2d(x, tf.identity(kernel), 1, "SAME")
                statistics = rng.uniform(0.5, 1.5, (4, width)).astype("float32")
                y = tf.compat.v1.nn.fused_batch_norm(y, *statistics, is_training=False)[0]
                y = tf.nn.leaky_relu(y * tf.sigmoid(y)) - tf.nn.relu6(tf.nn.relu(y)) * tf.sigmoid(y)
                x = tf.tanh(tf.reshape(tf.debugging.check_numerics(y, ""), tf.shape(x)) * tf.sqrt(1e-6) + x * 1.01)
        tf.identity(x, "Identity")
    return graph.as_graph_def()


def flows(count):
    """Blocks of 59 nodes, each with a call, and a branch and a loop of both TensorFlow 1 and 2."""
    import numpy as np
    import tensorflow as tf

    def flow(x):
        x = tf.cond(tf.constant(True), lambda: tf.nn.relu(x) - 0.5, lambda: -x)
        return tf.while_loop(lambda i, _: i < 2, lambda i, x: (i + 1, tf.sin(x)), (0, x))[1]

    rng = np.random.default_rng(0)
    with tf.Graph().as_default() as graph:
        x = y = tf.compat.v1.placeholder(tf.float32, [None, 4], "x")
        for index in range(count):
            with tf.name_scope(f"block{index}"):
                tf.compat.v1.enable_control_flow_v2()
                y = flow(tf.function(lambda x, y: x + tf.tanh(y) * rng.random())(x, y))
                tf.compat.v1.disable_control_flow_v2()
                y = flow(y)
        tf.identity(y, "Identity")
    return graph.as_graph_def()


def save_with_variables(graph_def, path):
    """As a SavedModel, with a variable for each kernel."""
    import tensorflow as tf

    v1, values = tf.compat.v1, {}
    with v1.Session(graph=tf.Graph()) as session:
        for node in graph_def.node:
            if node.op == "Const" and len(node.attr["value"].tensor.tensor_shape.dim) == 4:
                values[node.name] = tf.make_ndarray(node.attr["value"].tensor)
                node.op = "Placeholder"
                del node.attr["value"]
        fed = {name: v1.placeholder_with_default(tf.zeros(value.shape), value.shape) for name, value in values.items()}
        variables = {name: v1.Variable(initial).value() for name, initial in fed.items()}
        x, y = tf.import_graph_def(graph_def, variables, ["x:0", "Identity:0"], name="")
        session.run(v1.global_variables_initializer(), {fed[name]: value for name, value in values.items()})
        v1.saved_model.simple_save(session, str(path), {"x": x}, {"y": y})


def make(name, path):
    match name.split("-"):
        case ["saved", "transformer", layers]:
            transformer(int(layers)).export(path)
        case ["saved", kind, size]:
            from tensorflow.compat.v1 import GraphDef

            save_with_variables(GraphDef.FromString(model(f"{kind}-{size}").read_bytes()), path)
        case ["saved", name]:
            application(name).export(path)
        case ["text", name]:
            path.write_text(str(frozen(application(name))))
        case ["small", count]:
            sys.path.append(str(BUILD.parent / "docs/example"))
            from make_model import make_model

            path.mkdir()
            for seed in range(int(count)):
                (path / f"{seed}.pb").write_bytes(make_model(seed).SerializeToString())
        case ["transformer", layers]:
            path.write_bytes(frozen(transformer(int(layers))).SerializeToString())
        case ["nodes", count]:
            path.write_bytes(blocks(int(count) // 26, 4).SerializeToString())
        case ["flows", count]:
            path.write_bytes(flows(int(count) // 59).SerializeToString())
        case ["megabytes", count]:
            path.write_bytes(blocks(int(count) // 19, 2176).SerializeToString())
        case _:
            path.write_bytes(frozen(application(name)).SerializeToString())


if __name__ == "__main__":
    make(sys.argv[1], Path(sys.argv[2]))
