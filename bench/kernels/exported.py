"""Tunes a program, exports a configuration, and calls it through its C interface."""

import ctypes
import json
import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

CACHE_LINE = 64
CL_QUEUE_CONTEXT = 0x1090
CL_MEM_READ_WRITE = 1


class Failure(Exception):
    """It ends one row of the table, and not the others."""


@dataclass(frozen=True)
class Facts:
    """What `tune-bench describe` says. Work is unknown where it depends on the data."""

    name: str
    sizes: dict[str, int]
    steps: int | None
    arrays: int
    array_bytes: int
    operations: float | None
    sweep_bytes: float | None
    processor: str
    peak: float
    bandwidth: float


@dataclass(frozen=True)
class Search:
    """What one search came to."""

    config: str
    device: str
    trials: int
    is_fresh: bool
    peak_bytes: int


@dataclass(frozen=True)
class Problem:
    """A space file with its sizes, on one backend."""

    binaries: Path
    space: Path
    sizes: list[str]
    backend: str

    def command(self, binary: str, *words: str | Path) -> list[str]:
        flags = ["--space", self.space, *(f"--set={size}" for size in self.sizes)]
        backend = ["--backend", self.backend] if binary == "tune" else []
        return [str(word) for word in (self.binaries / binary, *words, *flags, *backend)]

    def describe(self, inputs: Path | None) -> Facts:
        """Also measures the processor's limits, and may write the inputs to a folder."""
        flags = [f"--inputs={inputs}"] if inputs else []
        return Facts(**json.loads(output_of(self.command("tune-bench", "describe", *flags))))

    def search(self, database: Path, *flags: str) -> Search:
        command, peak = self.command("tune", "--db", database, "--json", *flags), 0
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            while True:
                peak = max(peak, resident_bytes(process.pid))
                try:
                    output, _ = process.communicate(timeout=0.5)
                    break
                except subprocess.TimeoutExpired:
                    continue
        if process.returncode:
            raise Failure(f"the search ended with status {process.returncode}")
        summary = json.loads(output)
        best, trials = summary["best"], summary["evaluated"] + summary["reused"]
        return Search(json.dumps(best["config"]), best["device"], trials, not summary["reused"], peak)

    def export(self, config: str | None, name: str, folder: Path) -> tuple[dict[str, Any], float]:
        """Builds libNAME.so, of the first guess if there is no `config`, and the plain kernel that every export carries.

        Gives the whole configuration, and the seconds from the space file to that library.
        """
        choice = ["--config", config] if config else ["--db", str(folder.parent / "empty.db")]
        start = time.perf_counter()
        output_of(self.command("tune", "export", *choice, "--out", folder))
        output_of(["make", "-C", str(folder), f"lib{name}.so"])
        seconds = time.perf_counter() - start
        needs, library = (f"{name}_plain_kernels.inc", "OpenCL") if self.backend == "opencl" else ("", "m")
        rule = f"lib{name}_plain.so: {needs}; $(CC) $(CFLAGS) -shared $(wildcard {name}_plain*.c) -o $@ -l{library}"
        output_of(["make", "-C", str(folder), f"--eval={rule}", f"lib{name}_plain.so"])
        return dict(json.loads((folder / "tune-export.json").read_text())["config"]), seconds


def output_of(command: list[str]) -> str:
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    if finished.returncode:
        raise Failure(f"`{' '.join(command)}` failed: {finished.stderr.strip()}")
    return finished.stdout


def resident_bytes(pid: int) -> int:
    """Of a process and all its descendants."""
    try:
        own = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        tasks = Path(f"/proc/{pid}/task").iterdir()
        children = [child for task in tasks for child in (task / "children").read_text().split()]
    except OSError:  # It has just ended.
        return 0
    return own + sum(resident_bytes(int(child)) for child in children)


