@contextlib.contextmanager
def _placed(plan: ctypes.c_void_p, arrays: list[NDArray[Any]]) -> Iterator[list[ctypes.c_void_p]]:
    """The kernel works on the caller's own memory."""
    yield [ctypes.c_void_p(array.ctypes.data) for array in arrays]
