"""Regenerate patchlang/graph/tensorflow.desc from the installed TensorFlow."""

from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from tensorflow.core.example import example_pb2
from tensorflow.core.protobuf import config_pb2, control_flow_pb2, queue_runner_pb2, saved_model_pb2


def describe() -> FileDescriptorSet:
    """The schemas that patchlang reads, each after those that it imports."""
    files = FileDescriptorSet()
    seen = set()

    def add(file):
        if file.name not in seen:
            seen.add(file.name)
            for dependency in file.dependencies:
                add(dependency)
            files.file.add().ParseFromString(file.serialized_pb)

    for module in (saved_model_pb2, config_pb2, example_pb2, control_flow_pb2, queue_runner_pb2):
        add(module.DESCRIPTOR)
    return files


if __name__ == "__main__":
    target = Path(__file__).parents[1] / "patchlang/graph/tensorflow.desc"
    target.write_bytes(describe().SerializeToString(deterministic=True))
