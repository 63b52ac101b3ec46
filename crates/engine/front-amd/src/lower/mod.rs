//! Lowers one function to a graph: follows its control flow, and sends each instruction to the module for its kind.

mod addresses;
mod calls;
mod entry;
mod grid_barrier;
mod lanes;
mod masks;
mod memory;
mod operands;
mod ordering;
mod scalar;
mod system;

use amdgpu::{Encoding, Instruction};
use ir::code::Item;
use ir::tables::{Refusal, Unsupported};
use ir::{Kind, Probe};
use rustc_hash::FxHashMap;

pub(crate) use self::addresses::LDS;
pub(crate) use self::calls::Signature;
use self::operands::{UNKNOWN, destination, pair, set_words, source, word};
use crate::body::Body;
use crate::counters::{self, Pending};
use crate::emitter::{EXEC, Emitter, VCC, Value, Wave};
use crate::graph::{Action, BlockId};
use crate::image::code_address;
use crate::program::Program;
use crate::registers::Register;

/// `s_trap`'s number for a debugger's breakpoint, which does nothing without one.
const DEBUG_TRAP: u16 = 3;
const CHANGED_ROUNDING: &str = "warpstep can't carry a changed rounding mode across a branch or a call";
const RETURN_ADDRESS: amdgpu::Value = amdgpu::Value::Scalar(30);

/// One function of a kernel.
pub(crate) struct Job<'a> {
    pub program: &'a Program,
    pub item: Item,
    pub body: &'a Body,
    pub wave: Wave,
    pub signature: &'a Signature,
    /// For the kernel itself: its description, and whether every lane of every wave has a thread.
    pub entry: Option<(&'a codeobject::Kernel, bool)>,
}

struct Lowering<'a> {
    job: &'a Job<'a>,
    e: Emitter,
    pending: Vec<Pending>,
    /// By their first statements.
    blocks: FxHashMap<usize, BlockId>,
    unlowered: Vec<usize>,
    refusals: &'a mut Vec<Refusal>,
}

/// Whether the block goes on after an instruction.
type Goes = Result<bool, String>;

pub(crate) fn function(job: &Job, refusals: &mut Vec<Refusal>) -> Emitter {
    let (mut e, symbol) = (Emitter::new(job.wave), job.program.function(job.item));
    e.start_block(0);
    match job.entry {
        Some((kernel, is_whole)) => entry::start_wave(&mut e, kernel, is_whole),
        None => calls::start_function(&mut e, job.signature),
    }
    e.end_instruction();
    if let Some(service) =
        job.program.images[job.item.module].stand_in(symbol).filter(|_| job.entry.is_none())
    {
        calls::serve(&mut e, service);
        calls::return_to_caller(&mut e, job.signature);
        return e;
    }
    let (pending, (blocks, unlowered)) =
        (counters::pending(job.body, job.entry.is_some()), Default::default());
    let mut this = Lowering { job, e, pending, blocks, unlowered, refusals };
    this.go_on(job.entry.map_or(symbol.address, |(kernel, _)| kernel.entry))
        .unwrap_or_else(|reason| this.refuse(0, reason));
    while let Some(start) = this.unlowered.pop() {
        this.block(start);
    }
    this.e.connect_blocks();
    this.e
}

