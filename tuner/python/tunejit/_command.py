"""Finding and running the `tune` command that came in this package's wheel."""

import contextlib
import functools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

from ._errors import Error

StrPath = str | os.PathLike[str]
#: Such as "10m", or seconds.
Duration = str | float | timedelta

_TRIAL = re.compile(r"\[\d+(/\d+)?\] ")


@functools.cache
def binary() -> str:
    """`$TUNE_BINARY`, else the one that was installed with this module. One on the `PATH` may be another version."""
    if named := os.environ.get("TUNE_BINARY"):
        return os.path.abspath(named)
    packages = Path(__file__).parents[1]
    # Where `pip install --target` puts it, then any PREFIX/lib/pythonX/site-packages, then an editable install.
    folders = [packages / "bin", packages.parent.parent.parent / "bin", Path(sysconfig.get_path("scripts"))]
    for folder in folders:
        if (folder / "tune").is_file():
            return str(folder / "tune")
    raise Error(f"there is no `tune` in {folders[-1]}; install tunejit again, or give its path in TUNE_BINARY")


def database(named: StrPath | None) -> str:
    """The same default as the command's."""
    return os.path.abspath(named or os.environ.get("TUNE_DB") or "tune.db")


def flags(options: Mapping[str, object]) -> list[str]:
    """`retry_failed=True` is `--retry-failed`, and a list repeats its flag. No value can pass for another flag."""
    words = []
    for name, given in options.items():
        flag = "--" + name.replace("_", "-")
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is True:
                words.append(flag)
            elif value is not None and value is not False:
                words.append(f"{flag}={value.total_seconds() if isinstance(value, timedelta) else value}")
    return words


def ask(*words: str, may_be_empty: bool = False) -> Any:
    """The JSON of a command that is soon over."""
    with _start(words, subprocess.PIPE) as process:
        try:
            printed, log = process.communicate()
        except BaseException:
            process.kill()
            raise
    if may_be_empty and process.returncode == 1 and printed.strip() == "[]":
        return []
    _check(process.returncode, log)
    return json.loads(printed)


def search(words: list[str], shows_progress: bool) -> dict[str, Any]:
    """The JSON of a search. After Ctrl-C it waits for the search to stop in order, and then raises."""
    log = []
    with tempfile.TemporaryFile() as printed, _start(words, printed) as process, _Progress() as progress:
        assert process.stderr is not None
        try:
            for line in process.stderr:
                if not _TRIAL.match(line):
                    log.append(line)
                # The exception will say the rest.
                shows_progress = shows_progress and not line.lstrip().startswith("error:")
                if shows_progress:
                    progress.show(line.rstrip("\n"))
        except BaseException:
            # A notebook interrupts only this process.
            process.send_signal(signal.SIGINT)
            try:
                process.stderr.read()
            except BaseException:
                process.kill()
                raise
            raise
        _check(process.wait(), "".join(log))
        printed.seek(0)
        report: dict[str, Any] = json.load(printed)
        return report


def _start(words: tuple[str, ...] | list[str], stdout: Any) -> "subprocess.Popen[str]":
    try:
        return subprocess.Popen(
            [binary(), "--json", *words],
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as cause:
        raise Error(f"cannot start {binary()}: {cause}") from None


def _check(status: int, log: str) -> None:
    if status in (130, -signal.SIGINT):
        raise KeyboardInterrupt
    if status:
        complaint = re.split(r"(?m)^\s*error: ", log, maxsplit=1)[-1].strip()
        raise Error(complaint or f"tune ended with status {status}")


class _Progress(contextlib.AbstractContextManager["_Progress"]):
    """On a terminal or in a notebook, each trial takes the line of the one before. A log keeps them all."""

    def __init__(self) -> None:
        self._is_live = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._width = 0

    def show(self, line: str) -> None:
        self._clear()
        is_passing = self._is_live and _TRIAL.match(line)
        if is_passing:
            line = line[: shutil.get_terminal_size().columns - 1]
            self._width = len(line)
        print(line, end="" if is_passing else "\n", file=sys.stderr, flush=True)

    def _clear(self) -> None:
        if self._width:
            print("\r" + " " * self._width, end="\r", file=sys.stderr, flush=True)
            self._width = 0

    def __exit__(self, *_: object) -> None:
        self._clear()
