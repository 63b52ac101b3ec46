//! Every way of running a kernel leaves the same memory and finds the same faults as the portable
//! interpreter, on random kernels. `KERNELS=100000` tries more of them.

mod ahead;
mod edges;
mod harmless;
mod kernel;
mod late;
mod matrices;
mod proofs;
mod ways;

use std::sync::Arc;

use kernel::{ARRAY_BYTES, EDGES, RESULT_WORDS, Random};
use warpstep_engine::*;
use ways::{REFERENCE, Way, others, parse};

const BLOCKS: u32 = 3;
/// So many that a worker takes several at once, and a chain goes on from one to the next.
const MANY_BLOCKS: u32 = 32;
const SHAPES: &[[u32; 2]] = &[[32, 1], [64, 1], [128, 1], [16, 4], [8, 8], [32, 3], [4, 16], [40, 1], [7, 5]];

struct Seen {
    memory: Vec<u8>,
    faults: Vec<Fault>,
    footprint: String,
}

/// Launches the kernel several times, so that code that was compiled for one launch meets another.
fn run(module: &Arc<ptx::Module>, seed: u64, setting: (Mode, Checks), way: Way) -> Seen {
    let ((program, mut memory), random) = (way.link(module, setting), &mut Random::new(seed));
    let blocks = if setting.0 == Mode::Run && seed.is_multiple_of(4) { MANY_BLOCKS } else { BLOCKS };
    let sizes = [ARRAY_BYTES, ARRAY_BYTES, blocks as usize * 128 * RESULT_WORDS * 4].map(|size| size as u64);
    let arrays = sizes.map(|size| memory.allocate(size, Origin::Host(0)).unwrap());
    for array in &arrays[..2] {
        let set = random.pick(&[ARRAY_BYTES, ARRAY_BYTES, ARRAY_BYTES, 256]);
        for word in memory.bytes_mut(*array, set as u64).unwrap().chunks_mut(4) {
            let choices = [random.word(), random.pick(EDGES), random.word() % 300];
            word.copy_from_slice(&random.pick(&choices).to_le_bytes());
        }
    }
    let (mut faults, mut footprint) = (Vec::new(), String::new());
    let mut shape = random.pick(SHAPES);
    for _ in 0..3 {
        let mut arguments: Vec<u8> = arrays.iter().flat_map(|array| array.0.to_le_bytes()).collect();
        arguments.extend(random.pick(&[3, 3, 8, 100, !0, 0x7fff_ffe8_u32]).to_le_bytes());
        let mut launch =
            Launch::new(Dim3 { x: blocks, y: 1, z: 1 }, Dim3 { x: shape[0], y: shape[1], z: 1 }, arguments);
        launch.keep_footprint = random.below(4) == 0;
        let mut grid = Grid::new(program.kernel("random").unwrap().unwrap(), launch);
        way.finish(&mut grid, &mut memory, setting.0);
        faults.extend(grid.take_faults());
        footprint += &format!("{:?}", grid.take_footprint());
        shape = [shape, random.pick(SHAPES)][random.below(2)];
    }
    for fault in &mut faults {
        match &mut fault.kind {
            FaultKind::Unsupported(text) => panic!("{text}"),
            // Each link has a number of its own.
            FaultKind::Hazard(Hazard::Unset { source, .. }) => Arc::make_mut(source).program = 0,
            _ => {}
        }
    }
    let bytes = arrays.iter().zip(sizes).flat_map(|(&array, size)| memory.bytes(array, size).unwrap());
    Seen { memory: bytes.copied().collect(), faults, footprint }
}

fn kernel_count() -> u64 {
    std::env::var("KERNELS").map_or(200, |count| count.parse().unwrap())
}

fn difference(seen: &Seen, wanted: &Seen, way: Way) -> Option<String> {
    let mut words = seen.memory.chunks(4).zip(wanted.memory.chunks(4)).enumerate();
    if let Some((word, (a, b))) = words.find(|(_, (a, b))| a != b) {
        return Some(format!("word {word} is {a:x?} and not {b:x?}"));
    }
    if seen.faults != wanted.faults {
        let same = seen.faults.iter().zip(&wanted.faults).take_while(|(a, b)| a == b).count();
        return Some(format!("found {:?}\nand not {:?}", seen.faults.get(same), wanted.faults.get(same)));
    }
    // Which of several readers a footprint names depends on the order of blocks.
    if way.jobs == 1 && seen.footprint != wanted.footprint {
        return Some("the footprints differ".into());
    }
    None
}

/// The kernel without the plain instructions that it doesn't need in order to differ.
fn shrunk(text: &str, differs: impl Fn(&str) -> bool) -> String {
    let mut lines: Vec<&str> = text.lines().collect();
    for index in (0..lines.len()).rev() {
        if lines[index].starts_with(char::is_alphabetic)
            && !lines[index].contains([':', '}'])
            && !lines[index].contains("results")
        {
            let line = std::mem::take(&mut lines[index]);
            lines[index] = if differs(&lines.join("\n")) { "" } else { line };
        }
    }
    lines.retain(|line| !line.is_empty());
    lines.join("\n")
}

fn is_race(fault: &Fault) -> bool {
    matches!(fault.kind, FaultKind::Hazard(Hazard::Race(_)))
}

#[test]
fn random_kernels_run_alike_in_every_way() {
    let count = kernel_count();
    let (mut clean, mut racy, mut out_of_bounds) = (0, 0, 0);
    for seed in 0..count {
        let text = kernel::random(&mut Random::new(seed));
        let module = parse(&text);
        let strict = Checks { strict: seed % 4 == 0, ..Checks::USUAL };
        for setting in [
            (Mode::Run, Checks::NONE),
            (Mode::Check, Checks::NONE),
            (Mode::Check, strict),
            (Mode::Debug, Checks::NONE),
        ] {
            let wanted = run(&module, seed, setting, REFERENCE);
            // A debugger's code is lowered apart, and its warps take other turns once one has a fault.
            if setting.0 == Mode::Debug && wanted.faults.is_empty() {
                let checked = run(&module, seed, (Mode::Check, Checks::NONE), REFERENCE);
                assert!(checked.memory == wanted.memory, "kernel {seed} differs in the debugger:\n{text}");
            }
            // Only a kernel without races is bound to behave the same on several cores.
            let spread = Way { isa: Isa::best(), native: Native::Always, jobs: 2 };
            let spread = (setting.1.races && wanted.faults.is_empty()).then_some(spread);
            for way in others(setting.0).into_iter().chain(spread) {
                if difference(&run(&module, seed, setting, way), &wanted, way).is_some() {
                    let differs = |text: &str| {
                        let [seen, wanted] =
                            [way, REFERENCE].map(|way| run(&parse(text), seed, setting, way));
                        difference(&seen, &wanted, way)
                    };
                    let text = shrunk(&text, |text| differs(text).is_some());
                    panic!(
                        "kernel {seed}, {setting:?}, {way:?}: {}\n{text}",
                        differs(&text).unwrap_or_default()
                    );
                }
            }
            clean += u64::from(spread.is_some());
            racy += u64::from(wanted.faults.iter().any(is_race));
            let is_bad = |fault: &Fault| matches!(fault.kind, FaultKind::Access { .. });
            out_of_bounds += u64::from(setting.1.races && wanted.faults.iter().any(is_bad));
        }
    }
    let least = count / 10;
    assert!(clean > least && racy > least && out_of_bounds > least, "{clean}, {racy} and {out_of_bounds}");
}
