//! A task, the tasks that it came from, and what it waits for.

use crate::Result;
use crate::abi::{self, Address, Rc};
use crate::layout::{task, taskgroup, thread};
use crate::region::Region;
use crate::space::Side;
use crate::thread::{
    IDLE, MOST_LEVELS, Thread, WAIT_AT_END, WAIT_TASKGROUP, WAIT_TASKWAIT, WORK_PARALLEL, WORK_SERIAL,
};
use crate::tool::Memory;

/// A longer line of ancestors is taken for a cycle.
const MOST_GENERATIONS: usize = 1 << 16;

#[derive(Clone, Copy)]
pub struct Task {
    pub region: Region,
    /// Of its `struct gomp_task`. The initial task has none until it changes an ICV.
    address: u64,
    kind: u32,
}

impl Task {
    pub fn new(region: Region, address: u64) -> Result<Task> {
        let space = region.space();
        let kind = match address {
            0 if region.team_state.level == 0 => task::IMPLICIT,
            _ => space.memory.word(address, space.layout.task.kind)?,
        };
        if kind <= task::LAST_KIND { Ok(Task { region, address, kind }) } else { Err(space.misfit()) }
    }

    fn memory(&self) -> &Memory {
        &self.region.space().memory
    }

    fn pointer(&self, field: u64) -> Result<u64> {
        if self.address == 0 { Ok(0) } else { self.memory().pointer(self.address, field) }
    }

    pub fn is_implicit(&self) -> bool {
        self.kind == task::IMPLICIT
    }

    fn is_initial(&self) -> bool {
        self.is_implicit() && self.region.team_state.level == 0
    }

    pub fn is_final(&self) -> Result<bool> {
        Ok(self.address != 0
            && self.memory().byte(self.address, self.region.space().layout.task.final_task)? != 0)
    }

    /// Its `struct gomp_task_icv`.
    pub fn icvs(&self) -> Address {
        let space = self.region.space();
        if self.address == 0 {
            space.initial_icvs
        } else {
            space.memory.at(self.address, space.layout.task.icv)
        }
    }

    pub fn identity(&self) -> Result<u64> {
        if self.is_initial() { self.region.identity() } else { Ok(self.address) }
    }

    pub fn generating(&self) -> Result<Task> {
        let parent = self.pointer(task::PARENT)?;
        match self.kind {
            task::IMPLICIT => Task::new(self.region.enclosing()?, parent),
            // A task that ends leaves its deferred children without a parent.
            _ if parent == 0 && self.region.team_state.team != 0 => Err(Rc::UNAVAILABLE),
            _ => Task::new(self.region, parent),
        }
    }

    /// The task that its thread left for it. libgomp keeps that only in a local variable, so it is known
    /// only where it must be the generating one.
    pub fn scheduling(&self) -> Result<Task> {
        let is_primarys =
            self.is_implicit() && !self.is_initial() && self.region.task(0)?.address == self.address;
        if is_primarys || self.kind == task::UNDEFERRED { self.generating() } else { Err(Rc::UNAVAILABLE) }
    }

    /// The initial task that it descends from.
    pub fn initial(mut self) -> Result<Task> {
        for _ in 0..MOST_GENERATIONS {
            if self.is_initial() {
                return Ok(self);
            }
            self = if self.is_implicit() || self.region.team_state.level == 0 {
                self.generating()?
            } else {
                self.region.task(0)?
            };
        }
        Err(Rc::ERROR)
    }

    pub fn function(&self) -> Result<Address> {
        let space = self.region.space();
        let address = match self.kind {
            task::IMPLICIT => self.region.function()?,
            // It is called directly, and the field is never set.
            task::UNDEFERRED => 0,
            _ => self.pointer(space.layout.task.function)?,
        };
        let segment = match space.side {
            Side::Host(_) => abi::SEGMENT_NONE,
            Side::Device(_) => abi::SEGMENT_CUDA_CODE,
        };
        if address == 0 { Err(Rc::UNAVAILABLE) } else { Ok(Address { segment, address }) }
    }

    pub fn waits_for_children(&self) -> Result<bool> {
        Ok(self.pointer(task::TASKWAIT)? != 0)
    }

    /// The tasks in a group point to it too. The one that waits began it, so its parent is outside.
    pub fn waits_for_group(&self) -> Result<bool> {
        let (memory, group) = (self.memory(), self.pointer(task::TASKGROUP)?);
        if group == 0 || memory.byte(group, taskgroup::IN_TASKGROUP_WAIT)? == 0 {
            return Ok(false);
        }
        let parents = match self.pointer(task::PARENT)? {
            _ if self.is_implicit() => return Ok(true),
            0 => return Ok(false),
            parent => memory.pointer(parent, task::TASKGROUP)?,
        };
        let outer = |&group: &u64| memory.pointer(group, taskgroup::PREV).ok();
        let groups = core::iter::successors(Some(parents), outer).take_while(|&group| group != 0);
        Ok(!groups.take(MOST_LEVELS).any(|other| other == group))
    }
}

impl Thread {
    pub fn task(&self) -> Result<Task> {
        Task::new(self.region()?, self.pointer(thread::TASK)?)
    }

    /// libgomp doesn't record who waits at a barrier or for a lock, so that counts as work.
    pub fn state(&self) -> Result<i64> {
        let Some(team_state) = self.active_team_state()? else { return Ok(IDLE) };
        let task = self.task()?;
        // On the device a worker keeps its function until that returns.
        let has_returned = matches!(self.space.side, Side::Device(_))
            && team_state.number != 0
            && self.pointer(thread::FN)? == 0;
        Ok(match team_state.level {
            _ if task.waits_for_children()? => WAIT_TASKWAIT,
            _ if task.waits_for_group()? => WAIT_TASKGROUP,
            _ if has_returned && task.is_implicit() => WAIT_AT_END,
            0 => WORK_SERIAL,
            _ => WORK_PARALLEL,
        })
    }
}
