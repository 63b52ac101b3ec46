//! All that watching the host needs to know of x86-64: a signal's context, stepping, and making system calls.

mod instructions;

use std::arch::global_asm;
use std::ffi::c_long;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use bytemuck::Pod;
use libc::{REG_EFL, REG_R8, REG_R9, REG_R10, REG_RAX, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP};

pub use self::instructions::{is_polling, prepare};
use super::addresses::address_of;

pub const RESTORER_FLAG: u64 = 0x0400_0000;
const TRAP_FLAG: u64 = 1 << 8;
const CLONE_SITES: usize = 32;
const CLONE_STUB_BYTES: u64 = 16;

/// Where each stub for `clone` goes on. A child may have a new stack, or its parent's, so that can't say.
static CLONE_RETURNS: [AtomicU64; CLONE_SITES] = [const { AtomicU64::new(0) }; _];

// System calls from between the first label and the last are not dispatched to us.
global_asm!(
    r#"
    .macro label name
        .globl \name; .hidden \name; \name:
    .endm
    // A `syscall` leaves its return address in rcx. The red zone is the program's.
    .macro resume name, after
        label \name
        .cfi_startproc
        .cfi_def_cfa rsp, 0; .cfi_register rip, rcx
        lea rsp, [rsp - 128]; .cfi_def_cfa_offset 128
        push rcx; .cfi_def_cfa_offset 136; .cfi_offset rip, -136
        syscall
        .ifnb \after
            int3
            label \after
        .endif
        ret 128
        .cfi_endproc
    .endm
    .macro clones name, next
        .balign 16
        label \name
        .irp index, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
            syscall
            mov rcx, qword ptr [rip + {returns} + 8 * \index]
            jmp \next
            .balign 16
        .endr
    .endm

    .text
    label warpstep_exempt_start
    label warpstep_syscall
        .cfi_startproc
        mov rax, rdi
        mov r9, [rsi + 40]; mov r8, [rsi + 32]; mov r10, [rsi + 24]
        mov rdx, [rsi + 16]; mov rdi, [rsi]; mov rsi, [rsi + 8]
        syscall
        ret
        .cfi_endproc
    resume warpstep_resume
    resume warpstep_resume_telling, warpstep_told
    clones warpstep_new_process, warpstep_cloned
    clones warpstep_new_thread, warpstep_thread_cloned
    warpstep_thread_cloned:
        test rax, rax
        jnz warpstep_cloned
        // A new thread doesn't inherit the dispatch: prctl(PR_SET_SYSCALL_USER_DISPATCH, on, start, size, 0).
        push rcx; push rdi; push rsi; push rdx; push r10; push r8
        mov eax, {prctl}; mov edi, 59; mov esi, 1; xor r8d, r8d
        lea rdx, [rip + warpstep_exempt_start]; lea r10, [rip + warpstep_exempt_end]; sub r10, rdx
        syscall
        pop r8; pop r10; pop rdx; pop rsi; pop rdi; pop rcx
        xor eax, eax
    warpstep_cloned:
        jmp rcx
    // Unwinders know a signal's frame by exactly these two instructions.
    label warpstep_restorer
        mov rax, 15
        syscall
        nop
    label warpstep_exempt_end

    label warpstep_copy
        .cfi_startproc
        mov rcx, rdx
        xor eax, eax
    label warpstep_copying
        rep movsb
        inc eax
    label warpstep_copy_failed
        ret
        .cfi_endproc

    label warpstep_call_on_stack
        .cfi_startproc
        push rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16
        mov rbp, rsp; .cfi_def_cfa_register rbp
        mov rsp, rdx
        call rsi
        leave; .cfi_def_cfa rsp, 8
        ret
        .cfi_endproc
    .purgem label; .purgem resume; .purgem clones
    "#,
    returns = sym CLONE_RETURNS,
    prctl = const libc::SYS_prctl,
);

unsafe extern "C" {
    fn warpstep_syscall(number: c_long, arguments: &[u64; 6]) -> i64;
    fn warpstep_copy(to: u64, from: u64, size: usize) -> bool;
    fn warpstep_call_on_stack(work: *mut u8, call: extern "C" fn(*mut u8), top: u64);
}

/// The address of a label above.
macro_rules! label {
    ($name:ident) => {{
        unsafe extern "C" {
            fn $name();
        }
        $name as *const () as u64
    }};
}

pub fn exempt_code() -> Range<u64> {
    label!(warpstep_exempt_start)..label!(warpstep_exempt_end)
}

pub fn restorer() -> u64 {
    label!(warpstep_restorer)
}

/// One that is not dispatched to us. An error comes back negated.
///
/// # Safety
/// As for that call.
pub unsafe fn syscall<const N: usize>(number: c_long, given: [u64; N]) -> i64 {
    // SAFETY: the caller's promise.
    unsafe { warpstep_syscall(number, &std::array::from_fn(|index| given.get(index).copied().unwrap_or(0))) }
}

/// # Safety
/// `top` must be the aligned end of a stack that nothing else uses.
pub unsafe fn call_on_stack(top: u64, mut work: &mut dyn FnMut()) {
    extern "C" fn call(work: *mut u8) {
        // SAFETY: it is the reference below.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() }
    }
    // SAFETY: the caller's promise.
    unsafe { warpstep_call_on_stack((&raw mut work).cast(), call, top) }
}

