"""Adapts Python's GPU libraries to warpstep as the program imports them.

The preloaded library runs this file as each interpreter starts, so it imports next to nothing. The
other files of the package are compiled only when a client needs them.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import ModuleType
    from typing import Any

PACKAGE = "warpstep_clients"

# A client's module, and the function here that is called with it before or after its code runs.
BEFORE = {
    "cupy": "cupy.configure",
    "jax_plugins.xla_cuda12": "jax.configure",
    "jax_plugins.xla_cuda13": "jax.configure",
    "tinygrad": "tinygrad.configure",
    "torch": "torch.configure",
    "triton": "triton.configure",
}
AFTER = {
    "_pytest.config": "pytest.add_plugin",
    "cuda.bindings._internal.runtime": "bindings.replace_runtime",
    "cupy.cuda": "cupy_memory.replace_pools",
    "cupy.cuda.compiler": "cupy.adapt_compiler",
    "cupyx.jit._compile": "cupy.adapt_jit",
    "jax._src.hardware_utils": "jax.show_gpu",
    "numba.cuda.codegen": "numba.adapt_codegen",
    "numba.cuda.cudadrv.driver": "numba_checks.adapt_frees",
    "numba.cuda.cudaimpl": "numba.adapt_arrays",
    "numba.cuda.debuginfo": "numba.adapt_debuginfo",
    "numba.cuda.dispatcher": "numba.adapt_dispatcher",
    "numba.cuda.lowering": "numba.adapt_lowering",
    "numba.cuda.memory_management.nrt": "numba_checks.adapt_runtime",
    "numba.cuda.np.arrayobj": "numba_checks.adapt_indexing",
    "tinygrad.runtime.support.c": "tinygrad.adapt_libraries",
    "tinygrad.runtime.support.compiler_cuda": "tinygrad.adapt_compiler",
    "torch.cuda": "visibility.adapt_torch",
    "torch": "torch.adapt",
    "torch._inductor.config": "torch.adapt_inductor",
    "torch._inductor.runtime.benchmarking": "torch.adapt_benchmarks",
    "torch.utils.cpp_extension": "torch.adapt_extensions",
    "triton.backends.amd.driver": "triton.adapt_amd_driver",
    "triton.backends.nvidia.compiler": "triton.adapt_back_end",
    "triton.backends.nvidia.driver": "triton.adapt_driver",
    "triton.compiler.compiler": "triton.adapt_compiler",
    "triton.runtime.autotuner": "triton.adapt_autotuner",
    "warp._src.build": "warp.adapt_build",
    "warp._src.context": "warp.adapt_context",
    "warp.config": "warp.configure",
}


def adapt(adapter: str | None, module: ModuleType) -> None:
    if adapter is None:
        return
    file, function = adapter.split(".")
    try:
        getattr(__import__(f"{PACKAGE}.{file}", fromlist=[function]), function)(module)
    except (AttributeError, ImportError) as error:
        client = module.__name__.partition(".")[0]
        print(
            f"warpstep: this version of {client} is not supported ({error}); its kernels may fail to load,"
            " and bugs may be missed. Install the version that warpstep's manual names.",
            file=sys.stderr,
        )


class AdaptingLoader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, loader: object) -> None:
        self.loader: Any = loader

    def __getattr__(self, name: str) -> object:
        return getattr(self.loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self.loader
        if module.__spec__:
            module.__spec__.loader = self.loader
        adapt(BEFORE.get(module.__name__), module)
        self.loader.exec_module(module)
        adapt(AFTER.get(module.__name__), module)


class Importer:
    """Serves this package from memory, and watches for the clients."""

    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = sources

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        loader: Any = self
        if name in self.sources:
            return ModuleSpec(name, loader)
        if name in BEFORE or name in AFTER:
            for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
                spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
                # Numba's finder asks all the others, this one too.
                if spec is not None and isinstance(spec.loader, AdaptingLoader):
                    return spec
                if spec is not None:
                    loader = spec.loader and AdaptingLoader(spec.loader)
                    spec.loader = loader
                    return spec
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self.sources[module.__name__], f"<{module.__name__}>", "exec"), vars(module))


def start(texts: str) -> None:
    """Runs in place of `sitecustomize`. `texts` has each file's name and source, with form feeds between."""
    if PACKAGE not in sys.modules:
        parts = texts.split("\f")
        sources = {f"{PACKAGE}.{name}": text for name, text in zip(parts[::2], parts[1::2])}
        package = sys.modules[PACKAGE] = type(os)(PACKAGE)
        vars(package).update(globals(), __path__=[])
        sys.meta_path.insert(0, Importer(sources))
    spec = PathFinder.find_spec("sitecustomize")
    if spec and spec.loader:
        from importlib.util import module_from_spec

        module = sys.modules["sitecustomize"] = module_from_spec(spec)
        spec.loader.exec_module(module)
    # `site` passes over this error, and the user's own module stays in `sys.modules`.
    raise ModuleNotFoundError("No module named 'sitecustomize'", name="sitecustomize")
