"""Functions of each cell that are made from ufuncs."""

from typing import Any

import numpy as np
import primitives as core
from primitives import Array


def where(condition: Array, x: Array = None, y: Array = None) -> Any:
    return np.nonzero(condition) if x is None and y is None else core.where(condition, x, y)


def select(condlist: Any, choicelist: Any, default: Array = 0) -> Array:
    result = np.asarray(default, np.result_type(default, *choicelist))
    for condition, choice in zip(condlist[::-1], choicelist[::-1]):
        result = where(condition, choice, result)
    return result


def clip(a: Array, a_min: Array = None, a_max: Array = None, min: Array = None, max: Array = None) -> Array:
    low, high, a = min if a_min is None else a_min, max if a_max is None else a_max, np.asarray(a)
    if a.dtype.kind in "iu" and a.dtype != np.uint64:
        # One of Python's integers may lie beyond the type.
        room = np.iinfo(a.dtype)
        low = np.maximum(low, room.min).item() if isinstance(low, int) else low
        high = np.minimum(high, room.max).item() if isinstance(high, int) else high
    result = positive(a) if low is None else np.maximum(a, low)
    return result if high is None else np.minimum(result, high)


def _float(x: Array) -> Array:
    """In the type that NumPy computes a function of floats in."""
    return np.asarray(x, np.sqrt(x).dtype)[()]


def positive(x: Array) -> Array:
    return np.array(x)[()]


def square(x: Array) -> Array:
    return np.power(x, np.int8(2) if np.asarray(x).dtype == bool else 2)


def reciprocal(x: Array) -> Array:
    return np.divide(1, x).astype(np.int8 if np.asarray(x).dtype == bool else np.asarray(x).dtype)


def fabs(x: Array) -> Array:
    return np.absolute(_float(x))


def fix(x: Array) -> Array:
    return np.trunc(x)


def float_power(x1: Array, x2: Array) -> Array:
    return np.power(x1, x2, dtype=np.result_type(x1, x2, np.float64))


def divmod(x1: Array, x2: Array) -> Any:
    return np.floor_divide(x1, x2), np.remainder(x1, x2)


def sign(x: Array) -> Array:
    x = np.asarray(x)
    if x.dtype.kind == "c":
        return where(x == 0, x, x / np.absolute(x))
    return where(x > 0, 1, where(x < 0, np.array(-1).astype(x.dtype), x))


def heaviside(x1: Array, x2: Array) -> Array:
    x1 = np.asarray(x1, np.hypot(x1, x2).dtype)
    return where(x1 == 0, x2, where(x1 > 0, 1, where(x1 < 0, 0, x1)))


def round(a: Array, decimals: int = 0) -> Array:
    a = np.asarray(a)
    if decimals < 0:
        return (np.rint(a / 10.0**-decimals) * 10.0**-decimals).astype(a.dtype)
    if a.dtype.kind in "iu":
        return positive(a)
    return np.rint(a) if decimals == 0 else np.rint(a * 10.0**decimals) / 10.0**decimals


def degrees(x: Array) -> Array:
    return _float(x) * (180.0 / np.pi)


def radians(x: Array) -> Array:
    return _float(x) * (np.pi / 180.0)


def sinc(x: Array) -> Array:
    y = np.pi * np.asarray(x)
    return where(y == 0, 1, np.sin(y) / y)


def logaddexp(x1: Array, x2: Array) -> Array:
    dtype = np.hypot(x1, x2).dtype
    x1, x2 = np.asarray(x1, dtype), np.asarray(x2, dtype)
    return np.maximum(x1, x2) + np.log1p(np.exp(where(x1 == x2, 0, -np.absolute(x1 - x2))))


def logical_xor(x1: Array, x2: Array) -> Array:
    return np.not_equal(np.asarray(x1, bool), np.asarray(x2, bool))


def real(val: Array) -> Array:
    return val.real


def imag(val: Array) -> Array:
    return val.imag


def angle(z: Array, deg: bool = False) -> Array:
    z = np.asarray(z)
    result = np.arctan2(z.imag, z.real)
    return degrees(result) if deg else result


def nan_to_num(x: Array, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> Array:
    x = np.asarray(x)
    if x.dtype.kind == "c":
        return core.complex(nan_to_num(x.real, nan, posinf, neginf), nan_to_num(x.imag, nan, posinf, neginf))
    if x.dtype.kind != "f":
        return positive(x)
    most = np.finfo(x.dtype).max
    high, low = most if posinf is None else posinf, -most if neginf is None else neginf
    return where(np.isnan(x), nan, where(x == np.inf, high, where(x == -np.inf, low, x))).astype(x.dtype)


def isclose(a: Array, b: Array, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Array:
    b = b if core.is_python(b) else np.asarray(b, np.result_type(b, 1.0))
    near = (np.absolute(np.subtract(a, b)) <= atol + rtol * abs(b)) & np.isfinite(b) | np.equal(a, b)
    return near | np.isnan(a) & np.isnan(b) if equal_nan else near


def allclose(a: Array, b: Array, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    return bool(np.all(isclose(a, b, rtol, atol, equal_nan)))


def array_equal(a1: Array, a2: Array) -> bool:
    return np.shape(a1) == np.shape(a2) and bool(np.all(np.equal(a1, a2)))


def polyval(p: Array, x: Array) -> Array:
    x = np.asarray(x)
    y = np.zeros_like(x)
    for coefficient in np.asarray(p):
        y = y * x + coefficient
    return y


def putmask(a: Array, mask: Array, values: Array) -> None:
    if np.ndim(values) > 0 and np.shape(values) != a.shape:
        core.refuse("`putmask` with values that repeat")
    a[...] = where(mask, values, a)
