"""A function with all that it uses, as the one Python file that `tune` translates."""

import ast
import builtins
import functools
import itertools
import keyword
import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn

from ._errors import Place, Unsupported, raise_at
from ._source import copied

if TYPE_CHECKING:
    from ._kernel import Kernel

#: What a space file refuses as the name of a size, because C has a use for it.
_TAKEN_BY_C = re.compile(
    "align(as|of)|(and|not|or|xor)_eq|asm|auto|bit(and|or)|bool|case|catch|char|co_(await|return|yield)|compl|concept"
    "|const(eval|expr|init)?|.*_cast|decltype|default|delete|do|double|enum|explicit|export|extern|false|float|friend"
    "|goto|inline|int|long|mutable|namespace|new|noexcept|nullptr|operator|private|protected|public|register|requires"
    "|restrict|short|(un)?signed|(size|type|offset)of|static(_assert)?|struct|switch|template|this|thread_local|throw"
    "|true|type(def|id|name)|union|using|virtual|void|volatile|xor|errno|std(in|out|err)|linux|unix|i386|.+_t"
    "|NULL|EOF|NAN|INFINITY|BUFSIZ|EDOM|ERANGE|M_[A-Z0-9_]*[A-Z][A-Z0-9_]*|[A-Z0-9]+_(MIN|MAX|EPSILON)"
)

#: Kernels of one program that stay loaded. Each holds its temporaries.
_MOST_KERNELS = 32


def plain_name(wish: str) -> str:
    """A name like this one that Python, a space file and C all take."""
    name = "_".join(re.findall("[A-Za-z0-9]+", wish))[:60] or "value"
    name = f"n{name}" if name[0].isdigit() else name
    return f"{name}0" if _TAKEN_BY_C.fullmatch(name) or keyword.iskeyword(name) else name


def fresh_name(wish: str, taken: set[str]) -> str:
    """One that hides no builtin and is not in `taken`, to which it is added."""
    first = plain_name(wish)
    names = itertools.chain([first], (f"{first}_{number}" for number in itertools.count(2)))
    name = next(name for name in names if name not in taken and not hasattr(builtins, name))
    taken.add(name)
    return name


class Leaf(NamedTuple):
    """A value that each call supplies: a parameter of the entry, or a name that the file leaves undefined.

    A `size` is compiled in. A `literal` is a small array that the file spells out, which no argument may overlap.
    """

    name: str
    kind: Literal["array", "literal", "size", "i64", "f64", "c128"]


