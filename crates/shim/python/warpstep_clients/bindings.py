"""cuda-bindings. Its runtime is linked statically and stripped, so the preloaded library can't patch it.

Every call reaches that copy through a table of C functions which Cython exports, `__pyx_capi__`. Each
entry has the signature of the runtime function that it is named for, so it can point at ours instead.
"""

from __future__ import annotations

import ctypes
import os
from types import ModuleType


def is_per_thread() -> bool:
    value = os.environ.get("CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM", "0").strip()
    return value.lower() not in ("", "0", "false", "no", "off")


def replace_runtime(module: ModuleType) -> None:
    """Runs before any other module has copied the table's pointers."""
    shim, table = ctypes.CDLL("libcuda.so.1"), module.__pyx_capi__
    set_pointer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
        ("PyCapsule_SetPointer", ctypes.pythonapi)
    )
    if "_cudaMemAdvise_v2" in table:
        # CUDA 12's structures differ. Its driver bindings work, and they import this module.
        return
    suffixes = ("_ptsz", "_ptds", "") if is_per_thread() else ("",)
    for key, capsule in table.items():
        names = (key[1:] + suffix for suffix in suffixes if key.startswith("_cuda"))
        name = next((name for name in names if hasattr(shim, name)), None)
        if name is not None:
            set_pointer(capsule, ctypes.cast(shim[name], ctypes.c_void_p))
