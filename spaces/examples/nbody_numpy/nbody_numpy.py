import numpy as np

SOFTENING = 0.01


def pull(x: np.ndarray, y: np.ndarray, z: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, ...]:
    dx, dy, dz = (axis - axis[:, None] for axis in (x, y, z))
    weight = mass * (dx**2 + dy**2 + dz**2 + SOFTENING) ** -1.5
    return tuple((weight * apart).sum(axis=1) for apart in (dx, dy, dz))
