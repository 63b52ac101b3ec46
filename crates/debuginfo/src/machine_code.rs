//! DWARF as LLVM writes it for AMD's machine code: version 5, with real addresses.
//!
//! The operations and the address spaces are in LLVM's "User Guide for AMDGPU Backend". Upstream LLVM marks each
//! location as generic, whatever it is. AMD's own compiler uses the guide's extensions.

use std::ops::Range;

use gimli::{AttributeValue, LittleEndian, Operation, Reader};

use crate::dwarf::{Entry, Slice};
use crate::location::{Step, plain_step, unsupported};
use crate::{AddressSpace, Encoding, Error, Location, Name, Placement, Type, TypeKind, type_entries};

const LLVM_USER: gimli::DwOp = gimli::DwOp(0xe9);
const FORM_ASPACE_ADDRESS: u64 = 2;
const PUSH_LANE: u64 = 3;
const OFFSET: u64 = 4;
const OFFSET_UCONST: u64 = 5;
const UNDEFINED: u64 = 8;
const PIECE_END: u64 = 10;

/// A function returns no more than this in registers.
const MOST_RESULT_BYTES: u64 = 64;

/// Where a unit's tables start in their sections, and its first address.
#[derive(Default, Clone, Copy)]
pub(crate) struct Bases {
    strings: usize,
    addresses: usize,
    ranges: usize,
    locations: usize,
    pub start: u64,
}

impl Bases {
    pub fn of(root: &gimli::DebuggingInformationEntry<Slice>) -> Bases {
        let raw = |name| match root.attr(name).map(gimli::Attribute::raw_value) {
            Some(AttributeValue::SecOffset(offset)) => offset,
            _ => 0,
        };
        Bases {
            strings: raw(gimli::DW_AT_str_offsets_base),
            addresses: raw(gimli::DW_AT_addr_base),
            ranges: raw(gimli::DW_AT_rnglists_base),
            locations: raw(gimli::DW_AT_loclists_base),
            start: 0,
        }
    }

    /// What an attribute holds or, from `.debug_addr`, names.
    pub fn address(&self, table: &[u8], value: AttributeValue<Slice>) -> Option<u64> {
        match value {
            AttributeValue::Addr(address) => Some(address),
            AttributeValue::DebugAddrIndex(index) => {
                let table = gimli::DebugAddr::from(Slice::new(table, LittleEndian));
                table.get_address(8, gimli::DebugAddrBase(self.addresses), index).ok()
            }
            _ => None,
        }
    }
}

/// Whether an inlined function only fetches `threadIdx.x` or the like. Those are no calls in the source.
pub(crate) fn is_builtin(symbol: &str) -> bool {
    symbol.starts_with("_ZN") && symbol.contains("__hip_builtin_") && symbol.contains("__get_")
}

pub(crate) fn address_space(class: Option<u64>) -> AddressSpace {
    match class {
        Some(3) => AddressSpace::Shared,
        Some(5) => AddressSpace::Local,
        _ => AddressSpace::Generic,
    }
}

fn section<'a>(entry: &Entry<'a>, name: &str) -> Result<Slice<'a>, Error> {
    Ok(Slice::new(entry.dwarf.sections()?.section(name), LittleEndian))
}

pub(crate) fn string_offset(
    entry: &Entry,
    index: gimli::DebugStrOffsetsIndex<usize>,
) -> Option<gimli::DebugStrOffset<usize>> {
    let table = gimli::DebugStrOffsets::from(section(entry, ".debug_str_offsets").ok()?);
    table
        .get_str_offset(entry.encoding().format, gimli::DebugStrOffsetsBase(entry.bases().strings), index)
        .ok()
}

/// The code of a function, a block or an inlined call.
pub(crate) fn addresses(entry: &Entry) -> Result<Vec<Range<u64>>, Error> {
    let (bases, table, encoding) = (entry.bases(), section(entry, ".debug_addr")?, entry.encoding());
    let address = |name| bases.address(table.slice(), entry.attribute(name)?.value());
    let lists = gimli::RangeLists::new(
        section(entry, ".debug_ranges")?.into(),
        section(entry, ".debug_rnglists")?.into(),
    );
    let offset = match entry.attribute(gimli::DW_AT_ranges).map(gimli::Attribute::value) {
        Some(AttributeValue::RangeListsRef(offset)) => gimli::RangeListsOffset(offset.0),
        Some(AttributeValue::DebugRngListsIndex(index)) => {
            lists.get_offset(encoding, gimli::DebugRngListsBase(bases.ranges), index)?
        }
        _ => {
            let end = |start: u64| {
                address(gimli::DW_AT_high_pc).or(start.checked_add(entry.number(gimli::DW_AT_high_pc)?))
            };
            return Ok(Vec::from_iter(
                address(gimli::DW_AT_low_pc).and_then(|start| Some(start..end(start)?)),
            ));
        }
    };
    let mut ranges =
        lists.ranges(offset, encoding, bases.start, &table.into(), gimli::DebugAddrBase(bases.addresses))?;
    std::iter::from_fn(|| ranges.next().transpose())
        .map(|range| Ok(range.map(|it| it.begin..it.end)?))
        .collect()
}

