//! AVX-512: thirty-two vectors of sixteen lanes, and mask registers for sets of lanes.
//!
//! Two masks have the active lanes, and two pairs the latest sets that were tested for, which are usually
//! the next to be used.

use iced_x86::Code::{self, *};
use iced_x86::Register as Reg;
use ir::geometry::LANES;
use ir::operation::Rounding;

use super::listing::{Assembler, Line, OWN, Operand, emit, wide, word};
use super::vector::{Extension, float_predicate, sources_of, stays_put};
use crate::masm::{
    Address, Arithmetic, Input, Label, Lanes, MacroAssembler, Offsets, Precision, Test, Vector, VectorFile,
    VectorOp, WideOp,
};

/// A mask for each part of a row.
type Masks = [Reg; LANES / Avx512::LANES];
const ACTIVE: Masks = [Reg::K6, Reg::K7];
const TESTED: [Masks; 2] = [[Reg::K1, Reg::K2], [Reg::K3, Reg::K4]];
const PASSING: Reg = Reg::K5;
const MASK_BYTES: usize = Avx512::LANES / 8;

pub struct Avx512;

impl Extension for Avx512 {
    const LANES: usize = 16;
    const OWN: usize = 4;
    const FIRST: Reg = Reg::ZMM0;
    const IS_EVEX: bool = true;
    const LOAD: Code = EVEX_Vmovups_zmm_k1z_zmmm512;
    const SPLAT: Code = EVEX_Vpbroadcastd_zmm_k1z_xmmm32;
    const INSERT: Code = EVEX_Vinserti32x4_zmm_k1z_zmm_xmmm128_imm8;
    const PERMUTE: Code = EVEX_Vpermd_zmm_k1z_zmm_zmmm512b32;
    const SHIFTS: [Code; 3] = [
        EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8,
        EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8,
        EVEX_Vpsrad_zmm_k1z_zmmm512b32_imm8,
    ];
    const FUSED: [[Code; 3]; 2] = [
        [
            EVEX_Vfmadd132ps_zmm_k1z_zmm_zmmm512b32_er,
            EVEX_Vfmadd213ps_zmm_k1z_zmm_zmmm512b32_er,
            EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er,
        ],
        [
            EVEX_Vfmadd132pd_zmm_k1z_zmm_zmmm512b64_er,
            EVEX_Vfmadd213pd_zmm_k1z_zmm_zmmm512b64_er,
            EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er,
        ],
    ];

