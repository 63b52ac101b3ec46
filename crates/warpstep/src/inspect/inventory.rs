//! What `inspect` says about a file, as data. Its serialised form is the JSON format.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::Result;
use debuginfo::demangle;
use ptx::{Function, Linkage, Module, Source, Space, Statement, Variable};
use serde::Serialize;

/// It changes only if a field is removed or changes its meaning.
const VERSION: u32 = 1;

#[derive(Serialize)]
pub struct Inventory {
    version: u32,
    file: String,
    pub modules: Vec<ModuleEntry>,
    warnings: Vec<String>,
}

impl Inventory {
    pub fn new(file: &str, modules: Vec<ModuleEntry>, warnings: Vec<String>) -> Inventory {
        Inventory { version: VERSION, file: file.to_owned(), modules, warnings }
    }
}

#[derive(Serialize)]
pub struct ModuleEntry {
    pub number: usize,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ptx_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code_object_version: Option<u8>,
    pub target: String,
    pub target_options: Vec<String>,
    /// What else an offload bundle has code for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_targets: Vec<String>,
    pub address_size: u32,
    pub kernels: Vec<KernelEntry>,
    pub functions: Vec<FunctionEntry>,
    /// By memory space.
    pub variables: BTreeMap<&'static str, Vec<VariableEntry>>,
    pub source_files: Vec<String>,
    pub unsupported: Vec<UnsupportedEntry>,
}

#[derive(Serialize)]
pub struct Symbol {
    pub name: String,
    pub demangled: String,
}

#[derive(Serialize)]
pub struct KernelEntry {
    #[serde(flatten)]
    pub symbol: Symbol,
    pub parameters: Vec<ParameterEntry>,
    pub max_threads: Option<[u32; 3]>,
    pub required_threads: Option<[u32; 3]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
}

/// What a kernel of AMD's takes. The last two are in bytes, for each block and each thread.
#[derive(Serialize)]
pub struct Resources {
    pub wave_size: u32,
    pub scalar_registers: u32,
    pub vector_registers: u32,
    pub shared: u32,
    pub scratch: u32,
}

#[derive(Serialize)]
pub struct ParameterEntry {
    pub name: String,
    pub r#type: String,
    pub offset: u64,
    pub size: u64,
    pub align: Option<u32>,
}

#[derive(Serialize)]
pub struct FunctionEntry {
    #[serde(flatten)]
    pub symbol: Symbol,
    pub external: bool,
}

#[derive(Serialize)]
pub struct VariableEntry {
    #[serde(flatten)]
    pub symbol: Symbol,
    pub r#type: Option<String>,
    pub size: u64,
    pub align: Option<u32>,
    pub external: bool,
    pub managed: bool,
    /// The function that declares it.
    pub function: Option<String>,
}

#[derive(Serialize)]
pub struct UnsupportedEntry {
    pub opcode: String,
    pub reason: String,
    pub function: String,
    pub ptx_line: u32,
    pub ptx_text: String,
    /// In the source, then each call that it was inlined at.
    pub locations: Vec<Location>,
}

#[derive(Serialize)]
pub struct Location {
    pub file: String,
    pub line: u32,
}

impl ModuleEntry {
    pub fn new(number: usize, source: Source, warnings: &mut Vec<String>) -> Result<ModuleEntry> {
        let module = Arc::new(source.parse()?);
        let variables = variables(&module)?;
        module.debug_sections()?;
        let cannot_run = match engine::unsupported(&module) {
            Ok(found) => found,
            Err(engine::LinkError::Malformed(error)) => return Err(error.into()),
            // Such as 32-bit PTX, which is still worth listing.
            Err(error) => {
                warnings.push(format!(
                    "module {number} can't run, so its instructions were not checked: {error}"
                ));
                Vec::new()
            }
        };
        let (kernels, functions): (Vec<_>, Vec<_>) =
            module.functions.iter().partition(|function| function.is_kernel && function.is_defined);
        let (targets, options): (Vec<_>, Vec<_>) = (module.target.iter().map(ToString::to_string))
            .partition(|word| word.starts_with("sm_") || word.starts_with("compute_"));
        let is_alias = |function: &Function| module.aliases.iter().any(|(alias, _)| *alias == function.name);
        let function_entry = |function: &Function| FunctionEntry {
            symbol: Symbol::new(&function.name),
            external: !function.is_defined && !is_alias(function),
        };
        Ok(ModuleEntry {
            number,
            name: module.name.clone(),
            ptx_version: Some(format!("{}.{}", module.version.0, module.version.1)),
            code_object_version: None,
            target: targets.join(", "),
            target_options: options,
            other_targets: Vec::new(),
            address_size: module.address_size,
            kernels: kernels.into_iter().map(KernelEntry::new).collect(),
            functions: functions.into_iter().map(function_entry).collect(),
            variables,
            source_files: module.files.values().cloned().collect(),
            unsupported: locate(&module, cannot_run)?,
        })
    }
}

