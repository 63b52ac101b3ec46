//! Values as they are in many blocks at once: for each lane a number, plus a multiple of each of the block's indices.
//! Data that has been cut down to a few bits adds a fourth term, as if it were another index.

use std::rc::Rc;

use ir::geometry::LANES;
use ir::operation::{Int, IntOp, Number, Operation, Relation, WordOp};
use ir::simd::{Routine, Row};
use ir::{Collective, LaneMask};
use machine::instructions::collective::shuffle_source;

/// A box of a grid's blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocks {
    pub first: [u32; 3],
    pub extents: [u32; 3],
}

/// Where to cut a box, so that something which differs between its blocks may not differ within the first part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cut {
    axis: u8,
    after: u32,
}

/// What a value gains from one block to the next along each axis, and from one choice of its data to the next.
pub type Strides = [i32; 4];
const DATA: usize = 3;
const MOST_CHOICES: u32 = 1 << 10;

#[derive(PartialEq, Eq)]
pub struct Affine {
    /// In the box's first block. In the others it wraps around as words do.
    pub row: Row,
    pub strides: Strides,
    /// 1 unless it depends on data. Each lane makes its own choice.
    pub choices: u32,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Value {
    Known(Rc<Affine>),
    /// With a cut, if that might make it known.
    Unknown(Option<Cut>),
    /// A word of a local variable that may not have been written.
    Unset,
}

pub const UNKNOWN: Value = Value::Unknown(None);

impl Value {
    pub fn fixed(row: Row) -> Value {
        Value::Known(Rc::new(Affine { row, strides: [0; 4], choices: 1 }))
    }

    /// Data with no other bits than the mask's.
    pub fn masked(mask: u32) -> Value {
        let shift = mask.trailing_zeros().min(30);
        if !(1..MOST_CHOICES).contains(&(mask >> shift)) {
            return UNKNOWN;
        }
        Value::Known(Rc::new(Affine {
            row: Row::ZERO,
            strides: [0, 0, 0, 1 << shift],
            choices: (mask >> shift) + 1,
        }))
    }

    pub fn affine(&self) -> Result<&Affine, Option<Cut>> {
        match self {
            Value::Known(affine) => Ok(affine),
            Value::Unknown(cut) => Err(*cut),
            Value::Unset => Err(None),
        }
    }

    /// Its row, if that is the same in all the blocks.
    pub fn invariant(&self) -> Result<&Row, Option<Cut>> {
        self.affine().and_then(|it| if it.varies() { Err(None) } else { Ok(&it.row) })
    }

    /// Each lane takes the word of another.
    pub fn permuted(&self, source: impl Fn(usize) -> usize) -> Value {
        let Value::Known(it) = self else { return UNKNOWN };
        Value::Known(Rc::new(Affine { row: Row::from_fn(|lane| it.row.0[source(lane)]), ..**it }))
    }

    /// Takes in what the other lanes, which may be some of the same, have. Tells whether it has changed.
    pub fn join(&mut self, own: LaneMask, other: &Value, others: LaneMask) -> bool {
        let joined = match (&*self, other) {
            (Value::Unset, _) | (Value::Unknown(_), Value::Unknown(_) | Value::Known(_)) => return false,
            (Value::Known(a), Value::Known(b)) if Rc::ptr_eq(a, b) => return false,
            (Value::Known(a), Value::Known(b)) => {
                let differing = others.filter(|lane| a.row.0[lane] != b.row.0[lane]);
                if (a.strides, a.choices) != (b.strides, b.choices) || !(differing & own).is_empty() {
                    UNKNOWN
                } else if differing.is_empty() {
                    return false;
                } else {
                    let row = Row::from_fn(|lane| if own.contains(lane) { a } else { b }.row.0[lane]);
                    Value::Known(Rc::new(Affine { row, ..**a }))
                }
            }
            (_, other) => other.clone(),
        };
        *self = joined;
        true
    }
}

impl Affine {
    pub fn varies(&self) -> bool {
        self.strides != [0; 4]
    }

