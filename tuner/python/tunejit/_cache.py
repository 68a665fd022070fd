"""The cache folder. `problems` has a folder for each function and shapes, and `libraries` one for each build.

`tune --pending` reads the problems. A process holds a shared lock on a folder while it needs it.
"""

import atexit
import contextlib
import fcntl
import functools
import os
import re
import shutil
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

from ._errors import Error

_PARTS = ("problems", "libraries")
_USUAL_CAP = "2GiB"
#: A build that is under way has no lock. It is taken for abandoned after this many seconds.
_LONGEST_BUILD = 3600


def root() -> Path:
    """`$TUNE_CACHE`, else `tune` in the user's cache folder, else a folder that goes with this process."""
    users = os.environ.get("XDG_CACHE_HOME", "")
    users = users if os.path.isabs(users) else os.path.expanduser("~/.cache")
    folder = Path(os.environ.get("TUNE_CACHE") or os.path.join(users, "tune")).absolute()
    try:
        _make(folder)
    except OSError as cause:
        return _stand_in(folder, cause.strerror or str(cause))
    return folder


def _make(folder: Path) -> None:
    for part in _PARTS:
        (folder / part).mkdir(0o700, parents=True, exist_ok=True)
        found = (folder / part).stat()
        # It holds the user's data, and code that will be loaded.
        if found.st_uid != os.geteuid() or not os.access(folder / part, os.W_OK):
            raise PermissionError("it is another user's, or read-only")
        if found.st_mode & 0o077:
            (folder / part).chmod(0o700)


@functools.cache
def _stand_in(folder: Path, why: str) -> Path:
    message = f"cannot use the cache {folder}: {why}. Nothing will outlast this process; name another in TUNE_CACHE"
    warnings.warn(message, RuntimeWarning, stacklevel=2)
    temporary, owner = Path(tempfile.mkdtemp(prefix="tunejit-")), os.getpid()
    atexit.register(lambda: shutil.rmtree(temporary, ignore_errors=True) if os.getpid() == owner else None)
    _make(temporary)
    return temporary


def cap() -> int:
    """In bytes, from `$TUNE_CACHE_SIZE`."""
    text = os.environ.get("TUNE_CACHE_SIZE") or _USUAL_CAP
    if not (size := re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", text.lower())):
        raise Error(f"TUNE_CACHE_SIZE is {text!r}; expected a size such as 500MB or 8GiB")
    return int(float(size[1]) * (1024 if size[3] else 1000) ** " kmgt".index(size[2] or " "))


@contextlib.contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Makes a folder if need be, marks it as just used, and keeps `trim` from it."""
    while True:
        folder.mkdir(0o700, exist_ok=True)
        with _lock(folder, fcntl.LOCK_SH) as is_held:
            if is_held:
                os.utime(folder)
                yield
                return


@contextlib.contextmanager
def alone_in(folder: Path) -> Iterator[bool]:
    """Whether nobody holds a folder. If so, nobody will until this ends."""
    with _lock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB) as is_held:
        yield is_held


@contextlib.contextmanager
def _lock(folder: Path, mode: int) -> Iterator[bool]:
    try:
        handle = os.open(folder, os.O_RDONLY)
    except FileNotFoundError:
        yield False
        return
    try:
        try:
            fcntl.flock(handle, mode)
            # Whoever had it before may have removed it.
            is_held = os.path.samestat(os.fstat(handle), folder.stat())
        except (BlockingIOError, FileNotFoundError):
            is_held = False
        except OSError:
            # This file system has no locks.
            is_held = True
        yield is_held
    finally:
        # Closing would not do, if another thread has forked meanwhile.
        with contextlib.suppress(OSError):
            fcntl.flock(handle, fcntl.LOCK_UN)
        os.close(handle)


def write(path: Path, text: str) -> None:
    """Others see the old text or the new."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as draft:
        draft.write(text)
    os.replace(draft.name, path)


def trim(folder: Path) -> None:
    """Removes what was least recently used, until the cache is within its cap."""
    entries = []
    for entry in (entry for part in _PARTS for entry in (folder / part).iterdir()):
        # Another process may be doing the same.
        with contextlib.suppress(OSError):
            entries.append((entry.stat().st_mtime, _bytes(str(entry)), entry))
    excess = sum(size for _, size, _ in entries) - cap()
    for used, size, entry in sorted(entries):
        if excess <= 0:
            break
        if entry.name.startswith(".") and time.time() - used < _LONGEST_BUILD:
            continue
        with alone_in(entry) as is_idle:
            if is_idle:
                shutil.rmtree(entry, ignore_errors=True)
                excess -= size


def _bytes(folder: str) -> int:
    with os.scandir(folder) as entries:
        return sum(_bytes(it.path) if it.is_dir(follow_symlinks=False) else it.stat().st_size for it in entries)
