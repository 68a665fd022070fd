"""Holds the front end to NumPy: `oracle.py cases FILE`, `oracle.py varied FILE`, or `oracle.py random FIRST_SEED COUNT`.

It asks whoever has started it to translate and evaluate each function, a line of JSON each way.
"""

import ast
import contextlib
import copy
import itertools
import json
import re
import sys
import textwrap
import warnings

import draw
import numpy as np

SHORT = {"bool": "bool", "complex64": "c64", "complex128": "c128"}
HEAD = "import itertools\nimport math\nimport numpy as np\n"


def of_floats(change):
    return lambda a: change(a) if a.dtype == np.float64 else a


def sprinkled(*values):
    return of_floats(lambda a: np.where(np.arange(a.size).reshape(a.shape) % 4 == 1, np.resize(values, a.shape), a))


VARIATIONS = {
    "no_rows": lambda a: a[:0],
    "no_columns": lambda a: a[..., :0],
    "one_row": lambda a: a[:1],
    "one_column": lambda a: a[..., :1],
    "f32": of_floats(lambda a: a.astype(np.float32)),
    "i32": of_floats(lambda a: (a * 3).astype(np.int32)),
    "u32": of_floats(lambda a: abs(a * 3).astype(np.uint32)),
    "bool": of_floats(lambda a: a > 0),
    "complex": of_floats(lambda a: a + 1j * np.flip(a)),
    "ties": of_floats(lambda a: np.round(a * 2) / 2),
    "nan": sprinkled(np.nan),
    "infinite": sprinkled(np.inf, -np.inf, np.inf),
}

# Where a variation leaves NumPy's answer to chance, or to its C compiler or LAPACK.
UNDEFINED = {
    "no_rows": ["np.einsum('ii->i', q)"],
    "no_rows no_columns one_row one_column": ["a[np.ix_([0, 2], idx)]"],
    "i32 u32 bool": ["np.reciprocal(a)", "np.argsort(v)"],
    "nan infinite": ["a.astype(int)", "(a * 50).astype(np.int8)", "np.linalg.cholesky(spd)", "np.linalg.inv(q * 0)"],
}
# Where NumPy's way of computing fails, and the answer here is the one that it documents.
UNSOUND = {
    "no_rows no_columns": ["u8 + 300", "np.median(t, (1, 2))"],
    "infinite": ["np.histogram(a, [-2, -0.5, 0, 3], weights=b)"],
    "bool": ["a ** 2"],
}


def arguments():
    """What the functions in a file of cases may name."""
    random = np.random.default_rng(1)
    real = lambda *shape: random.uniform(-2, 2, shape)
    square = real(5, 5)
    return {
        "a": real(5, 6), "b": real(5, 6), "m": real(6, 4), "t": real(3, 4, 5), "q": square,
        "spd": square @ square.T + np.eye(5), "v": real(6), "w": real(6), "long": real(200),
        "s": real(5, 6).astype(np.float32), "z": real(5, 6) + 1j * real(5, 6), "mask": real(5, 6) > 0,
        "c": (real(6) + 1j * real(6)).astype(np.complex64), "nans": np.array([1, np.nan, -3, np.inf, 0, np.nan]),
        "i32": random.integers(-50, 50, (5, 6), np.int32), "u8": random.integers(0, 256, (5, 6), np.uint8),
        "i64": random.integers(-9, 9, 6), "u64": random.integers(0, 2**64, 6, np.uint64),
        "idx": np.array([3, 0, 5, 3, -1, 1]), "bad": np.array([1, 6, 2]), "none": real(0, 3),
        "x": 0.75, "n": 7, "steps": 101,
    }  # fmt: skip


