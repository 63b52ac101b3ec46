//! Accesses whose lanes go anywhere in their window, and the moves that take data lane by lane.

use std::mem::offset_of;

use iced_x86::Code::{Jb_rel32_64, Je_rel32_64, Jne_rel32_64};
use iced_x86::Register::{self, AL, EAX, ECX, EDI, EDX, R8, R8D, RAX, RCX, RDI, RDX};

use super::assembler::{Label, Place, emit, scratch, xmm};
use super::compiler::Compiler;
use super::divergence::{lanes_place, mask_place};
use super::memory::{Access, Loaded, word_load};
use super::region::Scratch;
use super::values::{SPARE, quad_register, row_place};
use crate::Space;
use crate::exec::Window;
use crate::geometry::LANES;
use crate::ir::Kind;
use crate::simd::{CHUNK, CHUNKS, Row, RowId};

/// That an instruction can give an index.
const MOST_SHIFT: u32 = 3;

/// Each lane's offset from `rax`.
#[derive(Clone, Copy)]
pub enum Offsets<'p> {
    Fixed(&'p Row),
    /// They are in `Scratch::offsets`, and are still to be shifted by this.
    Computed(u32),
}

fn offsets_place() -> Place {
    scratch(offset_of!(Scratch, offsets))
}

impl Compiler<'_> {
    /// Tests every active lane's address, and computes its offset. The others get 0.
    pub(super) fn locate_each_lane(&mut self, access: &Access, quad: usize) {
        let [bound, largest, wrong, spare] = SPARE;
        let (low, high) = (self.source(access.step.rows.ins[0]), access.step.rows.ins[1]);
        emit!(self.text, Mov_r64_rm64, RDX, access.window.plus(offset_of!(Window, limit)));
        emit!(self.text, Sub_rm64_imm32, RDX, access.extra + 1);
        self.text.jump_if(Jb_rel32_64, access.miss);
        emit!(self.text, VEX_Vpbroadcastd_ymm_xmmm32, bound, access.window.plus(offset_of!(Window, lowest)));
        for chunk in 0..CHUNKS {
            let (offsets, address) = (quad_register(quad, chunk), self.chunk_register(low, chunk, spare));
            emit!(self.text, VEX_Vpsubd_ymm_ymm_ymmm256, offsets, address, bound);
            self.clear_inactive(offsets, chunk);
            self.text.store(offsets_place().chunk(chunk), offsets);
        }
        let offsets = std::array::from_fn(|chunk| quad_register(quad, chunk));
        self.excess(offsets, largest);
        self.fold(iced_x86::Code::VEX_Vpor_ymm_ymm_ymmm256, offsets, wrong);
        emit!(
            self.text,
            VEX_Vpand_ymm_ymm_ymmm256,
            wrong,
            wrong,
            self.text.splat(u32::from(access.transfer.size) - 1)
        );
        emit!(self.text, VEX_Vpor_ymm_ymm_ymmm256, wrong, wrong, largest);
        if self.is_uniform(high) {
            self.test_high(access, high);
        } else if access.transfer.space != Space::Shared {
            let high = self.source(high);
            emit!(
                self.text,
                VEX_Vpbroadcastd_ymm_xmmm32,
                bound,
                access.window.plus(offset_of!(Window, high))
            );
            for chunk in 0..CHUNKS {
                emit!(self.text, VEX_Vpxor_ymm_ymm_ymmm256, spare, bound, self.chunk(high, chunk, spare));
                self.clear_inactive(spare, chunk);
                emit!(self.text, VEX_Vpor_ymm_ymm_ymmm256, wrong, wrong, spare);
            }
        }
        emit!(self.text, VEX_Vptest_ymm_ymmm256, wrong, wrong);
        self.text.jump_if(Jne_rel32_64, access.miss);
        emit!(self.text, Xor_r32_rm32, EAX, EAX);
        self.add_host(access);
    }

    /// The same for a uniform pointer into the window plus a scaled index, which must not be negative.
    pub(super) fn locate_indexed(
        &mut self,
        access: &Access,
        [low, high, index]: [RowId; 3],
        shift: u32,
        quad: usize,
    ) -> Offsets<'static> {
        self.test_high(access, high);
        self.load_scalar(EAX, low);
        emit!(self.text, Sub_r32_rm32, EAX, access.window.plus(offset_of!(Window, lowest)));
        emit!(self.text, Test_rm8_imm8, AL, u32::from(access.transfer.size) - 1);
        self.text.jump_if(Jne_rel32_64, access.miss);
        emit!(self.text, Lea_r64_m, RCX, Place::at(RAX, access.extra as usize + 1));
        emit!(self.text, Mov_r64_rm64, RDX, access.window.plus(offset_of!(Window, limit)));
        emit!(self.text, Sub_r64_rm64, RDX, RCX);
        self.text.jump_if(Jb_rel32_64, access.miss);
        // An index that passes is below 2^31, so its sign doesn't matter.
        emit!(self.text, Shr_rm32_imm8, EDX, shift);
        if shift == 0 {
            emit!(self.text, And_rm32_imm32, EDX, u32::MAX >> 1);
        }
        let (index, later) = (self.source(index), if shift <= MOST_SHIFT { shift } else { 0 });
        let indexes = std::array::from_fn(|chunk| {
            let own = quad_register(quad, chunk);
            let mut value = self.chunk_register(index, chunk, own);
            if !self.values.whole {
                emit!(self.text, VEX_Vpand_ymm_ymm_ymmm256, own, value, mask_place().chunk(chunk));
                value = own;
            }
            if later != shift {
                emit!(self.text, VEX_Vpslld_ymm_ymm_imm8, SPARE[3], value, shift);
            }
            self.text.store(offsets_place().chunk(chunk), if later == shift { value } else { SPARE[3] });
            value
        });
        self.excess(indexes, SPARE[1]);
        emit!(self.text, VEX_Vptest_ymm_ymmm256, SPARE[1], SPARE[1]);
        self.text.jump_if(Jne_rel32_64, access.miss);
        self.add_host(access);
        Offsets::Computed(later)
    }

    pub(super) fn clear_inactive(&mut self, register: Register, chunk: usize) {
        if !self.values.whole {
            emit!(self.text, VEX_Vpand_ymm_ymm_ymmm256, register, register, mask_place().chunk(chunk));
        }
    }

    fn fold(&mut self, code: iced_x86::Code, chunks: [Register; CHUNKS], result: Register) {
        for chunk in 1..CHUNKS {
            let so_far = if chunk == 1 { chunks[0] } else { result };
            self.text.push(code, &[result.into(), so_far.into(), chunks[chunk].into()]);
        }
    }

    /// All zeros unless some lane is above `edx`.
    fn excess(&mut self, chunks: [Register; CHUNKS], result: Register) {
        let bound = SPARE[0];
        self.fold(iced_x86::Code::VEX_Vpmaxud_ymm_ymm_ymmm256, chunks, result);
        emit!(self.text, VEX_Vmovd_xmm_rm32, xmm(bound), EDX);
        emit!(self.text, VEX_Vpbroadcastd_ymm_xmmm32, bound, xmm(bound));
        emit!(self.text, VEX_Vpmaxud_ymm_ymm_ymmm256, result, result, bound);
        emit!(self.text, VEX_Vpxor_ymm_ymm_ymmm256, result, result, bound);
    }

    /// It may use `rdx`.
    fn element(&mut self, offsets: Offsets, lane: usize) -> Place {
        match offsets {
            Offsets::Fixed(offsets) => Place::at(RAX, offsets.0[lane] as usize),
            Offsets::Computed(shift) => {
                emit!(self.text, Mov_r32_rm32, EDX, offsets_place().plus(4 * lane));
                Place::at(RAX, 0).scaled(RDX, shift)
            }
        }
    }

    /// The same for lanes that are taken in order, with one load for two offsets. How many loads the
    /// processor can have under way limits a gather that misses the cache. It may use `rcx` too.
    fn next_element(&mut self, offsets: Offsets, lane: usize) -> Place {
        let Offsets::Computed(shift) = offsets else { return self.element(offsets, lane) };
        if lane.is_multiple_of(2) {
            emit!(self.text, Mov_r64_rm64, RCX, offsets_place().plus(4 * lane));
            emit!(self.text, Mov_r32_rm32, EDX, ECX);
            return Place::at(RAX, 0).scaled(RDX, shift);
        }
        emit!(self.text, Shr_rm64_imm8, RCX, 32u32);
        Place::at(RAX, 0).scaled(RCX, shift)
    }

    /// A label to bind after a chunk's code, which is skipped if the chunk has no active lane.
    pub(super) fn unless_idle(&mut self, chunk: usize) -> Label {
        let next = self.text.label();
        if !self.values.whole {
            emit!(self.text, Cmp_rm8_imm8, lanes_place(chunk), 0u32);
            self.text.jump_if(Je_rel32_64, next);
        }
        next
    }

    /// Plain loads are as fast as a gather instruction, and on some processors many times faster.
    pub(super) fn gather_chunk(&mut self, register: Register, offsets: Offsets, chunk: usize, size: u8) {
        for lane in 0..CHUNK {
            let (half, place) = (
                xmm(if lane < 4 { register } else { SPARE[1] }),
                self.next_element(offsets, chunk * CHUNK + lane),
            );
            let first = lane % 4 == 0;
            if first && size < 4 {
                emit!(self.text, VEX_Vpxor_xmm_xmm_xmmm128, half, half, half);
            }
            let position = lane as u32 % 4 * 4 / u32::from(size);
            match size {
                1 => emit!(self.text, VEX_Vpinsrb_xmm_xmm_r32m8_imm8, half, half, place, position),
                2 => emit!(self.text, VEX_Vpinsrw_xmm_xmm_r32m16_imm8, half, half, place, position),
                _ if first => emit!(self.text, VEX_Vmovd_xmm_rm32, half, place),
                _ => emit!(self.text, VEX_Vpinsrd_xmm_xmm_rm32_imm8, half, half, place, position),
            }
        }
        emit!(self.text, VEX_Vinserti128_ymm_ymm_xmmm128_imm8, register, register, xmm(SPARE[1]), 1u32);
    }

    /// Loads two or four words for each lane with one move, and transposes them. The quad is free.
    pub(super) fn load_transposed(&mut self, access: &Access, offsets: Offsets, quad: usize, loaded: Loaded) {
        let ([a, b, c, d], e) = ([0, 1, 2, 3].map(|chunk| quad_register(quad, chunk)), SPARE[0]);
        for chunk in 0..CHUNKS {
            let (first, next) = (chunk * CHUNK, self.unless_idle(chunk));
            let deliver = |this: &mut Self, word: usize| match loaded {
                Loaded::Stash(slot) => {
                    this.text.store(super::memory::stash_place(slot + word).chunk(chunk), e)
                }
                _ => this.write_chunk(access.outs[word], chunk, e),
            };
            if u32::from(access.transfer.size) + access.extra == 8 {
                for (register, lane) in [(a, first), (b, first + 2)] {
                    for (half, lane) in [(xmm(register), lane), (xmm(c), lane + 4)] {
                        emit!(self.text, VEX_Vmovq_xmm_xmmm64, half, self.element(offsets, lane));
                        emit!(
                            self.text,
                            VEX_Vmovhps_xmm_xmm_m64,
                            half,
                            half,
                            self.element(offsets, lane + 1)
                        );
                    }
                    emit!(self.text, VEX_Vinserti128_ymm_ymm_xmmm128_imm8, register, register, xmm(c), 1u32);
                }
                for (word, picks) in [0x88u32, 0xdd].into_iter().enumerate() {
                    emit!(self.text, VEX_Vshufps_ymm_ymm_ymmm256_imm8, e, a, b, picks);
                    deliver(self, word);
                }
            } else {
                for (lower, upper, lane) in [(a, b, first), (c, d, first + 2)] {
                    for (register, lane) in [(e, lane), (upper, lane + 1)] {
                        emit!(self.text, VEX_Vmovups_xmm_xmmm128, xmm(register), self.element(offsets, lane));
                        emit!(
                            self.text,
                            VEX_Vinserti128_ymm_ymm_xmmm128_imm8,
                            register,
                            register,
                            self.element(offsets, lane + 4),
                            1u32
                        );
                    }
                    emit!(self.text, VEX_Vunpcklps_ymm_ymm_ymmm256, lower, e, upper);
                    emit!(self.text, VEX_Vunpckhps_ymm_ymm_ymmm256, upper, e, upper);
                }
                for (word, (x, y, picks)) in
                    [(a, c, 0x44u32), (a, c, 0xee), (b, d, 0x44), (b, d, 0xee)].into_iter().enumerate()
                {
                    emit!(self.text, VEX_Vshufps_ymm_ymm_ymmm256_imm8, e, x, y, picks);
                    deliver(self, word);
                }
            }
            self.text.bind(next);
        }
    }

    /// Stores or adds word by word, and from the lowest lane up, as the interpreter does.
    pub(super) fn scatter(&mut self, access: &Access, offsets: Offsets) {
        let put = |this: &mut Self, cell: Place, element: Place| {
            this.text.push(word_load(4), &[ECX.into(), cell.into()]);
            match (access.step.kind, access.transfer.size) {
                (Kind::Atomic(..), _) => emit!(this.text, Add_rm32_r32, element, ECX),
                (_, 1) => emit!(this.text, Mov_rm8_r8, element, Register::CL),
                (_, 2) => emit!(this.text, Mov_rm16_r16, element, Register::CX),
                _ => emit!(this.text, Mov_rm32_r32, element, ECX),
            }
        };
        for (word, &row) in access.data.iter().enumerate() {
            if self.values.whole {
                for lane in 0..LANES {
                    let element = self.element(offsets, lane).plus(4 * word);
                    put(self, row_place(row).plus(4 * lane), element);
                }
                continue;
            }
            let (again, (table, shift)) = (self.text.label(), self.offset_table(offsets));
            emit!(self.text, Mov_r32_rm32, R8D, lanes_place(0));
            self.text.bind(again);
            emit!(self.text, Tzcnt_r32_rm32, EDI, R8D);
            emit!(self.text, Shl_rm32_imm8, EDI, 2u32);
            emit!(self.text, Mov_r32_rm32, EDX, table.indexed(RDI));
            put(self, row_place(row).indexed(RDI), Place::at(RAX, 4 * word).scaled(RDX, shift));
            emit!(self.text, VEX_Blsr_r64_rm64, R8, R8);
            self.text.jump_if(Jne_rel32_64, again);
        }
    }

    fn offset_table(&mut self, offsets: Offsets) -> (Place, u32) {
        match offsets {
            Offsets::Fixed(offsets) => (self.text.row(offsets), 0),
            Offsets::Computed(shift) => (offsets_place(), shift),
        }
    }
}
