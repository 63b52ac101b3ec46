//! Where the machine hands over to machine code.

use ir::code::{Code, Pc, Register};
use ir::simd::{RowId, Vectors};
use ir::{Kernel, Traps};
use machine::block::Block;
use machine::runner::{Context, Flow, Pause, Runner};
use machine::{Executor, Observer};

use crate::compiled::Compiled;
use crate::region::Guess;
use crate::session::Session;
use crate::{back_end, chain, passes};

/// One kernel's machine code. It has none if the options need the interpreter to see every step.
pub struct Jit(Option<Compiled>);

impl Jit {
    pub fn new(kernel: &Kernel) -> Jit {
        Jit(Compiled::new(kernel, &kernel.options))
    }

    /// For launches that have no observer.
    pub fn unwatched(kernel: &Kernel) -> Jit {
        Jit(Compiled::new(kernel, &ir::Options { checks: kernel.options.checks.none(), ..kernel.options }))
    }

    /// Whether some of the kernel has been compiled so far.
    pub fn has_machine_code(&self) -> bool {
        self.0.as_ref().is_some_and(Compiled::has_regions)
    }

    /// Leaves these instructions to the interpreter from now on.
    pub fn set_traps(&self, Traps(traps): &Traps) {
        self.0.iter().for_each(|compiled| compiled.end_regions_at((0..traps.len()).filter(|&pc| traps[pc])));
    }

    /// Whether machine code brings a register up to date before the step. It leaves out those that nothing needs.
    pub fn keeps(&self, code: &Code, pc: Pc, register: &Register) -> bool {
        let keeps = |&row: &u32| self.0.as_ref().is_none_or(|it| it.keeps(code, pc, RowId::new(row)));
        register.rows.iter().all(keeps)
    }
}

impl Executor for Jit {
    #[inline(always)]
    fn takes_loops(&self) -> bool {
        self.0.is_some()
    }

    #[inline(always)]
    fn run_path(&self, runner: &mut Runner, observer: &mut impl Observer) -> Result<Pc, Flow> {
        let pc = runner.path.pc;
        let (Some(compiled), Some(simd)) = (&self.0, back_end::simd(runner.cx.launched)) else {
            return Ok(pc);
        };
        if std::mem::take(&mut runner.warp.needs_interpreter) || !compiled.may_enter(pc, runner.path.lanes) {
            return Ok(pc);
        }
        // The next instruction ends a fault's excuse, but only in the interpreter.
        if compiled.is_debugged && (runner.path.excused || !runner.block.trace.allows_executor()) {
            return Ok(pc);
        }
        let mut session = Session::new(compiled, simd, observer);
        let stop = session.run(runner, pc, None)?;
        if stop.is_parked {
            session.unpark(runner.warp, runner.path.base);
        }
        Ok(stop.pc)
    }

    #[inline]
    fn run_warps(
        &self,
        block: &mut Block,
        cx: &mut Context,
        observer: &mut impl Observer,
        first: usize,
    ) -> (usize, Option<Pause>) {
        let (Some(compiled), Some(simd)) = (&self.0, back_end::simd(cx.launched)) else {
            return (first, None);
        };
        // A pause is large, and copying one that isn't there would wait for all the block's stores.
        let mut pause = None;
        let next = simd.apart(
            #[inline(always)]
            || {
                let may_chain = first == 0 && observer.allows_chain() && !compiled.is_debugged;
                let session = &mut Session::new(compiled, simd, observer);
                let chained = if may_chain { chain::run_chain(block, cx, session) } else { None };
                let (next, paused) = match chained {
                    Some(end) => end,
                    None => passes::run_passes(block, cx, session, first),
                };
                pause = paused;
                next
            },
        );
        (next, pause.map(|pause| *pause))
    }

    #[inline(always)]
    fn saw_split(&self, pc: Pc) {
        self.0.iter().for_each(|compiled| compiled.give_up(pc, Guess::Shape));
    }
}
