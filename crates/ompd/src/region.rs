//! A parallel region, and the threads of its team.

use crate::Result;
use crate::abi::Rc;
use crate::layout::{pool, team, thread};
use crate::space::{Side, Space};
use crate::task::Task;
use crate::thread::{MOST_LEVELS, TeamState, Thread};

#[derive(Clone, Copy)]
pub struct Region {
    /// A thread in it or in a region within it, through which it was reached.
    witness: Thread,
    pub team_state: TeamState,
    pub size: u32,
}

impl Region {
    pub fn new(witness: Thread, team_state: TeamState) -> Result<Region> {
        let space = &witness.space;
        let size =
            if team_state.team == 0 { 1 } else { space.memory.word(team_state.team, team::NTHREADS)? };
        let region = Region { witness, team_state, size };
        // A team's last array follows its tasks, so this checks the sizes of both.
        let fits = match team_state.team {
            0 => team_state.level == 0,
            team => space.memory.pointer(team, team::ORDERED_RELEASE)? == region.implicit_task(size),
        };
        let is_sound = team_state.number < size
            && team_state.active_level <= team_state.level
            && team_state.level < MOST_LEVELS as u32;
        if fits && is_sound { Ok(region) } else { Err(space.misfit()) }
    }

    pub fn space(&self) -> &Space {
        &self.witness.space
    }

    fn implicit_task(&self, number: u32) -> u64 {
        let layout = self.space().layout;
        self.team_state.team.wrapping_add(layout.implicit_task + u64::from(number) * layout.task.size)
    }

    /// The region around the whole program has no team, and goes by its thread.
    pub fn identity(&self) -> Result<u64> {
        if self.team_state.level == 0 {
            self.thread(0).map(|thread| thread.address)
        } else {
            Ok(self.team_state.team)
        }
    }

    pub fn enclosing(&self) -> Result<Region> {
        Region::new(self.witness, self.team_state.outer(self.space())?)
    }

    fn check(&self, number: i32) -> Result<u32> {
        u32::try_from(number).ok().filter(|&number| number < self.size).ok_or(Rc::BAD_INPUT)
    }

    pub fn thread(&self, number: i32) -> Result<Thread> {
        let (space, memory) = (self.space(), &self.space().memory);
        // The primary thread is a worker of some enclosing team, or else the initial thread.
        let (mut team_state, mut outermost) =
            (TeamState { number: self.check(number)?, ..self.team_state }, None);
        while team_state.number == 0 && team_state.level > 0 {
            (outermost, team_state) = (Some(team_state.team), team_state.outer(space)?);
        }
        if team_state.number == 0 {
            return self.initial_thread(outermost);
        }
        let semaphores = memory.pointer(team_state.team, team::ORDERED_RELEASE)?;
        let semaphore = memory.pointer(semaphores, 8 * u64::from(team_state.number))?;
        // A new thread enters its own semaphore there, once it runs.
        let worker = Thread::new(*space, semaphore.wrapping_sub(thread::RELEASE));
        if worker.number_in(team_state.team) == Some(team_state.number) {
            Ok(worker)
        } else {
            Err(Rc::UNAVAILABLE)
        }
    }

    /// `outermost` is a team at level 1 that it leads, if this region is in one.
    fn initial_thread(&self, outermost: Option<u64>) -> Result<Thread> {
        let (space, memory) = (self.space(), &self.space().memory);
        let host = match space.side {
            Side::Host(host) => host,
            Side::Device(block) => return Ok(Thread::new(*space, block.ok_or(Rc::UNAVAILABLE)?.threads)),
        };
        let witness = self.witness.region()?;
        let outermost = outermost.or_else(|| {
            let seats =
                core::iter::successors(Some(witness.team_state), |team_state| team_state.outer(space).ok());
            seats.filter(|team_state| team_state.level == 1).map(|team_state| team_state.team).next()
        });
        let Some(outermost) = outermost else { return Ok(self.witness) };
        // The pool has a list only once a team at level 1 has had workers.
        let pooled = (self.witness.pointer(thread::THREAD_POOL))
            .and_then(|pool| memory.pointer(memory.pointer(pool, pool::THREADS)?, 0))
            .map(|address| Thread::new(*space, address));
        let mut candidates = [self.witness].into_iter().chain(pooled).chain(host.threads(space));
        candidates.find(|thread| thread.number_in(outermost) == Some(0)).ok_or(Rc::UNAVAILABLE)
    }

    pub fn task(&self, number: i32) -> Result<Task> {
        let number = self.check(number)?;
        if self.team_state.team != 0 {
            return Task::new(*self, self.implicit_task(number));
        }
        self.thread(0)?.task()?.initial()
    }

    /// The function that the compiler made of its body. Only workers on the device keep that.
    pub fn function(&self) -> Result<u64> {
        let is_kept = matches!(self.space().side, Side::Device(_));
        let workers = (1..self.size.min(1024).cast_signed()).take_while(|_| is_kept);
        let mut functions = workers.filter_map(|number| self.thread(number).ok()?.pointer(thread::FN).ok());
        functions.find(|&function| function != 0).ok_or(Rc::UNAVAILABLE)
    }
}

impl Thread {
    pub fn region(&self) -> Result<Region> {
        Region::new(*self, self.team_state()?)
    }
}
