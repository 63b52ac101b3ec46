//! AVX2: sixteen vectors of eight lanes. A set of lanes has to be spread over a vector to be used.

use iced_x86::Code::{self, *};
use iced_x86::Register as Reg;
use ir::geometry::LANES;
use ir::operation::Rounding;

use super::listing::{Assembler, Line, OWN, Operand, emit, wide, word};
use super::vector::{Extension, direction, float_predicate, sources_of, stays_put};
use crate::masm::{
    Address, Arithmetic, Condition, Input, Label, Lanes, MacroAssembler, Offsets, Register, ScalarAssembler,
    Test, Vector, VectorFile, VectorOp, Width,
};

const PARTS: usize = LANES / Avx2::LANES;
const BYTES: usize = 4 * Avx2::LANES;
const NONE: Input = Input::word(0);
const ALL: Input = Input::word(u32::MAX);
/// The control register with every exception masked.
const USUAL_CONTROL: u32 = 0x1f80;

pub struct Avx2;

impl Extension for Avx2 {
    const LANES: usize = 8;
    const OWN: usize = 2;
    const FIRST: Reg = Reg::YMM0;
    const IS_EVEX: bool = false;
    const LOAD: Code = VEX_Vmovups_ymm_ymmm256;
    const SPLAT: Code = VEX_Vpbroadcastd_ymm_xmmm32;
    const INSERT: Code = VEX_Vinserti128_ymm_ymm_xmmm128_imm8;
    const PERMUTE: Code = VEX_Vpermd_ymm_ymm_ymmm256;
    const SHIFTS: [Code; 3] = [VEX_Vpslld_ymm_ymm_imm8, VEX_Vpsrld_ymm_ymm_imm8, VEX_Vpsrad_ymm_ymm_imm8];
    const FUSED: [[Code; 3]; 2] = [
        [VEX_Vfmadd132ps_ymm_ymm_ymmm256, VEX_Vfmadd213ps_ymm_ymm_ymmm256, VEX_Vfmadd231ps_ymm_ymm_ymmm256],
        [VEX_Vfmadd132pd_ymm_ymm_ymmm256, VEX_Vfmadd213pd_ymm_ymm_ymmm256, VEX_Vfmadd231pd_ymm_ymm_ymmm256],
    ];

