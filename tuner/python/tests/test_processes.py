"""Threads, forks, new processes, and the cache that they share."""

import concurrent.futures
import os
import pickle
import stat
import threading

import numpy as np
import pytest
import tunejit
from agreement import assert_same, check, ramp

SCRIPT = """
import sys, numpy as np, tunejit
from tunejit import _command
ask = _command.ask
_command.ask = lambda *words, **options: print(words[0]) or ask(*words, **options)
FACTOR = float(sys.argv[1])
print(tunejit.jit(lambda x: x.sum() * FACTOR)(np.ones(4)))
"""


@tunejit.jit
def smooth(u, steps):
    for _ in range(steps):
        u[1:-1] = 0.5 * (u[2:] + u[:-2])


def test_threads_share_one_build_and_no_temporaries(builds):
    def work(seed):
        for _ in range(20):
            check(smooth, np.random.default_rng(seed).random(20_001), 8)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert len(builds) == 1


def test_python_runs_while_a_kernel_does():
    """With the GIL held, this thread could see the array only before the run and after it."""

    @tunejit.jit
    def count(u, steps):
        for _ in range(steps):
            for i in range(1, len(u)):
                u[i] = 0.5 * u[i - 1] + 0.5 * u[i] + 1

    u, seen = np.zeros(100_000), set()
    count(u.copy(), 2)
    runner = threading.Thread(target=count, args=(u, 2000))
    runner.start()
    while runner.is_alive():
        seen.add(float(u[50_000]))
    assert len(seen) > 2


def test_forked_children_run_old_kernels_and_build_new_ones(script):
    printed = script("""
        import multiprocessing, numpy as np, tunejit

        @tunejit.jit
        def waves(x):
            return np.sin(x) * np.cos(x)

        x = np.linspace(0, 1, 500_000)
        expected = waves.py_func(x)
        assert np.allclose(waves(x), expected)
        print(waves.info(x)["config"]["threads"])
        with multiprocessing.get_context("fork").Pool(2) as pool:
            results = pool.map_async(waves, [x, x, x[:9], x[:9]]).get(120)
        assert all(np.allclose(result, expected[: len(result)]) for result in [*results, waves(x)])
    """)
    assert int(printed) > 1 or len(os.sched_getaffinity(0)) == 1


def plain(x):
    return x + 1


def test_pickling_goes_by_name_or_by_the_original():
    assert pickle.loads(pickle.dumps(smooth)) is smooth
    assert pickle.loads(pickle.dumps(tunejit.jit(plain)))(2.0) == 3.0


def test_a_new_process_builds_only_what_has_changed(script, own_cache):
    assert script(SCRIPT, "2").split() == ["kernel", "8.0"]
    assert script(SCRIPT, "2").split() == ["8.0"]
    assert script(SCRIPT, "3").split() == ["kernel", "12.0"]
    assert {stat.S_IMODE(part.stat().st_mode) for part in own_cache.iterdir()} == {0o700}

    for pattern in ("libraries/*/*.so", "problems/*/kernel-*.json"):
        for file in own_cache.glob(pattern):
            file.write_bytes(file.read_bytes()[:99])
        assert script(SCRIPT, "2").split() == ["kernel", "8.0"]


def test_the_cache_keeps_to_its_cap_and_drops_the_oldest(own_cache, monkeypatch):
    monkeypatch.setenv("TUNE_CACHE_SIZE", "400kB")
    total = tunejit.jit(lambda x: x.sum())
    for length in range(12_000, 12_005):
        check(total, np.ones(length))
    assert sum(file.stat().st_size for file in own_cache.rglob("*") if file.is_file()) <= 400_000
    kept = {len(np.load(file)) for file in own_cache.glob("problems/*/data/x.npy")}
    assert 12_004 in kept and 12_000 not in kept
    check(total, np.ones(12_000))

    monkeypatch.setenv("TUNE_CACHE_SIZE", "lots")
    with pytest.raises(tunejit.Error, match="TUNE_CACHE_SIZE"):
        total(np.ones(2))


def test_a_cache_that_cannot_be_made_gives_way_to_a_temporary_one(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TUNE_CACHE", str(tmp_path / "file"))
    with pytest.warns(RuntimeWarning, match="cannot use the cache"):
        assert_same(tunejit.jit(plain)(ramp(2)), ramp(2) + 1)


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(tunejit.Error, match="no-such-compiler"):
        tunejit.jit(plain)(2.0)


@pytest.mark.skipif(not os.path.exists("/etc/OpenCL/vendors") and not os.environ.get("CI"), reason="needs OpenCL")
def test_opencl_runs_the_same_function():
    check(tunejit.jit(smooth, backend="opencl"), ramp(50), 4)
    check(tunejit.jit(backend="opencl")(lambda x, y: (x > 2, (x * y).sum())), ramp(5), 0.5)
