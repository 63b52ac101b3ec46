//! Clusters of blocks: what a kernel and a launch say about them, and their occupancy.

use super::kernels::with_kernel;
use super::launches::{Config, Shape};
use crate::call::{Call, api};
use crate::errors::{Error, Result, require};
use crate::ffi::{Dim3, In, Out, Pointer};
use crate::properties::MULTIPROCESSORS;
use crate::records::code::{ClusterRequest, ReadyKernel};

// `CUfunction_attribute`
pub const MUST_BE_SET: u32 = 10;
const WIDTH: u32 = 11;
const DEPTH: u32 = 13;
pub const NON_PORTABLE: u32 = 14;
pub const POLICY: u32 = 15;

const LARGEST_PORTABLE: u32 = 8;
const LARGEST: u32 = 16;

fn blocks(size: [u32; 3]) -> u32 {
    size.into_iter().fold(1, u32::saturating_mul)
}

impl ReadyKernel {
    fn required_cluster(&self) -> Option<[u32; 3]> {
        self.info.cluster.or(Some(self.clusters.size).filter(|&size| size != [0; 3]))
    }

    fn largest_cluster(&self, request: ClusterRequest) -> u32 {
        let is_free = request.allows_non_portable.unwrap_or(self.clusters.allows_non_portable);
        let largest = if is_free { LARGEST } else { LARGEST_PORTABLE };
        if self.architecture.has_clusters() {
            largest.min(self.info.largest_cluster.unwrap_or(LARGEST))
        } else {
            1
        }
    }

    pub fn cluster_attribute(&self, number: u32) -> i32 {
        match number {
            MUST_BE_SET => self.info.needs_cluster.into(),
            NON_PORTABLE => self.clusters.allows_non_portable.into(),
            POLICY => self.clusters.policy,
            _ => self.required_cluster().map_or(0, |size| size[(number - WIDTH) as usize] as i32),
        }
    }

    pub fn set_cluster_attribute(&mut self, number: u32, value: i32) -> Result {
        match number {
            WIDTH..=DEPTH if self.info.cluster.is_some() => return Err(Error::NotPermitted),
            WIDTH..=DEPTH if value >= 0 => self.clusters.size[(number - WIDTH) as usize] = value as u32,
            NON_PORTABLE if (0..=1).contains(&value) => self.clusters.allows_non_portable = value != 0,
            POLICY if (0..=2).contains(&value) => self.clusters.policy = value,
            _ => return Err(Error::InvalidValue),
        }
        Ok(())
    }

    /// A kernel with `__block_size__` is launched with a count of clusters, and blocks of one thread.
    pub fn in_blocks(&self, shape: Shape) -> Shape {
        let Some([x, y, z]) = self.info.cluster.filter(|_| self.info.counts_clusters) else { return shape };
        let Shape { grid: Dim3(width, height, depth), block, .. } = shape;
        let grid = Dim3(width.saturating_mul(x), height.saturating_mul(y), depth.saturating_mul(z));
        let required = self.info.required_threads.filter(|_| matches!(block, Dim3(1, 1, 1)));
        Shape { grid, block: required.map_or(block, |[x, y, z]| Dim3(x, y, z)), ..shape }
    }

    /// The size of a launch's clusters, if it has any.
    pub fn cluster(&self, request: ClusterRequest, grid: [u32; 3]) -> Result<Option<[u32; 3]>> {
        let required = self.required_cluster();
        let Some(size) = request.size.filter(|&size| size != [0; 3]).or(required) else {
            return if self.info.needs_cluster { Err(Error::InvalidClusterSize) } else { Ok(None) };
        };
        let is_valid = required.is_none_or(|required| required == size)
            && (1..=self.largest_cluster(request)).contains(&blocks(size))
            && grid.into_iter().zip(size).all(|(extent, size)| extent.is_multiple_of(size));
        if is_valid { Ok(Some(size)) } else { Err(Error::InvalidClusterSize) }
    }

    fn resident_blocks(&self, shape: Shape) -> Result<u32> {
        let threads = blocks([shape.block.0, shape.block.1, shape.block.2]);
        require(threads > 0).map(|()| self.occupancy(threads, shape.dynamic_shared) * MULTIPROCESSORS)
    }
}

/// The dimensions that the launch asks for don't count.
fn potential_size(call: Call, size: Out<u32>, function: Pointer, shape: Shape) -> Result {
    with_kernel(call, function, |kernel| {
        let largest = kernel.required_cluster().map_or(kernel.largest_cluster(shape.cluster), blocks);
        size.set(largest.min(kernel.resident_blocks(shape)?))
    })
}

fn active_clusters(call: Call, count: Out<u32>, function: Pointer, shape: Shape) -> Result {
    with_kernel(call, function, |kernel| {
        let size = kernel.cluster(shape.cluster, [0; 3])?.ok_or(Error::InvalidClusterSize)?;
        count.set(kernel.resident_blocks(shape)? / blocks(size))
    })
}

api! {
    fn cudaOccupancyMaxPotentialClusterSize(call, size: Out<u32>, function: Pointer, config: In<Config<u64>>) {
        potential_size(call, size, function, config.get()?.shape(call)?)
    }

    fn cuOccupancyMaxPotentialClusterSize(call, size: Out<u32>, function: Pointer, config: In<Config<u32>>) {
        potential_size(call, size, function, config.get()?.shape(call)?)
    }

    fn cudaOccupancyMaxActiveClusters(call, count: Out<u32>, function: Pointer, config: In<Config<u64>>) {
        active_clusters(call, count, function, config.get()?.shape(call)?)
    }

    fn cuOccupancyMaxActiveClusters(call, count: Out<u32>, function: Pointer, config: In<Config<u32>>) {
        active_clusters(call, count, function, config.get()?.shape(call)?)
    }
}
