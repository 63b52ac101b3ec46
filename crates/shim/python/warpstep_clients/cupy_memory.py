"""Memory pools for CuPy that keep nothing, so that each array is an allocation of its own exact size."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any

OUT_OF_MEMORY = 2
RELAXED_CAPTURE = 2

shim = ctypes.CDLL("libcuda.so.1")
shim.warpstep_release.argtypes = [ctypes.c_uint64]
shim.warpstep_release.restype = shim.warpstep_is_capturing.restype = ctypes.c_bool


class Returns:
    """Takes back what Python drops. That may be in any thread, a stream's callback, or the last moments."""

    def __init__(self) -> None:
        self.process, self.release, self.is_capturing = (
            os.getpid,
            shim.warpstep_release,
            shim.warpstep_is_capturing,
        )
        # Addresses that queued work may still use, each with the process that owns it.
        self.waiting: list[tuple[int, int]] = []
        # A graph goes on using what was dropped during its capture, as a pool allows.
        self.captured: list[object] = []

    def take(self, address: int, process: int, lender: object = None) -> None:
        """Unlike `cudaFree` this does not synchronise, which would hide races between streams."""
        if self.is_capturing():
            self.captured.append(lender)
        elif lender is None:
            self.waiting.append((address, process))
        while self.waiting:
            try:
                address, process = self.waiting.pop()
            except IndexError:
                return
            # A forked child has none of its parent's memory.
            if process == self.process() and not self.release(address):
                self.waiting.append((address, process))
                return


def allocate(function: Callable[[], int]) -> int:
    """A warm pool can serve an array during any capture, so this must too."""
    if not shim.warpstep_is_capturing():
        return function()
    mode = ctypes.c_int(RELAXED_CAPTURE)
    shim.cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))
    try:
        return function()
    finally:
        shim.cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))


def replace_pools(module: ModuleType) -> None:
    cuda: Any = module
    returns = Returns()

    class Block(cuda.BaseMemory):  # type: ignore[misc]
        def __init__(self, pool: MemoryPool, size: int) -> None:
            self.lender = None
            if pool.allocator is None:
                self.ptr = allocate(lambda: cuda.runtime.malloc(size))
            elif pool.allocator is cuda.malloc_managed:
                self.ptr = allocate(lambda: cuda.runtime.mallocManaged(size))
            else:
                self.lender = pool.allocator(size)
                self.ptr = self.lender.ptr
            self.device_id, self.process, self.used = cuda.runtime.getDevice(), os.getpid(), pool.used
            self.used[self.device_id] = self.used.get(self.device_id, 0) + size
            self.size = size

        def __del__(self) -> None:
            if self.size:
                self.used[self.device_id] -= self.size
                returns.take(self.ptr, self.process, self.lender)

    class MemoryPool(cuda.MemoryPool):  # type: ignore[misc]
        def __init__(self, allocator: Callable[[int], Any] | None = None) -> None:
            super().__init__(allocator)
            self.allocator = allocator
            self.used: dict[int, int] = {}

        def malloc(self, size: int) -> object:
            if size == 0:
                return super().malloc(0)
            used, limit = self.used_bytes(), self.get_limit()
            if not 0 < limit < used + size:
                try:
                    return cuda.MemoryPointer(Block(self, size), 0)
                except cuda.runtime.CUDARuntimeError as error:
                    if error.status != OUT_OF_MEMORY:
                        raise
            raise cuda.memory.OutOfMemoryError(size, used, limit)

        def used_bytes(self) -> int:
            return self.used.get(cuda.runtime.getDevice(), 0)

        total_bytes = used_bytes

    class PinnedBlock:
        ptr = 0

        def __init__(self, size: int) -> None:
            self.size, self.process = size, os.getpid()
            self.ptr = allocate(lambda: cuda.runtime.hostAlloc(size, cuda.runtime.hostAllocPortable))

        def __del__(self) -> None:
            if self.ptr:
                returns.take(self.ptr, self.process)

    class PinnedMemoryPool(cuda.PinnedMemoryPool):  # type: ignore[misc]
        def __init__(self, allocator: Callable[[int], object] | None = None) -> None:
            super().__init__()
            self.allocator = allocator or (lambda size: cuda.PinnedMemoryPointer(PinnedBlock(size), 0))

        def malloc(self, size: int) -> object:
            return self.allocator(size) if size else super().malloc(0)

    # CuPy's compiled modules need the originals under their private names.
    cuda.MemoryPool, cuda.PinnedMemoryPool = MemoryPool, PinnedMemoryPool
