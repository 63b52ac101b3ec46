//! A compiled region: its guards, its machine code, and its ways back to the interpreter.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32};

use ir::code::{Pc, Step};
use ir::matrix::Product;
use ir::simd::{Active, Frame, Isa, Row, RowId};
use ir::{BarrierOp, Kind, LaneMask};
use machine::Verdicts;
use machine::patterns::Patterned;

use crate::masm::Text;
use crate::scratch::{HOMES, MOST_BANKS};
use crate::shape::{Guard, Home, Pattern};

/// A row's value, or half of two rows' values, in `Scratch::banks`.
#[derive(Clone, Copy)]
pub enum Banked {
    Plain {
        row: RowId,
        bank: u8,
    },
    /// The low and the high words of doubles, interleaved.
    Paired {
        rows: [RowId; 2],
        banks: [u8; 2],
    },
}

/// The active lanes' value, where a row doesn't hold it yet.
#[derive(Clone, Copy)]
pub enum Pending {
    Constant(u32),
    Stepping(Home, Pattern),
    Lanes(Home),
    Invariant(RowId),
}

/// What machine code assumes at a step until it has often been wrong.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Guess {
    /// The result has a shape, or the branch doesn't split.
    Shape = 1,
    /// The rows have their usual shapes where lanes meet.
    Rejoin = 2,
    /// One test of bounds serves this access and some later ones.
    Group = 4,
    /// Even the inactive lanes' addresses are in bounds.
    AllLanes = 8,
    NotLocal = 16,
    /// A pointer keeps the upper word of the argument that it came from.
    Near = 32,
    /// A generic address stays in the space that it was in.
    SameSpace = 64,
    /// No debugger wants to stop at the instruction.
    NoTrap = 128,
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
    WrongGuess(Guess),
    /// The warp is at a plain barrier, and can resume after it.
    Parked,
    /// The interpreter runs the step, and the region goes on.
    CallBack,
    /// The same for an access that is not in its window, with values still in registers. It may be for a guess.
    Miss(Option<Guess>),
    LocalMiss,
    /// A group of accesses is not in the first one's window. The region tries again if that can be moved.
    GroupMiss,
}

/// The steps at which a warp usually pauses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// It waits for the whole block at barrier 0, and nothing else.
    Barrier,
    Exit,
    Other,
}

