"""The methods of arrays that are not also NumPy's functions, and those of dicts."""

from typing import Any

import numpy as np
import primitives as core
from primitives import Array, Axes, Shape


def reshape(self: Array, *shape: Shape, order: str = "C") -> Array:
    return np.reshape(self, shape[0] if len(shape) == 1 else shape, order)


def transpose(self: Array, *axes: Axes) -> Array:
    return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)


def flatten(self: Array, order: str = "C") -> Array:
    return np.ravel(self, order).copy()


def flat(self: Array) -> Array:
    return core.reshape(self, self.size, "always")


def copy(self: Array, order: str = "C") -> Array:
    return np.copy(self, order) if isinstance(self, np.ndarray) else self


def fill(self: Array, value: Any) -> None:
    self[...] = value


def sort(self: Array, axis: int = -1) -> None:
    self[...] = np.sort(self, axis)


def item(self: Array, *at: int) -> Any:
    if not at and self.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    cell = self[at] if len(at) > 1 else np.asarray(self).flat[at[0] if at else 0]
    return {"b": bool, "i": int, "u": int, "f": float, "c": complex}[self.dtype.kind](cell)


def python_conjugate(self: Any) -> Any:
    return complex(self.real, -self.imag) if isinstance(self, complex) else self


def dict_get(self: Any, key: Any, default: Any = None) -> Any:
    return self[key] if key in list(self) else default


def dict_keys(self: Any) -> Any:
    return list(self)


def dict_values(self: Any) -> Any:
    return [self[key] for key in self]


def dict_items(self: Any) -> Any:
    return [(key, self[key]) for key in self]
