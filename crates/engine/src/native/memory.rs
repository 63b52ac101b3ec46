//! Loads, stores and atomics that stay inside their window. The interpreter gets all the others,
//! and with them every fault.

use std::mem::offset_of;

use iced_x86::Code::{self, Jae_rel32_64, Je_rel32_64, Jne_rel32_64};
use iced_x86::Register::{AL, CL, CX, EAX, ECX, EDI, EDX, ESI, R8, R8D, RAX, RCX, RDI, RDX};

use super::assembler::{Label, Operand, Place, SCRATCH, SHARED, WINDOWS, emit};
use super::compiler::Compiler;
use super::region::{Reason, Scratch};
use super::shape::{Pattern, Shape, UNIFORM, span};
use super::values::{SPARE, mask_place, quad_register, row_place};
use crate::Space;
use crate::code::Step;
use crate::exec::Window;
use crate::ir::{Kind, Transfer};
use crate::operation::AtomicOp;
use crate::simd::{CHUNK, CHUNKS, Row, RowId};

/// One step's access, while it is compiled.
struct Access<'s> {
    step: &'s Step,
    transfer: Transfer,
    window: Place,
    /// Where to go if the addresses are not all in the window.
    miss: Label,
    /// What it stores or adds.
    data: &'s [RowId],
    outs: &'s [RowId],
}

/// Where a load leaves its results.
#[derive(Clone, Copy)]
enum Loaded {
    Scalars,
    Quad(usize),
    Rows,
}

