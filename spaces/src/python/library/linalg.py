"""Dense linear algebra, in the forms that tile well."""

from typing import Any

import numpy as np
import primitives as core
from primitives import Array, Axes, DType


def _inexact(a: Array) -> Array:
    a = np.asarray(a)
    return a if a.dtype.kind in "fc" else a.astype(np.float64)


def norm(x: Array, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Array:
    x = _inexact(x)
    if ord is None or ord == "fro" or ord == 2 and (np.size(axis) if axis is not None else x.ndim) == 1:
        return np.sqrt(
            np.sum(x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x, axis, None, keepdims)
        )
    sizes = np.absolute(x)
    if core.most(x.size) == 0 and ord in (1, np.inf):
        return np.sum(sizes, axis, None, keepdims)
    if (x.ndim if axis is None else np.size(axis)) != 1:
        if x.ndim != 2 or keepdims or axis is not None or ord not in (1, np.inf):
            core.refuse("this norm of a matrix")
        return np.max(np.sum(sizes, 0 if ord == 1 else 1))
    if ord in (np.inf, -np.inf):
        return np.max(sizes, axis, keepdims) if ord > 0 else np.min(sizes, axis, keepdims)
    if ord == 0:
        return np.sum(sizes != 0, axis, sizes.dtype, keepdims)
    return np.sum(sizes**ord, axis, None, keepdims) ** (1.0 / ord)


def _square(a: Array) -> Array:
    a = _inexact(a)
    if a.ndim > 2:
        core.refuse("linear algebra on a stack of matrices")
    if a.ndim < 2 or a.shape[0] != a.shape[1]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    return a


def _doubled(a: Array, dtype: DType) -> Array:
    """A copy in the precision that NumPy computes in."""
    return a.astype(np.result_type(dtype, np.float64))


def cholesky(a: Array, upper: bool = False) -> Array:
    a = _square(a)
    if upper:
        return cholesky(a.T).T
    n, low = len(a), np.tril(_doubled(a, a.dtype))
    for i in range(n):
        for j in range(i):
            for k in range(j):
                low[i, j] -= low[i, k] * low[j, k].conjugate()
            low[i, j] /= low[j, j]
        for k in range(i):
            low[i, i] -= low[i, k] * low[i, k].conjugate()
        low[i, i] = np.sqrt(low[i, i].real)
    if not np.all(np.diagonal(low).real > 0):
        raise np.linalg.LinAlgError("Matrix is not positive definite")
    return low.astype(a.dtype, copy=False)


def _factorise(lu: Array) -> Any:
    """LU with partial pivoting, in place. Gives the rows' new order, and that permutation's sign."""
    n, sign = len(lu), 1
    order = np.arange(n)
    for k in range(n):
        column = lu[k:, k]
        pivot = k + max(min(int(np.argmax(abs(column.real) + abs(column.imag))), n - 1 - k), 0)
        if pivot != k:
            lu[k], lu[pivot] = lu[pivot].copy(), lu[k].copy()
            order[k], order[pivot], sign = order[pivot], order[k], -sign
        scale = 1 / lu[k, k] if lu[k, k] != 0 else lu[k, k]
        lu[k + 1 :, k] *= scale
        lu[k + 1 :, k + 1 :] -= lu[k + 1 :, k : k + 1] * lu[k, k + 1 :]
    return order, sign


def solve(a: Array, b: Array) -> Array:
    a, b = _square(a), _inexact(b)
    if b.ndim > 2 or len(b) != len(a):
        raise ValueError("solve: the right-hand side does not suit the matrix")
    n, dtype = len(a), np.result_type(a, b)
    lu = _doubled(a, dtype)
    order, _ = _factorise(lu)
    if np.any(np.diagonal(lu) == 0):
        raise np.linalg.LinAlgError("Singular matrix")
    x = _doubled(core.tabulate(b.shape, lambda at: core.peek(b, (core.peek(order, at[:1]), *at[1:]))), dtype)
    scales = 1 / np.diagonal(lu)
    for i in range(n):
        x[i] -= lu[i, :i] @ x[:i]
    for i in range(n - 1, -1, -1):
        x[i] = (x[i] - lu[i, i + 1 :] @ x[i + 1 :]) * scales[i]
    return x.astype(dtype, copy=False)


def inv(a: Array) -> Array:
    a = _square(a)
    return solve(a, np.eye(len(a), dtype=a.dtype))


def det(a: Array) -> Array:
    a = _square(a)
    lu = _doubled(a, a.dtype)
    _, sign = _factorise(lu)
    return (sign * np.prod(np.diagonal(lu))).astype(a.dtype)


def matrix_power(a: Array, n: int) -> Array:
    a = inv(a) if n < 0 else np.asarray(a)
    power = np.eye(len(a), dtype=a.dtype) if n == 0 else a.copy()
    for _ in range(abs(n) - 1):
        power = power @ a
    return power


def multi_dot(arrays: Any) -> Array:
    return arrays[0] if len(arrays) == 1 else multi_dot(arrays[:-1]) @ arrays[-1]
