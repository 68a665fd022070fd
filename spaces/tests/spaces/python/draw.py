"""Random NumPy programs, with views, mixed types, branches and loops.

Each statement is run as it is drawn, and dropped if NumPy refuses it. The data is whole quarters and stays small, so that
sums are exact in any order and no test goes another way for rounding.
"""

import random
import sys
import textwrap

import numpy as np

TYPES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float32 float64 float64 float64 complex64 complex128"
BINARY = "+ + + - - * * // % & | ^ < <= == != >"
CALLS = "np.minimum np.maximum np.add np.logical_and np.subtract"
LARGEST = 2000


def is_tame(value):
    if type(value) not in (bool, int, float, complex) and not isinstance(value, (np.ndarray, np.generic)):
        return False
    own = np.asarray(value)
    if own.dtype.kind in "fc":
        is_exact = np.all(np.abs(own) <= LARGEST) and np.all(own * 64 == np.rint(own * 64))
        return bool(is_exact) and own.dtype != np.float16 and own.size <= 500
    return own.dtype.kind in "biu" and own.size <= 500 and own.ndim <= 5


def is_narrowed(old, new):
    """After a branch a number has the type that is common to its paths, which then is not the new one."""
    if isinstance(old, np.generic):
        return type(new) in (bool, int, float)
    return type(old) is int and isinstance(new, np.integer) and new.dtype != np.int64


