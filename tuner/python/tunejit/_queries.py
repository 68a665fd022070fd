"""`search`, `best` and `trials`: the commands of those names, for any space."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tomli_w

from . import _command
from ._command import Duration, StrPath
from ._errors import Error


def search(
    space: StrPath | Mapping[str, Any],
    *,
    time: Duration | None = None,
    budget: int | None = None,
    sizes: Mapping[str, int | Sequence[int]] | None = None,
    backend: str | None = None,
    db: StrPath | None = None,
    progress: bool = True,
    **options: object,
) -> dict[str, Any]:
    """Searches a space, resuming from what the database holds, and gives what `tune --json` prints.

    `space` is a space file, a C file, a bundled example's name, or a dict of a space file's shape, whose paths count
    from the current folder. `sizes` are as `--set`. Any other flag is a keyword, as in `strategy="random"`.
    Ctrl-C keeps the trials. A search with no valid result raises `Error`.
    """
    with _as_file(space) as path:
        named = {"space": path, "time": time, "budget": budget, "set": _sets(sizes), "backend": backend}
        return _command.search(_command.flags(named | {"db": _command.database(db)} | options), progress)


def best(
    name: str | None = None, *, sizes: Mapping[str, int] | None = None, db: StrPath | None = None, **options: object
) -> list[dict[str, Any]]:
    """The winning trial of each problem and device, with the keys of `tune best --json`. Empty if there is none.

    Any other flag is a keyword, as in `backend="cpu"` or `nearest=True`.
    """
    return _query("best", name, sizes, db, options)


def trials(
    name: str | None = None, *, sizes: Mapping[str, int] | None = None, db: StrPath | None = None, **options: object
) -> list[dict[str, Any]]:
    """Every trial in the order stored, with the keys of `tune trials --json`. Empty if there is none.

    Any other flag is a keyword, as in `status="ok"`.
    """
    return _query("trials", name, sizes, db, options)


def _query(
    command: str, name: str | None, sizes: Mapping[str, int] | None, db: StrPath | None, options: dict[str, object]
) -> list[dict[str, Any]]:
    path = _command.database(db)
    if not os.path.exists(path):
        return []
    words = _command.flags({"db": path, "set": _sets(sizes)} | options) + ([] if name is None else ["--", name])
    rows: list[dict[str, Any]] = _command.ask(command, *words, may_be_empty=True)
    return rows


def _sets(sizes: Mapping[str, int | Sequence[int]] | None) -> list[str]:
    return [f"{name}={','.join(map(str, np.atleast_1d(value)))}" for name, value in (sizes or {}).items()]


@contextlib.contextmanager
def _as_file(space: StrPath | Mapping[str, Any]) -> Iterator[str]:
    if not isinstance(space, Mapping):
        yield os.fspath(space)
        return
    try:
        text = tomli_w.dumps({"name": "space"} | _plain(space))
    except TypeError as cause:
        raise Error(f"the space holds what a space file cannot: {cause}") from None
    # A file's paths count from its folder.
    folder = os.getcwd() if os.access(".", os.W_OK) else None
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=folder, prefix=".space-", suffix=".toml") as file:
        file.write(text)
        file.flush()
        yield file.name


def _plain(value: Any) -> Any:
    """With ranges, paths and NumPy's values in the types that TOML has."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value
