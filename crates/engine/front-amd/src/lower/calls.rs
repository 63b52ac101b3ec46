//! Calls and returns. A call copies the registers that any of the kernel's functions names, both ways.

use amdgpu::{Instruction, Target, scalar};
use ir::operation::IntOp;
use ir::{Kind, Probe, Service};

use super::addresses::from_flat;
use super::entry::scratch_descriptor;
use crate::allocator::StandIn;
use crate::body::{self, Body};
use crate::emitter::{Emitter, Value, Wave};
use crate::graph::{Action, Frame};
use crate::references;
use crate::registers::Register;

/// The registers that point there.
const STACK: u32 = 32;
const FRAME: u32 = 33;

#[derive(Default)]
pub(crate) struct Signature {
    parameters: Vec<Register>,
    results: Vec<Register>,
}

impl Signature {
    pub fn of<'b>(callees: impl Iterator<Item = &'b Body>, wave: Wave) -> Signature {
        // The services have their arguments in the first seven vector registers.
        let mut named = std::collections::BTreeSet::from_iter(
            (128..135).chain([scalar::VCC, scalar::VCC_HI, scalar::M0].map(u16::from)),
        );
        let mut written = named.clone();
        for instruction in callees.flat_map(Body::instructions) {
            let swaps = instruction.name.starts_with("v_swap");
            named.extend(
                references::operands(instruction)
                    .chain(references::results(instruction))
                    .flat_map(body::registers),
            );
            written.extend(
                references::results(instruction)
                    .chain(instruction.sources.iter().filter(|_| swaps))
                    .flat_map(body::registers),
            );
        }
        let exec = [scalar::EXEC, scalar::EXEC_HI].map(u16::from);
        named.extend(exec);
        // A function leaves these as they were.
        written.retain(|number| {
            !exec.contains(number)
                && !(STACK..=FRAME).contains(&u32::from(*number))
                && (wave.target != Target::Gfx90a || *number >= 4)
        });
        let variables = |number: u16| {
            let each = move |half| {
                number
                    .checked_sub(128)
                    .map_or(Register::Scalar(number as u8), |it| Register::Vector(it, half))
            };
            (0..if number < 128 { 1 } else { wave.halves as u8 }).map(each)
        };
        let [parameters, results] = [named, written].map(|set| set.into_iter().flat_map(variables).collect());
        Signature { parameters, results }
    }

    pub fn frame(&self) -> Frame {
        Frame { results: self.results.len() as u32, parameters: self.parameters.len() as u32, scratch: 0 }
    }
}

fn assign(e: &mut Emitter, register: Register, value: Value) {
    match register {
        Register::Scalar(number) => e.set_sgpr(number.into(), value),
        _ => e.write(register, value),
    }
}

/// The bytes of each thread's stack that a function takes, by how its first block moves the stack pointer.
fn frame_bytes(body: &Body) -> Option<u32> {
    let grows = |it: &&Instruction| {
        matches!(it.name, "s_add_i32" | "s_addk_i32")
            && it.destination.is_some_and(|it| it.value == amdgpu::Value::Scalar(STACK as u8))
    };
    let growth = body.instructions().take_while(|it| it.branch_target(0).is_none()).find(grows)?;
    let bytes = match growth.sources.get(1).map(|it| it.value) {
        Some(amdgpu::Value::Constant(bytes)) => bytes as i32,
        _ => growth.immediate.cast_signed().into(),
    };
    u32::try_from(bytes).ok()
}

pub(super) fn start_function(e: &mut Emitter, signature: &Signature) {
    for (&register, word) in signature.parameters.iter().zip(0..) {
        let value = e.node(Action::Parameter(word), &[], 1)[0];
        assign(e, register, value);
    }
    if e.target == Target::Gfx90a {
        (0..).zip(scratch_descriptor(e)).for_each(|(number, value)| e.set_sgpr(number, value));
    }
}

/// What a function leaves on the stack is unset for the next. The stack pointer is back at the frame's start.
pub(super) fn drop_frame(e: &mut Emitter, body: &Body) {
    // A function that calls none needn't move the pointer, and has all that lies beyond it.
    let names_stack = |it: &amdgpu::Operand| it.value == amdgpu::Value::Scalar(STACK as u8);
    let rest = || body.instructions().flat_map(references::operands).any(names_stack).then_some(1 << 30);
    let Some(bytes) = frame_bytes(body).or_else(rest) else { return };
    // On gfx90a the stack pointer counts the bytes of all 64 lanes.
    let (scale, size, top) =
        (if e.target == Target::Gfx90a { 6 } else { 0 }, e.wave.scratch_bytes, e.sgpr(STACK));
    let start = e.int_by(IntOp::ShiftRight, top, scale);
    let end = e.int_by(IntOp::Add, start, bytes >> scale);
    let range = [start, end].map(|it| e.int_by(IntOp::Min, it, size));
    for half in 0..e.halves() as u32 {
        let range = range.map(|it| e.int_by(IntOp::Add, it, half * size));
        e.step(Kind::Probe(Probe::DeadFrame), &range, 0);
    }
}

pub(super) fn call(e: &mut Emitter, signature: &Signature, target: [Value; 2]) {
    let ins: Vec<Value> =
        target.into_iter().chain(signature.parameters.iter().map(|&it| e.read(it))).collect();
    let results = e.step(Kind::CallIndirect, &ins, signature.results.len());
    signature.results.iter().zip(results).for_each(|(&register, value)| assign(e, register, value));
    e.end_instruction();
}

pub(super) fn return_to_caller(e: &mut Emitter, signature: &Signature) {
    for (&register, word) in signature.results.iter().zip(0..) {
        let value = e.read(register);
        e.node(Action::Result(word), &[value], 0);
    }
    e.end_block(Kind::Return, &[], &[]);
}

pub(super) fn serve(e: &mut Emitter, stand_in: StandIn) {
    for half in 0..e.halves() {
        e.set_half(half);
        let argument = [e.vgpr(0), e.vgpr(1)];
        let (service, ins, results) = match stand_in {
            StandIn::Allocate(None) => (Service::Allocate, argument, 2),
            StandIn::Allocate(Some(size)) => (Service::Allocate, [e.constant(size), e.constant(0)], 2),
            StandIn::Free => (Service::Free, from_flat(e, argument), 0),
        };
        (0..)
            .zip(e.masked(Kind::Service(service), &ins, results))
            .for_each(|(number, value)| e.set_vgpr(number, value));
    }
    e.end_instruction();
}
