//! cuSOLVER's handles, and what its dense functions share: a type, a workspace and `devInfo`.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::{Arc, Mutex};

use super::CUSOLVER;
use crate::arrays::Array;
use crate::call::{Call, api};
use crate::device::Device;
use crate::errors::{Error, Result, count, require};
use crate::ffi::{Handle, Out, Pointer, Stream};
use crate::handles::{Handles, locked};
use crate::numbers::DataType;
use crate::shim;

/// The elements that we ask for. Programs share one buffer between calls, so all ask for the same.
const WORK: usize = 16;
/// The same, for functions that count bytes.
pub const WORK_BYTES: usize = 128;

#[derive(Default)]
struct Context {
    stream: Stream,
    /// Settings that change no result of ours, by their names.
    hints: BTreeMap<&'static str, u32>,
}

static CONTEXTS: Handles<Context> = Handles::new();
static PARAMETERS: Handles<()> = Handles::new();

/// The residual of the last call with a `syevjInfo_t` or a `gesvdjInfo_t`. A batch has none.
type Residual = Arc<Mutex<Option<f64>>>;

pub static RESIDUALS: Handles<Residual> = Handles::new();

pub fn forget_residual(info: Handle) -> Result {
    RESIDUALS.get(info).map(|residual| *locked(&residual) = None)
}

pub fn stream_of(handle: Handle) -> Result<Stream> {
    CONTEXTS.with(handle, |context| context.stream)
}

/// Answers a query for `lwork`. None of the sizes may be negative.
pub fn work_size(handle: Handle, sizes: &[i32], lwork: Out<i32>) -> Result {
    stream_of(handle).and(require(sizes.iter().all(|&size| size >= 0), "a size is negative"))?;
    lwork.set(WORK as i32)
}

/// The same, for the bytes on the device and on the host.
pub fn work_bytes(handle: Handle, sizes: &[i64], on_device: Out<usize>, on_host: Out<usize>) -> Result {
    stream_of(handle).and(require(sizes.iter().all(|&size| size >= 0), "a size is negative"))?;
    on_device.set(WORK_BYTES).and_then(|()| on_host.set(0))
}

/// `cusolverEigMode_t`
pub fn wants_vectors(jobz: u32) -> Result<bool> {
    crate::cublas::is_second("jobz", jobz)
}

/// One call of a dense function.
#[derive(Clone)]
pub struct Job {
    call: Call,
    pub kind: DataType,
    stream: Stream,
    work: Option<Array>,
    info: Array,
}

impl Job {
    /// For a function that has its type in its name.
    pub fn new(call: Call, handle: Handle, info: Pointer) -> Result<Job> {
        Job::typed(call, handle, info, &[call.kind_after("cusolverDn").code()])
    }

    /// For one that is given types, which must be all the same.
    pub fn typed(call: Call, handle: Handle, info: Pointer, types: &[u32]) -> Result<Job> {
        let (stream, kind) = (stream_of(handle)?, DataType::of(types[0])?);
        let is_known =
            matches!(kind.real(), DataType::F32 | DataType::F64) && types.iter().all(|&it| it == types[0]);
        require(is_known, "the types are no combination that cuSOLVER has")?;
        Ok(Job { call, kind, stream, work: None, info: Array::new(c"devInfo", info, DataType::I32) })
    }

    /// For the type of eigenvalues or singular values.
    pub fn with_real_type(self, code: u32) -> Result<Job> {
        require(code == self.kind.real().code(), "the values' type is not the real one of A's").map(|()| self)
    }

    fn with_buffer(self, work: Array, given: Option<usize>) -> Result<Job> {
        require(given.is_none_or(|it| it >= work.len()), "the workspace's size is less than its query gave")?;
        Ok(Job { work: Some(work), ..self })
    }

    pub fn with_work(self, work: Pointer, lwork: impl Into<Option<i32>>) -> Result<Job> {
        let work = Array::dense(c"work", work, self.kind, WORK);
        self.with_buffer(work, lwork.into().map(|lwork| count("lwork", lwork)).transpose()?)
    }

    pub fn with_bytes(self, work: Pointer, bytes: usize) -> Result<Job> {
        self.with_buffer(Array::dense(c"work", work, DataType::U8, WORK_BYTES), Some(bytes))
    }

    pub fn matrix<I: Into<i64>>(
        &self,
        name: &'static CStr,
        at: Pointer,
        [rows, columns]: [I; 2],
        leading: I,
    ) -> Result<Array> {
        Array::matrix(name, at, self.kind, [count("a size", rows)?, count("a size", columns)?], leading)
    }

    /// Eigenvalues or singular values.
    pub fn reals(&self, name: &'static CStr, at: Pointer, count: usize) -> Array {
        Array::dense(name, at, self.kind.real(), count)
    }

    fn check_work(&self, device: &Device) -> Result {
        device.scribble(self.work.as_slice())
    }

    /// The routine's result is `devInfo`.
    pub fn run(self, routine: impl Fn(&Device) -> Result<usize> + Send + Sync + 'static) -> Result {
        self.run_each(1, move |device, _| routine(device))
    }

