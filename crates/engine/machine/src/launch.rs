//! The shape and the arguments of a launch.

use ir::Scope;
use ir::asynchrony::ClusterValue;
use ir::{Address, Checks, Dim3, Kernel};
use memory::Restrictions;

#[derive(Debug, Clone)]
pub struct Launch {
    pub grid: Dim3,
    pub block: Dim3,
    /// In blocks. It divides the grid, and has at most 16.
    pub cluster: Option<Dim3>,
    pub dynamic_shared: u32,
    /// Laid out as `Kernel::parameters` says.
    pub arguments: Vec<u8>,
    /// For a cooperative launch, a zeroed allocation of 64 bytes or more for the grid barrier.
    pub cooperative: Option<Address>,
    /// `%gridid`
    pub id: u64,
    /// The number of the device that runs it, for a debugger to show.
    pub device: u8,
    /// Whether the race check keeps what `Grid::take_footprint` needs.
    pub keep_footprint: bool,
    /// Whether its footprint tells which stores left their bytes as they were, which costs time.
    pub compares_stores: bool,
    /// Whether its signals may be for another launch or the host, so that the order of its accesses matters.
    pub may_meet_others: bool,
    /// It may start before the launch before it has ended, and waits for that itself.
    pub is_dependent: bool,
    /// Nobody wants what its observers find, so they do only what later launches depend on.
    pub is_muted: bool,
    /// OpenCL's rule: every thread must reach a barrier, so one that has exited is a divergence.
    pub exits_hold_barriers: bool,
    /// `%envreg3` and those after it.
    pub environment: Vec<u32>,
    pub shared_arguments: Vec<SharedArgument>,
    pub restrictions: Restrictions,
    /// What each byte of its shared and local variables holds at first.
    pub unset_byte: u8,
    /// Whether `Grid::run` leaves out all blocks but the first and the last.
    pub ends_only: bool,
    /// Whether `Mode::Run` lets an overrun into an object's padding happen, though it records the fault.
    pub is_padded: bool,
}

impl Launch {
    /// A CUDA launch with nothing special about it.
    pub fn new(grid: Dim3, block: Dim3, arguments: Vec<u8>) -> Launch {
        Launch {
            grid,
            block,
            cluster: None,
            dynamic_shared: 0,
            arguments,
            cooperative: None,
            id: 0,
            device: 0,
            keep_footprint: false,
            compares_stores: true,
            may_meet_others: false,
            is_dependent: false,
            is_muted: false,
            exits_hold_barriers: false,
            environment: Vec::new(),
            shared_arguments: Vec::new(),
            restrictions: Restrictions::default(),
            unset_byte: 0,
            ends_only: false,
            is_padded: false,
        }
    }

    /// What its observers are to look for.
    pub fn checks(&self, kernel: &Kernel) -> Checks {
        let checks = kernel.options.checks;
        if self.is_muted { checks.muted(self.keep_footprint) } else { checks }
    }
}

/// A parameter that points at shared memory of its own. `Grid::new` puts its address in the arguments.
#[derive(Debug, Clone)]
pub struct SharedArgument {
    pub name: String,
    /// Of the pointer, in the arguments.
    pub offset: u32,
    pub size: u32,
}

impl Launch {
    pub(crate) fn cluster_size(&self) -> Dim3 {
        self.cluster.unwrap_or(Dim3 { x: 1, y: 1, z: 1 })
    }

    pub(crate) fn cluster_value(&self, block: Dim3, value: ClusterValue) -> u32 {
        let size = self.cluster_size();
        let within = Dim3 { x: block.x % size.x, y: block.y % size.y, z: block.z % size.z };
        match value {
            ClusterValue::Position(axis) => block.axis(axis) / size.axis(axis),
            ClusterValue::Count(axis) => self.grid.axis(axis) / size.axis(axis),
            ClusterValue::BlockPosition(axis) => within.axis(axis),
            ClusterValue::Size(axis) => size.axis(axis),
            ClusterValue::Rank => size.index_of(within) as u32,
            ClusterValue::Blocks => size.count() as u32,
            ClusterValue::IsExplicit => u32::from(self.cluster.is_some()).wrapping_neg(),
        }
    }

    /// Whether a scope that one of the blocks names takes in the other.
    pub fn is_within(&self, scope: Scope, [a, b]: [u64; 2]) -> bool {
        match scope {
            Scope::Thread => false,
            Scope::Block => a == b,
            Scope::Cluster => self.member(a, 0) == self.member(b, 0),
            Scope::Device | Scope::System => true,
        }
    }

    pub fn narrowed(&self, scope: Scope) -> Scope {
        if scope == Scope::Cluster && self.cluster_size().count() == 1 { Scope::Block } else { scope }
    }

    /// The block of this rank in another block's cluster.
    pub(crate) fn member(&self, block: u64, rank: u64) -> u64 {
        let (at, size) = (self.grid.point_at(block), self.cluster_size());
        let within = size.point_at(rank);
        let [x, y, z] =
            [0, 1, 2].map(|axis| at.axis(axis) / size.axis(axis) * size.axis(axis) + within.axis(axis));
        self.grid.index_of(Dim3 { x, y, z })
    }
}
