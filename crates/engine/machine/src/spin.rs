//! Tells a loop that waits for another thread from one that is working.
//!
//! A wrong guess changes only the order in which threads run. Guessing "spinning" too eagerly would
//! split warps that programs expect to stay converged, so it takes repeated, identical reads.

/// Loop iterations between preemptions.
const SLICE: u32 = 1 << 14;
/// What an iteration that polls costs of that slice.
const POLL_COST: u32 = 64;
/// After this many slices, a loop is treated as spinning whatever it reads.
const LONG_RUN: u32 = 64;
const SAME_READS: u32 = 8;

#[derive(Debug, Default, Clone)]
pub struct SpinDetector {
    used: u32,
    slices: u32,
    calls: u32,
    /// A digest of what volatile and atomic reads saw in this iteration, and in the last that had any.
    reads: u64,
    pub last_reads: u64,
    streak: u32,
    /// Whether the wait may be for something outside the block.
    outside: bool,
    /// Whether it has given way only for having run so long.
    pub(crate) ran_long: bool,
}

pub enum Verdict {
    Working,
    SliceOver,
    Spinning,
}

/// What machine code needs for `repeats_quietly`.
impl SpinDetector {
    pub const SLICE: u32 = SLICE;
    pub const USED: usize = std::mem::offset_of!(SpinDetector, used);
    pub const READS: usize = std::mem::offset_of!(SpinDetector, reads);
}

impl SpinDetector {
    pub fn polled(&mut self, digest: u64, outside: bool) {
        self.reads = (self.reads.rotate_left(7) ^ digest).wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1;
        self.outside |= outside;
    }

    #[inline]
    pub fn take_outside(&mut self) -> bool {
        std::mem::take(&mut self.outside)
    }

    /// Counts a call, and says whether it ends a slice.
    #[inline(always)]
    pub fn is_last_call(&mut self) -> bool {
        self.calls = self.calls.wrapping_add(1);
        self.calls.is_multiple_of(SLICE)
    }

    /// Called at the end of each iteration of any loop.
    #[inline(always)]
    pub fn repeat(&mut self) -> Verdict {
        self.used += 1;
        if self.used < SLICE && self.reads == 0 { Verdict::Working } else { self.judge() }
    }

    /// Counts an iteration, unless `repeat` would have more to say than "working".
    #[inline(always)]
    pub fn repeats_quietly(&mut self) -> bool {
        let quiet = self.used + 1 < SLICE && self.reads == 0;
        self.used += u32::from(quiet);
        quiet
    }

    #[cold]
    fn judge(&mut self) -> Verdict {
        let reads = std::mem::take(&mut self.reads);
        if reads != 0 {
            self.used += POLL_COST;
            self.streak =
                if std::mem::replace(&mut self.last_reads, reads) == reads { self.streak + 1 } else { 0 };
            if self.streak == SAME_READS {
                self.streak = 0;
                return Verdict::Spinning;
            }
        }
        if self.used < SLICE {
            return Verdict::Working;
        }
        (self.used, self.slices) = (0, self.slices.wrapping_add(1));
        if !self.slices.is_multiple_of(LONG_RUN) {
            return Verdict::SliceOver;
        }
        (self.outside, self.ran_long) = (true, true);
        Verdict::Spinning
    }
}
