"""Rearranging cells."""

import math
from typing import Any

import numpy as np
import primitives as core
from primitives import Array, Axes, DType, Shape


def _axis(axis: int, rank: int) -> int:
    if not core.is_known(axis):
        core.refuse("an axis that is not known until run time")
    if not -rank <= axis < rank:
        raise np.exceptions.AxisError("an axis is out of bounds for the array's dimension")
    return int(axis) % rank


def _axes(axes: Axes, rank: int) -> Any:
    return [_axis(axis, rank) for axis in (axes if isinstance(axes, (tuple, list)) else (axes,))]


def _with(items: Any, place: int, item: Any) -> Any:
    return (*items[:place], item, *items[place + 1 :])


def _at(axis: int, key: Any) -> Any:
    return (slice(None),) * axis + (key,)


def _reshaped(a: Array, shape: Shape, order: str, viewed: Any) -> Array:
    if order == "F":
        return core.reshape(transpose(a), tuple(shape)[::-1] if isinstance(shape, (tuple, list)) else shape, viewed).T
    if order != "C":
        core.refuse("an order that follows the layout in memory")
    return core.reshape(a, shape, viewed)


def reshape(a: Array, shape: Shape, order: str = "C") -> Array:
    return _reshaped(a, shape, order, "if possible")


def ravel(a: Array, order: str = "C") -> Array:
    return _reshaped(a, np.size(a), order, "if contiguous")


def transpose(a: Array, axes: Axes = None) -> Array:
    return core.transpose(a, tuple(range(np.ndim(a)))[::-1] if axes is None else axes)


def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    first, second = _axes((axis1, axis2), np.ndim(a))
    return transpose(a, _with(_with(tuple(range(np.ndim(a))), first, second), second, first))


def matrix_transpose(x: Array) -> Array:
    return swapaxes(x, -1, -2)


def moveaxis(a: Array, source: Axes, destination: Axes) -> Array:
    rank = np.ndim(a)
    source, destination = _axes(source, rank), _axes(destination, rank)
    order = [axis for axis in range(rank) if axis not in source]
    for place in range(rank):
        order = order[:place] + [old for old, new in zip(source, destination) if new == place] + order[place:]
    return transpose(a, order)


def expand_dims(a: Array, axis: Axes) -> Array:
    rank = np.ndim(a) + np.size(axis)
    new = _axes(axis, rank)
    return np.asarray(a)[tuple(None if own in new else slice(None) for own in range(rank))]


def squeeze(a: Array, axis: Axes = None) -> Array:
    a = np.asarray(a)
    dropped = [own for own in range(a.ndim) if a.shape[own] == 1] if axis is None else _axes(axis, a.ndim)
    return reshape(a, [a.shape[own] for own in range(a.ndim) if own not in dropped])


def atleast_1d(a: Array) -> Array:
    return np.array(a, copy=None, ndmin=1)


def atleast_2d(a: Array) -> Array:
    return np.array(a, copy=None, ndmin=2)


def atleast_3d(a: Array) -> Array:
    return np.asarray(a) if np.ndim(a) >= 3 else atleast_2d(a)[..., None]


def broadcast_arrays(*args: Array) -> Any:
    shape = np.broadcast_shapes(*[np.shape(a) for a in args])
    return tuple(np.broadcast_to(a, shape) for a in args)


def flip(m: Array, axis: Axes = None) -> Array:
    axes = range(np.ndim(m)) if axis is None else _axes(axis, np.ndim(m))
    return np.asarray(m)[tuple(slice(None, None, -1 if own in axes else None) for own in range(np.ndim(m)))]


def flipud(m: Array) -> Array:
    return flip(m, 0)


def fliplr(m: Array) -> Array:
    return flip(m, 1)


def rot90(m: Array, k: int = 1, axes: Axes = (0, 1)) -> Array:
    if k % 2 == 0:
        return flip(m, axes if k % 4 == 2 else ())
    return swapaxes(flip(m, axes[1] if k % 4 == 1 else axes[0]), *axes)


def roll(a: Array, shift: Any, axis: Axes = None) -> Array:
    a = np.asarray(a)
    if axis is None:
        return roll(np.asarray(a).flat, shift, 0).reshape(a.shape)
    axes, shifts, total = _axes(axis, a.ndim), list(shift) if np.ndim(shift) else [shift], [0] * a.ndim
    if len(axes) != len(shifts) and 1 not in (len(axes), len(shifts)):
        raise ValueError("shape mismatch: the shifts and the axes cannot be broadcast together")
    for place in range(len(shifts) if len(axes) == 1 else len(axes)):
        total[axes[place % len(axes)]] += int(shifts[place % len(shifts)])
    extents = [max(n, 1) for n in a.shape]
    return core.tabulate(a.shape, lambda at: core.peek(a, [(i - by) % n for i, by, n in zip(at, total, extents)]))


