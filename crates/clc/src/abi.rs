//! What a launch must supply for the built-in library. Constants have the values of `CL/cl.h`.

/// The values of `%envreg3` and those after it, which `library/work_items.cl` reads.
pub fn environment(dimensions: u32, global_offset: [u64; 3]) -> Vec<u32> {
    let halves = global_offset.into_iter().flat_map(|offset| [offset as u32, (offset >> 32) as u32]);
    std::iter::once(dimensions).chain(halves).collect()
}

/// A sampler argument, from a `cl_addressing_mode` and a `cl_filter_mode`: the bits of `CLK_*`.
pub fn sampler(normalized: bool, addressing: u32, filter: u32) -> u64 {
    let addressing = match addressing {
        0x1131..=0x1134 => (addressing - 0x1130) * 2,
        _ => 0,
    };
    u64::from(u32::from(normalized) | addressing | if filter == 0x1141 { 0x20 } else { 0x10 })
}

/// An image argument points at these bytes in device memory. `library/pixels.h` has the same structure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Image {
    /// The device address of the first pixel.
    pub pixels: u64,
    pub row_pitch: u64,
    /// Also the distance between an array's layers, one-dimensional ones too.
    pub slice_pitch: u64,
    pub width: u32,
    /// This and the next two are 1 where the image has no such extent.
    pub height: u32,
    pub depth: u32,
    pub layers: u32,
    pub channel_order: u32,
    pub channel_type: u32,
}

impl Image {
    pub fn to_bytes(&self) -> Vec<u8> {
        let channels = ORDERS.iter().find(|order| order.0 == self.channel_order).map_or(0, |order| order.1);
        let size = pixel_size(self.channel_order, self.channel_type).unwrap_or(0);
        let wide = [self.pixels, self.row_pitch, self.slice_pitch].map(u64::to_le_bytes);
        let Image { width, height, depth, layers, channel_order, channel_type, .. } = *self;
        let narrow = [width, height, depth, layers, channel_order, channel_type, channels, size];
        [wide.as_flattened(), narrow.map(u32::to_le_bytes).as_flattened()].concat()
    }
}

const BGRA: u32 = 0x10b6;
const ARGB: u32 = 0x10b7;
const INTENSITY: u32 = 0x10b8;
const LUMINANCE: u32 = 0x10b9;

/// `CL_R`, `CL_A`, `CL_RG`, `CL_RA`, `CL_RGBA` and the named ones, with their numbers of channels.
const ORDERS: [(u32, u32); 9] = [
    (0x10b0, 1),
    (0x10b1, 1),
    (0x10b2, 2),
    (0x10b3, 2),
    (0x10b5, 4),
    (BGRA, 4),
    (ARGB, 4),
    (INTENSITY, 1),
    (LUMINANCE, 1),
];

/// The size of a pixel, or `None` if kernels can't use the format.
pub fn pixel_size(channel_order: u32, channel_type: u32) -> Option<u32> {
    let &(_, channels) = ORDERS.iter().find(|order| order.0 == channel_order)?;
    let (size, is_integer) = match channel_type {
        0x10d0 | 0x10d2 => (1, false),
        0x10d1 | 0x10d3 | 0x10dd => (2, false),
        0x10de => (4, false),
        0x10d7 | 0x10da => (1, true),
        0x10d8 | 0x10db => (2, true),
        0x10d9 | 0x10dc => (4, true),
        _ => return None,
    };
    let allowed = match channel_order {
        BGRA | ARGB => size == 1,
        INTENSITY | LUMINANCE => !is_integer,
        _ => true,
    };
    allowed.then_some(channels * size)
}

/// Every channel order and type that kernels can read and write, in any kind of image.
pub fn image_formats() -> impl Iterator<Item = (u32, u32)> {
    let all = ORDERS.into_iter().flat_map(|(order, _)| (0x10d0..=0x10de).map(move |ty| (order, ty)));
    all.filter(|&(order, ty)| pixel_size(order, ty).is_some())
}