    fn code(op: VectorOp) -> Code {
        match op {
            VectorOp::Add => VEX_Vpaddd_ymm_ymm_ymmm256,
            VectorOp::Sub => VEX_Vpsubd_ymm_ymm_ymmm256,
            VectorOp::Mul => VEX_Vpmulld_ymm_ymm_ymmm256,
            VectorOp::And => VEX_Vpand_ymm_ymm_ymmm256,
            VectorOp::AndNot => VEX_Vpandn_ymm_ymm_ymmm256,
            VectorOp::Or => VEX_Vpor_ymm_ymm_ymmm256,
            VectorOp::Xor => VEX_Vpxor_ymm_ymm_ymmm256,
            VectorOp::ShiftLeft => VEX_Vpsllvd_ymm_ymm_ymmm256,
            VectorOp::ShiftRight { signed: false } => VEX_Vpsrlvd_ymm_ymm_ymmm256,
            VectorOp::ShiftRight { signed: true } => VEX_Vpsravd_ymm_ymm_ymmm256,
            VectorOp::Min { signed: false } => VEX_Vpminud_ymm_ymm_ymmm256,
            VectorOp::Min { signed: true } => VEX_Vpminsd_ymm_ymm_ymmm256,
            VectorOp::Max { signed: false } => VEX_Vpmaxud_ymm_ymm_ymmm256,
            VectorOp::Max { signed: true } => VEX_Vpmaxsd_ymm_ymm_ymmm256,
            VectorOp::Abs => VEX_Vpabsd_ymm_ymmm256,
            VectorOp::OddWords => VEX_Vmovshdup_ymm_ymmm256,
            VectorOp::EvenProducts { signed: false } => VEX_Vpmuludq_ymm_ymm_ymmm256,
            VectorOp::EvenProducts { signed: true } => VEX_Vpmuldq_ymm_ymm_ymmm256,
            VectorOp::Bytes(_) => VEX_Vpshufb_ymm_ymm_ymmm256,
            VectorOp::Interleave { upper: false } => VEX_Vunpcklps_ymm_ymm_ymmm256,
            VectorOp::Interleave { upper: true } => VEX_Vunpckhps_ymm_ymm_ymmm256,
            VectorOp::Deinterleave { .. } => VEX_Vshufps_ymm_ymm_ymmm256_imm8,
            VectorOp::IntToSingle => VEX_Vcvtdq2ps_ymm_ymmm256,
            VectorOp::SingleToInt => VEX_Vcvttps2dq_ymm_ymmm256,
            VectorOp::Float(arithmetic, precision) => {
                (match arithmetic {
                    Arithmetic::Add => [VEX_Vaddps_ymm_ymm_ymmm256, VEX_Vaddpd_ymm_ymm_ymmm256],
                    Arithmetic::Sub => [VEX_Vsubps_ymm_ymm_ymmm256, VEX_Vsubpd_ymm_ymm_ymmm256],
                    Arithmetic::Mul => [VEX_Vmulps_ymm_ymm_ymmm256, VEX_Vmulpd_ymm_ymm_ymmm256],
                    Arithmetic::Div => [VEX_Vdivps_ymm_ymm_ymmm256, VEX_Vdivpd_ymm_ymm_ymmm256],
                    Arithmetic::Min => [VEX_Vminps_ymm_ymm_ymmm256, VEX_Vminpd_ymm_ymm_ymmm256],
                    Arithmetic::Max => [VEX_Vmaxps_ymm_ymm_ymmm256, VEX_Vmaxpd_ymm_ymm_ymmm256],
                    Arithmetic::Sqrt => [VEX_Vsqrtps_ymm_ymmm256, VEX_Vsqrtpd_ymm_ymmm256],
                    Arithmetic::ToWhole(_) => [VEX_Vroundps_ymm_ymmm256_imm8, VEX_Vroundpd_ymm_ymmm256_imm8],
                    Arithmetic::Scale => unreachable!("it has said that it can't"),
                    Arithmetic::MulAdd | Arithmetic::ReciprocalSqrt => {
                        unreachable!("{op:?} has several forms")
                    }
                })[precision as usize]
            }
            _ => unreachable!("{op:?} takes several instructions"),
        }
    }
}

/// A register whose lanes have their top bits where something holds.
#[derive(Clone, Copy)]
struct Truth {
    register: Reg,
    /// They have them where it doesn't.
    is_inverted: bool,
    /// The other bits are the same.
    is_spread: bool,
}

impl Assembler<Avx2> {
    fn truth(&mut self, test: Test, [a, b]: [Input; 2]) -> Truth {
        if (test, b) == (Test::Less { signed: true }, NONE) {
            return Truth { register: self.register(a), is_inverted: false, is_spread: false };
        }
        let (a, b) = if let Test::Less { .. } = test { (b, a) } else { (a, b) };
        let (a, b) = (Operand::from(self.register(a)), self.whole(b));
        let is_unsigned = matches!(test, Test::Less { signed: false } | Test::AtMost { signed: false });
        // An unsigned test reads its first operand twice.
        if a != b || !is_unsigned {
            self.release(b);
        }
        if !is_unsigned {
            self.release(a);
        }
        let register = self.take();
        match test {
            Test::Equal | Test::Unequal => emit!(self, VEX_Vpcmpeqd_ymm_ymm_ymmm256, register, a, b),
            _ if is_unsigned => {
                emit!(self, VEX_Vpminud_ymm_ymm_ymmm256, register, a, b);
                self.release(a);
                emit!(self, VEX_Vpcmpeqd_ymm_ymm_ymmm256, register, register, a)
            }
            Test::Less { .. } | Test::AtMost { .. } => {
                emit!(self, VEX_Vpcmpgtd_ymm_ymm_ymmm256, register, a, b)
            }
            Test::Overlap => {
                emit!(self, VEX_Vpand_ymm_ymm_ymmm256, register, a, b);
                emit!(self, VEX_Vpcmpeqd_ymm_ymm_ymmm256, register, register, self.whole(NONE))
            }
            Test::Float { relation, unordered, precision } => {
                let codes = [VEX_Vcmpps_ymm_ymm_ymmm256_imm8, VEX_Vcmppd_ymm_ymm_ymmm256_imm8];
                let predicate = float_predicate(relation, unordered);
                self.push(codes[precision as usize], &[register.into(), a, b, predicate.into()])
            }
        };
        let is_inverted = matches!(
            test,
            Test::Unequal | Test::Overlap | Test::Less { signed: false } | Test::AtMost { signed: true }
        );
        Truth { register, is_inverted, is_spread: true }
    }

