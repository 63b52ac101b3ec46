//! The ways of running a kernel.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use warpstep_engine::*;

#[derive(Debug, Clone, Copy)]
pub struct Way {
    pub isa: Isa,
    pub native: Native,
    pub jobs: usize,
}

pub const REFERENCE: Way = Way { isa: Isa::Portable, native: Native::Never, jobs: 1 };

/// The ways on one core that differ from the reference in this mode.
pub fn others(mode: Mode) -> Vec<Way> {
    let isas = &Isa::available()[1..];
    assert!(
        !isas.is_empty(),
        "this processor lacks AVX2, so the vector paths and the machine code can't be tested"
    );
    let natives = if mode == Mode::Debug {
        &[Native::Never][..]
    } else {
        &[Native::Never, Native::WhenHot, Native::Always]
    };
    isas.iter().flat_map(|&isa| natives.iter().map(move |&native| Way { isa, native, jobs: 1 })).collect()
}

pub fn parse(text: &str) -> Arc<ptx::Module> {
    Arc::new(ptx::Module::parse("random", text.as_bytes()).unwrap())
}

impl Way {
    pub fn link(self, module: &Arc<ptx::Module>, (mode, checks): (Mode, Checks)) -> (Arc<Program>, Memory) {
        let mut memory = Memory::new(1 << 26);
        if checks.unset {
            memory.track_unset();
        }
        let options =
            Options { revision: Revision::Current, mode, isa: self.isa, native: self.native, checks };
        (
            Program::link(vec![module.clone()], options, &mut memory, &mut |_| Err(OutOfMemory)).unwrap(),
            memory,
        )
    }

    /// Runs the grid to its end. A debugger goes on from each fault.
    pub fn finish(self, grid: &mut Grid, memory: &mut Memory, mode: Mode) {
        let (workers, never) = (Workers::new(self.jobs.try_into().unwrap()), AtomicBool::new(false));
        let (traps, mut stalls) = (grid.kernel().traps(|_| false), 0);
        loop {
            let outcome = match mode {
                Mode::Debug => grid.debug(memory, Scope::Grid, &traps, (&mut |_| Lanes::NONE, None), &never),
                _ => grid.run(memory, &workers, &never),
            };
            stalls += u32::from(outcome == Outcome::Stalled);
            assert!(stalls < 100);
            if matches!(outcome, Outcome::Finished | Outcome::Failed(_)) {
                return;
            }
        }
    }
}
