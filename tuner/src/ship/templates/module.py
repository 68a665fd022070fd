"""Runs the tuned kernel @NAME@ on NumPy arrays. `make` builds the library that it loads.

Arrays that the kernel assigns are changed in place. @NAME@.h says what each holds.
"""

import contextlib
import ctypes
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Each array's name and type, and whether the kernel assigns it.
ARRAYS: list[tuple[str, np.dtype[Any], bool]] = [
@ARRAYS@]
# The sizes that were tuned, each with the shapes of the arrays.
VARIANTS: list[tuple[dict[str, int], list[list[int]]]] = [
@VARIANTS@]


class _Options(ctypes.Structure):
    _fields_ = (
@OPTIONS@    )


_OPTIONS = [field[0] for field in _Options._fields_]
_library = ctypes.CDLL(str(Path(__file__).resolve().with_name("lib@NAME@.so")))
_library.@NAME@_create.restype = ctypes.c_void_p


@PLACEMENT@

def _checked(values: list[ArrayLike], shapes: list[list[int]]) -> list[NDArray[Any]]:
    """The kernel trusts its pointers, so whatever it cannot take is refused here."""
    arrays = []
    for value, shape, (name, dtype, is_assigned) in zip(values, shapes, ARRAYS):
        array = np.asarray(value)
        if is_assigned:
            if not isinstance(value, np.ndarray) or array.dtype != dtype:
                raise TypeError(f"{name} is assigned in place, so it must be a NumPy array of {dtype}")
            if not (array.flags.c_contiguous and array.flags.aligned and array.flags.writeable):
                raise ValueError(f"{name} is assigned in place, so it must be C-contiguous, aligned and writeable")
        else:
            given, array = array, np.require(array, dtype, ["C", "A"])
            if given.dtype.kind not in "biuf" or (dtype.kind != "f" and not np.array_equal(given, array)):
                raise TypeError(f"{name} holds values that {dtype} cannot")
        if list(array.shape) != shape:
            raise ValueError(f"{name} must have the shape {tuple(shape)}, not {array.shape}")
        arrays.append(array)
    for array, (name, _, is_assigned) in zip(arrays, ARRAYS):
        if is_assigned and sum(np.may_share_memory(array, other) for other in arrays) > 1:
            raise ValueError(f"{name} overlaps another array")
    return arrays


class Plan:
    """Holds the kernel's own memory between runs. Keywords are the members of @NAME@_options."""

    def __init__(self, **options: Any) -> None:
        if unknown := options.keys() - _OPTIONS:
            raise TypeError(f"there is no option {min(unknown)}; there are {', '.join(_OPTIONS)}")
        fitting = [
            shapes
            for sizes, shapes in VARIANTS
            if all(options.get(name, 0) in (0, size) for name, size in sizes.items() if name != "threads")
        ]
        if not fitting:
            raise ValueError(f"the tuned sizes are {[sizes for sizes, _ in VARIANTS]}")
        self._shapes = fitting[0]
        self._plan = ctypes.c_void_p(_library.@NAME@_create(ctypes.byref(_Options(**options))))
        if not self._plan:
            raise RuntimeError("@NAME@_create failed: no memory, no device, or a bad option")
        self._destroy = weakref.finalize(self, _library.@NAME@_destroy, self._plan)

    def run(self, @PARAMETERS@) -> None:
        """Runs the kernel, and waits for its end."""
        self._run([@NAMES@]@STEPS@)
@SEEK@
    def close(self) -> None:
        """Frees the plan's memory."""
        self._destroy()

    def __enter__(self) -> "Plan":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self) -> ctypes.c_void_p:
        if not self._destroy.alive:
            raise ValueError("the plan is closed")
        return self._plan

    def _run(self, values: list[ArrayLike], *steps: int) -> None:
        arrays = _checked(values, self._shapes)
        with _placed(self._open(), arrays) as pointers:
            if status := _library.@NAME@_run(self._plan, *pointers, *map(ctypes.c_long, steps)):
                raise RuntimeError(f"@NAME@_run failed with status {status}")


def _plan_for(values: list[ArrayLike], options: dict[str, Any]) -> Plan:
    given = [list(np.shape(value)) for value in values]
    sizes = next((sizes for sizes, shapes in VARIANTS if shapes == given), {})
    return Plan(**{name: size for name, size in sizes.items() if name in _OPTIONS and name != "threads"} | options)


def run(@PARAMETERS@, **options: Any) -> None:
    """Runs the kernel once, with a plan of its own for the arrays' shapes."""
    with _plan_for([@NAMES@], options) as plan:
        plan.run(@NAMES@@STEPS@)
