//! A PTX module as debug information, the debugger and findings see it.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use debuginfo::{
    Action, DebugInfo, Error, FunctionSymbol, Instruction, Line, Name, Position, RegisterType, Sections,
    Statement, VariableSymbol,
};
use ptx::{Initial, Operand};

use crate::offload::OUTLINED;

/// The most lines that one instruction is looked for on. A call has one for each argument.
const MAX_INSTRUCTION_LINES: u32 = 4096;

struct Described {
    module: Arc<ptx::Module>,
    functions: OnceLock<Vec<FunctionSymbol>>,
    variables: OnceLock<Vec<VariableSymbol>>,
}

pub fn debug_info(module: Arc<ptx::Module>) -> DebugInfo {
    DebugInfo::new(Arc::new(Described { module, functions: OnceLock::new(), variables: OnceLock::new() }))
}

/// That of all the device code in a file's bytes, for the newest architecture. What is malformed is left out.
pub fn debug_info_in(file: &[u8]) -> Vec<DebugInfo> {
    let units = ptx::units("", file, ptx::Capability(u32::MAX)).unwrap_or_default();
    let modules = units.into_iter().filter_map(|unit| unit.into_source()?.parse().ok());
    modules.map(Arc::new).map(debug_info).collect()
}

fn malformed(error: ptx::Error) -> Error {
    Error::new(error.to_string())
}

fn position(ptx::Position { file, line, column }: ptx::Position) -> Position {
    Position { file, line, column }
}

/// The opcode without its modifiers.
pub(crate) fn mnemonic(instruction: &ptx::Instruction) -> &str {
    instruction.opcode.split('.').next().unwrap_or_default()
}

/// The registers that the instruction writes.
pub(crate) fn destinations(instruction: &ptx::Instruction) -> impl Iterator<Item = &Name> {
    let only_reads = match mnemonic(instruction) {
        "bar" | "barrier" => !instruction.opcode.contains(".red"),
        mnemonic => matches!(mnemonic, "bra" | "brx" | "nanosleep" | "stackrestore"),
    };
    let operands = match instruction.operands.first().filter(|_| !only_reads) {
        Some(Operand::Vector(parts) | Operand::List(parts)) => &parts[..],
        Some(Operand::Pair(parts)) => &parts[..],
        Some(operand) => std::slice::from_ref(operand),
        None => &[],
    };
    operands.iter().filter_map(|it| if let Operand::Name(name) = it { Some(name) } else { None })
}

fn action(instruction: &ptx::Instruction) -> Action<'_> {
    let has = |modifier| instruction.opcode.split('.').any(|it| it == modifier);
    match (mnemonic(instruction), &instruction.operands[..]) {
        ("bra", [.., Operand::Name(label)]) => Action::Jump(label),
        ("brx", [.., Operand::Name(table)]) => Action::IndirectJump(table),
        ("ret" | "exit", _) => Action::Return,
        ("trap", _) => Action::Trap,
        ("bar" | "barrier", _) if !has("warp") => Action::BlockBarrier,
        ("mov", [Operand::Name(to), Operand::Name(from)]) if from.starts_with('%') => Action::Move(to, from),
        ("mov", [Operand::Name(_), Operand::Name(variable)]) => Action::AddressOf(variable),
        ("ld", _) if instruction.opcode.starts_with("ld.param") => Action::LoadParameter,
        ("tex" | "tld4", _) => Action::TextureFetch,
        ("wgmma", _) if has("mma_async") => Action::AsynchronousProduct,
        ("cp" | "st" | "red", _) if has("async") => Action::AsynchronousCopy,
        ("st" | "atom" | "red" | "call" | "bar" | "barrier", _) => Action::Effect,
        _ => Action::Other,
    }
}

/// `None` for one that is too wide to show.
pub(crate) fn register_type(name: &str, ty: ptx::Type) -> Option<RegisterType> {
    use ptx::Type::*;
    Some(match ty {
        Pred => RegisterType::Bool,
        F32 => RegisterType::Float,
        F64 => RegisterType::Double,
        // clang declares its floats as bits, so only the name tells.
        B32 if name.starts_with("%f") => RegisterType::Float,
        B64 if name.starts_with("%fd") => RegisterType::Double,
        B128 => return None,
        _ => RegisterType::Integer { size: ty.size(), is_signed: !matches!(ty, U8 | U16 | U32 | U64) },
    })
}

impl Described {
    fn parsed(&self, function: usize, index: usize) -> Option<&ptx::Statement> {
        self.module.body(function).ok()??.statements.get(index)
    }

