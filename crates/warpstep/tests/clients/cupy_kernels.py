"""CuPy programs, chosen by name. A comment such as `# bug: NAME` marks the line that a finding must name."""

import gc
import sys

import cupy as cp
import cupyx
import numpy as np
from cupyx import jit

SHIFT = r"""
extern "C" __global__ void shift(const float *from, float *to, int by) {
  int i = threadIdx.x;
  /* A comment of
     two lines. */
  to[i] = from[i + by];  // bug: raw
}
"""

SPREAD = """
__constant__ float value;
extern "C" __global__ void spread(float *to) { to[threadIdx.x] = value; }
"""

FILL = """
template <typename T> __global__ void fill(T *to, T value) {{
  to[threadIdx.x + {offset}] = value;  // bug: template
}}
"""


@jit.rawkernel()
def twice(values, count):
    i = jit.grid(1)
    if i <= count:
        values[i] *= 2  # bug: jit


@cp.fuse
def fused(a, b):
    return (a - b) * a


def same(actual, expected):
    np.testing.assert_allclose(cp.asnumpy(actual), expected, rtol=1e-5)


def lockstep():
    host = np.random.default_rng(1).random(1073, dtype=np.float32)
    x = cp.asarray(host)
    same(cp.flatnonzero(x > 0.5), np.flatnonzero(host > 0.5))
    same(cp.partition(x, 3)[3], np.sort(host)[3])


def correct():
    host = np.random.default_rng(1).random((37, 29), dtype=np.float32)
    x = cp.asarray(host)
    same(cp.exp(x.T) + 1, np.exp(host.T) + 1)
    same(x.sum(), host.sum())
    same(x.argmax(axis=1), host.argmax(axis=1))
    same(cp.cumsum(x), np.cumsum(host))
    same(cp.sort(x.ravel()), np.sort(host.ravel()))

    norm = cp.ReductionKernel("T x", "T y", "x * x", "a + b", "y = sqrt(a)", "0", "euclidean")
    same(norm(x, axis=1), np.linalg.norm(host, axis=1))
    same(fused(x, 2), (host - 2) * host)

    to = cp.empty(28, cp.float32)
    cp.RawKernel(SHIFT, "shift")((1,), (28,), (x, to, np.int32(1)))
    same(to, host[0, 1:])
    twice[1, 32](to, 27)
    same(to, host[0, 1:] * 2)

    # CuPy's manual sets constant memory this way, which takes a kernel.
    module = cp.RawModule(code=SPREAD)
    cp.ndarray(1, cp.float32, module.get_global("value"))[...] = 3
    module.get_function("spread")((1,), (28,), (to,))
    same(to, 3)

    # The callback's thread drops an array, and may make no CUDA call.
    seen = []
    with cp.cuda.Stream() as stream:
        stream.launch_host_func(lambda array: seen.append(array.size), cp.empty(5))
        stream.synchronize()
    assert seen == [5]

    # A graph goes on using the temporary array that was dropped while it was captured.
    with cp.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        y = cp.exp(x.T) + 1
        stream.end_capture().launch()
        stream.synchronize()
    same(y, np.exp(host.T) + 1)

    pool = cp.cuda.MemoryPool()
    pool.set_limit(100)
    with cp.cuda.using_allocator(pool.malloc):
        kept = cp.empty(20, cp.float32)
        assert pool.used_bytes() == 80
        np.testing.assert_raises(cp.cuda.memory.OutOfMemoryError, cp.empty, 20, cp.float32)
        del kept
        assert pool.used_bytes() == 0
    print("correct")


def bugs():
    shift = cp.RawKernel(SHIFT, "shift")
    x = cp.asarray(np.ones(7, np.float32))  # allocated: x
    to = cp.empty(7, cp.float32)
    shift((1,), (7,), (x, to, np.int32(1)))

    module = cp.RawModule(code=FILL.format(offset=1), name_expressions=["fill<float>"])
    with cp.cuda.using_allocator(cp.cuda.memory.MemoryPool(cp.cuda.malloc_managed).malloc):
        module.get_function("fill<float>")((1,), (7,), (cp.empty(7, cp.float32), np.float32(1)))

    following = cp.ElementwiseKernel(
        "raw float32 x",
        "float32 y",
        "y = x[i + 1]",  # bug: elementwise
        "following",
    )
    following(x, to)
    twice[1, 32](to, 7)

    gone = cp.asarray(np.ones(7, np.float32))
    address = np.uint64(gone.data.ptr)
    del gone  # freed: gone
    gc.collect()
    successor = cp.empty(7, cp.float32)
    shift((1,), (7,), (address, to, np.int32(0)))
    cp.negative(successor)  # bug: unset

    pinned = cupyx.empty_pinned(7, np.float32)  # allocated: pinned
    pinned[:] = 1
    shift((1,), (7,), (np.uint64(pinned.ctypes.data), to, np.int32(1)))

    # Dropping an array must not order the two streams.
    cp.cuda.Device().synchronize()
    with cp.cuda.Stream(non_blocking=True):
        cp.negative(cp.negative(x), out=to)  # bug: writer
    with cp.cuda.Stream(non_blocking=True):
        cp.negative(to)  # bug: reader
    cp.cuda.Device().synchronize()

    lines = ['extern "C" __global__ void built(float *to) {', "  to[" + str(to.size) + "] = 0;", "}"]
    cp.RawKernel("\n".join(lines), "built")((1,), (1,), (to,))


globals()[sys.argv[1]]()
