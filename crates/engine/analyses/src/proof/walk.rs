//! Runs a box of blocks as one, with the launch's arguments, and with all that memory holds left unknown.

use std::hash::BuildHasher;

use ir::BarrierOp;
use ir::address::{LocalAddress, offset_within};
use ir::asynchrony::{AsyncOp, Queue};
use ir::code::{Code, Pc, Step, VARIES};
use ir::matrix::{MatrixOp, Movement};
use ir::simd::{Row, RowId};
use ir::{Access, Address, Dim3, Kind, LaneMask, Service, Space, Special, Transfer, WARP_SIZE};
use machine::launched::Launched;
use memory::{Memory, Region};
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::global::Objects;
use super::paths::{Path, Paths};
use super::shared::Shared;
use super::values::{Affine, Blocks, Computation, Cut, UNKNOWN, Value, exchanged};
use super::{Attempt, unset_rows};

/// About a tenth of a second's worth.
const MOST_STEPS: u32 = 1 << 21;
const RECENT: usize = 8;

pub enum Stop {
    /// The blocks do different things.
    Cut(Cut),
    /// Shared memory needs cells of only `1 << shift` bytes.
    Finer(u32),
    /// Nothing can be proved.
    Unprovable,
}

/// What all the walks of one launch share.
pub struct Scene<'l> {
    pub launched: &'l Launched,
    pub memory: &'l Memory,
    /// By window: the objects that an access's pointer may have come from. Empty if that isn't known.
    pub objects: Vec<SmallVec<[u64; 2]>>,
    /// For each step, how many before it access memory that the launch may write, or wait at a barrier.
    pub busy_steps: Vec<u32>,
    /// A cell of global memory has `1 << shift` bytes.
    pub global_shift: u32,
}

impl Scene<'_> {
    /// Whether the step only reads global objects that the launch doesn't write.
    pub fn reads_input(&self, step: &Step) -> bool {
        matches!(step.kind, Kind::Load(Transfer { space: Space::Global | Space::Generic, .. })) && {
            let objects = &self.objects[step.window()];
            !objects.is_empty()
                && objects.iter().all(|&base| !self.launched.may_be_written(self.memory, base))
        }
    }
}

pub struct Walk<'s> {
    scene: &'s Scene<'s>,
    code: &'s Code,
    blocks: Blocks,
    may_cut: bool,
    steps: u32,
    region: Region,
    recent: Vec<(Attempt, Option<u32>, Value)>,
    pub shared: Shared<'s>,
    pub objects: Objects,
    /// A local variable may be read while it is unset, or a collective may lack a lane.
    pub needs_watching: bool,
    /// It reads constant memory at places that aren't known.
    pub reads_constants: bool,
}

/// The path that is running.
struct Running {
    path: Path,
    warp: u32,
    /// Those of its lanes that are on no other.
    sure: LaneMask,
}

impl Running {
    fn get(&self, row: RowId) -> &Value {
        &self.path.rows[row.index() as usize]
    }
}

