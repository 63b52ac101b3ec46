//! Cuts a bulk or tensor copy into pieces, for the loop that `lower/bulk` makes.

use ir::asynchrony::{Bulk, Layout, Piece, offset_bits};
use ir::code::Step;
use ir::geometry::LANES;
use ir::simd::Row;
use ir::{Access, Address, LaneMask, Space};
use tensormap::{CHUNK, Element, MAX_RANK, TensorMap};

use crate::cluster::{Move, Plan};
use crate::fault::{FaultKind, access_fault};
use crate::instructions::remote;
use crate::instructions::remote::shared_address;
use crate::launched::Location;
use crate::misuse::WrongOperand;
use crate::misuse::{Misuse, misuse};
use crate::observer::Observer;
use crate::runner::{Flow, Runner};

/// A tensor's box starts at a multiple of this in shared memory.
const BOX_ALIGNMENT: u32 = 128;
/// A NaN in every floating-point type.
const NAN_FILL: u32 = 0x7ff7_7ff7;

/// Adds the pieces for `len` bytes, which are at most a chunk.
fn cut(moves: &mut Vec<Move>, reduced: Option<Element>, (far, near): (u64, u32), len: u32) {
    let piece = reduced.map_or(Piece::Copy { whole: len == CHUNK }, Piece::Reduce);
    let at = |offset| Move { piece, far: far.wrapping_add(u64::from(offset)), near: near + offset };
    moves.extend((0..len).step_by(piece.size().into()).map(at));
}

/// Adds the pieces for the bytes of a chunk from `start` on.
fn fill(moves: &mut Vec<Move>, map: &TensorMap, near: u32, start: u32) {
    let (piece, value) = (Piece::Fill { whole: start == 0 }, if map.fills_nan { NAN_FILL } else { 0 });
    let at = |offset| Move { piece, far: value.rotate_right(8 * offset).into(), near: near + offset };
    moves.extend((start..CHUNK).step_by(piece.size().into()).map(at));
}

fn tensor_moves(
    map: &TensorMap,
    bulk: Bulk,
    corner: [u32; MAX_RANK + 1],
    mut near: u32,
) -> Result<Vec<Move>, FaultKind> {
    let (bits, size) = (offset_bits(map.rank as u8), i64::from(map.element.size()));
    let filter =
        [0, 1, 2].map(|axis| (corner[MAX_RANK].unbounded_shr(axis * u32::from(bits)) & !(!0 << bits)) as u16);
    let corner: [i32; MAX_RANK] = std::array::from_fn(|axis| corner[axis].cast_signed());
    let (first, end) = (i64::from(corner[0]) * size, i64::from(map.extents[0]) * size);
    if first % i64::from(CHUNK) != 0 {
        return Err(WrongOperand::BoxStart(first).into());
    } else if !bulk.to_shared && map.corners.is_none() && corner.iter().any(|&at| at < 0) {
        return Err(WrongOperand::NegativeCorner.into());
    }
    let (mut moves, reduced) = (Vec::new(), bulk.reduction.map(|_| map.element));
    for row in map.rows(corner, filter) {
        for at in (first..first + i64::from(map.row_bytes())).step_by(CHUNK as usize) {
            let inside = row.filter(|_| at >= 0).map_or(0, |_| (end - at).clamp(0, CHUNK.into()) as u32);
            cut(&mut moves, reduced, (row.unwrap_or(0).wrapping_add_signed(at), map.swizzled(near)), inside);
            if bulk.to_shared && inside < CHUNK {
                fill(&mut moves, map, map.swizzled(near), inside);
            }
            near += CHUNK;
        }
    }
    Ok(moves)
}

fn plan<'r>(runner: &'r mut Runner, lane: usize) -> &'r mut Plan {
    let (thread, cluster) = (runner.warp.number as usize * LANES + lane, runner.block.cluster());
    cluster.plans.entry((cluster.rank, thread)).or_default()
}

pub(crate) fn note_corner(runner: &mut Runner, step: &Step) -> Flow {
    for lane in runner.path.lanes.lanes() {
        plan(runner, lane).corner = std::array::from_fn(|index| runner.row(step.rows.ins[index]).0[lane]);
    }
    Flow::Next
}

