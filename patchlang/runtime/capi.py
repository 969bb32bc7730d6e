"""TensorFlow's C API through ctypes. Only the worker imports this."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from itertools import count
from typing import Any

from .channel import address

_STRING = 7  # the DataType
_STRING_BYTES = 24  # sizeof(TF_TString)


class TensorFlowError(Exception):
    pass


class Output(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("port", c_int))


class Buffer(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("length", c_size_t), ("free", c_void_p))


_TYPES: dict[str, Any] = {
    "p": c_void_p,
    "s": c_char_p,
    "i": c_int,
    "l": c_int64,
    "z": c_size_t,
    "o": Output,
    "b": POINTER(Buffer),
    "-": None,
}
# The result, then the arguments. A final `!` is a status, which is supplied and checked for the caller.
_SIGNATURES = {
    "TF_NewStatus": "p",
    "TF_GetCode": "ip",
    "TF_Message": "sp",
    "TF_GetAllOpList": "b",
    "TF_LoadLibrary": "ps!",
    "TF_NewTensor": "pipipzpp",
    "TF_AllocateTensor": "pipiz",
    "TF_DeleteTensor": "-p",
    "TF_TensorType": "ip",
    "TF_NumDims": "ip",
    "TF_Dim": "lpi",
    "TF_TensorByteSize": "zp",
    "TF_TensorData": "pp",
    "TF_StringInit": "-p",
    "TF_StringCopy": "-psz",
    "TF_StringGetDataPointer": "pp",
    "TF_StringGetSize": "zp",
    "TF_NewGraph": "p",
    "TF_DeleteGraph": "-p",
    "TF_NewImportGraphDefOptions": "p",
    "TF_GraphImportGraphDef": "-pbp!",
    "TF_GraphOperationByName": "pps",
    "TF_GraphGetTensorNumDims": "ipo!",
    "TF_GraphGetTensorShape": "-popi!",
    "TF_GraphSetTensorShape": "-popi!",
    "TF_NewOperation": "ppss",
    "TF_AddInput": "-po",
    "TF_AddInputList": "-ppi",
    "TF_SetAttrType": "-psi",
    "TF_SetAttrValueProto": "-pspz!",
    "TF_FinishOperation": "pp!",
    "TF_OperationNumOutputs": "ip",
    "TF_NewSessionOptions": "p",
    "TF_SetConfig": "-ppz!",
    "TF_NewSession": "ppp!",
    "TF_SessionRun": "-ppppippipip!",
    "TF_DeleteSession": "-p!",
    "TFE_NewContextOptions": "p",
    "TFE_NewContext": "pp!",
    "TFE_ContextSetRunEagerOpAsFunction": "-pi!",
    "TFE_NewOp": "pps!",
    "TFE_DeleteOp": "-p",
    "TFE_OpSetAttrValueProto": "-pspz!",
    "TFE_OpAddInput": "-pp!",
    "TFE_OpAddInputList": "-ppi!",
    "TFE_Execute": "-ppp!",
    "TFE_NewTensorHandle": "pp!",
    "TFE_TensorHandleResolve": "pp!",
    "TFE_DeleteTensorHandle": "-p",
    "TF_NewCheckpointReader": "ps!",
    "TF_DeleteCheckpointReader": "-p",
    "TF_CheckpointReaderSize": "ip",
    "TF_CheckpointReaderGetVariable": "spi",
    "TF_CheckpointReaderGetVariableDataType": "ips",
    "TF_CheckpointReaderGetVariableNumDims": "ips",
    "TF_CheckpointReaderGetVariableShape": "-pspi!",
    "TF_SetStatus": "-pis",
}


def array(kind: Any, items: Sequence[Any]) -> Any:
    return (kind * len(items))(*items)


class Library:
    """Each C function is a method. A tensor outside TensorFlow is [dtype, shape, bytes or a list of them]."""

    def __init__(self, path: str) -> None:
        self._library = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)  # global, for op libraries to link to
        self._own = threading.local()  # each thread needs a status of its own
        self._lent: dict[int, memoryview] = {}  # buffers that tensors point into
        self._loans = count(1)
        self._release = ctypes.CFUNCTYPE(None, c_void_p, c_size_t, c_void_p)(self._take_back)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function, signature = getattr(self._library, name), _SIGNATURES[name]
        function.restype, *function.argtypes = [_TYPES[code] for code in signature.replace("!", "p")]

        def checked(*arguments: Any) -> Any:
            if not hasattr(self._own, "status"):
                self._own.status = self.TF_NewStatus()
            result = function(*arguments, status := self._own.status)
            if self.TF_GetCode(status):
                message = self.TF_Message(status).decode(errors="replace")
                self.TF_SetStatus(status, 0, b"")
                raise TensorFlowError(message)
            return result

        method: Callable[..., Any] = checked if signature.endswith("!") else function
        setattr(self, name, method)
        return method

    def tensor(self, dtype: int, shape: list[int], data: Any) -> Any:
        dims = array(c_int64, shape)
        if dtype != _STRING:
            self._lent[loan := next(self._loans)] = data
            return self.TF_NewTensor(dtype, dims, len(shape), address(data), len(data), self._release, loan)
        tensor = self.TF_AllocateTensor(dtype, dims, len(shape), len(data) * _STRING_BYTES)
        for index, item in enumerate(data):
            slot = self.TF_TensorData(tensor) + index * _STRING_BYTES
            self.TF_StringInit(slot)
            self.TF_StringCopy(slot, bytes(item), len(item))
        return tensor

    def contents(self, tensor: Any) -> list[Any]:
        """Empty a tensor out of TensorFlow."""
        dtype, start, size = (self.TF_TensorType(tensor), self.TF_TensorData(tensor), self.TF_TensorByteSize(tensor))
        shape = [self.TF_Dim(tensor, axis) for axis in range(self.TF_NumDims(tensor))]
        data: bytes | list[bytes]
        if dtype == _STRING:
            slots = range(start, start + size, _STRING_BYTES) if size else ()
            data = [ctypes.string_at(self.TF_StringGetDataPointer(s), self.TF_StringGetSize(s)) for s in slots]
        else:
            data = bytes((ctypes.c_char * size).from_address(start)) if size else b""
        self.TF_DeleteTensor(tensor)
        return [dtype, shape, data]

    def _take_back(self, _data: int, _size: int, loan: int) -> None:
        del self._lent[loan]
