"""New arrays, and what describes one."""

import itertools
from typing import Any

import numpy as np
import primitives as core
from primitives import Array, DType, Shape


def array(object: Array, dtype: DType = None, copy: bool | None = True, order: str = "K", ndmin: int = 0) -> Array:
    result = core.array(object, dtype, bool(copy))
    if copy:
        core.laid_out(result, order, object)
    elif order in ("C", "F"):
        result = core.reshape(result, result.shape, "if contiguous") if order == "C" else ascontiguousarray(result.T).T
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


def asarray(a: Array, dtype: DType = None, order: str | None = None) -> Array:
    return core.array(a, dtype, False) if order is None else array(a, dtype, None, order)


def ascontiguousarray(a: Array, dtype: DType = None) -> Array:
    return array(a, dtype, None, "C", 1)


def asfortranarray(a: Array, dtype: DType = None) -> Array:
    return array(a, dtype, None, "F", 1)


def copy(a: Array, order: str = "K") -> Array:
    return array(a, None, True, order)


def astype(x: Array, dtype: DType, copy: bool = True) -> Array:
    result = core.array(x, dtype, copy)
    return result if isinstance(x, np.ndarray) else result[()]


def copyto(dst: Array, src: Array, where: Array = None) -> None:
    dst[...] = src if where is None else np.where(where, src, dst)


def shape(a: Array) -> Shape:
    return asarray(a).shape


def ndim(a: Array) -> int:
    return asarray(a).ndim


def size(a: Array, axis: int | None = None) -> int:
    return asarray(a).size if axis is None else asarray(a).shape[axis]


def isscalar(element: Any) -> bool:
    return not isinstance(element, (np.ndarray, tuple, list)) and element is not None


def iscomplexobj(x: Array) -> bool:
    return asarray(x).dtype.kind == "c"


def promote_types(type1: DType, type2: DType) -> DType:
    return np.result_type(type1, type2)


def finfo(dtype: DType) -> Any:
    real = np.dtype(dtype).type(0).real.dtype.type
    eps, tiny, most = (
        (2.0**-23, 2.0**-126, 3.4028234663852886e38)
        if real == np.float32
        else (2.0**-52, 2.0**-1022, 1.7976931348623157e308)
    )
    return {
        ".eps": real(eps),
        ".tiny": real(tiny),
        ".smallest_normal": real(tiny),
        ".max": real(most),
        ".min": real(-most),
    }


def iinfo(dtype: DType) -> Any:
    bits = 8 * np.dtype(dtype).itemsize
    if np.dtype(dtype).kind == "u":
        return {".min": 0, ".max": 0xFFFFFFFFFFFFFFFF if bits == 64 else (1 << bits) - 1, ".bits": bits}
    most = 0x7FFFFFFFFFFFFFFF >> (64 - bits)
    return {".min": -most - 1, ".max": most, ".bits": bits}


def empty(shape: Shape, dtype: DType = None, order: str = "C") -> Array:
    return core.laid_out(core.empty(shape, float if dtype is None else dtype), order)


def full(shape: Shape, fill_value: Array, dtype: DType = None, order: str = "C") -> Array:
    return core.laid_out(core.array(np.broadcast_to(asarray(fill_value, dtype), shape), None, True), order)


def zeros(shape: Shape, dtype: DType = None, order: str = "C") -> Array:
    return full(shape, 0, float if dtype is None else dtype, order)


def ones(shape: Shape, dtype: DType = None, order: str = "C") -> Array:
    return full(shape, 1, float if dtype is None else dtype, order)


def empty_like(prototype: Array, dtype: DType = None, order: str = "K", shape: Shape = None) -> Array:
    a = asarray(prototype)
    return core.laid_out(empty(a.shape if shape is None else shape, a.dtype if dtype is None else dtype), order, a)


def full_like(a: Array, fill_value: Array, dtype: DType = None, order: str = "K", shape: Shape = None) -> Array:
    a = asarray(a)
    result = full(a.shape if shape is None else shape, fill_value, a.dtype if dtype is None else dtype)
    return core.laid_out(result, order, a)


def zeros_like(a: Array, dtype: DType = None, order: str = "K", shape: Shape = None) -> Array:
    return full_like(a, 0, dtype, order, shape)


def ones_like(a: Array, dtype: DType = None, order: str = "K", shape: Shape = None) -> Array:
    return full_like(a, 1, dtype, order, shape)


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: DType = None) -> Array:
    if stop is None:
        start, stop = 0, start
    own = np.result_type(np.int64, asarray(start), asarray(stop), asarray(step))
    if own.kind == "i":
        return array(range(start, stop, step), dtype)
    count = max(int(np.ceil((stop - start) / step)), 0)
    if not core.is_known(count):
        core.refuse("an `arange` of floats whose length is not known until run time, unlike that of `linspace`,")
    kind = np.dtype(own if dtype is None else dtype).type
    first = kind(start)
    stride = kind(start + step) - first
    return core.tabulate(count, lambda at: first + kind(at[0]) * stride)


def linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, retstep: bool = False, dtype: DType = None
) -> Any:
    kind = np.result_type(start, stop, 1.0).type
    first, last = kind(start), kind(stop)
    parts = num - 1 if endpoint else num
    step = (last - first) / max(int(parts), 1)
    points = core.tabulate(
        num, lambda at: np.where(endpoint and at[0] == parts and parts > 0, last, kind(at[0]) * step + first)
    )
    if dtype is not None:
        points = (np.floor(points) if np.dtype(dtype).kind in "iu" else points).astype(dtype)
    return (points, step) if retstep else points


def logspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: float = 10.0) -> Array:
    return np.power(base, linspace(start, stop, num, endpoint))


def eye(N: int, M: int | None = None, k: int = 0, dtype: DType = float) -> Array:
    return core.tabulate((N, N if M is None else M), lambda at: at[1] - at[0] == k).astype(dtype)


def identity(n: int, dtype: DType = None) -> Array:
    return eye(n, dtype=float if dtype is None else dtype)


def tri(N: int, M: int | None = None, k: int = 0, dtype: DType = float) -> Array:
    return core.tabulate((N, N if M is None else M), lambda at: at[1] - at[0] <= k).astype(dtype)


def tril(m: Array, k: int = 0) -> Array:
    return np.where(tri(m.shape[-2], m.shape[-1], k, bool), m, m.dtype.type(0))


def triu(m: Array, k: int = 0) -> Array:
    return np.where(tri(m.shape[-2], m.shape[-1], k - 1, bool), m.dtype.type(0), m)


def diag(v: Array, k: int = 0) -> Array:
    v = asarray(v)
    if v.ndim != 1:
        return np.diagonal(v, k)
    n = len(v) + abs(k)
    return core.tabulate((n, n), lambda at: core.peek(v, (min(at),)) if at[1] - at[0] == k else v.dtype.type(0))


def fill_diagonal(a: Array, val: Array) -> None:
    values = np.asarray(val).flat.copy()
    for i in range(min(a.shape) if len(values) else 0):
        a[(i,) * a.ndim] = values[i % len(values)]


def _along(a: Array, axis: int, rank: int) -> Array:
    return a[(None,) * axis + (slice(None),) + (None,) * (rank - axis - 1)]


def meshgrid(*xi: Array, indexing: str = "xy", sparse: bool = False) -> Any:
    axes = list(range(len(xi)))
    if indexing == "xy" and len(xi) > 1:
        axes[0], axes[1] = 1, 0
    lines = [_along(np.asarray(x).flat, axis, len(xi)) for x, axis in zip(xi, axes)]
    return tuple(line.copy() for line in (lines if sparse else np.broadcast_arrays(*lines)))


def ix_(*args: Array) -> Any:
    lines = [np.flatnonzero(x) if asarray(x).dtype == bool else asarray(x) for x in args]
    return tuple(_along(x, axis, len(args)) for axis, x in enumerate(lines))


def _grid(lines: Any) -> Array:
    """The same as a stack of the lines, each broadcast to the whole, in a form that can be fused."""

    def cell(at: Any) -> Any:
        value = core.peek(lines[0], at[1:2])
        for axis in range(1, len(lines)):
            value = np.where(at[0] == axis, core.peek(lines[axis], (at[axis + 1],)), value)
        return value

    return core.tabulate((len(lines), *[len(line) for line in lines]), cell)


def indices(dimensions: Shape, dtype: DType = int) -> Array:
    return _grid([arange(n, dtype=dtype) for n in dimensions])


def fromfunction(function: Any, shape: Shape, dtype: DType = float) -> Array:
    return function(*meshgrid(*[arange(n, dtype=dtype) for n in shape], indexing="ij"))


def ndindex(*shape: Shape) -> Any:
    return itertools.product(*[range(n) for n in (shape[0] if shape and isinstance(shape[0], tuple) else shape)])


def _line(limits: slice) -> Array:
    if isinstance(limits.step, complex):
        return linspace(limits.start or 0, limits.stop, int(abs(limits.step)))
    return arange(limits.start or 0, limits.stop, 1 if limits.step is None else limits.step)


def _lines(key: Any) -> Any:
    lines = [_line(limits) for limits in key]
    return [line.astype(np.result_type(*lines)) for line in lines]


def mgrid_of(key: Any) -> Array:
    """`np.mgrid[key]`."""
    return _grid(_lines(key)) if isinstance(key, tuple) else _line(key)


def ogrid_of(key: Any) -> Any:
    return ix_(*_lines(key)) if isinstance(key, tuple) else _line(key)


def r__of(key: Any) -> Array:
    parts = key if isinstance(key, tuple) else (key,)
    parts = [_line(part) if isinstance(part, slice) else part for part in parts]
    return np.concatenate([np.atleast_1d(asarray(part, np.result_type(*parts))) for part in parts])


def c__of(key: Any) -> Array:
    parts = key if isinstance(key, tuple) else (key,)
    return np.column_stack([_line(part) if isinstance(part, slice) else part for part in parts])


def triu_indices(n: int, k: int = 0, m: int | None = None) -> Any:
    return np.nonzero(~tri(n, m, k - 1, bool))


def tril_indices(n: int, k: int = 0, m: int | None = None) -> Any:
    return np.nonzero(tri(n, m, k, bool))


def diag_indices(n: int, ndim: int = 2) -> Any:
    return (arange(n),) * ndim


def _window(points: int, *weights: float) -> Array:
    angles = np.pi * arange(1 - points, points, 2) / (points - 1)
    return ones(1) if points == 1 else sum(weight * np.cos(k * angles) for k, weight in enumerate(weights))


def hamming(M: int) -> Array:
    return _window(M, 0.54, 0.46)


def hanning(M: int) -> Array:
    return _window(M, 0.5, 0.5)


def blackman(M: int) -> Array:
    return _window(M, 0.42, 0.5, 0.08)


def issubdtype(arg1: DType, arg2: DType) -> bool:
    return isinstance(np.dtype(arg1).type(0), arg2)
