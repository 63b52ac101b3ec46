//! DWARF location expressions, in the dialect that PTX uses.
//!
//! gimli decodes them, but can't evaluate them: a register's number here is its name in packed ASCII,
//! and an address names a PTX variable, whose place differs from thread to thread.

use gimli::{Operation, Reader};

use crate::dwarf::{Entry, Slice};
use crate::{Error, Name};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum AddressSpace {
    #[default]
    Generic,
    Constant,
    Global,
    Local,
    Parameter,
    Shared,
}

impl AddressSpace {
    /// From `DW_AT_address_class`, as the PTX Writer's Guide to Interoperability numbers them.
    pub(crate) fn of(class: Option<u64>) -> AddressSpace {
        match class {
            Some(4) => AddressSpace::Constant,
            Some(5) => AddressSpace::Global,
            Some(6) => AddressSpace::Local,
            Some(7) => AddressSpace::Parameter,
            Some(8) => AddressSpace::Shared,
            _ => AddressSpace::Generic,
        }
    }
}

/// One frame of a stopped thread. Every address is generic.
pub trait Target {
    fn register(&self, name: &str) -> Option<u64>;
    fn address_of(&self, symbol: &str) -> Option<u64>;
    fn to_generic(&self, space: AddressSpace, address: u64) -> u64;
    /// Fills `into`, or returns false.
    fn read(&self, address: u64, into: &mut [u8]) -> bool;
}

/// Where a value is, or a part of it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Storage {
    Memory(u64),
    Register(Name),
    /// The value itself, lowest byte first.
    Constant(Vec<u8>),
    /// Parts in order, each with its size in bytes.
    Pieces(Vec<(u64, Storage)>),
    Missing,
}

/// A recipe for finding a value.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct Location {
    steps: Vec<Step>,
    space: AddressSpace,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Step {
    Push(u64),
    PushAddress(Name),
    PushRegister(Name),
    Pick(u8),
    Swap,
    Add(u64),
    Binary(gimli::DwOp),
    Load(u8),
    /// Makes the address on top generic.
    InSpace(AddressSpace),
    InRegister(Name),
    IsTop,
    Is(Vec<u8>),
    Piece(u64),
}

impl Location {
    pub(crate) fn of(steps: Vec<Step>) -> Location {
        Location { steps, ..Location::default() }
    }

    pub(crate) fn register(name: Name) -> Location {
        Location { steps: vec![Step::InRegister(name)], ..Location::default() }
    }

    pub(crate) fn constant(bytes: Vec<u8>) -> Location {
        Location { steps: vec![Step::Is(bytes)], ..Location::default() }
    }

    /// `depot` is the function's local frame, which `DW_OP_fbreg` counts from.
    pub(crate) fn decode(owner: &Entry, mut bytes: Slice, depot: Option<&Name>) -> Result<Location, Error> {
        if owner.dwarf.is_for_machine_code {
            return crate::machine_code::decode(owner, bytes, depot);
        }
        let mut steps = Vec::new();
        let mut space = owner.address_space();
        while let Some(&code) = bytes.first() {
            let code = gimli::DwOp(code);
            if matches!(code, gimli::DW_OP_regx | gimli::DW_OP_bregx) {
                bytes.skip(1)?;
                let name = owner.dwarf.sections()?.register(bytes.read_uleb128()?);
                match code {
                    gimli::DW_OP_regx => steps.push(Step::InRegister(name)),
                    _ => steps.extend([Step::PushRegister(name), Step::Add(bytes.read_sleb128()? as u64)]),
                }
                continue;
            }
            match (Operation::parse(&mut bytes, owner.encoding())?, depot) {
                (Operation::Address { address }, _) => match owner.dwarf.sections()?.symbol(address) {
                    Some((name, offset)) => {
                        steps.extend([Step::PushAddress(name.clone()), Step::Add(offset as u64)])
                    }
                    None => return Ok(Location::default()),
                },
                (Operation::FrameOffset { offset }, Some(depot)) => {
                    steps.extend([Step::PushAddress(depot.clone()), Step::Add(offset as u64)]);
                }
                // LLVM spells an address space as `DW_OP_constu N, DW_OP_swap, DW_OP_xderef`.
                (Operation::Deref { space: true, .. }, _) => match steps[..] {
                    [.., Step::Push(class), Step::Swap] => {
                        space = AddressSpace::of(Some(class));
                        steps.truncate(steps.len() - 2);
                    }
                    _ => return Err(unsupported(code)),
                },
                (operation, _) => steps.push(plain_step(code, operation)?),
            }
        }
        Ok(Location { steps, space })
    }

    /// The register, if the whole value is in one.
    pub fn as_register(&self) -> Option<&Name> {
        match &self.steps[..] {
            [Step::InRegister(name)] => Some(name),
            _ => None,
        }
    }

    pub(crate) fn registers(&self) -> impl Iterator<Item = &Name> {
        self.steps.iter().filter_map(|step| match step {
            Step::InRegister(name) | Step::PushRegister(name) => Some(name),
            _ => None,
        })
    }

