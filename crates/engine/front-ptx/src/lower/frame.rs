//! Parameters and local variables: their places in the frame, and the pointers that lead to them.

use std::collections::BTreeSet;

use debuginfo::StackVariable;
use ir::address::{PARAM_BASE, STACK_BYTES};
use ir::tables::{LocalObject, ObjectKind, SharedKey};
use ir::{Kind, Mode, Revision, Slot, Slots, Storage};
use ptx::{Literal, Operand, Space, Statement, Variable};
use rustc_hash::FxHashMap;

use super::emit::Lowering;
use super::names::VariableLocation;
use super::opcode;
use super::refusal::Lowered;
use super::scopes::Binding;
use crate::program::LinkError;

const MOST_PARAMETER_BYTES: u64 = 32_764;

/// A pointer into the frame whose value is known while lowering.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FramePointer {
    pub offset: u32,
    /// An index into `FrameState::objects`.
    object: usize,
}

struct FrameObject {
    kind: ObjectKind,
    name: Option<String>,
    offset: u32,
    size: u32,
    /// Its number in addresses, once one has been taken.
    number: Option<u16>,
    /// For a depot, its source variables by their offsets.
    parts: FxHashMap<u32, usize>,
}

pub struct FrameState<'a> {
    statements: &'a [Statement],
    /// The bytes in use.
    pub top: u32,
    /// Local variables are never overlaid, as a pointer may outlive its braces. They end here.
    kept: u32,
    objects: Vec<FrameObject>,
    words: FxHashMap<u32, Slot>,
    /// The registers that are written once, with a known pointer, by their first slots.
    pointers: FxHashMap<Slot, FramePointer>,
    writes: Option<FxHashMap<&'a str, u32>>,
    stack_variables: Option<Vec<StackVariable>>,
}

impl<'a> FrameState<'a> {
    pub fn new(statements: &'a [Statement]) -> FrameState<'a> {
        let (objects, words, pointers) = Default::default();
        FrameState {
            statements,
            top: 0,
            kept: 0,
            objects,
            words,
            pointers,
            writes: None,
            stack_variables: None,
        }
    }

    pub fn release(&mut self, top: u32) {
        self.top = top.max(self.kept);
    }

    /// Errs on the side of "no": it counts every mention in a first operand, whatever the instruction.
    fn is_written_once(&mut self, register: &str) -> bool {
        fn count<'a>(operand: &'a Operand, writes: &mut FxHashMap<&'a str, u32>) {
            match operand {
                Operand::Name(name) => *writes.entry(name).or_default() += 1,
                Operand::Vector(parts) | Operand::List(parts) => {
                    parts.iter().for_each(|part| count(part, writes))
                }
                Operand::Pair(parts) => parts.iter().for_each(|part| count(part, writes)),
                _ => {}
            }
        }
        let writes = self.writes.get_or_insert_with(|| {
            let mut writes = FxHashMap::default();
            for statement in self.statements {
                if let Statement::Instruction(instruction) = statement {
                    instruction.operands.first().inspect(|operand| count(operand, &mut writes));
                }
            }
            writes
        });
        !register.contains('.') && writes.get(register) == Some(&1)
    }

    fn add_object(&mut self, kind: ObjectKind, name: Option<String>, offset: u32, size: u32) -> usize {
        self.objects.push(FrameObject {
            kind,
            name,
            offset,
            size,
            number: None,
            parts: FxHashMap::default(),
        });
        self.objects.len() - 1
    }

    /// Without debug information. LLVM takes each variable's address as the frame's plus a constant, and adds any
    /// offset in the variable to that. So a variable ends, at the latest, where the next such address is.
    fn divide_at_addresses(&mut self, depot: usize) {
        let FrameObject { offset: base, size, .. } = self.objects[depot];
        let start = |statement: &Statement| match statement {
            Statement::Instruction(it) if it.opcode == "add.u64" => match &it.operands[..] {
                [_, Operand::Name(frame), Operand::Literal(Literal::Int(at))]
                    if frame == "%SP" || frame == "%SPL" =>
                {
                    u32::try_from(*at).ok().filter(|&at| at < size)
                }
                _ => None,
            },
            _ => None,
        };
        let starts = BTreeSet::from_iter(self.statements.iter().filter_map(start));
        for (&start, &end) in starts.iter().zip(starts.iter().skip(1).chain([&size])) {
            let part = self.add_object(ObjectKind::LocalVariable, None, base + start, end - start);
            self.objects[depot].parts.insert(base + start, part);
        }
    }

    pub fn pointer_in(&self, register: Slot) -> Option<FramePointer> {
        self.pointers.get(&register).copied()
    }

    /// `pointer + offset`. Compilers name a depot's variable by adding its offset to the depot, so
    /// such a sum points into that variable.
    pub fn displaced(&self, pointer: FramePointer, offset: i64) -> Option<FramePointer> {
        let object = &self.objects[pointer.object];
        let offset = u32::try_from(i64::from(pointer.offset).checked_add(offset)?)
            .ok()
            .filter(|&o| o <= STACK_BYTES)?;
        let part = object.parts.get(&offset).filter(|_| pointer.offset == object.offset);
        Some(FramePointer { offset, object: part.copied().unwrap_or(pointer.object) })
    }

