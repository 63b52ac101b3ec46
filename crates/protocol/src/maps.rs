//! `/proc/PID/maps`, by which both sides tell a client's ordinary memory from the shared file.

use std::ops::Range;

use crate::handshake::MEMORY_NAME;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mapping {
    pub range: Range<u64>,
    pub readable: bool,
    pub writable: bool,
    pub shared: bool,
    /// It maps the file that the client shares with the device.
    pub ours: bool,
}

pub fn mappings(maps: &[u8]) -> impl Iterator<Item = Mapping> {
    maps.split(|&byte| byte == b'\n').filter_map(|line| {
        let line = String::from_utf8_lossy(line);
        let mut fields = line.split_whitespace();
        let (start, end) = fields.next()?.split_once('-')?;
        let permissions = fields.next()?;
        Some(Mapping {
            range: u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?,
            readable: permissions.contains('r'),
            writable: permissions.contains('w'),
            shared: permissions.contains('s'),
            ours: fields.nth(3).and_then(|path| path.strip_prefix("/memfd:")) == Some(MEMORY_NAME),
        })
    })
}
