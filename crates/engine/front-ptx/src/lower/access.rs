//! Loads, stores, atomics and fences.

use ir::operation::{AtomicOp, Format, Operation};
use ir::{Access, Fence, Kind, Scope, Slots, Space, Transfer};
use ptx::{Operand, Type};

use super::emit::Lowering;
use super::opcode::{Opcode, float_format, is_signed, wrong_type};
use super::operands::elements;
use super::refusal::{Lowered, exactly, refuse};
use super::scopes::Binding;
use super::{convert, members, partial};

pub const SPACES: &[(&str, Space)] = &[
    ("global", Space::Global),
    ("shared", Space::Shared),
    ("shared::cta", Space::Shared),
    ("shared::cluster", Space::Shared),
    ("local", Space::Local),
    ("const", Space::Constant),
    ("param", Space::Param),
    ("param::entry", Space::Param),
    ("param::func", Space::Param),
];

/// Whether each acquires, and releases. Only the race check cares: all run sequentially consistent.
const ORDERINGS: &[(&str, (bool, bool))] = &[
    ("volatile", (false, false)),
    ("relaxed", (false, false)),
    ("acquire", (true, false)),
    ("release", (false, true)),
    ("acq_rel", (true, true)),
    ("sc", (true, true)),
];
pub const SCOPES: &[(&str, Scope)] = &[
    ("cta", Scope::Block),
    ("cluster", Scope::Cluster),
    ("gpu", Scope::Device),
    ("gl", Scope::Device),
    ("sys", Scope::System),
];
#[rustfmt::skip]
const CACHE_HINTS: &[&str] = &[
    "weak", "mmio", "ca", "cs", "lu", "wb", "L2::64B", "L2::128B", "L2::256B",
    "L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last", "L1::no_allocate",
    "L2::evict_normal", "L2::evict_first", "L2::evict_last",
];
/// A fence for only some accesses is taken to be for all.
#[rustfmt::skip]
const FENCE_LIMITS: &[&str] = &[
    "alias", "async", "async::generic", "tensormap::generic", "global", "shared::cta", "shared::cluster",
    "mbarrier_init", "sync_restrict::shared::cta", "sync_restrict::shared::cluster",
];
/// These bypass a multiprocessor's cache, so older code polls with them.
const UNCACHED: &[&str] = &["cg", "cv", "wt"];

/// What is the same for loads, stores and atomics.
struct Shape<'o> {
    space: Space,
    strong: bool,
    scope: Scope,
    ordering: (bool, bool),
    is_volatile: bool,
    is_noncoherent: bool,
    ty: Type,
    count: usize,
    operands: &'o [Operand],
}

impl<'o> Shape<'o> {
    fn new(op: &mut Opcode, operands: &'o [Operand]) -> Lowered<Shape<'o>> {
        op.ignore(CACHE_HINTS);
        let is_volatile = op.has("volatile");
        let widest = if is_volatile { Scope::System } else { Scope::Device };
        let (ordering, scope) = (op.choose(ORDERINGS), op.choose(SCOPES).unwrap_or(widest));
        let atomic = ordering.is_some() || matches!(op.name, "atom" | "red");
        let policies = usize::from(op.take("L2::cache_hint"));
        let shape = Shape {
            space: op.choose(SPACES).unwrap_or(Space::Generic),
            strong: atomic | op.ignore(UNCACHED),
            scope: if atomic { scope } else { Scope::Thread },
            ordering: ordering.unwrap_or_default(),
            is_volatile,
            is_noncoherent: op.take("nc"),
            count: op.choose(&[("v2", 2), ("v4", 4), ("v8", 8)]).unwrap_or(1),
            ty: op.ty()?,
            operands: &operands[..operands.len().saturating_sub(policies)],
        };
        if shape.ty == Type::Pred || shape.ty.size() as usize * shape.count > 16 {
            return Err(wrong_type());
        }
        Ok(shape)
    }

    fn size(&self) -> u8 {
        self.ty.size() as u8 * self.count as u8
    }
}

/// Where an access goes, when that is known while lowering.
enum Known {
    Frame(u32),
    Argument(u32),
}

impl Lowering<'_> {
    fn known_place(&mut self, operand: &Operand, shape: &Shape) -> Option<Known> {
        let Operand::Address { base: Some(name), offset } = operand else { return None };
        if members::bounds_access(self) {
            return None;
        }
        let size = u32::from(shape.size());
        if let Some(Binding::Argument { offset: start, size: len }) = self.binding(name) {
            let at = start.checked_add(u32::try_from(*offset).ok().filter(|&offset| offset < len)?)?;
            return (shape.space == Space::Param && at % size.min(4) == 0).then_some(Known::Argument(at));
        }
        let pointer = self.known_pointer(&Operand::Name(name.clone()))?;
        let at = self.frame.direct(pointer, *offset, size)?;
        matches!(shape.space, Space::Generic | Space::Local | Space::Param).then_some(Known::Frame(at))
    }