    /// The frame offset of an access that is aligned and within its object.
    pub fn direct(&self, pointer: FramePointer, offset: i64, size: u32) -> Option<u32> {
        let object = &self.objects[pointer.object];
        let at = u32::try_from(i64::from(pointer.offset).checked_add(offset)?).ok()?;
        // Compilers pass small arguments with accesses that ignore the parameter's alignment or size.
        let (align, end) = match object.kind {
            ObjectKind::Parameters => (size.min(4), (object.offset + object.size).next_multiple_of(4)),
            _ => (size, object.offset + object.size),
        };
        (at >= object.offset && at.checked_add(size)? <= end && at % align == 0).then_some(at)
    }

    pub fn words_of(&self, pointer: FramePointer) -> std::ops::Range<u32> {
        let object = &self.objects[pointer.object];
        object.offset / 4..(object.offset + object.size).div_ceil(4)
    }
}

/// An array of no stated size holds a function's extra arguments. It is passed as the address of
/// the caller's array.
pub fn is_variadic(parameter: &Variable) -> bool {
    parameter.size() == 0
}

pub fn parameter_layout(kernel: &ptx::Function) -> Result<Vec<Parameter>, LinkError> {
    let mut end = 0u64;
    let place = |parameter: &Variable| {
        let offset = end.next_multiple_of(parameter.alignment().max(1).into());
        end = offset.saturating_add(parameter.size());
        if end > MOST_PARAMETER_BYTES {
            let name = &kernel.name;
            return Err(LinkError::Limit(format!(
                "{name} has more than {MOST_PARAMETER_BYTES} bytes of parameters"
            )));
        }
        Ok(Parameter { offset: offset as u32, size: parameter.size() as u32 })
    };
    kernel.params.iter().map(place).collect()
}

impl<'a> Lowering<'a> {
    pub(super) fn declare_parameters(&mut self) -> Result<(), LinkError> {
        let function = self.program.function(self.item);
        if function.is_kernel {
            for (variable, Parameter { offset, size }) in
                function.params.iter().zip(parameter_layout(function)?)
            {
                self.scopes.bind(&variable.name, Binding::Argument { offset, size });
                self.name_variable(variable, 0, VariableLocation::Fixed(PARAM_BASE.offset(offset.into())));
            }
            return Ok(());
        }
        // A call copies words in order, so these are packed with no regard for their alignment.
        function.returns.iter().try_for_each(|variable| self.declare_passed(variable))?;
        self.function.result_words = self.frame.top / 4;
        function.params.iter().try_for_each(|variable| self.declare_passed(variable))?;
        self.function.parameter_words = self.frame.top / 4 - self.function.result_words;
        Ok(())
    }

    fn declare_passed(&mut self, variable: &'a Variable) -> Result<(), LinkError> {
        let (ty, vector) = match variable.space {
            Space::Reg => (variable.ty, variable.vector),
            _ if is_variadic(variable) => (ptx::Type::U64, 1),
            _ => return self.declare_in_frame(variable, 0, 4),
        };
        let count = opcode::words(ty) as u32 * vector;
        let first = self.reserve(variable, u64::from(count) * 4, 4)? / 4;
        let slots = (first..first + count).map(|word| self.frame_word(word)).collect();
        self.bind_register(0, &variable.name, slots, ty);
        Ok(())
    }

    pub(super) fn declare(&mut self, variable: &'a Variable, statement: u32) -> Result<(), LinkError> {
        match variable.space {
            Space::Reg => self.declare_register(variable),
            Space::Local | Space::Param => {
                self.declare_in_frame(variable, statement, variable.alignment())?
            }
            Space::Shared => {
                let key = if variable.size() == 0 {
                    SharedKey::Dynamic
                } else {
                    SharedKey::Inner(self.item, statement)
                };
                self.scopes.bind(&variable.name, Binding::Shared(key, variable));
                self.name_variable(variable, statement, VariableLocation::Shared(key));
            }
            Space::Global | Space::Const => {
                let name = variable.static_name(self.item.index, statement as usize);
                name.into_iter().for_each(|name| self.scopes.bind(&variable.name, Binding::Static(name)));
            }
        }
        Ok(())
    }

    fn reserve(&mut self, variable: &Variable, size: u64, align: u32) -> Result<u32, LinkError> {
        let offset = u64::from(self.frame.top).next_multiple_of(align.max(4).into());
        let end = offset.saturating_add(size);
        if end > u64::from(STACK_BYTES) || align > STACK_BYTES {
            let (function, name) = (&self.program.function(self.item).name, &variable.name);
            return Err(LinkError::Limit(format!(
                "{name} in {function} doesn't fit a stack of {STACK_BYTES} bytes"
            )));
        }
        self.frame.top = (end as u32).next_multiple_of(4);
        self.function.memory_words = self.function.memory_words.max(self.frame.top / 4);
        self.function.align = self.function.align.max(align);
        Ok(offset as u32)
    }