pub(crate) fn plan_copies(runner: &mut Runner, step: &Step, bulk: Bulk) -> Result<Flow, Flow> {
    let mut skipped = Vec::new();
    for lane in runner.path.lanes.lanes() {
        let (only, mut miss) = (LaneMask::only(lane), None);
        let mut moves =
            plan_copy(runner, step, bulk, lane, &mut miss).map_err(|fault| runner.fail(fault, only))?;
        skipped.extend(miss.map(|fault| (only, fault)));
        moves.reverse();
        plan(runner, lane).moves = moves;
    }
    runner.skip_or_stop(skipped).map(|()| Flow::Next)
}

/// A copy that is out of bounds or misaligned gives a `miss` and moves nothing, but still counts its bytes.
fn plan_copy(
    runner: &mut Runner,
    step: &Step,
    bulk: Bulk,
    lane: usize,
    miss: &mut Option<FaultKind>,
) -> Result<Vec<Move>, FaultKind> {
    let far = Address(runner.wide(&step.rows.ins, lane));
    let [near, size, barrier, mask] = [2, 3, 4, 5].map(|operand| runner.row(step.rows.ins[operand]).0[lane]);
    let written = if bulk.reduction.is_some() { Access::Atomic } else { Access::Write };
    let (near_access, far_access) =
        if bulk.to_shared { (written, Access::Read) } else { (Access::Read, written) };
    let (mut moves, size) = match bulk.layout {
        Layout::Linear(element) => {
            if !size.is_multiple_of(CHUNK) {
                return Err(WrongOperand::BulkSize(size).into());
            }
            let ends = [(shared_address(near), near_access), (far, far_access)];
            *miss = ends
                .into_iter()
                .find_map(|(address, access)| check_span(runner, address, (size, CHUNK), access).err());
            let (mut moves, reduced) = (Vec::new(), bulk.reduction.map(|_| element));
            for offset in (0..size).step_by(CHUNK as usize).take_while(|_| miss.is_none()) {
                cut(&mut moves, reduced, (far.0 + u64::from(offset), near + offset), CHUNK);
            }
            (moves, size)
        }
        Layout::Tensor { rank, im2col } => {
            let map = read_map(runner, far, bulk, rank, im2col)?;
            let size = u32::try_from(map.row_count() * u64::from(map.row_bytes())).unwrap_or(u32::MAX);
            *miss = check_span(runner, shared_address(near), (size, BOX_ALIGNMENT), near_access).err();
            let corner = plan(runner, lane).corner;
            (if miss.is_none() { tensor_moves(&map, bulk, corner, near)? } else { Vec::new() }, size)
        }
    };
    if !bulk.to_shared {
        return Ok(moves);
    }
    moves.push(Move { piece: Piece::Complete, far: size.into(), near: barrier });
    if bulk.multicast {
        let ranks =
            LaneMask(mask).lanes().flat_map(|rank| moves.iter().map(move |&each| (rank as u32, each)));
        ranks
            .map(|(rank, each)| Ok(Move { near: remote::mapped(runner, each.near, rank)?, ..each }))
            .collect()
    } else if remote::owner(runner, shared_address(near)).0
        != remote::owner(runner, shared_address(barrier)).0
    {
        Err(WrongOperand::DistantMbarrier.into())
    } else {
        Ok(moves)
    }
}

fn require_alignment(runner: &Runner, address: Address, alignment: u32) -> Result<(), FaultKind> {
    let fault = || misuse(Misuse::Misaligned { target: runner.target(address.split_rank().1), alignment });
    if address.low().is_multiple_of(alignment) { Ok(()) } else { Err(fault()) }
}

/// All blocks of a cluster have their variables in the same places.
fn check_span(
    runner: &mut Runner,
    address: Address,
    (size, alignment): (u32, u32),
    access: Access,
) -> Result<(), FaultKind> {
    require_alignment(runner, address, alignment)?;
    let (address, memory) = (address.split_rank().1, (runner.cx.memory, &mut *runner.cx.regions));
    let place = runner.cx.launched.locate(memory, 0, address, size.into(), access != Access::Read);
    place.map(drop).map_err(|miss| FaultKind::Access { access, space: address.space(), address, size, miss })
}

