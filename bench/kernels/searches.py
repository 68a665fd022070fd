"""Times the winners of short searches in turn with the first guess, and with the winner of a long search.

Each program has several searches of a minute. The long search merges their trials, and goes on for another.
Then two short searches start afresh: one alone, and one with the trials of all the other programs in its database.
"""

import argparse
import contextlib
import statistics
import tempfile
from pathlib import Path

import numpy as np
from cases import EXAMPLES
from exported import Kernel, Problem, output_of
from side_by_side import take_turns

PROGRAMS = ["acoustic", "first_layer", "poisson", "shallow_water", "softmax", "harris"]
BYSTANDERS = ["conv_layer", "fdtd2d", "gemm", "hotspot", "jacobi2d", "stencil3d", "unsharp", "wave3d"]
GUESS, LONG, ALONE, ADVISED = "first guess", "long", "short, alone", "short, advised"


def merged(binaries: Path, sources: list[Path], database: Path) -> Path:
    output_of([str(word) for word in (binaries / "tune", "merge", *sources, "--db", database)])
    return database


def time_in_turn(problem: Problem, configs: dict[str, str | None], rounds: int) -> dict[str, list[float]]:
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as cleanup:
        scratch, runs = Path(name), {}
        facts = problem.describe(scratch)
        inputs = [np.load(scratch / f"{place}.npy") for place in range(facts.arrays)]
        for number, (label, config) in enumerate(configs.items()):
            problem.export(config, facts.name, scratch / f"export{number}")
            kernel = Kernel(scratch / f"export{number}", facts.name, inputs, facts.steps)
            runs[label] = cleanup.enter_context(contextlib.closing(kernel)).run
        return take_turns(runs, rounds)


def ratio(these: list[float], those: list[float]) -> float:
    return statistics.median(this / that for this, that in zip(these, those, strict=True))


def measure(args: argparse.Namespace, folder: Path) -> None:
    problems = {name: Problem(args.binaries, EXAMPLES / f"{name}.toml", [], "cpu") for name in PROGRAMS + BYSTANDERS}
    minute, short = f"--time={args.minute}s", f"--time={args.short}s"
    winners: dict[str, dict[str, str | None]] = {name: {GUESS: None} for name in PROGRAMS}
    for name in BYSTANDERS:
        problems[name].search(folder / f"{name}.db", short)
    for name in PROGRAMS:
        databases = [folder / f"{name}-{seed}.db" for seed in range(args.seeds)]
        for seed, database in enumerate(databases):
            winners[name][str(seed)] = problems[name].search(database, minute, f"--seed={seed}").config
        winners[name][LONG] = (
            problems[name].search(merged(args.binaries, databases, folder / f"{name}.db"), minute).config
        )
    print(f"| Program | Each minute's winner, over the {GUESS} | Speed: {GUESS} | {ALONE} | {ADVISED} |", flush=True)
    for name in PROGRAMS:
        others = [folder / f"{other}.db" for other in problems if other != name]
        advised = merged(args.binaries, others, folder / f"{name}-advised.db")
        for label, database in ((ALONE, folder / f"{name}-alone.db"), (ADVISED, advised)):
            winners[name][label] = problems[name].search(database, short).config
        times = time_in_turn(problems[name], winners[name], args.rounds)
        minutes = ", ".join(f"{ratio(times[str(seed)], times[GUESS]):.2f}" for seed in range(args.seeds))
        speeds = " | ".join(f"{ratio(times[LONG], times[label]):.0%}" for label in (GUESS, ALONE, ADVISED))
        print(f"| `{name}` | {minutes} | {speeds} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/kernels/run searches", description=__doc__)
    add = parser.add_argument
    add("--binaries", type=Path, required=True, help=argparse.SUPPRESS)
    add("--seeds", type=int, default=4, help="how many searches of a minute")
    add("--minute", type=int, default=60, help="their seconds")
    add("--short", type=int, default=20, help="the seconds of a short search")
    add("--rounds", type=int, default=15)
    add("--keep", type=Path, help="an empty folder to leave the databases in")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(args, args.keep or Path(scratch))


if __name__ == "__main__":
    main()
