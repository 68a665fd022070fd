"""Times tuned NumPy functions in turn with NumPy and with Numba, and checks every output.

Run it with a Python that has Numba and a release build of tunejit, as from `pip install . numba`. Numba gets the same work
as loops, with and without threads, and with `fastmath`. The table goes to standard output.
"""

import argparse
import statistics
import tempfile
import time
from typing import Any

import numba
import numpy as np
import tunejit
from programs import Function, Program, programs

# Each library's idle threads spin for a while, and would slow the next one's.
SETTLE_SECONDS = 0.25
RUN_SECONDS = 0.2
NUMPY, OURS = "NumPy", "tunejit"


def run(function: Function, arguments: tuple[Any, ...]) -> tuple[float, list[Any]]:
    """The seconds of a call on fresh copies, and all that it gives."""
    copies = [it.copy() if isinstance(it, np.ndarray) else it for it in arguments]
    started = time.perf_counter()
    result = function(*copies)
    seconds = time.perf_counter() - started
    return seconds, [*copies, *(result if isinstance(result, tuple) else [] if result is None else [result])]


def least_seconds(function: Function, arguments: tuple[Any, ...]) -> float:
    time.sleep(SETTLE_SECONDS)
    end, times = time.monotonic() + RUN_SECONDS, [run(function, arguments)[0]]
    while time.monotonic() < end:
        times.append(run(function, arguments)[0])
    return min(times)


def compare(program: Program, seconds: float, rounds: int, db: str) -> tuple[float, float, float]:
    """The median seconds of ours, of NumPy's and of the better Numba's."""
    ours = tunejit.jit(program.in_numpy, db=db)
    if seconds:
        ours.tune(*program.arguments, time=f"{seconds}s")
    contenders: dict[str, Function] = {OURS: ours, NUMPY: program.in_numpy}
    for has_threads in (False, True):
        contenders[f"Numba {has_threads}"] = numba.njit(program.in_loops, parallel=has_threads, fastmath=True)
    expected = run(program.in_numpy, program.arguments)[1]
    for label, function in contenders.items():
        for found, wanted in zip(run(function, program.arguments)[1], expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5, err_msg=label)
    samples = [[least_seconds(it, program.arguments) for it in contenders.values()] for _ in range(rounds)]
    tuned, original, *compiled = map(statistics.median, zip(*samples, strict=True))
    return tuned, original, min(compiled)


def main() -> None:
    all_programs = programs()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all of {', '.join(all_programs)}")
    parser.add_argument("--time", type=float, default=60, help="the seconds of each search; 0 takes the first guess")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| Function | Time | Over NumPy | Over Numba |\n|---|---|---|---|")
    ratios = {}
    with tempfile.TemporaryDirectory() as folder:
        for name in options.names or all_programs:
            tuned, original, compiled = compare(all_programs[name], options.time, options.rounds, f"{folder}/tune.db")
            print(
                f"| `{name}` | {1e3 * tuned:.1f} ms | {original / tuned:.1f}× | {compiled / tuned:.2f}× |", flush=True
            )
            ratios[name] = min(original, compiled) / tuned
    stencils = [ratio for name, ratio in ratios.items() if all_programs[name].is_stencil]
    for label, own in (("All", list(ratios.values())), ("Stencils", stencils)):
        if own:
            print(f"\n{label}: a geometric mean of {statistics.geometric_mean(own):.2f}× the better of the two.")


if __name__ == "__main__":
    main()
