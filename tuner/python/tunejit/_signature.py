"""Between a call and one value for each parameter."""

import ast
import inspect
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any


def _names(code: CodeType) -> tuple[tuple[str, ...], tuple[str, ...], str | None, str | None]:
    """The positional and keyword-only parameters, `*args` and `**kwargs`."""
    count = code.co_argcount + code.co_kwonlyargcount
    rest = iter(code.co_varnames[count:])
    star, double_star = (
        next(rest) if code.co_flags & it else None for it in (inspect.CO_VARARGS, inspect.CO_VARKEYWORDS)
    )
    return code.co_varnames[: code.co_argcount], code.co_varnames[code.co_argcount : count], star, double_star


def binder(function: FunctionType) -> Callable[..., tuple[Any, ...]]:
    """A function of the same parameters that gives their values. It is ten times as quick as `Signature.bind`."""
    code = function.__code__
    positional, keywords, star, double_star = _names(code)
    own = ast.arguments(
        [ast.arg(name) for name in positional[: code.co_posonlyargcount]],
        [ast.arg(name) for name in positional[code.co_posonlyargcount :]],
        ast.arg(star) if star else None,
        [ast.arg(name) for name in keywords],
        [None] * len(keywords),
        ast.arg(double_star) if double_star else None,
        [],
    )
    names = filter(None, [*positional, *keywords, star, double_star])
    tree = ast.Expression(ast.Lambda(own, ast.Tuple([ast.Name(name, ast.Load()) for name in names], ast.Load())))
    bind: FunctionType = eval(compile(ast.fix_missing_locations(tree), code.co_filename, "eval"), {})
    bind.__defaults__, bind.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    bind.__qualname__ = function.__qualname__
    return bind


def apply(function: FunctionType, arguments: tuple[Any, ...]) -> Any:
    """Calls it with what its `binder` gave."""
    positional, keywords, star, double_star = _names(function.__code__)
    values = iter(arguments)
    args = [next(values) for _ in positional]
    kwargs = {name: next(values) for name in keywords}
    return function(*args, *(next(values) if star else ()), **kwargs, **(next(values) if double_star else {}))
