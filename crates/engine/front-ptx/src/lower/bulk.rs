//! Bulk and tensor copies, and tensor maps. A copy is a loop over the pieces that `exec/bulk` plans.

use ir::asynchrony::{AsyncOp, Bulk, Layout, MbarrierOp, Piece, ProxyFence, Queue, Reduction, offset_bits};
use ir::operation::{Operation, WordOp};
use ir::{Collective, Kind, Probe, Scope, Slot, Slots, Space, Spaces, Special};
use ptx::{Operand, Type};
use tensormap::{Element, Field};

use super::access::SPACES;
use super::copies::{COMPLETES_BYTES, immediate, weak, without_policy};
use super::emit::Lowering;
use super::opcode::{Opcode, wrong_type};
use super::operands::elements;
use super::refusal::{Lowered, exactly, refuse};
use super::{convert, copies, mbarrier};

pub(super) const REDUCTIONS: &[(&str, Reduction)] = &[
    ("add", Reduction::Add),
    ("min", Reduction::Min),
    ("max", Reduction::Max),
    ("inc", Reduction::Increment),
    ("dec", Reduction::Decrement),
    ("and", Reduction::And),
    ("or", Reduction::Or),
    ("xor", Reduction::Xor),
];
pub(super) const ELEMENTS: &[(Type, Element)] = &[
    (Type::B32, Element::U32),
    (Type::U32, Element::U32),
    (Type::S32, Element::S32),
    (Type::B64, Element::U64),
    (Type::U64, Element::U64),
    (Type::S64, Element::S64),
    (Type::F16, Element::F16),
    (Type::Bf16, Element::Bf16),
    (Type::F32, Element::F32),
    (Type::F64, Element::F64),
];
const RANKS: &[(&str, u8)] = &[("1d", 1), ("2d", 2), ("3d", 3), ("4d", 4), ("5d", 5)];
const MODES: &[(&str, bool)] = &[("tile", false), ("im2col", true), ("im2col_no_offs", true)];
const FIELDS: &[(&str, Field)] = &[
    ("global_address", Field::ADDRESS),
    ("rank", Field::RANK),
    ("box_dim", Field::BOX),
    ("global_dim", Field::EXTENTS),
    ("global_stride", Field::STRIDES),
    ("element_stride", Field::STEPS),
    ("elemtype", Field::ELEMENT),
    ("interleave_layout", Field::INTERLEAVE),
    ("swizzle_mode", Field::SWIZZLE),
    ("fill_mode", Field::FILL),
];

fn layout(op: &mut Opcode, reduction: Option<Reduction>) -> Lowered<Layout> {
    if op.take("tensor") {
        return Ok(Layout::Tensor { rank: op.require(RANKS)?, im2col: op.choose(MODES).unwrap_or(false) });
    }
    let Some(reduction) = reduction else { return Ok(Layout::Linear(Element::U8)) };
    let ty = op.ty()?;
    op.ignore(&["noftz"]);
    let known = ELEMENTS.iter().find(|(known, element)| *known == ty && reduction.of(*element).is_some());
    known.map(|&(_, element)| Layout::Linear(element)).ok_or_else(wrong_type)
}

pub(super) fn bulk_copy(lowering: &mut Lowering, op: &mut Opcode, operands: &[Operand]) -> Lowered {
    let reduction = op.take("reduce").then(|| op.require(REDUCTIONS)).transpose()?;
    let (layout, operands) = (layout(op, reduction)?, without_policy(op, operands));
    // A prefetch changes no result.
    if op.take("prefetch") {
        op.ignore(&["L2", "global"]);
        return Ok(());
    }
    let (to_shared, far_space) = match (op.require(SPACES)?, op.require(SPACES)?) {
        (Space::Shared, from @ (Space::Global | Space::Shared)) => (true, from),
        (Space::Global, Space::Shared) => (false, Space::Global),
        _ => return Err(refuse("it can't copy between these state spaces")),
    };
    op.require(&[(if to_shared { COMPLETES_BYTES } else { "bulk_group" }, ())])?;
    let bulk = Bulk { to_shared, multicast: to_shared && op.take("multicast::cluster"), layout, reduction };
    lowering.detour(|this| {
        plan_copy(this, bulk, far_space, operands)?;
        move_pieces(this, bulk, far_space);
        Ok(())
    })
}