    fn noted_place(&mut self, operand: &Operand, shape: &Shape, access: Access) -> Option<Known> {
        let known = self.known_place(operand, shape);
        if let Some(Known::Frame(offset)) = known
            && self.debugging()
        {
            self.emit(Kind::FrameAccess { offset, size: shape.size(), access }, &[], &[]);
        }
        known
    }

    fn address(&mut self, operand: &Operand, shape: &Shape) -> Lowered<(Transfer, Slots)> {
        let Operand::Address { base, mut offset } = operand.clone() else {
            return Err(refuse("this form of address is not supported"));
        };
        // A pointer to a parameter is generic: the parameter may be the kernel's, or in the frame.
        let mut space = if shape.space == Space::Param { Space::Generic } else { shape.space };
        let mut address = match &base {
            None => self.constant_words(std::mem::take(&mut offset).cast_unsigned(), 2),
            Some(name) => match self.register(name) {
                Some((slots, _)) => slots,
                None => {
                    let (address, home) = self.symbol_address(name)?;
                    if space == Space::Generic && home != Space::Param {
                        space = home;
                    }
                    address
                }
            },
        };
        let window = if shape.space == Space::Param { ir::address::PARAM_WINDOW } else { 0 };
        address.resize(2, self.constant(window));
        if i32::try_from(offset).is_err() {
            address = self.displaced(&address, std::mem::take(&mut offset));
        }
        if space == Space::Shared {
            address = convert::generic(self, &address, space);
        }
        if matches!(space, Space::Generic | Space::Global | Space::Constant | Space::Shared)
            && let Some(bounded) = members::bounded(self, &address, offset as i32, false)
        {
            (address, space) = (bounded, if space == Space::Shared { Space::Generic } else { space });
        }
        let Shape { strong, mut scope, ordering: (acquire, release), is_noncoherent, .. } = *shape;
        let is_uncached = strong && scope == Scope::Thread;
        // The memory model starts at sm_70 (PTX ISA 8.1). Before that, this is how blocks signal.
        let is_old = self.program.modules()[self.item.module].capability().is_some_and(|it| it < 70);
        if is_uncached && is_old && !is_noncoherent {
            scope = Scope::Device;
        }
        // There, too, libcu++ writes its atomic loads and stores as volatile ones of untyped bits at a generic address.
        let is_atomic = is_old
            && shape.space == Space::Generic
            && matches!(shape.ty, Type::B8 | Type::B16 | Type::B32 | Type::B64);
        Ok((
            Transfer {
                strong,
                is_uncached,
                scope,
                acquire,
                release,
                offset: offset as i32,
                is_volatile: shape.is_volatile && !is_atomic,
                is_noncoherent,
                ..Transfer::weak(space, shape.size())
            },
            address,
        ))
    }

    /// For a plain access of `size` bytes that is not `ld` or `st`.
    pub(super) fn weak_address(
        &mut self,
        operand: &Operand,
        space: Space,
        size: u8,
    ) -> Lowered<(Transfer, Slots)> {
        let (scope, ordering, count) = (Scope::Thread, (false, false), size.into());
        self.address(
            operand,
            &Shape {
                space,
                strong: false,
                scope,
                ordering,
                is_volatile: false,
                is_noncoherent: false,
                ty: Type::B8,
                count,
                operands: &[],
            },
        )
    }

    pub(super) fn load(&mut self, op: &mut Opcode, operands: &[Operand], unused: u32) -> Lowered {
        let mut shape = Shape::new(op, operands)?;
        if op.name == "ldu" && shape.space == Space::Generic {
            shape.space = Space::Global;
        }
        let [d, a] = exactly(shape.operands)?;
        let (size, count) = (u32::from(shape.size()), u32::from(shape.size()).div_ceil(4));
        if unused & ((1 << size) - 1) != 0 && self.known_place(a, &shape).is_none() {
            return self.detour(|this| {
                let (transfer, address) = this.address(a, &shape)?;
                let data = partial::partial_load(this, transfer, &address, unused);
                this.deliver_loaded(d, &shape, &data)
            });
        }
        let (mut data, skipped): (Slots, _) = match self.noted_place(a, &shape, Access::Read) {
            Some(Known::Frame(at)) => {
                ((0..count).map(|word| self.frame_word(at / 4 + word)).collect(), Some(at % 4))
            }
            Some(Known::Argument(at)) => {
                let word = |word| self.results(Kind::Argument(at / 4 * 4 + word * 4), 1, &[])[0];
                ((0..count).map(word).collect(), Some(at % 4))
            }
            None => {
                let (transfer, address) = self.address(a, &shape)?;
                (self.results(Kind::Load(transfer), count as usize, &address), None)
            }
        };
        if let Some(skipped) = skipped.filter(|_| size < 4) {
            data[0] = self.extract(data[0], skipped as u8 * 8, size as u8 * 8, false);
        }
        self.deliver_loaded(d, &shape, &data)
    }

