//! cusolverSp's linear solvers: those of one call, and those that keep their factors in an info.

use std::sync::Arc;

use super::factors::{Factors, Method, factorise, mirrored, singularity};
use super::operands::{Csr, Side};
use super::orderings::{give_pattern, narrowing, permuted};
use crate::arrays::Array;
use crate::call::{Call, api};
use crate::cusolver::CUSOLVER;
use crate::cusolver::context::{WORK_BYTES, stream_of};
use crate::cusparse::{Properties, Rows, destroy, merged};
use crate::errors::{Error, Result, count, require};
use crate::ffi::{Float, Handle, In, Out, Pointer};
use crate::handles::Handles;
use crate::numbers::{C64, DataType};

#[derive(Clone, Default)]
struct Info {
    shape: Option<[i32; 2]>,
    /// QR's, between its setup and its factorisation.
    matrix: Option<Arc<Rows<C64>>>,
    factors: Option<Arc<dyn Factors>>,
}

static INFOS: Handles<Info> = Handles::new();

fn missing(step: &str) -> Error {
    Error::Invalid(format!("info has had no {step}"))
}

fn method_of(call: Call) -> Method {
    [("chol", Method::Cholesky), ("qr", Method::Qr)]
        .into_iter()
        .find(|it| call.name().contains(it.0))
        .map_or(Method::Lu { threshold: 1.0 }, |it| it.1)
}

fn load(side: Side, csr: Csr) -> Result<Rows<C64>> {
    let is_cholesky = method_of(side.call) == Method::Cholesky;
    side.matrix(csr, is_cholesky).map(|a| if is_cholesky { mirrored(a) } else { a })
}

fn analyse(handle: Handle, [m, n, nnz]: [i32; 3], descriptor: Handle, info: Handle) -> Result {
    stream_of(handle)
        .and(Properties::general(descriptor))
        .and(count("n or nnz", n.min(nnz)))
        .and(require(m >= n, "m is less than n"))?;
    INFOS.with(info, |info| *info = Info { shape: Some([m, n]), ..Info::default() })
}

/// The info of a matrix of this shape, after a check of the call's workspace.
fn analysed(side: Side, info: Handle, shape: [i32; 2], buffer: Option<Pointer>) -> Result<Info> {
    let info = INFOS.get(info)?;
    require(
        info.shape.ok_or_else(|| missing("analysis"))? == shape,
        "the sizes are not those of the analysis",
    )?;
    if let Some(buffer) = buffer.filter(|_| !side.is_host()) {
        side.call.enqueue(side.stream, move |device| {
            device.scribble(Array::dense(c"buffer", buffer, DataType::U8, WORK_BYTES))
        })?;
    }
    Ok(info)
}

fn factors_of(info: Handle) -> Result<Arc<dyn Factors>> {
    INFOS.get(info)?.factors.ok_or_else(|| missing("factorisation"))
}

fn triangles(info: Handle) -> Result<([Rows<C64>; 2], Vec<usize>)> {
    factors_of(info)?.triangles().ok_or_else(|| missing("LU factorisation"))
}

fn factorise_square(side: Side, csr: Csr, info: Handle, method: Method, buffer: Pointer) -> Result {
    analysed(side, info, [csr.sizes[0]; 2], Some(buffer))?;
    let factors = factorise(side.kind, method, &load(side, csr)?, csr.sizes[0] as usize);
    INFOS.with(info, |info| info.factors = Some(factors))
}

fn solve(side: Side, info: Handle, shape: [i32; 2], b: In<u8>, x: Out<u8>, buffer: Pointer) -> Result {
    analysed(side, info, shape, Some(buffer))?;
    side.set_vector(c"x", x, factors_of(info)?.solve(&side.vector(c"b", b, shape[0] as usize)?))
}

fn give_sizes(handle: Handle, info: Handle, internal: Out<usize>, workspace: Out<usize>) -> Result {
    stream_of(handle).and(INFOS.get(info))?.shape.ok_or_else(|| missing("analysis"))?;
    internal.set(0).and(workspace.set(WORK_BYTES))
}

