//! `mma`, `ldmatrix`, `stmatrix` and `movmatrix`, and what `wmma` and `wgmma` share with them.

use ir::matrix::{Element, MatrixOp, Movement, Product, Variant};
use ir::operation::{ByteFloat, Int, IntOp, Rounding};
use ir::{Access, Kind, Slot, Slots, Space, Special, Transfer};
use ptx::{Operand, Type};

use super::emit::Lowering;
use super::integer;
use super::opcode::{Opcode, wrong_type};
use super::operands::elements;
use super::refusal::{Lowered, Reason, exactly, refuse};

const fn int(bits: u8, signed: bool) -> Element {
    Element::Int { bits, signed }
}

const ELEMENTS: &[(&str, Element)] = &[
    ("f16", Element::Half),
    ("bf16", Element::Brain),
    ("tf32", Element::Tensor),
    ("f32", Element::Single),
    ("f64", Element::Double),
    ("e4m3", Element::Byte(ByteFloat::E4M3)),
    ("e5m2", Element::Byte(ByteFloat::E5M2)),
    ("s32", int(32, true)),
    ("s8", int(8, true)),
    ("u8", int(8, false)),
    ("s4", int(4, true)),
    ("u4", int(4, false)),
    ("b1", int(1, false)),
];

pub fn wrong_shape() -> Reason {
    refuse("its shape is not supported for its types")
}

impl Opcode<'_> {
    pub fn element(&mut self) -> Lowered<Element> {
        self.choose(ELEMENTS).ok_or_else(wrong_type)
    }

    /// Whether the next layout is by rows.
    pub fn layout(&mut self) -> Lowered<bool> {
        self.require(&[("row", true), ("col", false)])
    }

    /// The three extents of `m16n8k16`.
    pub fn extents(&mut self) -> Lowered<[usize; 3]> {
        if self.has("sp") || self.has("sp::ordered_metadata") {
            return Err(refuse("sparse matrix products are not supported"));
        }
        let parse = |word: &str| {
            let (m, rest) = word.strip_prefix('m')?.split_once('n')?;
            let (n, k) = rest.split_once('k')?;
            Some([m.parse().ok()?, n.parse().ok()?, k.parse().ok()?])
        };
        self.take_by(parse).ok_or_else(|| refuse("its shape is missing"))
    }

    /// The product of these extents and types, with the modifiers that vary it.
    pub fn product(&mut self, [m, n, k]: [usize; 3], [d, a, b, c]: [Element; 4]) -> Lowered<Product> {
        use Element::*;
        let is_sum = |sum| match a {
            Int { bits: ..32, .. } => sum == int(32, true),
            Half | Byte(_) => matches!(sum, Half | Single),
            Brain | Tensor => sum == Single,
            Double => sum == Double,
            _ => false,
        };
        let are_alike = std::mem::discriminant(&a) == std::mem::discriminant(&b) && a.bits() == b.bits();
        if !(are_alike && is_sum(c) && is_sum(d)) {
            return Err(wrong_type());
        }
        let tiles = |extent: usize, unit: usize, most: usize| {
            let fits = extent.is_multiple_of(unit) && (1..=most).contains(&(extent / unit));
            fits.then_some((extent / unit) as u8).ok_or_else(wrong_shape)
        };
        let variant = match a {
            Int { bits: 1, .. } => {
                self.require(&[("popc", ())])?;
                self.require(&[("and", Variant::Plain), ("xor", Variant::Differences)])?
            }
            Int { .. } if self.take("satfinite") => Variant::Saturating,
            Double => {
                use Rounding::*;
                let roundings = [("rn", NearestEven), ("rz", TowardZero), ("rm", Down), ("rp", Up)];
                Variant::Rounded(self.choose(&roundings).unwrap_or_default())
            }
            _ => Variant::Plain,
        };
        let (rows, columns) = (tiles(m, 8, Product::MOST_ROWS)?, tiles(n, 8, 32)?);
        let depth = tiles(k, a.per_line(), 2 * a.factor_words())?;
        Ok(Product { a, b, c, d, rows, columns, depth, variant, gated: false })
    }
}

fn register_type(element: Element) -> Type {
    if element == Element::Double { Type::F64 } else { Type::B32 }
}

/// The words of a vector of registers or constants.
pub(super) fn fragment(
    lowering: &mut Lowering,
    operand: &Operand,
    element: Element,
    words: usize,
) -> Lowered<Slots> {
    let ty = if element == Element::Single { Type::F32 } else { register_type(element) };
    lowering.packed(&elements(operand, words / element.factor_words())?, ty)
}

pub(super) fn fragment_target(
    lowering: &mut Lowering,
    operand: &Operand,
    element: Element,
    words: usize,
) -> Lowered<Slots> {
    let mut slots = Slots::new();
    for part in elements(operand, words / element.factor_words())? {
        slots.extend(lowering.target(&part, register_type(element))?);
    }
    Ok(slots)
}

