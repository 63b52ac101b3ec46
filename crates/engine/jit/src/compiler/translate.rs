//! Compiles a region: follows its steps, and sends each to the module for its kind.

use std::collections::BTreeMap;
use std::mem::offset_of;

use ir::asynchrony::AsyncOp;
use ir::code::{Pc, Step};
use ir::simd::{Row, RowId};
use ir::{Dim3, Kind, LaneMask, Special};
use rustc_hash::FxHashMap;

use super::state::{Banks, Compiler, Job, Pass, Run, Values, may_start_region};
use super::{access, branches, collectives, compute, edges, guards, matrices};
use crate::back_end;
use crate::masm::Register::A;
use crate::masm::{ScalarOp, Width};
use crate::region::{Reason, Region};
use crate::scratch::{in_scratch, lane_places};
use crate::shape::{Guard, Shape, UNIFORM};

/// How far a region reaches from its entry, either way.
const REACH: Pc = 3000;

pub fn compile(job: &Job) -> Option<Region> {
    let (pc, mut masm) = (job.arrival.pc, back_end::assembler(job.isa, lane_places()));
    let constants = job.function.constants.iter().map(|&(row, word)| (row, Shape::Constant(word)));
    let mut compiler = Compiler {
        job,
        file: masm.vectors(),
        pass: Pass::new(&mut *masm),
        masm,
        reach: pc.saturating_sub(REACH)..(pc + REACH).min(job.arrival.meeting).max(pc + 1),
        fixed: constants.collect(),
        invariants: Vec::new(),
        patterns: vec![Row::ZERO],
        homes: FxHashMap::default(),
        starts: BTreeMap::new(),
        slots: Vec::new(),
        unsettled: true,
        run: Run::default(),
        values: Values::default(),
        banks: Banks::default(),
        loop_banks: Banks::default(),
        pc,
        dying: Vec::new(),
        reserved: 0,
        temporaries: Default::default(),
    };
    let guards = if job.cautious { Vec::new() } else { guards::guess_shapes(&mut compiler) };
    while std::mem::take(&mut compiler.unsettled) {
        pass(&mut compiler, &guards);
    }
    let Compiler { mut masm, invariants, patterns, pass, .. } = compiler;
    let (retired, next) = Default::default();
    Some(Region {
        number: job.number,
        steps: pass.steps,
        invariants,
        guards,
        sites: pass.sites,
        _accesses: pass.accesses,
        _multiplications: pass.multiplications,
        patterns,
        text: masm.finish()?,
        retired,
        next,
    })
}

fn pass(compiler: &mut Compiler, guards: &[Guard]) {
    compiler.masm = back_end::assembler(compiler.job.isa, lane_places());
    (compiler.pass, compiler.pc) = (Pass::new(&mut *compiler.masm), compiler.job.arrival.pc);
    (compiler.values, compiler.banks) =
        (Values { whole: compiler.job.is_whole(), ..Values::default() }, Banks::default());
    compiler.run.instructions = 0;
    compiler.release();
    let door = compiler.masm.label();
    compiler.masm.keep(door);
    compiler.masm.bind(door);
    if !compiler.values.whole {
        compiler.masm.activate(false);
    }
    guards::test_guards(compiler, guards, Reason::Refused);
    edges::enter(compiler, compiler.job.arrival.pc);
    while let Some(start) = compiler.pass.ahead.pop_first() {
        (compiler.values, compiler.banks) = compiler.starts[&start].clone();
        if compiler.job.liveness.end_of_loop(start.pc).is_some() {
            compiler.loop_banks = compiler.banks;
        }
        let label = compiler.label_of(start);
        compiler.masm.bind(label);
        run_from(compiler, start.pc);
    }
    compiler.emit_endings();
}

