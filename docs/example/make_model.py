"""Writes the small image classifier that the docs patch: `python make_model.py model.pb`."""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf


def make_model(seed=0):
    rng = np.random.default_rng(seed)

    def weights(name, *shape):
        fan_in = np.prod(shape[:-1]) if len(shape) > 1 else 20
        return tf.constant(rng.normal(0, np.sqrt(2 / fan_in), shape), tf.float32, name=name)

    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [None, 32, 32, 3], name="image")
        keep_prob = tf.compat.v1.placeholder(tf.float32, [], name="keep_prob")
        for index, activation in enumerate([tf.nn.leaky_relu, tf.nn.leaky_relu, tf.nn.relu6], start=1):
            with tf.name_scope(f"conv{index}"):
                x = tf.nn.conv2d(x, weights("kernel", 3, 3, x.shape[-1], 8), strides=2, padding="SAME")
                x = activation(tf.nn.bias_add(x, weights("bias", 8)))
        x = tf.reduce_mean(x, [1, 2], name="pool")
        with tf.name_scope("dropout"):
            x = x / keep_prob * tf.floor(keep_prob + tf.random.uniform(tf.shape(x)))
        with tf.name_scope("dense"):
            x = tf.nn.bias_add(tf.matmul(x, weights("kernel", 8, 10)), weights("bias", 10))
        tf.nn.softmax(tf.identity(x, name="logits"), name="probs")
    return graph.as_graph_def()


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(make_model().SerializeToString())
