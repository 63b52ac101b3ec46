//! The types of the C interface.
//!
//! [`In`] and [`Out`] can only come from a caller, whose side of the contract is that a pointer is null or
//! valid for what the function's manual says. Neither is `Send`, so no routine can keep one.

use std::ffi::{CStr, c_char};
use std::fmt;

use crate::errors::{Error, Result};
use crate::numbers::DataType;

/// An address that nothing here dereferences: device memory, a stream, or one of our objects.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
#[repr(transparent)]
pub struct Pointer(pub u64);

pub type Handle = Pointer;
pub type Stream = Pointer;

impl Pointer {
    pub fn is_null(self) -> bool {
        self.0 == 0
    }
}

/// Values in the caller's memory.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct In<T>(*const T);

/// A place for results in the caller's memory.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Out<T>(*mut T);

fn not_null(is_null: bool) -> Result {
    if is_null { Err(Error::Invalid("a pointer to the host's memory is null".to_owned())) } else { Ok(()) }
}

impl<T: Copy> In<T> {
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// For an argument that a pointer mode puts on the device.
    pub fn on_device(self) -> Pointer {
        Pointer(self.0 as u64)
    }

    pub fn cast<U>(self) -> In<U> {
        In(self.0.cast())
    }

    /// An element of the array that this starts.
    pub fn offset(self, index: usize) -> In<T> {
        if self.is_null() { self } else { In(self.0.wrapping_add(index)) }
    }

    pub fn get(self) -> Result<T> {
        self.at(0)
    }

    pub fn at(self, index: usize) -> Result<T> {
        not_null(self.is_null())?;
        // SAFETY: the caller's contract; see the head of this module.
        Ok(unsafe { self.0.add(index).read_unaligned() })
    }

    pub fn to_vec(self, count: usize) -> Result<Vec<T>> {
        (0..count).map(|index| self.at(index)).collect()
    }
}

impl In<c_char> {
    pub fn string(self) -> Result<String> {
        not_null(self.is_null())?;
        // SAFETY: the caller's contract.
        Ok(unsafe { CStr::from_ptr(self.0) }.to_string_lossy().into_owned())
    }
}

impl<T: Copy> Out<T> {
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn as_in(self) -> In<T> {
        In(self.0)
    }

    pub fn cast<U>(self) -> Out<U> {
        Out(self.0.cast())
    }

    pub fn offset(self, index: usize) -> Out<T> {
        Out(self.as_in().offset(index).0.cast_mut())
    }

    pub fn set(self, value: T) -> Result {
        self.set_all(&[value])
    }

    pub fn set_all(self, values: &[T]) -> Result {
        not_null(self.is_null() && !values.is_empty())?;
        // SAFETY: the caller's contract.
        values
            .iter()
            .enumerate()
            .for_each(|(index, &value)| unsafe { self.0.add(index).write_unaligned(value) });
        Ok(())
    }

    /// For a result that the caller may not want.
    pub fn offer(self, value: T) {
        let _ = self.set(value);
    }
}

impl fmt::Debug for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl<T> fmt::Debug for In<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Pointer(self.0 as u64).fmt(f)
    }
}

impl<T> fmt::Debug for Out<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Pointer(self.0 as u64).fmt(f)
    }
}

/// An `int`, which is an `int64_t` in a function whose name ends in `_64`. The body gets an `i64`.
/// Either takes one register or one slot of the stack, whose upper half an `int` leaves undefined.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Int(pub i64);

/// A `float` or a `double`, or a complex number's real part, as the function's type says. Each starts a register.
#[derive(Debug, Clone, Copy)]
#[repr(transparent)]
pub struct Float(f64);

impl Float {
    pub fn value(self, kind: DataType) -> f64 {
        if kind.real() == DataType::F32 { f32::from_bits(self.0.to_bits() as u32).into() } else { self.0 }
    }
}

/// The C library's has a version from glibc 2.35, which would keep the packages from older systems.
#[unsafe(no_mangle)]
extern "C" fn hypot(x: f64, y: f64) -> f64 {
    libm::hypot(x, y)
}