    fn declare_in_frame(&mut self, variable: &Variable, statement: u32, align: u32) -> Result<(), LinkError> {
        let offset = self.reserve(variable, variable.size(), align)?;
        let size = variable.size() as u32;
        let local = variable.space == Space::Local;
        let object = match variable.name.starts_with("__local_depot") {
            _ if !local => self.frame.add_object(ObjectKind::Parameters, None, offset, size),
            true => self.frame.add_object(ObjectKind::LocalFrame, None, offset, size),
            false => self.frame.add_object(
                ObjectKind::LocalVariable,
                Some(variable.name.to_string()),
                offset,
                size,
            ),
        };
        if local {
            self.frame.kept = self.frame.top;
            self.function.local_words.push(offset / 4..self.frame.top / 4);
            self.divide_depot(variable, object)?;
        }
        self.scopes.bind(&variable.name, Binding::Frame(FramePointer { offset, object }));
        self.name_variable(variable, statement, VariableLocation::Frame(offset));
        Ok(())
    }

    /// Gives each source variable in a depot bounds of its own, where the debug information has them.
    fn divide_depot(&mut self, depot: &Variable, object: usize) -> Result<(), LinkError> {
        if self.program.options.mode == Mode::Run {
            return Ok(());
        }
        let mut variables = match self.frame.stack_variables.take() {
            Some(variables) => variables,
            None => self.program.debug_info(self.item.module).stack_variables(self.item.index)?,
        };
        // Where variables share a place, the largest must win.
        variables.sort_by_key(|variable| variable.size);
        for variable in variables.iter().filter(|variable| variable.depot == depot.name.as_str()) {
            if variable.size > 0 && variable.offset.saturating_add(variable.size) <= depot.size() {
                let offset = self.frame.objects[object].offset + variable.offset as u32;
                let name = Some(variable.name.clone());
                let part =
                    self.frame.add_object(ObjectKind::LocalVariable, name, offset, variable.size as u32);
                self.frame.objects[object].parts.insert(offset, part);
            }
        }
        let is_described = variables.iter().any(|variable| variable.depot == depot.name.as_str());
        if !is_described
            && self.frame.objects[object].kind == ObjectKind::LocalFrame
            && self.program.options.revision > Revision::Second
        {
            self.frame.divide_at_addresses(object);
        }
        self.frame.stack_variables = Some(variables);
        Ok(())
    }

    fn name_variable(&mut self, variable: &Variable, statement: u32, place: VariableLocation) {
        if self.debugging() {
            self.names.variables.push((variable.name.clone(), statement..u32::MAX, place));
        }
    }

    pub(super) fn frame_word(&mut self, word: u32) -> Slot {
        if let Some(&slot) = self.frame.words.get(&word) {
            return slot;
        }
        let slot = self.new_slot(Storage::Memory(word), true);
        self.frame.words.insert(word, slot);
        slot
    }

    pub(super) fn frame_address(&mut self, pointer: FramePointer) -> Slots {
        let FrameObject { kind, name, offset, size, number, .. } = &mut self.frame.objects[pointer.object];
        let local = || LocalObject { kind: *kind, name: name.clone(), offset: *offset, size: *size };
        let object = *number.get_or_insert_with(|| self.tables.add_local(local()));
        if let (ObjectKind::LocalVariable, start) = (*kind, *offset)
            && self.debugging()
        {
            self.names.locals.insert(start, object);
        }
        self.results(Kind::FrameAddress { offset: pointer.offset, object }, 2, &[])
    }

    /// The pointer that an operand is known to hold.
    pub(super) fn known_pointer(&mut self, operand: &Operand) -> Option<FramePointer> {
        let (name, offset) = match operand {
            Operand::Name(name) => (name, None),
            Operand::Offset(name, offset) => (name, Some(*offset)),
            _ => return None,
        };
        let pointer = match self.binding(name)? {
            Binding::Frame(pointer) => pointer,
            Binding::Register { slots, .. } => self.frame.pointer_in(slots[0])?,
            _ => return None,
        };
        offset.map_or(Some(pointer), |offset| self.frame.displaced(pointer, offset))
    }

    /// Writes a pointer to a register, and remembers it if nothing else writes that register.
    pub(super) fn assign_pointer(&mut self, target: &Operand, pointer: FramePointer) -> Lowered {
        let address = self.frame_address(pointer);
        let slots = self.target(target, ptx::Type::U64)?;
        self.copy(&slots, &address);
        if let Operand::Name(name) = target
            && !matches!(self.function.slots[slots[0].index()], Storage::Memory(_))
            && self.frame.is_written_once(name)
        {
            self.frame.pointers.insert(slots[0], pointer);
        }
        Ok(())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Parameter {
    pub offset: u32,
    pub size: u32,
}
