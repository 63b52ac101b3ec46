//! `wmma`. PTX leaves its fragments' layout open. Here they are tiles, as `mma` has them, whatever the
//! layout in memory. Its loads and stores become ordinary ones.

use ir::matrix::{Element, MatrixOp, Movement};
use ir::operation::{Int, IntOp, Operation, WordOp};
use ir::{Access, Collective, Kind, Mode, Slot, Slots, Space, Transfer};
use ptx::{Operand, Type};

use super::access::SPACES;
use super::emit::Lowering;
use super::mma::wrong_shape;
use super::opcode::{Opcode, wrong_type};
use super::refusal::{Lowered, exactly, refuse};
use super::{integer, mma};

const SHAPES: [[usize; 3]; 7] =
    [[16, 16, 16], [8, 32, 16], [32, 8, 16], [16, 16, 8], [8, 8, 4], [8, 8, 32], [8, 8, 128]];

/// A factor of halves always has this many registers. Those that it doesn't need repeat the others.
const HALF_FACTOR_WORDS: usize = 8;

/// A matrix as tiles, and how it lies in memory.
struct Tiling {
    element: Element,
    /// Each tile's number across the lines and along them, in the order of the registers.
    tiles: Vec<(usize, usize)>,
    /// The elements of a tile that each lane has.
    per_lane: usize,
    /// The tiles' lines are contiguous in memory.
    is_straight: bool,
    /// The elements in a row or column of memory.
    width: usize,
    registers: usize,
}

impl Tiling {
    fn new(role: char, [m, n, k]: [usize; 3], element: Element, by_rows: bool) -> Lowered<Tiling> {
        let (is_factor, bits) = (role != 'c', element.bits());
        let per_lane = if is_factor { element.per_line() / 4 } else { 2 };
        let (lines, length) = match role {
            'a' => (m, k),
            'b' => (n, k),
            _ => (m, n),
        };
        let is_straight = by_rows != (role == 'b');
        if !length.is_multiple_of(4 * per_lane) || !is_factor && bits < 16 || !is_straight && bits < 8 {
            return Err(wrong_type());
        }
        let (across, along) = (lines / 8, length / (4 * per_lane));
        let tile = |index| {
            if role == 'b' { (index / along, index % along) } else { (index % across, index / across) }
        };
        let words = across * along * per_lane * bits / 32;
        Ok(Tiling {
            element,
            tiles: (0..across * along).map(tile).collect(),
            per_lane,
            is_straight,
            width: if is_straight { length } else { lines },
            registers: if is_factor && element == Element::Half { HALF_FACTOR_WORDS } else { words },
        })
    }

    fn tile_words(&self) -> usize {
        self.per_lane * self.element.bits() / 32
    }

    /// Such a tile is accessed as it lies, and transposed in registers. Others go an element at a time.
    fn is_by_lines(&self) -> bool {
        self.is_straight || self.element.bits() == 16
    }

    fn access_size(&self) -> usize {
        if self.is_by_lines() { 4 * self.tile_words() } else { self.element.bits() / 8 }
    }

    /// For each of the first lane's accesses to a tile: the row or column of memory, and the byte in that.
    fn accesses(&self, (across, along): (usize, usize)) -> Vec<(usize, usize)> {
        let size = self.access_size();
        match (self.is_straight, self.is_by_lines()) {
            (true, _) => vec![(8 * across, 4 * along * size)],
            (_, true) => vec![(8 * along, 4 * across * size)],
            _ => (0..self.per_lane)
                .map(|index| (4 * along * self.per_lane + index, 8 * across * size))
                .collect(),
        }
    }
}

pub(super) fn warp_matrix(lowering: &mut Lowering, op: &mut Opcode, operands: &[Operand]) -> Lowered {
    op.ignore(&["sync", "aligned"]);
    let extents = Some(op.extents()?).filter(|extents| SHAPES.contains(extents)).ok_or_else(wrong_shape)?;
    let Some(access) =
        op.require(&[("mma", None), ("load", Some(Access::Read)), ("store", Some(Access::Write))])?
    else {
        return multiply_fragments(lowering, op, extents, operands);
    };
    let role = op.require(&[("a", 'a'), ("b", 'b'), ("c", 'c'), ("d", 'c')])?;
    let tiling = Tiling::new(role, extents, op.element()?, op.layout()?)?;
    let (registers, place, stride) = match (access, operands) {
        (Access::Read, [registers, place, stride @ ..]) => (registers, place, stride),
        (_, [place, registers, stride @ ..]) if role == 'c' => (registers, place, stride),
        _ => return Err(refuse("it has the wrong number of operands")),
    };
    let stride = match stride {
        [] => lowering.constant(tiling.width as u32),
        stride => lowering.sources(stride, &[Type::U32])?[0],
    };
    let space = op.choose(SPACES).unwrap_or(Space::Generic);
    order_lanes(lowering);
    let accesses = fragment_accesses(lowering, &tiling, (place, space), stride, access)?;
    if access == Access::Read {
        load_fragment(lowering, &tiling, &accesses, registers)?;
    } else {
        let words = mma::fragment(lowering, registers, tiling.element, tiling.registers)?;
        for ((transfer, address), words) in accesses.into_iter().zip(words.chunks(tiling.access_size() / 4)) {
            let words = as_it_lies(lowering, &tiling, words);
            lowering.emit(Kind::Store(transfer), &[], &[address, words].concat());
        }
    }
    order_lanes(lowering);
    Ok(())
}

