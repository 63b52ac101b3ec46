//! A cuSPARSE handle, the older API's `cusparseMatDescr_t`, and the arguments that many functions share.

use std::ffi::CStr;

use super::CUSPARSE;
use crate::arrays::{Array, Scalar, require_on_host};
use crate::call::{Call, api};
use crate::device::Device;
use crate::errors::{Error, Result, require};
use crate::ffi::{Handle, In, Out, Pointer, Stream};
use crate::handles::Handles;
use crate::numbers::{C64, DataType};
use crate::shim;

/// The bytes that we ask for. Programs share one buffer between calls, so all ask for the same.
pub const WORKSPACE: usize = 128;

#[derive(Clone, Copy, Default)]
pub struct Sparse {
    pub stream: Stream,
    scalars_on_device: bool,
}

static CONTEXTS: Handles<Sparse> = Handles::new();

pub fn workspace(buffer: Pointer) -> Array {
    Array::dense(c"buffer", buffer, DataType::U8, WORKSPACE)
}

/// For functions for which NVIDIA's library often needs none, so that programs leave it out.
pub fn optional_workspace(buffer: Pointer) -> Array {
    workspace(buffer).run(0, if buffer.is_null() { 0 } else { WORKSPACE })
}

/// Answers a query for a buffer's size.
pub fn workspace_size(handle: Handle, size: Out<usize>) -> Result {
    Sparse::of(handle)?;
    size.set(WORKSPACE)
}

impl Sparse {
    pub fn of(handle: Handle) -> Result<Sparse> {
        let status = (1, "CUSPARSE_STATUS_NOT_INITIALIZED");
        CONTEXTS.get(handle).map_err(|_| Error::Other(status, "the handle is no live one".to_owned()))
    }

    pub fn scalar(self, name: &'static CStr, at: In<u8>, kind: DataType) -> Result<Scalar> {
        Scalar::new(name, at, kind, self.scalars_on_device)
    }

    /// Alpha and beta.
    pub fn factors(self, alpha: In<u8>, beta: In<u8>, kind: DataType) -> Result<[Scalar; 2]> {
        Ok([self.scalar(c"alpha", alpha, kind)?, self.scalar(c"beta", beta, kind)?])
    }

    /// Enqueues a routine, which uses its workspace.
    pub fn enqueue(
        self,
        call: Call,
        workspace: Array,
        routine: impl Fn(&Device) -> Result + Send + Sync + 'static,
    ) -> Result {
        call.enqueue(self.stream, move |device| device.scribble(&workspace).and_then(|()| routine(device)))
    }

    /// Runs a routine whose result is one number, and puts that where the pointer mode says, if anywhere.
    pub fn give(
        self,
        call: Call,
        (name, result, kind): (&'static CStr, Out<u8>, DataType),
        routine: impl Fn(&Device) -> Result<C64> + Send + Sync + 'static,
    ) -> Result {
        let place = Array::new(name, result.as_in().on_device(), kind);
        if result.is_null() {
            return call.enqueue(self.stream, move |device| routine(device).map(drop));
        }
        if self.scalars_on_device {
            return call.enqueue(self.stream, move |device| device.store(&place, &[routine(device)?]));
        }
        require_on_host(name, place.address)?;
        result.set_all(&kind.encode(&[call.compute(self.stream, routine)?]))
    }

    /// The same, for a count of elements.
    pub fn give_count(
        self,
        call: Call,
        total: Out<u8>,
        routine: impl Fn(&Device) -> Result<usize> + Send + Sync + 'static,
    ) -> Result {
        self.give(call, (c"nnzTotal", total, DataType::I32), move |device| {
            Ok((routine(device)? as f64).into())
        })
    }
}

/// An enumeration whose two values are 0 and 1.
pub fn flag(name: &str, value: u32) -> Result<bool> {
    require(value <= 1, &format!("{name} is neither of its two values")).map(|()| value == 1)
}

/// `cusparseOperation_t`
#[derive(Clone, Copy, Default)]
pub struct Operation {
    pub transposes: bool,
    pub conjugates: bool,
}

impl Operation {
    pub fn of(code: u32) -> Result<Operation> {
        require(code <= 2, "an operation is no cusparseOperation_t")?;
        Ok(Operation { transposes: code > 0, conjugates: code == 2 })
    }
}

pub fn refuse_unless(holds: bool, fault: &str) -> Result {
    if holds { Ok(()) } else { Err(Error::NotSupported(fault.to_owned())) }
}

/// The type to compute in is the result's, or single precision for a half's, and no input is wider.
pub fn compute_type(code: u32, inputs: &[DataType], result: DataType) -> Result<DataType> {
    let compute = DataType::of(code)?;
    let is_half = matches!(result.real(), DataType::F16 | DataType::BF16);
    let widens = is_half && compute.real() == DataType::F32 && compute.is_complex() == result.is_complex();
    let fits = |input: &DataType| {
        input.real().size() <= compute.real().size() && (compute.is_complex() || !input.is_complex())
    };
    let fault = "computeType and the operands' types are no combination that cuSPARSE has";
    refuse_unless((compute == result || widens) && inputs.iter().all(fits), fault).map(|()| compute)
}

/// `names` are those of the two sizes.
pub fn require_equal(names: &str, one: usize, other: usize) -> Result {
    if one == other { Ok(()) } else { Err(Error::Invalid(format!("{names} differ: {one} and {other}"))) }
}

/// What a `cusparseMatDescr_t` holds.
#[derive(Clone, Copy, Default)]
pub struct Properties {
    matrix_type: u32,
    fill_mode: u32,
    diagonal_type: u32,
    pub base: u32,
}

static PROPERTIES: Handles<Properties> = Handles::new();

impl Properties {
    pub fn of(descriptor: Handle) -> Result<Properties> {
        PROPERTIES.get(descriptor)
    }

