"""TensorFlow's element types, by their Python names."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

_REF_OFFSET = 100  # DT_FLOAT_REF is DT_FLOAT + 100, and so on


@dataclass(frozen=True, eq=False)
class DType:
    name: str
    enum: Any  # a value of TensorFlow's DataType
    kind: str  # float, int, quantized, bool, complex, string or handle
    storage: str  # the NumPy or ml_dtypes type that holds its values
    field: str  # where a TensorProto lists them

    def __str__(self) -> str:
        return self.name


_ALL = [
    DType("float32", 1, "float", "float32", "float_val"),
    DType("float64", 2, "float", "float64", "double_val"),
    DType("int32", 3, "int", "int32", "int_val"),
    DType("uint8", 4, "int", "uint8", "int_val"),
    DType("int16", 5, "int", "int16", "int_val"),
    DType("int8", 6, "int", "int8", "int_val"),
    DType("string", 7, "string", "object", "string_val"),
    DType("complex64", 8, "complex", "complex64", "scomplex_val"),
    DType("int64", 9, "int", "int64", "int64_val"),
    DType("bool", 10, "bool", "bool", "bool_val"),
    DType("qint8", 11, "quantized", "int8", "int_val"),
    DType("quint8", 12, "quantized", "uint8", "int_val"),
    DType("qint32", 13, "quantized", "int32", "int_val"),
    DType("bfloat16", 14, "float", "bfloat16", "half_val"),
    DType("qint16", 15, "quantized", "int16", "int_val"),
    DType("quint16", 16, "quantized", "uint16", "int_val"),
    DType("uint16", 17, "int", "uint16", "int_val"),
    DType("complex128", 18, "complex", "complex128", "dcomplex_val"),
    DType("float16", 19, "float", "float16", "half_val"),
    DType("resource", 20, "handle", "", ""),
    DType("variant", 21, "handle", "", ""),
    DType("uint32", 22, "int", "uint32", "uint32_val"),
    DType("uint64", 23, "int", "uint64", "uint64_val"),
    DType("float8_e5m2", 24, "float", "float8_e5m2", "float8_val"),
    DType("float8_e4m3fn", 25, "float", "float8_e4m3fn", "float8_val"),
    DType("int4", 29, "int", "int4", "int_val"),
    DType("uint4", 30, "int", "uint4", "int_val"),
]
_BY_ENUM = {dtype.enum: dtype for dtype in _ALL}

BY_NAME = {dtype.name: dtype for dtype in _ALL}
BY_NAME |= {"half": BY_NAME["float16"], "double": BY_NAME["float64"]}

BOOL, STRING, RESOURCE = BY_NAME["bool"], BY_NAME["string"], BY_NAME["resource"]
FLOAT32, INT32, INT64 = BY_NAME["float32"], BY_NAME["int32"], BY_NAME["int64"]


def from_enum(enum: int) -> DType | None:
    """The type that a DataType value stands for, reference or not. None if it is unset or unknown."""
    return _BY_ENUM.get(enum % _REF_OFFSET)
