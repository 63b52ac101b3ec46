//! An OpenMP thread, and its place in a team.

use crate::abi::{self, Rc};
use crate::layout::{pool, state, team, thread};
use crate::space::{Side, Space};
use crate::tool::Memory;
use crate::{Result, device};

/// Deeper nesting than this is taken for a cycle.
pub const MOST_LEVELS: usize = 1 << 12;

pub const WORK_SERIAL: i64 = 0x000;
pub const WORK_PARALLEL: i64 = 0x001;
pub const WAIT_AT_END: i64 = 0x011;
pub const WAIT_TASKWAIT: i64 = 0x020;
pub const WAIT_TASKGROUP: i64 = 0x021;
pub const IDLE: i64 = 0x100;

/// The states that libgomp's data can show.
pub const STATES: [(i64, &str); 7] = [
    (abi::STATE_UNDEFINED, "ompt_state_undefined"),
    (WORK_SERIAL, "ompt_state_work_serial"),
    (WORK_PARALLEL, "ompt_state_work_parallel"),
    (WAIT_AT_END, "ompt_state_wait_barrier_implicit_parallel"),
    (WAIT_TASKWAIT, "ompt_state_wait_taskwait"),
    (WAIT_TASKGROUP, "ompt_state_wait_taskgroup"),
    (IDLE, "ompt_state_idle"),
];

/// A `struct gomp_team_state`: a thread's place in one team.
#[derive(Clone, Copy)]
pub struct TeamState {
    /// At level 0 it is null, or a team of one that libgomp made for tasks.
    pub team: u64,
    pub number: u32,
    pub level: u32,
    pub active_level: u32,
}

impl TeamState {
    fn read(memory: &Memory, owner: u64, offset: u64) -> Result<TeamState> {
        Ok(TeamState {
            team: memory.pointer(owner, offset + state::TEAM)?,
            number: memory.word(owner, offset + state::TEAM_ID)?,
            level: memory.word(owner, offset + state::LEVEL)?,
            active_level: memory.word(owner, offset + state::ACTIVE_LEVEL)?,
        })
    }

    /// The place that this team's primary thread has in the enclosing team.
    pub fn outer(&self, space: &Space) -> Result<TeamState> {
        let level = self.level.checked_sub(1).ok_or(Rc::UNAVAILABLE)?;
        let outer = TeamState::read(&space.memory, self.team, team::PREV_TS)?;
        if outer.level == level { Ok(outer) } else { Err(space.misfit()) }
    }
}

#[derive(Clone, Copy)]
pub struct Thread {
    pub space: Space,
    /// Of its `struct gomp_thread`.
    pub address: u64,
}

impl Thread {
    pub fn new(space: Space, address: u64) -> Thread {
        Thread { space, address }
    }

    pub fn with_id(space: &Space, kind: u64, id: &[u8]) -> Result<Thread> {
        match space.side {
            Side::Host(host) => host.thread(space, kind, id),
            Side::Device(_) => device::thread(space, kind, id),
        }
    }

    pub fn write_id(&self, kind: u64, into: &mut [u8]) -> Result<()> {
        match self.space.side {
            Side::Host(host) => host.write_id(self, kind, into),
            Side::Device(block) => block.ok_or(Rc::UNAVAILABLE)?.write_id(self, kind, into),
        }
    }

    pub fn pointer(&self, field: u64) -> Result<u64> {
        self.space.memory.pointer(self.address, field)
    }

    pub fn has_used_openmp(&self) -> Result<bool> {
        let pointers = self.pointer(thread::TS + state::TEAM)? | self.pointer(thread::TASK)?;
        Ok(pointers | self.pointer(thread::THREAD_POOL)? | self.pointer(thread::NUM_TEAMS)? != 0)
    }

    /// The number that the thread has in a team: its innermost, or one that it left to lead those within.
    pub fn number_in(&self, team: u64) -> Option<u32> {
        let innermost = TeamState::read(&self.space.memory, self.address, thread::TS).ok();
        let outer = |team_state: &TeamState| {
            Some(team_state).filter(|team_state| team_state.number == 0)?.outer(&self.space).ok()
        };
        let mut seats = core::iter::successors(innermost, outer).take(MOST_LEVELS);
        seats.find(|team_state| team_state.team == team).map(|team_state| team_state.number)
    }

    /// `None` for an idle thread, which still has its place in a team that is over, and perhaps freed.
    pub fn active_team_state(&self) -> Result<Option<TeamState>> {
        let memory = &self.space.memory;
        let team_state = TeamState::read(memory, self.address, thread::TS)?;
        let is_idle = match self.space.side {
            Side::Device(Some(block)) if block.threads != self.address => {
                team_state.number == 0 && team_state.level < 2
                    || team_state.level == 1
                        && (Thread::new(self.space, block.threads).number_in(team_state.team).is_none()
                            || team_state.number >= memory.word(team_state.team, team::NTHREADS)?)
            }
            Side::Host(_) if team_state.number != 0 => match self.pointer(thread::THREAD_POOL)? {
                // It is about to exit.
                0 => true,
                pool => memory.pointer(pool, pool::LAST_TEAM)? == team_state.team,
            },
            _ => false,
        };
        Ok(Some(team_state).filter(|_| !is_idle))
    }

    pub fn team_state(&self) -> Result<TeamState> {
        self.active_team_state()?.ok_or(Rc::UNAVAILABLE)
    }

    /// Its team's number in the league, and the league's size.
    pub fn league(&self) -> Result<(u32, u32)> {
        let memory = &self.space.memory;
        let (number, last) = match self.space.side {
            Side::Host(_) => {
                (memory.word(self.address, thread::TEAM_NUM)?, memory.word(self.address, thread::NUM_TEAMS)?)
            }
            Side::Device(block) => {
                let word = |at: Option<_>| memory.bytes(at.ok_or(Rc::UNAVAILABLE)?).map(u32::from_le_bytes);
                (word(block.map(|block| block.team_number))?, word(memory.symbol(c"gomp_num_teams_var"))?)
            }
        };
        Ok((number, last.wrapping_add(1)))
    }
}
