//! The tables in device memory from which a kernel's `curand_discrete` draws Poisson numbers.
//!
//! They are a square histogram (Marsaglia, Tsang and Wang, 2004), in the structures of curand_discrete.h.

use std::collections::BTreeSet;
use std::sync::Mutex;

use super::{CURAND, OUT_OF_RANGE};
use crate::arrays::Array;
use crate::call::api;
use crate::errors::{Error, require};
use crate::ffi::{Out, Pointer, Stream};
use crate::handles::locked;
use crate::numbers::DataType;
use crate::runtime;

const LARGEST_LAMBDA: f64 = 400_000.0;
/// Above this a normal distribution stands in.
const LARGEST_TABULATED: f64 = 2000.0;
// `curandMethod_t`
const SQUARE_HISTOGRAM: u64 = 5;
const GAUSS: u64 = 7;
// Where each part starts, in words of 8 bytes.
const SHIFTED: u64 = 6;
const HISTOGRAM: u64 = 10;
const LIMITS: u64 = 15;

static DISTRIBUTIONS: Mutex<BTreeSet<Pointer>> = Mutex::new(BTreeSet::new());

/// A uniform `u` falls in column `j`, and gives `j` if it is below that column's limit, or else its alias.
fn square_histogram(weights: &[f64]) -> (Vec<f64>, Vec<u32>) {
    let (columns, total) = (weights.len() as f64, weights.iter().sum::<f64>());
    let mut heights: Vec<f64> = weights.iter().map(|weight| weight * columns / total).collect();
    let mut aliases: Vec<u32> = (0..weights.len() as u32).collect();
    let (mut short, mut tall): (Vec<usize>, Vec<usize>) =
        (0..weights.len()).partition(|&at| heights[at] < 1.0);
    while let (Some(taker), Some(&giver)) = (short.pop(), tall.last()) {
        aliases[taker] = giver as u32;
        heights[giver] -= 1.0 - heights[taker];
        if heights[giver] < 1.0 {
            short.extend(tall.pop());
        }
    }
    (heights.iter().zip(0..).map(|(height, at)| (f64::from(at) + height) / columns).collect(), aliases)
}

/// The structures and their tables, for a copy at `base`.
fn tables(lambda: f64, base: u64) -> Vec<u64> {
    let (at, spread) = (|word: u64| base + 8 * word, lambda.sqrt());
    if lambda > LARGEST_TABULATED {
        return vec![0, 0, 0, spread.to_bits(), lambda.to_bits(), GAUSS];
    }
    // The tails beyond these are too thin for a 32-bit number to land in.
    let (first, end) = ((lambda - 8.0 * spread) as u32, (lambda + 8.0 * spread) as u32 + 16);
    let weight = |k: f64| (k * lambda.ln() - lambda - libm::lgamma(k + 1.0)).exp();
    let (mut limits, mut aliases) =
        square_histogram(&(first..end).map(|k| weight(k.into())).collect::<Vec<_>>());
    // A uniform number may be 1, which is past the last column.
    limits.push(0.0);
    aliases.push(aliases[aliases.len() - 1]);
    let mut words = vec![0, at(SHIFTED), 0, spread.to_bits(), lambda.to_bits(), SQUARE_HISTOGRAM];
    words.extend([at(HISTOGRAM), 0, u64::from(first) | u64::from(end - first) << 32, 0]);
    words.extend([at(LIMITS), 0, at(LIMITS + limits.len() as u64), 0, 0]);
    words.extend(limits.iter().map(|limit| limit.to_bits()));
    words.extend(bytemuck::pod_collect_to_vec::<u32, u64>(&aliases));
    words
}

api! { CURAND:
    fn curandCreatePoissonDistribution(call, lambda: f64, distribution: Out<Pointer>) {
        require(!distribution.is_null(), "the place for the distribution is null")?;
        if !(lambda > 0.0 && lambda <= LARGEST_LAMBDA) {
            return Err(Error::Other(OUT_OF_RANGE, "lambda must be above 0 and at most 400,000".to_owned()));
        }
        let address = runtime::allocate(8 * tables(lambda, 0).len())?;
        let words = tables(lambda, address.0);
        let array = Array::dense(c"the distribution", address, DataType::U64, words.len());
        call.compute(Stream::default(), move |device| device.write(&array, &words))?;
        locked(&DISTRIBUTIONS).insert(address);
        distribution.set(address)
    }

    fn curandDestroyDistribution(_, distribution: Pointer) {
        let was_live = locked(&DISTRIBUTIONS).remove(&distribution);
        if was_live { runtime::free(distribution) } else { Err(Error::BadHandle) }
    }
}
