//! Sparse vectors, and their operations with dense ones.

use super::CUSPARSE;
use super::context::{
    Operation, Sparse, compute_type, destroy, flag, optional_workspace, refuse_unless, workspace_size,
};
use super::dense::Dense;
use super::descriptors::{index_code, index_type};
use super::matrix::read_indices;
use super::selection::{Selection, moved};
use crate::arrays::{Array, Scalar};
use crate::call::api;
use crate::device::Device;
use crate::errors::{Error, Result, count, require};
use crate::ffi::{Handle, In, Out, Pointer};
use crate::handles::Handles;
use crate::numbers::{C64, DataType, Number, in_double};

#[derive(Clone)]
struct Vector {
    size: usize,
    indices: Array,
    values: Array,
    base: u32,
}

static VECTORS: Handles<Vector> = Handles::new();

/// A sparse x and a dense y.
struct Pair {
    x: Vector,
    y: Dense,
}

impl Pair {
    fn new(x: Handle, y: Handle) -> Result<Pair> {
        let (x, y) = (VECTORS.get(x)?, Dense::vector(c"y", y)?);
        refuse_unless(x.values.kind == y.kind(), "the vectors' types differ").map(|()| Pair { x, y })
    }

    /// Factors for halves are in single precision.
    fn factor_type(&self) -> DataType {
        match self.y.kind() {
            DataType::F16 | DataType::BF16 => DataType::F32,
            DataType::C16 | DataType::CBF16 => DataType::C32,
            kind => kind,
        }
    }

    /// The place in y of each of x's values, and those elements.
    fn places(&self, device: &Device, writes: bool) -> Result<(Vec<usize>, Selection)> {
        let place = |(at, index): (usize, i64)| {
            let (place, size) = (index.saturating_sub(self.x.base.into()), self.y.rows);
            if (place as u64) < size as u64 {
                return Ok(place as usize);
            }
            if writes {
                device.will_write(self.y.row(place))?
            } else {
                device.will_read(self.y.row(place))?
            }
            Err(Error::Invalid(format!("value {at} is at {place}, counted from 0, in a vector of {size}")))
        };
        let places = read_indices(device, &self.x.indices)?
            .into_iter()
            .enumerate()
            .map(place)
            .collect::<Result<Vec<_>>>()?;
        let picked = Selection::new(device, &self.y.whole(), places.iter().copied())?;
        Ok((places, picked))
    }

    fn add<N: Number>(&self, device: &Device, [alpha, beta]: &[Scalar; 2]) -> Result {
        let (alpha, beta): (N, N) = (device.scalar(alpha)?, device.scalar(beta)?);
        let (places, picked) = self.places(device, true)?;
        let mut y = if beta.is_one() { picked.load(device)? } else { self.y.load_scaled(device, beta)? };
        places.iter().zip(device.load::<N>(&self.x.values)?).for_each(|(&at, x)| y[at] += alpha * x);
        if beta.is_one() { picked.store(device, &y) } else { self.y.store(device, &y) }
    }

    fn rotate<N: Number>(&self, device: &Device, [c, s]: &[Scalar; 2]) -> Result {
        let (c, s): (N, N) = (device.scalar(c)?, device.scalar(s)?);
        let (places, picked) = self.places(device, true)?;
        let (mut x, mut y) = (device.load::<N>(&self.x.values)?, picked.load::<N>(device)?);
        x.iter_mut().zip(places).for_each(|(x, at)| (*x, y[at]) = (c * *x + s * y[at], c * y[at] - s * *x));
        device.store(&self.x.values, &x).and_then(|()| picked.store(device, &y))
    }

    fn dot<N: Number>(&self, device: &Device, conjugates: bool) -> Result<C64> {
        let (places, picked) = self.places(device, false)?;
        let (x, y) = (device.load::<N>(&self.x.values)?, picked.load::<N>(device)?);
        let terms =
            x.into_iter().zip(places).map(|(x, at)| if conjugates { x.conjugate() } else { x } * y[at]);
        Ok(terms.fold(N::zero(), |sum, term| sum + term).widened())
    }
}

