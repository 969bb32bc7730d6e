"""The child process that holds TensorFlow. It imports little, so that it starts fast, and decides nothing."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from ctypes import c_int64, c_void_p
from itertools import count
from typing import Any

from .capi import Buffer, Library, Output, TensorFlowError, array
from .channel import TIMED_OUT, address, receive, send


class Worker:
    """Each public method is a call that the parent can make."""

    def __init__(self, tf: Library) -> None:
        self._tf = tf
        self._graphs: dict[int, Any] = {}
        self._sessions: dict[int, Any] = {}
        self._weights: dict[int, Any] = {}
        self._outputs: dict[int, list[Output]] = {}  # of the nodes that `infer` has added
        self._names = count()
        self._eager_context = None
        self._is_warm = False
        self._threads = ThreadPoolExecutor()

    def ops(self, libraries: list[str]) -> bytes:
        for path in libraries:
            self._tf.TF_LoadLibrary(os.fsencode(path))
        buffer = self._tf.TF_GetAllOpList().contents
        return ctypes.string_at(buffer.data, buffer.length)

    def reset(self) -> None:
        for key in list(self._graphs):
            self.close(key)
        while self._weights:
            self._tf.TF_DeleteTensor(self._weights.popitem()[1])
        self._outputs.clear()

    def open(self, key: int, graph_def: memoryview) -> None:
        tf = self._tf
        graph = self._graphs[key] = tf.TF_NewGraph()
        tf.TF_GraphImportGraphDef(graph, Buffer(address(graph_def), len(graph_def)), tf.TF_NewImportGraphDefOptions())

    def close(self, key: int) -> None:
        self._end_session(key)
        self._tf.TF_DeleteGraph(self._graphs.pop(key, None))

    def start(self, key: int, config: memoryview) -> None:
        """Begin a new session on a graph."""
        if not self._is_warm:
            self._warm_up(config)
        self._end_session(key)
        options = self._tf.TF_NewSessionOptions()
        self._tf.TF_SetConfig(options, address(config), len(config))
        self._sessions[key] = self._tf.TF_NewSession(self._graphs[key], options)

    def store(self, key: int, tensor: list[Any]) -> None:
        self._weights[key] = self._tf.tensor(*tensor)

    def run(self, key: int, feeds: list[Any], fetches: list[Any], targets: list[str]) -> list[Any]:
        """A feed is [name, tensor or the key of stored weights]; a fetch is [name, port]."""
        tf, graph = self._tf, self._graphs[key]

        def operation(name: str) -> Any:
            return tf.TF_GraphOperationByName(graph, name.encode())

        with ExitStack() as cleanup:
            values = [self._weights[v] if isinstance(v, int) else self._tensor(v, cleanup) for _, v in feeds]
            results = (c_void_p * len(fetches))()
            tf.TF_SessionRun(
                *(self._sessions[key], None),
                *(array(Output, [(operation(name), 0) for name, _ in feeds]), array(c_void_p, values), len(feeds)),
                *(array(Output, [(operation(name), port) for name, port in fetches]), results, len(fetches)),
                *(array(c_void_p, [operation(name) for name in targets]), len(targets), None),
            )
            return [tf.contents(result) for result in results]

    def run_all(self, runs: list[Any]) -> list[Any]:
        """Side by side, since TensorFlow sets up a session's first run on one core."""
        if len(runs) < 2:
            return [self.run(*run) for run in runs]
        futures = [self._threads.submit(self.run, *run) for run in runs]
        wait(futures)
        return [future.result() for future in futures]

    def execute(self, op: str, attrs: list[Any], inputs: list[Any], outputs: int) -> list[Any]:
        """Run one op without a graph. Each input is [is a list, tensors]."""
        tf = self._tf
        if self._eager_context is None:
            self._eager_context = tf.TFE_NewContext(tf.TFE_NewContextOptions())
            tf.TFE_ContextSetRunEagerOpAsFunction(self._eager_context, 0)  # which would build a graph
        with ExitStack() as cleanup:
            call = tf.TFE_NewOp(self._eager_context, op.encode())
            cleanup.callback(tf.TFE_DeleteOp, call)
            for name, value in attrs:
                tf.TFE_OpSetAttrValueProto(call, name.encode(), address(value), len(value))
            for is_list, tensors in inputs:
                handles = [tf.TFE_NewTensorHandle(self._tensor(tensor, cleanup)) for tensor in tensors]
                for handle in handles:
                    cleanup.callback(tf.TFE_DeleteTensorHandle, handle)
                if is_list:
                    tf.TFE_OpAddInputList(call, array(c_void_p, handles), len(handles))
                else:
                    tf.TFE_OpAddInput(call, *handles)
            results = (c_void_p * outputs)()
            tf.TFE_Execute(call, results, ctypes.byref(ctypes.c_int(outputs)))
            for result in filter(None, results):
                cleanup.callback(tf.TFE_DeleteTensorHandle, result)
            return [tf.contents(tf.TFE_TensorHandleResolve(result)) for result in results if result]

    def restore(self, folder: str, attrs: list[Any], inputs: list[Any]) -> Any:
        os.chdir(folder)
        return self.execute("RestoreV2", attrs, inputs, 1)[0]

    def list_checkpoint(self, folder: str, pattern: str) -> list[Any]:
        """[key, dtype, shape] for each tensor."""
        os.chdir(folder)
        tf, entries = self._tf, []
        reader = tf.TF_NewCheckpointReader(os.fsencode(pattern))
        for index in range(tf.TF_CheckpointReaderSize(reader)):
            key = tf.TF_CheckpointReaderGetVariable(reader, index)
            dims = (c_int64 * tf.TF_CheckpointReaderGetVariableNumDims(reader, key))()
            tf.TF_CheckpointReaderGetVariableShape(reader, key, dims, len(dims))
            entries.append(
                [key.decode(errors="replace"), tf.TF_CheckpointReaderGetVariableDataType(reader, key), [*dims]]
            )
        tf.TF_DeleteCheckpointReader(reader)
        return entries

    def infer(self, key: int, nodes: list[Any]) -> list[Any]:
        """Add nodes to a graph, and give [shapes, error] for each.

        Placeholders stand in for a node that has no op or that fails, so that the rest still get shapes.
        """
        tf, graph, answers = self._tf, self._graphs[key], []
        for identity, op, attrs, inputs, types, claims in nodes:
            outputs, error = None, None
            try:
                outputs = self._add(graph, op, attrs, inputs) if op else None
            except TensorFlowError as failure:
                error = str(failure)
            outputs = self._outputs[identity] = outputs or [self._placeholder(graph, dtype) for dtype in types]
            for output, claim in zip(outputs, claims, strict=False):
                if claim is not None:
                    with suppress(TensorFlowError):  # what is inferred outranks what is claimed
                        tf.TF_GraphSetTensorShape(graph, output, array(c_int64, claim), len(claim))
            answers.append([[self._shape(graph, output) for output in outputs], error])
        return answers

    def _warm_up(self, config: memoryview) -> None:
        """The very first run registers thousands of kernels. A run beside it would copy the registry for each."""
        self._is_warm, key = True, -1
        graph = self._graphs[key] = self._tf.TF_NewGraph()
        self._tf.TF_FinishOperation(self._tf.TF_NewOperation(graph, b"NoOp", b"nothing"))
        self.start(key, config)
        self.run(key, [], [], ["nothing"])
        self.close(key)

    def _add(self, graph: Any, op: str, attrs: list[Any], inputs: list[Any]) -> list[Output]:
        tf = self._tf
        description = tf.TF_NewOperation(graph, op.encode(), b"n%d" % next(self._names))
        for is_list, tensors in inputs:
            sources = [self._outputs[identity][port] for identity, port in tensors]
            if is_list:
                tf.TF_AddInputList(description, array(Output, sources), len(sources))
            else:
                tf.TF_AddInput(description, *sources)
        for name, value in attrs:
            tf.TF_SetAttrValueProto(description, name.encode(), address(value), len(value))
        operation = tf.TF_FinishOperation(description)
        return [Output(operation, port) for port in range(tf.TF_OperationNumOutputs(operation))]

    def _placeholder(self, graph: Any, dtype: int) -> Output:
        description = self._tf.TF_NewOperation(graph, b"Placeholder", b"n%d" % next(self._names))
        self._tf.TF_SetAttrType(description, b"dtype", dtype)
        return Output(self._tf.TF_FinishOperation(description), 0)

    def _shape(self, graph: Any, output: Output) -> list[int] | None:
        rank = self._tf.TF_GraphGetTensorNumDims(graph, output)
        if rank < 0:
            return None
        dims = (c_int64 * rank)()
        self._tf.TF_GraphGetTensorShape(graph, output, dims, rank)
        return list(dims)

    def _tensor(self, contents: list[Any], cleanup: ExitStack) -> Any:
        tensor = self._tf.tensor(*contents)
        cleanup.callback(self._tf.TF_DeleteTensor, tensor)
        return tensor

    def _end_session(self, key: int) -> None:
        if key in self._sessions:
            self._tf.TF_DeleteSession(self._sessions.pop(key))


