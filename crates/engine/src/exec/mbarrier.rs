//! Barriers in shared memory (PTX ISA, "mbarrier"). An mbarrier's whole state is in its 8 bytes.

use smallvec::SmallVec;

use super::access::access_fault;
use super::asynchronous::misuse;
use super::block::BlockData;
use super::locate::Place;
use super::warp::{Path, Warp};
use super::{Flow, Launched, RegionCache, Runner};
use crate::asynchrony::{AsyncOp, Awaited, COUNT_BITS, MbarrierOp, Misuse, PARITY_BIT, Target};
use crate::code::Step;
use crate::ir::Kind;
use crate::simd::Row;
use crate::{Access, Address, FaultKind, LaneMask, Memory, Party, Space};

const MOST: u32 = (1 << COUNT_BITS) - 1;
/// The top two bits of a valid mbarrier. Bytes that are all zeros or all ones don't have them.
const VALID: u64 = 0b10;

#[derive(Debug, Clone, Copy)]
struct State {
    pending: u32,
    expected: u32,
    /// Negative when a copy is over before it is expected.
    bytes: i32,
    parity: bool,
}

impl State {
    /// From the bottom: the pending count, 11 bits of the bytes, the parity, their other 10, the expected count.
    fn encode(self) -> u64 {
        let bytes = self.bytes.cast_unsigned();
        let low = self.pending | (bytes & 0x7ff) << COUNT_BITS | u32::from(self.parity) << PARITY_BIT;
        VALID << 62 | u64::from(self.expected << 10 | bytes >> 11 & 0x3ff) << 32 | u64::from(low)
    }

    fn read(shared: &[u8], offset: usize) -> Option<State> {
        let bits = u64::from_le_bytes(*shared[offset..].first_chunk()?);
        let (low, high) = (bits as u32, (bits >> 32) as u32);
        let bytes = (high << 22 | (low >> COUNT_BITS & 0x7ff) << 11).cast_signed() >> 11;
        let state =
            State { pending: low & MOST, expected: high >> 10 & MOST, bytes, parity: low >> PARITY_BIT != 0 };
        (bits >> 62 == VALID).then_some(state)
    }

    fn new(count: u32) -> Result<State, String> {
        match count {
            1..=MOST => Ok(State { pending: count, expected: count, bytes: 0, parity: false }),
            _ => Err(format!("an mbarrier's count must be from 1 to {MOST}, not {count}")),
        }
    }

    /// One thread's operation. Tells whether that completes the phase.
    fn update(&mut self, op: MbarrierOp, count: u32, bytes: u32) -> Result<bool, String> {
        let (count, bytes) = match op {
            MbarrierOp::Arrive { .. } | MbarrierOp::Expect => (count, i64::from(bytes)),
            MbarrierOp::Complete { .. } => (0, -i64::from(bytes)),
            MbarrierOp::Track { counted } => (counted.into(), 0),
            MbarrierOp::Init | MbarrierOp::Invalidate | MbarrierOp::Test => return Ok(false),
        };
        let bytes = bytes + i64::from(self.bytes);
        if bytes.unsigned_abs() > MOST.into() {
            return Err(format!(
                "an mbarrier can await or have at most {MOST} bytes, not {}",
                bytes.unsigned_abs()
            ));
        }
        let Some(pending) = self.pending.checked_sub(count) else {
            return Err(format!(
                "this adds {count} to an mbarrier's arrivals, but its phase lacks only {}",
                self.pending
            ));
        };
        let has_changed = (pending, bytes) != (self.pending, self.bytes.into());
        (self.pending, self.bytes) = (pending, bytes as i32);
        if matches!(op, MbarrierOp::Arrive { drops: true, .. }) {
            self.expected = self.expected.saturating_sub(count);
        }
        let completes = has_changed && pending == 0 && bytes == 0;
        if completes && matches!(op, MbarrierOp::Arrive { may_complete: false, .. }) {
            return Err("this arrival must not complete the mbarrier's phase, but it is the last".to_owned());
        } else if completes {
            (self.pending, self.parity) = (self.expected, !self.parity);
        }
        Ok(completes)
    }
}

/// Some lanes' operation on one mbarrier.
pub(super) struct Use {
    pub rank: usize,
    /// As its own block has it.
    pub address: Address,
    pub lanes: LaneMask,
    /// The lanes that complete a phase, or that find theirs over.
    pub completing: LaneMask,
    offset: usize,
    after: Option<State>,
}

