"""Tunes an example, exports the winner, and calls it through its C interface."""

import ctypes
import json
import os
import subprocess
import time
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

EXAMPLES = Path(__file__).resolve().parents[2] / "spaces" / "examples"
CACHE_LINE = 64


@dataclass(frozen=True)
class Search:
    """What one search came to."""

    config: dict[str, Any]
    trials: int
    peak_bytes: int


def problem_flags(name: str, sizes: dict[str, int]) -> list[str]:
    return ["--space", str(EXAMPLES / f"{name}.toml"), *(f"--set={size}={value}" for size, value in sizes.items())]


def steps_of(name: str) -> int | None:
    file = tomllib.loads((EXAMPLES / f"{name}.toml").read_text())
    return int(file["sizes"][file["program"]["steps"]]) if "steps" in file["program"] else None


def resident_bytes(pid: int) -> int:
    """Of a process and all its descendants."""
    try:
        own = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        children = [child for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()]
    except OSError:  # It has just ended.
        return 0
    return own + sum(resident_bytes(int(child)) for child in children)


def search(tune: str, problem: list[str], database: Path, limits: list[str]) -> Search:
    command, peak = [tune, *problem, "--db", str(database), "--json", *limits], 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        while True:
            peak = max(peak, resident_bytes(process.pid))
            try:
                output, _ = process.communicate(timeout=0.2)
                break
            except subprocess.TimeoutExpired:
                continue
    if process.returncode:
        raise SystemExit(f"the search failed: {' '.join(command)}")
    summary = json.loads(output)
    return Search(summary["best"]["config"], summary["evaluated"] + summary["reused"], peak)


def export(tune: str, problem: list[str], config: dict[str, Any], name: str, folder: Path) -> None:
    """Builds libNAME.so, and by the same rule the plain loops that every export carries."""
    subprocess.run([tune, "export", *problem, "--config", json.dumps(config), "--out", str(folder)], check=True, capture_output=True)
    rule = f"lib{name}_plain.so: ; $(CC) $(CFLAGS) -fPIC -shared {name}_plain.c -o $@ -lm"
    subprocess.run(["make", "-s", "-j2", "-C", str(folder), f"--eval={rule}", f"lib{name}.so", f"lib{name}_plain.so"], check=True)


def aligned_like(array: np.ndarray) -> np.ndarray:
    """On a cache line, as the peers' own arrays are."""
    raw = np.empty(array.nbytes + CACHE_LINE, np.uint8)
    skip = -raw.ctypes.data % CACHE_LINE
    return raw[skip : skip + array.nbytes].view(array.dtype).reshape(array.shape)


class Kernel:
    """An exported library with a plan, and arrays of its own."""

    def __init__(self, folder: Path, name: str, inputs: list[np.ndarray], steps: int | None) -> None:
        self.library, self.name, self.inputs, self.steps = ctypes.CDLL(str(folder / f"lib{name}.so")), name, inputs, steps
        self.arrays = [aligned_like(array) for array in inputs]
        create = self.library[f"{name}_create"]
        create.restype = ctypes.c_void_p
        self.plan = ctypes.c_void_p(create(None))
        if not self.plan:
            raise SystemExit(f"{name}_create failed")

    def run(self) -> float:
        """Restores the inputs, then gives the seconds that NAME_run takes."""
        for array, given in zip(self.arrays, self.inputs, strict=True):
            array[...] = given
        arguments: list[Any] = [ctypes.c_void_p(array.ctypes.data) for array in self.arrays]
        if self.steps is not None:
            self.library[f"{self.name}_seek"](self.plan, ctypes.c_long(0))
            arguments.append(ctypes.c_long(self.steps))
        run = self.library[f"{self.name}_run"]
        start = time.perf_counter()
        status = run(self.plan, *arguments)
        seconds = time.perf_counter() - start
        if status:
            raise SystemExit(f"{self.name}_run returned {status}")
        return seconds

    def close(self) -> None:
        self.library[f"{self.name}_destroy"](self.plan)
