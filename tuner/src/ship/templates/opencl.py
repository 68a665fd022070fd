_library.@NAME@_queue.restype = _library.clCreateBuffer.restype = ctypes.c_void_p
_CL_QUEUE_CONTEXT, _CL_MEM_COPY_HOST_PTR = 0x1090, 1 << 5


@contextlib.contextmanager
def _placed(plan: ctypes.c_void_p, arrays: list[NDArray[Any]]) -> Iterator[list[ctypes.c_void_p]]:
    """Copies the arrays to the device, and the assigned ones back."""
    pointer, size = ctypes.c_void_p, ctypes.c_size_t
    queue, context, buffers = pointer(_library.@NAME@_queue(plan)), pointer(), []
    _library.clGetCommandQueueInfo(queue, _CL_QUEUE_CONTEXT, size(ctypes.sizeof(context)), ctypes.byref(context), None)
    with contextlib.ExitStack() as cleanup:
        for array in arrays:
            flags = ctypes.c_uint64(_CL_MEM_COPY_HOST_PTR)
            buffer = pointer(_library.clCreateBuffer(context, flags, size(array.nbytes), pointer(array.ctypes.data), None))
            if not buffer:
                raise MemoryError("the device cannot hold the arrays")
            cleanup.callback(_library.clReleaseMemObject, buffer)
            buffers.append(buffer)
        yield buffers
        for array, buffer, (name, _, is_assigned) in zip(arrays, buffers, ARRAYS):
            place = size(0), size(array.nbytes), pointer(array.ctypes.data)
            if is_assigned and _library.clEnqueueReadBuffer(queue, buffer, 1, *place, 0, None, None):
                raise RuntimeError(f"cannot copy {name} from the device")
