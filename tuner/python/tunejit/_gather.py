"""Gathers a function, its helpers and its constants into a `Program`, and notes all that was read on the way."""

import ast
import builtins
import inspect
import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from types import FunctionType, MethodType, ModuleType
from typing import Any, Literal

import numpy as np

from . import _source
from ._constants import element, fits_i64, numpy_type, spell, spell_array
from ._errors import Place, Unsupported
from ._libraries import home_of, is_library
from ._program import Leaf, Program, fresh_name, plain_name
from ._reads import MISSING, Reader, Reads, Ref
from ._scopes import Chain, Outsider, assigned, body_of, parameters, place_of, placed_like

#: A global array of up to this many cells is spelt out, so that a lattice's directions are constants.
_MOST_LITERAL_CELLS = 256
#: The numbers of a longer tuple or list among the arguments are compiled in.
_MOST_FREE_ITEMS = 16
#: Marks a name that is settled only when all others are known. No identifier has it.
_DRAFT = "#"
#: The module that the user's own exceptions are said to come from. The front end only hands their names back.
_EXCEPTIONS = "own_exceptions"


@dataclass(eq=False)
class Model:
    """A program, and the test of whether it stands for a call."""

    program: Program
    reads: Reads
    #: Which of the values read are the program's leaves, and their labels.
    indices: list[int]
    labels: list[str]
    #: The numbers and small arrays that are compiled in and need not be, by label.
    fixed: dict[str, Hashable]
    literal_arrays: set[str]
    #: Whether it passes what keeps changing, and so is only for calls that no other model serves.
    is_last_resort: bool = False

    def leaves(self, function: FunctionType, arguments: tuple[Any, ...]) -> list[Any] | None:
        values = self.reads.repeat(function, arguments)
        return None if values is None else [values[index] for index in self.indices]


def gather(
    function: FunctionType, arguments: tuple[Any, ...], loose: frozenset[str], fixes_floats: bool = False
) -> tuple[Model, list[Any]]:
    """The model and its leaves. `arguments` has one value for each parameter, and `loose` labels are not compiled in."""
    gatherer = _Gatherer(function, arguments, loose, fixes_floats)
    try:
        return gatherer.run()
    except RecursionError:
        raise Unsupported(
            "an expression is nested too deeply; split it, or raise Python's recursion limit", gatherer.place
        ) from None


def original(value: Any) -> Any:
    """The function inside one of our decorators or Numba's."""
    is_wrapper = type(value).__module__.partition(".")[0] in ("tunejit", "numba")
    return getattr(value, "py_func", value) if is_wrapper else value