fn run_from(compiler: &mut Compiler, start: Pc) {
    let (code, mut deaths) = (compiler.job.code, Vec::<(Pc, RowId)>::new());
    compiler.job.liveness.walk_back(code, start, |pc, live| {
        let step = &code.steps[pc as usize];
        let rows = code.operands(step).chain(code.results(step));
        deaths.extend(rows.filter(|&row| !live.contains(row)).map(|row| (pc, row)));
    });
    let end = compiler.job.liveness.end_of_run(start);
    compiler.run = Run { end: end.min(compiler.reach.end), ..Run::default() };
    compiler.job.nan_bits.walk_back(code, start, |pc, live| {
        compiler
            .run
            .any_nan
            .extend(Some(pc).filter(|_| !live.contains(code.steps[pc as usize].rows.outs[0])));
    });
    for pc in start..compiler.run.end {
        code.operands(&code.steps[pc as usize])
            .for_each(|row| compiler.run.readers.entry(row).or_default().push(pc));
    }
    for pc in start..end {
        compiler.pc = pc;
        compiler.dying =
            std::iter::from_fn(|| deaths.pop_if(|death| death.0 == pc)).map(|death| death.1).collect();
        if std::mem::take(&mut compiler.run.has_taken_next) {
            continue;
        }
        let next = deaths.iter().rev().take_while(|death| death.0 == pc + 1);
        compiler.run.dying_next = next.map(|death| death.1).collect();
        let step = compiler.step();
        let parks = compiler.parks_at(step) && compiler.values.whole;
        if !(may_start_region(step) || parks) || !compiler.reach.contains(&pc) {
            return compiler.leave(if may_start_region(step) { Reason::Edge } else { Reason::Step });
        }
        if compiler.is_trap(pc) {
            return compiler.leave(Reason::Step);
        }
        compiler.pass.steps += 1;
        if code.steps[pc as usize..].iter().take(2).any(|it| matches!(it.kind, Kind::Jump | Kind::Branch)) {
            count_instructions(compiler);
        }
        match step.kind {
            Kind::Point => compiler.run.instructions += 1,
            Kind::FrameAccess { .. } => {}
            Kind::Jump => return branches::jump_to(compiler, step.targets[0]),
            Kind::Branch => return branches::branch(compiler, step),
            Kind::Compute(_) if branches::compare_and_branch(compiler, step).is_some() => return,
            _ if parks => compiler.park(),
            _ => translate(compiler, step),
        }
        compiler.release();
        let dying = std::mem::take(&mut compiler.dying);
        compiler.discard(&dying);
    }
    count_instructions(compiler);
    edges::edge(compiler, end);
}

/// At the end of a run of steps. Until then, each site knows how many it adds.
fn count_instructions(compiler: &mut Compiler) {
    if let count @ 1.. = std::mem::take(&mut compiler.run.instructions) {
        compiler.masm.operate(ScalarOp::Add, Width::Word, in_scratch!(instructions).into(), count.into());
    }
}

fn translate(compiler: &mut Compiler, step: &Step) {
    let (out, uniform) = (step.rows.outs[0], Shape::Stepping(UNIFORM));
    match step.kind {
        Kind::Compute(operation) => compute::compute(compiler, step, operation),
        Kind::Load(transfer) | Kind::Store(transfer) | Kind::Atomic(transfer, _) => {
            access::access(compiler, step, transfer)
        }
        Kind::Collective(collective) => collectives::collective(compiler, step, collective),
        Kind::Probe(_)
        | Kind::Async(AsyncOp::InFlight { .. } | AsyncOp::Commit(_) | AsyncOp::Wait { .. })
            if !compiler.job.watched => {}
        Kind::Matrix(op) => matrices::matrix(compiler, step, op),
        Kind::Special(Special::Block(axis)) if compiler.has_homes() => {
            let offset = [offset_of!(Dim3, x), offset_of!(Dim3, y), offset_of!(Dim3, z)][usize::from(axis)];
            compiler.masm.load(Width::Word, A, in_scratch!(position).plus(offset).into());
            compiler.define_scalar(out, A, uniform);
        }
        Kind::Special(Special::ActiveLanes) if compiler.has_homes() && compiler.values.whole => {
            compiler.define(out, Shape::Constant(LaneMask::ALL.0))
        }
        Kind::Special(Special::ActiveLanes) if compiler.has_homes() => {
            compiler.masm.load(Width::LANES, A, in_scratch!(active).into());
            compiler.define_scalar(out, A, uniform);
        }
        Kind::Special(Special::Thread(_) | Special::Lane | Special::LaneMask { .. }) => {
            compiler.call_back(false)
        }
        Kind::Special(_) | Kind::Argument(_) | Kind::FrameAddress { .. } => compiler.call_back(true),
        _ => compiler.call_back(false),
    }
}
