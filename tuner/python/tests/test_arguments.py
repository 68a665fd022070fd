"""Arguments as they come, and results as NumPy gives them."""

import collections
import dataclasses
import traceback

import numpy as np
import pytest
import tunejit
from agreement import assert_same, check, check_views, ramp


@tunejit.jit
def relax(u, steps, omega=0.25):
    for _ in range(steps):
        u[1:-1, 1:-1] = omega * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])


@tunejit.jit
def running(a, b):
    for i in range(a.shape[0]):
        a[i] += b[i]
    return b.sum()


@tunejit.jit
def scaled(x, factor):
    return x * factor


@tunejit.jit
def scatter(out, index, values):
    for i in range(len(index)):
        out[index[i]] += values[i]


def test_floats_and_counts_need_no_new_kernel(builds):
    check(relax, ramp(9, 11), 6)
    builds.clear()
    check(relax, ramp(9, 11), 10, 0.2)
    check(relax, omega=-0.0, steps=8, u=ramp(9, 11))
    assert not builds
    for steps in (0, -3, 1):
        check(relax, ramp(9, 11), steps)


def test_an_integer_that_keeps_changing_is_passed_at_run_time(builds):
    @tunejit.jit
    def mark(a, at):
        a[at] = at

    for at in range(-4, 8):
        check(mark, ramp(8), at)
    assert len(builds) <= 4
    with pytest.raises(IndexError):
        mark(ramp(8), 8)


def test_buffers_that_take_turns_serve_every_count_with_few_kernels(builds):
    @tunejit.jit
    def swap(a, b, steps):
        for _ in range(1, steps):
            b[1:-1] = 0.5 * (a[2:] + a[:-2])
            a, b = b, a

    for steps in (*range(1, 9), 100, 101):
        check(swap, ramp(9), -ramp(9), steps)
    assert len(builds) <= 4


def test_an_integer_that_gives_a_shape_stays_compiled_in():
    ones = tunejit.jit(lambda n: np.ones(n))
    for n in range(1, 6):
        check(ones, n)


@pytest.mark.parametrize(
    "cut",
    [
        lambda base: base.reshape(11, 9).T,
        lambda base: base.reshape(9, 11)[::-1],
        lambda base: base.reshape(9, 11)[::-1, ::-1],
    ],
)
def test_an_array_in_any_order_is_changed_in_place(cut):
    check_views(relax, lambda: ramp(99), lambda base: (cut(base), 6))


def test_strided_unaligned_and_byte_swapped_arrays():
    check_views(relax, lambda: ramp(18, 34), lambda base: (base[::2, 1::3], 6))
    check_views(relax, lambda: ramp(9, 11).astype(">f8"), lambda base: (base, 6))
    unaligned = np.ndarray((9, 11), float, bytearray(8 * 99 + 1), offset=1)
    unaligned[...] = ramp(9, 11)
    check(relax, unaligned, 6)


def test_read_only_and_broadcast_arrays_can_be_read_but_not_assigned():
    check(running, ramp(8), np.broadcast_to(2.0, 8))
    frozen = np.frombuffer(ramp(8).tobytes())
    check(running, ramp(8), frozen)
    with pytest.raises(ValueError, match="read-only.*`a`"):
        running(frozen, ramp(8))
    with pytest.raises(ValueError, match="overlap each other"):
        running(np.lib.stride_tricks.as_strided(ramp(8), (8,), (0,)), ramp(8))
    assert_same(frozen, ramp(8))


def test_a_mapped_file_is_an_array(tmp_path):
    mapped = np.memmap(tmp_path / "a.raw", float, "w+", shape=8)
    running(mapped, ramp(8))
    mapped.flush()
    assert_same(np.fromfile(tmp_path / "a.raw"), ramp(8))


@pytest.mark.parametrize(
    "cut",
    [
        lambda base: (base[:8],) * 2,
        lambda base: (base[1:9], base[:8]),
        lambda base: (base[:8], base[7::-1]),
        lambda base: (base[:16:2], base[1:16:2]),
        lambda base: (base.reshape(8, 8)[:, 3], base.reshape(8, 8)[5]),
        lambda base: (base.reshape(8, 8)[1:], base.reshape(8, 8).T[:-1]),
    ],
)
def test_overlapping_arrays_see_each_other(cut):
    check_views(running, lambda: ramp(64), cut)


def test_an_overlap_that_slices_cannot_express_is_refused():
    base = ramp(8)
    with pytest.raises(ValueError, match="`a` and `b` overlap"):
        running(base, base.view(np.int64))
    assert_same(base, ramp(8))


def test_ravel_copies_what_is_not_contiguous():
    @tunejit.jit
    def flatten(a):
        a.ravel()[1] = -1.0

    check(flatten, ramp(3, 4))
    check_views(flatten, lambda: ramp(4, 3), lambda base: (base.T,))


def test_empty_arrays_and_arrays_without_axes():
    check(running, np.zeros(0), np.zeros(0))
    check(scaled, np.zeros((0, 3)), 2.0)
    check(scaled, ramp(3, dtype=np.float32), np.array(2.0))


