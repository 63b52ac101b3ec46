//! Descriptors, each of which is a set of numbered attributes.

use std::collections::BTreeMap;

use crate::call::{Call, api};
use crate::cublas::CUBLAS;
use crate::errors::{Error, Result, lacks, require};
use crate::ffi::{Handle, In, Out};
use crate::handles::Handles;

/// An attribute's number, its size in bytes, and its default.
#[derive(Clone, Copy)]
pub struct Attribute(pub u32, pub usize, pub i64);

/// A kind of descriptor, with its attributes as constants.
macro_rules! descriptors {
    ($($module:ident { $($name:ident = $number:literal: $size:literal $(or $default:expr)?,)* })*) => {$(
        pub mod $module {
            use super::{Attribute, Kind};
            $(pub const $name: Attribute = Attribute($number, $size, 0 $(+ $default)?);)*
            pub static KIND: Kind = Kind { attributes: &[$($name),*], live: super::Handles::new() };
        }
    )*};
}

descriptors! {
    layout {
        TYPE = 0: 4, ORDER = 1: 4, ROWS = 2: 8, COLUMNS = 3: 8, LEADING = 4: 8, BATCH_COUNT = 5: 4 or 1,
        BATCH_STRIDE = 6: 8, PLANE_OFFSET = 7: 8, BATCH_MODE = 8: 4,
    }
    operation {
        COMPUTE_TYPE = 0: 4, SCALE_TYPE = 1: 4, POINTER_MODE = 2: 4, TRANSA = 3: 4, TRANSB = 4: 4, TRANSC = 5: 4,
        FILL_MODE = 6: 4 or 2, EPILOGUE = 7: 4 or 1, BIAS = 8: 8, BIAS_STRIDE = 10: 8, AUX = 11: 8, AUX_LEADING = 12: 8,
        AUX_STRIDE = 13: 8, ALPHA_STRIDE = 14: 8, SM_COUNT = 15: 4, A_SCALE = 17: 8, B_SCALE = 18: 8, C_SCALE = 19: 8,
        D_SCALE = 20: 8, D_AMAX = 21: 8, AUX_TYPE = 22: 4 or -1, AUX_SCALE = 23: 8, AUX_AMAX = 24: 8, FAST_ACCUM = 25: 1,
        BIAS_TYPE = 26: 4 or -1, A_SCALE_MODE = 31: 4, B_SCALE_MODE = 32: 4, C_SCALE_MODE = 33: 4, D_SCALE_MODE = 34: 4,
        AUX_SCALE_MODE = 35: 4,
    }
    transform { SCALE_TYPE = 0: 4, POINTER_MODE = 1: 4, TRANSA = 2: 4, TRANSB = 3: 4, }
    preference {
        SEARCH_MODE = 0: 4, WORKSPACE = 1: 8, REDUCTIONS = 3: 4 or 7, ALIGNMENT_A = 5: 4 or 256, ALIGNMENT_B = 6: 4 or 256,
        ALIGNMENT_C = 7: 4 or 256, ALIGNMENT_D = 8: 4 or 256, WAVES = 9: 4, IMPLEMENTATIONS = 12: 8 or -1,
    }
}

pub struct Kind {
    attributes: &'static [Attribute],
    live: Handles<Descriptor>,
}

#[derive(Clone, Default)]
pub struct Descriptor(BTreeMap<u32, i64>);

impl Descriptor {
    fn with(values: &[(Attribute, i64)]) -> Descriptor {
        Descriptor(values.iter().map(|&(attribute, value)| (attribute.0, value)).collect())
    }

    pub fn get(&self, Attribute(number, _, default): Attribute) -> i64 {
        self.0.get(&number).copied().unwrap_or(default)
    }
}

impl Kind {
    pub fn get(&self, handle: Handle) -> Result<Descriptor> {
        self.live.get(handle).map_err(|_| Error::Invalid("a descriptor is no live one".to_owned()))
    }

    fn of(call: Call) -> &'static Kind {
        match &call.name()["cublasLt".len()..] {
            name if name.starts_with("MatrixLayout") => &layout::KIND,
            name if name.starts_with("MatrixTransform") => &transform::KIND,
            name if name.starts_with("MatmulDesc") => &operation::KIND,
            _ => &preference::KIND,
        }
    }

    fn attribute(&self, number: u32) -> Result<Attribute> {
        let known = self.attributes.iter().find(|attribute| attribute.0 == number);
        known.map_or_else(|| lacks(format!("with attribute {number}")), |attribute| Ok(*attribute))
    }
}

