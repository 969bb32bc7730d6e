"""TensorFlow's protobuf messages, without the three seconds that importing TensorFlow takes.

They live in a private pool, so they cannot clash with the real ones in a program that uses both.
`scripts/make_schema.py` generates the descriptor set.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import Message

__all__ = [
    "AssetFileDef",
    "AttrValue",
    "ConfigProto",
    "Example",
    "FunctionDef",
    "GraphDef",
    "MetaGraphDef",
    "NodeDef",
    "OpDef",
    "OpList",
    "SavedModel",
    "SaverDef",
    "TensorProto",
    "TensorShapeProto",
    "copied",
    "message",
]

_M = TypeVar("_M", bound=Message)

_pool = descriptor_pool.DescriptorPool()
_descriptors = Path(__file__).with_name("tensorflow.desc").read_bytes()
for _file in descriptor_pb2.FileDescriptorSet.FromString(_descriptors).file:
    _pool.Add(_file)


def message(name: str) -> type[Message]:
    return message_factory.GetMessageClass(_pool.FindMessageTypeByName(f"tensorflow.{name}"))


def copied(original: _M) -> _M:
    copy = type(original)()
    copy.CopyFrom(original)
    return copy


AssetFileDef: Any = message("AssetFileDef")
MetaGraphDef: Any = message("MetaGraphDef")
SavedModel: Any = message("SavedModel")
SaverDef: Any = message("SaverDef")

if TYPE_CHECKING:
    from tensorflow.core.example.example_pb2 import Example
    from tensorflow.core.framework.attr_value_pb2 import AttrValue
    from tensorflow.core.framework.function_pb2 import FunctionDef
    from tensorflow.core.framework.graph_pb2 import GraphDef
    from tensorflow.core.framework.node_def_pb2 import NodeDef
    from tensorflow.core.framework.op_def_pb2 import OpDef, OpList
    from tensorflow.core.framework.tensor_pb2 import TensorProto
    from tensorflow.core.framework.tensor_shape_pb2 import TensorShapeProto
    from tensorflow.core.protobuf.config_pb2 import ConfigProto
else:
    AttrValue = message("AttrValue")
    ConfigProto = message("ConfigProto")
    Example = message("Example")
    FunctionDef = message("FunctionDef")
    GraphDef = message("GraphDef")
    NodeDef = message("NodeDef")
    OpDef = message("OpDef")
    OpList = message("OpList")
    TensorProto = message("TensorProto")
    TensorShapeProto = message("TensorShapeProto")
