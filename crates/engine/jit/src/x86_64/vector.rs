//! What the two vector extensions do alike: choosing operands' forms, and gathering.

use iced_x86::Code;
use iced_x86::{Register as Reg, RoundingControl};
use ir::operation::{Relation, Rounding};
use smallvec::SmallVec;

use super::listing::{Assembler, Draft, Operand, emit};
use crate::masm::{
    Address, Arithmetic, Input, Offsets, Precision, Register, ScalarAssembler, ScalarOp, Vector, VectorOp,
    Width,
};

/// In the order of their codes, in instructions and in the control register.
const DIRECTIONS: [Rounding; 4] = [Rounding::NearestEven, Rounding::Down, Rounding::Up, Rounding::TowardZero];

pub fn direction(rounding: Rounding) -> u32 {
    DIRECTIONS.iter().position(|&known| known == rounding).expect("templates ask for no other") as u32
}

pub fn float_predicate(relation: Relation, unordered: bool) -> u32 {
    let predicates = match relation {
        Relation::Never => [0x0b, 0x03],
        Relation::Equal => [0x00, 0x08],
        Relation::Unequal => [0x0c, 0x04],
        Relation::Less => [0x11, 0x19],
        Relation::LessOrEqual => [0x12, 0x1a],
        Relation::Always => [0x07, 0x0f],
    };
    predicates[usize::from(unordered)]
}

pub trait Extension {
    const LANES: usize;
    /// The first this many registers are the back end's own.
    const OWN: usize;
    const FIRST: Reg;
    /// Whether an instruction on words can spread one from memory, and can name its rounding.
    const IS_EVEX: bool;
    const LOAD: Code;
    const SPLAT: Code;
    /// Of 16 bytes.
    const INSERT: Code;
    const PERMUTE: Code;
    /// Left, right and signed right, by a number.
    const SHIFTS: [Code; 3];
    /// For singles and for doubles, the forms that overwrite the first factor, the second, and the addend.
    const FUSED: [[Code; 3]; 2];

    /// For an operation that is one instruction.
    fn code(op: VectorOp) -> Code;
}

/// Whether an operation's elements are words.
fn is_on_words(op: VectorOp) -> bool {
    !matches!(
        op,
        VectorOp::Float(_, Precision::Double)
            | VectorOp::EvenProducts { .. }
            | VectorOp::OddWords
            | VectorOp::Wide(_)
    )
}

/// Of the payloads of two NaNs, only a double's is ever looked at.
fn commutes(op: VectorOp) -> bool {
    use VectorOp::*;
    matches!(op, Add | Mul | And | Or | Xor | Min { .. } | Max { .. } | EvenProducts { .. })
        || matches!(op, Float(Arithmetic::Add | Arithmetic::Mul, Precision::Single))
}

/// The distinct inputs of a shuffle, each with the lanes that it fills, and for every lane its word.
pub fn sources_of(words: &[Option<(Input, usize)>]) -> (SmallVec<[(Input, u64); 4]>, Vec<u32>) {
    let mut sources = SmallVec::<[(Input, u64); 4]>::new();
    for (lane, &(input, _)) in
        words.iter().enumerate().filter_map(|(lane, word)| Some((lane, word.as_ref()?)))
    {
        match sources.iter_mut().find(|source| source.0 == input) {
            Some(source) => source.1 |= 1 << lane,
            None => sources.push((input, 1 << lane)),
        }
    }
    let index = |(lane, word): (usize, &Option<(Input, usize)>)| word.map_or(lane, |word| word.1) as u32;
    (sources, words.iter().enumerate().map(index).collect())
}

/// Whether a source's lanes have the words that they had.
pub fn stays_put((input, lanes): (Input, u64), indexes: &[u32]) -> bool {
    matches!(input, Input::Splat(_) | Input::Constant(_))
        || indexes.iter().zip(0..).all(|(&index, lane)| index == lane || lanes >> lane & 1 == 0)
}

impl<E: Extension> Assembler<E> {
    pub fn vector(&self, vector: Vector) -> Reg {
        E::FIRST + (E::OWN as u32 + u32::from(vector.0))
    }

    /// The first 16 bytes of a register.
    pub fn xmm(&self, register: Reg) -> Reg {
        Reg::XMM0 + (register as u32 - E::FIRST as u32)
    }

    /// One of the back end's own, until the next operation.
    pub fn take(&mut self) -> Reg {
        let free = (0..E::OWN).filter(|own| self.busy >> own & 1 == 0);
        let own = free.min_by_key(|&own| self.held.splats[own].is_some()).expect("no operation needs more");
        (self.busy, self.held.splats[own]) = (self.busy | 1 << own, None);
        E::FIRST + own as u32
    }

    pub fn has_free(&self) -> bool {
        self.busy.count_ones() < E::OWN as u32
    }

    /// The next instruction is the last to read it.
    pub fn release(&mut self, operand: Operand) {
        if let Operand::Register(register) = operand {
            self.busy &= !1u32.unbounded_shl(register as u32 - E::FIRST as u32);
        }
    }

