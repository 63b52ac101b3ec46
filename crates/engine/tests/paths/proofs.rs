//! A launch whose checks are skipped on the strength of a proof has the findings of one that is checked lane by lane.
//!
//! The kernels index by their threads and blocks, as real ones do, and most are one slip away from a bug.

use warpstep_engine::*;

use crate::kernel::Random;
use crate::ways::{REFERENCE, Way, parse};

const WORDS: u64 = 4096;

/// An index into a global array, in `i`. The second group usually lets threads meet.
#[rustfmt::skip]
const INDICES: [&[&str]; 2] = [
    &["mad.lo.s32 i, y, width, x;", "mov.b32 i, flat;", "mad.lo.s32 i, x, height, y;", "sub.s32 i, 4000, flat;",
      "shl.b32 i, block, 7; or.b32 i, i, t;", "xor.b32 i, flat, 3;", "cvt.s32.s16 i, flat;",
      "shl.b32 i, flat, 2; shr.s32 i, i, 2;",
      "and.b32 i, data, 1; mad.lo.s32 i, flat, 2, i;", "add.s32 i, flat, 0x7fffff00; sub.s32 i, i, 0x7fffff00;"],
    &["add.s32 i, flat, 1;", "sub.s32 i, flat, 1;", "mov.b32 i, t;", "mov.b32 i, x;", "shr.u32 i, flat, 1;",
      "and.b32 i, flat, 255;", "rem.u32 i, flat, 96;", "div.u32 i, flat, 2;", "min.s32 i, flat, 300;", "mov.b32 i, 5;",
      "mad.lo.s32 i, block, 16, t;", "and.b32 i, data, 3; mad.lo.s32 i, flat, 2, i;", "and.b32 i, data, 4095;",
      "sub.s32 i, width, 1; mad.lo.s32 i, y, i, x;", "add.s32 i, flat, 0x7fffff00; shr.s32 i, i, 5; and.b32 i, i, 1023;",
      "or.b32 i, flat, 256;", "cvt.u32.u8 i, flat;", "sub.s32 i, flat, 200; shr.s32 k, i, 31; xor.b32 i, i, k;",
      "mul.lo.s32 i, flat, block;", "add.s32 i, flat, k;"],
];
/// The same for shared memory.
#[rustfmt::skip]
const PLACES: [&[&str]; 2] = [
    &["mov.b32 i, t;"],
    &["xor.b32 i, t, 1;", "shr.u32 i, t, 1;", "mov.b32 i, 0;", "and.b32 i, data, 31;", "add.s32 i, t, 1;",
      "and.b32 i, data, 1; mad.lo.s32 i, i, 128, t;", "add.s32 i, t, block;", "rem.u32 i, data, 7;", "add.s32 i, t, k;"],
];
#[rustfmt::skip]
const CONDITIONS: &[&str] = &[
    "setp.lt.s32 p, x, width;", "setp.lt.s32 p, x, width; setp.lt.and.s32 p, y, height, p;", "setp.eq.s32 p, t, 0;",
    "setp.eq.s32 p, flat, 77;", "setp.ne.s32 p, x, 0;", "setp.gt.u32 p, data, 100;", "setp.lt.s32 p, x, y;",
    "setp.eq.s32 p, block, 2;", "setp.lt.u32 p, t, 16;", "sub.s32 i, flat, 40; setp.lt.u32 p, i, 200;",
    "cvt.s64.s32 d, flat; sub.s64 d, d, 9; setp.ge.s64 p, d, 0;", "and.b32 i, data, 7; setp.lt.u32 p, i, 7;",
];

struct Writer<'r> {
    random: &'r mut Random,
    /// Each array keeps to one index, but for slips.
    indices: [&'static str; 3],
    labels: usize,
}

