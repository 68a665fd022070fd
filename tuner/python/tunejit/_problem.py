"""A program at one call's types, shapes and sizes: its space file, its library, and its record for `tune --pending`."""

import contextlib
import functools
import hashlib
import itertools
import json
import os
import re
import shlex
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from . import _cache, _command
from ._constants import element
from ._library import Library, load
from ._program import Program, fresh_name
from ._queries import best

#: One call's data may take this share of the cache.
_DATA_SHARE = 0.25
SCALAR_TYPES = {"i64": np.int64, "f64": np.float64, "c128": np.complex128}


class Problem:
    """Its folder is named by a hash of all that is translated, so no edit can reach an old kernel."""

    def __init__(self, program: Program, leaves: list[Any], backend: str, db: str) -> None:
        self.program, self.backend, self.db = program, backend, db
        self._sizes: dict[str, int] = {}
        self._arrays: dict[str, str] = {}
        names, shown = set(program.names), []
        for (name, kind), value in zip(program.leaves, leaves, strict=True):
            if kind == "size":
                self._sizes[name] = int(value)
                shown.append(f"{name}={value}")
            elif kind == "array":
                # Extents have names, so that other shapes are other sizes of one program.
                extents = {fresh_name(f"{name}_{axis}", names): size for axis, size in enumerate(value.shape or (1,))}
                self._sizes |= extents
                self._arrays[name] = f"{element(value.dtype)}[{', '.join(extents)}]"
                shown.append(f"{name}: {element(value.dtype)}{list(value.shape)}")
            elif kind != "literal":
                self._arrays[name] = f"{kind}[]"
                shown.append(f"{name}: {kind}")
        self.label = f"{program.place.function}({', '.join(shown)})"
        # `tune` makes the problem's name from its file's.
        stem = "_".join(re.findall("[A-Za-z0-9]+", program.place.function))[:100] or "kernel"
        self._space, self._cache = f"{stem}.toml", _cache.root()
        self._folder = self._cache / "problems" / f"{stem}-{_digest(program.text, self._space_text())}"

    def library(self) -> tuple[dict[str, Any], Library]:
        """What `tune kernel` says, and its library. Raises if the program cannot be translated."""
        noted = self._folder / f"kernel-{_digest(self.backend, self.db, _toolchain())}.json"
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            answer = json.loads(noted.read_text())
            if answer["winners"] == self._winners(answer["name"]):
                os.utime(self._folder)
                return answer, _load(answer)
        try:
            with _cache.holding(self._folder):
                return self._build(noted)
        finally:
            _cache.trim(self._cache)

    def _build(self, noted: Path) -> tuple[dict[str, Any], Library]:
        _cache.write(self._folder / "model.py", self.program.text)
        _cache.write(self._folder / self._space, self._space_text())
        options = {"space": self._folder / self._space, "out": self._cache / "libraries", "backend": self.backend}
        for attempts_left in reversed(range(3)):
            stamp = _stamp(self.db, self.db + "-wal")
            answer = _command.ask("kernel", *_command.flags(options | {"db": self.db}))
            if "refusal" in answer:
                self.program.refuse(answer["refusal"])
            # Another process may have trimmed the library away.
            if not attempts_left or os.path.exists(answer["library"]):
                break
        library, answer["winners"] = _load(answer), self._winners(answer["name"])
        # A search that ended meanwhile may have a winner that this answer lacks.
        if stamp == _stamp(self.db, self.db + "-wal"):
            _cache.write(noted, json.dumps(answer))
        return answer, library

    def _winners(self, name: str) -> str:
        """Changes whenever another configuration might be chosen."""
        return _digest([(it["id"], it["config"]) for it in best(name, db=self.db, backend=self.backend)])

    @contextlib.contextmanager
    def recording(self, leaves: list[Any]) -> Iterator[None]:
        """Records the call that is made inside it, with its data from before, unless it raises."""
        with contextlib.ExitStack() as stack:
            draft = None
            with self._only_warning():
                stack.enter_context(_cache.holding(self._folder))
                if not (self._folder / "data" / self._space).exists():
                    draft = stack.enter_context(self._draft(leaves, _DATA_SHARE * _cache.cap()))
            yield
            with self._only_warning():
                self._record(draft)
        if draft:
            _cache.trim(self._cache)

    @contextlib.contextmanager
    def searchable(self, leaves: list[Any]) -> Iterator[Path]:
        """A space file with all of this call's data. If that fits, it then becomes the record, so a search resumes."""
        fits = sum(leaves[number].nbytes for number in self.program.arrays) <= _DATA_SHARE * _cache.cap()
        if fits:
            with _cache.alone_in(self._folder) as is_idle:
                if is_idle:
                    shutil.rmtree(self._folder / "data", ignore_errors=True)
        with _cache.holding(self._folder), self._draft(leaves, float("inf")) as draft:
            if fits and not (self._folder / "data").exists():
                self._record(draft)
            yield (draft if draft.exists() else self._folder / "data") / self._space
        _cache.trim(self._cache)

    @contextlib.contextmanager
    def _draft(self, leaves: list[Any], room: float) -> Iterator[Path]:
        """A folder with a space file and the data that fits. The rest is to be random, within its range."""
        with tempfile.TemporaryDirectory(dir=self._folder, ignore_cleanup_errors=True) as name:
            folder, inputs = Path(name), dict[str, Any]()
            values = {
                leaf.name: np.atleast_1d(value) if leaf.kind == "array" else SCALAR_TYPES[leaf.kind](value)
                for leaf, value in zip(self.program.leaves, leaves, strict=True)
                if leaf.name in self._arrays
            }
            # Integers first, since they are the likeliest to steer the program.
            for name, array in sorted(values.items(), key=lambda it: (it[1].dtype.kind in "fc", it[1].nbytes)):
                if array.size and (array.nbytes <= room or not array.ndim):
                    room -= array.nbytes
                    np.save(folder / f"{name}.npy", np.asarray(array, array.dtype.newbyteorder("="), order="C"))
                    inputs[name] = {"file": f"{name}.npy"}
                elif array.size and array.dtype.kind in "iuf":
                    least, most = array.min().item(), array.max().item()
                    if -(2**63) <= least <= most < 2**63:
                        inputs[name] = {"min": least, "max": most}
            (folder / "model.py").write_text(self.program.text, encoding="utf-8")
            (folder / self._space).write_text(self._space_text(inputs), encoding="utf-8")
            yield folder

    def _record(self, draft: Path | None) -> None:
        if draft:
            # If another process has been quicker, its data does as well.
            with contextlib.suppress(OSError):
                draft.rename(self._folder / "data")
        if not (self._folder / "data").exists():
            return
        place = self.program.place
        request = {
            "label": self.label,
            "space": f"data/{self._space}",
            "backend": self.backend,
            "db": self.db,
            "origin": _digest(place.filename, self.program.qualified_name),
            "version": _digest(self.program.version),
        }
        _cache.write(self._folder / f"request-{_digest(self.backend, self.db)}.json", json.dumps(request))

    @contextlib.contextmanager
    def _only_warning(self) -> Iterator[None]:
        """A full disk is no reason to fail a call."""
        try:
            yield
        except OSError as cause:
            warnings.warn(f"cannot record {self.label} for `tune --pending`: {cause}", RuntimeWarning, stacklevel=2)

    def _space_text(self, inputs: dict[str, Any] | None = None) -> str:
        program = {"source": "model.py", "entry": self.program.entry.name, "jit": True}
        tables = {"sizes": self._sizes, "arrays": self._arrays, "inputs": inputs, "program": program}
        return tomli_w.dumps({name: table for name, table in tables.items() if table})


