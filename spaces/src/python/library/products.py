"""Sums of products."""

from typing import Any

import numpy as np
import primitives as core
from primitives import Array, Axes

_PANELS, _LEAST_SYMMETRIC = 6, 300


def _summed(products: Array, axis: Axes) -> Array:
    return core.reduce(np.add, products, axis, products.dtype, False)


def _check(a: int, b: int) -> None:
    if a != b:
        raise ValueError("the extents that a product adds along are not equal")


def _symmetric(a: Array, b: Array) -> Array:
    """Where `a` is the transpose of `b`, most of one triangle is not computed."""
    cuts = [len(a) * k // _PANELS for k in list(range(_PANELS + 1))]
    panels = [a[cuts[k] : cuts[k + 1]] @ b[:, cuts[k] :] for k in list(range(_PANELS))]

    def cell(i: int, j: int, k: int) -> Any:
        if k == 0:
            return core.peek(panels[0], (i, j))
        return core.peek(panels[k], (i - cuts[k], j - cuts[k])) if i >= cuts[k] else cell(i, j, k - 1)

    return core.tabulate((len(a), len(a)), lambda at: cell(min(at), max(at), _PANELS - 1))


def matmul(x1: Array, x2: Array) -> Array:
    a, b = np.asarray(x1), np.asarray(x2)
    if a.ndim == 0 or b.ndim == 0:
        raise ValueError("matmul: an operand does not have enough dimensions")
    _check(a.shape[-1], b.shape[-2 if b.ndim > 1 else 0])
    if a.ndim == 2 and core.is_same(a.T, b) and core.is_known(a.size) and min(a.shape) >= _LEAST_SYMMETRIC:
        return _symmetric(a, b)
    if b.ndim == 1:
        return _summed(a * b, -1)
    return _summed(a[:, None] * b if a.ndim == 1 else a[..., None] * b[..., None, :, :], -2)


def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    a, b = np.asarray(a), np.asarray(b)
    first, second = axes if isinstance(axes, (tuple, list)) else (list(range(-axes, 0)), list(range(axes)))
    count = np.size(first)
    a, b = np.moveaxis(a, first, list(range(-count, 0))), np.moveaxis(b, second, list(range(count)))
    kept = a.ndim - count
    for one, other in zip(a.shape[kept:], b.shape):
        _check(one, other)
    return _summed(a[(...,) + (None,) * (b.ndim - count)] * b, tuple(range(kept, a.ndim)))


def dot(a: Array, b: Array) -> Array:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    return matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))


def inner(a: Array, b: Array) -> Array:
    return dot(a, b) if np.ndim(a) == 0 or np.ndim(b) == 0 else tensordot(a, b, (-1, -1))


def vdot(a: Array, b: Array) -> Array:
    a, b = np.asarray(a), np.asarray(b)
    _check(a.size, b.size)
    return _summed((a.conj() if a.dtype.kind == "c" else a) * b.reshape(a.shape), None)


def vecdot(x1: Array, x2: Array, axis: int = -1) -> Array:
    a, b = np.moveaxis(x1, axis, -1), np.moveaxis(x2, axis, -1)
    _check(a.shape[-1], b.shape[-1])
    return _summed((a.conj() if a.dtype.kind == "c" else a) * b, -1)


def outer(a: Array, b: Array) -> Array:
    return np.asarray(a).flat[:, None] * np.asarray(b).flat


def kron(a: Array, b: Array) -> Array:
    a, b = np.array(a, ndmin=np.ndim(b)), np.array(b, ndmin=np.ndim(a))
    products = a[(slice(None), None) * a.ndim] * b[(None, slice(None)) * b.ndim]
    return products.reshape([m * n for m, n in zip(a.shape, b.shape)])


def cross(a: Array, b: Array, axis: int = -1) -> Array:
    a, b = np.moveaxis(a, axis, -1), np.moveaxis(b, axis, -1)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        core.refuse("`cross` of vectors that do not have three components")
    return np.stack([a[..., j] * b[..., k] - a[..., k] * b[..., j] for j, k in ((1, 2), (2, 0), (0, 1))], axis)


def _slid(a: Array, v: Array, before: int, after: int) -> Array:
    """The products of `v` with each window of `a`, beyond whose ends are so many zeros."""
    if a.ndim != 1 or v.ndim != 1 or len(v) == 0:
        raise ValueError("the operands must be one-dimensional, and not empty")
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(a, (before, after)), len(v)).T

    def weight(at: Any) -> Any:
        """Zero beyond the ends too, where an infinite one would make a NaN."""
        return np.where((before <= at[0] + at[1]) & (at[0] + at[1] < before + len(a)), core.peek(v, at[:1]), False)

    return _summed(windows * core.tabulate(windows.shape, weight), 0)


def _margins(mode: str, n: int) -> Any:
    return {"valid": (0, 0), "same": (n // 2, n - 1 - n // 2), "full": (n - 1, n - 1)}[mode]


def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    a, v = np.atleast_1d(a), np.atleast_1d(v)
    return convolve(v, a, mode) if len(v) > len(a) else _slid(a, v[::-1], *_margins(mode, len(v)))


def correlate(a: Array, v: Array, mode: str = "valid") -> Array:
    a, v = np.asarray(a), np.asarray(v)
    v = v.conj() if v.dtype.kind == "c" else v
    if len(v) > len(a):
        return _slid(v, a, *_margins(mode, len(a)))[::-1]
    return _slid(a, v, *_margins(mode, len(v)))