impl Writer<'_> {
    fn access(&mut self, place: &str) -> String {
        match self.random.below(12) {
            0..5 => format!("ld{place}.u32 i, [d]; add.s32 data, data, i;"),
            5..10 => format!("add.s32 i, data, flat; st{place}.u32 [d], i;"),
            10 => format!("st{place}.u8 [d+1], flat;"),
            _ if self.random.below(3) == 0 => format!("atom{place}.add.u32 data, [d], 1;"),
            _ => format!("red{place}.add.u32 [d], 1;"),
        }
    }

    /// A copy to shared memory, usually with all that must follow it.
    fn copy(&mut self, slips: bool) -> String {
        let (place, size) =
            (self.random.pick(PLACES[usize::from(slips)]), self.random.pick(&["", ", 2", ", k"]));
        let copy = format!(
            "and.b32 k, data, 4; {place} mov.u64 d, tile; mad.wide.s32 d, i, 4, d; cp.async.ca.shared.global [d], [from], 4{size};"
        );
        let wait = format!("cp.async.wait_group {};", u8::from(self.random.below(6) == 0));
        let read = "shfl.sync.bfly.b32 i, t, 1, 31, -1; mov.u64 d, tile; mad.wide.s32 d, i, 4, d; ld.shared.u32 data, [d];";
        let steps = [&copy[..], "cp.async.commit_group;", &wait, "bar.sync 0;", read, "bar.sync 0;"];
        steps.into_iter().filter(|_| self.random.below(10) != 0).collect()
    }

    fn statement(&mut self, depth: usize) -> String {
        let slips = self.random.below(5) == 0;
        self.labels += 1;
        let label = self.labels;
        match self.random.below(if depth < 2 { 16 } else { 11 }) {
            0..4 => {
                let array = self.random.below(3);
                let index = if slips { self.random.pick(INDICES[1]) } else { self.indices[array] };
                format!(
                    "{index} {} add.s64 d, d, array{array}; {}",
                    self.random.pick(&["mul.wide.s32 d, i, 4;", "cvt.s64.s32 d, i; mul.lo.s64 d, d, 4;"]),
                    self.access(".global")
                )
            }
            4..6 => {
                let index = self.random.pick(PLACES[usize::from(slips)]);
                format!("{index} mov.u64 d, tile; mad.wide.s32 d, i, 4, d; {}", self.access(".shared"))
            }
            6 => {
                let index = self.random.pick(&["mov.b32 i, 0;", "mov.b32 i, 1;", "and.b32 i, data, 1;"]);
                let access = self.random.pick(&["st.local.u32 [d], t;", "ld.local.u32 data, [d];"]);
                format!("{index} mov.u64 d, own; mad.wide.s32 d, i, 4, d; {access}")
            }
            7 if depth == 0 || slips => self
                .random
                .pick(&[
                    "bar.sync 0;",
                    "bar.sync 0;",
                    "bar.sync.orders::shared 0;",
                    "bar.sync.orders::global 0;",
                ])
                .into(),
            8 if slips => format!("{} @p ret;", self.random.pick(CONDITIONS)),
            7 | 8 => self
                .random
                .pick(&["add.s32 data, data, 1;", "fence.acq_rel.gpu;", "bar.warp.sync -1;"])
                .into(),
            9 | 10 => self.copy(slips),
            11..14 => {
                let (condition, yes) = (self.random.pick(CONDITIONS), self.statements(depth + 1, 2));
                let no = self.statements(depth + 1, usize::from(slips));
                format!(
                    "{condition} @!p bra else{label}; {yes} bra end{label}; else{label}: {no} end{label}:"
                )
            }
            _ => {
                let laps = self.random.pick(&[
                    "mov.b32 i, 3;",
                    "mov.b32 i, 20;",
                    "and.b32 i, data, 3;",
                    "mov.b32 i, block;",
                    "shr.u32 i, t, 5;",
                ]);
                format!(
                    "{laps} mov.b32 laps{depth}, i; mov.b32 k, 0; loop{label}: {} add.s32 k, k, 1;
                    sub.s32 laps{depth}, laps{depth}, 1; setp.gt.s32 p, laps{depth}, 0; @p bra loop{label};",
                    self.statements(depth + 1, 2)
                )
            }
        }
    }

    fn statements(&mut self, depth: usize, count: usize) -> String {
        (0..count).map(|_| self.statement(depth) + "\n").collect()
    }
}

fn kernel(random: &mut Random) -> String {
    let (indices, count) = ([(); 3].map(|()| random.pick(INDICES[0])), 1 + random.below(5));
    let guard = random.pick(&["", "", "setp.ge.s32 p, x, width; setp.ge.or.s32 p, y, height, p; @p ret;"]);
    let fills = "mov.u64 d, tile; mad.wide.s32 d, t, 4, d; st.shared.u32 [d], t; st.shared.u32 [d+512], t; bar.sync 0;";
    let start = [fills, "st.local.v2.u32 [own], {t, t};"]
        .map(|text| if random.below(4) == 0 { "" } else { text })
        .concat();
    let debug = random.pick(&["", "", ", debug"]);
    format!(
        ".version 8.0\n.target sm_80{debug}\n.address_size 64
        .entry random(.param .u64 a0, .param .u64 a1, .param .u64 a2, .param .u64 input, .param .u32 w, .param .u32 h) {{
        .shared .align 4 .b8 tile[1024]; .local .align 8 .b8 own[8];
        .reg .b32 i, k, t, x, y, block, flat, width, height, data, laps<2>; .reg .b64 d, from, array<3>; .reg .pred p;
        ld.param.u64 array0, [a0]; ld.param.u64 array1, [a1]; ld.param.u64 array2, [a2];
        ld.param.u32 width, [w]; ld.param.u32 height, [h];
        mov.u32 x, %ctaid.x; mov.u32 y, %ctaid.y; mov.u32 i, %nctaid.x; mad.lo.s32 block, y, i, x;
        mov.u32 i, %ntid.x; mov.u32 t, %tid.x; mad.lo.s32 x, x, i, t; mov.u32 k, %tid.y; mad.lo.s32 t, k, i, t;
        mov.u32 data, %ntid.y; mad.lo.s32 y, y, data, k; mul.lo.s32 i, i, data; mad.lo.s32 flat, block, i, t;
        ld.param.u64 d, [input]; mad.wide.s32 from, flat, 4, d; ld.global.u32 data, [from]; mov.b32 k, 0;
        {start} {guard}\n{}
        setp.eq.u32 p, data, 54321; @p trap; ret; }}",
        Writer { random, indices, labels: 0 }.statements(0, count)
    )
}

