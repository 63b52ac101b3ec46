"""Has Triton load its PTX rather than its machine code, with or without PyTorch.

If the user has named an AMD GPU, Triton's AMD back end builds the kernels. HIP and CUDA are one device
here, so those kernels take the same tensors and streams.
"""

from __future__ import annotations

import ctypes
import hashlib
import os
import re
import sys
import time
from collections.abc import Callable, Sequence
from types import ModuleType, SimpleNamespace
from typing import Any

from . import cache

HIP = "libamdhip64.so"


def configure(_: ModuleType) -> None:
    os.environ["TRITON_CACHE_DIR"] = cache.for_kernels("triton")
    # These would name another cache, or drop the PTX or its lines.
    for name in "TRITON_CACHE_MANAGER", "TRITON_STORE_BINARY_ONLY", "TRITON_DISABLE_LINE_INFO":
        os.environ.pop(name, None)
    if cache.is_debugging():
        os.environ["LLVM_EXTRACT_DI_LOCAL_VARIABLES"] = "1"


def without_locals(llvm_ir: str) -> str:
    """Arguments are described well. A local gets several entries, of types and values that disagree."""
    local = set(re.findall(r"^(!\d+) = !DILocalVariable\((?!.*\barg: )", llvm_ir, re.MULTILINE))
    record = re.compile(r"^ *#dbg_\w+\(.*, (!\d+), !DIExpression.*\n", re.MULTILINE)
    return record.sub(lambda found: "" if found[1] in local else found[0], llvm_ir)


def with_true_lines(ptx: str) -> str:
    """LLVM numbers each line of inline assembly as if it were the next line of the Python file."""
    assembly = re.compile(r"// begin inline asm.*?// end inline asm", re.DOTALL)
    return assembly.sub(lambda found: re.sub(r"(?m)^[ \t]*\.loc\b.*", "", found[0]), ptx)


def adapt_back_end(module: ModuleType) -> None:
    make_ptx = module.CUDABackend.make_ptx
    if cache.is_debugging():
        module.CUDABackend.make_ptx = lambda self, ir, *rest: make_ptx(self, without_locals(ir), *rest)


def adapt_compiler(module: ModuleType) -> None:
    compiler: Any = module
    initialize, hash_source = compiler.CompiledKernel.__init__, compiler.ASTSource.hash

    def load_ptx(kernel: Any, *arguments: object) -> None:  # noqa: ANN401
        initialize(kernel, *arguments)
        if "ptx" in kernel.asm:
            kernel.kernel = with_true_lines(kernel.asm["ptx"]).encode()

    def hash_with_path(source: Any) -> str:  # noqa: ANN401
        """Triton's key has no path, so a copy of a kernel would get the lines of the first one compiled."""
        path = getattr(source.fn, "file_name", "")
        return hashlib.sha256(f"{hash_source(source)}-{path!a}".encode()).hexdigest()

    compiler.CompiledKernel.__init__, compiler.ASTSource.hash = load_ptx, hash_with_path


def has_cuda_torch() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and torch.version.cuda is not None


def is_amd() -> bool:
    ask = ctypes.CDLL("libcuda.so.1").warpstep_is_amd
    ask.restype = ctypes.c_bool
    return bool(ask())


def synchronize() -> None:
    ctypes.CDLL("libcuda.so.1").cuCtxSynchronize()


class Event:
    """What `triton.testing.do_bench` asks of PyTorch's events."""

    def __init__(self, enable_timing: bool = True) -> None:
        self.time = 0.0

    def record(self) -> None:
        synchronize()
        self.time = time.perf_counter()

    def elapsed_time(self, end: Event) -> float:
        return (end.time - self.time) * 1000


def adapt_driver(module: ModuleType) -> None:
    nvidia: Any = module
    # Triton links a helper with the driver's file. There is none, and its functions are loaded already.
    nvidia.libraries, nvidia.libcuda_dirs = [], lambda: []
    driver = nvidia.CudaDriver
    # Benchmarks clear the GPU's cache with one of PyTorch's own kernels.
    driver.get_empty_cache_for_benchmark = driver.clear_cache = lambda *_: None
    if not hasattr(driver, "_get_current_stream"):
        # Older versions can't do without PyTorch.
        is_active = driver.is_active
        driver.is_active = staticmethod(lambda: not is_amd() and is_active())
        return
    initialize, device_interface = driver.__init__, driver.get_device_interface

    def initialize_without_torch(self: object) -> None:
        """Triton asks any PyTorch that is loaded for the device, even a build for the CPU."""
        initialize(self)
        if not has_cuda_torch():
            for name in (
                "get_device_capability",
                "get_current_stream",
                "get_current_device",
                "set_current_device",
            ):
                setattr(self, name, getattr(self, f"_{name}"))

    events = SimpleNamespace(Event=Event, synchronize=synchronize)
    driver.__init__ = initialize_without_torch
    driver.is_active = staticmethod(lambda: not is_amd() and nvidia._cuda_driver_is_active())
    driver.get_device_interface = lambda self: device_interface(self) if has_cuda_torch() else events


def current_device() -> int:
    ordinal = ctypes.c_int()
    ctypes.CDLL(HIP).hipGetDevice(ctypes.byref(ordinal))
    return ordinal.value


def adapt_amd_driver(module: ModuleType) -> None:
    amd: Any = module
    amd._get_path_to_hip_runtime_dylib = lambda: HIP
    driver = amd.HIPDriver
    initialize, device_interface = driver.__init__, driver.get_device_interface

    def initialize_without_torch(self: Any) -> None:  # noqa: ANN401
        if has_cuda_torch():
            initialize(self)
            return
        self.get_current_device, self.set_current_device = current_device, ctypes.CDLL(HIP).hipSetDevice
        self.get_current_stream = lambda _: 0
        self.utils, self.launcher_cls = amd.HIPUtils(), amd.HIPLauncher

    events = SimpleNamespace(Event=Event, synchronize=synchronize)
    driver.__init__, driver.is_active = initialize_without_torch, staticmethod(is_amd)
    driver.get_device_interface = lambda self: device_interface(self) if has_cuda_torch() else events
    driver.get_empty_cache_for_benchmark = driver.clear_cache = lambda *_: None


def adapt_autotuner(module: ModuleType) -> None:
    """Each configuration runs once, to be checked. Times here say nothing of a GPU, so the first wins."""

    def run_once(call: Callable[[], object], quantiles: Sequence[float]) -> list[float]:
        call()
        return [1.0 for _ in quantiles]

    def skip_disk_cache(_: object, key: object, configurations: object, run: Callable[[], None]) -> bool:
        run()
        return False

    module.Autotuner.do_bench = staticmethod(run_once)
    module.Autotuner.check_disk_cache = skip_disk_cache
