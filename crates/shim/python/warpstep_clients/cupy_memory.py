"""Memory pools for CuPy that keep nothing, so that each array is an allocation of its own exact size."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .frees import Returns, shim

OUT_OF_MEMORY = 2
RELAXED_CAPTURE = 2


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


def replace_for_python(module: ModuleType, pool: type) -> None:
    """CuPy's compiled modules need the original class as they are imported, which has no frame of its own."""
    name = pool.__name__

    def choose(self: ModuleType) -> object:
        caller = sys._getframe().f_back
        is_compiled = caller is None or caller.f_code.co_name == "_call_with_frames_removed"
        return vars(self)[name] if is_compiled or vars(self)[name] is not pool.__base__ else pool

    def assign(self: ModuleType, value: object) -> None:
        vars(self)[name] = value

    module.__class__ = type("module", (ModuleType,), {name: property(choose, assign)})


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

    cuda.MemoryPool, cuda.PinnedMemoryPool = MemoryPool, PinnedMemoryPool
    replace_for_python(cuda.memory, MemoryPool)
    replace_for_python(cuda.pinned_memory, PinnedMemoryPool)
