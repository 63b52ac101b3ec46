"""Warp's exports for memory, streams and graphs, made of our runtime's calls. Their types are in `warp.h`.

Each argument is a number. A function that returns nothing gives Warp true, and one that raises gives it 0.
"""

from __future__ import annotations

import contextlib
import ctypes
import sys
import threading
from collections.abc import Iterator
from typing import Any, NoReturn

from .cupy_memory import allocate

WORD = (1 << 64) - 1
CURRENT_STREAM = WORD
HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE, ANY_DIRECTION = 1, 2, 3, 4
RELEASE_THRESHOLD, USED_NOW, USED_AT_MOST = 4, 7, 8
MAX_SHARED_MEMORY = 97
NON_BLOCKING = ATTACH_GLOBAL = AUTO_FREE = ON_DEVICE = 1
DISABLE_TIMING, READ_WRITE = 2, 3

shim = ctypes.CDLL("libcuda.so.1")
shim.cudaGetErrorString.restype = ctypes.c_char_p
shim.warpstep_is_capturing.restype = ctypes.c_bool


class CudaError(Exception):
    def __init__(self, name: str, status: int) -> None:
        super().__init__(f"Warp CUDA error {status}: {shim.cudaGetErrorString(status).decode()} (in {name})")
        self.status = status


def lack(what: str) -> NoReturn:
    why = "needs the CUDA runtime in warp.so, and warpstep can't take that over as it is stripped"
    shim.warpstep_lack(f"Warp's {what}".encode(), why.encode())
    raise NotImplementedError(f"Warp's {what} {why}")


def cuda(name: str, *arguments: object) -> None:
    words = [ctypes.c_uint64(it) if isinstance(it, int) else it for it in arguments]
    if status := getattr(shim, name)(*words):
        raise CudaError(name, status)


def ask(name: str, *arguments: object, at: int = 0) -> int:
    """For a function with one result, whose place among the arguments is `at`."""
    result = ctypes.c_uint64()
    cuda(name, *arguments[:at], ctypes.byref(result), *arguments[at:])
    return result.value


@contextlib.contextmanager
def inside(context: int) -> Iterator[int]:
    """Null means the current one."""
    current = ask("cuCtxGetCurrent")
    if context in (0, current):
        yield current
        return
    cuda("cuCtxSetCurrent", context)
    try:
        yield context
    finally:
        cuda("cuCtxSetCurrent", current)


def give(address: int, value: int) -> None:
    if address:
        ctypes.c_uint64.from_address(address).value = value


