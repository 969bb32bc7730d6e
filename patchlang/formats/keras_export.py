"""Run as a script, in a process of its own: `keras_export.py MODEL FOLDER` exports a Keras file as a SavedModel.

This alone imports TensorFlow's Python package. Safe mode refuses layers that carry code.
"""

import functools
import importlib
import os
import sys

if __name__ == "__main__":
    try:
        keras = importlib.import_module("keras")
        model = keras.saving.load_model(sys.argv[1], compile=False, safe_mode=True)
        # As `predict` calls it. By default, an export leaves augmentation layers on.
        model.__call__ = functools.partial(model.__call__, training=False)
        model.export(sys.argv[2], verbose=False)
    except Exception as error:
        while isinstance(error.__context__, ValueError | TypeError):  # each layer round the cause wraps it again
            error = error.__context__
        print("\n" + " ".join(str(error).split()), flush=True)
        os._exit(1)
    os._exit(0)
