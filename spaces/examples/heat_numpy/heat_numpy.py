import numpy as np


def diffuse(u: np.ndarray, rate: float, steps: int) -> np.ndarray:
    new = u.copy()
    for _ in range(steps):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        new[1:-1, 1:-1] = u[1:-1, 1:-1] + rate * (around - 4 * u[1:-1, 1:-1])
        u, new = new, u
    return u
