//! Stable sorts of a matrix's indices, which move a permutation along with them.

use super::CUSPARSE;
use super::context::{Properties, Sparse, workspace, workspace_size};
use super::matrix::{Matrix, NOWHERE, write_indices};
use crate::arrays::Array;
use crate::call::api;
use crate::device::Device;
use crate::errors::{Result, count};
use crate::ffi::{Handle, Out, Pointer};
use crate::numbers::DataType;

/// Gives each array the elements that were at these places. One that is null is left out.
fn permute(device: &Device, arrays: &[Array], order: &[usize]) -> Result {
    let mut given = arrays.iter().filter(|array| !array.address.is_null());
    given.try_for_each(|array| {
        device.put(array, &device.carry(array)?.gathered(size_of::<i32>(), order.iter().copied()))
    })
}

api! { CUSPARSE:
    fn cusparseCreateIdentityPermutation(call, handle: Handle, n: i32, p: Pointer) {
        let p = Array::dense(c"p", p, DataType::I32, count("n", n)?);
        call.enqueue(Sparse::of(handle)?.stream, move |device| {
            device.will_write(&p).and_then(|()| write_indices(device, &p, 0..p.len(), 0))
        })
    }

    fn cusparseXcoosort_bufferSizeExt | cusparseXcsrsort_bufferSizeExt | cusparseXcscsort_bufferSizeExt(
        _, handle: Handle, m: i32, n: i32, nnz: i32, _offsets: Pointer, _indices: Pointer, size: Out<usize>,
    ) {
        count("m, n or nnz", m.min(n).min(nnz)).and_then(|_| workspace_size(handle, size))
    }

    fn cusparseXcoosortByRow | cusparseXcoosortByColumn(
        call, handle: Handle, m: i32, n: i32, nnz: i32, rows: Pointer, columns: Pointer, p: Pointer,
        buffer: Pointer,
    ) {
        let nnz = count("m or n", m.min(n)).and(count("nnz", nnz))?;
        let mut arrays = [(c"row indices", rows), (c"column indices", columns), (c"P", p)]
            .map(|it| Array::dense(it.0, it.1, DataType::I32, nnz));
        arrays.swap(0, usize::from(call.name().ends_with("Column")));
        Sparse::of(handle)?.enqueue(call, workspace(buffer), move |device| {
            let (first, second) = (device.read::<i32>(&arrays[0])?, device.read::<i32>(&arrays[1])?);
            let mut order: Vec<usize> = (0..nnz).collect();
            order.sort_by_key(|&at| (first[at], second[at]));
            permute(device, &arrays, &order)
        })
    }

    fn cusparseXcsrsort | cusparseXcscsort(
        call, handle: Handle, m: i32, n: i32, nnz: i32, descriptor: Handle, offsets: Pointer,
        indices: Pointer, p: Pointer, buffer: Pointer,
    ) {
        let compressed = |sizes| {
            Matrix::csr(
                DataType::F32,
                sizes,
                [Pointer(0), offsets, indices],
                Properties::of(descriptor)?.base,
            )
        };
        let matrix = if call.name().contains("csc") {
            compressed([n, m, nnz])?.as_csc()?
        } else {
            compressed([m, n, nnz])?
        };
        Sparse::of(handle)?.enqueue(call, workspace(buffer), move |device| {
            let mut entries = matrix.entries(device, NOWHERE)?;
            let start = entries.first().map_or(0, |entry| entry.at);
            entries.sort_by_key(|entry| matrix.key(entry));
            let arrays = [&matrix.parts[1], &Array::new(c"P", p, DataType::I32)]
                .map(|array| array.run(start, entries.len()));
            permute(
                device,
                &arrays[..if p.is_null() { 1 } else { 2 }],
                &entries.iter().map(|entry| entry.at - start).collect::<Vec<_>>(),
            )
        })
    }
}
