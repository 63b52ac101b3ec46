//! The shortcuts that start only once many blocks have run alike must hide nothing from a block that then differs.

use warpstep_engine::*;

use crate::ways::{REFERENCE, Way, others, parse};

const BLOCKS: u32 = 200;
const LATE: u32 = 190;

/// Gives the launch, and its two arrays of `words` each. `%late` holds in one block.
fn run(body: &str, words: u64, way: Way) -> (Grid, [Address; 2]) {
    let text = format!(
        ".version 8.0\n.target sm_80\n.address_size 64
        .entry late(.param .u64 in, .param .u64 out) {{
        .reg .b32 %t, %i, %own, %other, %v, %k; .reg .b64 %in, %out, %at; .reg .pred %late, %p;
        .shared .align 4 .b8 tile[260]; .local .align 4 .b8 stack[16];
        ld.param.u64 %in, [in]; ld.param.u64 %out, [out]; mov.u32 %t, %tid.x; mov.u32 %i, %ctaid.x;
        setp.eq.u32 %late, %i, {LATE}; mad.lo.u32 %i, %i, 64, %t; mad.wide.u32 %out, %i, 4, %out;
        mov.u32 %k, tile; mad.lo.u32 %own, %t, 4, %k; xor.b32 %other, %t, 32; mad.lo.u32 %other, %other, 4, %k;
        {body}
        add.u32 %v, %v, 1; st.global.u32 [%out], %v; ret; }}"
    );
    let (program, mut memory) = way.link(&parse(&text), (Mode::Check, Checks::USUAL));
    let arrays = [(); 2].map(|()| memory.allocate(4 * words, Origin::Host(0)).unwrap());
    memory.bytes_mut(arrays[0], 4 * words).unwrap().fill(0);
    let arguments = arrays.iter().flat_map(|array| array.0.to_le_bytes()).collect();
    let mut launch = Launch::new(Dim3 { x: BLOCKS, y: 1, z: 1 }, Dim3 { x: 64, y: 1, z: 1 }, arguments);
    (launch.keep_footprint, launch.compares_stores) = (true, false);
    let mut grid = Grid::new(program.kernel("late").unwrap().unwrap(), launch);
    way.finish(&mut grid, &mut memory, Mode::Check);
    (grid, arrays)
}

#[test]
fn a_block_that_departs_from_the_others_is_checked() {
    let (store, load) = ("st.shared.u32 [%own], %i;", "ld.shared.u32 %v, [%other];");
    let pick = "and.b32 %k, %t, 3; mov.u64 %at, stack; mad.wide.u32 %at, %k, 4, %at;";
    // Each has whether it is a race, and how many threads of the late block do wrong.
    let bodies = [
        (format!("{store} @%late st.shared.u32 [%other], %t; bar.sync 0; {load}"), true, 64),
        (format!("{store} bar.sync 0; {load} @%late st.shared.u32 [%own], %t;"), true, 64),
        (
            format!(
                "{store} bar.warp.sync -1; @%late {load} @%late st.global.u32 [%out], %v; bar.sync 0; {load}"
            ),
            true,
            64,
        ),
        (format!("setp.ge.and.u32 %p, %t, 60, %late; @!%p {store} bar.sync 0; bar.sync 0; {load}"), false, 4),
        (
            format!("{store} bar.sync 0; ld.shared.u32 %v, [%own]; @%late ld.shared.u32 %v, [%own+4];"),
            false,
            1,
        ),
        (
            format!(
                "{pick} st.local.u32 [stack], %t; @!%late st.local.u32 [%at], %t; ld.local.u32 %v, [%at];"
            ),
            false,
            48,
        ),
        (
            format!(
                "{pick} st.local.u32 [%at], %t; @!%late st.local.u32 [stack], %t; ld.local.u32 %v, [stack];"
            ),
            false,
            48,
        ),
    ];
    for (body, is_race, threads) in bodies {
        for way in others(Mode::Check).into_iter().chain([REFERENCE]) {
            let faults = run(&body, (64 * BLOCKS).into(), way).0.take_faults();
            let is_expected = |fault: &Fault| match fault.kind {
                FaultKind::Hazard(Hazard::Race(_)) => is_race,
                FaultKind::Hazard(Hazard::Unset { .. }) => !is_race,
                _ => false,
            };
            assert!(
                faults.iter().all(|it| is_expected(it) && it.thread.block.x == LATE),
                "{body} {way:?} {faults:?}"
            );
            assert_eq!(faults.iter().map(|fault| fault.count).sum::<u64>(), threads, "{body} {way:?}");
        }
    }
}

#[test]
fn a_scattered_footprint_has_just_the_bytes_that_were_read() {
    const WORDS: u32 = 1 << 20;
    let body = format!(
        "mov.u32 %k, 0; again: mad.lo.u32 %v, %i, 8, %k; mul.lo.u32 %v, %v, 40503; and.b32 %v, %v, {};
        mad.wide.u32 %at, %v, 4, %in; ld.global.u32 %v, [%at]; ld.global.u32 %t, [%at+4]; add.u32 %v, %v, %t;
        add.u32 %k, %k, 1; setp.lt.u32 %p, %k, 8; @%p bra again;",
        WORDS - 2
    );
    let mut firsts: Vec<u64> =
        (0..8 * 64 * BLOCKS).map(|n| (n.wrapping_mul(40503) & (WORDS - 2)).into()).collect();
    firsts.sort_unstable();
    firsts.dedup();
    for way in others(Mode::Check).into_iter().chain([REFERENCE]) {
        let (mut grid, [from, to]) = run(&body, WORDS.into(), way);
        let [read, written] = <[Touched; 2]>::try_from(grid.take_footprint()).unwrap();
        assert!(written.bytes.iter().eq(to.0..to.0 + u64::from(4 * 64 * BLOCKS)), "{way:?}");
        assert!(
            read.bytes.iter().eq(firsts.iter().flat_map(|word| from.0 + 4 * word..from.0 + 4 * word + 8)),
            "{way:?}"
        );
        let halves = read.by_instruction();
        assert!(
            halves[1]
                .1
                .iter()
                .eq(firsts.iter().flat_map(|word| from.0 + 4 * word + 4..from.0 + 4 * word + 8))
        );
        let thread = written.witness(to.offset(4 * (64 * 7 + 5))).unwrap().thread.unwrap();
        assert_eq!((thread.block.x, thread.thread.x), (7, 5));
    }
}
