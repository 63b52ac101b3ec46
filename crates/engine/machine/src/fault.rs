//! What a launch has to tell: its faults and what it printed.

use std::mem::discriminant;

use ir::{Access, Address, CodeAddress, Space, ThreadId};
use memory::{Miss, Object};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::hazard::{Hazard, Party};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum FaultKind {
    /// `space` is the one that the address lies in (never `Generic`); `address` is generic.
    Access {
        access: Access,
        space: Space,
        address: Address,
        size: u32,
        miss: Miss,
    },
    /// `free` of something that `malloc` in a kernel didn't return, or a second time.
    InvalidFree {
        address: Address,
        object: Option<Box<Object>>,
    },
    Texture(Box<memory::TextureFault>),
    Misuse(Box<crate::misuse::Misuse>),
    /// Found by one of the `Checks`. It never fails the launch.
    Hazard(Hazard),
    /// No bug of the program's: its runtime would have hung or aborted here, had the front end not mended it.
    Averted,
    /// This and the rest fail the launch in every mode.
    Assert {
        expression: String,
        file: String,
        line: u32,
        function: String,
    },
    Trap,
    StackOverflow,
    /// A call through a pointer that names no function of that signature, or a jump outside its table.
    BadTarget {
        address: Address,
    },
    /// The threads wait at barriers or warp collectives that can't complete, or are `spinning` on
    /// memory that can't change. `others` has a thread for each other place where some wait.
    Deadlock {
        spinning: bool,
        others: Vec<Party>,
        awaited: Option<Box<crate::misuse::Awaited>>,
    },
    /// From [`crate::grid::Grid::time_out`]. `others` is as for a deadlock.
    Timeout {
        limit: std::time::Duration,
        others: Vec<Party>,
    },
    /// warpstep's own failure: the text names the instruction and says why.
    Unsupported(String),
}

impl FaultKind {
    /// Whether two faults of one instruction are the same mistake, whatever their addresses.
    fn is_like(&self, other: &FaultKind) -> bool {
        fn alike(a: &Option<Box<Object>>, b: &Option<Box<Object>>) -> bool {
            match (a, b) {
                (Some(a), Some(b)) => {
                    (a.kind, &a.name, &a.allocated, &a.freed) == (b.kind, &b.name, &b.allocated, &b.freed)
                }
                _ => a.is_none() && b.is_none(),
            }
        }
        match (self, other) {
            (Self::Access { miss: a, .. }, Self::Access { miss: b, .. }) => {
                a.problem == b.problem && alike(&a.object, &b.object)
            }
            (Self::InvalidFree { object: a, .. }, Self::InvalidFree { object: b, .. }) => alike(a, b),
            (Self::Hazard(a), Self::Hazard(b)) => a.is_like(b),
            (Self::Assert { .. }, _) => self == other,
            _ => discriminant(self) == discriminant(other),
        }
    }
}

/// Like faults of a launch are folded. `thread` is the first, in an order that is the same for any
/// number of jobs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    pub kind: FaultKind,
    pub thread: ThreadId,
    /// The thread as OpenMP or OpenACC counts it, where that is known.
    pub in_team: Option<ir::teams::TeamThread>,
    /// The instruction, then each call that led to it.
    pub stack: Vec<CodeAddress>,
    /// How many times a thread did it.
    pub count: u64,
}

/// What kernels printed, for the program's own streams.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Output {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// How much of each stream waits for the host to synchronise. An endless loop that prints would fill memory.
pub(crate) const MOST_OUTPUT: usize = 256 << 20;

pub(crate) fn add_output(stream: &mut Vec<u8>, text: Vec<u8>) {
    if stream.is_empty() && text.len() <= MOST_OUTPUT {
        *stream = text;
    } else if stream.len() + text.len() <= MOST_OUTPUT {
        stream.extend(text);
    } else if stream.len() <= MOST_OUTPUT {
        stream.extend(&text[..MOST_OUTPUT - stream.len()]);
        stream.extend(b"\nwarpstep: kernels printed more than the limit of 256 MiB; the rest is dropped\n");
    }
}

#[derive(Debug, Default, Clone)]
pub struct Log {
    pub faults: Vec<Fault>,
    /// Where in `faults` those of each instruction may be.
    by_place: FxHashMap<Option<CodeAddress>, SmallVec<[usize; 2]>>,
    pub output: Output,
}

impl Log {
    pub fn is_empty(&self) -> bool {
        self.faults.is_empty() && self.output.stdout.is_empty() && self.output.stderr.is_empty()
    }

    pub fn record(&mut self, fault: Fault) {
        self.add(fault, true);
    }

    /// Adds its count to that of a like fault, if there is one.
    pub fn count_again(&mut self, fault: Fault) {
        self.add(fault, false);
    }

    fn add(&mut self, fault: Fault, may_be_new: bool) {
        // Recursion gives one mistake a stack of every depth, so only the innermost calls count.
        const COMPARED: usize = 8;
        // Only a launch's first NaN is told, since it causes the others.
        let anywhere = matches!(fault.kind, FaultKind::Hazard(Hazard::NotFinite { .. }));
        let like = |known: &Fault| {
            (anywhere || known.stack.iter().take(COMPARED).eq(fault.stack.iter().take(COMPARED)))
                && known.kind.is_like(&fault.kind)
        };
        let here = self.by_place.entry(fault.stack.first().copied().filter(|_| !anywhere)).or_default();
        match here.iter().rev().find(|&&index| self.faults.get(index).is_some_and(like)) {
            Some(&known) => self.faults[known].count += fault.count,
            None if !may_be_new => {}
            None => {
                here.push(self.faults.len());
                self.faults.push(fault);
            }
        }
    }

    pub fn take_faults(&mut self) -> Vec<Fault> {
        self.by_place.clear();
        std::mem::take(&mut self.faults)
    }

    /// Moves all of `later` to the end of this log.
    pub fn absorb(&mut self, later: &mut Log) {
        later.take_faults().into_iter().for_each(|fault| self.record(fault));
        let Output { stdout, stderr } = std::mem::take(&mut later.output);
        add_output(&mut self.output.stdout, stdout);
        add_output(&mut self.output.stderr, stderr);
    }
}

pub(crate) fn access_fault(access: Access, address: Address, size: u8, miss: Miss) -> FaultKind {
    FaultKind::Access { access, space: address.space(), address, size: size.into(), miss }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_past_the_limit_is_replaced_by_one_notice() {
        let mut stream = vec![0; MOST_OUTPUT - 2];
        [b"ab", b"cd", b"ef"].into_iter().for_each(|text| add_output(&mut stream, text.to_vec()));
        let end = String::from_utf8_lossy(&stream[MOST_OUTPUT - 2..]);
        assert!(
            end.starts_with("ab\nwarpstep: ") && end.ends_with("dropped\n") && end.lines().count() == 2,
            "{end}"
        );
    }
}