    /// The PTX variable and the offset in it, if that is all there is to the location.
    pub fn as_symbol(&self) -> Option<(&Name, u64)> {
        match self.steps.split_first()? {
            (Step::PushAddress(name), rest) => Some((name, total_offset(rest)?)),
            _ => None,
        }
    }

    pub(crate) fn constant_offset(&self) -> Option<u64> {
        total_offset(&self.steps)
    }

    /// Replaces registers that only hold a variable's address. Such an address isn't generic, and
    /// nothing else says which space it is in.
    pub(crate) fn with_addresses(mut self, variable_in: impl Fn(&Name) -> Option<Name>) -> Location {
        for step in &mut self.steps {
            if let Step::PushRegister(register) = step
                && let Some(variable) = variable_in(register)
            {
                *step = Step::PushAddress(variable);
            }
        }
        self
    }

    pub fn evaluate(&self, target: &dyn Target) -> Storage {
        self.evaluate_from(None, target)
    }

    /// Evaluates with an object's address on the stack, as a virtual base's location needs.
    pub fn evaluate_from(&self, object: Option<u64>, target: &dyn Target) -> Storage {
        let mut pieces = Vec::new();
        for part in self.steps.split_inclusive(|step| matches!(step, Step::Piece(_))) {
            let storage = self.run(part, object, target).unwrap_or(Storage::Missing);
            match part.last() {
                Some(&Step::Piece(size)) => pieces.push((size, storage)),
                _ if pieces.is_empty() => return storage,
                _ => {}
            }
        }
        if pieces.is_empty() { Storage::Missing } else { Storage::Pieces(pieces) }
    }

    fn run(&self, steps: &[Step], object: Option<u64>, target: &dyn Target) -> Option<Storage> {
        let mut stack = Vec::from_iter(object);
        for step in steps {
            let value = match step {
                Step::Push(value) => *value,
                Step::PushAddress(symbol) => target.address_of(symbol)?,
                Step::PushRegister(name) => target.register(name)?,
                Step::Pick(index) => *stack.iter().rev().nth(usize::from(*index))?,
                Step::Swap => stack.remove(stack.len().checked_sub(2)?),
                Step::Add(offset) => stack.pop()?.wrapping_add(*offset),
                Step::Binary(code) => {
                    let right = stack.pop()?;
                    binary(*code, stack.pop()?, right)?
                }
                Step::Load(size) => {
                    let mut bytes = [0; 8];
                    let address = target.to_generic(self.space, stack.pop()?);
                    target.read(address, bytes.get_mut(..usize::from(*size))?).then_some(())?;
                    u64::from_le_bytes(bytes)
                }
                Step::InSpace(space) => target.to_generic(*space, stack.pop()?),
                Step::InRegister(name) => return Some(Storage::Register(name.clone())),
                Step::IsTop => return Some(Storage::Constant(stack.pop()?.to_le_bytes().to_vec())),
                Step::Is(bytes) => return Some(Storage::Constant(bytes.clone())),
                Step::Piece(_) => break,
            };
            stack.push(value);
        }
        Some(Storage::Memory(target.to_generic(self.space, stack.pop()?)))
    }
}

pub(crate) fn plain_step(code: gimli::DwOp, operation: Operation<Slice>) -> Result<Step, Error> {
    Ok(match operation {
        Operation::UnsignedConstant { value } => Step::Push(value),
        Operation::SignedConstant { value } => Step::Push(value as u64),
        Operation::PlusConstant { value } => Step::Add(value),
        Operation::Pick { index } => Step::Pick(index),
        Operation::Swap => Step::Swap,
        Operation::Deref { size, .. } => Step::Load(size),
        Operation::StackValue => Step::IsTop,
        Operation::ImplicitValue { data } => Step::Is(data.to_vec()),
        Operation::Piece { size_in_bits, bit_offset: None } => Step::Piece(size_in_bits / 8),
        _ if binary(code, 0, 1).is_some() => Step::Binary(code),
        _ => return Err(unsupported(code)),
    })
}

fn binary(code: gimli::DwOp, left: u64, right: u64) -> Option<u64> {
    Some(match code {
        gimli::DW_OP_plus => left.wrapping_add(right),
        gimli::DW_OP_minus => left.wrapping_sub(right),
        gimli::DW_OP_mul => left.wrapping_mul(right),
        gimli::DW_OP_and => left & right,
        gimli::DW_OP_or => left | right,
        gimli::DW_OP_xor => left ^ right,
        gimli::DW_OP_shl => left.checked_shl(right.try_into().ok()?)?,
        gimli::DW_OP_shr => left.checked_shr(right.try_into().ok()?)?,
        _ => return None,
    })
}

fn total_offset(steps: &[Step]) -> Option<u64> {
    steps.iter().try_fold(0u64, |total, step| match step {
        Step::Add(offset) => Some(total.wrapping_add(*offset)),
        _ => None,
    })
}

pub(crate) fn unsupported(code: gimli::DwOp) -> Error {
    Error(format!("the DWARF operation {code} is not supported"))
}
