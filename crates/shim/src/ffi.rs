//! The types of the C interface.
//!
//! [`In`] and [`Out`] come from a caller, whose side of the contract is that a pointer is null or valid for
//! what the function's documentation says, until the call returns. That is their lifetime, and what makes
//! their methods safe. Neither leaves its thread, and every other way to get one is `unsafe`.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::fmt::{self, Formatter};
use std::marker::PhantomData;

use crate::errors::{Error, Result};

/// A context, stream, event, library or kernel, or an address that nothing here dereferences.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
#[repr(transparent)]
pub struct Handle(pub u64);

impl Handle {
    pub const NULL: Handle = Handle(0);

    /// For memory of ours that the program is told of, and that nothing here reads through this.
    pub fn to<T>(values: &[T]) -> Pointer {
        Handle(values.as_ptr().expose_provenance() as u64)
    }
}

/// An address on the device or on the host.
pub type Pointer = Handle;
pub type Text<'a> = In<'a, c_char>;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct In<'a, T>(*const T, PhantomData<&'a ()>);

impl<'a, T: Copy> In<'a, T> {
    pub const NULL: Self = In(std::ptr::null(), PhantomData);

    /// For a call that this library makes itself.
    ///
    /// # Safety
    /// `values` must be what the documentation of that call's function asks for.
    pub unsafe fn of(values: &'a [T]) -> Self {
        In(values.as_ptr(), PhantomData)
    }

    /// For an address that has been kept from an earlier call.
    ///
    /// # Safety
    /// It must be null, or valid for this lifetime as it was for that call.
    pub unsafe fn kept(address: Pointer) -> Self {
        In(host_memory(address.0).cast_const().cast(), PhantomData)
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn address(self) -> u64 {
        self.0.expose_provenance() as u64
    }

    pub fn get(self) -> Result<T> {
        self.at(0)
    }

    pub fn at(self, index: usize) -> Result<T> {
        // SAFETY: the caller's contract; see the head of this module.
        (!self.is_null()).then(|| unsafe { self.0.add(index).read_unaligned() }).ok_or(Error::InvalidValue)
    }

    /// For an argument whose type depends on other arguments.
    pub fn cast<U>(self) -> In<'a, U> {
        In(self.0.cast(), PhantomData)
    }

    pub fn bytes(self, len: usize) -> Result<&'a [u8]> {
        if self.is_null() || isize::try_from(len).is_err() {
            return Err(Error::InvalidValue);
        }
        // SAFETY: the caller's contract.
        Ok(unsafe { std::slice::from_raw_parts(self.0.cast(), len) })
    }

    pub fn c_str(self) -> Result<&'a CStr> {
        // SAFETY: the caller's contract.
        (!self.is_null()).then(|| unsafe { CStr::from_ptr(self.0.cast()) }).ok_or(Error::InvalidValue)
    }

    pub fn string(self) -> Result<String> {
        Ok(self.c_str()?.to_string_lossy().into_owned())
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Out<'a, T>(*mut T, PhantomData<&'a Cell<()>>);

impl<'a, T: Copy> Out<'a, T> {
    pub const NULL: Self = Out(std::ptr::null_mut(), PhantomData);

    /// # Safety
    /// As for [`In::of`].
    pub unsafe fn of(values: &'a mut [T]) -> Self {
        Out(values.as_mut_ptr(), PhantomData)
    }

    /// # Safety
    /// As for [`In::kept`].
    pub unsafe fn kept(address: Pointer) -> Self {
        Out(host_memory(address.0).cast(), PhantomData)
    }

    pub fn address(self) -> Pointer {
        Handle(self.0.expose_provenance() as u64)
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// Refuses a null pointer before the call has any effect.
    pub fn required(self) -> Result<Self> {
        if self.is_null() { Err(Error::InvalidValue) } else { Ok(self) }
    }

    pub fn set(self, value: T) -> Result {
        self.set_at(0, value)
    }

    pub fn set_at(self, index: usize, value: T) -> Result {
        self.required()?;
        // SAFETY: the caller's contract.
        unsafe { self.0.add(index).write_unaligned(value) };
        Ok(())
    }

    /// An element of the array that this starts.
    pub fn offset(self, index: usize) -> Self {
        if self.is_null() { self } else { Out(self.0.wrapping_add(index), PhantomData) }
    }

    /// For a result that the caller may not want.
    pub fn offer(self, value: T) {
        let _ = self.set(value);
    }

    pub fn as_in(self) -> In<'a, T> {
        In(self.0, PhantomData)
    }

