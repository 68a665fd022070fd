"""Calls whose arrays are on the GPU, and stay there.

Each has a *shadow* on the host, of its type and shape, by which the kernel is found. Its cells are fetched only if they are needed.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from ._device_array import DeviceArray


class Residents:
    """The arguments of one call that are on the device."""

    def __init__(self, arguments: tuple[Any, ...]) -> None:
        given = {id(value): value for value in arguments if not isinstance(value, (np.ndarray, int, float))}
        arrays = {key: array for key, value in given.items() if (array := DeviceArray.of(value)) is not None}
        if any(a.overlaps(b) for a, b in itertools.combinations(arrays.values(), 2)):
            raise ValueError("two arrays on the GPU overlap; pass a copy of one")
        shadows = {key: np.empty(array.shape, array.dtype) for key, array in arrays.items()}
        for key, shadow in shadows.items():
            shadow.flags.writeable = arrays[key].is_writeable
        #: With a shadow for each of them.
        self.arguments = tuple(shadows.get(id(value), value) for value in arguments)
        #: By a shadow's `id`.
        self.addresses = {id(shadows[key]): array.address for key, array in arrays.items()}
        self._given = {id(shadows[key]): given[key] for key in arrays}
        self._pairs = [(array, shadows[key]) for key, array in arrays.items()]

    def fetched(self) -> tuple[Any, ...]:
        """The arguments, all on the host."""
        for array, shadow in self._pairs:
            array.download(shadow)
        return self.arguments

    def by_way_of_host(self, run: Callable[[tuple[Any, ...]], Any]) -> Any:
        arguments = self.fetched()
        before = [shadow.tobytes() for _, shadow in self._pairs]
        result = run(arguments)
        for (array, shadow), cells in zip(self._pairs, before, strict=True):
            if shadow.tobytes() != cells:
                array.upload(shadow)
        return self.returned(result)

    def returned(self, result: Any) -> Any:
        """With arguments as they were given, and every new array on the device."""
        if isinstance(result, dict):
            return {key: self.returned(item) for key, item in result.items()}
        if isinstance(result, (tuple, list)):
            return type(result)(map(self.returned, result))
        if not isinstance(result, np.ndarray) or any(result is value for value in self.arguments):
            return self._given.get(id(result), result)
        return DeviceArray.copy_of(result)
