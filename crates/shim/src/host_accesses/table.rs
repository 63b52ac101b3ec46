//! The bytes that commands may still be using, and the protection of pages that follows from them.
//!
//! A correct program never touches a page that is guarded whole. A partial page has other bytes too, and stays
//! open wherever a fault on it would change what the program does.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use libc::{PROT_NONE, PROT_READ, PROT_WRITE};

use super::addresses::{EVERYWHERE, page_size, pages_of};
use super::processor::syscall;
use super::runs::Runs;
use super::threads::Threads;
use crate::records::host_watch::ask_to_settle;

const MOST_GUARDS: usize = 8192;
/// Each takes one or two of a process's mappings, of which Linux allows 65,530.
const MOST_PROTECTED: usize = 24_576;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Guarding {
    /// Otherwise only stores race.
    pub stops_loads: bool,
    /// Every byte is in use. Otherwise only the device knows which are.
    pub is_whole: bool,
}

/// Whether [`Table::close`] has anything to do.
pub static HAS_OPENED: AtomicBool = AtomicBool::new(false);

const BLANK: Guarding = Guarding { stops_loads: false, is_whole: false };

pub fn protect(pages: &Range<u64>, guarding: Option<Guarding>) {
    let rights =
        guarding.map_or(PROT_READ | PROT_WRITE, |it| if it.stops_loads { PROT_NONE } else { PROT_READ });
    // SAFETY: the pages were readable and writable, and faults on them are handled. Unmapped ones are refused.
    unsafe { syscall(libc::SYS_mprotect, [pages.start, pages.end - pages.start, rights as u64]) };
}

/// Whether the page is writable, so that those are the rights to give back to it.
fn is_writable(address: u64) -> bool {
    const ADD_ZERO: u64 = (libc::FUTEX_OP_ADD as u64) << 28;
    let (word, operation) = (address & !3, (libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG) as u64);
    // SAFETY: the kernel adds 0 to the word atomically, if it can. Any wait on a futex may end for no reason.
    unsafe { syscall(libc::SYS_futex, [word, operation, 0, 0, word, ADD_ZERO]) >= 0 }
}

pub struct Table {
    guards: Runs<Guarding, MOST_GUARDS>,
    /// By pages, as Linux has them.
    protected: Runs<Guarding, MOST_PROTECTED>,
    /// Room for [`Table::apply`].
    wanted: Runs<Guarding, MOST_PROTECTED>,
    /// Pages that stay open until [`Table::close`].
    opened: Runs<(), 1024>,
    /// Whether every system call that could touch a partial page comes to us first.
    sees_calls: bool,
    pub threads: Threads,
    /// The pages whose protection may be out of date.
    changed: Range<u64>,
    /// How often a protection has changed.
    pub version: u64,
}

impl Table {
    pub const fn new() -> Table {
        Table {
            guards: Runs::new(BLANK),
            protected: Runs::new(BLANK),
            wanted: Runs::new(BLANK),
            opened: Runs::new(()),
            sees_calls: false,
            threads: Threads::new(),
            changed: 0..0,
            version: 0,
        }
    }

    pub fn protection(&self, address: u64) -> Option<Guarding> {
        self.protected.at(address)
    }

    /// Whether a page of these bytes has a guard.
    pub fn is_near(&self, bytes: &Range<u64>) -> bool {
        self.guards.meets(&pages_of(bytes))
    }

    /// The guards that an access to these bytes runs into, whole.
    pub fn conflicts(
        &self,
        bytes: &Range<u64>,
        writes: bool,
    ) -> impl Iterator<Item = (Range<u64>, Guarding)> {
        self.guards.meeting(bytes).filter(move |(_, guarding)| writes || guarding.stops_loads)
    }

    /// Something that decides the protection of these bytes has changed.
    pub fn revise(&mut self, bytes: &Range<u64>) {
        let pages = pages_of(bytes);
        if self.guards.meets(&pages) || self.protected.meets(&pages) {
            let old = if self.changed.is_empty() { &pages } else { &self.changed };
            self.changed = old.start.min(pages.start)..old.end.max(pages.end);
        }
    }

    pub fn guard(&mut self, bytes: Range<u64>, guarding: Guarding) {
        let is_fit = |address| self.protection(address).is_some() || is_writable(address);
        if !bytes.is_empty()
            && self.guards.len() < MOST_GUARDS / 2
            && is_fit(bytes.start)
            && is_fit(bytes.end - 1)
        {
            self.guards.set(bytes.clone(), Some(guarding));
            self.revise(&bytes);
        }
    }

    pub fn lift(&mut self, bytes: Range<u64>) {
        self.revise(&bytes);
        if !self.guards.set(bytes, None) {
            self.lift(EVERYWHERE);
        }
    }

    pub fn open(&mut self, bytes: &Range<u64>) {
        HAS_OPENED.store(true, Relaxed);
        ask_to_settle();
        self.revise(bytes);
        if !self.opened.set(pages_of(bytes), Some(())) {
            self.open(&EVERYWHERE);
        }
    }

    pub fn close(&mut self) {
        self.revise(&self.opened.hull());
        self.opened.clear();
        HAS_OPENED.store(false, Relaxed);
    }

    pub fn set_sees_calls(&mut self, sees_calls: bool) {
        self.sees_calls = sees_calls;
        self.revise(&EVERYWHERE);
    }

    /// For when a page has been opened behind the table's back.
    pub fn protect_again(&self) {
        self.protected.meeting(&EVERYWHERE).for_each(|(pages, guarding)| protect(&pages, Some(guarding)));
    }

    /// Brings the protections up to date.
    pub fn apply(&mut self) {
        let mut rest = std::mem::take(&mut self.changed);
        if !self.find_wanted(&rest) || self.protected.len() + self.wanted.len() + 2 > MOST_PROTECTED {
            self.wanted.clear();
        }
        while !rest.is_empty() {
            let ((old, old_end), (new, new_end)) =
                (self.protected.first_part(&rest), self.wanted.first_part(&rest));
            let pages = rest.start..old_end.min(new_end);
            rest.start = pages.end;
            if old != new {
                self.version += 1;
                protect(&pages, new);
                self.protected.set(pages, new);
            }
        }
    }

    /// Says whether there was room.
    fn find_wanted(&mut self, window: &Range<u64>) -> bool {
        let Table { guards, wanted, opened, threads, .. } = self;
        let (page, mut fits) = (page_size(), true);
        wanted.clear();
        for (bytes, guarding) in guards.meeting(window) {
            let inner = bytes.start.next_multiple_of(page)..bytes.end - bytes.end % page;
            for end in [bytes.start, bytes.end - 1].into_iter().filter(|end| !inner.contains(end)) {
                let stops_loads = guarding.stops_loads || wanted.at(end).is_some_and(|it| it.stops_loads);
                fits &=
                    wanted.set(pages_of(&(end..end + 1)), Some(Guarding { stops_loads, is_whole: false }));
            }
            fits &= wanted.set(inner, Some(guarding));
        }
        for pages in opened.meeting(window).map(|(pages, ())| pages).chain(threads.stepped()) {
            fits &= wanted.set(pages, None);
        }
        let all = (!self.sees_calls).then_some(EVERYWHERE);
        for mut rest in all.into_iter().chain(threads.needed()).map(|bytes| pages_of(&bytes)) {
            while !rest.is_empty() {
                let (guarding, end) = wanted.first_part(&rest);
                if guarding.is_some_and(|it| !it.is_whole) {
                    fits &= wanted.set(rest.start..end, None);
                }
                rest.start = end;
            }
        }
        fits
    }
}