def _load(answer: dict[str, Any]) -> Library:
    path = Path(answer["library"])
    with _cache.holding(path.parent):
        if path.stat().st_size != answer["bytes"]:
            raise OSError(f"{path} has been damaged")
        return load(answer)


def _toolchain() -> list[object]:
    """What makes a library unfit, or no longer the best guess. Several machines may share a home folder."""
    compiler = os.environ.get("CC") or "cc"
    programs = [_command.binary()]
    with contextlib.suppress(ValueError):
        programs += filter(None, map(shutil.which, shlex.split(compiler)))
    return [compiler, _stamp(*programs), _processor(), len(os.sched_getaffinity(0))]


@functools.cache
def _processor() -> list[str]:
    with contextlib.suppress(OSError), open("/proc/cpuinfo", encoding="utf-8") as about:
        first = itertools.takewhile(str.strip, about)
        return [line for line in first if line.startswith(("model name", "flags", "Features", "CPU part"))]
    return [os.uname().nodename]


def _stamp(*paths: str) -> list[object]:
    """An empty file counts as none, since reading a database may leave an empty log."""
    stamps: list[object] = []
    for path in paths:
        with contextlib.suppress(OSError):
            if (found := os.stat(path)).st_size:
                stamps.append((path, found.st_size, found.st_mtime_ns))
    return stamps


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