class _Watchdog(threading.Thread):
    """Ends the process when a call overruns or the parent is gone, even while TensorFlow is busy."""

    deadline = float("inf")

    def run(self) -> None:
        parent = os.getppid()
        while time.monotonic() < self.deadline and os.getppid() == parent:
            time.sleep(0.1)
        os._exit(TIMED_OUT)


def _cap_memory() -> None:
    if sys.platform == "linux":
        import resource

        half = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
        limits = [max(half, 6 * 2**30), *resource.getrlimit(resource.RLIMIT_DATA)]
        cap = min(limit for limit in limits if limit != resource.RLIM_INFINITY)
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def main(library: str) -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever TensorFlow prints must not land among the replies
    _cap_memory()
    watchdog = _Watchdog(daemon=True)
    watchdog.start()
    worker = Worker(Library(library))
    with suppress(EOFError, BrokenPipeError):
        while True:
            call, arguments, timeout = receive(sys.stdin.buffer)
            if timeout is None:  # nobody waits for a reply
                getattr(worker, call)(*arguments)
                continue
            watchdog.deadline = time.monotonic() + timeout
            try:
                reply = [getattr(worker, call)(*arguments), None]
            except TensorFlowError as error:
                reply = [None, str(error)]
            watchdog.deadline = float("inf")
            send(replies, reply)
    os._exit(0)  # TensorFlow's own shutdown is slow, and has nothing to save
