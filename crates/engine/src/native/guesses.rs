//! Operations that keep a shape only for some values. The code tests for those, and leaves otherwise.

use iced_x86::Code::{Ja_rel32_64, Jne_rel32_64};
use iced_x86::Register::{EAX, ECX, EDX, RAX, RCX, RDX};

use super::assembler::{emit, xmm};
use super::compiler::Compiler;
use super::region::Reason;
use super::shape::{Shape, UNIFORM, span};
use super::values::{SPARE, Source, quad_register};
use crate::code::Step;
use crate::operation::{Int, IntOp, Operation, WordOp};
use crate::simd::{CHUNKS, Row, RowId};

/// A shift this long only asks for a number's sign or its upper word.
const LONG_SHIFT: u32 = 24;

impl Compiler<'_> {
    /// Tells whether it could.
    pub(super) fn compute_by_guess(&mut self, step: &Step, operation: Operation) -> bool {
        let ([a, b, c, d, ..], out) = (step.rows.ins, step.rows.outs[0]);
        if !self.has_homes()
            || !self.may_guess()
            || self.job.code.operands(step).all(|row| self.is_uniform(row))
        {
            return false;
        }
        let constant =
            |row| if let Some(Shape::Constant(word)) = self.shape(row) { Some(word) } else { None };
        // The upper word of a pointer is uniform, but not a constant.
        let is_pointer = |high| self.shape(high) == Some(Shape::Stepping(UNIFORM));
        match operation {
            Operation::Word(WordOp::Or) if self.is_uniform(a) => self.disjoint_or(out, b, a),
            Operation::Word(WordOp::Or) if self.is_uniform(b) => self.disjoint_or(out, a, b),
            Operation::Word(WordOp::And) => constant(b).and_then(|mask| self.masked(out, a, mask)),
            Operation::Word(WordOp::Extract { at: 0, bits: bits @ ..32, signed: false }) => {
                self.masked(out, a, (1 << bits) - 1)
            }
            Operation::Word(WordOp::Extract { at, bits, signed }) if at + bits == 32 => {
                self.shifted(out, a, at.into(), signed)
            }
            Operation::Int(IntOp::ShiftRight, int @ (Int::U32 | Int::S32)) => {
                constant(b).and_then(|by| self.shifted(out, a, by, int == Int::S32))
            }
            Operation::Word(WordOp::Index { shift: shift @ ..16, signed }) if is_pointer(b) => {
                self.move_pointer(step, [a, b], Distance::Index(c, shift.into(), signed))
            }
            Operation::Int(IntOp::Add, Int::U64 | Int::S64)
                if is_pointer(b) && self.is_uniform(c) && self.is_uniform(d) =>
            {
                self.move_pointer(step, [a, b], Distance::Uniform(c, d))
            }
            _ => None,
        }
        .is_some()
    }

    fn stepping(&self, row: RowId) -> Option<Row> {
        Some(*self.pattern(self.shape(row).filter(|_| !self.job.modest)?.pattern()))
    }

    /// Compilers write a sum as an "or" where they know that the operands share no bits.
    fn disjoint_or(&mut self, out: RowId, stepping: RowId, uniform: RowId) -> Option<()> {
        let offsets = self.stepping(stepping)?;
        let (field, exit) = self.within_field(stepping, &offsets);
        self.load_scalar(EDX, uniform);
        emit!(self.text, Test_rm32_imm32, EDX, field);
        self.text.jump_if(Jne_rel32_64, exit);
        emit!(self.text, Or_r32_rm32, EAX, EDX);
        let pattern = self.intern(offsets);
        self.define_scalar(out, EAX, pattern);
        Some(())
    }

    fn masked(&mut self, out: RowId, stepping: RowId, mask: u32) -> Option<()> {
        let offsets = self.stepping(stepping)?;
        let kept = [offsets, Row::ZERO]
            .into_iter()
            .zip([field(&offsets), 0])
            .find(|kept| mask & field(&offsets) == kept.1)?
            .0;
        self.within_field(stepping, &offsets);
        emit!(self.text, And_rm32_imm32, EAX, mask);
        let pattern = self.intern(kept);
        self.define_scalar(out, EAX, pattern);
        Some(())
    }

    /// Loads the scalar into `eax`, and leaves unless the lanes differ only in the pattern's field.
    fn within_field(&mut self, stepping: RowId, offsets: &Row) -> (u32, super::assembler::Label) {
        let (field, exit) = (field(offsets), self.side_exit(Reason::WrongGuess));
        self.load_scalar(EAX, stepping);
        emit!(self.text, Mov_r32_rm32, ECX, EAX);
        emit!(self.text, And_rm32_imm32, ECX, field);
        emit!(self.text, Cmp_rm32_imm32, ECX, field - span(offsets));
        self.text.jump_if(Ja_rel32_64, exit);
        (field, exit)
    }

    fn shifted(&mut self, out: RowId, stepping: RowId, by: u32, signed: bool) -> Option<()> {
        let offsets = *self.pattern(self.shape(stepping)?.pattern());
        let is_exact = by < 32 && field(&offsets).trailing_zeros() >= by;
        if !is_exact && !(by < 32 && span(&offsets) >> by == 0 && (by >= LONG_SHIFT || !self.job.modest)) {
            return None;
        }
        let (exit, shift) = (
            self.side_exit(Reason::WrongGuess),
            if signed { iced_x86::Code::Sar_rm32_imm8 } else { iced_x86::Code::Shr_rm32_imm8 },
        );
        self.load_scalar(EAX, stepping);
        self.unless_it_fits(EAX, span(&offsets), signed, exit);
        emit!(self.text, Mov_r32_rm32, ECX, EAX);
        self.text.push(shift, &[EAX.into(), by.into()]);
        if !is_exact {
            emit!(self.text, Add_rm32_imm32, ECX, span(&offsets));
            self.text.push(shift, &[ECX.into(), by.into()]);
            emit!(self.text, Cmp_r32_rm32, EAX, ECX);
            self.text.jump_if(Jne_rel32_64, exit);
        }
        let pattern = self.intern(Row(offsets.0.map(|offset| offset >> by)));
        self.define_scalar(out, EAX, pattern);
        Some(())
    }

    /// A pointer that moves by less than 2^31, and keeps the top bit of its lower word, keeps its upper word.
    fn move_pointer(&mut self, step: &Step, [low, high]: [RowId; 2], distance: Distance) -> Option<()> {
        let ([uniform, indexes, changed, spare], quad) = (SPARE, self.free_quad(|_| true));
        let (exit, low) = (self.side_exit(Reason::WrongGuess), self.source(low));
        let index = match distance {
            Distance::Index(row, shift, signed) => Some((self.source(row), shift, signed)),
            Distance::Uniform(low, high) => {
                self.load_scalar(EAX, low);
                self.load_scalar(EDX, high);
                emit!(self.text, Shl_rm64_imm8, RDX, 32u32);
                emit!(self.text, Or_r64_rm64, RDX, RAX);
                emit!(self.text, Movsxd_r64_rm32, RCX, EAX);
                emit!(self.text, Cmp_r64_rm64, RCX, RDX);
                self.text.jump_if(Jne_rel32_64, exit);
                emit!(self.text, VEX_Vmovd_xmm_rm32, xmm(uniform), EAX);
                emit!(self.text, VEX_Vpbroadcastd_ymm_xmmm32, uniform, xmm(uniform));
                None
            }
        };
        emit!(self.text, VEX_Vpxor_ymm_ymm_ymmm256, changed, changed, changed);
        for chunk in 0..CHUNKS {
            let (result, before) = (quad_register(quad, chunk), self.chunk(low, chunk, spare));
            if let Some((index, shift, signed)) = index {
                self.scale_index(index, chunk, (shift, signed), result);
            }
            emit!(
                self.text,
                VEX_Vpaddd_ymm_ymm_ymmm256,
                result,
                if index.is_some() { result } else { uniform },
                before
            );
            emit!(self.text, VEX_Vpxor_ymm_ymm_ymmm256, spare, result, before);
            if index.is_some() {
                emit!(self.text, VEX_Vpor_ymm_ymm_ymmm256, spare, spare, indexes);
            }
            self.clear_inactive(spare, chunk);
            emit!(self.text, VEX_Vpor_ymm_ymm_ymmm256, changed, changed, spare);
        }
        emit!(self.text, VEX_Vtestps_ymm_ymmm256, changed, changed);
        self.text.jump_if(Jne_rel32_64, exit);
        self.load_scalar(EAX, high);
        self.define_quad(step.rows.outs[0], quad);
        self.define_scalar(step.rows.outs[1], EAX, UNIFORM);
        Some(())
    }

    /// The second spare register gets its top bit in the lanes whose scaled index is no signed word.
    fn scale_index(
        &mut self,
        index: Source,
        chunk: usize,
        (shift, signed): (u32, bool),
        result: iced_x86::Register,
    ) {
        let (index, wrong) = (self.chunk_register(index, chunk, SPARE[0]), SPARE[1]);
        emit!(self.text, VEX_Vpslld_ymm_ymm_imm8, result, index, shift);
        emit!(self.text, VEX_Vpsrad_ymm_ymm_imm8, wrong, result, shift);
        emit!(self.text, VEX_Vpcmpeqd_ymm_ymm_ymmm256, wrong, wrong, index);
        emit!(self.text, VEX_Vpxor_ymm_ymm_ymmm256, wrong, wrong, self.text.splat(u32::MAX));
        if !signed {
            emit!(self.text, VEX_Vpor_ymm_ymm_ymmm256, wrong, wrong, index);
        }
    }
}

#[derive(Clone, Copy)]
enum Distance {
    /// With its shift, and whether it is signed.
    Index(RowId, u32, bool),
    Uniform(RowId, RowId),
}

/// The bits from the lowest to the highest that some offset has.
fn field(offsets: &Row) -> u32 {
    let all = offsets.0.into_iter().fold(0, |all, offset| all | offset);
    u32::MAX.unbounded_shr(all.leading_zeros()) & u32::MAX.unbounded_shl(all.trailing_zeros())
}