/// A - mu I
fn set_up_qr(side: Side, csr: Csr, mu: C64, info: Handle) -> Result {
    let [m, n, _] = csr.sizes;
    let mut a = analysed(side, info, [m, n], None).and_then(|_| load(side, csr))?;
    for (at, row) in a.iter_mut().enumerate().take(n as usize) {
        *row = merged([&row[..], &[(at, -mu)]].concat());
    }
    INFOS.with(info, |info| info.matrix = Some(Arc::new(a)))
}

api! { CUSOLVER:
    fn cusolverSpScsrlsvluHost | cusolverSpDcsrlsvluHost | cusolverSpCcsrlsvluHost | cusolverSpZcsrlsvluHost
        | cusolverSpScsrlsvqr | cusolverSpDcsrlsvqr | cusolverSpCcsrlsvqr | cusolverSpZcsrlsvqr
        | cusolverSpScsrlsvqrHost | cusolverSpDcsrlsvqrHost | cusolverSpCcsrlsvqrHost
        | cusolverSpZcsrlsvqrHost | cusolverSpScsrlsvchol | cusolverSpDcsrlsvchol | cusolverSpCcsrlsvchol
        | cusolverSpZcsrlsvchol | cusolverSpScsrlsvcholHost | cusolverSpDcsrlsvcholHost
        | cusolverSpCcsrlsvcholHost | cusolverSpZcsrlsvcholHost(
        call, handle: Handle, m: i32, nnz: i32, descriptor: Handle, values: In<u8>, offsets: In<i32>,
        indices: In<i32>, b: In<u8>, tol: Float, reorder: i32, x: Out<u8>, singular_at: Out<i32>,
    ) {
        let (side, method) = (Side::new(call, handle)?, method_of(call));
        let a = load(side, Csr::new([m, m, nnz], descriptor, values, offsets, indices)?)?;
        let order: Vec<usize> = if reorder == 0 { (0..a.len()).collect() } else { narrowing(&a) };
        let (p, mut values) =
            (order.iter().map(|&old| old as i32).collect::<Vec<_>>(), side.vector(c"b", b, a.len())?);
        let factors = factorise(side.kind, method, &permuted(&a, &p, &p)?, a.len());
        let solution = factors.solve(&order.iter().map(|&old| values[old]).collect::<Vec<_>>());
        order.into_iter().zip(solution).for_each(|(old, value)| values[old] = value);
        singular_at
            .set(singularity(&*factors, method, tol.value(side.kind)))
            .and_then(|()| side.set_vector(c"x", x, values))
    }

    fn cusolverSpCreateCsrluInfoHost | cusolverSpCreateCsrqrInfo | cusolverSpCreateCsrqrInfoHost
        | cusolverSpCreateCsrcholInfo | cusolverSpCreateCsrcholInfoHost(_, info: Out<Handle>) {
        INFOS.create(info, Info::default())
    }

    fn cusolverSpDestroyCsrluInfoHost | cusolverSpDestroyCsrqrInfo | cusolverSpDestroyCsrqrInfoHost
        | cusolverSpDestroyCsrcholInfo | cusolverSpDestroyCsrcholInfoHost(_, info: Handle) {
        destroy(&INFOS, info)
    }

    fn cusolverSpXcsrluAnalysisHost | cusolverSpXcsrcholAnalysis | cusolverSpXcsrcholAnalysisHost(
        _, handle: Handle, n: i32, nnz: i32, descriptor: Handle, _offsets: Pointer, _indices: Pointer,
        info: Handle,
    ) {
        analyse(handle, [n, n, nnz], descriptor, info)
    }

    fn cusolverSpXcsrqrAnalysis | cusolverSpXcsrqrAnalysisHost | cusolverSpXcsrqrAnalysisBatched(
        _, handle: Handle, m: i32, n: i32, nnz: i32, descriptor: Handle, _offsets: Pointer,
        _indices: Pointer, info: Handle,
    ) {
        analyse(handle, [m, n, nnz], descriptor, info)
    }

    fn cusolverSpScsrluBufferInfoHost | cusolverSpDcsrluBufferInfoHost | cusolverSpCcsrluBufferInfoHost
        | cusolverSpZcsrluBufferInfoHost | cusolverSpScsrcholBufferInfo | cusolverSpDcsrcholBufferInfo
        | cusolverSpCcsrcholBufferInfo | cusolverSpZcsrcholBufferInfo | cusolverSpScsrcholBufferInfoHost
        | cusolverSpDcsrcholBufferInfoHost | cusolverSpCcsrcholBufferInfoHost
        | cusolverSpZcsrcholBufferInfoHost(
        _, handle: Handle, _n: i32, _nnz: i32, _descriptor: Handle, _values: Pointer, _offsets: Pointer,
        _indices: Pointer, info: Handle, internal: Out<usize>, workspace: Out<usize>,
    ) {
        give_sizes(handle, info, internal, workspace)
    }

    fn cusolverSpScsrqrBufferInfo | cusolverSpDcsrqrBufferInfo | cusolverSpCcsrqrBufferInfo
        | cusolverSpZcsrqrBufferInfo | cusolverSpScsrqrBufferInfoHost | cusolverSpDcsrqrBufferInfoHost
        | cusolverSpCcsrqrBufferInfoHost | cusolverSpZcsrqrBufferInfoHost(
        _, handle: Handle, _m: i32, _n: i32, _nnz: i32, _descriptor: Handle, _values: Pointer,
        _offsets: Pointer, _indices: Pointer, info: Handle, internal: Out<usize>, workspace: Out<usize>,
    ) {
        give_sizes(handle, info, internal, workspace)
    }

    fn cusolverSpScsrqrBufferInfoBatched | cusolverSpDcsrqrBufferInfoBatched
        | cusolverSpCcsrqrBufferInfoBatched | cusolverSpZcsrqrBufferInfoBatched(
        _, handle: Handle, _m: i32, _n: i32, _nnz: i32, _descriptor: Handle, _values: Pointer,
        _offsets: Pointer, _indices: Pointer, _batch: i32, info: Handle, internal: Out<usize>,
        workspace: Out<usize>,
    ) {
        give_sizes(handle, info, internal, workspace)
    }

    fn cusolverSpScsrluFactorHost | cusolverSpDcsrluFactorHost | cusolverSpCcsrluFactorHost
        | cusolverSpZcsrluFactorHost(
        call, handle: Handle, n: i32, nnz: i32, descriptor: Handle, values: In<u8>, offsets: In<i32>,
        indices: In<i32>, info: Handle, threshold: Float, buffer: Pointer,
    ) {
        let (side, csr) =
            (Side::new(call, handle)?, Csr::new([n, n, nnz], descriptor, values, offsets, indices)?);
        factorise_square(side, csr, info, Method::Lu { threshold: threshold.value(side.kind) }, buffer)
    }

    fn cusolverSpScsrcholFactor | cusolverSpDcsrcholFactor | cusolverSpCcsrcholFactor
        | cusolverSpZcsrcholFactor | cusolverSpScsrcholFactorHost | cusolverSpDcsrcholFactorHost
        | cusolverSpCcsrcholFactorHost | cusolverSpZcsrcholFactorHost(
        call, handle: Handle, n: i32, nnz: i32, descriptor: Handle, values: In<u8>, offsets: In<i32>,
        indices: In<i32>, info: Handle, buffer: Pointer,
    ) {
        factorise_square(
            Side::new(call, handle)?,
            Csr::new([n, n, nnz], descriptor, values, offsets, indices)?,
            info,
            Method::Cholesky,
            buffer,
        )
    }

    fn cusolverSpScsrqrSetup | cusolverSpDcsrqrSetup | cusolverSpScsrqrSetupHost | cusolverSpDcsrqrSetupHost(
        call, handle: Handle, m: i32, n: i32, nnz: i32, descriptor: Handle, values: In<u8>, offsets: In<i32>,
        indices: In<i32>, mu: Float, info: Handle,
    ) {
        let side = Side::new(call, handle)?;
        set_up_qr(
            side,
            Csr::new([m, n, nnz], descriptor, values, offsets, indices)?,
            mu.value(side.kind).into(),
            info,
        )
    }

    fn cusolverSpCcsrqrSetup | cusolverSpCcsrqrSetupHost(
        call, handle: Handle, m: i32, n: i32, nnz: i32, descriptor: Handle, values: In<u8>, offsets: In<i32>,
        indices: In<i32>, mu: num_complex::Complex32, info: Handle,
    ) {
        set_up_qr(
            Side::new(call, handle)?,
            Csr::new([m, n, nnz], descriptor, values, offsets, indices)?,
            C64::new(mu.re.into(), mu.im.into()),
            info,
        )
    }

    fn cusolverSpZcsrqrSetup | cusolverSpZcsrqrSetupHost(
        call, handle: Handle, m: i32, n: i32, nnz: i32, descriptor: Handle, values: In<u8>, offsets: In<i32>,
        indices: In<i32>, mu: C64, info: Handle,
    ) {
        set_up_qr(
            Side::new(call, handle)?,
            Csr::new([m, n, nnz], descriptor, values, offsets, indices)?,
            mu,
            info,
        )
    }

    fn cusolverSpScsrqrFactor | cusolverSpDcsrqrFactor | cusolverSpCcsrqrFactor | cusolverSpZcsrqrFactor
        | cusolverSpScsrqrFactorHost | cusolverSpDcsrqrFactorHost | cusolverSpCcsrqrFactorHost
        | cusolverSpZcsrqrFactorHost(
        call, handle: Handle, m: i32, n: i32, _nnz: i32, b: In<u8>, x: Out<u8>, info: Handle,
        buffer: Pointer,
    ) {
        let side = Side::new(call, handle)?;
        let a = analysed(side, info, [m, n], Some(buffer))?.matrix.ok_or_else(|| missing("setup"))?;
        let factors = factorise(side.kind, Method::Qr, &a, n as usize);
        INFOS.with(info, |info| info.factors = Some(factors))?;
        if b.is_null() || x.is_null() { Ok(()) } else { solve(side, info, [m, n], b, x, buffer) }
    }

    fn cusolverSpScsrluZeroPivotHost | cusolverSpDcsrluZeroPivotHost | cusolverSpCcsrluZeroPivotHost
        | cusolverSpZcsrluZeroPivotHost | cusolverSpScsrqrZeroPivot | cusolverSpDcsrqrZeroPivot
        | cusolverSpCcsrqrZeroPivot | cusolverSpZcsrqrZeroPivot | cusolverSpScsrqrZeroPivotHost
        | cusolverSpDcsrqrZeroPivotHost | cusolverSpCcsrqrZeroPivotHost | cusolverSpZcsrqrZeroPivotHost
        | cusolverSpScsrcholZeroPivot | cusolverSpDcsrcholZeroPivot | cusolverSpCcsrcholZeroPivot
        | cusolverSpZcsrcholZeroPivot | cusolverSpScsrcholZeroPivotHost | cusolverSpDcsrcholZeroPivotHost
        | cusolverSpCcsrcholZeroPivotHost | cusolverSpZcsrcholZeroPivotHost(
        call, handle: Handle, info: Handle, tol: Float, position: Out<i32>,
    ) {
        position.set(singularity(
            &*factors_of(info)?,
            method_of(call),
            tol.value(Side::new(call, handle)?.kind),
        ))
    }

    fn cusolverSpScsrluSolveHost | cusolverSpDcsrluSolveHost | cusolverSpCcsrluSolveHost
        | cusolverSpZcsrluSolveHost | cusolverSpScsrcholSolve | cusolverSpDcsrcholSolve
        | cusolverSpCcsrcholSolve | cusolverSpZcsrcholSolve | cusolverSpScsrcholSolveHost
        | cusolverSpDcsrcholSolveHost | cusolverSpCcsrcholSolveHost | cusolverSpZcsrcholSolveHost(
        call, handle: Handle, n: i32, b: In<u8>, x: Out<u8>, info: Handle, buffer: Pointer,
    ) {
        solve(Side::new(call, handle)?, info, [n, n], b, x, buffer)
    }

    fn cusolverSpScsrqrSolve | cusolverSpDcsrqrSolve | cusolverSpCcsrqrSolve | cusolverSpZcsrqrSolve
        | cusolverSpScsrqrSolveHost | cusolverSpDcsrqrSolveHost | cusolverSpCcsrqrSolveHost
        | cusolverSpZcsrqrSolveHost(
        call, handle: Handle, m: i32, n: i32, b: In<u8>, x: Out<u8>, info: Handle, buffer: Pointer,
    ) {
        solve(Side::new(call, handle)?, info, [m, n], b, x, buffer)
    }

    fn cusolverSpScsrqrsvBatched | cusolverSpDcsrqrsvBatched | cusolverSpCcsrqrsvBatched
        | cusolverSpZcsrqrsvBatched(
        call, handle: Handle, m: i32, n: i32, nnz: i32, descriptor: Handle, values: In<u8>, offsets: In<i32>,
        indices: In<i32>, b: In<u8>, x: Out<u8>, batch: i32, info: Handle, buffer: Pointer,
    ) {
        let side = Side::new(call, handle)?;
        analysed(side, info, [m, n], Some(buffer)).and(count("nnz", nnz))?;
        (0..count("batchSize", batch)?).try_for_each(|at| {
            let [in_values, in_b, in_x] = [nnz, m, n].map(|size| at * size as usize * side.kind.size());
            let a =
                load(side, Csr::new([m, n, nnz], descriptor, values.offset(in_values), offsets, indices)?)?;
            let solution = factorise(side.kind, Method::Qr, &a, n as usize).solve(&side.vector(
                c"b",
                b.offset(in_b),
                m as usize,
            )?);
            side.set_vector(c"x", x.offset(in_x), solution)
        })
    }

    fn cusolverSpXcsrluNnzHost(_, handle: Handle, in_lower: Out<i32>, in_upper: Out<i32>, info: Handle) {
        let [lower, upper] = stream_of(handle)
            .and(triangles(info))?
            .0
            .map(|rows| rows.iter().map(Vec::len).sum::<usize>() as i32);
        in_lower.set(lower).and(in_upper.set(upper))
    }

    fn cusolverSpScsrluExtractHost | cusolverSpDcsrluExtractHost | cusolverSpCcsrluExtractHost
        | cusolverSpZcsrluExtractHost(
        call, handle: Handle, p: Out<i32>, q: Out<i32>, l: Handle, l_values: Out<u8>, l_offsets: Out<i32>,
        l_indices: Out<i32>, u: Handle, u_values: Out<u8>, u_offsets: Out<i32>, u_indices: Out<i32>,
        info: Handle,
    ) {
        let (side, (rows, columns)) = (Side::new(call, handle)?, triangles(info)?);
        p.set_all(&(0..columns.len() as i32).collect::<Vec<_>>())?;
        q.set_all(&columns.into_iter().map(|column| column as i32).collect::<Vec<_>>())?;
        let places = [(l, l_values, l_offsets, l_indices), (u, u_values, u_offsets, u_indices)];
        rows.iter().zip(places).try_for_each(|(rows, (descriptor, values, offsets, indices))| {
            give_pattern(rows, Properties::general(descriptor)?.base, offsets, indices)?;
            side.set_vector(c"csrVal", values, rows.iter().flatten().map(|item| item.1).collect())
        })
    }
}
