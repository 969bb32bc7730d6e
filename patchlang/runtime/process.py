"""Starts the worker and calls it. Light on imports, so that it can start before anything else loads."""

from __future__ import annotations

import atexit
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..diagnostics import OUT_OF_MEMORY, CheckError, InputError
from .channel import TIMED_OUT, receive, send

DEFAULT_TIMEOUT = 300.0

_LIBRARIES = ("libtensorflow_cc.so.2", "libtensorflow_cc.2.dylib", "python/_pywrap_tensorflow_common.dll")
_BOOT = "import sys; sys.path.append(sys.argv[1]); from patchlang.runtime.worker import main; main(sys.argv[2])"


class RunError(CheckError):
    """TensorFlow refused a graph or failed to run it. `node` is the name that it blames."""

    def __init__(self, text: str) -> None:
        blamed = re.search(r"\{\{node ([^}]+)\}\}|[Nn]ode '([^']+)'", text)
        self.node = blamed[1] or blamed[2] if blamed else None
        super().__init__(_readable(text))


class TimedOutError(CheckError):
    pass


class Process:
    def __init__(self) -> None:
        self.owner = os.getpid()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        # Debugging settings would make TensorFlow write files, or compile instead of running each op.
        environment = {key: value for key, value in os.environ.items() if not key.startswith(("TF_DUMP", "TF_XLA"))}
        environment |= {"CUDA_VISIBLE_DEVICES": "-1", "TF_CPP_MIN_LOG_LEVEL": "2"}
        environment.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")  # huge pages: far fewer faults on weights
        self._child = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _BOOT, str(Path(__file__).parents[2]), _native_library()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=environment,
            start_new_session=True,  # an interrupt is for the parent to handle
            pipesize=2**20 if sys.platform == "linux" else -1,
        )

    @property
    def is_alive(self) -> bool:
        return self.owner == os.getpid() and self._child.poll() is None

    @property
    def is_stopped(self) -> bool:
        """As far as is known, without asking the system."""
        return self._child.returncode is not None

    def call(self, name: str, arguments: Sequence[Any], timeout: float) -> Any:
        assert self._child.stdin
        try:
            send(self._child.stdin, [name, arguments, timeout])
            result, error = receive(self._child.stdout)
        except (EOFError, OSError):
            raise self._exit_error(timeout) from None
        except BaseException:  # such as an interrupt: the reply would reach the wrong caller
            self.stop()
            raise
        if error is not None:
            raise RunError(error)
        return result

    def post(self, name: str, *arguments: Any) -> None:
        """Make a call that cannot fail, without waiting for it."""
        assert self._child.stdin
        with suppress(OSError, ValueError):  # it may have died
            send(self._child.stdin, [name, arguments, None])

    def stop(self) -> None:
        self._child.kill()
        self._child.wait()
        for stream in (self._child.stdin, self._child.stdout, self._log):
            with suppress(OSError):
                assert stream
                stream.close()

    def _exit_error(self, timeout: float) -> CheckError:
        code = self._child.wait()
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        self.stop()
        if code == TIMED_OUT:
            return TimedOutError(f"TensorFlow did not finish in {timeout:g} s", "--timeout allows more")
        cause = next((line for line in lines if line.startswith("F")), lines[-1] if lines else "")
        if re.search("bad_alloc|MemoryError", cause) or code == -9:
            return RunError(f"TensorFlow {OUT_OF_MEMORY}")
        ending = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        return RunError(f"TensorFlow crashed ({ending}) {cause.partition('] ')[2] or cause}".strip())


_spare: list[Process] = []


def warm_up() -> None:
    """Have a worker load TensorFlow in the background, for `acquire` to find."""
    if not _spare:
        _spare.append(Process())


def acquire() -> Process:
    with suppress(IndexError):
        while not (process := _spare.pop()).is_alive:
            pass
        return process
    return Process()


def release(process: Process) -> None:
    """Keep a worker for the next job, which then need not wait for TensorFlow to load."""
    if _spare:
        process.stop()
    else:
        _spare.append(process)


@atexit.register
def _stop_spares() -> None:
    for process in _spare:
        if process.is_alive:
            process.stop()


def _native_library() -> str:
    package = find_spec("tensorflow")
    folders = package.submodule_search_locations if package else None
    paths = [Path(folder, name) for folder in folders or () for name in _LIBRARIES]
    for path in paths:
        if path.exists():
            return str(path)
    raise InputError("cannot find TensorFlow's native library", "pip install 'tensorflow>=2.16'")


def _readable(text: str) -> str:
    """TensorFlow's message without the dumps of nodes and kernels that it appends."""
    text = re.sub(r"^\d+ root error\(s\) found.\s*\(0\) \w+: ", "", text)
    text = re.sub(r" for '\{\{node .*?\}\} = .*' with input shapes", ", with input shapes", text, flags=re.DOTALL)
    text = re.split(
        r"\n|\s*\[\[|; NodeDef: |; Op<| in binary running on| and with (?:input tensors|computed)", text.strip()
    )[0]
    return re.sub(r"\{\{function_node [^}]+\}\} ?|\{\{node ([^}]+)\}\}", r"\1", text)[:400].rstrip(". ")
