"""Calling a library in place of the function. What every call goes through is kept short."""

import ast
import ctypes
import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from ._device_array import DeviceArray
from ._errors import Error
from ._library import Library, dtype_of
from ._problem import SCALAR_TYPES, Problem

#: What `Kernel.run` gives for arrays that the library cannot take as they lie.
IRREGULAR = object()

# Of `ndarray.flags.num`.
_READABLE, _WRITABLE, _NEVER = 0x101, 0x501, -1
#: A count is below this.
_COUNT_LIMIT = 2**30

#: Makes a part of the result from the leaves, the frame's cells and the new arrays.
_Maker = Callable[[list[Any], dict[int, np.ndarray], dict[int, np.ndarray]], Any]


def _address_reader() -> Callable[[np.ndarray], int]:
    """`ctypes.data` takes a microsecond. NumPy's ABI has the address first in the object, where `PyArray_DATA` reads it."""
    read, offset, probe = ctypes.c_size_t.from_address, object.__basicsize__, np.zeros(2)[1:]
    if read(id(probe) + offset).value == probe.ctypes.data:
        return lambda array: read(id(array) + offset).value
    return lambda array: array.ctypes.data


address_of = _address_reader()


class _Frame:
    """What one thread needs for a run: a plan, and memory for whatever is neither an argument nor a new array."""

    def __init__(self, library: Library, count: int, cells: dict[int, np.ndarray]) -> None:
        self.plan = library.open_plan()
        if not self.plan:
            raise MemoryError("there is no memory for the kernel's temporaries")
        # At exit, a daemon thread may still be running it.
        weakref.finalize(self, library.close_plan, self.plan).atexit = False
        self.cells, self.addresses = cells, (ctypes.c_void_p * count)()
        for place, cell in cells.items():
            self.addresses[place] = address_of(cell)
        #: The arrays that a run may have to put back, by leaf. Keeping them spares each run its page faults.
        self.backups: dict[int, np.ndarray] = {}


