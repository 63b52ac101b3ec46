//! Where an operand's elements lie in device memory.

use std::ffi::CStr;

use crate::errors::{Result, count, require};
use crate::ffi::{In, Pointer};
use crate::numbers::{C64, DataType};
use crate::runtime;
use crate::shim::Elements;

/// On the host its elements lie end to end, with the first axis fastest.
#[derive(Debug, Clone)]
pub struct Array {
    /// What the manual calls it.
    pub name: &'static CStr,
    pub address: Pointer,
    pub kind: DataType,
    /// Each is a count, and a stride in elements.
    pub axes: Vec<(usize, usize)>,
}

impl Array {
    /// One element.
    pub fn new(name: &'static CStr, address: Pointer, kind: DataType) -> Array {
        Array { name, address, kind, axes: Vec::new() }
    }

    /// Elements that lie end to end.
    pub fn dense(name: &'static CStr, address: Pointer, kind: DataType, count: usize) -> Array {
        Array::new(name, address, kind).repeated(count, 1)
    }

    /// In column-major order, after a check of the leading dimension.
    pub fn matrix(
        name: &'static CStr,
        address: Pointer,
        kind: DataType,
        [rows, columns]: [usize; 2],
        leading: impl Into<i64>,
    ) -> Result<Array> {
        let what = format!("the leading dimension of {}", name.to_string_lossy());
        let leading = count(&what, leading)?;
        require(leading >= rows.max(1), &format!("{what} is less than {}", rows.max(1)))?;
        Ok(Array::dense(name, address, kind, rows).repeated(columns, leading))
    }

    /// With another axis, which is the slowest.
    pub fn repeated(mut self, count: usize, stride: usize) -> Array {
        self.axes.push((count, stride));
        self
    }

    /// The same shape, so many elements further on.
    pub fn shifted(&self, elements: i64) -> Array {
        let bytes = elements.wrapping_mul(self.kind.size() as i64);
        Array { address: Pointer(self.address.0.wrapping_add_signed(bytes)), ..self.clone() }
    }

    /// Elements that lie end to end, from so many after its start.
    pub fn run(&self, start: usize, count: usize) -> Array {
        Array { axes: vec![(count, 1)], ..self.shifted(start as i64) }
    }

    /// Of a matrix: the runs of its columns that a band has. The rest may be unset.
    pub fn columns_in(&self, band: Band) -> Vec<Array> {
        let [(rows, _), (columns, leading)] = [self.axes[0], self.axes[1]];
        let column = |at: usize| {
            let rows = band.rows(at, rows);
            self.run(at.wrapping_mul(leading).wrapping_add(rows.start), rows.len())
        };
        (0..columns).map(column).collect()
    }

    /// The count of its elements, saturating.
    pub fn len(&self) -> usize {
        self.axes.iter().map(|axis| axis.0).fold(1, usize::saturating_mul)
    }

    pub fn place(&self) -> Elements<'static> {
        let size = self.kind.size() as u64;
        let axes =
            self.axes.iter().map(|&(count, stride)| [count as u64, size.saturating_mul(stride as u64)]);
        let alignment = self.kind.real().size() as u32;
        Elements { name: self.name, address: self.address.0, size, alignment, axes: axes.collect() }
    }
}

/// The diagonals of a matrix that are stored.
#[derive(Clone, Copy)]
pub struct Band {
    /// How many there are below the main one, and above it.
    pub reach: [usize; 2],
    /// For a triangle whose main diagonal is taken to hold ones: whether it is the upper one.
    pub unit_upper: Option<bool>,
}

impl Band {
    pub fn triangle(is_upper: bool, is_unit: bool) -> Band {
        Band {
            reach: if is_upper { [0, usize::MAX] } else { [usize::MAX, 0] },
            unit_upper: is_unit.then_some(is_upper),
        }
    }

    /// Those that are stored, in a column of so many.
    pub fn rows(self, column: usize, rows: usize) -> std::ops::Range<usize> {
        let (first, end) = (column.saturating_sub(self.reach[1]), (column + 1).saturating_add(self.reach[0]));
        let (first, end) = match self.unit_upper {
            None => (first, end),
            Some(true) => (first, column),
            Some(false) => (column + 1, end),
        };
        first.min(rows)..end.min(rows)
    }
}

/// A factor such as alpha. One on the host is read by the call, and one on the device in the stream's turn.
#[derive(Debug, Clone)]
pub enum Scalar {
    Host(C64),
    Device(Array),
}

impl Scalar {
    pub fn new(name: &'static CStr, at: In<u8>, kind: DataType, is_on_device: bool) -> Result<Scalar> {
        require(!at.is_null(), &format!("{} is null", name.to_string_lossy()))?;
        if is_on_device {
            return Ok(Scalar::Device(Array::new(name, at.on_device(), kind)));
        }
        require_on_host(name, at.on_device())?;
        Ok(Scalar::Host(kind.decode(&at.to_vec(kind.size())?)[0]))
    }
}

/// For a pointer that the pointer mode puts on the host. NVIDIA's library would crash on another.
pub fn require_on_host(name: &CStr, address: Pointer) -> Result {
    let fault = format!("{} is in device memory, and the pointer mode is the host's", name.to_string_lossy());
    require(!runtime::is_device_only(address), &fault)
}
