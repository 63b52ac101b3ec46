//! HIP's functions that take what one of CUDA's takes, and mean the same.

use crate::loader::thunks::alias;

/// `hipNAME` is `PREFIXNAME`, or else the function after `=`. With `+ ptsz` or `+ ptds`, `hipNAME_spt` is
/// that function's form for programs in which the null stream is each thread's own.
macro_rules! aliases {
    ($prefix:literal: $($name:ident $(= $target:ident)? $(+ $suffix:ident)?)*) => {
        $(aliases!(@row concat!("hip", stringify!($name)), aliases!(@target $prefix $name $($target)?) $(, $suffix)?);)*
    };
    (@target $prefix:literal $name:ident) => { concat!($prefix, stringify!($name)) };
    (@target $prefix:literal $name:ident $target:ident) => { stringify!($target) };
    (@row $name:expr, $target:expr $(, $suffix:ident)?) => {
        alias!($name, $name, $target);
        $(alias!(concat!($name, "_spt"), $name, concat!($target, "_", stringify!($suffix)));)?
    };
}

// Devices, contexts and peers.
aliases! { "cuda":
    GetDeviceCount GetDevice SetDevice SetValidDevices GetDeviceFlags SetDeviceFlags DeviceSynchronize DeviceReset
    ChooseDevice ChooseDeviceR0000 = cudaChooseDevice ChooseDeviceR0600 = cudaChooseDevice
    DeviceGetPCIBusId DeviceGetByPCIBusId DeviceGetLimit DeviceSetLimit DeviceGetCacheConfig DeviceSetCacheConfig
    DeviceGetSharedMemConfig DeviceSetSharedMemConfig DeviceGetStreamPriorityRange DeviceCanAccessPeer
    DeviceEnablePeerAccess DeviceDisablePeerAccess DeviceGetP2PAttribute ProfilerStart ProfilerStop
}
aliases! { "cu":
    Init DeviceGet DeviceGetName DeviceGetUuid DeviceComputeCapability DeviceTotalMem = cuDeviceTotalMem_v2
    CtxCreate CtxDestroy CtxGetCurrent CtxSetCurrent CtxPushCurrent CtxPopCurrent CtxGetDevice CtxGetFlags
    CtxGetApiVersion CtxSynchronize CtxGetCacheConfig CtxSetCacheConfig CtxGetSharedMemConfig CtxSetSharedMemConfig
    CtxEnablePeerAccess CtxDisablePeerAccess DevicePrimaryCtxRetain DevicePrimaryCtxRelease DevicePrimaryCtxReset
    DevicePrimaryCtxGetState DevicePrimaryCtxSetFlags
}

// Memory.
aliases! { "cuda":
    Malloc MallocPitch Malloc3D MallocManaged MallocHost MemAllocHost = cudaMallocHost Free FreeHost
    HostFree = cudaFreeHost HostRegister HostUnregister HostGetDevicePointer HostGetFlags MemGetInfo
    GetSymbolAddress GetSymbolSize MemAdvise = cudaMemAdvise_cuda12 MemAdvise_v2
    MemPrefetchAsync = cudaMemPrefetchAsync_cuda12 MemPrefetchAsync_v2 MemRangeGetAttribute MemRangeGetAttributes
    StreamAttachMemAsync MallocAsync MallocFromPoolAsync FreeAsync MemPoolCreate MemPoolDestroy MemPoolTrimTo
    MemPoolGetAttribute MemPoolSetAttribute MemPoolGetAccess MemPoolSetAccess DeviceGetDefaultMemPool
    DeviceGetMemPool DeviceSetMemPool
}
aliases! { "cu":
    MemAllocPitch = cuMemAllocPitch_v2 MemGetAddressRange = cuMemGetAddressRange_v2 PointerGetAttribute
    DrvPointerGetAttributes = cuPointerGetAttributes MemAddressReserve MemAddressFree MemCreate MemRelease MemMap
    MemUnmap MemGetAccess MemSetAccess MemGetAllocationGranularity MemGetAllocationPropertiesFromHandle
    MemRetainAllocationHandle
}

