//! Transforms whose data is spread over several devices ("Multiple GPU Data Organization" in the manual).
//!
//! A batch is shared out by whole signals. One signal is cut along its slowest dimension, or when "shuffled"
//! along the next. A signal of one dimension always keeps its natural order.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::execution::is_inverse;
use super::plans::Plan;
use super::shapes::{INPUT, OUTPUT, Shape};
use super::{CUFFT, INVALID_PLAN, demand};
use crate::arrays::Array;
use crate::call::{Call, api};
use crate::device::Device;
use crate::errors::{Error, Result, lacks, require};
use crate::ffi::{In, Out, Pointer, Stream};
use crate::handles::locked;
use crate::runtime::{self, Event};

const VERSION: i32 = 0x0100_0000;
const MOST_DEVICES: usize = 64;
// `cufftXtSubFormat`
const FORMAT_INPUT: u32 = 0;
const FORMAT_OUTPUT: u32 = 1;
const IN_PLACE: u32 = 2;
const SHUFFLED: u32 = 3;
const INPUT_SHUFFLED: u32 = 4;
// `cufftXtCopyType`
const TO_DEVICE: u32 = 0;
const TO_HOST: u32 = 1;
const BETWEEN_DEVICES: u32 = 2;

/// `cudaXtDesc`
#[derive(Clone, Copy)]
#[repr(C)]
struct Parts {
    version: i32,
    count: i32,
    devices: [i32; MOST_DEVICES],
    data: [Pointer; MOST_DEVICES],
    sizes: [usize; MOST_DEVICES],
    state: Pointer,
}

/// `cudaLibXtDesc`. A program may fill in one of its own.
#[derive(Clone, Copy)]
#[repr(C)]
struct Descriptor<P = In<Parts>> {
    version: i32,
    parts: P,
    library: u32,
    format: u32,
    state: Pointer,
}

type Owned = Box<(Descriptor<Pointer>, Parts)>;

/// The descriptors that `cufftXtMalloc` has made, by their addresses.
static MADE: Mutex<BTreeMap<Pointer, Owned>> = Mutex::new(BTreeMap::new());

pub fn admit(shape: &Shape) -> Result {
    let packed = |side| {
        let array = shape.array(side, c"", Pointer::default(), false);
        let mut axes = array.axes.iter().filter(|axis| axis.0 > 1);
        axes.try_fold(1, |len, &(count, stride)| (stride == len).then_some(len * count)).is_some()
    };
    if !(shape.is_basic() || packed(INPUT) && packed(OUTPUT)) {
        return lacks("with strides over several GPUs");
    }
    let is_allowed = !shape.is_real() || shape.batch > 1 || shape.sizes.len() > 1;
    if is_allowed {
        Ok(())
    } else {
        Err(Error::NotSupported("several GPUs can't share one real signal of one dimension".to_owned()))
    }
}

/// How one side of a plan lies on its devices.
struct Spread<'a> {
    shape: &'a Shape,
    side: usize,
    is_padded: bool,
    /// Which of the side's counts is cut.
    cut: usize,
    devices: usize,
}

