//! What the device says of itself: an A100 with the limits of the chosen architecture, less the features
//! that we lack, which read as 0. To HIP it is the same, but for what makes it the chosen AMD GPU.

use Fields::*;
use protocol::{AmdGpu, Architecture, Inventory};

use crate::runtimes::Version;

pub const NAME: &str = Inventory::NAME;

/// Lower is more urgent. Priorities are hints, so they change nothing.
pub fn priorities(is_hip: bool) -> std::ops::RangeInclusive<i32> {
    if is_hip { -1..=1 } else { -5..=0 }
}

const LAST_ATTRIBUTE: u32 = 161;

/// What a device's properties depend on.
#[derive(Clone, Copy)]
pub struct Identity {
    pub architecture: Architecture,
    /// Only to HIP.
    pub amd: Option<AmdGpu>,
    /// Its place among all the devices, hidden ones too.
    pub slot: u8,
}

impl Identity {
    /// The major and minor numbers.
    pub fn capability(self) -> (u32, u32) {
        let capability = self.architecture.capability;
        self.amd.map_or((capability / 10, capability % 10), AmdGpu::generation)
    }

    pub fn bus(self) -> u32 {
        Inventory::bus(self.slot)
    }
}

/// Each row is `cudaDeviceAttr`'s number, which is also `CUdevice_attribute`'s, and the value.
macro_rules! attributes {
    ($($number:literal $name:ident = $value:expr,)*) => {
        $(pub const $name: u32 = $value;)*

        pub fn attribute(number: u32, identity: Identity) -> Option<u32> {
            match number {
                _ if let Some(value) = identity.amd.and_then(|gpu| amd_attribute(number, gpu)) => Some(value),
                $($number => Some($name),)*
                33 => Some(identity.bus()),
                75 => Some(identity.capability().0),
                76 => Some(identity.capability().1),
                number => varying_attribute(number, identity.architecture),
            }
        }
    };
}

