//! What `$` names in one of AMD's waves: its registers, and ROCgdb's convenience variables.

use debuginfo::{Storage, Type};
use engine::{Dim3, ThreadView, is_vector};

use crate::scope::Scope;
use crate::value::builtin;
use crate::{Focus, Register, Value};

fn number(ty: Type, number: u64) -> Value {
    Value::from_bytes(ty, &number.to_le_bytes())
}

fn text(text: String) -> Value {
    Value::from_bytes(builtin::char().array(text.len() as u64 + 1), (text + "\0").as_bytes())
}

pub(crate) fn variable(thread: &ThreadView, name: &str) -> Option<Value> {
    let focus = Focus::on(thread);
    let (int, Dim3 { x, y, z }) = (|value| number(builtin::integer(4, true), value), focus.thread.thread);
    Some(match name {
        "_lane" => int(focus.lane.into()),
        "_lane_count" => int(focus.width.into()),
        "_thread" | "_gthread" => int(focus.own_wave_number()),
        "_agent" => int(u64::from(focus.device) + 1),
        "_queue" => int(1),
        "_dispatch" => int(focus.grid),
        "_wave_id" | "_dispatch_pos" => text(format!("{}/{}", focus.thread.block, focus.warp)),
        "_thread_workgroup_pos" => text(focus.warp.to_string()),
        "_lane_workgroup_pos" => text(format!("[{x},{y},{z}]")),
        _ => return None,
    })
}

/// A value of the right type, for checking a condition before there is a wave.
pub(crate) fn stand_in(name: &str) -> Option<Value> {
    let is_number = |rest: &str| rest.parse::<u8>().is_ok();
    match name {
        "_lane" | "_lane_count" | "_thread" | "_gthread" | "_agent" | "_queue" | "_dispatch" | "pc"
        | "exec" | "vcc" | "scc" | "m0" => Some(number(builtin::integer(4, true), 1)),
        "_wave_id" | "_dispatch_pos" | "_thread_workgroup_pos" | "_lane_workgroup_pos" => {
            Some(text(String::new()))
        }
        _ if name.strip_prefix('s').is_some_and(is_number) => Some(number(builtin::integer(4, true), 1)),
        _ => is_vector(name).then(|| Value::from_bytes(builtin::integer(4, true).array(64), &[1; 256])),
    }
}

/// A vector register is an array of its lanes. EXEC and VCC have a bit for each.
pub(crate) fn register(scope: &Scope, name: &str) -> Option<Value> {
    let (thread, frame) = scope.thread?;
    let (int, width) = (builtin::integer(4, true), u64::from(thread.width()));
    let (ty, words) = match name {
        "exec" | "vcc" => {
            let halves = ["lo", "hi"].map(|half| format!("{name}_{half}"));
            (builtin::integer(width / 8, false), halves[..width as usize / 32].to_vec())
        }
        _ if is_vector(name) => {
            (int.array(width), (0..width).map(|lane| format!("{name}[{lane}]")).collect())
        }
        _ => (int, vec![name.to_owned()]),
    };
    let is_register = thread.registers(frame).any(|(own, _)| own == name || own == words[0]);
    let pieces = words.into_iter().map(|word| (4, Storage::Register(word.into()))).collect();
    let is_unused = || !name.starts_with('_') && stand_in(name).is_some();
    (is_register || is_unused()).then(|| Value::stored(ty, Storage::Pieces(pieces), scope))
}

/// Those that the frame's function uses, in ROCgdb's order.
pub(crate) fn registers(scope: &Scope) -> Vec<Register> {
    let used = scope.thread.into_iter().flat_map(|(thread, frame)| thread.registers(frame));
    let mut names =
        Vec::from_iter(used.map(|(name, _)| name.trim_end_matches("_lo").trim_end_matches("_hi")));
    let kind = |name: &str| {
        let kind = name.trim_end_matches(|c: char| c.is_ascii_digit());
        ["v", "a", "s", "ttmp", "m", "scc", "exec", "vcc"].iter().position(|it| *it == kind)
    };
    names.sort_by_key(|name| (kind(name), name.len(), *name));
    names.dedup();
    let read = |name: &str| {
        let value = register(scope, name)?;
        let bytes = value.known_bytes(scope).ok()?;
        let bits =
            (!is_vector(name)).then(|| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)));
        Some(Register { name: name.to_owned(), bits, value })
    };
    names.into_iter().filter_map(read).collect()
}
