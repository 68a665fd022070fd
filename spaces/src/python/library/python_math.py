"""The module `math`, whose results are Python's own numbers."""

from typing import Any

import numpy as np
import scipy.special


def floor(x: float) -> int:
    return int(np.floor(x))


def ceil(x: float) -> int:
    return int(np.ceil(x))


def trunc(x: float) -> int:
    return int(x)


def log(x: float, base: float | None = None) -> float:
    return float(np.log(float(x))) if base is None else log(x) / log(base)


def hypot(*coordinates: float) -> float:
    length = abs(float(coordinates[0]))
    for x in coordinates[1:]:
        length = float(np.hypot(length, float(x)))
    return length


def isclose(a: float, b: float, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    return bool(a == b or isfinite(a - b) and abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol))


def prod(iterable: Any, start: Any = 1) -> Any:
    for item in iterable:
        start = start * item
    return start


def factorial(n: int) -> int:
    return prod(range(2, n + 1))


def gcd(a: int, b: int) -> int:
    a, b = abs(int(a)), abs(int(b))
    while b > 0:
        a, b = b, a % b
    return a


def _of_floats(ufunc: Any) -> Any:
    return lambda *operands: ufunc(*[float(x) for x in operands]).item()


sqrt = _of_floats(np.sqrt)
cbrt = _of_floats(np.cbrt)
exp = _of_floats(np.exp)
exp2 = _of_floats(np.exp2)
expm1 = _of_floats(np.expm1)
log2 = _of_floats(np.log2)
log10 = _of_floats(np.log10)
log1p = _of_floats(np.log1p)
sin = _of_floats(np.sin)
cos = _of_floats(np.cos)
tan = _of_floats(np.tan)
asin = _of_floats(np.asin)
acos = _of_floats(np.acos)
atan = _of_floats(np.atan)
atan2 = _of_floats(np.atan2)
sinh = _of_floats(np.sinh)
cosh = _of_floats(np.cosh)
tanh = _of_floats(np.tanh)
asinh = _of_floats(np.asinh)
acosh = _of_floats(np.acosh)
atanh = _of_floats(np.atanh)
fabs = _of_floats(np.fabs)
fmod = _of_floats(np.fmod)
copysign = _of_floats(np.copysign)
pow = _of_floats(np.pow)
isnan = _of_floats(np.isnan)
isinf = _of_floats(np.isinf)
isfinite = _of_floats(np.isfinite)
degrees = _of_floats(np.degrees)
radians = _of_floats(np.radians)
erf = _of_floats(scipy.special.erf)
erfc = _of_floats(scipy.special.erfc)