    fn truth_of(&mut self, lanes: Lanes, part: usize) -> Truth {
        let spread = match lanes {
            Lanes::Active => self.places.room.plus(part * BYTES),
            Lanes::Fixed(lanes) => self.lanes_constant(|lane| ((lanes >> lane) as u32 & 1).wrapping_neg()),
            Lanes::At(set) => {
                let first = part * Avx2::LANES;
                let set = self.register(Input::Splat(set.plus(first / 32 * 4)));
                let (register, up) =
                    (self.take(), self.lanes_constant(|lane| 31 - (first + lane) as u32 % 32));
                emit!(self, VEX_Vpsllvd_ymm_ymm_ymmm256, register, set, up);
                self.release(set.into());
                return Truth { register, is_inverted: false, is_spread: false };
            }
        };
        Truth { register: self.register(Input::Memory(spread)), is_inverted: false, is_spread: true }
    }

    fn select(&mut self, truth: Truth, to: Reg, [yes, no]: [Input; 2]) {
        let ((yes, no), mask) = (if truth.is_inverted { (no, yes) } else { (yes, no) }, truth.register);
        match (yes, no) {
            (ALL, NONE) => emit!(self, VEX_Vpsrad_ymm_ymm_imm8, to, mask, 31u32),
            (_, NONE) if truth.is_spread => emit!(self, VEX_Vpand_ymm_ymm_ymmm256, to, mask, self.whole(yes)),
            (NONE, _) if truth.is_spread => emit!(self, VEX_Vpandn_ymm_ymm_ymmm256, to, mask, self.whole(no)),
            _ => {
                let no = self.register(no);
                // With both of the back end's registers in use, the result is none of the operands.
                let yes = if matches!(yes, Input::Splat(_)) && !self.has_free() {
                    self.load_input(to, yes);
                    to.into()
                } else {
                    self.whole(yes)
                };
                emit!(self, VEX_Vblendvps_ymm_ymm_ymmm256_ymm, to, no, yes, mask)
            }
        };
    }

    /// Moves each lane's low bytes to the start of a register.
    fn packed(&mut self, size: u8, from: Input) -> Reg {
        let (from, size) = (self.register(from), usize::from(size));
        self.release(from.into());
        let byte = |at: usize| (at % 16 / size % 4 * 4 + at % size) as u8;
        let picks =
            self.lanes_constant(|lane| u32::from_le_bytes([0, 1, 2, 3].map(|at| byte(4 * lane + at))));
        let (packed, order) =
            (self.take(), self.lanes_constant(|lane| (lane / size * 4 + lane % size) as u32 % 8));
        emit!(self, VEX_Vpshufb_ymm_ymm_ymmm256, packed, from, picks);
        let order = self.register(Input::Memory(order));
        emit!(self, VEX_Vpermd_ymm_ymm_ymmm256, packed, order, packed);
        self.xmm(packed)
    }

    fn pick(&mut self, to: Reg, indexes: Input, table: &[Input]) {
        let Input::Register(indexes) = indexes else { unreachable!("a formula computes its indexes") };
        let (indexes, words, beyond) = (self.vector(indexes), self.take(), self.take());
        emit!(self, VEX_Vpermd_ymm_ymm_ymmm256, to, indexes, self.whole(table[0]));
        for (number, &more) in table.iter().enumerate().skip(1) {
            let last = Input::word((number * Avx2::LANES - 1) as u32);
            emit!(self, VEX_Vpermd_ymm_ymm_ymmm256, words, indexes, self.whole(more));
            emit!(self, VEX_Vpcmpgtd_ymm_ymm_ymmm256, beyond, indexes, self.whole(last));
            emit!(self, VEX_Vblendvps_ymm_ymm_ymmm256_ymm, to, to, words, beyond);
        }
    }
}

