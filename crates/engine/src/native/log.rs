//! Notes a read of shared memory for the race check, without calling it.

use std::mem::offset_of;

use iced_x86::Code::{Jae_rel32_64, Jne_rel32_64};
use iced_x86::Register::{AL, EAX, ECX, EDX, RAX, RCX, RDX, RSI};

use super::assembler::{emit, scratch};
use super::compiler::Compiler;
use super::divergence::lanes_place;
use super::memory::{Access, is_whole_line};
use super::region::Scratch;
use super::shape::span;
use crate::LaneMask;
use crate::code::Pc;
use crate::exec::Window;
use crate::memory::address::SHARED_SLOT_BITS;
use crate::simd::Row;

pub const LOG: usize = 256;

/// What is the same each time that one load runs.
pub struct Load {
    pub offsets: Row,
    pub pc: Pc,
    pub size: u8,
    pub is_line: bool,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct LoggedRead {
    /// The address of a `Load` that its region keeps.
    load: usize,
    /// The variable's slot, above the offset in it.
    place: u32,
    pub lanes: LaneMask,
}

impl LoggedRead {
    /// # Safety
    /// Machine code must have written it, for a kernel that is still there.
    #[inline(always)]
    pub unsafe fn load(&self) -> &Load {
        // SAFETY: a kernel keeps all its regions.
        unsafe { &*std::ptr::with_exposed_provenance(self.load) }
    }

    pub fn slot(&self) -> usize {
        (self.place >> SHARED_SLOT_BITS) as usize
    }

    pub fn position(&self) -> u32 {
        self.place & !(u32::MAX << SHARED_SLOT_BITS)
    }
}

impl Compiler<'_> {
    /// Like `locate_pattern`, but it is a miss too unless the variable is quiet.
    pub(super) fn log_read(&mut self, access: &Access, offsets: &Row) {
        let (size, field) = (access.transfer.size, |offset| access.window.plus(offset));
        let load =
            Box::new(Load { offsets: *offsets, pc: self.pc, size, is_line: is_whole_line(offsets, size) });
        emit!(self.text, Mov_r32_rm32, EDX, field(offset_of!(Window, quiet_bit)));
        emit!(self.text, Test_rm32_r32, scratch(offset_of!(Scratch, quiet)), EDX);
        self.text.jump_if(iced_x86::Code::Je_rel32_64, access.miss);
        self.load_scalar(EAX, access.step.rows.ins[0]);
        emit!(self.text, Sub_r32_rm32, EAX, field(offset_of!(Window, lowest)));
        emit!(self.text, Mov_r32_rm32, ECX, field(offset_of!(Window, span)));
        emit!(self.text, Sub_r64_rm64, RCX, RAX);
        emit!(self.text, Cmp_rm64_imm32, RCX, span(offsets));
        self.text.jump_if(iced_x86::Code::Jl_rel32_64, access.miss);
        emit!(self.text, Test_rm8_imm8, AL, u32::from(size) - 1);
        self.text.jump_if(Jne_rel32_64, access.miss);

        let (used, entry) =
            (scratch(offset_of!(Scratch, logged_bytes)), scratch(offset_of!(Scratch, log)).indexed(RCX));
        emit!(self.text, Mov_r32_rm32, ECX, used);
        emit!(self.text, Cmp_rm32_imm32, ECX, (LOG * size_of::<LoggedRead>()) as u32);
        self.text.jump_if(Jae_rel32_64, access.miss);
        emit!(self.text, Add_rm32_imm32, used, size_of::<LoggedRead>() as u32);
        self.text.address(RSI, &raw const *load);
        emit!(self.text, Mov_rm64_r64, entry.plus(offset_of!(LoggedRead, load)), RSI);
        emit!(self.text, Tzcnt_r32_rm32, EDX, EDX);
        emit!(self.text, Shl_rm32_imm8, EDX, SHARED_SLOT_BITS);
        emit!(self.text, Or_r64_rm64, RDX, RAX);
        emit!(self.text, Mov_rm32_r32, entry.plus(offset_of!(LoggedRead, place)), EDX);
        emit!(self.text, Mov_r32_rm32, EDX, lanes_place(0));
        emit!(self.text, Mov_rm32_r32, entry.plus(offset_of!(LoggedRead, lanes)), EDX);
        self.add_host(access);
        self.loads.push(load);
    }
}
