"""Programs that use cuda-bindings and cuda-core. The argument names one."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from cuda import core
from cuda.bindings import driver, nvrtc, runtime
from cuda.core import texture

KERNELS = Path(__file__).with_name("kernels.cu")


def ok(result: tuple[Any, ...]) -> Any:
    assert result[0] == 0, result
    return result[1] if len(result) == 2 else result[1:]


def cubin() -> bytes:
    program = ok(nvrtc.nvrtcCreateProgram(KERNELS.read_bytes(), bytes(KERNELS), 0, [], []))
    ok(nvrtc.nvrtcCompileProgram(program, 1, [b"--gpu-architecture=sm_80"]))
    image = b" " * int(ok(nvrtc.nvrtcGetCUBINSize(program)))
    ok(nvrtc.nvrtcGetCUBIN(program, image))
    return image


def both_apis() -> None:
    """The driver launches a kernel on memory that the runtime owns."""
    ok(driver.cuInit(0))
    library = ok(driver.cuLibraryLoadData(cubin(), [], [], 0, [], [], 0))
    kernel = ok(driver.cuLibraryGetKernel(library, b"scale"))
    assert ok(driver.cuKernelGetParamInfo(kernel, 2)) == (12, 4), "this needs no context"

    assert ok(runtime.cudaGetDeviceProperties(0)).major == 8
    values = np.arange(40, dtype=np.float32)
    memory, kind = ok(runtime.cudaMalloc(values.nbytes)), runtime.cudaMemcpyKind.cudaMemcpyDefault
    ok(runtime.cudaMemcpy(memory, values, values.nbytes, kind))
    arguments = [np.array([memory], np.uint64), np.array([3], np.float32), np.array([40], np.int32)]
    pointers = np.array([argument.ctypes.data for argument in arguments], np.uint64)
    ok(driver.cuLaunchKernel(ok(driver.cuKernelGetFunction(kernel)), 2, 1, 1, 32, 1, 1, 0, 0, pointers, 0))
    ok(runtime.cudaMemcpy(values, memory, values.nbytes, kind))
    assert values.tolist() == list(range(0, 120, 3))
    ok(runtime.cudaFree(memory))
    assert ok(runtime.cudaGetErrorName(runtime.cudaError_t.cudaErrorNotReady)) == b"cudaErrorNotReady"
    print(ok(runtime.cudaStreamGetId(0)) == ok(runtime.cudaStreamGetId(runtime.cudaStreamPerThread)))


def start() -> tuple[Any, Any, Any]:
    device = core.Device()
    device.set_current()
    options = core.ProgramOptions(name=str(KERNELS), arch=f"sm_{device.arch}")
    return device, device.create_stream(), core.Program(KERNELS.read_text(), "c++", options).compile("cubin")


def core_objects() -> None:
    device, stream, code = start()
    pinned = core.LegacyPinnedMemoryResource().allocate(12)
    values = np.from_dlpack(pinned).view(np.float32)
    array = device.create_opaque_array(texture.OpaqueArrayOptions((4,), np.float32, 1))
    array.copy_from(np.array([0, 2, 6, 14], np.float32), stream=stream)
    smooth = device.create_texture_object(
        resource=texture.ResourceDescriptor.from_opaque_array(array),
        options=texture.TextureObjectOptions(filter_mode="linear"),
    )
    assert code.get_kernel("scale").num_arguments == 3
    buffer, config = device.allocate(12, stream=stream), core.LaunchConfig(grid=1, block=3)
    core.launch(stream, config, code.get_kernel("halfway"), buffer, np.uint64(smooth.handle))
    core.launch(stream, config, code.get_kernel("scale"), buffer, np.float32(2), np.int32(3))
    buffer.copy_to(pinned, stream=stream)
    stream.record().sync()
    print(values.tolist())


def core_overrun() -> None:
    device, stream, code = start()
    buffer = device.allocate(40, stream=stream)  # The buffer.
    buffer.fill(0, stream=stream)
    config = core.LaunchConfig(grid=1, block=32)
    core.launch(stream, config, code.get_kernel("scale"), buffer, np.float32(2), np.int32(11))
    stream.sync()


globals()[sys.argv[1]]()