// Copies and fills. It is HIP's name that says whether one is asynchronous.
aliases! { "cuda":
    Memcpy + ptds MemcpyAsync + ptsz MemcpyWithStream = cudaMemcpyAsync Memcpy2D + ptds Memcpy2DAsync + ptsz
    Memcpy3D + ptds Memcpy3DAsync + ptsz MemcpyPeer MemcpyPeerAsync Memcpy3DPeer Memcpy3DPeerAsync
    MemcpyToSymbol + ptds MemcpyToSymbolAsync + ptsz MemcpyFromSymbol + ptds MemcpyFromSymbolAsync + ptsz
    Memset + ptds MemsetAsync + ptsz Memset2D + ptds Memset2DAsync + ptsz Memset3D + ptds Memset3DAsync + ptsz
}
aliases! { "cu":
    MemcpyHtoD = cuMemcpyHtoD_v2 MemcpyHtoDAsync = cuMemcpyHtoDAsync_v2 MemcpyDtoH = cuMemcpyDtoH_v2
    MemcpyDtoHAsync = cuMemcpyDtoHAsync_v2 MemcpyDtoD = cuMemcpyDtoD_v2 MemcpyDtoDAsync = cuMemcpyDtoDAsync_v2
    MemcpyParam2D = cuMemcpy2D_v2 MemcpyParam2DAsync = cuMemcpy2DAsync_v2 DrvMemcpy2DUnaligned = cuMemcpy2D_v2
    MemsetD8 = cuMemsetD8_v2 MemsetD16 = cuMemsetD16_v2 MemsetD32 = cuMemsetD32_v2 MemsetD8Async MemsetD16Async
    MemsetD32Async MemsetD2D8 = cuMemsetD2D8_v2 MemsetD2D16 = cuMemsetD2D16_v2 MemsetD2D32 = cuMemsetD2D32_v2
    MemsetD2D8Async MemsetD2D16Async MemsetD2D32Async
}

// Streams and events.
aliases! { "cuda":
    StreamCreate StreamCreateWithFlags StreamCreateWithPriority StreamDestroy StreamSynchronize + ptsz
    StreamQuery + ptsz StreamWaitEvent + ptsz StreamGetFlags + ptsz StreamGetPriority + ptsz StreamGetDevice
    StreamGetId StreamGetAttribute StreamSetAttribute StreamAddCallback + ptsz LaunchHostFunc + ptsz
    EventCreate EventCreateWithFlags EventDestroy EventRecord + ptsz EventRecordWithFlags EventSynchronize
    EventQuery EventElapsedTime
}
aliases! { "cu": StreamWriteValue32 StreamWriteValue64 }

// Modules and kernels.
aliases! { "cuda":
    LaunchKernel + ptsz LaunchKernelExC GetFuncBySymbol FuncSetAttribute FuncSetCacheConfig FuncSetSharedMemConfig
    OccupancyMaxActiveBlocksPerMultiprocessor OccupancyMaxActiveBlocksPerMultiprocessorWithFlags
    ModuleOccupancyMaxActiveBlocksPerMultiprocessor = cudaOccupancyMaxActiveBlocksPerMultiprocessor
    ModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags = cudaOccupancyMaxActiveBlocksPerMultiprocessor
    LibraryLoadData LibraryLoadFromFile LibraryUnload LibraryGetKernel LibraryGetKernelCount
}
aliases! { "cu":
    ModuleLoad ModuleLoadData ModuleLoadDataEx ModuleLoadFatBinary ModuleUnload ModuleGetFunction
    ModuleGetFunctionCount ModuleGetGlobal = cuModuleGetGlobal_v2 FuncGetAttribute
    ModuleLaunchKernel = cuLaunchKernel ModuleLaunchCooperativeKernel = cuLaunchCooperativeKernel
    DrvLaunchKernelEx = cuLaunchKernelEx
}

