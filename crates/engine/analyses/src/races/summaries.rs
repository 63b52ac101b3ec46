//! The shadow of a page of global memory, while its accesses are regular and plainly in order.
//!
//! One summary stands for the stamps of neighbouring threads on neighbouring elements. A page's summaries say
//! just what the first planes of its plain reads and writes would, and become those when it gets any other access.

use crate::races::accessor::Accessor;
use crate::races::cells::{Cells, Class, Layout, PAGE};
use crate::stretches::Stretch;

const LINE: u64 = 128;
const SLOTS: usize = 4;
const WRITTEN: u8 = 0x80;

/// The summaries of 32 words.
#[derive(Clone, Copy, Default)]
struct Line {
    /// Each has the thread that would have the line's first element. That may wrap around within its field.
    stamps: [u64; SLOTS],
    /// A bit for each word. None for a free slot.
    words: [u32; SLOTS],
    /// Each element is `1 << kind` bytes, leaving out `WRITTEN`.
    kinds: [u8; SLOTS],
}

#[derive(Default)]
pub struct Summaries {
    lines: [Line; (PAGE / LINE) as usize],
    /// A bit for each size of access that it has had.
    sizes: u8,
    pub has_writes: bool,
}

/// The stamp of the thread that is this many further on, which wraps around.
#[inline(always)]
fn moved(layout: Layout, stamp: u64, threads: u64) -> u64 {
    let field = !(!0 << layout.time) & !0 << layout.thread;
    stamp & !field | stamp.wrapping_add(threads << layout.thread) & field
}

impl Line {
    /// Changes nothing unless it says yes.
    #[inline(always)]
    fn try_stamp(&mut self, accessor: &Accessor, words: u32, stamp: u64, kind: u8) -> bool {
        if self.words == [0; SLOTS] {
            (self.stamps[0], self.words[0], self.kinds[0]) = (stamp, words, kind);
            return true;
        }
        let (mut left, mut same, mut free) = (self.words, None, None);
        for (slot, left) in left.iter_mut().enumerate() {
            let (other, differences) = (self.stamps[slot], self.kinds[slot] ^ kind);
            let is_own = (other ^ stamp) & accessor.identity == 0 && differences & !WRITTEN == 0;
            if *left & words != 0 && !is_own && !accessor.is_settled(other) {
                return false;
            }
            *left &= if differences & WRITTEN == 0 { !words } else { u32::MAX };
            same = if other == stamp && differences == 0 { Some(slot) } else { same };
            free = if *left == 0 { Some(slot) } else { free };
        }
        let Some(slot) = same.or(free) else { return false };
        left[slot] |= words;
        (self.stamps[slot], self.words, self.kinds[slot]) = (stamp, left, kind);
        true
    }
}

impl Summaries {
    /// For a plain read or write that lies in the page. After a no it may have stamped some of the lanes.
    #[inline(always)]
    pub fn try_stamp(&mut self, accessor: &Accessor, class: Class, size: u8, stretch: Stretch) -> bool {
        let (mut bytes, shift) = (stretch.bytes(size), size.trailing_zeros());
        if (bytes.start | bytes.end) % 4 != 0 || bytes.start & (u64::from(size) - 1) != 0 {
            return false;
        }
        self.sizes |= size;
        self.has_writes |= class == Class::Write;
        let kind = shift as u8 | if class == Class::Write { WRITTEN } else { 0 };
        while !bytes.is_empty() {
            let line = bytes.start / LINE * LINE;
            let end = bytes.end.min(line + LINE);
            let words = u32::MAX >> (32 - (end - bytes.start) / 4) << (bytes.start % LINE / 4);
            let lane = (stretch.lane as u64 + (line >> shift)).wrapping_sub(stretch.offset >> shift);
            let stamp = moved(accessor.layout, accessor.stamp, lane);
            if !self.lines[(line % PAGE / LINE) as usize].try_stamp(accessor, words, stamp, kind) {
                return false;
            }
            bytes.start = end;
        }
        true
    }

    pub fn has_reads(&self) -> bool {
        self.lines
            .iter()
            .any(|line| (0..SLOTS).any(|slot| line.words[slot] != 0 && line.kinds[slot] & WRITTEN == 0))
    }

    /// The cells must be new.
    pub fn expand(&self, layout: Layout, cells: &mut Cells) {
        cells.fit(1 << self.sizes.trailing_zeros().min(2));
        let element = 1 << cells.shift;
        for (line, start) in self.lines.iter().zip((0..).step_by(LINE as usize)) {
            for slot in (0..SLOTS).filter(|&slot| line.words[slot] != 0) {
                let class = if line.kinds[slot] & WRITTEN == 0 { Class::Read } else { Class::Write };
                let plane = cells.first_plane(class);
                for word in ir::LaneMask(line.words[slot]).lanes() {
                    for byte in (4 * word..4 * word + 4).step_by(element) {
                        let threads = (byte >> (line.kinds[slot] & !WRITTEN)) as u64;
                        plane[(start + byte) / element] = moved(layout, line.stamps[slot], threads);
                    }
                }
            }
        }
    }
}
