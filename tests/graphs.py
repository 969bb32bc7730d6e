"""Seeded random graphs from `x: [-1, 4]` to `y`, with ports, control edges, branches, loops and functions."""

import random

import tensorflow as tf
from support import graph_of, noise, placeholder

UNARY = [tf.tanh, tf.sin, tf.nn.relu, tf.negative, tf.identity, tf.nn.leaky_relu]
BINARY = [tf.add, tf.subtract, tf.multiply, tf.maximum]
ALL = ["unary", "binary", "weights", "ports", "control", "shape", "twice", "size", "cond", "loop", "list", "call"]
BROADCASTING = [kind for kind in ALL if kind not in ("ports", "shape", "list")]


def random_graph(seed, kinds=ALL, batch=None):
    rng = random.Random(seed)

    def define():
        x = placeholder(shape=(batch, 4))
        return _block(rng, [x], 8, 2, kinds) + x

    return graph_of(define, old_control_flow=seed % 2 == 1, shapes=rng.random() < 0.5 or bool(batch))


def _block(rng, known, steps, depth, kinds):
    known = list(known)
    for _ in range(steps):
        known.append(_step(rng, known[-1], rng.choice(known), depth, kinds))
    return tf.tanh(known[-1] + rng.choice(known))


def _step(rng, a, b, depth, kinds):
    def inner():
        """TensorFlow may trace a body twice."""
        seed = rng.random()
        return lambda *known: _block(random.Random(seed), known, 2, depth - 1, kinds)

    match rng.choice([kind for kind in kinds if depth or kind not in ("cond", "loop", "list", "call")]):
        case "unary":
            return rng.choice(UNARY)(a)
        case "binary":
            return rng.choice(BINARY)(a, b)
        case "weights":
            return a @ (tf.constant(noise(4, 4, seed=rng.randrange(3))) / 2) + noise(4, seed=rng.randrange(3))
        case "ports":
            return tf.concat([tf.split(a, 2, axis=1)[1], tf.stack(tf.unstack(b, 4, axis=1)[1:3], 1)], 1)
        case "control":
            with tf.control_dependencies([tf.cos(b), tf.constant(1.0)]):
                return rng.choice(UNARY)(a) * tf.constant(0.5)
        case "shape":
            return tf.reshape(tf.reshape(a, [-1]), tf.shape(b))
        case "twice":
            return tf.sin(a) + tf.sin(a) * b
        case "size":
            return a + tf.cast(tf.raw_ops.Size(input=b), tf.float32) / 20
        case "cond":
            first, second = inner(), inner()
            flag = rng.choice([tf.constant(True), tf.constant(1) > 2, tf.reduce_sum(a) > 0])
            return tf.cond(flag, lambda: first(a, b), lambda: second(b))
        case "loop":
            body, rounds = inner(), rng.choice([0, 1, 3, tf.shape(a)[0]])
            shapes = (tf.TensorShape([]), a.shape if a.shape == b.shape else tf.TensorShape([None, 4]))
            return tf.while_loop(lambda i, _: i < rounds, lambda i, x: (i + 1, body(b, x)), (0, a), shapes)[1]
        case "list":
            return tf.transpose(tf.scan(lambda last, column: tf.sin(last) + column, tf.transpose(a)))
        case "call":
            function = tf.function(inner(), autograph=False)
            return function(function(a, b) if rng.random() < 0.5 else a, b)
