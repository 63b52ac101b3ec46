//! Tests an access against its window, shows it to the checks, and leaves the host's address in `A`.

use std::mem::offset_of;

use ir::code::Step;
use ir::simd::Row;
use ir::{Kind, Space, Transfer};
use machine::patterns::{Logged, Patterned, following};
use machine::window::Window;

use super::exits::{Miss, active_lanes};
use super::expansion::Sink;
use super::formula::{Formula, splat};
use super::state::Compiler;
use crate::masm::Register::{A, B, C, D, Shared, Windows};
use crate::masm::{Address, Condition, Label, ScalarOp, Width};
use crate::region::{Guess, Reason, WatchedAccess};
use crate::scratch::{LOG, in_scratch, in_warp};
use crate::shape::{line, span};

/// The most that `each_lane` needs.
pub const TEMPORARIES: usize = 6;
const BELOW: Condition = Condition::Less { signed: false };
const AT_LEAST: Condition = Condition::AtLeast { signed: false };

/// `in_window!(step, field)`
macro_rules! in_window {
    ($step:expr, $($field:tt)+) => {
        Address::at(Windows, $step.window() * size_of::<Window>() + offset_of!(Window, $($field)+))
    };
}

/// The last offset in the step's object at which its access may start.
pub fn last_offset(step: &Step) -> Address {
    in_window!(step, span)
}

fn test_high(compiler: &mut Compiler, step: &Step, transfer: Transfer, miss: Label) {
    if transfer.space != Space::Shared {
        let high = compiler.scalar(step.rows.ins[1]);
        compiler.masm.jump_if((Condition::Unequal, Width::Word, in_window!(step, high).into(), high), miss);
    }
}

/// The space that a generic access has been going to, and must go to for the code to go on. Unoptimised code has no
/// other accesses, and the checks' shortcuts depend on the space.
pub fn space_of(compiler: &mut Compiler, step: &Step, transfer: Transfer) -> Space {
    let is_generic = transfer.space == Space::Generic && !transfer.strong && compiler.job.watched;
    let may_guess =
        is_generic && compiler.is_uniform(step.rows.ins[1]) && compiler.may_guess(Guess::SameSpace);
    let Some(window) = compiler.job.arrival.windows.filter(|_| may_guess).and_then(|it| it.get(step)) else {
        return transfer.space;
    };
    let (wrong, is_shared) =
        (compiler.side_exit(Reason::WrongGuess(Guess::SameSpace)), in_window!(step, shared));
    compiler.masm.load(Width::Byte, A, is_shared.into());
    if !window.shared {
        compiler.masm.jump_if((Condition::Unequal, Width::Word, A.into(), 0.into()), wrong);
        return Space::Global;
    }
    // Each launch starts with no windows.
    let cold = compiler.side_exit(Reason::Step);
    compiler.masm.jump_if((Condition::Equal, Width::Word, A.into(), 0.into()), cold);
    compiler.load_scalar(A, step.rows.ins[1]);
    compiler.masm.jump_if((Condition::Unequal, Width::Word, A.into(), in_window!(step, high).into()), wrong);
    Space::Shared
}

/// Adds the address of the object's first byte to `A`.
fn add_host(compiler: &mut Compiler, step: &Step, transfer: Transfer) {
    let masm = &mut compiler.masm;
    masm.operate(ScalarOp::Add, Width::Wide, A.into(), in_window!(step, region.host).into());
    if transfer.space == Space::Shared {
        masm.operate(ScalarOp::Add, Width::Wide, A.into(), Shared.into());
    } else if transfer.space == Space::Generic {
        masm.load(Width::Byte, B, in_window!(step, shared).into());
        masm.operate(ScalarOp::Mul, Width::Wide, B.into(), Shared.into());
        masm.operate(ScalarOp::Add, Width::Wide, A.into(), B.into());
    }
}

/// Gives `A` the position in the object that is `first` bytes from the address's scalar, and `B` that plus `span`.
fn positions(
    compiler: &mut Compiler,
    step: &Step,
    transfer: Transfer,
    (first, span): (i32, u32),
    miss: Label,
) {
    compiler.load_scalar(A, step.rows.ins[0]);
    compiler.masm.operate(ScalarOp::Sub, Width::Word, A.into(), in_window!(step, lowest).into());
    test_high(compiler, step, transfer, miss);
    let masm = &mut compiler.masm;
    if first != 0 {
        masm.operate(ScalarOp::Add, Width::Word, A.into(), first.cast_unsigned().into());
    }
    if transfer.size > 1 {
        masm.jump_if(
            (Condition::Overlap, Width::Word, A.into(), (u32::from(transfer.size) - 1).into()),
            miss,
        );
    }
    masm.load_address(B, Address::at(A, span as usize));
}