@dataclass(eq=False)
class Program:
    """A tree whose nodes know their `place` in the user's files, and the kernels that it has so far."""

    tree: ast.Module
    leaves: tuple[Leaf, ...]
    #: Every identifier.
    names: set[str]
    #: Why each name that stands for nothing does so. It matters only if the translation gets there.
    obstacles: dict[str, str]
    #: The user's own classes, by the names that `raise` has for them.
    exceptions: dict[str, type[BaseException]]
    #: The function's first line, its full name, and its text without what it uses.
    place: Place
    qualified_name: str
    version: str
    #: Whether some leaves stand for several arguments.
    has_views: bool = False
    #: By the arrays' types and shapes, the latest first.
    kernels: dict[Hashable, tuple["Kernel", ...]] = field(default_factory=dict)
    #: What `with_views` has made of it.
    variants: dict[Hashable, "Program"] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.text = ast.unparse(ast.fix_missing_locations(self.tree)) + "\n"
        self.arrays = [number for number, leaf in enumerate(self.leaves) if leaf.kind == "array"]

    @property
    def entry(self) -> ast.FunctionDef:
        assert isinstance(self.tree.body[-1], ast.FunctionDef)
        return self.tree.body[-1]

    def shapes(self, leaves: list[Any]) -> Hashable:
        return tuple([(leaves[number].dtype, leaves[number].shape) for number in self.arrays])

    def kernel_for(self, leaves: list[Any]) -> "Kernel | None":
        for kernel in self.kernels.get(self.shapes(leaves), ()):
            if kernel.holds_for(leaves):
                return kernel
        return None

    def add(self, kernel: "Kernel", leaves: list[Any]) -> None:
        shapes = self.shapes(leaves)
        self.kernels[shapes] = (kernel, *self.kernels.pop(shapes, ()))[:_MOST_KERNELS]
        while sum(map(len, self.kernels.values())) > _MOST_KERNELS:
            del self.kernels[next(iter(self.kernels))]

    @functools.cached_property
    def may_see_layout(self) -> bool:
        """Whether it calls what gives a view of contiguous arrays, and a copy of others."""
        return bool(re.search(r"\b(ravel|reshape|ascontiguousarray)\b", self.text))

    @functools.cached_property
    def may_see_identity(self) -> bool:
        return bool(re.search(r"\bis (?!(not )?(None|True|False)\b)", self.text))

    def with_views(self, groups: tuple[tuple[tuple[int, str], ...], ...]) -> "Program":
        """The leaves of each group give way to one last leaf. Each has the source that cuts it from that one."""
        tree, names = copied(self.tree), set(self.names)
        entry = tree.body[-1]
        assert isinstance(entry, ast.FunctionDef)
        leaves, own = dict(enumerate(self.leaves)), {parameter.arg for parameter in entry.args.args}
        wholes = []
        for group in groups:
            wholes.append(Leaf(fresh_name(f"{leaves[group[0][0]].name}_base", names), "array"))
            entry.args.args.append(ast.arg(wholes[-1].name))
            if any(leaves[number].name not in own for number, _ in group):
                entry.args.args.pop()
            for number, cut in group:
                name = leaves.pop(number).name
                entry.args.args = [parameter for parameter in entry.args.args if parameter.arg != name]
                (entry if name in own else tree).body.insert(0, ast.parse(f"{name} = {wholes[-1].name}{cut}").body[0])
        return replace(
            self, tree=tree, leaves=(*leaves.values(), *wholes), names=names, has_views=True, kernels={}, variants={}
        )

    def refuse(self, refusal: dict[str, Any]) -> NoReturn:
        """Raises what `tune` has found while translating."""
        place, name = self._at(*refusal["position"]) if refusal["position"] else (self.place, "")
        if name in self.obstacles:
            raise Unsupported(self.obstacles[name], place)
        if refusal["exception"]:
            raise_at(place, refusal["exception"], refusal["message"], self.exceptions)
        raise Unsupported("; ".join(filter(None, [refusal["message"], refusal["help"]])), place)

    def fail(self, fault: dict[str, Any]) -> NoReturn:
        """Raises what a kernel has met."""
        raise_at(self._at(fault["line"], fault["column"])[0], fault["exception"], fault["message"], self.exceptions)

    def _at(self, line: int, column: int) -> tuple[Place, str]:
        """The user's line for a position in the text, and the name that starts there."""
        offset = len("".join(self.text.split("\n")[line - 1 : line])[: column - 1].encode())
        on_line = self._nodes.get(line, [])
        exact = [(node, place) for node, place in on_line if node.col_offset == offset]
        name = next((node.id for node, _ in exact if isinstance(node, ast.Name)), "")
        return next((place for _, place in exact + on_line), self.place), name

    @functools.cached_property
    def _nodes(self) -> dict[int, list[tuple[Any, Place]]]:
        lines: dict[int, list[tuple[Any, Place]]] = {}
        for node, place in _paired(self.tree, ast.parse(self.text), self.place):
            if hasattr(node, "lineno"):
                lines.setdefault(node.lineno, []).append((node, place))
        return lines


def _paired(ours: ast.AST, written: ast.AST, outer: Place) -> Iterator[tuple[ast.AST, Place]]:
    place = getattr(ours, "place", outer)
    yield written, place
    for children in zip(ast.iter_child_nodes(ours), ast.iter_child_nodes(written), strict=False):
        yield from _paired(*children, place)
