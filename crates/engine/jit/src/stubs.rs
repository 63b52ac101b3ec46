//! The few pieces of machine code that belong to no region.

use std::sync::OnceLock;

use ir::simd::Isa;

use crate::back_end;
use crate::masm::Register::{A, B, Frame, Shared, Warp, Windows};
use crate::masm::{Address, Condition, MacroAssembler, Register, ScalarOp, Text, Width};
use crate::scratch::{PASSED, Scratch, WarpContext, in_scratch, in_warp, lane_places};

pub struct Stubs(Text);

/// Gives the turn to the warp in its register.
fn resume(masm: &mut dyn MacroAssembler) {
    masm.load(Width::Wide, Frame, in_warp!(frame).into());
    masm.jump_through(in_warp!(resume));
}

pub fn resume_next_warp(masm: &mut dyn MacroAssembler) {
    masm.load_address(Warp, Address::at(Warp, size_of::<WarpContext>()));
    resume(masm);
}

/// Returns `A` from `Stubs::enter`.
pub fn leave(masm: &mut dyn MacroAssembler) {
    masm.store(Width::Wide, in_scratch!(current), Warp.into());
    masm.end_function();
}

impl Stubs {
    /// `None` if the system refuses executable memory. They have no vector instructions that depend on `isa`.
    pub fn get(isa: Isa) -> Option<&'static Stubs> {
        static STUBS: OnceLock<Option<Stubs>> = OnceLock::new();
        STUBS.get_or_init(|| Stubs::assemble(&mut *back_end::assembler(isa, lane_places()))).as_ref()
    }

    fn assemble(masm: &mut dyn MacroAssembler) -> Option<Stubs> {
        let labels @ [enter, pass, skip, wrap] = [(); 4].map(|()| masm.label());
        labels.into_iter().for_each(|label| masm.keep(label));
        masm.bind(enter);
        masm.begin_function();
        masm.load(Width::Wide, Warp, A.into());
        masm.load(Width::Wide, Register::Scratch, B.into());
        masm.load(Width::Wide, Windows, in_scratch!(windows).into());
        masm.load(Width::Wide, Shared, in_scratch!(shared).into());
        resume(masm);

        masm.bind(skip);
        resume_next_warp(masm);

        masm.bind(wrap);
        masm.operate(ScalarOp::Sub, Width::Word, in_scratch!(passes_left).into(), 1.into());
        masm.jump_if((Condition::Equal, Width::Word, in_scratch!(passes_left).into(), 0.into()), pass);
        masm.load_address(Warp, in_scratch!(warps));
        resume(masm);

        masm.bind(pass);
        masm.load(Width::Word, A, PASSED.into());
        leave(masm);
        masm.finish().map(Stubs)
    }

    /// Resumes the warp. Gives the site at which the code has stopped, or `STOPPED` or `PASSED`.
    ///
    /// # Safety
    /// The scratch must describe the block and the path. The warp, and in a chain all the block's, must have
    /// their frames and somewhere to resume that suits them.
    #[inline(always)]
    pub unsafe fn enter(&self, warp: *mut WarpContext, scratch: *mut Scratch) -> u32 {
        type Entry = unsafe extern "C" fn(*mut WarpContext, *mut Scratch) -> u32;
        // SAFETY: `assemble` has written such a function, and the caller vouches for its arguments.
        unsafe { std::mem::transmute::<*const u8, Entry>(self.0.kept(0))(warp, scratch) }
    }

    /// For a warp that must first be found a region.
    #[inline(always)]
    pub fn pass(&self) -> *const u8 {
        self.0.kept(1)
    }

    /// For a warp that has exited.
    #[inline(always)]
    pub fn skip(&self) -> *const u8 {
        self.0.kept(2)
    }

    /// For the place after a block's last warp.
    #[inline(always)]
    pub fn wrap(&self) -> *const u8 {
        self.0.kept(3)
    }
}
