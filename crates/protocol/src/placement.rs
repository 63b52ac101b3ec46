//! Requests in which the client decides where memory lies and which devices may use it.
//!
//! The client keeps track of what is reserved and mapped, and asks only for what fits that.

use serde::{Deserialize, Serialize};

use crate::Queue;

/// A set of devices fits in 16 bits.
pub const MAX_DEVICES: u8 = 16;
/// Mappings start and end at multiples of this.
pub const GRANULE: u64 = 2 << 20;

/// The devices that may use some memory, with a bit for each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Grants {
    pub read: u16,
    pub write: u16,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Placement {
    /// Addresses for mappings, from `wish` on if that can be.
    Reserve {
        size: u64,
        alignment: u64,
        wish: u64,
    },
    Unreserve(u64),
    /// Memory with no address, which belongs to no context.
    Create {
        pages: u64,
        size: u64,
        device: u8,
    },
    Release(u64),
    Map {
        address: u64,
        size: u64,
        pages: u64,
    },
    /// Waits for the context's work.
    Unmap(u64),
    Grant {
        address: u64,
        grants: Grants,
    },

    /// The address of an allocation that is yet to be made.
    Promise {
        size: u64,
    },
    /// Makes that allocation in the queue's turn. It can be made again each time that it has been freed.
    Fulfil {
        queue: Queue,
        address: u64,
        device: u8,
        grants: Grants,
    },
    /// A zeroed word that lasts as long as the process.
    Word,
}

/// How a word must compare with a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Comparison {
    /// Their difference, as a signed number of the word's size, is not negative.
    AtLeast,
    Equal,
    ShareABit,
    /// Some bit is clear in both.
    ShareAZero,
}

/// A word of memory that a queue waits for.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Expectation {
    pub address: u64,
    /// 4 or 8.
    pub size: u8,
    pub comparison: Comparison,
    pub value: u64,
}

impl Expectation {
    pub fn is_met_by(self, word: u64) -> bool {
        let unused = 64 - 8 * u32::from(self.size.clamp(1, 8));
        let (word, value) = (word << unused, self.value << unused);
        match self.comparison {
            Comparison::AtLeast => word.wrapping_sub(value).cast_signed() >= 0,
            Comparison::Equal => word == value,
            Comparison::ShareABit => word & value != 0,
            Comparison::ShareAZero => !(word | value) >> unused != 0,
        }
    }
}