impl Ending {
    #[inline]
    pub fn of(step: &Step) -> Ending {
        match (step.kind, step.targets) {
            (Kind::Barrier { op: BarrierOp::Sync, aligned: true, .. }, [0, 0]) => Ending::Barrier,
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
    /// What the frame lacks: first for all the region's lanes, then for the active ones.
    pub banked: Box<[Banked]>,
    pub pending: Box<[(RowId, Pending)]>,
    /// After a miss, what the code expects in its banks, and the uniform results that it expects in their homes.
    pub reloaded: Box<[Banked]>,
    pub uniform_results: Box<[(RowId, Home)]>,
    /// The steps at which lanes may be waiting, with their slots.
    pub waiting: Box<[(Pc, u8)]>,
    pub failures: AtomicU32,
    /// How many instructions have begun that `Scratch::instructions` lacks.
    pub instructions: u32,
}

/// An access that the checks see without the interpreter.
pub struct WatchedAccess {
    /// Its offsets are unused unless it has a span.
    pub pattern: Patterned,
    pub span: Option<u32>,
    /// The observer may expect it.
    pub is_scripted: bool,
}

/// A matrix product that machine code calls for.
pub struct Multiplication {
    pub isa: Isa,
    pub product: Product,
    pub operands: Box<[RowId]>,
    pub results: usize,
    pub frame_rows: usize,
}

pub struct Region {
    pub number: usize,
    pub steps: usize,
    /// On rows that the kernel's setup wrote, which hold or fail for a warp throughout a launch.
    pub invariants: Vec<Guard>,
    pub guards: Vec<Guard>,
    pub sites: Vec<Site>,
    pub patterns: Vec<Row>,
    pub text: Text,
    #[expect(clippy::vec_box, reason = "the text has their addresses")]
    pub _accesses: Vec<Box<WatchedAccess>>,
    #[expect(clippy::vec_box, reason = "the text has their addresses")]
    pub _multiplications: Vec<Box<Multiplication>>,
    pub retired: AtomicBool,
    pub next: OnceLock<Box<Region>>,
}

/// Which of two interleaved rows has a word of a lane's double, and where.
#[inline(always)]
pub fn interleaved(lane: usize, word: usize) -> (usize, usize) {
    (lane / 2 % 2, lane / 4 * 4 + lane % 2 * 2 + word)
}

impl Region {
    /// Where a warp comes in.
    #[inline(always)]
    pub fn door(&self) -> *const u8 {
        self.text.kept(0)
    }

    /// A bit for each warp that the region is known to suit.
    #[inline(always)]
    pub fn suited(&self, verdicts: &[Verdicts]) -> u32 {
        verdicts.get(self.number).map_or(0, |verdicts| verdicts.suited)
    }

    #[inline(never)]
    pub fn judge(&self, verdicts: &mut Vec<Verdicts>, warp: u32, frame: &Frame) -> bool {
        verdicts.resize(verdicts.len().max(self.number + 1), Verdicts::default());
        let Verdicts { tested, suited } = &mut verdicts[self.number];
        if *tested & 1 << warp == 0 {
            *tested |= 1 << warp;
            *suited |= u32::from(self.suits_warp(frame)) << warp;
        }
        *suited & 1 << warp != 0
    }

    pub fn suits_warp(&self, frame: &Frame) -> bool {
        self.invariants.iter().all(|guard| guard.holds(frame.get(guard.row)))
    }

    /// Puts the values that have shapes in their rows.
    #[inline(always)]
    pub fn write_pending(&self, site: &Site, homes: &[u32; HOMES], mut frame: Frame, active: &Active) {
        let scalar = |home: Home| homes[usize::from(home) % HOMES];
        for &(row, value) in &site.pending {
            let value = match value {
                Pending::Invariant(source) => *frame.get(source),
                Pending::Constant(word) => Row::splat(word),
                Pending::Stepping(home, pattern) => {
                    let (scalar, pattern) = (scalar(home), &self.patterns[usize::from(pattern)]);
                    Row::from_fn(|lane| scalar.wrapping_add(pattern.0[lane]))
                }
                Pending::Lanes(home) => Active::new(LaneMask(scalar(home)), false).row,
            };
            frame.set(row, &value, active);
        }
    }
}

impl Site {
    #[inline(always)]
    pub fn write_banks(&self, saved: &[Row; MOST_BANKS], mut frame: Frame, entered: LaneMask) {
        let entered = Active::new(entered, entered == LaneMask::ALL);
        for &banked in &self.banked {
            match banked {
                Banked::Plain { row, bank } => frame.set(row, &saved[usize::from(bank)], &entered),
                Banked::Paired { rows, banks } => {
                    for (word, row) in rows.into_iter().enumerate() {
                        let at = |(half, place): (usize, usize)| saved[usize::from(banks[half])].0[place];
                        frame.set(row, &Row::from_fn(|lane| at(interleaved(lane, word))), &entered);
                    }
                }
            }
        }
    }

    #[inline(always)]
    pub fn reload_banks(&self, saved: &mut [Row; MOST_BANKS], frame: &Frame) {
        for &banked in &self.reloaded {
            match banked {
                Banked::Plain { row, bank } => saved[usize::from(bank)] = *frame.get(row),
                Banked::Paired { rows, banks } => {
                    for (word, row) in rows.into_iter().enumerate() {
                        for (lane, &value) in frame.get(row).0.iter().enumerate() {
                            let (half, place) = interleaved(lane, word);
                            saved[usize::from(banks[half])].0[place] = value;
                        }
                    }
                }
            }
        }
    }
}
