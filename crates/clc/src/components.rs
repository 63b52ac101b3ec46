//! Makes an assignment to a vector's components store just those.
//!
//! For `out[i].x = 1` clang loads the whole vector, changes it and stores it. The checks would see a read
//! of a write-only buffer, or a race with the work-item that sets `.y`.

/// A load or store of a whole vector in global or local memory.
struct Access<'a> {
    length: usize,
    element: &'a str,
    /// What is loaded or stored.
    value: &'a str,
    /// With its type.
    pointer: &'a str,
    /// The `!dbg` attachment.
    place: &'a str,
}

impl<'a> Access<'a> {
    fn load(line: &'a str) -> Option<Access<'a>> {
        let (value, rest) = line.trim_start().split_once(" = load <")?;
        Some(Access { value, ..Access::parse(rest)? })
    }

    fn store(line: &'a str) -> Option<Access<'a>> {
        Access::parse(line.trim_start().strip_prefix("store <")?)
    }

    fn parse(text: &'a str) -> Option<Access<'a>> {
        let (length, rest) = text.split_once(" x ")?;
        let (element, rest) = rest.split_once('>')?;
        let (value, rest) = rest.split_at(rest.find(", ptr addrspace(")?);
        let (pointer, rest) = rest.strip_prefix(", ")?.split_once(", align ")?;
        let place = rest.split(", ").find(|part| part.starts_with("!dbg "))?;
        Some(Access { length: length.parse().ok()?, element, value: value.trim(), pointer, place })
    }
}

/// The indices, each with its type, that the steps between a load and a store set. `None` if the steps are
/// no assignment to components.
fn assigned(load: &Access, steps: &[&str]) -> Option<Vec<String>> {
    let own = format!("<{} x {}> {}, ", load.length, load.element, load.value);
    let uses = steps.iter().filter(|step| step.contains(&own)).count();
    let Some(operands) = steps.last().and_then(|last| last.split_once(&own)).filter(|_| uses == 1) else {
        return (uses == 0).then(|| (0..load.length).map(|index| format!("i32 {index}")).collect());
    };
    if operands.0.ends_with("insertelement ") {
        return Some(vec![operands.1.split(", ").nth(1)?.to_owned()]);
    }
    let mask = operands.1.rsplit_once("> <")?.1.split('>').next()?.split(", ");
    let mut indices = Vec::new();
    for (index, source) in mask.enumerate() {
        match source.strip_prefix("i32 ")?.parse::<usize>().ok()? {
            source if source >= load.length => indices.push(format!("i32 {index}")),
            source if source == index => {}
            _ => return None,
        }
    }
    Some(indices)
}

/// If the lines start with such an assignment: how many it takes, and what replaces them.
fn rewrite(lines: &[&str]) -> Option<(usize, String)> {
    let load = Access::load(lines[0])?;
    let is_step = |line: &&&str| line.contains(" = insertelement ") || line.contains(" = shufflevector ");
    let steps = &lines[1..][..lines[1..].iter().take_while(is_step).count()];
    let store = Access::store(lines.get(steps.len() + 1)?)?;
    if (store.pointer, store.place) != (load.pointer, load.place) || store.value == load.value {
        return None;
    }
    let Access { length, element, value, pointer, place } = store;
    let (vector, space) = (format!("<{length} x {element}>"), pointer.split_inclusive(')').next()?);
    // Values are numbered in order, so the load's number must stay in use.
    let mut text = format!("  {} = freeze {vector} zeroinitializer\n", load.value);
    text.extend(steps.iter().flat_map(|step| [step, "\n"]));
    for (number, index) in assigned(&load, steps)?.iter().enumerate() {
        let name = format!("%component.{}.{number}", load.value.trim_start_matches('%'));
        text += &format!("  {name} = extractelement {vector} {value}, {index}, {place}\n");
        text += &format!("  {name}.at = getelementptr {element}, {pointer}, {index}, {place}\n");
        text += &format!("  store {element} {name}, {space} {name}.at, {place}\n");
    }
    Some((steps.len() + 2, text))
}

pub fn store_separately(ir: &str) -> String {
    let (lines, mut out): (Vec<&str>, _) = (ir.lines().collect(), String::with_capacity(ir.len()));
    let mut rest = &lines[..];
    while let Some(line) = rest.first() {
        let (count, text) = rewrite(rest).unwrap_or_else(|| (1, format!("{line}\n")));
        out += &text;
        rest = &rest[count..];
    }
    out
}