    pub fn lanes_constant(&mut self, word: impl Fn(usize) -> u32) -> Address {
        self.place_constant(&(0..E::LANES).map(word).collect::<SmallVec<[u32; 16]>>())
    }

    pub fn load_input(&mut self, to: Reg, input: Input) {
        let (code, from) = match input {
            Input::Splat(address) => (E::SPLAT, address.into()),
            _ => (E::LOAD, self.whole(input)),
        };
        if from != to.into() {
            self.push(code, &[to.into(), from]);
        }
    }

    pub fn register(&mut self, input: Input) -> Reg {
        // What other registers point at changes without a store. In the frame, only invariants are spread.
        let lasting = match input {
            Input::Register(vector) => return self.vector(vector),
            Input::Splat(at)
                if matches!(
                    at.base,
                    Register::Warp | Register::Scratch | Register::Windows | Register::Frame
                ) =>
            {
                Some(at)
            }
            _ => None,
        };
        if let Some(own) = self.held.splats.iter().position(|&held| held.is_some() && held == lasting) {
            self.busy |= 1 << own;
            return E::FIRST + own as u32;
        }
        let own = self.take();
        self.load_input(own, input);
        self.held.splats[own as usize - E::FIRST as usize] = lasting;
        own
    }

    /// A register, or a whole vector in memory.
    pub fn whole(&mut self, input: Input) -> Operand {
        match input {
            Input::Memory(address) => address.into(),
            Input::Constant(bits) => self.lanes_constant(|lane| (bits >> (lane % 2 * 32)) as u32).into(),
            _ => self.register(input).into(),
        }
    }

    /// The operand that may be in memory.
    pub fn last(&mut self, input: Input, is_on_words: bool) -> Operand {
        match input {
            _ if E::IS_EVEX && self.rounding != Rounding::NearestEven => self.register(input).into(),
            Input::Splat(address) if E::IS_EVEX && is_on_words => Operand::Spread(address),
            _ => self.whole(input),
        }
    }

    /// An operation that is one instruction, but for loading its operands.
    pub fn plain(&mut self, op: VectorOp, to: Reg, inputs: &[Input]) {
        let is_register = |input| matches!(input, Input::Register(_));
        let mut operands = SmallVec::<[Operand; 4]>::from_slice(&[to.into()]);
        let code = match (op, inputs) {
            (VectorOp::Move, &[a]) => return self.load_input(to, a),
            (VectorOp::Float(Arithmetic::MulAdd, precision), &[a, b, c]) => {
                return self.fused(precision, to, [a, b, c]);
            }
            (VectorOp::ShiftLeft | VectorOp::ShiftRight { .. }, &[a, Input::Constant(by)]) => {
                operands.extend([self.register(a).into(), (by as u32).min(32).into()]);
                E::SHIFTS[if let VectorOp::ShiftRight { signed } = op { 1 + usize::from(signed) } else { 0 }]
            }
            (VectorOp::Bytes(picks), &[a]) => {
                let byte =
                    |lane: usize, pick: Option<u8>| pick.map_or(0x80, |byte| lane as u8 % 4 * 4 + byte);
                let picks =
                    self.lanes_constant(|lane| u32::from_le_bytes(picks.map(|pick| byte(lane, pick))));
                operands.extend([self.register(a).into(), picks.into()]);
                E::code(op)
            }
            (_, &[a]) => {
                operands.push(self.last(a, is_on_words(op)));
                E::code(op)
            }
            (_, &[a, b]) => {
                let swaps =
                    commutes(op) && !is_register(a) && (is_register(b) || matches!(a, Input::Memory(_)));
                let (a, b) = if swaps { (b, a) } else { (a, b) };
                operands.extend([self.register(a).into(), self.last(b, is_on_words(op))]);
                E::code(op)
            }
            _ => unreachable!("{op:?} has other operands"),
        };
        match op {
            VectorOp::Deinterleave { odd } => operands.push(if odd { 0xddu32 } else { 0x88 }.into()),
            // The extra bit keeps it quiet about inexact results.
            VectorOp::Float(Arithmetic::ToWhole(rounding), _) => {
                operands.push((direction(rounding) | 8).into())
            }
            _ => {}
        }
        use Arithmetic::{Add, Div, Mul, Sqrt, Sub};
        let rounds = matches!(op, VectorOp::Float(Add | Sub | Mul | Div | Sqrt, _));
        let rounding = if rounds { self.rounding } else { Rounding::NearestEven };
        Self::round(self.push(code, &operands), rounding);
    }

    fn round(instruction: &mut Draft, rounding: Rounding) {
        use RoundingControl::{None, RoundDown, RoundTowardZero, RoundUp};
        if E::IS_EVEX {
            instruction.rounding = [None, RoundDown, RoundUp, RoundTowardZero][direction(rounding) as usize];
        }
    }

