//! `disassemble` and `info registers`, in terms of PTX or of AMD's machine code.

use anyhow::{Result, bail};
use debugger::{Disassembly, Format, Instruction, LocationSpec, Style, read_source};

use super::listing;
use super::output::{Ink, show};
use super::state::Prompt;
use super::words::split_word;

pub fn disassemble(prompt: &mut Prompt, arguments: &str) -> Result<()> {
    let (shows_source, place) = match arguments.strip_prefix('/').map(split_word) {
        Some(("s" | "m", place)) => (true, place),
        Some(_) => bail!("Invalid disassembly modifier. Only /s, for source lines, applies to device code."),
        None => (false, arguments),
    };
    let place = (!place.is_empty()).then(|| listing::place(prompt, place)).transpose()?;
    for function in prompt.inspector().disassemble(place.as_ref())? {
        let (is_ptx, start) =
            (!prompt.inspector().has_waves(), function.instructions.first().map_or(0, |it| it.ptx_line));
        show!(
            prompt,
            "Dump of {} code for function {}:",
            if is_ptx { "PTX" } else { "assembler" },
            prompt.paint(Ink::Function, debuginfo::demangle(&function.symbol))
        );
        let (mut last, mut text) = (None, String::new());
        for instruction in &function.instructions {
            if let Some(source) = instruction.source.as_ref().filter(|&it| shows_source && Some(it) != last) {
                if last.replace(source).is_none_or(|last| last.file != source.file) {
                    show!(
                        prompt,
                        "{}:",
                        prompt.paint(Ink::File, prompt.state.settings.file_name(&source.file))
                    );
                    prompt.state.changed.warn_if_changed(&source.file);
                    text = read_source(prompt.sources(), &source.file).unwrap_or_default();
                }
                show!(
                    prompt,
                    "{}\t{}",
                    source.line,
                    text.lines().nth(source.line as usize - 1).unwrap_or_default()
                );
            }
            instruction.labels.iter().for_each(|label| show!(prompt, "{label}:"));
            let arrow = if instruction.is_current { "=>" } else { "  " };
            let address = prompt.paint(Ink::Address, format!("{:#018x}", instruction.ptx_line));
            let offset = if is_ptx { String::new() } else { format!(" <+{}>", instruction.ptx_line - start) };
            show!(prompt, "{arrow} {address}{offset}:\t{}", instruction.text);
        }
        show!(prompt, "End of assembler dump.");
    }
    Ok(())
}

/// For `x/i`: up to `count` instructions of machine code, within one function. The result is the next one's address.
pub fn show_instructions(prompt: &Prompt, address: u64, count: u64) -> Result<Option<u64>> {
    let place = LocationSpec::Address(address.try_into().unwrap_or(u32::MAX));
    let functions = prompt.inspector().disassemble(Some(&place))?;
    let current = functions.iter().find(|it| it.instructions.iter().any(|it| it.is_current));
    let Some(Disassembly { symbol, instructions }) = current.or(functions.first()) else { return Ok(None) };
    let (name, start) = (prompt.paint(Ink::Function, debuginfo::demangle(symbol)), instructions[0].ptx_line);
    let mut rest = instructions.iter().skip_while(|it| u64::from(it.ptx_line) < address);
    for Instruction { ptx_line, text, is_current, .. } in rest.by_ref().take(count as usize) {
        let (arrow, address) =
            (if *is_current { "=>" } else { "  " }, prompt.paint(Ink::Address, format!("{ptx_line:#x}")));
        show!(prompt, "{arrow} {address} <{name}+{}>:\t{text}", ptx_line - start);
    }
    Ok(rest.next().map(|next| next.ptx_line.into()))
}

/// After a step by instruction, where the source line alone would not show that anything moved.
pub fn show_next_instruction(prompt: &Prompt) {
    if prompt.state.examining.displays.iter().any(|it| it.letters.contains('i') && it.expression == "$pc") {
        return;
    }
    if let Some((frame, text)) =
        prompt.inspector().frames().first().zip(prompt.inspector().next_instruction())
    {
        show!(
            prompt,
            "=> {}:\t{text}",
            prompt.paint(Ink::Address, format!("{:#018x}", frame.location.ptx_line))
        );
    }
}

pub fn show_registers(prompt: &mut Prompt, names: &str) -> Result<()> {
    let Some(frame) = prompt.inspector().frames().into_iter().nth(prompt.inspector().selected_frame()) else {
        bail!("The program has no registers now.");
    };
    let function = debuginfo::qualified_name(&frame.location.symbol);
    let mut rows = vec![("pc".to_owned(), Some(frame.location.ptx_line.into()), format!("<{function}>"))];
    for register in prompt.inspector().registers()? {
        let style =
            Style { format: register.bits.is_none().then_some(Format::Hexadecimal), ..Style::default() };
        rows.push((register.name, register.bits, prompt.inspector().describe(&register.value, style)?));
    }
    let bare = |name: &str| name.trim_start_matches(['$', '%']).to_owned();
    let mut shown = if names.is_empty() { rows.iter().collect() } else { Vec::new() };
    for name in names.split_whitespace() {
        match rows.iter().find(|row| bare(&row.0) == bare(name)) {
            Some(row) => shown.push(row),
            None => bail!("Invalid register `{}'", bare(name)),
        }
    }
    for (name, bits, value) in shown {
        show!(prompt, "{name:<14} {}{value}", bits.map(|bits| format!("{bits:<#19x} ")).unwrap_or_default());
    }
    Ok(())
}
