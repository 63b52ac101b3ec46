//! The machine alone, on kernels that are written in the IR.

use std::num::NonZeroUsize;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use ir::code::{Attributes, Item, Pc, Step, WholeWords};
use ir::operation::{Int, IntOp, Operation};
use ir::simd::Vectors;
use ir::tables::{Tables, Unsupported};
use ir::teams::Author;
use ir::*;
use memory::{Memory, Origin, Problem};
use warpstep_machine::block;
use warpstep_machine::fault::FaultKind;
use warpstep_machine::grid::{Grid, Outcome, Workers};
use warpstep_machine::launch::Launch;
use warpstep_machine::runner::{Context, Flow, Runner};
use warpstep_machine::turns::{BlockEnd, Debugging};
use warpstep_machine::{Bare, Executor, Observer, Plugins};

struct NoSource;

impl Source for NoSource {
    fn refusal(&self, _: CodeAddress, instruction: &Unsupported) -> String {
        instruction.reason.clone()
    }

    fn has_variable_at(&self, _: Address) -> bool {
        false
    }
}

/// Each thread passes a barrier, and stores its index in its word of the argument.
fn kernel() -> Arc<Kernel> {
    let [thread, low, high, at, zero, four] = [0, 1, 2, 3, 4, 5].map(Slot);
    let transfer = Transfer::weak(Space::Global, 4);
    let op =
        |kind, outs: &[Slot], ins: &[Slot]| Op { kind, outs: outs.into(), ins: ins.into(), statement: 0 };
    let ops = vec![
        op(Kind::Special(Special::Thread(0)), &[thread], &[]),
        op(Kind::Argument(0), &[low], &[]),
        op(Kind::Argument(4), &[high], &[]),
        op(Kind::Compute(Operation::Int(IntOp::MulAdd, Int::U32)), &[at], &[thread, four, low]),
        op(
            Kind::Barrier { op: BarrierOp::Sync, aligned: true, orders: ir::Spaces::ALL },
            &[],
            &[zero, zero, zero],
        ),
        op(Kind::Store(transfer), &[], &[at, high, thread]),
        op(Kind::Exit, &[], &[]),
    ];
    let slots = [Storage::Temporary; 4].into_iter().chain([0, 4].map(Storage::Constant)).collect();
    let function = Function { blocks: vec![Block { ops, ..Block::default() }], slots, ..Function::default() };
    let attributes = Attributes {
        item: Item { module: 0, index: 0 },
        address: Address(16),
        for_debugging: false,
        has_registers: false,
        author: Author::User,
        whole_words: WholeWords::Never,
        only_sleeps: false,
    };
    let mut builder = KernelBuilder::new(Options {
        revision: Revision::Current,
        native: Native::Never,
        mode: Mode::Run,
        isa: Isa::best(),
        checks: Checks::NONE,
    });
    builder.add(function, attributes, |_| {}).unwrap();
    Arc::new(builder.finish(Arc::new(NoSource), 0, Tables::default()))
}

/// Runs one block of 40 threads, with room for this many words.
fn run(words: u64, plugins: impl Plugins + 'static) -> (Outcome, Vec<u32>) {
    let mut memory = Memory::new(1 << 20);
    let array = memory.allocate(4 * words, Origin::Host(0)).unwrap();
    let line = |x| Dim3 { x, y: 1, z: 1 };
    let launch = Launch::new(line(1), line(40), array.0.to_le_bytes().into());
    let mut grid = Grid::new(kernel(), launch, Box::new(plugins), Arc::new(()));
    let outcome = grid.run(&mut memory, &Workers::new(NonZeroUsize::MIN), &AtomicBool::new(false));
    let bytes = memory.bytes(array, 4 * words).unwrap();
    (outcome, bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect())
}

#[test]
fn the_interpreter_alone_runs_a_kernel() {
    assert_eq!(run(40, Bare), (Outcome::Finished, (0..40).collect()));
}

#[test]
fn the_first_thread_past_the_end_fails_the_launch() {
    let (Outcome::Failed(fault), _) = run(35, Bare) else { panic!("the launch did not fail") };
    assert_eq!(fault.thread.thread.x, 35);
    assert!(matches!(fault.kind, FaultKind::Access { miss, .. } if miss.problem == Problem::OutOfBounds));
}

/// An observer and an executor, which note what they are told.
#[derive(Clone, Default)]
struct Notes(Arc<Mutex<Vec<String>>>);

impl Notes {
    fn add(&self, note: String) {
        self.0.lock().unwrap().push(note);
    }
}

impl Observer for Notes {
    fn before_step<S: Vectors>(&mut self, runner: &mut Runner, _: S, step: &Step) -> Result<(), Flow> {
        if let Kind::Store(_) = step.kind {
            self.add(format!("{} lanes store", runner.path.lanes.lanes().count()));
        }
        Ok(())
    }

    fn arrived(&mut self, _: u64, warp: usize, _: usize, _: bool) {
        self.add(format!("warp {warp} arrives"));
    }

    fn released(&mut self, _: usize, warps: u32, _: bool) {
        self.add(format!("warps {warps:b} go on"));
    }
}

/// It takes the second warp past its store.
impl Executor for Notes {
    fn run_path(&self, runner: &mut Runner, _: &mut impl Observer) -> Result<Pc, Flow> {
        let is_store = matches!(runner.code.steps[runner.path.pc as usize].kind, Kind::Store(_));
        Ok(runner.path.pc + Pc::from(is_store && runner.warp.number == 1))
    }
}

struct Noting {
    notes: Notes,
}

impl Plugins for Noting {
    fn observer(&self) -> Option<Box<dyn Observer>> {
        Some(Box::new(self.notes.clone()))
    }

    fn run(&self, block: &mut block::Block, cx: &mut Context, debugging: Option<&mut Debugging>) -> BlockEnd {
        block.run_with::<Notes>(cx, &self.notes, debugging)
    }
}

#[test]
fn an_observer_sees_in_order_what_an_executor_leaves_to_the_interpreter() {
    let notes = Notes::default();
    let (outcome, words) = run(40, Noting { notes: notes.clone() });
    assert_eq!((outcome, words), (Outcome::Finished, (0..32).chain([0; 8]).collect()));
    assert_eq!(
        *notes.0.lock().unwrap(),
        ["warp 0 arrives", "warp 1 arrives", "warps 11 go on", "32 lanes store"]
    );
}
