//! The three ways in which the APIs name a texel's format.

use texture::Format;
use texture::Number::{self, Float, Signed, Unsigned};

use crate::call::Call;
use crate::errors::{Error, Result};
use crate::records::textures::{ChannelFormat, DriverFormat, Named};

/// In the order of the views' formats: the driver's code, the runtime's kind, and what each channel holds.
const PLAIN: [(u32, u32, Number, u8); 8] = [
    (0x01, 1, Unsigned, 1),
    (0x08, 0, Signed, 1),
    (0x02, 1, Unsigned, 2),
    (0x09, 0, Signed, 2),
    (0x03, 1, Unsigned, 4),
    (0x0a, 0, Signed, 4),
    (0x10, 2, Float, 2),
    (0x20, 2, Float, 4),
];
/// These have a code and a kind for each count of channels, numbered on from the two below.
const NORMALIZED: [(Number, u8); 4] = [(Unsigned, 1), (Unsigned, 2), (Signed, 1), (Signed, 2)];
const FIRST_NORMALIZED: (u32, u32) = (0xc0, 5);
const CHANNELS: [u8; 3] = [1, 2, 4];

const SPECIAL: &str = " with a compressed, packed or video format";

fn all() -> impl Iterator<Item = Named> {
    let named = |code, kind, format: Format| {
        let bits =
            [0, 1, 2, 3].map(|it| if it < format.channels { i32::from(format.channel_bytes) * 8 } else { 0 });
        let driver = DriverFormat { code, channels: format.channels.into() };
        Named { format, runtime: ChannelFormat { bits, kind }, driver }
    };
    let widths = |number, channel_bytes, normalized| {
        CHANNELS.map(|channels| Format { number, channel_bytes, channels, normalized })
    };
    let plain = PLAIN.into_iter().flat_map(move |(code, kind, number, bytes)| {
        widths(number, bytes, false).map(|format| named(code, kind, format))
    });
    let normalized = NORMALIZED.into_iter().flat_map(move |(number, bytes)| widths(number, bytes, true));
    let (code, kind) = FIRST_NORMALIZED;
    plain.chain(normalized.zip(0..).map(move |(format, index)| named(code + index, kind + index, format)))
}

impl ChannelFormat {
    pub fn named(self, call: Call) -> Result<Named> {
        match all().find(|named| named.runtime == self) {
            Some(named) => Ok(named),
            None if matches!(self.kind, 4 | 17..=45) => call.unsupported(SPECIAL),
            None => Err(Error::InvalidChannelDescriptor),
        }
    }
}

impl DriverFormat {
    pub fn named(self, call: Call) -> Result<Named> {
        match all().find(|named| named.driver == self) {
            Some(named) => Ok(named),
            None if matches!(self.code, 0x50..=0x5e | 0x91..=0xb5) => call.unsupported(SPECIAL),
            None => Err(Error::InvalidValue),
        }
    }
}

/// `None` for a view that keeps its array's format.
pub fn of_view(call: Call, number: u32) -> Result<Option<Format>> {
    match number {
        0 => Ok(None),
        1..=0x18 => Ok(all().nth(number as usize - 1).map(|named| named.format)),
        0x19..=0x22 => call.unsupported(SPECIAL),
        _ => Err(Error::InvalidValue),
    }
}

#[unsafe(no_mangle)]
extern "C" fn cudaCreateChannelDesc(x: i32, y: i32, z: i32, w: i32, kind: u32) -> ChannelFormat {
    ChannelFormat { bits: [x, y, z, w], kind }
}

crate::layouts::layouts! {
    [ChannelFormat] == "cudaChannelFormatDesc" in .. => {
        bits[0]: "x", bits[1]: "y", bits[2]: "z", bits[3]: "w", kind: "f",
    }
    [ChannelFormat] == "hipChannelFormatDesc" in .. => {
        bits[0]: "x", bits[1]: "y", bits[2]: "z", bits[3]: "w", kind: "f",
    }
    [DriverFormat] == "CUDA_ARRAY_DESCRIPTOR" @ 16; in .. => { code: "Format", channels: "NumChannels" }
}