class _Gatherer:
    def __init__(
        self, function: FunctionType, arguments: tuple[Any, ...], loose: frozenset[str], fixes_floats: bool
    ) -> None:
        self.reader, self.loose, self.fixes_floats = Reader(function, arguments), loose, fixes_floats
        self.statements: list[ast.stmt] = []
        self.leaves: list[tuple[Leaf, Ref]] = []
        self.fixed: dict[str, Hashable] = {}
        self.literal_arrays: set[str] = set()
        self.obstacles: dict[str, str] = {}
        self.exceptions: dict[str, type[BaseException]] = {}
        #: The names that the user's text has, and keeps.
        self.kept: set[str] = set()
        self.drafts: list[str] = []
        self.named: dict[Hashable, str] = {}
        #: Where the value in hand is used.
        self.place = Place(function.__code__.co_filename, function.__code__.co_firstlineno, function.__name__, "")

    def run(self) -> tuple[Model, list[Any]]:
        function = self.reader.function
        name, node = self.draft(function.value.__name__), self.definition(function)
        version, place = ast.dump(node), place_of(node)
        self.place = place
        body, own, prologue, objects = body_of(node), [], [], {}
        rebound = assigned(body)
        for number, parameter in enumerate(it.arg for it in parameters(node)):
            ref = self.reader.read(self.reader.arguments, number, operator.itemgetter(number), parameter)
            if _is_namespace(ref.value) and parameter not in rebound:
                objects[parameter] = ref
                continue
            value = self.value(ref, parameter if plain_name(parameter) == parameter else None)
            if self.leaves and self.leaves[-1][0].name == parameter:
                own.append(ast.arg(parameter))
            if not (isinstance(value, ast.Name) and value.id == parameter):
                prologue.append(_assignment(parameter, value))
        body = self.body(function, node, objects)
        entry = _function(name, ast.arguments([], own, None, [], [], None, []), prologue + body)
        tree = ast.Module([*self.statements, placed_like(entry, node)], [])
        names = self.settle(tree)
        program = Program(
            tree,
            tuple(Leaf(names.get(leaf.name, leaf.name), leaf.kind) for leaf, _ in self.leaves),
            self.kept,
            {names[name]: reason for name, reason in self.obstacles.items()},
            {f"{_EXCEPTIONS}.{names[name]}": kind for name, kind in self.exceptions.items()},
            place,
            # Lambdas have nothing but their text to tell them apart.
            version if isinstance(node, ast.Lambda) else function.value.__code__.co_qualname,
            version,
        )
        indices, labels = [ref.index for _, ref in self.leaves], [ref.label for _, ref in self.leaves]
        model = Model(program, self.reader.reads, indices, labels, self.fixed, self.literal_arrays)
        return model, [ref.value for _, ref in self.leaves]

    def draft(self, wish: str) -> str:
        self.drafts.append(f"{wish}{_DRAFT}{len(self.drafts)}")
        return self.drafts[-1]

    def settle(self, tree: ast.Module) -> dict[str, str]:
        names = {draft: fresh_name(draft.rpartition(_DRAFT)[0], self.kept) for draft in self.drafts}
        for node in ast.walk(tree):
            for field in ("id", "name", "asname"):
                if getattr(node, field, None) in names:
                    setattr(node, field, names[getattr(node, field)])
        return names

    def attribute(self, ref: Ref, name: str, is_given: bool | None = None) -> Ref:
        return self.reader.read(ref, name, lambda it: getattr(it, name, MISSING), f"{ref.label}.{name}", is_given)

    def slot(self, ref: Ref, name: str, is_given: bool | None = None) -> Ref:
        """An attribute that every object of its type has, which is quicker to read."""
        return self.reader.read(ref, name, operator.attrgetter(name), ref.label, is_given)

    def entry_of(self, ref: Ref, key: Hashable, label: str) -> Ref:
        return self.reader.read(ref, ("get", key), operator.methodcaller("get", key, MISSING), label)

    # Functions

    def definition(self, function: Ref) -> _source.Definition:
        code = self.slot(function, "__code__")
        self.reader.keep(code)
        node, lines = _source.definition(code.value)
        for part in ast.walk(node):
            if line := getattr(part, "lineno", None):
                place = Place(code.value.co_filename, line, code.value.co_name, lines[line - 1].strip())
                part.place = place  # type: ignore[attr-defined]
        return node

    def body(self, function: Ref, node: _source.Definition, objects: dict[str, Ref]) -> list[ast.stmt]:
        """`objects` are the parameters whose attributes are looked up now."""

        def resolve(chain: Chain, is_global: bool) -> ast.expr:
            assert isinstance(chain[0], ast.Name)
            name, self.place = chain[0].id, place_of(chain[0])
            ref = objects[name] if name in objects and not is_global else self.variable(function, name, is_global)
            return self.resolve(chain, ref)

        body = body_of(node)
        for part in ast.walk(node):
            if isinstance(part, ast.Nonlocal) and objects.keys() & part.names:
                raise Unsupported("an object's name cannot be `nonlocal`", place_of(part))
        outsider = Outsider(({it.arg for it in parameters(node)} | assigned(body)) - objects.keys(), resolve)
        body = outsider.block(body)
        self.kept |= outsider.locals
        return body

    def variable(self, function: Ref, name: str, is_global: bool) -> Ref:
        cells = function.value.__code__.co_freevars
        if name in cells and not is_global:
            return self.reader.read(function, ("cell", name), _cell(cells.index(name)), name, False)
        return self.entry_of(self.reader.first_sight(self.slot(function, "__globals__", False)), name, name)

    def helper(self, function: Ref, owner: Ref | None = None) -> ast.expr:
        """With an `owner` it is a method, whose first parameter goes."""
        function, owner = self.reader.first_sight(function), owner and self.reader.first_sight(owner)
        key = ("def", function.index, owner and owner.index)
        if key in self.named:
            return _name(self.named[key])
        try:
            node = self.definition(function)
        except Unsupported as refusal:
            return self.obstacle(function, f"{refusal.reason} ({refusal.filename})")
        own, objects = node.args, {}
        positional = own.posonlyargs or own.args
        if owner and (not positional or positional[0].arg in assigned(body_of(node))):
            return self.obstacle(function, f"`{function.label}` has no `self`, or assigns to it")
        is_lambda = isinstance(node, ast.Lambda)
        name = self.named[key] = self.draft(function.label if is_lambda else function.value.__code__.co_name)
        if owner:
            objects[positional.pop(0).arg] = owner
        for parameter in parameters(node):
            parameter.annotation = None
        self.defaults(function, own)
        self.statements.append(placed_like(_function(name, own, self.body(function, node, objects)), node))
        return _name(name)

    def defaults(self, function: Ref, own: ast.arguments) -> None:
        """They have the values that they got when the function was defined."""
        given = self.slot(function, "__defaults__", False)
        values = [] if given.value is None else self.items(given)
        own.defaults = values[max(0, len(values) - len(own.posonlyargs) - len(own.args)) :]
        if own.kwonlyargs:
            given = self.slot(function, "__kwdefaults__", False)
            refs = [None if given.value is None else self.entry_of(given, it.arg, it.arg) for it in own.kwonlyargs]
            own.kw_defaults = [self.value(ref) if ref and ref.value is not MISSING else None for ref in refs]

    # Names and attributes

    def resolve(self, chain: Chain, ref: Ref) -> ast.expr:
        """Follows a chain through the user's modules, objects and dicts. The rest of it is for the front end."""
        done, owner, value = 0, None, None
        for link in chain[1:]:
            if isinstance(link, ast.Attribute) and _is_namespace(ref.value):
                ref, owner = self.reader.first_sight(ref), ref
                if isinstance(inspect.getattr_static(type(ref.value), link.attr, None), property):
                    # It may depend on what the kernel changes, so it is a part of the kernel.
                    getter = self.reader.read(ref, ("fget", link.attr), _getter(link.attr), link.attr)
                    value, done = ast.Call(self.method(getter, ref), [], []), done + 1
                    break
                ref = self.attribute(ref, link.attr)
            elif isinstance(link, ast.Subscript) and type(ref.value) is dict and isinstance(link.slice, ast.Constant):
                ref, owner = self.entry_of(ref, link.slice.value, f"{ref.label}[{link.slice.value!r}]"), ref
            else:
                break
            done += 1
        last: Any = chain[done]
        if not isinstance(last.ctx, ast.Load):
            if value is not None or not (hasattr(last, "is_augmented") and isinstance(ref.value, np.ndarray)):
                raise Unsupported(f"a kernel cannot assign to `{ast.unparse(last)}`, which outlives it", place_of(last))
            # `a += b` on an array changes its cells, and binds the same array again.
            return placed_like(ast.Subscript(self.name(ref), ast.Constant(...), ast.Store()), last)  # type: ignore[no-any-return]
        if ref.value is MISSING and owner is None:
            # A builtin, or else a NameError.
            self.kept.add(last.id)
            return chain[-1]
        value = placed_like(value or self.name(ref), last)
        if done + 1 == len(chain):
            return value  # type: ignore[no-any-return]
        chain[done + 1].value = value  # type: ignore[attr-defined]
        return chain[-1]

    def name(self, ref: Ref) -> ast.expr:
        """A module-level name for a value."""
        if ref.index not in self.named:
            value = self.value(ref)
            self.named[ref.index] = (
                value.id if isinstance(value, ast.Name) else self.define(self.draft(ref.label), value)
            )
        return _name(self.named[ref.index])

    def define(self, name: str, value: ast.expr) -> str:
        self.statements.append(_assignment(name, value))
        self.statements[-1].place = self.place  # type: ignore[attr-defined]
        return name

    def imported(self, module: str, member: str | None, wish: str) -> ast.expr:
        if (module, member) not in self.named:
            name = self.named[module, member] = self.draft(wish)
            if module == "builtins" and member:
                self.define(name, _name(member))
            else:
                alias = ast.alias(member or module, name)
                self.statements.insert(0, ast.ImportFrom(module, [alias], 0) if member else ast.Import([alias]))
        return _name(self.named[module, member])

    def obstacle(self, ref: Ref, reason: str) -> ast.expr:
        name = self.draft(ref.label)
        self.obstacles[name] = reason
        return _name(name)

    # Values

    def value(self, ref: Ref, parameter: str | None = None) -> ast.expr:
        """An expression for a value that is used as a whole. If it is a leaf, that may be the entry's `parameter`."""
        value, label = ref.value, ref.label
        if type(value) in (np.ndarray, np.memmap):
            return self.array(ref, parameter)
        if kind := _number_kind(value):
            return self.number(ref, kind, parameter)
        if (text := spell(value)) and not (ref.is_given and type(value) is tuple and len(value) <= _MOST_FREE_ITEMS):
            return self.constant(ref, text)
        if type(value) is tuple or _is_named_tuple(value):
            return ast.Tuple(self.items(ref), ast.Load())
        if type(value) in (list, dict):
            return self.container(ref)
        if isinstance(value, ModuleType) and is_library(value.__name__):
            self.reader.keep(ref)
            return self.imported(value.__name__, None, label)
        if home := home_of(value, label.rpartition(".")[2]):
            self.reader.keep(ref)
            return self.imported(*home, home[1])
        if original(value) is not value:
            return self.value(self.slot(ref, "py_func"))
        if isinstance(value, MethodType):
            return self.method(self.slot(ref, "__func__"), self.slot(ref, "__self__"))
        if isinstance(value, FunctionType):
            return self.method(ref, None)
        if isinstance(value, type) and issubclass(value, BaseException):
            self.reader.keep(ref)
            self.exceptions[name := self.draft(value.__name__)] = value
            self.statements.insert(0, ast.ImportFrom(_EXCEPTIONS, [ast.alias(name)], 0))
            return _name(name)
        if value is MISSING:
            return self.obstacle(ref, f"there is no `{label}`")
        hint = "; it can read its attributes, and pass those on" if _is_namespace(value) and not callable(value) else ""
        return self.obstacle(ref, f"`{label}` is a {type(value).__qualname__}, which a kernel cannot hold{hint}")

    def method(self, function: Ref, owner: Ref | None) -> ast.expr:
        if isinstance(function.value, FunctionType) and not is_library(function.value.__globals__.get("__name__")):
            return self.helper(function, owner)
        return self.obstacle(function, f"`{function.label}` belongs to a library, and is not translated")

    def constant(self, ref: Ref, text: str) -> ast.expr:
        self.reader.keep(ref, lambda other: spell(other) == text)
        return self.parse(text)

    def parse(self, text: str) -> ast.expr:
        tree = ast.parse(text, mode="eval").body
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute):
                node.value = self.imported("numpy", None, "np")
        return tree

    def leaf(self, ref: Ref, kind: Any, parameter: str | None) -> ast.Name:
        known = next((leaf.name for leaf, other in self.leaves if other is ref), None)
        if known is None:
            self.leaves.append((Leaf(known := parameter or self.draft(ref.label), kind), ref))
        return _name(known)

    def number(self, ref: Ref, kind: Literal["i64", "f64", "c128"], parameter: str | None) -> ast.expr:
        value, is_loose = ref.value, ref.label in self.loose
        if kind == "f64" and self.fixes_floats:
            return self.constant(ref, str(spell(value)))
        if not is_loose and (kind == "i64" or not ref.is_given):
            self.fixed[ref.label] = spell(value)
            if not ref.is_given:
                return self.constant(ref, str(spell(value)))
        elif kind == "i64":
            self.reader.require(ref, fits_i64)
        leaf = self.leaf(ref, "size" if kind == "i64" and not is_loose else kind, parameter)
        return ast.Call(self.parse(numpy_type(value.dtype)), [leaf], []) if isinstance(value, np.generic) else leaf

    def array(self, ref: Ref, parameter: str | None) -> ast.expr:
        array = ref.value
        if not element(array.dtype):
            return self.obstacle(ref, f"`{ref.label}` is an array of {array.dtype}, which a kernel cannot hold")
        if ref.is_given or ref.label in self.loose or not 0 < array.size <= _MOST_LITERAL_CELLS:
            leaf = self.leaf(ref, "array", parameter)
            # No axes would mean a Python scalar, so such an array is passed with one.
            return leaf if array.ndim else ast.Call(ast.Attribute(leaf, "reshape", ast.Load()), [self.parse("()")], [])
        dtype, shape, cells = self.fixed[ref.label] = array.dtype, array.shape, array.tobytes()
        self.reader.require(ref, lambda it: it.shape == shape and it.dtype == dtype and it.tobytes() == cells)
        self.literal_arrays.add(ref.label)
        is_new, leaf = all(other is not ref for _, other in self.leaves), self.leaf(ref, "literal", None)
        if is_new:
            self.define(leaf.id, self.parse(spell_array(array)))
        return leaf

    def items(self, ref: Ref) -> list[ast.expr]:
        """Of a tuple or a list."""
        items, length = tuple(ref.value), len(ref.value)
        if (text := spell(items)) and not (ref.is_given and length <= _MOST_FREE_ITEMS):
            self.reader.require(ref, _same_constants(items, text))
            return [self.parse(str(spell(item))) for item in items]
        self.reader.require(ref, lambda other: len(other) == length)
        refs = [self.reader.read(ref, at, operator.itemgetter(at), f"{ref.label}[{at}]") for at in range(length)]
        return [self.value(it) for it in refs]

    def container(self, ref: Ref) -> ast.expr:
        """A list or a dict. It goes to the module's level, where the front end lets nothing change it."""
        ref = self.reader.first_sight(ref)
        if ("container", ref.index) not in self.named:
            value: ast.expr
            keys = tuple(ref.value)
            if type(ref.value) is dict and not spell(keys):
                return self.obstacle(ref, f"`{ref.label}` has keys that are no constants")
            name = self.named["container", ref.index] = self.draft(ref.label)
            if type(ref.value) is dict:
                self.reader.require(ref, _same_constants(keys, str(spell(keys))))
                values = [self.value(self.entry_of(ref, key, f"{ref.label}[{key!r}]")) for key in keys]
                value = ast.Dict([self.parse(str(spell(key))) for key in keys], values)
            else:
                value = ast.List(self.items(ref), ast.Load())
            self.define(name, value)
        return _name(self.named["container", ref.index])


