//! The versions, extensions and features of OpenCL C that programs can use.

/// The extensions of OpenCL C that programs can use. All are at version 1.0.0.
pub const EXTENSIONS: &[&str] = &[
    "cl_khr_3d_image_writes",
    "cl_khr_byte_addressable_store",
    "cl_khr_fp16",
    "cl_khr_fp64",
    "cl_khr_global_int32_base_atomics",
    "cl_khr_global_int32_extended_atomics",
    "cl_khr_int64_base_atomics",
    "cl_khr_int64_extended_atomics",
    "cl_khr_local_int32_base_atomics",
    "cl_khr_local_int32_extended_atomics",
];

/// The optional features of OpenCL C 3.0 that programs can use.
pub const FEATURES: &[&str] =
    &["__opencl_c_3d_image_writes", "__opencl_c_fp64", "__opencl_c_images", "__opencl_c_int64"];

/// The versions that `-cl-std` takes, as major and minor.
pub const VERSIONS: &[(u32, u32)] = &[(1, 0), (1, 1), (1, 2), (3, 0)];
