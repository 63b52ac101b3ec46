"""PyTorch's tensors as arguments of other clients' kernels."""

import os
from types import ModuleType


def configure(_: ModuleType) -> None:
    """The caching allocator would cut many tensors from one allocation, and so hide their bounds."""
    os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