/// For our handlers: what is at an address that the program gave, unless that is bad.
pub fn read<T: Pod>(address: u64) -> Option<T> {
    let mut value = T::zeroed();
    // SAFETY: any bytes are a `T`, and our handler ends a copy that faults.
    unsafe { warpstep_copy(address_of(&mut value), address, size_of::<T>()) }.then_some(value)
}

/// Stores a result of the program's system call. Says whether the address was good.
pub fn write<T: Pod>(address: u64, mut value: T) -> bool {
    // SAFETY: the program has asked for the store, and our handler ends a copy that faults.
    unsafe { warpstep_copy(address, address_of(&mut value), size_of::<T>()) }
}

/// Makes a part of the program's own copy, one byte after another. Says whether the addresses were good.
fn copy(to: u64, from: u64, size: u64) -> bool {
    // SAFETY: the program was about to store these bytes, and our handler ends a copy that faults.
    unsafe { warpstep_copy(to, from, size as usize) }
}

/// A stop makes `epoll_wait` and a few others fail with `EINTR`. This has the stopped thread call again instead.
pub fn restart_interrupted(thread: i32) {
    /// The kernel's own code for a call that goes on unless a handler runs.
    const ERESTARTNOHAND: i64 = 514;
    let mut registers = [0_i64; size_of::<libc::user_regs_struct>() / 8];
    let trace = |request: u32, registers: &mut [i64; 27]| {
        // SAFETY: the thread is stopped, and the array has the size of its registers.
        unsafe { syscall(libc::SYS_ptrace, [request.into(), thread as u64, 0, address_of(registers)]) == 0 }
    };
    let [result, number] = [libc::RAX, libc::ORIG_RAX].map(|index| index as usize);
    if trace(libc::PTRACE_GETREGS, &mut registers)
        && registers[number] >= 0
        && registers[result] == -i64::from(libc::EINTR)
    {
        registers[result] = -ERESTARTNOHAND;
        trace(libc::PTRACE_SETREGS, &mut registers);
    }
}

/// The flags of a call that makes a thread or a process.
pub fn clone_flags(number: c_long, first: u64) -> Option<u64> {
    match number {
        libc::SYS_fork | libc::SYS_vfork => Some(0),
        libc::SYS_clone => Some(first),
        libc::SYS_clone3 => Some(read(first).unwrap_or(0)),
        _ => None,
    }
}

/// A thread as a signal has found it, and as it will go on.
#[repr(transparent)]
pub struct Context(libc::ucontext_t);

impl Context {
    fn get(&self, register: libc::c_int) -> u64 {
        self.0.uc_mcontext.gregs[register as usize].cast_unsigned()
    }

    fn set(&mut self, register: libc::c_int, value: u64) {
        self.0.uc_mcontext.gregs[register as usize] = value.cast_signed();
    }

    /// After a system call, it is the next one.
    pub fn instruction(&self) -> u64 {
        self.get(REG_RIP)
    }

    pub fn stack(&self) -> u64 {
        self.get(REG_RSP)
    }

    pub fn mask(&mut self) -> &mut u64 {
        // SAFETY: the kernel's mask is the first word of the C library's.
        unsafe { &mut *(&raw mut self.0.uc_sigmask).cast() }
    }

    /// Whether each instruction is followed by a `SIGTRAP`.
    pub fn set_stepping(&mut self, is_on: bool) {
        self.set(REG_EFL, self.get(REG_EFL) & !TRAP_FLAG | if is_on { TRAP_FLAG } else { 0 });
    }

    /// Whether the fault is in [`read`] or [`write`].
    pub fn is_copying(&self) -> bool {
        self.instruction() == label!(warpstep_copying)
    }

    pub fn fail_copy(&mut self) {
        self.set(REG_RIP, label!(warpstep_copy_failed));
    }

    /// Whether the trap is that of [`Resumption::Telling`].
    pub fn has_made_call(&self) -> bool {
        self.instruction() == label!(warpstep_told)
    }

    /// The system call that was dispatched.
    pub fn call(&self) -> (c_long, [u64; 6]) {
        (
            self.get(REG_RAX).cast_signed(),
            [REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9].map(|it| self.get(it)),
        )
    }

    pub fn answer(&mut self, result: i64) {
        self.set(REG_RAX, result.cast_unsigned());
    }

    /// Has the thread make that call once the handler has returned.
    pub fn resume(&mut self, how: Resumption) {
        use Resumption::*;
        let next = self.instruction();
        let clone_stub = |first: u64| {
            let is_its = |site: &AtomicU64| {
                site.compare_exchange(0, next, SeqCst, SeqCst).err().is_none_or(|it| it == next)
            };
            let index = CLONE_RETURNS.iter().position(is_its);
            first
                + CLONE_STUB_BYTES
                    * index.unwrap_or_else(|| crate::stdio::die("too many places call clone")) as u64
        };
        self.set(REG_RCX, next);
        self.set(
            REG_RIP,
            match how {
                Plain => label!(warpstep_resume),
                Telling => label!(warpstep_resume_telling),
                SignalReturn => restorer(),
                NewThread => clone_stub(label!(warpstep_new_thread)),
                NewProcess => clone_stub(label!(warpstep_new_process)),
            },
        );
    }
}

/// How much of what an instruction accesses is meant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Exact,
    /// It may load more than the program uses.
    VectorLoad,
    /// Exact, but each element would take a step.
    Repeated,
}

/// How a thread makes a system call that has come to us.
#[derive(Clone, Copy)]
pub enum Resumption {
    Plain,
    /// With a trap afterwards.
    Telling,
    SignalReturn,
    NewThread,
    NewProcess,
}
