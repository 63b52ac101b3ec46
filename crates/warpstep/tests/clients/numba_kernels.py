"""Numba kernels with and without bugs. A comment at a line's end is a mark that a test looks for."""

import math
import multiprocessing
import sys
import warnings

import numpy as np
from numba import cuda, float32, int32, vectorize
from numba.cuda.random import create_xoroshiro128p_states, xoroshiro128p_uniform_float32

warnings.filterwarnings("ignore", "Grid size|Host array")
TILE = 4


@cuda.jit
def multiply(a, b, c):
    left = cuda.shared.array((TILE, TILE), float32)
    right = cuda.shared.array((TILE, TILE), float32)
    column, row = cuda.grid(2)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    total = float32(0)
    for start in range(0, a.shape[1], TILE):
        left[y, x], right[y, x] = a[row, start + x], b[start + y, column]
        cuda.syncthreads()
        for k in range(TILE):
            total += left[y, k] * right[k, x]
        cuda.syncthreads()
    c[row, column] = total


@cuda.jit
def histogram(values, counts):
    # Numba starts a local array as zeros, so programs that rely on that work on a GPU.
    own = cuda.local.array(4, int32)
    for i in range(cuda.grid(1), values.size, cuda.gridsize(1)):
        own[values[i] % 4] += 1
    for k in range(4):
        cuda.atomic.add(counts, k, own[k])


@cuda.jit
def rotate(values, rounds, nothing):
    grid, i = cuda.cg.this_grid(), cuda.grid(1)
    for _ in range(rounds):
        value = values[(i + 1) % values.size]
        grid.sync()
        values[i] = value
        grid.sync()


@cuda.jit
def draw(states, out):
    i = cuda.grid(1)
    out[i] = xoroshiro128p_uniform_float32(states, i)


TRIPLE = 'extern "C" __device__ int triple(int *result, int x) { *result = 3 * x; return 0; }'
triple = cuda.declare_device("triple", "int32(int32)", link=cuda.CUSource(TRIPLE))


def tripled(values):
    values[cuda.grid(1)] = triple(values[cuda.grid(1)])


def correct():
    a, b = np.random.default_rng(1).random((2, 8, 8), np.float32)
    c = np.empty_like(a)
    multiply[(2, 2), (TILE, TILE)](a, b, c)
    np.testing.assert_allclose(c, a @ b, rtol=1e-5)

    values, counts = np.arange(1000) ** 2 // 3, np.zeros(4, np.int32)
    histogram[2, 32](values, counts)
    np.testing.assert_array_equal(counts, np.bincount(values % 4, minlength=4))

    values = np.arange(120)
    # Numba's own debug information fails on this last type.
    rotate[3, 40](values, 5, ((), ()))
    np.testing.assert_array_equal(values, np.roll(np.arange(120), -5))

    out, states = np.zeros(8, np.float32), create_xoroshiro128p_states(8, seed=1)
    draw[1, 8](states, out)
    assert len(set(out)) == 8 and 0 < out.min() < out.max() < 1

    for lto in True, False:
        values = np.arange(4, dtype=np.int32)
        cuda.jit(lto=lto)(tripled)[1, 4](values)
        np.testing.assert_array_equal(values, [0, 3, 6, 9])

    @vectorize(["float64(float64)"], target="cuda")
    def wave(x):
        return math.sin(x) / 2

    np.testing.assert_allclose(wave(np.arange(9.0)), np.sin(np.arange(9.0)) / 2)
    assert cuda.reduce(lambda x, y: x + y)(np.arange(300)) == 44850
    print("correct")


@cuda.jit
def following(values, i):
    return values[i + 1]  # read


@cuda.jit
def shift(values, out):
    i = cuda.grid(1)
    out[i] = following(values, i)  # call


@cuda.jit
def overrun_arrays(out, n):
    first, second = cuda.local.array(4, int32), cuda.local.array(4, int32)
    tile = cuda.shared.array(4, int32)
    own = cuda.local.array(4, int32)
    for k in range(n):
        tile[k] = k  # shared
        own[k] = k  # local
        first[k % 4] = second[k % 4] = k
    out[0] = tile[n % 4] + own[n % 4] + first[n % 4] + second[n % 4]


@cuda.jit
def reverse(values):
    tile = cuda.shared.array(64, int32)
    tile[cuda.threadIdx.x] = values[cuda.threadIdx.x]  # store
    values[cuda.threadIdx.x] = tile[63 - cuda.threadIdx.x]  # load


@cuda.jit
def accumulate(total):
    total[0] += 1  # unset


def bugs():
    out = cuda.device_array(8)
    # Numba puts off freeing these, and an overrun must not hide in one.
    for _ in range(20):
        cuda.device_array(8)
    values = cuda.to_device(np.zeros(8))  # allocation
    shift[1, 8](values, out)  # launch
    shift[1, 8](values, out)
    overrun_arrays[1, 1](out, 5)
    reverse[1, 64](cuda.to_device(np.arange(1, 65, dtype=np.int32)))
    accumulate[1, 1](cuda.device_array(1))
    # A host array goes through a pool.
    shift[1, 8](np.zeros(8), out)  # pooled
    cuda.synchronize()


@cuda.jit
def allocate(out, n):
    own = np.empty(4, np.int32)
    for k in range(n):
        own[k] = k  # allocated
    out[0] = own[n % 4]


@cuda.jit
def count(out, n):
    own = cuda.local.array(4, int32)
    own[n % 4] += 1
    if own[n % 3]:  # zeros
        out[0] = 1


@cuda.jit
def corner(out, row, column):
    out[row, column] = 1  # axis


def hidden():
    cuda.config.CUDA_ENABLE_NRT = True
    out, matrix = cuda.device_array(1), cuda.device_array((3, 4))
    allocate[1, 1](out, 4)
    allocate[1, 1](out, 5)
    count[1, 1](out, 1)
    gone = cuda.to_device(np.zeros((1, 1)))
    view = cuda.from_cuda_array_interface(gone.__cuda_array_interface__)
    del gone  # freed
    corner[1, 1](view, 0, 0)
    corner[1, 1](matrix, -1, -4)
    corner[1, 1](cuda.device_array((4, 3), order="F"), 3, 2)
    corner[1, 1](matrix, 1, 4)


@cuda.jit(cache=True)
def fill(out):
    out[cuda.grid(1)] = 1  # cached


def cached():
    fill[1, 9](cuda.device_array(8))
    cuda.synchronize()
    print("hits:", sum(fill.stats.cache_hits.values()))


@cuda.jit
def poke(out, worker):
    if worker == 0:
        out[8] = 0  # fork
    if worker == 1:
        out[9] = 1  # spawn
    if worker == 2:
        out[10] = 2  # first test
    if worker == 3:
        out[11] = 3  # second test


def work(worker):
    poke[1, 1](cuda.device_array(8), worker)
    cuda.synchronize()


def workers():
    for worker, method in enumerate(["fork", "spawn"]):
        process = multiprocessing.get_context(method).Process(target=work, args=[worker])
        process.start()
        process.join()
        assert process.exitcode == 0


def test_first():
    work(2)


def test_second():
    work(3)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
