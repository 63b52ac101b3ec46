//! Small changes to LLVM IR as clang prints it: one declaration or function header to a line.

use std::collections::HashMap;

/// clang puts a kernel's code in a function with this prefix, which the kernel and other kernels call.
pub const BODY_PREFIX: &str = "__clang_ocl_kern_imp_";
const KERNEL_MARK: &str = " ptx_kernel ";

/// The name of the function that a `define` or `declare` line is about.
pub fn function_name(line: &str) -> Option<&str> {
    let rest = line.split_once('@')?.1;
    match rest.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => rest.split('(').next(),
    }
}

pub fn declared(ir: &str) -> impl Iterator<Item = &str> {
    ir.lines().filter(|line| line.starts_with("declare ")).filter_map(function_name)
}

pub fn kernel_headers(ir: &str) -> impl Iterator<Item = &str> {
    ir.lines().filter(|line| line.starts_with("define ") && line.contains(KERNEL_MARK))
}

/// What a name of the IR's is called in PTX, whose names are ASCII, have no dots, and are not just `_`.
pub fn symbol(name: &str) -> String {
    match name {
        "_" => "_$".into(),
        "printf" => "__warpstep_printf".into(),
        _ if name.starts_with("llvm.") => name.into(),
        _ => name.replace('\\', "$").replace('.', "_$_"),
    }
}

/// Makes one of the program's `units` ready for linking.
pub fn prepare(ir: &str, optimise: bool, units: &[&str]) -> String {
    // A kernel that nothing calls takes over its body, so that users see one frame. Its body is then
    // mentioned just twice: where it is defined, and in the kernel.
    let mut mentions: HashMap<&str, usize> = HashMap::new();
    let code = units.iter().flat_map(|unit| unit.lines()).filter(|line| !line.starts_with(['!', ';']));
    for body in code.filter_map(|line| line.split_once(BODY_PREFIX)?.1.split(['(', '"']).next()) {
        *mentions.entry(body).or_default() += 1;
    }
    let kernels = kernel_headers(ir).filter_map(|header| Some((function_name(header)?, header)));
    let merged: HashMap<&str, &str> = kernels.filter(|(name, _)| mentions.get(name) == Some(&2)).collect();

    let mut out = String::with_capacity(ir.len());
    let mut lines = ir.lines();
    while let Some(line) = lines.next() {
        let name = line.strip_prefix("define ").and_then(function_name);
        let line = match name {
            Some(name) if merged.contains_key(name) => {
                lines.find(|&line| line == "}");
                continue;
            }
            Some(name) => match name.strip_prefix(BODY_PREFIX).and_then(|name| merged.get(name)) {
                Some(header) => merged_header(header, line),
                None => with_linkage(line, optimise, units.len() == 1),
            },
            None if line.contains(BODY_PREFIX) => without_merged_name(line, &merged),
            None => line.to_owned(),
        };
        let line = if optimise { restrained(line) } else { line };
        out += &if line.starts_with('!') { line } else { with_ptx_names(&line) };
        out.push('\n');
    }
    out
}

/// Keeps the optimiser from making accesses that the source doesn't, and from hiding those that it does.
fn restrained(line: String) -> String {
    if line.starts_with("attributes ") && line.contains("\"target-cpu\"") {
        // No sanitiser runs. These forbid speculative and widened loads, and early branches on unset values.
        line.replacen('{', "{ sanitize_address sanitize_memory sanitize_thread", 1)
    } else if line.starts_with('@') {
        // A `__local` variable that is only read, or only written, would vanish if it were internal.
        line.replacen(" = internal addrspace(3) ", " = addrspace(3) ", 1)
    } else if line.starts_with("define ") {
        // With `restrict`, LLVM moves accesses across barriers.
        line.replace(" noalias ", " ")
    } else {
        line
    }
}

/// The kernel's header, with the body's debug information.
fn merged_header(kernel: &str, body: &str) -> String {
    let subprogram = |header: &str| {
        let node = header.split_once(" !dbg ").and_then(|(_, rest)| rest.split(' ').next());
        node.map(|node| format!(" !dbg {node} ")).unwrap_or_default()
    };
    kernel.replacen(&subprogram(kernel), &subprogram(body), 1)
}

fn without_merged_name(line: &str, merged: &HashMap<&str, &str>) -> String {
    let field = format!("linkageName: \"{BODY_PREFIX}");
    let parts = line.split_once(&field).and_then(|(before, rest)| Some((before, rest.split_once("\", ")?)));
    match parts {
        Some((before, (name, after))) if merged.contains_key(name) => {
            let symbol = symbol(name);
            let field = if symbol == name { String::new() } else { format!("linkageName: \"{symbol}\", ") };
            [before, &field, after].concat()
        }
        _ => line.to_owned(),
    }
}

fn with_linkage(header: &str, optimise: bool, alone: bool) -> String {
    let rest = |prefix| header.strip_prefix(prefix).filter(|_| !header.contains(KERNEL_MARK));
    if let Some(rest) = rest("define available_externally ") {
        // A C99 `inline` function, which must have a body even where it isn't inlined.
        format!("define linkonce_odr {rest}")
    } else if let Some(rest) = rest("define dso_local ").filter(|_| optimise && alone) {
        format!("define internal {rest}")
    } else if let Some(rest) = rest("define dso_local ").filter(|_| !optimise && !alone) {
        // It may be `inline` in a header that several sources include.
        format!("define weak_odr {rest}")
    } else {
        header.to_owned()
    }
}

/// Renames the globals that a line mentions outside its strings.
fn with_ptx_names(line: &str) -> String {
    let (mut out, mut rest) = (String::new(), line);
    while let Some(at) = rest.find(['@', '"']) {
        let is_name = rest[at..].starts_with('@');
        let is_quoted = !is_name || rest[at + 1..].starts_with('"');
        let (before, after) = rest.split_at(at + usize::from(is_name) + usize::from(is_quoted));
        let ends =
            |c: char| if is_quoted { c == '"' } else { !c.is_ascii_alphanumeric() && !"_$.".contains(c) };
        let (text, after) = after.split_at(after.find(ends).unwrap_or(after.len()));
        let (quote, after) = after.split_at(usize::from(is_quoted).min(after.len()));
        out.extend([before, &if is_name { symbol(text) } else { text.to_owned() }, quote]);
        rest = after;
    }
    out + rest
}