impl<'s> Walk<'s> {
    pub fn run(
        scene: &'s Scene<'s>,
        (blocks, may_cut): (Blocks, bool),
        shared_shift: u32,
    ) -> Result<Walk<'s>, Stop> {
        let mut walk = Walk {
            scene,
            code: &scene.launched.kernel.code,
            blocks,
            may_cut,
            steps: 0,
            region: Region::EMPTY,
            recent: Vec::new(),
            shared: Shared::new(scene.launched, shared_shift),
            objects: Objects::new(scene.global_shift),
            needs_watching: false,
            reads_constants: false,
        };
        let count = scene.launched.kernel.warps(scene.launched.launch.block.count() as u32);
        let mut warps = (0..count).map(|warp| walk.set_up(warp)).collect::<Result<Vec<_>, _>>()?;
        loop {
            let first = walk.run_warp(&mut warps[0], 0)?;
            for (paths, warp) in warps.iter_mut().zip(0..).skip(1) {
                if walk.run_warp(paths, warp)? != first {
                    return Err(Stop::Unprovable);
                }
            }
            let Some(Kind::Barrier { orders, .. }) = first.map(|(pc, _)| walk.code.steps[pc as usize].kind)
            else {
                return Ok(walk);
            };
            walk.recent.clear();
            walk.objects.phase += u32::from(orders.global);
            if orders.shared {
                walk.shared.pass_barrier();
            }
        }
    }

    fn set_up(&mut self, warp: u32) -> Result<Paths, Stop> {
        let (function, threads) = (&self.code.functions[0], self.scene.launched.launch.block.count() as u32);
        let mut rows = vec![UNKNOWN; function.rows as usize];
        for &(row, word) in &function.constants {
            rows[row.index() as usize] = Value::fixed(Row::splat(word));
        }
        unset_rows(function).for_each(|row| rows[row as usize] = Value::Unset);
        let lanes = self.scene.launched.kernel.present_lanes(threads, warp);
        let mut running = Running {
            path: Path { pc: function.entry, lanes, rows, fork: None, is_padding: false, laps: Some(0) },
            warp,
            sure: lanes,
        };
        for pc in function.setup.clone() {
            self.execute(&mut running, &self.code.steps[pc as usize])?;
        }
        Ok(Paths::new(running.path))
    }

    /// Gives the barrier that all its lanes have reached and after which laps, or `None` once they have exited.
    fn run_warp(&mut self, paths: &mut Paths, warp: u32) -> Result<Option<(Pc, u64)>, Stop> {
        while let Some(path) = paths.take() {
            let mut running = Running { sure: path.lanes & !paths.elsewhere(), path, warp };
            loop {
                let (pc, lanes) = (running.path.pc, running.path.lanes);
                let step = &self.code.steps[pc as usize];
                self.steps += 1;
                match step.kind {
                    _ if self.steps > MOST_STEPS => return Err(Stop::Unprovable),
                    Kind::Jump => self.go(paths, running.path, step.targets[0]),
                    Kind::Branch | Kind::Switch => self.branch(paths, running, step)?,
                    Kind::Exit | Kind::Return | Kind::Trap | Kind::Service(Service::AssertFailed) => {
                        paths.exited |= lanes
                    }
                    Kind::Barrier { op, .. } => {
                        let is_plain =
                            op != BarrierOp::Arrive && step.targets[0] != VARIES && step.targets[1] == 0;
                        if running.sure != paths.present || !is_plain {
                            return Err(Stop::Unprovable);
                        }
                        self.forget_results(&mut running, step);
                        let laps = running.path.laps.ok_or(Stop::Unprovable)?;
                        paths.put(Path { pc: pc + 1, ..running.path });
                        return Ok(Some((pc, laps)));
                    }
                    _ => {
                        self.execute(&mut running, step)?;
                        running.path.pc += 1;
                        continue;
                    }
                }
                break;
            }
        }
        Ok(None)
    }

    fn go(&self, paths: &mut Paths, path: Path, target: Pc) {
        let (from, busy) = (path.pc, |pc: Pc| self.scene.busy_steps[pc as usize]);
        if target > from {
            paths.put(Path { pc: target, ..path })
        } else {
            paths.repeat(Path { pc: target, ..path }, from, busy(target) == busy(from))
        }
    }

    fn branch(&mut self, paths: &mut Paths, running: Running, step: &Step) -> Result<(), Stop> {
        let (value, lanes) = (running.get(step.rows.ins[0]), running.path.lanes);
        self.needs_watching |= *value == Value::Unset;
        let row = self.known(value.invariant())?.copied();
        let targets = match step.kind {
            Kind::Switch => &self.code.switches[step.targets[0] as usize][..],
            _ => &step.targets[..],
        };
        let choice = |word: u32| {
            if step.kind == Kind::Switch { word as usize } else { (word.cast_signed() >= 0).into() }
        };
        if row.is_some_and(|row| lanes.lanes().any(|lane| choice(row.0[lane]) >= targets.len())) {
            return Err(Stop::Unprovable);
        }
        let taking = |index| row.map_or(lanes, |row| lanes.filter(|lane| choice(row.0[lane]) == index));
        let mut ways: SmallVec<[_; 2]> = targets
            .iter()
            .enumerate()
            .map(|(index, &pc)| (pc, taking(index)))
            .filter(|it| !it.1.is_empty())
            .collect();
        // A loop's way out must be there before its next lap is.
        ways.sort_by_key(|&(pc, _)| std::cmp::Reverse(pc));
        let fork = if row.is_none() { Some(running.path.pc) } else { running.path.fork };
        for (&(target, lanes), path) in ways.iter().zip(std::iter::repeat_n(running.path, ways.len())) {
            self.go(paths, Path { lanes, fork, ..path }, target);
        }
        Ok(())
    }

    /// Stops the walk if a cut might make it known.
    fn known<T>(&self, value: Result<T, Option<Cut>>) -> Result<Option<T>, Stop> {
        match value {
            Err(Some(cut)) if self.may_cut => Err(Stop::Cut(cut)),
            value => Ok(value.ok()),
        }
    }

    /// Whether all the warp's lanes come here together, if any does.
    fn is_whole(&self, running: &Running) -> bool {
        let is_in_step = self.scene.launched.kernel.wave_size.is_some();
        LaneMask::ALL == if is_in_step { running.path.lanes } else { running.sure }
    }

    fn set(&self, running: &mut Running, row: RowId, value: Value) {
        // A store through a pointer may change any word of the frame's memory.
        let is_addressable = row.index() < self.code.functions[0].memory_words;
        running.path.rows[row.index() as usize] = if is_addressable { UNKNOWN } else { value };
    }

    fn forget_results(&mut self, running: &mut Running, step: &Step) {
        self.needs_watching |= self.code.operands(step).any(|row| *running.get(row) == Value::Unset);
        self.code.results(step).for_each(|row| self.set(running, row, UNKNOWN));
    }

    fn execute(&mut self, running: &mut Running, step: &Step) -> Result<(), Stop> {
        let (launched, lanes) = (self.scene.launched, running.path.lanes);
        let mut results = [UNKNOWN; 2];
        match step.kind {
            Kind::Compute(operation) => {
                let operands: SmallVec<[_; 6]> =
                    self.code.operands(step).map(|row| running.get(row)).collect();
                let routine = step.routine.as_ref().ok_or(Stop::Unprovable)?;
                let computation = Computation { operation, routine, blocks: self.blocks, lanes };
                results = computation.results(&operands, step.out_count.into());
            }
            Kind::Special(Special::Block(axis)) => results[0] = self.blocks.index(axis),
            Kind::Special(Special::GridId | Special::GridBarrier) => {}
            Kind::Special(special) if special.is_same_in_all_blocks() => {
                results = launched.special(special, (0, Dim3::default()), running.warp).map(Value::fixed)
            }
            Kind::Argument(offset) => results[0] = Value::fixed(Row::splat(launched.argument(offset))),
            Kind::FrameAddress { offset, object } => {
                let address = LocalAddress { object, frame: 0, offset: offset.cast_signed() }.encode();
                results = [address.low(), address.high()].map(|word| Value::fixed(Row::splat(word)));
            }
            Kind::Load(transfer) => {
                self.access(running, step, transfer, Access::Read)?;
                results[0] = if transfer.size == 1 { Value::masked(u8::MAX.into()) } else { UNKNOWN };
            }
            Kind::Store(transfer) => self.access(running, step, transfer, Access::Write)?,
            Kind::Atomic(transfer, _) => self.access(running, step, transfer, Access::Atomic)?,
            Kind::Collective(collective) => {
                let is_full = running.get(step.rows.ins[0]).invariant() == Ok(&Row::splat(u32::MAX));
                if is_full && self.is_whole(running) {
                    results[0] =
                        exchanged(collective, [1, 2, 3].map(|operand| running.get(step.rows.ins[operand])));
                } else {
                    self.needs_watching = true;
                }
            }
            Kind::Probe(ir::Probe::Lap) => {
                running.path.laps =
                    running.path.laps.map(|laps| FxBuildHasher.hash_one((laps, running.path.pc)))
            }
            Kind::Matrix(op) => return self.matrix(running, step, op),
            Kind::Async(op) => self.copy(running, step, op)?,
            // `Proofs::new` has seen that a callee keeps to its own stack, and `ir::Probe`s need no more than that.
            Kind::Call(_)
            | Kind::Special(_)
            | Kind::InSpace(_)
            | Kind::Probe(ir::Probe::Locals)
            | Kind::Fence(_)
            | Kind::Yield => {}
            _ => return Err(Stop::Unprovable),
        }
        self.forget_results(running, step);
        step.rows.outs[..step.out_count.into()]
            .iter()
            .zip(results)
            .for_each(|(&row, it)| self.set(running, row, it));
        Ok(())
    }

    fn matrix(&mut self, running: &mut Running, step: &Step, op: MatrixOp) -> Result<(), Stop> {
        let operands: SmallVec<[_; 4]> = match op {
            _ if !self.is_whole(running) => return Err(Stop::Unprovable),
            MatrixOp::Locate(_) => return Err(Stop::Unprovable),
            MatrixOp::Move(Movement::Spread(shift)) => {
                self.code.operands(step).map(|row| running.get(row).permuted(|lane| lane >> shift)).collect()
            }
            MatrixOp::RequireAligned { is_uniform: true, .. } => {
                let is_uniform = |it: &Affine| it.choices == 1 && it.row == Row::splat(it.row.0[0]);
                self.needs_watching |=
                    !self.code.operands(step).all(|row| running.get(row).affine().is_ok_and(is_uniform));
                SmallVec::new()
            }
            MatrixOp::Multiply(_) | MatrixOp::Move(_) | MatrixOp::RequireAligned { .. } => SmallVec::new(),
        };
        self.forget_results(running, step);
        self.code.results(step).zip(operands).for_each(|(row, value)| self.set(running, row, value));
        Ok(())
    }

    /// Follows `cp.async` from objects that the launch doesn't write.
    fn copy(&mut self, running: &mut Running, step: &Step, op: AsyncOp) -> Result<(), Stop> {
        let (warp, lanes, before) =
            (running.warp, running.path.lanes, (running.path.pc as usize).saturating_sub(1));
        match op {
            AsyncOp::CheckSourceSize(_) => running.path.is_padding = true,
            AsyncOp::InFlight { queue: Queue::Copy, access: Access::Read, .. }
                if self.scene.reads_input(&self.code.steps[before]) => {}
            AsyncOp::InFlight { queue: Queue::Copy, access: Access::Write, size } => {
                running.path.is_padding = false;
                self.access(running, step, Transfer::weak(Space::Shared, size), Access::Write)?
            }
            _ if running.sure != lanes => return Err(Stop::Unprovable),
            AsyncOp::Commit(Queue::Copy) => self.shared.copies.commit(warp, lanes),
            AsyncOp::Wait { queue: Queue::Copy, left, .. } => self.shared.copies.wait(warp, lanes, left),
            _ => return Err(Stop::Unprovable),
        }
        Ok(())
    }

    fn access(
        &mut self,
        running: &mut Running,
        step: &Step,
        transfer: Transfer,
        access: Access,
    ) -> Result<(), Stop> {
        let is_copy = matches!(step.kind, Kind::Async(_));
        let is_padding = running.path.is_padding && transfer.space == Space::Shared;
        if self.scene.reads_input(step) || transfer.space == Space::Param || is_padding {
            return Ok(());
        }
        let (low, high) = (running.get(step.rows.ins[0]).clone(), running.get(step.rows.ins[1]).invariant());
        let (lanes, choices) = (running.path.lanes, low.affine().map_or(1, |it| it.choices));
        let sure = if choices == 1 { running.sure } else { LaneMask::NONE };
        let first_thread = self.scene.launched.kernel.thread_at(running.warp * WARP_SIZE, running.path.pc);
        let attempt = Attempt { transfer, access, lanes, sure, warp: running.warp, first_thread, is_copy };
        let high = high.ok().filter(|row| lanes.lanes().all(|lane| row.0[lane] == row.0[lanes.first()]));
        let high = high.map(|row| row.0[lanes.first()]);
        let has_pointer = !is_copy && !self.scene.objects[step.window()].is_empty();
        let space = match (transfer.space, high) {
            (Space::Generic, Some(high)) => Address::join(0, high).space(),
            (Space::Generic, None) if has_pointer => Space::Global,
            (space, _) => space,
        };
        if choices > 1 && space != Space::Local {
            // A loop's accesses by data usually have the same choices each time.
            let access = (attempt, high, low.clone());
            if self.recent.contains(&access) {
                return Ok(());
            }
            self.recent.drain(..self.recent.len().saturating_sub(RECENT - 1));
            self.recent.push(access);
            self.steps += choices;
        }
        match space {
            Space::Generic => return Err(Stop::Unprovable),
            Space::Param => {}
            Space::Shared if transfer.size.ilog2() < self.shared.shift => {
                return Err(Stop::Finer(transfer.size.ilog2()));
            }
            Space::Shared => match self.known(low.affine())?.filter(|it| it.block_strides() == [0; 3]) {
                Some(low) => low.rows().for_each(|row| self.shared.access(attempt, Some(&row))),
                None => self.shared.access(attempt, None),
            },
            Space::Local => self.access_local(running, attempt, low.invariant().ok().zip(high)),
            Space::Global | Space::Constant => {
                if let Some((low, high)) = self.known(low.affine())?.zip(high)
                    && low
                        .rows()
                        .all(|row| self.access_global(attempt, (&row, high), low.block_strides()).is_some())
                {
                    return Ok(());
                }
                if has_pointer {
                    let objects = &self.scene.objects[step.window()];
                    objects.iter().for_each(|&base| self.objects.access_anywhere(base, access));
                } else if (space, access) == (Space::Constant, Access::Read) {
                    self.reads_constants = true;
                } else {
                    return Err(Stop::Unprovable);
                }
            }
        }
        Ok(())
    }

    /// `None` unless all lanes of all the blocks are aligned, and inside one object.
    fn access_global(&mut self, attempt: Attempt, (low, high): (&Row, u32), strides: [i32; 3]) -> Option<()> {
        let (lanes, size) = (attempt.lanes, u64::from(attempt.transfer.size));
        let address = |lane: usize| Address::join(low.0[lane], high).offset(attempt.transfer.offset.into());
        if address(lanes.first()).0.wrapping_sub(self.region.base) >= self.region.size {
            self.region = self.scene.memory.region(address(lanes.first()))?;
        }
        let (region, (least, most)) = (self.region, self.blocks.reach(strides.map(i64::from)));
        let is_inside = |lane: usize, shift: i128| {
            u32::try_from(i128::from(low.0[lane]) + shift).is_ok()
                && offset_within((region.base, region.size), address(lane).offset(shift as i64).0, size)
                    .is_some()
        };
        let is_usual =
            |lane| address(lane).0.is_multiple_of(size) && is_inside(lane, least) && is_inside(lane, most);
        let is_allowed = attempt.access == Access::Read || region.writable;
        (is_allowed
            && strides.iter().all(|it| i64::from(*it) % size as i64 == 0)
            && lanes.lanes().all(is_usual))
        .then(|| self.objects.access(&region, attempt, strides, |lane| address(lane).0 - region.base))
    }

    fn access_local(&mut self, running: &mut Running, attempt: Attempt, address: Option<(&Row, u32)>) {
        let (lanes, size, words) =
            (attempt.lanes, attempt.transfer.size, self.code.functions[0].memory_words as usize);
        let address =
            address.filter(|(low, _)| lanes.lanes().all(|lane| low.0[lane] == low.0[lanes.first()]));
        let offset = address.and_then(|(low, high)| {
            let address = Address::join(low.0[lanes.first()], high).offset(attempt.transfer.offset.into());
            self.scene.launched.local_offset(LocalAddress::decode(address), size.into(), 4 * words)
        });
        let offset = offset.filter(|offset| offset.is_multiple_of(size.into()));
        let rows = &mut running.path.rows
            [offset.map_or(0..words, |at| at / 4..(at + usize::from(size)).div_ceil(4))];
        if attempt.access != Access::Write {
            self.needs_watching |= rows.contains(&Value::Unset);
        } else if offset.is_some() && size >= 4 {
            rows.fill(UNKNOWN);
        }
    }
}
