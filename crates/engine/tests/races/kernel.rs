//! Random straight-line kernels, in which each step is for some of the threads.

use std::fmt::Write;

pub const BLOCK: usize = 96;
pub const THREADS: usize = 2 * BLOCK;
/// In each of global and shared memory.
pub const ARRAYS: usize = 3;
pub const ARRAY_BYTES: usize = 2048;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Plain,
    Block,
    Device,
}

/// How an access that is not atomic treats the caches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Caching {
    Usual,
    Volatile,
    Noncoherent,
}

#[derive(Debug, Clone)]
pub struct Access {
    /// One thread, or all. Each of all adds its number times 8 to the offset.
    pub thread: Option<usize>,
    /// The shared arrays come after the global ones.
    pub array: usize,
    pub offset: usize,
    pub size: usize,
    pub write: bool,
    pub scope: Scope,
    pub caching: Caching,
}

#[derive(Debug, Clone)]
pub enum Step {
    Access(Access),
    Barrier,
    WarpBarrier {
        warp: usize,
        mask: u32,
    },
    /// Two warps of one block at a named barrier. Unless `mutual`, the first only arrives.
    Pair {
        from: usize,
        to: usize,
        mutual: bool,
    },
    /// One thread sets a flag that another waits for, with fences or with release and acquire.
    Flag {
        from: usize,
        to: usize,
        fences: bool,
        scope: Scope,
    },
    /// The same with a release, and nothing that acquires.
    Release {
        from: usize,
        to: usize,
    },
    /// A fence that only acquires.
    Acquire(usize),
}

struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % limit
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