pub(super) fn moved(lowering: &mut Lowering, movement: Movement, words: &[Slot]) -> Slots {
    lowering.results(Kind::Matrix(MatrixOp::Move(movement)), words.len(), words)
}

/// A field of the lane's number, times `unit`.
pub(super) fn lane_field(lowering: &mut Lowering, at: u8, bits: u8, unit: usize) -> Slot {
    let lane = lowering.results(Kind::Special(Special::Lane), 1, &[])[0];
    let (field, unit) = (lowering.extract(lane, at, bits, false), lowering.constant(unit as u32));
    integer::int_value(lowering, IntOp::Mul, Int::U32, &[&[field, unit]])[0]
}

pub(super) fn multiply_matrices(lowering: &mut Lowering, op: &mut Opcode, operands: &[Operand]) -> Lowered {
    op.ignore(&["sync", "aligned"]);
    let (extents, by_rows) = (op.extents()?, [op.layout()?, op.layout()?]);
    let types = [op.element()?, op.element()?, op.element()?, op.element()?];
    let product = match (extents, types[1]) {
        ([8, 8, 4], Element::Half) => {
            Product { variant: Variant::Quads { by_rows }, ..op.product([8; 3], types)? }
        }
        ([8 | 16, 8, _], _) if by_rows == [true, false] => op.product(extents, types)?,
        _ => return Err(wrong_shape()),
    };
    let ([d, a, b, c], words) = (exactly(operands)?, product.words());
    let mut ins = fragment(lowering, a, product.a, words[0])?;
    ins.extend(fragment(lowering, b, product.b, words[1])?);
    ins.extend(fragment(lowering, c, product.c, words[2])?);
    let outs = fragment_target(lowering, d, product.d, words[3])?;
    lowering.emit(Kind::Matrix(MatrixOp::Multiply(product)), &outs, &ins);
    Ok(())
}

/// `ldmatrix`, `stmatrix` and `movmatrix`.
pub(super) fn move_tiles(lowering: &mut Lowering, op: &mut Opcode, operands: &[Operand]) -> Lowered {
    op.ignore(&["sync", "aligned"]);
    op.require(&[("m8n8", ())])?;
    op.require(&[("b16", ())])?;
    let ([to, from], transposed) = (exactly(operands)?, op.take("trans"));
    if op.name == "movmatrix" {
        let kind = Kind::Matrix(MatrixOp::Move(Movement::ToTiles { transposed }));
        return lowering.apply(kind, operands, Type::B32, &[Type::B32]);
    }
    let count = op.require(&[("x1", 1), ("x2", 2), ("x4", 4)])?;
    let space = op.choose(&[("shared", ()), ("shared::cta", ())]).map_or(Space::Generic, |()| Space::Shared);
    if op.name == "ldmatrix" {
        let (transfer, address) = line_addresses(lowering, from, space, count, Access::Read)?;
        let words = lowering.results(Kind::Load(transfer), count, &address);
        let tiles = fragment_target(lowering, to, Element::Half, count)?;
        lowering.emit(Kind::Matrix(MatrixOp::Move(Movement::ToTiles { transposed })), &tiles, &words);
    } else {
        let (transfer, address) = line_addresses(lowering, to, space, count, Access::Write)?;
        let tiles = fragment(lowering, from, Element::Half, count)?;
        let words = moved(lowering, Movement::FromTiles { transposed }, &tiles);
        lowering.emit(Kind::Store(transfer), &[], &[address, words].concat());
    }
    Ok(())
}

/// Eight lanes give the lines of each tile. With fewer than four tiles, several lanes share the work of a line.
fn line_addresses(
    lowering: &mut Lowering,
    operand: &Operand,
    space: Space,
    tiles: usize,
    access: Access,
) -> Lowered<(Transfer, Slots)> {
    let (transfer, mut address) = lowering.weak_address(operand, space, 16)?;
    if tiles == 4 {
        return Ok((transfer, address));
    }
    let (shift, no_stride) = (2 - tiles.ilog2() as u8, lowering.constant(0));
    let aligned = MatrixOp::RequireAligned { transfer, access, lanes: 8 * tiles as u8, is_uniform: false };
    lowering.emit(Kind::Matrix(aligned), &[], &[address[0], address[1], no_stride]);
    let varying = if transfer.space == Space::Shared { 1 } else { 2 };
    let spread = moved(lowering, Movement::Spread(shift), &address[..varying]);
    address[..varying].copy_from_slice(&spread);
    let within = lane_field(lowering, 0, shift, 4 * tiles);
    address[0] = integer::int_value(lowering, IntOp::Add, Int::U32, &[&[address[0], within]])[0];
    Ok((Transfer { size: 4 * tiles as u8, ..transfer }, address))
}
