"""Counts what ptxas makes of the CUDA backend's first guesses. Nothing runs, so no figure here is a speed.

Needs nvcc, cuobjdump and nvdisasm on the PATH, and no GPU.
"""

import argparse
import json
import math
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from listing import Instruction, loops_of, parse, worst_conflict

EXAMPLES = Path(__file__).resolve().parents[2] / "spaces" / "examples"
CASES = {"stencil3d": ["N=512"], "jacobi2d": ["N=16384"], "wave3d": [], "gemm": []}
# The first guess for `wave3d` need not stream, and this is here for its stream.
STREAMED_WAVE = (
    "stream=true,async_copy=true,prefetch=1,time_depth=1,tile_i=128,tile_j=16,tile_k=64,cells_i=1,cells_j=1,cells_k=4"
)
# Of an H100's, which sm_90 stands for.
UNITS, UNIT_REGISTERS, UNIT_THREADS, UNIT_SHARED = 132, 65536, 2048, 228 << 10
INSTRUCTION_BYTES = 16


@dataclass(frozen=True)
class Kernel:
    """The one that takes the most steps at once."""

    config: dict[str, int]
    blocks: int
    block: tuple[int, ...]
    overlap: float
    shared_bytes: float
    registers: int
    spilled: int
    code: list[Instruction]

    def whole_waves(self) -> float:
        threads = 32 * math.ceil(math.prod(self.block) / 32)
        by_registers = UNIT_REGISTERS // (threads * 8 * math.ceil(self.registers / 8))
        room = min(by_registers, UNIT_THREADS // threads, int(UNIT_SHARED / (self.shared_bytes + 1024)))
        wave = UNITS * min(room, math.ceil(self.blocks / UNITS))
        return self.blocks / (wave * math.ceil(self.blocks / wave))


def run(*words: str | Path) -> str:
    return subprocess.run(words, check=True, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout


def find(pattern: str, text: str) -> str:
    return str(re.findall(pattern, text)[0])


def build(tune: Path, name: str, wishes: str, folder: Path) -> Kernel:
    problem: list[str | Path] = ["--space", EXAMPLES / f"{name}.toml", "--backend=cuda", "--arch=sm_90"]
    problem += [*(f"--set={size}" for size in CASES[name]), "--config", wishes]
    run(tune, "export", *problem, "--out", folder)
    explanation = json.loads(run(tune, "space", *problem, "--json"))["explanation"]
    source, cubin = folder / f"{name}_kernels.cu", folder / "kernels.cubin"
    entry = find(r"\n(\w+_kernel\w*)\(", source.read_text())
    usage = run("nvcc", "-arch=sm_90", "-cubin", "-Xptxas=-v", "-o", cubin, source).partition(f"for {entry}\n")[2]
    amount, unit = find(r"with ([\d.]+ \w+) of shared", explanation).split()
    return Kernel(
        config=json.loads((folder / "tune-export.json").read_text())["config"],
        blocks=int(find(r"(\d+) blocks", explanation)),
        block=tuple(map(int, find(rf"\{{([\d, ]+)\}}.* {entry} ", (folder / f"{name}.cu").read_text()).split(","))),
        overlap=float(find(r"computes ([\d.]+) cells", explanation + "computes 1 cells")),
        shared_bytes=float(amount) * {"B": 1, "KiB": 1024}[unit],
        registers=int(find(r"Used (\d+) registers", usage)),
        spilled=int(find(r"(\d+) bytes spill stores", usage)),
        code=parse(run("cuobjdump", "-sass", "-fun", entry, cubin)),
    )


def count(loop: list[Instruction], operation: str) -> int:
    return sum(it.operation == operation for it in loop)


def load_to_wait(loop: list[Instruction]) -> str:
    """For loads into registers: the least distance to an instruction that waits on their scoreboard."""
    if count(loop, "LDGSTS"):
        return (
            "counted, with " + find(r"\d+$", next(it for it in loop if it.operation == "DEPBAR").operands[-1]) + " left"
        )
    distances = [
        next(step for step in range(1, len(loop) + 1) if loop[(place + step) % len(loop)].waits >> it.scoreboard & 1)
        for place, it in enumerate(loop)
        if it.operation == "LDG" and it.scoreboard is not None
    ]
    return f"{min(distances, default=0) * count(loop, 'BAR') / len(loop):.2f} planes"


def figures(kernel: Kernel) -> dict[str, str]:
    """Of the innermost loops with a barrier. The shortest is for the interior, and the longest for the edges."""
    loops = sorted((loop for loop in loops_of(kernel.code) if count(loop, "BAR")), key=len) or [kernel.code]
    inner, cells = loops[0], math.prod(size for knob, size in kernel.config.items() if knob.startswith("cells_"))
    found = {}
    if kernel.config.get("stream"):
        updates = count(inner, "BAR") * kernel.config["time_depth"] * cells // kernel.config["cells_i"]
        found["instructions an update, interior / edge"] = (
            f"{len(inner) / updates:.2f} / {len(loops[-1]) / updates:.2f}"
        )
        found["the same for each one stored"] = " / ".join(
            f"{kernel.overlap * len(it) / updates:.1f}" for it in (inner, loops[-1])
        )
        found["from a streamed load to its wait"] = load_to_wait(inner)
    else:
        found["share of FFMA"] = f"{count(inner, 'FFMA') / len(inner):.0%}"
    return found | {
        "the longest loop": f"{len(loops[-1]) * INSTRUCTION_BYTES / 1024:.1f} KiB",
        "registers": str(kernel.registers),
        "spills": f"{kernel.spilled} B, and {sum(count(it, 'LDL') + count(it, 'STL') for it in loops)} accesses in these loops",
        "share of whole waves": f"{kernel.whole_waves():.2f}",
        "worst bank conflict": worst_conflict(kernel.code, inner, kernel.block),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tune", type=Path)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--config", help="knobs to set otherwise")
    args = parser.parse_args()
    for name in args.names:
        with tempfile.TemporaryDirectory() as folder:
            kernel = build(args.tune, name, args.config or (STREAMED_WAVE if name == "wave3d" else "{}"), Path(folder))
        print(name, *CASES[name], ",".join(f"{knob}={json.dumps(value)}" for knob, value in kernel.config.items()))
        for figure, value in figures(kernel).items():
            print(f"  {figure:42}{value}", flush=True)


if __name__ == "__main__":
    main()
