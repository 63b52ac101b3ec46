//! Notes a read of shared memory for the race check, without calling it.

use std::mem::offset_of;

use iced_x86::Code::{Jae_rel32_64, Jne_rel32_64};
use iced_x86::Register::{AL, EAX, ECX, EDX, RAX, RCX, RDX, RSI};
use ir::address::SHARED_SLOT_BITS;
use ir::simd::Row;
use machine::window::Window;
use machine::{Load, LoggedRead};

use super::access::{Access, is_whole_line};
use super::assembler::{emit, lanes_place, scratch};
use super::compiler::Compiler;
use super::region::{LOG, Scratch};
use super::shape::span;

/// Like `locate_pattern`, but it is a miss too unless the variable is quiet.
pub(super) fn log_read(compiler: &mut Compiler, access: &Access, offsets: &Row) {
    let (size, field) = (access.transfer.size, |offset| access.window.plus(offset));
    let load =
        Box::new(Load { offsets: *offsets, pc: compiler.pc, size, is_line: is_whole_line(offsets, size), is_global: false });
    emit!(compiler.text, Mov_r32_rm32, EDX, field(offset_of!(Window, quiet_bit)));
    emit!(compiler.text, Test_rm32_r32, scratch(offset_of!(Scratch, quiet)), EDX);
    compiler.text.jump_if(iced_x86::Code::Je_rel32_64, access.miss);
    compiler.load_scalar(EAX, access.step.rows.ins[0]);
    emit!(compiler.text, Sub_r32_rm32, EAX, field(offset_of!(Window, lowest)));
    emit!(compiler.text, Mov_r32_rm32, ECX, field(offset_of!(Window, span)));
    emit!(compiler.text, Sub_r64_rm64, RCX, RAX);
    emit!(compiler.text, Cmp_rm64_imm32, RCX, span(offsets));
    compiler.text.jump_if(iced_x86::Code::Jl_rel32_64, access.miss);
    emit!(compiler.text, Test_rm8_imm8, AL, u32::from(size) - 1);
    compiler.text.jump_if(Jne_rel32_64, access.miss);

    let (used, entry) =
        (scratch(offset_of!(Scratch, logged_bytes)), scratch(offset_of!(Scratch, log)).indexed(RCX));
    emit!(compiler.text, Mov_r32_rm32, ECX, used);
    emit!(compiler.text, Cmp_rm32_imm32, ECX, (LOG * size_of::<LoggedRead>()) as u32);
    compiler.text.jump_if(Jae_rel32_64, access.miss);
    emit!(compiler.text, Add_rm32_imm32, used, size_of::<LoggedRead>() as u32);
    compiler.text.address(RSI, &raw const *load);
    emit!(compiler.text, Mov_rm64_r64, entry.plus(offset_of!(LoggedRead, load)), RSI);
    emit!(compiler.text, Tzcnt_r32_rm32, EDX, EDX);
    emit!(compiler.text, Shl_rm32_imm8, EDX, SHARED_SLOT_BITS);
    emit!(compiler.text, Or_r64_rm64, RDX, RAX);
    emit!(compiler.text, Mov_rm32_r32, entry.plus(offset_of!(LoggedRead, place)), EDX);
    emit!(compiler.text, Mov_r32_rm32, EDX, lanes_place(0));
    emit!(compiler.text, Mov_rm32_r32, entry.plus(offset_of!(LoggedRead, lanes)), EDX);
    compiler.add_host(access);
    compiler.loads.push(load);
}