pub fn random(seed: u64) -> Vec<Step> {
    let random = &mut Random(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    // A few threads do most of it, so that their steps meet.
    let cast = [0, 1, 2, 33, 64, BLOCK, BLOCK + 1];
    let actors: Vec<usize> = (0..2 + random.below(3)).map(|_| random.pick(&cast)).collect();
    let (partial, crowds) = (random.below(3) != 0, random.below(3) == 0);
    let is_one_sided = partial && random.below(3) == 0;
    let step = |random: &mut Random| {
        let (from, to) = (random.pick(&actors), random.pick(&actors));
        match random.below(14) {
            0 => Step::Barrier,
            1 => Step::WarpBarrier { warp: from / 32, mask: u32::MAX },
            2 if partial => Step::WarpBarrier { warp: from / 32, mask: random.pick(&[3, 5, 6, 0xffff]) },
            3 if partial && from / 32 != to / 32 && from / BLOCK == to / BLOCK => {
                Step::Pair { from: from / 32, to: to / 32, mutual: random.below(2) == 0 }
            }
            3..6 if is_one_sided && from != to => Step::Release { from, to },
            3..8 if is_one_sided => Step::Acquire(from),
            3..7 if partial && from != to => {
                let near = from / BLOCK == to / BLOCK && random.below(2) == 0;
                Step::Flag {
                    from,
                    to,
                    fences: random.below(2) == 0,
                    scope: if near { Scope::Block } else { Scope::Device },
                }
            }
            _ => {
                let scope =
                    random.pick(&[Scope::Plain, Scope::Plain, Scope::Plain, Scope::Block, Scope::Device]);
                let write = random.below(2) == 0;
                // What a strong read observes depends on the schedule, so only writes are strong.
                let scope = if write && !is_one_sided { scope } else { Scope::Plain };
                let size = if scope == Scope::Plain { random.pick(&[1, 2, 4, 4, 8]) } else { 4 };
                let thread = (!crowds || random.below(2) == 0).then_some(from);
                let offset = random.below(2) * 8 + random.below(8 / size) * size;
                let array = random.below(2 * ARRAYS);
                let caching = match random.below(8) {
                    // A read of volatile data is allowed more than an earlier plain one that it stands for.
                    _ if is_one_sided && !write && array.is_multiple_of(2) => Caching::Volatile,
                    _ if is_one_sided || scope != Scope::Plain => Caching::Usual,
                    0 if !write && array < ARRAYS => Caching::Noncoherent,
                    1 | 2 => Caching::Volatile,
                    _ => Caching::Usual,
                };
                Step::Access(Access { thread, array, offset, size, write, scope, caching })
            }
        }
    };
    (0..12 + random.below(18)).map(|_| step(random)).collect()
}

/// Many threads read one word, or add to it. Two others then use it, after a signal from all of those or all but one.
pub fn gathering(seed: u64) -> Vec<Step> {
    let random = &mut Random(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let (array, adds) = (random.pick(&[0, ARRAYS]), random.below(2) == 0);
    let threads = if array == 0 && random.below(2) == 0 { THREADS } else { BLOCK };
    let access = |thread, (write, scope), size| {
        Step::Access(Access {
            thread: Some(thread),
            array,
            offset: 0,
            size,
            write,
            scope,
            caching: Caching::Usual,
        })
    };
    let actors: Vec<usize> = (0..12 + random.below(18)).map(|_| 2 + random.below(threads - 2)).collect();
    let first = if adds { (true, Scope::Device) } else { (false, Scope::Plain) };
    let mut steps: Vec<Step> = actors.iter().map(|&thread| access(thread, first, 4)).collect();
    for to in 0..1 + usize::from(adds) {
        let left_out = (random.below(2 + usize::from(adds)) == 0).then(|| random.pick(&actors));
        let signal = |&from| Step::Flag { from, to, fences: true, scope: Scope::Device };
        steps.extend(actors.iter().filter(|&&from| Some(from) != left_out).map(signal));
        steps.push(access(to, (!adds, Scope::Plain), random.pick(&[1, 4])));
    }
    steps
}

pub fn ptx(steps: &[Step]) -> String {
    let mut text = format!(
        ".version 8.0\n.target sm_80\n.address_size 64\n.global .u32 flags[128];
        .shared .align 8 .b8 near[{}];
        .entry random(.param .u64 far) {{
        .reg .b32 me, warp, lane, r; .reg .b64 base<2>, own<2>, value, loaded; .reg .pred p;
        mov.u32 me, %ctaid.x; mov.u32 r, %tid.x; mad.lo.u32 me, me, {BLOCK}, r; shr.u32 warp, me, 5;
        mov.u32 lane, %lanemask_eq; ld.param.u64 base0, [far]; cvta.shared.u64 base1, near; mov.u64 value, 7;
        mad.wide.u32 own0, me, 8, base0; mad.wide.u32 own1, me, 8, base1;\n",
        ARRAYS * ARRAY_BYTES
    );
    let scope_name = |scope| if scope == Scope::Block { "cta" } else { "gpu" };
    for (index, step) in steps.iter().enumerate() {
        let line = match *step {
            Step::Access(Access { thread, array, offset, size, write, scope, caching }) => {
                let how = match caching {
                    Caching::Usual => "",
                    Caching::Volatile => ".volatile",
                    Caching::Noncoherent => ".global.nc",
                };
                let base = if thread.is_some() { "base" } else { "own" };
                let place = format!("[{base}{}+{}]", array / ARRAYS, array % ARRAYS * ARRAY_BYTES + offset);
                let guard = thread.map_or(String::new(), |thread| format!("setp.eq.u32 p, me, {thread}; @p"));
                match (write, scope) {
                    (false, _) => format!("{guard} ld{how}.u{} loaded, {place};", size * 8),
                    (true, Scope::Plain) => format!("{guard} st{how}.u{} {place}, value;", size * 8),
                    (true, _) => format!("{guard} red.{}.add.u32 {place}, 1;", scope_name(scope)),
                }
            }
            Step::Barrier => "barrier.sync 0;".to_owned(),
            Step::WarpBarrier { warp, mask } => format!(
                "and.b32 r, lane, {mask}; setp.ne.u32 p, r, 0; setp.eq.and.u32 p, warp, {warp}, p; @p bar.warp.sync {mask};"
            ),
            Step::Pair { from, to, mutual } => {
                let earlier = steps[..index].iter().filter(|step| matches!(step, Step::Pair { .. }));
                let (number, first) = (1 + earlier.count(), if mutual { "sync" } else { "arrive" });
                format!(
                    "setp.eq.u32 p, warp, {from}; @p barrier.{first} {number}, 64;
                    setp.eq.u32 p, warp, {to}; @p barrier.sync {number}, 64;"
                )
            }
            Step::Acquire(thread) => format!("setp.eq.u32 p, me, {thread}; @p fence.acquire.gpu;"),
            Step::Release { from, to } => format!(
                "setp.eq.u32 p, me, {from}; @p st.release.gpu.global.u32 [flags+{flag}], 1;
                setp.ne.u32 p, me, {to}; @p bra got{index};
                wait{index}: ld.relaxed.gpu.global.u32 r, [flags+{flag}]; setp.eq.u32 p, r, 0; @p bra wait{index};
                got{index}:",
                flag = index * 4
            ),
            Step::Flag { from, to, fences, scope } => {
                let (scope, flag) = (scope_name(scope), format!("[flags+{}]", index * 4));
                let fence = if fences { format!("fence.acq_rel.{scope};") } else { String::new() };
                let (store, load) = if fences { ("relaxed", "relaxed") } else { ("release", "acquire") };
                format!(
                    "setp.ne.u32 p, me, {from}; @p bra sent{index}; {fence} st.{store}.{scope}.global.u32 {flag}, 1;
                    sent{index}: setp.ne.u32 p, me, {to}; @p bra got{index};
                    wait{index}: ld.{load}.{scope}.global.u32 r, {flag}; setp.eq.u32 p, r, 0; @p bra wait{index};
                    {fence} got{index}:"
                )
            }
        };
        writeln!(text, "{line}").unwrap();
    }
    text + "ret; }"
}
