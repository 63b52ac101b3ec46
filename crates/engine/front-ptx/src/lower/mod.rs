//! PTX to IR. This file walks a function's statements; `emit`, `operands`, `scopes` and `frame` keep its
//! state, and the others each know a family of instructions.
//!
//! An instruction that can't be lowered becomes a `Refuse`, so it stops only the launches that reach it.

mod access;
mod accumulators;
mod alignment;
mod bulk;
mod cluster;
mod compare;
mod contraction;
mod control;
mod convert;
mod copies;
mod detour;
mod elementary;
mod emit;
mod float;
mod frame;
mod integer;
mod literals;
mod logic;
mod mbarrier;
mod members;
mod mma;
mod names;
mod offload;
mod opcode;
mod operands;
mod packed;
mod partial;
mod refusal;
mod scopes;
mod special;
mod sync;
mod texture;
mod video;
mod wgmma;
mod wmma;

use ir::code::Item;
use ir::operation::Operation;
use ir::tables::{Refusal, Tables, Unsupported};
use ir::{Block, Function, Kind, Op, Slot, Special};
use ptx::{Instruction, Operand, Statement, Type};
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use crate::lower::emit::{Ending, Lowering};
use crate::lower::opcode::Opcode;
use crate::lower::refusal::{Lowered, Reason, refuse};
use crate::program::{LinkError, Program};

pub use frame::Parameter;
pub(crate) use frame::parameter_layout;
pub(crate) use literals::literal_bits;
pub(crate) use names::{Names, VariableLocation};

pub(crate) fn function(
    program: &Program,
    item: Item,
    tables: &mut Tables,
) -> Result<(Function, Names), LinkError> {
    let body = program.modules()[item.module].body(item.index)?;
    let statements = body.map_or(&[][..], |body| &body.statements);
    let mut function = Function { blocks: vec![Block::default()], ..Function::default() };
    tables.is_described =
        program.modules().iter().flat_map(|module| &module.target).any(|word| word == "sm_90a");
    let mut lowering = Lowering {
        program,
        item,
        tables,
        scopes: scopes::Scopes::new(statements, &mut function.blocks),
        function,
        names: Names::default(),
        frame: frame::FrameState::new(statements),
        constants: FxHashMap::default(),
        carry: None,
        intents: offload::intents(program, item, statements),
        contractions: if program.fuses(item.module) {
            contraction::find(statements)
        } else {
            Default::default()
        },
        member_bounds: members::bounds(program, item),
        factors: FxHashMap::default(),
        block: 0,
        statement: 0,
        pending: Vec::new(),
        ending: None,
        rejoin: None,
        registers: Vec::new(),
    };
    lowering.declare_parameters()?;
    if program.options.mode != ir::Mode::Run && alignment::may_copy_in_bulk(&program.modules()[item.module]) {
        alignment::note_rounding(&mut lowering, statements);
    }
    // Jumps that the source doesn't spell out belong to the instruction after them.
    let is_instruction = |statement: &Statement| matches!(statement, Statement::Instruction(_));
    let mut next_instruction = 0;
    for (index, statement) in statements.iter().enumerate() {
        if next_instruction < index || index == 0 {
            let ahead = statements[index..].iter().position(is_instruction);
            next_instruction = ahead.map_or(usize::MAX, |ahead| index + ahead);
            lowering.statement = ahead.map_or(lowering.statement, |_| next_instruction as u32);
        }
        lower_statement(&mut lowering, statement, index as u32)?;
    }
    lowering.end_block(Ending::plain(control::return_kind(&lowering)));
    accumulators::watch_registers(&mut lowering);
    if lowering.debugging() {
        lowering.function.anonymous = lowering.names.anonymous(program.debug_info(item.module), item.index);
    }
    Ok((lowering.function, lowering.names))
}

fn lower_statement<'a>(
    lowering: &mut Lowering<'a>,
    statement: &'a Statement,
    index: u32,
) -> Result<(), LinkError> {
    match statement {
        Statement::Open => lowering.open_scope(),
        Statement::Close => lowering.close_scope(index),
        Statement::Declare(variable) => lowering.declare(variable, index)?,
        Statement::Label(name) => {
            let Some(block) = lowering.scopes.define_label(name, index) else {
                return Err(lowering.malformed(index, format!("the label {name} is defined twice")));
            };
            lowering.end_block(Ending::jump(block));
            lowering.block = block;
        }
        Statement::Instruction(instruction) => lower_guarded(lowering, instruction),
        Statement::BranchTargets { .. } | Statement::Loc(_) => {}
    }
    Ok(())
}

