//! The race check against a slow, plain one, on small random kernels.

mod aliases;
mod kernel;
mod model;
mod pointers;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use kernel::{ARRAY_BYTES, ARRAYS, BLOCK, Step, THREADS};
use warpstep_engine::*;

/// The arrays in which the engine finds a race. The shared ones come after the global ones.
fn racy_arrays(steps: &[Step], jobs: usize, seed: Option<u64>) -> BTreeSet<usize> {
    racy_in(&kernel::ptx(steps), (THREADS / BLOCK, None), jobs, seed)
}

/// The same for any kernel, with its numbers of blocks in the grid and in a cluster.
fn racy_in(
    text: &str,
    (blocks, cluster): (usize, Option<usize>),
    jobs: usize,
    seed: Option<u64>,
) -> BTreeSet<usize> {
    let module = Arc::new(ptx::Module::parse("random", text.as_bytes()).unwrap());
    // The model knows no values, so two stores of one value must count.
    let checks = Checks { races: true, strict: true, seed, ..Checks::NONE };
    let options = Options {
        revision: Revision::Current,
        mode: Mode::Check,
        isa: Isa::best(),
        native: Native::WhenHot,
        checks,
    };
    let mut memory = Memory::new(1 << 20);
    let program = Program::link(vec![module], options, &mut memory, &mut |_| Err(OutOfMemory)).unwrap();
    let global = memory.allocate((ARRAYS * ARRAY_BYTES) as u64, Origin::Host(0)).unwrap();
    let line = |x: usize| Dim3 { x: x as u32, y: 1, z: 1 };
    let launch = Launch::new(line(blocks), line(BLOCK), global.0.to_le_bytes().to_vec());
    let launch = Launch { cluster: cluster.map(line), ..launch };
    let mut grid = Grid::new(program.kernel("random").unwrap().unwrap(), launch);
    let workers = Workers::new(jobs.try_into().unwrap());
    let mut outcomes = (0..100).map(|_| grid.run(&mut memory, &workers, &AtomicBool::new(false)));
    assert_eq!(outcomes.find(|outcome| *outcome != Outcome::Stalled), Some(Outcome::Finished));

    let array = |fault: Fault| match fault.kind {
        FaultKind::Hazard(Hazard::Race(race)) => {
            let object = race.object.unwrap();
            let first = if object.kind == ObjectKind::Device { 0 } else { ARRAYS };
            first + (race.address.0 - object.base.0) as usize / ARRAY_BYTES
        }
        other => panic!("{other:?}"),
    };
    grid.take_faults().into_iter().map(array).collect()
}

#[test]
fn random_kernels_get_the_plain_checker_s_answers() {
    let (mut racy, mut ordered) = (0, 0);
    for number in 0..4000 {
        let steps = kernel::random(number);
        let wanted = model::racy_arrays(&steps);
        for (jobs, seed) in [(1, None), (2, Some(number))] {
            assert_eq!(racy_arrays(&steps, jobs, seed), wanted, "kernel {number}, {jobs} jobs: {steps:?}");
        }
        let accesses: Vec<Step> =
            steps.iter().filter(|step| matches!(step, Step::Access(_))).cloned().collect();
        racy += wanted.len();
        ordered += model::racy_arrays(&accesses).len() - wanted.len();
    }
    assert!(racy > 1000 && ordered > 1000, "{racy} arrays race, and synchronisation saves {ordered}");
}

#[test]
fn a_race_with_one_of_many_accesses_is_found() {
    let mut racy = 0;
    for number in 0..400 {
        let steps = kernel::gathering(number);
        let wanted = model::racy_arrays(&steps);
        assert_eq!(racy_arrays(&steps, 2, Some(number)), wanted, "kernel {number}: {steps:?}");
        racy += wanted.len();
    }
    assert!((100..300).contains(&racy), "{racy} race");
}

#[test]
fn a_fence_orders_only_on_its_side_and_within_its_scope() {
    let races = |writer: &str, reader: &str, block: usize| {
        let text = format!(
            ".version 8.6\n.target sm_90\n.address_size 64\n.global .u32 flag;
            .entry random(.param .u64 far) {{
            .reg .b32 r; .reg .b64 data; .reg .pred p;
            ld.param.u64 data, [far]; mov.u32 r, %tid.x; setp.ne.u32 p, r, 0; @p ret;
            mov.u32 r, %ctaid.x; setp.eq.u32 p, r, {block}; @p bra wait; setp.ne.u32 p, r, 0; @p ret;
            st.u32 [data], 1; fence.{writer}; st.relaxed.gpu.global.u32 [flag], 1; ret;
            wait: ld.relaxed.gpu.global.u32 r, [flag]; setp.eq.u32 p, r, 0; @p bra wait;
            fence.{reader}; ld.u32 r, [data]; ret; }}"
        );
        !racy_in(&text, (4, Some(2)), 1, None).is_empty()
    };
    for (writer, reader, in_cluster, beyond) in [
        ("release.gpu", "acquire.gpu", false, false),
        ("acquire.gpu", "acquire.gpu", true, true),
        ("release.gpu", "release.gpu", true, true),
        ("acq_rel.cluster", "sc.gpu", false, true),
        ("sc.gpu", "acq_rel.cluster", false, true),
        ("acq_rel.cta", "acq_rel.cluster", true, true),
    ] {
        assert_eq!(
            [1, 2].map(|block| races(writer, reader, block)),
            [in_cluster, beyond],
            "{writer} {reader}"
        );
    }
}
