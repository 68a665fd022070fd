"""Python's own functions."""

from typing import Any

import numpy as np
import primitives as core


def enumerate(iterable: Any, start: int = 0) -> Any:
    return zip(range(start, start + len(iterable)), iterable)


def reversed(sequence: Any) -> Any:
    return sequence[::-1]


def _extreme(items: Any, beats: Any) -> Any:
    if len(items) == 1:
        items = items[0]
    if len(items) == 0:
        raise ValueError("min() or max() of an empty sequence")
    best = items[0]
    for item in items[1:] if not core.is_long(items) else items:
        best = item if beats(item, best) else best
    return best


def min(*items: Any) -> Any:
    return _extreme(items, lambda a, b: a < b)


def max(*items: Any) -> Any:
    return _extreme(items, lambda a, b: a > b)


def sum(iterable: Any, start: Any = 0) -> Any:
    for item in iterable:
        start = start + item
    return start


def any(iterable: Any) -> bool:
    found = False
    for item in iterable:
        found |= bool(item)
    return found


def all(iterable: Any) -> bool:
    holds = True
    for item in iterable:
        holds &= bool(item)
    return holds


def round(number: Any, ndigits: int | None = None) -> Any:
    if ndigits is None:
        return int(np.rint(number)) if isinstance(number, (float, np.floating)) else int(number)
    if core.is_python(number):
        core.refuse("rounding one of Python's numbers to some digits")
    return np.round(number, ndigits)


def pow(base: Any, exp: Any) -> Any:
    return base**exp


def divmod(a: Any, b: Any) -> Any:
    return a // b, a % b


def map(function: Any, *iterables: Any) -> Any:
    return [function(*items) for items in zip(*iterables)]


def dict(**entries: Any) -> Any:
    return entries
