//! What a fault does in each mode.

use ir::address::offset_within;
use ir::{Address, LaneMask, Mode, Space, ThreadId, WARP_SIZE};
use memory::{PADDING, Problem};

use crate::block::BlockData;
use crate::fault::{Fault, FaultKind};
use crate::hazard::Hazard;
use crate::launched::{Launched, Location};
use crate::misuse::Target;
use crate::runner::{Flow, Pause, Runner};
use crate::teams;
use crate::warp::{Held, Path, Warp};

/// A stack overflow's trace would otherwise be hundreds of thousands of calls.
const DEEPEST_TRACE: usize = 64;

impl BlockData {
    pub fn thread_id(&self, launched: &Launched, warp: &Warp, lane: usize) -> ThreadId {
        let thread = launched.launch.block.point_at(u64::from(warp.number * WARP_SIZE) + lane as u64);
        ThreadId { block: self.position, thread }
    }

    pub fn party(&self, launched: &Launched, warp: &Warp, path: Path) -> crate::hazard::Party {
        let Fault { thread, stack, .. } = self.fault(launched, warp, path, FaultKind::Trap, path.lanes);
        crate::hazard::Party { thread, stack: stack.into() }
    }

    pub fn fault(
        &self,
        launched: &Launched,
        warp: &Warp,
        path: Path,
        kind: FaultKind,
        lanes: LaneMask,
    ) -> Fault {
        let index = launched.kernel.thread_at(warp.number * WARP_SIZE + lanes.first() as u32, path.pc);
        let thread = ThreadId { block: self.position, thread: launched.launch.block.point_at(index.into()) };
        Fault {
            kind,
            thread,
            in_team: self.team_thread(launched, thread),
            stack: warp
                .frames(path)
                .take(DEEPEST_TRACE)
                .map(|frame| launched.kernel.code.point(frame.pc))
                .collect(),
            count: lanes.0.count_ones().into(),
        }
    }
}

impl Runner<'_, '_> {
    fn mode(&self) -> Mode {
        self.cx.launched.kernel.options.mode
    }

    /// Logs the faults and returns the first. `Err` means that the warp is held before its instruction.
    pub fn report(&mut self, mut faults: Vec<(LaneMask, FaultKind)>) -> Result<Fault, Flow> {
        let lanes = faults.iter().fold(LaneMask::NONE, |all, (lanes, _)| all | *lanes);
        teams::once_for_thread(self, &mut faults);
        let mut first = None;
        for (lanes, kind) in faults {
            let fault = match kind {
                FaultKind::Hazard(Hazard::Earlier(fault)) => *fault,
                kind => self.block.fault(self.cx.launched, self.warp, self.path, kind, lanes),
            };
            first.get_or_insert_with(|| fault.clone());
            if !self.path.excused {
                self.block.log.record(fault);
            }
        }
        let first = first.expect("there is a fault to report");
        if self.mode() == Mode::Debug && !std::mem::replace(&mut self.path.excused, true) {
            self.warp.held = Some(Held { warp: self.warp.number, lanes, fault: Some(first) });
            return Err(self.pause(Pause::Held));
        }
        Ok(first)
    }

    #[cold]
    pub fn fail(&mut self, kind: FaultKind, lanes: LaneMask) -> Flow {
        match self.report(vec![(lanes, kind)]) {
            Ok(fault) => {
                self.block.failure.get_or_insert(Box::new(fault));
                self.pause(Pause::Failed)
            }
            Err(held) => held,
        }
    }

    /// For faults that a checked run gets past. `Ok` means: go on without the faulting lanes' accesses.
    pub(crate) fn skip_or_stop(&mut self, mut faults: Vec<(LaneMask, FaultKind)>) -> Result<(), Flow> {
        match self.mode() {
            _ if faults.is_empty() => Ok(()),
            Mode::Run
                if let Some(fatal) =
                    faults.iter().position(|fault| self.place_in_padding(&fault.1).is_none()) =>
            {
                let (lanes, kind) = faults.swap_remove(fatal);
                Err(self.fail(kind, lanes))
            }
            _ => self.report(faults).map(drop),
        }
    }

    /// Where an overrun lands, if the launch lets it and it stays in its object's padding.
    pub(crate) fn place_in_padding(&self, kind: &FaultKind) -> Option<Location> {
        let (FaultKind::Access { address, size, miss, .. }, launched) = (kind, self.cx.launched) else {
            return None;
        };
        let object =
            miss.object.as_ref().filter(|_| miss.problem == Problem::OutOfBounds && launched.is_padded())?;
        let padded = (object.base.0, object.size.next_multiple_of(PADDING));
        let offset = offset_within(padded, address.0, (*size).into())
            .filter(|offset| offset.is_multiple_of((*size).into()))?;
        match address.space() {
            Space::Shared => {
                Some(Location::Shared(launched.shared[address.shared_slot()].0 as usize + offset as usize))
            }
            Space::Global | Space::Constant => {
                self.cx.memory.in_padding(object.base, offset, (*size).into()).map(Location::Global)
            }
            _ => None,
        }
    }

    pub(crate) fn note_averted(&mut self, step: &ir::code::Step) {
        let lanes = self.path.lanes.filter(|lane| self.row(step.rows.ins[0]).0[lane] != 0);
        if !lanes.is_empty() {
            let fault = self.block.fault(self.cx.launched, self.warp, self.path, FaultKind::Averted, lanes);
            self.block.log.record(fault);
        }
    }

    pub(crate) fn refuse(&mut self, index: u32) -> Flow {
        let kernel = &self.cx.launched.kernel;
        let instruction = &kernel.tables.refusals[index as usize].instruction;
        let text = kernel.source.refusal(self.code.point(self.path.pc), instruction);
        self.fail(FaultKind::Unsupported(text), self.path.lanes)
    }

    /// Waits for the block's turn before an operation whose outcome depends on the order of blocks.
    pub fn in_order(&mut self) -> Result<(), Flow> {
        if self.cx.launched.kernel.order_matters && !self.cx.schedule.take_turn() {
            return Err(self.pause(Pause::Suspended));
        }
        let kernel = &self.cx.launched.kernel;
        if kernel.keeps_time() && kernel.order_matters && self.mode() != Mode::Debug {
            self.block.clock = self.cx.memory.clock.signal(self.block.clock);
        }
        Ok(())
    }

    pub fn target(&self, address: Address) -> Target {
        Target { address, object: self.cx.launched.object_at(self.cx.memory, address) }
    }
}
