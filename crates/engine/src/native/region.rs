//! A compiled region: its guards, its machine code, and its ways back to the interpreter.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32};

use memmap2::Mmap;

use super::Arrival;
use super::log::{LOG, Load, LoggedRead};
use super::shape::{Guard, Home};
use crate::code::{Pc, Step};
use crate::geometry::LANES;
use crate::ir::{BarrierOp, Kind};
use crate::simd::{Active, CHUNK, CHUNKS, Frame, Row, RowId, Vectors};

/// How many rows fit in the vector registers at once.
pub const QUADS: usize = 3;
pub const HOMES: usize = 1024;
pub const STASH: usize = 16;

type CallBack = unsafe extern "sysv64" fn(caller: *mut (), site: u32) -> u32;
type Observe = unsafe extern "sysv64" fn(
    caller: *mut (),
    pc: Pc,
    offsets: &Row,
    low: u32,
    high: u32,
    span: u32,
) -> *mut u8;

/// What machine code reads and writes apart from the warp's frame. Each worker has one.
#[repr(C)]
pub struct Scratch {
    /// The rows that were in registers, while the interpreter is called and after an exit.
    pub quads: [Row; QUADS],
    /// The offsets of an access that goes lane by lane.
    pub offsets: Row,
    /// Words that were loaded ahead of their steps.
    pub stash: [Row; STASH],
    pub position: [u32; 3],
    pub meeting: Pc,
    pub lanes: u32,
    /// The lanes that have left the path at branches, each with its step, for the interpreter to park.
    pub departures: [[u32; 2]; LANES],
    pub departed: u32,
    /// The shared variables whose reads need only be logged.
    pub quiet: u32,
    pub logged_bytes: u32,
    /// The byte offset in a row of the first active lane.
    pub first: u64,
    pub spin: *mut crate::exec::SpinDetector,
    /// Runs a site's step in the interpreter, and gives 0 if the region may go on.
    pub call_back: CallBack,
    pub observe: Observe,
    pub caller: *mut (),
    pub homes: [u32; HOMES],
    pub log: [LoggedRead; LOG],
}

