"""What the front end itself provides to the files beside this one. No Python ever runs them.

They also have the ufuncs, `dtype`, `result_type`, `einsum`, `broadcast_to`, `broadcast_shapes` and `nonzero` from `np`.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NoReturn, TypeAlias

Array: TypeAlias = Any
"""Whatever NumPy takes for an array."""
Axes: TypeAlias = Any
"""An integer, a tuple of them, or None."""
Shape: TypeAlias = Any
DType: TypeAlias = Any

def array(object: Array, dtype: DType, copies: bool) -> Array: ...
def empty(shape: Shape, dtype: DType) -> Array: ...
def tabulate(shape: Shape, rule: Callable[[tuple[int, ...]], Array]) -> Array:
    """A new array, whose cells a rule computes from their subscripts. It can be fused into whatever reads it."""

def peek(array: Array, at: Sequence[int]) -> Any:
    """A cell whose subscripts are known to be inside. Nothing tests them."""

def view(shape: Shape, array: Array, place: Callable[[tuple[int, ...]], Sequence[int]]) -> Array:
    """A read-only view, whose cell with some subscripts is at this place in the array. That is a sum of them."""

def most(n: int) -> int:
    """The greatest value that an integer can have."""

def transpose(a: Array, axes: Axes) -> Array: ...
def reshape(a: Array, shape: Shape, viewed: Literal["always", "if possible", "if contiguous"]) -> Array: ...
def laid_out(a: Array, order: str | None, model: Array = None) -> Array:
    """Notes the order that NumPy would give a new array. That decides only whether a `reshape` of it is a view."""

def where(condition: Array, x: Array, y: Array) -> Array: ...
def complex(real: Array, imag: Array) -> Array: ...
def reduce(ufunc: Any, a: Array, axis: Axes, dtype: DType, keepdims: bool) -> Array: ...
def at(ufunc: Any, a: Array, indices: Any, b: Array) -> None: ...
def is_known(x: Any) -> bool:
    """Whether it is a number that follows from the shapes and the constants."""

def is_same(a: Array, b: Array) -> bool:
    """Whether they are known to be one view of the same cells."""

def is_long(x: Any) -> bool:
    """Whether it is an array, a range, or a comprehension that has become a loop."""

def is_python(x: Any) -> bool:
    """Whether it is one of Python's numbers, or a long list of them."""

def refuse(what: str) -> NoReturn: ...
