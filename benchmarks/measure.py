"""The time and memory of a whole process, with all that it starts."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    code: int

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.gigabytes:.2f} GB"


def cost(*arguments, allowed=(0,)):
    """Runs Python. The memory is the sum of each process's own peak, which is at least their peak together."""
    peaks, done = {}, threading.Event()

    def watch():
        while not done.wait(0.02):
            with suppress(OSError, IndexError, psutil.Error):
                for pid in [process.pid, *(child.pid for child in process.children(recursive=True))]:
                    peaks[pid] = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024

    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=log)
        threading.Thread(target=watch).start()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # psutil's own wait polls
        code, seconds = process.wait(), time.perf_counter() - start
        done.set()
        log.seek(0)
        said = log.read()
        assert code in allowed and "Traceback" not in said, said
    return Cost(seconds, sum(peaks.values()) / 1e9, code)


def best(costs):
    return Cost(*map(min, zip(*costs, strict=True)))
