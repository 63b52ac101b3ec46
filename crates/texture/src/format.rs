//! How a texel's bytes become the four words that a kernel sees, and back.

use half::f16;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Number {
    Signed,
    Unsigned,
    Float,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Format {
    pub number: Number,
    /// 1, 2 or 4, like the next.
    pub channel_bytes: u8,
    pub channels: u8,
    /// Its integers stand for fractions of the largest.
    pub normalized: bool,
}

impl Format {
    #[inline]
    pub fn bytes(self) -> u8 {
        self.channel_bytes * self.channels
    }

    /// Whether its texels are read as floats, which alone can be filtered.
    #[inline]
    pub fn is_continuous(self) -> bool {
        self.normalized || self.number == Number::Float
    }

    #[inline]
    fn bits(self) -> u32 {
        u32::from(self.channel_bytes) * 8
    }

    #[inline]
    fn largest(self) -> u32 {
        u32::MAX >> (32 - self.bits() + u32::from(self.number == Number::Signed))
    }

    /// The channels that the format lacks read as 0, and alpha as 1.
    pub(crate) fn complete(self, channel: impl Fn(usize) -> u32) -> [u32; 4] {
        std::array::from_fn(|index| match index {
            _ if index < self.channels.into() => channel(index),
            3 if self.is_continuous() => 1f32.to_bits(),
            3 => 1,
            _ => 0,
        })
    }

    #[inline]
    pub(crate) fn decode(self, texel: u128, is_srgb: bool) -> [u32; 4] {
        if self.channel_bytes == 4 {
            return self.complete(|index| (texel >> (32 * index)) as u32);
        }
        self.complete(|index| {
            let spare = 32 - self.bits();
            let top = ((texel >> (index as u32 * self.bits())) as u32) << spare;
            let (unsigned, signed) = (top >> spare, top.cast_signed() >> spare);
            let fraction = |value: f32| (value / self.largest() as f32).max(-1.0);
            match (self.number, self.normalized) {
                (Number::Float, _) => f16::from_bits(unsigned as u16).to_f32().to_bits(),
                (Number::Unsigned, false) => unsigned,
                (Number::Signed, false) => signed.cast_unsigned(),
                (Number::Signed, true) => fraction(signed as f32).to_bits(),
                (Number::Unsigned, true) if is_srgb && self.bits() == 8 && index < 3 => {
                    linear_light(f64::from(unsigned) / 255.0).to_bits()
                }
                (Number::Unsigned, true) => fraction(unsigned as f32).to_bits(),
            }
        })
    }

    /// The texel for a formatted store. Values that don't fit saturate.
    pub fn encode(self, words: [u32; 4]) -> u128 {
        let largest = i64::from(self.largest());
        let channel = |word: u32| {
            let scaled = |low: f32| (f32::from_bits(word).clamp(low, 1.0) * largest as f32).round_ties_even();
            let value = match (self.number, self.normalized) {
                (Number::Float, _) if self.bits() == 16 => {
                    f16::from_f32(f32::from_bits(word)).to_bits().into()
                }
                (Number::Float, _) => word.into(),
                (Number::Unsigned, false) => i64::from(word).min(largest),
                (Number::Signed, false) => i64::from(word.cast_signed()).clamp(-largest - 1, largest),
                (Number::Unsigned, true) => scaled(0.0) as i64,
                (Number::Signed, true) => scaled(-1.0) as i64,
            };
            u128::from(value as u32 & u32::MAX >> (32 - self.bits()))
        };
        words[..self.channels.into()]
            .iter()
            .rev()
            .fold(0, |texel, &word| texel << self.bits() | channel(word))
    }
}

/// The sRGB transfer function of IEC 61966-2-1.
fn linear_light(value: f64) -> f32 {
    (if value <= 0.04045 { value / 12.92 } else { ((value + 0.055) / 1.055).powf(2.4) }) as f32
}
