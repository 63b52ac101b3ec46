//! The choice of an algorithm. We have one, which does every product and needs no workspace.

use super::descriptors::{give_value, take_value};
use super::matmul::Matmul;
use crate::call::api;
use crate::cublas::CUBLAS;
use crate::cublas::context::Blas;
use crate::errors::{Error, Result, require};
use crate::ffi::{Handle, In, Out, Pointer};

/// `cublasLtMatmulAlgo_t`. Ours holds each attribute of its configuration, by number.
type Algorithm = [u32; 16];

/// `cublasLtMatmulHeuristicResult_t`
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Choice {
    algorithm: Algorithm,
    workspace: usize,
    state: u32,
    waves: f32,
    reserved: [i32; 4],
}

const OURS: Algorithm = [0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];

/// The size of a `cublasLtMatmulAlgoConfigAttributes_t`.
fn configuration_size(attribute: usize) -> Result<usize> {
    require(attribute <= 8, "attr is no attribute of an algorithm")
        .map(|()| if attribute < 7 { 4 } else { 2 })
}

/// Programs ask in order to learn whether there is one, so "no" is no finding.
fn choice(handle: Handle, descriptor: Handle, layouts: [Handle; 4]) -> Result<Choice> {
    Blas::of(handle)?;
    match Matmul::new(descriptor, layouts.map(|layout| (Pointer(0), layout))) {
        Ok(_) => Ok(Choice { algorithm: OURS, waves: 1.0, ..Choice::default() }),
        Err(Error::NotSupported(_)) => Err(Error::Answer(CUBLAS.not_supported.0)),
        Err(error) => Err(error),
    }
}

api! { CUBLAS:
    fn cublasLtMatmulAlgoGetHeuristic | cublasLtMatmulAlgoGetHeuristicForStream(
        _, handle: Handle, descriptor: Handle, a: Handle, b: Handle, c: Handle, d: Handle, _preference: Handle,
        requested: i32, results: Out<Choice>, count: Out<i32>,
    ) {
        require(requested > 0, "requestedAlgoCount is not positive")?;
        count.set(0)?;
        results.set(choice(handle, descriptor, [a, b, c, d])?)?;
        count.set(1)
    }

    fn cublasLtMatmulAlgoCheck | cublasLtMatmulAlgoCheckForStream(
        _, handle: Handle, descriptor: Handle, a: Handle, b: Handle, c: Handle, d: Handle, algorithm: In<Algorithm>, result: Out<Choice>,
    ) {
        result.set(Choice { algorithm: algorithm.get()?, ..choice(handle, descriptor, [a, b, c, d])? })
    }

    fn cublasLtMatmulAlgoGetIds(
        _, handle: Handle, _compute: u32, _scale: u32, _a: u32, _b: u32, _c: u32, _d: u32, requested: i32, ids: Out<u32>, count: Out<i32>,
    ) {
        Blas::of(handle)?;
        require(requested > 0, "requestedAlgoCount is not positive")?;
        ids.set(OURS[0]).and_then(|()| count.set(1))
    }

    fn cublasLtMatmulAlgoInit(
        _, handle: Handle, _compute: u32, _scale: u32, _a: u32, _b: u32, _c: u32, _d: u32, id: u32, algorithm: Out<Algorithm>,
    ) {
        Blas::of(handle)?;
        algorithm.set(OURS).and_then(|()| algorithm.cast().set(id))
    }

    fn cublasLtMatmulAlgoConfigSetAttribute(_, algorithm: Out<u32>, attribute: u32, buffer: In<u8>, size: usize) {
        let value = take_value(configuration_size(attribute as usize)?, (buffer, size))?;
        algorithm.offset(attribute as usize).set(value as u32)
    }

    fn cublasLtMatmulAlgoConfigGetAttribute(_, algorithm: In<u32>, attribute: u32, buffer: Out<u8>, size: usize, written: Out<usize>) {
        let own_size = configuration_size(attribute as usize)?;
        give_value(&algorithm.at(attribute as usize)?.to_le_bytes()[..own_size], (buffer, size), written)
    }

    fn cublasLtMatmulAlgoCapGetAttribute(_, _algorithm: Pointer, attribute: u32, buffer: Out<u8>, size: usize, written: Out<usize>) {
        let (value, own_size): (u64, usize) = match attribute {
            // It has no list of tiles or of stages.
            6 | 13 => {
                written.offer(0);
                return Ok(());
            }
            // Batches, results out of place, and the least alignments.
            3 | 4 | 16..=19 | 21 => (1, 4),
            // The masks of pointer modes and of epilogues.
            11 => (0x1f, 4),
            12 => (0x3ff, 4),
            15 => (0, 8),
            _ => (0, 4),
        };
        give_value(&value.to_le_bytes()[..own_size], (buffer, size), written)
    }
}