/// A variable's location list. It has no value where an expression is beyond us, which only optimisation makes.
pub(crate) fn listed_locations(
    entry: &Entry,
    frame: Option<&Name>,
) -> Result<Vec<(Range<u64>, Location)>, Error> {
    let (bases, encoding) = (entry.bases(), entry.encoding());
    let lists = gimli::LocationLists::new(
        section(entry, ".debug_loc")?.into(),
        section(entry, ".debug_loclists")?.into(),
    );
    let offset = match entry.attribute(gimli::DW_AT_location).map(gimli::Attribute::value) {
        Some(AttributeValue::LocationListsRef(offset)) => offset,
        Some(AttributeValue::DebugLocListsIndex(index)) => {
            lists.get_offset(encoding, gimli::DebugLocListsBase(bases.locations), index)?
        }
        _ => return Err(Error::malformed("a location is neither an expression nor a list")),
    };
    let (table, base) = (section(entry, ".debug_addr")?.into(), gimli::DebugAddrBase(bases.addresses));
    let (mut list, mut found) = (lists.locations(offset, encoding, bases.start, &table, base)?, Vec::new());
    while let Some(gimli::LocationListEntry { range, data }) = list.next()? {
        found.extend(decode(entry, data.0, frame).ok().map(|location| (range.begin..range.end, location)));
    }
    Ok(found)
}

/// The register that a function's frame starts at. As a symbol, its address is the frame's.
pub(crate) fn frame_register(function: &Entry) -> Option<Name> {
    let base = function.attribute(gimli::DW_AT_frame_base).and_then(gimli::Attribute::exprloc_value);
    match base.map(|mut base| Operation::parse(&mut base.0, function.encoding())) {
        Some(Ok(Operation::Register { register })) => {
            Some(function.dwarf.sections().ok()?.register(register.0.into()))
        }
        // Only a kernel needs none.
        _ => Some("s32".into()),
    }
}

pub(crate) fn decode(owner: &Entry, bytes: Slice, frame: Option<&Name>) -> Result<Location, Error> {
    let (sections, table) = (owner.dwarf.sections()?, section(owner, ".debug_addr")?);
    let variable = |value| sections.symbol(owner.bases().address(table.slice(), value)?);
    let steps = steps((bytes, owner.encoding()), frame, &|number| sections.register(number), &variable)?;
    let has_register = steps.iter().any(|step| matches!(step, Step::InRegister(_) | Step::PushRegister(_)));
    let ty = has_register.then(|| type_entries::read(owner.dwarf, owner.type_offset()?)).transpose()?;
    Ok(Location::of(ty.map_or_else(|| steps.clone(), |ty| in_registers(&steps, &ty))))
}

fn steps<'a>(
    (mut bytes, encoding): (Slice, gimli::Encoding),
    frame: Option<&Name>,
    register: &dyn Fn(u64) -> Name,
    variable: &dyn Fn(AttributeValue<Slice<'a>>) -> Option<(&'a Name, i64)>,
) -> Result<Vec<Step>, Error> {
    let mut steps = Vec::new();
    while let Some(code) = bytes.first().copied().map(gimli::DwOp) {
        if code == LLVM_USER {
            bytes.skip(1)?;
            extension(&mut bytes, &mut steps)?;
            continue;
        }
        let address = match (Operation::parse(&mut bytes, encoding)?, &steps[..]) {
            (Operation::Address { address }, _) => variable(AttributeValue::Addr(address)),
            (Operation::AddressIndex { index }, _) => variable(AttributeValue::DebugAddrIndex(index)),
            (Operation::FrameOffset { offset }, _) => {
                steps.extend([
                    Step::PushAddress(frame.ok_or(unsupported(code))?.clone()),
                    Step::Add(offset as u64),
                ]);
                continue;
            }
            (operation, _) => {
                add_operation(&mut steps, (code, operation), register)?;
                continue;
            }
        };
        let Some((name, offset)) = address else { return Ok(Vec::new()) };
        steps.extend([Step::PushAddress(name.clone()), Step::Add(offset as u64)]);
    }
    let goes_on =
        |pair: &[Step]| matches!(pair, [Step::InRegister(_), next] if !matches!(next, Step::Piece(_)));
    if steps.windows(2).any(goes_on) { Err(unsupported(gimli::DW_OP_regx)) } else { Ok(steps) }
}

