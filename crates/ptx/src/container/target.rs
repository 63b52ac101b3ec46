//! The architecture that a PTX text is for.

use memchr::memmem;

/// What follows `sm_` in a module's `.target`, such as `90a`.
pub fn target(text: &[u8]) -> Option<&str> {
    let lines = text.split(|&byte| byte == b'\n');
    let rest = lines.map(<[u8]>::trim_ascii_start).find_map(|line| line.strip_prefix(b".target"))?;
    let name = rest[memmem::find(rest, b"sm_")? + 3..].split(|byte| !byte.is_ascii_alphanumeric()).next()?;
    str::from_utf8(name).ok()
}
