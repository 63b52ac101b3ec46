//! Plans and their settings. Each has a small work area, which a transform writes as NVIDIA's would.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::fourier::Transform;
use super::shapes::{Shape, kinds_of, mixed_kinds};
use super::{CUFFT, INVALID_DEVICE, INVALID_PLAN, NO_WORKSPACE, NOT_SUPPORTED, demand, spread};
use crate::arrays::Array;
use crate::call::{Call, api};
use crate::errors::{Error, Result, require};
use crate::ffi::{In, Out, Pointer, Stream};
use crate::handles::locked;
use crate::numbers::DataType;
use crate::runtime;

/// Programs share one area between plans, so all ask for the same.
const WORK_BYTES: usize = 128;
/// `cufftProperty`. None changes a result of ours.
const PROPERTIES: std::ops::RangeInclusive<u32> = 1..=4;

#[derive(Clone, Default)]
pub struct Plan {
    transform: Option<Arc<Transform>>,
    pub stream: Option<Stream>,
    /// Those of `cufftXtSetGPUs`.
    pub devices: Vec<i32>,
    properties: BTreeMap<u32, i64>,
    /// After `cufftSetAutoAllocation(plan, 0)`.
    is_given_work: bool,
    work: Option<Pointer>,
    /// Whether the plan has allocated that itself.
    owns_work: bool,
}

static PLANS: Mutex<BTreeMap<i32, Plan>> = Mutex::new(BTreeMap::new());

fn with<R>(handle: i32, change: impl FnOnce(&mut Plan) -> R) -> Result<R> {
    locked(&PLANS).get_mut(&handle).map(change).ok_or(Error::BadHandle)
}

impl Plan {
    /// One that is ready to run.
    pub fn made(handle: i32) -> Result<(Plan, Arc<Transform>)> {
        let plan = with(handle, |plan| plan.clone())?;
        let unmade = || Error::Other(INVALID_PLAN, "no cufftMakePlan function has made the plan".to_owned());
        plan.transform.clone().map(|transform| (plan, transform)).ok_or_else(unmade)
    }

    pub fn work_area(&self) -> Result<Array> {
        let why = "the plan doesn't allocate its work area, and cufftSetWorkArea has given it none";
        let work = self.work.ok_or_else(|| Error::Other(NO_WORKSPACE, why.to_owned()))?;
        Ok(Array::dense(c"workArea", work, DataType::U8, WORK_BYTES))
    }

    fn free_work(&self) -> Result {
        // A reset of the device may have taken it.
        self.work.filter(|&work| self.owns_work && runtime::room_at(work) > 0).map_or(Ok(()), runtime::free)
    }
}

fn replace_work(handle: i32, work: Option<Pointer>, owns_work: bool) -> Result {
    let old = with(handle, |plan| {
        let old = plan.clone();
        (plan.work, plan.owns_work) = (work, owns_work);
        old
    })?;
    old.free_work()
}

/// What a plan for several GPUs uses is not followed.
fn work_sizes(devices: usize) -> Vec<usize> {
    if devices > 1 { vec![0; devices] } else { vec![WORK_BYTES] }
}

fn create(handle: Out<i32>, shape: Option<Shape>) -> Result {
    static NEXT: AtomicI32 = AtomicI32::new(1);
    require(!handle.is_null(), "the place for the plan is null")?;
    runtime::current_device()?;
    let (new, transform) = (NEXT.fetch_add(1, Relaxed), shape.map(Transform::new).map(Arc::new));
    let work = transform.as_ref().map(|_| runtime::allocate(WORK_BYTES)).transpose()?;
    locked(&PLANS).insert(new, Plan { transform, work, owns_work: true, ..Plan::default() });
    handle.set(new)
}

/// For a `MakePlan` or a `GetSize` function, which have the same parameters.
fn make(call: Call, handle: i32, shape: Result<Shape>, work_size: Out<usize>) -> Result {
    let (devices, shape) = (with(handle, |plan| plan.devices.len())?, shape?);
    if devices > 1 {
        spread::admit(&shape)?;
    }
    if call.name().contains("MakePlan") {
        with(handle, |plan| plan.transform = Some(Arc::new(Transform::new(shape))))?;
        if with(handle, |plan| devices <= 1 && !plan.is_given_work && plan.work.is_none())? {
            replace_work(handle, Some(runtime::allocate(WORK_BYTES)?), true)?;
        }
        if work_size.is_null() {
            return Ok(());
        }
    }
    work_size.set_all(&work_sizes(devices))
}

