//! The words of CUDA, from which the other APIs' tables start.

use super::{Calls, Objects, Ordering, Rival, Rivals, Vocabulary};

pub const CUDA: Vocabulary = Vocabulary {
    thread: "thread",
    threads: "threads",
    block: "block",
    blocks: "blocks",
    kernel: "kernel",
    // The PTX in a cubin that was built with lines has none of them.
    line_flags: "`-lineinfo` or `-G` and a `code=compute_NN`, or under `warpstep run -- make -B`",
    result: "a result in global memory",
    objects: Objects {
        allocation: "device allocation",
        constant: "constant variable",
        shared: "shared variable",
        dynamic_shared: ["dynamic shared array", "dynamic shared memory"],
        local: "local variable",
        in_frame: None,
    },
    calls: Calls {
        free: "cudaFree",
        free_pinned: "cudaFreeHost or cudaHostUnregister",
        free_in_stream: "cudaFreeAsync",
        map: "cuMemMap",
        unmap: "cuMemUnmap",
        grant_mapping: "cuMemSetAccess",
        grant_pool: "cudaMemPoolSetAccess",
        enable_peer_access: Some("cudaDeviceEnablePeerAccess"),
    },
    rivals: Rivals {
        in_warp: Rival {
            who: "another lane of its warp",
            remedy: "a warp's lanes don't run in step: put a warp barrier or a block barrier between the two",
        },
        in_block: Rival {
            who: "another warp of its block",
            remedy: "put a block barrier between the two, or make both atomic",
        },
        in_grid: Rival {
            who: "a thread of another block",
            remedy: "make both atomic, order them with a fence on each side of an atomic flag, or use two launches",
        },
    },
    ordering: Ordering::Streams {
        record_event: "cudaEventRecord",
        wait_event: "cudaStreamWaitEvent",
        add_dependencies: "cudaGraphAddDependencies",
    },
    clauses: None,
    stack_advice: None,
};
