"""`.tune`, `tune --pending`, and the commands as functions."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tunejit
from agreement import assert_same, check, ramp
from tunejit import _command, _jit


def relax(u, steps):
    for _ in range(steps):
        u[1:-1] = 0.5 * (u[2:] + u[:-2])
    return u[3]


def gather(table, index):
    return table[index] * 2


def pending(*words):
    return _command.ask("--pending", "--budget=1", *words)["problems"]


def test_later_calls_take_the_winner_and_other_sizes_the_nearest(capsys):
    function, u = tunejit.jit(relax, db="my.db"), ramp(3000)
    assert function.info(u, 8)["basis"] == "first guess"
    check(function, u.copy(), 8)
    assert not list(Path().glob("*.db"))

    report = function.tune(u, 8, budget=2)
    assert_same(u, ramp(3000))
    assert report["matches_numpy"] and report["numpy_seconds"] > 0 and report["call_seconds"] > 0
    assert re.search(r"\[2/2\] .*the answers match", capsys.readouterr().err, re.DOTALL)
    [winner] = tunejit.best("relax", db="my.db")
    assert (winner["config"], winner["sizes"]) == (report["best"]["config"], {"steps": 8, "u_0": 3000})
    assert len(tunejit.trials("relax", db="my.db")) == 2

    for own in (function, tunejit.jit(relax, db="my.db")):
        assert own.info(u, 8)["basis"] == "winner" and own.info(u, 8)["config"] == winner["config"]
    # A warm-up gets the kernel that the long runs will go on using.
    warmed = tunejit.jit(relax, db="my.db")
    assert warmed.info(u, 2)["basis"] == "winner" and warmed.info(u, 2)["config"] == winner["config"]
    check(warmed, u.copy(), 2)
    assert function.info(ramp(3100), 8)["basis"] == "nearest"
    check(function, ramp(3100), 8)
    assert function.info(ramp(3000, dtype=np.float32), 8)["basis"] == "first guess"


def test_a_kernel_that_is_not_numpys_answer_is_reported(monkeypatch):
    # A fault in the translation, as the search could not see it.
    monkeypatch.setattr(_jit._signature, "apply", lambda function, arguments: function(*arguments) + 1e-3)
    with pytest.warns(tunejit.MismatchWarning, match="the result differs in 4 of 4 cells"):
        report = tunejit.jit(gather).tune(ramp(9), np.array([0, 8, 3, 3]), budget=1, progress=False)
    assert report["matches_numpy"] is False


def test_an_original_that_takes_too_long_is_given_up_and_globals_are_put_back(monkeypatch):
    state = ramp(300)

    def endless(function, _):
        state[:] = 0
        while True:
            pass

    @tunejit.jit
    def grow():
        state[:] += 1

    monkeypatch.setattr(_jit._signature, "apply", endless)
    monkeypatch.setattr(_jit, "_LEAST_PATIENCE", 0)
    with pytest.warns(tunejit.MismatchWarning, match="not compared"):
        assert grow.tune(budget=1, progress=False)["matches_numpy"] is None
    assert_same(state, ramp(300))


def test_data_on_which_the_function_raises_is_not_tuned():
    with pytest.raises(IndexError):
        tunejit.jit(gather).tune(ramp(9), np.array([0, 9, 3, 3]), budget=1)
    assert tunejit.trials() == []


def test_pending_searches_what_calls_have_recorded(own_cache, tmp_path, monkeypatch):
    assert pending() == []
    function, index = tunejit.jit(gather), np.array([0, 8, 3, 3])
    with pytest.raises(IndexError):
        function(ramp(9), index + 1)
    function(ramp(9), index)
    assert_same(np.load(next(own_cache.glob("problems/*/data/index.npy"))), index)
    (tmp_path / "gone").mkdir()
    tunejit.jit(gather, db="gone/tune.db")(ramp(9), index)
    (tmp_path / "gone").rmdir()
    # Data that does not fit gives way to its range.
    monkeypatch.setenv("TUNE_CACHE_SIZE", "1MB")
    tunejit.jit(relax, db="other.db")(ramp(50_000), 2)
    assert not list(own_cache.glob("problems/*/data/u.npy"))

    monkeypatch.chdir(own_cache)
    assert pending("--backend=opencl") == []
    assert [row["problem"] for row in pending(f"--db={tmp_path}/other.db")] == ["relax(u: f64[50000], steps=2)"]
    assert [row["error"] for row in pending()] == [None, None]
    monkeypatch.chdir(tmp_path)
    assert [winner["name"] for winner in tunejit.best()] == ["gather"]
    assert tunejit.jit(gather).info(ramp(9), index)["basis"] == "winner"


def test_pending_passes_over_a_function_that_has_been_edited(own_cache, module):
    for length, body in [(3, "x + 1"), (4, "x - 1")]:
        module("own", f"import tunejit\n@tunejit.jit\ndef step(x): return {body}").step(ramp(length))
    assert [row["problem"] for row in pending()] == ["step(x: f64[4])"]


def test_ctrl_c_keeps_the_trials(tmp_path):
    (tmp_path / "script.py").write_text(
        "import numpy as np, tunejit\n"
        "@tunejit.jit\n"
        "def blur(u):\n"
        "    return u[2:] + u[:-2]\n"
        "try:\n"
        "    blur.tune(np.ones((300, 300)), time='1h')\n"
        "except KeyboardInterrupt:\n"
        "    print(blur.info(np.ones((300, 300)))['basis'])\n"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    heed = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen([sys.executable, "script.py"], **pipes, **heed) as process:
        assert any(line.startswith("[1] ok") for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=120)[0] == "winner\n"
    assert tunejit.trials("blur", status="ok")


def test_a_dict_is_a_space_whose_paths_count_from_here():
    Path("score.sh").write_text('echo "cost $(( ($1 - 3) * ($1 - 3) + $2 ))"')
    space = {
        "name": "parabola",
        "sizes": {"N": 1},
        "command": {"run": ["sh", Path("{dir}/score.sh"), "{x}", "{N}"], "metrics": {"cost": r"cost (\d+)"}},
        "params": {"x": range(1, 5)},
    }
    report = tunejit.search(space, sizes={"N": 7}, strategy="exhaustive", minimize="cost", progress=False)
    assert (report["best"]["config"], report["best"]["metrics"]["cost"]) == ({"x": 3}, 7)
    assert tunejit.best("parabola", sizes={"N": 7})[0]["config"] == {"x": 3}
    assert tunejit.trials("parabola") == json.loads(subprocess.check_output([_command.binary(), "trials", "--json"]))
    assert tunejit.best("parabola", sizes={"N": 8}) == tunejit.best("--help") == []
    assert not list(Path().glob(".space*"))


def test_bad_input_raises_the_commands_message():
    with pytest.raises(tunejit.Error, match="did you mean `stencil3d`"):
        tunejit.search("stencil3e.toml")
    with pytest.raises(tunejit.Error, match="positive duration"):
        tunejit.search("stencil3d.toml", time="soon")
    with pytest.raises(TypeError, match="takes a function"):
        tunejit.jit("opencl")


def test_the_manual_works_as_shown(script):
    page = (Path(__file__).parents[3] / "docs/python.md").read_text()
    example = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0]
    assert script(example.replace('time="10m"', "budget=1").replace("2000", "50")).startswith("{")
