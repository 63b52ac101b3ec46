//! Numba's symbols. They are mangled as C++'s are, with a version tag such as `B2v1` after the name.

/// Takes a length and that many bytes off the front.
fn identifier<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let (length, text) = rest.split_at(rest.find(|letter: char| !letter.is_ascii_digit())?);
    let (name, after) = text.split_at_checked(length.parse().ok()?)?;
    *rest = after;
    Some(name)
}

/// The function's own name, as a Python traceback has it. `None` if the symbol is not Numba's.
pub fn function_name(symbol: &str) -> Option<String> {
    let mut rest = symbol.strip_prefix("_ZN")?;
    let name = std::iter::from_fn(|| identifier(&mut rest)).last()?;
    rest = rest.strip_prefix('B')?;
    identifier(&mut rest)?.strip_prefix('v')?.parse::<u64>().ok()?;
    // C++ may have one such tag too. Numba's second one holds the compiler's flags.
    rest.starts_with('B').then(|| unescaped(name).unwrap_or_else(|| name.to_owned()))
}

/// Numba writes a byte that no symbol may have as `_` and two hexadecimal digits, and leaves `_` alone.
fn unescaped(name: &str) -> Option<String> {
    if let Some(inner) = name.strip_prefix("_3c").and_then(|name| name.strip_suffix("_3e")) {
        return Some(format!("<{inner}>"));
    }
    let (mut bytes, mut rest) = (Vec::new(), name);
    while let Some(first) = rest.bytes().next() {
        let escaped = rest.get(1..3).filter(|_| first == b'_').and_then(|it| u8::from_str_radix(it, 16).ok());
        let (byte, length) = escaped.filter(|byte| !byte.is_ascii()).map_or((first, 1), |byte| (byte, 3));
        bytes.push(byte);
        rest = rest.get(length..)?;
    }
    String::from_utf8(bytes).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_only_numbas_functions() {
        let named =
            |path: &str| function_name(&format!("_ZN{path}B2v1B4cw51E5ArrayIfLi1E1C7mutable7alignedE"));
        assert_eq!(named("8__main__6kernel").unwrap(), "kernel");
        assert_eq!(named("3app4make12_3clocals_3e12_3clambda_3e").unwrap(), "<lambda>");
        assert_eq!(named("3app15gr_c3_b6_c3_9fe").unwrap(), "größe");
        assert_eq!(named("3app7add_one").unwrap(), "add_one");
        assert_eq!(named("3app6sum_ab").unwrap(), "sum_ab");
        assert_eq!(function_name("_ZN3std4moveB2v1Ev"), None);
        assert_eq!(function_name("_ZN2ns3addIiEET_S1_S1_"), None);
    }
}