def aligned_like(array: np.ndarray) -> np.ndarray:
    """On a cache line, as the peers' own arrays are."""
    raw = np.empty(array.nbytes + CACHE_LINE, np.uint8)
    skip = -raw.ctypes.data % CACHE_LINE
    return raw[skip : skip + array.nbytes].view(array.dtype).reshape(array.shape)


class Kernel:
    """An exported library with a plan, and arrays of its own."""

    def __init__(self, folder: Path, name: str, inputs: list[np.ndarray], steps: int | None) -> None:
        self.library = ctypes.CDLL(str(folder / f"lib{name}.so"))
        self.name, self.inputs, self.steps = name, inputs, steps
        self.calls = 1
        self.arrays = [aligned_like(array) for array in inputs]
        self.plan = self.handle(f"{name}_create", None)

    def handle(self, function: str, *arguments: Any) -> ctypes.c_void_p:
        """Calls a function that gives a pointer."""
        entry = self.library[function]
        entry.restype = ctypes.c_void_p
        if not (pointer := entry(*arguments)):
            raise Failure(f"{function} failed")
        return ctypes.c_void_p(pointer)

    def call(self, function: str, *arguments: Any) -> None:
        """Calls a function that gives a status."""
        if status := self.library[function](*arguments):
            raise Failure(f"{function} returned {status}")

    def restore(self) -> list[ctypes.c_void_p]:
        """Puts the inputs where the kernel takes them."""
        for array, given in zip(self.arrays, self.inputs, strict=True):
            array[...] = given
        return [ctypes.c_void_p(array.ctypes.data) for array in self.arrays]

    def run(self) -> float:
        """The seconds that NAME_run takes, with the steps shared among so many `calls`."""
        arguments: list[Any] = [self.plan, *self.restore()]
        if self.steps is not None:
            self.call(f"{self.name}_seek", self.plan, ctypes.c_long(0))
            arguments.append(ctypes.c_long(self.steps // self.calls))
        start = time.perf_counter()
        for _ in range(self.calls):
            self.call(f"{self.name}_run", *arguments)
        return time.perf_counter() - start

    def results(self) -> list[np.ndarray]:
        """The arrays as the last run left them."""
        return self.arrays

    def close(self) -> None:
        self.library[f"{self.name}_destroy"](self.plan)


class OpenClKernel(Kernel):
    """Its arrays are on the device, and the copies are not timed. On the plan's own queue, a run waits for its end."""

    def __init__(self, folder: Path, name: str, inputs: list[np.ndarray], steps: int | None) -> None:
        super().__init__(folder, name, inputs, steps)
        self.queue, context = self.handle(f"{name}_queue", self.plan), ctypes.c_void_p()
        size = ctypes.c_size_t(ctypes.sizeof(context))
        self.call("clGetCommandQueueInfo", self.queue, CL_QUEUE_CONTEXT, size, ctypes.byref(context), None)
        flags = ctypes.c_uint64(CL_MEM_READ_WRITE)
        self.buffers = [
            self.handle("clCreateBuffer", context, flags, ctypes.c_size_t(array.nbytes), None, None) for array in inputs
        ]

    def transfer(self, function: str, arrays: list[np.ndarray]) -> None:
        for buffer, array in zip(self.buffers, arrays, strict=True):
            place = ctypes.c_size_t(0), ctypes.c_size_t(array.nbytes), ctypes.c_void_p(array.ctypes.data)
            self.call(function, self.queue, buffer, True, *place, 0, None, None)
        self.call("clFinish", self.queue)

    def restore(self) -> list[ctypes.c_void_p]:
        self.transfer("clEnqueueWriteBuffer", self.inputs)
        return self.buffers

    def results(self) -> list[np.ndarray]:
        self.transfer("clEnqueueReadBuffer", self.arrays)
        return self.arrays

    def close(self) -> None:
        for buffer in self.buffers:
            self.call("clReleaseMemObject", buffer)
        super().close()


KERNELS = {"cpu": Kernel, "opencl": OpenClKernel}
