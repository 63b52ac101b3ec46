//! The engine's address for each kind of access.

use amdgpu::{Encoding, Instruction, Operand, Target};
use ir::address::{SHARED_WINDOW, shared_base};
use ir::operation::{Int, IntOp, Operation, Relation, WordOp};
use ir::{Address, Space};

use super::operands::{UNKNOWN, pair, word};
use crate::emitter::{Emitter, Value};
use crate::graph::Logic;

/// All of LDS is the kernel's one shared variable.
pub(crate) const LDS: Address = Address::join(shared_base(1), SHARED_WINDOW);
/// In a buffer descriptor's last word: each lane has bytes of its own. Only scratch memory is described so.
pub(super) const PER_LANE: u32 = 1 << 23;
const ADD: Operation = Operation::Int(IntOp::Add, Int::U64);

#[derive(Clone, Copy)]
pub(super) struct Location {
    pub space: Space,
    pub address: [Value; 2],
    pub offset: i32,
    /// For a buffer, how many of its bytes are left from here on.
    pub room: Option<Value>,
}

impl Location {
    fn at(space: Space, address: [Value; 2], offset: i32) -> Location {
        Location { space, address, offset, room: None }
    }

    pub fn in_lds(e: &mut Emitter, address: Value, offset: i32) -> Location {
        Location::at(
            Space::Shared,
            [e.int_by(IntOp::Add, address, LDS.low()), e.constant(LDS.high())],
            offset,
        )
    }

    /// The active lanes for which the `size` bytes from here are in range.
    pub fn mask(&self, e: &mut Emitter, size: u32) -> Value {
        let exec = e.exec(e.half());
        let Some(room) = self.room else { return exec };
        let is_short = e.compare_with(Relation::Less, room, size);
        let fits = e.not(is_short);
        e.logic(Logic::And, exec, fits)
    }
}

fn plus(e: &mut Emitter, [low, high]: [Value; 2], offset: Value) -> [Value; 2] {
    e.op2(Operation::Word(WordOp::Index { shift: 0, signed: false }), &[low, high, offset])
}

fn optional(e: &mut Emitter, operand: Option<Operand>, index: u32) -> Value {
    operand.map_or(Value::FALSE, |it| word(e, &it, index))
}

pub(super) fn in_scratch(e: &mut Emitter, offset: Value) -> [Value; 2] {
    let start = e.wave.scratch(e.half());
    [e.int_by(IntOp::Add, offset, start.low()), e.constant(start.high())]
}

/// The code makes a flat address of an offset and an aperture's high word. One that has gone below its aperture
/// still counts as an address in it, so that it is blamed on that memory.
pub(super) fn from_flat(e: &mut Emitter, [low, high]: [Value; 2]) -> [Value; 2] {
    let mut distance = [Value::FALSE; 2];
    for (aperture, start) in [(SHARED_WINDOW, LDS), (e.wave.scratch(0).high(), e.wave.scratch(e.half()))] {
        let above = e.int_by(IntOp::Add, high, 1u32.wrapping_sub(aperture));
        let is_inside = e.compare_with(Relation::Less, above, 2);
        let words = e.address(Address::join(start.low(), start.high() - aperture));
        distance = [0, 1].map(|index| e.select(is_inside, words[index], distance[index]));
    }
    e.op2(ADD, &[low, high, distance[0], distance[1]])
}

fn in_buffer(e: &mut Emitter, instruction: &Instruction) -> Location {
    let memory = &instruction.memory;
    let [low, high, records, format] = [0, 1, 2, 3].map(|index| optional(e, memory.base, index));
    let mut field = |at, bits| e.op(Operation::Word(WordOp::Extract { at, bits, signed: false }), &[high]);
    let (base, stride) = ([low, field(0, 16)], field(16, 14));
    let (index, scalar) =
        (optional(e, memory.address.filter(|_| memory.idxen), 0), optional(e, memory.scalar_offset, 0));
    let own = optional(e, memory.address.filter(|_| memory.offen), memory.idxen.into());
    let offset = e.int_by(IntOp::Add, own, memory.offset.cast_unsigned());

    let (start, total) = (e.int(IntOp::Mul, index, stride), e.int(IntOp::Add, offset, scalar));
    let start = plus(e, base, start);
    let (counted, left) =
        if memory.idxen { (index, Value::TRUE) } else { (total, e.int(IntOp::Sub, records, total)) };
    let is_inside = e.op(Operation::CompareInt(Relation::Less, Int::U32), &[counted, records]);
    let (mut address, mut room) = (plus(e, start, total), e.select(is_inside, left, Value::FALSE));
    if e.target != Target::Gfx90a {
        return Location { room: Some(room), ..Location::at(Space::Global, address, 0) };
    }
    // The scalar offset counts the bytes of all 64 lanes.
    let (per_lane, frame) =
        (e.bits_by(WordOp::And, format, PER_LANE), e.int_by(IntOp::ShiftRight, scalar, 6));
    let (is_scratch, offset) =
        (e.compare_with(Relation::Unequal, per_lane, 0), e.int(IntOp::Add, frame, offset));
    let private = in_scratch(e, offset);
    (address, room) = (
        [0, 1].map(|it| e.select(is_scratch, private[it], address[it])),
        e.select(is_scratch, Value::TRUE, room),
    );
    Location { room: Some(room), ..Location::at(Space::Generic, address, 0) }
}

/// For this half.
pub(super) fn locate(e: &mut Emitter, instruction: &Instruction) -> Result<Location, String> {
    let memory = &instruction.memory;
    Ok(match instruction.encoding {
        Encoding::Buffer => in_buffer(e, instruction),
        Encoding::Ds => {
            let address = optional(e, memory.address, 0);
            Location::in_lds(e, address, memory.offset)
        }
        Encoding::Scratch => {
            let (own, base) = (optional(e, memory.address, 0), optional(e, memory.base, 0));
            let offset = e.int(IntOp::Add, own, base);
            Location::at(Space::Local, in_scratch(e, offset), memory.offset)
        }
        Encoding::Flat => {
            let address = pair(e, &memory.address.ok_or(UNKNOWN)?);
            Location::at(Space::Generic, from_flat(e, address), memory.offset)
        }
        _ => {
            let (base, offset) = match memory.base {
                Some(base) => (base, memory.address.or(memory.scalar_offset)),
                None => (memory.address.ok_or(UNKNOWN)?, None),
            };
            let (base, offset) = (pair(e, &base), optional(e, offset, 0));
            Location::at(Space::Global, plus(e, base, offset), memory.offset)
        }
    })
}