attributes! {
    1 MAX_BLOCK_THREADS = 1024,
    2 MAX_BLOCK_X = 1024,
    3 MAX_BLOCK_Y = 1024,
    4 MAX_BLOCK_Z = 64,
    5 MAX_GRID_X = i32::MAX as u32,
    6 MAX_GRID_Y = 65535,
    7 MAX_GRID_Z = 65535,
    8 SHARED_PER_BLOCK = 48 << 10,
    9 CONSTANT_MEMORY = 64 << 10,
    10 WARP_SIZE = 32,
    11 MAX_PITCH = i32::MAX as u32,
    12 REGISTERS_PER_BLOCK = 65536,
    13 CLOCK_KHZ = Inventory::CLOCK_MHZ * 1000,
    14 TEXTURE_ALIGNMENT = 512,
    15 OVERLAPS_COPIES = 1,
    16 MULTIPROCESSORS = 108,
    19 MAPS_HOST_MEMORY = 1,
    30 SURFACE_ALIGNMENT = 512,
    31 CONCURRENT_KERNELS = 1,
    36 MEMORY_CLOCK_KHZ = Inventory::MEMORY_CLOCK_MHZ * 1000,
    37 MEMORY_BUS_BITS = 5120,
    38 L2_SIZE = 40 << 20,
    40 COPY_ENGINES = 3,
    41 UNIFIED_ADDRESSING = 1,
    51 TEXTURE_PITCH_ALIGNMENT = 32,
    78 STREAM_PRIORITIES = 1,
    79 CACHES_GLOBALS = 1,
    80 CACHES_LOCALS = 1,
    82 REGISTERS_PER_MULTIPROCESSOR = 65536,
    83 MANAGED_MEMORY = 1,
    87 SINGLE_TO_DOUBLE_RATIO = 2,
    89 CONCURRENT_MANAGED_ACCESS = 1,
    90 PREEMPTION = 1,
    91 USES_REGISTERED_POINTERS = 1,
    95 COOPERATIVE_LAUNCH = 1,
    99 REGISTERS_HOST_MEMORY = 1,
    102 VIRTUAL_MEMORY_MANAGEMENT = 1,
    115 MEMORY_POOLS = 1,
    122 WAITS_FOR_64_BITS = 1,
    123 WAITS_FOR_NOR = 1,
    126 SYNC_DOMAINS = 1,
    131 NUMA_ID = u32::MAX,
    144 HOST_MEMORY_POOLS = 1,
    // The extents of textures and surfaces.
    21 TEXTURE_1D_WIDTH = 131_072,
    22 TEXTURE_2D_WIDTH = 131_072,
    23 TEXTURE_2D_HEIGHT = 65_536,
    24 TEXTURE_3D_WIDTH = 16_384,
    25 TEXTURE_3D_HEIGHT = 16_384,
    26 TEXTURE_3D_DEPTH = 16_384,
    27 LAYERED_2D_WIDTH = 32_768,
    28 LAYERED_2D_HEIGHT = 32_768,
    29 LAYERED_2D_LAYERS = 2048,
    42 LAYERED_1D_WIDTH = 32_768,
    43 LAYERED_1D_LAYERS = 2048,
    45 TEXTURE_GATHER_WIDTH = 32_768,
    46 TEXTURE_GATHER_HEIGHT = 32_768,
    47 DEEP_3D_WIDTH = 8192,
    48 DEEP_3D_HEIGHT = 8192,
    49 DEEP_3D_DEPTH = 32_768,
    52 CUBEMAP_WIDTH = 32_768,
    53 LAYERED_CUBEMAP_WIDTH = 32_768,
    54 LAYERED_CUBEMAP_LAYERS = 2046,
    55 SURFACE_1D_WIDTH = 32_768,
    56 SURFACE_2D_WIDTH = TEXTURE_2D_WIDTH,
    57 SURFACE_2D_HEIGHT = TEXTURE_2D_HEIGHT,
    58 SURFACE_3D_WIDTH = TEXTURE_3D_WIDTH,
    59 SURFACE_3D_HEIGHT = TEXTURE_3D_HEIGHT,
    60 SURFACE_3D_DEPTH = TEXTURE_3D_DEPTH,
    61 SURFACE_LAYERED_1D_WIDTH = LAYERED_1D_WIDTH,
    62 SURFACE_LAYERED_1D_LAYERS = LAYERED_1D_LAYERS,
    63 SURFACE_LAYERED_2D_WIDTH = LAYERED_2D_WIDTH,
    64 SURFACE_LAYERED_2D_HEIGHT = LAYERED_2D_HEIGHT,
    65 SURFACE_LAYERED_2D_LAYERS = LAYERED_2D_LAYERS,
    66 SURFACE_CUBEMAP_WIDTH = CUBEMAP_WIDTH,
    67 SURFACE_LAYERED_CUBEMAP_WIDTH = LAYERED_CUBEMAP_WIDTH,
    68 SURFACE_LAYERED_CUBEMAP_LAYERS = LAYERED_CUBEMAP_LAYERS,
    69 LINEAR_1D_WIDTH = 1 << 28,
    70 LINEAR_2D_WIDTH = 131_072,
    71 LINEAR_2D_HEIGHT = 65_000,
    72 LINEAR_2D_PITCH = 2_097_120,
    73 MIPMAP_2D_WIDTH = 32_768,
    74 MIPMAP_2D_HEIGHT = 32_768,
    77 MIPMAP_1D_WIDTH = 32_768,
}

fn varying_attribute(number: u32, architecture: Architecture) -> Option<u32> {
    Some(match number {
        39 => architecture.processor_threads,
        81 => architecture.processor_shared_bytes,
        97 => architecture.block_shared_bytes(),
        106 => architecture.processor_blocks,
        111 => architecture.reserved_shared_bytes,
        // Cluster launches, and tensor maps.
        120 | 127 => architecture.has_clusters().into(),
        1..=LAST_ATTRIBUTE => 0,
        _ => return None,
    })
}

