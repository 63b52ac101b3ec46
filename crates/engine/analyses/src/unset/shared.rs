//! Which bits of a block's shared memory hold unset values.

use machine::launched::Launched;

use crate::unset::taint::Mark;

/// For each slot of shared memory, a mark for each word, and how many of those have unset bits.
#[derive(Clone, Default)]
pub struct SharedUnset(pub(super) Vec<(Vec<Mark>, usize)>, Option<usize>);

impl SharedUnset {
    #[inline]
    pub fn is_all_set(&self, slot: usize) -> bool {
        self.0.get(slot).is_none_or(|(_, count)| *count == 0)
    }

    /// How many have unset bits.
    pub fn words(&self) -> u32 {
        self.0.iter().map(|&(_, count)| count as u32).sum()
    }

    pub fn start(&mut self, launched: &Launched) {
        if self.0.is_empty() {
            self.start_set(launched);
            let reserved =
                launched.kernel.tables.shared.iter().position(|it| it.key == ir::tables::SharedKey::Reserved);
            self.1 = reserved.map(|index| index + 1);
        }
        self.reset();
    }

    /// For a launch that reads nothing unset, and whose stores needn't be seen.
    pub fn start_set(&mut self, launched: &Launched) {
        if self.0.is_empty() {
            let marks = |&(_, size): &(u32, u32)| (vec![Mark::default(); size.div_ceil(4) as usize], 0);
            self.0 = launched.shared.iter().map(marks).collect();
        }
    }

    /// Only the system's reserved part, whose slot is the second field, starts out set.
    pub fn reset(&mut self) {
        for (slot, (marks, count)) in self.0.iter_mut().enumerate() {
            let is_set = self.1 == Some(slot);
            marks.fill(Mark { bits: if is_set { 0 } else { u32::MAX }, source: 0 });
            *count = if is_set { 0 } else { marks.len() };
        }
    }
}