// Graphs, in the forms that CUDA 11 had.
aliases! { "cuda":
    StreamBeginCapture + ptsz StreamBeginCaptureToGraph StreamEndCapture + ptsz StreamIsCapturing + ptsz
    StreamGetCaptureInfo + ptsz StreamGetCaptureInfo_v2 + ptsz StreamUpdateCaptureDependencies
    ThreadExchangeStreamCaptureMode GraphCreate GraphClone GraphDestroy GraphDebugDotPrint
    GraphInstantiate = cudaGraphInstantiate_cuda11 GraphInstantiateWithFlags GraphLaunch + ptsz GraphUpload
    GraphExecDestroy GraphExecGetFlags GraphExecUpdate = cudaGraphExecUpdate_cuda11
    GraphAddDependencies GraphRemoveDependencies GraphGetEdges GraphGetNodes GraphGetRootNodes GraphDestroyNode
    GraphNodeFindInClone GraphNodeGetDependencies GraphNodeGetDependentNodes GraphNodeGetType GraphNodeGetEnabled
    GraphNodeSetEnabled GraphAddNode GraphNodeSetParams GraphExecNodeSetParams GraphAddEmptyNode
    GraphAddKernelNode GraphKernelNodeGetParams GraphKernelNodeSetParams GraphExecKernelNodeSetParams
    GraphKernelNodeCopyAttributes
    GraphAddMemcpyNode GraphMemcpyNodeGetParams GraphMemcpyNodeSetParams GraphExecMemcpyNodeSetParams
    GraphAddMemcpyNode1D GraphMemcpyNodeSetParams1D GraphExecMemcpyNodeSetParams1D
    GraphAddMemcpyNodeToSymbol GraphMemcpyNodeSetParamsToSymbol GraphExecMemcpyNodeSetParamsToSymbol
    GraphAddMemcpyNodeFromSymbol GraphMemcpyNodeSetParamsFromSymbol GraphExecMemcpyNodeSetParamsFromSymbol
    GraphAddMemsetNode GraphMemsetNodeGetParams GraphMemsetNodeSetParams GraphExecMemsetNodeSetParams
    GraphAddHostNode GraphHostNodeGetParams GraphHostNodeSetParams GraphExecHostNodeSetParams
    GraphAddChildGraphNode GraphChildGraphNodeGetGraph GraphExecChildGraphNodeSetParams
    GraphAddEventRecordNode GraphEventRecordNodeGetEvent GraphEventRecordNodeSetEvent
    GraphExecEventRecordNodeSetEvent GraphAddEventWaitNode GraphEventWaitNodeGetEvent GraphEventWaitNodeSetEvent
    GraphExecEventWaitNodeSetEvent GraphAddMemAllocNode GraphMemAllocNodeGetParams GraphAddMemFreeNode
    DrvGraphAddMemFreeNode = cudaGraphAddMemFreeNode GraphMemFreeNodeGetParams DeviceGetGraphMemAttribute
    DeviceSetGraphMemAttribute DeviceGraphMemTrim UserObjectCreate UserObjectRetain UserObjectRelease
    GraphRetainUserObject GraphReleaseUserObject
}

// This only fills in a structure.
aliases! { "cuda": CreateChannelDesc }

/// What clang calls at start-up, and for `<<<...>>>`.
macro_rules! for_compilers {
    ($($name:ident)*) => {$(
        alias!(
            concat!("__hip", stringify!($name)),
            concat!("__hip", stringify!($name)),
            concat!("__cuda", stringify!($name))
        );
    )*};
}

for_compilers! {
    RegisterFatBinary UnregisterFatBinary RegisterFunction RegisterVar RegisterTexture RegisterSurface
    PushCallConfiguration PopCallConfiguration
}

// `hip_ext.h` declared this one without C's linkage until HIP 6.
alias!(
    "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j",
    "hipExtModuleLaunchKernel",
    "hipExtModuleLaunchKernel"
);