impl MacroAssembler for Assembler<Avx2> {
    fn vectors(&self) -> VectorFile {
        VectorFile {
            lanes: Avx2::LANES,
            count: 16 - Avx2::OWN,
            has_masks: false,
            can_scale: false,
            has_wides: false,
        }
    }

    fn activate(&mut self, after_call: bool) {
        for part in (0..PARTS).filter(|_| !after_call) {
            self.busy = 0;
            let truth = self.truth_of(Lanes::At(self.places.active), part);
            self.select(truth, truth.register, [ALL, NONE]);
            emit!(self, VEX_Vmovups_ymmm256_ymm, self.places.room.plus(part * BYTES), truth.register);
        }
    }

    fn set_rounding(&mut self, rounding: Rounding) {
        emit!(self, VEX_Vldmxcsr_m32, self.place_constant(&[USUAL_CONTROL | direction(rounding) << 13]));
    }

    fn compute(&mut self, op: VectorOp, part: usize, result: Vector, inputs: &[Input]) {
        self.busy = 0;
        let to = self.vector(result);
        match (op, inputs) {
            (VectorOp::Choose(test), &[a, b, yes, no]) => {
                let truth = self.truth(test, [a, b]);
                self.select(truth, to, [yes, no]);
            }
            (VectorOp::Blend(Lanes::Fixed(lanes)), &[yes, no]) => {
                let lanes = u32::from(lanes as u8);
                emit!(self, VEX_Vpblendd_ymm_ymm_ymmm256_imm8, to, self.register(no), self.whole(yes), lanes);
            }
            (VectorOp::Blend(Lanes::Active), &[yes @ Input::Register(_), NONE]) => {
                self.plain(VectorOp::And, to, &[yes, Input::Memory(self.places.room.plus(part * BYTES))])
            }
            (VectorOp::Blend(lanes), &[yes, no]) => {
                let truth = self.truth_of(lanes, part);
                self.select(truth, to, [yes, no]);
            }
            (VectorOp::Pick, [indexes, table @ ..]) => self.pick(to, *indexes, table),
            (VectorOp::Float(Arithmetic::ReciprocalSqrt, precision), &[a]) => {
                self.reciprocal_sqrt(precision, result, a)
            }
            (VectorOp::HalfToSingle, &[a]) => {
                _ = emit!(self, VEX_Vcvtph2ps_ymm_xmmm128, to, self.packed(2, a))
            }
            (VectorOp::SingleToHalf, &[a]) => {
                emit!(self, VEX_Vcvtps2ph_xmmm128_ymm_imm8, self.xmm(to), self.register(a), 0u32);
                emit!(self, VEX_Vpmovzxwd_ymm_xmmm128, to, self.xmm(to));
            }
            (VectorOp::SingleToDouble { upper }, &[a]) => {
                let a = self.whole(a);
                self.regroup(to, a, false, upper);
                emit!(self, VEX_Vcvtps2pd_ymm_xmmm128, to, self.xmm(to));
            }
            (VectorOp::DoublesToSingle, &[lower, upper]) => {
                let (upper, half) = (self.whole(upper), self.take());
                emit!(self, VEX_Vcvtpd2ps_xmm_ymmm256, self.xmm(half), upper);
                self.release(upper);
                emit!(self, VEX_Vcvtpd2ps_xmm_ymmm256, self.xmm(to), self.whole(lower));
                emit!(self, VEX_Vinserti128_ymm_ymm_xmmm128_imm8, to, to, self.xmm(half), 1u32);
                self.busy = 0;
                self.regroup(to, to.into(), true, false);
            }
            _ => self.plain(op, to, inputs),
        }
    }

