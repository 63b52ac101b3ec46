//! PTX text: parsed, its DWARF read, lowered, and run for a moment.

use std::hint::black_box;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use check::Finding;
use debuginfo::{DebugInfo, SourceFrame};
use engine::{Checks, Dim3, Grid, Memory, Mode, Native, Options, Origin, Outcome, Program, Workers};

use crate::seeds::{nvcc, test_file};

/// Small enough that filling it is quick.
pub const MEMORY_BYTES: u64 = 16 << 20;
const PATIENCE: Duration = Duration::from_millis(50);
const LARGEST_SEED: usize = 48 << 10;

/// The input's length picks among the engine's ways, since any edit may change that.
pub fn options_for(input: &[u8]) -> Options {
    let (mode, native, checks) = match input.len() % 4 {
        0 => (Mode::Run, Native::Never, Checks::NONE),
        1 => (Mode::Run, Native::Always, Checks::NONE),
        2 => (Mode::Check, Native::Never, Checks { strict: true, nan: true, ..Checks::USUAL }),
        _ => (Mode::Check, Native::Always, Checks::USUAL),
    };
    Options { revision: engine::Revision::Current, mode, native, checks, isa: engine::Isa::best() }
}

/// An endless kernel is no fault, as long as it can be interrupted.
pub fn run_briefly(grid: &mut Grid, memory: &mut Memory) -> Outcome {
    // One thread serves all launches, as waiting for a new one would take most of the time.
    thread_local! {
        static INTERRUPT: Arc<AtomicBool> = {
            let interrupt = Arc::new(AtomicBool::new(false));
            let shared = Arc::downgrade(&interrupt);
            let tick = move || shared.upgrade().map(|flag| flag.store(true, Ordering::Relaxed));
            std::thread::spawn(move || std::iter::from_fn(tick).for_each(|()| std::thread::sleep(PATIENCE)));
            interrupt
        };
    }
    let mut until_tick = |interrupt: &Arc<AtomicBool>| {
        interrupt.store(false, Ordering::Relaxed);
        grid.run(memory, &Workers::new(NonZeroUsize::MIN), interrupt)
    };
    // The first tick may come at once.
    match INTERRUPT.with(&mut until_tick) {
        Outcome::Interrupted => INTERRUPT.with(until_tick),
        outcome => outcome,
    }
}

pub fn run(input: &[u8]) -> Result<()> {
    let module = Arc::new(ptx::Module::parse("input", input)?);
    let described = read_dwarf(&engine::debug_info(module.clone()));
    engine::unsupported(&module)?;
    let (options, mut memory) = (options_for(input), Memory::new(MEMORY_BYTES));
    if options.checks.unset {
        memory.track_unset();
    }
    let buffer = memory.allocate(4096, Origin::Declared)?;
    let program =
        Program::link(vec![module.clone()], options, &mut memory, &mut |_| Err(engine::OutOfMemory))?;
    for function in module.functions.iter().filter(|function| function.is_kernel).take(3) {
        let Some(kernel) = program.kernel(&function.name)? else { continue };
        let mut arguments = Vec::new();
        for parameter in kernel.parameters() {
            let value = if parameter.size == 8 { buffer.0 } else { 5 };
            arguments.resize(parameter.offset as usize, 0);
            arguments.extend(value.to_le_bytes().into_iter().cycle().take(parameter.size as usize));
        }
        let [blocks, threads] =
            [2, if input.len().is_multiple_of(3) { 128 } else { 33 }].map(|x| Dim3 { x, y: 1, z: 1 });
        let launch =
            engine::Launch { dynamic_shared: 256, ..engine::Launch::new(blocks, threads, arguments) };
        let mut grid = Grid::new(kernel.clone(), launch);
        if run_briefly(&mut grid, &mut memory) != Outcome::Finished {
            grid.time_out(PATIENCE);
        }
        for fault in grid.take_faults() {
            black_box(
                Finding::from_fault(&fault, &kernel, &NoHost(program.clone())).map(|it| it.to_string()),
            );
        }
    }
    described
}

fn read_dwarf(info: &DebugInfo) -> Result<()> {
    for index in 0..info.module().functions().len() {
        black_box(debuginfo::demangle(&info.module().functions()[index].name));
        let Some(function) = info.function(index)? else { continue };
        info.signature(index)?;
        for statement in function.instructions().step_by(7) {
            info.frames_at(index, statement);
            for variable in function.variables(statement, 0)? {
                function.location(variable, statement)?;
                variable.ty()?.size();
                debugger::definition(&variable.ty()?)?;
            }
        }
    }
    Ok(info.globals().map(drop)?)
}

struct NoHost(Arc<Program>);

impl check::Host for NoHost {
    fn call_site(&self, _: u64) -> Vec<SourceFrame> {
        Vec::new()
    }

    fn call_name(&self, _: u64) -> &str {
        ""
    }

    fn program(&self, _: u64) -> Option<Arc<Program>> {
        Some(self.0.clone())
    }

    fn is_mapped(&self, _: engine::Address) -> bool {
        false
    }

    fn launch_site(&self) -> Option<u64> {
        None
    }
}

pub fn seeds() -> Result<Vec<Vec<u8>>> {
    let mut seeds = vec![std::fs::read(xtask::root().join("crates/ptx/tests/parsing/handwritten.ptx"))?];
    // One kernel for each instruction.
    let forms = std::fs::read_to_string(test_file("instructions/forms.ptx"))?;
    let (head, instructions) = forms.split_at(forms.find("  // # ").unwrap_or_default());
    let head: Vec<&str> = head.lines().filter(|line| !line.starts_with("//")).collect();
    let head = head.join("\n").replace("forms()", "forms(.param .u64 data)");
    let setup =
        ".shared .align 16 .b8 tile[512]; ld.param.u64 d, [data]; mov.u64 e, tile; mov.u32 s, %tid.x;";
    let instructions = instructions.lines().filter(|line| line.contains(';'));
    seeds
        .extend(instructions.map(|line| format!("{head}{setup}\n{line}\nst.u32 [d], r;\n}}\n").into_bytes()));

    for source in ["../../../examples/saxpy.cu", "../../../examples/sum.cu", "debug/control.cu"] {
        seeds.push(nvcc(source, "-ptx -G")?);
    }
    for source in [
        "findings/scenarios.cu",
        "hazards/scenarios.cu",
        "asynchrony/ampere.cu",
        "asynchrony/hopper.cu",
        "textures/bugs.cu",
        "matrices/kernels.cu",
        "instructions/language/main.cu",
    ] {
        let text = String::from_utf8(nvcc(source, "-ptx -arch=compute_90a")?)?;
        let items: Vec<&str> = text.split_inclusive("\n}\n").collect();
        let head = &text[..text.find(".address_size 64\n").unwrap_or_default()];
        let declarations = text.lines().filter(|line| line.starts_with('.') && line.ends_with(';'));
        for item in items.iter().filter_map(|item| item.get(item.rfind("\n.visible .entry")?..)) {
            let is_used =
                |line: &&str| line.split([' ', '[', ';']).any(|it| it.len() > 8 && item.contains(it));
            let used: Vec<&str> = declarations.clone().filter(is_used).collect();
            seeds.push(format!("{head}.address_size 64\n{}{item}", used.join("\n")).into_bytes());
        }
        seeds.extend(items.first().map(|first| first.as_bytes().to_vec()));
    }
    seeds.retain(|seed| seed.len() <= LARGEST_SEED);
    Ok(seeds)
}
