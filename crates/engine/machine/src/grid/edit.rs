//! Changes that a debugger makes to a stopped launch.

use ir::code::{Pc, Register};
use ir::{Address, LaneMask};
use memory::journal::Journal;
use memory::{Memory, Miss, Origin, Problem};

use super::Grid;
use crate::debug::view::seat;

/// One thread of a resident block, in the present.
pub struct ThreadEdit<'a> {
    grid: &'a mut Grid,
    memory: &'a mut Memory,
    block: u64,
    thread: u32,
}

impl Grid {
    /// `None` if there is no such thread now, or the grid is in the past.
    pub fn edit<'a>(&'a mut self, memory: &'a mut Memory, block: u64, thread: u32) -> Option<ThreadEdit<'a>> {
        self.thread(memory, block, thread).filter(|_| !self.is_in_past())?;
        Some(ThreadEdit { grid: self, memory, block, thread })
    }
}

impl ThreadEdit<'_> {
    /// Whether [`ThreadEdit::write`] would succeed.
    pub fn check(&self, address: Address, len: usize) -> Result<(), Miss> {
        let (owner, address) = self.grid.launched.owner(self.block, address);
        let block = self.grid.block(owner).ok_or(Miss::bare(Problem::Unmapped))?;
        block.place_to_edit((&self.grid.launched, self.memory), self.thread, address, len).map(drop)
    }

    pub fn write(&mut self, address: Address, bytes: &[u8]) -> Result<(), Miss> {
        self.check(address, bytes.len())?;
        self.grid.note_assignment(self.memory, address, bytes.len() as u64);
        let (owner, address) = self.grid.launched.owner(self.block, address);
        let block = Grid::block_mut(&mut self.grid.resident, &self.grid.launched, owner)
            .ok_or(Miss::bare(Problem::Unmapped))?;
        block.edit_memory((&self.grid.launched, self.memory), self.thread, address, bytes)
    }

    /// Frees what `malloc` in a kernel gave.
    pub fn free(&mut self, address: Address, origin: Origin) -> Result<(), Miss> {
        let mut journal = Journal::default();
        self.memory.heap_free(address, origin, Some(&mut journal))?;
        self.grid.note_journal(self.memory, journal);
        Ok(())
    }

    /// Its half and its lane.
    pub fn seat(&self) -> (usize, usize) {
        let (_, half, lane) = seat(&self.grid.launched, self.thread);
        (half, lane)
    }

    /// Writes to `lanes` of its warp. `find` gives the register, from the step that the frame is at. Without one
    /// nothing happens.
    pub fn write_register(
        &mut self,
        (frame, lanes): (usize, LaneMask),
        find: impl FnOnce(Pc) -> Option<Register>,
        bits: u64,
    ) {
        let (warp, ..) = seat(&self.grid.launched, self.thread);
        let thread = self.grid.thread(self.memory, self.block, self.thread);
        if let Some(frame) = thread.and_then(|thread| thread.frames().nth(frame))
            && let Some(register) = find(frame.pc)
            && let Some(block) = Grid::block_mut(&mut self.grid.resident, &self.grid.launched, self.block)
        {
            block.edit_register((warp, lanes), (frame, &register), bits);
        }
    }
}
