//! Keeps rows in vector registers. A row is written to the frame as late as possible, and not at all if it dies first.

use ir::code::Pc;
use ir::simd::{Row, RowId};

use super::state::{Bank, Compiler};
use crate::masm::{Address, Input, Lanes, Register, Vector, VectorOp};
use crate::region::Banked;
use crate::scratch::{MOST_BANKS, in_scratch};

/// The vectors that are in no bank.
const SPARE: usize = 2;

pub fn row_place(row: RowId) -> Address {
    Address::at(Register::Frame, row.index() as usize * size_of::<Row>())
}

/// Of an array of rows.
pub fn nth_row(first: Address, index: usize) -> Address {
    first.plus(index * size_of::<Row>())
}

impl Compiler<'_> {
    pub fn bank_count(&self) -> usize {
        ((self.file.count - SPARE) / self.parts()).min(MOST_BANKS)
    }

    pub fn vector(&self, bank: usize, part: usize) -> Vector {
        Vector((SPARE + bank * self.parts() + part) as u8)
    }

    /// Of the row at this address.
    pub fn part_place(&self, row: Address, part: usize) -> Address {
        row.plus(4 * self.file.lanes * part)
    }

    pub fn bank_of(&self, row: RowId) -> Option<usize> {
        self.banks.iter().position(|bank| bank.is_some_and(|bank| bank.row == row))
    }

    pub fn pair_of(&self, row: RowId) -> Option<[RowId; 2]> {
        self.banks[self.bank_of(row)?]?.pair
    }

    pub fn banks_of_pair(&self, pair: [RowId; 2]) -> [usize; 2] {
        pair.map(|row| self.bank_of(row).expect("both of a pair are in banks"))
    }

    /// Nothing is kept for a step that is over.
    pub fn release(&mut self) {
        self.reserved = 0;
        self.temporaries = (0..SPARE as u8).map(Vector).collect();
    }

    /// Empties a bank for this step's use.
    pub fn reserve_bank(&mut self) -> usize {
        let worth = |&index: &usize| {
            let bank = self.banks[index]?;
            Some((Pc::MAX - self.next_reader(bank.row, self.pc).unwrap_or(Pc::MAX), bank.is_dirty))
        };
        let free = (0..self.bank_count()).filter(|index| self.reserved >> index & 1 == 0);
        let index = free
            .min_by_key(|index| (worth(index), self.loop_banks[*index].is_some()))
            .expect("no step needs more banks than there are");
        self.evict(index);
        self.reserved |= 1 << index;
        index
    }

    /// The most temporaries that a step with this many results can have.
    pub fn most_temporaries(&self, results: usize) -> usize {
        let free = self.bank_count().saturating_sub(self.reserved.count_ones() as usize + results);
        self.temporaries.len() + free * self.parts()
    }

    pub fn reserve_temporaries(&mut self, count: usize) {
        while self.temporaries.len() < count {
            let bank = self.reserve_bank();
            (0..self.parts()).for_each(|part| self.temporaries.push(self.vector(bank, part)));
        }
    }

    pub fn fill_bank(&mut self, bank: usize, from: Address) {
        for part in 0..self.parts() {
            self.masm.load_line(4, self.vector(bank, part), self.part_place(from, part));
        }
    }

    pub fn copy_bank(&mut self, bank: usize, to: Address) {
        for part in 0..self.parts() {
            self.masm.store_line(
                4,
                self.part_place(to, part),
                Input::Register(self.vector(bank, part)),
                None,
            );
        }
    }

    /// Interleaves two rows' banks, or undoes that.
    pub fn set_paired(&mut self, pair: [RowId; 2], is_paired: bool) {
        let (banks, spare) = (self.banks_of_pair(pair), self.temporaries[0]);
        let op = |second| match is_paired {
            true => VectorOp::Interleave { upper: second },
            false => VectorOp::Deinterleave { odd: second },
        };
        for part in 0..self.parts() {
            let both @ [first, second] = banks.map(|bank| self.vector(bank, part));
            self.masm.compute(op(false), part, spare, &both.map(Input::Register));
            self.masm.compute(op(true), part, second, &both.map(Input::Register));
            self.masm.compute(VectorOp::Move, part, first, &[Input::Register(spare)]);
        }
        for (bank, row) in banks.into_iter().zip(pair) {
            self.banks[bank] = Some(Bank { row, is_dirty: true, pair: is_paired.then_some(pair) });
        }
    }

    pub fn unpair(&mut self, row: RowId) {
        self.pair_of(row).inspect(|&pair| self.set_paired(pair, false));
    }

    /// Brings the frame up to date with a bank.
    pub fn flush(&mut self, index: usize) {
        let Some(Bank { row, is_dirty: true, .. }) = self.banks[index] else { return };
        self.unpair(row);
        // Lanes outside the region have their own values there, or even their own frames.
        for part in (0..self.parts()).filter(|_| !self.job.is_whole()) {
            let (own, theirs) =
                (self.vector(index, part), Input::Memory(self.part_place(row_place(row), part)));
            self.masm.compute(
                VectorOp::Blend(Lanes::At(in_scratch!(entered))),
                part,
                own,
                &[Input::Register(own), theirs],
            );
        }
        self.copy_bank(index, row_place(row));
        self.banks[index] = Some(Bank { row, is_dirty: false, pair: None });
    }

    pub fn evict(&mut self, index: usize) {
        self.flush(index);
        self.banks[index] = None;
    }

    pub fn evict_all(&mut self) {
        (0..MOST_BANKS).for_each(|index| self.evict(index));
    }

    /// Frees the banks of the rows whose values no lane needs.
    pub fn drop_banks(&mut self, is_spent: impl Fn(&Self, RowId) -> bool) {
        let spent = self.banks.map(|bank| bank.filter(|bank| is_spent(self, bank.row)));
        for Bank { row, pair, .. } in spent.into_iter().flatten() {
            if pair.is_some_and(|pair| !pair.iter().all(|&row| is_spent(self, row))) {
                self.unpair(row);
            }
        }
        self.banks.iter_mut().zip(spent).for_each(|(bank, spent)| *bank = bank.filter(|_| spent.is_none()));
    }

    /// What the banks hold, or only what the frame lacks of that.
    pub fn banked(&self, only_dirty: bool) -> Box<[Banked]> {
        let describe =
            |(index, bank): (usize, &Option<Bank>)| match bank.filter(|bank| bank.is_dirty || !only_dirty)? {
                Bank { row, pair: None, .. } => Some(Banked::Plain { row, bank: index as u8 }),
                Bank { row, pair: Some(rows), .. } => (row == rows[0])
                    .then(|| Banked::Paired { rows, banks: self.banks_of_pair(rows).map(|bank| bank as u8) }),
            };
        self.banks.iter().enumerate().filter_map(describe).collect()
    }
}
