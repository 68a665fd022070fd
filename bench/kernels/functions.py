"""Times tuned C functions in turn with their originals, built by gcc and by clang's Polly, and checks every output.

The table goes to standard output, a row at a time, and the searches' progress to standard error.
"""

import argparse
import contextlib
import os
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import table
from cases import EXAMPLES
from exported import Failure, Kernel, Problem, output_of
from side_by_side import agree, duration, take_turns
from table import OURS

GCC, POLLY, FORMULA = "gcc", "Polly", "formula"
COMPILERS = {
    GCC: "gcc -O3 -march=native",
    POLLY: "clang -O3 -march=native -fopenmp -mllvm -polly -mllvm -polly-parallel -mllvm -polly-omp-backend=LLVM",
}
# Each example, with the formula that does the same work.
WORKLOADS = {
    "stencil3d_c": "stencil3d",
    "gemm_c": "gemm",
    **dict.fromkeys(("relax", "column_solver", "red_black", "sparse_product", "histogram", "to_tolerance")),
}
# An original that takes so long needs no warming up, and gets two rounds.
LONG_SECONDS = 1.5
HEADING = "| Function | Trials | Time | Over gcc | Over Polly | Over its formula |\n" + "|---" * 6 + "|"


def tuned(
    problem: Problem, args: argparse.Namespace, scratch: Path
) -> tuple[Path, str, list[np.ndarray], int | None, int]:
    """The winner's export, the program's name, inputs and steps, and how many trials the search made."""
    scratch.mkdir()
    facts = problem.describe(scratch)
    search = problem.search(args.db or scratch / "tune.db", f"--time={args.time}s") if args.time else None
    problem.export(search.config if search else None, facts.name, scratch / "export")
    inputs = [np.load(scratch / f"{place}.npy") for place in range(facts.arrays)]
    return scratch / "export", facts.name, inputs, facts.steps, search.trials if search else 0


def original(export: Path, name: str, label: str) -> Path:
    """A folder with the export's copy of the original, as one of the compilers builds it."""
    folder = export / label
    folder.mkdir()
    sources = [str(export / f"{name}_plain{ending}") for ending in (".c", "-original.c")]
    output_of([*COMPILERS[label].split(), "-fPIC", "-shared", *sources, "-o", f"{folder}/lib{name}_plain.so", "-lm"])
    return folder


def compare(workload: str, args: argparse.Namespace, scratch: Path) -> tuple[str, float]:
    """Its row, and its speed over the better compiler's."""
    space = Path(workload) if Path(workload).is_file() else EXAMPLES / workload / f"{workload}.toml"
    export, name, inputs, _, trials = tuned(Problem(args.binaries, space, args.set, "cpu"), args, scratch / "c")
    kernels = {OURS: Kernel(export, name, inputs, None)}
    kernels |= {label: Kernel(original(export, name, label), f"{name}_plain", inputs, None) for label in COMPILERS}
    if formula := WORKLOADS.get(workload):
        problem = Problem(args.binaries, EXAMPLES / f"{formula}.toml", args.set, "cpu")
        kernels[FORMULA] = Kernel(*tuned(problem, args, scratch / "formula")[:4])
    with contextlib.ExitStack() as cleanup:
        for kernel in kernels.values():
            cleanup.callback(kernel.close)
        runs = {label: kernel.run for label, kernel in kernels.items()}
        samples = {label: [run()] for label, run in runs.items()}
        if max(max(samples.values())) < LONG_SECONDS:
            samples = take_turns(runs, args.rounds)
        else:
            samples = {label: times + [runs[label]()] for label, times in samples.items()}
    # Where rounding moves results by more than a fixed share, the export's own test knows how much to allow.
    if not all(map(agree, kernels[OURS].results(), kernels[GCC].results())):
        output_of(["make", "-C", str(export), "check"])
    ratios = {label: [a / b for a, b in zip(times, samples[OURS], strict=True)] for label, times in samples.items()}
    cells = [
        f"{statistics.median(own):.2f}× ({min(own):.2f}–{max(own):.2f})" if (own := ratios.get(label)) else ""
        for label in (GCC, POLLY, FORMULA)
    ]
    row = f"| `{space.stem}` | {trials} | {statistics.median(samples[OURS]):.3g} s | {' | '.join(cells)} |"
    return row, min(statistics.median(ratios[label]) for label in COMPILERS)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/kernels/run functions", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", help=f"space files or examples; by default {', '.join(WORKLOADS)}")
    add("--binaries", type=Path, required=True, help=argparse.SUPPRESS)
    add("--set", action="append", default=[], metavar="n=512", help="another size")
    add("--time", type=duration, default="1m", help="for searching each; 0 takes the first guess (default: 1m)")
    add("--db", type=Path, help="keeps the trials, and resumes from them")
    add("--rounds", type=int, default=5)
    args = parser.parse_args()
    # LLVM's idle threads would spin through the next contender's turn.
    os.environ.setdefault("KMP_BLOCKTIME", "20")
    workloads, ratios = args.workloads or list(WORKLOADS), []
    print(HEADING, flush=True)
    for workload in workloads:
        try:
            with tempfile.TemporaryDirectory() as scratch:
                row, ratio = compare(workload, args, Path(scratch))
            ratios.append(ratio)
        except Failure as failure:
            row = table.line(f"`{workload}`", f"**failed:** {failure}")
        print(row, flush=True)
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"\nOver the better of gcc and Polly: a geometric mean of {mean:.2f}×, and {min(ratios):.2f}× at worst.")
    sys.exit(len(ratios) < len(workloads))


if __name__ == "__main__":
    main()
