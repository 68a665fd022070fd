"""The decorator."""

import functools
import os
import sys
import time as clock
import warnings
from collections.abc import Callable
from types import FunctionType
from typing import Any, Generic, ParamSpec, Self, TypeVar, overload

from . import _command, _compare, _signature, _source
from ._command import Duration, StrPath
from ._dispatch import Dispatcher
from ._errors import MismatchWarning, Unsupported
from ._gather import original

P = ParamSpec("P")
R = TypeVar("R")

#: The original may run as long as the search did, and at least this many seconds.
_LEAST_PATIENCE = 10.0
_MOST_REPEATS = 20


class Jitted(Generic[P, R]):
    """A function that runs as a compiled kernel. `jit` makes one."""

    __module__ = "tunejit"

    def __init__(self, function: Callable[P, R], backend: str = "cpu", db: StrPath | None = None) -> None:
        function = original(function)
        if not isinstance(function, FunctionType):
            raise TypeError(f"jit takes a function from `def` or `lambda`, and this is a {type(function).__name__}")
        functools.update_wrapper(self, function)
        _source.remember(function.__code__)
        self._dispatcher = Dispatcher(function, backend, None if db is None else os.path.abspath(db))
        #: What a method has been bound to.
        self._bound: tuple[object, ...] = ()

    @property
    def py_func(self) -> Callable[P, R]:
        """The original."""
        function: Callable[P, R] = self._dispatcher.function
        return function.__get__(self._bound[0]) if self._bound else function

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Runs the stored winner; else the nearest size's; else the first guess. It never searches."""
        dispatcher = self._dispatcher
        try:
            return dispatcher.call(dispatcher.bind(self._bound + args, kwargs))  # type: ignore[no-any-return]
        except Unsupported as refusal:
            # Our own frames would only bury the user's line.
            raise refusal.with_traceback(None) from None

    def tune(
        self,
        /,
        *args: Any,
        time: Duration | None = None,
        budget: int | None = None,
        progress: bool = True,
        **kwargs: Any,
    ) -> dict[str, Any]:
        """Searches on copies of these arguments, resuming from the database. Later calls use the winner.

        The search ends after `time`, such as "10m", or at `budget` trials in all; with neither, at 60. Ctrl-C keeps
        the trials. If the function has a parameter of one of these names, pass that by position.

        The winner is then compared with `py_func`, and a difference gives a `MismatchWarning`. The result is what
        `tune --json` prints, with `numpy_seconds` and `call_seconds` for one call of each, and `matches_numpy`.
        """
        dispatcher = self._dispatcher
        arguments, started = dispatcher.on_host(dispatcher.bind(self._bound + args, kwargs)), clock.monotonic()
        dispatcher.forget()
        try:
            kernel, leaves = dispatcher.prepare(arguments)
            kernel.is_recorded = True
            # Data on which the function raises would tune nothing that the user runs.
            _compare.observe(dispatcher.run, arguments, kernel, leaves, None, 1)
            problem = kernel.problem
            with problem.searchable(leaves) as space:
                options = {"space": space, "backend": problem.backend, "db": problem.db, "time": time, "budget": budget}
                report = _command.search(_command.flags(options), progress)
        finally:
            dispatcher.forget()
        report |= self._check(arguments, max(clock.monotonic() - started, _LEAST_PATIENCE))
        if progress:
            print(_summary(problem.label, report), file=sys.stderr)
        return report

    def _check(self, arguments: tuple[Any, ...], patience: float) -> dict[str, Any]:
        dispatcher = self._dispatcher
        kernel, leaves = dispatcher.prepare(arguments)
        found = _compare.observe(dispatcher.run, arguments, kernel, leaves, None, _MOST_REPEATS)
        assert found is not None
        in_numpy = functools.partial(_signature.apply, dispatcher.function)
        expected = _compare.observe(in_numpy, arguments, kernel, leaves, patience, _MOST_REPEATS)
        label, matches = kernel.problem.label, None
        if expected is None:
            complaint = f"{label} was not compared with NumPy, which had not finished after {patience:.0f} s"
        else:
            difference = _compare.difference(expected, found, leaves)
            matches = difference is None
            complaint = (
                f"the tuned kernel of {label} does not give NumPy's answer: {difference}. Unless the function "
                "magnifies rounding or returns cells that it never set, this is a fault in tunejit: call `py_func`"
            )
        if not matches:
            warnings.warn(complaint, MismatchWarning, stacklevel=3)
        return {"numpy_seconds": expected and expected.seconds, "call_seconds": found.seconds, "matches_numpy": matches}

    def info(self, /, *args: P.args, **kwargs: P.kwargs) -> dict[str, Any]:
        """What a call would run, which is compiled if need be.

        It has the `config`, its `basis` ("winner", "nearest" or "first guess"), and the `source` that was translated.
        """
        dispatcher = self._dispatcher
        kernel, _ = dispatcher.prepare(dispatcher.on_host(dispatcher.bind(self._bound + args, kwargs)))
        return {"config": dict(kernel.config), "basis": kernel.basis, "source": kernel.program.text}

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> "Jitted[..., R]": ...
    def __get__(self, instance: object, owner: type | None = None) -> "Jitted[..., R]":
        if instance is None or self._bound:
            return self
        method: Jitted[..., R] = object.__new__(type(self))
        method.__dict__.update(self.__dict__, _bound=(instance,))
        return method

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By name where that finds it, as functions are pickled."""
        function = self._dispatcher.function
        if self._bound:
            return getattr, (self._bound[0], function.__name__)
        found: object = sys.modules.get(function.__module__)
        for part in function.__qualname__.split("."):
            found = getattr(found, part, None)
        return (
            function.__qualname__
            if found is self
            else (Jitted, (function, self._dispatcher.backend, self._dispatcher.db))
        )

    def __repr__(self) -> str:
        return f"<tunejit.jit of {self.py_func!r}>"


@overload
def jit(function: Callable[P, R], /, *, backend: str = "cpu", db: StrPath | None = None) -> Jitted[P, R]: ...
@overload
def jit(*, backend: str = "cpu", db: StrPath | None = None) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...
def jit(function: Any = None, /, *, backend: str = "cpu", db: StrPath | None = None) -> Any:
    """Compiles a NumPy function when it is first called with arguments of new types or shapes.

    `backend` is "cpu", "opencl" or "cuda". `db` holds the winners: by default `$TUNE_DB`, else `./tune.db`.
    A call raises `Unsupported` for what cannot be translated. Nothing falls back on NumPy.
    """
    if function is None:
        return functools.partial(Jitted, backend=backend, db=db)
    return Jitted(function, backend, db)


def _summary(label: str, report: dict[str, Any]) -> str:
    ours, theirs = report["call_seconds"], report["numpy_seconds"]
    beside = f", and NumPy {1e3 * theirs:.3g} ms: {theirs / ours:.3g} times as long" if theirs else ""
    verdict = {True: "the answers match", False: "THE ANSWERS DIFFER", None: "not compared"}[report["matches_numpy"]]
    return f"{label} takes {1e3 * ours:.3g} ms{beside}; {verdict}"