class Core:
    def __init__(self, native: Any) -> None:  # noqa: ANN401
        self.native, self.error = native, b""
        # The current stream of each context.
        self.streams: dict[int, int] = {}
        # Whether each stream's capture was begun by another library.
        self.captures: dict[int, bool] = {}
        # What was allocated during a capture, and so lives as long as its graph. That is 0 until the capture
        # ends, and None if it is not known.
        self.captured: dict[int, int | None] = {}
        # Those of them that Python has dropped.
        self.dropped: set[int] = set()
        # Frees that were asked for during a capture or in a routine: context, function and arguments.
        self.frees: list[tuple[int, str, tuple[int, ...]]] = []
        self.in_routine: set[int] = set()
        # Each context that can reach another's memory, with that one.
        self.peers: set[tuple[int, int]] = set()

    def report(self, error: CudaError) -> None:
        self.error = str(error).encode()
        if self.native.wp_is_error_output_enabled():
            print(error, file=sys.stderr)

    def wp_get_error_string(self) -> bytes:
        self.native.wp_get_error_string.restype = ctypes.c_char_p
        error, self.error = self.error, b""
        return error or self.native.wp_get_error_string()

    def stream(self, context: int, stream: int = CURRENT_STREAM) -> int:
        is_current = stream & WORD == CURRENT_STREAM
        return self.streams.get(context or ask("cuCtxGetCurrent"), 0) if is_current else stream

    # Contexts

    def wp_cuda_context_get_stream(self, context: int) -> int:
        return self.stream(context)

    def wp_cuda_stream_get_current(self) -> int:
        return self.stream(0)

    def wp_cuda_context_set_stream(self, context: int, stream: int, sync: int) -> None:
        with inside(context) as context:
            if sync and (earlier := self.stream(context)):
                event = ask("cuEventCreate", DISABLE_TIMING)
                self.wp_cuda_stream_wait_stream(stream, earlier, event, False)
                cuda("cuEventDestroy_v2", event)
            self.streams[context] = stream

    def wp_cuda_context_get_device_ordinal(self, context: int) -> int:
        with inside(context) as context:
            return ask("cuCtxGetDevice") if context else -1

    def wp_cuda_context_is_primary(self, context: int) -> int:
        ordinal = self.wp_cuda_context_get_device_ordinal(context)
        return int(context == self.native.wp_cuda_device_get_primary_context(ordinal))

    def wp_cuda_get_max_shared_memory(self, context: int) -> int:
        return ask(
            "cuDeviceGetAttribute", MAX_SHARED_MEMORY, self.wp_cuda_context_get_device_ordinal(context)
        )

    def wp_cuda_context_check(self, context: int) -> int:
        with inside(context):
            status: int = shim.cudaGetLastError()
            return status if status or shim.warpstep_is_capturing() else shim.cudaDeviceSynchronize()

    def wp_cuda_load_module(self, context: int, path: bytes) -> int:
        with inside(context):
            return ask("cuModuleLoad", path)

    # Memory

    def wp_alloc_pinned(self, size: int, _tag: object = None) -> int:
        return ask("cudaMallocHost", size)

    def wp_alloc_device_default(self, context: int, size: int, _tag: object = None) -> int:
        with inside(context):
            return ask("cudaMalloc", size)

    def wp_alloc_device_managed(self, context: int, size: int, _tag: object = None) -> int:
        with inside(context):
            return ask("cudaMallocManaged", size, ATTACH_GLOBAL)

    def wp_alloc_device_async(self, context: int, size: int, stream: int, _tag: object = None) -> int:
        with inside(context):
            stream = self.stream(context, stream)
            if not self.wp_cuda_stream_is_capturing(stream):
                return ask("cudaMallocAsync", size, stream)
            address = allocate(lambda: ask("cudaMalloc", size))
            self.captured[address] = 0 if list(self.captures.values()) == [False] else None
            return address

    def free(self, context: int, name: str, *arguments: int) -> None:
        self.frees.append((context, name, arguments))
        self.make_frees()

    def make_frees(self) -> None:
        """Python may drop an array at any time."""
        while (
            self.frees and threading.get_ident() not in self.in_routine and not shim.warpstep_is_capturing()
        ):
            try:
                context, name, arguments = self.frees.pop()
            except IndexError:
                return
            with inside(context):
                cuda(name, *arguments)

    def wp_free_pinned(self, address: int) -> None:
        self.free(0, "cudaFreeHost", address)

    def wp_free_device_default(self, context: int, address: int) -> None:
        self.free(context, "cudaFree", address)

    def wp_free_device_async(self, context: int, address: int, _node: int = 0) -> None:
        if address in self.captured:
            self.dropped.add(address)
        else:
            self.free(context, "cudaFreeAsync", address, 0)

    def copy(self, direction: int, context: int, to: int, source: int, size: int, stream: int) -> None:
        with inside(context):
            cuda("cudaMemcpyAsync", to, source, size, direction, self.stream(context, stream))

    def wp_memcpy_h2d(self, *arguments: int) -> None:
        self.copy(HOST_TO_DEVICE, *arguments)

    def wp_memcpy_d2h(self, *arguments: int) -> None:
        self.copy(DEVICE_TO_HOST, *arguments)

    def wp_memcpy_d2d(self, *arguments: int) -> None:
        self.copy(DEVICE_TO_DEVICE, *arguments)

    def wp_memcpy_p2p(self, context: int, to: int, _owner: int, source: int, size: int, stream: int) -> None:
        self.copy(ANY_DIRECTION, context, to, source, size, stream)

    def wp_memcpy_batch(
        self, context: int, to: int, sources: int, sizes: int, count: int, stream: int
    ) -> None:
        columns = [(ctypes.c_uint64 * count).from_address(address) for address in (to, sources, sizes)]
        for target, source, size in zip(*columns):
            self.copy(ANY_DIRECTION, context, target, source, size, stream)

    def wp_memset_device(self, context: int, to: int, value: int, size: int, stream: int) -> None:
        with inside(context):
            cuda("cudaMemsetAsync", to, value, size, self.stream(context, stream))

    # Pools and peers

    def pool_attribute(self, ordinal: int, attribute: int) -> int:
        return ask("cudaMemPoolGetAttribute", ask("cudaDeviceGetDefaultMemPool", ordinal), attribute, at=2)

    def wp_cuda_device_get_mempool_release_threshold(self, ordinal: int) -> int:
        return self.pool_attribute(ordinal, RELEASE_THRESHOLD)

    def wp_cuda_device_get_mempool_used_mem_current(self, ordinal: int) -> int:
        return self.pool_attribute(ordinal, USED_NOW)

    def wp_cuda_device_get_mempool_used_mem_high(self, ordinal: int) -> int:
        return self.pool_attribute(ordinal, USED_AT_MOST)

    def wp_cuda_device_set_mempool_release_threshold(self, ordinal: int, threshold: int) -> None:
        pool, value = ask("cudaDeviceGetDefaultMemPool", ordinal), ctypes.c_uint64(threshold)
        cuda("cudaMemPoolSetAttribute", pool, RELEASE_THRESHOLD, ctypes.byref(value))

    def wp_cuda_is_mempool_access_enabled(self, target: int, peer: int) -> int:
        location = (ctypes.c_int * 2)(ON_DEVICE, peer)
        return int(ask("cudaMemPoolGetAccess", ask("cudaDeviceGetDefaultMemPool", target), location) != 0)

    def wp_cuda_set_mempool_access_enabled(self, target: int, peer: int, enable: int) -> None:
        if target != peer:
            access = (ctypes.c_int * 3)(ON_DEVICE, peer, READ_WRITE if enable else 0)
            cuda("cudaMemPoolSetAccess", ask("cudaDeviceGetDefaultMemPool", target), access, 1)

    def wp_cuda_is_peer_access_supported(self, target: int, peer: int) -> int:
        return int(target == peer) or ask("cudaDeviceCanAccessPeer", peer, target)

    def wp_cuda_is_peer_access_enabled(self, target: int, peer: int) -> int:
        return int(target == peer or (peer, target) in self.peers)

    def wp_cuda_set_peer_access_enabled(self, target: int, peer: int, enable: int) -> None:
        if target != peer and bool(enable) != ((peer, target) in self.peers):
            with inside(peer):
                cuda("cuCtxEnablePeerAccess" if enable else "cuCtxDisablePeerAccess", target, 0)
            self.peers ^= {(peer, target)}

    # Streams and events

    def wp_cuda_stream_create(self, context: int, priority: int) -> int:
        with inside(context):
            return ask("cuStreamCreateWithPriority", 0, priority)

    def wp_cuda_stream_register(self, context: int, stream: int) -> None:
        """Nothing is kept for a stream until it is made current."""

    def wp_cuda_stream_unregister(self, context: int, stream: int) -> None:
        if self.streams.get(context) == stream:
            del self.streams[context]

    def wp_cuda_stream_destroy(self, context: int, stream: int) -> None:
        self.wp_cuda_stream_unregister(context, stream)
        if stream:
            self.free(context, "cuStreamDestroy_v2", stream)

    def wp_cuda_stream_is_capturing(self, stream: int) -> int:
        return int(shim.warpstep_is_capturing() and ask("cudaStreamIsCapturing", stream, at=1) != 0)

    def wp_cuda_stream_is_blocking(self, stream: int) -> int:
        return int(not ask("cudaStreamGetFlags", stream, at=1) & NON_BLOCKING)

    def wp_cuda_event_record(self, event: int, stream: int, external: int = False) -> None:
        cuda("cuEventRecordWithFlags", event, stream, external and self.wp_cuda_stream_is_capturing(stream))

    def wp_cuda_stream_wait_event(self, stream: int, event: int, external: int = False) -> None:
        cuda("cuStreamWaitEvent", stream, event, external and self.wp_cuda_stream_is_capturing(stream))

    def wp_cuda_stream_wait_stream(self, stream: int, other: int, event: int, external: int = False) -> None:
        self.wp_cuda_event_record(event, other, external)
        self.wp_cuda_stream_wait_event(stream, event, external)

    def wp_cuda_event_elapsed_time(self, start: int, end: int) -> float:
        milliseconds = ctypes.c_float()
        cuda("cuEventElapsedTime", ctypes.byref(milliseconds), start, end)
        return milliseconds.value

    # Graphs

    def wp_cuda_thread_exchange_capture_mode(self, mode: int) -> int:
        value = ctypes.c_int(mode)
        cuda("cuThreadExchangeStreamCaptureMode", ctypes.byref(value))
        return value.value

    def wp_cuda_graph_begin_capture(self, context: int, stream: int, external: int, mode: int) -> None:
        with inside(context):
            if not external:
                cuda("cudaStreamBeginCapture", stream, mode)
        self.captures[stream] = bool(external)

    def wp_cuda_graph_end_capture(self, context: int, stream: int, result: int) -> None:
        with inside(context):
            join_leaves(stream)
            if not self.captures.pop(stream, False):
                own = [address for address, graph in list(self.captured.items()) if graph == 0]
                self.captured.update(dict.fromkeys(own))
                graph = ask("cudaStreamEndCapture", stream, at=1)
                self.captured.update(dict.fromkeys(own, None if self.captures else graph))
                give(result, graph)
        self.make_frees()

    def wp_cuda_graph_create_exec(self, context: int, _stream: int, graph: int, result: int) -> None:
        with inside(context):
            give(result, ask("cudaGraphInstantiateWithFlags", graph, AUTO_FREE))

    def wp_cuda_graph_launch(self, executable: int, stream: int) -> None:
        cuda("cuGraphLaunch", executable, stream)

    def wp_cuda_graph_destroy(self, context: int, graph: int) -> None:
        self.free(context, "cudaGraphDestroy", graph)
        for address in [address for address, owner in list(self.captured.items()) if owner == graph]:
            del self.captured[address]
            if address in self.dropped:
                self.dropped.remove(address)
                self.free(context, "cudaFree", address)

    def wp_cuda_graph_exec_destroy(self, context: int, executable: int) -> None:
        self.free(context, "cudaGraphExecDestroy", executable)

    def wp_capture_debug_dot_print(self, graph: int, path: bytes, flags: int) -> None:
        cuda("cudaGraphDebugDotPrint", graph, path, flags)

    def wp_apic_begin_recording(self, state: int, is_cpu: int) -> None:
        if not is_cpu:
            lack("capture with `apic=True`")
        self.native.wp_apic_begin_recording(ctypes.c_void_p(state), is_cpu)


def join_leaves(stream: int) -> None:
    """Warp lets a capture end with work in other streams that was never waited for."""
    status, graph, count = ctypes.c_int(), ctypes.c_uint64(), ctypes.c_size_t()
    cuda("cuStreamGetCaptureInfo_v3", stream, ctypes.byref(status), None, ctypes.byref(graph), 0, 0, 0)
    if graph.value:
        cuda("cuGraphGetNodes", graph, None, ctypes.byref(count))
        nodes = (ctypes.c_uint64 * count.value)()
        cuda("cuGraphGetNodes", graph, nodes if count.value else None, ctypes.byref(count))
        leaves = [node for node in nodes if not ask("cuGraphNodeGetDependentNodes_v2", node, 0, 0, at=3)]
        if leaves:
            listed = (ctypes.c_uint64 * len(leaves))(*leaves)
            cuda("cuStreamUpdateCaptureDependencies_v2", stream, listed, None, len(leaves), 0)
