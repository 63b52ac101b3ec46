//! A debugger's helpers change nothing that can be seen at a stop, or in the past.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use warpstep_engine::*;

use crate::ways::{Way, parse};

/// Each thread adds 1 to its own word of the first array. The threads of block 3001 race on the second.
const KERNEL: &str = "
.version 7.0
.target sm_75
.address_size 64
.visible .entry count(.param .u64 words, .param .u64 other) {
    .reg .b32 %r<6>;
    .reg .b64 %rd<4>;
    .reg .pred %p;
    ld.param.u64 %rd0, [words];
    ld.param.u64 %rd1, [other];
    mov.u32 %r0, %ctaid.x;
    mov.u32 %r1, %tid.x;
    mad.lo.u32 %r2, %r0, 64, %r1;
    mad.wide.u32 %rd2, %r2, 4, %rd0;
    ld.global.u32 %r3, [%rd2];
    add.u32 %r3, %r3, 1;
    st.global.u32 [%rd2], %r3;
    mov.u32 %r4, 0;
again:
    add.u32 %r4, %r4, 1;
    setp.lt.u32 %p, %r4, 8;
    @%p bra again;
    setp.eq.u32 %p, %r0, 3001;
    @%p st.global.u32 [%rd1], %r1;
    ret;
}";
const BLOCKS: u32 = 4000;
const BYTES: u64 = BLOCKS as u64 * 64 * 4;

/// Its block, the resident ones, and how many words are 1.
type Stop = (Option<u64>, Vec<u64>, usize);

/// Each stop and the end. Then the count of faults.
fn stops(jobs: usize, wanted: &[u64]) -> (Vec<Stop>, usize) {
    let way = Way { isa: Isa::best(), native: Native::WhenHot, jobs };
    let (program, mut memory) = way.link(&parse(KERNEL), (Mode::Debug, Checks::USUAL));
    let arrays = [BYTES, 4].map(|size| memory.allocate(size, Origin::Host(0)).unwrap());
    memory.bytes_mut(arrays[0], BYTES).unwrap().fill(0);
    let arguments = arrays.iter().flat_map(|array| array.0.to_le_bytes()).collect();
    let launch = Launch::new(Dim3 { x: BLOCKS, y: 1, z: 1 }, Dim3 { x: 64, y: 1, z: 1 }, arguments);
    let mut grid = Grid::new(program.kernel("count").unwrap().unwrap(), launch);
    let info = program.debug_info(0);
    let is_return = |at: CodeAddress| info.module().listing(at.function, at.statement) == "ret;";
    let (traps, workers) = (grid.kernel().traps(is_return), Workers::new(jobs.try_into().unwrap()));
    let (helped, home) = (AtomicU32::new(0), std::thread::current().id());
    let test = |warp: &WarpView| {
        helped.fetch_add((std::thread::current().id() != home).into(), Relaxed);
        if !wanted.contains(&warp.block()) || warp.warp() != 1 {
            return Lanes::NONE;
        }
        // The others get ahead meanwhile.
        std::thread::sleep(std::time::Duration::from_millis(20));
        warp.active()
    };
    let ones =
        |memory: &Memory| memory.bytes(arrays[0], BYTES).unwrap().chunks(4).filter(|it| it[0] == 1).count();
    let (mut seen, helpers) = (Vec::new(), Some(Helpers { workers: &workers, test: &test }));
    loop {
        let outcome =
            grid.debug(&mut memory, Scope::Grid, &traps, (&mut { test }, helpers), &AtomicBool::new(false));
        let block = if let Outcome::Stopped { block } = outcome { Some(block) } else { None };
        if block.is_none_or(|block| wanted.contains(&block)) {
            seen.push((block, grid.resident_blocks(), ones(&memory)));
        }
        if block.is_none() {
            break;
        }
    }
    assert_eq!(helped.load(Relaxed) > 0, jobs > 1);
    let faults = grid.take_faults().len();
    grid.seek(&mut memory, Moment::default()).unwrap();
    assert_eq!(ones(&memory), 0);
    (seen, faults)
}

#[test]
fn blocks_that_ran_ahead_of_a_stop_are_undone_and_their_findings_kept() {
    let wanted = [1500, 1501, 1530, 2999];
    let at = |block: u64| (Some(block), vec![block], 64 * (block as usize + 1));
    let expected =
        Vec::from_iter(wanted.map(at).into_iter().chain([(None, Vec::new(), 64 * BLOCKS as usize)]));
    for jobs in [1, 3] {
        assert_eq!(stops(jobs, &wanted), (expected.clone(), 1), "{jobs}");
    }
}
