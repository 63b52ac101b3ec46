//! Bulk and tensor copies, and tensor maps. A copy is a loop over the pieces that `exec/bulk` plans.

use ptx::{Operand, Type};
use tensormap::{Element, Field};

use super::access::SPACES;
use super::copies::{COMPLETES_BYTES, immediate, weak, without_policy};
use super::opcode::{Opcode, wrong_type};
use super::operands::elements;
use super::{Lowered, Lowering, exactly, refuse};
use crate::Space;
use crate::asynchrony::{AsyncOp, Bulk, Layout, MbarrierOp, Piece, Queue, Reduction, offset_bits};
use crate::ir::{Collective, Kind, Scope, Slot, Slots, Special};
use crate::operation::{Operation, WordOp};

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

impl Lowering<'_> {
    pub(super) fn bulk_copy(&mut self, op: &mut Opcode, operands: &[Operand]) -> Lowered {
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
        let bulk =
            Bulk { to_shared, multicast: to_shared && op.take("multicast::cluster"), layout, reduction };
        self.detour(|this| {
            this.plan_copy(bulk, far_space, operands)?;
            this.move_pieces(bulk, far_space);
            Ok(())
        })
    }

    fn plan_copy(&mut self, bulk: Bulk, far_space: Space, operands: &[Operand]) -> Lowered {
        let mut operands = operands.iter();
        let mut next = || operands.next().ok_or_else(|| refuse("it has too few operands"));
        let (to, from, zero) = (next()?, next()?, self.constant(0));
        let (near, far) = if bulk.to_shared { (to, from) } else { (from, to) };
        let near = self.bracketed(near, Space::Shared)?[0];
        let is_linear = matches!(bulk.layout, Layout::Linear(_));
        let size = if is_linear { self.source(next()?, Type::U32)?[0] } else { zero };
        let barrier = if bulk.to_shared { self.bracketed(next()?, Space::Shared)?[0] } else { zero };
        let far = match bulk.layout {
            Layout::Linear(_) => self.bracketed(far, far_space)?,
            Layout::Tensor { rank, im2col } => {
                self.corner(far, rank, (im2col && bulk.to_shared).then(&mut next).transpose()?)?
            }
        };
        let mask = if bulk.multicast { self.extended(next()?, Type::U16)?[0] } else { zero };
        if next().is_ok() {
            return Err(refuse("it has too many operands"));
        }
        self.emit(Kind::Async(AsyncOp::Plan(bulk)), &[], &[far[0], far[1], near, size, barrier, mask]);
        // The plan has read the map. These reads show that to the race check.
        if !is_linear && self.program.options.checks.races {
            for offset in (0..tensormap::BYTES as i32).step_by(16) {
                self.results(Kind::Load(crate::ir::Transfer { offset, ..weak(Space::Generic, 16) }), 4, &far);
            }
        }
        Ok(())
    }

    /// Gives the map's address.
    fn corner(&mut self, tensor: &Operand, rank: u8, filter: Option<&Operand>) -> Lowered<Slots> {
        let Operand::Coordinates(parts) = tensor else {
            return Err(refuse("it needs a map and coordinates"));
        };
        let [Operand::Name(map), coordinates] = exactly(parts)? else {
            return Err(refuse("this form of address is not supported"));
        };
        let mut words = self.packed(&elements(coordinates, rank.into())?, Type::S32)?;
        words.resize(tensormap::MAX_RANK + 1, self.constant(0));
        let offsets = filter.map(|filter| elements(filter, rank.saturating_sub(2).into())).transpose()?;
        for (index, offset) in offsets.unwrap_or_default().iter().enumerate() {
            let (offset, bits) = (self.source(offset, Type::U16)?[0], offset_bits(rank));
            words[tensormap::MAX_RANK] =
                self.insert(words[tensormap::MAX_RANK], offset, index as u8 * bits, bits);
        }
        self.emit(Kind::Async(AsyncOp::Corner), &[], &words);
        self.bracketed(&Operand::Address { base: Some(map.clone()), offset: 0 }, Space::Generic)
    }

    fn move_pieces(&mut self, bulk: Bulk, far_space: Space) {
        let (head, done) = (self.new_block(), self.new_block());
        self.go_to(head);
        let next = self.temporaries(4);
        let arm = |piece| {
            let arm = self.new_block();
            self.block = arm;
            let is_possible = self.move_piece(bulk, piece, (far_space, &next[1..3]), next[3]);
            self.go_to(if is_possible { head } else { done });
            if is_possible { arm } else { done }
        };
        let arms: Vec<_> = Piece::all().map(arm).collect();
        self.block = head;
        self.emit(Kind::Async(AsyncOp::NextPiece), &next, &[]);
        self.fork(Kind::Switch, next[0], &arms);
        self.block = done;
    }

    /// Tells whether a copy of this kind can have such a piece.
    fn move_piece(&mut self, bulk: Bulk, piece: Piece, far: (Space, &[Slot]), near: Slot) -> bool {
        let queue = if bulk.to_shared { Queue::Transaction } else { Queue::Bulk };
        let (near, size) = (self.generic(&[near, near], Space::Shared), piece.size());
        let (to, from) = if bulk.to_shared {
            ((Space::Shared, &near[..]), far)
        } else {
            (far, (Space::Shared, &near[..]))
        };
        let update = match (piece, bulk.reduction, bulk.layout) {
            (Piece::Complete, ..) if bulk.to_shared => {
                let counts = [self.constant(0), far.1[0]];
                self.use_mbarrier((MbarrierOp::Complete { by_copy: true }, true), &[], &near, counts);
                return true;
            }
            (Piece::Fill { .. }, _, Layout::Tensor { .. }) if bulk.to_shared => {
                self.write_in_flight(queue, to, (size, &[far.1[0]; 4][..size.div_ceil(4).into()]), None);
                return true;
            }
            (Piece::Copy { .. }, None, _) => None,
            (Piece::Reduce(element), _, Layout::Linear(own)) if element != own => return false,
            (Piece::Reduce(element), Some(reduction), _) if let Some(update) = reduction.of(element) => {
                Some(update)
            }
            _ => return false,
        };
        let data = self.read_in_flight(queue, from, size);
        self.write_in_flight(queue, to, (size, &data), update);
        true
    }

    pub(super) fn tensor_map(&mut self, op: &mut Opcode, operands: &[Operand]) -> Lowered {
        if op.take("cp_fenceproxy") {
            return self.publish_map(op, operands);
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
        let (map, value) = (self.bracketed(map, space)?, self.source(value, ty)?);
        // The last dimension's stride is never used, but code that sets every dimension alike passes one.
        if index < field.count.into() {
            let offset = i32::from(field.offset) + index as i32 * i32::from(field.size);
            let transfer = crate::ir::Transfer { offset, ..weak(space, field.size) };
            self.emit(Kind::Store(transfer), &[], &[map, value].concat());
        } else if index as usize >= tensormap::MAX_RANK {
            return Err(refuse("a tensor has at most 5 dimensions"));
        }
        Ok(())
    }

    /// A whole warp copies a map from shared to global memory, a word in each lane.
    fn publish_map(&mut self, op: &mut Opcode, operands: &[Operand]) -> Lowered {
        op.ignore(&["global", "shared::cta", "tensormap::generic", "release", "sync", "aligned"]);
        let (scope, [to, from, size]): (Scope, _) = (op.require(super::access::SCOPES)?, exactly(operands)?);
        if immediate(size)? as usize != tensormap::BYTES {
            return Err(refuse("a tensor map has 128 bytes"));
        }
        let lane = self.results(Kind::Special(Special::Lane), 1, &[])[0];
        let index = Operation::Word(WordOp::Index { shift: 2, signed: false });
        let ends = [self.bracketed(to, Space::Global)?, self.bracketed(from, Space::Shared)?];
        let [to, from] = ends.map(|base| self.value(index, 2, &[base[0], base[1], lane]));
        let everyone = self.constant(u32::MAX);
        self.emit(Kind::Collective(Collective::Sync), &[], &[everyone]);
        let word = self.results(Kind::Load(weak(Space::Shared, 4)), 1, &from);
        self.emit(Kind::Store(weak(Space::Global, 4)), &[], &[to, word].concat());
        self.emit(Kind::Collective(Collective::Sync), &[], &[everyone]);
        self.emit(Kind::Fence(scope), &[], &[]);
        Ok(())
    }
}
