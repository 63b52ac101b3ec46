//! A thread as its instruction set has it: instructions and registers.

use debuginfo::{DebugInfo, RegisterType};
use engine::CodeAddress;

use crate::frame::{line_at, modules_of};
use crate::scope::{Scope, Site, function_at};
use crate::value::builtin;
use crate::{Error, Inspector, LocationSpec, Result, SourceLine, Value};

#[derive(Debug, Clone)]
pub struct Disassembly {
    /// Mangled.
    pub symbol: String,
    pub instructions: Vec<Instruction>,
}

#[derive(Debug, Clone)]
pub struct Instruction {
    /// Its address, or its line in the module's PTX, which serves as that.
    pub ptx_line: u32,
    pub text: String,
    /// Those that branches go to.
    pub labels: Vec<String>,
    pub source: Option<SourceLine>,
    /// Whether the selected frame is here.
    pub is_current: bool,
}

#[derive(Debug, Clone)]
pub struct Register {
    pub name: String,
    /// `None` for one of a wave's that has a value for each lane.
    pub bits: Option<u64>,
    /// The bits as the type that it is declared with.
    pub value: Value,
}

impl Inspector<'_> {
    /// The functions that have code at a place, or with none the selected frame's.
    pub fn disassemble(&self, place: Option<&LocationSpec>) -> Result<Vec<Disassembly>> {
        let here = self.frames().get(self.selected_frame()).map(|frame| frame.site.point);
        let stopped =
            self.loan.filter(|_| here.is_some()).map(|loan| modules_of(loan.grid.kernel().program()));
        let Some(place) = place else {
            let (modules, here) = stopped.zip(here).ok_or_else(|| Error::new("No frame selected."))?;
            return Ok(listing(&modules, here, Some(here)).into_iter().collect());
        };
        let known = self.code.by_program().into_iter().map(|modules| (modules, None));
        for (modules, here) in stopped.map(|modules| (modules, here)).into_iter().chain(known) {
            let mut sites = place.sites(&self.code.sources, &modules)?;
            sites.dedup_by_key(|site| (site.point.module, site.point.function));
            if !sites.is_empty() {
                return Ok(sites.iter().filter_map(|site| listing(&modules, site.point, here)).collect());
            }
        }
        Err(Error::new(place.absence(&self.code.sources, &self.code.modules())))
    }

    /// The instruction that the focused thread runs next.
    pub fn next_instruction(&self) -> Option<String> {
        let (frame, loan) = self.frames().into_iter().next().zip(self.loan)?;
        let CodeAddress { module, function, statement } = frame.site.point;
        Some(loan.grid.kernel().program().debug_info(module).module().listing(function, statement))
    }

    /// The registers of the selected frame's function, `%r2` before `%r10`.
    pub fn registers(&self) -> Result<Vec<Register>> {
        let (thread, _) = self.focused().ok_or(Error::NoFocus)?;
        let frame = self.frames().get(self.selected_frame()).ok_or(Error::NoFocus)?.real;
        if thread.is_in_wave() {
            return Ok(self.in_selected_scope(crate::waves::registers));
        }
        let read = |(name, ty): (&str, RegisterType)| {
            let bits = thread.register(frame, name)?;
            let ty = type_of(ty);
            Some(Register {
                name: name.to_owned(),
                bits: Some(bits),
                value: Value::from_bytes(ty, &bits.to_le_bytes()),
            })
        };
        let mut registers: Vec<Register> = thread.registers(frame).filter_map(read).collect();
        registers.sort_by_cached_key(|Register { name, .. }| {
            (name.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned(), name.len(), name.clone())
        });
        Ok(registers)
    }
}

impl Scope<'_> {
    /// What `$r1` or `$pc` means here, without its `$`.
    pub(crate) fn machine_value(&self, name: &str) -> Option<Value> {
        let point = self.site?.point;
        let Some((thread, frame)) = self.thread else {
            return crate::waves::stand_in(name).filter(|_| crate::scope::are_machine_code(self.modules));
        };
        if name == "pc" {
            let line = function_at(self.modules, point)?.instruction(point.statement)?.line;
            return Some(Value::from_bytes(builtin::integer(4, false), &line.to_le_bytes()));
        }
        if thread.is_in_wave() {
            return crate::waves::variable(thread, name).or_else(|| crate::waves::register(self, name));
        }
        let (name, ty) = thread.registers(frame).find(|(own, _)| own.trim_start_matches('%') == name)?;
        Some(Value::stored(type_of(ty), debuginfo::Storage::Register(name.into()), self))
    }
}

fn type_of(register: RegisterType) -> debuginfo::Type {
    match register {
        RegisterType::Bool => builtin::bool(),
        RegisterType::Float => builtin::float(),
        RegisterType::Double => builtin::double(),
        RegisterType::Integer { size, is_signed } => builtin::integer(size.into(), is_signed),
    }
}

fn listing(modules: &[&DebugInfo], within: CodeAddress, current: Option<CodeAddress>) -> Option<Disassembly> {
    let (function, module) = (function_at(modules, within)?, modules[within.module].module());
    let mut labels = function.jump_targets().into_iter().peekable();
    let instruction = |statement| {
        let point = CodeAddress { statement, ..within };
        let before = std::iter::from_fn(|| labels.next_if(|&(at, _)| at < statement));
        Some(Instruction {
            ptx_line: function.instruction(statement)?.line,
            text: module.listing(within.function, statement),
            labels: before.map(|(_, name)| name.to_string()).collect(),
            source: line_at(
                modules,
                Site { point, level: function.levels(statement).len().saturating_sub(1) },
            ),
            is_current: current == Some(point),
        })
    };
    let instructions = function.instructions().filter_map(instruction).collect();
    Some(Disassembly { symbol: module.functions()[within.function].name.to_string(), instructions })
}
