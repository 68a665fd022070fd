"""Everything that a translation depends on, as steps that each call repeats in a few microseconds.

A step takes a value from an earlier one, starting from the function and its arguments: a global, a cell, an attribute
or an item. So no array or object is kept alive, and a new closure with the same code and contents needs no new kernel.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

#: What a step gives for a name that is not bound.
MISSING: Any = type("Missing", (), {})()
_NOTHING = object()

Getter = Callable[[Any], Any]
Test = Callable[[Any], object]


@dataclass(frozen=True, eq=False)
class Ref:
    """A value that was read."""

    index: int
    value: Any
    #: As the user would write it.
    label: str
    #: Whether it came with the arguments, and so is likely to differ in the next call.
    is_given: bool


class Reads:
    """The steps of one translation."""

    def __init__(self) -> None:
        #: Where a value comes from, how, the object that passes at once, the type of any other, and a test of that.
        self.steps: list[tuple[int, Getter, object, type, Test | None]] = []
        #: Values that were the same object, and have to be so again.
        self.twins: list[tuple[int, int]] = []

    def repeat(self, function: object, arguments: tuple[Any, ...]) -> list[Any] | None:
        """All the values, or None if any differs in a way that matters."""
        values = [function, arguments]
        for parent, get, kept, kind, test in self.steps:
            value = get(values[parent])
            if value is not kept and (type(value) is not kind or (test is not None and not test(value))):
                return None
            values.append(value)
        for first, second in self.twins:
            if values[first] is not values[second]:
                return None
        return values


class Reader:
    """Takes the steps for the first time. Unless more is required of it, a value only has to keep its type."""

    def __init__(self, function: object, arguments: tuple[Any, ...]) -> None:
        self.reads = Reads()
        self.function, self.arguments = Ref(0, function, "", False), Ref(1, arguments, "", True)
        self._taken: dict[tuple[int, Hashable], Ref] = {}
        self._first = {id(function): self.function}

    def read(self, parent: Ref, key: Hashable, get: Getter, label: str, is_given: bool | None = None) -> Ref:
        """`key` tells this step from the parent's others. `get` must not raise for any value of the parent's type."""
        if (parent.index, key) not in self._taken:
            value, steps = get(parent.value), self.reads.steps
            steps.append((parent.index, get, _NOTHING, type(value), None))
            ref = Ref(len(steps) + 1, value, label, parent.is_given if is_given is None else is_given)
            self._taken[parent.index, key] = ref
        return self._taken[parent.index, key]

    def first_sight(self, ref: Ref) -> Ref:
        """The same object as it was first reached. This ends recursion, and spares steps."""
        first = self._first.setdefault(id(ref.value), ref)
        if first is not ref and (first.index, ref.index) not in self.reads.twins:
            self.reads.twins.append((first.index, ref.index))
        return first

    def require(self, ref: Ref, test: Test) -> None:
        parent, get, _, kind, _ = self.reads.steps[ref.index - 2]
        self.reads.steps[ref.index - 2] = (parent, get, _NOTHING, kind, test)

    def keep(self, ref: Ref, test: Test = lambda _: False) -> None:
        """Requires this very object, which cannot change, or another that passes the test."""
        parent, get, _, kind, _ = self.reads.steps[ref.index - 2]
        self.reads.steps[ref.index - 2] = (parent, get, ref.value, kind, test)