    /// The same for each problem of a batch, which has a `devInfo` of its own.
    pub fn run_each(
        self,
        size: i64,
        routine: impl Fn(&Device, usize) -> Result<usize> + Send + Sync + 'static,
    ) -> Result {
        let infos = self.info.run(0, count("batchSize", size)?);
        self.call.enqueue(self.stream, move |device| {
            self.check_work(device).and_then(|()| device.will_write(&infos))?;
            let each = (0..infos.len()).map(|at| routine(device, at).map(|info| info as i32));
            device.write(&infos, &each.collect::<Result<Vec<_>>>()?)
        })
    }

    /// The same, where each also has a result for the host.
    pub fn compute_each<T: Send + 'static>(
        self,
        size: i64,
        routine: impl Fn(&Device, usize) -> Result<(usize, T)> + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        let (results, stream) = (Arc::new(Mutex::new(Vec::new())), self.stream);
        let its_results = Arc::clone(&results);
        self.run_each(size, move |device, at| {
            let (info, result) = routine(device, at)?;
            locked(&its_results).push(result);
            Ok(info)
        })?;
        shim::checked(shim::cudaStreamSynchronize(stream))?;
        Ok(std::mem::take(&mut *locked(&results)))
    }
}

fn hint_of(call: Call) -> &'static str {
    &call.name()["cusolverDnSet".len()..]
}

fn residual(handle: Handle, info: Handle) -> Result<f64> {
    shim::checked(shim::cudaStreamSynchronize(stream_of(handle)?))?;
    let residual = *locked(&*RESIDUALS.get(info)?);
    residual.ok_or_else(|| Error::NotSupported("the last call with this info was a batch".to_owned()))
}

api! { CUSOLVER:
    fn cusolverDnCreate | cusolverSpCreate(_, handle: Out<Handle>) {
        shim::checked(shim::cudaGetDevice(&mut 0))?;
        CONTEXTS.create(handle, Context::default())
    }

    fn cusolverDnDestroy | cusolverSpDestroy(_, handle: Handle) {
        CONTEXTS.destroy(handle)
    }

    fn cusolverDnSetStream | cusolverSpSetStream(_, handle: Handle, stream: Stream) {
        CONTEXTS.with(handle, |context| context.stream = stream)
    }

    fn cusolverDnGetStream | cusolverSpGetStream(_, handle: Handle, stream: Out<Stream>) {
        stream.set(stream_of(handle)?)
    }

    fn cusolverDnSetDeterministicMode | cusolverDnSetMathMode | cusolverDnSetEmulationStrategy(
        call, handle: Handle, value: u32,
    ) {
        CONTEXTS.with(handle, |context| context.hints.insert(hint_of(call), value)).map(drop)
    }

    /// The two modes are counted from 1.
    fn cusolverDnGetDeterministicMode | cusolverDnGetMathMode | cusolverDnGetEmulationStrategy(
        call, handle: Handle, value: Out<u32>,
    ) {
        let hint = CONTEXTS.with(handle, |context| context.hints.get(hint_of(call)).copied())?;
        value.set(hint.unwrap_or(call.name().ends_with("Mode").into()))
    }

    fn cusolverDnCreateParams(_, parameters: Out<Handle>) {
        PARAMETERS.create(parameters, ())
    }

    fn cusolverDnDestroyParams(_, parameters: Handle) {
        crate::cusparse::destroy(&PARAMETERS, parameters)
    }

    /// We have one algorithm for each function.
    fn cusolverDnSetAdvOptions(_, parameters: Handle, _function: u32, _algorithm: u32) {
        PARAMETERS.get(parameters)
    }

    fn cusolverDnCreateSyevjInfo | cusolverDnCreateGesvdjInfo(_, info: Out<Handle>) {
        RESIDUALS.create(info, Arc::new(Mutex::new(Some(0.0))))
    }

    fn cusolverDnDestroySyevjInfo | cusolverDnDestroyGesvdjInfo(_, info: Handle) {
        crate::cusparse::destroy(&RESIDUALS, info)
    }

    /// We always converge in full, and sort. Both meet any of these settings.
    fn cusolverDnXsyevjSetTolerance | cusolverDnXsyevjSetMaxSweeps | cusolverDnXsyevjSetSortEig
        | cusolverDnXgesvdjSetTolerance | cusolverDnXgesvdjSetMaxSweeps | cusolverDnXgesvdjSetSortEig(
        _, info: Handle,
    ) {
        RESIDUALS.get(info).map(drop)
    }

    fn cusolverDnXsyevjGetResidual | cusolverDnXgesvdjGetResidual(
        _, handle: Handle, info: Handle, result: Out<f64>,
    ) {
        result.set(residual(handle, info)?)
    }

    /// Our methods aren't Jacobi's, and make no sweeps.
    fn cusolverDnXsyevjGetSweeps | cusolverDnXgesvdjGetSweeps(
        _, handle: Handle, info: Handle, sweeps: Out<i32>,
    ) {
        residual(handle, info).and_then(|_| sweeps.set(0))
    }
}
