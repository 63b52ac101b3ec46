//! Where libgomp keeps things, by release. The names are those of `libgomp.h`, and the numbers are bytes.

use core::ffi::CStr;

/// `struct gomp_thread`
pub mod thread {
    pub const FN: u64 = 0;
    pub const TS: u64 = 16;
    pub const TASK: u64 = 88;
    pub const RELEASE: u64 = 96;
    pub const THREAD_POOL: u64 = 104;
    /// These two only on the host. The count is less by one.
    pub const NUM_TEAMS: u64 = 112;
    pub const TEAM_NUM: u64 = 116;
    pub const SIZE_ON_DEVICE: u64 = 112;
}

/// `struct gomp_team_state`
pub mod state {
    pub const TEAM: u64 = 0;
    pub const TEAM_ID: u64 = 24;
    pub const LEVEL: u64 = 28;
    pub const ACTIVE_LEVEL: u64 = 32;
    pub const DEF_ALLOCATOR: u64 = 48;
}

/// `struct gomp_team`
pub mod team {
    pub const NTHREADS: u64 = 0;
    pub const PREV_TS: u64 = 8;
    pub const ORDERED_RELEASE: u64 = 88;
}

/// `struct gomp_thread_pool`
pub mod pool {
    pub const THREADS: u64 = 0;
    pub const THREADS_SIZE: u64 = 8;
    pub const LAST_TEAM: u64 = 16;
}

/// `struct gomp_task`, and its `kind`.
pub mod task {
    pub const PARENT: u64 = 0;
    pub const TASKGROUP: u64 = 40;
    pub const TASKWAIT: u64 = 64;

    pub const IMPLICIT: u32 = 0;
    pub const UNDEFERRED: u32 = 1;
    pub const LAST_KIND: u32 = 5;
}

/// `struct gomp_taskgroup`
pub mod taskgroup {
    pub const PREV: u64 = 0;
    pub const IN_TASKGROUP_WAIT: u64 = 48;
}

/// `struct gomp_task_icv`
pub mod icv {
    pub const NTHREADS: u64 = 0;
    pub const RUN_SCHED: u64 = 8;
    pub const RUN_SCHED_CHUNK_SIZE: u64 = 12;
    pub const DEFAULT_DEVICE: u64 = 16;
    pub const THREAD_LIMIT: u64 = 20;
    pub const DYN: u64 = 24;
    pub const MAX_ACTIVE_LEVELS: u64 = 25;
    pub const BIND: u64 = 26;
}

/// `struct splay_tree_node_s`
pub mod node {
    pub const HOST_START: u64 = 0;
    pub const HOST_END: u64 = 8;
    pub const TGT: u64 = 16;
    pub const TGT_OFFSET: u64 = 24;
    pub const REFCOUNT: u64 = 32;
    pub const STRUCTELEM_REFCOUNT: u64 = 40;
    pub const LEFT: u64 = 56;
    pub const RIGHT: u64 = 64;
}

/// What differs between releases, or between the host and the device.
pub struct Layout {
    pub gcc: i64,
    /// The value of `_OPENMP`.
    pub openmp: i64,
    pub task: Task,
    /// In `struct gomp_team`.
    pub implicit_task: u64,
}

/// The rest of `struct gomp_task`.
pub struct Task {
    pub icv: u64,
    pub function: u64,
    pub kind: u64,
    pub final_task: u64,
    pub size: u64,
}

/// `struct gomp_device_descr`, and `tgt_start` in `struct target_mem_desc`.
pub struct Devices {
    pub kind: u64,
    pub mem_map: u64,
    pub size: u64,
    pub tgt_start: u64,
}

/// A release for x86-64.
pub struct Release {
    /// The symbol versions that it was the first to define, by which it is known.
    pub adds: &'static [&'static CStr],
    pub layout: Layout,
    pub devices: Devices,
}

const TASK_12: Task = Task { icv: 152, function: 192, kind: 208, final_task: 213, size: 216 };
const TASK_13: Task = Task { icv: 160, function: 200, kind: 216, final_task: 221, size: 224 };

/// How many symbol versions GCC 11 has, its soname among them.
pub const VERSIONS_BEFORE: usize = 28;

/// In order, with no gaps.
pub const RELEASES: &[Release] = &[
    Release {
        adds: &[c"GOACC_2.0.2", c"GOMP_5.1", c"OMP_5.0.2", c"OMP_5.1"],
        layout: Layout { gcc: 12, openmp: 201511, task: TASK_12, implicit_task: 1344 },
        devices: Devices { kind: 16, mem_map: 160, size: 336, tgt_start: 16 },
    },
    Release {
        adds: &[c"GOMP_5.1.1", c"GOMP_PLUGIN_1.4", c"OMP_5.1.1", c"OMP_5.2"],
        layout: Layout { gcc: 13, openmp: 201511, task: TASK_13, implicit_task: 1344 },
        devices: Devices { kind: 16, mem_map: 160, size: 344, tgt_start: 24 },
    },
    Release {
        adds: &[c"GOMP_5.1.2"],
        layout: Layout { gcc: 14, openmp: 201511, task: TASK_13, implicit_task: 1344 },
        devices: Devices { kind: 16, mem_map: 176, size: 360, tgt_start: 24 },
    },
    Release {
        adds: &[c"GOMP_5.1.3", c"GOMP_6.0"],
        layout: Layout { gcc: 15, openmp: 201511, task: TASK_13, implicit_task: 1344 },
        devices: Devices { kind: 24, mem_map: 232, size: 416, tgt_start: 24 },
    },
    Release {
        adds: &[c"GOMP_6.0.1", c"OACC_2.6.1"],
        layout: Layout { gcc: 16, openmp: 202111, task: TASK_13, implicit_task: 1344 },
        devices: Devices { kind: 24, mem_map: 280, size: 472, tgt_start: 24 },
    },
];

/// The libgomp that the offloading compiler links into device code. It need not be of the host's release.
pub const NVPTX_12: Layout = Layout { gcc: 12, openmp: 201511, task: TASK_12, implicit_task: 984 };
