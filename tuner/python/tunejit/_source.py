"""The definition of a function, as it was when Python compiled it. Its file may have been edited since."""

import __future__

import ast
import contextlib
import copy
import dis
import functools
import inspect
import linecache
import os
import sys
import time
import tokenize
import warnings
import weakref
from collections.abc import Iterator
from types import CodeType
from typing import Any

from ._errors import Place, Unsupported

Definition = ast.FunctionDef | ast.Lambda

_IMPORTED = time.time()
#: These have the place of the whole function, or none.
_FRAMING = {"RESUME", "RETURN_VALUE", "COPY_FREE_VARS", "MAKE_CELL", "RETURN_GENERATOR", "POP_TOP"}
_NOT_PLAIN = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR

#: The texts that each file had when a function in it was decorated.
_remembered: dict[str, list[str]] = {}
_found: "weakref.WeakKeyDictionary[CodeType, tuple[Definition, list[str]]]" = weakref.WeakKeyDictionary()


def remember(code: CodeType) -> None:
    """Keeps the text of a function's file, so that the user may edit that while the program runs."""
    texts = _remembered.setdefault(code.co_filename, [])
    if (text := _on_disk(code.co_filename)) and text not in texts:
        texts.insert(0, text)


def definition(code: CodeType) -> tuple[Definition, list[str]]:
    """A copy of the syntax that compiles to this very code, and the lines of its file."""
    if code not in _found:
        _found[code] = _find(code)
    node, lines = _found[code]
    return copied(node), lines


def copied(node: Any) -> Any:
    """A tree's copy. `deepcopy` would run out of stack on a sum of 200 terms."""
    if isinstance(node, list):
        return [copied(item) for item in node]
    if not isinstance(node, ast.AST):
        return node
    twin = copy.copy(node)
    for name, child in ast.iter_fields(node):
        setattr(twin, name, copied(child))
    return twin


def _find(code: CodeType) -> tuple[Definition, list[str]]:
    place = Place(code.co_filename, code.co_firstlineno, code.co_name, "")
    if code.co_flags & _NOT_PLAIN:
        raise Unsupported(f"`{code.co_name}` is a generator or a coroutine", place)
    has_text = False
    for text in filter(None, _texts(code)):
        has_text = True
        if node := _within(text, code):
            return node, text.split("\n")
    if has_text:
        reason = f"this file is no longer the source of `{code.co_name}`; reload its module, or start Python again"
    else:
        reason = f"Python has not kept the source of `{code.co_name}`; define it in a file or a notebook"
    raise Unsupported(reason, place)


def _texts(code: CodeType) -> Iterator[str]:
    yield from _remembered.get(code.co_filename, [])
    # Notebooks keep their cells here.
    yield "".join(linecache.getlines(code.co_filename))
    yield _on_disk(code.co_filename)
    with contextlib.suppress(OSError):
        yield "".join(inspect.findsource(code)[0])
    if code.co_filename == "<string>" and sys.argv[:1] == ["-c"] and len(sys.argv) <= len(sys.orig_argv):
        yield sys.orig_argv[-len(sys.argv)]


def _on_disk(filename: str) -> str:
    try:
        with tokenize.open(filename) as file:
            return file.read()
    except (OSError, SyntaxError, ValueError):
        return ""


def _within(text: str, code: CodeType) -> Definition | None:
    tree = _parse(text)
    for statement in tree.body:
        if (statement.end_lineno or 0) < code.co_firstlineno:
            continue
        if not (node := _locate(statement, code)):
            continue
        flags = code.co_flags & __future__.annotations.compiler_flag
        # A file is compiled whole, and a notebook's cell a statement at a time. The instructions differ.
        if code in _compiled(tree, flags) or code in _compiled(ast.Module([statement], []), flags):
            return node
        if _is_rewritten_by_pytest(code):
            return node
    return None


@functools.lru_cache(8)
def _parse(text: str) -> ast.Module:
    try:
        return ast.parse(text, _silent_file())
    except (SyntaxError, ValueError):
        return ast.Module([], [])


@functools.lru_cache(8)
def _compiled(tree: ast.Module, flags: int) -> set[CodeType]:
    try:
        top = compile(tree, _silent_file(), "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except SyntaxError:
        return set()
    return set(_nested(top))


def _silent_file() -> str:
    """A name under which the user does not get a file's warnings again. `catch_warnings` is not safe among threads."""
    warnings.filterwarnings("ignore", module="<tunejit>")
    return "<tunejit>"


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _is_rewritten_by_pytest(code: CodeType) -> bool:
    """Its `assert` then compiles to other instructions, and only the file's age can vouch for the text."""
    is_rewritten = any("@pytest_ar" in inner.co_names for inner in _nested(code))
    return is_rewritten and os.path.exists(code.co_filename) and os.path.getmtime(code.co_filename) < _IMPORTED


def _first_line(node: ast.FunctionDef) -> int:
    return node.decorator_list[0].lineno if node.decorator_list else node.lineno


def _locate(statement: ast.stmt, code: CodeType) -> Definition | None:
    nodes = list(ast.walk(statement))
    if code.co_name != "<lambda>":
        named = (node for node in nodes if isinstance(node, ast.FunctionDef) and node.name == code.co_name)
        return next((it for it in named if _first_line(it) == code.co_firstlineno), None)
    # A line may have several. This is the innermost one whose body holds all the instructions.
    spots = [it.positions for it in dis.get_instructions(code) if it.opname not in _FRAMING and it.positions]
    spans = [((it.lineno, it.col_offset), (it.end_lineno, it.end_col_offset)) for it in spots if it.end_col_offset]

    def holds_all(body: ast.expr) -> bool:
        first, last = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
        return all(first <= start and end <= last for start, end in spans)

    on_line = [node for node in nodes if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno]
    fitting = [node for node in on_line if holds_all(node.body)]
    return fitting[-1] if fitting and (spans or len(fitting) == 1) else None
