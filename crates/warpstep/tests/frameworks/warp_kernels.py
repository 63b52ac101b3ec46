"""Warp programs, chosen by name. A comment such as `# bug: NAME` marks the line that a finding must name."""

import sys

import numpy as np
import warp as wp


@wp.kernel
def scale(values: wp.array(dtype=float), by: float):
    values[wp.tid()] *= by


@wp.kernel
def squares(values: wp.array(dtype=float), total: wp.array(dtype=float)):
    value = values[wp.tid()]
    wp.atomic_add(total, 0, value * value)


@wp.kernel
def product(a: wp.array2d(dtype=float), b: wp.array2d(dtype=float), out: wp.array2d(dtype=float)):
    wp.tile_store(out, wp.tile_matmul(wp.tile_load(a, shape=(8, 8)), wp.tile_load(b, shape=(8, 8))))


@wp.kernel
def shift(source: wp.array(dtype=float), to: wp.array(dtype=float)):
    i = wp.tid()
    to[i] = source[i + 1]  # bug: shift


@wp.kernel
def count(total: wp.array(dtype=int)):
    total[0] = total[0] + wp.tid()  # bug: count


def same(array, expected):
    np.testing.assert_allclose(array.numpy(), expected, rtol=1e-5)


def arrays(host):
    matrix = wp.array(host.reshape(8, 8))
    same(matrix.transpose().contiguous(), host.reshape(8, 8).T)
    expected = host.reshape(8, 8).copy()
    matrix[1::2, ::3].fill_(5.0)
    expected[1::2, ::3] = 5
    same(matrix, expected)
    picked = wp.indexedarray(wp.array(host), [wp.array([9, 2, 4], dtype=int)])
    same(picked.contiguous(), host[[9, 2, 4]])
    same(wp.full(5, wp.vec3(1.0, 2.0, 3.0)), [[1, 2, 3]] * 5)
    same(wp.full(5, wp.vec3ub(1, 2, 3)), [[1, 2, 3]] * 5)
    same(wp.full(5, 1.5, dtype=wp.float16), [1.5] * 5)


def algorithms(host):
    values, out = wp.array(host), wp.empty(64, dtype=float)
    np.testing.assert_allclose(wp.utils.array_sum(values), host.sum(), rtol=1e-5)
    same(wp.utils.array_sum(values.reshape((8, 8)), axis=0), host.reshape(8, 8).sum(0, keepdims=True))
    np.testing.assert_allclose(wp.utils.array_inner(values, values), host @ host, rtol=1e-5)
    wp.utils.array_scan(values, out)
    same(out, host.cumsum())
    keys, order = wp.array(np.tile(host, 2)), wp.array(np.arange(128), dtype=int)
    wp.utils.radix_sort_pairs(keys, order, 64)
    same(order[:64], host.argsort())


def gradients(host):
    values, total = wp.array(host, requires_grad=True), wp.zeros(1, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(squares, 64, [values, total])
    tape.backward(total)
    same(values.grad, 2 * host)


def graphs(host):
    values, sums, other = wp.array(host), wp.empty(64, dtype=float), wp.Stream()
    with wp.ScopedCapture() as capture:
        wp.launch(scale, 64, [values, 2.0])
        wp.utils.array_scan(wp.clone(values), sums)
        with wp.ScopedStream(other):
            wp.launch(scale, 64, [values, 3.0])
    for _ in range(2):
        wp.capture_launch(capture.graph)
    same(values, 36 * host)
    same(sums, 12 * host.cumsum())


def correct():
    assert wp.get_device().is_cuda
    host = np.random.default_rng(1).random(64, dtype=np.float32)
    for part in arrays, algorithms, gradients, graphs:
        part(host)
    matrix, out = wp.array(host.reshape(8, 8)), wp.empty((8, 8), dtype=float)
    wp.launch_tiled(product, dim=[1], inputs=[matrix, matrix, out], block_dim=64)
    same(out, host.reshape(8, 8) @ host.reshape(8, 8))
    print("correct")


def bugs():
    source = wp.zeros(32)  # allocated: source
    wp.launch(shift, 32, [source, wp.zeros(32)])
    wp.launch(count, 64, [wp.zeros(1, dtype=int)])
    wp.utils.array_sum(wp.empty(4, dtype=float))  # bug: sum

    with wp.ScopedCapture() as capture:
        made = wp.zeros(32)
    view = wp.array(ptr=made.ptr, shape=32, dtype=float)
    del made
    wp.capture_launch(capture.graph)
    wp.utils.array_sum(view)
    del capture
    wp.utils.array_sum(view)  # bug: freed


def grid():
    wp.init()
    wp.HashGrid(4, 4, 4)


globals()[sys.argv[1]]()
