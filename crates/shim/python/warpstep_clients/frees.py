"""Frees at once what a client would keep for later, so that a use after the free is found."""

from __future__ import annotations

import ctypes
import os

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
