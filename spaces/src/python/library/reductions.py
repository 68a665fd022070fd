"""Reductions and statistics. This file hides Python's own `sum`, `min`, `max`, `any` and `all`."""

import math
from typing import Any

import numpy as np
import primitives as core
from primitives import Array, Axes, DType


def sum(a: Array, axis: Axes = None, dtype: DType = None, keepdims: bool = False, where: Array = None) -> Array:
    a = np.asarray(a)
    return core.reduce(np.add, a if where is None else np.where(where, a, a.dtype.type(0)), axis, dtype, keepdims)


def prod(a: Array, axis: Axes = None, dtype: DType = None, keepdims: bool = False) -> Array:
    return core.reduce(np.multiply, a, axis, dtype, keepdims)


def min(a: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    return core.reduce(np.minimum, a, axis, None, keepdims)


def max(a: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    return core.reduce(np.maximum, a, axis, None, keepdims)


def any(a: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    return core.reduce(np.logical_or, a, axis, None, keepdims)


def all(a: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    return core.reduce(np.logical_and, a, axis, None, keepdims)


def ptp(a: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    return max(a, axis, keepdims) - min(a, axis, keepdims)


def count_nonzero(a: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    return sum(np.asarray(a).astype(bool, copy=False), axis, None, keepdims)


def _terms(a: Array, axis: Axes) -> int:
    return a.size if axis is None else math.prod(a.shape[own] for own in (axis if np.ndim(axis) else [axis]))


def mean(a: Array, axis: Axes = None, dtype: DType = None, keepdims: bool = False) -> Array:
    a = np.asarray(a)
    total = sum(a, axis, np.float64 if dtype is None and a.dtype.kind in "biu" else dtype, keepdims)
    return (total / _terms(a, axis)).astype(total.dtype)


def _squared(a: Array) -> Array:
    return a.real * a.real + a.imag * a.imag if a.dtype.kind == "c" else a * a


def var(a: Array, axis: Axes = None, dtype: DType = None, ddof: int = 0, keepdims: bool = False) -> Array:
    a = np.asarray(a)
    centre = mean(a, None, dtype) if axis is None else mean(a, axis, dtype, True)
    total = sum(_squared(a - centre), axis, dtype, keepdims)
    return total / np.maximum(_terms(a, axis) - ddof, 0).item()


def std(a: Array, axis: Axes = None, dtype: DType = None, ddof: int = 0, keepdims: bool = False) -> Array:
    return np.sqrt(var(a, axis, dtype, ddof, keepdims))


def average(a: Array, axis: Axes = None, weights: Array = None, keepdims: bool = False) -> Array:
    a = np.asarray(a)
    if weights is None:
        return mean(a, axis, None, keepdims)
    weights = np.asarray(weights)
    weights = weights.astype(np.result_type(a, weights, np.float64 if a.dtype.kind in "biu" else a))
    if weights.shape != a.shape:
        if axis is None or weights.shape != (a.shape[axis],):
            raise ValueError("Shape of weights must be consistent with shape of a along specified axis")
        weights = np.moveaxis(np.array(weights, ndmin=a.ndim), -1, axis)
    scale = sum(weights, axis, None, keepdims)
    if any(scale == 0):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return sum(a * weights, axis, None, keepdims) / scale


def nansum(a: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    return sum(a, axis, None, keepdims, ~np.isnan(a))


def nanmean(a: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    return (nansum(a, axis, keepdims) / sum(~np.isnan(a), axis, None, keepdims)).astype(mean(a).dtype)


def nanmin(a: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    return core.reduce(np.fmin, a, axis, None, keepdims)


def nanmax(a: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    return core.reduce(np.fmax, a, axis, None, keepdims)


def _first_place(extreme: Any, a: Array, axis: int | None, keepdims: bool) -> Array:
    """Two reductions, either of which may run in any order. The first NaN wins, as in NumPy."""
    a = np.asarray(a)
    axis = axis if a.ndim else None
    places = (
        np.arange(a.size).reshape(a.shape)
        if axis is None
        else np.moveaxis(np.array(np.arange(a.shape[axis]), ndmin=a.ndim), -1, axis)
    )
    is_extreme = (a == extreme(a, axis, True)) | np.isnan(a)
    last = np.maximum(_terms(a, axis) - 1, 0).item()
    return min(
        np.where(is_extreme, places.astype(np.int32 if a.size < 2**31 else np.int64), last), axis, keepdims
    ).astype(np.int64)


def argmin(a: Array, axis: int | None = None, keepdims: bool = False) -> Array:
    return _first_place(min, a, axis, keepdims)


def argmax(a: Array, axis: int | None = None, keepdims: bool = False) -> Array:
    return _first_place(max, a, axis, keepdims)


def cumsum(a: Array, axis: int | None = None, dtype: DType = None) -> Array:
    return np.add.accumulate(np.asarray(a).flat if axis is None else np.atleast_1d(a), axis or 0, dtype)


def cumprod(a: Array, axis: int | None = None, dtype: DType = None) -> Array:
    return np.multiply.accumulate(np.asarray(a).flat if axis is None else np.atleast_1d(a), axis or 0, dtype)


def trace(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DType = None) -> Array:
    return sum(np.diagonal(a, offset, axis1, axis2), -1, dtype)


def trapezoid(y: Array, x: Array = None, dx: float = 1.0, axis: int = -1) -> Array:
    y = np.moveaxis(y, axis, -1)
    widths = dx if x is None else np.diff(x if np.ndim(x) == 1 else np.moveaxis(x, axis, -1))
    return sum(widths * (y[..., 1:] + y[..., :-1]) / 2.0, -1)


def cov(m: Array, y: Array = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None) -> Array:
    def rows(a: Array) -> Array:
        return np.atleast_2d(a if rowvar or np.ndim(a) < 2 else np.transpose(a))

    x = rows(m) if y is None else np.concatenate((rows(m), rows(y)))
    x = np.asarray(x, np.result_type(x, np.float64))
    # The samples come first, which is the layout that the product reads well.
    centred = x.T - mean(x, 1)
    freedom = np.float64(x.shape[1] - ((not bias) if ddof is None else ddof))
    return np.squeeze(centred.T @ (centred.conj() if x.dtype.kind == "c" else centred) / np.maximum(freedom, 0.0))


def corrcoef(x: Array, y: Array = None, rowvar: bool = True) -> Array:
    c = cov(x, y, rowvar)
    if c.ndim == 0:
        return c / c
    deviation = np.sqrt(np.diagonal(c).real)
    return np.clip(c / deviation[:, None] / deviation, -1, 1)
