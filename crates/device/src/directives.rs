//! What the source of an OpenMP or OpenACC program says that GCC's PTX doesn't.

use std::path::Path;

use addr2line::Loader;

/// GCC escapes a path twice, so `é` is still `\303\251` once its PTX is parsed.
pub fn mend_path(path: &mut String) {
    let mut parts = path.split('\\');
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        let Some(byte) = part.get(..3).and_then(|digits| u8::from_str_radix(digits, 8).ok()) else { return };
        bytes.push(byte);
        bytes.extend(part[3..].bytes());
    }
    if let Some(mended) = String::from_utf8(bytes).ok().filter(|mended| !mended.is_ascii()) {
        *path = mended;
    }
}

/// GCC's PTX names a file as the compiler's command did. The host's line table has the folder too.
/// The result has each path that it changed, before and after.
pub fn complete_paths(module: &mut ptx::Module, pid: i32) -> Vec<(String, String)> {
    let mut changes = Vec::new();
    let is_partial = |path: &String| Path::new(path).is_relative() && !path.starts_with('<');
    if !module.files.values().any(is_partial) {
        return changes;
    }
    let lines = debugfile::or_itself(format!("/proc/{pid}/exe").as_ref());
    let Ok(loader) = Loader::new(lines) else { return changes };
    let rows = loader.find_location_range(0, u64::MAX).into_iter().flatten();
    let known: std::collections::BTreeSet<&str> = rows.filter_map(|(.., place)| place.file).collect();
    for path in module.files.values_mut().filter(|path| is_partial(path)) {
        let tail = path.trim_start_matches("./");
        let mut matching = known.iter().filter(|it| it.starts_with('/') && Path::new(it).ends_with(tail));
        if let (Some(whole), None) = (matching.next(), matching.next()) {
            changes.push((std::mem::replace(path, (*whole).to_owned()), (*whole).to_owned()));
        }
    }
    changes
}

/// The lines of a file that load or store atomically; `None` if it can't be read.
pub fn atomic_lines(sources: &sources::Sources, path: &str) -> Option<Vec<u32>> {
    Some(find_atomics(&sources.read(path).ok()?.to_ascii_lowercase()))
}

/// An `atomic` directive with the statement after it, and any use of the atomic built-ins.
fn find_atomics(text: &str) -> Vec<u32> {
    let (mut lines, mut awaits_statement, mut is_continued) = (Vec::new(), false, false);
    for (line, number) in text.lines().map(str::trim).zip(1..) {
        let words: Vec<&str> = line.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let words: Vec<&str> = words.into_iter().filter(|word| !word.is_empty()).collect();
        let is_directive = words.windows(2).any(|pair| matches!(pair, ["omp" | "acc", "atomic"]));
        let is_builtin = |word: &&str| {
            ["atomic_load", "atomic_store"].iter().any(|name| word.trim_start_matches('_').starts_with(name))
        };
        if is_directive || awaits_statement || words.iter().any(is_builtin) {
            lines.push(number);
        }
        let is_aside = words.is_empty() || line.starts_with(['/', '!']);
        let goes_on = is_aside || is_continued || line.ends_with(['&', '=']);
        is_continued = line.ends_with('\\');
        awaits_statement = is_directive && !line.ends_with(';') || awaits_statement && goes_on;
    }
    lines
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_directive_covers_one_statement() {
        let text = "x = 1;\n#pragma omp atomic \\\n  read\n// why\nv = x;\ny = x;\n\
                    !$acc atomic write\r\nx = 2\nomp_atomic = atomic_count;\nv = __atomic_load_n(&x, 0);\n";
        assert_eq!(super::find_atomics(text), [2, 3, 4, 5, 7, 8, 10]);
    }
}
