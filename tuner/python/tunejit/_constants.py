"""Values that can be written as source."""

import math
from typing import Any

import numpy as np

#: A space file's name for each type of cell, by NumPy's kind and size.
_ELEMENTS = {"b1": "bool", "f4": "f32", "f8": "f64", "c8": "c64", "c16": "c128"} | {
    f"{kind}{size}": f"{kind}{8 * size}" for kind in "iu" for size in (1, 2, 4, 8)
}


def element(dtype: np.dtype[Any]) -> str | None:
    """None for a type that kernels lack."""
    return _ELEMENTS.get(f"{dtype.kind}{dtype.itemsize}")


def fits_i64(value: Any) -> bool:
    return -(2**63) <= int(value) < 2**63


def spell(value: object) -> str | None:
    """Source for a value that cannot change, in which `np` is NumPy. Values with one spelling behave alike."""
    if value is None or value is ... or type(value) in (bool, int, str):
        return repr(value)
    if type(value) is float:
        return repr(value) if math.isfinite(value) else f"float('{value}')"
    if type(value) is complex:
        return f"complex({spell(value.real)}, {spell(value.imag)})"
    if isinstance(value, np.generic) and element(value.dtype):
        return f"{numpy_type(value.dtype)}({spell(value.item())})"
    if isinstance(value, np.dtype) and element(value) and value.isnative:
        return f"np.dtype({numpy_type(value)})"
    if type(value) is tuple:
        return _joined("(", value, ",)") if value else "()"
    if isinstance(value, slice | range):
        return _joined(f"{type(value).__name__}(", (value.start, value.stop, value.step), ")")
    return None


def spell_array(array: np.ndarray) -> str:
    def rows(value: object) -> str:
        return f"[{', '.join(map(rows, value))}]" if isinstance(value, list) else str(spell(value))

    return f"np.array({rows(array.tolist())}, dtype={numpy_type(array.dtype)})"


def numpy_type(dtype: np.dtype[Any]) -> str:
    return "np.bool_" if dtype.kind == "b" else f"np.{dtype.name}"


def _joined(start: str, items: tuple[object, ...], end: str) -> str | None:
    texts = [spell(item) for item in items]
    return None if None in texts else start + ", ".join(map(str, texts)) + end
