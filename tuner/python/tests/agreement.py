"""The original function is the judge."""

import copy

import numpy as np


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        assert_same(list(found.values()), list(expected.values()))
    elif isinstance(expected, tuple | list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, np.ndarray | np.number | float | complex):
        assert np.asarray(found).dtype.name == np.asarray(expected).dtype.name
        assert np.shape(found) == np.shape(expected)
        is_single = np.asarray(expected).dtype in (np.float32, np.complex64)
        np.testing.assert_allclose(found, expected, rtol=1e-5 if is_single else 1e-12)
    elif not callable(expected):
        assert found == expected


def check(function, *args, **kwargs):
    """Compares the result, and what is left in the arguments."""
    theirs = copy.deepcopy((args, kwargs))
    expected, found = function.py_func(*theirs[0], **theirs[1]), function(*args, **kwargs)
    assert_same(found, expected)
    assert_same((args, kwargs), theirs)
    return found


def check_views(function, make_base, cut):
    """The same for arguments that `cut` takes from one array, all of which is compared."""
    ours, theirs = make_base(), make_base()
    assert_same(function(*cut(ours)), function.py_func(*cut(theirs)))
    assert_same(ours, theirs)


def ramp(*shape, dtype=float):
    """No two cells are alike."""
    return (np.arange(1, np.prod(shape, dtype=int) + 1) ** 1.5).astype(dtype).reshape(shape)