    fn deliver_loaded(&mut self, d: &Operand, shape: &Shape, data: &Slots) -> Lowered {
        let (mut targets, mut values) = (Slots::new(), Slots::new());
        for (index, d) in elements(d, shape.count)?.iter().enumerate() {
            let part = if shape.count == 1 {
                data.clone()
            } else {
                self.unpacked(data, index, shape.ty.size() as usize)
            };
            let [target, value] = self.widened(d, shape.ty, &part, true)?;
            targets.extend(target);
            values.extend(value);
        }
        self.deliver(&targets, &values);
        Ok(())
    }

    pub(super) fn store(&mut self, op: &mut Opcode, operands: &[Operand]) -> Lowered {
        let shape = Shape::new(op, operands)?;
        let [a, value] = exactly(shape.operands)?;
        let data = self.packed(&elements(value, shape.count)?, shape.ty)?;
        let data = members::bounded(self, &data, 0, true).unwrap_or(data);
        match self.noted_place(a, &shape, Access::Write) {
            Some(Known::Frame(at)) if shape.size() < 4 => {
                let word = self.frame_word(at / 4);
                let merged = self.insert(word, data[0], (at % 4) as u8 * 8, shape.size() * 8);
                self.deliver(&[word], &[merged]);
            }
            Some(Known::Frame(at)) => {
                for (word, &value) in (at / 4..).zip(&data) {
                    let word = self.frame_word(word);
                    self.compute(Operation::Copy, &[word], &[value]);
                }
            }
            _ => {
                let (transfer, address) = self.address(a, &shape)?;
                self.emit(Kind::Store(transfer), &[], &[address, data].concat());
            }
        }
        Ok(())
    }

    pub(super) fn atomic(&mut self, op: &mut Opcode, operands: &[Operand]) -> Lowered {
        let shape = Shape::new(op, operands)?;
        let (ty, signed) = (shape.ty, is_signed(shape.ty));
        op.ignore(&["noftz"]);
        let update = match float_format(ty) {
            Some((format, _)) if shape.count > 1 => return self.vector_atomic(op, &shape, format),
            _ if shape.count != 1 || ty.size() < 2 => return Err(wrong_type()),
            _ if ty == Type::B128 && op.has("cas") => return Err(wrong_type()),
            _ if ty == Type::B128 => op.require(&[("exch", AtomicOp::Exchange)])?,
            Some((format, _)) => op.require(&[("add", AtomicOp::AddFloat(format))])?,
            None => op.require(&[
                ("add", AtomicOp::Add),
                ("min", AtomicOp::Min { signed }),
                ("max", AtomicOp::Max { signed }),
                ("and", AtomicOp::And),
                ("or", AtomicOp::Or),
                ("xor", AtomicOp::Xor),
                ("inc", AtomicOp::Increment),
                ("dec", AtomicOp::Decrement),
                ("exch", AtomicOp::Exchange),
                ("cas", AtomicOp::CompareExchange),
            ])?,
        };
        let (outs, a, values) = match (op.name, shape.operands) {
            ("atom", [d, a, values @ ..]) => (self.target(d, ty)?, a, values),
            ("red", [a, values @ ..]) => (Slots::new(), a, values),
            _ => return Err(refuse("it has the wrong number of operands")),
        };
        let values =
            self.sources(values, &[ty; 2][..if update == AtomicOp::CompareExchange { 2 } else { 1 }])?;
        let (transfer, address) = self.address(a, &shape)?;
        self.emit(Kind::Atomic(transfer, update), &outs, &[address, values].concat());
        Ok(())
    }

    fn vector_atomic(&mut self, op: &mut Opcode, shape: &Shape, format: Format) -> Lowered {
        use AtomicOp::*;
        let updates = [("add", AddFloat(format)), ("min", MinFloat(format)), ("max", MaxFloat(format))];
        let update =
            op.require(&updates[..if matches!(format, Format::Half | Format::Brain) { 3 } else { 1 }])?;
        let (olds, a, values) = match (op.name, shape.operands) {
            ("atom", [d, a, values]) => (elements(d, shape.count)?, a, values),
            ("red", [a, values]) => (Vec::new(), a, values),
            _ => return Err(refuse("it has the wrong number of operands")),
        };
        let values = self.packed(&elements(values, shape.count)?, shape.ty)?;
        let (transfer, address) = self.address(a, shape)?;
        let count = if olds.is_empty() { 0 } else { values.len() };
        let words = self.results(Kind::Atomic(transfer, update), count, &[address, values].concat());
        for (index, old) in olds.iter().enumerate() {
            let (target, part) =
                (self.target(old, shape.ty)?, self.unpacked(&words, index, shape.ty.size() as usize));
            self.copy(&target, &part);
        }
        Ok(())
    }

    pub(super) fn fence(&mut self, op: &mut Opcode) -> Lowered {
        let (acquire, release) = op.choose(ORDERINGS).filter(|_| !op.has("proxy")).unwrap_or((true, true));
        op.ignore(FENCE_LIMITS);
        // Without a scope, a proxy fence orders one thread's own accesses, which are in order here anyway.
        if !op.take("proxy") || SCOPES.iter().any(|(name, _)| op.has(name)) {
            self.emit(Kind::Fence(Fence { scope: op.require(SCOPES)?, acquire, release }), &[], &[]);
        }
        Ok(())
    }
}