fn add_operation(
    steps: &mut Vec<Step>,
    (code, operation): (gimli::DwOp, Operation<Slice>),
    name: &dyn Fn(u64) -> Name,
) -> Result<(), Error> {
    match (operation, &mut steps[..]) {
        (Operation::Register { register }, _) => steps.push(Step::InRegister(name(register.0.into()))),
        (Operation::RegisterOffset { register, offset, .. }, _) => {
            steps.extend([Step::PushRegister(name(register.0.into())), Step::Add(offset as u64)]);
        }
        (Operation::Deref { space: true, .. }, &mut [.., Step::Push(class), Step::Swap]) => {
            steps.truncate(steps.len() - 2);
            steps.extend((class != 1).then(|| Step::InSpace(address_space(Some(class)))));
        }
        (Operation::Deref { space: false, size: 4, .. }, [.., last @ Step::InRegister(_)]) => {
            if let Step::InRegister(register) = last {
                *last = Step::PushRegister(register.clone());
            }
        }
        (Operation::Deref { space: true, .. }, _) => return Err(unsupported(code)),
        (operation, _) => steps.push(plain_step(code, operation)?),
    }
    Ok(())
}

/// A register is read for one lane already, so that lane counts as 0.
fn extension(bytes: &mut Slice, steps: &mut Vec<Step>) -> Result<(), Error> {
    match (bytes.read_uleb128()?, &steps[..]) {
        (FORM_ASPACE_ADDRESS, &[.., Step::Push(class @ (0 | 1 | 3 | 5))]) => {
            steps.pop();
            steps.push(Step::InSpace(address_space(Some(class))));
        }
        (PUSH_LANE, [.., Step::InRegister(_)]) => steps.push(Step::Push(0)),
        (OFFSET, [.., Step::InRegister(_), Step::Push(0), Step::Push(4), Step::Binary(gimli::DW_OP_mul)]) => {
            steps.truncate(steps.len() - 3);
        }
        (OFFSET, _) => steps.push(Step::Binary(gimli::DW_OP_plus)),
        (OFFSET_UCONST, _) => steps.push(Step::Add(bytes.read_uleb128()?)),
        (UNDEFINED | PIECE_END, _) => {}
        _ => return Err(unsupported(LLVM_USER)),
    }
    Ok(())
}

/// Upstream LLVM writes a value in a register as if that held its address. What could be either is left out, and so
/// is a truth value in a scalar register, which may have a bit for each lane.
fn in_registers(steps: &[Step], ty: &Type) -> Vec<Step> {
    let is_bool = matches!(ty.resolved(), TypeKind::Base { encoding: Encoding::Bool, .. });
    let mut mended = Vec::new();
    for part in steps.split_inclusive(|step| matches!(step, Step::Piece(_))) {
        let (size, value) = match part {
            [value @ .., Step::Piece(size)] => (*size, value),
            _ => (ty.size(), part),
        };
        match value {
            [Step::PushRegister(name), Step::Add(0)] | [Step::InRegister(name)] => {
                let is_sure = size <= 4 && !(is_bool && name.starts_with('s'));
                mended.extend(is_sure.then(|| Step::InRegister(name.clone())));
            }
            [Step::PushRegister(_), ..]
                if !value.iter().any(|it| matches!(it, Step::IsTop | Step::InSpace(_))) => {}
            _ => mended.extend_from_slice(value),
        }
        mended.extend_from_slice(&part[value.len()..]);
    }
    mended
}