fn amd_attribute(number: u32, gpu: AmdGpu) -> Option<u32> {
    Some(match number {
        4 => MAX_BLOCK_THREADS,
        6 | 7 => 1 << 16,
        8 | 81 | 97 => AmdGpu::SHARED_BYTES,
        9 => i32::MAX as u32,
        10 => gpu.wave_size(),
        16 => gpu.processors(),
        39 => AmdGpu::PROCESSOR_THREADS,
        106 => AmdGpu::PROCESSOR_THREADS / gpu.wave_size(),
        // Reserved shared memory, clusters and tensor maps.
        111 | 120 | 127 => 0,
        _ => return None,
    })
}

enum Fields {
    /// The `int`s that hold these attributes.
    Ints(&'static [u32]),
    /// The `size_t`s that hold these attributes.
    Sizes(&'static [u32]),
    /// An `int` that CUDA 13 dropped.
    Dropped(u32),
    /// What follows came with this release.
    Since(Version),
}

/// `cudaDeviceProp` after `totalGlobalMem`.
#[rustfmt::skip]
const LAYOUT: &[Fields] = &[
    Sizes(&[8]), Ints(&[12, 10]), Sizes(&[11]), Ints(&[1, 2, 3, 4, 5, 6, 7]), Dropped(13), Sizes(&[9]),
    Ints(&[75, 76]), Sizes(&[14, 51]), Dropped(15), Ints(&[16]), Dropped(17), Ints(&[18, 19]), Dropped(20),
    // The extents of textures and surfaces.
    Ints(&[21, 77]), Dropped(69), Ints(&[22, 23, 73, 74, 70, 71, 72, 45, 46, 24, 25, 26, 47, 48, 49, 52]),
    Ints(&[42, 43, 27, 28, 29, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67, 68]),
    Sizes(&[30]), Ints(&[31, 32, 33, 34, 50, 35, 40, 41]), Dropped(36), Ints(&[37, 38, 108, 39, 78, 79, 80]),
    Sizes(&[81]), Ints(&[82, 83, 84, 85, 86]), Dropped(87), Ints(&[88, 89, 90, 91, 95]), Dropped(96),
    Sizes(&[97]), Ints(&[100, 101, 106, 109]), Sizes(&[111]),
    Since(Version::CUDA_12), Ints(&[99, 112, 113, 114, 115, 116, 117, 118, 119, 121, 125, 120, 129]),
    Since(Version::CUDA_13), Ints(&[130, 131, 133, 134, 139, 140, 143]),
];

/// The bytes of a release's `cudaDeviceProp`.
pub fn structure(identity: Identity, memory: u64, version: Version) -> Vec<u8> {
    fn push<const N: usize>(bytes: &mut Vec<u8>, field: [u8; N]) {
        bytes.resize(bytes.len().next_multiple_of(N), 0);
        bytes.extend(field);
    }
    let value = |&number: &u32| attribute(number, identity).unwrap_or(0);
    let mut bytes = NAME.as_bytes().to_vec();
    bytes.resize(256, 0);
    bytes.extend(crate::records::contexts::uuid(identity.slot));
    // The identifier and node mask that only Windows has.
    bytes.extend([0; 12]);
    push(&mut bytes, memory.to_ne_bytes());
    for fields in LAYOUT {
        match fields {
            Ints(numbers) => numbers.iter().map(value).for_each(|int| push(&mut bytes, int.to_ne_bytes())),
            Sizes(numbers) => {
                numbers.iter().map(value).for_each(|size| push(&mut bytes, u64::from(size).to_ne_bytes()))
            }
            Dropped(number) if version < Version::CUDA_13 => push(&mut bytes, value(number).to_ne_bytes()),
            Since(later) if version < *later => break,
            Dropped(_) | Since(_) => {}
        }
    }
    // The rest is reserved.
    match version {
        Version::CUDA_12 => bytes.resize(1032, 0),
        Version::CUDA_13 => bytes.resize(1008, 0),
        _ => {}
    }
    bytes
}
