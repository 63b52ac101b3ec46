//! Code that tells a function of ours which copy of the runtime it was called as, and leaves its arguments alone.

use std::ffi::CString;
use std::io;
use std::sync::atomic::Ordering::Relaxed;

use memmap2::MmapMut;

use super::objects;
use crate::runtimes::{self, Entry};

/// `movabs r11, entry; movabs rax, pass_through; jmp rax`
#[cfg(target_arch = "x86_64")]
fn encode(entry: u64, next: u64) -> Vec<u8> {
    [&[0x49, 0xbb], &entry.to_le_bytes()[..], &[0x48, 0xb8], &next.to_le_bytes(), &[0xff, 0xe0]].concat()
}

/// `ldr x17, .+16; ldr x16, .+20; br x16; nop`, then the two words.
#[cfg(target_arch = "aarch64")]
fn encode(entry: u64, next: u64) -> Vec<u8> {
    let code = [0x5800_0091_u32, 0x5800_00b0, 0xd61f_0200, 0xd503_201f].map(u32::to_le_bytes);
    [code.as_flattened(), &entry.to_le_bytes(), &next.to_le_bytes()].concat()
}

/// Says which function to go on to. An alias looks that up at its first call.
extern "C" fn enter(entry: &'static Entry) -> u64 {
    if entry.target.load(Relaxed) == 0 {
        let found = CString::new(entry.symbol).ok().and_then(|symbol| objects::export(&symbol));
        let found = found.unwrap_or_else(|| crate::stdio::die(&format!("the shim lacks {}", entry.symbol)));
        entry.target.store(found, Relaxed);
    }
    runtimes::note_entry(entry);
    entry.target.load(Relaxed)
}

/// Exports a thunk that goes on to `$target`, as a call of HIP's function `$name`.
macro_rules! alias {
    ($symbol:expr, $name:expr, $target:expr) => {
        const _: () = {
            use $crate::loader::thunks::pass_through;
            static ENTRY: $crate::runtimes::Entry = $crate::runtimes::Entry::of_hip($name, $target);
            #[unsafe(naked)]
            #[unsafe(export_name = $symbol)]
            extern "C" fn export() {
                #[cfg(target_arch = "x86_64")]
                std::arch::naked_asm!("lea r11, [rip + {}]; jmp {}", sym ENTRY, sym pass_through);
                #[cfg(target_arch = "aarch64")]
                std::arch::naked_asm!("adrp x17, {0}; add x17, x17, :lo12:{0}; b {1}", sym ENTRY, sym pass_through);
            }
        };
    };
}
pub(crate) use alias;

/// Calls [`enter`] and jumps to its result. No function of the runtime takes a float by value, so
/// only the integer registers are kept.
#[unsafe(naked)]
pub extern "C" fn pass_through() {
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!(
        // The seventh push aligns the stack.
        "push rdi; push rsi; push rdx; push rcx; push r8; push r9; push rax",
        "mov rdi, r11; call {enter}",
        "pop r11; pop r9; pop r8; pop rcx; pop rdx; pop rsi; pop rdi",
        "jmp rax",
        enter = sym enter,
    );
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!(
        "stp x0, x1, [sp, #-80]!; stp x2, x3, [sp, #16]; stp x4, x5, [sp, #32]; stp x6, x7, [sp, #48]",
        "stp x8, x30, [sp, #64]",
        "mov x0, x17; bl {enter}; mov x16, x0",
        "ldp x8, x30, [sp, #64]",
        "ldp x6, x7, [sp, #48]; ldp x4, x5, [sp, #32]; ldp x2, x3, [sp, #16]; ldp x0, x1, [sp], #80",
        "br x16",
        enter = sym enter,
    );
}

/// The address of a thunk for each entry. They last as long as the process.
pub fn make(entries: &'static [Entry]) -> io::Result<Vec<u64>> {
    let address = |entry: &Entry| std::ptr::from_ref(entry).expose_provenance() as u64;
    let thunks = entries.iter().map(|entry| encode(address(entry), pass_through as *const () as u64));
    let code: Vec<u8> = thunks.flatten().collect();
    let mut pages = MmapMut::map_anon(code.len())?;
    pages.copy_from_slice(&code);
    let start = Box::leak(Box::new(pages.make_exec()?)).as_ptr() as u64;
    Ok((start..).step_by(encode(0, 0).len()).take(entries.len()).collect())
}
