"""The differences between neighbours, with Numba. The last thread reads too far.

pip install 'numba-cuda[cu13]'
warpstep check -- python slopes.py
"""

import numpy as np
from numba import cuda
from numpy.typing import NDArray


def slopes(values: NDArray[np.float32], out: NDArray[np.float32]) -> None:
    i = cuda.grid(1)
    if i < len(values):
        out[i] = values[i + 1] - values[i]


values = cuda.to_device(np.arange(10_000, dtype=np.float32))
out = cuda.device_array_like(values)
cuda.jit(slopes)[160, 64](values, out)
print(out.copy_to_host()[-3:])