/// The faults, memory, unset bytes and footprints after some launches, and how many of those were proved.
fn run(text: &str, seed: u64, way: Way) -> (String, usize, bool) {
    let ((program, mut memory), random) =
        (way.link(&parse(text), (Mode::Check, Checks::USUAL)), &mut Random::new(seed));
    let kernel = program.kernel("random").unwrap().unwrap();
    let mut arrays = [(); 4].map(|()| memory.allocate(4 * WORDS, Origin::Host(0)).unwrap());
    for (index, &array) in arrays.iter().enumerate() {
        let set = if index == 3 { WORDS } else { random.pick(&[WORDS, WORDS, WORDS, WORDS, 0, 100]) };
        for word in memory.bytes_mut(array, 4 * set).unwrap().chunks_mut(4) {
            word.copy_from_slice(&(random.word() % 300).to_le_bytes());
        }
    }
    let ([x, y], [across, down]) =
        (random.pick(&[[128, 1], [16, 8], [40, 1], [8, 4]]), random.pick(&[[5, 1], [3, 3], [1, 4]]));
    let (mut seen, mut proved, mut has_faults) = (String::new(), 0, false);
    for _ in 0..3 {
        let mut arguments: Vec<u8> = arrays.iter().flat_map(|array| array.0.to_le_bytes()).collect();
        let slack = random.pick(&[0, 0, 3]);
        arguments
            .extend([x * across - slack, (y * down).max(4) - slack].into_iter().flat_map(u32::to_le_bytes));
        let launch = Launch::new(Dim3 { x: across, y: down, z: 1 }, Dim3 { x, y, z: 1 }, arguments);
        let (keep_footprint, compares_stores) = (random.below(3) == 0, random.below(2) == 0);
        let mut grid = Grid::new(kernel.clone(), Launch { keep_footprint, compares_stores, ..launch });
        way.finish(&mut grid, &mut memory, Mode::Check);
        let mut faults = grid.take_faults();
        for fault in &mut faults {
            match &mut fault.kind {
                FaultKind::Unsupported(text) => panic!("{text}"),
                FaultKind::Hazard(Hazard::Unset { source, .. }) => {
                    std::sync::Arc::make_mut(source).program = 0
                }
                _ => {}
            }
        }
        seen += &format!("{faults:?}\n{:?}\n", grid.take_footprint());
        (proved, has_faults) = (proved + usize::from(grid.is_proved()), has_faults || !faults.is_empty());
        for array in arrays {
            let sum = memory
                .bytes(array, 4 * WORDS)
                .unwrap()
                .iter()
                .fold(0u64, |sum, &it| sum.wrapping_mul(31) ^ u64::from(it));
            seen += &format!("{sum} {:?}\n", memory.unset_runs(array, 4 * WORDS));
        }
        match random.below(6) {
            0 => arrays[1] = arrays[0],
            1 => arrays.swap(0, 2),
            _ => {}
        }
    }
    (seen, proved, has_faults)
}

#[test]
fn proofs_change_no_finding() {
    let (count, mut proved, mut faulty) = (2 * crate::kernel_count(), 0, 0);
    for seed in 0..count {
        let text = kernel(&mut Random::new(seed));
        let (wanted, _, has_faults) = run(&text, seed, REFERENCE);
        let (seen, launches, _) = run(&text, seed, Way { isa: Isa::best(), native: Native::Always, jobs: 1 });
        let difference = seen.lines().zip(wanted.lines()).find(|(seen, wanted)| seen != wanted);
        assert_eq!(difference, None, "kernel {seed}:\n{text}");
        (proved, faulty) = (proved + u64::from(launches > 0), faulty + u64::from(has_faults));
    }
    assert!(proved > count / 8 && faulty > count / 5, "{proved} are proved, and {faulty} have faults");
}
