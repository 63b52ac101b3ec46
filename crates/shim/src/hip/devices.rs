//! A device's properties and attributes, in HIP's numbering and structure.

use crate::api::devices::{device, identity};
use crate::call::{Call, api};
use crate::errors::{Error, require};
use crate::ffi::{Buffer, Handle, Out, Pointer};
use crate::properties::{self, CLOCK_KHZ};
use crate::runtimes::Version;

/// Each row is `hipDeviceAttribute_t`'s number and name, and the number of the same attribute in CUDA.
macro_rules! attributes {
    ($($number:literal $name:ident $cuda:literal,)*) => {
        fn in_cuda(number: u32) -> Option<u32> {
            match number {
                $($number => Some($cuda),)*
                _ => None,
            }
        }
        crate::layouts::enumerators! { $(concat!("hipDeviceAttribute", stringify!($name)) => $number,)* }
    };
}

attributes! {
    0 EccEnabled 32, 1 AccessPolicyMaxWindowSize 109, 2 AsyncEngineCount 40, 3 CanMapHostMemory 19,
    4 CanUseHostPointerForRegisteredMem 91, 5 ClockRate 13, 6 ComputeMode 20,
    7 ComputePreemptionSupported 90, 8 ConcurrentKernels 31, 9 ConcurrentManagedAccess 89,
    10 CooperativeLaunch 95, 11 CooperativeMultiDeviceLaunch 96, 12 DeviceOverlap 15,
    13 DirectManagedMemAccessFromHost 101, 14 GlobalL1CacheSupported 79, 15 HostNativeAtomicSupported 86,
    16 Integrated 18, 17 IsMultiGpuBoard 84, 18 KernelExecTimeout 17, 19 L2CacheSize 38,
    20 LocalL1CacheSupported 80, 23 ComputeCapabilityMajor 75, 24 ManagedMemory 83,
    25 MaxBlocksPerMultiProcessor 106, 26 MaxBlockDimX 2, 27 MaxBlockDimY 3, 28 MaxBlockDimZ 4,
    29 MaxGridDimX 5, 30 MaxGridDimY 6, 31 MaxGridDimZ 7, 55 MaxThreadsDim 2, 56 MaxThreadsPerBlock 1,
    57 MaxThreadsPerMultiProcessor 39, 58 MaxPitch 11, 59 MemoryBusWidth 37, 60 MemoryClockRate 36,
    61 ComputeCapabilityMinor 76, 62 MultiGpuBoardGroupID 85, 63 MultiprocessorCount 16,
    65 PageableMemoryAccess 88, 66 PageableMemoryAccessUsesHostPageTables 100, 67 PciBusId 33,
    68 PciDeviceId 34, 69 PciDomainId 50, 70 PersistingL2CacheMaxSize 108, 71 MaxRegistersPerBlock 12,
    72 MaxRegistersPerMultiprocessor 82, 73 ReservedSharedMemPerBlock 111, 74 MaxSharedMemoryPerBlock 8,
    75 SharedMemPerBlockOptin 97, 76 SharedMemPerMultiprocessor 81, 77 SingleToDoublePrecisionPerfRatio 87,
    78 StreamPrioritiesSupported 78, 79 SurfaceAlignment 30, 80 TccDriver 35, 81 TextureAlignment 14,
    82 TexturePitchAlignment 51, 83 TotalConstantMemory 9, 85 UnifiedAddressing 41, 87 WarpSize 10,
    88 MemoryPoolsSupported 115, 89 VirtualMemoryManagementSupported 102, 90 HostRegisterSupported 99,
    10000 ClockInstructionRate 13, 10002 MaxSharedMemoryPerMultiprocessor 81,
    10015 PhysicalMultiProcessorCount 16,
}

const TOTAL_MEMORY: u32 = 84;
const LAST_SHARED_ATTRIBUTE: u32 = 91;
const FIRST_OWN_ATTRIBUTE: u32 = 10000;
const WAITS_FOR_VALUES: u32 = 10013;
const FINE_GRAINED_MEMORY: u32 = 10016;
const WALL_CLOCK_RATE: u32 = 10017;
const DIES: u32 = 10018;
const THREAD_REGISTERS: u32 = 10019;
const LAST_OWN_ATTRIBUTE: u32 = 10020;
const WALL_CLOCK_KHZ: u32 = 100_000;
/// Of `hipDeviceArch_t`'s bits: the atomics, doubles, votes, shuffles, `__threadfence_system` and 3D grids.
const FEATURES: u32 = 0b1001_0111_1111_1111;
/// `HSA_AMD_LINK_INFO_TYPE_PCIE`
const PCI_EXPRESS: u32 = 2;