def cases(path):
    """Paragraphs that are a function's body, after any module and `# ---`. One after `each:` has an expression a line."""
    with open(path) as file:
        paragraphs = file.read().strip().split("\n\n")
    pool = arguments()
    for paragraph in paragraphs:
        first, *rest = paragraph.splitlines()
        module, _, paragraph = paragraph.rpartition("# ---\n")
        for body in [f"return {line}" for line in rest] if first == "each:" else [paragraph]:
            given = {name: value for name, value in pool.items() if re.search(rf"(?<![.\w]){name}\b", body)}
            yield f"{HEAD}{module}def f({', '.join(given)}):\n{textwrap.indent(body, '    ')}\n", given


def expressions(path):
    """Those of the cases that only return some, each as a function of its own."""
    for source, given in cases(path):
        head, _, body = source.rpartition("):\n    return ")
        if head and body.count("\n") == 1:
            whole = ast.parse(body, mode="eval").body
            for part in map(ast.unparse, whole.elts if isinstance(whole, ast.Tuple) else [whole]):
                yield f"{head}):\n    return {part}", part, given


def has_wrong_types(source, given):
    module = {}
    exec(source, module)  # noqa: S102
    with contextlib.suppress(Exception):
        try:
            module["f"](**copy.deepcopy(given))
        except TypeError:
            return True
    return False


def varied(path):
    """Each expression with all its arrays changed in one way, if NumPy takes their types."""
    for (source, part, given), (way, change) in itertools.product(expressions(path), VARIATIONS.items()):
        if any(way in ways.split() and part in parts for ways, parts in (UNDEFINED | UNSOUND).items()):
            continue
        arrays = {name: it for name, it in given.items() if np.ndim(it) and re.search(rf"\b{name}\b", part)}
        changed = {name: change(it).copy() for name, it in arrays.items()}
        is_new = any(it.tobytes() != arrays[name].tobytes() for name, it in changed.items())
        if is_new and not has_wrong_types(source, given | changed):
            yield f"{source}  # {way}\n", given | changed


def translated(source, given):
    sizes, arrays, cells = "", "", {}
    for name, value in given.items():
        if type(value) is int:
            sizes += f"{name} = {value}\n"
        else:
            own = np.asarray(value)
            element = SHORT.get(own.dtype.name, f"{own.dtype.kind}{8 * own.itemsize}")
            arrays += f'{name} = "{element}{list(own.shape)}"\n'
            cells[name] = list(own.tobytes())
    space = f'[sizes]\n{sizes}[arrays]\n{arrays}[program]\nsource = "f.py"\nentry = "f"\njit = true\n'
    print(json.dumps({"space": space, "source": source, "cells": cells}), flush=True)
    return json.loads(sys.stdin.readline())


def decoded(returned, cells, changed):
    def array(place, dtype, shape):
        return np.frombuffer(bytes(cells[place]), dtype)[: int(np.prod(shape))].reshape(shape)

    match returned:
        case {"kind": "tuple" | "list" as kind, "items": items}:
            return {"tuple": tuple, "list": list}[kind](decoded(item, cells, changed) for item in items)
        case {"kind": "dict", "keys": keys, "items": items}:
            return {key: decoded(item, cells, changed) for key, item in zip(keys, items)}
        case {"kind": "constant", "literal": literal}:
            return json.loads(literal)
        case {"kind": "argument", "name": name}:
            return changed[name]
        case {"kind": "scalar", "array": place, "dtype": dtype, "is_python": is_python}:
            value = array(place, dtype, ())[()]
            return value.item() if is_python else value
        case {"kind": "array", "array": place, "dtype": dtype, "shape": shape, "length": length}:
            whole = array(place, dtype, shape)
            return whole if length is None else whole[: array(length, "i8", ())]
    return None


