"""Holding a tuned kernel to the original function. The search itself only holds it to the translation."""

import contextlib
import ctypes
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

#: A run is repeated until this many seconds have gone, and its least time is taken.
_TIMING_SECONDS = 0.2
_MOST_REPEATS = 20

Runner = Callable[[tuple[Any, ...]], Any]


@dataclass
class Outcome:
    """What a call returned and left in the arrays that the kernel assigns, by name."""

    values: dict[str, Any]
    seconds: float


class _Overdue(BaseException):
    pass


def observe(
    run: Runner,
    arguments: tuple[Any, ...],
    written: Mapping[str, np.ndarray],
    is_plain: bool,
    patience: float | None,
    once: bool,
) -> Outcome | None:
    """Runs on copies, or None if that takes over `patience` seconds.

    Copies cannot stand in for globals, attributes, or arrays that are not `is_plain`. Those are put back instead.
    """
    is_copied = is_plain and all(any(array is it for it in arguments) for array in written.values())
    outcome, spent = None, 0.0
    for _ in range(_MOST_REPEATS):
        copies = {id(it): np.array(it, order="K") for it in arguments if is_copied and isinstance(it, np.ndarray)}
        saved = [] if is_copied else [(array, array.copy()) for array in written.values()]
        own = tuple(copies.get(id(it), it) for it in arguments)
        try:
            with _deadline(patience):
                started = time.perf_counter()
                result = run(own)
                seconds = time.perf_counter() - started
            if outcome is None:
                left = {f"`{name}`": copies.get(id(array), array) for name, array in written.items()}
                outcome = Outcome(dict(_parts("the result", result)) | dict(_parts_of_all(left)), seconds)
        except _Overdue:
            return outcome
        finally:
            for array, before in saved:
                array[...] = before
        outcome.seconds, spent = min(outcome.seconds, seconds), spent + seconds
        if once or spent > _TIMING_SECONDS:
            break
    return outcome


def _parts(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, tuple | list | dict):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        yield from _parts_of_all({f"{name}[{key!r}]": item for key, item in items})
    else:
        yield name, np.array(value) if isinstance(value, np.ndarray) else value


def _parts_of_all(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        yield from _parts(name, value)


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
    if expected.values.keys() != found.values.keys():
        return "it returns other things"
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
