"""Memory pools for CuPy that keep nothing, so that each array is an allocation of its own exact size."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

release = ctypes.CDLL("libcuda.so.1").warpstep_release
release.argtypes, release.restype = [ctypes.c_uint64], ctypes.c_bool

# Allocations that a kernel which waits for the host may still be using, each with its process.
held: list[tuple[int, int]] = []


def give_back(address: int, process: int) -> None:
    """Unlike `cudaFree` this does not synchronise, which would hide races between streams."""
    held.append((address, process))
    for _ in range(len(held)):
        try:
            address, process = held.pop(0)
        except IndexError:
            return
        # A forked child has none of its parent's memory.
        if process == os.getpid() and not release(address):
            held.append((address, process))
            return


def replace_pools(module: ModuleType) -> None:
    cuda: Any = module
    is_finalizing = sys.is_finalizing
    # What was dropped while a graph was being captured. The graph goes on using it, as a pool allows.
    captured: list[object] = []

    def is_capturing() -> bool:
        stream = cuda.get_current_stream()
        return isinstance(stream, cuda.Stream) and stream.ptr != 0 and stream.is_capturing()

    class Block(cuda.BaseMemory):  # type: ignore[misc]
        def __init__(self, pool: MemoryPool, size: int) -> None:
            self.lender = None
            if pool.allocator is None:
                self.ptr = cuda.runtime.malloc(size)
            elif pool.allocator is cuda.malloc_managed:
                self.ptr = cuda.runtime.mallocManaged(size)
            else:
                self.lender = pool.allocator(size)
                self.ptr = self.lender.ptr
            self.size, self.device_id, self.process = size, cuda.runtime.getDevice(), os.getpid()
            self.used = pool.used
            self.used[self.device_id] = self.used.get(self.device_id, 0) + size

        def __del__(self) -> None:
            if not self.size or is_finalizing():
                return
            self.used[self.device_id] -= self.size
            if self.process == os.getpid() and is_capturing():
                captured.append(self.lender)
            elif self.lender is None:
                give_back(self.ptr, self.process)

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
                    if error.status != cuda.runtime.errorMemoryAllocation:
                        raise
            raise cuda.memory.OutOfMemoryError(size, used, limit)

        def used_bytes(self) -> int:
            return self.used.get(cuda.runtime.getDevice(), 0)

        total_bytes = used_bytes

    class PinnedBlock:
        ptr = 0

        def __init__(self, size: int) -> None:
            self.size, self.process = size, os.getpid()
            self.ptr = cuda.runtime.hostAlloc(size, cuda.runtime.hostAllocPortable)

        def __del__(self) -> None:
            if self.ptr and not is_finalizing() and self.process == os.getpid() and not is_capturing():
                give_back(self.ptr, self.process)

    class PinnedMemoryPool(cuda.PinnedMemoryPool):  # type: ignore[misc]
        def __init__(self, allocator: Callable[[int], object] | None = None) -> None:
            super().__init__()
            self.allocator = allocator or (lambda size: cuda.PinnedMemoryPointer(PinnedBlock(size), 0))

        def malloc(self, size: int) -> object:
            return self.allocator(size) if size else super().malloc(0)

    # CuPy's compiled modules need the originals under their private names.
    cuda.MemoryPool, cuda.PinnedMemoryPool = MemoryPool, PinnedMemoryPool
