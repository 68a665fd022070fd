"""The methods of a ufunc with two operands."""

from typing import Any

import numpy as np
import primitives as core
from primitives import Array, Axes, DType


def reduce(ufunc: Any, array: Array, axis: Axes = 0, dtype: DType = None, keepdims: bool = False) -> Array:
    return core.reduce(ufunc, array, axis, dtype, keepdims)


def outer(ufunc: Any, a: Array, b: Array) -> Array:
    return ufunc(np.asarray(a)[(...,) + (None,) * np.ndim(b)], np.asarray(b))


def at(ufunc: Any, a: Array, indices: Any, b: Array) -> None:
    core.at(ufunc, a, indices, b)


def accumulate(ufunc: Any, array: Array, axis: int = 0, dtype: DType = None) -> Array:
    if dtype is None and ufunc in (np.add, np.multiply):
        dtype = np.sum(array).dtype
    result = np.array(array, dtype)
    if axis in (-1, result.ndim - 1) and result.ndim == 2:
        for row in result:
            for k in range(1, len(row)):
                row[k] = ufunc(row[k - 1], row[k])
        return result
    along = np.moveaxis(result, axis, 0)
    for k in range(1, len(along)):
        along[k] = ufunc(along[k - 1], along[k])
    return result