/// `hipDeviceProp_t`, which starts as CUDA 12's structure does.
#[derive(Clone, Copy)]
#[repr(C)]
struct Properties {
    shared: [u8; 1032],
    reserved: [i32; 32],
    target: [u8; 256],
    processor_shared_bytes: u64,
    clock_khz: u32,
    features: u32,
    flush_registers: [Pointer; 2],
    rest: [i32; 6],
}

#[unsafe(no_mangle)]
extern "C" fn hipGetStreamDeviceId(stream: Handle) -> i32 {
    let found = Call::new("hipGetStreamDeviceId", false).any_stream(stream);
    found.map_or(-1, |(state, context, _)| state.device_of(context).into())
}

api! {
    fn hipGetDevicePropertiesR0600(call, result: Buffer<Properties>, ordinal: i32) {
        let (identity, mut state) = (identity(call, ordinal)?, device(call, ordinal)?);
        let (name, mut target) = (crate::amd_gpu::told(&mut state).name().as_bytes(), [0; 256]);
        target[..name.len()].copy_from_slice(name);
        let shared = properties::structure(identity, state.settings().memory_bytes, Version::CUDA_12);
        result.0.set(Properties {
            shared: shared.try_into().expect("that is the size of CUDA 12's structure"),
            reserved: [0; _],
            target,
            processor_shared_bytes: protocol::AmdGpu::SHARED_BYTES.into(),
            clock_khz: CLOCK_KHZ,
            features: FEATURES,
            flush_registers: [Pointer::NULL; _],
            rest: [0; _],
        })
    }

    /// What we lack, such as images, reads as 0.
    fn hipDeviceGetAttribute(call, value: Out<i32>, number: u32, ordinal: i32) {
        let identity = identity(call, ordinal)?;
        let found = match number {
            _ if let Some(number) = in_cuda(number) => properties::attribute(number, identity).unwrap_or(0),
            TOTAL_MEMORY => device(call, ordinal)?.settings().memory_bytes.min(i32::MAX as u64) as u32,
            WAITS_FOR_VALUES | FINE_GRAINED_MEMORY | DIES => 1,
            WALL_CLOCK_RATE => WALL_CLOCK_KHZ,
            THREAD_REGISTERS => identity.amd.map_or(0, |gpu| 8 * gpu.wave_size()),
            ..=LAST_SHARED_ATTRIBUTE | FIRST_OWN_ATTRIBUTE..=LAST_OWN_ATTRIBUTE => 0,
            _ => return Err(Error::InvalidValue),
        };
        value.set(found.cast_signed())
    }

    fn hipExtGetLinkTypeAndHopCount(call, from: i32, to: i32, kind: Out<u32>, hops: Out<u32>) {
        device(call, from)?.ordinal(to)?;
        require(from != to).and(kind.set(PCI_EXPRESS)).and(hops.set(1))
    }
}

crate::layouts::layouts! {
    [Properties] == "hipDeviceProp_t" in .. => {
        reserved: "hipReserved", target: "gcnArchName", processor_shared_bytes: "maxSharedMemoryPerMultiProcessor",
        clock_khz: "clockInstructionRate", features: "arch", flush_registers[0]: "hdpMemFlushCntl",
        rest[5]: "asicRevision",
    }
}

crate::layouts::enumerators! {
    "hipDeviceAttributeTotalGlobalMem" => TOTAL_MEMORY,
    "hipDeviceAttributeMemoryPoolSupportedHandleTypes" => LAST_SHARED_ATTRIBUTE,
    "hipDeviceAttributeAmdSpecificBegin" => FIRST_OWN_ATTRIBUTE,
    "hipDeviceAttributeCanUseStreamWaitValue" => WAITS_FOR_VALUES,
    "hipDeviceAttributeFineGrainSupport" => FINE_GRAINED_MEMORY,
    "hipDeviceAttributeWallClockRate" => WALL_CLOCK_RATE,
    "hipDeviceAttributeNumberOfXccs" => DIES,
    "hipDeviceAttributeMaxAvailableVgprsPerThread" => THREAD_REGISTERS,
    "hipDeviceAttributePciChipId" => LAST_OWN_ATTRIBUTE,
}