    pub fn cast<U>(self) -> Out<'a, U> {
        Out(self.0.cast(), PhantomData)
    }

    pub fn set_bytes(self, bytes: &[u8]) -> Result {
        bytes.iter().enumerate().try_for_each(|(index, &byte)| self.cast().set_at(index, byte))
    }

    /// Writes as much of the text as fits with its NUL, and says how many bytes that took.
    pub fn set_text(self, text: &str, capacity: usize) -> Result<usize> {
        let len = text.len().min(capacity.checked_sub(1).ok_or(Error::InvalidValue)?);
        self.set_bytes(&[&text.as_bytes()[..len], &[0]].concat())?;
        Ok(len + 1)
    }
}

/// Memory that the caller has named for a copy, and that the device has said is not its own.
pub fn host_memory(address: u64) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Dim3(pub u32, pub u32, pub u32);

/// `cudaExtent`, or `cudaPos`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Extent3 {
    pub width: u64,
    pub height: u64,
    pub depth: u64,
}

/// `cudaPitchedPtr`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PitchedPointer {
    pub pointer: Pointer,
    pub pitch: u64,
    pub width: u64,
    pub height: u64,
}

/// `cudaMemLocation`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Location {
    pub kind: u32,
    pub id: i32,
}

/// How the log shows an argument. What a pointer points to is read only after a call that worked.
pub trait Show {
    fn show(&self, f: &mut Formatter, worked: bool) -> fmt::Result;
}

macro_rules! show {
    ($($($type:ty),+: |$value:ident| $format:tt;)*) => {$($(
        impl Show for $type {
            fn show(&self, f: &mut Formatter, _: bool) -> fmt::Result {
                let $value = self;
                f.write_fmt(format_args! $format)
            }
        }
    )+)*};
}

show! {
    u8, u16, i32, u32, u64, usize, f32: |number| ("{}", number);
    Handle: |handle| ("{:#x}", handle.0);
    Dim3: |d| ("({},{},{})", d.0, d.1, d.2);
    Extent3: |extent| ("({},{},{})", extent.width, extent.height, extent.depth);
    PitchedPointer: |p| ("({:#x},{},{},{})", p.pointer.0, p.pitch, p.width, p.height);
    Location: |location| ("({},{})", location.kind, location.id);
}

impl<T: Copy> Show for In<'_, T> {
    fn show(&self, f: &mut Formatter, worked: bool) -> fmt::Result {
        Handle(self.address()).show(f, worked)
    }
}

/// A name or a path, as opposed to bytes.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Name<'a>(pub Text<'a>);

impl Show for Name<'_> {
    fn show(&self, f: &mut Formatter, worked: bool) -> fmt::Result {
        match self.0.c_str() {
            Ok(text) => write!(f, "{text:?}"),
            Err(_) => self.0.show(f, worked),
        }
    }
}

/// An array or a structure that a call fills. The log shows only its address.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Buffer<'a, T = u8>(pub Out<'a, T>);

impl<T: Copy> Show for Buffer<'_, T> {
    fn show(&self, f: &mut Formatter, worked: bool) -> fmt::Result {
        self.0.as_in().show(f, worked)
    }
}

impl<T: Copy + Show> Show for Out<'_, T> {
    fn show(&self, f: &mut Formatter, worked: bool) -> fmt::Result {
        match worked.then(|| self.as_in().get()) {
            Some(Ok(value)) => write!(f, "&{}", fmt::from_fn(|f| value.show(f, worked))),
            _ => self.as_in().show(f, worked),
        }
    }
}

crate::layouts::layouts! {
    [Dim3] == "dim3" in .. => { 0: "x", 1: "y", 2: "z" }
    [Extent3] == "cudaExtent" in .. => { width: "width", height: "height", depth: "depth" }
    [Extent3] == "hipExtent" in .. => { width: "width", height: "height", depth: "depth" }
    [PitchedPointer] == "cudaPitchedPtr" in .. => {
        pointer: "ptr", pitch: "pitch", width: "xsize", height: "ysize",
    }
    [PitchedPointer] == "hipPitchedPtr" in .. => {
        pointer: "ptr", pitch: "pitch", width: "xsize", height: "ysize",
    }
    [Location] == "cudaMemLocation" in .. => { kind: "type", id: "id" }
    [Location] == "hipMemLocation" in .. => { kind: "type", id: "id" }
    [Location] == "CUmemLocation" in .. => { kind: "type", id: "id" }
}
