"""Arguments that share memory, as views of one array. The front end knows what writing through a view means."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ._kernel import Kernel, address_of

#: NumPy's exact test of overlap can take exponential time.
_MOST_WORK = 10**6

#: For each leaf of a group, the source that cuts it from the group's array.
Cuts = tuple[tuple[int, str], ...]


class LiteralOverlaps(ValueError):
    """The kernel would write to a global array whose values it has compiled in."""


def entangled(kernel: Kernel, leaves: list[Any]) -> list[tuple[Cuts, np.ndarray]]:
    """The groups of arrays for which copies would give another answer, each with one array that holds them all."""
    program = kernel.program
    for leaf in kernel.written:
        name, array = program.leaves[leaf].name, leaves[leaf]
        if not array.flags.writeable:
            raise ValueError(f"assignment destination is read-only: {program.place.function} assigns to `{name}`")
        if _may_overlap_itself(array):
            raise ValueError(f"{program.place.function} assigns to `{name}`, whose cells overlap each other")
    groups = [{leaf} for leaf in kernel.written if program.may_see_layout and not leaves[leaf].flags.c_contiguous]
    arrays = [number for number, leaf in enumerate(program.leaves) if leaf.kind in ("array", "literal")]
    for pair in itertools.combinations(arrays, 2):
        first, second = leaves[pair[0]], leaves[pair[1]]
        is_same = first is second and program.may_see_identity
        if is_same or (any(leaf in kernel.written for leaf in pair) and _overlap(first, second)):
            if any(program.leaves[leaf].kind == "literal" for leaf in pair):
                names = " and ".join(f"`{program.leaves[leaf].name}`" for leaf in pair)
                raise LiteralOverlaps(f"{names} overlap, and {program.place.function} needs one to be constant")
            joined = set(pair).union(*(group for group in groups if group & set(pair)))
            groups = [group for group in groups if not group & joined] + [joined]
    return [_join(kernel, sorted(group), leaves) for group in groups]


def _overlap(first: np.ndarray, second: np.ndarray) -> bool:
    try:
        return bool(np.shares_memory(first, second, max_work=_MOST_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _may_overlap_itself(array: np.ndarray) -> bool:
    reach = array.itemsize
    for stride, extent in sorted(
        (abs(stride), n) for stride, n in zip(array.strides, array.shape, strict=True) if n > 1
    ):
        if stride < reach:
            return True
        reach += stride * (extent - 1)
    return False


def _join(kernel: Kernel, group: list[int], leaves: list[Any]) -> tuple[Cuts, np.ndarray]:
    views = [np.atleast_1d(leaves[leaf]) for leaf in group]
    is_written = any(leaf in kernel.written for leaf in group)
    for whole in _wholes(views):
        cuts = [_cut(whole, view) for view in views]
        if None not in cuts and (whole.flags.writeable or not is_written):
            return tuple(zip(group, map(str, cuts), strict=True)), whole
    names = " and ".join(f"`{kernel.program.leaves[leaf].name}`" for leaf in group)
    function = kernel.program.place.function
    if len(group) == 1:
        raise ValueError(f"{function} assigns to {names} and reshapes arrays, so pass one that is C-contiguous")
    raise ValueError(f"{names} overlap, and are no plain slices of one array; pass {function} a copy of one")


def _wholes(views: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """Arrays that might hold them all."""
    yield from (view for view in views if view.flags.c_contiguous)
    base = views[0]
    while isinstance(base.base, np.ndarray):
        base = base.base
    base = base if base.flags.c_contiguous else base.T
    if not base.flags.c_contiguous or not base.ndim:
        return
    yield base
    # NumPy forgets the shape between a view and its base, as in `np.arange(100.0).reshape(10, 10)[1:]`.
    for view in views:
        rows = sorted({abs(stride) // view.itemsize for stride in view.strides} - {0}, reverse=True)
        for strides in ([*rows[:-1], 1], [*rows, 1]):
            shape = [outer // inner for outer, inner in itertools.pairwise([base.size, *strides])]
            if math.prod(shape) == base.size:
                yield base.reshape(shape)


def _cut(whole: np.ndarray, view: np.ndarray) -> str | None:
    """Such as "[1:9:1, 3].transpose(0)". None if slices and a transposition do not make the view."""
    offset, rest = divmod(address_of(view) - address_of(whole), whole.itemsize)
    if view.dtype != whole.dtype or rest:
        return None
    if not offset and (view.shape, view.strides) == (whole.shape, whole.strides):
        return ""
    if not 0 <= offset < whole.size:
        return None
    index: list[Any] = [int(start) for start in np.unravel_index(offset, whole.shape)]
    taken: dict[int, int] = {}
    for axis in sorted(range(view.ndim), key=lambda axis: view.shape[axis] == 1):
        extent, stride = view.shape[axis], view.strides[axis]
        free = [own for own in range(whole.ndim) if own not in taken.values()]
        fitting = [own for own in free if extent == 1 or (whole.shape[own] > 1 and stride % whole.strides[own] == 0)]
        if not fitting or (extent > 1 and not stride):
            return None
        taken[axis] = own = fitting[0]
        step = stride // whole.strides[own] if extent > 1 else 1
        stop = index[own] + step * (extent - 1) + (1 if step > 0 else -1)
        index[own] = slice(index[own], stop if stop >= 0 else None, step)
    order = tuple(sorted(taken.values()).index(taken[axis]) for axis in range(view.ndim))
    if whole[tuple(index)].transpose(order).shape != view.shape:
        return None
    texts = [
        f"{it.start}:{'' if it.stop is None else it.stop}:{it.step}" if type(it) is slice else str(it) for it in index
    ]
    return f"[{', '.join(texts)}]" + ("" if order == tuple(range(view.ndim)) else f".transpose({order})")
