"""Tests for pytest to run. A clean one follows each that could spoil it."""

import ctypes
import os
import subprocess
import sys
import time
import unittest

import cupy as cp
import numpy as np
import pytest

SOURCE = r"""
extern "C" __global__ void fill(int *out) { out[threadIdx.x] = 7; }
extern "C" __global__ void excused(int *out) { out[threadIdx.x] = 7; }
extern "C" __global__ void insist(int *out) { assert(out[0] == 1); }
extern "C" __global__ void sparse(int *out) {
  asm volatile("mma.sp.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16"
               " {%0,%1}, {%0,%1}, {%0,%1}, {%0,%1}, %0, 0;" : "+r"(out[0]), "+r"(out[1]));
}
"""
KERNELS = cp.RawModule(code=SOURCE)


def launch(name, size=32):
    out = cp.asarray(np.zeros(size, np.int32))
    KERNELS.get_function(name)((1,), (32,), (out,))
    return out


@pytest.fixture(scope="session")
def kept():
    return launch("fill")


def is_healthy(kept):
    assert (launch("fill").get() == 7).all() and (kept.get() == 7).all()


def test_clean_first(kept):
    is_healthy(kept)


@pytest.mark.parametrize("turn", range(3))
def test_overrun(turn):
    assert (launch("fill", 31).get() == 7).all()


def test_overrun_and_wrong_result():
    assert launch("fill", 31).get()[0] == 8


def test_overrun_then_skip():
    launch("fill", 31)
    pytest.skip("too late")


@pytest.mark.xfail(strict=True)
def test_known_overrun():
    launch("fill", 31)


class TestCase(unittest.TestCase):
    def test_overrun_in_a_case(self):
        launch("fill", 31)


def test_suppressed():
    launch("excused", 31)


def test_overrun_still_queued():
    out, stream = cp.asarray(np.zeros(31, np.int32)), cp.cuda.Stream(non_blocking=True)
    cp.cuda.Device().synchronize()
    stream.launch_host_func(time.sleep, 0.3)
    KERNELS.get_function("fill")((1,), (32,), (out,), stream=stream)


def test_clean_after_queued(kept):
    is_healthy(kept)


@pytest.fixture
def overruns_at_the_end():
    yield
    launch("fill", 31)


def test_teardown(overruns_at_the_end):
    pass


def test_overrun_in_a_child():
    subprocess.run([sys.executable, __file__], check=True)


def test_assert():
    launch("insist").get()


def test_clean_after_assert(kept):
    is_healthy(kept)


def test_unsupported_and_awaited():
    launch("sparse").get()


def test_unsupported_and_never_awaited():
    launch("sparse")


def test_clean_after_unsupported(kept):
    is_healthy(kept)


def test_closed_library():
    ctypes.CDLL(os.environ["CLOSED_LIBRARY"]).launch()


def test_clean_after_closed_library(kept):
    is_healthy(kept)


@pytest.fixture
def word():
    """A stream waits for it until the teardown."""
    driver, word = ctypes.CDLL("libcuda.so.1"), cp.asarray(np.zeros(1, np.int32))
    waiting, other = cp.cuda.Stream(non_blocking=True), cp.cuda.Stream(non_blocking=True)
    address = ctypes.c_uint64(word.data.ptr)
    assert driver.cuStreamWaitValue32_v2(ctypes.c_void_p(waiting.ptr), address, 1, 0) == 0
    yield
    assert driver.cuStreamWriteValue32_v2(ctypes.c_void_p(other.ptr), address, 1, 0) == 0
    waiting.synchronize()


def test_clean_with_work_that_outlasts_it(word, kept):
    is_healthy(kept)


if __name__ == "__main__":
    launch("fill", 31)
