"""Times tuned, exported kernels in turn with their peers and the plain loops, and checks every output.

The table goes to standard output, a row at a time, and the searches' progress to standard error.
"""

import argparse
import contextlib
import dataclasses
import json
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path

import exported
import numpy as np
import peers
import table
from cases import CASES, EXAMPLES, PLAIN, Case
from exported import Failure, Problem
from table import FIRST, GUESS, OURS, Row

# Long enough for the last contender's idle threads to stop spinning.
SETTLE_SECONDS = 0.15
UNITS = {"s": 1, "m": 60}


def agree(actual: np.ndarray, expected: np.ndarray) -> bool:
    if expected.dtype.kind != "f":
        return np.array_equal(actual, expected)
    # The examples and the peers write some weights to six digits only.
    tolerance = (1e-11 if expected.dtype == np.float64 else 2e-4) * np.abs(expected).max()
    return bool(np.isfinite(tolerance) and np.abs(actual - expected).max() <= tolerance)


def choose(problem: Problem, row: Row, args: argparse.Namespace, scratch: Path) -> dict[str, str]:
    """The configurations to time. The second search resumes the first, and gets the rest of the time."""
    if args.config:
        return {OURS: args.config}
    if args.budget:
        limits = [f"--budget={args.budget}"]
    elif 0 < args.first < args.time:
        limits = [f"--time={args.first}s", f"--time={args.time - args.first}s"]
    else:
        limits = [f"--time={args.time}s"]
    searches = [problem.search(args.db or scratch / "tune.db", limit) for limit in limits]
    first, last = searches[0], searches[-1]
    row.trials = [search.trials for search in searches]
    # PoCL's devices are named after its drivers for the host.
    row.runs_on_processor = problem.backend == "cpu" or last.device.startswith(("pthread-", "cpu-"))
    memory = max(search.peak_bytes for search in searches) / row.facts.array_bytes
    row.notes.append(
        f"Searched on {last.device} with `{'`, then `'.join(limits)}`, in {memory:.1f}× the arrays' memory"
    )
    if not first.is_fresh:
        row.notes.append("The database held trials already, so the search had more time than that")
    if first is last or not first.is_fresh:
        return {OURS: last.config}
    row.first_is_last = first.config == last.config
    return {OURS: last.config} | ({} if row.first_is_last else {FIRST: first.config})


