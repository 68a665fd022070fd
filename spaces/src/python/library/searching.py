"""Searching, counting and sorting."""

import math
from typing import Any

import numpy as np
import primitives as core
from primitives import Array, Axes, Shape

# Memory is set aside before a call, so without a `minlength` there is room for so many counts.
_MOST_BINS = 1 << 20


def flatnonzero(a: Array) -> Array:
    return np.nonzero(np.asarray(a).flat)[0]


def argwhere(a: Array) -> Array:
    return np.stack(np.nonzero(a), 1)


def _precedes(a: Any, b: Any) -> Any:
    """NaN sorts last."""
    return (a < b) | np.isnan(b) & ~np.isnan(a)


def _place(a: Array, value: Any, side: str) -> int:
    """A binary search with a fixed number of rounds, and no branch."""
    rounds, found = 0, 0
    while 1 << rounds <= core.most(len(a)):
        rounds += 1
    for k in range(rounds):
        probe = found + (1 << (rounds - 1) >> k)
        cell = core.peek(a, (max(min(probe, len(a)) - 1, 0),))
        is_before = _precedes(cell, value) if side == "left" else ~_precedes(value, cell)
        found = probe if is_before & (probe <= len(a)) else found
    return found


def searchsorted(a: Array, v: Array, side: str = "left") -> Array:
    a, v = np.asarray(a), np.asarray(v)
    if not core.is_known(len(a)):
        a = np.append(a, a.dtype.type(0))[:-1]
    return core.tabulate(v.shape, lambda at: _place(a, core.peek(v, at), side))[()]


def digitize(x: Array, bins: Array, right: bool = False) -> Array:
    bins, side = np.asarray(bins), "left" if right else "right"
    if np.all(bins[:-1] <= bins[1:]):
        return searchsorted(bins, x, side)
    if not np.all(bins[:-1] >= bins[1:]):
        raise ValueError("bins must be monotonically increasing or decreasing")
    return len(bins) - searchsorted(bins[::-1], x, side)


def interp(x: Array, xp: Array, fp: Array, left: float | None = None, right: float | None = None) -> Array:
    x, xp, fp = (
        np.asarray(x, np.float64),
        np.asarray(xp, np.float64),
        np.asarray(fp, np.result_type(np.asarray(fp), np.float64)),
    )
    if len(xp) != len(fp):
        raise ValueError("fp and xp are not of the same length")
    if len(xp) == 0:
        raise ValueError("array of sample points is empty")
    below, above = fp[0] if left is None else left, fp[-1] if right is None else right

    def cell(at: Any) -> Any:
        own = core.peek(x, at)
        k = max(min(_place(xp, own, "right") - 1, len(xp) - 1), 0)
        after = min(k + 1, len(xp) - 1)
        x0, y0 = core.peek(xp, (k,)), core.peek(fp, (k,))
        x1, y1 = core.peek(xp, (after,)), core.peek(fp, (after,))
        slope = (y1 - y0) / (x1 - x0)
        forward, backward = slope * (own - x0) + y0, slope * (own - x1) + y1
        # An infinite end makes a NaN from its own side.
        between = np.where(np.isnan(forward), np.where(np.isnan(backward) & (y0 == y1), y0, backward), forward)
        inside = np.where(own == x0, y0, np.where(np.isnan(own), own, between))
        return np.where(own < xp[0], below, np.where(own > xp[-1], above, inside))

    return core.tabulate(x.shape, cell)[()]


