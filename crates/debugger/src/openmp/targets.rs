//! The two address spaces that the OMPD library reads: the program's process, and the launch that is stopped.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use engine::{Address, ThreadView, WARP_SIZE};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSegment, ObjectSymbol};
use ompd::abi::CudaThread;

use super::callbacks::Target;
use crate::host::code_of;
use crate::link::Loan;
use crate::{Error, Focus, Result};

/// The library asks only for symbols of these.
const LIBRARIES: [&str; 2] = ["libgomp", "libc."];
/// More than a block has.
const THREADS_PER_BLOCK: usize = 1 << 16;

pub(super) type Elf<'a> = ElfFile64<'a, Endianness>;

/// Calls `look` with a file whose code is mapped from `start`, and with what the loader added to its addresses.
pub(super) fn in_image<T>(path: &Path, start: u64, look: impl FnOnce(&Elf, u64) -> Option<T>) -> Option<T> {
    let bytes = fs::read(path).ok()?;
    let elf = Elf::parse(&*bytes).ok()?;
    let code = elf.segments().find(|segment| segment.permissions().executable())?;
    look(&elf, start.wrapping_sub(code.address() & !0xfff))
}

pub(super) struct Process {
    memory: File,
    symbols: HashMap<String, u64>,
}

impl Process {
    pub fn open(process: i32) -> Result<Process> {
        let memory = File::open(format!("/proc/{process}/mem"))
            .map_err(|error| Error::new(format!("Cannot read the memory of process {process}: {error}.")))?;
        let mut symbols = HashMap::new();
        for (range, path) in code_of(process) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if LIBRARIES.iter().any(|start| name.starts_with(start)) {
                in_image(&path, range.start, |elf, bias| {
                    for symbol in elf.dynamic_symbols().filter(ObjectSymbol::is_definition) {
                        symbols
                            .entry(symbol.name().ok()?.to_owned())
                            .or_insert(symbol.address().wrapping_add(bias));
                    }
                    Some(())
                });
            }
        }
        if !symbols.contains_key("GOMP_parallel") {
            return Err(Error::new("The program has not loaded libgomp, GCC's OpenMP library."));
        }
        Ok(Process { memory, symbols })
    }
}

impl Target for Process {
    fn symbol(&self, _: usize, name: &str) -> Option<u64> {
        self.symbols.get(name).copied()
    }

    fn read(&self, _: usize, address: u64, into: &mut [u8]) -> bool {
        self.memory.read_exact_at(into, address).is_ok()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Device<'a> {
    pub loan: &'a Loan,
    pub focus: Focus,
}

impl Device<'_> {
    /// That of a warp's first lane.
    pub fn id(&self, block: u64, warp: u32) -> CudaThread {
        let Focus { grid_extent, block_extent, .. } = self.focus;
        let wide = |point: engine::Dim3| [point.x, point.y, point.z].map(u64::from);
        CudaThread {
            device: self.focus.device.into(),
            context: 0,
            warp_size: WARP_SIZE.into(),
            grid: self.focus.grid,
            grid_extent: wide(grid_extent),
            block_extent: wide(block_extent),
            block: wide(grid_extent.point_at(block)),
            thread: [0, warp.into(), 0],
        }
    }

    fn view(&self, thread: usize) -> Option<ThreadView<'_>> {
        let (block, index) = match thread.checked_sub(1) {
            Some(thread) => ((thread / THREADS_PER_BLOCK) as u64, thread % THREADS_PER_BLOCK),
            None => (
                self.focus.grid_extent.index_of(self.focus.thread.block),
                self.focus.block_extent.index_of(self.focus.thread.thread) as usize,
            ),
        };
        self.loan.grid.thread(&self.loan.memory, block, index as u32)
    }
}

impl Target for Device<'_> {
    fn symbol(&self, thread: usize, name: &str) -> Option<u64> {
        let view = self.view(thread)?;
        Some(
            view.program().variable(name).map(|(address, _)| address).or_else(|| view.address_of(0, name))?.0,
        )
    }

    fn read(&self, thread: usize, address: u64, into: &mut [u8]) -> bool {
        self.view(thread).is_some_and(|view| view.read(Address(address), into).is_ok())
    }

    /// GCC's grids have one dimension, and each row of a block is a warp.
    fn thread(&self, id: &CudaThread) -> Option<usize> {
        let thread = 1 + id.block[0] as usize * THREADS_PER_BLOCK + (id.thread[1] * id.warp_size) as usize;
        self.view(thread).filter(|view| !view.stack().is_empty()).map(|_| thread)
    }
}
