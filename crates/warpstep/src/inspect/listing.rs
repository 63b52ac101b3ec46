//! An inventory as text for people.

use std::collections::BTreeMap;
use std::io::{self, Write};

use debuginfo::demangle;

use super::inventory::{Inventory, KernelEntry, ModuleEntry, Resources, UnsupportedEntry, VariableEntry};
use crate::report::printable;

pub fn write(inventory: &Inventory, out: &mut impl Write) -> io::Result<()> {
    for (index, module) in inventory.modules.iter().enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        module_lines(module).iter().try_for_each(|line| writeln!(out, "{}", printable(line)))?;
    }
    Ok(())
}

fn module_lines(module: &ModuleEntry) -> Vec<String> {
    let options: String = module.target_options.iter().map(|option| format!(", {option}")).collect();
    let (target, is_ptx) = (&module.target, module.ptx_version.is_some());
    let mut lines = vec![
        format!("module {}: {}", module.number, module.name),
        match (&module.ptx_version, module.code_object_version.unwrap_or_default()) {
            (Some(version), _) => {
                format!("  PTX {version}, target {target}{options}, {}-bit", module.address_size)
            }
            (None, version) => format!("  code object version {version}, target {target}"),
        },
    ];
    if !module.other_targets.is_empty() {
        lines.push(format!("  also built for {}", module.other_targets.join(", ")));
    }
    let (external, defined): (Vec<_>, Vec<_>) =
        module.functions.iter().partition(|function| function.external);
    section(&mut lines, "kernels", module.kernels.iter().flat_map(kernel_lines));
    if !defined.is_empty() {
        lines.push(format!("  device functions: {}", defined.len()));
    }
    section(
        &mut lines,
        "external functions",
        external.iter().map(|function| function.symbol.demangled.clone()),
    );
    for (space, variables) in &module.variables {
        section(&mut lines, &format!("{space} variables"), variables.iter().map(variable_line));
    }
    section(&mut lines, "source files", module.source_files.iter().cloned());
    if module.source_files.is_empty() {
        let code = if is_ptx { "PTX" } else { "code object" };
        lines.push(format!("  source files: none (the {code} has no line information)"));
    }
    section(
        &mut lines,
        "instructions that warpstep can't run",
        unsupported_lines(&module.unsupported, is_ptx),
    );
    lines
}

/// Adds nothing if there are no items.
fn section(lines: &mut Vec<String>, heading: &str, items: impl Iterator<Item = String>) {
    for (index, item) in items.enumerate() {
        if index == 0 {
            lines.push(format!("  {heading}:"));
        }
        lines.push(format!("    {item}"));
    }
}

fn kernel_lines(kernel: &KernelEntry) -> Vec<String> {
    let mut lines = vec![kernel.symbol.demangled.clone()];
    if kernel.symbol.name != kernel.symbol.demangled {
        lines.push(format!("  symbol {}", kernel.symbol.name));
    }
    for (index, parameter) in kernel.parameters.iter().enumerate() {
        // A compiler's names only repeat the kernel's, which can be thousands of characters long.
        let is_generated =
            parameter.name.is_empty() || parameter.name == format!("{}_param_{index}", kernel.symbol.name);
        let name = if is_generated { String::new() } else { format!(" {}", parameter.name) };
        let (ty, size, offset) = (&parameter.r#type, bytes(parameter.size), parameter.offset);
        lines.push(format!("  parameter {index}{name}: {ty}, {size} at offset {offset}"));
    }
    if let Some(extents) = kernel.max_threads {
        let threads = extents.into_iter().map(u128::from).product::<u128>();
        lines.push(format!("  at most {threads} threads in a block"));
    }
    if let Some([x, y, z]) = kernel.required_threads {
        lines.push(format!("  blocks of exactly ({x},{y},{z}) threads"));
    }
    if let Some(Resources { wave_size, scalar_registers, vector_registers, shared, scratch }) =
        kernel.resources
    {
        lines.push(format!(
            "  waves of {wave_size} lanes, {scalar_registers} SGPRs, {vector_registers} VGPRs, {} of LDS, {} of scratch",
            bytes(shared.into()),
            bytes(scratch.into())
        ));
    }
    lines
}

fn variable_line(variable: &VariableEntry) -> String {
    let facts = variable.r#type.clone().into_iter().chain((variable.size > 0).then(|| bytes(variable.size)));
    let mut line = format!("{}: {}", variable.symbol.demangled, Vec::from_iter(facts).join(", "));
    for (holds, note) in [(variable.external, ", external"), (variable.managed, ", managed")] {
        if holds {
            line += note;
        }
    }
    // A C++ variable's own name says which function it is in.
    match &variable.function {
        Some(function) if variable.symbol.name == variable.symbol.demangled => {
            format!("{line}, in {}", demangle(function))
        }
        _ => line,
    }
}

/// Equal instructions are folded, and the first stands for all.
fn unsupported_lines(unsupported: &[UnsupportedEntry], is_ptx: bool) -> impl Iterator<Item = String> {
    let mut folded = BTreeMap::new();
    for entry in unsupported {
        folded.entry((&entry.opcode, &entry.reason)).or_insert((entry, 0)).1 += 1;
    }
    folded.into_values().flat_map(move |(first, count)| {
        let times = if count == 1 { String::new() } else { format!("{count} times, first ") };
        // The outermost place is the one in the user's own file.
        let source =
            first.locations.last().map(|at| format!("{}:{}, ", at.file, at.line)).unwrap_or_default();
        let line = first.ptx_line;
        let place = if is_ptx { format!("PTX line {line}") } else { format!("address {line:#x}") };
        [
            format!("{}: {}", first.opcode, first.reason),
            format!("  {times}at {source}{place}, in {}", demangle(&first.function)),
        ]
    })
}

fn bytes(count: u64) -> String {
    if count == 1 { "1 byte".to_owned() } else { format!("{count} bytes") }
}
