"""A Triton kernel on CuPy's arrays: once right, and then with a count that is one too large."""

from dataclasses import dataclass
from typing import Any

import cupy
import numpy
import triton
import triton.language as tl


@dataclass
class Tensor:
    array: Any
    dtype = tl.float32

    def data_ptr(self) -> int:
        return int(self.array.data.ptr)


@triton.jit
def total(values, result, count, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    tl.store(result, tl.sum(tl.load(values + offsets, mask=offsets < count, other=0)))  # overrun


values, result = cupy.asarray(numpy.arange(1000, dtype="f")), cupy.empty(1, dtype="f")
total[(1,)](Tensor(values), Tensor(result), 1000, BLOCK=1024)
target = triton.runtime.driver.active.get_current_target()
print(target.backend, target.arch, result.get()[0])
total[(1,)](Tensor(values), Tensor(result), 1001, BLOCK=1024)
cupy.cuda.runtime.deviceSynchronize()