class Drawer:
    def __init__(self, seed):
        self.random, data = random.Random(seed), np.random.default_rng(seed)
        self.extents = [self.random.randint(1, 6) for _ in range(2)]
        self.given = {"x": self.random.randint(-6, 6) / 4, "n": self.random.randint(0, 5)}
        for name in "abcd":
            shape = [self.pick(self.extents) for _ in range(self.pick([1, 2, 2, 3]))]
            dtype = np.dtype(self.pick(TYPES))
            cells = data.integers(0 if dtype.kind in "ub" else -8, 2 if dtype == bool else 9, shape)
            cells = (
                cells / 4 + (1j * data.integers(-2, 3, shape) if dtype.kind == "c" else 0)
                if dtype.kind in "fc"
                else cells
            )
            self.given[name] = cells.astype(dtype)
        self.lines, self.depth, self.indices = [], 0, []
        self.names = self.outside = self.run()

    def pick(self, choices):
        return self.random.choice(choices.split() if isinstance(choices, str) else choices)

    def chance(self, share):
        return self.random.random() < share

    def run(self):
        """The variables after the lines so far, or None if NumPy refuses them or their values grow."""
        names = {name: value.copy() if isinstance(value, np.ndarray) else value for name, value in self.given.items()}
        names["np"] = np

        def watch(frame, event, argument):
            if frame.f_globals is not names:
                return None
            if not all(is_tame(value) for name, value in names.items() if name not in ("np", "__builtins__")):
                raise OverflowError
            return watch

        try:
            with np.errstate(invalid="raise", over="ignore"):
                sys.settrace(watch)
                exec("\n".join([*self.lines, "pass"]), names)  # noqa: S102
        except Exception:  # noqa: BLE001
            return None
        finally:
            sys.settrace(None)
        return {name: value for name, value in names.items() if name not in ("np", "__builtins__")}

    def value(self, text):
        try:
            return eval(text, {"np": np}, self.names)
        except Exception:  # noqa: BLE001
            return None

    def array(self):
        return self.pick([name for name, value in self.names.items() if np.ndim(value)] or ["a"])

    def integer(self):
        return self.pick([*self.indices * 3, "n", "0", "1", "2", "-1", "-2", *[f"{i} - 1" for i in self.indices]])

    def key(self):
        if self.chance(0.3):
            return self.integer()
        if self.chance(0.15):
            return self.pick(["None", "...", "[0, -1]", f"abs({self.array()}.ravel()[:3].real).astype(int) % 2"])
        start, stop = (self.integer() if self.chance(0.35) else "" for _ in range(2))
        return f"{start}:{stop}" + self.pick(["", "", "", ":-1", ":2", ":-2"])

    def view(self):
        text = self.array()
        for _ in range(self.pick([0, 1, 1, 2])):
            keys = ", ".join(self.key() for _ in range(self.random.randint(1, 3)))
            options = [f"[{keys}]"] * 6 + [
                ".T",
                ".reshape(-1)",
                ".real",
                ".swapaxes(0, -1)",
                ".reshape(2, -1)",
                ".ravel()",
            ]
            longer = text + self.pick(options)
            text = longer if self.value(longer) is not None else text
        return text

    def axis(self):
        return self.pick(["", "axis=0", "axis=-1", "axis=1, keepdims=True"])

    def expression(self, depth=2):
        for _ in range(10):
            if is_tame(self.value(text := self.any_expression(depth))):
                return text
        return self.array()

    def any_expression(self, depth):
        if depth == 0 or self.chance(0.15):
            scalars = [name for name, value in self.names.items() if not np.ndim(value)]
            return (
                self.view()
                if self.chance(0.7)
                else self.pick([*scalars, "2", "0.5", "True", "np.float32(1.5)", "np.int8(3)"])
            )
        one, other = self.expression(depth - 1), self.expression(depth - 1)
        if self.chance(0.55):
            return f"({one} {self.pick(BINARY)} {other})"
        return self.pick([
            f"{self.pick(CALLS)}({one}, {other})", f"np.where({self.expression(1)} > 0, {one}, {other})", f"(-{one})",
            f"np.{self.pick('sum sum max min any argmax')}({one}, {self.axis()})", f"({one} @ {other})", f"np.copy({self.view()})",
            f"np.roll({one}, {self.integer()}, {self.pick('0 -1 None')})", f"np.cumsum({one}, {self.pick('0 -1')})",
            f"np.real({one}).astype(np.{self.pick('int16 int64 float32 float64')})", f"np.clip({one}, 0, 2)", f"({one})[np.atleast_1d({other}) > 0]",
            f"np.pad({one}, 1, '{self.pick('constant edge wrap reflect')}')", f"np.concatenate(({one}, {other}))",
            f"np.zeros_like({one})", f"np.outer({one}, {other})", f"np.flip({one})", f"np.diff({one})", f"({one} >> 1)",
        ])  # fmt: skip

    def condition(self):
        return f"np.real(np.sum({self.expression(1)})) {self.pick('> <')} {self.integer()}"

    def simple(self):
        kind, name = self.random.random(), self.pick("p q r s a b")
        if kind < 0.35:
            return f"{name} = {self.view() if self.chance(0.3) else self.expression()}"
        if kind < 0.4:
            one, other = self.array(), self.array()
            return f"{one}, {other} = {other}, {one}"
        if kind < 0.5:
            return f"{self.pick([*self.names])} {self.pick('+ - *')}= {self.expression(1)}"
        target, value = self.view(), self.expression()
        if np.asarray(self.value(target)).dtype.kind == "u":
            # C leaves open what becomes of a negative float there.
            value = f"np.real({value}).astype(np.int64) % 7"
        if kind < 0.6:
            return f"{target}[{target}.real > 0] {self.pick('= += =')} {self.pick([value, f'{target}[{target}.real > 0] * 2'])}"
        return f"{target}[{self.pick(['...', self.key()])}] {self.pick('= = += -=')} {value}"

    def add(self, *lines):
        """Keeps lines if they run."""
        count = len(self.lines)
        self.lines += ["    " * self.depth + line for line in lines]
        names = self.run()
        # A variable mostly keeps its type through a branch or a loop, as one that is translated has to.
        kind = lambda value: (np.ndim(value), np.asarray(value).dtype)
        if names and self.depth and self.chance(0.9):
            names = names if all(kind(names.get(name)) == kind(old) for name, old in self.names.items()) else None
        earlier = [*self.names.items(), *self.outside.items()] if names and self.depth else []
        if any(is_narrowed(old, names.get(name)) for name, old in earlier):
            names = None
        if names is None:
            del self.lines[count:]
        self.names = names or self.names
        return names is not None

    def block(self, statements):
        for _ in range(statements):
            kind, index = self.random.random(), "ijk"[self.depth % 3]
            if kind < 0.75 or self.depth == 3:
                any(self.add(self.simple()) for _ in range(8))
            elif kind < 0.8 and self.indices:
                self.add(f"if {self.condition()}:", f"    {self.pick('break continue')}")
            elif kind < 0.87:
                self.compound(f"if {self.condition()}:", [])
                if self.chance(0.5):
                    self.compound("else:", [])
            else:
                limits = [f"len({self.array()})", "n", "1, n + 1", "3", f"{self.integer()}, 4", "3, -1, -1", "0, 5, 2"]
                self.compound(f"for {index} in range({self.pick(limits)}):", [index])

    def compound(self, head, indices):
        """A block that these arguments never reach gets only a plain statement, since none could be tried there."""
        self.outside = self.outside if self.depth else self.names
        if not self.add(head, "    pass"):
            return
        if self.add("    1 // 0"):
            self.lines[-1] = self.lines[-1].replace("1 // 0", f"{self.array()}[...] = 0")
        else:
            self.depth, self.indices = self.depth + 1, self.indices + indices
            self.block(self.random.randint(1, 3))
            self.depth, self.indices = self.depth - 1, self.indices[: len(self.indices) - len(indices)]


def program(seed):
    """The source of a function `f`, and its arguments."""
    drawer = Drawer(seed)
    drawer.block(drawer.random.randint(2, 7))
    results = [drawer.expression() for _ in range(2)] + [name for name in "pqrs" if name in drawer.names]
    body = textwrap.indent("\n".join([*drawer.lines, f"return {', '.join(results)}"]), "    ")
    return f"# seed {seed}\nimport numpy as np\ndef f({', '.join(drawer.given)}):\n{body}\n", drawer.given