impl<'a> Spread<'a> {
    fn new(plan: &Plan, shape: &'a Shape, side: usize, format: u32) -> Result<Spread<'a>> {
        demand(!plan.devices.is_empty(), INVALID_PLAN, "cufftXtSetGPUs has not given the plan its GPUs")?;
        require(format <= INPUT_SHUFFLED, "the format is no cufftXtSubFormat for one process")?;
        let cut =
            if shape.batch > 1 { 0 } else { 1 + usize::from(format == SHUFFLED && shape.sizes.len() > 1) };
        Ok(Spread { shape, side, is_padded: format > FORMAT_OUTPUT, cut, devices: plan.devices.len() })
    }

    /// For a copy, which has only the format to tell it the side.
    fn of_format(plan: &Plan, shape: &'a Shape, format: u32) -> Result<Spread<'a>> {
        let real_side = usize::from(shape.kinds[INPUT].is_complex());
        let side = match format {
            FORMAT_INPUT => INPUT,
            FORMAT_OUTPUT => OUTPUT,
            SHUFFLED => 1 - real_side,
            _ => real_side,
        };
        Spread::new(plan, shape, side, format)
    }

    fn room(&self) -> Vec<usize> {
        if self.is_padded { self.shape.padded_counts(self.side) } else { self.shape.counts(self.side) }
    }

    /// The first devices have one more than the others.
    fn share(&self, device: usize) -> usize {
        (self.room()[self.cut] + self.devices - 1 - device) / self.devices
    }

    fn bytes_on(&self, device: usize) -> usize {
        let room = self.room();
        room.iter().product::<usize>() / room[self.cut]
            * self.share(device)
            * self.shape.kinds[self.side].size()
    }

    /// The elements in their natural order, with or without the padding of real rows.
    fn arrays(&self, descriptor: Descriptor, with_padding: bool) -> Result<Vec<Array>> {
        let (parts, room) = (descriptor.parts.get()?, self.room());
        require(parts.count as usize == self.devices, "a descriptor is for another count of GPUs")?;
        let (outer, inner) =
            (room[..self.cut].iter().product::<usize>(), room[self.cut + 1..].iter().product::<usize>());
        let fits = |device| runtime::room_at(parts.data[device]) >= self.bytes_on(device) as u64;
        require((0..self.devices).all(fits), "a descriptor's data is too small for the plan")?;
        let (pitch, width) = (room[room.len() - 1], self.shape.counts(self.side)[room.len() - 1]);
        let slab = |(slice, device): (usize, usize)| {
            let len = self.share(device) * inner;
            let whole = Array::new(c"a descriptor's data", parts.data[device], self.shape.kinds[self.side]);
            let is_whole = with_padding || pitch == width;
            if is_whole {
                whole.run(slice * len, len)
            } else {
                whole.run(slice * len, width).repeated(len / pitch, pitch)
            }
        };
        Ok((0..outer)
            .flat_map(|slice| (0..self.devices).map(move |device| (slice, device)))
            .map(slab)
            .collect())
    }
}

/// Waits for all the plan's devices, and then for the routine.
fn finish<T: Send + 'static>(
    call: Call,
    plan: &Plan,
    routine: impl Fn(&Device) -> Result<T> + Send + Sync + 'static,
) -> Result<T> {
    plan.devices.iter().try_for_each(|&device| runtime::synchronize(device))?;
    call.compute(plan.stream.unwrap_or_default(), routine)
}

/// In the plan's stream, if it has one. NVIDIA's samples count on the other devices' default streams to wait
/// too.
fn issue(call: Call, plan: &Plan, routine: impl Fn(&Device) -> Result + Send + Sync + 'static) -> Result {
    let Some(stream) = plan.stream else { return finish(call, plan, routine) };
    let (own, is_captured) = (runtime::device_of(stream)?, runtime::capture_of(stream)?.is_some());
    let others = || plan.devices.iter().copied().filter(|&device| device != own && !is_captured);
    for device in others() {
        runtime::on_device(device, || Event::after(Stream::default()))?.precede(stream)?;
    }
    call.enqueue(stream, routine)?;
    let end = runtime::on_device(own, || Event::after(stream))?;
    others().try_for_each(|device| runtime::on_device(device, || end.precede(Stream::default())))
}

fn execute(
    call: Call,
    handle: i32,
    input: Out<Descriptor>,
    output: Out<Descriptor>,
    direction: i32,
) -> Result {
    let (plan, transform) = Plan::made(handle)?;
    let (shape, from, mut to) = (&transform.shape, input.as_in().get()?, output.as_in().get()?);
    let is_inverse = is_inverse(call, shape, direction)?;
    if shape.batch == 1 {
        let is_its_order = (from.format == SHUFFLED) == is_inverse;
        require(
            !shape.is_real() || is_its_order,
            "a real signal must be in natural order, and its spectrum shuffled",
        )?;
        to.format = if [SHUFFLED, INPUT_SHUFFLED].contains(&from.format) { IN_PLACE } else { SHUFFLED };
    }
    let arrays = |side, it: Descriptor| Spread::new(&plan, shape, side, it.format)?.arrays(it, false);
    let (given, results) = (arrays(INPUT, from)?, arrays(OUTPUT, to)?);
    issue(call, &plan, move |device| {
        device.store(&results, &transform.apply(device.load(&given)?, is_inverse)?)
    })?;
    output.set(to)
}

api! { CUFFT:
    fn cufftXtMalloc(_, plan: i32, descriptor: Out<Pointer>, format: u32) {
        let (plan, transform) = Plan::made(plan)?;
        require(!descriptor.is_null(), "the place for the descriptor is null")?;
        let (shape, count) = (&transform.shape, plan.devices.len());
        let mut layouts = vec![Spread::of_format(&plan, shape, format)?];
        if format > FORMAT_OUTPUT {
            layouts.extend([
                Spread::of_format(&plan, shape, IN_PLACE)?,
                Spread::of_format(&plan, shape, SHUFFLED)?,
            ]);
        }
        let (data, state) = ([Pointer::default(); MOST_DEVICES], Pointer::default());
        let mut parts = Parts {
            version: VERSION,
            count: count as i32,
            devices: [0; MOST_DEVICES],
            data,
            sizes: [0; MOST_DEVICES],
            state,
        };
        for (at, &device) in plan.devices.iter().enumerate() {
            let size = layouts.iter().map(|layout| layout.bytes_on(at)).max().unwrap_or(0);
            let address = runtime::on_device(device, || runtime::allocate(size));
            if address.is_err() {
                parts.data[..at].iter().try_for_each(|&earlier| runtime::free(earlier))?;
            }
            (parts.devices[at], parts.sizes[at], parts.data[at]) =
                (device, size, address.or(Err(Error::Answer(CUFFT.out_of_memory.0)))?);
        }
        let mut both =
            Box::new((Descriptor { version: VERSION, parts: state, library: 0, format, state }, parts));
        both.0.parts = Pointer((&raw mut both.1).expose_provenance() as u64);
        let address = Pointer((&raw mut both.0).expose_provenance() as u64);
        locked(&MADE).insert(address, both);
        descriptor.set(address)
    }

    fn cufftXtFree(_, descriptor: Pointer) {
        let both = locked(&MADE).remove(&descriptor);
        require(both.is_some() || descriptor.is_null(), "the descriptor is no live one")?;
        both.iter().flat_map(|both| both.1.data).filter(|data| !data.is_null()).try_for_each(runtime::free)
    }

    fn cufftXtMemcpy(call, plan: i32, to: Out<u8>, from: In<u8>, kind: u32) {
        let (plan, transform) = Plan::made(plan)?;
        require(kind <= BETWEEN_DEVICES, "type is no cufftXtCopyType")?;
        let arrays = |it: In<u8>| {
            let descriptor = it.cast::<Descriptor>().get()?;
            Spread::of_format(&plan, &transform.shape, descriptor.format)?.arrays(descriptor, true)
        };
        let bytes = |arrays: &[Array]| arrays.iter().map(|it| it.len() * it.kind.size()).sum::<usize>();
        match kind {
            TO_DEVICE => {
                let to = arrays(to.as_in())?;
                let bytes = from.to_vec(bytes(&to))?;
                finish(call, &plan, move |device| device.write(&to, &bytes))
            }
            TO_HOST => {
                let from = arrays(from)?;
                to.set_all(&finish(call, &plan, move |device| device.carry(&from))?.bytes)
            }
            _ => {
                let (to, from) = (arrays(to.as_in())?, arrays(from)?);
                require(bytes(&to) == bytes(&from), "the two descriptors hold different amounts")?;
                finish(call, &plan, move |device| device.put(&to, &device.carry(&from)?))
            }
        }
    }

    fn cufftXtExecDescriptor | cufftXtExecDescriptorC2C | cufftXtExecDescriptorZ2Z(
        call, plan: i32, input: Out<Descriptor>, output: Out<Descriptor>, direction: i32,
    ) {
        execute(call, plan, input, output, direction)
    }

    fn cufftXtExecDescriptorR2C | cufftXtExecDescriptorD2Z
        | cufftXtExecDescriptorC2R | cufftXtExecDescriptorZ2D(
        call, plan: i32, input: Out<Descriptor>, output: Out<Descriptor>,
    ) {
        execute(call, plan, input, output, 0)
    }
}