/// A kernel's `__shared__` variables, by their entries' offsets. Upstream LLVM gives them no location, but lays them
/// out by a fixed rule. Empty unless that rule comes to the `total` which the kernel has. That is rounded up, which
/// could hide that the optimiser has dropped a small one, so those are then left out.
pub(crate) fn shared_variables(kernel: &Entry, total: u64) -> Result<Vec<(usize, Location)>, Error> {
    let (mut waiting, mut all) = (Vec::new(), kernel.children()?);
    let is_fixed =
        |entry: Entry| entry.attribute(gimli::DW_AT_location).is_some_and(|it| it.exprloc_value().is_some());
    let is_unoptimised =
        all.find(|entry| entry.tag() == gimli::DW_TAG_formal_parameter).is_some_and(is_fixed);
    // Static variables come before the parameters.
    for entry in kernel.children()?.take_while(|entry| entry.tag() != gimli::DW_TAG_formal_parameter) {
        let is_placed = entry.has(gimli::DW_AT_location) || entry.has(gimli::DW_AT_const_value);
        let (gimli::DW_TAG_variable, false, Some(name)) = (entry.tag(), is_placed, entry.name()?) else {
            continue;
        };
        let size = type_entries::read(kernel.dwarf, entry.type_offset()?)?.size();
        let align =
            size.clamp(1, 16).next_power_of_two().max(entry.number(gimli::DW_AT_alignment).unwrap_or(0));
        waiting.push((std::cmp::Reverse((align, size)), format!("{}{name}", name.len()), entry.offset()));
    }
    waiting.sort();
    let (mut placed, mut end) = (Vec::new(), 0u64);
    while let Some((start, index)) = waiting
        .iter()
        .zip(0..)
        .filter_map(|(it, index)| Some((end.checked_next_multiple_of(it.0.0.0)?, index)))
        .min()
    {
        let (std::cmp::Reverse((_, size)), _, offset) = waiting.remove(index);
        if is_unoptimised || size >= 16 {
            placed.push((offset, Location::of(vec![Step::Push(start), Step::InSpace(AddressSpace::Shared)])));
        }
        end = start.saturating_add(size);
    }
    let fits = total > 0 && (0..=4).any(|shift| end.checked_next_multiple_of(1 << shift) == Some(total));
    Ok(if fits { placed } else { Vec::new() })
}

/// Where a function's result is as it returns. `None` if it isn't in registers as it would be in memory.
pub(crate) fn result_location(ty: &Type) -> Option<Location> {
    if let TypeKind::Record(record) = ty.resolved() {
        let (dwarf, offset) = record.entry.as_ref()?;
        let convention = dwarf.entry(*offset).ok()?.number(gimli::DW_AT_calling_convention);
        (convention == Some(gimli::DW_CC_pass_by_value.0.into())).then_some(())?;
    }
    (ty.size() <= 8 || ty.size() <= MOST_RESULT_BYTES && is_of_words(ty, 0)).then_some(())?;
    let word = |index| [Step::InRegister(format!("v{index}").into()), Step::Piece(4)];
    Some(Location::of((0..ty.size().div_ceil(4)).flat_map(word).collect()))
}

/// Whether each scalar in it fills whole words, with no padding between them.
fn is_of_words(ty: &Type, depth: u32) -> bool {
    match ty.resolved() {
        _ if depth > 16 => false,
        TypeKind::Array { element, .. } => is_of_words(element, depth + 1),
        TypeKind::Record(record) => record.members().is_ok_and(|members| {
            let next = |end: u64, member: &crate::Member| {
                let follows = matches!(member.placement, Placement::Offset(offset) if offset == end);
                (follows && is_of_words(&member.ty, depth + 1)).then(|| end.saturating_add(member.ty.size()))
            };
            members.iter().try_fold(0, next) == Some(record.size)
        }),
        _ => ty.size().is_multiple_of(4),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(bytes: &[u8]) -> Result<Vec<Step>, Error> {
        let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 5 };
        steps((Slice::new(bytes, LittleEndian), encoding), None, &|number| number.to_string().into(), &|_| {
            None
        })
    }

    /// No compiler at hand writes these. They are the guide's examples.
    #[test]
    fn the_extensions_name_a_lanes_register_and_its_scratch() {
        // regx VGPR0, push_lane, lit4, mul, offset
        let lane = [0x90, 0x80, 0x14, 0xe9, 3, 0x34, 0x1e, 0xe9, 4];
        assert_eq!(decoded(&lane).unwrap(), [Step::InRegister("2560".into())]);
        // regx SGPR33, deref_size 4, lit5, form_aspace_address, offset_uconst 20
        let scratch = [0x90, 65, 0x94, 4, 0x35, 0xe9, 2, 0xe9, 5, 20];
        let expected = [Step::PushRegister("65".into()), Step::InSpace(AddressSpace::Local), Step::Add(20)];
        assert_eq!(decoded(&scratch).unwrap(), expected);
        // The upper half of a register.
        assert!(decoded(&[0x90, 65, 0xe9, 5, 2]).is_err());
    }
}