    #[rustfmt::skip]
    fn code(op: VectorOp) -> Code {
        match op {
            VectorOp::Add => EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32,
            VectorOp::Sub => EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32,
            VectorOp::Mul => EVEX_Vpmulld_zmm_k1z_zmm_zmmm512b32,
            VectorOp::And => EVEX_Vpandd_zmm_k1z_zmm_zmmm512b32,
            VectorOp::AndNot => EVEX_Vpandnd_zmm_k1z_zmm_zmmm512b32,
            VectorOp::Or => EVEX_Vpord_zmm_k1z_zmm_zmmm512b32,
            VectorOp::Xor => EVEX_Vpxord_zmm_k1z_zmm_zmmm512b32,
            VectorOp::ShiftLeft => EVEX_Vpsllvd_zmm_k1z_zmm_zmmm512b32,
            VectorOp::ShiftRight { signed: false } => EVEX_Vpsrlvd_zmm_k1z_zmm_zmmm512b32,
            VectorOp::ShiftRight { signed: true } => EVEX_Vpsravd_zmm_k1z_zmm_zmmm512b32,
            VectorOp::Min { signed: false } => EVEX_Vpminud_zmm_k1z_zmm_zmmm512b32,
            VectorOp::Min { signed: true } => EVEX_Vpminsd_zmm_k1z_zmm_zmmm512b32,
            VectorOp::Max { signed: false } => EVEX_Vpmaxud_zmm_k1z_zmm_zmmm512b32,
            VectorOp::Max { signed: true } => EVEX_Vpmaxsd_zmm_k1z_zmm_zmmm512b32,
            VectorOp::Abs => EVEX_Vpabsd_zmm_k1z_zmmm512b32,
            VectorOp::OddWords => EVEX_Vmovshdup_zmm_k1z_zmmm512,
            VectorOp::EvenProducts { signed: false } => EVEX_Vpmuludq_zmm_k1z_zmm_zmmm512b64,
            VectorOp::EvenProducts { signed: true } => EVEX_Vpmuldq_zmm_k1z_zmm_zmmm512b64,
            VectorOp::Bytes(_) => EVEX_Vpshufb_zmm_k1z_zmm_zmmm512,
            VectorOp::Interleave { upper: false } => EVEX_Vunpcklps_zmm_k1z_zmm_zmmm512b32,
            VectorOp::Interleave { upper: true } => EVEX_Vunpckhps_zmm_k1z_zmm_zmmm512b32,
            VectorOp::Deinterleave { .. } => EVEX_Vshufps_zmm_k1z_zmm_zmmm512b32_imm8,
            VectorOp::IntToSingle => EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er,
            VectorOp::SingleToInt => EVEX_Vcvttps2dq_zmm_k1z_zmmm512b32_sae,
            VectorOp::Wide(op) => match op {
                WideOp::Add => EVEX_Vpaddq_zmm_k1z_zmm_zmmm512b64,
                WideOp::Sub => EVEX_Vpsubq_zmm_k1z_zmm_zmmm512b64,
                WideOp::Mul => EVEX_Vpmullq_zmm_k1z_zmm_zmmm512b64,
                WideOp::ShiftLeft => EVEX_Vpsllvq_zmm_k1z_zmm_zmmm512b64,
                WideOp::ShiftRight { signed: false } => EVEX_Vpsrlvq_zmm_k1z_zmm_zmmm512b64,
                WideOp::ShiftRight { signed: true } => EVEX_Vpsravq_zmm_k1z_zmm_zmmm512b64,
                WideOp::Min { signed: false } => EVEX_Vpminuq_zmm_k1z_zmm_zmmm512b64,
                WideOp::Min { signed: true } => EVEX_Vpminsq_zmm_k1z_zmm_zmmm512b64,
                WideOp::Max { signed: false } => EVEX_Vpmaxuq_zmm_k1z_zmm_zmmm512b64,
                WideOp::Max { signed: true } => EVEX_Vpmaxsq_zmm_k1z_zmm_zmmm512b64,
                WideOp::Abs => EVEX_Vpabsq_zmm_k1z_zmmm512b64,
                WideOp::ToDouble { signed: false } => EVEX_Vcvtuqq2pd_zmm_k1z_zmmm512b64_er,
                WideOp::ToDouble { signed: true } => EVEX_Vcvtqq2pd_zmm_k1z_zmmm512b64_er,
                WideOp::FromDouble { signed: false } => EVEX_Vcvttpd2uqq_zmm_k1z_zmmm512b64_sae,
                WideOp::FromDouble { signed: true } => EVEX_Vcvttpd2qq_zmm_k1z_zmmm512b64_sae,
            },
            VectorOp::Float(arithmetic, precision) => (match arithmetic {
                Arithmetic::Add => [EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er],
                Arithmetic::Sub => [EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er],
                Arithmetic::Mul => [EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er],
                Arithmetic::Div => [EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er],
                Arithmetic::Min => [EVEX_Vminps_zmm_k1z_zmm_zmmm512b32_sae, EVEX_Vminpd_zmm_k1z_zmm_zmmm512b64_sae],
                Arithmetic::Max => [EVEX_Vmaxps_zmm_k1z_zmm_zmmm512b32_sae, EVEX_Vmaxpd_zmm_k1z_zmm_zmmm512b64_sae],
                Arithmetic::Sqrt => [EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er, EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er],
                Arithmetic::Scale => {
                    [EVEX_Vscalefps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vscalefpd_zmm_k1z_zmm_zmmm512b64_er]
                }
                Arithmetic::ToWhole(_) => {
                    [EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae, EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae]
                }
                Arithmetic::MulAdd | Arithmetic::ReciprocalSqrt => unreachable!("{op:?} has several forms"),
            })[precision as usize],
            _ => unreachable!("{op:?} takes several instructions"),
        }
    }
}

/// The first half of a register.
fn ymm(register: Reg) -> Reg {
    Reg::YMM0 + (register as u32 - Reg::ZMM0 as u32)
}

/// If a shuffle takes two whole quarters from the source with these lanes and then two from another, which they are.
fn quarters(lanes: u64, indexes: &[u32]) -> Option<u32> {
    let quarter =
        |words: &[u32]| (0..4).all(|at| words[at] == words[0] / 4 * 4 + at as u32).then_some(words[0] / 4);
    indexes
        .chunks(4)
        .rev()
        .try_fold(0, |all, words| Some(all << 2 | quarter(words)?))
        .filter(|_| lanes == 0xff)
}

