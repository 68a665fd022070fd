# Arrays in a GPU's memory. An export's module for CUDA carries this file too, so it imports nothing of the package.

import ctypes
import functools
import math
import weakref
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_MEMORY_TYPE, _DEVICE_ORDINAL, _DEVICE_MEMORY, _OUT_OF_MEMORY = 2, 9, 2, 2
#: DLPack's numbers for device memory and for managed memory, and its kinds of element.
_DL_CUDA, _DL_KINDS = (2, 13), {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def cuda(function: str, *arguments: object) -> None:
    if status := _driver()[function](*arguments):
        raise (MemoryError if status == _OUT_OF_MEMORY else RuntimeError)(f"{function} failed with status {status}")


def _enter_context() -> None:
    """If the thread has none, it takes the one that the library's runtime does."""
    context = ctypes.c_void_p()
    cuda("cuInit", 0)
    cuda("cuCtxGetCurrent", ctypes.byref(context))
    if not context:
        cuda("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        cuda("cuCtxSetCurrent", context)


def _attribute(address: int, attribute: int) -> int | None:
    """None for memory that the driver does not know."""
    value = ctypes.c_int()
    return (
        None
        if _driver().cuPointerGetAttribute(ctypes.byref(value), attribute, ctypes.c_void_p(address))
        else value.value
    )


def is_on_device(address: int) -> bool:
    return _attribute(address, _MEMORY_TYPE) == _DEVICE_MEMORY


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def _interface_of(capsule: object) -> dict[str, Any]:
    """The capsule is left unconsumed, so that it frees the tensor when it goes."""
    prototype = ctypes.PYFUNCTYPE(ctypes.POINTER(_DLTensor), ctypes.py_object, ctypes.c_char_p)
    tensor = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor").contents
    if tensor.code not in _DL_KINDS or tensor.lanes != 1:
        raise TypeError("NumPy has no type for the cells of this array")
    return {
        "shape": tensor.shape[: tensor.ndim],
        "typestr": f"{_DL_KINDS[tensor.code]}{tensor.bits // 8}",
        "data": (tensor.data + tensor.byte_offset, False),
        "strides": [step * tensor.bits // 8 for step in tensor.strides[: tensor.ndim]] if tensor.strides else None,
    }


class DeviceArray:
    """Cells in C's order. CuPy, PyTorch and Numba take it without a copy, and `np.asarray` downloads it."""

    def __init__(
        self, address: int, shape: Any, dtype: DTypeLike, owner: object = None, is_writeable: bool = True
    ) -> None:
        self.address, self.shape, self.dtype = address, tuple(shape), np.dtype(dtype)
        self.nbytes: int = math.prod(self.shape) * self.dtype.itemsize
        self.is_writeable, self._owner = is_writeable, owner

    @classmethod
    def of(cls, value: Any) -> "DeviceArray | None":
        """Another library's array, if it is on a GPU."""
        if interface := getattr(value, "__cuda_array_interface__", None):
            owner = value
        elif hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in _DL_CUDA:
            owner = value.__dlpack__()
            interface = _interface_of(owner)
        else:
            return None
        address, is_read_only = interface["data"]
        array = cls(address, interface["shape"], interface["typestr"], owner, not is_read_only)
        dense = [array.dtype.itemsize * math.prod(array.shape[axis + 1 :]) for axis in range(len(array.shape))]
        steps = zip(interface.get("strides") or dense, dense, array.shape, strict=True)
        is_dense = not array.nbytes or all(step == wanted or extent == 1 for step, wanted, extent in steps)
        if (
            not is_dense
            or interface.get("mask") is not None
            or address % array.dtype.alignment
            or not array.dtype.isnative
        ):
            raise ValueError("an array on a GPU must be C-contiguous and aligned, and have no mask")
        current = ctypes.c_int()
        _enter_context()
        cuda("cuCtxGetDevice", ctypes.byref(current))
        if array.nbytes and _attribute(address, _DEVICE_ORDINAL) != current.value:
            raise ValueError(f"an array is not on the current GPU, number {current.value}")
        return array

    @classmethod
    def empty(cls, shape: Any, dtype: DTypeLike) -> "DeviceArray":
        array, address = cls(0, shape, dtype), ctypes.c_void_p()
        _enter_context()
        cuda("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(max(array.nbytes, 1)))
        weakref.finalize(array, _driver().cuMemFree_v2, address).atexit = False
        array.address = address.value or 0
        return array

    @classmethod
    def copy_of(cls, cells: NDArray[Any]) -> "DeviceArray":
        array = cls.empty(cells.shape, cells.dtype)
        array.upload(np.require(cells, requirements="C"))
        return array

    def upload(self, cells: NDArray[Any]) -> None:
        self._copy("cuMemcpyHtoD_v2", self.address, cells.ctypes.data)

    def download(self, cells: NDArray[Any]) -> None:
        self._copy("cuMemcpyDtoH_v2", cells.ctypes.data, self.address)

    def _copy(self, function: str, target: int, source: int) -> None:
        """Between the work of all streams before it and after it."""
        _enter_context()
        cuda("cuCtxSynchronize")
        if self.nbytes:
            cuda(function, ctypes.c_void_p(target), ctypes.c_void_p(source), ctypes.c_size_t(self.nbytes))
        cuda("cuCtxSynchronize")

    def overlaps(self, other: "DeviceArray") -> bool:
        return max(self.address, other.address) < min(self.address + self.nbytes, other.address + other.nbytes)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "shape": self.shape,
            "typestr": self.dtype.str,
            "data": (self.address, not self.is_writeable),
            "version": 3,
        }

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("an array on a GPU has to be copied")
        cells = np.empty(self.shape, self.dtype)
        self.download(cells)
        return np.asarray(cells, dtype)

    def __repr__(self) -> str:
        return f"<DeviceArray of {self.dtype}{list(self.shape)}>"
