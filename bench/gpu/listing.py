"""Reads the SASS that cuobjdump prints, and follows enough of its integers to know the addresses in shared memory."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

LINE = re.compile(r"/\*(\w{4,})\*/\s+(@\S+\s+)?([\w.]+)\s*(.*?)\s*;\s*/\* \w+ \*/\s*/\* 0x(\w+) \*/")
WARP = BANKS = 32
WORD = 0xFFFFFFFF


@dataclass(frozen=True)
class Instruction:
    address: int
    is_predicated: bool
    operation: str
    modifiers: list[str]
    operands: list[str]
    # The one that its result will release, and a mask of those that it waits on.
    scoreboard: int | None
    waits: int


def parse(listing: str) -> list[Instruction]:
    code = []
    for address, predicate, name, operands, high in LINE.findall(listing):
        control, (operation, *modifiers) = int(high, 16) >> 41, name.split(".")
        scoreboard = None if control >> 5 & 7 == 7 else control >> 5 & 7
        parts = operands.replace(".reuse", "").split(", ")
        code.append(
            Instruction(int(address, 16), bool(predicate), operation, modifiers, parts, scoreboard, control >> 11 & 63)
        )
    return code


def loops_of(code: list[Instruction]) -> list[list[Instruction]]:
    """The innermost ones."""
    jumps = [(int(it.operands[-1], 16), it.address) for it in code if it.operation == "BRA"]
    spans = [(start, end) for start, end in jumps if start < end]
    inner = [(start, end) for start, end in spans if sum(start <= a and b <= end for a, b in spans) == 1]
    return [[it for it in code if start <= it.address <= end] for start, end in inner]


class Warp:
    """The integers of a block's first warp. What is the same in all its threads moves no two of them into one bank, and counts as 0."""

    def __init__(self, block: tuple[int, ...]) -> None:
        x, y, z = np.unravel_index(np.arange(WARP) % np.prod(block), block, order="F")
        self.values: dict[str, np.ndarray | None] = {"SR_TID.X": x, "SR_TID.Y": y, "SR_TID.Z": z}

    def read(self, operand: str) -> np.ndarray:
        """Raises KeyError for what differs between threads in a way that was not followed."""
        if re.fullmatch(r"-?0x\w+", operand):
            return np.full(WARP, int(operand, 16))
        value = self.values.get(operand.lstrip("-~"), np.zeros(WARP, np.int64))
        if value is None:
            raise KeyError(operand)
        return {"-": -value, "~": ~value}.get(operand[:1], value)

    def result(self, it: Instruction) -> np.ndarray:
        a, b, c, *rest = [self.read(x) for x in it.operands[1:] if not re.fullmatch(r"!?U?P\w", x)] + 3 * [
            self.read("RZ")
        ]
        match it.operation.removeprefix("U"), "HI" in it.modifiers:
            case "MOV" | "S2R", _:
                return a
            case "IADD3" | "VIADD", _:
                return a + b + c
            case "IMAD", False if "WIDE" not in it.modifiers:
                return a * b + c
            case "LEA", False:
                return (a << c) + b
            case "LEA", True:
                return ((a & WORD) >> (32 - rest[0])) + (c << rest[0]) + b
            case "SHF", False if "L" in it.modifiers:
                return a << b
            case "SHF", True if "R" in it.modifiers:
                return (c if "S32" in it.modifiers else c & WORD) >> b
            case "LOP3", _:
                terms = [
                    (a if n & 4 else ~a) & (b if n & 2 else ~b) & (c if n & 1 else ~c) * (rest[0] >> n & 1)
                    for n in range(8)
                ]
                return np.asarray(np.bitwise_or.reduce(terms))
        if it.operation.startswith("LD") and it.operation != "LDC" or any(np.ptp(x) for x in (a, b, c)):
            raise KeyError(it.operation)
        return self.read("RZ")

    def step(self, it: Instruction) -> None:
        if re.fullmatch(r"U?R\d+", it.operands[0]):
            try:
                self.values[it.operands[0]] = self.result(it).astype(np.int32).astype(np.int64)
            except KeyError:
                self.values[it.operands[0]] = None

    def conflict(self, it: Instruction) -> int:
        """A warp's access goes in phases of 128 bytes. Threads that want one word share it."""
        words = next((int(bits) // 32 for bits in it.modifiers if bits in ("64", "128")), 1)
        place = next(operand for operand in it.operands if operand.startswith("["))
        first = np.sum([self.read(term) for term in place.strip("[]").split("+")], axis=0) // 4
        return max(max(Counter(word % BANKS for word in set(phase)).values()) for phase in np.split(first, words))


def worst_conflict(code: list[Instruction], loop: list[Instruction], block: tuple[int, ...]) -> str:
    """Among a loop's loads and stores of shared memory. Of the code before it, other loops are skipped."""
    warp, ways, unknown = Warp(block), [1], 0
    others = {it.address for other in loops_of(code) if other != loop for it in other}
    for it in (it for it in code if it.address <= loop[-1].address and it.address not in others):
        if it.address >= loop[0].address and it.operation in ("LDS", "STS") and not it.is_predicated:
            try:
                ways.append(warp.conflict(it))
            except KeyError:
                unknown += 1
        warp.step(it)
    worst = f"{max(ways)}-way, in {ways[1:].count(max(ways))} of {len(ways) - 1} accesses"
    return worst + (f"; {unknown} more were not followed" if unknown else "")