/// An attribute's value from the caller's bytes, with its sign.
pub fn take_value(size: usize, (bytes, given): (In<u8>, usize)) -> Result<i64> {
    require(given == size, &format!("sizeInBytes is not the attribute's {size}"))?;
    let mut word = [0; 8];
    word[8 - size..].copy_from_slice(&bytes.to_vec(size)?);
    Ok(i64::from_le_bytes(word) >> (64 - 8 * size))
}

/// With no room, it only tells the size.
pub fn give_value(value: &[u8], (bytes, room): (Out<u8>, usize), written: Out<usize>) -> Result {
    if room == 0 {
        return written.set(value.len());
    }
    require(room == value.len(), &format!("sizeInBytes is not the attribute's {}", value.len()))?;
    written.offer(room);
    bytes.set_all(value)
}

fn of_layout(kind: u32, rows: i64, columns: i64, leading: i64) -> Descriptor {
    Descriptor::with(&[
        (layout::TYPE, kind.into()),
        (layout::ROWS, rows),
        (layout::COLUMNS, columns),
        (layout::LEADING, leading),
    ])
}

fn of_operation(compute_type: u32, scale_type: u32) -> Descriptor {
    Descriptor::with(&[
        (operation::COMPUTE_TYPE, compute_type.into()),
        (operation::SCALE_TYPE, scale_type.into()),
    ])
}

fn of_transform(scale_type: u32) -> Descriptor {
    Descriptor::with(&[(transform::SCALE_TYPE, scale_type.into())])
}

api! { CUBLAS:
    fn cublasLtMatrixLayoutCreate(_, handle: Out<Handle>, kind: u32, rows: i64, columns: i64, ld: i64) {
        layout::KIND.live.create(handle, of_layout(kind, rows, columns, ld))
    }

    fn cublasLtMatmulDescCreate(_, handle: Out<Handle>, compute_type: u32, scale_type: u32) {
        operation::KIND.live.create(handle, of_operation(compute_type, scale_type))
    }

    fn cublasLtMatrixTransformDescCreate(_, handle: Out<Handle>, scale_type: u32) {
        transform::KIND.live.create(handle, of_transform(scale_type))
    }

    fn cublasLtMatmulPreferenceCreate(_, handle: Out<Handle>) {
        preference::KIND.live.create(handle, Descriptor::default())
    }

    /// One in the caller's memory is known by its address.
    fn cublasLtMatrixLayoutInit_internal(_, handle: Handle, _size: usize, kind: u32, rows: i64, columns: i64, ld: i64) {
        layout::KIND.live.place(handle, of_layout(kind, rows, columns, ld))
    }

    fn cublasLtMatmulDescInit_internal(_, handle: Handle, _size: usize, compute_type: u32, scale_type: u32) {
        operation::KIND.live.place(handle, of_operation(compute_type, scale_type))
    }

    fn cublasLtMatrixTransformDescInit_internal(_, handle: Handle, _size: usize, scale_type: u32) {
        transform::KIND.live.place(handle, of_transform(scale_type))
    }

    fn cublasLtMatmulPreferenceInit_internal(_, handle: Handle, _size: usize) {
        preference::KIND.live.place(handle, Descriptor::default())
    }

    fn cublasLtMatrixLayoutDestroy | cublasLtMatmulDescDestroy | cublasLtMatrixTransformDescDestroy | cublasLtMatmulPreferenceDestroy(
        call, handle: Handle,
    ) {
        if handle.is_null() { Ok(()) } else { Kind::of(call).live.destroy(handle) }
    }

    fn cublasLtMatrixLayoutSetAttribute | cublasLtMatmulDescSetAttribute | cublasLtMatrixTransformDescSetAttribute
        | cublasLtMatmulPreferenceSetAttribute(call, handle: Handle, attribute: u32, buffer: In<u8>, size: usize) {
        let kind = Kind::of(call);
        kind.get(handle)?;
        let value = take_value(kind.attribute(attribute)?.1, (buffer, size))?;
        kind.live.with(handle, |descriptor| descriptor.0.insert(attribute, value)).map(drop)
    }

    fn cublasLtMatrixLayoutGetAttribute | cublasLtMatmulDescGetAttribute | cublasLtMatrixTransformDescGetAttribute
        | cublasLtMatmulPreferenceGetAttribute(call, handle: Handle, attribute: u32, buffer: Out<u8>, size: usize, written: Out<usize>) {
        let (descriptor, attribute) = (Kind::of(call).get(handle)?, Kind::of(call).attribute(attribute)?);
        give_value(&descriptor.get(attribute).to_le_bytes()[..attribute.1], (buffer, size), written)
    }
}
