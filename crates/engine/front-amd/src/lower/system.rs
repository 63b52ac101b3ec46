//! Barriers, messages, clocks, the hardware's own registers, and what only affects timing.

use amdgpu::Instruction;
use ir::operation::{Operation, WordOp};
use ir::{BarrierOp, Kind, Spaces, Special};

use super::operands::{destination, set_words, source, word};
use crate::emitter::{Emitter, Value};

/// Hardware registers, by their numbers.
const MODE: u16 = 1;
const IDENTITIES: [u16; 4] = [4, 20, 23, 24];
const CYCLES: u16 = 29;
/// Messages.
const INTERRUPT: u16 = 1;
const RELEASE_REGISTERS: u16 = 3;
const GET_DOORBELL: u16 = 128;
const GET_REALTIME: u16 = 131;

fn clock(e: &mut Emitter) -> Vec<Value> {
    e.step(Kind::Special(Special::Clock), &[], 2)
}

/// `MODE`'s fields for rounding and for denormals.
fn mode(e: &Emitter) -> u32 {
    e.wave.flushes.iter().zip([4, 6]).map(|(&flushes, at)| if flushes { 0 } else { 3 << at }).sum::<u32>()
        | e.wave.rounding
}

/// Compilers change the mode around a division, and put it back in the same block.
fn set_mode(e: &mut Emitter, at: u32, bits: u32, value: Option<u32>) -> Result<(), String> {
    let (value, mask) = (
        value.ok_or("it sets the float mode to a value that is computed")?,
        !u32::MAX.unbounded_shl(bits) << at,
    );
    let new = mode(e) & !mask | value << at & mask;
    e.wave.flushes = [4, 6].map(|at| new >> at & 3 == 0);
    e.wave.rounding = new & 15;
    Ok(())
}

fn hardware_register(e: &mut Emitter, instruction: &Instruction) -> Result<(), String> {
    let field = instruction.immediate;
    let (number, at) = (field & 63, u32::from(field >> 6 & 31));
    let bits = (u32::from(field >> 11) + 1).min(32 - at);
    let whole = match (instruction.name, number) {
        ("s_getreg_b32", MODE) => e.constant(mode(e)),
        ("s_getreg_b32", CYCLES) => clock(e)[0],
        ("s_getreg_b32", _) if number == CYCLES + 1 => clock(e)[1],
        ("s_getreg_b32", _) if IDENTITIES.contains(&number) => Value::FALSE,
        (_, MODE) => {
            let value = word(e, source(instruction, 0)?, 0);
            return set_mode(e, at, bits, e.known(value));
        }
        _ => return Err(format!("warpstep lacks hardware register {number}")),
    };
    let value =
        e.op(Operation::Word(WordOp::Extract { at: at as u8, bits: bits as u8, signed: false }), &[whole]);
    set_words(e, destination(instruction)?, &[value]);
    Ok(())
}

/// `None` for another kind of instruction.
pub(super) fn lower(e: &mut Emitter, instruction: &Instruction) -> Option<Result<(), String>> {
    let result = match (instruction.name, instruction.immediate) {
        ("s_barrier" | "s_barrier_wait", _) => {
            let barrier = Kind::Barrier { op: BarrierOp::Sync, aligned: true, orders: Spaces::ALL };
            e.step(barrier, &[Value::FALSE; 3], 0)
        }
        ("s_sleep" | "s_sleep_var", _) => e.step(Kind::Yield, &[], 0),
        ("s_memtime" | "s_memrealtime", _) | ("s_sendmsg_rtn_b32" | "s_sendmsg_rtn_b64", GET_REALTIME) => {
            clock(e)
        }
        ("s_sendmsg_rtn_b32", GET_DOORBELL) => vec![Value::FALSE],
        ("s_getreg_b32" | "s_setreg_b32" | "s_setreg_imm32_b32", _) => {
            return Some(hardware_register(e, instruction));
        }
        ("s_round_mode", value) => return Some(set_mode(e, 0, 4, Some(value.into()))),
        ("s_denorm_mode", value) => return Some(set_mode(e, 4, 4, Some(value.into()))),
        // The host has answered a call before it is rung, and a wave arrives at a barrier when it waits there.
        ("s_sendmsg", INTERRUPT | RELEASE_REGISTERS) | ("s_barrier_signal", _) => Vec::new(),
        (
            "s_nop"
            | "v_nop"
            | "ds_nop"
            | "s_clause"
            | "s_delay_alu"
            | "s_setprio"
            | "s_wakeup"
            | "s_version"
            | "s_icache_inv"
            | "s_set_inst_prefetch_distance"
            | "s_incperflevel"
            | "s_decperflevel"
            | "s_ttracedata"
            | "s_ttracedata_imm",
            _,
        ) => Vec::new(),
        (name, _) if name.starts_with("s_wait") || name.contains("_prefetch_") => Vec::new(),
        _ => return None,
    };
    instruction.destination.inspect(|it| set_words(e, it, &result));
    Some(Ok(()))
}
