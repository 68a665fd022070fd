"""A NumPy function on the GPU, against NumPy."""

import numpy as np
import numpy.typing as npt
import tunejit


@tunejit.jit(backend="cuda")
def relax(u: npt.NDArray[np.float64], steps: int) -> None:
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])


found = np.random.default_rng(0).random((300, 400))
expected = found.copy()
relax(found, 7)
resident = tunejit.DeviceArray.copy_of(found)
relax(resident, 7)
relax.py_func(expected, 14)
np.testing.assert_allclose(np.asarray(resident), expected)