    fn instruction(&self, function: usize, index: usize) -> Option<&ptx::Instruction> {
        if let ptx::Statement::Instruction(it) = self.parsed(function, index)? { Some(it) } else { None }
    }
}

impl debuginfo::Module for Described {
    fn name(&self) -> &str {
        &self.module.name
    }

    fn files(&self) -> &BTreeMap<u32, String> {
        &self.module.files
    }

    fn functions(&self) -> &[FunctionSymbol] {
        let symbol = |function: &ptx::Function| FunctionSymbol {
            name: function.name.clone(),
            is_kernel: function.is_kernel,
            is_defined: function.is_defined,
            is_outlined: function.name.contains(OUTLINED),
            result: function.returns.first().map(|result| result.name.clone()),
            passes_bytes: function.params.iter().map(|passed| !passed.dimensions.is_empty()).collect(),
        };
        self.functions.get_or_init(|| self.module.functions.iter().map(symbol).collect())
    }

    fn variables(&self) -> &[VariableSymbol] {
        let symbol = |variable: &ptx::Variable| VariableSymbol {
            name: variable.name.clone(),
            is_global: matches!(variable.space, ptx::Space::Global | ptx::Space::Const),
        };
        self.variables.get_or_init(|| self.module.variables.iter().map(symbol).collect())
    }

    fn pointers_in(&self, variable: usize, offset: u64) -> Option<Vec<&Name>> {
        let variable = &self.module.variables[variable];
        let rest = variable.initializer.get((offset / u64::from(variable.ty.size())) as usize..)?;
        let pointers =
            rest.iter().map_while(|it| if let Initial::Address(it) = it { Some(&it.symbol) } else { None });
        (!rest.is_empty()).then(|| pointers.collect())
    }

    fn length(&self, function: usize) -> Result<Option<usize>, Error> {
        Ok(self.module.body(function).map_err(malformed)?.map(|body| body.statements.len()))
    }

    fn statement(&self, function: usize, index: usize) -> Option<Statement<'_>> {
        Some(match self.parsed(function, index)? {
            ptx::Statement::Instruction(it) => Statement::Instruction(Instruction {
                line: it.line,
                is_guarded: it.guard.is_some(),
                action: action(it),
            }),
            ptx::Statement::Loc(loc) => Statement::Line(Line {
                position: position(loc.position),
                inlined_at: loc.inlined_at.map(position),
                callee: loc.function_name.as_ref(),
            }),
            ptx::Statement::Label(name) => Statement::Label(name),
            ptx::Statement::BranchTargets { name, targets } => Statement::JumpTable(name, targets),
            ptx::Statement::Declare(it) if it.space == ptx::Space::Local => Statement::Local(&it.name),
            _ => Statement::Other,
        })
    }

    fn destinations(&self, function: usize, index: usize) -> Vec<&Name> {
        self.instruction(function, index).into_iter().flat_map(destinations).collect()
    }

    fn mentions(&self, function: usize, index: usize, symbol: &Name) -> bool {
        self.instruction(function, index).iter().flat_map(|it| &it.operands).any(|operand| match operand {
            Operand::Name(name) | Operand::Offset(name, _) => name == symbol,
            Operand::Address { base, .. } => base.as_ref() == Some(symbol),
            _ => false,
        })
    }

    fn listing(&self, function: usize, index: usize) -> String {
        let Some(first) = self.instruction(function, index).map(|it| it.line) else { return String::new() };
        let mut words = Vec::new();
        for line in (first..first.saturating_add(MAX_INSTRUCTION_LINES)).map_while(|line| self.line(line)) {
            let code = line.split("//").next().unwrap_or_default();
            words.extend(code.split_whitespace().map(str::to_owned));
            if code.contains(';') {
                break;
            }
        }
        words.join(" ").replace("( ", "(").replace(" )", ")")
    }

    fn line(&self, number: u32) -> Option<String> {
        self.module.line_text(number)
    }

    fn sections(&self) -> Result<&dyn Sections, Error> {
        self.module.debug_sections().map_err(malformed)?;
        Ok(self)
    }
}

impl Sections for Described {
    fn section(&self, name: &str) -> &[u8] {
        self.module.debug_sections().map_or(&[], |sections| sections.section(name))
    }

    fn symbol(&self, address: u64) -> Option<(&Name, i64)> {
        self.module.debug_sections().ok()?.symbol(address)
    }

    fn label_offset(&self, name: &str) -> Option<u64> {
        self.module.debug_sections().ok()?.label_offset(name)
    }

    /// `0x257231` is `%r1`.
    fn register(&self, number: u64) -> Name {
        number.to_be_bytes().into_iter().filter(|&byte| byte != 0).map(char::from).collect()
    }
}