/// No program can know which lane makes which access, so for the race check the whole warp makes them all.
fn order_lanes(lowering: &mut Lowering) {
    if lowering.program.options.checks.races {
        let all = lowering.constant(u32::MAX);
        lowering.emit(Kind::Collective(Collective::Sync), &[], &[all]);
    }
}

/// From a tile in memory to one in registers, or back.
fn as_it_lies(lowering: &mut Lowering, tiling: &Tiling, words: &[Slot]) -> Slots {
    match tiling.is_by_lines() && !tiling.is_straight {
        true => mma::moved(lowering, Movement::ToTiles { transposed: true }, words),
        false => words.into(),
    }
}

fn load_fragment(
    lowering: &mut Lowering,
    tiling: &Tiling,
    accesses: &[(Transfer, Slots)],
    registers: &Operand,
) -> Lowered {
    let (mut words, size) = (Slots::new(), tiling.access_size());
    for (index, (transfer, address)) in accesses.iter().enumerate() {
        let loaded = lowering.results(Kind::Load(*transfer), size.div_ceil(4), address);
        match words.last_mut() {
            Some(word) if size == 1 && index % 4 != 0 => {
                *word = lowering.insert(*word, loaded[0], (index % 4 * 8) as u8, 8)
            }
            _ => words.extend(as_it_lies(lowering, tiling, &loaded)),
        }
    }
    let targets = mma::fragment_target(lowering, registers, tiling.element, tiling.registers)?;
    lowering.copy(&targets, &words.iter().copied().cycle().take(targets.len()).collect::<Slots>());
    Ok(())
}

fn fragment_accesses(
    lowering: &mut Lowering,
    tiling: &Tiling,
    (place, space): (&Operand, Space),
    stride: Slot,
    access: Access,
) -> Lowered<Vec<(Transfer, Slots)>> {
    // PTX asks for the fragment's size, but CUDA's guide and samples make do with 16 bytes.
    let (transfer, base) = lowering.weak_address(place, space, (4 * tiling.registers).min(16) as u8)?;
    let (scale, by) = match tiling.element.bits() {
        bits @ ..8 => (IntOp::ShiftRight, (8 / bits).ilog2()),
        bits => (IntOp::Mul, bits as u32 / 8),
    };
    let by = lowering.constant(by);
    let stride = integer::int_value(lowering, scale, Int::U32, &[&[stride, by]])[0];
    // A GPU may let a lesser alignment pass.
    if lowering.program.options.mode != Mode::Run {
        let aligned = MatrixOp::RequireAligned { transfer, access, lanes: 32, is_uniform: true };
        lowering.emit(Kind::Matrix(aligned), &[], &[base[0], base[1], stride]);
    }
    let size = tiling.access_size();
    let (line, byte) = match tiling.is_by_lines() {
        true => (mma::lane_field(lowering, 2, 3, 1), mma::lane_field(lowering, 0, 2, size)),
        false => (mma::lane_field(lowering, 0, 2, tiling.per_lane), mma::lane_field(lowering, 2, 3, size)),
    };
    let own = integer::int_value(lowering, IntOp::MulAdd, Int::U32, &[&[line, stride, byte]])[0];
    let (mut accesses, mut lines) = (Vec::new(), rustc_hash::FxHashMap::<usize, Slots>::default());
    for (line, byte) in tiling.tiles.iter().flat_map(|&tile| tiling.accesses(tile)) {
        let address = lines.entry(line).or_insert_with(|| {
            let line = lowering.constant(line as u32);
            let offset = integer::int_value(lowering, IntOp::MulAdd, Int::U32, &[&[line, stride, own]])[0];
            lowering.value(
                Operation::Word(WordOp::Index { shift: 0, signed: false }),
                2,
                &[base[0], base[1], offset],
            )
        });
        let offset =
            transfer.offset.checked_add(byte as i32).ok_or_else(|| refuse("its offset is too large"))?;
        accesses.push((Transfer { size: size as u8, offset, ..transfer }, address.clone()));
    }
    Ok(accesses)
}

fn multiply_fragments(
    lowering: &mut Lowering,
    op: &mut Opcode,
    extents: [usize; 3],
    operands: &[Operand],
) -> Lowered {
    op.layout().and_then(|_| op.layout())?;
    let (first, second) = (op.element()?, op.element()?);
    let types = match op.element() {
        Ok(third) => [first, second, third, op.element()?],
        Err(_) => [first, Element::Half, Element::Half, second],
    };
    let product = op.product(extents, types)?;
    let ([d, a, b, c], words) = (exactly(operands)?, product.words());
    let mut ins = Slots::new();
    for (factor, element, words) in [(a, product.a, words[0]), (b, product.b, words[1])] {
        let registers = if element == Element::Half { HALF_FACTOR_WORDS } else { words };
        ins.extend(mma::fragment(lowering, factor, element, registers)?.into_iter().take(words));
    }
    ins.extend(mma::fragment(lowering, c, product.c, words[2])?);
    let outs = mma::fragment_target(lowering, d, product.d, words[3])?;
    lowering.emit(Kind::Matrix(MatrixOp::Multiply(product)), &outs, &ins);
    Ok(())
}
