"""The benchmark's results as Markdown."""

import statistics
from dataclasses import dataclass, field

from cases import PLAIN
from exported import Facts

OURS = "tune"
FIRST = "first winner"
GUESS = "first guess"
# The share of the final speed that the first search aims for.
FIRST_TARGET = 0.9
RIVALS = (PLAIN, "Devito", "Halide", "OpenBLAS")
COLUMNS = (
    *("Workload", "Trials", "Time"),
    *(f"Over {rival}" for rival in RIVALS),
    *("First guess", "First winner", "Share of the limit"),
)
HEADING = f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|"
LEGEND = """Each ratio is the median over the rounds of the other's time over ours, with their range. "First guess" is the speed
of the kernel that needs no search, as a share of the winner's, and the time from the space file to its library. "First winner"
is that share for the first search's winner. The limit is the longer of two times: the program's operations on data, as
written, at the measured FMA peak; and one sweep of its arrays at the measured bandwidth."""


@dataclass
class Row:
    """All that was found of one workload on one backend."""

    title: str
    facts: Facts
    targets: dict[str, float]
    runs_on_processor: bool = True
    # After each search.
    trials: list[int] = field(default_factory=list)
    first_is_last: bool = False
    samples: dict[str, list[float]] = field(default_factory=dict)
    build_seconds: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def line(self) -> str:
        return line(
            self.title,
            ", then ".join(map(str, self.trials)) or "none",
            f"{self.seconds():.3g} s",
            *map(self.over, RIVALS),
            f"{self.ratios(OURS, GUESS)[0]:.0%}, in {self.build_seconds[GUESS]:.1f} s",
            self.first_winner(),
            self.share(),
        )

    def seconds(self) -> float:
        return statistics.median(self.samples[OURS])

    def ratios(self, slower: str, faster: str) -> tuple[float, float, float]:
        """The median, the least and the greatest."""
        ratios = [a / b for a, b in zip(self.samples[slower], self.samples[faster], strict=True)]
        return statistics.median(ratios), min(ratios), max(ratios)

    def over(self, rival: str) -> str:
        if rival not in self.samples:
            return ""
        middle, low, high = self.ratios(rival, OURS)
        text, target = f"{middle:.2f}× ({low:.2f}–{high:.2f})", self.targets.get(rival)
        return f"{text}, {verdict(middle, target)} {target:g}×" if target else text

    def first_winner(self) -> str:
        if FIRST not in self.samples:
            return "the same" if self.first_is_last else ""
        middle, low, high = self.ratios(OURS, FIRST)
        return f"{middle:.0%} ({low:.0%}–{high:.0%}), {verdict(middle, FIRST_TARGET)} {FIRST_TARGET:.0%}"

    def share(self) -> str:
        facts = self.facts
        if facts.operations is None or facts.sweep_bytes is None or not self.runs_on_processor:
            return ""
        least, limit = max(
            (facts.operations / facts.peak, f"{facts.peak / 1e9:.0f} GFLOP/s"),
            (facts.sweep_bytes / facts.bandwidth, f"{facts.bandwidth / 1e9:.0f} GB/s"),
        )
        return f"{least / self.seconds():.0%} of {limit}"

    def details(self) -> str:
        times = ", ".join(f"{label} {statistics.median(samples):.3g} s" for label, samples in self.samples.items())
        limits = f"{self.facts.peak / 1e9:.0f} GFLOP/s and {self.facts.bandwidth / 1e9:.1f} GB/s"
        notes = [f"Medians of {len(self.samples[OURS])} rounds: {times}", f"{self.facts.processor}: {limits}"]
        return "\n".join([f"- {self.title}", *(f"  - {note}" for note in notes + self.notes)])


def summary(rows: list[Row]) -> str:
    if not rows:
        return ""
    gain = statistics.geometric_mean(row.ratios(PLAIN, OURS)[0] for row in rows)
    shares = [row.ratios(OURS, GUESS)[0] for row in rows]
    longest = max(row.build_seconds[GUESS] for row in rows)
    return (
        f"The geometric mean over the plain loops is {gain:.2f}×. The first guess has {statistics.mean(shares):.2f} of the "
        f"winner's speed on average and {min(shares):.2f} at least, and takes at most {longest:.1f} s to build."
    )


def verdict(figure: float, target: float) -> str:
    return "meets" if figure >= target else "**misses**"


def line(*cells: str) -> str:
    padded = [*cells, *[""] * (len(COLUMNS) - len(cells))]
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in padded) + " |"
