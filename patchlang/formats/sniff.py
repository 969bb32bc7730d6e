"""What a file that is no graph seems to be."""

from __future__ import annotations

import re
from contextlib import suppress

from google.protobuf.message import DecodeError

from . import wire

SAVED_MODEL = "a SavedModel"
META_GRAPH = "a checkpoint's MetaGraphDef"
WEIGHTS = "a checkpoint's index or weights"
CHECKPOINTS = "the list of a folder's checkpoints"
HDF5 = "an HDF5 file, such as a Keras model or its weights"
ZIP = "a zip archive, such as a Keras model, a PyTorch model or an .npz file"

_SIGNS = [
    (rb"\A(\xef\xbb\xbf)?\s*\Z", "an empty file"),
    (rb"\Aversion https://git-lfs", "a Git LFS pointer; `git lfs pull` fetches the real file"),
    (rb"\A(/annex/objects/|[./]*\.git/annex/)", "a git-annex pointer; `git annex get` fetches the real file"),
    (rb"(?s)\A....TFL3", "a TensorFlow Lite model; patch the graph that it was converted from"),
    (rb"\A\x89HDF", HDF5),
    (rb"\APK\x03\x04", ZIP),
    (rb"(?s)\A(\x1f\x8b|BZh|\xfd7zXZ|.{257}ustar)", "an archive; unpack it first"),
    (rb"\A\x93NUMPY", "a NumPy array"),
    (rb"\A\x80[\x02-\x05]", "a Python pickle"),
    (rb"\A(\x89PNG|\xff\xd8\xff|GIF8)", "an image"),
    (rb"\A(\xff\xfe|\xfe\xff)", "UTF-16 text; save it as UTF-8"),
    (rb'(?s)\A.{4}\0{4}\{"', "a safetensors file"),
    (rb"(?s)\A.{0,40}brain\.Event", "a TensorBoard event file"),
    (rb"(?i)\A\s*<(!doctype html|html)", "a web page, perhaps from a failed download"),
    (rb"\A\s*<", "an XML file"),
    (rb'\A\s*[\[{]\s*["{]', "a JSON file"),
    (rb"(?m)^\s*(saved_model_schema_version|meta_graphs)\b", SAVED_MODEL),
    (rb"(?m)^\s*(meta_info_def|graph_def)\b", META_GRAPH),
    (rb"(?m)^\s*model_checkpoint_path\s*:", CHECKPOINTS),
    (rb"(?m)^\s*(calculator|input_stream)\s*:", "a MediaPipe graph"),
    (rb"(?m)^\s*item\s*:?\s*\{", "an object detection label map"),
    (rb"(?m)^\s*(max_batch_size|platform|backend)\s*:", "a Triton model configuration"),
    (rb"(?m)^\s*model_config_list\b", "a TensorFlow Serving configuration"),
    (rb"(?m)^\s*(model|train_config)\s*:?\s*\{", "an object detection pipeline configuration"),
    (rb"(?m)^\s*layers?\s*:?\s*\{", "a Caffe network"),
    (rb"(?m)^\s*ir_version\s*:", "an ONNX model"),
    (rb"(?m)^\s*(replace|bypass|rewire|expect|add node|use) ", "a patch; the model comes first"),
]
_TABLE_FOOTER = bytes.fromhex("57fb808b247547db")


def identify(data: bytes) -> str | None:
    head = data[:65536]
    if kind := next((kind for sign, kind in _SIGNS if re.search(sign, head)), None):
        return kind
    if data.endswith(_TABLE_FOOTER):
        return WEIGHTS
    with suppress(DecodeError):
        found = list(wire.fields(memoryview(data)))
        numbers = {field.number for field in found}
        if found[0].number == 1 and found[0].content is None:
            return "an ONNX model" if 7 in numbers else SAVED_MODEL if numbers == {1, 2} else None
        if 100 in numbers:
            return "a Caffe model"
        if numbers == {2}:
            return SAVED_MODEL
        if 2 in numbers and sum(field.number == 1 for field in found) == 1:
            return META_GRAPH
    return None
