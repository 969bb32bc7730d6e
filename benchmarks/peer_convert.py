"""The script that `convert` replaces."""

import sys
from pathlib import Path

from google.protobuf import text_format
from tensorflow.core.framework.graph_pb2 import GraphDef

Path(sys.argv[2]).write_bytes(text_format.Parse(Path(sys.argv[1]).read_text(), GraphDef()).SerializeToString())
