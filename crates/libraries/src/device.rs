//! A routine's way to device memory. Each access is checked for its bounds, for unset inputs and for races.
//!
//! A method takes one array or several, whose elements then lie end to end on the host.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Pod;

use crate::arrays::{Array, Scalar};
use crate::errors::{Error, Result};
use crate::numbers::Number;
use crate::shim::{self, Buffer, Elements};

/// A larger read has its bounds checked before it is given room.
const SMALL: usize = 1 << 20;

/// Only a routine has one.
pub struct Device(());

impl AsRef<[Array]> for Array {
    fn as_ref(&self) -> &[Array] {
        std::slice::from_ref(self)
    }
}

fn places(arrays: &[Array]) -> Vec<Elements<'static>> {
    arrays.iter().map(Array::place).collect()
}

/// Zeros, or an error if the host has no room for them.
pub fn zeros<T: Pod>(count: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(count).map_err(|()| Error::OutOfMemory)
}

impl Device {
    pub fn for_routine() -> Device {
        Device(())
    }

    /// Checks an output's bounds, before the work that its size implies.
    pub fn will_write(&self, arrays: impl AsRef<[Array]>) -> Result {
        shim::access(&places(arrays.as_ref()), Buffer::None { writes: true }).map(drop)
    }

    pub fn will_read(&self, arrays: impl AsRef<[Array]>) -> Result {
        shim::access(&places(arrays.as_ref()), Buffer::None { writes: false }).map(drop)
    }

    /// Writes a small workspace, as NVIDIA's library would, and leaves it unset. No two calls write the same.
    pub fn scribble(&self, workspaces: impl AsRef<[Array]>) -> Result {
        static CALLS: AtomicU64 = AtomicU64::new(1);
        let len = workspaces.as_ref().iter().map(|it| it.len() * it.kind.size()).sum();
        let bytes = CALLS.fetch_add(1, Relaxed).to_le_bytes().into_iter().cycle().take(len).collect();
        self.discard(workspaces, bytes)
    }

    /// Writes bytes that the program may not use.
    pub fn discard(&self, arrays: impl AsRef<[Array]>, bytes: Vec<u8>) -> Result {
        self.put(arrays, &Carried { unset: Some(vec![1; bytes.len()]), bytes })
    }

    fn room<T: Pod>(&self, arrays: &[Array]) -> Result<Vec<T>> {
        let bytes =
            arrays.iter().map(|it| it.len().saturating_mul(it.kind.size())).fold(0, usize::saturating_add);
        if bytes > SMALL {
            self.will_read(arrays)?;
        }
        zeros(bytes / size_of::<T>())
    }

    /// The elements' bits, as they are.
    pub fn read<T: Pod>(&self, arrays: impl AsRef<[Array]>) -> Result<Vec<T>> {
        let mut values = self.room(arrays.as_ref())?;
        shim::access(&places(arrays.as_ref()), Buffer::Read(bytemuck::cast_slice_mut(&mut values), None))?;
        Ok(values)
    }

    pub fn write<T: Pod>(&self, arrays: impl AsRef<[Array]>, values: &[T]) -> Result {
        shim::access(&places(arrays.as_ref()), Buffer::Write(bytemuck::cast_slice(values), None)).map(drop)
    }

    /// The elements' values. All the arrays have one type.
    pub fn load<N: Number>(&self, arrays: impl AsRef<[Array]>) -> Result<Vec<N>> {
        match arrays.as_ref().first().map(|array| array.kind).filter(|&kind| kind != N::KIND) {
            Some(kind) => Ok(kind.decode(&self.read(arrays)?)),
            None => self.read(arrays),
        }
    }

    pub fn store<N: Number>(&self, arrays: impl AsRef<[Array]>, values: &[N]) -> Result {
        match arrays.as_ref().first().map(|array| array.kind).filter(|&kind| kind != N::KIND) {
            Some(kind) => self.write(arrays, &kind.encode(values)),
            None => self.write(arrays, values),
        }
    }

    pub fn scalar<N: Number>(&self, scalar: &Scalar) -> Result<N> {
        match scalar {
            Scalar::Host(value) => Ok(N::of(*value)),
            Scalar::Device(array) => Ok(self.load(array)?[0]),
        }
    }

    /// Reads bytes that are only moved, or of which only some will be used. Unset ones are no finding, until
    /// `read` meets them.
    pub fn carry(&self, arrays: impl AsRef<[Array]>) -> Result<Carried> {
        let mut bytes = self.room(arrays.as_ref())?;
        let mut marks = zeros(bytes.len())?;
        let has_unset = shim::access(&places(arrays.as_ref()), Buffer::Read(&mut bytes, Some(&mut marks)))?;
        Ok(Carried { bytes, unset: has_unset.then_some(marks) })
    }

    /// Writes bytes, and leaves those unset that were.
    pub fn put(&self, arrays: impl AsRef<[Array]>, carried: &Carried) -> Result {
        shim::access(&places(arrays.as_ref()), Buffer::Write(&carried.bytes, carried.unset.as_deref()))
            .map(drop)
    }
}

pub struct Carried {
    pub bytes: Vec<u8>,
    /// A mark for each byte, nonzero if it is unset. `None` if all are set.
    pub unset: Option<Vec<u8>>,
}

impl Carried {
    /// The elements of `size` bytes at these places, in this order.
    pub fn gathered(&self, size: usize, places: impl Iterator<Item = usize> + Clone) -> Carried {
        let gather =
            |all: &Vec<u8>| places.clone().flat_map(|at| &all[at * size..][..size]).copied().collect();
        Carried { bytes: gather(&self.bytes), unset: self.unset.as_ref().map(gather) }
    }
}
