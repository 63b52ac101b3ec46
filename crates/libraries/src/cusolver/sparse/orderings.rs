//! Orderings that limit fill, and the functions that look only at a matrix's pattern.

use super::operands::{inverse, on_host, pattern};
use crate::call::api;
use crate::cusolver::CUSOLVER;
use crate::cusolver::context::{WORK_BYTES, stream_of};
use crate::cusparse::{Properties, Rows};
use crate::errors::{Result, count, require};
use crate::ffi::{Handle, In, Out, Pointer};

/// Visits a component breadth first, each vertex's neighbours in their order, and marks it with `mark`.
fn visit(neighbours: &[Vec<usize>], start: usize, marks: &mut [u8], mark: u8) -> Vec<usize> {
    let (mut order, mut next) = (vec![start], 0);
    marks[start] = mark;
    while let Some(&vertex) = order.get(next) {
        order.extend(
            neighbours[vertex].iter().filter(|&&other| std::mem::replace(&mut marks[other], mark) != mark),
        );
        next += 1;
    }
    order
}

/// The reverse Cuthill-McKee ordering of A + Aᵀ: the old index of each new one.
pub fn narrowing<N>(a: &Rows<N>) -> Vec<usize> {
    let mut neighbours = vec![Vec::new(); a.len()];
    for (row, column) in
        a.iter().enumerate().flat_map(|(row, items)| items.iter().map(move |item| (row, item.0)))
    {
        neighbours[row].push(column);
        neighbours[column].push(row);
    }
    let degrees: Vec<usize> = neighbours.iter().map(Vec::len).collect();
    neighbours.iter_mut().for_each(|others| others.sort_by_key(|&other| (degrees[other], other)));
    let (mut order, mut marks) = (Vec::new(), vec![0; a.len()]);
    for vertex in 0..a.len() {
        if marks[vertex] == 0 {
            // The last vertex of a first visit lies at an edge of the component.
            let edge = visit(&neighbours, vertex, &mut marks, 1).pop().unwrap_or(vertex);
            order.extend(visit(&neighbours, edge, &mut marks, 2));
        }
    }
    order.reverse();
    order
}

/// P A Qᵀ, whose row i is A's row `p[i]`, and whose column j is A's column `q[j]`.
pub fn permuted<N: Copy>(a: &Rows<N>, p: &[i32], q: &[i32]) -> Result<Rows<N>> {
    let places = inverse(p).and(inverse(q))?;
    let row = |&old: &i32| {
        let mut row: Vec<_> =
            a[old as usize].iter().map(|&(column, value)| (places[column], value)).collect();
        row.sort_by_key(|item| item.0);
        row
    };
    Ok(p.iter().map(row).collect())
}

/// Writes a pattern to the host's memory.
pub fn give_pattern<N>(a: &Rows<N>, base: u32, offsets: Out<i32>, indices: Out<i32>) -> Result {
    let ends = a.iter().scan(0, |end, row| Some(*end + row.len()).inspect(|&next| *end = next));
    offsets.set_all(&[0].into_iter().chain(ends).map(|it| it as i32 + base as i32).collect::<Vec<_>>())?;
    indices.set_all(&a.iter().flatten().map(|item| item.0 as i32 + base as i32).collect::<Vec<_>>())
}

fn given(
    handle: Handle,
    sizes: [i32; 3],
    descriptor: Handle,
    offsets: In<i32>,
    indices: In<i32>,
) -> Result<Rows<usize>> {
    pattern(
        sizes,
        stream_of(handle).and(Properties::general(descriptor))?.base,
        [offsets, offsets.offset(1), indices],
    )
}

fn give_ordering(a: &Rows<usize>, p: Out<i32>) -> Result {
    p.set_all(&narrowing(a).into_iter().map(|old| old as i32).collect::<Vec<_>>())
}

api! { CUSOLVER:
    fn cusolverSpXcsrissymHost(
        _, handle: Handle, m: i32, nnz: i32, descriptor: Handle, starts: In<i32>, ends: In<i32>,
        indices: In<i32>, is_symmetric: Out<i32>,
    ) {
        let mut a = pattern(
            [m, m, nnz],
            stream_of(handle).and(Properties::general(descriptor))?.base,
            [starts, ends, indices],
        )?;
        a.iter_mut().for_each(|row| row.sort_unstable());
        let has_mirror =
            |row: usize, column: usize| a[column].binary_search_by_key(&row, |item| item.0).is_ok();
        is_symmetric.set((0..a.len()).all(|row| a[row].iter().all(|item| has_mirror(row, item.0))).into())
    }

    /// Any ordering gives the same solutions, so one serves for all.
    fn cusolverSpXcsrsymrcmHost | cusolverSpXcsrsymmdqHost | cusolverSpXcsrsymamdHost(
        _, handle: Handle, n: i32, nnz: i32, descriptor: Handle, offsets: In<i32>, indices: In<i32>,
        p: Out<i32>,
    ) {
        give_ordering(&given(handle, [n, n, nnz], descriptor, offsets, indices)?, p)
    }

    fn cusolverSpXcsrmetisndHost(
        _, handle: Handle, n: i32, nnz: i32, descriptor: Handle, offsets: In<i32>, indices: In<i32>,
        _options: Pointer, p: Out<i32>,
    ) {
        give_ordering(&given(handle, [n, n, nnz], descriptor, offsets, indices)?, p)
    }

    fn cusolverSpXcsrperm_bufferSizeHost(
        _, handle: Handle, m: i32, n: i32, nnz: i32, _descriptor: Handle, _offsets: Pointer,
        _indices: Pointer, _p: Pointer, _q: Pointer, bytes: Out<usize>,
    ) {
        stream_of(handle).and(count("m, n or nnz", m.min(n).min(nnz))).and_then(|_| bytes.set(WORK_BYTES))
    }

    fn cusolverSpXcsrpermHost(
        _, handle: Handle, m: i32, n: i32, nnz: i32, descriptor: Handle, offsets: Out<i32>,
        indices: Out<i32>, p: In<i32>, q: In<i32>, map: Out<i32>,
    ) {
        let a = given(handle, [m, n, nnz], descriptor, offsets.as_in(), indices.as_in())?;
        let (b, old) = (
            permuted(&a, &on_host("p", p, m as usize)?, &on_host("q", q, n as usize)?)?,
            on_host("map", map.as_in(), nnz as usize)?,
        );
        let new: Vec<i32> = b.iter().flatten().map(|item| old[item.1]).collect();
        require(new.len() <= old.len(), "the rows overlap")?;
        give_pattern(&b, Properties::of(descriptor)?.base, offsets, indices).and_then(|()| map.set_all(&new))
    }
}