class Kernel:
    """One problem's library. A *place* is an array's among the library's, and a *leaf* a value's among the program's."""

    def __init__(self, problem: Problem, leaves: list[Any]) -> None:
        answer, self._library = problem.library()
        self.problem, self.program = problem, problem.program
        #: The configuration, and whether it is the "winner", the "nearest" size's or the "first guess".
        self.config, self.basis = answer["config"], answer["basis"]
        self.is_recorded = False
        calling, self._forms = answer["calling"], answer["arrays"]
        self._fault, self._faults = calling["fault"], calling["faults"]
        self._needs_c_order = calling["needs_c_order"]
        self._idle: list[_Frame] = []
        self._numbers = {leaf.name: number for number, leaf in enumerate(self.program.leaves)}

        counts = {self._numbers[it["name"]]: it for it in calling["counts"]}
        #: The sizes that it leaves free.
        self.counts = list(counts)
        sizes = [(leaf, int(leaves[leaf])) for leaf, it in enumerate(self.program.leaves) if it.kind == "size"]
        self._sizes = [(leaf, size) for leaf, size in sizes if leaf not in counts]
        self._ranges = [(at, size, counts[at]["least"], counts[at]["period"]) for at, size in sizes if at in counts]

        #: Each with its leaf and its place.
        self._scalars = [(leaf, it["array"]) for leaf, it in counts.items()]
        self._cell_types: dict[int, np.dtype[Any]] = {}
        #: The leaves that it assigns, and those whose overlapping another changes the answer.
        self.written: list[int] = []
        places = {}
        for passed in calling["parameters"]:
            leaf, place = self._numbers[passed["name"]], passed["array"]
            if self.program.leaves[leaf].kind != "array":
                self._scalars.append((leaf, place))
                self._cell_types[place] = np.dtype(SCALAR_TYPES[self.program.leaves[leaf].kind])
            elif leaves[leaf].size:
                self._check_room(place, leaves[leaf].nbytes)
                places[leaf] = place
                self.written += [leaf] if self._forms[place]["written"] else []
        self.delicate = self.program.arrays if self.program.may_see_identity else self.written
        self._places = places
        self._arrays = [
            (leaf, self._flags(leaf, value), value.nbytes, leaf in self.delicate)
            for leaf, value in enumerate(leaves)
            if leaf in places or (self.delicate and self.program.leaves[leaf].kind in ("array", "literal"))
        ]
        #: The arrays that each call makes, by place: their shapes and types.
        self._new: dict[int, tuple[tuple[int, ...], np.dtype[Any]]] = {}
        self._is_cut = False
        self._result = self._maker(calling["returns"])

    def _flags(self, leaf: int, array: np.ndarray) -> int:
        return _NEVER if not array.dtype.isnative else _WRITABLE if leaf in self.written else _READABLE

    def _check_room(self, place: int, size: int) -> None:
        """The library trusts its pointers."""
        if size != math.prod(self._forms[place]["shape"]) * dtype_of(self._forms[place]).itemsize:
            raise Error(f"the library of {self.problem.label} takes other arrays; please report this")

    def holds_for(self, leaves: list[Any]) -> bool:
        """Given the types and shapes."""
        for leaf, size in self._sizes:
            if leaves[leaf] != size:
                return False
        for leaf, size, least, period in self._ranges:
            count = int(leaves[leaf])
            if count != size and not (least <= count < _COUNT_LIMIT and (count - size) % period == 0):
                return False
        return True

    def run(self, leaves: list[Any], residents: dict[int, int] | None = None) -> Any:
        """The function's result, or `IRREGULAR` with nothing done. `residents` has device addresses, by a leaf's `id`."""
        spans = []
        for leaf, flags, size, is_delicate in self._arrays:
            array = leaves[leaf]
            if array.flags.num & flags != flags:
                return IRREGULAR
            spans.append((address_of(array), size, is_delicate, leaf))
        if self.delicate and len(spans) > 1:
            end = delicate_end = 0
            for start, size, is_delicate, _ in sorted(spans):
                if start < (end if is_delicate else delicate_end):
                    return IRREGULAR
                end = max(end, start + size)
                delicate_end = end if is_delicate else delicate_end
        if residents is None:
            return self._launch(leaves, leaves, spans)
        # The record and the backups are made on the host, and so is a result cut to its length.
        if not self.is_recorded or self._is_cut or (self._fault is not None and self.written):
            return IRREGULAR
        spans = [(residents.get(id(leaves[leaf]), start), 0, False, leaf) for start, _, _, leaf in spans]
        return self._launch(leaves, leaves, spans, is_resident=True)

    def run_on_copies(self, leaves: list[Any]) -> Any:
        """For arrays in any layout, of which none that is written overlaps another."""
        passed = list(leaves)
        for leaf in self._places:
            if self._needs_c_order and not leaves[leaf].flags.c_contiguous:
                raise ValueError(
                    f"`{self.program.leaves[leaf].name}` is not in C's order, and {self.problem.label} stores to an "
                    "array that it has reshaped, which NumPy may then have copied; pass `np.ascontiguousarray` of it"
                )
            passed[leaf] = np.require(leaves[leaf], leaves[leaf].dtype.newbyteorder("="), ["C", "A"])
        result = self._launch(leaves, passed, [(address_of(passed[leaf]), 0, False, leaf) for leaf in self._places])
        for leaf in self.written:
            if passed[leaf] is not leaves[leaf]:
                leaves[leaf][...] = passed[leaf]
        return result

    def _launch(
        self, leaves: list[Any], passed: list[Any], spans: list[tuple[int, int, bool, int]], is_resident: bool = False
    ) -> Any:
        if not self.is_recorded:
            self.is_recorded = True
            try:
                with self.problem.recording(passed):
                    return self._launch(leaves, passed, spans)
            except BaseException:
                self.is_recorded = False
                raise
        try:
            frame = self._idle.pop()
        except IndexError:
            frame = self._frame()
        try:
            addresses, cells, places = frame.addresses, frame.cells, self._places
            new: dict[int, Any] = {}
            for start, _, _, leaf in spans:
                if leaf in places:
                    addresses[places[leaf]] = start
            for leaf, place in self._scalars:
                cells[place][0] = leaves[leaf]
            for place, form in self._new.items():
                new[place] = DeviceArray.empty(*form) if is_resident else np.empty(*form)
                addresses[place] = new[place].address if is_resident else address_of(new[place])
            if self._fault is None:
                status = self._library.run_plan(frame.plan, addresses, 1)
            else:
                status = self._run_guarded(frame, passed)
            if status:
                raise Error(f"the kernel of {self.problem.label} failed with status {status}")
            return self._result(leaves, cells, new)
        finally:
            self._idle.append(frame)

    def _run_guarded(self, frame: _Frame, passed: list[Any]) -> int:
        """A kernel goes on after a fault, so what it has written by its end is worthless."""
        fault, backups = frame.cells[self._fault], frame.backups
        fault[0] = 0
        for leaf in self.written:
            if leaf in backups:
                backups[leaf][...] = passed[leaf]
            else:
                backups[leaf] = np.array(passed[leaf])
        try:
            status = self._library.run_plan(frame.plan, frame.addresses, 1)
        finally:
            # Also if Ctrl-C came during the run.
            if number := fault.item():
                for leaf in self.written:
                    passed[leaf][...] = backups[leaf]
        if number:
            self.program.fail(self._faults[number - 1])
        return status

    def _frame(self) -> _Frame:
        cells = {}
        for place, form in enumerate(self._forms):
            if place not in self._new and place not in self._places.values():
                cell = np.zeros(math.prod(form["shape"]), dtype_of(form))
                cells[place] = cell.view(self._cell_types[place]) if place in self._cell_types else cell
        return _Frame(self._library, len(self._forms), cells)

    def _maker(self, returned: dict[str, Any]) -> _Maker:
        kind = returned["kind"]
        if kind in ("none", "constant"):
            constant = ast.literal_eval(returned.get("literal", "None"))
            return lambda *_: constant
        if kind == "argument":
            leaf = self._numbers[returned["name"]]
            return lambda leaves, *_: leaves[leaf]
        if kind == "scalar":
            place = returned["array"]
            self._cell_types[place] = dtype = np.dtype(returned["dtype"])
            self._check_room(place, dtype.itemsize)
            if returned["is_python"]:
                return lambda _, cells, __: cells[place].item()
            return lambda _, cells, __: cells[place][0]
        if kind == "array":
            return self._array_maker(returned)
        parts = [self._maker(item) for item in returned["items"]]
        if kind == "dict":
            return lambda *given: {key: part(*given) for key, part in zip(returned["keys"], parts, strict=True)}
        sequence = tuple if kind == "tuple" else list
        return lambda *given: sequence([part(*given) for part in parts])

    def _array_maker(self, returned: dict[str, Any]) -> _Maker:
        place, length = returned["array"], returned["length"]
        form = tuple(returned["shape"]), np.dtype(returned["dtype"])
        if 0 in form[0]:
            return lambda *_: np.empty(*form)
        self._check_room(place, math.prod(form[0]) * form[1].itemsize)
        if place in self._places.values() or self._new.setdefault(place, form) != form:
            raise Error(f"the library of {self.problem.label} returns one array in two forms; please report this")
        if length is None:
            return lambda _, __, new: new[place]
        self._is_cut = True
        # A view would keep all the room alive.
        return lambda _, cells, new: new[place][: cells[length].item()].copy()
