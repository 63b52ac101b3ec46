//! GDB's machine interface: the manual's "GDB/MI Output Syntax" and "GDB/MI Input Syntax".

use std::fmt::Write;

use serde_json::{Map, Value as Json, json};

/// Any text as one parameter of a command.
pub(super) fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            _ if character.is_ascii_control() => drop(write!(quoted, "\\{:03o}", character as u8)),
            _ => quoted.push(character),
        }
    }
    quoted + "\""
}

/// A line of output. Its `kind` is such as `^done` or `*stopped`, and its results are its other fields.
/// Console output has the kind `~`, and a `text`.
pub(super) fn record(line: &[u8]) -> Json {
    if let Some(mut rest) = line.strip_prefix(b"~\"") {
        return json!({ "kind": "~", "text": string(&mut rest) });
    }
    let mut rest = line.trim_ascii_end();
    let kind = word(&mut rest, b',');
    let mut fields = if kind.starts_with(['^', '*']) { results(&mut rest) } else { Vec::new() };
    fields.push(("kind".to_owned(), kind.into()));
    Json::Object(Map::from_iter(fields))
}

/// Takes what comes before `end`, and `end`.
fn word(rest: &mut &[u8], end: u8) -> String {
    let length = rest.iter().position(|&byte| byte == end).unwrap_or(rest.len());
    let word = String::from_utf8_lossy(&rest[..length]).into_owned();
    *rest = rest.get(length + 1..).unwrap_or_default();
    word
}

/// Takes values, with their names if they have any, up to and including a closing bracket.
fn results(rest: &mut &[u8]) -> Vec<(String, Json)> {
    let (mut all, mut name) = (Vec::new(), String::new());
    while let Some((&first, after)) = rest.split_first() {
        if !b"\"{[,]}".contains(&first) {
            name = word(rest, b'=');
            continue;
        }
        *rest = after;
        let value = match first {
            b'"' => string(rest).into(),
            b'{' => Json::Object(Map::from_iter(results(rest))),
            b'[' => results(rest).into_iter().map(|(_, value)| value).collect(),
            b',' => continue,
            _ => break,
        };
        all.push((std::mem::take(&mut name), value));
    }
    all
}

/// Takes a C string whose opening quote has been taken.
fn string(rest: &mut &[u8]) -> String {
    let mut bytes = Vec::new();
    while let Some(&byte) = rest.split_off_first().filter(|&&byte| byte != b'"') {
        let escape = if byte == b'\\' { rest.split_off_first().copied() } else { None };
        bytes.push(match escape {
            None => byte,
            Some(b'n') => b'\n',
            Some(b't') => b'\t',
            Some(b'r') => b'\r',
            Some(b'e') => 0x1b,
            Some(first @ b'0'..=b'3') => (rest.split_off(..2).unwrap_or_default().iter())
                .fold(first & 7, |code, digit| (code << 3) | (digit & 7)),
            Some(other) => other,
        });
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_manuals_examples() {
        let line = br#"^done,stack=[frame={level="0",args=[]},frame={level="1"}],ids=["1","2"]"#;
        let stack = json!([{ "level": "0", "args": [] }, { "level": "1" }]);
        assert_eq!(record(line), json!({ "kind": "^done", "stack": stack, "ids": ["1", "2"] }));
        assert_eq!(record(br#"~"na\303\257ve \"a\"\n""#)["text"], "naïve \"a\"\n");
    }

    #[test]
    fn quoting_keeps_text_on_one_line_and_in_one_parameter() {
        let text = "a\" \\\n-gdb-exit\r";
        assert!(!quoted(text).contains(['\n', '\r']));
        assert_eq!(record(format!("^done,value={}", quoted(text)).as_bytes())["value"], text);
    }
}
