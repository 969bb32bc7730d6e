"""Small frozen Keras models with many kinds of layer, and some Keras applications at a small size."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers as L
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

IMAGE, SEQUENCE = (16, 16, 3), (6, 8)


def gated(x):
    return L.Multiply()([x, L.Reshape([1, 1, 4])(L.Dense(4, "sigmoid")(L.GlobalAveragePooling2D()(x)))])


def attention(x):
    return L.LayerNormalization()(x + L.MultiHeadAttention(2, 4)(x, x))


def activated(name):
    return IMAGE, lambda: [L.Conv2D(4, 3, activation=name), L.Conv2D(2, 1)]


def application(name, size=64, **options):
    return (size, size, 3), lambda: getattr(keras.applications, name)(
        weights=None, input_shape=(size, size, 3), **options
    )


MODELS = {
    "cnn": (IMAGE, lambda: [L.Conv2D(4, 3), L.BatchNormalization(), L.ReLU(), L.MaxPool2D(), L.Flatten(), L.Dense(5, "softmax")]),
    "separable": (IMAGE, lambda: [L.SeparableConv2D(4, 3, padding="same"), L.LeakyReLU(0.1), L.GlobalMaxPool2D(), L.Dense(3)]),
    "dilated": (IMAGE, lambda: [L.Conv2D(4, 3, dilation_rate=2, padding="same"), L.DepthwiseConv2D(3, dilation_rate=2)]),
    "decoder": (IMAGE, lambda: [L.Conv2DTranspose(4, 3, 2, "same"), L.UpSampling2D(), L.Cropping2D(2), L.Conv2D(1, 1)]),
    "bilinear": (IMAGE, lambda: [L.Conv2D(4, 1), L.UpSampling2D(interpolation="bilinear"), L.AveragePooling2D(3)]),
    "prelu": (IMAGE, lambda: [L.ZeroPadding2D(), L.Conv2D(4, 3), L.PReLU(shared_axes=[1, 2]), L.Conv2D(2, 1)]),
    "gated": (IMAGE, lambda: [L.Rescaling(0.5, -1), L.Conv2D(4, 3), gated]),
    "group-norm": (IMAGE, lambda: [L.Conv2D(4, 3), L.GroupNormalization(2), L.Conv2D(2, 1)]),
    "layer-norm": (IMAGE, lambda: [L.Conv2D(4, 3), L.LayerNormalization(), L.Dense(5)]),
    "generator": ((8,), lambda: [L.Dense(48, "relu"), L.Reshape([4, 3, 4]), L.Conv2DTranspose(2, 2, 2, activation="tanh")]),
    "segmenter": (IMAGE, lambda: [L.Conv2D(4, 3), L.Conv2D(3, 1, activation="softmax")]),
    "grouped": (IMAGE, lambda: [L.Conv2D(4, 1), L.Conv2D(4, 3, groups=2)]),
    **{name: activated(name) for name in ("gelu", "swish", "selu", "softplus", "softsign", "hard_swish", "mish")},
    "mlp": ((8,), lambda: [L.Dense(6, "tanh"), L.BatchNormalization(), L.Dropout(0.5), L.Dense(3, "log_softmax")]),
    "conv1d": (SEQUENCE, lambda: [L.Conv1D(4, 3, activation="relu"), L.MaxPool1D(), L.GlobalAveragePooling1D(), L.Dense(2)]),
    "lstm": (SEQUENCE, lambda: [L.LSTM(4), L.Dense(2)]),
    "gru": (SEQUENCE, lambda: [L.Bidirectional(L.GRU(4, return_sequences=True)), L.Dense(2)]),
    "attention": (SEQUENCE, lambda: [attention, L.GlobalAveragePooling1D()]),
    **{name: application(name) for name in ("MobileNetV2", "MobileNetV3Small", "EfficientNetB0", "DenseNet121", "ResNet50V2")},
}  # fmt: skip


def model(name):
    shape, define = MODELS[name]
    keras.utils.set_random_seed(0)
    rng, network = np.random.default_rng(0), define()
    if isinstance(network, list):
        x = inputs = keras.Input(shape, name="x")
        for layer in network:
            x = layer(x)
        network = keras.Model(inputs, x)
    for weight in network.trainable_weights:
        weight.assign_add(rng.normal(0, 0.2 if len(weight.shape) == 1 or "alpha" in weight.name else 0, weight.shape))
    for layer in network.layers:
        layer.momentum = 0.0  # so that one batch sets the statistics of a batch norm
    network(rng.random((8, *shape), np.float32), training=True)
    return network


def frozen(name):
    network, shape = model(name), MODELS[name][0]
    function = tf.function(lambda x: network(x, training=False)).get_concrete_function(tf.TensorSpec([None, *shape]))
    return convert_variables_to_constants_v2(function).graph.as_graph_def()
