"""Which kernel serves a call, and making one if none does."""

import os
import threading
import weakref
from collections.abc import Hashable
from types import FunctionType
from typing import Any

from . import _command, _signature
from ._errors import Unsupported
from ._gather import Model, gather
from ._kernel import IRREGULAR, Kernel
from ._problem import Problem
from ._program import Program
from ._resident import Residents
from ._views import LiteralOverlaps, entangled

#: A number or a small array that has had this many kernels, at the same shapes, is from then on passed at run time.
_MOST_VALUES = 3
#: Each is tried in turn, so few are kept.
_MOST_MODELS = 16
_MOST_HISTORIES = 1024

_dispatchers: "weakref.WeakSet[Dispatcher]" = weakref.WeakSet()


class Dispatcher:
    """The kernels of one function. Calls that find theirs take no lock."""

    def __init__(self, function: FunctionType, backend: str, db: str | None) -> None:
        self.function, self.backend, self.db = function, backend, db
        self.lock = threading.RLock()
        self._binding = function.__code__, _signature.binder(function)
        self.forget()
        _dispatchers.add(self)

    def forget(self) -> None:
        """Has the next calls ask the database again."""
        self._models: tuple[Model, ...] = ()
        self._history: dict[tuple[Hashable, str], set[Hashable]] = {}
        #: The labels that some kernel has left free. As plain integers at run time they would lose time blocking.
        self._counts: set[str] = set()

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """One value for each parameter."""
        function, (code, bind) = self.function, self._binding
        # A notebook's autoreload replaces these in the function that everyone holds.
        if (
            function.__code__ is not code
            or function.__defaults__ is not bind.__defaults__
            or function.__kwdefaults__ is not bind.__kwdefaults__
        ):
            _, bind = self._binding = function.__code__, _signature.binder(function)
        return bind(*args, **kwargs)

    def on_host(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """With a copy of each array that is on the GPU."""
        return Residents(arguments).fetched() if self.backend == "cuda" else arguments

    def call(self, arguments: tuple[Any, ...]) -> Any:
        """Like `run`, for arrays that may be on the GPU."""
        if self.backend != "cuda" or not (residents := Residents(arguments)).addresses:
            return self.run(arguments)
        if found := self._find(residents.arguments):
            kernel, leaves = found
            if (result := kernel.run(leaves, residents.addresses)) is not IRREGULAR:
                return residents.returned(result)
        return residents.by_way_of_host(self.run)

    def run(self, arguments: tuple[Any, ...]) -> Any:
        if found := self._find(arguments):
            kernel, leaves = found
            if (result := kernel.run(leaves)) is not IRREGULAR:
                return result
        kernel, leaves = self.prepare(arguments)
        return kernel.run_on_copies(leaves)

    def _find(self, arguments: tuple[Any, ...]) -> tuple[Kernel, list[Any]] | None:
        for model in self._models:
            leaves = model.leaves(self.function, arguments)
            if leaves is not None and (kernel := model.program.kernel_for(leaves)):
                return kernel, leaves
        return None

    def prepare(self, arguments: tuple[Any, ...]) -> tuple[Kernel, list[Any]]:
        """A kernel, and leaves for which `run_on_copies` gives NumPy's answer."""
        with self.lock:
            if found := self._find(arguments):
                try:
                    return self._untangled(*found)
                except LiteralOverlaps:
                    pass
            return self._make(arguments)

    def _make(self, arguments: tuple[Any, ...]) -> tuple[Kernel, list[Any]]:
        plain, leaves = gather(self.function, arguments, frozenset())
        if len(self._history) > _MOST_HISTORIES:
            self._history.clear()
        shapes = plain.program.shapes(leaves)
        seen = {label: self._history.setdefault((shapes, label), set()) for label in plain.fixed.keys() - self._counts}
        restless = frozenset(label for label in seen if len(seen[label] | {plain.fixed[label]}) > _MOST_VALUES)
        # What shapes depend on cannot be passed after all, and a small array that is assigned has to be.
        small = frozenset(plain.literal_arrays)
        choices = [restless, *_each(restless), restless and restless | small, frozenset(), small, *_each(small)]
        attempts = [(loose, False) for loose in dict.fromkeys(choices)]
        # A shape may follow from floats too, as that of `np.arange(0, T, dt)` does.
        attempts += [(frozenset(), True)] if any(leaf.kind == "f64" for leaf in plain.program.leaves) else []
        refusals: dict[frozenset[str], Exception] = {}
        for loose, fixes_floats in attempts:
            is_plain = not loose and not fixes_floats
            model, own = (plain, leaves) if is_plain else gather(self.function, arguments, loose, fixes_floats)
            model.program, model.is_last_resort = self._known(model.program), bool(loose) and loose <= restless
            try:
                kernel = self._kernel(model.program, own)
                prepared = self._untangled(kernel, own)
            except (Unsupported, LiteralOverlaps) as refusal:
                refusals[loose] = refusal
                continue
            self._counts.update(model.labels[leaf] for leaf in kernel.counts)
            # A value that the user has tuned for is meant to have a kernel of its own.
            for label in seen.keys() & model.fixed.keys() if kernel.basis != "winner" else ():
                if len(seen[label]) <= _MOST_VALUES:
                    seen[label].add(model.fixed[label])
            self._add(model, arguments)
            return prepared
        raise refusals[frozenset()]

    def _add(self, model: Model, arguments: tuple[Any, ...]) -> None:
        """It takes the place of any that would serve the same calls."""
        others = [
            other
            for other in self._models
            if other.program is not model.program or other.leaves(self.function, arguments) is None
        ]
        self._models = tuple(sorted([model, *others][:_MOST_MODELS], key=lambda it: it.is_last_resort))

    def _known(self, program: Program) -> Program:
        """An earlier one that is the same, and so has kernels."""

        def identity(it: Program) -> tuple[object, ...]:
            return it.text, it.leaves, it.exceptions, it.place

        return next((it.program for it in self._models if identity(it.program) == identity(program)), program)

    def _kernel(self, program: Program, leaves: list[Any]) -> Kernel:
        if (kernel := program.kernel_for(leaves)) is None:
            kernel = Kernel(Problem(program, leaves, self.backend, _command.database(self.db)), leaves)
            program.add(kernel, leaves)
        return kernel

    def _untangled(self, kernel: Kernel, leaves: list[Any]) -> tuple[Kernel, list[Any]]:
        groups = entangled(kernel, leaves)
        if not groups:
            return kernel, leaves
        cuts, variants = tuple(cuts for cuts, _ in groups), kernel.program.variants
        if cuts not in variants:
            if len(variants) == _MOST_MODELS:
                del variants[next(iter(variants))]
            variants[cuts] = kernel.program.with_views(cuts)
        gone = {leaf for group in cuts for leaf, _ in group}
        leaves = [value for leaf, value in enumerate(leaves) if leaf not in gone] + [whole for _, whole in groups]
        # A whole array may overlap an argument that its views do not.
        return self._untangled(self._kernel(variants[cuts], leaves), leaves)


def _each(labels: frozenset[str]) -> list[frozenset[str]]:
    return [frozenset([label]) for label in sorted(labels)]


def _renew_locks() -> None:
    """The thread that held one is not in the child."""
    for dispatcher in _dispatchers:
        dispatcher.lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_locks)
