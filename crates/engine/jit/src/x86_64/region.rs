//! A compiled region: its guards, its machine code, and its ways back to the interpreter.

use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32};

use ir::code::{Pc, Step};
use ir::simd::{Active, CHUNK, CHUNKS, Frame, Row, RowId, Vectors};
use ir::{BarrierOp, Kind, LaneMask};
use machine::spin::SpinDetector;
use machine::window::Window;
use machine::{Load, LoggedRead, Verdicts};
use memmap2::Mmap;

use super::shape::{Guard, Home};

/// How many rows fit in the vector registers at once.
pub const QUADS: usize = 3;
pub const HOMES: usize = 1024;
pub const STASH: usize = 16;
pub const SLOTS: usize = 128;
const MOST_WARPS: usize = 32;

/// What machine code needs of a warp.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ChainedWarp {
    pub frame: *mut Row,
    pub spin: *mut SpinDetector,
}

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
    /// Its `row` is set only while some lanes are inactive.
    pub active: Active,
    pub position: [u32; 3],
    /// The interpreter takes any jump to this step or beyond.
    pub meeting: Pc,
    /// The lanes that wait at each of the running region's slots. All are empty between regions.
    pub waiting: [LaneMask; SLOTS],
    /// Whole warps that take the region in turn: the place after the last that it suits, whose turn it
    /// is, and the step at which those before it have stopped.
    pub chain: [ChainedWarp; MOST_WARPS],
    pub chained: u32,
    pub place: u32,
    pub stop: Pc,
    /// The shared variables whose reads need only be logged.
    pub quiet: u32,
    pub logged_bytes: u32,
    /// The byte offset in a row of the first active lane.
    pub first: u64,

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
            active: Active::new(LaneMask::ALL, false),
            waiting: [LaneMask::NONE; SLOTS],
            chain: [ChainedWarp { frame: null_mut(), spin: null_mut() }; MOST_WARPS],
            chained: 0,
            place: 0,
            stop: 0,
            quiet: 0,
            logged_bytes: 0,
            first: 0,

            call_back,
            observe,
            caller: null_mut(),
            homes: [0; HOMES],
            log: [LoggedRead::default(); LOG],
        })
    }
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
    /// A guard has failed, and nothing has run.
    Refused,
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
#[derive(Clone, Copy, PartialEq, Eq)]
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
            (Kind::Barrier { op: BarrierOp::Sync, aligned: true, .. }, [number @ ..16, 0]) => {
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
    /// A whole warp has stopped here with its rows up to date, and the next of the chain could follow.
    pub calls_next_warp: bool,
    /// The steps at which lanes may be waiting, with their slots.
    pub waiting: Box<[(Pc, u8)]>,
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
    pub fn logs_reads(&self) -> bool {
        !self.loads.is_empty()
    }

    /// A bit for each warp that the region is known to suit.
    #[inline(always)]
    pub(super) fn suited(&self, verdicts: &[Verdicts]) -> u32 {
        verdicts.get(self.number).map_or(0, |verdicts| verdicts.suited)
    }

    #[inline(never)]
    pub(super) fn judge(&self, verdicts: &mut Vec<Verdicts>, warp: u32, frame: &Frame) -> bool {
        verdicts.resize(verdicts.len().max(self.number + 1), Verdicts::default());
        let Verdicts { tested, suited } = &mut verdicts[self.number];
        if *tested & 1 << warp == 0 {
            *tested |= 1 << warp;
            *suited |= u32::from(self.suits_warp(frame)) << warp;
        }
        *suited & 1 << warp != 0
    }

    pub(super) fn suits_warp(&self, frame: &Frame) -> bool {
        self.invariants.iter().all(|guard| guard.holds(frame.get(guard.row)))
    }

    /// Gives the site at which the code stopped, or `None` if `call_back` stopped it.
    ///
    /// # Safety
    /// The region must suit the warp, and any in the scratch's chain, whose other fields must describe
    /// the path. `windows` must be the kernel's, with `shared` the block's bytes, and the processor must
    /// have AVX2, FMA and BMI.
    #[inline(always)]
    pub unsafe fn run(
        &self,
        ChainedWarp { frame, spin }: ChainedWarp,
        scratch: *mut Scratch,
        (windows, shared): (*const Window, *mut u8),
    ) -> Option<&Site> {
        type Entry = unsafe extern "sysv64" fn(
            *mut Row,
            *mut SpinDetector,
            *mut Scratch,
            *const Window,
            *mut u8,
            *const Row,
        ) -> u32;
        // SAFETY: the text starts with the prologue that `Assembler::new` wrote for this signature.
        let site = unsafe {
            let entry = std::mem::transmute::<*const u8, Entry>(self.text.as_ptr());
            entry(frame, spin, scratch, windows, shared, self.constants.as_ptr())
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

pub const LOG: usize = 256;
