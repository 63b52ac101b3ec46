//! What a kernel can ask about a texture or surface (PTX ISA, `txq` and `suq`).

use crate::{AddressMode, Format, Number, Sampler, Texture};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Query {
    Size(u8),
    Layers,
    Levels,
    Samples,
    ChannelType,
    ChannelOrder,
    IsNormalized,
    IsFiltered,
    AddressMode(u8),
    HasLinearLayout,
}

/// PTX gives OpenCL's numbers for these, as no other language has any.
fn channel_type(format: Format) -> u32 {
    let width = format.channel_bytes.ilog2();
    match (format.number, format.normalized) {
        (Number::Signed, true) => 0x10d0 + width,
        (Number::Unsigned, true) => 0x10d2 + width,
        (Number::Signed, false) => 0x10d7 + width,
        (Number::Unsigned, false) => 0x10da + width,
        (Number::Float, _) => 0x10dc + width,
    }
}

impl Texture {
    pub fn query(&self, query: Query, level: u32) -> u32 {
        let sampler = self.sampler.as_ref().unwrap_or(&Sampler::EXACT);
        match query {
            Query::Size(axis) if axis >= self.geometry.dimensions => 1,
            Query::Size(axis) => self.levels.get(level as usize).map_or(0, |it| it.size[usize::from(axis)]),
            Query::Layers if self.geometry.layered => self.layers() / if self.geometry.cube { 6 } else { 1 },
            // A surface is always over an array.
            Query::Layers | Query::Samples | Query::HasLinearLayout => 0,
            Query::Levels => self.levels.len() as u32,
            Query::ChannelType => channel_type(self.format),
            Query::ChannelOrder => [0x10b0, 0x10b2, 0x10b5][self.format.channels.ilog2() as usize],
            Query::IsNormalized => sampler.normalized.into(),
            Query::IsFiltered => sampler.linear.into(),
            Query::AddressMode(axis) => match sampler.modes[usize::from(axis)] {
                AddressMode::Wrap => 0,
                AddressMode::Mirror => 1,
                AddressMode::Clamp => 3,
                AddressMode::Border => 4,
            },
        }
    }
}