fn is_on_doubles(test: Test) -> bool {
    matches!(test, Test::Float { precision: Precision::Double, .. })
}

impl Assembler<Avx512> {
    fn test(&mut self, test: Test, [a, b]: [Input; 2], mask: Reg) {
        let on_integers = |signed| match signed {
            true => EVEX_Vpcmpd_kr_k1_zmm_zmmm512b32_imm8,
            false => EVEX_Vpcmpud_kr_k1_zmm_zmmm512b32_imm8,
        };
        let (code, predicate) = match test {
            Test::Equal => (on_integers(true), Some(0)),
            Test::Unequal => (on_integers(true), Some(4)),
            Test::Less { signed } => (on_integers(signed), Some(1)),
            Test::AtMost { signed } => (on_integers(signed), Some(2)),
            Test::Overlap => (EVEX_Vptestmd_kr_k1_zmm_zmmm512b32, None),
            Test::Float { relation, unordered, precision } => {
                let codes =
                    [EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae, EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae];
                (codes[precision as usize], Some(float_predicate(relation, unordered)))
            }
        };
        let (a, b) = (self.register(a).into(), self.last(b, !is_on_doubles(test)));
        match predicate {
            Some(predicate) => self.push(code, &[mask.into(), a, b, Operand::from(predicate)]),
            None => self.push(code, &[mask.into(), a, b]),
        };
        self.busy = 0;
    }

    fn mask(&mut self, lanes: Lanes, part: usize) -> Reg {
        let bits = match lanes {
            Lanes::Active => return ACTIVE[part],
            Lanes::At(set) => match self.held.masks.iter().position(|&held| held == Some(set)) {
                Some(pair) => return TESTED[pair][part],
                None => set.plus(part * MASK_BYTES),
            },
            Lanes::Fixed(lanes) => self.place_constant(&[lanes as u32]),
        };
        emit!(self, VEX_Kmovw_kr_km16, PASSING, bits);
        PASSING
    }

    fn select(&mut self, (mask, is_on_doubles): (Reg, bool), to: Reg, [yes, no]: [Input; 2]) {
        if no == Input::word(0) && !is_on_doubles {
            let yes = self.whole(yes);
            let instruction = self.push(Avx512::LOAD, &[to.into(), yes]);
            (instruction.mask, instruction.zeroes_others) = (mask, true);
            return;
        }
        let codes = [EVEX_Vpblendmd_zmm_k1z_zmm_zmmm512b32, EVEX_Vpblendmq_zmm_k1z_zmm_zmmm512b64];
        let operands = [to.into(), self.register(no).into(), self.last(yes, !is_on_doubles)];
        self.push(codes[usize::from(is_on_doubles)], &operands).mask = mask;
    }

    fn pick(&mut self, to: Reg, indexes: Input, table: &[Input]) {
        for (number, pair) in table.chunks(2).enumerate() {
            let words = if number == 0 { to } else { self.take() };
            self.load_input(words, pair[0]);
            let (order, second) = (self.register(indexes), self.whole(pair[pair.len() - 1]));
            emit!(self, EVEX_Vpermt2d_zmm_k1z_zmm_zmmm512b32, words, order, second);
            if number > 0 {
                let first = self.whole(Input::word((number * 2 * Avx512::LANES) as u32));
                emit!(self, EVEX_Vpcmpud_kr_k1_zmm_zmmm512b32_imm8, PASSING, order, first, 5u32);
                self.push(Avx512::LOAD, &[to.into(), words.into()]).mask = PASSING;
            }
            self.busy = 0;
        }
    }
}

impl MacroAssembler for Assembler<Avx512> {
    fn vectors(&self) -> VectorFile {
        VectorFile {
            lanes: Avx512::LANES,
            count: 32 - Avx512::OWN,
            has_masks: true,
            can_scale: true,
            has_wides: true,
        }
    }

    fn activate(&mut self, _: bool) {
        match self.just_stored.filter(|&(at, _)| at == self.places.active) {
            Some((_, register)) => emit!(self, Mov_r32_rm32, word(OWN), word(wide(register))),
            None => emit!(self, Mov_r32_rm32, word(OWN), self.places.active),
        };
        for mask in ACTIVE {
            if mask != ACTIVE[0] {
                emit!(self, Shr_rm32_imm8, word(OWN), Avx512::LANES as u32);
            }
            emit!(self, VEX_Kmovw_kr_r32, mask, word(OWN));
        }
    }