@pytest.mark.parametrize("factor", [0.1, np.float64(0.1), np.float32(0.1), 3, np.int64(3), True, 2 - 1j])
def test_scalars_promote_as_in_numpy(factor):
    check(scaled, ramp(4, dtype=np.float32), factor)


def test_results_have_their_structure_and_types():
    @tunejit.jit
    def many(a, z, flags):
        twice = 2 * a
        return (
            a,
            twice,
            twice,
            [a[0], float(a[1]), None],
            {"z": z * 1j, "any": flags.any(), "name": "x"},
            a[flags],
            len(a),
        )

    a = ramp(3)
    first = check(many, a, ramp(2, dtype=np.complex64), np.array([True, False, True]))
    assert first[0] is a and first[1] is first[2]
    check(many, -a, ramp(2, dtype=np.complex64), np.zeros(3, bool))
    assert_same(first[1], 2 * a)


def test_constants_tuples_and_functions_among_the_arguments():
    @tunejit.jit
    def mix(pair, /, mode, *more, weights=(0.5, 2.0), dtype=np.float32, step=None, new=2, _n=1, **rest):
        total = step(pair[0] * weights[0] + pair[1] * weights[1]) + more[0] + rest["shift"] + new * _n
        return (total if mode == "plus" else -total).astype(dtype)

    check(mix, (ramp(3), ramp(3)[::-1]), "plus", 1.0, step=np.sqrt, shift=3.0)
    check(
        mix,
        [ramp(3), -ramp(3)],
        "minus",
        1.0,
        weights=[1.0, 3.0],
        dtype=np.dtype(float),
        step=lambda x: x + 1,
        shift=1.0,
    )


def test_objects_give_their_attributes(builds):
    @dataclasses.dataclass
    class Settings:
        rate: float
        limits: tuple

    @tunejit.jit
    def clipped(x, settings):
        return np.minimum(x * settings.rate, settings.limits.high)

    limits = collections.namedtuple("Limits", "low high")
    check(clipped, ramp(5), Settings(2.0, limits(0.0, 9.0)))
    check(clipped, ramp(5), Settings(3.0, limits(0.0, 7.0)))
    assert len(builds) == 1


def test_a_list_that_the_function_changes_is_refused():
    @tunejit.jit
    def push(items, x):
        items[0] = x

    with pytest.raises(tunejit.Unsupported):
        push([1.0, 2.0], 3.0)


@pytest.mark.parametrize(
    ("value", "named"),
    [(np.zeros(3, np.float16), "float16"), (np.ma.masked_array([1.0]), "MaskedArray"), ({1, 2}, "set")],
)
def test_other_types_are_refused_by_name(value, named):
    with pytest.raises(tunejit.Unsupported, match=named):
        scaled(value, 2.0)


def test_a_wrong_call_is_pythons_own_error():
    with pytest.raises(TypeError, match=r"relax\(\) missing 1 required positional argument: 'steps'"):
        relax(ramp(3, 3))


@pytest.mark.parametrize("bad", [5, -6, 2**40, -(2**63)])
def test_an_index_out_of_range_raises_and_changes_nothing(bad):
    memory = ramp(15)
    with pytest.raises(IndexError) as raised:
        scatter(memory[5:10], np.array([0, bad, 1]), ramp(3))
    assert traceback.extract_tb(raised.tb)[-1].line == "out[index[i]] += values[i]"
    assert_same(memory, ramp(15))
    check(scatter, ramp(5), np.array([4, -5, 4]), ramp(3))


def test_the_users_own_exception_is_raised():
    class Negative(Exception):
        pass

    @tunejit.jit
    def root(x):
        assert x[0] != 7, "seven"
        if x[0] < 0:
            raise Negative("below zero")
        return np.sqrt(x)

    check(root, ramp(2))
    with pytest.raises(Negative, match="below zero"):
        root(-ramp(2))
    with pytest.raises(AssertionError, match="seven"):
        root(7 * ramp(2))


def test_shapes_that_numpy_refuses_raise_its_exception():
    with pytest.raises(ValueError, match="broadcast") as raised:
        scaled(ramp(3), ramp(4))
    assert traceback.extract_tb(raised.tb)[-1].line == "return x * factor"


def test_a_shape_may_follow_from_floats():
    @tunejit.jit
    def decay(y, end, dt):
        history = np.zeros(int(end / dt))
        for k, t in enumerate(np.arange(0, end, dt)):
            history[k] = y = y - dt * t * y
        return history

    check(decay, 1.0, 2.0, 0.25)
    check(decay, 1.0, 4.0, 0.25)


def test_a_store_whose_effect_depends_on_the_layout_needs_c_order():
    @tunejit.jit
    def thin(a):
        a.T.ravel()[::2] = 0

    check(thin, ramp(2, 3))
    with pytest.raises(ValueError, match="not in C's order"):
        thin(np.asfortranarray(ramp(2, 3)))
