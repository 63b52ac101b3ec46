//! What the runtime tells a kernel of its launch: the hidden arguments, and the dispatch packet after them.

use codeobject::{ArgumentKind, Kernel};
use ir::address::{HOSTCALL_WINDOW, PARAM_BASE, SHARED_WINDOW};
use ir::{Address, Dim3};

use crate::emitter::Wave;

const PACKET_BYTES: usize = 64;
/// A reserved field of the packet, where the address of the grid's barrier is kept.
pub(crate) const GRID_BARRIER: u32 = 48;

/// Where the packet is among the launch's arguments.
pub(crate) fn packet_offset(kernel: &Kernel) -> u32 {
    kernel.metadata.kernarg_bytes.next_multiple_of(PACKET_BYTES as u32)
}

#[derive(Clone, Copy)]
pub struct Dispatch {
    pub grid: Dim3,
    pub block: Dim3,
    pub dynamic_shared: u32,
    /// For a cooperative launch, what its grid barrier uses.
    pub cooperative: Option<Address>,
}

impl Dispatch {
    /// Makes the whole kernarg segment from the program's own arguments.
    pub(crate) fn complete(&self, kernel: &Kernel, wave: &Wave, arguments: &mut Vec<u8>) {
        let (Dispatch { grid, block, .. }, packet) = (*self, packet_offset(kernel) as usize);
        arguments.resize(packet + PACKET_BYTES, 0);
        let mut put = |offset: usize, size: usize, value: u64| {
            arguments[offset..][..size.min(8)].copy_from_slice(&value.to_le_bytes()[..size.min(8)]);
        };
        let dimensions = if grid.z.max(block.z) > 1 {
            3
        } else if grid.y.max(block.y) > 1 {
            2
        } else {
            1
        };
        for argument in &kernel.metadata.arguments {
            let value = match argument.kind {
                ArgumentKind::BlockCount(axis) => grid.axis(axis as u8).into(),
                ArgumentKind::GroupSize(axis) => block.axis(axis as u8).into(),
                ArgumentKind::GridDimensions => dimensions,
                ArgumentKind::DynamicLdsSize => self.dynamic_shared.into(),
                ArgumentKind::HostcallBuffer => Address::join(0, HOSTCALL_WINDOW).0,
                ArgumentKind::Heap => Address::join(1 << 31, HOSTCALL_WINDOW).0,
                ArgumentKind::MultigridSync => self.cooperative.map_or(0, |it| it.0),
                ArgumentKind::PrivateBase => wave.scratch(0).high().into(),
                ArgumentKind::SharedBase => SHARED_WINDOW.into(),
                _ => continue,
            };
            put(argument.offset as usize, argument.size as usize, value);
        }
        // HSA's `hsa_kernel_dispatch_packet_t`.
        put(packet, 2, 2);
        put(packet + 2, 2, dimensions);
        for axis in 0..3 {
            let (size, place) = (u64::from(block.axis(axis)), usize::from(axis));
            put(packet + 4 + 2 * place, 2, size);
            put(packet + 12 + 4 * place, 4, size * u64::from(grid.axis(axis)));
        }
        put(packet + 24, 4, wave.scratch_bytes.into());
        put(
            packet + 28,
            4,
            u64::from(kernel.descriptor.group_segment_bytes) + u64::from(self.dynamic_shared),
        );
        put(packet + 40, 8, PARAM_BASE.0);
        put(packet + GRID_BARRIER as usize, 8, self.cooperative.map_or(0, |it| it.0));
    }
}