def compare(ours, theirs, is_rough):
    if isinstance(theirs, (tuple, list, dict)):
        assert type(ours) is type(theirs) and len(ours) == len(theirs), f"{ours!r} for {theirs!r}"
        for key in theirs if isinstance(theirs, dict) else range(len(theirs)):
            compare(ours[key], theirs[key], is_rough)
    elif theirs is None or isinstance(theirs, str):
        assert ours == theirs, f"{ours!r} for {theirs!r}"
    else:
        is_numpys = isinstance(ours, (np.ndarray, np.generic)), isinstance(theirs, (np.ndarray, np.generic))
        assert is_numpys[0] == is_numpys[1], f"{ours!r} for {theirs!r}"
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), (
            f"{ours!r} {ours.dtype} for {theirs!r} {theirs.dtype}"
        )
        if theirs.dtype.kind in "fc":
            slack = 1e-4 if is_rough or theirs.real.itemsize == 4 else 1e-11
            largest = np.max(np.abs(theirs[np.isfinite(theirs)]), initial=1)
            np.testing.assert_allclose(ours, theirs, rtol=slack, atol=slack * largest)
        else:
            np.testing.assert_array_equal(ours, theirs)


def check(source, given, may_refuse=False):
    """Gives whether it was translated."""
    reply = translated(source, given)
    if refusal := re.search(r"# refused: (.*)", source):
        assert refusal[1] in reply.get("error", "") and not reply["exception"], f"not refused so: {reply.get('error')}"
        assert reply["line"] == source[: refusal.start()].count("\n") + 1, f"refused at line {reply['line']}"
        return False
    if "error" in reply and not reply["exception"]:
        assert may_refuse and reply["line"], f"refused: {reply['error']}"
        return False
    assert "escape" not in reply, reply["escape"]
    raised, calling = reply.get("exception"), reply.get("calling")
    if (
        calling
        and calling["fault"] is not None
        and (number := int.from_bytes(reply["cells"][calling["fault"]], "little"))
    ):
        raised, reply["error"] = calling["faults"][number - 1]["exception"], calling["faults"][number - 1]["message"]
    module, after = {}, copy.deepcopy(given)
    exec(source, module)  # noqa: S102
    try:
        expected = module["f"](**after)
    except Exception as error:  # noqa: BLE001
        assert raised and isinstance(error, eval(raised, {"numpy": np})), f"{raised} for {error!r}"
        assert may_refuse or f"# raises {type(error).__name__}" in source, (
            f"it does not say `# raises {type(error).__name__}`"
        )
        return True
    if may_refuse and raised and "is never broadcast" in reply["error"]:
        return False
    assert not raised, f"{raised}: {reply['error']}"
    changed = {}
    for passed in calling["parameters"]:
        if isinstance(own := after[passed["name"]], np.ndarray):
            cells = np.frombuffer(bytes(reply["cells"][passed["array"]]), own.dtype)
            changed[passed["name"]] = cells[: own.size].reshape(own.shape)
    is_rough = any(np.asarray(value).dtype in ("f4", "c8") for value in given.values()) or "float32" in source
    compare(decoded(calling["returns"], reply["cells"], changed), expected, is_rough)
    for name, cells in changed.items():
        compare(cells, after[name], is_rough)
    for demand in re.findall(r"# holds: (.*)", source):
        assert eval(demand, reply | calling), f"`{demand}` fails of\n{reply['listing']}"
    return True


def main(kind, *rest):
    warnings.simplefilter("ignore")
    drawn = lambda first, count: map(draw.program, range(int(first), int(first) + int(count)))
    programs = {"cases": cases, "varied": varied, "random": drawn}[kind](*rest)
    outcomes, failures = [], 0
    for source, given in programs:
        try:
            outcomes.append(check(source, given, may_refuse=kind != "cases"))
        except AssertionError as error:
            failures += 1
            print(f"\n{source.removeprefix(HEAD)}{str(error).strip()[:1500]}", file=sys.stderr)
    print(f"{sum(outcomes)} agree, {outcomes.count(False)} are refused and {failures} fail", file=sys.stderr)
    return int(failures > 0 or kind != "cases" and sum(outcomes) < 0.8 * len(outcomes) or not outcomes)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
