"""Each test has its own folder and database. They share one cache, unless they ask for `own_cache`."""

import importlib
import subprocess
import sys
import textwrap

import pytest
from tunejit import _command


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TUNE_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("TUNE_LOCK_DIR", str(tmp_path_factory.mktemp("locks")))
    for name in ("TUNE_DB", "TUNE_CACHE_SIZE", "CC"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TUNE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def builds(monkeypatch):
    """Gains an entry whenever `tune` is asked for a kernel."""
    asked, ask = [], _command.ask

    def counting(command, *words, **options):
        asked.extend([words] if command == "kernel" else [])
        return ask(command, *words, **options)

    monkeypatch.setattr(_command, "ask", counting)
    return asked


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Writes a module, and imports it."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    names = []

    def write(name, text):
        (tmp_path / f"{name}.py").write_text(textwrap.dedent(text).lstrip("\n"))
        importlib.invalidate_caches()
        names.append(name)
        sys.modules.pop(name, None)
        return importlib.import_module(name)

    yield write
    for name in names:
        sys.modules.pop(name, None)


@pytest.fixture
def script(tmp_path):
    """Runs a script in a new Python, and gives what it prints."""

    def run(text, *words):
        (tmp_path / "script.py").write_text(textwrap.dedent(text))
        done = subprocess.run(
            [sys.executable, "script.py", *words], capture_output=True, text=True, check=False, timeout=300
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
