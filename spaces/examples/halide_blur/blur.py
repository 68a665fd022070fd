"""Has Halide generate a 3 x 3 blur with one schedule, checks it, and prints its time as JSON."""

import json
import sys
import timeit
from typing import Any

import halide as hl
import numpy as np

REPEATS = 7


def generate(tile_x: int, tile_y: int, lanes: int, rows: str) -> Any:
    """`rows` says where the horizontal pass is computed."""
    image = hl.ImageParam(hl.Float(32), 2)
    x, y, inner_x, inner_y = (hl.Var(name) for name in ("x", "y", "inner_x", "inner_y"))
    across, blurred = hl.Func("across"), hl.Func("blurred")
    across[x, y] = image[x, y] + image[x + 1, y] + image[x + 2, y]
    blurred[x, y] = (across[x, y] + across[x, y + 1] + across[x, y + 2]) / 9

    blurred.tile(x, y, inner_x, inner_y, tile_x, tile_y).vectorize(inner_x, lanes).parallel(y)
    if rows == "tile":
        across.compute_at(blurred, x).vectorize(x, lanes)
    elif rows == "slide":
        across.store_at(blurred, x).compute_at(blurred, inner_y).vectorize(x, lanes)
    elif rows == "root":
        across.compute_root().parallel(y).vectorize(x, lanes)
    return blurred.compile_to_callable([image])


def main() -> None:
    size, tile_x, tile_y, lanes = map(int, sys.argv[1:5])
    blur = generate(tile_x, tile_y, lanes, sys.argv[5])
    image = np.random.default_rng(0).random((size + 2, size + 2), np.float32)
    result = np.full((size, size), np.nan, np.float32)
    buffers = hl.Buffer(image), hl.Buffer(result)

    blur(*buffers)
    expected = sum(image[dy : dy + size, dx : dx + size] for dy in range(3) for dx in range(3)) / 9
    if not np.allclose(result, expected, rtol=1e-5):
        sys.exit("the blur is wrong")
    seconds = float(np.median(timeit.repeat(lambda: blur(*buffers), number=1, repeat=REPEATS)))
    print(json.dumps({"seconds": seconds, "megapixels_per_second": size * size / seconds / 1e6}))


if __name__ == "__main__":
    main()
