"""A built kernel, loaded. Libraries stay loaded, since OpenMP's threads may outlive any use of them."""

import ctypes
import importlib.util
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ._device_array import DeviceArray, is_on_device
from ._errors import Error


class Library(NamedTuple):
    """A plan holds a kernel's temporaries, and serves one thread at a time."""

    #: Gives something false if there is no memory.
    open_plan: Callable[[], Any]
    close_plan: Callable[[Any], object]
    #: Takes a plan, the arrays' addresses and a number of steps, and gives 0 on success. It releases the GIL.
    run_plan: Callable[[Any, Any, int], int]


def load(answer: dict[str, Any]) -> Library:
    """From what `tune kernel` has said."""
    return _on_device(answer) if answer["module"] else _on_host(answer["library"])


def dtype_of(array: dict[str, Any]) -> np.dtype[Any]:
    """Of one of the answer's `arrays`."""
    return np.dtype(f"{array['element'][0]}{int(array['element'][1:]) // 8}")


def _on_host(path: str) -> Library:
    library = ctypes.CDLL(path)
    open_plan, close_plan, run_plan = library.tune_open_plan, library.tune_close_plan, library.tune_run_plan
    open_plan.argtypes, open_plan.restype = [], ctypes.c_void_p
    close_plan.argtypes, close_plan.restype = [ctypes.c_void_p], None
    run_plan.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_long]
    return Library(open_plan, close_plan, run_plan)


def _on_device(answer: dict[str, Any]) -> Library:
    """Through the export's own module, which copies the host's arrays there and back."""
    spec = importlib.util.spec_from_file_location(answer["name"], answer["module"])
    if spec is None or spec.loader is None:
        raise Error(f"cannot load {answer['module']}")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    forms = [(dtype_of(array), array["shape"]) for array in answer["arrays"]]

    def at(address: int, dtype: np.dtype[Any], shape: list[int]) -> object:
        if hasattr(module, "DeviceArray") and is_on_device(address):
            return DeviceArray(address, shape, dtype)
        memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
        return np.frombuffer(memoryview(memory), dtype).reshape(shape)

    def run_plan(plan: Any, addresses: Any, _: int) -> int:
        plan.run(*(at(address, *form) for address, form in zip(addresses, forms, strict=True)))
        return 0

    return Library(module.Plan, module.Plan.close, run_plan)
