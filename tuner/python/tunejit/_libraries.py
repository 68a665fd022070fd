"""Which modules are left to the front end to know, and are not gathered as the user's own code."""

import os
import sys
from types import ModuleType

_PACKAGES = {"numpy", "scipy", "numba", "tunejit"}
#: The public homes of objects whose `__module__` is a private one, or missing.
_HOMES = ("builtins", "numpy", "numpy.linalg", "math", "cmath", "operator", "numba", "scipy.special")


def is_library(name: object) -> bool:
    package = str(name).partition(".")[0]
    if package in _PACKAGES:
        return True
    if package not in sys.stdlib_module_names or package not in sys.modules:
        return False
    # The user's `wave.py` is not the standard one.
    file = getattr(sys.modules[package], "__file__", None)
    return file is None or file.startswith(os.path.dirname(os.__file__) + os.sep)


def home_of(value: object, called: str) -> tuple[str, str] | None:
    """The library module that has this very object, and its name there. The user has it as `called`."""
    if isinstance(value, ModuleType):
        return None
    own = getattr(value, "__module__", None)
    for module in (*_HOMES, *([own] if isinstance(own, str) and is_library(own) else [])):
        members = vars(sys.modules[module]) if module in sys.modules else {}
        for name in (called, getattr(value, "__name__", None)):
            if isinstance(name, str) and members.get(name) is value:
                return module, name
    return None