impl Lowering<'_> {
    fn block_at(&mut self, address: u64) -> Result<BlockId, String> {
        let index = self.job.body.index_of(address).ok_or("it leads to no instruction of its function")?;
        Ok(*self.blocks.entry(index).or_insert_with(|| {
            self.unlowered.push(index);
            self.e.new_block()
        }))
    }

    fn go_on(&mut self, address: u64) -> Result<(), String> {
        let target = self.block_at(address)?;
        self.e.end_block(Kind::Jump, &[], &[target]);
        Ok(())
    }

    fn refuse(&mut self, index: usize, reason: String) {
        let (symbol, statement) =
            (self.job.program.function(self.job.item), self.job.body.statements.get(index));
        let opcode =
            statement.and_then(|it| it.instruction.as_ref().ok()).map_or(".long", |it| it.mnemonic).into();
        let line = statement.map_or(symbol.address, |it| it.address) as u32;
        let instruction = Unsupported { function: symbol.name.clone(), line, opcode, reason };
        self.refusals.push(Refusal { instruction, undefined: false });
        self.e.end_block(Kind::Refuse(self.refusals.len() as u32 - 1), &[], &[]);
    }

    fn block(&mut self, start: usize) {
        let statements = &self.job.body.statements;
        (self.e.wave, self.e.statement, self.e.indexed) = (self.job.wave, start as u32, 0);
        self.e.start_block(self.blocks[&start]);
        for (index, statement) in statements.iter().enumerate().skip(start) {
            self.e.statement = index as u32;
            self.observe(index);
            let goes = statement.instruction.as_ref().map_err(ToString::to_string).and_then(|instruction| {
                let (usual, before) = (self.job.wave.rounding, self.e.wave.rounding);
                let leaves =
                    statement.target.is_some() || matches!(instruction.name, "s_swappc_b64" | "s_setpc_b64");
                if leaves && before != usual {
                    return Err(CHANGED_ROUNDING.into());
                }
                if !self.instruction(index, instruction)? {
                    return Ok(false);
                }
                self.e.end_instruction();
                self.decide(instruction);
                let next = statements.get(index + 1).ok_or("the function has no instruction after it")?;
                if next.starts_block && self.e.wave.rounding != usual {
                    return Err(CHANGED_ROUNDING.into());
                }
                if next.starts_block { self.go_on(next.address).map(|()| false) } else { Ok(true) }
            });
            match goes {
                Ok(true) => {}
                Ok(false) => return,
                Err(reason) => return self.refuse(index, reason),
            }
        }
    }

    fn for_active_lanes(&mut self, kind: Kind) {
        for half in 0..self.e.halves() {
            self.e.set_half(half);
            self.e.masked(kind, &[], 0);
        }
        self.e.set_half(0);
    }

    /// Shows a debugger and the checks that an instruction starts.
    fn observe(&mut self, index: usize) {
        let checks = self.job.program.options.checks;
        if self.job.wave.pins_registers {
            self.e.step(Kind::Point, &[], 0);
        } else if checks.coverage {
            self.for_active_lanes(Kind::Point);
        }
        if let Some(load) = self.pending[index].load.filter(|_| checks.races) {
            self.for_active_lanes(Kind::Probe(Probe::EarlyRegister(load)));
        }
    }

    /// Changing the execution mask is how the code branches on a vector's values.
    fn decide(&mut self, instruction: &Instruction) {
        let is_exec = |it: amdgpu::Operand| it.value == amdgpu::Value::Scalar(EXEC as u8);
        let decides = instruction.name.starts_with("v_cmpx")
            || instruction.name.contains("exec_b")
            || instruction.destination.is_some_and(is_exec);
        for half in (0..self.e.halves()).filter(|_| decides && self.job.program.options.checks.unset) {
            self.e.set_half(half);
            let exec = self.e.exec(half);
            self.e.node(Action::Decide, &[exec], 0);
        }
        self.e.set_half(0);
    }

    fn instruction(&mut self, index: usize, instruction: &Instruction) -> Goes {
        let (e, statement, pending) = (&mut self.e, &self.job.body.statements[index], self.pending[index]);
        let next = statement.address + u64::from(instruction.size);
        if pending.has_stores
            && counters::drains_stores(instruction)
            && ordering::releases_by_waiting(e.target)
        {
            e.node(Action::Drained, &[], 0);
        }
        match instruction.name {
            "s_getpc_b64" => {
                let taken = statement
                    .reference
                    .map(|it| self.job.program.address_of(self.job.item.module, it.target));
                let address = e.address(taken.unwrap_or(code_address(next)));
                set_words(e, destination(instruction)?, &address);
            }
            // The address is complete already.
            _ if statement.reference.is_some() => {}
            _ if let Some(target) = statement.target => {
                return self.branch(instruction, target, next).map(|()| false);
            }
            "s_swappc_b64" | "s_call_b64" | "s_setpc_b64" => {
                return self.call(instruction, statement.address, next);
            }
            "s_trap" if instruction.immediate == DEBUG_TRAP => {}
            "s_trap" | "s_sethalt" => {
                self.for_active_lanes(Kind::Trap);
                self.e.end_block(Kind::Trap, &[], &[]);
                return Ok(false);
            }
            "s_endpgm" => {
                e.end_block(Kind::Exit, &[], &[]);
                return Ok(false);
            }
            "s_set_gpr_idx_on" => {
                let index = word(e, source(instruction, 0)?, 0);
                e.set_sgpr(amdgpu::scalar::M0.into(), index);
                e.indexed = instruction.immediate as u8 & 15;
            }
            "ds_gws_barrier" => grid_barrier::lower(e, instruction)?,
            "s_set_gpr_idx_off" => e.indexed = 0,
            _ if let Some(fence) = ordering::fence(instruction, pending) => {
                fence.inspect(|&fence| _ = e.step(Kind::Fence(fence), &[], 0));
            }
            _ => lower_operation(e, instruction, pending)?,
        }
        Ok(true)
    }

    fn branch(&mut self, instruction: &Instruction, target: u64, next: u64) -> Result<(), String> {
        let (truth, is_taken) = match instruction.name.strip_prefix("s_cbranch_") {
            None => return self.go_on(target),
            Some(test @ ("scc0" | "scc1")) => (self.e.read(Register::Scc), test == "scc1"),
            Some(test @ ("vccz" | "vccnz")) => (self.e.any(VCC), test == "vccnz"),
            Some(test @ ("execz" | "execnz")) => (self.e.any(EXEC), test == "execnz"),
            Some(_) => return Err(UNKNOWN.into()),
        };
        if [target, next].iter().any(|&it| self.job.body.index_of(it).is_none()) {
            return Err("it leads to no instruction of its function".into());
        }
        let [yes, no] = if is_taken { [target, next] } else { [next, target] };
        let targets = [self.block_at(yes)?, self.block_at(no)?];
        let skips = instruction.name.contains("exec") && yes != no && !self.job.wave.pins_registers;
        self.e.graph.blocks[self.e.block].skips_to = skips.then_some(targets[1]);
        self.e.end_block(Kind::Branch, &[truth], &targets);
        Ok(())
    }

    fn call(&mut self, instruction: &Instruction, address: u64, next: u64) -> Goes {
        let (e, &Job { program, item, signature, .. }) = (&mut self.e, self.job);
        let is_last = instruction.name == "s_setpc_b64";
        if is_last && self.job.entry.is_some() {
            return Err("a kernel has no caller".into());
        }
        if !is_last || source(instruction, 0)?.value != RETURN_ADDRESS {
            let target: [Value; 2] = match instruction.branch_target(address) {
                Some(target) => e.address(code_address(target)),
                None => pair(e, source(instruction, 0)?),
            };
            let back = e.address(code_address(next));
            instruction.destination.inspect(|it| set_words(e, it, &back));
            e.end_instruction();
            let callee =
                e.known(target[0]).and_then(|it| program.code_objects()[item.module].symbol_at(it.into()));
            match callee.and_then(|it| program.images[item.module].stand_in(it)) {
                Some(service) => calls::serve(e, service),
                None => calls::call(e, signature, target),
            }
        }
        if is_last && program.options.checks.unset {
            calls::drop_frame(e, self.job.body);
        }
        if is_last {
            calls::return_to_caller(e, signature);
        }
        Ok(!is_last)
    }
}

