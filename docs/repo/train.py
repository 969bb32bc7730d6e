"""Trains a small classifier, and exports it."""

import argparse

import keras
import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--activation", default="leaky_relu")
options = parser.parse_args()

keras.utils.set_random_seed(options.seed)
images = np.random.default_rng(options.seed).normal(size=(64, 16, 16, 3)).astype("float32")
layers = [keras.layers.Conv2D(8, 3), keras.layers.BatchNormalization(), keras.layers.Activation(options.activation)]
head = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(3, "softmax")]
model = keras.Sequential([keras.Input((16, 16, 3), name="image"), *layers, *head])
model.compile("adam", "sparse_categorical_crossentropy")
model.fit(images, images.mean((1, 2)).argmax(1), epochs=3, verbose=0)
model.export("models/colours", verbose=False)
