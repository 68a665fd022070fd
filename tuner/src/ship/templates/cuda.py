_driver = ctypes.CDLL("libcuda.so.1")


def _cuda(function: str, *arguments: object) -> None:
    if status := _driver[function](*arguments):
        raise RuntimeError(f"{function} failed with status {status}")


@contextlib.contextmanager
def _placed(plan: ctypes.c_void_p, arrays: list[NDArray[Any]]) -> Iterator[list[ctypes.c_void_p]]:
    """Copies the arrays to the device, and the assigned ones back."""
    pointer, size = ctypes.c_void_p, ctypes.c_size_t
    context, buffers = pointer(), [pointer() for _ in arrays]
    _cuda("cuInit", 0)
    _cuda("cuCtxGetCurrent", ctypes.byref(context))
    if not context:
        # The library's runtime takes the same one.
        _cuda("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        _cuda("cuCtxSetCurrent", context)
    with contextlib.ExitStack() as cleanup:
        for array, buffer in zip(arrays, buffers):
            _cuda("cuMemAlloc_v2", ctypes.byref(buffer), size(array.nbytes))
            cleanup.callback(_driver.cuMemFree_v2, buffer)
            _cuda("cuMemcpyHtoD_v2", buffer, pointer(array.ctypes.data), size(array.nbytes))
        _cuda("cuCtxSynchronize")
        yield buffers
        _cuda("cuCtxSynchronize")
        for array, buffer, (_, _, is_assigned) in zip(arrays, buffers, ARRAYS):
            if is_assigned:
                _cuda("cuMemcpyDtoH_v2", pointer(array.ctypes.data), buffer, size(array.nbytes))
