"""The examples that the table has by default, with their peers and targets."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).resolve().parents[2] / "spaces" / "examples"
PLAIN = "plain"
Arrays = list[np.ndarray]


@dataclass(frozen=True)
class Case:
    """An example, and how its arrays relate to the peers' inputs and their result."""

    # How many times faster we aim to be, for each peer that runs it, or for the plain loops.
    targets: dict[str, float]
    # Sizes for trying the benchmark out.
    small: list[str]
    arrays: Callable[..., Arrays] = lambda u, _: [u]
    result: Callable[[Arrays], np.ndarray] = lambda arrays: arrays[0]
    sizes: list[str] = field(default_factory=list)
    # If it is not the case's own name.
    example: str | None = None
    # So many steps are taken a call at a time. The plain loops take them in one call, swapping two arrays.
    single_steps: int | None = None


CASES = {
    "stencil3d": Case({"Devito": 2.8, "Halide": 2.1}, ["N=64"], sizes=["N=512"]),
    "stencil3d_odd": Case({"Devito": 2.3}, ["N=65"], sizes=["N=449"], example="stencil3d"),
    "jacobi2d_stepwise": Case(
        {PLAIN: 1.1}, ["N=300", "T=1"], sizes=["N=3000", "T=1"], example="jacobi2d", single_steps=32
    ),
    "jacobi2d": Case({"Devito": 5, "Halide": 2.2}, ["N=256"]),
    "box3d": Case({"Devito": 2.3, "Halide": 2.1}, ["N=64"]),
    "wave3d": Case(
        {"Devito": 2.3, "Halide": 1.6}, ["N=64"], lambda u, vel: [np.stack([u, u]), vel], lambda arrays: arrays[0][1]
    ),
    "harris": Case(
        {"Devito": 2.5, "Halide": 1.8},
        ["H=256", "W=256"],
        lambda img, _: [img, np.zeros_like(img)],
        lambda arrays: arrays[1],
    ),
    "gemm": Case(
        {"OpenBLAS": 0.9},
        ["M=256", "N=256", "K=256"],
        lambda a, b: [a, b, np.zeros_like(a)],
        lambda arrays: arrays[2] / 1.5,
    ),
    "fdtd2d": Case({PLAIN: 3}, ["NX=200", "NY=260"]),
    "optical_flow": Case({PLAIN: 3}, ["H=216", "W=384"]),
    "seismic": Case({PLAIN: 3}, ["NZ=150", "NX=300"]),
    "acoustic": Case(
        {"Devito": 2}, ["N=64"], lambda u, vp, damp: [np.stack([u, u]), vp, damp], lambda arrays: arrays[0][1]
    ),
    "poisson": Case({PLAIN: 3}, ["N=300"]),
    "shallow_water": Case({PLAIN: 4}, ["NY=200", "NX=300"]),
    "first_layer": Case({PLAIN: 2}, ["H=64", "W=64"]),
}
