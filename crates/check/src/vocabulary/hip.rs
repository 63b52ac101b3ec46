//! The words of HIP: CUDA's, with its own functions, and waves that run in step.

use super::{CUDA, Calls, Objects, Ordering, Rival, Rivals, Vocabulary};

pub const HIP: Vocabulary = Vocabulary {
    line_flags: "`-g` or `-gline-tables-only`",
    // A code object doesn't say where one shared variable ends and the next starts.
    objects: Objects { shared: "shared memory", dynamic_shared: ["shared memory"; 2], ..CUDA.objects },
    calls: Calls {
        free: "hipFree",
        free_pinned: "hipHostFree or hipHostUnregister",
        free_in_stream: "hipFreeAsync",
        map: "hipMemMap",
        unmap: "hipMemUnmap",
        grant_mapping: "hipMemSetAccess",
        grant_pool: "hipMemPoolSetAccess",
        enable_peer_access: Some("hipDeviceEnablePeerAccess"),
    },
    rivals: Rivals {
        in_warp: Rival {
            who: "another lane of its wave",
            remedy: "when lanes store to one place at once, any of them may win: let one lane store, or use an atomic",
        },
        in_block: Rival { who: "another wave of its block", ..CUDA.rivals.in_block },
        ..CUDA.rivals
    },
    ordering: Ordering::Streams {
        record_event: "hipEventRecord",
        wait_event: "hipStreamWaitEvent",
        add_dependencies: "hipGraphAddDependencies",
    },
    ..CUDA
};
