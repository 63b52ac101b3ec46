//! A wave's registers at the kernel's start (LLVM's AMDGPU guide, "Initial Kernel Execution State").

use amdgpu::{Target, scalar};
use codeobject::{Kernel, UserRegister};
use ir::address::PARAM_BASE;
use ir::operation::{Int, IntOp, Operation, Relation, WordOp};
use ir::{Collective, Kind, Special};

use super::addresses::PER_LANE;
use crate::dispatch::packet_offset;
use crate::emitter::{EXEC, Emitter, Value};

fn special(e: &mut Emitter, special: Special) -> Value {
    e.step(Kind::Special(special), &[], 1)[0]
}

/// Puts `high` above the low `bits` of `low`.
fn packed(e: &mut Emitter, low: Value, high: Value, bits: u32) -> Value {
    let high = e.int_by(IntOp::ShiftLeft, high, bits);
    e.op(Operation::Word(WordOp::Or), &[low, high])
}

pub(super) fn scratch_descriptor(e: &mut Emitter) -> [Value; 4] {
    [0, 1 << 31, u32::MAX, PER_LANE].map(|word| e.constant(word))
}

fn user_words(e: &mut Emitter, kernel: &Kernel, register: UserRegister) -> Vec<Value> {
    match register {
        UserRegister::PrivateSegmentBuffer => scratch_descriptor(e).into(),
        UserRegister::DispatchPointer => e.address(PARAM_BASE.offset(packet_offset(kernel).into())).into(),
        UserRegister::KernargPointer => e.address(PARAM_BASE).into(),
        UserRegister::DispatchId => e.step(Kind::Special(Special::GridId), &[], 2),
        UserRegister::QueuePointer | UserRegister::FlatScratchInit => vec![Value::FALSE; 2],
        UserRegister::PrivateSegmentSize => vec![e.constant(e.wave.scratch_bytes)],
        UserRegister::PreloadedArguments { offset, words } => {
            (0..words).map(|word| e.step(Kind::Argument(offset + 4 * word), &[], 1)[0]).collect()
        }
    }
}

/// With `is_whole`, every lane of every wave has a thread.
pub(super) fn start_wave(e: &mut Emitter, kernel: &Kernel, is_whole: bool) {
    let descriptor = &kernel.descriptor;
    let user: Vec<Value> =
        descriptor.user_registers().into_iter().flat_map(|it| user_words(e, kernel, it)).collect();
    (0..).zip(user).for_each(|(number, value)| e.set_sgpr(number, value));

    let [block, size] =
        [Special::Block, Special::BlockSize].map(|which| [0, 1, 2].map(|axis| special(e, which(axis))));
    let (wave, plane) = (special(e, Special::Warp), e.int(IntOp::Mul, size[0], size[1]));
    let (threads, lanes) = (e.int(IntOp::Mul, plane, size[2]), descriptor.wave_size());
    let mut system = Vec::new();
    if e.target == Target::Gfx1201 {
        let others =
            [(7, packed(e, block[1], block[2], 16)), (8, packed(e, Value::FALSE, wave, 25)), (9, block[0])];
        others.into_iter().for_each(|(number, value)| e.set_sgpr(u32::from(scalar::TTMP) + number, value));
    }
    system.extend(block.into_iter().zip(descriptor.has_workgroup_id()).filter(|it| it.1).map(|it| it.0));
    if descriptor.has_workgroup_info() {
        let (rounded, is_first) =
            (e.int_by(IntOp::Add, threads, lanes - 1), e.compare_with(Relation::Equal, wave, 0));
        let waves = e.int_by(IntOp::Div, rounded, lanes);
        let info = packed(e, waves, wave, 20);
        system.push(packed(e, info, is_first, 31));
    }
    (descriptor.user_register_count()..).zip(system).for_each(|(number, value)| e.set_sgpr(number, value));

    let first = e.int_by(IntOp::Mul, wave, lanes);
    for half in 0..e.halves() {
        e.set_half(half);
        let lane = e.lane();
        let thread = e.int(IntOp::Add, first, lane);
        let row = e.int(IntOp::Div, thread, size[0]);
        let indices = [
            e.int(IntOp::Rem, thread, size[0]),
            e.int(IntOp::Rem, row, size[1]),
            e.int(IntOp::Div, thread, plane),
        ];
        let used = indices.into_iter().zip([0, 10, 20]).take(descriptor.work_item_dimensions() as usize);
        let all = used.fold(Value::FALSE, |all, (index, at)| packed(e, all, index, at));
        e.set_whole_vgpr(0, all);
        let exists = if is_whole {
            Value::TRUE
        } else {
            e.op(Operation::CompareInt(Relation::Less, Int::U32), &[thread, threads])
        };
        let word = e.collective(Collective::Ballot, &[exists]);
        e.set_both(EXEC + half as u32, word, exists);
    }
}
