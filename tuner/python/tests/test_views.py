"""Random views against the source that is meant to cut them from their base."""

import random

import numpy as np
from tunejit import _views


def draw(rng, base):
    index = []
    for extent in base.shape:
        first, last = sorted(rng.choices(range(extent), k=2))
        step = rng.choice([1, 1, 2, 3])
        index.append(rng.choice([first, slice(None), slice(first, last + 1, step), slice(last, None, -step)]))
    view = np.atleast_1d(base[(*index, ...)])
    return view.transpose(rng.sample(range(view.ndim), view.ndim))


def test_a_cut_is_the_very_view_and_is_nearly_always_found():
    rng, found = random.Random(0), 0
    for _ in range(3000):
        shape = rng.choices(range(1, 7), k=rng.randint(1, 3))
        # Each cell holds its own place, so equal values are the same memory.
        flat = np.arange(float(np.prod(shape)))
        view = draw(rng, flat.reshape(shape))
        cuts = [(whole, cut) for whole in _views._wholes([view]) if (cut := _views._cut(whole, view)) is not None]
        for whole, cut in cuts:
            assert whole.flags.c_contiguous
            np.testing.assert_array_equal(eval("whole" + cut), view, strict=True)
        found += bool(cuts)
    assert found > 2400