fn plan_copy(lowering: &mut Lowering, bulk: Bulk, far_space: Space, operands: &[Operand]) -> Lowered {
    let mut operands = operands.iter();
    let mut next = || operands.next().ok_or_else(|| refuse("it has too few operands"));
    let (to, from, zero) = (next()?, next()?, lowering.constant(0));
    let (near, far) = if bulk.to_shared { (to, from) } else { (from, to) };
    let near = copies::bracketed(lowering, near, Space::Shared)?[0];
    let is_linear = matches!(bulk.layout, Layout::Linear(_));
    let size = if is_linear { lowering.source(next()?, Type::U32)?[0] } else { zero };
    let barrier = if bulk.to_shared { copies::bracketed(lowering, next()?, Space::Shared)?[0] } else { zero };
    let far = match bulk.layout {
        Layout::Linear(_) => copies::bracketed(lowering, far, far_space)?,
        Layout::Tensor { rank, im2col } => {
            corner(lowering, far, rank, (im2col && bulk.to_shared).then(&mut next).transpose()?)?
        }
    };
    let mask = if bulk.multicast { lowering.extended(next()?, Type::U16)?[0] } else { zero };
    if next().is_ok() {
        return Err(refuse("it has too many operands"));
    }
    lowering.emit(Kind::Async(AsyncOp::Plan(bulk)), &[], &[far[0], far[1], near, size, barrier, mask]);
    // The plan has read the map. These reads show that to the race check.
    if !is_linear && lowering.program.options.checks.races {
        for offset in (0..tensormap::BYTES as i32).step_by(16) {
            lowering.results(Kind::Load(ir::Transfer { offset, ..weak(Space::Generic, 16) }), 4, &far);
        }
    }
    Ok(())
}

/// Gives the map's address.
fn corner(lowering: &mut Lowering, tensor: &Operand, rank: u8, filter: Option<&Operand>) -> Lowered<Slots> {
    let Operand::Coordinates(parts) = tensor else {
        return Err(refuse("it needs a map and coordinates"));
    };
    let [Operand::Name(map), coordinates] = exactly(parts)? else {
        return Err(refuse("this form of address is not supported"));
    };
    let mut words = lowering.packed(&elements(coordinates, rank.into())?, Type::S32)?;
    words.resize(tensormap::MAX_RANK + 1, lowering.constant(0));
    let offsets = filter.map(|filter| elements(filter, rank.saturating_sub(2).into())).transpose()?;
    for (index, offset) in offsets.unwrap_or_default().iter().enumerate() {
        let (offset, bits) = (lowering.source(offset, Type::U16)?[0], offset_bits(rank));
        words[tensormap::MAX_RANK] =
            lowering.insert(words[tensormap::MAX_RANK], offset, index as u8 * bits, bits);
    }
    lowering.emit(Kind::Async(AsyncOp::Corner), &[], &words);
    copies::bracketed(lowering, &Operand::Address { base: Some(map.clone()), offset: 0 }, Space::Generic)
}

fn move_pieces(lowering: &mut Lowering, bulk: Bulk, far_space: Space) {
    let (head, done) = (lowering.new_block(), lowering.new_block());
    lowering.go_to(head);
    let next = lowering.temporaries(4);
    let arm = |piece| {
        let arm = lowering.new_block();
        lowering.block = arm;
        let is_possible = move_piece(lowering, bulk, piece, (far_space, &next[1..3]), next[3]);
        lowering.go_to(if is_possible { head } else { done });
        if is_possible { arm } else { done }
    };
    let arms: Vec<_> = Piece::all().map(arm).collect();
    lowering.block = head;
    lowering.emit(Kind::Async(AsyncOp::NextPiece), &next, &[]);
    lowering.fork(Kind::Switch, next[0], &arms);
    lowering.block = done;
}

/// Tells whether a copy of this kind can have such a piece.
fn move_piece(lowering: &mut Lowering, bulk: Bulk, piece: Piece, far: (Space, &[Slot]), near: Slot) -> bool {
    let queue = if bulk.to_shared { Queue::Transaction } else { Queue::Bulk };
    let (near, size) = (convert::generic(lowering, &[near, near], Space::Shared), piece.size());
    let (to, from) =
        if bulk.to_shared { ((Space::Shared, &near[..]), far) } else { (far, (Space::Shared, &near[..])) };
    let update = match (piece, bulk.reduction, bulk.layout) {
        (Piece::Complete, ..) if bulk.to_shared => {
            let counts = [lowering.constant(0), far.1[0]];
            mbarrier::use_mbarrier(
                lowering,
                (MbarrierOp::Complete { by_copy: true }, true),
                &[],
                &near,
                counts,
            );
            return true;
        }
        (Piece::Fill { .. }, _, Layout::Tensor { .. }) if bulk.to_shared => {
            copies::write_in_flight(
                lowering,
                queue,
                to,
                (size, &[far.1[0]; 4][..size.div_ceil(4).into()]),
                None,
            );
            return true;
        }
        (Piece::Copy { .. }, None, _) => None,
        (Piece::Reduce(element), _, Layout::Linear(own)) if element != own => return false,
        (Piece::Reduce(element), Some(reduction), _) if let Some(update) = reduction.of(element) => {
            Some(update)
        }
        _ => return false,
    };
    let data = copies::read_in_flight(lowering, queue, from, size);
    copies::write_in_flight(lowering, queue, to, (size, &data), update);
    true
}

