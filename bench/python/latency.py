"""What a call of a `tunejit.jit` function costs: the first, the first in a new process, and a later one.

Run it with a Python that has a release build of tunejit, as from `pip install .`. The table goes to standard output.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import tunejit
from numpy.typing import NDArray

Array = NDArray[Any]
Arguments = tuple[Any, ...]

STEPS = 4
GRAVITY, SOFTENING = 9.81, 0.01
WEIGHTS = np.array([0.25, 0.5, 0.25])


def axpy(a: float, x: Array, y: Array) -> None:
    y += a * x


def relax(u: Array, steps: int) -> None:
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])


def smooth(u: Array) -> Array:
    return WEIGHTS[0] * u[:-2] + WEIGHTS[1] * u[1:-1] + WEIGHTS[2] * u[2:]  # type: ignore[no-any-return]


def blur(image: Array) -> Array:
    return smooth(smooth(image).T).T


def softmax(x: Array) -> Array:
    raised = np.exp(x - x.max(axis=-1, keepdims=True))
    return raised / raised.sum(axis=-1, keepdims=True)  # type: ignore[no-any-return]


def layer(x: Array, weights: Array, bias: Array) -> Array:
    return np.maximum(x @ weights + bias, 0)  # type: ignore[no-any-return]


def forces(position: Array, mass: Array) -> Array:
    apart = position[None] - position[:, None]
    pull = mass * ((apart**2).sum(axis=-1) + SOFTENING) ** -1.5
    return (pull[..., None] * apart).sum(axis=1)  # type: ignore[no-any-return]


def deposit(grid: Array, cell: Array, charge: Array) -> None:
    for i in range(len(cell)):
        grid[cell[i]] += charge[i]


def waves(h: Array, u: Array, v: Array, depth: Array, dt: float, dx: float, steps: int) -> Any:
    for _ in range(steps):
        u[:, :-1] -= GRAVITY * dt / dx * (h[:, 1:] - h[:, :-1])
        v[:-1] -= GRAVITY * dt / dx * (h[1:] - h[:-1])
        h[1:, 1:] -= dt / dx * depth[1:, 1:] * (u[1:, 1:] - u[1:, :-1] + v[1:, 1:] - v[:-1, 1:])
    return h.max()


def cases(n: int) -> dict[Callable[..., Any], Callable[[], Arguments]]:
    """What makes each function's arguments, with axes of length `n`."""
    rng = np.random.default_rng(0)

    def square() -> Array:
        return rng.random((n, n))

    return {
        axpy: lambda: (0.5, square(), square()),
        relax: lambda: (square(), STEPS),
        blur: lambda: (square(),),
        softmax: lambda: (square().astype(np.float32),),
        layer: lambda: (square(), square(), rng.random(n)),
        forces: lambda: (rng.random((n, 3)), rng.random(n)),
        deposit: lambda: (np.zeros(n), rng.integers(n, size=n * n), rng.random(n * n)),
        waves: lambda: (square(), square(), square(), square(), 0.001, 1.0, STEPS),
    }


def first_call(name: str, n: int) -> float:
    """The seconds from the decorator to the first result. The kernel's own run is a part of them, so it is short."""
    function, make = next(case for case in cases(n).items() if case[0].__name__ == name)
    arguments, started = make(), time.perf_counter()
    tunejit.jit(function)(*arguments)
    return time.perf_counter() - started


def in_new_process(name: str, n: int, cache: str) -> float:
    command = [sys.executable, __file__, "--only", name, "--size", str(n)]
    return float(json.loads(subprocess.check_output(command, env=os.environ | {"TUNE_CACHE": cache})))


def later_call(function: Callable[..., Any], arguments: Arguments) -> float:
    """All of a call, on arrays so small that the kernel's own time hardly counts."""
    jitted, calls = tunejit.jit(function), 2000
    jitted(*arguments)
    return statistics.median(timeit.repeat(lambda: jitted(*arguments), number=calls, repeat=15)) / calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1000, help="the length of an axis in a first call")
    parser.add_argument("--rounds", type=int, default=3, help="a first call's figure is the median of so many")
    parser.add_argument("--only", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only:
        print(first_call(options.only, options.size))
        return

    print("| Function | First call | First call once cached | Later call |\n|---|---|---|---|")
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(TUNE_CACHE=f"{folder}/small", TUNE_DB=f"{folder}/tune.db")
        for function, make in cases(4).items():
            name = function.__name__
            caches = [f"{folder}/{name}{number}" for number in range(options.rounds)]
            cold, cached = (
                statistics.median(in_new_process(name, options.size, it) for it in caches) for _ in range(2)
            )
            rows.append((cold, cached, later_call(function, make())))
            print(row(f"`{name}`", *rows[-1]), flush=True)
    print(row("Median", *map(statistics.median, zip(*rows, strict=True))))


def row(title: str, cold: float, cached: float, later: float) -> str:
    return f"| {title} | {cold:.2f} s | {1e3 * cached:.0f} ms | {1e6 * later:.1f} µs |"


if __name__ == "__main__":
    main()
