//! Running a plan.

use super::fourier::{Transform, own_mirrors};
use super::plans::Plan;
use super::shapes::{INPUT, OUTPUT, Shape, TYPES};
use super::{CUFFT, INVALID_PLAN, demand};
use crate::arrays::Array;
use crate::call::{Call, api};
use crate::device::Device;
use crate::errors::{Result, require};
use crate::ffi::Pointer;

const FORWARD: i32 = -1;
const INVERSE: i32 = 1;

/// Holds a call against its plan, and says whether it is an inverse transform. A real one has no direction.
pub fn is_inverse(call: Call, shape: &Shape, direction: i32) -> Result<bool> {
    let named = TYPES.iter().find(|(_, name, _)| call.name().ends_with(name));
    require(
        named.is_none_or(|&(.., kinds)| kinds == shape.kinds),
        "the plan is for another type of transform",
    )?;
    require(
        shape.is_real() || [FORWARD, INVERSE].contains(&direction),
        "direction is not CUFFT_FORWARD or CUFFT_INVERSE",
    )?;
    Ok(if shape.is_real() { shape.kinds[INPUT].is_complex() } else { direction == INVERSE })
}

/// All of a real signal's spectrum, but for the imaginary parts of the bins that are their own mirror images.
fn significant(spectrum: &Array, sizes: &[usize]) -> Vec<Array> {
    let (mut parts, mut mirrors) = (Vec::new(), vec![spectrum.clone()]);
    for (axis, &size) in sizes.iter().rev().enumerate() {
        let (count, stride) = spectrum.axes[axis];
        let slice = |array: &Array, start: usize, end: usize| {
            let mut slice = array.shifted(start.wrapping_mul(stride) as i64);
            slice.axes[axis].0 = end.saturating_sub(start);
            slice
        };
        let own = own_mirrors(size);
        let ends = [&own[1..], &[count]].concat();
        let each = || {
            mirrors.iter().flat_map(|array| own.iter().zip(&ends).map(move |(&at, &end)| (array, at, end)))
        };
        parts.extend(each().map(|(array, at, end)| slice(array, at + 1, end)));
        mirrors = each().map(|(array, at, _)| slice(array, at, at + 1)).collect();
    }
    let real_parts = |array: Array| {
        let axes = array.axes.iter().map(|&(count, stride)| (count, stride.saturating_mul(2))).collect();
        Array { kind: array.kind.real(), axes, ..array }
    };
    parts.into_iter().chain(mirrors.into_iter().map(real_parts)).collect()
}

/// The same elements in the order of their addresses, so that interleaved signals move as long rows.
fn by_address(array: &Array) -> Array {
    let mut sorted = array.clone();
    sorted.axes.sort_by_key(|axis| axis.1);
    sorted
}

/// For each element of [`by_address`], its place in the array's own order. `None` if that is the same.
fn places(array: &Array) -> Option<Vec<usize>> {
    let steps = array.axes.iter().scan(1, |len, axis| Some(std::mem::replace(len, *len * axis.0)));
    let mut axes: Vec<_> = array.axes.iter().zip(steps).filter(|(axis, _)| axis.0 > 1).collect();
    if axes.is_sorted_by_key(|(axis, _)| axis.1) {
        return None;
    }
    axes.sort_by_key(|(axis, _)| axis.1);
    Some(axes.into_iter().fold(vec![0], |inner, (&(count, _), step)| {
        (0..count).flat_map(|at| inner.iter().map(move |place| place + at * step)).collect()
    }))
}

fn run(device: &Device, transform: &Transform, [input, output]: &[Array; 2], is_inverse: bool) -> Result {
    device.will_write(output)?;
    let mut values = if output.kind.is_complex() {
        device.load(by_address(input))?
    } else {
        // What has no effect may be unset.
        let whole = device.carry(by_address(input))?;
        let parts: Vec<_> = significant(input, &transform.shape.sizes).iter().map(by_address).collect();
        device.read::<u8>(parts)?;
        let values = input.kind.decode(&whole.bytes);
        // cuFFT, "Data Layout": out of place, this transform always overwrites its input.
        if input.address != output.address {
            device.discard(by_address(input), whole.bytes)?;
        }
        values
    };
    if let Some(places) = places(input) {
        places.into_iter().zip(values.clone()).for_each(|(place, value)| values[place] = value);
    }
    let mut values = transform.apply(values, is_inverse)?;
    if let Some(places) = places(output) {
        values = places.into_iter().map(|place| values[place]).collect();
    }
    device.store(by_address(output), &values)
}

fn execute(call: Call, handle: i32, idata: Pointer, odata: Pointer, direction: i32) -> Result {
    let (plan, transform) = Plan::made(handle)?;
    demand(plan.devices.is_empty(), INVALID_PLAN, "a plan for several GPUs runs on descriptors")?;
    let (shape, is_in_place) = (&transform.shape, idata == odata);
    let is_inverse = is_inverse(call, shape, direction)?;
    require(!idata.is_null() && !odata.is_null(), "idata or odata is null")?;
    let is_aligned = (idata.0 | odata.0).is_multiple_of(shape.complex_kind().size() as u64);
    require(is_aligned, "idata and odata must be aligned as complex numbers, even if they are real")?;
    let sides =
        [shape.array(INPUT, c"idata", idata, is_in_place), shape.array(OUTPUT, c"odata", odata, is_in_place)];
    let work = plan.work_area()?;
    call.enqueue(plan.stream.unwrap_or_default(), move |device| {
        device.scribble(&work).and_then(|()| run(device, &transform, &sides, is_inverse))
    })
}

api! { CUFFT:
    fn cufftExecC2C | cufftExecZ2Z | cufftXtExec(
        call, plan: i32, idata: Pointer, odata: Pointer, direction: i32,
    ) {
        execute(call, plan, idata, odata, direction)
    }

    fn cufftExecR2C | cufftExecD2Z | cufftExecC2R | cufftExecZ2D(
        call, plan: i32, idata: Pointer, odata: Pointer,
    ) {
        execute(call, plan, idata, odata, 0)
    }
}
