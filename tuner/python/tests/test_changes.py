"""Whatever a function reads may change, and an old kernel must then not run."""

import functools
import gc
import subprocess
import sys
import types
import weakref
from pathlib import Path

import numpy as np
import pytest
import tunejit
from agreement import assert_same, check, ramp

MODEL = """
import numpy as np
import tunejit
import parts
from parts import twice as double

RATE = 2.0
WEIGHTS = np.array([1.0, 2.0, 3.0])
TABLE = np.arange(300.0)
OPTIONS = {"shift": 1, "log": print}
OFFSETS = [1, 2]

def helper(x, bias=1.0):
    return x + bias

@tunejit.jit
def model(x):
    return helper(double(x)) * RATE * WEIGHTS + TABLE[-3:] + OPTIONS["shift"] + parts.config.dx + OFFSETS[-1] + abs(x)
"""
PARTS = """
import types
RATE = 5.0
config = types.SimpleNamespace(dx=0.5)

def twice(x):
    return x * RATE
"""


def test_each_kind_of_change_is_seen(module, builds):
    parts, own = module("parts", PARTS), module("own", MODEL)
    changes = [
        lambda: setattr(own, "RATE", 3.0),
        lambda: setattr(parts, "RATE", 7.0),
        lambda: own.WEIGHTS.put(1, 9.0),
        lambda: own.OPTIONS.update(shift=4),
        lambda: own.OFFSETS.append(8),
        lambda: setattr(parts.config, "dx", 0.25),
        lambda: setattr(own.helper, "__defaults__", (6.0,)),
        lambda: setattr(own, "helper", lambda x: x - 1),
        lambda: setattr(own, "abs", np.negative),
    ]
    before = check(own.model, ramp(3))
    for change in changes:
        change()
        before, older = check(own.model, ramp(3)), before
        assert not np.array_equal(before, older)

    builds.clear()
    own.TABLE[-1] = 0
    check(own.model, ramp(3))
    own.TABLE, own.OPTIONS["log"], own.RATE = -own.TABLE, None, float("3")
    check(own.model, ramp(3))
    assert not builds

    del own.RATE
    with pytest.raises(tunejit.Unsupported, match="`RATE` is not defined"):
        own.model(ramp(3))


def test_closures_of_one_function_differ_and_may_be_rebound():
    def make(factor):
        def set_factor(new):
            nonlocal factor
            factor = new

        return tunejit.jit(lambda x: np.copysign(x, factor)), set_factor

    (first, set_first), (second, _) = make(0.0), make(-0.0)
    assert_same(check(first, ramp(2)), -check(second, ramp(2)))
    set_first(-0.0)
    check(first, ramp(2))


def test_a_constant_that_keeps_changing_is_passed_at_run_time(builds):
    state = types.SimpleNamespace(t=0.0)
    shifted = tunejit.jit(lambda x: x + state.t)
    for step in range(12):
        state.t = step / 4
        check(shifted, ramp(2))
    assert len(builds) <= 4


def test_a_small_global_array_can_be_assigned():
    counts = np.zeros(3)

    @tunejit.jit
    def count(x):
        counts[:] += x

    count(ramp(3))
    count(ramp(3))
    assert_same(counts, 2 * ramp(3))


def test_a_small_global_array_may_also_be_the_argument():
    weights = ramp(4)

    @tunejit.jit
    def spread(x):
        for i in range(1, 4):
            x[i] += weights[i - 1]

    check(spread, ramp(4))
    spread(weights)
    assert_same(weights, np.cumsum(ramp(4)))


def test_names_that_clash_keep_their_meanings():
    n, total = 10, np.sum

    def inner(x):
        return x + n

    @tunejit.jit
    def double(x, np):
        n = [n for n in (1, 2)][-1]
        return total(inner(x) * n) + np

    check(double, ramp(3), np.float32(1))