    fn shuffle(&mut self, to: Vector, words: &[Option<(Input, usize)>]) {
        let ((sources, indexes), to) = (sources_of(words), self.vector(to));
        for (number, &(input, lanes)) in sources.iter().enumerate() {
            self.busy = 0;
            let moved = if !stays_put((input, lanes), &indexes) {
                let order = self.place_constant(&indexes);
                let (order, moved) =
                    (self.register(Input::Memory(order)), if number == 0 { to } else { self.take() });
                emit!(self, VEX_Vpermd_ymm_ymm_ymmm256, moved, order, self.whole(input));
                moved.into()
            } else if number == 0 {
                self.load_input(to, input);
                to.into()
            } else {
                self.whole(input)
            };
            if number > 0 {
                emit!(self, VEX_Vpblendd_ymm_ymm_ymmm256_imm8, to, to, moved, lanes as u32);
            }
        }
    }

    fn test_lanes(&mut self, test: Test, part: usize, operands: [Input; 2], to: Address) {
        self.busy = 0;
        let (truth, all) = (self.truth(test, operands), wide(Register::D));
        emit!(self, VEX_Vmovmskps_r32_ymm, word(if part == 0 { all } else { OWN }), truth.register);
        if part > 0 {
            emit!(self, Shl_rm64_imm8, OWN, (part * Avx2::LANES) as u32);
            emit!(self, Or_r64_rm64, all, OWN);
        }
        if part + 1 == PARTS {
            if truth.is_inverted {
                emit!(self, Not_rm64, all);
            }
            self.store(Width::LANES, to, Register::D.into());
        }
    }

    fn jump_if_any(&mut self, test: Test, operands: [Input; 2], label: Label) {
        self.busy = 0;
        if test == Test::Overlap {
            emit!(self, VEX_Vptest_ymm_ymmm256, self.register(operands[0]), self.whole(operands[1]));
        } else {
            let truth = self.truth(test, operands);
            emit!(self, VEX_Vmovmskps_r32_ymm, word(OWN), truth.register);
            emit!(self, Cmp_rm32_imm32, word(OWN), if truth.is_inverted { 0xffu32 } else { 0 });
        }
        self.add(Line::Jump(Jne_rel32_64, label));
    }

    fn store_first(&mut self, to: Address, from: Input) {
        self.busy = 0;
        let from = self.register(from);
        self.outdate(to);
        emit!(self, VEX_Vmovd_rm32_xmm, to, self.xmm(from));
    }

    fn load_line(&mut self, size: u8, to: Vector, from: Address) {
        let code = [VEX_Vpmovzxbd_ymm_xmmm64, VEX_Vpmovzxwd_ymm_xmmm128, Avx2::LOAD][size.ilog2() as usize];
        self.push(code, &[self.vector(to).into(), from.into()]);
    }

    fn store_line(&mut self, size: u8, to: Address, from: Input, lanes: Option<(Lanes, usize)>) {
        self.busy = 0;
        self.outdate(to);
        if size < 4 {
            let code = if size == 1 { VEX_Vmovq_xmmm64_xmm } else { VEX_Vmovups_xmmm128_xmm };
            let packed = self.packed(size, from);
            self.push(code, &[to.into(), packed.into()]);
            return;
        }
        let from = self.register(from);
        let Some((lanes, part)) = lanes else {
            emit!(self, VEX_Vmovups_ymmm256_ymm, to, from);
            return;
        };
        // A masked store is slow on some processors, so it is kept for the parts that need it.
        let (full, done) = (self.label(), self.label());
        if lanes == Lanes::Active {
            self.load(Width::Byte, Register::D, self.places.active.plus(part).into());
            for (bits, label) in [(0, done), (0xff, full)] {
                self.jump_if((Condition::Equal, Width::Word, Register::D.into(), bits.into()), label);
            }
        }
        emit!(self, VEX_Vmaskmovps_m256_ymm_ymm, to, self.truth_of(lanes, part).register, from);
        self.jump(done);
        self.bind(full);
        emit!(self, VEX_Vmovups_ymmm256_ymm, to, from);
        self.bind(done);
    }

    fn gather(&mut self, size: u8, to: Vector, from: (Address, Offsets), lanes: &[usize]) {
        self.gather_by_loads(size, self.vector(to), from, lanes);
    }

    fn scatter(&mut self, _: usize, _: (Address, Input), _: Input) -> bool {
        false
    }
}