    /// For a function that takes only general matrices. cuSOLVER's status has the same number.
    pub fn general(descriptor: Handle) -> Result<Properties> {
        let properties = Properties::of(descriptor)?;
        let refusal =
            || Error::Other((8, "MATRIX_TYPE_NOT_SUPPORTED"), "the type must be general".to_owned());
        (properties.matrix_type == 0).then_some(properties).ok_or_else(refusal)
    }

    /// The one that a function sets or gets, and its largest value.
    fn named_by(&mut self, call: Call) -> (&mut u32, u32) {
        match &call.name()["cusparseSetMat".len()..] {
            "Type" => (&mut self.matrix_type, 3),
            "FillMode" => (&mut self.fill_mode, 1),
            "DiagType" => (&mut self.diagonal_type, 1),
            _ => (&mut self.base, 1),
        }
    }
}

api! { CUSPARSE:
    fn cusparseCreate(_, handle: Out<Handle>) {
        shim::checked(shim::cudaGetDevice(&mut 0))?;
        CONTEXTS.create(handle, Sparse::default())
    }

    fn cusparseDestroy(_, handle: Handle) {
        Sparse::of(handle).and_then(|_| CONTEXTS.destroy(handle))
    }

    fn cusparseSetStream(_, handle: Handle, stream: Stream) {
        Sparse::of(handle).and_then(|_| CONTEXTS.with(handle, |sparse| sparse.stream = stream))
    }

    fn cusparseGetStream(_, handle: Handle, stream: Out<Stream>) {
        stream.set(Sparse::of(handle)?.stream)
    }

    fn cusparseSetPointerMode(_, handle: Handle, mode: u32) {
        let is_device = Sparse::of(handle).and(flag("mode", mode))?;
        CONTEXTS.with(handle, |sparse| sparse.scalars_on_device = is_device)
    }

    fn cusparseGetPointerMode(_, handle: Handle, mode: Out<u32>) {
        mode.set(Sparse::of(handle)?.scalars_on_device.into())
    }

    /// That of the library which the program has loaded.
    fn cusparseGetVersion(_, _handle: Handle, version: Out<i32>) {
        let [major, minor, patch] = shim::version(c"cusparseGetProperty")?;
        version.set(major * 1000 + minor * 100 + patch)
    }

    fn cusparseCreateMatDescr(_, descriptor: Out<Handle>) {
        PROPERTIES.create(descriptor, Properties::default())
    }

    fn cusparseDestroyMatDescr(_, descriptor: Handle) {
        destroy(&PROPERTIES, descriptor)
    }

    fn cusparseSetMatType | cusparseSetMatFillMode | cusparseSetMatDiagType | cusparseSetMatIndexBase(
        call, descriptor: Handle, value: u32,
    ) {
        PROPERTIES.with(descriptor, |properties| {
            let (place, largest) = properties.named_by(call);
            require(value <= largest, "value is none of its enumeration's").map(|()| *place = value)
        })?
    }

    /// These return the value, and no status.
    fn cusparseGetMatType | cusparseGetMatFillMode | cusparseGetMatDiagType | cusparseGetMatIndexBase(
        call, descriptor: Handle,
    ) {
        Err(Error::Answer(*Properties::of(descriptor)?.named_by(call).0))
    }
}

/// Like `free`, it takes null.
pub fn destroy<T>(table: &Handles<T>, descriptor: Handle) -> Result {
    if descriptor.is_null() { Ok(()) } else { table.destroy(descriptor) }
}