    fn fused(&mut self, precision: Precision, to: Reg, [mut a, mut b, c]: [Input; 3]) {
        let is_single = precision == Precision::Single;
        if is_single && !matches!(a, Input::Register(_)) && !matches!(b, Input::Memory(_)) {
            (a, b) = (b, a);
        }
        let is_result = |input| matches!(input, Input::Register(vector) if self.vector(vector) == to);
        let form = [c, a, b].into_iter().position(is_result);
        let [over_a, over_b, over_c] = E::FUSED[usize::from(!is_single)];
        let (code, second, third) = match form {
            Some(1) => (over_a, c, b),
            Some(2) => (over_b, a, c),
            _ => {
                self.load_input(to, c);
                (over_c, a, b)
            }
        };
        let (operands, rounding) =
            ([to.into(), self.register(second).into(), self.last(third, is_single)], self.rounding);
        Self::round(self.push(code, &operands), rounding);
    }

    pub fn reciprocal_sqrt(&mut self, precision: Precision, to: Vector, input: Input) {
        let one = if precision == Precision::Single {
            Input::word(1f32.to_bits())
        } else {
            Input::Constant(1f64.to_bits())
        };
        self.plain(VectorOp::Float(Arithmetic::Sqrt, precision), self.vector(to), &[input]);
        self.plain(VectorOp::Float(Arithmetic::Div, precision), self.vector(to), &[one, Input::Register(to)]);
    }

    /// Puts the words that `Interleave` would take first in the lower half, or with `back` undoes that.
    pub fn regroup(&mut self, to: Reg, from: Operand, back: bool, upper: bool) {
        let half = E::LANES / 2;
        let order = self.lanes_constant(|lane| match back {
            true => lane / 4 * 2 + lane % 2 + lane / 2 % 2 * half,
            false => lane % half / 2 * 4 + lane % 2 + 2 * usize::from(upper),
        } as u32);
        let order = self.register(Input::Memory(order));
        self.push(E::PERMUTE, &[to.into(), order.into(), from]);
        self.release(order.into());
    }

    /// Plain loads are faster than a gather instruction, on some processors many times.
    pub fn gather_by_loads(&mut self, size: u8, to: Reg, from: (Address, Offsets), lanes: &[usize]) {
        self.busy = 0;
        let (first, later) = (self.take(), self.take());
        for (group, lanes) in lanes.chunks(16 / usize::from(size.max(4))).enumerate() {
            let mut quarter = Operand::from(self.xmm(if group == 0 { first } else { later }));
            if size < 4 {
                emit!(self, VEX_Vpxor_xmm_xmm_xmmm128, quarter, quarter, quarter);
            }
            for (place, &lane) in (0u32..).zip(lanes) {
                let at = self.element(from, lane, (size < 16).then_some(place % 2 == 0));
                match (size, place) {
                    (1, _) => {
                        _ = emit!(self, VEX_Vpinsrb_xmm_xmm_r32m8_imm8, quarter, quarter, at, 4 * place)
                    }
                    (2, _) => {
                        _ = emit!(self, VEX_Vpinsrw_xmm_xmm_r32m16_imm8, quarter, quarter, at, 2 * place)
                    }
                    (4, 0) => _ = emit!(self, VEX_Vmovd_xmm_rm32, quarter, at),
                    (4, _) => _ = emit!(self, VEX_Vpinsrd_xmm_xmm_rm32_imm8, quarter, quarter, at, place),
                    (8, 0) => _ = emit!(self, VEX_Vmovq_xmm_xmmm64, quarter, at),
                    (8, _) => _ = emit!(self, VEX_Vmovhps_xmm_xmm_m64, quarter, quarter, at),
                    _ if group == 0 => _ = emit!(self, VEX_Vmovups_xmm_xmmm128, quarter, at),
                    _ => quarter = at.into(),
                }
            }
            if group > 0 {
                let so_far = if group == 1 { first } else { to };
                self.push(E::INSERT, &[to.into(), so_far.into(), quarter, (group as u32).into()]);
            }
        }
    }

    /// Neighbouring lanes share one load of their offsets, as the number of loads under way is what limits a gather.
    fn element(&mut self, (base, offsets): (Address, Offsets), lane: usize, leads: Option<bool>) -> Address {
        let (own, pair) = (Register::C, Register::D);
        match (offsets, leads) {
            (Offsets::Fixed(offsets), _) => return base.plus(offsets.0[lane] as usize),
            (Offsets::At(row), None) => self.load(Width::Word, own, row.plus(4 * lane).into()),
            (Offsets::At(row), Some(true)) => {
                self.load(Width::Wide, pair, row.plus(4 * lane).into());
                self.load(Width::Word, own, pair.into());
            }
            (Offsets::At(_), Some(false)) => {
                self.operate(ScalarOp::ShiftRight { signed: false }, Width::Wide, pair.into(), 32.into());
                return base.indexed(pair, 0);
            }
        }
        base.indexed(own, 0)
    }
}
