"""Replays Optuna's TPE and Kernel Tuner's strategies on recorded landscapes, and scores them as `tune-bench landscapes` does.

Needs `pip install optuna kernel_tuner`. A configuration with no row is free, as is a repeat. A failed one costs a trial.
"""

import argparse
import contextlib
import csv
import gzip
import io
import math
import os
import random
import signal
import statistics
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from kernel_tuner import interface, util
from kernel_tuner.runners.simulation import SimulationRunner
from kernel_tuner.searchspace import Searchspace

BUDGETS = (50, 100, 200)
STRATEGIES = "tpe,simulated_annealing,adaptive_tabu_greywolf,hybrid_vndx,genetic_algorithm,random_sample"
# Kernel Tuner's annealing stops at three quarters of what it is given.
STRETCH = {"simulated_annealing": 4 / 3}
# A peer that only repeats itself is stopped after so many proposals for each trial, or so many seconds.
MOST_PROPOSALS, MOST_SECONDS = 3, 20

Config = tuple[Any, ...]


class Landscape:
    def __init__(self, path: Path) -> None:
        with gzip.open(path, "rt") if path.suffix == ".gz" else path.open() as file:
            header, *rows = csv.reader(file)
        knobs = header.index("seconds" if "seconds" in header else "time_ms")
        self.times = {
            tuple(int(cell) if cell.isdigit() else cell.replace(",", "_") for cell in row[:knobs]): float(
                row[knobs] or "inf"
            )
            for row in rows
        }
        self.values = {name: sorted({config[n] for config in self.times}) for n, name in enumerate(header[:knobs])}
        self.optimum = min(self.times.values())


@cache
def load(path: Path) -> Landscape:
    return Landscape(path)


def tpe(landscape: Landscape, budget: int, seed: int) -> list[Config]:
    """Numbers are given by their rank, so that their order counts. A point with no row is told as the worst there is."""
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    tried: dict[Config, None] = {}
    for _ in range(MOST_PROPOSALS * budget):
        trial = study.ask()
        config = tuple(
            values[trial.suggest_int(name, 0, len(values) - 1)]
            if len(values) > 2 and isinstance(values[0], int)
            else trial.suggest_categorical(name, values)
            for name, values in landscape.values.items()
        )
        study.tell(trial, landscape.times.get(config, math.inf))
        if config in landscape.times:
            tried[config] = None
        if len(tried) == budget or landscape.times.get(config) == landscape.optimum:
            break
    return list(tried)


@cache
def space_of(landscape: Landscape) -> tuple[Searchspace, Callable[..., bool], dict[str, Any]]:
    """Kernel Tuner's space, its test of validity, and its cache of results."""
    names = list(landscape.values)

    def has_row(*values: Any, **named: Any) -> bool:
        named = named or (values[0] if isinstance(values[0], dict) else dict(zip(names, values, strict=True)))
        return tuple(named[name] for name in names) in landscape.times

    results = {}
    for config, time in landscape.times.items():
        failure = util.RuntimeFailedConfig()
        figures = {"time": time} if math.isfinite(time) else {"time": failure, "__error__": failure}
        overheads = dict.fromkeys(("compile_time", "verification_time", "benchmark_time"), 0)
        results[",".join(map(str, config))] = dict(zip(names, config, strict=True)) | overheads | figures
    return Searchspace(landscape.values, has_row, 2**30), has_row, results


def kernel_tuner(strategy: str, landscape: Landscape, budget: int, seed: int) -> list[Config]:
    """With default options, in its simulation mode. The space is built once, which `tune_kernel` would not allow."""
    space, has_row, results = space_of(landscape)
    tried: dict[Config, None] = {}

    class Runner(SimulationRunner):
        def run(self, configs: Any, options: Any) -> Any:
            configs = list(configs)
            tried.update(dict.fromkeys(it for it in map(tuple, configs) if it in landscape.times))
            return super().run(configs, options)

    def give_up(*_: Any) -> None:
        raise TimeoutError

    options, given = (
        interface.Options(dict.fromkeys(interface._tuning_options)),
        math.ceil(budget * STRETCH.get(strategy, 1)),
    )
    options.update(
        budget=util.TuningBudget(None, given),
        cache=results,
        cachefile=None,
        max_fevals=given,
        objective=["time"],
        objective_higher_is_better=[False],
        restrictions=space._modified_restrictions,
        restrictions_unmodified=has_row,
        seed=seed,
        simulated_time=0,
        simulation_mode=True,
        strategy=strategy,
        strategy_options=interface.Options(max_fevals=given),
        tune_params=landscape.values,
    )
    runner = Runner(None, interface.Options(kernel_name="kernel"), interface.Options(quiet=True), 1, None)
    random.seed(seed)
    np.random.seed(seed)
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(MOST_SECONDS)
    with contextlib.suppress(TimeoutError), contextlib.redirect_stdout(io.StringIO()):
        interface.strategy_map[strategy].tune(space, runner, options)
    signal.alarm(0)
    return list(tried)


def scores(strategy: str, seeds: int, path: Path) -> list[float]:
    """TPE does not know its budget, so its short search is the start of its long one."""
    warnings.simplefilter("ignore")
    optuna.logging.disable_default_handler()
    landscape, rows = load(path), []
    for seed in range(seeds):
        longest = tpe(landscape, BUDGETS[-1], seed) if strategy == "tpe" else None
        searches = [(longest or kernel_tuner(strategy, landscape, budget, seed))[:budget] for budget in BUDGETS]
        rows.append(
            [landscape.optimum / min(map(landscape.times.__getitem__, it), default=math.inf) for it in searches]
        )
    return [statistics.mean(column) for column in zip(*rows, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--strategies", default=STRATEGIES)
    options = parser.parse_args()
    paths = sorted(options.folder.glob("*.csv*"))
    print(f"{'trials':30}" + "".join(f"{budget:7}" for budget in BUDGETS))
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        for strategy in options.strategies.split(","):
            rows = pool.map(partial(scores, strategy, options.seeds), paths)
            print(
                f"{strategy:30}" + "".join(f"{statistics.mean(it):7.3f}" for it in zip(*rows, strict=True)), flush=True
            )


if __name__ == "__main__":
    main()