fn with_property<R>(
    handle: i32,
    property: u32,
    change: impl FnOnce(&mut BTreeMap<u32, i64>) -> R,
) -> Result<R> {
    with(handle, |_| ())?;
    demand(PROPERTIES.contains(&property), NOT_SUPPORTED, "property is no cufftProperty")?;
    with(handle, |plan| change(&mut plan.properties))
}

api! { CUFFT:
    fn cufftCreate(_, plan: Out<i32>) {
        create(plan, None)
    }

    fn cufftDestroy(_, plan: i32) {
        let plan = locked(&PLANS).remove(&plan).ok_or(Error::BadHandle)?;
        plan.free_work()
    }

    fn cufftPlan1d(_, plan: Out<i32>, nx: i32, kind: u32, batch: i32) {
        create(plan, Some(Shape::basic(&[nx], kinds_of(kind)?, batch)?))
    }

    fn cufftPlan2d(_, plan: Out<i32>, nx: i32, ny: i32, kind: u32) {
        create(plan, Some(Shape::basic(&[nx, ny], kinds_of(kind)?, 1)?))
    }

    fn cufftPlan3d(_, plan: Out<i32>, nx: i32, ny: i32, nz: i32, kind: u32) {
        create(plan, Some(Shape::basic(&[nx, ny, nz], kinds_of(kind)?, 1)?))
    }

    fn cufftPlanMany(
        _, plan: Out<i32>, rank: i32, n: In<i32>, inembed: In<i32>, istride: i32, idist: i32,
        onembed: In<i32>, ostride: i32, odist: i32, kind: u32, batch: i32,
    ) {
        let sides = [(inembed, istride, idist), (onembed, ostride, odist)];
        create(plan, Some(Shape::many(rank, n, sides, kinds_of(kind)?, batch)?))
    }

    fn cufftMakePlan1d | cufftGetSize1d(
        call, plan: i32, nx: i32, kind: u32, batch: i32, work_size: Out<usize>,
    ) {
        make(call, plan, Shape::basic(&[nx], kinds_of(kind)?, batch), work_size)
    }

    fn cufftMakePlan2d | cufftGetSize2d(call, plan: i32, nx: i32, ny: i32, kind: u32, work_size: Out<usize>) {
        make(call, plan, Shape::basic(&[nx, ny], kinds_of(kind)?, 1), work_size)
    }

    fn cufftMakePlan3d | cufftGetSize3d(
        call, plan: i32, nx: i32, ny: i32, nz: i32, kind: u32, work_size: Out<usize>,
    ) {
        make(call, plan, Shape::basic(&[nx, ny, nz], kinds_of(kind)?, 1), work_size)
    }

    fn cufftMakePlanMany | cufftGetSizeMany(
        call, plan: i32, rank: i32, n: In<i32>, inembed: In<i32>, istride: i32, idist: i32, onembed: In<i32>,
        ostride: i32, odist: i32, kind: u32, batch: i32, work_size: Out<usize>,
    ) {
        let sides = [(inembed, istride, idist), (onembed, ostride, odist)];
        make(call, plan, Shape::many(rank, n, sides, kinds_of(kind)?, batch), work_size)
    }

    fn cufftMakePlanMany64 | cufftGetSizeMany64(
        call, plan: i32, rank: i32, n: In<i64>, inembed: In<i64>, istride: i64, idist: i64, onembed: In<i64>,
        ostride: i64, odist: i64, kind: u32, batch: i64, work_size: Out<usize>,
    ) {
        let sides = [(inembed, istride, idist), (onembed, ostride, odist)];
        make(call, plan, Shape::many(rank, n, sides, kinds_of(kind)?, batch), work_size)
    }

    fn cufftXtMakePlanMany | cufftXtGetSizeMany(
        call, plan: i32, rank: i32, n: In<i64>, inembed: In<i64>, istride: i64, idist: i64, inputtype: u32,
        onembed: In<i64>, ostride: i64, odist: i64, outputtype: u32, batch: i64, work_size: Out<usize>,
        executiontype: u32,
    ) {
        let sides = [(inembed, istride, idist), (onembed, ostride, odist)];
        make(
            call,
            plan,
            Shape::many(rank, n, sides, mixed_kinds([inputtype, outputtype, executiontype])?, batch),
            work_size,
        )
    }

    fn cufftEstimate1d(_, nx: i32, kind: u32, batch: i32, work_size: Out<usize>) {
        Shape::basic(&[nx], kinds_of(kind)?, batch).and_then(|_| work_size.set(WORK_BYTES))
    }

    fn cufftEstimate2d(_, nx: i32, ny: i32, kind: u32, work_size: Out<usize>) {
        Shape::basic(&[nx, ny], kinds_of(kind)?, 1).and_then(|_| work_size.set(WORK_BYTES))
    }

    fn cufftEstimate3d(_, nx: i32, ny: i32, nz: i32, kind: u32, work_size: Out<usize>) {
        Shape::basic(&[nx, ny, nz], kinds_of(kind)?, 1).and_then(|_| work_size.set(WORK_BYTES))
    }

    fn cufftEstimateMany(
        _, rank: i32, n: In<i32>, inembed: In<i32>, istride: i32, idist: i32, onembed: In<i32>, ostride: i32,
        odist: i32, kind: u32, batch: i32, work_size: Out<usize>,
    ) {
        let sides = [(inembed, istride, idist), (onembed, ostride, odist)];
        Shape::many(rank, n, sides, kinds_of(kind)?, batch).and_then(|_| work_size.set(WORK_BYTES))
    }

    fn cufftGetSize(_, plan: i32, work_size: Out<usize>) {
        work_size.set_all(&work_sizes(with(plan, |plan| plan.devices.len())?))
    }

    fn cufftSetWorkArea(_, plan: i32, work_area: Pointer) {
        replace_work(plan, Some(work_area).filter(|it| !it.is_null()), false)
    }

    fn cufftXtSetWorkArea(_, plan: i32, work_areas: In<Pointer>) {
        if with(plan, |plan| plan.devices.len() > 1)? {
            return Ok(());
        }
        replace_work(plan, Some(work_areas.to_vec(1)?[0]).filter(|it| !it.is_null()), false)
    }

    fn cufftSetAutoAllocation(_, plan: i32, auto_allocate: i32) {
        with(plan, |plan| plan.is_given_work = auto_allocate == 0)
    }

    fn cufftXtSetWorkAreaPolicy(_, plan: i32, _policy: u32, _work_size: Pointer) {
        with(plan, |_| ())
    }

    fn cufftSetStream(_, plan: i32, stream: Stream) {
        with(plan, |plan| plan.stream = Some(stream))
    }

    fn cufftSetPlanPropertyInt64(_, plan: i32, property: u32, value: i64) {
        with_property(plan, property, |all| all.insert(property, value)).map(drop)
    }

    fn cufftGetPlanPropertyInt64(_, plan: i32, property: u32, value: Out<i64>) {
        value.set(with_property(plan, property, |all| all.get(&property).copied())?.unwrap_or(0))
    }

    fn cufftResetPlanProperty(_, plan: i32, property: u32) {
        with_property(plan, property, |all| all.remove(&property)).map(drop)
    }

    fn cufftXtSetGPUs(_, plan: i32, count: i32, which: In<i32>) {
        demand(with(plan, |plan| plan.transform.is_none())?, INVALID_PLAN, "the plan has been made already")?;
        require((2..=16).contains(&count), "the count of GPUs is not from 2 to 16")?;
        let (devices, known) = (which.to_vec(count as usize)?, 0..runtime::device_count()?);
        demand(
            devices.iter().all(|it| known.contains(it)),
            INVALID_DEVICE,
            "there is no such device; --devices gives more",
        )?;
        with(plan, |plan| plan.devices = devices)
    }
}