def _pairs(given: Any, rank: int) -> Any:
    """What `pad` takes for each end of each axis."""
    if np.ndim(given) < 2:
        given = [given if np.ndim(given) else [given]]
    rows = list(given) * rank if len(given) == 1 else given
    if len(rows) != rank or any(len(row) not in (1, 2) for row in rows):
        raise ValueError("pad takes a value for each end of each axis")
    return [(row[0], row[-1]) for row in rows]


def _mirrored(i: int, n: int, repeats: int, width: int) -> int:
    """The cell that `i` reflects to. `repeats` is 1 if the edge is there twice."""
    if core.is_known(width < n) and width < n:
        i = max(i, -i - repeats)
        return min(i, 2 * n - 2 + repeats - i)
    period = max(2 * (n - 1 + repeats), 1)
    return min(i % period, period - repeats - i % period)


def pad(array: Array, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Array:
    a = np.asarray(array)
    widths = [(int(before), int(after)) for before, after in _pairs(pad_width, a.ndim)]
    if any(min(width) < 0 for width in widths):
        raise ValueError("index can't contain negative values")
    shape = [before + n + after for n, (before, after) in zip(a.shape, widths)]
    if mode == "constant":
        return _padded(a, shape, widths, _pairs(constant_values, a.ndim))
    rules = {
        "edge": lambda i, n, width: max(min(i, n - 1), 0),
        "wrap": lambda i, n, width: i % n,
        "reflect": lambda i, n, width: _mirrored(i, n, 0, width),
        "symmetric": lambda i, n, width: _mirrored(i, n, 1, width),
    }
    if mode not in rules:
        core.refuse("this mode of `pad`")
    if not core.is_known(a.size) or a.size == 0:
        core.refuse("extending an array that may be empty")
    return core.tabulate(
        shape,
        lambda at: core.peek(a, [rules[mode](i - width[0], n, max(width)) for i, n, width in zip(at, a.shape, widths)]),
    )


def _padded(a: Array, shape: Shape, widths: Any, values: Any) -> Array:
    ends = [[np.asarray(value).astype(a.dtype)[()] for value in pair] for pair in values]

    def cell(at: Any, axis: int) -> Any:
        if axis < 0:
            return core.peek(a, [i - width[0] for i, width in zip(at, widths)])
        i = at[axis] - widths[axis][0]
        return cell(at, axis - 1) if 0 <= i < a.shape[axis] else ends[axis][0] if i < 0 else ends[axis][1]

    return core.tabulate(shape, lambda at: cell(at, a.ndim - 1))


def concatenate(arrays: Any, axis: int | None = 0, dtype: DType = None) -> Array:
    arrays = [np.asarray(a).flat if axis is None else np.asarray(a) for a in list(arrays)]
    first, end = arrays[0], 0
    axis = _axis(axis or 0, first.ndim)
    if any(_with(a.shape, axis, 0) != _with(first.shape, axis, 0) for a in arrays):
        raise ValueError("all the input array dimensions except for the concatenation axis must match exactly")
    shape = _with(first.shape, axis, sum(a.shape[axis] for a in arrays))
    result = np.empty(shape, np.result_type(*arrays) if dtype is None else dtype)
    for a in arrays:
        result[_at(axis, slice(end, end + a.shape[axis]))] = a
        end += a.shape[axis]
    return result


def stack(arrays: Any, axis: int = 0) -> Array:
    if core.is_long(arrays):
        return moveaxis(np.array(arrays), 0, axis)
    return concatenate([expand_dims(a, axis) for a in arrays], axis)


def hstack(tup: Any) -> Array:
    return concatenate([atleast_1d(a) for a in list(tup)], int(np.ndim(tup[0]) > 1))


def vstack(tup: Any) -> Array:
    return concatenate([atleast_2d(a) for a in list(tup)])


def dstack(tup: Any) -> Array:
    return concatenate([atleast_3d(a) for a in list(tup)], 2)


def column_stack(tup: Any) -> Array:
    return concatenate([atleast_2d(a).T if np.ndim(a) < 2 else a for a in list(tup)], 1)


def append(arr: Array, values: Array, axis: int | None = None) -> Array:
    return concatenate((arr, values), axis)


def array_split(ary: Array, indices_or_sections: Any, axis: int = 0) -> Any:
    axis = _axis(axis, ary.ndim)
    if np.ndim(indices_or_sections):
        cuts = [0, *indices_or_sections, ary.shape[axis]]
    else:
        each, more = divmod(ary.shape[axis], indices_or_sections)
        cuts = [k * each + min(k, more) for k in list(range(indices_or_sections + 1))]
    return [ary[_at(axis, slice(*cuts[k : k + 2]))] for k in list(range(len(cuts) - 1))]


def split(ary: Array, indices_or_sections: Any, axis: int = 0) -> Any:
    if np.ndim(indices_or_sections) == 0 and ary.shape[axis] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


def repeat(a: Array, repeats: int, axis: int | None = None) -> Array:
    if np.ndim(repeats):
        core.refuse("`repeat` with a count for each cell")
    a = np.asarray(a).flat if axis is None else np.asarray(a)
    axis, times = _axis(axis or 0, a.ndim), int(repeats)
    shape = _with(a.shape, axis, a.shape[axis] * times)
    return core.tabulate(shape, lambda at: core.peek(a, _with(at, axis, at[axis] // max(times, 1))))


def tile(A: Array, reps: Any) -> Array:
    reps = [int(times) for times in (reps if np.ndim(reps) else [reps])]
    a = np.array(A, copy=None, ndmin=len(reps))
    shape = [n * times for n, times in zip(a.shape, [1] * (a.ndim - len(reps)) + reps)]
    return core.tabulate(shape, lambda at: core.peek(a, [i % max(n, 1) for i, n in zip(at, a.shape)]))


def take(a: Array, indices: Array, axis: int | None = None, mode: str = "raise") -> Array:
    a = np.asarray(a).flat if axis is None else np.asarray(a)
    axis, indices = _axis(axis or 0, a.ndim), np.asarray(indices, np.int64)
    if mode != "raise":
        indices = indices % a.shape[axis] if mode == "wrap" else np.clip(indices, 0, a.shape[axis] - 1)
    return a[_at(axis, indices)].copy()


def _picks_along(a: Array, indices: Array, axis: int) -> Any:
    return _with(np.ix_(*[np.arange(n) for n in a.shape]), _axis(axis, a.ndim), indices)


def take_along_axis(arr: Array, indices: Array, axis: int = -1) -> Array:
    return arr[_picks_along(arr, indices, axis)]


def put_along_axis(arr: Array, indices: Array, values: Array, axis: int) -> None:
    arr[_picks_along(arr, indices, axis)] = values


def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    a = moveaxis(a, (axis1, axis2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    return core.view((*a.shape[:-2], min(a.shape[-2:])), a, lambda at: (*at, at[-1]))


def sliding_window_view(x: Array, window_shape: Shape, axis: Axes = None) -> Array:
    x = np.asarray(x)
    axes = list(range(x.ndim)) if axis is None else _axes(axis, x.ndim)
    lengths, shape = list(window_shape) if np.ndim(window_shape) else [window_shape], list(x.shape)
    if len(axes) != len(lengths):
        raise ValueError("Must provide matching length window_shape and axis")
    for own, length in zip(axes, lengths):
        shape[own] -= length - 1
    if not core.is_known(min(shape + lengths)):
        core.refuse("a window over extents that are not known until run time")
    if min(shape + lengths) < 1:
        raise ValueError("window shape cannot be larger than input array shape")

    def place(at: Any) -> Any:
        return [at[own] + sum(i for i, along in zip(at[x.ndim :], axes) if along == own) for own in range(x.ndim)]

    return core.view(shape + lengths, x, place)


def diff(a: Array, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None) -> Array:
    a = np.asarray(a)
    axis = _axis(axis, a.ndim)
    if prepend is not None or append is not None:
        parts = [part for part in (prepend, a, append) if part is not None]
        a = concatenate(
            [part if np.ndim(part) else np.broadcast_to(part, _with(a.shape, axis, 1)) for part in parts], axis
        )
    for _ in list(range(n)):
        later, earlier = a[_at(axis, slice(1, None))], a[_at(axis, slice(None, -1))]
        a = later != earlier if a.dtype == bool else later - earlier
    return a


def gradient(f: Array, *varargs: Any, axis: Axes = None, edge_order: int = 1) -> Any:
    f = np.asarray(f, np.result_type(f, 1.0))
    axes = list(range(f.ndim)) if axis is None else _axes(axis, f.ndim)
    spacings, slopes = list(varargs) * len(axes) if len(varargs) == 1 else varargs or [1.0] * len(axes), []
    if any(np.ndim(h) for h in spacings):
        core.refuse("`gradient` with coordinates")
    for own, h in zip(axes, spacings):
        if f.shape[own] <= edge_order:
            raise ValueError("Shape of array too small to calculate a numerical gradient")
        slope = np.empty_like(f)
        slope[_at(own, slice(1, -1))] = (f[_at(own, slice(2, None))] - f[_at(own, slice(None, -2))]) / (2.0 * h)
        for edge, inward in ((0, 1), (-1, -1)):
            near = [f[_at(own, edge + k * inward)] for k in list(range(edge_order + 1))]
            change = near[1] - near[0] if edge_order == 1 else 2.0 * near[1] - 1.5 * near[0] - 0.5 * near[2]
            slope[_at(own, edge)] = inward * change / h
        slopes.append(slope)
    return slopes[0] if len(axes) == 1 else tuple(slopes)


def unravel_index(indices: Array, shape: Shape) -> Any:
    rest, subscripts = np.asarray(indices, np.int64), []
    if np.any(rest < 0) or np.any(rest >= math.prod(shape)):
        raise ValueError("index is out of bounds for an array of this shape")
    for n in tuple(shape)[::-1]:
        rest, own = np.divmod(rest, n)
        subscripts.append(own)
    return tuple(subscripts[::-1])