fn lower_guarded<'a>(lowering: &mut Lowering<'a>, instruction: &'a Instruction) {
    if lowering.debugging() || lowering.program.options.checks.coverage {
        lowering.emit(Kind::Point, &[], &[]);
    }
    offload::prepare_intent(lowering);
    let guard = instruction.guard.as_ref().map(|guard| match guard {
        Operand::Not(name) => Ok((lowering.source(&Operand::Name(name.clone()), Type::Pred)?[0], false)),
        _ => Ok((lowering.source(guard, Type::Pred)?[0], true)),
    });
    lowering.function.blocks[lowering.block].ops.append(&mut lowering.pending);
    let (guard, outcome) = match guard.transpose() {
        Ok(guard) => (guard, lower_instruction(lowering, instruction)),
        Err(reason) => (None, Err(reason)),
    };
    if let Err(reason) = outcome {
        lowering.pending.clear();
        lowering.ending = Some(Ending::plain(refusal(lowering, instruction, reason)));
    }
    offload::apply_intent(lowering);
    let ending = lowering.ending.take();
    // `activemask` would notice if the lanes that its guard turns off ran it too.
    let harmless = |op: &Op| op.kind.is_pure() && op.kind != Kind::Special(Special::ActiveLanes);
    match guard {
        None => lowering.place(ending),
        Some(guard) if ending.is_none() && lowering.pending.iter().all(harmless) => {
            select_results(lowering, guard);
            lowering.place(None);
        }
        Some(guard) => branch_around(lowering, guard, ending),
    }
    lowering.end_detour();
}

fn refusal(lowering: &mut Lowering, instruction: &Instruction, reason: Reason) -> Kind {
    let instruction = Unsupported {
        function: lowering.program.function(lowering.item).name.to_string(),
        line: instruction.line,
        opcode: instruction.opcode.to_string(),
        reason: reason.text,
    };
    lowering.tables.refusals.push(Refusal { instruction, undefined: reason.undefined });
    Kind::Refuse(lowering.tables.refusals.len() as u32 - 1)
}