/// For accesses anywhere in a range that no check needs to see. It covers the inactive lanes too, so they may be read.
pub fn range(compiler: &mut Compiler, step: &Step, transfer: Transfer, range: (i32, u32), miss: Label) {
    positions(compiler, step, transfer, range, miss);
    compiler.masm.jump_if((AT_LEAST, Width::Wide, B.into(), in_window!(step, limit).into()), miss);
    add_host(compiler, step, transfer);
}

pub fn pattern(compiler: &mut Compiler, step: &Step, transfer: Transfer, offsets: &Row, miss: Miss) {
    if !compiler.job.watched {
        return range(compiler, step, transfer, (0, span(offsets)), miss.label);
    }
    let [unseen, departed, observed, located] = [(); 4].map(|()| compiler.masm.label());
    let access = describe(compiler, step, transfer, Some(offsets));
    // In a call, a read's site depends on the callers.
    let logs = matches!(
        (step.kind, transfer.space),
        (Kind::Load(_), Space::Shared | Space::Global) | (Kind::Store(_), Space::Global)
    ) && compiler.job.is_in_kernel();
    let is_scripted = is_scripted(compiler, transfer);
    positions(compiler, step, transfer, (0, span(offsets)), miss.label);
    if !is_scripted {
        compiler.masm.jump_if((BELOW, Width::Wide, B.into(), in_window!(step, limit).into()), unseen);
    }
    compiler.masm.jump_if((AT_LEAST, Width::Wide, B.into(), in_window!(step, end).into()), miss.label);
    if is_scripted || logs {
        identify(compiler, step, transfer, access);
    }
    if is_scripted {
        follow_script(compiler, departed);
        compiler.masm.begin_aside();
        compiler.masm.bind(departed);
        compiler
            .masm
            .jump_if((Condition::Unequal, Width::Wide, in_window!(step, limit).into(), 0.into()), unseen);
        if logs {
            log_read(compiler, step, observed);
            compiler.masm.jump(unseen);
        }
    } else if logs {
        log_read(compiler, step, observed);
        compiler.masm.begin_aside();
    }
    compiler.masm.bind(observed);
    compiler.masm.load(Width::Word, C, A.into());
    observe(compiler, access, miss);
    compiler.masm.jump(located);
    if is_scripted || logs {
        compiler.masm.end_aside();
    }
    compiler.masm.bind(unseen);
    add_host(compiler, step, transfer);
    compiler.masm.bind(located);
}

/// Under a debugger, every write to global memory must come through here once it is located. `A` is kept.
pub fn journal(compiler: &mut Compiler, step: &Step, transfer: Transfer, offsets: Option<&Row>, miss: Miss) {
    if !compiler.job.is_debugged || matches!(step.kind, Kind::Load(_)) || transfer.space == Space::Shared {
        return;
    }
    let (done, access) = (compiler.masm.label(), describe(compiler, step, transfer, offsets));
    compiler.masm.load(Width::Byte, B, in_window!(step, shared).into());
    compiler.masm.jump_if((Condition::Unequal, Width::Word, B.into(), 0.into()), done);
    compiler.masm.load(Width::Wide, C, A.into());
    compiler.masm.load(Width::Wide, B, access.into());
    compiler.call_observer(in_scratch!(call_backs.journal), miss);
    compiler.masm.bind(done);
}

fn is_scripted(compiler: &Compiler, transfer: Transfer) -> bool {
    transfer.space == Space::Shared && !transfer.strong && compiler.job.is_in_kernel()
}

fn describe(
    compiler: &mut Compiler,
    step: &Step,
    transfer: Transfer,
    offsets: Option<&Row>,
) -> *const WatchedAccess {
    let pattern = Patterned {
        offsets: offsets.copied().unwrap_or(Row::ZERO),
        pc: compiler.pc,
        size: transfer.size,
        is_line: transfer.size == 4 && offsets == Some(&line(4)),
        joined: offsets.map_or(0, |offsets| following(offsets, transfer.size.into())),
        window: step.window() as u32,
        is_global: transfer.space == Space::Global,
        is_store: matches!(step.kind, Kind::Store(_)),
    };
    let is_scripted = offsets.is_some() && is_scripted(compiler, transfer);
    &raw const **compiler.pass.accesses.push_mut(Box::new(WatchedAccess {
        pattern,
        span: offsets.map(span),
        is_scripted,
    }))
}

/// At the position in `C`.
fn observe(compiler: &mut Compiler, access: *const WatchedAccess, miss: Miss) {
    compiler.masm.load(Width::Wide, B, access.into());
    compiler.call_observer(in_scratch!(call_backs.observe), miss);
}

