"""Finding what a function takes from outside itself, by Python's rules of scope."""

import ast
import sys
from collections.abc import Callable, Iterator
from typing import Any

from ._errors import Place, Unsupported
from ._source import Definition

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)

#: A name, and the attributes and subscripts that follow it, innermost first.
Chain = list[ast.expr]


def parameters(node: Definition) -> list[ast.arg]:
    """In the order of the code's variables."""
    own = node.args
    return [*own.posonlyargs, *own.args, *own.kwonlyargs, *filter(None, [own.vararg, own.kwarg])]


def body_of(node: Definition) -> list[ast.stmt]:
    """Without the docstring."""
    if isinstance(node, ast.Lambda):
        return [ast.copy_location(ast.Return(node.body), node.body)]
    if ast.get_docstring(node) is None:
        return node.body
    return node.body[1:] or [ast.copy_location(ast.Pass(), node)]


def assigned(nodes: list[Any]) -> set[str]:
    """The names that some statements bind in their own scope."""
    names, declared = set(), set()
    for node in _own_nodes(nodes):
        match node:
            case ast.Name(id=name, ctx=ast.Store() | ast.Del()) | ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                names.add(name)
            case ast.ExceptHandler(name=str(name)) | ast.MatchAs(name=str(name)) | ast.MatchStar(name=str(name)):
                names.add(name)
            case ast.alias():
                names.add(node.asname or node.name.partition(".")[0])
            case ast.Global() | ast.Nonlocal():
                declared.update(node.names)
    return names - declared


def _own_nodes(nodes: list[Any]) -> Iterator[ast.AST]:
    for node in nodes:
        yield node
        if isinstance(node, ast.comprehension):
            yield from _own_nodes([node.iter, *node.ifs])
        elif not isinstance(node, ast.FunctionDef | ast.Lambda | ast.ClassDef):
            yield from _own_nodes(list(ast.iter_child_nodes(node)))


class Outsider(ast.NodeTransformer):
    """Has `resolve` replace each chain whose name no scope binds. It is told whether `global` declares the name."""

    def __init__(self, bound: set[str], resolve: Callable[[Chain, bool], ast.expr]) -> None:
        #: Every name that any scope binds.
        self.locals = set(bound)
        self._scope, self._resolve = dict.fromkeys(bound, "local"), resolve

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        for node in _own_nodes(statements):
            if isinstance(node, ast.Global):
                self._scope |= dict.fromkeys(node.names, "global")
        return [self.visit(statement) for statement in statements]

    def visit_Name(self, node: ast.expr) -> ast.AST:
        chain = [node]
        while isinstance(chain[0], ast.Attribute | ast.Subscript):
            chain.insert(0, chain[0].value)
        if not isinstance(chain[0], ast.Name) or self._scope.get(chain[0].id) == "local":
            return self.generic_visit(node)
        for link in chain:
            if isinstance(link, ast.Subscript):
                link.slice = self.visit(link.slice)
        return self._resolve(chain, chain[0].id in self._scope)

    visit_Attribute = visit_Subscript = visit_Name

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        node.target.is_augmented = True  # type: ignore[union-attr]
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        plain = ast.Assign([node.target], node.value) if node.value else ast.Pass()
        return self.generic_visit(placed_like(ast.copy_location(plain, node), node))

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        return ast.Pass() if sys.flags.optimize else self.generic_visit(node)

    def visit_Global(self, node: ast.Global) -> ast.AST:
        return ast.Pass()

    def visit_Nonlocal(self, node: ast.Nonlocal) -> ast.AST:
        node.names = [name for name in node.names if self._scope.get(name) == "local"]
        return node if node.names else ast.Pass()

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        raise Unsupported("a class cannot be defined in a kernel", place_of(node))

    def visit_FunctionDef(self, node: Definition) -> ast.AST:
        for parameter in parameters(node):
            parameter.annotation = None
        self.generic_visit(node.args)
        if isinstance(node, ast.FunctionDef):
            node.decorator_list, node.returns = [self.visit(it) for it in node.decorator_list], None
        outer = self._enter({it.arg for it in parameters(node)} | assigned(body_of(node)))
        if isinstance(node, ast.Lambda):
            node.body = self.visit(node.body)
        else:
            node.body = self.block(body_of(node))
        self._scope = outer
        return node

    visit_Lambda = visit_FunctionDef

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if not isinstance(node, _COMPREHENSIONS):
            return super().generic_visit(node)
        # Only the first iterable is evaluated outside.
        first, node.generators[0].iter = self.visit(node.generators[0].iter), ast.Constant(None)
        outer = self._enter(assigned([it.target for it in node.generators]))
        super().generic_visit(node)
        self._scope, node.generators[0].iter = outer, first
        return node

    def _enter(self, names: set[str]) -> dict[str, str]:
        outer, self._scope = self._scope, self._scope | dict.fromkeys(names, "local")
        self.locals |= names
        return outer


def place_of(node: ast.AST) -> Place:
    place: Place = node.place  # type: ignore[attr-defined]
    return place


def placed_like(node: Any, original: ast.AST) -> Any:
    node.place = place_of(original)
    return node
