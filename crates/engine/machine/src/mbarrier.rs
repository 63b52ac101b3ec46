//! Barriers in shared memory (PTX ISA, "mbarrier"). An mbarrier's whole state is in its 8 bytes.

use ir::asynchrony::{COUNT_BITS, MbarrierOp, PARITY_BIT};
use ir::{Address, LaneMask};

use crate::misuse::WrongOperand;

const MOST: u32 = (1 << COUNT_BITS) - 1;

/// The top two bits of a valid mbarrier. Bytes that are all zeros or all ones don't have them.
const VALID: u64 = 0b10;

#[derive(Debug, Clone, Copy)]
pub(crate) struct State {
    pub(crate) pending: u32,
    expected: u32,
    /// Negative when a copy is over before it is expected.
    pub(crate) bytes: i32,
    pub(crate) parity: bool,
}

impl State {
    /// From the bottom: the pending count, 11 bits of the bytes, the parity, their other 10, the expected count.
    pub(crate) fn encode(self) -> u64 {
        let bytes = self.bytes.cast_unsigned();
        let low = self.pending | (bytes & 0x7ff) << COUNT_BITS | u32::from(self.parity) << PARITY_BIT;
        VALID << 62 | u64::from(self.expected << 10 | bytes >> 11 & 0x3ff) << 32 | u64::from(low)
    }

    pub(crate) fn read(shared: &[u8], offset: usize) -> Option<State> {
        let bits = u64::from_le_bytes(*shared[offset..].first_chunk()?);
        let (low, high) = (bits as u32, (bits >> 32) as u32);
        let bytes = (high << 22 | (low >> COUNT_BITS & 0x7ff) << 11).cast_signed() >> 11;
        let state =
            State { pending: low & MOST, expected: high >> 10 & MOST, bytes, parity: low >> PARITY_BIT != 0 };
        (bits >> 62 == VALID).then_some(state)
    }

    pub(crate) fn new(count: u32) -> Result<State, WrongOperand> {
        match count {
            1..=MOST => Ok(State { pending: count, expected: count, bytes: 0, parity: false }),
            _ => Err(WrongOperand::MbarrierCount { count, most: MOST }),
        }
    }

    /// One thread's operation. Tells whether that completes the phase.
    pub(crate) fn update(&mut self, op: MbarrierOp, count: u32, bytes: u32) -> Result<bool, WrongOperand> {
        let (count, bytes) = match op {
            MbarrierOp::Arrive { .. } | MbarrierOp::Expect => (count, i64::from(bytes)),
            MbarrierOp::Complete { .. } => (0, -i64::from(bytes)),
            MbarrierOp::Track { counted } => (counted.into(), 0),
            MbarrierOp::Init | MbarrierOp::Invalidate | MbarrierOp::Test => return Ok(false),
        };
        let bytes = bytes + i64::from(self.bytes);
        if bytes.unsigned_abs() > MOST.into() {
            return Err(WrongOperand::MbarrierBytes { bytes: bytes.unsigned_abs(), most: MOST });
        }
        let Some(pending) = self.pending.checked_sub(count) else {
            return Err(WrongOperand::Arrivals { count, pending: self.pending });
        };
        let has_changed = (pending, bytes) != (self.pending, self.bytes.into());
        (self.pending, self.bytes) = (pending, bytes as i32);
        if matches!(op, MbarrierOp::Arrive { drops: true, .. }) {
            self.expected = self.expected.saturating_sub(count);
        }
        let completes = has_changed && pending == 0 && bytes == 0;
        if completes && matches!(op, MbarrierOp::Arrive { may_complete: false, .. }) {
            return Err(WrongOperand::LastArrival);
        } else if completes {
            (self.pending, self.parity) = (self.expected, !self.parity);
        }
        Ok(completes)
    }
}

/// Some lanes' operation on one mbarrier.
pub struct Use {
    pub rank: usize,
    /// As its own block has it.
    pub address: Address,
    pub lanes: LaneMask,
    /// The lanes that complete a phase, or that find theirs over.
    pub completing: LaneMask,
    pub(crate) offset: usize,
    pub(crate) after: Option<State>,
}
