//! A block's accesses to its shared memory, between one barrier and the next.

use ir::address::{offset_within, shared_base};
use ir::simd::Row;
use ir::tables::SharedKey;
use ir::{Access, Address};
use machine::launched::Launched;

use super::Attempt;
use super::cells::{Cells, conflict};
use super::copies::Copies;

const ALL: [Access; 3] = [Access::Read, Access::Write, Access::Atomic];

pub struct Shared<'l> {
    launched: &'l Launched,
    cells: Cells,
    /// How many barriers have ordered it.
    phase: u32,
    pub copies: Copies,
    /// A cell has `1 << shift` bytes.
    pub shift: u32,
    /// How many cells of its variables may be unset.
    unset: u64,
    /// By `Access`: whether there has been one since the barrier, and one whose address isn't known.
    made: [bool; 3],
    anywhere: [bool; 3],
    /// No access so far can race, or read unset bytes.
    pub is_clean: bool,
}

impl<'l> Shared<'l> {
    pub fn new(launched: &'l Launched, shift: u32) -> Shared<'l> {
        let reserved = launched.kernel.tables.shared.iter().position(|it| it.key == SharedKey::Reserved);
        let variables =
            launched.shared.iter().enumerate().filter(|(slot, _)| reserved != slot.checked_sub(1));
        let unset = variables.map(|(_, &(_, size))| u64::from(size).div_ceil(1 << shift)).sum();
        let (cells, copies, made, anywhere) = Default::default();
        Shared { launched, cells, phase: 0, copies, shift, unset, made, anywhere, is_clean: true }
    }

    /// `addresses` are known if they are the same in all the blocks.
    pub fn access(&mut self, attempt: Attempt, addresses: Option<&Row>) {
        let kind = attempt.access as usize;
        self.made[kind] = true;
        if self.is_clean && addresses.and_then(|addresses| self.access_at(attempt, addresses)).is_none() {
            self.anywhere[kind] = true;
            self.is_clean &= self.unset == 0 && !self.copies.is_in_use() && !attempt.is_copy;
        }
        let is_met =
            |access: Access| ALL.iter().any(|&other| self.made[other as usize] && conflict(access, other));
        self.is_clean &= !ALL.iter().any(|&access| self.anywhere[access as usize] && is_met(access));
    }

    /// `None` if a lane is out of bounds, as it may be where it makes no access after all.
    fn access_at(&mut self, attempt: Attempt, addresses: &Row) -> Option<()> {
        let (tables, size) = (&self.launched.kernel.tables, u64::from(attempt.transfer.size));
        for lane in attempt.lanes.lanes() {
            let address = Address(addresses.0[lane].wrapping_add_signed(attempt.transfer.offset).into());
            let slot = address.shared_slot();
            let (&(start, len), variable) =
                (self.launched.shared.get(slot)?, tables.shared.get(slot.checked_sub(1)?));
            let base = shared_base(slot) + variable.map_or(0, |it| it.skew);
            let offset = offset_within((base.into(), len.into()), address.0, size)?;
            let first = u64::from(start) + offset;
            let is_usual = variable.is_none_or(|it| it.key != SharedKey::Reserved);
            (address.0.is_multiple_of(size) && first.is_multiple_of(1 << self.shift) && is_usual)
                .then_some(())?;
            for number in first >> self.shift..(first + size) >> self.shift {
                let cell = self.cells.get(number);
                self.is_clean &= cell.access(self.phase, attempt.thread(lane), attempt.access);
                self.is_clean &=
                    cell.flight.is_none_or(|it| self.copies.has_landed(it, attempt.thread(lane)));
                if attempt.is_copy {
                    cell.flight = Some(self.copies.start(attempt.warp, lane));
                }
                if attempt.access != Access::Write {
                    self.is_clean &= cell.is_set;
                } else if attempt.sure.contains(lane) && !std::mem::replace(&mut cell.is_set, true) {
                    self.unset -= 1;
                }
            }
        }
        Some(())
    }

    pub fn pass_barrier(&mut self) {
        (self.made, self.anywhere) = Default::default();
        self.phase += 1;
        self.copies.pass_barrier();
    }
}