def bincount(x: Array, weights: Array = None, minlength: int = 0) -> Array:
    x = np.asarray(x)
    if x.dtype.kind not in "biu" or x.ndim != 1:
        raise TypeError("bincount takes a one-dimensional array of integers")
    x, top = x.astype(np.int64), np.iinfo(np.uint8 if x.dtype == bool else x.dtype).max
    if np.any(x < 0):
        raise ValueError("'list' argument must have no negative elements")
    if core.is_known(minlength) and minlength > 0:
        length = int(minlength)
        if np.any(x >= length):
            raise IndexError("a kernel's bincount cannot grow beyond its minlength")
    else:
        length = int(np.maximum(np.max(np.append(x, -1)) + 1, minlength))
        if length > _MOST_BINS:
            raise IndexError("without a minlength, a kernel's bincount has at most 2**20 bins")
        length = max(min(length, _MOST_BINS if top > _MOST_BINS or not core.is_known(minlength) else top + 1), 0)
    if core.most(len(x)) == 0:
        return np.zeros(length, np.int64)
    counts = np.zeros(length, np.int64 if weights is None else np.float64)
    np.add.at(counts, x, 1 if weights is None else weights)
    return counts


def _edges(a: Array, bins: Any, range: Any) -> Array:
    if np.ndim(bins):
        edges = np.asarray(bins)
        if np.any(edges[:-1] > edges[1:]):
            raise ValueError("`bins` must increase monotonically, when an array")
        return edges
    first, last = range if range is not None else (0, 1) if a.size == 0 else (a.min(), a.max())
    if bins < 1 or not (np.isfinite(first) and np.isfinite(last) and first <= last):
        raise ValueError("a histogram needs some bins, and a finite range that does not decrease")
    margin = 0.5 if first == last else 0.0
    return np.linspace(first - margin, last + margin, bins + 1, dtype=np.result_type(first, last, a, 1.0))


def _bins(a: Array, edges: Array, is_even: bool) -> Any:
    """Each value's bin, and whether it has one."""
    count, first, last = len(edges) - 1, edges[0], edges[-1]

    def cell(at: Any) -> int:
        x = core.peek(a, at)
        if not is_even:
            return max(min(_place(edges, x, "right"), count) - 1, 0)
        # Rounding may put it one bin off.
        near = max(min(int(np.int32(np.fmin(np.fmax((x - first) * (count / (last - first)), 0), count))), count - 1), 0)
        return max(
            min(near - bool(x < core.peek(edges, (near,))) + bool(x >= core.peek(edges, (near + 1,))), count - 1), 0
        )

    return core.tabulate(a.shape, cell), (a >= first) & (a <= last)


def _counted(shape: Shape, bins: Any, is_inside: Array, weights: Array) -> Array:
    weights = np.int64(1) if weights is None else np.asarray(weights).flat
    counts = np.zeros(shape, np.result_type(weights, np.float64) if weights.dtype.kind in "fc" else weights.dtype)
    np.add.at(counts, bins, np.where(is_inside, weights, weights.dtype.type(0)))
    return counts.astype(weights.dtype, copy=False)


def histogram(a: Array, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Array = None) -> Any:
    if isinstance(bins, str):
        core.refuse("a histogram whose number of bins follows from the data")
    a = np.asarray(a).flat
    edges = _edges(a, bins, range)
    own, is_inside = _bins(a, edges, np.ndim(bins) == 0)
    counts = _counted(len(edges) - 1, own, is_inside, weights)
    return counts / np.diff(edges).astype(np.float64) / counts.sum() if density else counts, edges


def histogram2d(
    x: Array, y: Array, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Array = None
) -> Any:
    both = bins if (isinstance(bins, (tuple, list)) or np.ndim(bins)) and len(bins) == 2 else (bins, bins)
    values, ranges = np.stack((x, y)), (None, None) if range is None else range
    edges = [_edges(values[k] if ranges[k] is None else np.zeros(0), both[k], ranges[k]) for k in (0, 1)]
    (i, in_x), (j, in_y) = [_bins(values[k], edges[k], np.ndim(both[k]) == 0) for k in (0, 1)]
    weights = np.ones(len(x)) if weights is None else np.asarray(weights, np.float64)
    counts = _counted((len(edges[0]) - 1, len(edges[1]) - 1), (i, j), in_x & in_y, weights)
    if density:
        counts = counts / np.diff(edges[0])[:, None] / np.diff(edges[1]) / counts.sum()
    return counts, edges[0], edges[1]