impl Runner<'_, '_> {
    /// Nothing changes until every lane is known to have no fault, since a debugger repeats a step that has.
    pub(super) fn mbarrier(&mut self, step: &Step, op: MbarrierOp, ordered: bool) -> Result<Flow, Flow> {
        let (mut rest, mut uses, mut absent) = (self.path.lanes, SmallVec::<[Use; 1]>::new(), Vec::new());
        let mut results = [Row::ZERO; 2];
        while !rest.is_empty() {
            let named = |lane| self.owner(Address(self.wide(&step.rows.ins, lane)));
            let place = named(rest.first());
            let lanes = rest.filter(|lane| named(lane) == place);
            rest &= !lanes;
            match self.absence(place) {
                Some(fault) => absent.push((lanes, fault)),
                None => {
                    let tried = self.try_mbarrier((step, op), place, lanes, &mut results);
                    uses.push(tried.map_err(|(lanes, fault)| self.fail(fault, lanes))?);
                }
            }
        }
        self.skip_or_stop(absent)?;
        uses.iter().try_for_each(|used| self.check_initialised(used, op))?;
        for used in &uses {
            self.order_mbarrier(used, op, ordered);
            if op != MbarrierOp::Test {
                self.trace_mbarrier(used);
                let bits = used.after.map_or(0, State::encode).to_le_bytes();
                self.block.shared_of_mut(used.rank)[used.offset..][..bits.len()].copy_from_slice(&bits);
                self.block.cluster().signal();
            }
        }
        for (&row, result) in step.rows.outs[..step.out_count.into()].iter().zip(&results) {
            self.set(row, result);
        }
        if op == MbarrierOp::Test && uses.iter().all(|used| used.completing.is_empty()) {
            self.path.pc += 1;
            return Ok(self.give_way());
        }
        Ok(Flow::Next)
    }

    fn trace_mbarrier(&mut self, used: &Use) {
        if self.block.trace.sees_writes && used.rank == self.block.cluster().rank {
            let lanes = std::mem::replace(&mut self.path.lanes, used.lanes);
            self.trace_touches(|_| used.address, 8, Access::Atomic);
            self.path.lanes = lanes;
        }
    }

    fn try_mbarrier(
        &mut self,
        (step, op): (&Step, MbarrierOp),
        (rank, address): (usize, Address),
        lanes: LaneMask,
        results: &mut [Row; 2],
    ) -> Result<Use, (LaneMask, FaultKind)> {
        let bad = |lanes, text: String| (lanes, misuse(Misuse::Operand(text)));
        let is_shared = address.space() == Space::Shared;
        let offset = match is_shared.then(|| self.locate(address, 8, Access::Atomic)) {
            Some(Ok(Place::Shared(offset))) => offset,
            Some(Err(miss)) => return Err((lanes, access_fault(Access::Atomic, address, 8, miss))),
            _ => return Err(bad(lanes, "an mbarrier must be in shared memory".to_owned())),
        };
        let is_signal =
            matches!(op, MbarrierOp::Arrive { .. } | MbarrierOp::Expect | MbarrierOp::Complete { .. });
        if !is_signal && rank != self.block.cluster().rank {
            return Err(bad(lanes, "a thread can only signal an mbarrier of another block".to_owned()));
        }
        let [counts, bytes] = [2, 3].map(|operand| self.row(step.rows.ins[operand]));
        let mut used = Use { rank, address, lanes, completing: LaneMask::NONE, offset, after: None };
        let mut state = match op {
            MbarrierOp::Invalidate => return Ok(used),
            MbarrierOp::Init => State::new(counts.0[lanes.first()]).map_err(|text| bad(lanes, text))?,
            _ => (self.block.shared_of(rank).and_then(|shared| State::read(shared, offset)))
                .ok_or_else(|| (lanes, misuse(Misuse::UnsetMbarrier(self.target(address)))))?,
        };
        for lane in lanes.lanes() {
            let (only, is_over) = (LaneMask::only(lane), (counts.0[lane] != 0) != state.parity);
            let (result, completes) = match op {
                MbarrierOp::Test => (u64::from(is_over).wrapping_neg(), is_over),
                _ => (
                    state.encode(),
                    state.update(op, counts.0[lane], bytes.0[lane]).map_err(|text| bad(only, text))?,
                ),
            };
            (results[0].0[lane], results[1].0[lane]) = (result as u32, (result >> 32) as u32);
            used.completing |= if completes { only } else { LaneMask::NONE };
        }
        Ok(Use { after: Some(state), ..used })
    }
}

impl BlockData {
    /// What the path waits for, if it has just failed to get past an mbarrier.
    pub(super) fn awaited_mbarrier(
        &self,
        launched: &Launched,
        memory: &Memory,
        warp: &Warp,
        path: Path,
    ) -> Option<(Party, Awaited)> {
        let path = Path { pc: path.pc.checked_sub(1).filter(|_| path.can_run())?, ..path };
        let step = &launched.kernel.code.steps[path.pc as usize];
        let Kind::Async(AsyncOp::Mbarrier { op: MbarrierOp::Test, .. }) = step.kind else { return None };
        let [low, high] =
            [0, 1].map(|word| warp.stack.get(path.base, step.rows.ins[word]).0[path.lanes.first()]);
        let address = Address::join(low, high).split_rank().1;
        let Ok(Place::Shared(offset)) =
            launched.locate((memory, &mut RegionCache::new()), 0, address, 8, false)
        else {
            return None;
        };
        let (state, object) = (State::read(&self.shared, offset)?, launched.object_at(memory, address));
        let awaited = Awaited::Mbarrier {
            target: Target { address, object },
            arrivals: state.pending,
            bytes: state.bytes,
        };
        Some((self.party(launched, warp, path), awaited))
    }
}