def test_recursion_wrappers_and_other_jitted_functions():
    def doubled(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return 2 * function(*args, **kwargs)

        return wrapper

    @tunejit.jit
    def halve(x):
        return x if len(x) == 1 else halve(x[::2] + x[1::2])

    @tunejit.jit
    @doubled
    def outer(x, shift):
        """Documented."""
        return halve(x) + shift

    check(outer, ramp(4), shift=1.0)
    check(halve, ramp(4))
    assert (outer.__name__, outer.__doc__) == ("outer", "Documented.")


def test_lambdas_on_one_line_are_told_apart():
    first, make = lambda x: x + 1, lambda: lambda x: x * 3
    functions = [tunejit.jit(first), tunejit.jit(make())]
    assert [check(function, 2.0) for function in functions] == [3.0, 6.0]


class Rod:
    def __init__(self, rate):
        self.u, self.rate = ramp(6), rate

    @property
    def mean(self):
        return self.u.mean()

    def curvature(self):
        return self.u[2:] + self.u[:-2] - 2 * self.u[1:-1]

    @tunejit.jit
    def step(self, heat):
        self.u[1:-1] += self.rate * self.curvature()
        self.u += heat
        return self.mean

    @tunejit.jit
    def cool(self):
        self.rate = 0.0


def test_a_method_reads_its_own_object_and_keeps_none_alive(builds):
    for rate in (0.1, 0.2):
        ours, theirs = Rod(rate), Rod(rate)
        assert_same(ours.step(1.0), theirs.step.py_func(1.0))
        assert_same(Rod.step(ours, 2.0), Rod.step.py_func(theirs, 2.0))
        assert_same(ours.u, theirs.u)
    assert len(builds) == 1
    with pytest.raises(tunejit.Unsupported, match="cannot assign to `self.rate`"):
        ours.cool()
    alive = weakref.ref(ours.u)
    del ours
    gc.collect()
    assert alive() is None


def test_an_edited_file_is_not_taken_for_the_running_code(module):
    parts, own = module("parts", PARTS), module("own", MODEL)
    Path(own.__file__).write_text(MODEL.lstrip().replace("x + bias", "x - bias"))
    check(own.model, ramp(3))

    parts = module("parts", PARTS.replace("x * RATE", "x / RATE"))
    Path(parts.__file__).write_text(PARTS.lstrip())
    own.double = parts.twice
    with pytest.raises(tunejit.Unsupported, match="no longer the source of `twice`"):
        own.model(ramp(3))


def test_a_refusal_names_the_line_in_the_helpers_file(module):
    module("parts", "import os\n\n\ndef twice(x):\n    é = (x +\n         os.getpid())\n    return é\n")
    own = module("own", "import tunejit, parts\nmodel = tunejit.jit(lambda x: parts.twice(x))")
    with pytest.raises(tunejit.Unsupported, match=r"parts\.py:6: ") as raised:
        own.model(ramp(3))
    assert (Path(raised.value.filename).name, raised.value.lineno) == ("parts.py", 6)


def test_what_is_never_reached_is_not_refused():
    log = sys.stderr

    @tunejit.jit
    def loud(x, verbose=False):
        if verbose:
            log.write("here")
        return x + 1

    check(loud, ramp(2))
    with pytest.raises(tunejit.Unsupported, match="log.write"):
        loud(ramp(2), True)


def test_code_without_a_file():
    names = {}
    exec("def lost(x):\n    return x", names)  # noqa: S102
    with pytest.raises(tunejit.Unsupported, match="not kept the source"):
        tunejit.jit(names["lost"])(1.0)
    command = "import tunejit; print(tunejit.jit(lambda x: x + 1)(2.0))"
    assert subprocess.check_output([sys.executable, "-c", command, "word"], text=True) == "3.0\n"


def test_a_notebooks_cells_may_be_run_again(script):
    printed = script("""
        from IPython.core.interactiveshell import InteractiveShell
        from traitlets.config import Config
        shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}), ipython_dir=".")
        for cell in [
            "import numpy as np, tunejit\\n%pwd\\ndef helper(x): return np.sqrt(x)\\n@tunejit.jit\\ndef f(x): return helper(x)",
            "print(f(np.array([4.0])))",
            "def helper(x): return np.square(x)",
            "print(f(np.array([4.0])))",
        ]:
            shell.run_cell(cell, store_history=True).raise_error()
    """)
    assert printed.split() == ["[2.]", "[16.]"]


def test_a_long_sum_is_translated_and_an_endless_one_refused(module):
    def total(terms):
        return module("own", f"import tunejit\nf = tunejit.jit(lambda x: {' + '.join(['x'] * terms)})").f

    check(total(220), ramp(2))
    with pytest.raises(tunejit.Unsupported, match="too deeply"):
        total(900)(ramp(2))
