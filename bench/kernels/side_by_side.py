"""Times tuned, exported kernels in turn with their peers and the plain loops, and checks every output."""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import exported
import numpy as np
import peers

Arrays = list[np.ndarray]
# Long enough for the last contender's idle threads to stop spinning.
SETTLE_SECONDS = 0.15


@dataclass(frozen=True)
class Case:
    """An example, and how its arrays relate to the peers' inputs and result."""

    peers: tuple[str, ...]
    arrays: Callable[[np.ndarray, np.ndarray], Arrays]
    result: Callable[[Arrays], np.ndarray] = lambda arrays: arrays[0]
    sizes: dict[str, int] = field(default_factory=dict)


def uniform(*arrays: tuple[tuple[int, ...], float, float]) -> Callable[[np.ndarray, np.ndarray], Arrays]:
    """Arrays of the given shapes and ranges, for an example that no peer runs."""
    rng = np.random.default_rng(1)
    return lambda *_: [low + np.float32(high - low) * rng.random(shape, np.float32) for shape, low, high in arrays]


STENCIL_PEERS = ("devito", "halide")
SHOT = (3000, 6000)
CASES = {
    "stencil3d": Case(STENCIL_PEERS, lambda u, _: [u], sizes={"N": 512}),
    "jacobi2d": Case(STENCIL_PEERS, lambda u, _: [u]),
    "box3d": Case(STENCIL_PEERS, lambda u, _: [u]),
    "wave3d": Case(STENCIL_PEERS, lambda u, vel: [np.stack([u, u]), vel], lambda arrays: arrays[0][1]),
    "harris": Case(STENCIL_PEERS, lambda img, _: [img, np.zeros_like(img)], lambda arrays: arrays[1]),
    "gemm": Case(("numpy",), lambda a, b: [a, b, np.zeros_like(a)], lambda arrays: arrays[2] / 1.5),
    "fdtd2d": Case((), uniform(*[((4000, 5200), 0, 1)] * 3)),
    "optical_flow": Case((), uniform(*[((2160, 3840), 0, 1)] * 4)),
    "seismic": Case((), uniform(((2, *SHOT), 0, 1), (SHOT, 0.05, 0.2), (SHOT, 0, 0.01), ((200,), 0, 1), ((200, SHOT[1]), 0, 1))),
}


def require_close(actual: np.ndarray, expected: np.ndarray, what: str) -> None:
    # The examples and the peers write some weights to six digits only.
    tolerance = (1e-11 if expected.dtype == np.float64 else 2e-4) * np.abs(expected).max()
    if not np.abs(actual - expected).max() <= tolerance:
        raise SystemExit(f"{what} disagree")


def fastest_variant(peer: str, workload: peers.Workload) -> tuple[str, peers.Runner]:
    return min(peers.PEERS[peer](workload), key=lambda variant: min(variant[1]()[0] for _ in range(2)))


def compare(name: str, args: argparse.Namespace, scratch: Path) -> list[str]:
    case, workload = CASES[name], peers.WORKLOADS.get(name)
    problem = exported.problem_flags(name, case.sizes)
    found = exported.search(args.tune, problem, args.db or scratch / "tune.db", args.limits)
    exported.export(args.tune, problem, found.config, name, scratch / name)

    inputs = case.arrays(*(workload.inputs() if workload else (np.empty(0), np.empty(0))))
    tuned, plain = (exported.Kernel(scratch / name, prefix, inputs, exported.steps_of(name)) for prefix in (name, f"{name}_plain"))
    contenders: dict[str, Callable[[], float]] = {"tune": tuned.run, "plain loops": plain.run}
    tuned.run()
    plain.run()
    for ours, theirs in zip(tuned.arrays, plain.arrays, strict=True):
        require_close(ours, theirs, f"{name}: tune and the plain loops")
    for peer in (peer for peer in case.peers if peer not in args.without):
        assert workload
        variant, run = fastest_variant(peer, workload)
        require_close(case.result(tuned.arrays)[workload.interior()], run()[1], f"{name}: tune and {peer}")
        contenders["OpenBLAS" if peer == "numpy" else f"{peer.title()} ({variant})"] = seconds_of(run)

    samples: dict[str, list[float]] = {label: [] for label in contenders}
    for _ in range(args.rounds):
        for label, timed in contenders.items():
            time.sleep(SETTLE_SECONDS)
            samples[label].append(timed())
    tuned.close()
    plain.close()
    return report(name, samples, found, sum(array.nbytes for array in inputs))


def seconds_of(run: peers.Runner) -> Callable[[], float]:
    return lambda: run()[0]


def report(name: str, samples: dict[str, list[float]], found: exported.Search, array_bytes: int) -> list[str]:
    ours = samples.pop("tune")
    lines = [
        f"{name}: {statistics.median(ours):.4f} s with {json.dumps(found.config)}",
        f"  the search: {found.trials} trials, at most {found.peak_bytes / array_bytes:.1f}x the arrays' memory",
    ]
    for label, theirs in samples.items():
        ratios = sorted(other / own for own, other in zip(ours, theirs, strict=True))
        spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f} over {len(ratios)} rounds"
        lines.append(f"  {statistics.median(ratios):.2f}x {label}, which takes {statistics.median(theirs):.4f} s ({spread})")
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(CASES)}; by default all")
    parser.add_argument("--tune", required=True, help="the binary")
    parser.add_argument("--time", default="2m", help="for each search")
    parser.add_argument("--budget", help="trials for each search, in place of a time")
    parser.add_argument("--db", type=Path, help="keeps the trials, and resumes from them")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--without", action="append", default=[], choices=peers.PEERS, help="leaves a peer out")
    args = parser.parse_args()
    args.limits = ["--budget", args.budget] if args.budget else ["--time", args.time]
    for name in args.workloads:
        if name not in CASES:
            parser.error(f"no workload is called {name}")
    for name in args.workloads or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            print("\n".join(compare(name, args, Path(scratch))), flush=True)


if __name__ == "__main__":
    main()
