"""The real converters, as judges. Each runs in a process of its own, since one may abort."""

import logging
import multiprocessing
import os
import re
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import numpy as np

TOLERANCE = 2e-3


def read(path):
    import tensorflow as tf

    return tf.compat.v1.GraphDef.FromString(Path(path).read_bytes())


def tensorflow(path, source, value, output):
    """The reference, with dropout off."""
    import tensorflow as tf

    graph = read(path)
    feeds = {f"{node.name}:0": 1.0 for node in graph.node if re.fullmatch(r"keep_prob\w*", node.name)} | {
        f"{source}:0": value
    }
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(graph, name="")
        return [session.run(f"{output}:0", feeds)]


def opencv(path, source, value, output):
    """OpenCV takes images with channels first, and mostly gives them so."""
    import cv2

    net = cv2.dnn.readNetFromTensorflow(str(path))
    net.setInput(np.ascontiguousarray(value.transpose(0, 3, 1, 2) if value.ndim == 4 else value, np.float32))
    result = net.forward(output) if output in net.getLayerNames() else net.forward()
    return [result, *([result.transpose(0, 2, 3, 1)] if result.ndim == 4 else [])]


def tflite(path, source, value, output):
    import tensorflow as tf

    converter = tf.compat.v1.lite.TFLiteConverter.from_frozen_graph(
        str(path), [source], [output], {source: value.shape}
    )
    interpreter = tf.lite.Interpreter(model_content=converter.convert())
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], value)
    interpreter.invoke()
    return [interpreter.get_tensor(interpreter.get_output_details()[0]["index"])]


def tf2onnx(path, source, value, output):
    import onnxruntime
    from tf2onnx.convert import from_graph_def

    ends = {"input_names": [f"{source}:0"], "output_names": [f"{output}:0"]}
    model, _ = from_graph_def(read(path), **ends, shape_override={f"{source}:0": list(value.shape)})
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {f"{source}:0": value})


def _quietly(runtime, *arguments):
    silence = os.open(os.devnull, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(silence, stream)
    logging.disable()
    try:
        return globals()[runtime](*arguments)
    except Exception as error:
        return " ".join(str(error).split()) or repr(error)


def run(runtime, *arguments):
    """The ways to read the output, or the runtime's complaint."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tensorflow", "cv2", "onnxruntime", "tf2onnx"])
    try:
        with ProcessPoolExecutor(1, context) as pool:
            return pool.submit(_quietly, runtime, *arguments).result()
    except BrokenProcessPool:
        return "it crashed"


def failure(runtime, path, source, value, output, expected):
    """None if the runtime converts the graph and gives the expected values."""
    results = run(runtime, path, source, value, output)
    if isinstance(results, str):
        return results
    gaps = [np.abs(r.ravel().astype(float) - expected.ravel()).max() for r in results if r.size == expected.size]
    if not gaps:
        return f"it gives the shape {list(results[0].shape)}, not {list(expected.shape)}"
    return None if min(gaps) <= TOLERANCE * np.abs(expected).max() else f"its values differ by {min(gaps):.2g}"