def take_turns(contenders: dict[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """After a round that warms them up, and with nobody always first."""
    labels = list(contenders)
    samples: dict[str, list[float]] = {label: [] for label in labels}
    for number in range(rounds + 1):
        start = number % len(labels)
        for label in labels[start:] + labels[:start]:
            time.sleep(SETTLE_SECONDS)
            samples[label].append(contenders[label]())
    return {label: times[1:] for label, times in samples.items()}


def check(label: str, kernels: dict[str, exported.Kernel], folder: Path, row: Row) -> None:
    """Where rounding moves results by more than a fixed share, the export's own test knows how much to allow."""
    if all(map(agree, kernels[label].results(), kernels[PLAIN].results())):
        return
    exported.output_of(["make", "-C", str(folder), "check"])
    row.notes.append(
        f"The outputs of {label} and the plain loops differ; the export's self-test, on its own data, passes"
    )


def compare(problem: Problem, case: Case | None, args: argparse.Namespace, scratch: Path) -> Row:
    """Without a case, the plain loops are the only rival."""
    rivals = [rival for rival in (case.targets if case else ()) if rival != PLAIN]
    facts = problem.describe(None if rivals else scratch)
    sizes = ", ".join(f"{size}={value}" for size, value in facts.sizes.items())
    row = Row(f"`{facts.name}` on {problem.backend}, {sizes}", facts, case.targets if case and not args.small else {})
    folders: dict[str, Path] = {}
    configs: dict[str, str | None] = {**choose(problem, row, args, scratch), GUESS: None}
    for label, config in configs.items():
        folders[label] = scratch / f"export{len(folders)}"
        whole, row.build_seconds[label] = problem.export(config, facts.name, folders[label])
        row.notes.append(f"Configuration of {label}: `{json.dumps(whole)}`")

    if case and rivals:
        workload = dataclasses.replace(peers.WORKLOADS[facts.name], size=max(facts.sizes.values()))
        inputs = case.arrays(*workload.inputs())
    else:
        inputs = [np.load(scratch / f"{place}.npy") for place in range(facts.arrays)]
    others = {rival: peers.fastest(rival, workload, args.variants) for rival in rivals if rival not in args.without}
    row.notes += [f"{rival} {peer.description}" for rival, peer in others.items()]
    libraries = {label: (folder, facts.name) for label, folder in folders.items()}
    libraries[PLAIN] = folders[OURS], f"{facts.name}_plain"
    single_steps = case.single_steps if case else None
    with contextlib.ExitStack() as cleanup:
        kernels = {
            label: cleanup.enter_context(
                contextlib.closing(exported.KERNELS[problem.backend](*library, inputs, single_steps or facts.steps))
            )
            for label, library in libraries.items()
        }
        for label in folders:
            kernels[label].calls = single_steps or 1
        runs = {label: kernel.run for label, kernel in kernels.items()}
        row.samples = take_turns(runs | {rival: peer.run for rival, peer in others.items()}, args.rounds)
        for label, folder in folders.items():
            check(label, kernels, folder, row)
        for rival, peer in others.items():
            if not (case and agree(case.result(kernels[OURS].results())[workload.interior()], peer.result)):
                raise Failure(f"the outputs of tune and {rival} disagree")
    return row


def problem_of(workload: str, backend: str, args: argparse.Namespace) -> tuple[Problem, Case | None]:
    """Peers and targets are for a case's own sizes, on the cpu backend."""
    case = CASES.get(workload)
    example = EXAMPLES / f"{case and case.example or workload}.toml"
    space = Path(workload) if Path(workload).is_file() and not case else example
    own = [] if not case else case.small if args.small else case.sizes
    sizes = {size.partition("=")[0]: size for size in own + args.set}
    return Problem(
        args.binaries, space, list(sizes.values()), backend
    ), case if backend == "cpu" and not args.set else None


def duration(text: str) -> int:
    """In seconds."""
    return int(text[:-1]) * UNITS[text[-1]] if text[-1:] in UNITS else int(text)


def read_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/kernels/run", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", help=f"space files or examples; by default {', '.join(CASES)}")
    add("--binaries", type=Path, required=True, help=argparse.SUPPRESS)
    add("--backend", action="append", choices=exported.KERNELS, help="may be repeated (default: cpu)")
    add("--set", action="append", default=[], metavar="N=512", help="another size, which leaves the peers out")
    add("--small", action="store_true", help="small sizes, peers included, for trying this out")
    add("--time", type=duration, default="5m", help="for searching each workload, in all (default: 5m)")
    add("--first", type=duration, default="1m", help="when to take a first winner; 0 for none (default: 1m)")
    add("--budget", type=int, help="trials for each search, in place of a time")
    add("--config", help="times this configuration, with no search")
    add("--db", type=Path, help="keeps the trials, and resumes from them")
    add("--variants", type=Path, help="a JSON file that remembers each peer's fastest variant")
    add("--rounds", type=int, default=7)
    add("--without", action="append", default=[], choices=peers.PEERS, help="leaves a peer out")
    args = parser.parse_args()
    args.workloads, args.backend = args.workloads or list(CASES), args.backend or ["cpu"]
    if args.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if args.config and len(args.workloads) * len(args.backend) > 1:
        parser.error("--config is for one workload on one backend")
    for workload in args.workloads:
        if not problem_of(workload, "cpu", args)[0].space.is_file():
            parser.error(f"{workload} is neither a file nor an example")
    return args


def main() -> None:
    args = read_flags()
    jobs = [(workload, backend) for backend in args.backend for workload in args.workloads]
    rows = []
    print(table.HEADING, flush=True)
    for workload, backend in jobs:
        try:
            with tempfile.TemporaryDirectory() as scratch:
                row = compare(*problem_of(workload, backend, args), args, Path(scratch))
        except Exception as failure:  # noqa: BLE001 (whatever a peer raises must not cost the other rows)
            if not isinstance(failure, Failure):
                traceback.print_exc()
            print(table.line(f"`{workload}` on {backend}", f"**failed:** {failure}"), flush=True)
            continue
        print(row.line(), flush=True)
        rows.append(row)
        print(row.details(), file=sys.stderr)
    print("", table.summary(rows), "", table.LEGEND, "", *(row.details() for row in rows), sep="\n")
    sys.exit(len(rows) < len(jobs))


if __name__ == "__main__":
    main()
