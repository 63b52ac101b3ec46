//! Two mappings of the same pages are one memory to the race check.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use warpstep_engine::*;

const GRANULE: u64 = 2 << 20;

/// Block 0 runs `first` and block 1 `second`. `a` and `b` show the same pages, `a` more of them, and `c` others.
fn races(first: &str, second: &str) -> usize {
    let text = format!(
        ".version 8.0\n.target sm_80\n.address_size 64
        .entry two(.param .u64 pa, .param .u64 pb, .param .u64 pc) {{
        .reg .b32 r; .reg .b64 a, b, c; .reg .pred p;
        ld.param.u64 a, [pa]; ld.param.u64 b, [pb]; ld.param.u64 c, [pc];
        mov.u32 r, %ctaid.x; setp.eq.u32 p, r, 1; @p bra second; {first} ret; second: {second} ret; }}"
    );
    let module = Arc::new(ptx::Module::parse("two", text.as_bytes()).unwrap());
    let checks = Checks { races: true, strict: true, ..Checks::NONE };
    let options = Options {
        revision: Revision::Current,
        mode: Mode::Check,
        isa: Isa::best(),
        native: Native::WhenHot,
        checks,
    };
    let (mut memory, origin) = (Memory::new(1 << 30), || Origin::Host(0));
    let program = Program::link(vec![module], options, &mut memory, &mut |_| Err(OutOfMemory)).unwrap();
    for id in [1, 2] {
        memory.create_pages(id, 2 * GRANULE, origin()).unwrap();
    }
    let [b, a, c] = [(1, GRANULE), (1, 2 * GRANULE), (2, GRANULE)].map(|(id, size)| {
        let base = memory.reserve(size, GRANULE, Address(0), origin()).unwrap();
        memory.map(base, size, id, origin()).unwrap();
        memory.grant(base, 1, 1);
        base.0.to_le_bytes()
    });
    let line = |x| Dim3 { x, y: 1, z: 1 };
    let mut grid =
        Grid::new(program.kernel("two").unwrap().unwrap(), Launch::new(line(2), line(1), [a, b, c].concat()));
    let outcome = grid.run(&mut memory, &Workers::new(1.try_into().unwrap()), &AtomicBool::new(false));
    assert_eq!(outcome, Outcome::Finished);
    let faults = grid.take_faults();
    assert!(
        faults
            .iter()
            .all(|fault| matches!(fault.kind, FaultKind::Hazard(Hazard::Race(_) | Hazard::Unawaited(..)))),
        "{faults:?}"
    );
    faults.len()
}

#[test]
fn two_mappings_of_the_same_pages_race_as_one() {
    let signal = "st.u32 [b], 1; st.release.gpu.u32 [b+64], 1;";
    let wait = |flag| {
        format!(
            "wait: ld.{flag}.gpu.u32 r, [a+64]; setp.eq.u32 p, r, 0; @p bra wait; fence.proxy.alias; ld.u32 r, [a];"
        )
    };
    for (first, second, wanted) in [
        ("st.u32 [a+8], 1;", "ld.u32 r, [b+8];", 1),
        ("st.u32 [b+8], 1;", "st.u32 [a+4194300], 1; st.u32 [a+8], 2;", 1),
        ("st.u32 [a+8], 1;", "ld.u32 r, [b+12]; ld.u32 r, [c+8];", 0),
        ("st.u32 [a], 1; ld.u32 r, [b];", "", 1),
        ("ld.u32 r, [a]; fence.proxy.alias; st.u32 [a], 1; st.u32 [b], 2;", "", 1),
        ("st.u32 [a], 1; ld.u32 r, [a]; fence.proxy.alias; st.u32 [b], 2; ld.u32 r, [b];", "", 0),
        (signal, &wait("acquire"), 0),
        (signal, &wait("relaxed"), 1),
    ] {
        assert_eq!(races(first, second), wanted, "{first} {second}");
    }
}