impl Scratch {
    pub fn new(call_back: CallBack, observe: Observe) -> Box<Scratch> {
        Box::new(Scratch {
            quads: [Row::ZERO; QUADS],
            offsets: Row::ZERO,
            stash: [Row::ZERO; STASH],
            position: [0; 3],
            meeting: 0,
            lanes: 0,
            departures: [[0; 2]; LANES],
            departed: 0,
            quiet: 0,
            logged_bytes: 0,
            first: 0,
            spin: std::ptr::null_mut(),
            call_back,
            observe,
            caller: std::ptr::null_mut(),
            homes: [0; HOMES],
            log: [LoggedRead::default(); LOG],
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Untested,
    Suits,
    Differs,
}

/// Where a value is that its row doesn't hold yet.
#[derive(Clone, Copy)]
pub enum Pending {
    Quad(u8),
    Constant(u32),
    Stepping { home: Home, pattern: u16 },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    /// The region ends before this step, and another may start there.
    Edge,
    /// The interpreter must run the step.
    Step,
    /// The same, because a guess about the step has failed.
    WrongGuess,
    /// The interpreter runs the step, and the region goes on.
    CallBack,
    /// The same, unless the step's address turns out to be local.
    CallBackUnlessLocal,
}

/// The steps at which a warp usually pauses.
#[derive(Clone, Copy)]
pub enum Ending {
    /// It waits for the whole block at the barrier with this number, and nothing else.
    Barrier(u8),
    Exit,
    Other,
}

impl Ending {
    #[inline]
    pub fn of(step: &Step) -> Ending {
        match (step.kind, step.targets) {
            (Kind::Barrier { op: BarrierOp::Sync, aligned: true }, [number @ ..16, 0]) => {
                Ending::Barrier(number as u8)
            }
            (Kind::Exit, _) => Ending::Exit,
            _ => Ending::Other,
        }
    }
}

/// A place where machine code hands a step to the interpreter.
pub struct Site {
    pub pc: Pc,
    pub reason: Reason,
    pub ending: Ending,
    /// The step's own rows, then the other live rows.
    pub pending: Box<[(RowId, Pending)]>,
    pub operands: usize,
    pub failures: AtomicU32,
}

pub struct Region {
    pub(super) number: usize,
    pub(super) steps: usize,
    /// On rows that the kernel's setup wrote, which hold or fail for a warp throughout a launch.
    pub(super) invariants: Vec<Guard>,
    pub(super) guards: Vec<Guard>,
    pub sites: Vec<Site>,
    pub(super) patterns: Vec<Row>,
    pub(super) constants: Vec<Row>,
    pub(super) text: Mmap,
    #[expect(clippy::vec_box, reason = "the text has their addresses")]
    pub(super) loads: Vec<Box<Load>>,
    pub(super) retired: AtomicBool,
    pub(super) next: OnceLock<Box<Region>>,
}

impl Region {
    #[inline(always)]
    pub fn admits<S: Vectors>(&self, simd: S, arrival: &mut Arrival, scratch: &mut Scratch) -> bool {
        if arrival.verdicts.get(self.number) != Some(&Verdict::Suits) && !self.judge(arrival) {
            return false;
        }
        for guard in &self.guards {
            let Some(scalar) = guard.scalar(simd, arrival.frame.get(guard.row), arrival.active) else {
                return false;
            };
            scratch.homes[usize::from(guard.home) % HOMES] = scalar;
        }
        true
    }

    /// The same for a whole warp in the kernel's frame, but only if its verdict is in.
    #[inline(always)]
    pub fn admits_again<S: Vectors>(
        &self,
        simd: S,
        verdicts: &[Verdict],
        rows: &[Row],
        scratch: &mut Scratch,
    ) -> bool {
        if verdicts.get(self.number) != Some(&Verdict::Suits) {
            return false;
        }
        for guard in &self.guards {
            let Some(scalar) = guard.scalar(simd, &rows[guard.row.index() as usize], &Active::ALL) else {
                return false;
            };
            scratch.homes[usize::from(guard.home) % HOMES] = scalar;
        }
        true
    }

    #[inline(never)]
    fn judge(&self, arrival: &mut Arrival) -> bool {
        if arrival.verdicts.len() <= self.number {
            arrival.verdicts.resize(self.number + 1, Verdict::Untested);
        }
        let verdict = &mut arrival.verdicts[self.number];
        if *verdict == Verdict::Untested {
            *verdict = if self.suits_warp(&arrival.frame) { Verdict::Suits } else { Verdict::Differs };
        }
        *verdict == Verdict::Suits
    }

    #[inline(always)]
    pub fn logs_reads(&self) -> bool {
        !self.loads.is_empty()
    }

    pub(super) fn suits_warp(&self, frame: &Frame) -> bool {
        self.invariants.iter().all(|guard| {
            guard
                .scalar(crate::simd::Portable, frame.get(guard.row), &Active::ALL)
                .is_some_and(|scalar| guard.value.is_none_or(|value| value == scalar))
        })
    }

    /// Gives the site at which the code stopped, or `None` if `call_back` stopped it.
    ///
    /// # Safety
    /// `admits` must have just accepted this frame, these lanes and this scratch, whose other fields
    /// must describe the path. `windows` must be the kernel's, with `shared` the block's bytes, and
    /// the processor must have AVX2, FMA and BMI. Unless all lanes are active, `active` must be writable.
    #[inline(always)]
    pub unsafe fn run(
        &self,
        frame: *mut Row,
        scratch: *mut Scratch,
        (windows, shared): (*const crate::exec::Window, *mut u8),
        active: *const Active,
    ) -> Option<&Site> {
        type Entry = unsafe extern "sysv64" fn(
            *mut Row,
            *mut Scratch,
            *const crate::exec::Window,
            *mut u8,
            *const Active,
            *const Row,
        ) -> u32;
        // SAFETY: the text starts with the prologue that `Assembler::new` wrote for this signature.
        let site = unsafe {
            let entry = std::mem::transmute::<*const u8, Entry>(self.text.as_ptr());
            entry(frame, scratch, windows, shared, active, self.constants.as_ptr())
        };
        self.sites.get(site as usize)
    }

    /// Puts values in their rows.
    #[inline(always)]
    pub fn write<S: Vectors>(
        &self,
        simd: S,
        pending: &[(RowId, Pending)],
        scratch: &Scratch,
        (mut frame, active): (Frame, &Active),
    ) {
        for &(row, value) in pending {
            let value = match value {
                Pending::Quad(quad) => scratch.quads[usize::from(quad)],
                Pending::Constant(word) => Row::splat(word),
                Pending::Stepping { home, pattern } => {
                    let (scalar, mut row) = (scratch.homes[usize::from(home) % HOMES], Row::ZERO);
                    let (negated, pattern) =
                        (simd.splat(scalar.wrapping_neg()), &self.patterns[usize::from(pattern)]);
                    for index in 0..CHUNKS {
                        row.0.as_chunks_mut::<CHUNK>().0[index] =
                            simd.to_array(simd.sub(simd.chunk(pattern, index), negated));
                    }
                    row
                }
            };
            frame.set(row, &value, active);
        }
    }
}
