//! A function's instructions, and the ways between them.

use amdgpu::{Instruction, Value};
use codeobject::{CodeObject, Symbol};
use smallvec::{SmallVec, smallvec};

use crate::image::Image;
use crate::references::{self, Reference};

pub(crate) struct Statement {
    pub address: u64,
    pub instruction: Result<Instruction, amdgpu::Error>,
    /// The address that it is a part of taking.
    pub reference: Option<Reference>,
    /// Where it may jump to.
    pub target: Option<u64>,
    pub starts_block: bool,
}

pub(crate) struct Body {
    pub statements: Vec<Statement>,
}

impl Body {
    pub fn decode(object: &CodeObject, image: &Image, function: &Symbol, lanes: u32) -> Body {
        let code = object.stored(function.address, function.size).unwrap_or_default();
        let taken = references::within(&image.references, function.address, function.size);
        let (mut statements, mut offset) = (Vec::<Statement>::new(), 0);
        while offset < code.len() {
            let (address, instruction) =
                (function.address + offset as u64, amdgpu::decode(&code[offset..], image.target, lanes));
            offset += instruction.as_ref().map_or(4, |it| it.size.into());
            let latest = taken[..taken.partition_point(|it| it.start <= address)].last();
            // A jump that is too far for a branch.
            let long_jump = |it: &Instruction| {
                let previous = statements
                    .iter()
                    .rfind(|it| !it.instruction.as_ref().is_ok_and(references::only_waits))?;
                let target = previous.reference.filter(|_| it.name == "s_setpc_b64")?.target;
                (target.wrapping_sub(function.address) < function.size).then_some(target)
            };
            let target = instruction.as_ref().ok().filter(|it| it.name != "s_call_b64");
            let target = target.and_then(|it| it.branch_target(address).or_else(|| long_jump(it)));
            let reference = latest.filter(|it| address < it.end).copied();
            statements.push(Statement {
                address,
                instruction,
                reference,
                target,
                starts_block: statements.is_empty(),
            });
        }
        let mut body = Body { statements };
        for index in 0..body.statements.len() {
            if body.statements[index].target.is_some() {
                body.successors(index).into_iter().for_each(|next| body.statements[next].starts_block = true);
            }
        }
        body
    }

    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.statements.iter().filter_map(|it| it.instruction.as_ref().ok())
    }

    pub fn index_of(&self, address: u64) -> Option<usize> {
        self.statements.binary_search_by_key(&address, |it| it.address).ok()
    }

    /// Those that lie in the function.
    pub fn successors(&self, index: usize) -> SmallVec<[usize; 2]> {
        let statement = &self.statements[index];
        let mut next =
            statement.target.and_then(|it| self.index_of(it)).map_or_else(SmallVec::new, |it| smallvec![it]);
        let goes_on = |it: &Instruction| !matches!(it.name, "s_branch" | "s_setpc_b64" | "s_endpgm");
        if statement.instruction.as_ref().is_ok_and(goes_on) && index + 1 < self.statements.len() {
            next.push(index + 1);
        }
        next
    }
}

/// The registers of an operand: 128 scalar ones, and then the vector ones.
pub(crate) fn registers(operand: &amdgpu::Operand) -> std::ops::Range<u16> {
    let first = match operand.value {
        Value::Scalar(number) => {
            return number.into()..(u16::from(number) + u16::from(operand.words)).min(128);
        }
        Value::Vector(number) => 128 + u16::from(number),
        Value::Accumulator(number) => 384 + u16::from(number),
        _ => return 0..0,
    };
    first..first + u16::from(operand.words)
}
