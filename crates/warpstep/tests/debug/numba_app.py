import warnings

import numpy as np
from numba import cuda, float32

warnings.simplefilter("ignore")


@cuda.jit
def scaled(value, factor):
    value, factor = factor, value
    result = value * factor
    return result


@cuda.jit
def rows(matrix, points, out, n, wanted):
    tile = cuda.shared.array((2, 4), float32)
    i = cuda.grid(1)
    total = 0
    for j in range(matrix.shape[1]):
        total += matrix[i, j]
    pair = (i, total)
    n = min(n, 6)
    if wanted and i < n:
        tile[1, i % 4] = scaled(total, 2)
        out[i] = tile[1, i % 4] + points[i].y + pair[0] // (n - 6)


def main():
    matrix = cuda.to_device(np.arange(48, dtype=np.float32).reshape(8, 6) / 2)[:, ::2]
    points = np.array([(i, -i) for i in range(8)], np.dtype([("x", np.int8), ("y", np.int32)], align=True))
    out = cuda.to_device(np.zeros(8))
    rows[2, 4](matrix, cuda.to_device(points), out, 100, True)
    print(out.copy_to_host().tolist())


main()