    fn set_rounding(&mut self, rounding: Rounding) {
        self.rounding = rounding;
    }

    fn compute(&mut self, op: VectorOp, part: usize, result: Vector, inputs: &[Input]) {
        self.busy = 0;
        let to = self.vector(result);
        match (op, inputs) {
            (VectorOp::Choose(test), &[a, b, yes, no]) => {
                self.test(test, [a, b], PASSING);
                self.select((PASSING, is_on_doubles(test)), to, [yes, no]);
            }
            (VectorOp::Blend(lanes), &[yes, no]) => {
                let mask = self.mask(lanes, part);
                self.select((mask, false), to, [yes, no]);
            }
            (VectorOp::Pick, [indexes, table @ ..]) => self.pick(to, *indexes, table),
            (VectorOp::Float(Arithmetic::ReciprocalSqrt, precision), &[a]) => {
                self.reciprocal_sqrt(precision, result, a)
            }
            (VectorOp::HalfToSingle, &[a]) => {
                emit!(self, EVEX_Vpmovdw_ymmm256_k1z_zmm, ymm(to), self.register(a));
                emit!(self, EVEX_Vcvtph2ps_zmm_k1z_ymmm256_sae, to, ymm(to));
            }
            (VectorOp::SingleToHalf, &[a]) => {
                emit!(self, EVEX_Vcvtps2ph_ymmm256_k1z_zmm_imm8_sae, ymm(to), self.register(a), 0u32);
                emit!(self, EVEX_Vpmovzxwd_zmm_k1z_ymmm256, to, ymm(to));
            }
            (VectorOp::SingleToDouble { upper }, &[a]) => {
                let a = self.whole(a);
                self.regroup(to, a, false, upper);
                emit!(self, EVEX_Vcvtps2pd_zmm_k1z_ymmm256b32_sae, to, ymm(to));
            }
            (VectorOp::DoublesToSingle | VectorOp::WidesToSingle { .. }, &[lower, upper]) => {
                let code = match op {
                    VectorOp::WidesToSingle { signed: false } => EVEX_Vcvtuqq2ps_ymm_k1z_zmmm512b64_er,
                    VectorOp::WidesToSingle { signed: true } => EVEX_Vcvtqq2ps_ymm_k1z_zmmm512b64_er,
                    _ => EVEX_Vcvtpd2ps_ymm_k1z_zmmm512b64_er,
                };
                let half = ymm(self.take());
                for (singles, from) in [(half, upper), (ymm(to), lower)] {
                    let from = self.whole(from);
                    self.push(code, &[singles.into(), from]);
                }
                emit!(self, EVEX_Vinserti64x4_zmm_k1z_zmm_ymmm256_imm8, to, to, half, 1u32);
                self.regroup(to, to.into(), true, false);
            }
            _ => self.plain(op, to, inputs),
        }
    }

    fn shuffle(&mut self, to: Vector, words: &[Option<(Input, usize)>]) {
        let ((sources, mut indexes), to) = (sources_of(words), self.vector(to));
        let (mut done, mut order) = (0, None);
        self.busy = 0;
        if let [(Input::Splat(low), 0x5555), (Input::Splat(high), 0xaaaa)] = sources[..]
            && high == low.plus(4)
        {
            emit!(self, EVEX_Vpbroadcastq_zmm_k1z_xmmm64, to, low);
            return;
        }
        if let [first, second] = sources[..]
            && let Some(quarters) = quarters(first.1, &indexes).filter(|_| !words.contains(&None))
        {
            let (first, second) = (self.register(first.0), self.whole(second.0));
            emit!(self, EVEX_Vshufi32x4_zmm_k1z_zmm_zmmm512b32_imm8, to, first, second, quarters);
            return;
        }
        if let [first, second, ..] = sources[..]
            && !(stays_put(first, &indexes) && stays_put(second, &indexes))
        {
            let lanes = indexes.iter_mut().enumerate().filter(|(lane, _)| second.1 >> lane & 1 != 0);
            lanes.for_each(|(_, index)| *index += Avx512::LANES as u32);
            let order = self.place_constant(&indexes);
            self.load_input(to, Input::Memory(order));
            emit!(
                self,
                EVEX_Vpermi2d_zmm_k1z_zmm_zmmm512b32,
                to,
                self.register(first.0),
                self.whole(second.0)
            );
            (done, self.busy) = (2, 0);
        }
        for (number, &(input, lanes)) in sources.iter().enumerate().skip(done) {
            let mask = if number == 0 { Reg::None } else { self.mask(Lanes::Fixed(lanes), 0) };
            let instruction = match input {
                Input::Splat(address) => self.push(Avx512::SPLAT, &[to.into(), address.into()]),
                _ if stays_put((input, lanes), &indexes) => {
                    emit!(self, EVEX_Vmovups_zmm_k1z_zmmm512, to, self.whole(input))
                }
                _ => {
                    let place = Input::Memory(self.place_constant(&indexes));
                    let order = *order.get_or_insert_with(|| self.register(place));
                    emit!(self, EVEX_Vpermd_zmm_k1z_zmm_zmmm512b32, to, order, self.whole(input))
                }
            };
            instruction.mask = mask;
        }
    }