impl Symbol {
    pub fn new(name: &str) -> Symbol {
        Symbol { name: name.to_owned(), demangled: demangle(name) }
    }
}

impl KernelEntry {
    fn new(kernel: &Function) -> KernelEntry {
        let mut end = 0u64;
        let parameters = kernel.params.iter().map(|parameter| {
            let (size, align) = (parameter.size(), parameter.alignment());
            let offset = end.checked_next_multiple_of(align.into()).unwrap_or(u64::MAX);
            end = offset.saturating_add(size);
            ParameterEntry {
                name: parameter.name.to_string(),
                r#type: type_of(parameter),
                offset,
                size,
                align: Some(align),
            }
        });
        KernelEntry {
            symbol: Symbol::new(&kernel.name),
            parameters: parameters.collect(),
            max_threads: kernel.max_threads,
            required_threads: kernel.required_threads,
            resources: None,
        }
    }
}

/// As PTX spells it, without dots: `u64`, `b8[16]`, `v4.f32[2][3]`.
fn type_of(variable: &Variable) -> String {
    let vector = if variable.vector > 1 { format!("v{}.", variable.vector) } else { String::new() };
    let extents =
        variable.dimensions.iter().map(|&n| if n == 0 { "[]".to_owned() } else { format!("[{n}]") });
    format!("{vector}{:?}{}", variable.ty, extents.collect::<String>()).to_lowercase()
}

fn variables(module: &Module) -> Result<BTreeMap<&'static str, Vec<VariableEntry>>> {
    const SPACES: [(Space, &str); 4] = [
        (Space::Global, "global"),
        (Space::Const, "constant"),
        (Space::Shared, "shared"),
        (Space::Local, "local"),
    ];
    let mut declared: Vec<(&Variable, Option<&Function>)> =
        module.variables.iter().map(|variable| (variable, None)).collect();
    for (index, function) in module.functions.iter().enumerate() {
        for statement in module.body(index)?.into_iter().flat_map(|body| &body.statements) {
            // With `-G` nearly every function has a local frame, and those would drown the rest.
            if let Statement::Declare(variable) = statement
                && (variable.space != Space::Local || function.is_kernel)
            {
                declared.push((variable, Some(function)));
            }
        }
    }
    let entry = |&(variable, function): &(&Variable, Option<&Function>)| VariableEntry {
        symbol: Symbol::new(&variable.name),
        r#type: Some(type_of(variable)),
        size: variable.size(),
        align: Some(variable.alignment()),
        external: variable.linkage == Linkage::Extern,
        managed: variable.managed,
        function: function.map(|function| function.name.to_string()),
    };
    let in_space =
        |space| declared.iter().filter(|(variable, _)| variable.space == space).map(entry).collect();
    Ok(SPACES.into_iter().map(|(space, name)| (name, in_space(space))).collect())
}

fn locate(module: &Arc<Module>, found: Vec<engine::Unsupported>) -> Result<Vec<UnsupportedEntry>> {
    let mut points: HashMap<u32, Option<(usize, usize)>> = found.iter().map(|one| (one.line, None)).collect();
    for function in 0..module.functions.len() {
        let statements = module.body(function)?.into_iter().flat_map(|body| &body.statements);
        for (index, statement) in statements.enumerate() {
            if let Statement::Instruction(instruction) = statement
                && let Some(point) = points.get_mut(&instruction.line)
            {
                *point = Some((function, index));
            }
        }
    }
    let debug_info = engine::debug_info(module.clone());
    let entries = found.into_iter().map(|engine::Unsupported { function, line, opcode, reason }| {
        let frames =
            points[&line].into_iter().flat_map(|(function, index)| debug_info.frames_at(function, index));
        UnsupportedEntry {
            opcode,
            reason,
            function,
            ptx_line: line,
            ptx_text: module.line_text(line).unwrap_or_default(),
            locations: frames.map(|frame| Location { file: frame.file, line: frame.line }).collect(),
        }
    });
    Ok(entries.collect())
}