def _number_kind(value: object) -> Literal["i64", "f64", "c128"] | None:
    """How a number is passed at run time."""
    is_numpy = isinstance(value, np.generic) and element(value.dtype)
    if type(value) is int or (is_numpy and isinstance(value, np.integer)):
        return "i64" if fits_i64(value) else None
    if type(value) is float or (is_numpy and isinstance(value, np.floating)):
        return "f64"
    return "c128" if type(value) is complex or (is_numpy and isinstance(value, np.complexfloating)) else None


def _is_named_tuple(value: object) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_fields")


def _is_namespace(value: object) -> bool:
    """Whether its attributes are looked up here, as the front end knows nothing of it."""
    if isinstance(value, ModuleType):
        return not is_library(value.__name__)
    if isinstance(value, type):
        return not is_library(value.__module__)
    is_data = isinstance(value, np.ndarray | np.generic | np.dtype) or type(value).__module__ == builtins.__name__
    return value is not MISSING and not is_data and not home_of(value, "")


def _same_constants(items: tuple[object, ...], text: str) -> Callable[[Any], bool]:
    return lambda other: (
        len(other) == len(items) and (all(map(operator.is_, other, items)) or spell(tuple(other)) == text)
    )


def _cell(number: int) -> Callable[[Any], Any]:
    def contents(function: Any) -> Any:
        try:
            return function.__closure__[number].cell_contents
        except ValueError:
            return MISSING

    return contents


def _getter(name: str) -> Callable[[Any], Any]:
    return lambda owner: getattr(getattr(type(owner), name, None), "fget", MISSING)


def _name(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _assignment(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def _function(name: str, own: ast.arguments, body: list[ast.stmt]) -> ast.stmt:
    # The fields differ among versions of Python.
    node = ast.parse("def _(): pass").body[0]
    assert isinstance(node, ast.FunctionDef)
    node.name, node.args, node.body = name, own, body
    return node
