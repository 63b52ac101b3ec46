//! A code object as debug information, the debugger and findings see it.
//!
//! Its functions are its symbols of that kind, in order. Each statement is an instruction, whose "line" is its
//! address. Four bytes that are no instruction count as one.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use amdgpu::Target;
use amdgpu::scalar::EXEC;
use codeobject::{CodeObject, Symbol, SymbolKind};
use debuginfo::{
    Action, DebugInfo, Error, FunctionSymbol, Instruction, LineTable, Name, Sections, Statement,
    VariableSymbol,
};

use crate::registers::Register;

struct Described {
    object: Arc<CodeObject>,
    functions: Vec<FunctionSymbol>,
    variables: Vec<VariableSymbol>,
    /// The indices of those among the object's symbols.
    function_symbols: Vec<usize>,
    variable_symbols: Vec<usize>,
    /// For each symbol.
    names: Vec<Name>,
    /// For each function.
    bodies: Vec<OnceLock<Vec<Outline>>>,
    lines: OnceLock<LineTable>,
}

/// What is kept of an instruction.
struct Outline {
    address: u32,
    is_guarded: bool,
    /// The address that it jumps to, as a label.
    target: Option<Name>,
    action: Action<'static>,
    /// See [`debuginfo::Module::saved_mask`].
    saved_mask: Option<u8>,
}

pub fn debug_info(object: Arc<CodeObject>) -> DebugInfo {
    let of_kind =
        |kind| Vec::from_iter((0..object.symbols.len()).filter(|&it| object.symbols[it].kind == kind));
    let (function_symbols, variable_symbols) = (of_kind(SymbolKind::Function), of_kind(SymbolKind::Variable));
    let names: Vec<Name> = object.symbols.iter().map(|symbol| symbol.name.as_str().into()).collect();
    let function = |&index: &usize| FunctionSymbol {
        name: names[index].clone(),
        is_kernel: object.kernel(&names[index]).is_some(),
        is_defined: true,
        is_outlined: false,
        result: None,
        passes_bytes: Vec::new(),
    };
    let variable = |&index: &usize| VariableSymbol { name: names[index].clone(), is_global: true };
    DebugInfo::new(Arc::new(Described {
        functions: function_symbols.iter().map(function).collect(),
        variables: variable_symbols.iter().map(variable).collect(),
        bodies: function_symbols.iter().map(|_| OnceLock::new()).collect(),
        lines: OnceLock::new(),
        function_symbols,
        variable_symbols,
        names,
        object,
    }))
}

fn action(instruction: &amdgpu::Instruction) -> Action<'static> {
    let name = instruction.name;
    match name {
        "s_endpgm" | "s_setpc_b64" => Action::Return,
        "s_trap" => Action::Trap,
        "s_barrier" | "s_barrier_wait" => Action::BlockBarrier,
        "s_swappc_b64" => Action::Effect,
        _ if name.contains("_store_") || name.contains("_atomic_") => Action::Effect,
        _ if name.contains("_load_") => Action::Load,
        "s_or_b32" | "s_or_b64" if scalar_of(instruction.destination) == Some(EXEC) => Action::Rejoin,
        _ => Action::Other,
    }
}

fn scalar_of(operand: Option<amdgpu::Operand>) -> Option<u8> {
    if let amdgpu::Value::Scalar(number) = operand?.value { Some(number) } else { None }
}

/// Where EXEC is kept after an instruction. A spill saves it, switches lanes on, and moves it back.
fn saved_mask(before: Option<u8>, instruction: &amdgpu::Instruction) -> Option<u8> {
    let (target, source) = (scalar_of(instruction.destination), instruction.sources.first().copied());
    let is_all =
        source.is_some_and(|it| matches!(it.value, amdgpu::Value::Constant(bits) if bits as u32 == u32::MAX));
    match instruction.name {
        name if is_all && (name.starts_with("s_or_saveexec") || name.starts_with("s_xor_saveexec")) => target,
        name if target == Some(EXEC) && !is_all || name.contains("branch") || name.contains("pc_b64") => None,
        _ => before,
    }
}

impl Described {
    fn function_symbol(&self, function: usize) -> &Symbol {
        &self.object.symbols[self.function_symbols[function]]
    }

    fn decode(&self, address: u64) -> Option<amdgpu::Instruction> {
        let (object, target) = (&self.object, Target::from_name(&self.object.processor)?);
        // All of a code object's functions are built for one size of wave.
        let lanes = object.kernels.first().map_or(target.lanes(), |kernel| kernel.descriptor.wave_size());
        let segment = object.segment(address, 4)?;
        amdgpu::decode(object.stored(address, segment.address + segment.size - address)?, target, lanes).ok()
    }

    fn text(&self, address: u32) -> String {
        self.decode(address.into()).map_or_else(|| "(bad)".to_owned(), |instruction| instruction.to_string())
    }

