//! Text as people save it.

/// The lines, without their ends or a byte-order mark. As for compilers, CR, LF and CRLF each end one.
/// A line that isn't UTF-8 is taken for Latin-1.
pub fn lines_of(bytes: &[u8]) -> Vec<String> {
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    let lines = bytes.split_inclusive(|&byte| byte == b'\n').flat_map(|line| {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        line.strip_suffix(b"\r").unwrap_or(line).split(|&byte| byte == b'\r')
    });
    let latin_1 = |line: &[u8]| line.iter().copied().map(char::from).collect();
    lines.map(|line| str::from_utf8(line).map_or_else(|_| latin_1(line), str::to_owned)).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_line_end_and_both_encodings() {
        let lines = super::lines_of(b"\xef\xbb\xbfa\r\n\r\ncaf\xe9\rcaf\xc3\xa9\n\nlast");
        assert_eq!(lines, ["a", "", "café", "café", "", "last"]);
    }
}