fn lower_instruction<'a>(lowering: &mut Lowering<'a>, instruction: &'a Instruction) -> Lowered {
    let (op, operands) = (&mut Opcode::new(&instruction.opcode), &instruction.operands[..]);
    match op.name {
        "add" | "min" | "max" if op.has_int_pairs() => packed::int_pairs(lowering, op, operands),
        "cvt" if op.has_byte_pairs() => packed::byte_pairs(lowering, op, operands),
        "add" | "sub" | "mul" | "mad" | "div" | "abs" | "neg" | "min" | "max" if !op.has_float_type() => {
            integer::integer(lowering, op, operands)
        }
        "addc" | "subc" | "madc" | "rem" | "mul24" | "mad24" | "sad" => {
            integer::integer(lowering, op, operands)
        }
        "add" | "sub" | "mul" | "mad" | "fma" | "div" | "abs" | "neg" | "min" | "max" | "rcp" | "sqrt"
        | "rsqrt" | "sin" | "cos" | "lg2" | "ex2" | "tanh" => float::float(lowering, op, operands),
        "copysign" => float::copy_sign(lowering, op, operands),
        "testp" => float::classify(lowering, op, operands),
        "and" | "or" | "xor" | "not" | "cnot" => logic::logic(lowering, op, operands),
        "shl" | "shr" | "popc" | "clz" | "bfind" | "brev" | "bfe" | "bfi" => {
            logic::bit_field(lowering, op, operands)
        }
        "lop3" => logic::truth_table(lowering, op, operands),
        "shf" | "prmt" | "fns" | "bmsk" | "szext" | "dp4a" | "dp2a" => {
            logic::word_function(lowering, op, operands)
        }
        "set" | "setp" => compare::compare(lowering, op, operands),
        "selp" | "slct" => compare::select(lowering, op, operands),
        "mov" => convert::mov(lowering, op, operands),
        "cvt" => convert::convert(lowering, op, operands),
        "cp" => copies::asynchronous_copy(lowering, op, operands),
        "st" | "red" if op.has("async") => copies::asynchronous_store(lowering, op, operands),
        "mbarrier" => mbarrier::mbarrier(lowering, op, operands),
        "tensormap" => bulk::tensor_map(lowering, op, operands),
        "barrier" if op.has("cluster") => cluster::cluster_barrier(lowering, op),
        "mapa" | "getctarank" => cluster::cluster_address(lowering, op, operands),
        "isspacep" if op.has("shared::cluster") => cluster::in_cluster(lowering, op, operands),
        "elect" => cluster::elect(lowering, op, operands),
        // Registers never run out.
        "setmaxnreg" => return Ok(()),
        "griddepcontrol" => cluster::grid_dependency(lowering, op),
        "cvta" | "isspacep" => convert::address_space(lowering, op, operands),
        "ld" | "ldu" => lowering.load(op, operands, instruction.unused_bytes),
        "st" => lowering.store(op, operands),
        "atom" | "red" => lowering.atomic(op, operands),
        "tex" | "tld4" => texture::fetch(lowering, op, operands),
        "txq" | "suq" => texture::texture_query(lowering, op, operands),
        "suld" | "sust" | "sured" => texture::surface(lowering, op, operands),
        "membar" | "fence" => bulk::proxy_fence(lowering, op, operands).and_then(|()| lowering.fence(op)),
        "bar" | "barrier" => sync::barrier(lowering, op, operands),
        "shfl" | "vote" | "match" | "redux" | "activemask" => sync::collective(lowering, op, operands),
        "bra" | "brx" | "ret" | "exit" | "trap" | "brkpt" => control::transfer(lowering, op, operands),
        "mma" => mma::multiply_matrices(lowering, op, operands),
        "ldmatrix" | "stmatrix" | "movmatrix" => mma::move_tiles(lowering, op, operands),
        "wmma" => wmma::warp_matrix(lowering, op, operands),
        "wgmma" => wgmma::warpgroup_matrix(lowering, op, operands),
        "call" => control::call(lowering, op, operands),
        "alloca" | "stacksave" | "stackrestore" => control::stack(lowering, op, operands),
        // Hints about caches and time change no result.
        "prefetch" | "prefetchu" | "applypriority" | "discard" | "nanosleep" | "pmevent" => return Ok(()),
        "createpolicy" => return lowering.assign_constant(operands.first(), Type::B64, 0),
        name if name.starts_with('v') => video::video(lowering, op, operands),
        _ => Err(refuse("this instruction is not supported")),
    }?;
    op.finish()
}

/// A guarded computation runs in all lanes, and each keeps the result or its old value.
fn select_results(lowering: &mut Lowering, (truth, sense): (Slot, bool)) {
    let mut renamed: Vec<(Slot, Slot)> = Vec::new();
    let mut ops = std::mem::take(&mut lowering.pending);
    for op in &mut ops {
        for slot in &mut op.ins {
            *slot = renamed.iter().find(|(old, _)| old == slot).map_or(*slot, |(_, new)| *new);
        }
        for slot in &mut op.outs {
            if lowering.registers[slot.index()] {
                let new = lowering.temporary();
                renamed.retain(|(old, _)| old != slot);
                renamed.push((std::mem::replace(slot, new), new));
            }
        }
    }
    lowering.pending = ops;
    // The instruction may write its own guard, which must change last.
    renamed.sort_by_key(|(old, _)| *old == truth);
    for (old, new) in renamed {
        lowering.compute(
            Operation::Select,
            &[old],
            &if sense { [truth, new, old] } else { [truth, old, new] },
        );
    }
}

fn branch_around(lowering: &mut Lowering, (truth, sense): (Slot, bool), ending: Option<Ending>) {
    let direct = ending.as_ref().filter(|ending| ending.kind == Kind::Jump).map(|jump| jump.targets[0]);
    let (taken, rest) = (direct.unwrap_or_else(|| lowering.new_block()), lowering.new_block());
    let targets = if sense { smallvec![taken, rest] } else { smallvec![rest, taken] };
    lowering.end_block(Ending { kind: Kind::Branch, ins: smallvec![truth], targets });
    if direct.is_none() {
        lowering.block = taken;
        lowering.place(None);
        lowering.end_block(ending.unwrap_or(Ending::jump(rest)));
    }
    lowering.block = rest;
}
