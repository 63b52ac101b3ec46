//! Generators, their settings, and the calls that generate.

use std::sync::{Arc, Mutex};

use super::CURAND;
use super::native::Distribution::{self, *};
use super::native::Native;
use crate::arrays::Array;
use crate::call::{Call, api};
use crate::errors::{Result, require};
use crate::ffi::{Handle, Out, Stream};
use crate::handles::{Handles, locked};
use crate::runtime;

/// `curandRngType_t` has the quasirandom ones from here on.
const QUASI: u32 = 200;

#[derive(Clone)]
struct Generator {
    /// A graph may outlive the handle.
    native: Arc<Mutex<Native>>,
    is_on_host: bool,
    is_quasi: bool,
    stream: Stream,
}

static GENERATORS: Handles<Generator> = Handles::new();

fn create(handle: Out<Handle>, kind: u32, is_on_host: bool) -> Result {
    let native = Arc::new(Mutex::new(Native::new(kind)?));
    GENERATORS
        .create(handle, Generator { native, is_on_host, is_quasi: kind >= QUASI, stream: Stream::default() })
}

fn change(handle: Handle, how: impl FnOnce(&mut Native) -> Result) -> Result {
    match Native::nested(handle) {
        Some(mut native) => how(&mut native),
        None => how(&mut locked(&GENERATORS.get(handle)?.native)),
    }
}

fn generate(call: Call, handle: Handle, output: Out<u8>, count: usize, distribution: Distribution) -> Result {
    if let Some(mut native) = Native::nested(handle) {
        return native.fill(output, count, distribution);
    }
    let Generator { native, is_on_host, is_quasi, stream } = GENERATORS.get(handle)?;
    let array = Array::dense(c"outputPtr", output.as_in().on_device(), distribution.kind(), count);
    if is_on_host {
        require(count == 0 || !output.is_null(), "outputPtr is null")?;
        require(
            !runtime::is_device_only(array.address),
            "outputPtr is in device memory, and the generator is the host's",
        )?;
        return locked(&native).fill(output, count, distribution);
    }
    // The numbers are drawn now, as a later call may change the seed. A count that is too large gets no room.
    let fits = count as u64 <= runtime::room_at(array.address) / array.kind.size() as u64;
    let drawn = Mutex::new(fits.then(|| locked(&native).draw(count, distribution)).transpose()?);
    call.enqueue(stream, move |device| {
        let words = match locked(&drawn).take() {
            Some(words) => words,
            None => device.will_write(&array).and_then(|()| locked(&native).draw(count, distribution))?,
        };
        device.write(&array, &words)?;
        // A pseudorandom generator's state is on the device, so only it moves on with each launch of a graph.
        *locked(&drawn) = is_quasi.then_some(words);
        Ok(())
    })
}

api! { CURAND:
    fn curandCreateGenerator(_, generator: Out<Handle>, rng_type: u32) {
        runtime::current_device()?;
        create(generator, rng_type, false)
    }

    fn curandCreateGeneratorHost(_, generator: Out<Handle>, rng_type: u32) {
        create(generator, rng_type, true)
    }

    fn curandDestroyGenerator(_, generator: Handle) {
        GENERATORS.destroy(generator)
    }

    fn curandSetStream(_, generator: Handle, stream: Stream) {
        GENERATORS.with(generator, |generator| generator.stream = stream)
    }

    fn curandSetPseudoRandomGeneratorSeed(_, generator: Handle, seed: u64) {
        change(generator, |native| native.set_seed(seed))
    }

    fn curandSetGeneratorOffset(_, generator: Handle, offset: u64) {
        change(generator, |native| native.set_offset(offset))
    }

    fn curandSetGeneratorOrdering(_, generator: Handle, order: u32) {
        // `curandOrdering_t`. The dynamic one depends on the GPU, so a host generator has none.
        const DEFAULT: u32 = 101;
        const DYNAMIC: u32 = 104;
        let order = if order == DYNAMIC && !GENERATORS.get(generator)?.is_on_host { DEFAULT } else { order };
        change(generator, |native| native.set_ordering(order))
    }

    fn curandSetQuasiRandomGeneratorDimensions(_, generator: Handle, num_dimensions: u32) {
        change(generator, |native| native.set_dimensions(num_dimensions))
    }

    fn curandGenerateSeeds(_, generator: Handle) {
        change(generator, Native::generate_seeds)
    }

    fn curandGenerate(call, generator: Handle, output: Out<u8>, num: usize) {
        generate(call, generator, output, num, Bits)
    }

    fn curandGenerateLongLong(call, generator: Handle, output: Out<u8>, num: usize) {
        generate(call, generator, output, num, LongBits)
    }

    fn curandGenerateUniform(call, generator: Handle, output: Out<u8>, num: usize) {
        generate(call, generator, output, num, Uniform)
    }

    fn curandGenerateUniformDouble(call, generator: Handle, output: Out<u8>, num: usize) {
        generate(call, generator, output, num, UniformDouble)
    }

    fn curandGenerateNormal(call, generator: Handle, output: Out<u8>, n: usize, mean: f32, stddev: f32) {
        generate(call, generator, output, n, Normal(mean, stddev))
    }

    fn curandGenerateNormalDouble(
        call, generator: Handle, output: Out<u8>, n: usize, mean: f64, stddev: f64,
    ) {
        generate(call, generator, output, n, NormalDouble(mean, stddev))
    }

    fn curandGenerateLogNormal(call, generator: Handle, output: Out<u8>, n: usize, mean: f32, stddev: f32) {
        generate(call, generator, output, n, LogNormal(mean, stddev))
    }

    fn curandGenerateLogNormalDouble(
        call, generator: Handle, output: Out<u8>, n: usize, mean: f64, stddev: f64,
    ) {
        generate(call, generator, output, n, LogNormalDouble(mean, stddev))
    }

    fn curandGeneratePoisson(call, generator: Handle, output: Out<u8>, n: usize, lambda: f64) {
        generate(call, generator, output, n, Poisson(lambda))
    }

    fn curandGeneratePoissonMethod(
        call, generator: Handle, output: Out<u8>, n: usize, lambda: f64, method: u32,
    ) {
        generate(call, generator, output, n, PoissonBy(lambda, method))
    }
}
