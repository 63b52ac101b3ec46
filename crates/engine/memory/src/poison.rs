//! What unset memory holds when it is checked, so that no program passes on lucky zeros.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::Mutex;

use memmap2::MmapRaw;

use crate::locking::lock;

/// Each byte of it. That is a NaN in every float format that has one, and -1 as an integer.
pub const POISON: u8 = 0xff;

const TILE_BYTES: Range<usize> = 1 << 20..64 << 20;
/// A tile is about this share of all poisoned memory, so that neither the file nor its mappings cost much.
const TILES_IN_ALL: usize = 1024;
/// Each takes one of a process's mappings, of which Linux allows 65,530.
const MAX_TILES: usize = 24_576;

/// One file of poison serves the process.
static SOURCE: Mutex<Source> = Mutex::new(Source { file: None, len: 0, tiles: 0, bytes: 0 });

struct Source {
    file: Option<File>,
    len: usize,
    /// These two are of the live pages.
    tiles: usize,
    bytes: usize,
}

impl Source {
    /// The file, with at least this many bytes.
    fn at_least(&mut self, len: usize) -> io::Result<&File> {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: it writes one `rlimit`.
        unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &raw mut limit) };
        // Going past `ulimit -f` would kill this process.
        if len as u64 > limit.rlim_cur {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let file = match &mut self.file {
            Some(file) => file,
            // SAFETY: the name ends with a NUL, and nothing else owns a new descriptor.
            none => none.insert(unsafe {
                match libc::memfd_create(c"poison".as_ptr(), libc::MFD_CLOEXEC) {
                    ..0 => return Err(io::Error::last_os_error()),
                    descriptor => File::from_raw_fd(descriptor),
                }
            }),
        };
        self.len +=
            io::copy(&mut io::repeat(POISON).take(len.saturating_sub(self.len) as u64), file)? as usize;
        Ok(file)
    }
}

/// Private mappings of that file, end to end. A page takes time and memory only once it is written.
pub(crate) struct PoisonedPages {
    pub pages: MmapRaw,
    tiles: usize,
    /// Around all that `forgo` has been given.
    forgone: Range<usize>,
}

impl PoisonedPages {
    /// `Err` gives the pages back, if the system has no room for more mappings.
    pub fn over(pages: MmapRaw) -> Result<PoisonedPages, MmapRaw> {
        let (mut source, len) = (lock(&SOURCE), pages.len());
        let tile = ((source.bytes + len) / TILES_IN_ALL).next_power_of_two();
        let tile = tile.max(source.len).clamp(TILE_BYTES.start, TILE_BYTES.end);
        let tiles = len.div_ceil(tile);
        let has_room = source.tiles + tiles <= MAX_TILES;
        let is_laid = has_room
            && source.at_least(tile).is_ok_and(|file| {
                (0..len).step_by(tile).all(|start| replace(&pages, start..len.min(start + tile), Some(file)))
            });
        if !is_laid {
            return Err(pages);
        }
        (source.tiles, source.bytes) = (source.tiles + tiles, source.bytes + len);
        Ok(PoisonedPages { pages, tiles, forgone: 0..0 })
    }

    /// The caller is about to write all of these whole pages, so they needn't be copied from the file first.
    pub fn forgo(&mut self, bytes: Range<usize>) {
        let Range { start, end } =
            if self.forgone.is_empty() { bytes.start..bytes.start } else { self.forgone.clone() };
        for part in [bytes.start..bytes.end.min(start), bytes.start.max(end)..bytes.end] {
            if !part.is_empty() {
                replace(&self.pages, part, None);
            }
        }
        self.forgone = start.min(bytes.start)..end.max(bytes.end);
    }
}

impl Drop for PoisonedPages {
    fn drop(&mut self) {
        let mut source = lock(&SOURCE);
        (source.tiles, source.bytes) = (source.tiles - self.tiles, source.bytes - self.pages.len());
    }
}

/// Maps the start of a file, or else zeros, in place of some of the pages.
fn replace(pages: &MmapRaw, bytes: Range<usize>, file: Option<&File>) -> bool {
    assert!(bytes.end <= pages.len());
    let (kind, descriptor) = file.map_or((libc::MAP_ANONYMOUS, -1), |file| (0, file.as_raw_fd()));
    let flags = libc::MAP_PRIVATE | libc::MAP_FIXED | libc::MAP_NORESERVE | kind;
    let (at, rights) = (pages.as_mut_ptr().wrapping_add(bytes.start), libc::PROT_READ | libc::PROT_WRITE);
    // SAFETY: the range lies in a mapping that the caller has to itself, and stays readable and writable.
    unsafe { libc::mmap(at.cast(), bytes.len(), rights, flags, descriptor, 0) != libc::MAP_FAILED }
}