api! { CUSPARSE:
    fn cusparseCreateSpVec | cusparseCreateConstSpVec(
        _, descriptor: Out<Handle>, size: i64, nnz: i64, indices: Pointer, values: Pointer,
        indices_type: u32, base: u32, value_type: u32,
    ) {
        let (size, nnz) = (count("size", size)?, count("nnz", nnz)?);
        require(nnz <= size, "nnz is more than size").and(flag("the index base", base))?;
        let indices = Array::dense(c"x's indices", indices, index_type(indices_type)?, nnz);
        VECTORS.create(
            descriptor,
            Vector {
                size,
                indices,
                values: Array::dense(c"x", values, DataType::of(value_type)?, nnz),
                base,
            },
        )
    }

    fn cusparseDestroySpVec(_, descriptor: Handle) {
        destroy(&VECTORS, descriptor)
    }

    fn cusparseSpVecGet | cusparseConstSpVecGet(
        _, descriptor: Handle, size: Out<usize>, nnz: Out<usize>, indices: Out<Pointer>,
        values: Out<Pointer>, indices_type: Out<u32>, base: Out<u32>, value_type: Out<u32>,
    ) {
        let x = VECTORS.get(descriptor)?;
        size.set(x.size)
            .and(nnz.set(x.values.len()))
            .and(indices.set(x.indices.address))
            .and(values.set(x.values.address))?;
        indices_type
            .set(index_code(x.indices.kind))
            .and(base.set(x.base))
            .and(value_type.set(x.values.kind.code()))
    }

    fn cusparseSpVecGetIndexBase(_, descriptor: Handle, base: Out<u32>) {
        base.set(VECTORS.get(descriptor)?.base)
    }

    fn cusparseSpVecGetValues | cusparseConstSpVecGetValues(_, descriptor: Handle, values: Out<Pointer>) {
        values.set(VECTORS.get(descriptor)?.values.address)
    }

    fn cusparseSpVecSetValues(_, descriptor: Handle, values: Pointer) {
        VECTORS.with(descriptor, |x| x.values.address = values)
    }

    fn cusparseGather(call, handle: Handle, y: Handle, x: Handle) {
        let pair = Pair::new(x, y)?;
        call.enqueue(Sparse::of(handle)?.stream, move |device| {
            let (places, picked) = pair.places(device, false)?;
            device.put(
                &pair.x.values,
                &picked.carry(device)?.gathered(pair.y.kind().size(), places.into_iter()),
            )
        })
    }

    fn cusparseScatter(call, handle: Handle, x: Handle, y: Handle) {
        let pair = Pair::new(x, y)?;
        call.enqueue(Sparse::of(handle)?.stream, move |device| {
            let (places, picked) = pair.places(device, true)?;
            picked.put(
                device,
                &moved(&device.carry(&pair.x.values)?, &pair.y.whole(), places.into_iter().enumerate())?,
            )
        })
    }

    fn cusparseAxpby(call, handle: Handle, alpha: In<u8>, x: Handle, beta: In<u8>, y: Handle) {
        let (sparse, pair) = (Sparse::of(handle)?, Pair::new(x, y)?);
        let factors = sparse.factors(alpha, beta, pair.factor_type())?;
        call.enqueue(
            sparse.stream,
            move |device| in_double!(pair.y.kind(), N => pair.add::<N>(device, &factors)),
        )
    }

    fn cusparseRot(call, handle: Handle, c: In<u8>, s: In<u8>, x: Handle, y: Handle) {
        let (sparse, pair) = (Sparse::of(handle)?, Pair::new(x, y)?);
        let factors =
            [sparse.scalar(c"c", c, pair.factor_type())?, sparse.scalar(c"s", s, pair.factor_type())?];
        call.enqueue(
            sparse.stream,
            move |device| in_double!(pair.y.kind(), N => pair.rotate::<N>(device, &factors)),
        )
    }

    fn cusparseSpVV_bufferSize(
        _, handle: Handle, _op: u32, x: Handle, y: Handle, _result: Pointer, _compute: u32, size: Out<usize>,
    ) {
        Pair::new(x, y).and_then(|_| workspace_size(handle, size))
    }

    fn cusparseSpVV(
        call, handle: Handle, op: u32, x: Handle, y: Handle, result: Out<u8>, compute: u32, buffer: Pointer,
    ) {
        require(!result.is_null(), "result is null")?;
        let (pair, operation) = (Pair::new(x, y)?, Operation::of(op)?);
        let kind = compute_type(compute, &[pair.y.kind()], DataType::of(compute)?)?;
        Sparse::of(handle)?.give(call, (c"result", result, kind), move |device| {
            device.scribble(optional_workspace(buffer))?;
            in_double!(kind, N => pair.dot::<N>(device, operation.conjugates))
        })
    }
}
