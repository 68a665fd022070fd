"""Compiles NumPy functions with one decorator, and tunes them for this machine.

    @tunejit.jit
    def relax(u, steps):
        for _ in range(steps):
            u[1:-1] = 0.5 * (u[2:] + u[:-2])

    relax(u, 100)                   # compiles, and never searches
    relax.tune(u, 100, time="10m")  # searches; later calls use the winner

`search`, `best` and `trials` are the commands of `tune` for any space file.
"""

from ._device_array import DeviceArray
from ._errors import Error, MismatchWarning, Unsupported
from ._jit import Jitted, jit
from ._queries import best, search, trials

__all__ = ["DeviceArray", "Error", "Jitted", "MismatchWarning", "Unsupported", "best", "jit", "search", "trials"]
