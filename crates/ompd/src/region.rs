//! A parallel region, and the threads of its team.

use crate::Result;
use crate::abi::Rc;
use crate::layout::{pool, team, thread};
use crate::space::{Side, Space};
use crate::task::Task;
use crate::thread::{MOST_LEVELS, Seat, Thread};

#[derive(Clone, Copy)]
pub struct Region {
    /// A thread in it or in a region within it, through which it was reached.
    witness: Thread,
    pub seat: Seat,
    pub size: u32,
}

impl Region {
    pub fn new(witness: Thread, seat: Seat) -> Result<Region> {
        let space = &witness.space;
        let size = if seat.team == 0 { 1 } else { space.memory.word(seat.team, team::NTHREADS)? };
        let region = Region { witness, seat, size };
        // A team's last array follows its tasks, so this checks the sizes of both.
        let fits = match seat.team {
            0 => seat.level == 0,
            team => space.memory.pointer(team, team::ORDERED_RELEASE)? == region.implicit_task(size),
        };
        let is_sound =
            seat.number < size && seat.active_level <= seat.level && seat.level < MOST_LEVELS as u32;
        if fits && is_sound { Ok(region) } else { Err(space.misfit()) }
    }

    pub fn space(&self) -> &Space {
        &self.witness.space
    }

    fn implicit_task(&self, number: u32) -> u64 {
        let layout = self.space().layout;
        self.seat.team.wrapping_add(layout.implicit_task + u64::from(number) * layout.task.size)
    }

    /// The region around the whole program has no team, and goes by its thread.
    pub fn identity(&self) -> Result<u64> {
        if self.seat.level == 0 { self.thread(0).map(|thread| thread.address) } else { Ok(self.seat.team) }
    }

    pub fn enclosing(&self) -> Result<Region> {
        Region::new(self.witness, self.seat.outer(self.space())?)
    }

    fn check(&self, number: i32) -> Result<u32> {
        u32::try_from(number).ok().filter(|&number| number < self.size).ok_or(Rc::BAD_INPUT)
    }

    pub fn thread(&self, number: i32) -> Result<Thread> {
        let (space, memory) = (self.space(), &self.space().memory);
        // The primary thread is a worker of some enclosing team, or else the initial thread.
        let (mut seat, mut outermost) = (Seat { number: self.check(number)?, ..self.seat }, None);
        while seat.number == 0 && seat.level > 0 {
            (outermost, seat) = (Some(seat.team), seat.outer(space)?);
        }
        if seat.number == 0 {
            return self.initial_thread(outermost);
        }
        let semaphores = memory.pointer(seat.team, team::ORDERED_RELEASE)?;
        let semaphore = memory.pointer(semaphores, 8 * u64::from(seat.number))?;
        // A new thread enters its own semaphore there, once it runs.
        let worker = Thread::new(*space, semaphore.wrapping_sub(thread::RELEASE));
        if worker.number_in(seat.team) == Some(seat.number) { Ok(worker) } else { Err(Rc::UNAVAILABLE) }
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
            let seats = core::iter::successors(Some(witness.seat), |seat| seat.outer(space).ok());
            seats.filter(|seat| seat.level == 1).map(|seat| seat.team).next()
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
        if self.seat.team != 0 {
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
