//! The bytes that commands may still be using, and the protection of pages that follows from them.
//!
//! A correct program never touches a page that is guarded whole. A partial page has other bytes too, and stays
//! open wherever a fault on it would change what the program does.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use libc::{PROT_NONE, PROT_READ, PROT_WRITE};

use super::addresses::{EVERYWHERE, page_size, pages_of};
use super::copies::{Copies, MOST_COPIES};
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

/// Whether a page has been open on which a load may race.
pub static MAY_MISS_LOADS: AtomicBool = AtomicBool::new(false);
/// Whether every system call that could touch a partial page comes to us first.
pub static SEES_CALLS: AtomicBool = AtomicBool::new(false);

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
    pub copies: Copies,
    /// Whether a guard has been left out.
    has_refused: bool,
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
            copies: Copies::new(),
            has_refused: false,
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
        } else if !bytes.is_empty() {
            self.refuse();
        }
    }

    pub fn refuse(&mut self) {
        self.has_refused = true;
        MAY_MISS_LOADS.store(true, Relaxed);
    }

    /// Has [`Table::apply`] say anew whether it [`MAY_MISS_LOADS`].
    pub fn look_for_open_pages(&mut self) {
        MAY_MISS_LOADS.store(self.has_refused, Relaxed);
        self.revise(&self.guards.hull());
    }

    /// Replaces the copies with those of the partial pages that are open.
    pub fn copy_partial_pages(&mut self) {
        self.copies.clear();
        let ends = self.guards.meeting(&EVERYWHERE).flat_map(|(bytes, _)| [bytes.start, bytes.end - 1]);
        ends.filter(|&end| self.protected.at(end).is_none())
            .take(4 * MOST_COPIES)
            .for_each(|end| self.copies.keep(end));
    }

    /// Guarded bytes that differ from the copies, which are then dropped.
    pub fn take_stored(&mut self) -> [Option<Range<u64>>; MOST_COPIES] {
        let mut stored = [const { None }; _];
        // The host may have waited by polling a word there. A guard at an object's end runs on to that of its page.
        let may_be_polled = |page: Range<u64>| {
            self.conflicts(&page, false).any(|(bytes, guarding)| {
                bytes.end - bytes.start <= 8
                    || !guarding.is_whole
                    || bytes.start > page.start && bytes.end == page.end
            })
        };
        if !self.copies.pages().any(may_be_polled) {
            for (number, page) in
                self.copies.pages().enumerate().filter(|it| self.protection(it.1.start).is_none())
            {
                stored[number] = self.copies.first_change(number, self.guards.meeting(&page).map(|it| it.0));
            }
        }
        self.copies.clear();
        stored
    }

    pub fn lift(&mut self, bytes: Range<u64>) {
        self.revise(&bytes);
        if !self.guards.set(bytes, None) {
            self.refuse();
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
        SEES_CALLS.store(sees_calls, Relaxed);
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
            MAY_MISS_LOADS.store(true, Relaxed);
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
        for (pages, ()) in opened.meeting(window) {
            fits &= wanted.set(pages, None);
        }
        let all = (!SEES_CALLS.load(Relaxed)).then_some(EVERYWHERE);
        for mut rest in all.into_iter().chain(threads.needed()).map(|bytes| pages_of(&bytes)) {
            while !rest.is_empty() {
                let (guarding, end) = wanted.first_part(&rest);
                if guarding.is_some_and(|it| !it.is_whole) {
                    fits &= wanted.set(rest.start..end, None);
                }
                rest.start = end;
            }
        }
        for (bytes, _) in guards.meeting(window).filter(|(_, guarding)| guarding.stops_loads) {
            let mut rest = pages_of(&bytes);
            while let (false, (Some(_), end)) = (rest.is_empty(), wanted.first_part(&rest)) {
                rest.start = end;
            }
            MAY_MISS_LOADS.fetch_or(!rest.is_empty(), Relaxed);
        }
        threads.stepped().fold(fits, |fits, pages| wanted.set(pages, None) && fits)
    }
}
