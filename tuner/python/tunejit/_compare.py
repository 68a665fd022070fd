"""Holding a tuned kernel to the original function. The search itself only holds it to the translation."""

import contextlib
import ctypes
import math
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._kernel import Kernel

#: A run is repeated until this many seconds have gone, and its least time is taken.
_TIMING_SECONDS = 0.2

Runner = Callable[[tuple[Any, ...]], Any]


@dataclass
class Outcome:
    """What a call returned and left in the arrays that it assigns, by name."""

    values: dict[str, Any]
    seconds: float


class _Overdue(BaseException):
    pass


def observe(
    run: Runner, arguments: tuple[Any, ...], kernel: Kernel, leaves: list[Any], patience: float | None, repeats: int
) -> Outcome | None:
    """Runs on copies, or gives None if that takes over `patience` seconds.

    Copies cannot stand in for globals, attributes, or arrays that overlap. Those are put back instead. The kernel is
    not trusted to know which arrays the original changes.
    """
    program = kernel.program
    arrays = {number: it for number, it in enumerate(leaves) if isinstance(it, np.ndarray) and it.flags.writeable}
    given = set() if program.has_views else set(map(id, arguments))
    outcome, spent = None, 0.0
    for _ in range(repeats):
        copies = {id(array): np.array(array, order="K") for array in arrays.values()}
        own = tuple(copies.get(id(it), it) if id(it) in given else it for it in arguments)
        # Each array as the run leaves it, and as it was.
        pairs = {at: (copies[id(it)], it) if id(it) in given else (it, copies[id(it)]) for at, it in arrays.items()}
        try:
            with _deadline(patience):
                started = time.perf_counter()
                result = run(own)
                seconds = time.perf_counter() - started
            if outcome is None:
                outcome = Outcome(dict(_parts("the result", result)), seconds)
                for leaf, (after, before) in pairs.items():
                    if leaf in kernel.written or not _is_unchanged(after, before):
                        outcome.values[f"`{program.leaves[leaf].name}`"] = np.array(after)
        except _Overdue:
            return outcome
        finally:
            for leaf, (after, before) in pairs.items():
                if after is arrays[leaf] and not _is_unchanged(after, before):
                    after[...] = before
        outcome.seconds, spent = min(outcome.seconds, seconds), spent + seconds
        if spent > _TIMING_SECONDS:
            break
    return outcome


def _is_unchanged(after: np.ndarray, before: np.ndarray) -> bool:
    return after.tobytes() == before.tobytes()


def _parts(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, tuple | list | dict):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        for key, item in items:
            yield from _parts(f"{name}[{key!r}]", item)
    else:
        yield name, np.array(value) if isinstance(value, np.ndarray) else value


@contextlib.contextmanager
def _deadline(seconds: float | None) -> Iterator[None]:
    """Loops in Python can take hours at the sizes that are worth tuning. A signal would reach only the main thread."""
    if seconds is None:
        yield
        return
    post, thread = ctypes.pythonapi.PyThreadState_SetAsyncExc, ctypes.c_ulong(threading.get_ident())
    timer = threading.Timer(seconds, post, [thread, ctypes.py_object(_Overdue)])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        post(thread, None)


def difference(expected: Outcome, found: Outcome, inputs: list[Any]) -> str | None:
    """How the kernel's outcome is not the original's, beyond rounding: by half the digits of the narrowest float."""
    if lone := expected.values.keys() ^ found.values.keys():
        return f"only one of the two sets {min(lone)}"
    types: list[Any] = [np.dtype(float)]
    types += [value.dtype for value in [*inputs, *expected.values.values()] if hasattr(value, "dtype")]
    tolerance = math.sqrt(max(float(np.finfo(it).eps) for it in types if it.kind in "fc"))
    for name, value in expected.values.items():
        ours, theirs = np.asarray(found.values[name]), np.asarray(value)
        if (ours.dtype.name, ours.shape) != (theirs.dtype.name, theirs.shape):
            return f"{name} is {ours.dtype}{list(ours.shape)}, and NumPy's is {theirs.dtype}{list(theirs.shape)}"
        is_near = ours == theirs
        if theirs.dtype.kind in "fc":
            with np.errstate(all="ignore"):
                scale = np.max(np.abs(theirs), initial=0, where=np.isfinite(theirs))
                is_near = np.isclose(ours, theirs, rtol=0, atol=tolerance * scale, equal_nan=True)
        if not np.all(is_near):
            first = tuple(int(it) for it in np.unravel_index(np.argmin(is_near), theirs.shape))
            cells = f" in {theirs.size - np.count_nonzero(is_near)} of {theirs.size} cells, first at {first}"
            return f"{name} differs{cells if first else ''}: it is {ours[first]}, and NumPy's is {theirs[first]}"
    return None
