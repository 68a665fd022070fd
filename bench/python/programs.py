"""NumPy functions as people write them, each beside the loops that one would write for Numba."""

import runpy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numba import prange

EXAMPLES = Path(__file__).resolve().parents[2] / "spaces" / "examples"
Array = Any
Function = Callable[..., Any]


@dataclass
class Program:
    in_numpy: Function
    in_loops: Function
    arguments: tuple[Any, ...]
    is_stencil: bool = False


def example(name: str, entry: str) -> Function:
    function: Function = runpy.run_path(str(EXAMPLES / name / f"{name}.py"))[entry]
    return function


def diffuse_loops(u: Array, rate: float, steps: int) -> Array:
    new = u.copy()
    for _ in range(steps):
        for i in prange(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                new[i, j] = u[i, j] + rate * (u[i + 1, j] + u[i - 1, j] + u[i, j + 1] + u[i, j - 1] - 4 * u[i, j])
        u, new = new, u
    return u


def life(board: Array, steps: int) -> Array:
    for _ in range(steps):
        around = sum(np.roll(board, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j)
        board = ((around == 3) | (board == 1) & (around == 2)).astype(np.uint8)
    return board


def life_loops(board: Array, steps: int) -> Array:
    n, m = board.shape
    old, new = np.empty((n + 2, m + 2), np.uint8), board.copy()
    for _ in range(steps):
        for i in prange(n + 2):
            row = new[(i + n - 1) % n]
            old[i, 0], old[i, m + 1] = row[m - 1], row[0]
            for j in range(m):
                old[i, j + 1] = row[j]
        for i in prange(n):
            above, row, below = old[i], old[i + 1], old[i + 2]
            for j in range(m):
                around = above[j] + above[j + 1] + above[j + 2] + row[j] + row[j + 2]
                around += below[j] + below[j + 1] + below[j + 2]
                new[i, j] = (around == 3) | (row[j + 1] == 1) & (around == 2)
    return new


def waves(h: Array, u: Array, v: Array, rate: float, steps: int) -> None:
    for _ in range(steps):
        u[:, :-1] -= rate * (h[:, 1:] - h[:, :-1])
        v[:-1] -= rate * (h[1:] - h[:-1])
        h[1:, 1:] -= rate * (u[1:, 1:] - u[1:, :-1] + v[1:, 1:] - v[:-1, 1:])


def waves_loops(h: Array, u: Array, v: Array, rate: float, steps: int) -> None:
    n, m = h.shape
    for _ in range(steps):
        for i in prange(n):
            for j in range(m - 1):
                u[i, j] -= rate * (h[i, j + 1] - h[i, j])
            for j in range(m if i < n - 1 else 0):
                v[i, j] -= rate * (h[i + 1, j] - h[i, j])
        for i in prange(1, n):
            for j in range(1, m):
                h[i, j] -= rate * (u[i, j] - u[i, j - 1] + v[i, j] - v[i - 1, j])


def edges(image: Array) -> Array:
    across = image[:, :-2] + 2 * image[:, 1:-1] + image[:, 2:]
    down = image[:-2] + 2 * image[1:-1] + image[2:]
    return np.sqrt((across[2:] - across[:-2]) ** 2 + (down[:, 2:] - down[:, :-2]) ** 2)


def edges_loops(image: Array) -> Array:
    out, two = np.empty((image.shape[0] - 2, image.shape[1] - 2), image.dtype), np.float32(2)
    for i in prange(out.shape[0]):
        a, b, c = image[i], image[i + 1], image[i + 2]
        for j in range(out.shape[1]):
            y = c[j] + two * c[j + 1] + c[j + 2] - a[j] - two * a[j + 1] - a[j + 2]
            x = a[j + 2] + two * b[j + 2] + c[j + 2] - a[j] - two * b[j] - c[j]
            out[i, j] = np.sqrt(x * x + y * y)
    return out


def pull_loops(x: Array, y: Array, z: Array, mass: Array) -> tuple[Array, ...]:
    ax, ay, az = np.empty_like(x), np.empty_like(x), np.empty_like(x)
    for i in prange(len(x)):
        sx = sy = sz = 0.0
        for j in range(len(x)):
            dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
            square = dx * dx + dy * dy + dz * dz + 0.01
            weight = mass[j] / (square * np.sqrt(square))
            sx, sy, sz = sx + weight * dx, sy + weight * dy, sz + weight * dz
        ax[i], ay[i], az[i] = sx, sy, sz
    return ax, ay, az


def recentre_loops(points: Array, centres: Array) -> Array:
    nearest = np.empty(len(points), np.int64)
    for i in prange(len(points)):
        least, nearest[i] = 1e300, 0
        for k in range(len(centres)):
            distance = 0.0
            for d in range(points.shape[1]):
                distance += (points[i, d] - centres[k, d]) ** 2
            if distance < least:
                least, nearest[i] = distance, k
    totals, counts = np.zeros_like(centres), np.zeros((len(centres), 1))
    for i in range(len(points)):
        counts[nearest[i], 0] += 1
        for d in range(points.shape[1]):
            totals[nearest[i], d] += points[i, d]
    return totals / np.maximum(counts, 1)


def softmax(x: Array) -> Array:
    raised = np.exp(x - x.max(axis=-1, keepdims=True))
    return raised / raised.sum(axis=-1, keepdims=True)


def softmax_loops(x: Array) -> Array:
    out = np.empty_like(x)
    for i in prange(len(x)):
        most, total = x[i].max(), np.float32(0)
        for j in range(x.shape[1]):
            out[i, j] = np.exp(x[i, j] - most)
            total += out[i, j]
        for j in range(x.shape[1]):
            out[i, j] /= total
    return out


def programs() -> dict[str, Program]:
    random = np.random.default_rng(0).random
    board, fields = (random((2000, 2000)) < 0.3).astype(np.uint8), random((3, 1500, 1500))
    return {
        "diffuse": Program(example("heat_numpy", "diffuse"), diffuse_loops, (random((2000, 2000)), 0.2, 50), True),
        "life": Program(life, life_loops, (board, 50), True),
        "waves": Program(waves, waves_loops, (*[field.copy() for field in fields], 0.3, 50), True),
        "edges": Program(edges, edges_loops, (random((3000, 3000), np.float32),), True),
        "pull": Program(example("nbody_numpy", "pull"), pull_loops, tuple(random(3000) for _ in range(4))),
        "recentre": Program(
            example("kmeans_numpy", "recentre"), recentre_loops, (random((100000, 16)), random((32, 16)))
        ),
        "softmax": Program(softmax, softmax_loops, (random((8192, 1024), np.float32),)),
    }
