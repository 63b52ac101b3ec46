//! Reads and defines rows, whether they have shapes or are vectors.

use ir::simd::{Row, RowId};

use super::banks::row_place;
use super::expansion::Sink;
use super::formula::{ALL, Formula, NONE, Value, constant, splat};
use super::state::{Bank, Compiler, Known};
use crate::masm::{Address, Input, Lanes, Register, Scalar, ScalarOp, VectorOp, Width};
use crate::region::Pending;
use crate::scratch::{HOMES, MOST_WORDS, in_scratch, in_warp};
use crate::shape::{Home, Pattern, Shape, UNIFORM, anchor};

impl Compiler<'_> {
    pub fn shape(&self, row: RowId) -> Option<Shape> {
        self.fixed.get(&row).copied().or_else(|| Some(self.values.known.get(&row)?.shape))
    }

    pub fn pattern_of(&self, row: RowId) -> Option<Pattern> {
        self.shape(row)?.pattern()
    }

    pub fn offsets_of(&self, row: RowId) -> Option<Row> {
        Some(self.patterns[usize::from(self.pattern_of(row)?)])
    }

    pub fn is_uniform(&self, row: RowId) -> bool {
        self.pattern_of(row) == Some(UNIFORM)
    }

    pub fn constant_of(&self, row: RowId) -> Option<u32> {
        if let Shape::Constant(word) = self.shape(row)? { Some(word) } else { None }
    }

    pub fn stepping(&mut self, pattern: Row) -> Shape {
        Shape::Stepping(self.patterns.iter().position(|known| *known == pattern).unwrap_or_else(|| {
            self.patterns.push(pattern);
            self.patterns.len() - 1
        }) as Pattern)
    }

    /// Whether a step may still give its results scalars.
    pub fn has_homes(&self) -> bool {
        self.homes.len() + MOST_WORDS <= HOMES && self.patterns.len() < usize::from(Pattern::MAX)
    }

    pub fn home(&mut self, row: RowId) -> Home {
        let next = self.homes.len() as Home;
        *self.homes.entry(row).or_insert(next)
    }

    pub fn home_place(&mut self, row: RowId) -> Address {
        match self.offsets_of(row).filter(|_| self.fixed.contains_key(&row)) {
            Some(offsets) => row_place(row).plus(4 * anchor(&offsets)),
            None => in_warp!(homes).plus(4 * usize::from(self.home(row))),
        }
    }

    /// Of a row that has a shape.
    pub fn scalar(&mut self, row: RowId) -> Scalar {
        match self.shape(row) {
            Some(Shape::Constant(word)) => word.into(),
            Some(Shape::Invariant(source)) => row_place(source).into(),
            _ => self.home_place(row).into(),
        }
    }

    /// The uniform row of the kernel's setup that has the same value.
    pub fn invariant_behind(&self, row: RowId) -> Option<RowId> {
        match self.shape(row)? {
            Shape::Invariant(source) => Some(source),
            shape => (shape == Shape::Stepping(UNIFORM) && self.fixed.contains_key(&row)).then_some(row),
        }
    }

    /// The same, if it seems to be the upper word of a pointer.
    pub fn pointer_behind(&self, high: RowId) -> Option<RowId> {
        self.invariant_behind(high)
            .filter(|&row| !matches!(self.job.arrival.frame.get(row).0[0], 0 | u32::MAX))
    }

    pub fn load_scalar(&mut self, register: Register, row: RowId) {
        let scalar = self.scalar(row);
        self.masm.load(Width::Word, register, scalar);
    }

    pub fn constant_row(&mut self, row: &Row) -> Value {
        Value::At(self.masm.constant(&row.0))
    }

    /// Gives the register the number of the first active lane.
    pub fn first_lane(&mut self, register: Register) {
        self.masm.operate(ScalarOp::LowestBit, Width::LANES, register.into(), in_scratch!(active).into());
    }

    /// The first active lane's word of a row in memory. It uses `D`.
    pub fn first_word(&mut self, row: Address) -> Address {
        if self.values.whole {
            return row;
        }
        self.first_lane(Register::D);
        row.indexed(Register::D, 2)
    }

    /// What the row's bank or the frame holds, whatever the active lanes' shape is.
    pub fn held(&mut self, formula: &mut Formula, row: RowId) -> Value {
        let Some(pair) = self.pair_of(row) else { return Value::Row(row) };
        // An eviction would part them.
        self.banks_of_pair(pair).into_iter().for_each(|bank| self.reserved |= 1 << bank);
        formula.push(VectorOp::Deinterleave { odd: row == pair[1] }, &pair.map(Value::Row))
    }

    /// The active lanes' value.
    pub fn value(&mut self, formula: &mut Formula, row: RowId) -> Value {
        let is_stored = self.values.known.get(&row).is_none_or(|known| known.stored);
        match self.shape(row) {
            Some(Shape::Constant(word)) => constant(word),
            Some(Shape::Invariant(source)) => splat(row_place(source)),
            Some(Shape::Truth | Shape::Stepping(UNIFORM)) => splat(self.home_place(row)),
            Some(Shape::Lanes) => formula.blend(Lanes::At(self.home_place(row)), ALL, NONE),
            Some(Shape::Stepping(pattern)) if !is_stored => {
                let offsets = self.patterns[usize::from(pattern)];
                formula.add(splat(self.home_place(row)), self.constant_row(&offsets))
            }
            _ => self.held(formula, row),
        }
    }

    /// The same, as something that an instruction can read.
    pub fn plain_value(&mut self, row: RowId) -> Value {
        if !self.is_uniform(row) {
            self.store_row(row);
            self.unpair(row);
            return Value::Row(row);
        }
        self.value(&mut Formula::default(), row)
    }

    /// With zeros in the inactive lanes.
    pub fn only_active(&self, formula: &mut Formula, value: Value) -> Value {
        if self.values.whole { value } else { formula.blend(Lanes::Active, value, NONE) }
    }

    /// The active lanes have no more use for these rows' values.
    pub fn discard(&mut self, rows: &[RowId]) {
        rows.iter().for_each(|row| _ = self.values.known.remove(row));
        self.drop_banks(|this, row| rows.contains(&row) && !this.others_need(row));
    }

    /// The row is getting another value.
    pub fn forget(&mut self, row: RowId) {
        // The other word of a pair needn't be parted from it, only to die.
        let pair =
            self.pair_of(row).filter(|pair| pair.iter().all(|it| *it == row || self.dying.contains(it)));
        self.drop_banks(|this, held| {
            pair.is_some_and(|pair| pair.contains(&held)) && !this.others_need(held)
        });
        self.discard(&[row]);
        self.values.overwrite_home(row);
    }

    /// Each row with a shape has a home, which a constant needs where it meets another.
    pub fn define(&mut self, row: RowId, shape: Shape) {
        self.forget(row);
        self.home(row);
        self.values.known.insert(row, Known { shape, stored: false });
    }

    pub fn define_scalar(&mut self, row: RowId, register: Register, shape: Shape) {
        let home = self.home_place(row);
        self.masm.store(Width::Word, home, register.into());
        self.define(row, shape);
    }

    /// The bank has the row's value in all the lanes that need one.
    pub fn define_bank(&mut self, row: RowId, bank: usize, pair: Option<[RowId; 2]>) {
        self.drop_banks(|_, held| held == row);
        self.forget(row);
        self.banks[bank] = Some(Bank { row, is_dirty: true, pair });
        self.reserved &= !(1 << bank);
    }

    /// A reserved bank has the row's value in the active lanes.
    pub fn deliver(&mut self, row: RowId, bank: usize) {
        if self.others_need(row) {
            self.unpair(row);
            for part in 0..self.parts() {
                let (own, theirs) = (self.vector(bank, part), self.input(Value::Row(row), part));
                self.masm.compute(VectorOp::Blend(Lanes::Active), part, own, &[Input::Register(own), theirs]);
            }
        }
        self.define_bank(row, bank, None);
    }

    pub fn deliver_from(&mut self, row: RowId, from: Address) {
        let bank = self.reserve_bank();
        self.fill_bank(bank, from);
        self.deliver(row, bank);
    }

    /// Sees to it that the row's bank has its value, or the frame if it has none. It leaves `A` and `B` alone.
    pub fn store_row(&mut self, row: RowId) {
        if self.pending(row).is_none() {
            return;
        }
        self.unpair(row);
        let (formula, bank) = (&mut Formula::default(), self.bank_of(row));
        let mut value = self.value(formula, row);
        if self.others_need(row) || bank.is_none() && !self.job.is_whole() {
            value = formula.blend(Lanes::Active, value, Value::Row(row));
        }
        self.expand(formula, &[(value, bank.map_or(Sink::Row(row_place(row)), Sink::Bank))]);
        bank.inspect(|&bank| self.banks[bank] = Some(Bank { row, is_dirty: true, pair: None }));
        self.values.known.entry(row).and_modify(|known| known.stored = true);
    }

    /// Sees to it that the frame has the row's value.
    pub fn write_row(&mut self, row: RowId) {
        self.store_row(row);
        self.bank_of(row).inspect(|&bank| self.flush(bank));
    }

    fn pending(&self, row: RowId) -> Option<Pending> {
        Some(match self.values.known.get(&row).filter(|known| !known.stored)?.shape {
            Shape::Constant(word) => Pending::Constant(word),
            Shape::Invariant(source) => Pending::Invariant(source),
            Shape::Stepping(pattern) => Pending::Stepping(self.homes[&row], pattern),
            Shape::Lanes | Shape::Truth => Pending::Lanes(self.homes[&row]),
        })
    }

    /// All the values that only their shapes have.
    pub fn all_pending(&self) -> Vec<(RowId, Pending)> {
        self.values.known.keys().filter_map(|&row| Some((row, self.pending(row)?))).collect()
    }
}
