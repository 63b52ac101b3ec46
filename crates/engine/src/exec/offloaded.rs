//! What running and reporting need to know of GCC's code, whether or not anything is checked.

use super::block::BlockData;
use super::locate::Place;
use super::{Launched, Runner, ThreadView};
use crate::offload::{Author, Seat};
use crate::{Access, Address, FaultKind, Hazard, LaneMask, Miss, Problem, ThreadId};

/// Library functions that take a whole aligned word where they may want only some of its bytes.
const WORD_READERS: [&str; 4] = ["str", "stp", "memchr", "rawmemchr"];
const WORD_UPDATERS: [&str; 3] = ["__sync_", "__atomic_", "libat_"];

impl BlockData {
    pub(super) fn seat(&self, launched: &Launched, id: ThreadId) -> Option<Seat> {
        match &launched.watch.teams {
            Some(teams) => Some(teams.seat(&self.shared, id)),
            None => Some(Seat::at(launched.kernel.model()?, id)),
        }
    }
}

impl ThreadView<'_> {
    /// `None` unless the kernel is OpenMP's or OpenACC's.
    pub fn seat(&self) -> Option<Seat> {
        self.block.seat(self.launched, self.id())
    }
}

impl Runner<'_, '_> {
    /// Whether the warp's lanes are together, and in no `simd` loop that GCC has marked.
    #[inline]
    pub(super) fn is_one_thread(&self) -> bool {
        let teams = self.cx.launched.watch.teams.as_ref();
        teams.is_some_and(|teams| !teams.is_in_simd(&self.block.shared, self.warp.number))
            && self.path.lanes == self.warp.live
    }

    /// Keeps one of the 32 copies of each fault of an OpenMP thread.
    pub(super) fn once_for_thread(&self, faults: &mut Vec<(LaneMask, FaultKind)>) {
        let by_all = |kind: &FaultKind| {
            let alike = faults.iter().filter(|(_, other)| other == kind);
            alike.fold(LaneMask::NONE, |all, (lanes, _)| all | *lanes) == self.path.lanes
        };
        if self.is_one_thread() && faults.iter().all(|(_, kind)| by_all(kind)) {
            let lane = self.path.lanes.first();
            faults.retain(|(lanes, _)| lanes.contains(lane));
            faults.iter_mut().for_each(|(lanes, _)| *lanes = LaneMask::only(lane));
        }
    }

    fn is_in_library(&self, prefixes: &[&str]) -> bool {
        let (program, item) = (self.cx.launched.kernel.program(), self.code.function_at(self.path.pc).item);
        program.author(item.module) != Author::User
            && prefixes.iter().any(|prefix| program.function(item).name.starts_with(prefix))
    }

    /// Lets a library function have the word that holds an object's last byte.
    #[cold]
    pub(super) fn last_word(
        &self,
        miss: Miss,
        address: Address,
        size: u8,
        access: Access,
    ) -> Result<Place, Miss> {
        let is_meant =
            self.is_in_library(&WORD_UPDATERS) || access == Access::Read && self.is_in_library(&WORD_READERS);
        let is_word = size <= 8 && address.0.is_multiple_of(size.into());
        match self.cx.memory.padded_word(address) {
            Some(at) if is_meant && is_word && miss.problem == Problem::OutOfBounds => Ok(Place::Global(at)),
            _ => Err(miss),
        }
    }

    /// Such a function also computes with the word's other bytes, which may be unset, to no effect.
    pub(super) fn excuse_spare_bytes(&self, hazards: &mut Vec<(LaneMask, FaultKind)>) {
        if self.is_in_library(&WORD_UPDATERS) || self.is_in_library(&WORD_READERS) {
            hazards.retain(|(_, kind)| !matches!(kind, FaultKind::Hazard(Hazard::Unset { .. })));
        }
    }
}
