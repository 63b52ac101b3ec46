//! A warp's operations on mbarriers.

use ir::asynchrony::{AsyncOp, MbarrierOp};
use ir::code::Step;
use ir::simd::Row;
use ir::{Access, Address, Kind, LaneMask, Space};
use memory::Memory;
use smallvec::SmallVec;

use crate::block::BlockData;
use crate::debug::tracing;
use crate::fault::{FaultKind, access_fault};
use crate::hazard::Party;
use crate::instructions::{cluster_barrier, remote};
use crate::launched::{Launched, Location, RegionCache};
use crate::mbarrier::{State, Use};
use crate::misuse::WrongOperand;
use crate::misuse::{Awaited, Misuse, Target, misuse};
use crate::observer::Observer;
use crate::runner::{Flow, Runner};
use crate::warp::{Path, Warp};

/// Nothing changes until every lane is known to have no fault, since a debugger repeats a step that has.
pub fn mbarrier(
    runner: &mut Runner,
    observer: &mut impl Observer,
    step: &Step,
    op: MbarrierOp,
    ordered: bool,
) -> Result<Flow, Flow> {
    let (mut rest, mut uses, mut absent) = (runner.path.lanes, SmallVec::<[Use; 1]>::new(), Vec::new());
    let mut results = [Row::ZERO; 2];
    while !rest.is_empty() {
        let named = |lane| remote::owner(runner, Address(runner.wide(&step.rows.ins, lane)));
        let place = named(rest.first());
        let lanes = rest.filter(|lane| named(lane) == place);
        rest &= !lanes;
        match remote::absence(runner, place) {
            Some(fault) => absent.push((lanes, fault)),
            None => {
                let tried = try_mbarrier(runner, (step, op), place, lanes, &mut results);
                uses.push(tried.map_err(|(lanes, fault)| runner.fail(fault, lanes))?);
            }
        }
    }
    runner.skip_or_stop(absent)?;
    uses.iter().try_for_each(|used| observer.before_mbarrier(runner, used, op))?;
    for used in &uses {
        observer.used_mbarrier(runner, used, op, ordered);
        if op != MbarrierOp::Test {
            trace_mbarrier(runner, used);
            let bits = used.after.map_or(0, State::encode).to_le_bytes();
            runner.block.shared_of_mut(used.rank)[used.offset..][..bits.len()].copy_from_slice(&bits);
            runner.block.cluster().signal();
        }
    }
    for (&row, result) in step.rows.outs[..step.out_count.into()].iter().zip(&results) {
        runner.set(row, result);
    }
    if op == MbarrierOp::Test && uses.iter().all(|used| used.completing.is_empty()) {
        runner.path.pc += 1;
        return Ok(cluster_barrier::give_way(runner));
    }
    Ok(Flow::Next)
}

fn trace_mbarrier(runner: &mut Runner, used: &Use) {
    if runner.block.trace.sees_writes && used.rank == runner.block.cluster().rank {
        let lanes = std::mem::replace(&mut runner.path.lanes, used.lanes);
        tracing::trace_touches(runner, |_| used.address, 8, Access::Atomic);
        runner.path.lanes = lanes;
    }
}

fn try_mbarrier(
    runner: &mut Runner,
    (step, op): (&Step, MbarrierOp),
    (rank, address): (usize, Address),
    lanes: LaneMask,
    results: &mut [Row; 2],
) -> Result<Use, (LaneMask, FaultKind)> {
    let bad = |lanes, operand: WrongOperand| (lanes, operand.into());
    let is_shared = address.space() == Space::Shared;
    let offset = match is_shared.then(|| runner.locate(address, 8, Access::Atomic)) {
        Some(Ok(Location::Shared(offset))) => offset,
        Some(Err(miss)) => return Err((lanes, access_fault(Access::Atomic, address, 8, miss))),
        _ => return Err(bad(lanes, WrongOperand::MbarrierSpace)),
    };
    let is_signal =
        matches!(op, MbarrierOp::Arrive { .. } | MbarrierOp::Expect | MbarrierOp::Complete { .. });
    if !is_signal && rank != runner.block.cluster().rank {
        return Err(bad(lanes, WrongOperand::RemoteMbarrier));
    }
    let [counts, bytes] = [2, 3].map(|operand| runner.row(step.rows.ins[operand]));
    let mut used = Use { rank, address, lanes, completing: LaneMask::NONE, offset, after: None };
    let mut state = match op {
        MbarrierOp::Invalidate => return Ok(used),
        MbarrierOp::Init => State::new(counts.0[lanes.first()]).map_err(|why| bad(lanes, why))?,
        _ => (runner.block.shared_of(rank).and_then(|shared| State::read(shared, offset)))
            .ok_or_else(|| (lanes, misuse(Misuse::UnsetMbarrier(runner.target(address)))))?,
    };
    for lane in lanes.lanes() {
        let (only, is_over) = (LaneMask::only(lane), (counts.0[lane] != 0) != state.parity);
        let (result, completes) = match op {
            MbarrierOp::Test => (u64::from(is_over).wrapping_neg(), is_over),
            _ => (
                state.encode(),
                state.update(op, counts.0[lane], bytes.0[lane]).map_err(|why| bad(only, why))?,
            ),
        };
        (results[0].0[lane], results[1].0[lane]) = (result as u32, (result >> 32) as u32);
        used.completing |= if completes { only } else { LaneMask::NONE };
    }
    Ok(Use { after: Some(state), ..used })
}

impl BlockData {
    /// What the path waits for, if it has just failed to get past an mbarrier.
    pub(crate) fn awaited_mbarrier(
        &self,
        launched: &Launched,
        memory: &Memory,
        warp: &Warp,
        path: Path,
    ) -> Option<(Party, Awaited)> {
        let path = Path { pc: path.pc.checked_sub(1).filter(|_| path.can_run())?, ..path };
        let step = &launched.kernel.code.steps[path.pc as usize];
        let Kind::Async(AsyncOp::Mbarrier { op: MbarrierOp::Test, .. }) = step.kind else { return None };
        let [low, high] =
            [0, 1].map(|word| warp.stack.get(path.base, step.rows.ins[word]).0[path.lanes.first()]);
        let address = Address::join(low, high).split_rank().1;
        let Ok(Location::Shared(offset)) =
            launched.locate((memory, &mut RegionCache::new()), 0, address, 8, false)
        else {
            return None;
        };
        let (state, object) = (State::read(&self.shared, offset)?, launched.object_at(memory, address));
        let awaited = Awaited::Mbarrier {
            target: Target { address, object },
            arrivals: state.pending,
            bytes: state.bytes,
        };
        Some((self.party(launched, warp, path), awaited))
    }
}