    pub fn block_strides(&self) -> [i32; 3] {
        [self.strides[0], self.strides[1], self.strides[2]]
    }

    /// Its row in the first block, for each choice.
    pub fn rows(&self) -> impl Iterator<Item = Row> {
        let gain = |choice: u32| choice.wrapping_mul(self.strides[DATA].cast_unsigned());
        (0..self.choices).map(move |choice| Row::from_fn(|lane| self.row.0[lane].wrapping_add(gain(choice))))
    }

    fn number(&self, lane: usize, is_signed: bool) -> i128 {
        if is_signed { self.row.0[lane].cast_signed().into() } else { self.row.0[lane].into() }
    }

    /// What the last choice adds.
    fn spread(&self) -> i128 {
        i128::from(self.strides[DATA]) * i128::from(self.choices - 1)
    }

    /// The lowest bit that may differ between blocks or choices.
    fn lowest_varying_bit(&self) -> u32 {
        self.strides.iter().fold(0, |all, stride| all | stride).trailing_zeros()
    }
}

impl Blocks {
    pub fn index(self, axis: u8) -> Value {
        let axis = usize::from(axis);
        let strides = std::array::from_fn(|it| (it == axis && self.extents[axis] > 1).into());
        Value::Known(Rc::new(Affine { row: Row::splat(self.first[axis]), strides, choices: 1 }))
    }

    pub fn cut(self, Cut { axis, after }: Cut) -> [Blocks; 2] {
        let (mut parts, axis) = ([self; 2], usize::from(axis));
        parts[0].extents[axis] = after;
        parts[1].extents[axis] -= after;
        parts[1].first[axis] += after;
        parts
    }

    /// The least and the most that the strides add in any of its blocks.
    pub fn reach(self, strides: [i64; 3]) -> (i128, i128) {
        let ends = (0..3).map(|axis| i128::from(strides[axis]) * i128::from(self.extents[axis] - 1));
        ends.fold((0, 0), |(least, most), end| (least + end.min(0), most + end.max(0)))
    }

    /// Fails if one of the numbers is below a bound in some of the blocks, and not in others.
    /// Data may add as much as `spread`.
    fn keep_to_sides(
        self,
        numbers: &[i128],
        strides: [i64; 3],
        spread: i128,
        bounds: &[i128],
    ) -> Outcome<()> {
        let crosses = |blocks: Blocks| {
            let (least, most) = blocks.reach(strides);
            let (least, most) = (least + spread.min(0), most + spread.max(0));
            numbers.iter().any(|it| bounds.iter().any(|&bound| it + least < bound && it + most >= bound))
        };
        if !crosses(self) {
            return Ok(());
        } else if spread != 0 {
            return Err(None);
        }
        let span = |axis: u8| {
            strides[usize::from(axis)].unsigned_abs() * u64::from(self.extents[usize::from(axis)] - 1)
        };
        let axis = (0..3).max_by_key(|&axis| span(axis)).ok_or(None)?;
        let (mut after, mut too_far) = (1, self.extents[usize::from(axis)]);
        while too_far - after > 1 {
            let middle = after.midpoint(too_far);
            *if crosses(self.cut(Cut { axis, after: middle })[0]) { &mut too_far } else { &mut after } =
                middle;
        }
        Err(Some(Cut { axis, after }))
    }
}

/// The first result of a collective of all a warp's lanes.
pub fn exchanged(collective: Collective, [value, b, c]: [&Value; 3]) -> Value {
    if let (Collective::Shuffle(mode), Ok(b), Ok(c)) = (collective, b.invariant(), c.invariant()) {
        let source = |lane: usize| shuffle_source(mode, lane as i32, b.0[lane] as i32, c.0[lane] as i32);
        return value.permuted(|lane| source(lane).unwrap_or(lane));
    }
    let yes = value.invariant().map(|row| LaneMask::ALL.filter(|lane| row.0[lane].cast_signed() < 0));
    let word = match (collective, yes) {
        (Collective::Ballot, Ok(yes)) => yes.0,
        (Collective::Any, Ok(yes)) => u32::from(!yes.is_empty()).wrapping_neg(),
        (Collective::All, Ok(yes)) => u32::from(yes == LaneMask::ALL).wrapping_neg(),
        (Collective::Ballot | Collective::Any | Collective::All, Err(cut)) => return Value::Unknown(cut),
        _ => return UNKNOWN,
    };
    Value::fixed(Row::splat(word))
}

/// One computation, by some lanes in a box of blocks.
pub struct Computation<'a> {
    pub operation: Operation,
    pub routine: &'a Routine,
    pub blocks: Blocks,
    pub lanes: LaneMask,
}

