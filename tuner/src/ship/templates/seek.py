
    def seek(self, t: int) -> None:
        """A plan remembers t between runs. This sets it."""
        if _library.@NAME@_seek(self._open(), ctypes.c_long(t)):
            raise ValueError(f"t cannot be {t}")
