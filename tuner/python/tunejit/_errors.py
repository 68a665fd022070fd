"""What the package raises, and how an exception gets the user's line."""

import ast
import builtins
from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np


class Place(NamedTuple):
    """A line of the user's source."""

    filename: str
    lineno: int
    function: str
    text: str


class Error(RuntimeError):
    """The `tune` command failed, or is not there. The message is its own."""

    __module__ = "tunejit"


class Unsupported(Exception):
    """The function cannot be translated for these arguments. `reason`, `filename` and `lineno` say why and where."""

    __module__ = "tunejit"

    def __init__(self, reason: str, place: Place) -> None:
        super().__init__(reason, place)
        self.reason, self.filename, self.lineno, self._place = reason, place.filename, place.lineno, place

    def __str__(self) -> str:
        quoted = f"\n  line {self.lineno}: {self._place.text}" if self._place.text else ""
        return f"{self.filename}:{self.lineno}: {self.reason}{quoted}"


class MismatchWarning(RuntimeWarning):
    """A tuned kernel's answer is not the original function's, or could not be compared with it."""

    __module__ = "tunejit"


def raise_at(place: Place, name: str, message: str, own_classes: Mapping[str, type[BaseException]]) -> NoReturn:
    """Raises the exception of this name, with a last frame that shows the user's line."""
    kind = own_classes.get(name) or _usual_class(name)
    if kind is None:
        kind, message = RuntimeError, f"{name}: {message}"
    error = kind(message) if message else kind()
    error.add_note(f"at {place.filename}:{place.lineno}")
    # With no columns, a traceback underlines nothing.
    where: dict[str, Any] = {"lineno": place.lineno, "end_lineno": place.lineno, "col_offset": -1, "end_col_offset": -1}
    statement = ast.Raise(ast.Name("error", ast.Load(), **where), None, **where)
    code = compile(ast.Module([statement], []), place.filename, "exec")
    exec(code.replace(co_name=place.function), {"error": error})  # noqa: S102
    raise error


def _usual_class(name: str) -> type[BaseException] | None:
    found = (getattr(home, name.rpartition(".")[2], None) for home in (builtins, np.linalg, np.exceptions))
    return next((kind for kind in found if isinstance(kind, type) and issubclass(kind, BaseException)), None)