/// For the position in `A`, gives `B` and `C` the key and the place of its `Logged`.
fn identify(compiler: &mut Compiler, step: &Step, transfer: Transfer, access: *const WatchedAccess) {
    let masm = &mut compiler.masm;
    masm.load(Width::Wide, B, access.wrapping_byte_add(offset_of!(WatchedAccess, pattern)).into());
    masm.operate(ScalarOp::Or, Width::Wide, B.into(), in_warp!(number).into());
    masm.load(Width::Word, C, A.into());
    if transfer.space == Space::Shared {
        masm.operate(ScalarOp::Or, Width::Word, C.into(), in_window!(step, place).into());
    }
}

/// Counts the access, if it is the one that the observer expects.
fn follow_script(compiler: &mut Compiler, otherwise: Label) {
    let (lanes, masm) = (active_lanes(compiler), &mut compiler.masm);
    masm.load(Width::Wide, D, in_scratch!(expected).into());
    let fields = [
        (Width::Wide, offset_of!(Logged, key), B.into()),
        (Width::Word, offset_of!(Logged, place), C.into()),
        (Width::LANES, offset_of!(Logged, lanes), lanes),
    ];
    for (width, offset, wanted) in fields {
        masm.jump_if((Condition::Unequal, width, Address::at(D, offset).into(), wanted), otherwise);
    }
    masm.load_address(D, Address::at(D, size_of::<Logged>()));
    masm.store(Width::Wide, in_scratch!(expected), D.into());
}

/// Notes the read for the checks, without calling them, if its variable is quiet.
fn log_read(compiler: &mut Compiler, step: &Step, otherwise: Label) {
    let (lanes, masm, used) = (active_lanes(compiler), &mut compiler.masm, in_scratch!(logged_bytes));
    let field = |offset| in_scratch!(log).indexed(D, 0).plus(offset);
    masm.load(Width::Word, D, in_window!(step, quiet_bit).into());
    masm.jump_if((Condition::Disjoint, Width::Word, D.into(), in_scratch!(quiet).into()), otherwise);
    masm.load(Width::Word, D, used.into());
    masm.jump_if((AT_LEAST, Width::Word, D.into(), ((LOG * size_of::<Logged>()) as u32).into()), otherwise);
    masm.store(Width::Wide, field(offset_of!(Logged, key)), B.into());
    masm.store(Width::Word, field(offset_of!(Logged, place)), C.into());
    masm.store(Width::LANES, field(offset_of!(Logged, lanes)), lanes);
    masm.load_address(D, Address::at(D, size_of::<Logged>()));
    masm.store(Width::Word, used, D.into());
}

/// Tests every active lane's address, with room for `extra` bytes more, and leaves its offset in the scratch.
/// The others get 0. `A` gets the object's start.
pub fn each_lane(compiler: &mut Compiler, step: &Step, transfer: Transfer, extra: u32, miss: Miss) {
    let ([low, high, ..], formula, mut bound) = (step.rows.ins, &mut Formula::default(), last_offset(step));
    let limit = in_window!(step, limit);
    if compiler.job.watched {
        compiler.masm.load(Width::Byte, A, in_window!(step, size).into());
        compiler.masm.jump_if((Condition::Equal, Width::Word, A.into(), 0.into()), miss.label);
    } else {
        compiler.masm.jump_if(
            (Condition::AtMost { signed: false }, Width::Wide, limit.into(), extra.into()),
            miss.label,
        );
    }
    if extra != 0 {
        compiler.masm.load(Width::Word, A, std::mem::replace(&mut bound, in_scratch!(words)).into());
        compiler.masm.operate(ScalarOp::Sub, Width::Word, A.into(), extra.into());
        compiler.masm.store(Width::Word, bound, A.into());
    }
    let low = compiler.value(formula, low);
    let offsets = formula.sub(low, splat(in_window!(step, lowest)));
    let offsets = compiler.only_active(formula, offsets);
    let mut sinks =
        vec![(offsets, Sink::Row(in_scratch!(offsets))), (offsets, Sink::IfAbove(bound, miss.label))];
    sinks.extend(
        (transfer.size > 1).then(|| (offsets, Sink::IfAny(u32::from(transfer.size) - 1, miss.label))),
    );
    if compiler.is_uniform(high) {
        test_high(compiler, step, transfer, miss.label);
    } else if transfer.space != Space::Shared {
        let high = compiler.value(formula, high);
        let strays = formula.xor(high, splat(in_window!(step, high)));
        sinks.push((compiler.only_active(formula, strays), Sink::IfAny(u32::MAX, miss.label)));
    }
    compiler.expand(formula, &sinks);
    if compiler.job.watched {
        let (unseen, access) = (compiler.masm.label(), describe(compiler, step, transfer, None));
        compiler.masm.jump_if((Condition::Unequal, Width::Wide, limit.into(), 0.into()), unseen);
        compiler.masm.load(Width::Word, C, 0.into());
        observe(compiler, access, miss);
        compiler.masm.bind(unseen);
    }
    compiler.masm.load(Width::Word, A, 0.into());
    add_host(compiler, step, transfer);
}
