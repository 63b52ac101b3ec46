//! Loads, stores and atomics, of every kind of memory.

use amdgpu::{Encoding, Instruction, Operand, scalar};
use ir::operation::{AtomicOp, Format, IntOp, Operation, WordOp};
use ir::{Access, Kind, Transfer};

use super::addresses::{Location, locate};
use super::operands::{UNKNOWN, destination, set_word, set_words, source, word, words};
use super::ordering::ordered;
use crate::counters::Pending;
use crate::emitter::{Emitter, Value};
use crate::graph::{Action, Values};

/// One instruction's accesses.
struct Accesses<'i> {
    instruction: &'i Instruction,
    pending: Pending,
    /// The words of its name, after the kind of memory.
    parts: Vec<&'i str>,
}

/// Of a type such as `u16`.
fn size_of(part: &str) -> Option<u8> {
    let bits: u16 = part.strip_prefix(['b', 'u', 'i', 'f'])?.parse().ok()?;
    u8::try_from(bits / 8).ok()
}

fn extended(e: &mut Emitter, value: Value, at: u8, size: u8, signed: bool) -> Value {
    e.op(Operation::Word(WordOp::Extract { at, bits: 8 * size, signed }), &[value])
}

impl Accesses<'_> {
    fn has(&self, part: &str) -> bool {
        self.parts.contains(&part)
    }

    /// The bytes of an element, and whether it has a sign.
    fn element(&self) -> Result<(u8, bool), String> {
        self.parts
            .iter()
            .find_map(|part| Some((size_of(part)?, part.starts_with('i'))))
            .ok_or_else(|| UNKNOWN.into())
    }

    /// A buffer's range is tested for each word by itself.
    fn transfer(&self, e: &mut Emitter, at: Location, size: u8, stored: Option<&[Value]>) -> Values {
        let (unit, mut loaded) = (if at.room.is_some() { size.min(4) } else { size }, Values::new());
        for done in (0..size).step_by(unit.into()) {
            let plain = Transfer { offset: at.offset + i32::from(done), ..Transfer::weak(at.space, unit) };
            let mut ins = vec![at.mask(e, (done + unit).into()), at.address[0], at.address[1]];
            let count = usize::from(unit.div_ceil(4));
            loaded.extend(match stored {
                Some(data) => {
                    ins.extend(data.iter().skip(usize::from(done / 4)).take(count));
                    e.node(
                        Action::Masked(Kind::Store(ordered(
                            plain,
                            self.instruction,
                            Access::Write,
                            self.pending,
                        ))),
                        &ins,
                        0,
                    )
                }
                None => e.node(
                    Action::Masked(Kind::Load(ordered(plain, self.instruction, Access::Read, self.pending))),
                    &ins,
                    count,
                ),
            });
        }
        loaded
    }

    /// The one place that it accesses, or the two.
    fn places(&self, e: &mut Emitter, size: u8) -> Result<Vec<Location>, String> {
        let at = locate(e, self.instruction)?;
        if !self.has("2addr") {
            return Ok(vec![at]);
        }
        let stride = i32::from(size) * if self.has("stride64") { 64 } else { 1 };
        Ok([at.offset, self.instruction.memory.offset1.into()]
            .map(|index| Location { offset: index * stride, ..at })
            .into())
    }

    fn load(&self, e: &mut Emitter) -> Result<(), String> {
        let (size, signed) = self.element()?;
        let mut loaded = Values::new();
        for at in self.places(e, size)? {
            loaded.extend(self.transfer(e, at, size, None));
        }
        if signed && size < 4 {
            loaded[0] = extended(e, loaded[0], 0, size, true);
        }
        if self.instruction.memory.lds || self.has("lds") {
            let (start, lane) = (e.sgpr(scalar::M0.into()), e.lane());
            let (start, own) = (e.bits_by(WordOp::And, start, 0xffff), e.int_by(IntOp::ShiftLeft, lane, 2));
            let address = e.int(IntOp::Add, start, own);
            let at = Location::in_lds(e, address, self.instruction.memory.offset);
            let store = Kind::Store(Transfer { offset: at.offset, ..Transfer::weak(at.space, 4) });
            e.masked(store, &[at.address[0], at.address[1], loaded[0]], 0);
            return Ok(());
        }
        let result = destination(self.instruction)?;
        if self.has("d16") {
            // With error correction, as CDNA has, the other half is lost.
            let old = if e.target.is_cdna() { Value::FALSE } else { word(e, result, 0) };
            let insert = WordOp::Insert { at: if self.has("hi") { 16 } else { 0 }, bits: 16 };
            loaded[0] = e.op(Operation::Word(insert), &[old, loaded[0]]);
        }
        set_words(e, result, &loaded);
        Ok(())
    }

    fn store(&self, e: &mut Emitter) -> Result<(), String> {
        let (size, _) = self.element()?;
        for (index, at) in self.places(e, size)?.into_iter().enumerate() {
            let mut data = words(e, source(self.instruction, index)?);
            if self.has("hi") {
                data[0] = extended(e, data[0], 16, 2, false);
            }
            self.transfer(e, at, size, Some(&data));
        }
        Ok(())
    }

    fn atomic(&self, e: &mut Emitter) -> Result<(), String> {
        let (name, ty) =
            (self.parts.iter().find(|it| !matches!(**it, "atomic" | "pk")), self.parts[self.parts.len() - 1]);
        let (size, signed) = if self.has("pk") { (4, false) } else { self.element()? };
        let float = [
            ("f16", Format::Half),
            ("bf16", Format::Brain),
            ("f32", Format::Single),
            ("f64", Format::Double),
        ];
        let float = float.into_iter().find(|it| it.0 == ty).map(|it| it.1);
        let count = usize::from(size / 4);
        let mut data: Vec<Value> = self.instruction.sources.iter().flat_map(|it| words(e, it)).collect();
        let op = match (*name.ok_or(UNKNOWN)?, float) {
            _ if self.has("2addr") || self.has("clamp") || data.len() < count => return Err(UNKNOWN.into()),
            ("add", Some(format)) => AtomicOp::AddFloat(format),
            ("min", Some(format)) => AtomicOp::MinFloat(format),
            ("max", Some(format)) => AtomicOp::MaxFloat(format),
            (_, Some(_)) => return Err(UNKNOWN.into()),
            ("add", _) => AtomicOp::Add,
            ("sub", _) => {
                let (low, borrow) = e.sub_with_borrow(Value::FALSE, data[0], None);
                data = vec![low, e.sub_with_borrow(Value::FALSE, data[count - 1], Some(borrow)).0];
                AtomicOp::Add
            }
            ("min", _) => AtomicOp::Min { signed },
            ("max", _) => AtomicOp::Max { signed },
            ("and", _) => AtomicOp::And,
            ("or", _) => AtomicOp::Or,
            ("xor", _) => AtomicOp::Xor,
            ("inc", _) => AtomicOp::Increment,
            ("dec", _) => AtomicOp::Decrement,
            ("swap" | "storexchg", _) => AtomicOp::Exchange,
            ("cmpst", _) => AtomicOp::CompareExchange,
            ("cmpswap" | "cmpstore", _) => {
                data.rotate_left(count);
                AtomicOp::CompareExchange
            }
            _ => return Err(UNKNOWN.into()),
        };
        data.truncate(if op == AtomicOp::CompareExchange { 2 * count } else { count });
        let (at, result) = (locate(e, self.instruction)?, self.instruction.destination.as_ref());
        let plain = Transfer { offset: at.offset, ..Transfer::weak(at.space, size) };
        let kind = Kind::Atomic(ordered(plain, self.instruction, Access::Atomic, self.pending), op);
        let ins = [&[at.mask(e, size.into())], &at.address[..], &data].concat();
        let old = e.node(Action::Masked(kind), &ins, if result.is_some() { count } else { 0 });
        result.inspect(|it| set_words(e, it, &old));
        Ok(())
    }

    fn scalar_load(&self, e: &mut Emitter, result: &Operand) -> Result<(), String> {
        let (at, (size, signed)) = (locate(e, self.instruction)?, self.element()?);
        let ins = [Value::TRUE, at.address[0], at.address[1]];
        if size < 4 {
            let load = Kind::Load(Transfer { offset: at.offset, ..Transfer::weak(at.space, size) });
            let value = e.node(Action::Masked(load), &ins, 1)[0];
            let value = extended(e, value, 0, size, signed);
            set_word(e, result, 0, value);
        }
        for index in 0..size / 4 {
            let value = e.node(Action::ScalarLoad(at.offset + 4 * i32::from(index)), &ins, 1)[0];
            set_word(e, result, index.into(), value);
        }
        Ok(())
    }
}

pub(super) fn lower(e: &mut Emitter, instruction: &Instruction, pending: Pending) -> Result<(), String> {
    let accesses = Accesses { instruction, pending, parts: instruction.name.split('_').skip(1).collect() };
    if instruction.memory.gds {
        return Err("warpstep has no global data share".into());
    }
    if instruction.memory.tfe
        || ["format", "addtid", "tr", "block", "gs", "bvh"].iter().any(|it| accesses.has(it))
    {
        return Err(UNKNOWN.into());
    }
    match (instruction.encoding, accesses.parts[0]) {
        (Encoding::Smem, "load") => accesses.scalar_load(e, destination(instruction)?),
        (Encoding::Smem | Encoding::TypedBuffer, _) => Err(UNKNOWN.into()),
        (_, "load") => e.each_half(|e| accesses.load(e)),
        (_, "store") => e.each_half(|e| accesses.store(e)),
        _ => e.each_half(|e| accesses.atomic(e)),
    }
}