    fn test_lanes(&mut self, test: Test, part: usize, operands: [Input; 2], to: Address) {
        if part == 0 {
            self.held.newest ^= 1;
        }
        let pair = self.held.newest;
        (self.busy, self.held.masks[pair]) = (0, None);
        self.test(test, operands, TESTED[pair][part]);
        if part + 1 == ACTIVE.len() {
            // By way of a general register, the processor can hand it straight to the next load.
            emit!(self, VEX_Kunpckwd_kr_kr_kr, Reg::K0, TESTED[pair][1], TESTED[pair][0]);
            emit!(self, VEX_Kmovd_r32_kr, word(OWN), Reg::K0);
            emit!(self, Mov_rm32_r32, to, word(OWN));
            self.outdate(to);
            self.held.masks[pair] = Some(to);
        }
    }

    fn jump_if_any(&mut self, test: Test, operands: [Input; 2], label: Label) {
        self.busy = 0;
        self.test(test, operands, PASSING);
        emit!(self, VEX_Kortestw_kr_kr, PASSING, PASSING);
        self.add(Line::Jump(Jne_rel32_64, label));
    }

    fn store_first(&mut self, to: Address, from: Input) {
        self.busy = 0;
        let from = self.register(from);
        self.outdate(to);
        emit!(self, EVEX_Vmovd_rm32_xmm, to, self.xmm(from));
    }

    fn load_line(&mut self, size: u8, to: Vector, from: Address) {
        let codes = [EVEX_Vpmovzxbd_zmm_k1z_xmmm128, EVEX_Vpmovzxwd_zmm_k1z_ymmm256, Avx512::LOAD];
        self.push(codes[size.ilog2() as usize], &[self.vector(to).into(), from.into()]);
    }

    fn store_line(&mut self, size: u8, to: Address, from: Input, lanes: Option<(Lanes, usize)>) {
        self.busy = 0;
        self.outdate(to);
        let codes =
            [EVEX_Vpmovdb_xmmm128_k1z_zmm, EVEX_Vpmovdw_ymmm256_k1z_zmm, EVEX_Vmovups_zmmm512_k1z_zmm];
        let (from, mask) =
            (self.register(from), lanes.map_or(Reg::None, |(lanes, part)| self.mask(lanes, part)));
        self.push(codes[size.ilog2() as usize], &[to.into(), from.into()]).mask = mask;
    }

    fn gather(&mut self, size: u8, to: Vector, from: (Address, Offsets), lanes: &[usize]) {
        self.gather_by_loads(size, self.vector(to), from, lanes);
    }

    fn scatter(&mut self, part: usize, (base, offsets): (Address, Input), from: Input) -> bool {
        // The instruction takes its offsets as signed.
        const BIAS: u32 = 1 << 31;
        self.busy = 0;
        let (from, signed) = (self.register(from), self.take());
        self.plain(VectorOp::Xor, signed, &[offsets, Input::word(BIAS)]);
        emit!(self, Lea_r64_m, OWN, base);
        emit!(self, Sub_rm64_imm32, OWN, BIAS);
        emit!(self, VEX_Kmovw_kr_km16, PASSING, ACTIVE[part]);
        let places = Operand::Scattered(signed);
        emit!(self, EVEX_Vpscatterdd_vm32z_k1_zmm, places, from).mask = PASSING;
        true
    }
}