    fn body(&self, function: usize) -> &[Outline] {
        self.bodies[function].get_or_init(|| {
            let (&Symbol { mut address, size, .. }, mut body) = (self.function_symbol(function), Vec::new());
            let end = address + self.object.stored(address, size).map_or(0, <[u8]>::len) as u64;
            let mut saved = None;
            while address < end {
                let decoded = self.decode(address);
                let target = decoded.as_ref().and_then(|it| it.branch_target(address));
                body.push(Outline {
                    address: address as u32,
                    is_guarded: decoded.as_ref().is_some_and(|it| it.name.starts_with("s_cbranch")),
                    target: target.map(|target| format!("{target:#x}").into()),
                    action: decoded
                        .as_ref()
                        .filter(|it| saved.is_none() || !it.name.contains("_load_"))
                        .map_or(Action::Other, action),
                    saved_mask: saved,
                });
                saved = decoded.as_ref().and_then(|it| saved_mask(saved, it));
                address += decoded.map_or(4, |it| u64::from(it.size));
            }
            body
        })
    }

    /// The index of the symbol that an address is inside.
    fn symbol_index(&self, address: u64) -> Option<usize> {
        self.object.symbols.element_offset(self.object.symbol_at(address)?)
    }

    fn lines(&self) -> &LineTable {
        // The code still runs if its DWARF is malformed, and findings then give addresses.
        self.lines.get_or_init(|| LineTable::read(self).unwrap_or_default())
    }
}

impl debuginfo::Module for Described {
    fn name(&self) -> &str {
        &self.object.name
    }

    fn files(&self) -> &BTreeMap<u32, String> {
        &self.lines().files
    }

    fn line_table(&self) -> Option<&LineTable> {
        Some(self.lines())
    }

    fn shared_bytes(&self, function: usize) -> Option<u64> {
        Some(self.object.kernel(&self.functions[function].name)?.descriptor.group_segment_bytes.into())
    }

    fn saved_mask(&self, function: usize, index: usize) -> Option<[Name; 2]> {
        let first = self.body(function).get(index)?.saved_mask?;
        Some([first, first + 1].map(|number| Register::Scalar(number).name().unwrap_or_default().into()))
    }

    fn functions(&self) -> &[FunctionSymbol] {
        &self.functions
    }

    fn variables(&self) -> &[VariableSymbol] {
        &self.variables
    }

    fn pointers_in(&self, variable: usize, offset: u64) -> Option<Vec<&Name>> {
        let Symbol { address, size, .. } = self.object.symbols[self.variable_symbols[variable]];
        let pointer = |offset| {
            let relocation = self.object.relocations.iter().find(|it| it.address == address + offset)?;
            Some(&self.names[self.symbol_index(relocation.target)?])
        };
        (offset < size).then(|| (offset..size).step_by(8).map_while(pointer).collect())
    }

    fn length(&self, function: usize) -> Result<Option<usize>, Error> {
        Ok(Some(self.body(function).len()))
    }

    fn statement(&self, function: usize, index: usize) -> Option<Statement<'_>> {
        let &Outline { address, is_guarded, ref target, action, .. } = self.body(function).get(index)?;
        let action = target.as_ref().map_or(action, Action::Jump);
        Some(Statement::Instruction(Instruction { line: address, is_guarded, action }))
    }

    fn destinations(&self, _: usize, _: usize) -> Vec<&Name> {
        Vec::new()
    }

    fn mentions(&self, _: usize, _: usize, _: &Name) -> bool {
        false
    }

    fn listing(&self, function: usize, index: usize) -> String {
        self.body(function).get(index).map(|outline| self.text(outline.address)).unwrap_or_default()
    }

    fn line(&self, address: u32) -> Option<String> {
        Some(self.text(address))
    }

    fn sections(&self) -> Result<&dyn Sections, Error> {
        Ok(self)
    }
}

impl Sections for Described {
    fn section(&self, name: &str) -> &[u8] {
        self.object.section(name).map_or(&[], |(_, bytes)| bytes)
    }

    fn symbol(&self, address: u64) -> Option<(&Name, i64)> {
        let index = self.symbol_index(address)?;
        Some((&self.names[index], (address - self.object.symbols[index].address).cast_signed()))
    }

    fn label_offset(&self, _: &str) -> Option<u64> {
        None
    }

    /// By "DWARF Register Mapping" in LLVM's guide. Vector registers have a series for each size of wave.
    fn register(&self, number: u64) -> Name {
        match number {
            32..=95 => format!("s{}", number - 32),
            1088..=1129 => format!("s{}", number - 1024),
            1536..=1791 | 2560..=2815 => format!("v{}", number % 256),
            2048..=2303 | 3072..=3327 => format!("a{}", number % 256),
            _ => number.to_string(),
        }
        .into()
    }
}