/// An instruction that concerns neither control flow nor its neighbours.
fn lower_operation(e: &mut Emitter, instruction: &Instruction, pending: Pending) -> Result<(), String> {
    use Encoding::*;
    match (instruction.name, instruction.encoding) {
        _ if let Some(lowered) = system::lower(e, instruction) => lowered,
        ("v_readlane_b32" | "v_readfirstlane_b32", _) => lanes::read_lane(e, instruction),
        ("v_writelane_b32", _) => lanes::write_lane(e, instruction),
        ("v_movrels_b32" | "s_movrels_b32" | "s_movrels_b64", _) => {
            lanes::move_indexed(e, instruction, [true, false])
        }
        ("v_movreld_b32" | "s_movreld_b32" | "s_movreld_b64", _) => {
            lanes::move_indexed(e, instruction, [false, true])
        }
        ("v_movrelsd_b32", _) => lanes::move_indexed(e, instruction, [true, true]),
        ("v_mov_b32", _) if e.indexed != 0 => {
            lanes::move_indexed(e, instruction, [1, 8].map(|bit| e.indexed & bit != 0))
        }
        (_, encoding) if encoding.is_vector_alu() && e.indexed != 0 => {
            Err("warpstep indexes registers only in moves".into())
        }
        ("ds_bpermute_b32" | "ds_bpermute_fi_b32", _) => lanes::pull(e, instruction),
        ("ds_permute_b32", _) => lanes::push(e, instruction),
        ("ds_swizzle_b32", _) => lanes::swizzle(e, instruction),
        (_, encoding) if encoding.is_vector_alu() => crate::vector::lower(e, instruction),
        (_, Smem | Ds | Flat | Global | Scratch | Buffer | TypedBuffer) => {
            memory::lower(e, instruction, pending)
        }
        (name, _) if name.contains("_f32") || name.contains("_f16") => {
            crate::vector::scalar_float(e, instruction)
        }
        _ => masks::lower(e, instruction).map_or_else(|| scalar::lower(e, instruction), Ok),
    }
}