impl Compiler<'_> {
    pub(super) fn access(&mut self, step: &Step, transfer: Transfer) {
        let [low, high] = [step.rows.ins[0], step.rows.ins[1]];
        let is_load = matches!(step.kind, Kind::Load(_));
        if transfer.space == Space::Local || transfer.space == Space::Generic && !self.may_guess() {
            return self.access_stack(is_load);
        }
        let reason =
            if transfer.space == Space::Generic { Reason::CallBackUnlessLocal } else { Reason::CallBack };
        let is_aligned = |pattern: &Pattern| {
            self.pattern(*pattern).0.iter().all(|offset| offset % u32::from(transfer.size) == 0)
        };
        let pattern =
            self.shape(low).map(Shape::pattern).filter(|_| self.is_uniform(high)).filter(is_aligned);
        let uniform = is_load && !transfer.strong && pattern == Some(UNIFORM) && self.has_homes();
        let counts = matches!(step.kind, Kind::Atomic(_, AtomicOp::Add))
            && (transfer.space, transfer.size, step.out_count) == (Space::Shared, 4, 0);
        let is_watched = self.job.watched && (!is_load || transfer.space == Space::Shared);
        if is_watched || transfer.strong && !counts {
            return self.call_back(reason, uniform);
        }

        let (miss, done) = (self.text.label(), self.text.label());
        let access = Access {
            step,
            transfer,
            window: Place::at(WINDOWS, step.window() * size_of::<Window>()),
            miss,
            data: &step.rows.ins[2..][..if is_load { 0 } else { transfer.size.div_ceil(4).into() }],
            outs: &step.rows.outs[..step.out_count.into()],
        };
        let pattern = pattern.filter(|&pattern| {
            is_load || !counts && (self.whole || transfer.size == 4 && self.is_in_lines(pattern, 4))
        });
        if !is_load && pattern.is_none_or(|pattern| transfer.size != 4 || !self.is_in_lines(pattern, 4)) {
            access.data.iter().for_each(|&row| self.store_row(row));
        }
        let quad = (!uniform && (is_load || pattern.is_none())).then(|| self.free_quad(|_| true));
        let loaded = match quad {
            _ if uniform => Loaded::Scalars,
            Some(quad) if access.outs.len() == 1 && (pattern.is_some() || transfer.size == 4) => {
                Loaded::Quad(quad)
            }
            _ => Loaded::Rows,
        };
        self.on_miss(&access, reason, loaded, done);
        match (pattern, quad) {
            (Some(pattern), _) => self.access_in_pattern(&access, pattern, loaded),
            (None, Some(quad)) => self.access_anywhere(&access, quad, loaded),
            (None, None) => unreachable!("an access with no pattern has a quad"),
        }
        self.text.bind(done);
        for &row in access.outs {
            match loaded {
                Loaded::Scalars => self.define(row, Shape::Stepping(UNIFORM)),
                Loaded::Quad(quad) => self.define_quad(row, quad),
                Loaded::Rows => self.forget(row),
            }
        }
    }

    /// The access may be to the frame's own rows.
    fn access_stack(&mut self, is_load: bool) {
        let words = self.job.function.memory_words;
        let rows: Vec<RowId> = self.values.known.keys().copied().filter(|row| row.index() < words).collect();
        rows.iter().for_each(|&row| self.store_row(row));
        self.call_back(Reason::CallBack, false);
        rows.iter().filter(|_| !is_load).for_each(|&row| self.forget(row));
    }

    fn on_miss(&mut self, access: &Access, reason: Reason, loaded: Loaded, done: Label) {
        let site = self.site(reason);
        self.text.set_cold(true);
        self.text.bind(access.miss);
        emit!(self.text, Mov_r32_imm32, ESI, site);
        self.text.jump_if(Code::Call_rel32_64, self.text.call_back_saving);
        self.text.jump_if(Jne_rel32_64, self.text.leave);
        for &row in access.outs {
            match loaded {
                Loaded::Scalars => self.read_uniform(row),
                Loaded::Quad(quad) => (0..CHUNKS).for_each(|chunk| {
                    self.text.load(quad_register(quad, chunk), row_place(row).chunk(chunk))
                }),
                Loaded::Rows => {}
            }
        }
        self.text.jump(done);
        self.text.set_cold(false);
    }

    /// Whether each eight lanes take elements of this size that follow each other.
    fn is_in_lines(&self, pattern: Pattern, size: u8) -> bool {
        self.pattern(pattern).0.as_chunks().0.iter().all(|offsets| is_line(offsets, size))
    }

    fn test_uniform_high(&mut self, access: &Access) {
        if access.transfer.space != Space::Shared {
            self.load_scalar(ECX, access.step.rows.ins[1]);
            emit!(self.text, Cmp_r32_rm32, ECX, access.window.plus(offset_of!(Window, high)));
            self.text.jump_if(Jne_rel32_64, access.miss);
        }
    }

    /// Adds the address of the object's first byte to `rax`.
    fn add_host(&mut self, access: &Access) {
        emit!(self.text, Add_r64_rm64, RAX, access.window.plus(offset_of!(Window, region.host)));
        if access.transfer.space == Space::Shared {
            emit!(self.text, Add_r64_rm64, RAX, SHARED);
        } else if access.transfer.space == Space::Generic {
            emit!(self.text, Movzx_r32_rm8, ECX, access.window.plus(offset_of!(Window, shared)));
            emit!(self.text, Imul_r64_rm64, RCX, SHARED);
            emit!(self.text, Add_r64_rm64, RAX, RCX);
        }
    }

    /// One test covers all 32 lanes, so the inactive ones may be read too.
    fn access_in_pattern(&mut self, access: &Access, pattern: Pattern, loaded: Loaded) {
        let (offsets, size) = (*self.pattern(pattern), access.transfer.size);
        self.test_uniform_high(access);
        self.load_scalar(EAX, access.step.rows.ins[0]);
        emit!(self.text, Sub_r32_rm32, EAX, access.window.plus(offset_of!(Window, lowest)));
        emit!(self.text, Lea_r64_m, RCX, Place::at(RAX, span(&offsets) as usize));
        emit!(self.text, Cmp_r64_rm64, RCX, access.window.plus(offset_of!(Window, limit)));
        self.text.jump_if(Jae_rel32_64, access.miss);
        emit!(self.text, Test_rm8_imm8, AL, u32::from(size) - 1);
        self.text.jump_if(Jne_rel32_64, access.miss);
        self.add_host(access);

        for (word, &row) in access.outs.iter().enumerate() {
            let start = Place::at(RAX, 4 * word);
            if let Loaded::Scalars = loaded {
                self.text.push(word_load(size), &[ECX.into(), start.into()]);
                emit!(self.text, Mov_rm32_r32, self.home_place(row), ECX);
                continue;
            }
            for (chunk, offsets) in offsets.0.as_chunks().0.iter().enumerate() {
                let register =
                    if let Loaded::Quad(quad) = loaded { quad_register(quad, chunk) } else { SPARE[0] };
                self.load_chunk(register, start, offsets, size);
                if let Loaded::Rows = loaded {
                    self.write_chunk(row, chunk, register);
                }
            }
        }
        if size == 4 && !access.data.is_empty() && self.is_in_lines(pattern, 4) {
            return self.store_lines(access.data[0], &offsets);
        }
        for (word, &row) in access.data.iter().enumerate() {
            for (lane, offset) in offsets.0.into_iter().enumerate() {
                emit!(self.text, Mov_r32_rm32, ECX, row_place(row).plus(4 * lane));
                self.store_word(Place::at(RAX, offset as usize + 4 * word), size);
            }
        }
    }

    fn load_chunk(&mut self, register: iced_x86::Register, start: Place, offsets: &[u32; CHUNK], size: u8) {
        let place = |lane: usize| start.plus(offsets[lane] as usize);
        match size {
            1 if is_line(offsets, 1) => {
                return emit!(self.text, VEX_Vpmovzxbd_ymm_xmmm64, register, place(0));
            }
            2 if is_line(offsets, 2) => {
                return emit!(self.text, VEX_Vpmovzxwd_ymm_xmmm128, register, place(0));
            }
            4 if is_line(offsets, 4) => return self.text.load(register, place(0)),
            _ => {}
        }
        let broadcast = match size {
            1 => Code::VEX_Vpbroadcastb_ymm_xmmm8,
            2 => Code::VEX_Vpbroadcastw_ymm_xmmm16,
            _ => Code::VEX_Vpbroadcastd_ymm_xmmm32,
        };
        self.text.push(broadcast, &[register.into(), place(0).into()]);
        for lane in (1..CHUNK).filter(|&lane| !offsets[..lane].contains(&offsets[lane])) {
            let same: u32 = (0..CHUNK).map(|other| u32::from(offsets[other] == offsets[lane]) << other).sum();
            self.text.push(broadcast, &[SPARE[1].into(), place(lane).into()]);
            emit!(self.text, VEX_Vpblendd_ymm_ymm_ymmm256_imm8, register, register, SPARE[1], same);
        }
        if size < 4 {
            emit!(
                self.text,
                VEX_Vpand_ymm_ymm_ymmm256,
                register,
                register,
                self.text.splat((1 << (8 * size)) - 1)
            );
        }
    }

    fn store_lines(&mut self, row: RowId, offsets: &Row) {
        let source = self.source(row);
        for chunk in 0..CHUNKS {
            let place = Place::at(RAX, offsets.0[chunk * CHUNK] as usize);
            let value = self.chunk_register(source, chunk, SPARE[0]);
            if self.whole {
                self.text.store(place, value);
                continue;
            }
            // A masked store is slow on some processors, so it is kept for chunks that need it.
            let (lanes, partial, next) = (
                Place::at(SCRATCH, offset_of!(Scratch, lanes) + chunk),
                self.text.label(),
                self.text.label(),
            );
            emit!(self.text, Cmp_rm8_imm8, lanes, u32::MAX);
            self.text.jump_if(Jne_rel32_64, partial);
            self.text.store(place, value);
            self.text.jump(next);
            self.text.bind(partial);
            emit!(self.text, Cmp_rm8_imm8, lanes, 0u32);
            self.text.jump_if(Je_rel32_64, next);
            self.text.load(SPARE[1], mask_place().chunk(chunk));
            emit!(self.text, VEX_Vmaskmovps_m256_ymm_ymm, place, SPARE[1], value);
            self.text.bind(next);
        }
    }

    /// Stores from `ecx`.
    fn store_word(&mut self, place: Place, size: u8) {
        match size {
            1 => emit!(self.text, Mov_rm8_r8, place, CL),
            2 => emit!(self.text, Mov_rm16_r16, place, CX),
            _ => emit!(self.text, Mov_rm32_r32, place, ECX),
        }
    }

    /// Tests every active lane's address, and leaves its offset in `quad`. The others get 0.
    fn test_each_lane(&mut self, access: &Access, quad: usize) {
        let [lowest, largest, all, spare] = SPARE;
        let (low, high) = (self.source(access.step.rows.ins[0]), access.step.rows.ins[1]);
        let field = |offset| Operand::from(access.window.plus(offset));
        emit!(self.text, Cmp_rm64_imm32, field(offset_of!(Window, limit)), 0u32);
        self.text.jump_if(Je_rel32_64, access.miss);
        emit!(self.text, VEX_Vpbroadcastd_ymm_xmmm32, lowest, field(offset_of!(Window, lowest)));
        for chunk in 0..CHUNKS {
            let (offsets, address) = (quad_register(quad, chunk), self.chunk_register(low, chunk, spare));
            emit!(self.text, VEX_Vpsubd_ymm_ymm_ymmm256, offsets, address, lowest);
            if !self.whole {
                emit!(self.text, VEX_Vpand_ymm_ymm_ymmm256, offsets, offsets, mask_place().chunk(chunk));
            }
            if chunk > 0 {
                let so_far = |register| if chunk == 1 { quad_register(quad, 0) } else { register };
                emit!(self.text, VEX_Vpmaxud_ymm_ymm_ymmm256, largest, so_far(largest), offsets);
                emit!(self.text, VEX_Vpor_ymm_ymm_ymmm256, all, so_far(all), offsets);
            }
        }
        let (bound, wrong) = (lowest, all);
        emit!(
            self.text,
            VEX_Vpand_ymm_ymm_ymmm256,
            wrong,
            all,
            self.text.splat(u32::from(access.transfer.size) - 1)
        );
        emit!(self.text, VEX_Vpbroadcastd_ymm_xmmm32, bound, field(offset_of!(Window, span)));
        emit!(self.text, VEX_Vpmaxud_ymm_ymm_ymmm256, largest, largest, bound);
        emit!(self.text, VEX_Vpxor_ymm_ymm_ymmm256, largest, largest, bound);
        emit!(self.text, VEX_Vpor_ymm_ymm_ymmm256, wrong, wrong, largest);
        if self.is_uniform(high) {
            self.test_uniform_high(access);
        } else if access.transfer.space != Space::Shared {
            let high = self.source(high);
            emit!(self.text, VEX_Vpbroadcastd_ymm_xmmm32, bound, field(offset_of!(Window, high)));
            for chunk in 0..CHUNKS {
                emit!(self.text, VEX_Vpxor_ymm_ymm_ymmm256, spare, bound, self.chunk(high, chunk, spare));
                if !self.whole {
                    emit!(self.text, VEX_Vpand_ymm_ymm_ymmm256, spare, spare, mask_place().chunk(chunk));
                }
                emit!(self.text, VEX_Vpor_ymm_ymm_ymmm256, wrong, wrong, spare);
            }
        }
        emit!(self.text, VEX_Vptest_ymm_ymmm256, wrong, wrong);
        self.text.jump_if(Jne_rel32_64, access.miss);
    }

    fn access_anywhere(&mut self, access: &Access, quad: usize, loaded: Loaded) {
        self.test_each_lane(access, quad);
        emit!(self.text, Xor_r32_rm32, EAX, EAX);
        self.add_host(access);
        let offsets = Place::at(SCRATCH, offset_of!(Scratch, offsets));
        (0..CHUNKS).for_each(|chunk| self.text.store(offsets.chunk(chunk), quad_register(quad, chunk)));
        match loaded {
            Loaded::Quad(_) => self.gather(quad, offsets),
            _ => self.lane_by_lane(access, offsets),
        }
    }

    /// Plain loads are as fast as a gather instruction, and on some processors many times faster.
    fn gather(&mut self, quad: usize, offsets: Place) {
        for chunk in 0..CHUNKS {
            let (register, next) = (quad_register(quad, chunk), self.text.label());
            if !self.whole {
                emit!(self.text, Cmp_rm8_imm8, Place::at(SCRATCH, offset_of!(Scratch, lanes) + chunk), 0u32);
                self.text.jump_if(Je_rel32_64, next);
            }
            for lane in 0..CHUNK {
                let (word, target) =
                    (Place::at(RAX, 0).indexed(RCX), if lane == 0 { register } else { SPARE[0] });
                emit!(self.text, Mov_r32_rm32, ECX, offsets.chunk(chunk).plus(4 * lane));
                emit!(self.text, VEX_Vpbroadcastd_ymm_xmmm32, target, word);
                if lane > 0 {
                    emit!(
                        self.text,
                        VEX_Vpblendd_ymm_ymm_ymmm256_imm8,
                        register,
                        register,
                        target,
                        1u32 << lane
                    );
                }
            }
            self.text.bind(next);
        }
    }

    /// Goes word by word, and from the lowest lane up, as the interpreter does.
    fn lane_by_lane(&mut self, access: &Access, offsets: Place) {
        let (size, is_load) = (access.transfer.size, !access.outs.is_empty());
        for (word, &row) in access.outs.iter().chain(access.data).enumerate() {
            let (again, element) = (self.text.label(), Place::at(RAX, 4 * word).indexed(RDX));
            let cell = row_place(row).indexed(RDI);
            emit!(self.text, Mov_r32_rm32, R8D, Place::at(SCRATCH, offset_of!(Scratch, lanes)));
            self.text.bind(again);
            emit!(self.text, Tzcnt_r32_rm32, EDI, R8D);
            emit!(self.text, Shl_rm32_imm8, EDI, 2u32);
            emit!(self.text, Mov_r32_rm32, EDX, offsets.indexed(RDI));
            if is_load {
                self.text.push(word_load(size), &[ECX.into(), element.into()]);
                emit!(self.text, Mov_rm32_r32, cell, ECX);
            } else {
                emit!(self.text, Mov_r32_rm32, ECX, cell);
                match access.step.kind {
                    Kind::Atomic(..) => emit!(self.text, Add_rm32_r32, element, ECX),
                    _ => self.store_word(element, size),
                }
            }
            emit!(self.text, VEX_Blsr_r64_rm64, R8, R8);
            self.text.jump_if(Jne_rel32_64, again);
        }
    }
}

fn is_line(offsets: &[u32; CHUNK], size: u8) -> bool {
    offsets.windows(2).all(|pair| pair[1] == pair[0] + u32::from(size))
}

fn word_load(size: u8) -> Code {
    match size {
        1 => Code::Movzx_r32_rm8,
        2 => Code::Movzx_r32_rm16,
        _ => Code::Mov_r32_rm32,
    }
}