type Outcome<T> = Result<T, Option<Cut>>;

impl Computation<'_> {
    /// Floats rarely decide an address, and aren't followed.
    pub fn results(&self, operands: &[&Value], count: usize) -> [Value; 2] {
        self.follow(operands, count).unwrap_or_else(|cut| {
            match self.mask(operands).filter(|_| cut.is_none()) {
                Some(mask) => [Value::masked(mask), UNKNOWN],
                None => [Value::Unknown(cut), Value::Unknown(cut)],
            }
        })
    }

    /// The bits that the result may have, if the operation clears the others.
    fn mask(&self, operands: &[&Value]) -> Option<u32> {
        let uniform = |value: &Value| {
            let row = value.invariant().ok()?;
            Some(row.0[self.lanes.first()]).filter(|&word| self.all(|lane| row.0[lane] == word))
        };
        match (self.operation, operands) {
            (Operation::Word(WordOp::And), [a, b]) => uniform(a).or_else(|| uniform(b)),
            (Operation::Word(WordOp::Extract { bits, signed: false, .. }), _) => {
                Some(!u32::MAX.unbounded_shl(bits.into()))
            }
            (Operation::Int(IntOp::ShiftRight, Int::U32), [_, by]) => {
                Some(u32::MAX.unbounded_shr(uniform(by)?))
            }
            (Operation::Int(IntOp::ExtractField, Int::U32), [_, _, bits]) => {
                Some(!u32::MAX.unbounded_shl(uniform(bits)?))
            }
            _ => None,
        }
    }

    fn follow(&self, operands: &[&Value], count: usize) -> Outcome<[Value; 2]> {
        use Operation::*;
        match (self.operation, operands) {
            (Copy, &[value]) => return Ok([value.clone(), UNKNOWN]),
            (Select, &[truth, yes, no]) => return Ok([self.select(truth, yes, no)?, UNKNOWN]),
            (Word(op @ (WordOp::And | WordOp::Or)), &[a, b]) => {
                // One false term decides a conjunction, whatever the other is.
                let decisive = if op == WordOp::And { 0 } else { u32::MAX };
                let decides =
                    |it: &Value| it.invariant().is_ok_and(|row| self.all(|lane| row.0[lane] == decisive));
                if let Some(value) = [a, b].into_iter().find(|it| decides(it)) {
                    return Ok([value.clone(), UNKNOWN]);
                }
            }
            (Word(_) | Int(..) | CompareInt(..), _) => {}
            (Convert { to: Number::Int { .. }, from: Number::Int { .. }, .. }, _) => {}
            _ => return Err(None),
        }
        if count > 2 || operands.iter().any(|it| matches!(it, Value::Unknown(None) | Value::Unset)) {
            return Err(None);
        }
        let operands =
            operands.iter().map(|it| it.affine()).collect::<Outcome<smallvec::SmallVec<[_; 6]>>>()?;
        if operands.iter().filter(|it| it.choices > 1).count() > 1 {
            return Err(None);
        }
        let first = self.evaluate(&operands, None);
        if !operands.iter().any(|it| it.varies()) || self.is_invariant(&operands)? {
            return Ok([Value::fixed(first[0]), if count == 2 { Value::fixed(first[1]) } else { UNKNOWN }]);
        }
        self.require_linear(&operands)?;
        let mut strides = [0; 4];
        for axis in (0..4).filter(|&axis| operands.iter().any(|it| it.strides[axis] != 0)) {
            let next = self.evaluate(&operands, Some(axis));
            let whole = |rows: &[Row; 2], lane: usize| ir::Address::join(rows[0].0[lane], rows[1].0[lane]).0;
            let gain = |lane| whole(&next, lane).wrapping_sub(whole(&first, lane)).cast_signed();
            let gain = |lane| if count == 2 { gain(lane) } else { i64::from(gain(lane) as i32) };
            let stride = Some(gain(self.lanes.first())).filter(|&it| self.all(|lane| gain(lane) == it));
            strides[axis] = stride.and_then(|it| it.try_into().ok()).ok_or(None)?;
        }
        let choices = operands.iter().map(|it| it.choices).filter(|_| strides[DATA] != 0).max().unwrap_or(1);
        let low = Affine { row: first[0], strides, choices };
        // An upper word is the same in all the blocks.
        let high = if count == 2 {
            self.within_word(&low, false).map(|()| Value::fixed(first[1]))?
        } else {
            UNKNOWN
        };
        Ok([Value::Known(Rc::new(low)), high])
    }

    fn all(&self, holds: impl Fn(usize) -> bool) -> bool {
        self.lanes.lanes().all(holds)
    }

    /// In the first block, or in the next along an axis.
    fn evaluate(&self, operands: &[&Affine], axis: Option<usize>) -> [Row; 2] {
        let mut rows = [Row::ZERO; 6];
        for (row, operand) in rows.iter_mut().zip(operands) {
            let stride = axis.map_or(0, |axis| operand.strides[axis]);
            *row = Row::from_fn(|lane| operand.row.0[lane].wrapping_add_signed(stride));
        }
        self.routine.evaluate(rows)
    }

    fn select(&self, truth: &Value, yes: &Value, no: &Value) -> Outcome<Value> {
        let truth = truth.invariant()?;
        let chosen = self.lanes.filter(|lane| truth.0[lane].cast_signed() < 0);
        let mut value = if chosen.is_empty() { no } else { yes }.clone();
        if !chosen.is_empty() && chosen != self.lanes {
            value.join(chosen, no, self.lanes & !chosen);
        }
        Ok(value)
    }

    fn numbers(&self, number: impl Fn(usize) -> i128) -> smallvec::SmallVec<[i128; LANES]> {
        self.lanes.lanes().map(number).collect()
    }

    /// Fails if it wraps around in some block, as a number of that kind.
    fn within_word(&self, value: &Affine, is_signed: bool) -> Outcome<()> {
        let bounds = if is_signed { [-1 << 31, 1 << 31] } else { [0, 1 << 32] };
        let numbers = self.numbers(|lane| value.number(lane, is_signed));
        self.blocks.keep_to_sides(&numbers, value.block_strides().map(i64::from), value.spread(), &bounds)
    }

    fn keeps_sign(&self, value: &Affine) -> Outcome<()> {
        self.within_word(value, true).and_then(|()| self.within_word(value, false))
    }

    /// Whether the result is the same in all the blocks, though an operand isn't.
    fn is_invariant(&self, operands: &[&Affine]) -> Outcome<bool> {
        let (relation, int) = match (self.operation, operands) {
            (Operation::CompareInt(relation, int), _) => (relation, int),
            (Operation::Word(WordOp::Extract { at: 31, .. }), [value]) => {
                return self.keeps_sign(value).map(|()| true);
            }
            (Operation::Word(WordOp::Extract { at, bits, .. }), [value]) => {
                return Ok(u32::from(at + bits) <= value.lowest_varying_bit());
            }
            (Operation::Int(IntOp::ShiftRight, Int::U32 | Int::S32), [value, by])
                if !by.varies() && self.all(|lane| by.row.0[lane] == 31) =>
            {
                return self.keeps_sign(value).map(|()| true);
            }
            _ => return Ok(false),
        };
        let (is_signed, (a, b)) = (matches!(int, Int::S32 | Int::S64), operands.split_at(operands.len() / 2));
        let number = |words: &[&Affine], lane| match words {
            [low, high] => low.number(lane, false) + (high.number(lane, is_signed) << 32),
            _ => words[0].number(lane, is_signed),
        };
        for words in [a, b] {
            self.within_word(words[0], is_signed && words.len() == 1)?;
            words[1..].iter().try_for_each(|high| if high.varies() { Err(None) } else { Ok(()) })?;
        }
        let bounds: &[i128] = match relation {
            Relation::Less => &[0],
            Relation::LessOrEqual => &[1],
            _ => &[0, 1],
        };
        let strides =
            std::array::from_fn(|axis| i64::from(a[0].strides[axis]) - i64::from(b[0].strides[axis]));
        let differences = self.numbers(|lane| number(a, lane) - number(b, lane));
        self.blocks.keep_to_sides(&differences, strides, a[0].spread() - b[0].spread(), bounds)?;
        Ok(true)
    }

    /// Fails unless each step from block to block adds the same to the result.
    fn require_linear(&self, operands: &[&Affine]) -> Outcome<()> {
        use {Int::*, IntOp::*, Operation::Word};
        let require = |holds: bool| if holds { Ok(()) } else { Err(None) };
        let long =
            |low: &Affine, high: &Affine| require(!high.varies()).and_then(|()| self.within_word(low, false));
        match (self.operation, operands) {
            (Operation::Int(Add | Sub, U32 | S32) | Word(WordOp::Not), _) => Ok(()),
            (Operation::Int(Mul | MulAdd, U32 | S32), [a, b, ..]) => require(!a.varies() || !b.varies()),
            (Operation::Int(ShiftLeft, U32 | S32), [_, distance]) => require(!distance.varies()),
            (Operation::Int(MulWide, int), [a, b]) => {
                require(!a.varies() || !b.varies())?;
                self.within_word(a, int == S32).and_then(|()| self.within_word(b, int == S32))
            }
            (Word(WordOp::Widen { signed, .. }), [word]) => self.within_word(word, signed),
            (Word(WordOp::Extract { at: 0, bits, signed }), [value]) => {
                let (end, numbers) =
                    (1 << (bits - u8::from(signed)), self.numbers(|lane| value.number(lane, false)));
                require(numbers.iter().all(|&number| number < end))?;
                self.blocks.keep_to_sides(
                    &numbers,
                    value.block_strides().map(i64::from),
                    value.spread(),
                    &[0, end],
                )
            }
            (Word(WordOp::Index { signed, .. }), [low, high, index]) => {
                long(low, high).and_then(|()| self.within_word(index, signed))
            }
            (Operation::Int(ShiftLeft, U64 | S64), [low, high, distance]) => {
                require(!distance.varies()).and_then(|()| long(low, high))
            }
            (Operation::Int(op @ (Add | Sub | Mul | MulAdd), U64 | S64), [a, _, b, ..]) => {
                require(matches!(op, Add | Sub) || !a.varies() || !b.varies())?;
                operands.chunks_exact(2).try_for_each(|words| long(words[0], words[1]))
            }
            (Operation::Int(op @ (ShiftRight | Div | Rem), int @ (U32 | S32)), [value, by]) => {
                let divisor = |lane: usize| match op {
                    ShiftRight => 1u32.unbounded_shl(by.row.0[lane]).cast_signed(),
                    _ => by.row.0[lane].cast_signed(),
                };
                let divides =
                    |lane| divisor(lane) > 0 && value.strides.iter().all(|it| it % divisor(lane) == 0);
                require(!by.varies() && self.all(divides))?;
                // A quotient is rounded towards zero, so it must keep its sign.
                if int == S32 { self.keeps_sign(value) } else { self.within_word(value, false) }
            }
            (Word(WordOp::And | WordOp::Or | WordOp::Xor), [a, b]) => {
                let (value, mask) = if a.varies() { (a, b) } else { (b, a) };
                let upper = |lane: usize| mask.row.0[lane].cast_signed() >> value.lowest_varying_bit();
                require(!mask.varies() && self.all(|lane| matches!(upper(lane), 0 | -1)))
            }
            _ => Err(None),
        }
    }
}
