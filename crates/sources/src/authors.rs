//! Tells the user's own source files from those of toolkits and libraries.

/// Folders that only a toolkit's or the system's headers are in.
const LIBRARY_FOLDERS: &[&str] = &[
    "/usr/include/",
    "/usr/lib/",
    "/usr/local/cuda",
    "/opt/cuda",
    "/opt/nvidia/",
    "/site-packages/",
    "/dist-packages/",
    "/lib/python3",
    // Where the adapters of Python clients keep the CUDA that those write.
    "/warpstep/clients/generated/",
    // What `torch.compile` writes.
    "/warpstep/clients/inductor/",
    "/warpstep/clients/inductor-debug/",
    "/include/c++/",
    "/include/cccl/",
    "/include/cub/",
    "/include/thrust/",
    "/include/cuda/std/",
    "/include/cooperative_groups",
    "/include/crt/",
    "/include/hip/",
    "/include/hipcub/",
    "/include/rocprim/",
    "/include/rocwmma/",
    "/lib/clang/",
    // GCC's libraries for the device, by their folders in its sources.
    "/src-nvptx/",
    "/newlib/libc/",
    "/newlib/libm/",
    "/libgomp/config/",
    // nvcc names its own headers from the folder that it is installed in, wherever that is.
    "/bin/../include/",
    "/bin/..//include/",
    "/bin/../targets/",
    "/nvidia/cu13/include/",
];

/// Whether a source file is the user's own, rather than a library's header or a generated file.
pub fn is_users_file(path: &str) -> bool {
    !LIBRARY_FOLDERS.iter().any(|folder| path.contains(folder)) && !path.ends_with(".cudafe1.stub.c")
}
