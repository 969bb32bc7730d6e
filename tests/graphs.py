"""Seeded random graphs from `x: [-1, 4]` to `y`, with ports, control edges, branches, loops and functions."""

import random

import tensorflow as tf
from support import graph_of, noise, placeholder

UNARY = [tf.tanh, tf.sin, tf.nn.relu, tf.negative, tf.identity, tf.nn.leaky_relu]
BINARY = [tf.add, tf.subtract, tf.multiply, tf.maximum]


def random_graph(seed):
    rng = random.Random(seed)
    is_old = seed % 2 == 1

    def define():
        x = placeholder()
        return _block(rng, [x], 8, 2, is_old) + x

    return graph_of(define, old_control_flow=is_old, shapes=rng.random() < 0.5)


def _block(rng, known, steps, depth, is_old):
    known = list(known)
    for _ in range(steps):
        known.append(_step(rng, known[-1], rng.choice(known), depth, is_old))
    return tf.tanh(known[-1] + rng.choice(known))


def _step(rng, a, b, depth, is_old):
    def inner(may_be_old=is_old):
        """TensorFlow may trace a body twice."""
        seed = rng.random()
        return lambda *known: _block(random.Random(seed), known, 2, depth - 1, may_be_old)

    kinds = ["unary", "binary", "weights", "ports", "control", "shape", "twice"]
    match rng.choice(kinds + ["cond", "loop", "list", "call"] * bool(depth)):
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
        case "cond":
            first, second = inner(), inner()
            flag = rng.choice([tf.constant(True), tf.constant(1) > 2, tf.reduce_sum(a) > 0])
            return tf.cond(flag, lambda: first(a, b), lambda: second(b))
        case "loop":
            body, rounds = inner(), rng.choice([0, 1, 3, tf.shape(a)[0]])
            shapes = (tf.TensorShape([]), tf.TensorShape([None, 4]))
            return tf.while_loop(lambda i, _: i < rounds, lambda i, x: (i + 1, body(b, x)), (0, a), shapes)[1]
        case "list":
            return tf.transpose(tf.scan(lambda last, column: tf.sin(last) + column, tf.transpose(a)))
        case "call":
            return tf.function(inner(False), autograph=False)(a, b)