fn read_map(
    runner: &mut Runner,
    address: Address,
    bulk: Bulk,
    rank: u8,
    im2col: bool,
) -> Result<TensorMap, FaultKind> {
    if matches!(address.space(), Space::Shared | Space::Local) {
        return Err(WrongOperand::MapSpace.into());
    }
    require_alignment(runner, address, tensormap::ALIGNMENT as u32)?;
    let mut bytes = [0; tensormap::BYTES];
    for (chunk, offset) in bytes.chunks_mut(CHUNK as usize).zip((0..).step_by(CHUNK as usize)) {
        let (at, size) = (address.offset(offset), CHUNK as u8);
        let place = runner
            .locate(at, size, Access::Read)
            .map_err(|miss| access_fault(Access::Read, at, size, miss))?;
        chunk.copy_from_slice(&runner.read(place, 0, size).to_le_bytes());
    }
    let map = TensorMap::from_bytes(&bytes).map_err(WrongOperand::Map)?;
    let unsupported = |what| Err(FaultKind::Unsupported(format!("tensor copies {what} are not supported")));
    if (map.rank, map.corners.is_some()) != (rank.into(), im2col) {
        Err(WrongOperand::MapShape([(rank.into(), im2col), (map.rank, map.corners.is_some())]).into())
    } else if let Some(reduction) = bulk.reduction.filter(|reduction| reduction.of(map.element).is_none()) {
        Err(WrongOperand::MapReduction(reduction, map.element).into())
    } else if map.interleave != 0 {
        unsupported("of interleaved layouts")
    } else if map.swizzle_bytes().is_some_and(|span| span != map.row_bytes()) && map.row_count() > 1 {
        unsupported("whose rows are narrower than their swizzle")
    } else {
        Ok(map)
    }
}

pub(crate) fn next_piece(runner: &mut Runner, observer: &mut impl Observer, step: &Step) -> Flow {
    let is_unobserved = !observer.is_active() && !runner.block.trace.sees_writes;
    let mut results = [Row::ZERO; 4];
    runner.block.trace.keep_last_write();
    for lane in runner.path.lanes.lanes() {
        let mut moves = std::mem::take(&mut plan(runner, lane).moves);
        let to_shared = moves.first().is_some_and(|last| last.piece == Piece::Complete);
        while is_unobserved && moves.pop_if(|next| copy_chunk(runner, *next, to_shared).is_some()).is_some() {
        }
        let Move { piece, far, near } = moves.pop().unwrap_or(Move { piece: Piece::Done, far: 0, near: 0 });
        for (result, word) in results.iter_mut().zip([piece.number(), far as u32, (far >> 32) as u32, near]) {
            result.0[lane] = word;
        }
        plan(runner, lane).moves = moves;
    }
    step.rows.outs.iter().zip(&results).for_each(|(&row, result)| runner.set(row, result));
    Flow::Next
}

/// Does the commonest piece without a turn of the loop, if it has no fault.
fn copy_chunk(runner: &mut Runner, Move { piece, far, near }: Move, to_shared: bool) -> Option<()> {
    const SIZE: usize = CHUNK as usize;
    let ((rank, near), far) = (remote::owner(runner, shared_address(near)), Address(far));
    if piece != (Piece::Copy { whole: true }) || remote::absence(runner, (rank, near)).is_some() {
        return None;
    }
    let far = runner.locate(far, SIZE as u8, if to_shared { Access::Read } else { Access::Write }).ok()?;
    let (Location::Global(far), Location::Shared(offset)) =
        (far, runner.locate(near, SIZE as u8, Access::Write).ok()?)
    else {
        return None;
    };
    let near = runner.block.shared_of_mut(rank)[offset..][..SIZE].as_mut_ptr();
    let (to, from) = if to_shared { (near, far) } else { (far, near) };
    // SAFETY: both places were located for a chunk, one in global memory and one in shared.
    unsafe { ir::simd::racy::copy_words(from, to, SIZE / 4) };
    Some(())
}
