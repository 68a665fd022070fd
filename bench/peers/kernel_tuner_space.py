"""Builds a search space with Kernel Tuner, and prints its size and the seconds taken, as JSON."""

import json
import sys
import time

from kernel_tuner.searchspace import Searchspace  # type: ignore

problem = json.loads(sys.argv[1])
started = time.perf_counter()
space = Searchspace(dict(problem["knobs"]), problem["constraints"], max_threads=10**9)
print(json.dumps([space.size, time.perf_counter() - started]))