/// Tells the race check of a fence's proxy, if it has one. The rest of the fence is as any other's.
pub(super) fn proxy_fence(lowering: &mut Lowering, op: &Opcode, operands: &[Operand]) -> Lowered {
    let has_any = |modifiers: &[&str]| modifiers.iter().any(|modifier| op.has(modifier));
    if op.has("tensormap::generic") && op.has("acquire") {
        let [map, _] = exactly(operands)?;
        let map = copies::bracketed(lowering, map, Space::Generic)?;
        copies::probe(lowering, Probe::ProxyFence(ProxyFence::MapAcquire), &map);
    } else if op.has("tensormap::generic") {
        copies::probe(lowering, Probe::ProxyFence(ProxyFence::MapRelease), &[]);
    } else if op.has("alias") {
        copies::probe(lowering, Probe::ProxyFence(ProxyFence::Alias), &[]);
    } else if has_any(&["async", "async::generic"]) {
        let global = !has_any(&["shared::cta", "shared::cluster", "async::generic"]);
        copies::probe(
            lowering,
            Probe::ProxyFence(ProxyFence::Async(Spaces { global, shared: !op.has("global") })),
            &[],
        );
    }
    Ok(())
}

pub(super) fn tensor_map(lowering: &mut Lowering, op: &mut Opcode, operands: &[Operand]) -> Lowered {
    if op.take("cp_fenceproxy") {
        return publish_map(lowering, op, operands);
    }
    op.require(&[("replace", ())])?;
    op.ignore(&["tile", "b1024"]);
    let (field, space, ty) = (op.require(FIELDS)?, op.choose(SPACES).unwrap_or(Space::Generic), op.ty()?);
    let (map, index, value) = match operands {
        [map, value] if field.count == 1 => (map, 0, value),
        [map, index, value] => (map, immediate(index)?, value),
        _ => return Err(refuse("it has the wrong number of operands")),
    };
    if ty.size() != u32::from(field.size.max(4)) {
        return Err(wrong_type());
    }
    let (map, value) = (copies::bracketed(lowering, map, space)?, lowering.source(value, ty)?);
    // The last dimension's stride is never used, but code that sets every dimension alike passes one.
    if index < field.count.into() {
        let offset = i32::from(field.offset) + index as i32 * i32::from(field.size);
        let transfer = ir::Transfer { offset, ..weak(space, field.size) };
        lowering.emit(Kind::Store(transfer), &[], &[map, value].concat());
    } else if index as usize >= tensormap::MAX_RANK {
        return Err(refuse("a tensor has at most 5 dimensions"));
    }
    Ok(())
}

/// A whole warp copies a map from shared to global memory, a word in each lane.
fn publish_map(lowering: &mut Lowering, op: &mut Opcode, operands: &[Operand]) -> Lowered {
    op.ignore(&["global", "shared::cta", "tensormap::generic", "release", "sync", "aligned"]);
    let (scope, [to, from, size]): (Scope, _) = (op.require(super::access::SCOPES)?, exactly(operands)?);
    if immediate(size)? as usize != tensormap::BYTES {
        return Err(refuse("a tensor map has 128 bytes"));
    }
    let lane = lowering.results(Kind::Special(Special::Lane), 1, &[])[0];
    let index = Operation::Word(WordOp::Index { shift: 2, signed: false });
    let ends =
        [copies::bracketed(lowering, to, Space::Global)?, copies::bracketed(lowering, from, Space::Shared)?];
    let [to, from] = ends.map(|base| lowering.value(index, 2, &[base[0], base[1], lane]));
    let everyone = lowering.constant(u32::MAX);
    lowering.emit(Kind::Collective(Collective::Sync), &[], &[everyone]);
    let word = lowering.results(Kind::Load(weak(Space::Shared, 4)), 1, &from);
    lowering.emit(Kind::Store(weak(Space::Global, 4)), &[], &[to, word].concat());
    lowering.emit(Kind::Collective(Collective::Sync), &[], &[everyone]);
    copies::probe(lowering, Probe::ProxyFence(ProxyFence::MapRelease), &[]);
    lowering.emit(Kind::Fence(ir::Fence::full(scope)), &[], &[]);
    Ok(())
}