def _order(keys: Array) -> Array:
    """A stable merge sort of one row."""
    n = len(keys)
    order, merged, width = np.arange(n), np.empty(n, np.int64), 1
    while width < n:
        i = j = middle = end = 0
        for k in range(n):
            if k == end:
                i, middle, end = k, min(k + width, n), min(k + width + width, n)
                j = middle
            left, right = core.peek(order, (min(i, n - 1),)), core.peek(order, (min(j, n - 1),))
            takes_right = bool(
                (i == middle) | (j < end) & _precedes(core.peek(keys, (right,)), core.peek(keys, (left,)))
            )
            merged[k] = right if takes_right else left
            i, j = i + (not takes_right), j + takes_right
        order[:] = merged
        width = min(width, n) * 2
    return order


def argsort(a: Array, axis: int | None = -1, kind: str | None = None, stable: bool | None = None) -> Array:
    rows = np.asarray(a).flat if axis is None else np.moveaxis(a, axis, -1)
    if rows.dtype.kind == "c":
        core.refuse("sorting complex numbers")
    order = np.empty(rows.shape, np.int64)
    for at in np.ndindex(rows.shape[:-1]):
        order[at] = _order(rows[at])
    return np.moveaxis(order, -1, -1 if axis is None else axis)


def sort(a: Array, axis: int | None = -1, kind: str | None = None, stable: bool | None = None) -> Array:
    a = np.asarray(a).flat if axis is None else np.asarray(a)
    rows = np.moveaxis(a, axis or 0, -1)
    order = argsort(rows)
    return np.moveaxis(
        core.tabulate(rows.shape, lambda at: core.peek(rows, (*at[:-1], core.peek(order, at)))), -1, axis or 0
    )


def _sorted_rows(a: Array, axis: Axes) -> Array:
    """With the axes to reduce as one, which comes last."""
    a = np.asarray(a)
    axes = tuple(range(a.ndim)) if axis is None else axis
    rows = np.moveaxis(a, axes, tuple(range(-np.size(axes), 0)))
    kept = rows.shape[: a.ndim - np.size(axes)]
    return sort(rows.copy().reshape((*kept, math.prod(rows.shape[len(kept) :]))))


def median(a: Array, axis: Axes = None) -> Array:
    rows = _sorted_rows(a, axis)
    n = rows.shape[-1]
    return np.where(np.any(np.isnan(rows[..., -1:]), -1), np.nan, np.mean(rows[..., (n - 1) // 2 : n // 2 + 1], -1))


def quantile(a: Array, q: Array, axis: Axes = None) -> Array:
    rows = np.moveaxis(_sorted_rows(a, axis), -1, 0)
    if not np.all((np.asarray(q) >= 0) & (np.asarray(q) <= 1)):
        raise ValueError("Quantiles must be in the range [0, 1]")
    places = np.asarray(q, np.float64) * (len(rows) - 1)
    below = np.floor(places).astype(np.int64)
    low, high = rows[below], rows[np.minimum(below + 1, len(rows) - 1)]
    shares = np.asarray(places - below)[(...,) + (None,) * (rows.ndim - 1)]
    rise = high.astype(np.float64) - low
    between = np.where(shares < 0.5, low + shares * rise, high - (1 - shares) * rise)
    return np.where(np.isnan(rows[-1]), np.nan, between).astype(np.result_type(rows, q, 1.0))


def percentile(a: Array, q: Array, axis: Axes = None) -> Array:
    return quantile(a, q / 100 if core.is_python(q) else np.asarray(q) / 100, axis)


def unique(ar: Array, return_counts: bool = False) -> Any:
    values = sort(ar, None)
    is_first = np.ones(len(values), bool)
    is_first[1:] = (values[1:] != values[:-1]) & ~np.isnan(values[:-1])
    return (
        (values[is_first], np.diff(np.flatnonzero(is_first), append=len(values))) if return_counts else values[is_first]
    )
